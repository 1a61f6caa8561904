"""One spelling for each value, whatever container it came in."""

import datetime
import math
import re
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
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        if np.isnat(value) or value == coarse:
            return canonical(coarse.item())
        return time_text(
            coarse.item(), int((value - coarse) // np.timedelta64(1, "ns"))
        )
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite():
        if value == int(value):
            return int(value)
        if Decimal(repr(float(value))) != value:  # a float would merge it with others
            return f"{value:f}".rstrip("0")
    if isinstance(value, Real | Decimal):
        # pandas turns integers into floats to make room for NaN.
        number = float(value)
        if math.isnan(number):
            return None
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.timedelta):
        return time_text(value, getattr(value, "nanoseconds", 0))
    if type(value).__name__ == "MonthDayNano" and not value.months:
        # DuckDB's durations, as Arrow hands them over.
        micro = value.nanoseconds // 1000
        return str(datetime.timedelta(days=value.days, microseconds=micro))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str.__str__(value) if isinstance(value, str) else str(value)


def time_text(value: Any, nanoseconds: int) -> Value:
    """Write a time or a duration with the last digits that Python's types lack."""
    if isinstance(value, datetime.timedelta):
        text = datetime.timedelta.__str__(value)
    elif nanoseconds and isinstance(value, datetime.datetime):
        text = datetime.datetime.isoformat(value, " ")
    else:
        return canonical(value)
    if not nanoseconds:
        return text
    clock = re.search(r"(:\d\d:\d\d)(?:\.(\d{6}))?", text)
    assert clock is not None
    seconds = f"{clock[1]}.{clock[2] or '000000'}{nanoseconds:03}"
    return text[: clock.start()] + seconds + text[clock.end() :]


def folded(value: Any) -> str:
    """Spell a value so that case and surrounding spaces make no difference."""
    return str(value).strip().casefold()


def value_order(value: Value) -> tuple[int, Any]:
    """Sort numbers first, then text, then the missing value."""
    return (2, 0) if value is None else (int(isinstance(value, str)), value)


def key_order(key: Key) -> tuple[tuple[int, Any], ...]:
    """Sort groups attribute by attribute."""
    return tuple(map(value_order, key))
