"""Turn a column into integer codes or into numbers."""

from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sklearn_bop._data.columns import Column
from sklearn_bop._data.values import Value, canonical

Codes = NDArray[np.intp]

# With fewer, a Python dictionary is done before an engine has planned its work.
_MANY_ROWS = 1000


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
        return _factorize_series(column)
    if column.dtype.kind in "biuf" and len(column):
        low, high = column.min(), column.max()
        # Whole numbers are their own codes, which saves sorting or hashing them.
        if -(2**61) < low.item() <= high.item() < 2**61:
            whole = column.astype(np.intp, copy=False)
            if column.dtype.kind != "f" or (whole == column).all():
                codes, used = _renumber(whole, int(low), int(high))
                return codes, used.astype(column.dtype).tolist()
    if column.dtype.kind in "biufmM":
        values, codes = np.unique(column, return_inverse=True)
        return codes, list(values)
    return _factorize_objects(column.tolist())


def _renumber(whole: Codes, low: int, high: int) -> tuple[Codes, NDArray[Any]]:
    codes = whole - low if low else whole
    if high - low <= 1:
        return codes, np.arange(low, high + 1)
    codes, used = compress(codes, high - low + 1)
    return codes, used + low


def _factorize_series(series: "nw.Series[Any]") -> tuple[Codes, list[Any]]:
    if series.implementation.is_pandas_like():
        native = series.to_native()
        if isinstance(native.dtype, np.dtype) and native.dtype.kind in "biu":
            return _factorize(native.to_numpy())
        # narwhals has no factorize, and pandas' own is far the fastest way.
        codes, values = native.factorize()
        if codes.min(initial=0) == 0:
            return codes, values.tolist()
        return np.where(codes < 0, len(values), codes), [*values.tolist(), None]
    if _fits_numpy(series):
        return _factorize(series.to_numpy())
    if is_text(series) and len(series) - series.null_count() >= _MANY_ROWS:
        return _factorize_text(series.cast(nw.String))
    return _factorize_objects(series.to_list())


def _factorize_text(text: "nw.Series[Any]") -> tuple[Codes, list[Any]]:
    if text.implementation.is_pyarrow():
        # The chunks share a dictionary, so combining them only joins their indices.
        encoded = text.to_native().dictionary_encode("encode").combine_chunks()
        codes, values = encoded.indices, encoded.dictionary.to_pylist()
    else:
        values = text.unique().to_list()
        codes = text.replace_strict(values, range(len(values)), return_dtype=nw.Int64)
    return codes.to_numpy().astype(np.intp, copy=False), values


def _factorize_objects(cells: list[Any]) -> tuple[Codes, list[Any]]:
    index = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(index.__getitem__, cells), np.intp, len(cells)), list(index)


def is_text(series: "nw.Series[Any]") -> bool:
    """Tell whether a Polars or Arrow column holds text, perhaps as categories."""
    if series.dtype not in (nw.Categorical, nw.Enum):
        return series.dtype == nw.String
    # Arrow's categories can be of any type.
    return all(isinstance(cell, str) for cell in series.drop_nulls().head(1).to_list())


def _fits_numpy(series: "nw.Series[Any]") -> bool:
    """Tell whether NumPy holds these numbers exactly, with NaN for a missing one."""
    dtype = series.dtype
    if dtype in (nw.Int128, nw.UInt128):
        return False
    whole = dtype.is_integer() or dtype == nw.Boolean
    return dtype.is_float() or (whole and not series.null_count())


def not_a_number(argument: str, value: Any) -> ValueError:
    """Build the error for text where numbers belong."""
    return ValueError(
        f"{argument} must hold numbers, but holds {value!r}. Convert it to a numeric "
        "type."
    )


def to_numbers(column: Column, argument: str) -> NDArray[np.float64]:
    """Read a column as floats, with NaN for a missing value. Text is an error."""
    if isinstance(column, nw.Series):
        # Arrow refuses to cast an integer that a float would round, so NumPy does it.
        if _fits_numpy(column):
            return np.asarray(column.to_numpy(), dtype=np.float64)
        if column.dtype.is_integer() and _fits_numpy(filled := column.fill_null(0)):
            return np.where(column.is_null().to_numpy(), np.nan, filled.to_numpy())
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
