"""Read CSV and TSV files.

PyArrow parses a file whose every line is a row. It counts no lines, and swallows those
after an unclosed quote, so the standard library's reader takes whatever is unusual.
"""

import csv
import io
import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, zip_longest

import numpy as np
import polars as pl
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from sklearn_bop import _limits
from sklearn_bop._cli import limits
from sklearn_bop._cli.console import InputError, note, quoted
from sklearn_bop._cli.reading.table import (
    BLANKS,
    FileTable,
    Header,
    ReadRequest,
    Record,
    accept_header,
    filled,
    find_header,
    make_table,
)
from sklearn_bop._text import count

NOT_A_TABLE = (
    "not a table that the command reads. Save it as CSV, TSV, Parquet, Feather or xlsx."
)


@dataclass(frozen=True)
class _Text:
    """Lines of UTF-8 that start at `first_line` of the file, and how to split them."""

    data: bytes
    separator: str
    first_line: int = 1
    quotes: bool = True

    def records(self, *, strict: bool = False) -> Iterator[Record]:
        """Yield filled rows with their lines. A csv.Error holds a bad quote's line."""
        reader = csv.reader(
            map(bytes.decode, io.BytesIO(self.data)),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=strict,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
        )
        line = self.first_line
        try:
            for cells in reader:
                end = self.first_line + reader.line_num
                if strict and end > line + 1 and self._swallows_rows(cells):
                    raise csv.Error
                if "".join(cells).strip(BLANKS):
                    yield line, cells
                line = end
        except csv.Error:
            raise csv.Error(line) from None

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Tell two stray quotes around whole rows from a cell with line breaks."""
        lines = filter(None, self.separator.join(cells).split("\n"))
        counts = [line.count(self.separator) for line in lines]
        return len(counts) > 1 and set(counts) == {len(cells) - 1}

    def last_rows(self) -> list[list[str]]:
        """Return the last three filled rows, without reading those before them."""
        lines = self.data[-(1 << 16) :].decode(errors="ignore").rstrip().split("\n")
        end = replace(self, data="\n".join(lines[-10:]).encode())
        return [cells for _, cells in end.records()][-3:]

    def blocks(self, size: int = 1 << 23) -> Iterator[memoryview]:
        """Yield the first line, then the others about `size` bytes at a time.

        Each later block starts with the line break before it. Nothing is copied.
        """
        start = 0
        while start < len(self.data):
            end = self.data.find(b"\n", start + size if start else 1)
            end = len(self.data) if end < 0 else end
            yield memoryview(self.data)[start:end]
            start = end

    def has_plain_quotes(self) -> bool:
        """Tell that each quoted cell is closed in its line, with no space around it."""
        ends = re.escape(self.separator) + r"\n"
        cell = rf'(?:"(?:[^"\n]|"")*"| *(?:[^" {ends}][^{ends}]*)?)'
        blocks = (pl.Series([str(block, "utf-8")]) for block in self.blocks())
        return all(b.str.contains(rf"\A{cell}([{ends}]{cell})*\z")[0] for b in blocks)

    def unpadded(self) -> "_Text":
        """Drop the spaces after quoted cells, which a strict reader refuses."""
        if not (self.quotes and b'" ' in self.data):
            return self
        ends = re.escape(self.separator) + r"\n"
        padded = rf'(?<![^{ends}]) *("[^"]*(?:""[^"]*)*") *(?![^{ends}])'
        return replace(self, data=re.sub(padded.encode(), rb"\1", self.data))


def read_delimited(data: bytes, request: ReadRequest) -> FileTable | None:
    """Read UTF-8 with whichever separator reveals the requested columns."""
    csv.field_size_limit(2**31 - 1)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    texts = [_Text(data, separator) for separator in ",;\t|"]
    found = [(text, find_header(text.records(), request)) for text in texts]
    headers = [(text.separator, header) for text, header in found if header]
    if len(headers) < len(texts):
        return None
    separator, header = max(headers, key=lambda each: each[1].fit)
    if header.absent and len(re.findall(rb"[\0-\x08]", data[:1000])) > 5:
        raise InputError(f"The file is {NOT_A_TABLE} If it is text, give --encoding.")
    accept_header(header, "line")
    above = sum(map(len, islice(io.BytesIO(data), header.line - 1)))
    text = _Text(data[above:], separator, header.line)
    try:
        return _read(text, header)
    except csv.Error as error:
        if separator == "\t":  # Databases write TSV without any quoting.
            with suppress(InputError):
                table = _read(replace(text, quotes=False), header)
                note("The file does not quote cells, so quotes are read as text.")
                return table
        raise InputError(
            f"A double quote in line {error} is not closed at the end of its cell, so "
            'rows would run together. Close it, and write a quote inside a cell as "".'
        ) from None


def _read(text: _Text, header: Header) -> FileTable:
    def first_rows(n_rows: int = 1000) -> list[list[str]]:
        return [cells for _, cells in islice(text.records(), 1, n_rows + 1)]

    # Python is slow to split rows, so a wide file is judged by fewer of them.
    head = first_rows(min(1000, max(20, 200_000 // len(header.cells))))
    width = len(head[0]) if head else 0
    if _has_row_names(text, header, head):
        header = replace(header, cells=["", *header.cells])
    elif not any(header.cells[width:]):  # A separator ends the header.
        header = replace(header, cells=header.cells[:width])

    def read(keys: list[int]) -> pl.DataFrame:
        if len(text.data) > _limits.CELLS:  # Each cell takes a byte.
            n_rows = text.data.count(b"\n") - text.data.count(b"\n\n") - 1
            limits.check_cells(n_rows, len(keys))
        plain = b'"' not in text.data or text.has_plain_quotes()
        if plain and width == len(header.cells):
            try:
                return _parse(text, head, keys)
            except pa.ArrowInvalid:  # A row does not fit the table, or else a block.
                deque(_check_rows(text, header), maxlen=0)
        rows = ([row[i] for i in keys] for row in _check_rows(text.unpadded(), header))
        return pl.DataFrame(rows, {f"c{i}": pl.String for i in keys}, orient="row")

    def line_of(row: int) -> int:
        return next(islice(text.records(), row + 1, None))[0]

    table = make_table(header, text.last_rows(), read, line_of, "line")
    return replace(table, separator=text.separator, first_rows=first_rows)


def _has_row_names(text: _Text, header: Header, head: list[list[str]]) -> bool:
    """Recognize R's write.table, whose header has no cell for the names of the rows."""
    return (
        all(len(cells) == len(header.cells) + 1 for cells in head)
        and any(filled(cells[-1:]) for cells in head)
        and len({cells[0] for cells in head}) == len(head)
        and (text.separator == "\t" or bool(re.match(rb'".*"\n"', text.data)))
    )


def _check_rows(text: _Text, header: Header) -> Iterator[list[str]]:
    """Yield the rows, all as wide as the header. A separator may end every row."""
    width, first, most = 0, 0, len(header.cells)
    for line, cells in islice(text.records(strict=True), 1, None):
        if not first:
            width, first = max(most, len(cells)), line
        if len(cells) != width or (width > most and filled(cells[most:])):
            problem, other = "does not fit the table", f"the header has {most}"
            remedy = "Put double quotes around a value that holds the separator."
            if len(cells) < most:
                problem, remedy = "is cut short", "Complete or delete it."
            elif len(cells) != width != most:
                other = f"line {first} has {width}"
            raise InputError(
                f"Line {line} {problem}: it has {count(len(cells), 'cell')}, starting "
                f"with {quoted(cells[0])}, and {other}. {remedy}"
            )
        yield cells


def _parse(text: _Text, head: list[list[str]], keys: list[int]) -> pl.DataFrame:
    """Have PyArrow read the columns at `keys`. `head` holds the first rows."""
    # As codes, a column of few values takes a sixteenth of the memory.
    columns = list(zip_longest(*head))
    codes: dict[int, dict[str, int]] = {
        i: {} for i in keys if len(set(columns[i])) <= len(head) / 4
    }
    coded = pa.dictionary(pa.int32(), pa.string())
    types = {f"c{i}": coded if i in codes else pa.string() for i in keys}
    names = [f"c{i}" for i in range(len(head[0]))]
    size = 4096 * max(len(names), 256)
    options = (
        ReadOptions(column_names=names, block_size=size),
        ParseOptions(delimiter=text.separator),
        ConvertOptions(column_types=types, include_columns=types, check_utf8=False),
        pa.system_memory_pool(),
    )
    blank_row = _blank_row(text.separator)
    parts: dict[int, list[pl.Series]] = {i: [] for i in keys}
    # Threads parse eight blocks at a time. The whole file would take far more memory.
    for block in islice(text.blocks(8 * size), 1, None):
        rows = blank_row.sub(b"\n", block) if blank_row.search(block) else block
        for batch in read_csv(_owned_by_arrow(rows), *options).to_batches():
            for i, cells in zip(keys, batch.columns, strict=True):
                part = _code(cells, codes[i]) if i in codes else pl.Series(cells)
                parts[i].append(part)
    for i, known in codes.items():
        texts = pl.Series(list(known), dtype=pl.Enum(list(known)))
        parts[i] = [texts.gather(part) for part in parts[i]]
    return pl.DataFrame({f"c{i}": pl.concat(parts[i]) for i in keys})


def _owned_by_arrow(data: bytes | memoryview) -> pa.BufferReader:
    """Copy bytes: a thread that frees Python's own at exit aborts the process."""
    copy = pa.allocate_buffer(len(data))
    pa.FixedSizeBufferWriter(copy).write(data)
    return pa.BufferReader(copy)


def _blank_row(separator: str) -> re.Pattern[bytes]:
    """Match a row of empty cells, with the line break before it."""
    space = "(?:" + "|".join(sorted(set(BLANKS) - {separator, "\n"})) + ")*"
    cell, mark = f'(?:"{space}"|{space})', re.escape(separator)
    # The look ahead is for speed: it rejects most rows by their first byte.
    return re.compile(rf'\n(?=[{BLANKS}"{mark}]){cell}(?:{mark}{cell})*(?m:$)'.encode())


def _code(cells: pa.DictionaryArray, known: dict[str, int]) -> pl.Series:
    """Return each cell's position among the `known` texts, which gain any new ones."""
    own = [known.setdefault(text, len(known)) for text in cells.dictionary.to_pylist()]
    rows = np.from_dlpack(cells.indices).view(np.int32)
    return pl.Series(np.array(own, np.min_scalar_type(len(known))).take(rows))


def to_utf8(data: bytes, encoding: str | None) -> bytes:
    """Decode a file, and return it as the parser takes it."""
    encoding = encoding or _detect_encoding(data)
    if encoding is None:
        return data
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Line {line} is not valid {encoding.replace('_', '-')} text. Correct that "
            "line, or name the file's real encoding with --encoding."
        ) from error


def _detect_encoding(data: bytes) -> str | None:
    """Name a file's encoding, or return None if it is valid UTF-8 as it stands."""
    # The first bytes show a byte order mark, and UTF-16 without one. charset-normalizer
    # takes that for Windows-1252 and the reverse, so it is not asked about it.
    if (marked := json.detect_encoding(data)) != "utf-8":
        return marked.removesuffix("-sig")
    if data.isascii():  # Most files are, and are spared a copy in memory.
        return None
    # Its scores are for prose. With a sample this small, validity alone decides.
    match = from_bytes(
        data,
        cp_isolation=["utf_8", "cp1252"],
        steps=1,
        chunk_size=1,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(
            "The file is not UTF-8 or Windows-1252 text. Name its encoding with "
            "--encoding, or save it as UTF-8."
        )
    if match.encoding == "utf_8":
        return None
    note(
        "The file is not UTF-8, so it is read as Windows-1252. If names look garbled, "
        "give --encoding."
    )
    return match.encoding
