"""Choose whose attributes each row gets in a shuffle."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc
from scipy.stats import rankdata

from sklearn_bop._arrays import Floats, Positions, ratio
from sklearn_bop._data.codes import Codes
from sklearn_bop._tally.sums import add_up
from sklearn_bop._twins.probes import columns_used
from sklearn_bop._twins.tables import Layout, as_numbers, spread_rows, take_rows

# A band holds at least so many rows or clusters, so that they have many arrangements.
_BAND = 20
# So many rows and columns are searched for the few columns that the attributes follow.
_SEARCHED_ROWS, _SEARCHED_COLUMNS, _FOLLOWED = 3000, 500, 5
# The chance that attributes which are pure noise seem to follow some column.
_BY_CHANCE = 0.001


def likeness(X: Any, hidden: Layout, model: Any, blind: NDArray[Any]) -> Floats:
    """Give each row a number, such that rows with equal ones may swap attributes.

    It is the mix of the `blind` answers, and of columns that the personalized `model`
    reads, which best tells the attributes' groups apart. It never sees the outcome.
    """
    if blind.dtype.kind != "f":
        blind = np.unique(blind, return_inverse=True)[1]
    elif blind.ndim == 2:
        # Of two classes, either one's risk will do, and rounding must not pick it.
        blind = blind[:, 1 if blind.shape[1] == 2 else blind.std(axis=0).argmax()]
    if not (followed := _followed_columns(X, hidden, model)):
        return blind.astype(np.float64)
    ranks = _centred_ranks(np.column_stack([blind, as_numbers(X, followed)]))
    # This is the first direction of a linear discriminant.
    between = _group_totals(ranks, hidden.groups(X).codes)
    variances, axes = np.linalg.eigh(ranks.T @ ranks)
    kept = variances > 1e-9 * variances.max()
    whitening = axes[:, kept] / np.sqrt(variances[kept])
    direction = whitening @ np.linalg.svd(between @ whitening, False)[2][0]
    return np.asarray(ranks @ (direction * np.sign(direction.sum())))


def _followed_columns(X: Any, hidden: Layout, model: Any) -> list[int]:
    """List the columns that differ most between the groups, if they clearly do."""
    X = take_rows(X, spread_rows(X.shape[0], _SEARCHED_ROWS))
    positions, groups = hidden.others(X)[:_SEARCHED_COLUMNS], hidden.groups(X)
    degrees = len(groups.keys) - 1, X.shape[0] - len(groups.keys)
    if not (positions and all(degrees)):
        return []
    ranks = _centred_ranks(as_numbers(X, positions))
    between = np.square(_group_totals(ranks, groups.codes)).sum(axis=0)
    shares = ratio(between, np.square(ranks).sum(axis=0), 0).clip(0, 1 - 1e-12)
    pvalues = fdtrc(*degrees, shares / (1 - shares) * degrees[1] / degrees[0])
    clear = pvalues < _BY_CHANCE / len(positions)
    closest = [positions[i] for i in np.argsort(-shares)[: 2 * _FOLLOWED] if clear[i]]
    # A column that the model leaves out could be the outcome itself.
    used = (i for i in closest if columns_used(model, X, [i]))
    return list(islice(used, _FOLLOWED))


def _centred_ranks(table: Floats) -> Floats:
    """Rank each column, with its gaps below all else."""
    ranks = rankdata(np.where(np.isnan(table), -np.inf, table), axis=0)
    return np.asarray(ranks - (len(table) + 1) / 2)


def _group_totals(table: Floats, codes: Codes) -> Floats:
    """Sum each group's rows, and divide by the root of their number."""
    n = np.bincount(codes)
    return np.asarray(add_up(codes, table, len(n)) / np.sqrt(n)[:, None])


def belongs_to(values: Codes, ways: Sequence[Codes]) -> int | None:
    """Find the first way of clustering in which no cluster holds two of the values."""
    for i, clusters in enumerate(ways):
        own = np.zeros(clusters.max() + 1, dtype=values.dtype)
        own[clusters] = values
        if np.array_equal(own[clusters], values):
            return i
    return None


class Donors:
    """Draws shuffles in which attributes stay as alike within a cluster as they are.

    Parameters
    ----------
    clusters : ndarray
        The cluster of each row. Independent rows are clusters of one.
    whole : bool
        Whether the attributes belong to the clusters, which then swap them. Otherwise
        clusters of one size swap their rows.
    order : ndarray, optional
        A number for each row. Only rows and clusters in one band of it swap.
    """

    def __init__(
        self, clusters: Codes, whole: bool, order: Floats | None = None
    ) -> None:
        _, self._first, self._clusters, self._sizes = np.unique(
            clusters, return_index=True, return_inverse=True, return_counts=True
        )
        if order is None:
            order = np.zeros(len(clusters))
        self._whole, self._row_bands = whole, _bands(order)
        self._bands = _bands(np.bincount(self._clusters, order) / self._sizes)
        self._by_band = np.argsort(self._bands, kind="stable")

    def draw(self, rng: np.random.Generator) -> Positions:
        """Return, for each row, the row whose attributes it gets."""
        if self._whole:
            shuffled = rng.permutation(len(self._sizes))
            givers = shuffled[np.argsort(self._bands[shuffled], kind="stable")]
            partners = np.empty_like(givers)
            partners[self._by_band] = givers
            return np.asarray(self._first[partners][self._clusters])
        takers, givers = self._line_up(rng), self._line_up(rng)
        return givers[np.argsort(takers)]

    def _line_up(self, rng: np.random.Generator) -> Positions:
        """Sort the rows by their cluster's size and band, and otherwise at random."""
        within = rng.random(len(self._clusters)), self._row_bands
        between = rng.permutation(len(self._sizes)), self._bands, self._sizes
        return np.lexsort((*within, *(each[self._clusters] for each in between)))


def _bands(numbers: Floats) -> Codes:
    """Cut numbers into bands of about equal size. Equal numbers share a band."""
    n_bands = max(min(round(len(numbers) ** (1 / 3)), len(numbers) // _BAND), 1)
    ordered = np.sort(numbers)
    ranks = sum(np.searchsorted(ordered, numbers, side) for side in ("left", "right"))
    return np.asarray(ranks * n_bands // (2 * len(numbers)), dtype=np.int16)
