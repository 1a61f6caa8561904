"""Find the header among the rows of a text file or a sheet, and collect the rest."""

from array import array
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import polars as pl

from sklearn_bop._cli import limits
from sklearn_bop._cli.console import counted, listed, note, quoted
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files import names
from sklearn_bop._cli.files.names import BLANKS, clean, fold, stem
from sklearn_bop._cli.files.table import Request, Table

Record = tuple[int, list[str]]
"""The number of a line, and its cells."""

HEADER_WITHIN = 100
_BATCH = 500  # Rows. Larger batches keep the garbage collector busy.
_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "average", "mean"}
_SUMMARIES |= {"summe", "gesamt", "totale"}


@dataclass(frozen=True)
class Header:
    """The row that best matches the requested columns."""

    line: int
    cells: list[str]
    above: list[Record]
    absent: list[str]

    @property
    def fit(self) -> tuple[int, int]:
        """A score by which to choose among separators or sheets."""
        return -len(self.absent), _n_filled(self.cells)


def _n_filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip(BLANKS)) for cell in cells)


def _not_blank(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in records if "".join(record[1]).strip(BLANKS))


def find_header(records: Iterable[Record], request: Request) -> Header | None:
    """Pick the first row that has the requested names, or else the likeliest row."""
    best, above = None, list[Record]()
    for line, cells in islice(_not_blank(records), HEADER_WITHIN):
        names.check_width(len(cells))
        present = set(map(fold, cells))
        absent = [n for n in request.names if present.isdisjoint([fold(n), stem(n)])]
        header = Header(line, [clean(cell) for cell in cells], above.copy(), absent)
        if not absent:
            return header
        # A header with an unnamed column must not lose to the first full row of data.
        if best is None or header.fit > (best.fit[0], best.fit[1] * 3 // 2):
            best = header
        above.append((line, cells))
    return best


def collect(
    header: Header,
    records: Iterable[Record],
    request: Request,
    unit: str,
    separator: str | None = None,
) -> Table:
    """Make a table of the rows below the header."""
    if header.absent:
        raise names.unknown_column(header.absent[0], header.cells)
    wanted = {form(name) for name in request.names for form in (fold, stem)}
    asked = [i for i, name in enumerate(header.cells) if fold(name) in wanted]
    kept = [
        i
        for i, name in enumerate(header.cells)
        if request.every_column or i in asked or names.names_a_person(name)
    ]
    _check_above(header, asked, unit)

    below = _not_blank(record for record in records if record[0] > header.line)
    rows = _without_summaries(_of_one_width(below, header, unit), unit)
    lines, batches = array("q"), []
    while batch := list(islice(rows, _BATCH)):
        lines.extend(line for line, _ in batch)
        check_cells(len(lines), len(kept))
        cells = {f"c{i}": [row[i] for _, row in batch] for i in kept}
        batches.append(pl.DataFrame(cells, schema=dict.fromkeys(cells, pl.String)))
    if not lines:
        raise InputError(f"The file has a header in {unit} {header.line}, but no rows.")
    frame = pl.concat(batches, rechunk=True)
    _check_no_second_header(frame, header, asked, lines, unit)

    titles = {
        f"c{i}": header.cells[i] or f"column {i + 1}"
        for i in kept
        if header.cells[i] or (frame[f"c{i}"].str.strip_chars(BLANKS) != "").any()
    }
    return Table(frame.lazy(), titles, len(lines), request, lines, unit, separator)


def check_cells(n_rows: int, n_columns: int) -> None:
    """Refuse to hold too many cells in memory."""
    if n_rows * n_columns > limits.CELLS:
        raise InputError(
            f"{n_rows:,} rows of {n_columns:,} columns pass the limit of "
            f"{limits.CELLS:,} cells in memory. Use fewer rows or columns. Only "
            "predictions saved as Parquet, with a metric other than roc_auc, have "
            "no such limit."
        )


def _check_above(header: Header, asked: list[int], unit: str) -> None:
    for line, cells in header.above:
        if (
            len(cells) >= len(header.cells)
            and all(clean(cells[i]) for i in asked)
            and _n_filled(cells) > max(2, len(header.cells) / 2)
        ):
            raise InputError(
                f"The header is in {unit} {header.line}, but {unit} {line} above it "
                "looks like data or a second header. Move it below, or delete it."
            )
    if header.above:
        starts = (
            next(filter(None, map(clean, cells)), "") for _, cells in header.above
        )
        note(
            f"Skipped {counted(len(header.above), unit)} above the header in {unit} "
            f"{header.line}: {listed(starts, 3)}."
        )


def _of_one_width(
    rows: Iterable[Record], header: Header, unit: str
) -> Iterator[Record]:
    """Check each row's length. A separator may end the header, or every row."""
    width = len(header.cells)
    named = max(i for i, name in enumerate(header.cells, 1) if name)
    first_line, expected = 0, width
    for line, cells in rows:
        if not first_line and len(cells) >= named:
            first_line, expected = line, len(cells)
        if len(cells) != expected or (expected > width and _n_filled(cells[width:])):
            if len(cells) < named:
                problem, other = "is cut short", f"the header has {named}"
                remedy = "Complete or delete it."
            else:
                problem = "does not fit the table"
                other = f"the header has {width}"
                if len(cells) != expected != width:
                    other = f"{unit} {first_line} has {expected}"
                remedy = "Put double quotes around a value that holds the separator."
            raise InputError(
                f"{unit.capitalize()} {line} {problem}: it has "
                f"{counted(len(cells), 'cell')}, starting with {quoted(cells[0])}, "
                f"and {other}. {remedy}"
            )
        yield line, cells if expected >= width else cells + [""] * (width - expected)


def _without_summaries(rows: Iterable[Record], unit: str) -> Iterator[Record]:
    """Pass the rows on, and refuse a row of totals at their end."""

    def label(cells: list[str]) -> str:
        return (cells[0] or next(filter(None, cells))).strip(" :").lower()

    seen: Counter[str] = Counter()
    last: deque[Record] = deque(maxlen=3)
    for record in rows:
        if (word := label(record[1])) in _SUMMARIES:
            seen[word] += 1
        last.append(record)
        yield record
    for line, cells in last:
        # "Average" in many rows is a value, such as a credit rating.
        if seen[label(cells)] == 1:
            raise InputError(
                f"{unit.capitalize()} {line} starts with {quoted(label(cells))}, so it "
                "looks like a summary of the rows above. Delete it."
            )


def _check_no_second_header(
    frame: pl.DataFrame,
    header: Header,
    asked: list[int],
    lines: Sequence[int],
    unit: str,
) -> None:
    repeats = pl.all_horizontal(
        pl.col(f"c{i}").str.strip_chars(BLANKS).str.to_lowercase()
        == header.cells[i].lower()
        for i in asked
    )
    rows = frame.select(repeats.arg_true()).to_series()
    if len(rows):
        raise InputError(
            f"The header is repeated in {unit} {lines[rows[0]]}, as when files are "
            f"joined. Delete that {unit}."
        )
