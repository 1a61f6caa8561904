"""Find a data file in the user's folder, or download it there."""

import hashlib
import os
import time
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import HTTPError
from urllib.request import urlopen

from sklearn.datasets import get_data_home

from sklearn_bop._arguments import check_count, check_number

# Of the client errors, only a time-out and a rate limit pass with time.
_PERMANENT = set(range(400, 500)) - {408, 429}
# The most seconds for which a server's Retry-After may hold the caller up.
_LONGEST_WAIT = 60


class _ChecksumError(OSError):
    """The server sent another file than the expected one."""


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
                wait = _retry_after(error)
                if _is_permanent(error) or wait > _LONGEST_WAIT or attempt == n_retries:
                    raise OSError(
                        f"Could not download {remote.name} (attempt {attempt + 1}: "
                        f"{error}). {_advice(error, wait)} {remedy}."
                    ) from error
                time.sleep(max(delay, wait))
        partial.write_bytes(content)
        partial.replace(path)
    return path


def _read(remote: RemoteFile, timeout: float) -> bytes:
    with urlopen(remote.url, timeout=timeout) as response:
        content: bytes = response.read()
    found = hashlib.sha256(content).hexdigest()
    if found != remote.sha256:
        raise _ChecksumError(f"its SHA-256 checksum is {found}, not {remote.sha256}")
    return content


def _is_permanent(error: Exception) -> bool:
    return isinstance(error, HTTPError) and error.code in _PERMANENT


def _retry_after(error: Exception) -> float:
    """Return the seconds that the server asks for, as a number or as a date."""
    if not isinstance(error, HTTPError):
        return 0.0
    value = error.headers.get("Retry-After", "").strip()
    if value.isdecimal():
        return float(value)
    try:
        date = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return 0.0
    return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())


def _advice(error: Exception, wait: float) -> str:
    """Begin the sentence that ends in saving the file by hand."""
    if isinstance(error, _ChecksumError):
        return (
            "The file has changed at its source, or a proxy replaces it. If you have "
            "checked its content and trust it,"
        )
    if _is_permanent(error):
        return "If a browser can open it,"
    if wait > _LONGEST_WAIT:
        return f"The server asks you to wait {wait:,.0f} seconds. Try again then, or"
    return "Try again later, or"
