"""Check plain arguments, and name them as users write them: in Python or as flags."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any

from sklearn_bop import _limits
from sklearn_bop._text import quote

_FLAGS: ContextVar[Mapping[str, str] | None] = ContextVar("flags", default=None)
_NO_VALUE = object()


@contextmanager
def as_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """Have messages and reports call each argument by its entry in `flags`."""
    token = _FLAGS.set(flags)
    try:
        yield
    finally:
        _FLAGS.reset(token)


def argument(name: str, value: Any = _NO_VALUE) -> str:
    """Write ``pos_label`` or ``pos_label='a'``; in the command, ``--pos-label a``."""
    flag = (_FLAGS.get() or {}).get(name)
    if flag is None:
        return name if value is _NO_VALUE else f"{name}={value!r}"
    if isinstance(value, tuple):
        value = ":".join(map(str, value))
    elif name == "cutoff" and isinstance(value, str):
        value = f'"{value}"'  # A shell would read its sign as a redirection.
    return flag if value is _NO_VALUE or value is True else f"{flag} {value}"


def advice(*, python: str, command: str) -> str:
    """Choose between two remedies that differ by more than an argument's name."""
    return python if _FLAGS.get() is None else command


def check_number(value: Any, name: str) -> float:
    """Return `value` as a finite float."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{argument(name)} must be a number, but got {value!r}.")
    if not math.isfinite(value):
        raise ValueError(
            f"{argument(name)} must be a finite number, but got {value!r}."
        )
    return float(value)


def check_chance(value: Any, name: str, remedy: str, below: float = 1) -> float:
    """Return `value` as a float above 0 and under `below`."""
    if not 0 < check_number(value, name) < below:
        raise ValueError(
            f"{argument(name)} must lie strictly between 0 and {below}, but got "
            f"{value!r}. {remedy}"
        )
    return float(value)


def check_count(value: Any, name: str, minimum: int, limit: float = math.inf) -> int:
    """Return `value` as an integer; 8e9 is one."""
    if not check_number(value, name).is_integer() or value < minimum:
        raise ValueError(
            f"{argument(name)} must be a whole number of at least {minimum}, but got "
            f"{value!r}."
        )
    if value > limit:
        raise ValueError(
            f"{argument(name)} is {int(value):,}, and the limit is {limit:,}. Ask for "
            "fewer."
        )
    return int(value)


def check_folds(n_folds: int, n_rows: int) -> None:
    """Refuse more folds than there is room for, since each lists its rows."""
    limit = min(_limits.FOLDS, max(_limits.CELLS // n_rows, 10))
    if n_folds > limit:
        raise ValueError(
            f"{argument('cv')} gives more than the limit of {limit:,} folds for "
            f"{n_rows:,} rows. Use fewer: 5 or 10 folds audit every row."
        )


def check_type(value: Any, name: str, kind: type, remedy: str) -> None:
    """Refuse a value that is no `kind`."""
    if not isinstance(value, kind):
        article = "an" if kind.__name__[0] in "AEIOU" else "a"
        raise TypeError(
            f"{name} must be {article} {kind.__name__}, got "
            f"{type(value).__name__}. {remedy}"
        )


def as_list(given: Any) -> list[Any]:
    """List an argument that takes one name or position, or several."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(given) if several else [given]


def check_option(value: Any, name: str, options: Collection[str]) -> None:
    """Refuse a value that is not one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(
            f"{argument(name)} must be one of {quote(options)}, but got {value!r}."
        )
