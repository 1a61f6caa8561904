"""Read an audit's counts, and check the numbers that users pass beside it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arguments import check_count
from sklearn_bop._audit import Audit

_MOST = 2**40
_ROWS = {"false_positive_rate": "negative", "false_negative_rate": "positive"}


@dataclass(frozen=True)
class GroupCounts:
    """The groups that an audit's claim covers, including those with no data."""

    group: tuple[tuple[Any, ...], ...]
    n: NDArray[np.int64]
    wins: NDArray[np.int64]
    losses: NDArray[np.int64]
    gain_high: NDArray[np.float64]
    caveats: tuple[str, ...]


def read_counts(audit: object, caller: str) -> GroupCounts:
    """Take the wins and losses out of `audit`, or say why it has none."""
    if not isinstance(audit, Audit):
        raise TypeError(
            f"audit must be an Audit, got {type(audit).__name__}. Get one from "
            "PersonalizationAuditor.audit or audit_predictions."
        )
    table = audit.by_group
    if "wins" not in table:
        raise ValueError(
            f"{caller} needs a metric on which each row is right or wrong, but the "
            f"audit's is {audit.metric!r}. Audit with metric='accuracy', "
            "'false_positive_rate' or 'false_negative_rate'."
        )
    kept = np.asarray(table["status"]) != "excluded"
    caveats = []
    if excluded := int((~kept).sum()):
        caveats.append(f"Left out, as in the audit: {count(excluded, 'small group')}.")
    if audit.metric in _ROWS:
        caveats.append(f"Rows are {_ROWS[audit.metric]} rows only, as in the audit.")
    n, wins, losses = (
        np.asarray(table[name], dtype=np.int64)[kept]
        for name in ("n", "wins", "losses")
    )
    return GroupCounts(
        tuple(key for key, keep in zip(table["group"], kept, strict=True) if keep),
        n,
        wins,
        losses,
        np.asarray(table["gain_high"])[kept],
        tuple(caveats),
    )


def count(number: int, noun: str) -> str:
    """Write "1 group" or "2 groups"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def check_size(value: Any, argument: str, least: int) -> int:
    """Check a count that must fit the integers of NumPy, with room to spare."""
    if check_count(value, argument, least) > _MOST:
        raise ValueError(f"{argument} must be at most {_MOST:,}, but got {value!r}.")
    return int(value)


def as_list(values: Any, argument: str) -> list[Any]:
    """Take one value or a flat sequence of them."""
    array = np.atleast_1d(np.asarray(values, dtype=object))
    if array.ndim > 1 or not array.size:
        raise ValueError(
            f"{argument} must be a number or a flat, non-empty list, got {values!r}."
        )
    return list(array)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Lock an array that goes into a frozen result."""
    array.flags.writeable = False
    return array
