"""Read the columns that --weights and --clusters name."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Self

import polars as pl

from sklearn_bop._cli.columns.numbers import read_numbers, text_of
from sklearn_bop._cli.files.names import check_one_role_each, find
from sklearn_bop._cli.files.table import Column, Table

_WEIGHT = "--weights needs a number of 0 or more in every row; 0 leaves a row out."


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
    if column.dtype.is_integer() and not column.table.request.missing:
        ids = column.cells
    else:
        # One export writes 7, and the next 7.0.
        ids = text_of(column).str.replace(r"^(-?\d+)\.0+$", "${1}")
        ids = pl.when(~ids.is_in(list(column.table.request.missing))).then(ids)
    column.refuse(
        ids.is_null(),
        "but --clusters needs an id in every row, and none that reads as missing. A "
        "row that stands alone needs one of its own.",
    )
    return ids
