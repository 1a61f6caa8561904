"""Open the files that the command line names, as one table.

A file's content picks its reader, whatever its extension. Several files are joined,
with a column for each folder named like ``sex=F``.
"""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from polars.exceptions import PanicException, PolarsError
from pyarrow import ArrowException

from sklearn_bop._cli import console, limits
from sklearn_bop._cli.console import InputError, listed
from sklearn_bop._cli.reading.parts import folder_values, refuse_copies
from sklearn_bop._cli.reading.table import (
    FileTable,
    ReadRequest,
    fold,
    settle_repeats,
)
from sklearn_bop._cli.reading.text import NOT_A_TABLE, read_delimited, to_utf8
from sklearn_bop._cli.reading.workbook import read_workbook

_ZIP = b"PK\3\4"
_BINARY = {b"PAR1": "Parquet", b"ARROW1": "Feather", _ZIP: "xlsx"}
_COMPRESSED: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    rb"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
}
_NOT_READ = {
    "an old .xls workbook, or one with a password": rb"\xd0\xcf\x11\xe0",
    "JSON": rb'(\xef\xbb\xbf)?\s*(\[?\s*\{\s*"|\[\s*\[)',
    "XML or HTML": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)",
    "a PDF": rb"%PDF",
    "an SQLite or DuckDB database": rb"(?s)SQLite format 3|.{8}DUCK.{1,4}\0\0",
    "in the ORC or Avro format": rb"ORC[\0-\x08\n\x11]|Obj\x01",
    "an Arrow stream or Feather version 1": rb"\xff{4}|FEA1\0",
    "in Stata's format": rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01",
    "in SPSS's format": rb"\$FL[23]",
    "in SAS's format": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "in R's own format": rb"(RD[XA]\d\n)?X\n\0\0",
    "a pickle, or in the HDF5 or NumPy format": rb"\x80[\x02-\x05]|\x89HDF|\x93NUMPY",
    "a tar, 7z or rar archive": rb"(?s).{257}ustar[\0 ]|7z\xbc\xaf|Rar!\x1a",
}


@contextmanager
def open_table(
    paths: Sequence[Path], in_parts: bool, request: ReadRequest
) -> Iterator[FileTable]:
    """Read the files. Some are read as they are used, so can fail inside the block."""
    with console.progress("Reading"):
        table = _join(paths, request) if in_parts else _read(paths[0], request)
    if table is None:
        raise InputError("The file has no header and no rows. Export it again.")
    if not table.n_rows:
        place = "columns" if table.on_disk else f"a header in {table.locate(-1)}"
        raise InputError(f"The file has {place}, but no rows.")
    with _errors_of(paths[0]):
        yield table


@contextmanager
def _errors_of(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot read {str(path)!r}: {reason}.") from error
    except (PolarsError, PanicException, ArrowException) as error:
        reason = str(error).partition("\n")[0]
        remedy = "Export it again."
        if "utf8" in reason:
            remedy = "Leave out columns of binary data, or save them as text."
        raise InputError(f"Cannot read {str(path)!r}: {reason}. {remedy}") from error


def _read(path: Path, request: ReadRequest) -> FileTable | None:
    with _errors_of(path):
        table = _read_file(path, request)
        return table and settle_repeats(table)


def _read_part(path: Path, request: ReadRequest) -> FileTable | None:
    """Read a part, with a column for each folder named like ``sex=F``."""
    values = folder_values(path)
    inside = [name for name in request.names if fold(name) not in map(fold, values)]
    optional = [*request.names, *request.optional]
    try:
        table = _read(path, replace(request, names=inside, optional=optional))
    except InputError as error:
        raise InputError(f"In {str(path)!r}: {error}") from error
    if table is None or not table.n_rows:
        return None
    frame, names = table.frame, dict(table.names)
    for i, (name, value) in enumerate(values.items()):
        if fold(name) not in map(fold, table.names.values()):
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
            frame = frame.with_columns(pl.lit(cell, pl.String).alias(f"p{i}"))
            names[f"p{i}"] = name
    return replace(table, frame=frame, names=names)


def _join(paths: Sequence[Path], request: ReadRequest) -> FileTable | None:
    parts: dict[Path, FileTable] = {}
    frames, n_loaded = [], 0
    for path in paths:
        if (part := _read_part(path, request)) is None:
            continue
        parts[path] = part
        first_path, first = next(iter(parts.items()))
        keys = {name: key for key, name in part.names.items()}
        odd = sorted(keys.keys() ^ first.names.values())
        if odd or part.separator != first.separator:
            raise InputError(
                f"{str(first_path)!r} and {str(path)!r} are not parts of one table: "
                f"they differ in {listed(odd) or 'format'}. Name the parts with a "
                "pattern, such as 'part-*.csv'."
            )
        n_loaded += 0 if part.on_disk else part.n_rows
        limits.check_cells(n_loaded, len(keys))
        as_in_first = [pl.col(keys[name]).alias(k) for k, name in first.names.items()]
        frames.append(part.frame.select(as_in_first).cast({pl.Enum: pl.String}))
    if not parts:
        return None
    refuse_copies(parts, request)
    console.note(f"Files with rows, read as one table: {listed(map(str, parts), 3)}.")

    def locate(row: int) -> str:
        for path, part in parts.items():
            if row < part.n_rows:
                return f"{part.locate(row)} of {str(path)!r}"
            row -= part.n_rows
        raise IndexError(row)

    frame = pl.concat(frames, how="vertical_relaxed")
    n_rows = sum(part.n_rows for part in parts.values())
    return replace(first, frame=frame, n_rows=n_rows, request=request, locate=locate)


def _read_file(path: Path, request: ReadRequest) -> FileTable | None:
    """Read a file, or return None if it holds nothing, not even a header."""
    with path.open("rb") as file:
        data = file.peek()
        on_disk = path.is_file() and data.startswith((b"PAR1", b"ARROW1"))
        if not on_disk:
            size = path.stat().st_size
            limits.check_bytes(size)
            data = file.read(size) if path.is_file() else _read_within_limit(file)
            data = _unpack(data)
    kind = next((_BINARY[start] for start in _BINARY if data.startswith(start)), "text")
    for name, start in _NOT_READ.items():
        if kind == "text" and re.match(start, data):
            raise InputError(f"The file is {name}, {NOT_A_TABLE}")
    for flag, its_kind in ("encoding", "text"), ("sheet", "xlsx"):
        if getattr(request, flag) is not None and kind != its_kind:
            raise InputError(f"--{flag} does not apply to {kind} files; remove it.")
    if kind == "text":
        data = to_utf8(data, request.encoding)
        return read_delimited(data, request)
    if kind == "xlsx":
        return read_workbook(data, request)
    # Imported late, since text files do without PyArrow's readers of Parquet.
    from sklearn_bop._cli.reading.columnar import read_columnar

    return read_columnar(path.absolute() if on_disk else data, kind, request)


def _unpack(data: bytes) -> bytes:
    try:
        for start, opener in _COMPRESSED.items():
            if re.match(start, data):
                return _read_within_limit(opener(io.BytesIO(data)))
        if not data.startswith(_ZIP):
            return data
        archive = zipfile.ZipFile(io.BytesIO(data))
        parts = map(str.lower, archive.namelist())
        if any(part.startswith(("xl/", "content.xml")) for part in parts):
            return data  # A workbook.
        # Folders and hidden files aside, such as those that macOS adds.
        names = [n for n in archive.namelist() if not re.search(r"(^|/)(\.|$)", n)]
        if len(names) != 1:
            raise InputError(
                f"The zip archive holds {len(names):,} files. Unpack it, and name the "
                "table or the folder of its parts."
            )
        return _read_within_limit(archive.open(names[0]))
    except zipfile.BadZipFile as error:
        raise OSError(f"not a readable xlsx or zip file ({error})") from error
    except (EOFError, RuntimeError, lzma.LZMAError, zlib.error) as error:
        raise OSError(error) from error


def _read_within_limit(file: Any) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(1 << 22):
        content.write(chunk)
        limits.check_bytes(content.tell())
    return content.getvalue()
