"""Read a sheet of an xlsx workbook."""

import io
import posixpath
import re
import zlib
from collections.abc import Iterator
from math import inf
from typing import Any
from xml.etree.ElementTree import XML
from zipfile import BadZipFile, ZipFile

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from sklearn_bop._cli import limits
from sklearn_bop._cli.console import listed, note, quoted
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.names import fold, is_among
from sklearn_bop._cli.files.records import (
    Record,
    accept_header,
    filled,
    find_header,
    make_table,
)
from sklearn_bop._cli.files.table import Request, Table

_EXTENT = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
# A cell with a formula and no value. If it is typed as text, its value is "".
_UNSAVED = (
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*>\s*<f\b[^>]*(?:/>|>[^<]*</f>)\s*'
    rb"(?:<v ?/>|<v></v>%b)?\s*</c>"
)
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_workbook(data: bytes, request: Request) -> Table | None:
    """Read the sheet that has the requested columns."""
    try:
        archive = ZipFile(io.BytesIO(data))
        _check_size(archive)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            return _read(book, archive, request)
    except (CalamineError, BadZipFile, zlib.error) as error:
        raise InputError(
            f"The file is not a readable xlsx workbook ({error}). Save it again as "
            "xlsx or CSV."
        ) from error


def _check_size(archive: ZipFile) -> None:
    limits.check_bytes(sum(part.file_size for part in archive.infolist()))
    for name in archive.namelist():
        extent = _EXTENT.search(archive.open(name).read(4096))
        if extent and _number(extent[1]) * int(extent[2]) > limits.SHEET_CELLS:
            raise InputError(
                f"A sheet extends to cell {extent[1].decode()}{int(extent[2])}, past "
                f"the limit of {limits.SHEET_CELLS:,} cells. Delete stray cells, or "
                "save the table as CSV."
            )


def _number(letters: bytes) -> int:
    return sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters)))


def _read(book: CalamineWorkbook, archive: ZipFile, request: Request) -> Table | None:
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
    for letters, row in _unsaved_formulas(archive, title):
        name = dict(enumerate(header.cells, left + 1)).get(_number(letters))
        if int(row) > header.line and name is not None and _is_used(name, request):
            raise InputError(
                f"Cell {letters.decode()}{int(row)} in column {quoted(name)} holds a "
                "formula whose value was not saved. Open the workbook in a "
                "spreadsheet, recalculate it, and save it again."
            )
    rows = _records(sheet, request, header.line)
    schema = {"row": pl.Int64} | {f"c{i}": pl.String for i in range(len(header.cells))}
    below = ([row, *cells] for row, cells in rows if row > header.line)
    frame = pl.DataFrame(below, schema, orient="row")
    line_of = frame.drop_in_place("row").item
    last_rows = frame.tail(3).rows()
    return make_table(header, last_rows, lambda at: frame[:, at], line_of, "row")


def _is_used(name: str, request: Request) -> bool:
    if request.training and not request.features:
        return not is_among(name, request.ignored)
    return is_among(name, [*request.names, *request.features])


def _unsaved_formulas(archive: ZipFile, title: str) -> list[tuple[bytes, bytes]]:
    """List the cells of formulas that a program wrote and no spreadsheet computed."""
    if "xl/workbook.xml" not in archive.namelist():
        return []
    book = archive.read("xl/workbook.xml")
    sheet = next(e for e in XML(book).iterfind(".//{*}sheet") if e.get("name") == title)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = XML(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    xml = archive.read(posixpath.join("/xl", target)[1:])
    # XlsxWriter stores 0, and asks the spreadsheet to compute everything on loading.
    zero = rb"|<v>0</v>" if b'fullCalcOnLoad="1"' in book else b""
    return re.findall(_UNSAVED % zero, xml) if b"<f" in xml else []


def _records(
    sheet: CalamineSheet, ask: Request, below: float = inf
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
    for row, values in enumerate(sheet.iter_rows()):
        cells = [_text(value, ask.decimal) for value in values]
        for column, bottom in spans.get(row, ()):
            if 0 <= column < len(cells):
                held[column] = cells[column], bottom
        for column, (text, bottom) in held.items():
            if row <= bottom and any(cells):
                cells[column] = text
        if filled(cells):
            yield row + 1, cells


def _text(value: Any, decimal: str | None) -> str:
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    if _LIKE_THOUSANDS.fullmatch(text):
        text += "0"  # A true number must never be taken for 1.234 thousand.
    return text.replace(".", ",") if decimal == "comma" else text
