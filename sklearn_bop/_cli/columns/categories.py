"""Read a column whose cells name things: groups, classes or categories."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from sklearn_bop._cli.columns.numbers import as_text
from sklearn_bop._cli.console import listed, note, quoted, warn
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.names import clean
from sklearn_bop._cli.files.table import Column, Table
from sklearn_bop._text import first_few

Value = str | int | float | bool

_BOOLEANS = {"true": True, "false": False}
# No leading zero or plus sign, since "007" and "+44" are codes.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+][0-9]{1,3})?")
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_TYPOGRAPHY = str.maketrans(
    "\u2018\u2019\u2013\u2014\u2212", "''---", '"\u201c\u201d\u200b'
)


@dataclass(frozen=True)
class Categories:
    """The distinct cells of a column."""

    column: Column
    cells: pl.Series
    texts: list[str | None]
    """Each of `cells` as clean text, or None if it is missing."""

    @property
    def present(self) -> set[str]:
        """The texts, less the missing one."""
        return {text for text in self.texts if text is not None}

    def count(self) -> dict[str, int]:
        """Count the rows that hold each text."""
        text = self.as_values({text: text for text in self.present})
        counts = self.column.table.frame.group_by(text=text).len()
        return dict(counts.collect(engine="streaming").rows())

    def holding(self, texts: Collection[str | None]) -> pl.Expr:
        """Mark the rows that hold any of some texts."""
        cells = self.cells.filter(pl.Series([text in texts for text in self.texts]))
        return self.column.cells.is_in(cells.implode(), nulls_equal=True)

    def refuse(self, texts: Collection[str | None], reason: str) -> None:
        """Raise an error that points at the rows that hold some texts, if any do."""
        if not set(texts).isdisjoint(self.texts):
            self.column.refuse(self.holding(texts), reason)

    def as_values(self, values: Mapping[str, Value]) -> pl.Expr:
        """Replace each cell by the value of its text."""
        new = pl.Series([None if text is None else values[text] for text in self.texts])
        if new.dtype == pl.Null:
            new = new.cast(pl.String)
        if self.cells.dtype == pl.Enum:  # Codes stay small.
            kind = pl.Enum(sorted(set(map(str, values.values()))))
            new = new.cast(kind) if new.dtype == pl.String else new
            new = new.shrink_dtype() if new.dtype.is_integer() else new
            return pl.lit(new).gather(self.column.cells.to_physical())
        integers = new.dtype.is_integer() and self.cells.dtype.is_integer()
        if new.equals(self.cells, check_dtypes=not integers):
            return self.column.cells.cast(new.dtype)
        return self.column.cells.replace_strict(self.cells, new, return_dtype=new.dtype)


def find_categories(
    column: Column, limit: int | None = None, remedy: str = ""
) -> Categories:
    """List a column's distinct cells, and refuse more than `limit`."""
    table = column.table
    too_many = InputError(
        f"Column {quoted(column.name)} has more than the limit of {limit or 0:,} "
        f"different values. {remedy}"
    )
    if isinstance(kind := column.dtype, pl.Enum):
        cells = kind.categories.cast(kind)
    else:
        # An estimate first, since an exact count would hold every value in memory.
        rough = column.cells.hash().approx_n_unique()
        if limit and table.n_rows > 2 * limit and table.compute(rough)[0] > 2 * limit:
            raise too_many
        distinct = table.frame.select(column.key).unique().sort(column.key)
        cells = distinct.collect(engine="streaming").to_series()
    missing = {"", *table.request.missing}
    zeros = "0" * (getattr(cells.dtype, "scale", None) or 1)
    missing |= {f"{text}.{zeros}" for text in missing if re.fullmatch(r"-?\d+", text)}
    written = pl.select(as_text(pl.lit(cells), cells.dtype)).to_series()
    texts = [clean(cell or "") for cell in written]
    if limit and len(set(texts) - missing) > limit:
        raise too_many
    kept = [None if text in missing else text for text in texts]
    categories = Categories(column, cells, kept)
    present = categories.present if limit else set()
    for text in sorted(text for text in present if not text.isascii()):
        # Joined exports leave "Zürich" beside "ZÃ¼rich".
        if (garbled := clean(text.encode().decode("cp1252", "replace"))) in present:
            categories.refuse(
                [text],
                f"and elsewhere {quoted(garbled)}, which is the same in another "
                "encoding. Save the whole file as UTF-8.",
            )
    return categories


def as_number(text: str, table: Table) -> int | float | None:
    """Read a plainly written number, or else return None."""
    decimal = table.request.decimal
    if decimal is None and table.separator == ";" and _LIKE_THOUSANDS.fullmatch(text):
        return None
    if decimal == "comma" or (decimal is None and table.separator == ";"):
        text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        return None
    number = Decimal(text)
    if abs(number) >= 2**53:  # Too long for a float to keep distinct from the next.
        return None
    return int(number) if number == int(number) else float(number)


def interpret(texts: Collection[str], table: Table) -> dict[str, Value]:
    """Give texts one type: boolean if all are, else numbers if all are, else text."""
    if all(text.lower() in _BOOLEANS for text in texts):
        return {text: _BOOLEANS[text.lower()] for text in texts}
    numbers: dict[str, Value] = {}
    for text in texts:
        number = _BOOLEANS.get(text.lower(), as_number(text, table))
        if number is None:
            return {text: text for text in texts}
        numbers[text] = number
    kind = float if any(isinstance(n, float) for n in numbers.values()) else int
    return {text: kind(number) for text, number in numbers.items()}


def look_alikes(values: Iterable[Value]) -> list[list[str]]:
    """Find the texts that differ only in case, spacing or typography."""
    alike = defaultdict(list)
    for text in sorted(value for value in set(values) if isinstance(value, str)):
        key = unicodedata.normalize("NFKC", text).casefold().translate(_TYPOGRAPHY)
        alike["".join(key.split()).rstrip(".")].append(text)
    return [texts for texts in alike.values() if len(texts) > 1]


def warn_of_look_alikes(column: Column, values: Iterable[Value], kind: str) -> None:
    """Name the values that were probably meant to be one."""
    if alike := look_alikes(values):
        warn(
            f"Column {quoted(column.name)} has values that differ only in case, "
            f"spacing or punctuation: {'; '.join(first_few(map(listed, alike), 5))}. "
            f"They count as different {kind}. If they are the same, spell them alike."
        )


def group_values(found: Categories) -> dict[str, Value]:
    """Decide which group each text stands for."""
    column = found.column
    values = interpret(found.present, column.table)
    spellings = defaultdict(list)
    for text in sorted(values):
        spellings[values[text]].append(text)
    for value, texts in spellings.items():
        if len(texts) == 1 or all(text.lower() in _BOOLEANS for text in texts):
            continue
        if isinstance(value, float):
            # As codes, 250.1 and 250.10 are different diagnoses.
            warn(
                f"Column {quoted(column.name)} holds {listed(texts)}, which are equal "
                "as numbers, but count as different groups. If they are the same, "
                "spell them alike."
            )
            return {text: text for text in values}
        note(f"Column {quoted(column.name)}: {listed(texts)} are read as one group.")
    warn_of_look_alikes(column, values.values(), "groups")
    return values
