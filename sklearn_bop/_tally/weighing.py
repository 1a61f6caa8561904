"""Sum weighted or clustered rows that are in memory."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Floats
from sklearn_bop._data.codes import Codes, stable_order
from sklearn_bop._data.rows import Rows
from sklearn_bop._tally.sampled_sums import (
    ClusterSums,
    Design,
    PowerSum,
    Sampling,
    Weighed,
    monomials,
    products,
)
from sklearn_bop._tally.sums import BLIND_ERROR, GAIN, add_up

_BLOCK = 4096


def weigh_decisions(rows: Rows, cells: Codes, costs: Floats) -> Weighed:
    """Sum decisions, given each row's cell: its group, its stratum and its outcome."""
    if rows.weights is None and rows.clusters is None:
        return {}
    shape = len(rows.groups.keys), len(costs), len(GAIN)

    @cache
    def by_cell(k: int) -> NDArray[Any]:
        if rows.weights is None and k:
            return by_cell(0)
        weights = rows.weights
        if weights is not None:
            weights = _power(weights, k) if rows.repeats is None else weights[k]
        totals = np.bincount(cells, weights, np.prod(shape))
        return totals.reshape(shape).astype(np.float64)

    def by_part(parts: Codes, size: int) -> list[Floats]:
        width = len(costs) * len(GAIN)
        own = parts * width + (cells & (width - 1))
        totals = np.bincount(own, rows.weights, size * width).reshape(
            size, -1, len(GAIN)
        )
        sums = totals @ np.column_stack([np.ones(len(GAIN)), GAIN])
        return list(np.ascontiguousarray(sums.reshape(size, -1).T))

    blind = by_cell(1) @ BLIND_ERROR
    return _gather(rows, lambda k, j: by_cell(k) @ GAIN**j, blind, by_part, costs)


def weigh_losses(rows: Rows, blind: Floats, personalized: Floats) -> Weighed:
    """Sum a real-valued loss."""
    if rows.weights is None and rows.clusters is None:
        return {}
    gain, codes, size = blind - personalized, rows.groups.codes, len(rows.groups.keys)
    weights = np.ones(len(gain)) if rows.weights is None else rows.weights

    @cache
    def total(k: int, j: int) -> Floats:
        terms = _power(weights, k) * _power(gain, j) if j else _power(weights, k)
        return add_up(codes, terms, size)[:, None]

    def by_part(parts: Codes, size: int) -> list[Floats]:
        return [add_up(parts, terms, size) for terms in (weights, weights * gain)]

    losses = add_up(codes, weights * blind, size)[:, None]
    return _gather(rows, total, losses, by_part, np.ones(1))


def _power(values: Floats, k: int) -> Floats:
    # NumPy's general power is many times slower than a product.
    if k == 0:
        return (values > 0).astype(np.float64)
    return values if k == 1 else values * _power(values, k - 1)


def _gather(
    rows: Rows,
    total: PowerSum,
    blind: Floats,
    by_part: Callable[[Codes, int], list[Floats]],
    costs: Floats,
) -> Weighed:
    """Add the sums over clusters. `by_part` sums rows into the entries of a vector."""
    weighted = rows.weights is not None
    if rows.clusters is None:
        return {"sampling": Sampling.of(total, blind, None), "design": Design(weighted)}
    n_clusters = int(rows.clusters.max()) + 1
    parts, cluster, group = rows.cluster_parts
    vector = by_part(parts, len(cluster))
    sampling = Sampling.of(total, blind, _sum_clusters(vector, group, len(blind)))

    whole = [add_up(cluster, entry, n_clusters) for entry in vector]
    gains = sum(cost * entry for cost, entry in zip(costs, vector[1::2], strict=True))
    sides = [add_up(cluster, np.maximum(s * gains, 0), n_clusters) for s in (1, -1)]
    together = _sum_clusters(whole, np.zeros(n_clusters, dtype=np.intp), 1)
    envelope = float((np.maximum(*sides) ** 2).sum())
    design = Design.of(weighted, sampling, together, envelope)
    return {"sampling": sampling, "design": design, "caveats": rows.caveats}


def _sum_clusters(vector: list[Floats], groups: Codes, size: int) -> ClusterSums:
    totals = np.zeros((size, 1 + len(vector) // 2 + len(monomials(len(vector) // 2))))
    order = stable_order(groups, size)
    # A block of clusters at a time, so that their many products stay in the cache.
    for start in range(0, len(order), _BLOCK):
        block = order[start : start + _BLOCK]
        own, entries = groups[block], [entry[block] for entry in vector]
        firsts = np.flatnonzero(np.diff(own, prepend=-1))
        present = [weight > 0 for weight in entries[::2]]
        terms = np.array([np.any(present, axis=0), *present, *products(entries)])
        totals[own[firsts]] += np.add.reduceat(terms, firsts, axis=1).T
    counts = totals[:, : 1 + len(vector) // 2].astype(np.int64)
    return ClusterSums(counts[:, 0], counts[:, 1:], totals[:, counts.shape[1] :])
