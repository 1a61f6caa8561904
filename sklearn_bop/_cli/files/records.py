"""Find the header of a text file or a sheet, and check the rows around it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

import polars as pl

from sklearn_bop._cli import limits
from sklearn_bop._cli.console import listed, note, quoted
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files import names
from sklearn_bop._cli.files.names import BLANKS, clean, fold, stem
from sklearn_bop._cli.files.table import Request, Table
from sklearn_bop._text import count

Record = tuple[int, list[str]]
"""The number of a line, and its cells."""

HEADER_WITHIN = 100
_SUMMARY = re.compile("average|mean|total[se]?|(grand |sub)total|sum(me)?|gesamt")


@dataclass(frozen=True)
class Header:
    """The row that best matches the requested columns."""

    request: Request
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
        return [i for i, name in cells if names.is_among(name, self.request.names)]


def filled(cells: Iterable[str]) -> list[str]:
    """Keep the cells that are not blank."""
    return [cell for cell in cells if cell.strip(BLANKS)]


def find_header(records: Iterable[Record], request: Request) -> Header | None:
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
        raise names.unknown_column(header.absent[0], header.cells)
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
) -> Table:
    """Have `read` fetch the columns at the needed positions, as c0, c1 and so on."""
    request, every = header.request, enumerate(header.cells)
    titles = {i: name for i, name in every if names.is_needed(name, request)}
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
    return Table(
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
