"""A query reads the rows once, and brings back one row for each group.

The expressions at the end of the file mean the same in every engine, and are never null
by accident.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._arrays import Floats, Integers
from sklearn_bop._data.bins import Bins
from sklearn_bop._data.codes import rounded, to_numbers
from sklearn_bop._data.columns import Column, check_has_rows
from sklearn_bop._data.groups import Groups, group_rows
from sklearn_bop._tally.lazy.engines import Frame
from sklearn_bop._tally.metrics import total


def source_changed() -> ValueError:
    """Build the error for rows that differ between two readings."""
    return ValueError(
        "data changed while it was being audited: two readings of it gave different "
        "rows. Audit a fixed copy: write it to a file or a table, or persist it, and "
        "give any sampling a seed."
    )


@dataclass(frozen=True)
class Answer:
    """What a query found, with one entry per group in each column."""

    columns: Mapping[str, Column]

    @classmethod
    def joined(cls, answers: Sequence["Answer"]) -> "Answer":
        """Put the rows of several answers to one query after each other."""
        columns: dict[str, Column] = {}
        for name, first in answers[0].columns.items():
            parts: list[Any] = [answer.columns[name] for answer in answers]
            if isinstance(first, nw.Series):
                columns[name] = nw.concat([part.to_frame() for part in parts])[name]
            else:
                columns[name] = np.concatenate(parts)
        return cls(columns)

    def floats(self, name: str) -> Floats:
        """Return a column of sums or extremes."""
        return to_numbers(self.columns[name], name)

    def counts(self, name: str) -> Integers:
        """Return a column of counts."""
        # DuckDB sends sums of integers as decimals. Floats hold any count of rows.
        return self.floats(name).astype(np.int64)

    def table(self, name: str, width: int) -> Floats:
        """Put the columns name0, name1, ... side by side."""
        table = np.empty((len(self.columns["rows"]), width))
        for i in range(width):
            table[:, i] = self.floats(f"{name}{i}")
        return table

    def extremes(self, name: str) -> tuple[float, float]:
        """Return the range over all groups; NaN if any value is missing."""
        if self.counts(f"{name}_missing").any():
            return np.nan, np.nan
        low, high = self.floats(f"{name}_min"), self.floats(f"{name}_max")
        return float(low.min()), float(high.max())


@dataclass(frozen=True)
class Keys:
    """The name of each attribute's column. A binned one holds the index of a band."""

    columns: Mapping[str, str]
    bins: Bins

    @property
    def names(self) -> list[str]:
        """The columns to group by."""
        return list(self.columns.values())

    def groups(self, answer: Answer) -> Groups:
        """Find the group of each row of an answer.

        Two rows can share a group, since an engine tells null from NaN.
        """
        columns: dict[str, Column] = {}
        for name, key in self.columns.items():
            columns[name] = answer.columns[key]
            if name in self.bins:
                examples = np.array([-np.inf, *self.bins[name], np.nan])
                columns[name] = examples[answer.counts(key)]
        return group_rows(columns, self.bins)


@dataclass(frozen=True)
class Query:
    """What to compute for each group, by name.

    `n_rows` is the number of rows that an earlier reading found, if there was one.
    """

    frame: Frame
    keys: Sequence[str]
    sums: dict[str, nw.Expr] = field(default_factory=dict)
    counts: dict[str, nw.Expr] = field(default_factory=dict)
    ranges: dict[str, nw.Expr] = field(default_factory=dict)
    checks: tuple[Callable[[Answer], None], ...] = ()
    n_rows: int | None = None

    def with_columns(self, columns: Mapping[str, nw.Expr]) -> "Query":
        """Compute columns once, for several results to use."""
        return replace(self, frame=self.frame.with_columns(columns))

    def summing(self, **floats: nw.Expr) -> "Query":
        """Also add up floats."""
        return replace(self, sums=self.sums | floats)

    def counting(self, **flags: nw.Expr) -> "Query":
        """Also count the rows that are flagged."""
        counts = {name: as_count(flag) for name, flag in flags.items()}
        return replace(self, counts=self.counts | counts)

    def ranging(self, **floats: nw.Expr) -> "Query":
        """Also find the extremes of floats, and whether any is missing."""
        missing = {f"{name}_missing": is_missing(v) for name, v in floats.items()}
        return replace(self, ranges=self.ranges | floats).counting(**missing)

    def expecting_none(self, flag: nw.Expr) -> "Query":
        """Also check for rows that an earlier reading ruled out."""
        return self.counting(unexpected=flag)

    def checking(self, check: Callable[[Answer], None]) -> "Query":
        """Also let `check` refuse the answer."""
        return replace(self, checks=(*self.checks, check))

    def run(self) -> Answer:
        """Aggregate in the engine. The answer has the keys, and the rows as "rows"."""
        counts = self.counts | {"rows": nw.lit(1, nw.Int64)}
        lows = {f"{name}_min": value for name, value in self.ranges.items()}
        highs = {f"{name}_max": value for name, value in self.ranges.items()}
        results = [
            *(nw.col(name).sum() for name in [*counts, *self.sums]),
            *(nw.col(name).min() for name in lows),
            *(nw.col(name).max() for name in highs),
        ]
        rows = self.frame.with_columns(counts | self.sums | lows | highs)
        answer = Answer(rows.aggregate(self.keys, results).fetch())
        n_rows = int(answer.counts("rows").sum())
        unexpected = "unexpected" in counts and answer.counts("unexpected").any()
        if unexpected or self.n_rows not in (None, n_rows):
            raise source_changed()
        check_has_rows(n_rows)
        for check in self.checks:
            check(answer)
        return answer


def as_count(flag: nw.Expr) -> nw.Expr:
    """Turn a flag into 0 or 1, wide enough to be summed. Null counts as 0."""
    return flag.fill_null(False).cast(nw.Int64)


def is_missing(number: nw.Expr) -> nw.Expr:
    """Flag both null and NaN in a column of floats."""
    return number.is_null() | number.is_nan().fill_null(False)


def rounded_like(values: Sequence[float], frame: Frame, column: str) -> list[float]:
    """Round values to a column's own precision, so that its equals compare as equal."""
    narrow: dict[str, Any] = {"Float32": np.float32, "Float16": np.float16}
    return rounded(values, narrow.get(str(frame.schema[column]), np.float64))


def recode(column: nw.Expr, codes: Sequence[tuple[Any, int]]) -> nw.Expr:
    """Replace each listed value with its positive code, and any other with 0.

    The code is built bit by bit, so 1,000 classes take 10 tests, and a column is only
    ever compared with values of its own type.
    """
    terms = []
    for bit in range(max(code for _, code in codes).bit_length()):
        if values := [value for value, code in codes if code >> bit & 1]:
            flag = column == values[0] if len(values) == 1 else column.is_in(values)
            terms.append(as_count(flag) * 2**bit)
    code: nw.Expr = total(terms)
    return code


def band(number: nw.Expr, edges: Sequence[float]) -> nw.Expr:
    """Count the edges at or below a number; one more than all of them if missing."""
    missing = as_count(is_missing(number))
    passed: nw.Expr = total([as_count(number >= edge) for edge in edges])
    return passed * (1 - missing) + missing * (len(edges) + 1)
