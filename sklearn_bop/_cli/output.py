"""Write reports to standard output, or to files, whole or not at all."""

import os
import secrets
import shutil
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import current_thread, main_thread

from sklearn_bop._cli import console
from sklearn_bop._cli.errors import InputError

_EXTENSIONS = {
    ".txt": "text",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".json": "json",
    ".csv": "csv",
}


@dataclass(frozen=True)
class Destination:
    """A format, and the file to write it to, or None for standard output."""

    format: str
    path: Path | None

    def write(self, report: str) -> None:
        """Write the report, ending it with a line break."""
        report = report if report.endswith("\n") else report + "\n"
        try:
            if self.path is None:
                _print(report, for_people=self.format == "text")
            else:
                _replace(self.path, report.encode("utf-8", "backslashreplace"))
                console.note(f"Wrote {self.path}")
        except OSError as error:
            raise _cannot_write(self.path or "standard output", error) from error


def destinations(
    args: Namespace, formats: Sequence[str], inputs: Sequence[Path]
) -> list[Destination]:
    """Work out where reports go, and refuse a bad path before any work is done."""
    path = None if args.output in (None, "-", "/dev/stdout") else Path(args.output)
    chosen = args.format or (
        "text" if path is None else _EXTENSIONS.get(path.suffix.lower())
    )
    if chosen is None or chosen not in formats:
        known = [suffix for suffix, each in _EXTENSIONS.items() if each in formats]
        raise InputError(
            f"--output {args.output!r} has no extension that names a format. Use one "
            f"of {', '.join(known)}, or give --format."
        )
    wanted = {"--output": Destination(chosen, path)}
    if getattr(args, "html", None) is not None:
        wanted["--html"] = Destination("html", Path(args.html))
    titled = any(each.format in ("html", "markdown") for each in wanted.values())
    if getattr(args, "title", None) is not None and not titled:
        raise InputError(
            f"--title heads an HTML or Markdown report, but the format is {chosen}. "
            "Remove it, or add --html or --format markdown."
        )

    taken = dict.fromkeys(inputs, "the input file")
    stored = {}
    if previous := getattr(args, "previous", None):
        stored[Path(previous)] = "the --previous audit, which only JSON may replace"
    for flag, destination in wanted.items():
        if destination.path is not None:
            kept = taken if destination.format == "json" else taken | stored
            _check(flag, destination.path, kept)
            taken[destination.path] = f"also {flag}"
    # Files first, so that a failure to write one leaves standard output empty.
    return list(reversed(wanted.values()))


def is_same_file(path: Path, other: Path) -> bool:
    """Tell whether two paths, which need not exist, lead to one file."""
    return os.path.realpath(path) == os.path.realpath(other) or (
        path.exists() and other.exists() and path.samefile(other)
    )


def _check(flag: str, path: Path, taken: dict[Path, str]) -> None:
    try:
        for other, role in taken.items():
            if is_same_file(path, other):
                raise InputError(
                    f"{flag} {str(path)!r} is {role}. Choose another path."
                )
        if path.is_dir():
            raise InputError(f"{flag} {str(path)!r} is a folder. Name a file.")
        nearest = next(
            each for each in [path, *path.absolute().parents] if each.exists()
        )
    except OSError as error:
        raise _cannot_write(path, error) from error
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise InputError(
            f"{flag} {str(path)!r} cannot be written, because {str(nearest)!r} is "
            "read-only or is not a folder. Choose another path."
        )


def _cannot_write(where: Path | str, error: OSError) -> InputError:
    return InputError(
        f"Cannot write to {where}: {error.strerror or error}. Choose another path."
    )


def _print(report: str, *, for_people: bool) -> None:
    """Text follows the terminal's encoding; the other formats are always UTF-8."""
    if sys.stdout is None:
        raise OSError("it is closed")
    encoding = (sys.stdout.encoding or "utf-8") if for_people else "utf-8"
    data = report.encode(encoding, "backslashreplace")
    try:
        if for_people or not hasattr(sys.stdout, "buffer"):
            sys.stdout.write(data.decode(encoding))
        else:
            sys.stdout.buffer.write(data)
        sys.stdout.flush()
    except OSError as error:
        # Otherwise Python fails again at exit, and changes the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # as after `| head`
            raise


def _replace(path: Path, data: bytes) -> None:
    if path.exists() and not path.is_file():  # A device or a pipe cannot be replaced.
        path.write_bytes(data)
        return
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".sklearn-bop-{secrets.token_hex(8)}.tmp")
    with _termination_deferred():
        try:
            with draft.open("xb") as file:
                if path.exists():
                    shutil.copymode(path, draft)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _termination_deferred() -> Iterator[None]:
    """Hold back the signals that end the process, so that no draft outlives it."""
    received: list[int] = []
    # Only the main thread may handle signals, and Windows has no SIGHUP.
    names = ("SIGTERM", "SIGHUP") if current_thread() is main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    before = [signal.signal(n, lambda each, _: received.append(each)) for n in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
        for number in received:
            signal.raise_signal(number)
