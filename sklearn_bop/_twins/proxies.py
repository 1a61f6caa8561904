"""Measure how far other columns give the attributes away, on a sample of the rows.

Every column is cut into bins by rank, with a bin for gaps, so that numbers, text and
patterns of missing values are all treated alike.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sklearn_bop._data.codes import Codes
from sklearn_bop._twins.tables import Layout, as_numbers, spread_rows, take_rows

# The sample has about this many cells, within these numbers of rows.
_CELLS, _ROWS = 100_000, (1024, 3072)
# A match on fewer rows than this could be chance.
_EVIDENCE = 8
# What a yes-or-no attribute reaches with a copy that is wrong in one row of 40.
_NEAR_COPY = 0.95
_FINE, _COARSE = 128, 32
_COLUMNS_COMBINED, _LEVELS_PREDICTED = 24, 6


class Proxies:
    """The columns of `X` at `positions`, as predictors of the attributes `hidden`."""

    def __init__(self, X: Any, hidden: Layout, positions: Sequence[int]) -> None:
        size = int(np.clip(_CELLS // max(len(positions), 1), *_ROWS))
        X = take_rows(X, spread_rows(X.shape[0], size))
        if sparse.issparse(X):
            X = X.tocsc()
            filled = np.diff(X.indptr) >= _EVIDENCE
            positions = [i for i in positions if filled[i]]
        self.X, self.hidden, self.positions = X, hidden, np.array(positions, dtype=int)
        self.ranks = _ranks(X, positions)
        self.bins = _cut(self.ranks, min(_FINE, X.shape[0] // _EVIDENCE + 1))
        self.levels = {n: self._levels(hidden.only([n])) for n in hidden.attributes}
        self.strength = {n: _dependence(self.bins, c) for n, c in self.levels.items()}

    def _levels(self, layout: Layout) -> Codes:
        """Return each row's group, with the rare ones pooled."""
        codes = layout.groups(self.X).codes
        if len(layout.positions) == 1 and codes.max() > len(codes) / (2 * _EVIDENCE):
            codes = _cut(_ranks(self.X, layout.positions), _COARSE)[0].astype(np.intp)
        for pool in (np.argmin, np.argmax):
            counts = np.bincount(codes)
            rare = counts < max(_EVIDENCE, len(codes) / 200)
            codes = np.where(rare[codes], pool(counts), codes)
        return np.unique(codes, return_inverse=True)[1]

    def near_copies(self) -> dict[int, list[str]]:
        """Find the columns that alone tell some groups from all the others.

        Return the attributes that each one gives away.
        """
        found: dict[int, list[str]] = {}
        for name, strength in self.strength.items():
            if name in self.hidden.bins:
                unbinned = replace(self.hidden.only([name]), bins={})
                finer = _dependence(self.bins, self._levels(unbinned))
                strength = np.maximum(strength, finer)
            for position in self.positions[strength >= _NEAR_COPY].tolist():
                found.setdefault(position, []).append(name)
        if len(self.levels) > 1:
            jointly = _dependence(self.bins, self._levels(self.hidden))
            for position in self.positions[jointly >= _NEAR_COPY].tolist():
                found.setdefault(position, list(self.levels))
        return dict(sorted(found.items()))

    def predictability(self, without: Collection[int]) -> dict[str, float]:
        """Return each attribute's AUC, from the columns together; 0.5 is chance."""
        usable, scores = np.flatnonzero(~np.isin(self.positions, list(without))), {}
        for name, codes in self.levels.items():
            counts = np.bincount(codes)
            levels = np.argsort(-counts)[: 1 if len(counts) == 2 else _LEVELS_PREDICTED]
            rarer = np.minimum(counts, len(codes) - counts)[levels]
            if len(levels := levels[rarer >= 3 * _EVIDENCE]):
                best = usable[np.argsort(-self.strength[name][usable], kind="stable")]
                bins = _cut(self.ranks[best[:_COLUMNS_COMBINED]], _COARSE)
                each = [_cross_validated_auc(bins, codes == level) for level in levels]
                auc = np.average(each, weights=counts[levels])
                scores[name] = round(max(0.5, float(auc)), 3)
        return scores


def _ranks(X: Any, positions: Sequence[int]) -> NDArray[np.float32]:
    """Return a row for each column: each cell's mid-rank in (0, 1), or 1 for a gap."""
    out = np.empty((len(positions), X.shape[0]), dtype=np.float32)
    for start in range(0, len(positions), 256):
        values = as_numbers(X, positions[start : start + 256]).T
        ranks = (_mid_ranks(values) + 0.5) / X.shape[0]
        out[start : start + 256] = np.where(np.isnan(values), 1, ranks)
    return out


def _mid_ranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """Rank each row from 0, with ties sharing their mean rank."""
    n = values.shape[1]
    order = (np.argsort(values, axis=1) + n * np.arange(len(values))[:, None]).ravel()
    ordered = values.ravel()[order]
    new = np.r_[True, ordered[1:] != ordered[:-1]]
    new[::n] = True
    starts = np.flatnonzero(new)
    sizes = np.diff(starts, append=len(order))
    ranks = np.empty(len(order))
    ranks[order] = np.repeat(starts % n + (sizes - 1) / 2, sizes)
    return ranks.reshape(values.shape)


def _cut(ranks: NDArray[np.float32], n_bins: int) -> NDArray[np.uint8]:
    return (ranks * n_bins).astype(np.uint8)


def _dependence(bins: NDArray[np.uint8], codes: Codes) -> NDArray[np.float64]:
    """Return each column's maximal correlation with the groups (Hirschfeld's).

    It is 1 if some of the column's values occur in some groups, and those groups have
    no others: so for a copy, a coarser or finer coding, or gaps in just one group.
    """
    width, sizes = int(bins.max(initial=0)) + 1, np.bincount(codes)
    out = np.zeros(len(bins))
    for start in range(0, len(bins), 64):
        part = bins[start : start + 64]
        cells = (part + width * np.arange(len(part))[:, None]) * len(sizes) + codes
        table = np.bincount(cells.ravel(), minlength=len(part) * width * len(sizes))
        table = table.reshape(len(part), width, len(sizes))
        totals = table.sum(axis=2, keepdims=True)
        excess = table - totals * (sizes / len(codes))
        scaled = excess / np.sqrt(np.maximum(totals, 1) * sizes)
        # The norm bounds the largest singular value, and mostly saves finding it.
        found = np.sqrt((scaled**2).sum(axis=(1, 2)))
        high = np.flatnonzero(found >= _NEAR_COPY)
        found[high] = np.linalg.svd(scaled[high], compute_uv=False)[:, 0]
        out[start : start + 64] = found
    return out


def _cross_validated_auc(bins: NDArray[np.uint8], target: NDArray[np.bool_]) -> float:
    """Predict `target` by a weighted sum of its rates in each column's bins.

    One third of the rows gives the rates, one the weights and one the AUC, in turn.
    """
    if not len(bins):
        return 0.5
    # Dealing out the rows in order of the target gives each third its share.
    shuffled = np.random.default_rng(0).permutation(len(target))
    order = shuffled[np.argsort(target[shuffled], kind="stable")]
    cells = bins + (_COARSE + 1) * np.arange(len(bins))[:, None]
    thirds = [(cells[:, order[i::3]], target[order[i::3]]) for i in range(3)]
    size, mean, total = len(bins) * (_COARSE + 1), target.mean(), 0.0
    for i in range(3):
        (a, in_a), (b, in_b), (c, in_c) = thirds[i:] + thirds[:i]
        n = np.bincount(a.ravel(), minlength=size)
        rates = (np.bincount(a[:, in_a].ravel(), minlength=size) - mean * n) / (n + 4)
        features = rates[b]
        gram = features @ features.T + 0.1 * mean * (1 - mean) * np.eye(len(bins))
        weights = np.linalg.solve(gram, features @ (in_b - mean))
        ranks, positives = _mid_ranks((weights @ rates[c])[None])[0], in_c.sum()
        total += (ranks[in_c].mean() - (positives - 1) / 2) / (len(in_c) - positives)
    return total / 3
