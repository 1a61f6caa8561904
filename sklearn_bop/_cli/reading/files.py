"""Open the files that the command line names, as one table.

A file's content picks its reader, whatever its extension. Text and workbooks have
modules of their own; Parquet and Feather are read here.
"""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
from polars.exceptions import PanicException, PolarsError
from pyarrow import ArrowException

from sklearn_bop._cli import console, limits
from sklearn_bop._cli.console import InputError, listed
from sklearn_bop._cli.reading.table import (
    FileTable,
    ReadRequest,
    clean,
    fold,
    is_among,
    is_needed,
    settle_repeats,
)
from sklearn_bop._cli.reading.text import NOT_A_TABLE, read_delimited, to_utf8
from sklearn_bop._cli.reading.workbook import read_workbook

_WITH_A_LOG = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}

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


def find_files(names: Sequence[str]) -> list[Path]:
    """Expand folders and patterns, and take each file once."""
    files: dict[str, Path] = {}
    for name in names:
        matches = [name]
        if not os.path.lexists(name):
            found = glob.glob(name, recursive=True)
            matches = [m for m in sorted(found) if _is_part(Path(m).name)] or matches
        paths = [path for match in matches for path in _files_in(Path(match))]
        if not paths:
            raise InputError(f"Cannot read {name!r}: the folder holds no tables.")
        files |= {os.path.realpath(path): path for path in paths}
    return list(files.values())


def _is_part(name: str) -> bool:
    """Leave out what writers put beside the parts, such as _SUCCESS and checksums."""
    return "=" in name or not name.startswith((".", "_", "~$"))


def _files_in(path: Path) -> list[Path]:
    if not os.path.isdir(path):
        return [path]
    try:
        names = sorted(os.listdir(path))
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    if logs := _WITH_A_LOG.keys() & names:
        raise InputError(
            f"{str(path)!r} is a {_WITH_A_LOG[min(logs)]} table, whose files include "
            "deleted rows. Export it as Parquet."
        )
    return [file for name in filter(_is_part, names) for file in _files_in(path / name)]


@contextmanager
def open_table(
    paths: Sequence[Path], in_parts: bool, ask: ReadRequest
) -> Iterator[FileTable]:
    """Read the files. Some are read as they are used, so can fail inside the block."""
    with console.progress("Reading"):
        table = _join(paths, ask) if in_parts else _read(paths[0], ask)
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
        reason, remedy = str(error).partition("\n")[0], "Export it again."
        if "utf8" in reason:
            remedy = "Leave out columns of binary data, or save them as text."
        raise InputError(f"Cannot read {str(path)!r}: {reason}. {remedy}") from error


def _read(path: Path, request: ReadRequest) -> FileTable | None:
    with _errors_of(path):
        table = _read_file(path, request)
        return table and settle_repeats(table)


def _read_part(path: Path, request: ReadRequest) -> FileTable | None:
    """Read a part, with a column for each folder named like ``sex=F``."""
    folders = (name.split("=", 1) for name in path.parent.parts if "=" in name)
    values = {unquote(name): unquote(value) for name, value in folders}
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
        same = (pl.col(keys[name]).alias(key) for key, name in first.names.items())
        frames.append(part.frame.select(same).cast({pl.Enum: pl.String}))
    if not parts:
        return None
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
            limits.check_bytes(size := path.stat().st_size)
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
    return _scan_columnar(path.absolute() if on_disk else data, kind, request)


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


def _scan_columnar(source: Path | bytes, kind: str, request: ReadRequest) -> FileTable:
    """Describe the file as a lazy table, with each column in its own type."""
    schema, read = _open_columnar(source, kind)
    limits.check_width(len(schema))
    if with_pandas := any(map(_needs_pandas, schema)):
        # PyArrow knows pandas' types only in files that it opens after this import.
        import_module("pandas.core.arrays.arrow.extension_types")
        schema, read = _open_columnar(source, kind)
    if kind == "Parquet" and not with_pandas:
        frame = pl.scan_parquet(source, glob=False)
    else:
        needed = [name for name in schema.names if is_needed(name, request)]
        limits.check_cells(read(columns=schema.names[:1]).num_rows, len(needed))
        table = read(columns=needed)
        loaded = {name: _from_arrow(table, name, request) for name in needed}
        frame = pl.LazyFrame(dict.fromkeys(schema.names) | loaded)
    types = frame.collect_schema()
    # Renamed first, because Polars reads a name like "^a$" or "*" as a pattern.
    keys = {name: f"c{i}" for i, name in enumerate(types)}
    frame = frame.rename(keys).select(
        _plain(pl.col(keys[name]), dtype) for name, dtype in types.items()
    )
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    return FileTable(
        frame,
        {keys[name]: clean(name) or f"column {i}" for i, name in enumerate(types, 1)},
        frame.select(pl.len()).collect().item(),
        request,
        lambda row: f"row {row + 1}",
        on_disk=True,
        index=frozenset(clean(name) for name in index if isinstance(name, str)),
    )


def _open_columnar(
    source: Path | bytes, kind: str
) -> tuple[pa.Schema, Callable[..., pa.Table]]:
    """Return the file's schema, and a function that reads some of its columns."""
    from pyarrow import feather, parquet

    file = pa.BufferReader(source) if isinstance(source, bytes) else str(source)
    try:
        if kind == "Parquet":
            reader = parquet.ParquetFile(file)
            return reader.schema_arrow, reader.read
        return pa.ipc.open_file(file).schema, partial(feather.read_table, file)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"Cannot read the file as {kind}: {error} Export it again."
        ) from error


def _needs_pandas(field: pa.Field) -> bool:
    """Tell intervals, periods and offsets such as +05:30, which Polars cannot name."""
    zone = getattr(field.type, "tz", None) or ""
    return "pandas." in f"{field.type}{field.metadata}" or zone[-3:] in (":30", ":45")


def _from_arrow(table: pa.Table, name: str, request: ReadRequest) -> pl.Series:
    if not _needs_pandas(table.field(name)):
        cells = table[name]
        # Polars refuses the code that pandas writes for a missing category.
        coded = pa.types.is_dictionary(cells.type)
        return pl.Series(cells.cast(cells.type.value_type) if coded else cells)
    cells = table[name].to_pandas()
    if cells.dtype.name.startswith("period") and not is_among(name, request.names):
        return pl.Series(cells.array.asi8).set(pl.Series(cells.isna().values), None)
    codes, values = cells.factorize()
    texts = [str(value) for value in values]
    return pl.Series([*texts, None], dtype=pl.String).gather(codes)


def _plain(cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float():
        return cells.fill_nan(None)
    if dtype.is_numeric() or dtype.is_temporal() or dtype.is_nested():
        return cells
    return cells if dtype == pl.Boolean else cells.cast(pl.String)
