"""Read a sheet of an xlsx workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from sklearn_bop._cli import limits
from sklearn_bop._cli.console import listed, note, quoted
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.names import fold
from sklearn_bop._cli.files.records import Record, collect, find_header
from sklearn_bop._cli.files.table import Request, Table

_EXTENT = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_workbook(data: bytes, request: Request) -> Table:
    """Read the sheet that has the requested columns."""
    try:
        _check_size(data)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            return _read(book, request)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"The file is not a readable xlsx workbook ({error}). If it is a zip "
            "archive, unpack it; otherwise save it again as xlsx or CSV."
        ) from error


def _check_size(data: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.infolist()
        if (size := sum(part.file_size for part in parts)) > limits.TEXT_BYTES:
            raise InputError(
                f"The workbook unpacks to {size:,} bytes, and the limit is "
                f"{limits.TEXT_BYTES:,}. Save the table as Parquet or CSV."
            )
        for part in parts:
            if not part.filename.startswith("xl/worksheets/"):
                continue
            with archive.open(part) as sheet:
                extent = _EXTENT.search(sheet.read(4096))
            if extent is None:
                continue
            letters, n_rows = extent[1], int(extent[2])
            width = sum((c - 64) * 26**i for i, c in enumerate(reversed(letters)))
            if width * n_rows > limits.SHEET_CELLS:
                raise InputError(
                    f"A sheet extends to cell {letters.decode()}{n_rows}, past the "
                    f"limit of {limits.SHEET_CELLS:,} cells. Delete stray cells, or "
                    "save the table as CSV."
                )


def _read(book: CalamineWorkbook, request: Request) -> Table:
    titles = book.sheet_names
    if request.sheet is not None:
        titles = [title for title in titles if fold(title) == fold(request.sheet)]
        if not titles:
            raise InputError(
                f"--sheet {quoted(request.sheet)} is not in the workbook, which has "
                f"{listed(book.sheet_names, 20)}."
            )
    found = {}
    for title in titles:
        sheet = book.get_sheet_by_name(title)
        if header := find_header(_records(sheet, request), request):
            found[title] = sheet, header
    if not found:
        raise InputError("The sheet has no header and no rows. Export it again.")
    matching = [title for title, (_, header) in found.items() if not header.absent]
    if len(matching) > 1:
        raise InputError(
            f"The sheets {listed(matching, 20)} all have these columns. Choose one "
            "with --sheet."
        )
    title = max(found, key=lambda each: found[each][1].fit)
    sheet, header = found[title]
    if matching and len(book.sheet_names) > 1:
        note(f"Reading the sheet {quoted(title)}.")
    return collect(header, _records(sheet, request, header.line), request, "row")


def _records(
    sheet: CalamineSheet, request: Request, header_line: int | None = None
) -> Iterator[Record]:
    """Yield rows as text. Below the header, a merged cell fills each row it spans."""
    if sheet.start is None:
        return
    left = sheet.start[1]
    spans: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        if header_line is not None and top >= header_line:
            spans.setdefault(top, []).append((column - left, bottom))
    held: dict[int, tuple[str, int]] = {}
    # iter_rows starts at the first row of the sheet, but at its first used column.
    for row, values in enumerate(sheet.iter_rows()):
        cells = [_text(value, request.decimal) for value in values]
        for column, bottom in spans.get(row, ()):
            if 0 <= column < len(cells):
                held[column] = cells[column], bottom
        if any(cells):
            for column, (text, bottom) in held.items():
                if row <= bottom:
                    cells[column] = text
        yield row + 1, cells


def _text(value: Any, decimal: str | None) -> str:
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    if _LIKE_THOUSANDS.fullmatch(text):
        text += "0"  # A true number must never be taken for 1.234 thousand.
    return text.replace(".", ",") if decimal == "comma" else text
