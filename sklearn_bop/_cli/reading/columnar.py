"""Read Parquet and Feather files.

Polars scans a Parquet file, so that its rows stay on disk. It cannot open one that has
a column of a type that it lacks, so PyArrow loads the needed columns of such a file,
and of any Feather file.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import polars as pl
import pyarrow as pa
from polars.exceptions import PanicException, PolarsError
from pyarrow import feather, parquet

from sklearn_bop._cli import limits
from sklearn_bop._cli.console import InputError
from sklearn_bop._cli.reading.table import (
    UNREADABLE,
    FileTable,
    ReadRequest,
    clean,
    is_among,
    is_needed,
)

# Types, as PyArrow prints them, on which Polars panics or which it leaves opaque.
_NOT_SCANNED = re.compile(
    r"list_view<|decimal256|extension<(?!arrow\.uuid)|tz=[-+]..:[^0]"
)


@dataclass(frozen=True)
class _File:
    """A file's schema, and a function that reads some of its columns."""

    schema: pa.Schema
    read: Callable[..., pa.Table]
    intervals: frozenset[str]
    """The columns of SQL intervals, which PyArrow takes for bytes."""


def read_columnar(source: Path | bytes, kind: str, request: ReadRequest) -> FileTable:
    """Describe the file as a lazy table, with each column in its own type."""
    file = _open(source, kind)
    limits.check_width(len(file.schema))
    if any(map(_is_from_pandas, file.schema)):
        # PyArrow knows pandas' types only in files that it opens after this import.
        import_module("pandas.core.arrays.arrow.extension_types")
        file = _open(source, kind)
    frame = _scan(source, file) if kind == "Parquet" else None
    if frame is None:
        frame = _load(file, request)

    types = frame.collect_schema()
    # Renamed first, because Polars reads a name like "^a$" or "*" as a pattern.
    keys = {name: f"c{i}" for i, name in enumerate(types)}
    frame = frame.rename(keys)
    columns = []
    for name, key in keys.items():
        if types[name] == pl.Binary and is_needed(name, request):
            is_uuid = isinstance(file.schema.field(name).type, pa.UuidType)
            columns.append(_bytes_as_text(frame, key, is_uuid))
        else:
            columns.append(_plain(key, types[name]))
    frame = frame.with_columns(columns)
    index = (file.schema.pandas_metadata or {}).get("index_columns", ())
    return FileTable(
        frame,
        {keys[name]: clean(name) or f"column {i}" for i, name in enumerate(types, 1)},
        frame.select(pl.len()).collect().item(),
        request,
        lambda row: f"row {row + 1}",
        on_disk=True,
        index=frozenset(clean(name) for name in index if isinstance(name, str)),
    )


def _open(source: Path | bytes, kind: str) -> _File:
    file = pa.BufferReader(source) if isinstance(source, bytes) else str(source)
    try:
        if kind == "Feather":
            schema = pa.ipc.open_file(file).schema
            return _File(schema, partial(feather.read_table, file), frozenset())
        reader = parquet.ParquetFile(file)
        intervals = (c.path for c in reader.schema if c.converted_type == "INTERVAL")
        return _File(reader.schema_arrow, reader.read, frozenset(intervals))
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"Cannot read the file as {kind}: {error} Export it again."
        ) from error


def _is_from_pandas(field: pa.Field) -> bool:
    """Recognize pandas' own types, which are its intervals and periods."""
    return "pandas." in f"{field.type}{field.metadata}"


def _scan(source: Path | bytes, file: _File) -> pl.LazyFrame | None:
    """Scan a Parquet file, or return None if Polars cannot."""
    # A panic can be caught, but it prints a trace, so the known causes come first.
    if file.intervals or any(_NOT_SCANNED.search(str(f.type)) for f in file.schema):
        return None
    frame = pl.scan_parquet(source, glob=False)
    try:
        frame.collect_schema()
    except (PolarsError, PanicException):
        return None
    return frame


def _load(file: _File, request: ReadRequest) -> pl.LazyFrame:
    """Load the needed columns, and leave the others empty."""
    names = file.schema.names
    needed = [name for name in names if is_needed(name, request)]
    limits.check_cells(file.read(columns=names[:1]).num_rows, len(needed))
    table = file.read(columns=needed)
    columns: dict[str, pl.Series | None] = dict.fromkeys(names)
    for name in needed:
        cells = None
        if name not in file.intervals:
            cells = _from_arrow(table[name], is_among(name, request.names))
        if cells is None:
            cells = pl.repeat(None, table.num_rows, dtype=UNREADABLE, eager=True)
        columns[name] = cells
    return pl.LazyFrame(columns)


def _from_arrow(cells: pa.ChunkedArray, is_named: bool) -> pl.Series | None:
    """Convert a column, or return None if its cells are not single values."""
    kind = cells.type
    zone = getattr(kind, "tz", None) or ""
    if "pandas." in str(kind) or re.fullmatch(r"[-+]..:[^0].", zone):
        return _through_pandas(cells, is_named)
    if isinstance(kind, pa.Bool8Type):
        return pl.Series(cells.cast(kind.storage_type)) != 0
    if isinstance(kind, pa.BaseExtensionType):
        return _from_arrow(cells.cast(kind.storage_type), is_named)
    if pa.types.is_dictionary(kind):
        # Polars refuses the code that pandas writes for a missing category.
        return _from_arrow(cells.cast(kind.value_type), is_named)
    if pa.types.is_decimal256(kind):
        return pl.Series(cells.cast(pa.string()))
    if pa.types.is_nested(kind):
        return None
    try:
        return pl.Series(cells)
    except (PolarsError, PanicException):
        return None


def _through_pandas(cells: pa.ChunkedArray, is_named: bool) -> pl.Series:
    """Name intervals, periods and times at offsets such as +05:30 as pandas does."""
    column = cells.to_pandas()
    if column.dtype.name.startswith("period") and not is_named:  # It is a feature.
        return pl.Series(column.array.asi8).set(pl.Series(column.isna().values), None)
    codes, values = column.factorize()
    texts = [str(value) for value in values]
    return pl.Series([*texts, None], dtype=pl.String).gather(codes)


def _bytes_as_text(frame: pl.LazyFrame, key: str, is_uuid: bool) -> pl.Expr:
    """Read bytes as the text that old writers store in them, or else in hexadecimal."""
    digits = pl.col(key).bin.encode("hex")
    if is_uuid:
        return digits.str.replace("^(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    try:
        frame.select(key).drop_nulls().head(1000).cast(pl.String).collect()
    except PolarsError:
        return digits
    return pl.col(key).cast(pl.String)


def _plain(key: str, dtype: pl.DataType) -> pl.Expr:
    """Give a column one of the few types that the rest of the command handles."""
    cells = pl.col(key)
    if dtype.is_nested() or dtype == pl.Binary:
        return pl.lit(None, UNREADABLE).alias(key)
    if dtype.is_float():
        return cells.fill_nan(None)
    if dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean:
        return cells
    return cells.cast(pl.String)
