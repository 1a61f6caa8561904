"""Read a file, or a folder or glob of parts, as one table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl
from polars.exceptions import PanicException, PolarsError
from pyarrow import ArrowException

from sklearn_bop._cli import console, limits
from sklearn_bop._cli.console import listed
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.names import fold, settle_repeats
from sklearn_bop._cli.files.source import read_file
from sklearn_bop._cli.files.table import Request, Table


@contextmanager
def open_table(paths: Sequence[Path], in_parts: bool, ask: Request) -> Iterator[Table]:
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


def _read(path: Path, request: Request) -> Table | None:
    with _errors_of(path):
        table = read_file(path, request)
        return table and settle_repeats(table)


def _read_part(path: Path, request: Request) -> Table | None:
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


def _join(paths: Sequence[Path], request: Request) -> Table | None:
    parts: dict[Path, Table] = {}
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
