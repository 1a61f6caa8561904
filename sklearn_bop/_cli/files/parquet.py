"""Open a Parquet file without reading its rows."""

from pathlib import Path

import polars as pl

from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.names import check_width, clean
from sklearn_bop._cli.files.table import Request, Table


def scan_parquet(source: Path | bytes, request: Request) -> Table:
    """Describe the file as a lazy table of text, numbers and booleans."""
    frame = pl.scan_parquet(source, glob=False)
    schema = frame.collect_schema()
    check_width(len(schema))
    n_rows = frame.select(pl.len()).collect().item()
    if not n_rows:
        raise InputError("The file has columns, but no rows.")
    # Renamed first, because Polars reads a name like "^a$" or "*" as a pattern.
    keys = {name: f"c{i}" for i, name in enumerate(schema)}
    frame = frame.rename(keys).select(
        _simple(pl.col(keys[name]), dtype) for name, dtype in schema.items()
    )
    names = {keys[n]: clean(n) or f"column {i}" for i, n in enumerate(schema, 1)}
    return Table(frame, names, n_rows, request)


def _simple(cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_decimal():
        return cells.cast(pl.Float64)
    if dtype.is_float():
        return cells.fill_nan(None)
    if dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if dtype.is_integer() or dtype.is_nested() or dtype in (pl.Boolean, pl.String):
        return cells
    return cells.cast(pl.String)
