"""Measure how far other columns give the attributes away, on a sample of the rows.

Every column is cut into bins by rank, with a bin for gaps, so that numbers, text and
patterns of missing values are all treated alike.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sklearn_bop._data.codes import Codes, compress, factorize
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
        self.positions, self.ranks = np.array(positions, int), _ranks(X, positions)
        groups, self.X, self.hidden = hidden.groups(X), X, hidden
        self.groups, self.levels = groups.codes, {}
        for name, values in zip(
            hidden.attributes, zip(*groups.keys, strict=True), strict=True
        ):
            codes = factorize(np.array(values, dtype=object), name)[0][groups.codes]
            if _common(codes).mean() < 0.5 and name not in hidden.bins:
                codes = self._quantiles(name)
            self.levels[name] = codes

    def _quantiles(self, name: str) -> Codes:
        ranks = _ranks(self.X, self.hidden.only([name]).positions)
        n_bins = min(_FINE, ranks.size // (2 * _EVIDENCE) + 1)
        return _cut(ranks, n_bins).ravel().astype(np.intp)

    def _binned(self, codes: Codes) -> tuple[NDArray[np.uint8], Codes]:
        """Return the columns' bins and the groups, without the rows of rare groups."""
        rows = _common(codes)
        if not rows.any():
            rows, codes = ~rows, np.zeros_like(codes)
        bins = _cut(self.ranks[:, rows], _n_bins(rows.sum()))
        return bins, compress(codes[rows], codes.max() + 1)[0]

    def near_copies(self) -> dict[int, list[str]]:
        """Find the columns that alone tell some groups from all the others.

        Return the attributes that each one gives away.
        """
        found: dict[int, list[str]] = {}
        for name, codes in self.levels.items():
            flags = _splits_groups(*self._binned(codes))
            if name in self.hidden.bins:
                # The number's own bands, cut at other edges, split none of the groups.
                shared, used = _inertia(*self._binned(self._quantiles(name)))
                flags |= (used > 0) & (shared >= _NEAR_COPY**2 * used)
            for position in self.positions[flags].tolist():
                found.setdefault(position, []).append(name)
        if len(self.levels) > 1:
            flags = _splits_groups(*self._binned(self.groups))
            for position in self.positions[flags].tolist():
                found.setdefault(position, list(self.levels))
        return dict(sorted(found.items()))

    def predictability(self, without: Collection[int]) -> dict[str, float]:
        """Return each attribute's AUC, from the columns together; 0.5 is chance."""
        usable = _cut(self.ranks[~np.isin(self.positions, list(without))], _COARSE)
        order = np.random.default_rng(0).permutation(len(self.groups))
        usable, scores = usable[:, order], {}
        for name, codes in self.levels.items():
            bins, codes = usable, codes[order]
            if len(bins) > _COLUMNS_COMBINED:
                # The rows that choose the columns would flatter them.
                n = len(codes) // 4
                shared, used = _inertia(bins[:, :n], codes[:n])
                best = np.argsort(
                    used * (len(np.unique(codes[:n])) - 1) - n * shared, kind="stable"
                )
                bins, codes = bins[best[:_COLUMNS_COMBINED], n:], codes[n:]
            counts = np.bincount(codes)
            levels = np.argsort(-counts)[: 1 if len(counts) == 2 else _LEVELS_PREDICTED]
            rarer = np.minimum(counts, len(codes) - counts)[levels]
            if len(levels := levels[rarer >= 3 * _EVIDENCE]):
                each = [_cross_validated_auc(bins, codes == level) for level in levels]
                auc = np.average(each, weights=counts[levels])
                scores[name] = round(max(0.5, float(auc)), 3)
        return scores


def _n_bins(n_rows: int) -> int:
    """Return the number of bins for values, which is also the gaps' bin."""
    return min(_FINE, n_rows // _EVIDENCE + 1)


def _common(codes: Codes) -> NDArray[np.bool_]:
    """Flag the rows of groups that are large enough to show a pattern and matter."""
    return np.bincount(codes)[codes] >= max(_EVIDENCE, len(codes) / 200)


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


def _tables(bins: NDArray[np.uint8], codes: Codes) -> Iterator[NDArray[np.intp]]:
    """Count the rows by bin and group, for a few columns at a time."""
    width, n_groups = int(bins.max(initial=0)) + 1, codes.max() + 1
    for part in np.array_split(bins, len(bins) // 64 + 1):
        cells = (part + width * np.arange(len(part))[:, None]) * n_groups + codes
        table = np.bincount(cells.ravel(), minlength=len(part) * width * n_groups)
        yield table.reshape(len(part), width, n_groups)


def _residuals(tables: NDArray[np.intp]) -> NDArray[np.float64]:
    """Scale tables as in correspondence analysis."""
    sizes = tables.sum(axis=1, keepdims=True)
    product = tables.sum(axis=2, keepdims=True) * sizes
    excess = tables - product / np.maximum(sizes.sum(axis=2, keepdims=True), 1)
    return np.asarray(excess / np.sqrt(np.maximum(product, 1)))


def _correlated(tables: NDArray[np.intp]) -> NDArray[np.bool_]:
    residuals = _residuals(tables)
    # The norm bounds the largest singular value, and mostly saves finding it.
    high = (residuals**2).sum(axis=(1, 2)) >= _NEAR_COPY**2
    high[high] = np.linalg.svd(residuals[high], compute_uv=False)[:, 0] >= _NEAR_COPY
    return np.asarray(high)


def _splits_groups(bins: NDArray[np.uint8], codes: Codes) -> NDArray[np.bool_]:
    """Flag the columns whose maximal correlation with the groups is nearly 1.

    It is 1 if some of a column's values occur in some groups, and those groups have
    no others: so for a copy, a coarser or finer coding, or gaps in just one group.
    A column that is mostly filled is also tried without its gaps.
    """
    flags, gap = [], _n_bins(len(codes))
    for tables in _tables(bins, codes):
        high, gaps = _correlated(tables), tables[:, gap:].sum(axis=(1, 2))
        if (again := (gaps > 0) & (gaps <= len(codes) / 2)).any():
            filled = tables[again, :gap]
            filled *= filled.sum(axis=1, keepdims=True) >= _EVIDENCE
            high[again] |= _correlated(filled)
        flags.append(high)
    return np.concatenate(flags)


def _inertia(
    bins: NDArray[np.uint8], codes: Codes
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each column's chi-squared per row, and what it is if the groups fix it."""
    shared = [(_residuals(t) ** 2).sum(axis=(1, 2)) for t in _tables(bins, codes)]
    return np.concatenate(shared), np.count_nonzero(np.diff(np.sort(bins)), axis=1)


def _cross_validated_auc(bins: NDArray[np.uint8], target: NDArray[np.bool_]) -> float:
    """Predict `target` by a weighted sum of its rates in each column's bins.

    One third of the rows gives the rates, one the weights and one the AUC, in turn.
    """
    if not len(bins):
        return 0.5
    # Dealing out the rows in order of the target gives each third its share.
    order = np.argsort(target, kind="stable")
    # Quartiles show a weak trend that finer bins would lose in noise.
    bins = np.vstack([bins, bins // (_COARSE // 4)])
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
