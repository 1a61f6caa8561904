"""Warn of columns that would make an audit misleading."""

import re

import polars as pl

from sklearn_bop._caveats import Caveat
from sklearn_bop._cli.columns.numbers import text_of
from sklearn_bop._cli.console import quoted, warn
from sklearn_bop._cli.files.names import names_a_person
from sklearn_bop._cli.files.table import Column, Table

_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|key|index|uuid|mrn|no|nr)([^a-z]|$))|[a-z]I[dD]$"
)
_ENOUGH_ROWS = 20
# What pandas, Dask and R call an index that had no name.
_INDEX = re.compile(
    r"Unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__|\.\.\.1"
)
# These could be a feature's names too.
_PERHAPS_INDEX = re.compile(r"index|level_0|X(\.\d+)?|rownames?|row\.names")


def is_index(column: Column) -> bool:
    """Tell whether pandas or R wrote a column to number the rows."""
    table = column.table
    if column.name in table.index or _INDEX.fullmatch(column.name):
        return True
    if not _PERHAPS_INDEX.fullmatch(column.name) or column.dtype.is_nested():
        return False
    numbers = text_of(column).cast(pl.UInt64, strict=False).drop_nulls()
    n_different, largest = table.compute(numbers.n_unique(), numbers.max())
    # A sample keeps its rows' numbers, but a measurement called X has gaps too.
    dense = column.name[0] != "X" or largest == table.n_rows
    return n_different == table.n_rows and dense


def warn_of_repeated_people(table: Table) -> list[Caveat]:
    """Warn when a column such as patient_id shows several rows for one person.

    That voids the guarantee, so each warning is returned as a blocker too.
    """
    found = []
    for key, name in table.names.items():
        column = Column(table, key, name)
        if not names_a_person(column.name) or column.dtype.is_nested():
            continue
        ids = text_of(column).drop_nulls()
        n_rows, n_people = table.compute(ids.len(), ids.n_unique())
        if n_people < n_rows:
            caveat = Caveat(
                "repeated_ids",
                "blocker",
                f"Column {quoted(column.name)} has {n_people:,} different values in "
                f"{n_rows:,} rows. Several rows for one person make the verdict wrong "
                "more often than --alpha allows.",
                "people seem to have several rows",
                "Name the column in --clusters.",
            )
            found.append(caveat.warn())
    return found


def warn_of_row_id(name: str, feature: pl.Series) -> None:
    """Warn of a feature that has another value in every row, and is no measurement."""
    values = feature.drop_nulls()
    if len(values) < _ENOUGH_ROWS or values.n_unique() < 0.99 * len(values):
        return
    if values.dtype.is_numeric():
        whole = (values == values.floor()).all()
        dense = values.sort().diff().median() == 1
        if not (whole and (dense or _ID_NAME.search(name))):
            return
    warn(
        f"Column {quoted(name)} looks like a row id: nearly every row has its "
        "own value. If it is one, leave it out with --ignore."
    )


def warn_of_leak(name: str, feature: pl.Series, target: pl.Series) -> None:
    """Warn of a feature that is the target under other names."""
    n_values = target.n_unique()
    if len(target) < _ENOUGH_ROWS or feature.n_unique() != n_values:
        return
    pairs = pl.DataFrame({"feature": feature, "target": target})
    few = n_values * 10 <= len(target)
    if feature.equals(target) or (few and pairs.n_unique() == n_values):
        warn(
            f"Column {quoted(name)} gives away the target in every row, so "
            "neither model has a use for the attributes. Leave it out with --ignore."
        )
