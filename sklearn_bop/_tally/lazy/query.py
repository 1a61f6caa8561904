"""One pass over the rows, which brings back one row per group."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._arrays import Floats, Integers
from sklearn_bop._data.bins import Bins
from sklearn_bop._data.codes import to_numbers
from sklearn_bop._data.columns import Column, check_has_rows
from sklearn_bop._data.groups import Groups, group_rows
from sklearn_bop._tally.lazy.engines import Frame
from sklearn_bop._tally.lazy.expressions import as_count, is_missing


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
    """Each attribute's column. That of a binned one holds the index of its band."""

    columns: Mapping[str, str]
    bins: Bins

    @property
    def names(self) -> list[str]:
        """The columns to group by."""
        return list(self.columns.values())

    def groups(self, answer: Answer) -> Groups:
        """Find each line's group. An engine may keep one apart, as null and NaN."""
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
