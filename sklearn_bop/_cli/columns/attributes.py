"""Read the group attributes."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from sklearn_bop._cli import limits
from sklearn_bop._cli.columns.categories import (
    find_categories,
    group_values,
    without_missing_codes,
)
from sklearn_bop._cli.columns.numbers import read_numbers
from sklearn_bop._cli.console import listed, quoted
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.names import fold
from sklearn_bop._cli.files.table import Column

_FEWER = "Use fewer --groups, or cut a numeric attribute into bands with --bins."


@dataclass(frozen=True)
class Attributes:
    """The attributes' values and the edges of their bands, both by name."""

    values: dict[str, pl.Expr]
    bins: dict[str, list[float]]


def read_attributes(
    columns: Sequence[Column], given_bins: Sequence[tuple[str, list[float]]]
) -> Attributes:
    """Read the columns of --groups: as numbers if they have --bins, else as names."""
    table, bins = columns[0].table, _match_bins(columns, given_bins)
    values, bands, n_possible = {}, [], 1
    for column in columns:
        if edges := bins.get(column.name):
            remedy = "--bins needs numbers: correct it, or list it in --missing."
            value = read_numbers(column, remedy=remedy, required=False)
            bands.append(sum((value >= edge for edge in edges), pl.lit(0)))
            n_possible *= len(edges) + 2
            empty = not table.compute(value.count())[0]
        else:
            found = without_missing_codes(
                find_categories(column, limits.GROUPS, _FEWER)
            )
            kind = column.dtype
            if kind.is_temporal() or kind.is_decimal() or kind.is_integer():
                # In its own type, so that the library names the groups as it would.
                value = pl.when(~found.holding([None])).then(column.cells)
            else:
                value = found.as_values(group_values(found))
            bands.append(value)
            n_possible *= len(found.texts)
            empty = not found.present
        if empty:
            raise InputError(
                f"Column {quoted(column.name)} has no values, so it cannot tell "
                "groups apart. Fill it in, or remove it from --groups."
            )
        values[column.name] = value

    if min(n_possible, table.n_rows) > limits.GROUPS:
        key = pl.struct(band.alias(str(i)) for i, band in enumerate(bands)).hash()
        if (
            table.compute(key.approx_n_unique())[0] > 2 * limits.GROUPS
            or table.compute(key.n_unique())[0] > limits.GROUPS
        ):
            raise InputError(
                f"{listed(values)} make more than the limit of {limits.GROUPS:,} "
                f"groups. {_FEWER}"
            )
    return Attributes(values, bins)


def _match_bins(
    columns: Sequence[Column], given: Sequence[tuple[str, list[float]]]
) -> dict[str, list[float]]:
    names = [column.name for column in columns]
    folded = {fold(name): name for name in names}
    bins = {}
    for wanted, edges in given:
        name = wanted if wanted in names else folded.get(fold(wanted))
        if name is None:
            raise InputError(
                f"--bins names {quoted(wanted)}, which is not in --groups "
                f"({listed(names)}). Add it there."
            )
        if name in bins:
            raise InputError(f"--bins names {quoted(wanted)} twice. Keep one.")
        bins[name] = edges
    return bins
