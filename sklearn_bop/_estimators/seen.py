"""Recognize training rows and their clusters among others, without keeping them."""

import hashlib
import zlib
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sklearn_bop._data.codes import factorize, to_numbers, whole_numbers
from sklearn_bop._data.columns import Column
from sklearn_bop._data.groups import read_columns
from sklearn_bop._pickles import Stored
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


def _hash_rows(X: Any, y: Column, columns: dict[int, bool], text: bool) -> Hashes:
    hashes = _mixed(np.ones(len(y), dtype=np.uint64), _bits(y, text))
    if sparse.issparse(X):
        weights = np.random.default_rng(0).random(X.shape[1])
        return _mixed(hashes, _bits(X.tocsr().sorted_indices() @ weights, False))
    for position, is_text in columns.items():
        hashes = _mixed(hashes, _bits(_cells(X, position), is_text))
    return hashes


def _row_labels(X: Any) -> NDArray[Any]:
    """Return a pandas index of integers, or else the rows' positions."""
    index = nw.maybe_get_index(nw.from_native(X)) if is_frame(X) else None
    if index is None or index.dtype.kind != "i" or index.hasnans:
        return np.arange(X.shape[0])
    return np.asarray(index, dtype=np.int64)


@dataclass(frozen=True)
class SeenRows(Stored):
    """Hashes of a few thousand of the rows, chosen by their hash.

    `labelled` holds the hashes of a further sample, whose row labels are `labels`.
    """

    columns: dict[int, bool]
    text_target: bool
    ceiling: int
    singles: Hashes
    n_kept: int
    n_paired: int
    labels: NDArray[Any]
    labelled: Hashes

    @classmethod
    def of(cls, X: Any, y: Column) -> "SeenRows":
        """Remember these rows."""
        columns, text = _telling_columns(X), _is_text(y[:256])
        try:
            hashes = _hash_rows(X, y, columns, text)
        except (TypeError, ValueError):
            # A column's type changes past the sample; text hashes take any cell.
            columns, text = {}, True
            hashes = _hash_rows(X, y, columns, text)
        ceiling = min(2**64 - 1, 2**64 * _KEPT // len(hashes))
        kept = hashes[hashes <= np.uint64(ceiling)]
        values, counts = np.unique(kept, return_counts=True)
        paired = int(counts[counts == 2].sum())
        rows, labels = spread_rows(len(hashes), _KEPT // 4), _row_labels(X)
        rows = rows[np.argsort(labels[rows])]
        singles, labelled = values[counts == 1], (labels[rows], hashes[rows])
        return cls(columns, text, ceiling, singles, len(kept), paired, *labelled)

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

    def recur_in(self, X: Any, y: Column) -> bool:
        """Tell whether more of these rows were seen than chance would explain."""
        try:
            hashes = _hash_rows(X, y, self.columns, self.text_target)
        except (TypeError, ValueError):  # columns of other types hold other rows
            return False
        if self._same_under_their_labels(hashes, _row_labels(X)):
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


def _id_bits(value: Any) -> int:
    """Give an id 64 bits. A whole number keeps its own, also if it is held as text."""
    text = str(value).strip()
    if text.removeprefix("-").isdecimal():
        return int(text) % 2**64
    return int.from_bytes(hashlib.blake2b(ascii(text).encode(), digest_size=8).digest())


def _hash_ids(clusters: Any) -> Hashes:
    """Hash the cluster of each row, which may take several columns to name."""
    hashes = np.ones(1, dtype=np.uint64)
    for column in read_columns(clusters, "clusters").values():
        if (numbers := whole_numbers(column)) is not None:
            bits = numbers.astype(np.uint64)
        else:
            codes, values = factorize(column, "clusters")
            bits = np.array(list(map(_id_bits, values)), dtype=np.uint64)[codes]
        hashes = _mixed(hashes, bits)
    return hashes


def remember_clusters(clusters: Any) -> Hashes:
    """Return the hashes of a few thousand of these clusters, chosen by their hash."""
    return np.unique(_hash_ids(clusters))[:_KEPT].copy()


def clusters_recur(remembered: Hashes, clusters: Any) -> bool:
    """Tell whether any of these clusters is among the remembered ones."""
    hashes = _hash_ids(clusters)
    return bool(np.isin(hashes[hashes <= remembered[-1]], remembered).any())
