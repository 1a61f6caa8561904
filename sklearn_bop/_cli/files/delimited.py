"""Read CSV and TSV files.

PyArrow parses the rows. It swallows those after an unclosed quote and counts no lines,
so the standard library's reader finds the header, and the line of whatever is unusual.
"""

import csv
import io
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import polars as pl
import pyarrow as pa
import pyarrow.csv
from charset_normalizer import from_bytes

from sklearn_bop._cli.console import note, quoted
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.names import BLANKS
from sklearn_bop._cli.files.records import (
    Header,
    Record,
    accept_header,
    filled,
    find_header,
    make_table,
    not_blank,
)
from sklearn_bop._cli.files.table import Request, Table
from sklearn_bop._text import count

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_REMEDY = "Name the file's encoding with --encoding, or save it as UTF-8."


def to_utf8(data: bytes, encoding: str | None) -> bytes:
    """Decode a file, and return it as the parser takes it."""
    if encoding is None:
        # A table looks like noise beside prose, so only the bytes' validity may count.
        match = from_bytes(
            data,
            cp_isolation=_ENCODINGS,
            steps=1,
            chunk_size=2,
            threshold=float("inf"),
            preemptive_behaviour=False,
        ).best()
        if match is None:
            raise InputError(f"The file is not UTF-8 or Windows-1252 text. {_REMEDY}")
        if match.encoding == "cp1252":
            note(
                "The file is not UTF-8, so it is read as Windows-1252. If names look "
                "garbled, give --encoding."
            )
        data = data if match.encoding == "utf_8" else str(match).encode()
    else:
        try:
            data = data.decode(encoding).encode()
        except UnicodeError as error:
            line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(
                f"Line {line} is not valid {encoding} text. {_REMEDY}"
            ) from error
    data = data.removeprefix("\ufeff".encode())
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


class _QuoteError(InputError):
    def __init__(self, line: int) -> None:
        super().__init__(
            f"A double quote in line {line} is not closed at the end of its cell, so "
            'rows would run together. Close it, and write a quote inside a cell as "".'
        )


@dataclass(frozen=True)
class _Text:
    """Lines of UTF-8 that start at `first_line` of the file, and how to split them."""

    data: bytes
    separator: str
    first_line: int = 1
    quotes: bool = True

    def records(self, *, strict: bool = False) -> Iterator[Record]:
        """Yield the rows that are not blank, each with the line where it starts."""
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
                    raise _QuoteError(line)
                yield from not_blank([(line, cells)])
                line = end
        except csv.Error:
            raise _QuoteError(line) from None

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Tell two stray quotes around whole rows from a cell with line breaks."""
        lines = filter(None, self.separator.join(cells).split("\n"))
        counts = [line.count(self.separator) for line in lines]
        return len(counts) > 1 and set(counts) == {len(cells) - 1}

    def starting_at(self, line: int) -> "_Text":
        """Drop the lines above `line`."""
        above = islice(io.BytesIO(self.data), line - self.first_line)
        return replace(self, data=self.data[sum(map(len, above)) :], first_line=line)

    def last_rows(self) -> list[list[str]]:
        """Split the last three rows, where a summary would be."""
        end = self.data[-(1 << 16) :].decode(errors="ignore").rstrip().split("\n")[-10:]
        rows = replace(self, data="\n".join(end).encode()).records()
        return [cells for _, cells in rows][-3:]

    def tidied(self) -> tuple["_Text", bool]:
        """Empty the blank rows, and drop the spaces around quoted cells.

        Also tell whether each line is then known to be one row.
        """
        ends = re.escape(self.separator) + r"\n"
        space = "|".join(re.escape(c) for c in BLANKS + self.separator if c != "\n")
        blank = rf'(?:{space}|"(?:{space})*")*$' if self.quotes else rf"(?:{space})*$"
        end = len(self.data) - self.data.endswith(b"\n")
        usual = not re.compile(rf"(?m)\n{blank}".encode()).search(self.data, 0, end)
        if usual and self.quotes and b'"' in self.data:
            cell = rf'(?:"(?:[^"\n]|"")*"| *(?:[^" {ends}][^{ends}]*)?)'
            whole = pl.Series([self.data]).cast(pl.String)
            usual = whole.str.contains(rf"\A{cell}(?:[{ends}]{cell})*\z").item()
        if usual:
            return self, True
        quoted_cell = r'"[^"]*(?:""[^"]*)*"' if self.quotes else "(?!)"
        unusual = rf"(?m)^{blank}|(?<![^{ends}]) *({quoted_cell}) *(?![^{ends}])"
        return replace(self, data=re.sub(unusual.encode(), rb"\1", self.data)), False


def read_delimited(data: bytes, request: Request) -> Table | None:
    """Read UTF-8 with whichever separator reveals the requested columns."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        texts = [_Text(data, separator) for separator in ",;\t|"]
        found = [(text, find_header(text.records(), request)) for text in texts]
        headers = [(text, header) for text, header in found if header]
        if len(headers) < len(texts):
            return None
        text, header = max(headers, key=lambda each: each[1].fit)
        if header.absent and len(re.findall(rb"[\0-\x08]", data[:1000])) > 5:
            raise InputError(
                "The file is not a table that the command reads. Save it as CSV, TSV, "
                "Parquet, Feather or xlsx. If it is UTF-16 text without a byte-order "
                "mark, give --encoding utf-16-le or utf-16-be."
            )
        accept_header(header, request, "line")
        text = text.starting_at(header.line)
        try:
            return _read(text, header, request)
        except _QuoteError:
            if text.separator == "\t":  # Databases write TSV without any quoting.
                with suppress(InputError):
                    table = _read(replace(text, quotes=False), header, request)
                    note("The file does not quote cells, so quotes are read as text.")
                    return table
            raise
    finally:
        csv.field_size_limit(limit)


def _read(text: _Text, header: Header, request: Request) -> Table:
    text, row_per_line = text.tidied()
    head = list(islice(text.records(), 1, 1001))
    if _has_row_names(text, header, head):
        header = replace(header, cells=["", *header.cells])
    named = max(i for i, name in enumerate(header.cells, 1) if name)
    # A separator may end the header, or every row.
    width = max(named, len(head[0][1])) if head else named
    header_width = len(header.cells)
    header = replace(header, cells=header.cells[:width])
    spare = [f"c{i}" for i in range(header_width, width)]

    def checked_lines() -> Sequence[int]:
        lines = array("q")
        for line, cells in islice(text.records(strict=True), 1, None):
            if len(cells) != width or (spare and filled(cells[header_width:])):
                raise _misfit(line, cells, named, header_width, head[0])
            lines.append(line)
        return lines

    def read(keys: list[str]) -> pl.DataFrame:
        parse = partial(_parse, text, head, width, keys + spare)
        try:
            frame = parse(block=4096 * max(width, 256))
        except pa.ArrowInvalid:  # A row does not fit the table, or else the block.
            checked_lines()
            frame = parse(block=len(text.data))
        if any(filled(frame[key].unique()) for key in spare):
            checked_lines()
        return frame

    end = header.line + text.data.count(b"\n") - text.data.endswith(b"\n")
    lines = range(header.line + 1, end + 1) if row_per_line else checked_lines()
    table = make_table(header, lines, text.last_rows(), read, request, "line")
    return replace(table, separator=text.separator)


def _has_row_names(text: _Text, header: Header, head: list[Record]) -> bool:
    """Recognize R's write.table, whose header has no cell for the names of the rows."""
    return (
        bool(head)
        and all(len(cells) == len(header.cells) + 1 for _, cells in head)
        and any(filled(cells[-1:]) for _, cells in head)
        and len({cells[0] for _, cells in head}) == len(head)
        and (text.separator == "\t" or bool(re.match(rb'".*"\n"', text.data)))
    )


def _parse(
    text: _Text, head: list[Record], width: int, keys: list[str], block: int
) -> pl.DataFrame:
    if not head:
        return pl.DataFrame(schema=dict.fromkeys(keys, pl.String))
    start = sum(map(len, islice(io.BytesIO(text.data), head[0][0] - text.first_line)))
    # As codes, a column of few values takes a sixteenth of the memory.
    sample = {
        f"c{i}": c for i, c in enumerate(zip(*(r for _, r in head), strict=False))
    }
    coded = {key for key in keys if len(set(sample.get(key, ()))) * 4 <= len(head)}
    codes = pa.dictionary(pa.int32(), pa.string())
    batches = pyarrow.csv.open_csv(
        pa.BufferReader(pa.py_buffer(text.data).slice(start)),
        pyarrow.csv.ReadOptions(
            column_names=[f"c{i}" for i in range(width)], block_size=block
        ),
        pyarrow.csv.ParseOptions(
            delimiter=text.separator,
            quote_char=text.quotes and '"',
            newlines_in_values=True,
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=keys,
            column_types={key: codes if key in coded else pa.string() for key in keys},
        ),
        memory_pool=pa.system_memory_pool(),
    )
    texts: dict[str, list[pl.Series]] = {key: [] for key in keys}
    rows: dict[str, list[pl.Series]] = {key: [] for key in coded}
    for batch in batches:
        for key, cells in zip(keys, batch.columns, strict=True):
            texts[key].append(pl.Series(cells.dictionary if key in coded else cells))
            if key in coded:
                rows[key].append(pl.Series(cells.indices).shrink_dtype())
    for key in coded:
        kind = pl.Enum(pl.concat(texts[key]).unique().sort())
        pairs = zip(texts[key], rows.pop(key), strict=True)
        texts[key] = [values.cast(kind).gather(each) for values, each in pairs]
    return pl.DataFrame({key: pl.concat(texts[key]) for key in keys})


def _misfit(
    line: int, cells: list[str], named: int, width: int, first: Record
) -> InputError:
    problem, other = "does not fit the table", f"the header has {width}"
    remedy = "Put double quotes around a value that holds the separator."
    if len(cells) < named:
        problem, other = "is cut short", f"the header has {named}"
        remedy = "Complete or delete it."
    elif len(cells) != len(first[1]) != width:
        other = f"line {first[0]} has {len(first[1])}"
    return InputError(
        f"Line {line} {problem}: it has {count(len(cells), 'cell')}, starting with "
        f"{quoted(cells[0])}, and {other}. {remedy}"
    )
