"""Turn a column into integer codes or into numbers."""

from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sklearn_bop._tally.columns import Column
from sklearn_bop._tally.keys import Value, canonical

Codes = NDArray[np.intp]


def factorize(column: Column, argument: str) -> tuple[Codes, list[Value]]:
    """Return the distinct values, in no set order, and each row's index into them."""
    try:
        codes, raw = _factorize(column)
    except TypeError as error:
        raise TypeError(
            f"{argument} holds a value that cannot name a group or a class ({error}). "
            "Each value of this argument must be a string, a number or missing."
        ) from error
    values = list(map(canonical, raw))
    index = {value: i for i, value in enumerate(dict.fromkeys(values))}
    if len(index) < len(values):
        codes = np.array([index[value] for value in values], dtype=np.intp)[codes]
    return codes, list(index)


def compress(codes: NDArray[Any], span: int) -> tuple[Codes, NDArray[Any]]:
    """Renumber codes in `range(span)` without gaps; also return those in use."""
    if span > max(len(codes), 2**16):
        used, dense = np.unique(codes, return_inverse=True)
        return dense, used
    present = np.zeros(span, dtype=bool)
    present[codes] = True
    used = np.flatnonzero(present)
    return (codes if len(used) == span else (np.cumsum(present) - 1)[codes]), used


def _factorize(column: Column) -> tuple[Codes, list[Any]]:
    if isinstance(column, nw.Series):
        if column.implementation.is_pandas_like():
            # narwhals has no factorize, and pandas' own is far the fastest way.
            codes, values = column.to_native().factorize()
            missing = codes < 0
            if not missing.any():
                return codes, values.tolist()
            return np.where(missing, len(values), codes), [*values.tolist(), None]
        if _is_number(column) and not column.null_count():
            return _factorize(column.to_numpy())
        return _factorize_objects(column.to_list())
    if column.dtype.kind in "biu" and len(column):
        low, high = int(column.min()), int(column.max())
        if high - low < 2**62 and high < 2**63:
            shifted = column.astype(np.intp, copy=False)
            codes, used = compress(shifted - low if low else shifted, high - low + 1)
            return codes, (used + low).astype(column.dtype).tolist()
    if column.dtype.kind in "biufmM":
        values, codes = np.unique(column, return_inverse=True)
        return codes, list(values)
    return _factorize_objects(column.tolist())


def _factorize_objects(cells: list[Any]) -> tuple[Codes, list[Any]]:
    index = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(index.__getitem__, cells), np.intp, len(cells)), list(index)


def _is_number(series: "nw.Series[Any]") -> bool:
    dtype = series.dtype
    return dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean


def not_a_number(argument: str, value: Any) -> ValueError:
    """Build the error for text where numbers belong."""
    return ValueError(
        f"{argument} must hold numbers, but holds {value!r}. Convert it to a numeric "
        "type."
    )


def to_numbers(column: Column, argument: str) -> NDArray[np.float64]:
    """Read a column as floats, with NaN for a missing value. Text is an error."""
    if isinstance(column, nw.Series):
        if _is_number(column):
            return np.asarray(column.cast(nw.Float64).to_numpy(), dtype=np.float64)
        cells = column.to_list()
    elif column.dtype.kind in "biuf":
        return column.astype(np.float64, copy=False)
    else:
        cells = list(column) if column.dtype.kind in "mM" else column.tolist()
    numeric = Real | Decimal | np.bool_
    if not all(issubclass(kind, numeric) for kind in set(map(type, cells))):
        cells = list(map(canonical, cells))
        if text := [cell for cell in cells if isinstance(cell, str)]:
            raise not_a_number(argument, min(text))
    return np.array(cells, dtype=np.float64)
