"""Read a sheet of an xlsx workbook."""

import io
import posixpath
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import Any
from xml.etree.ElementTree import XML, Element, ParseError, iterparse
from zipfile import BadZipFile, ZipFile

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from sklearn_bop import _limits
from sklearn_bop._cli import limits
from sklearn_bop._cli.console import InputError, is_panic, listed, note, quoted
from sklearn_bop._cli.reading.table import (
    FileTable,
    ReadRequest,
    Record,
    accept_header,
    filled,
    find_header,
    fold,
    is_among,
    make_table,
)

# What the readers of zip, XML and xlsx raise on a damaged file, or a missing part.
_DAMAGE = (CalamineError, BadZipFile, zlib.error, EOFError, RuntimeError, ParseError)
_FAR_COLUMN = re.compile(rb"""r\s*=\s*["']([A-Z]{2,})\d""")
_ROW = re.compile(rb"""r\s*=\s*["'][A-Z]+(\d+)""")
_FORMULA = re.compile(rb"[<:]f[\s/>]")
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_workbook(data: bytes, request: ReadRequest) -> FileTable | None:
    """Read the sheet that has the requested columns."""
    try:
        archive = ZipFile(io.BytesIO(data))
        _check_size(archive)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            return _read(book, archive, request)
    except BaseException as error:
        if not (isinstance(error, _DAMAGE) or is_panic(error)):
            raise
        raise InputError(
            f"The file is not a readable xlsx workbook ({error}). Save it again as "
            "xlsx or CSV."
        ) from error


def _check_size(archive: ZipFile) -> None:
    """Refuse a sheet so large that allocating it would abort the process."""
    limits.check_bytes(sum(part.file_size for part in archive.infolist()))
    for name in archive.namelist():
        # The size that a sheet declares is optional, so the cells' addresses decide.
        xml = archive.read(name) if "sheets/" in name.lower() else b""
        columns = {match[1].decode() for match in _FAR_COLUMN.finditer(xml)}
        if not columns:  # Columns A to Z stay within the limit, even when full.
            continue
        column = max(columns, key=_column_number)
        row = max(int(match[1]) for match in _ROW.finditer(xml))
        if _column_number(column) * row > _limits.SHEET_CELLS:
            raise InputError(
                f"A sheet extends to cell {column}{row}, past the limit of "
                f"{_limits.SHEET_CELLS:,} cells. Delete stray cells, or save the table "
                "as CSV."
            )


def _column_number(address: str) -> int:
    """Count A as 1 and AA as 27. The digits of an address such as B7 are ignored."""
    letters = reversed(address.upper().rstrip("0123456789"))
    return sum((ord(letter) - 64) * 26**i for i, letter in enumerate(letters))


def _read(
    book: CalamineWorkbook, archive: ZipFile, request: ReadRequest
) -> FileTable | None:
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
        return None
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
    accept_header(header, "row")
    left = (sheet.start or (0, 0))[1]
    used = {
        number: name
        for number, name in enumerate(header.cells, left + 1)
        if _is_used(name, request)
    }
    for row, column, address in _unsaved_formulas(archive, title):
        if row > header.line and column in used:
            raise InputError(
                f"Cell {address} in column {quoted(used[column])} holds a "
                "formula whose value was not saved. Open the workbook in a "
                "spreadsheet, recalculate it, and save it again."
            )
    rows = _records(sheet, request, header.line)
    schema = {"row": pl.Int64} | {f"c{i}": pl.String for i in range(len(header.cells))}
    below = ([row, *cells] for row, cells in rows if row > header.line)
    frame = pl.DataFrame(below, schema, orient="row")
    line_of = frame.drop_in_place("row").item
    last_rows = frame.tail(3).rows()
    table = make_table(header, last_rows, lambda at: frame[:, at], line_of, "row")
    return replace(table, first_rows=frame.head(1000).rows)


def _is_used(name: str, request: ReadRequest) -> bool:
    if request.training and not request.features:
        return not is_among(name, request.ignored)
    return is_among(name, [*request.names, *request.features])


def _unsaved_formulas(archive: ZipFile, title: str) -> Iterator[tuple[int, int, str]]:
    """Yield the row, column and address of each formula that has no saved value.

    Programs write such formulas, and the reader would take them for empty cells.
    """
    parts = {name.lower(): name for name in archive.namelist()}
    if parts.keys() & {"content.xml", "xl/workbook.bin"}:  # These are ods and xlsb.
        return

    def read(name: str) -> bytes:
        if (
            path := posixpath.normpath(posixpath.join("/xl", name))[1:]
        ).lower() in parts:
            return archive.read(parts[path.lower()])
        raise BadZipFile(f"it lacks the part {path!r}")

    book, links = XML(read("workbook.xml")), XML(read("_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    sheets = {
        sheet.get("name"): targets.get(value, "")
        for sheet in book.iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }
    xml = read(sheets.get(title, ""))
    if not _FORMULA.search(xml):
        return
    # XlsxWriter stores 0, and asks the spreadsheet to compute everything on loading.
    settings = book.iterfind("{*}calcPr")
    stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in settings)
    row = 0
    for _, element in iterparse(io.BytesIO(xml)):
        if element.tag.rpartition("}")[2] != "row":
            continue
        # A row or a cell without an address follows the one before it.
        row, column = int(element.get("r", row + 1)), 0
        for cell in element:
            address = cell.get("r")
            column = _column_number(address) if address else column + 1
            if len(cell) and _lacks_its_value(cell, stale):
                yield row, column, address or f"R{row}C{column}"
        element.clear()


def _lacks_its_value(cell: Element, stale: bool) -> bool:
    content = {child.tag.rpartition("}")[2]: child.text or "" for child in cell}
    if "f" not in content or "is" in content:
        return False
    if cell.get("t") == "str":  # A formula may well give empty text.
        return "v" not in content
    return content.get("v", "").strip() in (("", "0") if stale else ("",))


def _records(
    sheet: CalamineSheet, ask: ReadRequest, below: float = inf
) -> Iterator[Record]:
    """Yield filled rows as text. `below` a row, a merged cell fills those it spans."""
    if sheet.start is None:
        return
    spans: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        if top >= below:
            spans.setdefault(top, []).append((column - sheet.start[1], bottom))
    held: dict[int, tuple[str, int]] = {}
    # iter_rows starts at the first row of the sheet, but at its first used column.
    for row, values in enumerate(_rows(sheet)):
        cells = [_text(value, ask.decimal) for value in values]
        for column, bottom in spans.get(row, ()):
            if 0 <= column < len(cells):
                held[column] = cells[column], bottom
        for column, (text, bottom) in held.items():
            if row <= bottom and any(cells):
                cells[column] = text
        if filled(cells):
            yield row + 1, cells


def _rows(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """Yield each row's values, and say where a date or a time cannot be converted."""
    n_read = 0
    try:
        for values in sheet.iter_rows():
            yield values
            n_read += 1
    except BaseException as error:
        if not (isinstance(error, OverflowError | ValueError) or is_panic(error)):
            raise
        raise InputError(
            f"Row {n_read + 1} of the sheet {quoted(sheet.name)} cannot be read "
            f"({error}). Look there for a number too large for its date or time "
            "format, or save the sheet as CSV."
        ) from error


def _text(value: Any, decimal: str | None) -> str:
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    if _LIKE_THOUSANDS.fullmatch(text):
        text += "0"  # A true number must never be taken for 1.234 thousand.
    return text.replace(".", ",") if decimal == "comma" else text
