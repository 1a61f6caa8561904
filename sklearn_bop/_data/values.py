"""One spelling for each value, whatever container it came in."""

import datetime
import math
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

Value = str | int | float | bool | None
Key = tuple[Value, ...]


def canonical(value: Any) -> Value:
    """Turn a cell into None, a bool, a number or text, which JSON can hold."""
    if type(value) in (str, int, bool) or value is None:
        return value  # type: ignore[no-any-return]
    if type(value).__name__ in ("NAType", "NaTType") or value is np.ma.masked:
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return canonical(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return int(value)
    if isinstance(value, Real | Decimal):
        # pandas turns integers into floats to make room for NaN.
        number = float(value)
        if math.isnan(number):
            return None
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        return datetime.timedelta.__str__(value)
    if type(value).__name__ == "MonthDayNano" and not value.months:
        # DuckDB's durations, as Arrow hands them over.
        micro = value.nanoseconds // 1000
        return str(datetime.timedelta(days=value.days, microseconds=micro))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str.__str__(value) if isinstance(value, str) else str(value)


def folded(value: Any) -> str:
    """Spell a value so that case and surrounding spaces make no difference."""
    return str(value).strip().casefold()


def value_order(value: Value) -> tuple[int, Any]:
    """Sort numbers first, then text, then the missing value."""
    return (2, 0) if value is None else (int(isinstance(value, str)), value)


def key_order(key: Key) -> tuple[tuple[int, Any], ...]:
    """Sort groups attribute by attribute."""
    return tuple(map(value_order, key))
