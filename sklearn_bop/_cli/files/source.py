"""Open a file, and pick its reader by its content rather than its extension."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
from charset_normalizer import from_bytes
from charset_normalizer.utils import identify_sig_or_bom

from sklearn_bop._cli import limits
from sklearn_bop._cli.console import note
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.columnar import scan_columnar
from sklearn_bop._cli.files.delimited import NOT_A_TABLE, read_delimited
from sklearn_bop._cli.files.table import Request, Table
from sklearn_bop._cli.files.workbook import read_workbook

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
# By preference. The library ranks those that tie, and so picks the byte order.
_RANKS = {"utf_8": 0, "cp1252": 1, "utf_32": 2, "utf_16": 2}
_RANKS |= {"utf_16_le": 3, "utf_16_be": 3}
_REMEDY = "Name the file's encoding with --encoding, or save it as UTF-8."


def read_file(path: Path, request: Request) -> Table | None:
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
        data = _to_utf8(data, request.encoding)
        return read_delimited(data, request)
    if kind == "xlsx":
        return read_workbook(data, request)
    return scan_columnar(path.absolute() if on_disk else data, kind, request)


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


def _to_utf8(data: bytes, encoding: str | None) -> bytes:
    """Decode a file, and return it as the parser takes it."""
    # A byte order mark names the encoding, and leaves nothing to guess.
    encoding = encoding or identify_sig_or_bom(data)[0]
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
                f"Line {line} is not valid {encoding.replace('_', '-')} text. Correct "
                "that line, or name the file's real encoding with --encoding."
            ) from error
    return data.removeprefix("\ufeff".encode())


def _read_within_limit(file: Any) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(1 << 22):
        content.write(chunk)
        limits.check_bytes(content.tell())
    return content.getvalue()
