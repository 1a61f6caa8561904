"""Turn a column into integer codes or into numbers."""

import datetime
import re
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sklearn_bop._data.columns import Column
from sklearn_bop._data.values import Value, canonical, time_text

Codes = NDArray[np.intp]

# With fewer rows, a Python dictionary is done before an engine has planned its work.
_MANY_ROWS = 1000
_LAST_DAY = np.datetime64(datetime.date.max)
# The narrow types of float, by the names that NumPy, pandas, Polars and Arrow use.
_NARROW: dict[str, type[np.floating[Any]]] = {
    "float32": np.float32,
    "float": np.float32,
    "float16": np.float16,
    "halffloat": np.float16,
}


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


def stable_order(codes: Codes, size: int) -> Codes:
    """Sort by code. NumPy sorts narrow integers by radix, in linear time."""
    return np.argsort(codes.astype(np.min_scalar_type(size)), kind="stable")


def whole_numbers(column: Column) -> Codes | None:
    """Return a column that holds integers and no gaps, or else None."""
    if isinstance(column, nw.Series):
        if not (column.dtype.is_integer() and _fits_numpy(column)):
            return None
        column = column.to_numpy()
    return column.astype(np.intp, copy=False) if column.dtype.kind in "iu" else None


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
        stored = getattr(native.dtype, "pyarrow_dtype", None)
        if hasattr(stored, "index_type") or hasattr(stored, "extension_name"):
            # pandas misnumbers an Arrow dictionary's nulls, and refuses an extension.
            return _factorize_series(
                nw.from_native(native.array.__arrow_array__(), series_only=True)
            )
        # narwhals has no factorize, and pandas' own is far the fastest way.
        codes, values = native.factorize()
        if codes.min(initial=0) == 0:
            return codes, values.tolist()
        return np.where(codes < 0, len(values), codes), [*values.tolist(), None]
    native = series.to_native()
    if series.implementation.is_polars() and "'pandas." in str(native.dtype):
        # These are intervals or periods, which only pandas can name.
        return _factorize_series(nw.from_native(native.to_pandas(), series_only=True))
    if series.implementation.is_pyarrow():
        if hasattr(native.type, "index_type"):
            decoded = native.cast(native.type.value_type)
            return _factorize_series(nw.from_native(decoded, series_only=True))
        if getattr(native.type, "extension_name", "").startswith("pandas."):
            return _factorize_series(
                nw.from_native(native.to_pandas(), series_only=True)
            )
    if _fits_numpy(series):
        return _factorize(series.to_numpy())
    if series.dtype in (nw.Date, nw.Datetime, nw.Duration):
        return _factorize_times(series)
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


def _factorize_times(times: "nw.Series[Any]") -> tuple[Codes, list[Any]]:
    """Tell times apart by their stored integers.

    Python's own times lose nanoseconds, and confuse the hour that repeats each autumn.
    """
    missing = times.is_null().to_numpy()
    stored = nw.Int32 if times.dtype == nw.Date else nw.Int64
    ticks = times.cast(stored).fill_null(0).to_numpy().astype(np.int64, copy=False)
    ticks = np.where(missing, np.iinfo(np.int64).min, ticks)
    distinct, first, codes = np.unique(ticks, return_index=True, return_inverse=True)
    far = _far_dates(np.where(missing[first], 0, distinct), times.dtype)
    near = np.delete(np.arange(len(distinct)), list(far))
    distinct, first = distinct[near], first[near]
    examples = times[first]
    rest = np.zeros_like(distinct)
    if getattr(times.dtype, "time_unit", None) == "ns":
        rest = np.where(missing[first], 0, distinct % 1000)
        excess = nw.new_series("rest", rest, backend=times.implementation)
        examples = (examples.cast(nw.Int64) - excess).cast(times.dtype)
    names = map(time_text, examples.to_list(), rest.tolist())
    values = far | dict(zip(near.tolist(), names, strict=True))
    return codes, [values[i] for i in range(len(values))]


def _far_dates(ticks: NDArray[np.int64], dtype: Any) -> dict[int, Value]:
    """Name, by position, the dates and times that lie beyond Python's years."""
    if dtype == nw.Duration:
        return {}
    unit, zoned = getattr(dtype, "time_unit", "D"), getattr(dtype, "time_zone", None)
    # SQL engines store an infinite date as the largest integer.
    infinite = np.abs(ticks) == np.iinfo(np.int32 if unit == "D" else np.int64).max
    times = np.where(infinite, 0, ticks).astype(f"M8[{unit}]")
    days, spare = times.astype("M8[D]"), int(zoned is not None)
    far = (days - spare < np.datetime64("0001")) | (days + spare > _LAST_DAY)
    names: dict[int, Value] = {}
    for i in np.flatnonzero(far | infinite).tolist():
        names[i] = "infinity" if ticks[i] > 0 else "-infinity"
        if not infinite[i]:
            text = re.sub(r"\.0+$", "", str(times[i])).replace("T", " ")
            names[i] = f"{text}+00:00" if zoned else text.removesuffix(" 00:00:00")
    return names


def _factorize_objects(cells: list[Any]) -> tuple[Codes, list[Any]]:
    keys, distinct = cells, dict.fromkeys(cells)
    if any(map(_has_zone, distinct)):
        # Within one zone, Python takes the hour that repeats each autumn for the same.
        keys = [c.astimezone(datetime.UTC) if _has_zone(c) else c for c in cells]
        distinct = dict(zip(reversed(keys), reversed(cells), strict=True))
        cells = list(distinct.values())
    else:
        cells = list(distinct)
    index = {key: i for i, key in enumerate(distinct)}
    return np.fromiter(map(index.__getitem__, keys), np.intp, len(keys)), cells


def _has_zone(cell: Any) -> bool:
    return isinstance(cell, datetime.datetime) and cell.tzinfo is not None


def is_text(series: "nw.Series[Any]") -> bool:
    """Tell whether a Polars column, or a decoded one of Arrow, holds text."""
    return series.dtype in (nw.String, nw.Categorical, nw.Enum)


def _fits_numpy(series: "nw.Series[Any]") -> bool:
    """Tell whether NumPy holds these numbers exactly, with NaN for a missing one."""
    dtype = series.dtype
    if dtype in (nw.Int128, nw.UInt128):
        return False
    whole = dtype.is_integer() or dtype == nw.Boolean
    return dtype.is_float() or (whole and not series.null_count())


def precision(column: Column) -> type[np.floating[Any]]:
    """Return the type to which a number is rounded, to be compared with this column.

    A float32 24.9 lies a little below the float64 one, and must still reach that edge.
    """
    if isinstance(column, nw.Series):
        kind = str(getattr(native := column.to_native(), "dtype", None) or native.type)
        kind = kind.lower().removesuffix("[pyarrow]")
    elif column.dtype.kind == "O":
        kind = next(
            (t.__name__ for t in set(map(type, column)) if t in _NARROW.values()), ""
        )
    else:
        kind = column.dtype.name
    return _NARROW.get(kind, np.float64)


def rounded(numbers: Sequence[float], kind: type[np.floating[Any]]) -> list[float]:
    """Round edges or thresholds to a column's `precision`."""
    with np.errstate(over="ignore"):
        return [float(kind(number)) for number in numbers]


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
