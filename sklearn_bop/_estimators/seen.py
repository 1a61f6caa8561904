"""Recognize training rows and their clusters among others.

Hashes find even a small overlap, but would also give a person away, so they stay in
memory. A saved model has only a `Sketch`.
"""

import hashlib
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import reduce
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sklearn_bop._data.codes import factorize, to_numbers, whole_numbers
from sklearn_bop._data.columns import Column
from sklearn_bop._data.groups import read_columns
from sklearn_bop._data.sampling import cluster_ways
from sklearn_bop._estimators.sketch import Sketch, ceiling_for
from sklearn_bop._pickles import PartlyStored, State
from sklearn_bop._twins.tables import (
    is_frame,
    native_column,
    read_column,
    spread_rows,
    take_rows,
)

Hashes = NDArray[np.uint64]

_KEPT = 4096
_CANDIDATES = 32
_MIX = np.uint64(0x9E3779B97F4A7C15)


def _mixed(hashes: Hashes, bits: Hashes) -> Hashes:
    for _ in range(2):
        hashes = (hashes ^ bits) * _MIX
        bits = hashes >> np.uint64(32)
    return hashes


def _bits(column: Column, text: bool) -> Hashes:
    if not text:
        numbers = to_numbers(column, "X")
        return np.where(np.isnan(numbers), np.inf, numbers + 0.0).view(np.uint64)
    codes, values = factorize(column, "X")
    table = [zlib.crc32(ascii(value).encode()) for value in values]
    return np.array(table, dtype=np.uint64)[codes]


def _is_text(column: Column) -> bool:
    try:
        to_numbers(column, "X")
    except ValueError:
        return True
    return False


def _telling_columns(X: Any) -> dict[int, bool]:
    """Choose a few columns that tell rows apart, and note which hold text."""
    if sparse.issparse(X):
        return {}
    sample = take_rows(X, spread_rows(X.shape[0], 256))
    found = []
    for position in spread_rows(X.shape[1], _CANDIDATES).tolist():
        column = read_column(sample, position)
        try:
            text = _is_text(column)
            bits = _bits(column, text)
        except TypeError:
            continue
        found.append((len(np.unique(bits)), position, text))
        # A column or two of distinct numbers is enough, and far the cheapest.
        unique = {i: False for n, i, t in found if n == len(bits) > 16 and not t}
        if len(unique) == 2:
            return unique
    return {i: text for n, i, text in sorted(found, reverse=True)[:12] if n > 1}


def _cells(X: Any, position: int) -> Column:
    """Read a column; plain floats directly, since every call of a scorer pays this."""
    native = native_column(X, position)
    dtype = getattr(native, "dtype", None)
    plain = isinstance(dtype, np.dtype) and dtype == np.float64
    return np.asarray(native) if plain else read_column(X, position)


def _hash_rows(X: Any, columns: dict[int, bool], start: Hashes | None = None) -> Hashes:
    """Hash the features of each row, perhaps on top of the hash of its outcome."""
    hashes = np.ones(X.shape[0], dtype=np.uint64) if start is None else start
    if sparse.issparse(X):
        weights = np.random.default_rng(0).random(X.shape[1])
        return _mixed(hashes, _bits(X.tocsr().sorted_indices() @ weights, False))
    for position, is_text in columns.items():
        hashes = _mixed(hashes, _bits(_cells(X, position), is_text))
    return hashes


def _hash_outcomes(y: Column, text: bool) -> Hashes:
    return _mixed(np.ones(len(y), dtype=np.uint64), _bits(_outcomes(y), text))


def _outcomes(y: Column) -> Column:
    """Return one value for each row. Of censored times, the duration tells the most."""
    return y["duration"] if isinstance(y, np.ndarray) and y.dtype.names else y


def _checksum(hashes: Hashes) -> int | None:
    """Digest a whole table in 20 bits, unless it is plain enough to be guessed."""
    if np.count_nonzero(hashes[1:] != hashes[:-1]) < 64:
        return None
    return int(_mixed(hashes, np.arange(len(hashes), dtype=np.uint64)).sum()) >> 44


def _row_labels(X: Any) -> NDArray[Any]:
    """Return a pandas index of integers, or else the rows' positions."""
    index = nw.maybe_get_index(nw.from_native(X)) if is_frame(X) else None
    if index is None or index.dtype.kind != "i" or index.hasnans:
        return np.arange(X.shape[0])
    return np.asarray(index, dtype=np.int64)


@dataclass(frozen=True)
class _RowHashes:
    """Hashes of a few thousand of the rows with their outcomes, chosen by their hash.

    `labelled` holds the hashes of a further sample, whose row labels are `labels`.
    """

    ceiling: int
    singles: Hashes
    n_kept: int
    n_paired: int
    labels: NDArray[Any]
    labelled: Hashes

    @classmethod
    def of(cls, hashes: Hashes, labels: NDArray[Any]) -> "_RowHashes":
        ceiling = ceiling_for(_KEPT, len(hashes))
        kept = hashes[hashes <= np.uint64(ceiling)]
        values, counts = np.unique(kept, return_counts=True)
        singles, n_paired = values[counts == 1], int(counts[counts == 2].sum())
        rows = spread_rows(len(hashes), _KEPT // 4)
        rows = rows[np.argsort(labels[rows])]
        return cls(ceiling, singles, len(kept), n_paired, labels[rows], hashes[rows])

    def _same_under_their_labels(self, hashes: Hashes, labels: NDArray[Any]) -> bool:
        """Tell whether the rows that carry a remembered label are the same rows."""
        at = np.searchsorted(self.labels, labels).clip(max=len(self.labels) - 1)
        shared = np.flatnonzero(self.labels[at] == labels)
        same = np.zeros(len(self.labels), dtype=bool)
        same[at[shared][hashes[shared] == self.labelled[at[shared]]]] = True
        if np.count_nonzero(same) < len(np.unique(at[shared])):
            return False
        # Rows that are few, or all alike, could agree by chance.
        agreeing = self.labelled[same]
        return bool(np.count_nonzero(agreeing[1:] != agreeing[:-1]) >= 16)

    def overlaps(self, hashes: Hashes, labels: NDArray[Any]) -> bool:
        """Tell whether more of these rows were seen than chance would explain."""
        if self._same_under_their_labels(hashes, labels):
            return True
        kept = hashes[hashes <= np.uint64(self.ceiling)]
        # Discrete data repeat by chance. A fresh row matches a row that was seen once
        # about as often as a training row had exactly one double (Good and Turing).
        if not len(kept):
            return False
        kept.sort()
        at = np.searchsorted(kept, self.singles).clip(max=len(kept) - 1)
        matches = np.count_nonzero(kept[at] == self.singles)
        if matches < 5:
            return False
        if matches == len(self.singles):
            chance = -np.expm1(-(self.n_paired + 1) / matches * len(kept) / self.n_kept)
            if chance**matches < 1e-6:
                return True
        pooled = (matches + self.n_paired) / (len(kept) + self.n_kept)
        spread = np.sqrt(pooled * (1 - pooled) * (1 / len(kept) + 2 / self.n_kept))
        excess = matches / len(kept) - self.n_paired / self.n_kept
        return bool(excess > max(5 * spread, 0.01))


@dataclass(frozen=True)
class SeenRows(PartlyStored):
    """A memory of some rows.

    Attributes
    ----------
    columns : dict
        The positions of the columns that are hashed, and whether each holds text.
    sketch : Sketch or None
        A summary of the features alone. Models from before 0.3 have none.
    checksum : int or None
        Finds the very same table, also if its rows are too much alike for the sketch.
    seed : int or None
        For the noise of sketches. It comes from all the rows' features, so a fit can be
        repeated, but only by someone who has them.
    """

    _IN_MEMORY = ("hashes", "seed")

    columns: dict[int, bool]
    text_target: bool
    sketch: Sketch | None
    hashes: _RowHashes | None
    checksum: int | None = None
    seed: int | None = None

    @staticmethod
    def _upgrade(state: State) -> None:
        if "singles" in state:
            parts = {field.name: state.pop(field.name) for field in fields(_RowHashes)}
            state.update(sketch=None, hashes=_RowHashes(**parts))

    @classmethod
    def of(cls, X: Any, y: Column) -> "SeenRows":
        """Remember these rows."""
        columns, text = _telling_columns(X), _is_text(_outcomes(y)[:256])
        try:
            hashes = _hash_rows(X, columns, _hash_outcomes(y, text))
        except (TypeError, ValueError):
            # A column's type changes past the sample; text hashes take any cell.
            columns, text = {}, True
            hashes = _hash_rows(X, columns, _hash_outcomes(y, text))
        features = _hash_rows(X, columns)
        seed, exact = int(features.sum()), _RowHashes.of(hashes, _row_labels(X))
        sketch = Sketch.of(features, seed)
        return cls(columns, text, sketch, exact, _checksum(features), seed)

    @property
    def forgotten(self) -> bool:
        """Whether nothing is left, as when a model from before 0.3 is saved again."""
        return self.sketch is None and self.hashes is None

    def recur_in(self, X: Any, y: Column) -> bool:
        """Tell whether more of these rows were seen than chance would explain."""
        try:
            start = _hash_outcomes(y, self.text_target) if self.hashes else None
            hashes = _hash_rows(X, self.columns, start)
        except (TypeError, ValueError):  # columns of other types hold other rows
            return False
        if self.hashes is not None:
            return self.hashes.overlaps(hashes, _row_labels(X))
        if self.checksum is not None and self.checksum == _checksum(hashes):
            return True
        return self.sketch is not None and self.sketch.overlaps(hashes)


def _id_bits(value: Any) -> int:
    """Give an id 64 bits. A whole number keeps its own, also if it is held as text."""
    text = str(value).strip()
    if text.removeprefix("-").isdecimal():
        return int(text) % 2**64
    return int.from_bytes(hashlib.blake2b(ascii(text).encode(), digest_size=8).digest())


def _column_bits(column: Column) -> Hashes:
    if (numbers := whole_numbers(column)) is not None:
        return numbers.astype(np.uint64)
    codes, values = factorize(column, "clusters")
    return np.array(list(map(_id_bits, values)), dtype=np.uint64)[codes]


def _hash_ids(columns: list[Column], alone: Iterable[int]) -> Hashes:
    """Hash each row's combination of ids, and its id in each of the columns `alone`."""
    bits, start = list(map(_column_bits, columns)), np.ones(1, dtype=np.uint64)
    hashes = [reduce(_mixed, bits, start)]
    for position in alone if len(columns) > 1 else ():
        # Doctor 3 is not hospital 3.
        own = _mixed(start, np.array([2**63 + position], dtype=np.uint64))
        hashes.append(_mixed(own, bits[position]))
    return np.concatenate(hashes)


def remember_clusters(clusters: Any) -> Hashes:
    """Return the distinct hashes, in order, of all that an audit may call a cluster."""
    columns = list(read_columns(clusters, "clusters").values())
    return np.unique(_hash_ids(columns, range(len(columns))))


@dataclass(frozen=True)
class SeenClusters(PartlyStored):
    """A memory of some clusters. `hashes` holds the lowest few thousand, in order."""

    _IN_MEMORY = ("hashes",)

    sketch: Sketch | None
    hashes: Hashes | None

    @classmethod
    def of(cls, hashes: Hashes, rows: SeenRows) -> "SeenClusters":
        """Remember the result of `remember_clusters` for rows that were just seen."""
        assert rows.seed is not None
        return cls(Sketch.of(hashes, rows.seed), hashes[:_KEPT].copy())

    def recur_in(self, clusters: Any, weighted: bool) -> bool:
        """Tell whether some of these clusters are among the remembered ones."""
        columns = list(read_columns(clusters, "clusters").values())
        ways = cluster_ways(columns, weighted)
        hashes = _hash_ids(columns, [way[0] for way in ways if len(way) == 1])
        if self.hashes is not None:
            return bool(np.isin(hashes[hashes <= self.hashes[-1]], self.hashes).any())
        return self.sketch is not None and self.sketch.overlaps(np.unique(hashes))
