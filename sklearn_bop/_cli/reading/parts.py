"""Find the files that make a table, so that no row is counted twice."""

import filecmp
import glob
import math
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from sklearn_bop._cli.console import InputError, warn
from sklearn_bop._cli.reading.table import FileTable, ReadRequest, is_among, is_needed

# These tables keep replaced rows in their files. Each is known by what its folder has.
_WITH_A_LOG = {
    "_delta_log": "a Delta Lake",
    ".hoodie": "a Hudi",
    "metadata/snap-*.avro": "an Iceberg",
    "manifest/manifest-list-*": "a Paimon",
    "ducklake-*.parquet": "a DuckLake",
}
_UNFINISHED = re.compile(
    r"(\.(tmp|crdownload|part|partial|inprogress|_COPYING_|bak)|~)$"
)
# Two parts agree in this many bits by chance once in a billion times.
_ENOUGH_BITS = 30


def find_files(names: Sequence[str]) -> list[Path]:
    """Expand folders and patterns, and take each file once."""
    files: dict[str, Path] = {}
    for name in names:
        paths = [path for match in _expand(name) for path in _files_in(match)]
        if not paths:
            raise InputError(f"Cannot read {name!r}: the folder holds no tables.")
        files |= {os.path.realpath(path): path for path in paths}
    found = list(files.values())
    if len(found) > 1 or found[0] != Path(names[0]):
        _refuse_tables_with_a_log(found)
    if len(found) > 1:
        _refuse_work_files(found)
    return found


def _expand(name: str) -> list[Path]:
    """Match a pattern. A wildcard skips what a search of its folder would."""
    if os.path.lexists(name):
        return [Path(name)]
    spelled_out = set(Path(name).parts)
    matches = [
        path
        for path in map(Path, sorted(glob.glob(name, recursive=True)))
        if all(_is_part(each) or each in spelled_out for each in path.parts)
    ]
    return matches or [Path(name)]


def _is_part(name: str) -> bool:
    """Leave out what writers put beside the parts, such as _SUCCESS and _temporary."""
    is_partition = name.startswith("_") and "=" in name
    return is_partition or not name.startswith((".", "_", "~$"))


def _files_in(path: Path) -> list[Path]:
    if not os.path.isdir(path):
        return [path]
    try:
        names = sorted(os.listdir(path))
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    return [file for name in filter(_is_part, names) for file in _files_in(path / name)]


def _refuse_tables_with_a_log(files: Sequence[Path]) -> None:
    """Look in each folder above the files, since a pattern can start in a table."""
    folders = {folder for file in files for folder in file.resolve().parents}
    for folder in sorted(folders):
        for sign, kind in _WITH_A_LOG.items():
            if glob.glob(sign, root_dir=folder):
                raise InputError(
                    f"{str(folder)!r} is {kind} table, whose files include deleted and "
                    "replaced rows. Export it as Parquet, to another folder."
                )


def _refuse_work_files(files: Sequence[Path]) -> None:
    """Refuse backups, unfinished files, and work folders that a shell has expanded."""
    paths = [Path(os.path.abspath(file)) for file in files]
    shared = set.intersection(*(set(path.parents) for path in paths))
    for file, path in zip(files, paths, strict=True):
        folders = [folder.name for folder in path.parents if folder not in shared]
        if not all(map(_is_part, folders)):
            raise InputError(
                f"{str(file)!r} is in a folder whose name starts with '.' or '_', "
                "where programs keep copies of rows as they work. Put the pattern in "
                "quotes, which skips such folders, or rename the folder if its rows "
                "count."
            )
        if _UNFINISHED.search(file.name):
            raise InputError(
                f"{str(file)!r} is named like a backup or an unfinished file, so it "
                "may repeat rows. Move it away, or rename it if its rows count."
            )


def folder_values(path: Path) -> dict[str, str]:
    """Read the folders above a part that are named like ``sex=F``."""
    folders = (name.split("=", 1) for name in path.parent.parts if "=" in name)
    return {unquote(name): unquote(value) for name, value in folders}


def refuse_copies(parts: Mapping[Path, FileTable], request: ReadRequest) -> None:
    """Refuse two parts with the same rows, whatever their names and compression."""
    sizes = Counter(part.n_rows for part in parts.values())
    first_with: dict[tuple[int, int], Path] = {}
    small_copies = []
    for path, part in parts.items():
        if sizes[part.n_rows] == 1:
            continue
        digest, n_changes = _fingerprint(path, part, request)
        first = first_with.setdefault((part.n_rows, digest), path)
        if first == path:
            continue
        pair = f"{str(first)!r} and {str(path)!r} hold the same rows"
        # Small parts, and those whose rows are nearly all alike, agree by chance.
        # Each change from row to row takes about this many bits to place.
        bits = math.log2(2 * part.n_rows / max(n_changes, 1))
        if n_changes * bits >= _ENOUGH_BITS:
            raise InputError(f"{pair}, which would count twice. Move one of them away.")
        if first.parent == path.parent and filecmp.cmp(first, path, shallow=False):
            small_copies.append(pair)
    if small_copies:
        warn(
            f"{small_copies[0]}. That can be chance in parts like these, so both "
            "count. If one is a copy, move it away."
        )


def _fingerprint(path: Path, part: FileTable, request: ReadRequest) -> tuple[int, int]:
    """Hash the needed columns, and count the rows that differ from the one before."""
    # A folder such as run=2 tells two parts apart only if a flag names it.
    unnamed = [n for n in folder_values(path) if not is_among(n, request.names)]
    keys = [
        key
        for key in sorted(part.names, key=part.names.__getitem__)
        if is_needed(part.names[key], request) and part.names[key] not in unnamed
    ]
    # An Enum would be hashed by its codes, which differ from part to part.
    frame = part.frame.select(keys).cast({pl.Enum: pl.String})
    hashes = frame.select(row=pl.struct(keys).hash()).with_row_index("position")
    row = pl.col("row")
    sums = hashes.select(
        digest=pl.struct("position", "row").hash().sum(),
        n_changes=(row != row.shift()).sum(),
    )
    digest, n_changes = sums.collect(engine="streaming").row(0)
    return digest, n_changes
