"""Audit a table of counts, for rows that stay in a warehouse."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sklearn_bop._arguments import check_option
from sklearn_bop._arrays import Integers
from sklearn_bop._audit.audit import Audit, announce
from sklearn_bop._audit.predictions import judge_tally
from sklearn_bop._data.codes import to_numbers
from sklearn_bop._data.columns import (
    Column,
    check_same_length,
    column_names,
    find_column,
    is_lazy,
    named_column,
)
from sklearn_bop._data.groups import group_rows
from sklearn_bop._data.selection import select_attributes
from sklearn_bop._results.provenance import Provenance
from sklearn_bop._results.question import Question
from sklearn_bop._tally.lazy.frames import fetch_columns
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._tally.sums import Counts
from sklearn_bop._tally.tally import Tally

_COUNTS = "n", "blind_errors", "wins", "losses"


def audit_counts(
    table: Any,
    *,
    group_features: Any,
    metric: str = "accuracy",
    min_group_size: int = 0,
    epsilon: float = 0.0,
    alpha: float = 0.05,
    margin: float | None = None,
    sequential: bool = False,
) -> Audit:
    """Tell whether every group gains, given only each group's counts.

    The counted rows must be independent and unweighted, and unused in training or
    choosing either model.

    Parameters
    ----------
    table : data frame, lazy frame or dict of columns
        The attributes, and the columns `n` (rows), `blind_errors` (rows that the blind
        model gets wrong), `wins` (rows that only the personalized model gets right) and
        `losses` (only the blind one). Lines of the same group are added up.
    group_features : str or list of str
        The attributes' columns.
    metric : str, default="accuracy"
        What was counted: all rows for "accuracy", the negative ones for
        "false_positive_rate", or the positive ones for "false_negative_rate".
    min_group_size, epsilon, alpha, margin, sequential : optional
        As in `audit_predictions`.

    Returns
    -------
    Audit
        The verdict, and the gain of each group.

    Examples
    --------
    >>> from sklearn_bop import audit_counts
    >>> table = {
    ...     "sex": ["F", "M"],
    ...     "n": [500, 300],
    ...     "blind_errors": [100, 60],
    ...     "wins": [60, 10],
    ...     "losses": [20, 25],
    ... }
    >>> audit = audit_counts(table, group_features="sex")
    >>> audit.verdict, audit.worst_group
    ('refuted', ('M',))
    """
    check_option(metric, "metric", [k for k, m in METRICS.items() if m.right_or_wrong])
    question = Question(
        epsilon=epsilon,
        alpha=alpha,
        min_group_size=min_group_size,
        margin=margin,
        sequential=sequential,
    )
    columns = _read_table(table, group_features)
    check_same_length(columns)
    counts = Counts(*(_read_counts(columns.pop(name), name) for name in _COUNTS))
    if not (possible := counts.possible()).all():
        row = int(possible.argmin())
        given = ", ".join(f"{k}={v[row]}" for k, v in counts.arrays().items())
        raise ValueError(
            f"No rows could give the counts in row {row} of table (counting from 0): "
            f"{given}. Wins are among the blind model's errors, and losses among its "
            "other rows. Check the query; are the two swapped?"
        )
    groups = group_rows(columns, {})
    sums = counts.pooled(groups.codes, len(groups.keys))
    tally = Tally(METRICS[metric], groups.attributes, {}, groups.keys, sums)
    return announce(judge_tally(tally, question, Provenance()))


def _read_table(table: Any, group_features: Any) -> dict[str, Column]:
    names = list(table) if isinstance(table, Mapping) else column_names(table)
    if names is None:
        raise TypeError(
            f"table must be a data frame or a dict of columns, but got a "
            f"{type(table).__name__}. For a query's rows, pass pandas.DataFrame(rows)."
        )
    positions = select_attributes(names, group_features, "table")
    for name in _COUNTS:
        if name in positions:
            raise ValueError(f"group_features names the count {name!r}. Leave it out.")
        positions[name] = find_column(names, name, "audit_counts", "table")
    if is_lazy(table):
        return fetch_columns(table, positions)
    return {name: named_column(table, names, i) for name, i in positions.items()}


def _read_counts(column: Column, name: str) -> Integers:
    values = to_numbers(column, f"The column {name!r}")
    whole = (values >= 0) & (values < 2**53) & (values == np.floor(values))
    if not whole.all():
        row = int(whole.argmin())
        raise ValueError(
            f"The column {name!r} must hold counts, but row {row} (counting from 0) "
            f"holds {values[row]:g}. Count rows, not weights or shares, and write 0 "
            "for none."
        )
    return values.astype(np.int64)
