"""Open a Parquet file, leaving its rows on disk if Polars can read them, or Feather."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import polars as pl
import pyarrow as pa

from sklearn_bop._cli import limits
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.names import clean, is_among, is_needed
from sklearn_bop._cli.files.table import Request, Table


def scan_columnar(source: Path | bytes, kind: str, request: Request) -> Table:
    """Describe the file as a lazy table, with each column in its own type."""
    schema, read = _open(source, kind)
    limits.check_width(len(schema))
    if with_pandas := any(map(_needs_pandas, schema)):
        # PyArrow knows pandas' types only in files that it opens after this import.
        import_module("pandas.core.arrays.arrow.extension_types")
        schema, read = _open(source, kind)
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
    return Table(
        frame,
        {keys[name]: clean(name) or f"column {i}" for i, name in enumerate(types, 1)},
        frame.select(pl.len()).collect().item(),
        request,
        lambda row: f"row {row + 1}",
        on_disk=True,
        index=frozenset(clean(name) for name in index if isinstance(name, str)),
    )


def _open(source: Path | bytes, kind: str) -> tuple[pa.Schema, Callable[..., pa.Table]]:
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


def _from_arrow(table: pa.Table, name: str, request: Request) -> pl.Series:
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
