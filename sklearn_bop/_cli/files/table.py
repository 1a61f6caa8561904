"""A file's cells, and where in the file each came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from sklearn_bop._cli.console import counted, quoted


@dataclass(frozen=True)
class Request:
    """What the command line asks of a file."""

    names: Sequence[str]
    """Columns that must exist. They tell the header from a title above it."""
    every_column: bool = False
    missing: Sequence[str] = ()
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Table:
    """Columns of text, numbers or booleans, not yet interpreted."""

    frame: pl.LazyFrame
    names: dict[str, str]
    """The header cell of each column of `frame`, whose own names are just keys."""
    n_rows: int
    request: Request
    lines: Sequence[int] | None = None
    """The line of each row. None for Parquet, whose rows stay on disk."""
    unit: str = "row"
    separator: str | None = None
    whole: "Table | None" = None
    """The table that this one was split from."""

    def split(self) -> dict[str, "Table"]:
        """Make a table of each column, since a query's cost grows with the width."""
        return {
            cells.name: replace(self, frame=cells.to_frame().lazy(), whole=self)
            for cells in self.frame.collect()
        }

    def compute(self, *expressions: pl.Expr) -> tuple[int, ...]:
        """Evaluate some counts in one pass over the rows."""
        named = [each.alias(str(i)) for i, each in enumerate(expressions)]
        return self.frame.select(named).collect(engine="streaming").row(0)


@dataclass(frozen=True)
class Column:
    """One column of a table, under the name that the user knows it by."""

    table: Table
    key: str
    name: str

    @property
    def cells(self) -> pl.Expr:
        """The cells as they are in the file."""
        return pl.col(self.key)

    @property
    def dtype(self) -> pl.DataType:
        """The type of the cells, which is text unless the file is Parquet."""
        return self.table.frame.collect_schema()[self.key]

    def describe(self, bad: pl.Expr) -> str:
        """Say where the first of some cells is, what it holds, and how many follow."""
        table = self.table
        rows = table.frame.with_row_index("row").filter(bad).select("row", self.key)
        row, value = rows.head(1).collect(engine="streaming").row(0)
        (count,) = table.compute(bad.sum())
        line = row + 1 if table.lines is None else table.lines[row]
        empty = value is None or not str(value).strip()
        content = "is empty" if empty else f"holds {quoted(value)}"
        more = f" (and {counted(count - 1, 'more cell')})" if count > 1 else ""
        return f"Column {quoted(self.name)} {content} in {table.unit} {line}{more}"
