"""What plans and simulations take from an audit, and from the arguments beside it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arguments import argument, check_count, check_type
from sklearn_bop._audit import Audit
from sklearn_bop._results.results import Results
from sklearn_bop._text import count

_MOST = 2**40


def results_of(audit: Audit) -> Results:
    """Look inside `audit`, or say that it is not one."""
    remedy = "Get one from PersonalizationAuditor.audit or audit_predictions."
    check_type(audit, "audit", Audit, remedy)
    return audit._results


def scope(results: Results) -> list[str]:
    """Say which groups and rows the audit leaves out."""
    caveats = []
    if excluded := int((~results.groups.included).sum()):
        caveats.append(f"Left out, as in the audit: {count(excluded, 'small group')}.")
    if (rows := results.tally.metric.rows) != "all":
        caveats.append(f"Rows are {rows} rows only, as in the audit.")
    return caveats


def check_size(value: Any, name: str, least: int) -> int:
    """Check a count that must fit the integers of NumPy, with room to spare."""
    if check_count(value, name, least) > _MOST:
        raise ValueError(
            f"{argument(name)} must be at most {_MOST:,}, but got {value!r}."
        )
    return int(value)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Lock an array that goes into a frozen result."""
    return np.broadcast_to(array, array.shape)
