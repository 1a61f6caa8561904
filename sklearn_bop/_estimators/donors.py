"""Choose whose attributes each row gets in a shuffle, keeping clusters as they are."""

from collections.abc import Sequence

import numpy as np

from sklearn_bop._arrays import Floats, Positions
from sklearn_bop._data.codes import Codes

# A band holds at least so many rows or clusters, so that they have many arrangements.
_BAND = 20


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

    def __init__(self, clusters: Codes, whole: bool, order: Floats | None = None):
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
