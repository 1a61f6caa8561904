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
from itertools import islice

import polars as pl
import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv

from sklearn_bop._cli.console import note, quoted
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files import records
from sklearn_bop._cli.files.names import BLANKS
from sklearn_bop._cli.files.records import Header, Record, filled
from sklearn_bop._cli.files.table import Request, Table
from sklearn_bop._text import count

NOT_A_TABLE = (
    "not a table that the command reads. Save it as CSV, TSV, Parquet, Feather or xlsx."
)
# By preference. The library ranks those that tie, and so picks the byte order.
_RANKS = {"utf_8": 0, "cp1252": 1, "utf_32": 2, "utf_16": 2}
_RANKS |= {"utf_16_le": 3, "utf_16_be": 3}
_SPACES = BLANKS.replace("\n", "")
_REMEDY = "Name the file's encoding with --encoding, or save it as UTF-8."


def to_utf8(data: bytes, encoding: str | None) -> bytes:
    """Decode a file, and return it as the parser takes it."""
    if encoding is None:
        # Beside prose a table is noise, so the threshold is lax. It only rules out
        # UTF-16 read byte by byte, whose samples score 4.
        matches = from_bytes(
            data,
            steps=min(32, len(data) // 9 or 1),
            chunk_size=8,
            threshold=3.5,
            cp_isolation=list(_RANKS),
            preemptive_behaviour=False,
        )
        match = min(matches, key=lambda each: _RANKS[each.encoding], default=None)
        # Nearly any bytes are valid UTF-16, but only a table's make lines.
        if match is None or (
            match.encoding.startswith("utf_16_") and not re.search("[\r\n]", str(match))
        ):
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
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.removeprefix("\ufeff".encode())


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

    def offset(self, line: int) -> int:
        """Count the bytes above a line."""
        return sum(map(len, islice(io.BytesIO(self.data), line - self.first_line)))

    def is_tidy(self) -> bool:
        """Tell that each line is one row, with no space around a quoted cell."""
        blank = re.compile(rf'\n[{_SPACES}"{self.separator}]*+(?m:$)'.encode())
        if blank.search(self.data, 0, len(self.data) - self.data.endswith(b"\n")):
            return False
        if not (self.quotes and b'"' in self.data):
            return True
        ends = re.escape(self.separator) + r"\n"
        cell = rf'(?:"(?:[^"\n]|"")*"| *(?:[^" {ends}][^{ends}]*)?)'
        whole = pl.Series([self.data]).cast(pl.String)
        return whole.str.contains(rf"\A{cell}(?:[{ends}]{cell})*\z").all()

    def tidied(self) -> "_Text":
        """Empty the blank rows, and drop the spaces around quoted cells."""
        ends = re.escape(self.separator) + r"\n"
        space = "|".join(map(re.escape, _SPACES + self.separator))
        blank = rf'(?:{space}|"(?:{space})*")*$' if self.quotes else rf"(?:{space})*$"
        quoted_cell = r'"[^"]*(?:""[^"]*)*"' if self.quotes else "(?!)"
        unusual = rf"(?m)^{blank}|(?<![^{ends}]) *({quoted_cell}) *(?![^{ends}])"
        return replace(self, data=re.sub(unusual.encode(), rb"\1", self.data))


def read_delimited(data: bytes, request: Request) -> Table | None:
    """Read UTF-8 with whichever separator reveals the requested columns."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        texts = [_Text(data, separator) for separator in ",;\t|"]
        found = [(text, records.find_header(text.records(), request)) for text in texts]
        headers = [(text, header) for text, header in found if header]
        if len(headers) < len(texts):
            return None
        text, header = max(headers, key=lambda each: each[1].fit)
        if header.absent and len(re.findall(rb"[\0-\x08]", data[:1000])) > 5:
            raise InputError(f"The file is {NOT_A_TABLE}")
        records.accept_header(header, "line")
        text = _Text(data[text.offset(header.line) :], text.separator, header.line)
        return _read(text, header)
    except csv.Error as error:
        if text.separator == "\t":  # Databases write TSV without any quoting.
            with suppress(InputError):
                table = _read(replace(text, quotes=False), header)
                note("The file does not quote cells, so quotes are read as text.")
                return table
        raise InputError(
            f"A double quote in line {error} is not closed at the end of its cell, so "
            'rows would run together. Close it, and write a quote inside a cell as "".'
        ) from None
    finally:
        csv.field_size_limit(limit)


def _read(text: _Text, header: Header) -> Table:
    if not (tidy := text.is_tidy()):
        text = text.tidied()
    head = list(islice(text.records(), 1, 1001))
    if _has_row_names(text, header, head):
        header = replace(header, cells=["", *header.cells])
    end = header.line + text.data.count(b"\n") - text.data.endswith(b"\n")
    lines: Sequence[int] = range(header.line + 1, end + 1)
    if not (tidy and head and len(head[0][1]) == len(header.cells)):
        lines = _check_rows(text, header)
        header = replace(
            header, cells=header.cells[: len(head[0][1]) if head else None]
        )

    def read(keys: list[str]) -> pl.DataFrame:
        try:
            return _parse(text, head, keys, block=4096 * max(len(header.cells), 256))
        except pa.ArrowInvalid:  # A row does not fit the table, or else the block.
            _check_rows(text, header)
            return _parse(text, head, keys, block=len(text.data))

    tail = text.data[-(1 << 16) :].decode(errors="ignore").rstrip().split("\n")[-10:]
    last = [c for _, c in replace(text, data="\n".join(tail).encode()).records()][-3:]
    table = records.make_table(header, lines, last, read, "line")
    return replace(table, separator=text.separator)


def _has_row_names(text: _Text, header: Header, head: list[Record]) -> bool:
    """Recognize R's write.table, whose header has no cell for the names of the rows."""
    return (
        all(len(cells) == len(header.cells) + 1 for _, cells in head)
        and any(filled(cells[-1:]) for _, cells in head)
        and len({cells[0] for _, cells in head}) == len(head)
        and (text.separator == "\t" or bool(re.match(rb'".*"\n"', text.data)))
    )


def _check_rows(text: _Text, header: Header) -> Sequence[int]:
    """Find each row's line. A separator may end the header, or every row."""
    named = max(i for i, name in enumerate(header.cells, 1) if name)
    lines, width, most = array("q"), 0, len(header.cells)
    for line, cells in islice(text.records(strict=True), 1, None):
        width = width or max(named, len(cells))
        if len(cells) != width or (width > most and filled(cells[most:])):
            problem, other = "does not fit the table", f"the header has {most}"
            remedy = "Put double quotes around a value that holds the separator."
            if len(cells) < named:
                problem, other = "is cut short", f"the header has {named}"
                remedy = "Complete or delete it."
            elif len(cells) != width != most:
                other = f"line {lines[0]} has {width}"
            raise InputError(
                f"Line {line} {problem}: it has {count(len(cells), 'cell')}, starting "
                f"with {quoted(cells[0])}, and {other}. {remedy}"
            )
        lines.append(line)
    return lines


def _parse(
    text: _Text, head: list[Record], keys: list[str], block: int
) -> pl.DataFrame:
    if not head:
        return pl.DataFrame(schema=dict.fromkeys(keys, pl.String))
    columns = zip(*(cells for _, cells in head), strict=False)
    few = {f"c{i}": len(set(cells)) * 4 <= len(head) for i, cells in enumerate(columns)}
    names = [f"c{i}" for i in range(len(head[0][1]))]
    # As codes, a column of few values takes a sixteenth of the memory.
    codes = pa.dictionary(pa.int32(), pa.string())
    types = {key: codes if few.get(key) else pa.string() for key in keys}
    batches = open_csv(
        pa.BufferReader(pa.py_buffer(text.data).slice(text.offset(head[0][0]))),
        ReadOptions(column_names=names, block_size=block),
        ParseOptions(
            delimiter=text.separator,
            quote_char=text.quotes and '"',
            newlines_in_values=b'"' in text.data,
        ),
        ConvertOptions(column_types=types, include_columns=keys, check_utf8=False),
        memory_pool=pa.system_memory_pool(),
    )
    texts: dict[str, list[pl.Series]] = {key: [] for key in keys}
    rows: dict[str, list[pl.Series]] = {key: [] for key in keys if few.get(key)}
    for batch in batches:
        for key, cells in zip(keys, batch.columns, strict=True):
            texts[key].append(pl.Series(cells.dictionary if key in rows else cells))
            if key in rows:
                rows[key].append(pl.Series(cells.indices).shrink_dtype())
    for key in list(rows):
        kind = pl.Enum(pl.concat(texts[key]).unique().sort())
        pairs = zip(texts[key], rows.pop(key), strict=True)
        texts[key] = [values.cast(kind).gather(each) for values, each in pairs]
    return pl.DataFrame({key: pl.concat(texts[key]) for key in keys})
