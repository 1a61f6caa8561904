"""Open a file, and pick its reader by its content rather than its extension."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from sklearn_bop._cli import console, limits
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.delimited import read_delimited
from sklearn_bop._cli.files.names import settle_repeats
from sklearn_bop._cli.files.parquet import scan_parquet
from sklearn_bop._cli.files.table import Request, Table
from sklearn_bop._cli.files.workbook import read_workbook

_PARQUET, _ZIP, _GZIP, _OLD_OFFICE = (
    b"PAR1",
    b"PK\3\4",
    b"\x1f\x8b",
    b"\xd0\xcf\x11\xe0",
)


@contextmanager
def open_table(name: str, request: Request) -> Iterator[Table]:
    """Read a file. Parquet is read as it is used, so it can fail inside the block."""
    path = Path(name).absolute()
    try:
        with console.progress("Reading the file"):
            source = _load(path)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot read {name!r}: {reason}. Name one CSV, TSV, Parquet or xlsx file."
        ) from error
    if isinstance(source, bytes) and not source.startswith(_PARQUET):
        with console.progress("Reading the rows"):
            table = _read(source, request)
        del source
        yield settle_repeats(table)
        return
    _refuse_flags("Parquet", encoding=request.encoding, sheet=request.sheet)
    try:
        yield settle_repeats(scan_parquet(source, request))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        remedy = "Export it again."
        if "utf8" in reason:
            remedy = "Leave out columns of binary data, or save them as text."
        raise InputError(
            f"Cannot read {name!r} as Parquet: {reason}. {remedy}"
        ) from error


def _load(path: Path) -> Path | bytes:
    """Return the path of a Parquet file, or the content of any other."""
    with path.open("rb") as file:
        if path.is_file():
            if file.read(4) == _PARQUET:
                return path
            _check_size(path.stat().st_size)
            file.seek(0)
        data = _read_within_limit(file)
    if data.startswith(_GZIP):
        return _read_within_limit(gzip.GzipFile(fileobj=io.BytesIO(data)))
    return data


def _read_within_limit(file: io.BufferedIOBase) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(1 << 24):
        content.write(chunk)
        _check_size(content.tell())
    return content.getvalue()


def _check_size(size: int) -> None:
    if size > limits.TEXT_BYTES:
        raise InputError(
            f"The file is larger than the limit of {limits.TEXT_BYTES:,} bytes. Save "
            "it as Parquet, which has no such limit."
        )


def _read(data: bytes, request: Request) -> Table:
    if data.startswith(_OLD_OFFICE):
        raise InputError(
            "The file is an old .xls workbook, or has a password. Save it as xlsx or "
            "CSV, without a password."
        )
    if data.startswith(_ZIP):
        _refuse_flags("xlsx", encoding=request.encoding)
        return read_workbook(data, request)
    _refuse_flags("text", sheet=request.sheet)
    return read_delimited(data, request)


def _refuse_flags(kind: str, **flags: str | None) -> None:
    for flag, value in flags.items():
        if value is not None:
            raise InputError(f"--{flag} does not apply to {kind} files; remove it.")
