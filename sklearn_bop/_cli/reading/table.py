"""The table that every reader returns, and how names find its columns.

A table holds the cells as the file has them, and knows where each came from, so that
an error can give its line. Text files and sheets also share the search for a header
row, and the checks of the rows around it.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache, cached_property
from itertools import islice, takewhile

import polars as pl

from sklearn_bop._cli import limits
from sklearn_bop._cli.console import InputError, listed, note, quoted
from sklearn_bop._text import count

BLANKS = " \t\r\n\x00\u00a0\u2007\u2009\u200b\u202f\u3000\ufeff"
_COPY_NUMBER = re.compile(r"#\d+$")
_PERSON_ID = re.compile(
    r"(applicant|client|customer|employee|member|participant|patient|person"
    r"|respondent|student|subject|user) ?(id|nbr|no|nr|num|number|key|uuid)|id|mrn"
)

Record = tuple[int, list[str]]
"""The number of a line, and its cells."""

UNREADABLE = pl.List(pl.Int8)
"""The type that stands in for lists, records, intervals and the like."""

HEADER_WITHIN = 100
_SUMMARY = re.compile("average|mean|total[se]?|(grand |sub)total|sum(me)?|gesamt")


@dataclass(frozen=True)
class ReadRequest:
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
    date_formats: Sequence[tuple[str, str]] = ()
    """Names of columns, each with the format of its dates or the word "number"."""
    earliest_year: int | None = None
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class FileTable:
    """Columns as the file holds them, not yet interpreted."""

    frame: pl.LazyFrame
    names: dict[str, str]
    """The header cell of each column of `frame`, whose own names are just keys."""
    n_rows: int
    request: ReadRequest
    locate: Callable[[int], str]
    """Says where a row is, as in "line 12"."""
    on_disk: bool = False
    separator: str | None = None
    index: frozenset[str] = frozenset()
    """The names of the columns that their writer marked as an index."""
    whole: "FileTable | None" = None
    """The table that this one was split from."""
    header: Sequence[str] = ()
    """Every name in a header row, including those of columns that were not read."""
    first_rows: Callable[[], Iterable[Sequence[str]]] | None = None
    """Gives the first rows of a text file or a sheet, with all of their cells."""

    @cached_property
    def schema(self) -> pl.Schema:
        """Each column's type. Polars takes longer to list them, the more there are."""
        return self.frame.collect_schema()

    def split(self) -> dict[str, "FileTable"]:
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
class FileColumn:
    """One column of a table, under the name that the user knows it by."""

    table: FileTable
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

    @property
    def is_readable(self) -> bool:
        """Whether each cell is a single value of a type that the command reads."""
        return not self.dtype.is_nested()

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


def is_needed(cell: str, request: ReadRequest) -> bool:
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


def settle_repeats(table: FileTable) -> FileTable:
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


def find_all(table: FileTable, name: str) -> list[FileColumn]:
    """Find the columns that a name can mean."""
    names = table.names.items()
    keys = (
        [key for key, each in names if each == clean(name)]
        or [key for key, each in names if fold(each) == fold(name)]
        or [key for key, each in names if stem(each) == fold(name)]
    )
    if not keys:
        raise unknown_column(name, [*table.header, *table.names.values()])
    return [FileColumn(table, key, table.names[key]) for key in keys]


def find(table: FileTable, name: str) -> FileColumn:
    """Find the one column that a name means, and call it as the user did."""
    found = find_all(table, name)
    if len(found) > 1:
        raise InputError(
            f"{quoted(name)} can mean {len(found)} different columns. Name one of "
            f"them: {listed(column.name for column in found)}."
        )
    if not found[0].is_readable:
        raise InputError(
            f"Column {quoted(found[0].name)} holds lists, records, intervals or "
            "another type that the command cannot read. Save it as numbers or text, "
            "with one value in each cell."
        )
    return replace(found[0], name=clean(name))


def check_one_role_each(roles: Mapping[str, Sequence[FileColumn]]) -> None:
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


@dataclass(frozen=True)
class Header:
    """The row that best matches the requested columns."""

    request: ReadRequest
    line: int
    cells: list[str]
    above: list[Record]
    absent: list[str]

    @property
    def fit(self) -> tuple[int, int]:
        """A score by which to choose among separators or sheets."""
        return -len(self.absent), len(filled(self.cells))

    @property
    def asked(self) -> list[int]:
        """The positions of the requested columns."""
        cells = enumerate(self.cells)
        return [i for i, name in cells if is_among(name, self.request.names)]


def filled(cells: Iterable[str]) -> list[str]:
    """Keep the cells that are not blank."""
    return [cell for cell in cells if cell.strip(BLANKS)]


def find_header(records: Iterable[Record], request: ReadRequest) -> Header | None:
    """Pick the first row that has the requested names, or else the likeliest row."""
    best, above = None, list[Record]()
    for line, cells in islice(records, HEADER_WITHIN):
        limits.check_width(len(cells))
        present = set(map(fold, cells))
        absent = [n for n in request.names if present.isdisjoint([fold(n), stem(n)])]
        header = Header(request, line, list(map(clean, cells)), above.copy(), absent)
        if not absent:
            return header
        # A header with an unnamed column must not lose to the first full row of data.
        if best is None or header.fit > (best.fit[0], best.fit[1] * 3 // 2):
            best = header
        above.append((line, cells))
    return best


def accept_header(header: Header, unit: str) -> None:
    """Check that the header has the columns, and that only titles are above it."""
    if header.absent:
        raise unknown_column(header.absent[0], header.cells)
    for line, cells in header.above:
        if (
            len(cells) >= len(header.cells)
            and all(clean(cells[i]) for i in header.asked)
            and len(filled(cells)) > max(2, len(header.cells) / 2)
        ):
            raise InputError(
                f"The header is in {unit} {header.line}, but {unit} {line} above it "
                "looks like data or a second header. Move it below, or delete it."
            )
    if header.above:
        starts = (clean(filled(cells)[0]) for _, cells in header.above)
        note(
            f"Skipped {count(len(header.above), unit)} above the header in {unit} "
            f"{header.line}: {listed(starts, 3)}."
        )


def make_table(
    header: Header,
    last_rows: Iterable[Sequence[str]],
    read: Callable[[list[int]], pl.DataFrame],
    line_of: Callable[[int], int],
    unit: str,
) -> FileTable:
    """Have `read` fetch the columns at the needed positions, as c0, c1 and so on."""
    request, every = header.request, enumerate(header.cells)
    titles = {i: name for i, name in every if is_needed(name, request)}
    labels = {
        (cells.index(first), first.strip(" :").lower())
        for cells in last_rows
        for first in filled(cells[: len(header.cells)])[:1]
        if _SUMMARY.fullmatch(first.strip(" :").lower())
    }
    frame = read(list(dict.fromkeys([*titles, *dict(labels)])))

    def locate(row: int) -> str:
        return f"{unit} {header.line if row < 0 else line_of(row)}"

    asked = {f"c{i}": header.cells[i] for i in header.asked}
    repeats = frame.with_row_index("row")
    for key in sorted(asked, key=lambda key: frame[key].dtype == pl.String):
        repeats = repeats.filter(_holds(repeats[key], asked[key]))
    if len(repeats):
        raise InputError(
            f"The header is repeated in {locate(repeats['row'][0])}, as when files are "
            f"joined. Delete that {unit}."
        )
    for i, word in sorted(labels):
        rows = _holds(frame[f"c{i}"], word).arg_true()
        others = frame.select(key for key in asked if key != f"c{i}")
        if len(rows) == 1 and _is_summary(others, rows[0], word):
            raise InputError(
                f"{locate(rows[0]).capitalize()} starts with {quoted(word)}, so it "
                "looks like a summary of the rows above. Delete it."
            )
    found = {
        f"c{i}": name or f"column {i + 1}"
        for i, name in titles.items()
        if name or filled(frame[f"c{i}"].unique())
    }
    # pandas and R leave the header of an index empty.
    unnamed = takewhile(lambda name: not name, header.cells)
    index = frozenset(f"column {i}" for i, _ in enumerate(unnamed, 1))
    kept = frame.select(f"c{i}" for i in titles).lazy()
    return FileTable(
        kept, found, len(frame), request, locate, index=index, header=header.cells
    )


def _holds(cells: pl.Series, word: str) -> pl.Series:
    """Mark the cells that are `word`, whatever their case and outer blanks."""
    texts = getattr(cells.dtype, "categories", cells)
    ends = BLANKS + ":"
    same = texts.str.strip_chars(ends).str.to_lowercase() == word.strip(ends).lower()
    return cells.is_in(texts.filter(same).unique().to_list())


def _is_summary(columns: pl.DataFrame, row: int, word: str) -> bool:
    """Tell a row of totals or means from a row of a group called "Average"."""
    n_usual = 0
    for cells in columns.head(row + 1).cast(pl.String):
        if not filled([cells[row]]):
            return True
        numbers = cells.str.replace(",", ".").str.strip_chars(BLANKS)
        numbers = numbers.cast(pl.Float64, strict=False)
        value, above = numbers[row], numbers.head(row).drop_nulls().to_numpy()
        if value is None or not len(above):
            n_usual += cells[row] in cells.head(row)
        elif word in ("average", "mean"):
            n_usual += abs(value - above.mean()) > 0.1 * above.std()
        else:
            n_usual += above.min() <= value <= above.max() and value != above.sum()
    return n_usual <= columns.width / 2
