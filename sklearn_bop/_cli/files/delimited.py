"""Read CSV and TSV files.

The standard library's reader is used because it counts lines and returns each row
as it is. Data-frame readers pad a short row with missing values, silently.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress

from sklearn_bop._cli.console import note
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.encoding import detect
from sklearn_bop._cli.files.records import Record, collect, find_header
from sklearn_bop._cli.files.table import Request, Table

_SEPARATORS = ",;\t|"
_OTHER_FORMATS = re.compile(r"\s*(\[?\s*\{\s*\"|<\?xml|<!doctype|<html|%PDF)", re.I)


class _QuoteError(InputError):
    def __init__(self, line: int) -> None:
        super().__init__(
            f"A double quote in line {line} is not closed at the end of its cell, so "
            'rows would run together. Close it, and write a quote inside a cell as "".'
        )


def read_delimited(data: bytes, request: Request) -> Table:
    """Read text with whichever separator reveals the requested columns."""
    encoding = detect(data, request.encoding)
    start = data[:1000].decode(encoding, errors="ignore")
    if _OTHER_FORMATS.match(start) or len(re.findall("[\x01-\x08]", start)) > 5:
        raise InputError(
            "The file is not a table of text. Save it as CSV, TSV, Parquet or xlsx."
        )
    limit = csv.field_size_limit(2**31 - 1)
    try:
        return _read(data, encoding, request)
    finally:
        csv.field_size_limit(limit)


def _read(data: bytes, encoding: str, request: Request) -> Table:
    headers = {}
    for separator in _SEPARATORS:
        records = _records(data, encoding, separator, strict=False)
        if header := find_header(records, request):
            headers[separator] = header
    if len(headers) < len(_SEPARATORS):
        raise InputError("The file has no header and no rows. Export it again.")
    separator = max(headers, key=lambda each: headers[each].fit)
    header = headers[separator]
    try:
        records = _records(data, encoding, separator, after=header.line)
        return collect(header, records, request, "line", separator)
    except _QuoteError:
        if separator == "\t":  # Databases write TSV without any quoting.
            with suppress(InputError):
                records = _records(data, encoding, separator, quotes=False)
                table = collect(header, records, request, "line", separator)
                note(
                    "The file does not quote cells, so double quotes are read as text."
                )
                return table
        raise


def _records(
    data: bytes,
    encoding: str,
    separator: str,
    *,
    after: int = 0,
    strict: bool = True,
    quotes: bool = True,
) -> Iterator[Record]:
    """Yield the rows from line `after` on, each with the line where it starts."""
    padding = re.compile(rf'" +(?={re.escape(separator)}|$)')
    skipped = max(after - 1, 0)
    lines = io.TextIOWrapper(io.BytesIO(data), encoding=encoding)
    for _ in range(skipped):
        lines.readline()
    reader = csv.reader(
        (padding.sub('"', line) if '" ' in line else line for line in lines),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
    )
    line = skipped + 1
    try:
        for cells in reader:
            end = skipped + reader.line_num
            if strict and end > line and _swallows_rows(cells, separator):
                raise _QuoteError(line)
            yield line, cells
            line = end + 1
    except csv.Error:
        raise _QuoteError(line) from None


def _swallows_rows(cells: list[str], separator: str) -> bool:
    """Tell two stray quotes around whole rows from a cell with line breaks."""
    lines = filter(None, separator.join(cells).split("\n"))
    counts = [line.count(separator) for line in lines]
    return len(counts) > 1 and set(counts) == {len(cells) - 1}
