"""Find a lazy frame's classes, by fetching a bounded number of its distinct values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop import _limits
from sklearn_bop._data.classes import find_classes
from sklearn_bop._data.codes import factorize, to_numbers
from sklearn_bop._data.columns import Column, check_has_rows
from sklearn_bop._data.values import Value
from sklearn_bop._tally.lazy.engines import Frame
from sklearn_bop._tally.lazy.query import is_missing, recode
from sklearn_bop._text import QUOTED

# Every combination of four classes in three columns.
_MAX_COMBINATIONS = 64


@dataclass(frozen=True)
class Survey:
    """The classes, and each column as 1 + the index of its class (0 if it has none)."""

    classes: list[Value]
    codes: dict[str, nw.Expr]
    n_rows: int


def survey_classes(
    frame: Frame, arguments: Sequence[str], labels: list[Value] | None
) -> Survey:
    """Find and check the classes in the columns named `arguments`, y_true first."""
    found = _distinct(frame, arguments, labels, _MAX_COMBINATIONS + 1)
    check_has_rows(len(found["n"]))
    n_rows = int(to_numbers(found["n"], "n").sum())
    if len(found["n"]) > _MAX_COMBINATIONS:
        found, n_rows = _distinct_by_column(frame, arguments, labels)
    factors = {name: factorize(found[name], name) for name in arguments}
    seen = {name: values for name, (_, values) in factors.items()}
    truth = seen.pop("y_true")
    classes = find_classes(truth, seen, labels)
    index = {value: i + 1 for i, value in enumerate(classes)}
    codes = {}
    for name, (own, values) in factors.items():
        cells = {
            cell: index[values[i]]
            for cell, i in zip(_cells(found[name]), own, strict=True)
        }
        codes[name] = recode(_label(frame, name), list(cells.items()))
    return Survey(classes, codes, n_rows)


def read_numbers(frame: Frame, name: str, argument: str) -> nw.Expr:
    """Read a column as floats. Text is an error, even if an engine would parse it."""
    dtype = frame.schema[name]
    if not (dtype.is_numeric() or dtype == nw.Boolean):
        examples = _distinct(frame, [name], None, 3)[name]
        if np.isnan(to_numbers(examples, argument)).all():
            return nw.col(name).is_null().cast(nw.Float64) * np.nan
    return nw.col(name).cast(nw.Float64)


def _distinct_by_column(
    frame: Frame, arguments: Sequence[str], labels: list[Value] | None
) -> tuple[dict[str, Column], int]:
    # Beyond the classes, fetch as many values as an error message would show.
    spare = QUOTED + 2
    limit = (_limits.CLASSES if labels is None else len(labels)) + spare
    first = _distinct(frame, ["y_true"], labels, limit)
    check_has_rows(len(first["n"]))
    truth = factorize(first["y_true"], "y_true")[1]
    classes = find_classes(truth, {}, labels)
    if labels is None and len(classes) > _limits.CLASSES:
        raise ValueError(
            f"y_true has more than {_limits.CLASSES:,} distinct values, too many to "
            "take from a lazy frame as classes. If they are classes, list them in "
            "labels; for quantities, use metric='squared_error' or 'absolute_error'."
        )
    found = {"y_true": first["y_true"]}
    for name in arguments[1:]:
        found[name] = _distinct(frame, [name], labels, len(classes) + spare)[name]
        check_has_rows(len(found[name]))
    return found, int(to_numbers(first["n"], "n").sum())


def _distinct(
    frame: Frame, names: Sequence[str], labels: list[Value] | None, limit: int
) -> dict[str, Column]:
    """Fetch the smallest combinations of values, and their numbers of rows as "n"."""
    columns, keys, smallest = {}, [], []
    for name in names:
        columns[name] = value = _label(frame, name)
        if not frame.schema[name].is_float():
            keys.append(name)
            continue
        # Probabilities given as labels would make the engine hold a key per row. Their
        # smallest is all that the error needs, so they share one key.
        stray = value != value.round()
        if listed := [label for label in labels or [] if isinstance(label, float)]:
            stray = stray & ~value.is_in(listed)
        present = ~is_missing(value)
        stray = (stray & present).fill_null(False)
        columns[name] = nw.when(present).then(value)
        columns[f"{name}_stray"] = stray
        columns[f"{name}_key"] = nw.when(present & ~stray).then(value)
        keys += [f"{name}_stray", f"{name}_key"]
        smallest.append(nw.col(name).min())
    rows = frame.with_columns(columns | {"n": nw.lit(1, nw.Int64)})
    counted = rows.aggregate(keys, [*smallest, nw.col("n").sum()])
    return counted.smallest(names[0], limit).fetch()


def _label(frame: Frame, name: str) -> nw.Expr:
    """Read a column in a type that equals its own values as Python holds them."""
    column = nw.col(name)
    return column.cast(nw.Float64) if frame.schema[name].is_float() else column


def _cells(column: Column) -> list[Any]:
    return column.to_list() if isinstance(column, nw.Series) else list(column)
