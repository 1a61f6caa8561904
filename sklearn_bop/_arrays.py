"""The types of arrays, and two operations that several layers need."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Positions = NDArray[np.intp]


def ratio(top: ArrayLike, bottom: NDArray[Any], empty: float = np.nan) -> Floats:
    """Divide, giving `empty` where the divisor is not positive."""
    out = np.full(np.broadcast(top, bottom).shape, empty, dtype=np.float64)
    np.divide(top, bottom, out=out, where=bottom > 0)
    return out


def distinct_rows(table: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the distinct rows, and the index that restores the table.

    `np.unique` does the same, several times more slowly.
    """
    order = np.lexsort(table.T)
    table = table[order]
    first = np.ones(len(table), dtype=bool)
    first[1:] = (table[1:] != table[:-1]).any(axis=1)
    inverse = np.empty(len(table), dtype=np.intp)
    inverse[order] = np.cumsum(first) - 1
    return table[first], inverse
