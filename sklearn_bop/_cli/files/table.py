"""A file's cells, and where in the file each came from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from sklearn_bop._cli.console import quoted
from sklearn_bop._cli.errors import InputError
from sklearn_bop._text import count


@dataclass(frozen=True)
class Request:
    """What the command line asks of a file."""

    names: Sequence[str]
    """Columns that must exist. They tell the header from a title above it."""
    optional: Sequence[str] = ()
    """Columns to read if they exist."""
    training: bool = False
    features: Sequence[str] = ()
    ignored: Sequence[str] = ()
    missing: Sequence[str] = ()
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Table:
    """Columns as the file holds them, not yet interpreted."""

    frame: pl.LazyFrame
    names: dict[str, str]
    """The header cell of each column of `frame`, whose own names are just keys."""
    n_rows: int
    request: Request
    locate: Callable[[int], str]
    """Says where a row is, as in "line 12"."""
    on_disk: bool = False
    separator: str | None = None
    index: frozenset[str] = frozenset()
    """The names of the columns that their writer marked as an index."""
    whole: "Table | None" = None
    """The table that this one was split from."""
    header: Sequence[str] = ()
    """Every name in a header row, including those of columns that were not read."""
    first_rows: Callable[[], Iterable[Sequence[str]]] | None = None
    """Gives the first rows of a text file or a sheet, with all of their cells."""

    @cached_property
    def schema(self) -> pl.Schema:
        """Each column's type. Polars takes longer to list them, the more there are."""
        return self.frame.collect_schema()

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
        """The type of the cells. Text with few different values is an Enum."""
        return self.table.schema[self.key]

    def check_flat(self) -> None:
        """Refuse lists and records, which no reader takes."""
        if self.dtype.is_nested():
            raise InputError(
                f"Column {quoted(self.name)} holds lists or records. Save each of "
                "their items as a column of its own, or leave it out."
            )

    def describe(self, bad: pl.Expr) -> str:
        """Say where the first of some cells is, what it holds, and how many follow."""
        table = self.table
        rows = table.frame.with_row_index("row").filter(bad).select("row", self.key)
        row, value = rows.head(1).collect(engine="streaming").row(0)
        (n_bad,) = table.compute(bad.sum())
        empty = value is None or not str(value).strip()
        content = "is empty" if empty else f"holds {quoted(value)}"
        more = f" (and {count(n_bad - 1, 'more cell')})" if n_bad > 1 else ""
        return f"Column {quoted(self.name)} {content} in {table.locate(row)}{more}"

    def refuse(self, bad: pl.Expr, reason: str) -> None:
        """Raise an error that points at some cells, if there are any."""
        if self.table.compute(bad.sum())[0]:
            raise InputError(f"{self.describe(bad)}, {reason}")
