"""Find a data file in the user's folder, or download it there."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from threading import Lock

from sklearn.datasets import fetch_file, get_data_home

from sklearn_bop._arguments import check_count, check_number

_SETTING_TIMEOUT = Lock()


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
    n_retries = check_count(n_retries, "n_retries", 0)
    if check_number(delay, "delay") < 0:
        raise ValueError(f"delay must be 0 or more seconds, but got {delay!r}.")
    if check_number(timeout, "timeout") <= 0:
        raise ValueError(f"timeout must be more than 0 seconds, but got {timeout!r}.")
    folder = Path(get_data_home() if data_home is None else data_home).expanduser()
    path = folder / remote.name
    # fetch_file would replace a user's own copy whose checksum differs.
    if path.exists():
        return path
    remedy = f"save {remote.url} as {path} yourself"
    if not download_if_missing:
        raise FileNotFoundError(
            f"{remote.name} is not in data_home={str(folder)!r}, and "
            f"download_if_missing is False. Allow the download, or {remedy}."
        )

    folder.mkdir(parents=True, exist_ok=True)
    try:
        with _socket_timeout(timeout):
            fetch_file(remote.url, folder, remote.name, remote.sha256, n_retries, delay)
    except (OSError, HTTPException) as error:
        raise OSError(
            f"Could not download {remote.name} ({error}). If you can get it in another "
            f"way and trust its content, {remedy}."
        ) from error
    return path


@contextmanager
def _socket_timeout(seconds: float) -> Iterator[None]:
    """Set the default for new sockets, since `fetch_file` takes no timeout."""
    with _SETTING_TIMEOUT:
        before = socket.getdefaulttimeout()
        socket.setdefaulttimeout(seconds)
        try:
            yield
        finally:
            socket.setdefaulttimeout(before)
