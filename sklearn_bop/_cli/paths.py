"""Find the files that the command line names."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from sklearn_bop._cli.errors import InputError

_WITH_A_LOG = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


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
