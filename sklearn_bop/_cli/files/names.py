"""Match the names on the command line to the columns of a file."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cache

import polars as pl

from sklearn_bop._cli.console import listed, note, quoted
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.table import Column, Request, Table

BLANKS = " \t\r\n\x00\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"
_COPY_NUMBER = re.compile(r"#\d+$")
_PERSON_ID = re.compile(
    r"(applicant|client|customer|employee|member|participant|patient|person"
    r"|respondent|student|subject|user) ?(id|nbr|no|nr|num|number|key|uuid)|id|mrn"
)


def clean(text: str) -> str:
    """Remove the differences that nobody can see: outer blanks, and Unicode forms."""
    return unicodedata.normalize("NFC", text.strip(BLANKS).replace("\u00a0", " "))


@cache
def fold(name: str) -> str:
    """Reduce a name so that "Zip Code" matches "zip_code"."""
    name = unicodedata.normalize("NFKC", clean(name)).casefold()
    return re.sub(r"[\s_]+", " ", name)


@cache
def stem(name: str) -> str:
    """Fold a name, less the "#2" that picks one of several columns so named."""
    return fold(_COPY_NUMBER.sub("", clean(name)))


def names_a_person(name: str) -> bool:
    """Tell whether a column's name suggests that it identifies a person."""
    return _PERSON_ID.fullmatch(fold(name)) is not None


def is_among(cell: str, names: Sequence[str]) -> bool:
    """Tell whether one of some names on the command line can mean a header cell."""
    folded = fold(cell)
    return folded in map(fold, names) or folded in map(stem, names)


def is_needed(cell: str, request: Request) -> bool:
    """Tell whether the column under a header cell has to be read."""
    # --features can name a column with an empty header cell, as in "column 1".
    if request.training and not (request.features and cell):
        return True
    asked = [*request.names, *request.optional, *request.features]
    return is_among(cell, asked) or names_a_person(cell)


def unknown_column(name: str, header: Iterable[str]) -> InputError:
    """Describe a name that no column has."""
    known = {fold(cell): clean(cell) for cell in header if clean(cell)}
    near = [known[match] for match in get_close_matches(fold(name), known)]
    if near:
        return InputError(
            f"No column is named {quoted(name)}. Nearest: {listed(near)}."
        )
    return InputError(
        f"No column is named {quoted(name)}. The file needs a header row that names "
        f"its columns; it has {listed(known.values(), 40)}."
    )


def settle_repeats(table: Table) -> Table:
    """Keep one of several identical columns of one name; number those that differ."""
    keys_of = defaultdict(list)
    for key, name in table.names.items():
        keys_of[name].append(key)
    names = dict(table.names)
    for name, keys in keys_of.items():
        if len(keys) == 1:
            continue
        first, *others = (pl.col(key).cast(pl.String) for key in keys)
        if any(table.compute(*(first.ne_missing(other).sum() for other in others))):
            names |= {key: f"{name}#{i}" for i, key in enumerate(keys, 1)}
        else:
            note(f"{len(keys)} identical columns named {quoted(name)} are read as one.")
            names = {key: each for key, each in names.items() if key not in keys[1:]}
    return replace(table, names=names)


def find_all(table: Table, name: str) -> list[Column]:
    """Find the columns that a name can mean."""
    names = table.names.items()
    keys = (
        [key for key, each in names if each == clean(name)]
        or [key for key, each in names if fold(each) == fold(name)]
        or [key for key, each in names if stem(each) == fold(name)]
    )
    if not keys:
        raise unknown_column(name, [*table.header, *table.names.values()])
    return [Column(table, key, table.names[key]) for key in keys]


def find(table: Table, name: str) -> Column:
    """Find the one column that a name means, and call it as the user did."""
    found = find_all(table, name)
    if len(found) > 1:
        raise InputError(
            f"{quoted(name)} can mean {len(found)} different columns. Name one of "
            f"them: {listed(column.name for column in found)}."
        )
    found[0].check_flat()
    return replace(found[0], name=clean(name))


def check_one_role_each(roles: Mapping[str, Sequence[Column]]) -> None:
    """Refuse a column that two flags name, or one flag names twice."""
    taken: dict[str, str] = {}
    for flag, columns in roles.items():
        for column in columns:
            if (first := taken.get(column.key)) is not None:
                where = (
                    f"twice in {flag}" if first == flag else f"in {first} and {flag}"
                )
                raise InputError(
                    f"Column {quoted(column.name)} is named {where}. Name it once."
                )
            taken[column.key] = flag
