"""Find a data file in the user's folder, or download it there."""

import hashlib
import math
import os
import time
from dataclasses import dataclass
from http.client import HTTPException
from numbers import Integral, Real
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import HTTPError
from urllib.request import urlopen

from sklearn.datasets import get_data_home

# Of the client errors, only a time-out and a rate limit pass with time.
_PERMANENT = set(range(400, 500)) - {408, 429}


@dataclass(frozen=True)
class RemoteFile:
    """Where a file is published, and what it must contain."""

    name: str
    url: str
    sha256: str


def locate(
    remote: RemoteFile,
    data_home: str | os.PathLike[str] | None,
    *,
    download_if_missing: bool,
    n_retries: int,
    delay: float,
    timeout: float,
) -> Path:
    """Return the file's path. A file that is already there is taken as it is."""
    _check_settings(n_retries, delay, timeout)
    folder = get_data_home() if data_home is None else data_home
    path = Path(folder).expanduser() / remote.name
    if path.exists():
        return path
    remedy = f"save {remote.url} as {path} yourself"
    if not download_if_missing:
        raise FileNotFoundError(
            f"{remote.name} is not in data_home={str(path.parent)!r}, and "
            f"download_if_missing is False. Allow the download, or {remedy}."
        )

    path.parent.mkdir(parents=True, exist_ok=True)
    # A rename within one folder is atomic, so no reader ever sees half a file.
    with TemporaryDirectory(prefix=f"{remote.name}.", dir=path.parent) as scratch:
        partial = Path(scratch, remote.name)
        for attempt in range(n_retries + 1):
            try:
                content = _read(remote, timeout)
                break
            except (OSError, HTTPException) as error:
                permanent = isinstance(error, HTTPError) and error.code in _PERMANENT
                if permanent or attempt == n_retries:
                    raise OSError(
                        f"Could not download {remote.name} (attempt {attempt + 1}: "
                        f"{error}). Try again later, or {remedy}."
                    ) from error
                time.sleep(delay)
        partial.write_bytes(content)
        partial.replace(path)
    return path


def _read(remote: RemoteFile, timeout: float) -> bytes:
    with urlopen(remote.url, timeout=timeout) as response:
        content: bytes = response.read()
    found = hashlib.sha256(content).hexdigest()
    if found != remote.sha256:
        raise OSError(f"its SHA-256 checksum is {found}, not {remote.sha256}")
    return content


def _check_settings(n_retries: object, delay: object, timeout: object) -> None:
    if not isinstance(n_retries, Integral) or int(n_retries) < 0:
        raise ValueError(f"n_retries must be an integer, 0 or more, got {n_retries!r}.")
    if not isinstance(delay, Real) or not 0 <= float(delay) < math.inf:
        raise ValueError(f"delay must be 0 or more seconds, got {delay!r}.")
    if not isinstance(timeout, Real) or not 0 < float(timeout) < math.inf:
        raise ValueError(f"timeout must be more than 0 seconds, got {timeout!r}.")
