"""Sum weighted or clustered rows that are in memory."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._data.codes import Codes, compress
from sklearn_bop._data.rows import Rows
from sklearn_bop._tally.sampling import (
    ClusterSums,
    Design,
    PowerSum,
    Sampling,
    products,
)
from sklearn_bop._tally.sums import BLIND_ERROR, GAIN, Floats, add_up


def weigh_decisions(
    rows: Rows, cells: Codes, costs: Floats
) -> tuple[Sampling | None, Design]:
    """Sum decisions, given each row's cell: its group, its stratum and its outcome."""
    if rows.weights is None and rows.clusters is None:
        return None, Design()
    shape = len(rows.groups.keys), len(costs), len(GAIN)

    @cache
    def by_cell(k: int) -> NDArray[Any]:
        if rows.weights is None and k:
            return by_cell(0)
        weights = None if rows.weights is None else _power(rows.weights, k)
        totals = np.bincount(cells, weights, np.prod(shape))
        return totals.reshape(shape).astype(np.float64)

    def per_row() -> tuple[Any, Floats]:
        return cells // len(GAIN) % len(costs), GAIN[cells % len(GAIN)]

    blind = by_cell(1) @ BLIND_ERROR
    return _gather(rows, lambda k, j: by_cell(k) @ GAIN**j, blind, per_row, costs)


def weigh_losses(
    rows: Rows, blind: Floats, personalized: Floats
) -> tuple[Sampling | None, Design]:
    """Sum a real-valued loss."""
    if rows.weights is None and rows.clusters is None:
        return None, Design()
    gain, codes, size = blind - personalized, rows.groups.codes, len(rows.groups.keys)
    weights = np.ones(len(gain)) if rows.weights is None else rows.weights

    @cache
    def total(k: int, j: int) -> Floats:
        terms = _power(weights, k) * _power(gain, j) if j else _power(weights, k)
        return add_up(codes, terms, size)[:, None]

    losses = add_up(codes, weights * blind, size)[:, None]
    return _gather(rows, total, losses, lambda: (0, gain), np.ones(1))


def _power(values: Floats, k: int) -> Floats:
    # NumPy's general power is many times slower than a product.
    if k == 0:
        return 1.0 * (values > 0)
    return values if k == 1 else values * _power(values, k - 1)


def _gather(
    rows: Rows,
    total: PowerSum,
    blind: Floats,
    per_row: Callable[[], tuple[Any, Floats]],
    costs: Floats,
) -> tuple[Sampling, Design]:
    """Add the sums over clusters, for which `per_row` gives strata and gains."""
    weighted = rows.weights is not None
    if rows.clusters is None:
        return Sampling.of(total, blind, None), Design(weighted)
    size, n_strata = blind.shape
    n_clusters = int(rows.clusters.max()) + 1
    # A part is the rows of one cluster in one group.
    parts, used = compress(rows.clusters * size + rows.groups.codes, n_clusters * size)
    cluster, group = np.divmod(used, size)
    strata, gain = per_row()
    cells, length = parts * n_strata + strata, len(used) * n_strata
    weight = np.bincount(cells, rows.weights, length).astype(np.float64)
    gains = np.bincount(cells, gain * rows.weights if weighted else gain, length)
    vector = [v[c::n_strata] for c in range(n_strata) for v in (weight, gains)]
    sampling = Sampling.of(total, blind, _sum_clusters(vector, group, size))

    whole = [add_up(cluster, entry, n_clusters) for entry in vector]
    gains = gains.reshape(-1, n_strata) @ costs
    sides = [add_up(cluster, np.maximum(s * gains, 0), n_clusters) for s in (1, -1)]
    together = _sum_clusters(whole, np.zeros(n_clusters, dtype=np.intp), 1)
    envelope = float((np.maximum(*sides) ** 2).sum())
    return sampling, Design.of(weighted, sampling, together, envelope)


def _sum_clusters(vector: list[Floats], groups: Codes, size: int) -> ClusterSums:
    present = [weight > 0 for weight in vector[::2]]
    in_any, *by_stratum = (
        np.bincount(groups[flags], minlength=size).astype(np.int64)
        for flags in [np.any(present, axis=0), *present]
    )
    powers = [add_up(groups, term, size) for term in products(vector)]
    return ClusterSums(in_any, np.column_stack(by_stratum), np.column_stack(powers))
