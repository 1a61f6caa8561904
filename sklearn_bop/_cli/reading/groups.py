"""Read whom each row stands for: its group, its weight and its cluster."""

import math
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from sklearn_bop import _limits
from sklearn_bop._caveats import Caveat
from sklearn_bop._cli.console import InputError, listed, quoted, warn
from sklearn_bop._cli.reading import categories, dates
from sklearn_bop._cli.reading.categories import (
    find_categories,
    group_values,
    without_missing_codes,
)
from sklearn_bop._cli.reading.numbers import as_text, read_numbers, text_of
from sklearn_bop._cli.reading.table import (
    FileColumn,
    FileTable,
    check_one_role_each,
    find,
    fold,
    names_a_person,
)
from sklearn_bop._text import count

_FEWER = "Use fewer --groups, or cut a numeric attribute into bands with --bins."

_WEIGHT = "--weights needs a number of 0 or more in every row; 0 leaves a row out."
_NEEDS_ID = (
    "but --clusters needs an id in every row, and none that reads as missing. A row "
    "that stands alone needs one of its own."
)


@dataclass(frozen=True)
class Attributes:
    """The attributes' values and the edges of their bands, both by name."""

    values: dict[str, pl.Expr]
    bins: dict[str, list[float]]


def read_attributes(
    columns: Sequence[FileColumn], given_bins: Sequence[tuple[str, list[float]]]
) -> Attributes:
    """Read the columns of --groups: as numbers if they have --bins, else as names."""
    table, bins = columns[0].table, _match_bins(columns, given_bins)
    values, bands, n_possible = {}, [], 1
    for column in columns:
        if edges := bins.get(column.name):
            value = _read_for_bins(column)
            bands.append(sum((value >= edge for edge in edges), pl.lit(0)))
            n_possible *= len(edges) + 2
            empty = not table.compute(value.count())[0]
        else:
            found = without_missing_codes(
                find_categories(column, _limits.GROUPS, _FEWER)
            )
            kind = column.dtype
            if kind.is_temporal() or kind.is_decimal() or kind.is_integer():
                # In its own type, so that the library names the groups as it would.
                value = pl.when(~found.holding([None])).then(column.cells)
            elif dates.are_months(found.present):
                value = found.as_values({text: text for text in found.present})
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

    if min(n_possible, table.n_rows) > _limits.GROUPS:
        key = pl.struct(band.alias(str(i)) for i, band in enumerate(bands)).hash()
        if (
            table.compute(key.approx_n_unique())[0] > 2 * _limits.GROUPS
            or table.compute(key.n_unique())[0] > _limits.GROUPS
        ):
            raise InputError(
                f"{listed(values)} make more than the limit of {_limits.GROUPS:,} "
                f"groups. {_FEWER}"
            )
    return Attributes(values, bins)


def _read_for_bins(column: FileColumn) -> pl.Expr:
    if dates.dates_in_digits(column):
        raise InputError(
            f"Column {quoted(column.name)} seems to hold dates, which are out of order "
            "as numbers. Give --bins a column of years or ages. If these are numbers, "
            f'say so with --date-format "{column.name}=number".'
        )
    remedy = "--bins needs numbers: correct it, or list it in --missing."
    return read_numbers(column, remedy=remedy, required=False)


def _match_bins(
    columns: Sequence[FileColumn], given: Sequence[tuple[str, list[float]]]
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


@dataclass(frozen=True)
class SamplingColumns:
    """The column of weights, if any, and the columns that make a cluster."""

    weights: list[FileColumn]
    clusters: list[FileColumn]

    @classmethod
    def find(cls, table: FileTable, args: Namespace) -> Self:
        """Look up the columns."""
        weights = [] if args.weights is None else [find(table, args.weights)]
        return cls(weights, [find(table, name) for name in args.clusters])

    @property
    def columns(self) -> list[FileColumn]:
        """All of them."""
        return [*self.weights, *self.clusters]

    def check_apart(
        self, *, groups: list[FileColumn], **others: list[FileColumn]
    ) -> None:
        """Refuse a second role, except that an attribute can be part of a cluster."""
        roles = {f"--{flag}": columns for flag, columns in others.items()}
        roles["--weights"] = self.weights
        check_one_role_each(roles | {"--groups": groups})
        check_one_role_each(roles | {"--clusters": self.clusters})

    def read(self) -> tuple[pl.Expr | None, list[pl.Expr], list[Caveat]]:
        """Return the weights, the parts of each cluster, and any doubts about those."""
        weights = _read_weights(*self.weights) if self.weights else None
        parts = list(map(_read_cluster, self.clusters))
        caveats = [caveat for _, found in parts for caveat in found]
        return weights, [ids for ids, _ in parts], caveats


def _read_weights(column: FileColumn) -> pl.Expr:
    weights = read_numbers(column, remedy=_WEIGHT, required=False)
    column.refuse(weights.is_null() | (weights < 0), f"but {_WEIGHT}")
    return weights


def _read_cluster(column: FileColumn) -> tuple[pl.Expr, list[Caveat]]:
    """Check a column of ids, and give each id one spelling where that is safe."""
    missing = list(column.table.request.missing)
    if column.dtype.is_integer() and not missing:
        column.refuse(column.cells.is_null(), _NEEDS_ID)
        return column.cells, []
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
    caveats = []
    if len(alike):
        warn(categories.describe_look_alikes(column, alike, "clusters"))
        # Reports are passed around, so only standard error shows the ids.
        caveats.append(
            Caveat(
                "cluster_spellings",
                "blocker",
                f"Column {quoted(column.name)} seems to spell "
                f"{count(len(alike), 'cluster')} in more than one way. Each spelling "
                "counts as a cluster, which would make the bounds too narrow.",
                "some clusters seem to be counted more than once",
                "Spell each id in one way, and audit again.",
            )
        )
    return as_written if untouched else of_rows, caveats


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


def warn_of_repeated_people(table: FileTable) -> list[Caveat]:
    """Warn when a column such as patient_id shows several rows for one person.

    That voids the guarantee, so each warning is returned as a blocker too.
    """
    found = []
    for key, name in table.names.items():
        column = FileColumn(table, key, name)
        if not names_a_person(column.name) or not column.is_readable:
            continue
        n_rows, n_people, in_part = _count_ids(column)
        if n_people < n_rows:
            caveat = Caveat(
                "repeated_ids",
                "blocker",
                f"Column {quoted(column.name)} has {n_people:,} different values in "
                f"{n_rows:,} rows{', in a sample of its values' if in_part else ''}. "
                "Several rows for one person make the verdict wrong more often than "
                "--alpha allows.",
                "people seem to have several rows",
                "Name the column in --clusters.",
            )
            found.append(caveat.warn())
    return found


def _count_ids(column: FileColumn) -> tuple[int, int, bool]:
    """Count the rows with an id and the different ids, and tell if that is a sample."""
    table = column.table
    whole_numbers = column.dtype.is_integer() and not table.request.missing
    ids = table.frame.select(id=column.cells if whole_numbers else text_of(column))
    ids = ids.drop_nulls()
    # A file on disk may have more ids than fit in memory. A sample by hash keeps all
    # the rows of each id that it takes, so every repeat that it finds is real.
    one_in = math.ceil(table.n_rows / _limits.IDS) if table.on_disk else 1
    if one_in > 1:
        ids = ids.filter(pl.col("id").hash() % one_in == 0)
    found = ids.collect(engine="streaming").to_series()
    return len(found), found.n_unique(), one_in > 1
