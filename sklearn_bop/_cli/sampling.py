"""Read the columns that --weights and --clusters name."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import polars as pl

from sklearn_bop._cli.columns import categories
from sklearn_bop._cli.columns.numbers import as_text, read_numbers, text_of
from sklearn_bop._cli.console import warn
from sklearn_bop._cli.files.names import check_one_role_each, find
from sklearn_bop._cli.files.table import Column, Table

_WEIGHT = "--weights needs a number of 0 or more in every row; 0 leaves a row out."
_NEEDS_ID = (
    "but --clusters needs an id in every row, and none that reads as missing. A row "
    "that stands alone needs one of its own."
)


@dataclass(frozen=True)
class Sampling:
    """The column of weights, if any, and the columns that make a cluster."""

    weights: list[Column]
    clusters: list[Column]

    @classmethod
    def find(cls, table: Table, args: Namespace) -> Self:
        """Look up the columns."""
        weights = [] if args.weights is None else [find(table, args.weights)]
        return cls(weights, [find(table, name) for name in args.clusters])

    @property
    def columns(self) -> list[Column]:
        """All of them."""
        return [*self.weights, *self.clusters]

    def check_apart(self, *, groups: list[Column], **others: list[Column]) -> None:
        """Refuse a second role, except that an attribute can be part of a cluster."""
        roles = {f"--{flag}": columns for flag, columns in others.items()}
        roles["--weights"] = self.weights
        check_one_role_each(roles | {"--groups": groups})
        check_one_role_each(roles | {"--clusters": self.clusters})

    def read(self) -> tuple[pl.Expr | None, list[pl.Expr]]:
        """Check the cells, and return the weights and the parts of each cluster."""
        weights = _read_weights(*self.weights) if self.weights else None
        return weights, list(map(_read_cluster, self.clusters))


def _read_weights(column: Column) -> pl.Expr:
    weights = read_numbers(column, remedy=_WEIGHT, required=False)
    column.refuse(weights.is_null() | (weights < 0), f"but {_WEIGHT}")
    return weights


def _read_cluster(column: Column) -> pl.Expr:
    """Check a column of ids, and give each id one spelling where that is safe."""
    missing = list(column.table.request.missing)
    if column.dtype.is_integer() and not missing:
        column.refuse(column.cells.is_null(), _NEEDS_ID)
        return column.cells
    # The checks look at each distinct cell once, however many rows hold it.
    rows = column.table.frame.select(column.key)
    distinct = rows.unique().collect(engine="streaming")
    cells, texts = distinct.to_series(), distinct.select(text_of(column)).to_series()
    ids, of_rows = texts, text_of(column)
    for sign, respell in _RESPELLINGS.items():
        if ids.str.contains(sign).any():
            ids, of_rows = pl.select(respell(pl.lit(ids))).to_series(), respell(of_rows)
    if len(absent := cells.filter(ids.is_null() | ids.is_in(missing))):
        column.refuse(column.cells.is_in(absent.implode(), nulls_equal=True), _NEEDS_ID)
    categories.refuse_two_encodings(column, texts, cells)

    if column.dtype.is_float():  # Beyond this, a float skips whole numbers.
        exact = 2**24 if column.dtype == pl.Float32 else 2**53
        lost = texts.filter(cells.abs() > exact).sort()
    else:
        lost = categories.rounded(texts)
    if len(lost):
        warn(categories.describe_rounded(column, lost, "clusters"))
    as_written = as_text(column.cells, column.dtype)
    untouched = distinct.select(as_written).to_series().equals(ids)
    alike = categories.look_alikes(ids if untouched else ids.unique(), loosely=True)
    if len(alike):
        warn(categories.describe_look_alikes(column, alike, "clusters"))
    return as_written if untouched else of_rows


def _in_one_unicode_form(ids: pl.Expr) -> pl.Expr:
    return ids.str.replace_all("\u00a0", " ").str.normalize("NFC")


def _without_exponent(ids: pl.Expr) -> pl.Expr:
    short = pl.when(ids.str.contains(categories.EXPONENT)).then(ids)
    number = short.str.replace(",", ".", literal=True).cast(pl.Float64)
    whole = pl.when((number % 1 == 0) & (number.abs() < 2**53)).then(number)
    return pl.coalesce(whole.cast(pl.Int64).cast(pl.String), ids)


# What programs do to an id, each with a pattern that shows it and a way to undo it.
_RESPELLINGS: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    r"[^\x00-\x7f]": _in_one_unicode_form,
    r"\.0+$": lambda ids: ids.str.replace(r"^(-?\d+)\.0+$", "${1}"),
    categories.EXPONENT: _without_exponent,
}
