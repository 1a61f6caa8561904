"""Say on standard error what the command does, and why it stops."""

import io
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from sklearn_bop._text import printable, quote

_CLEAR_LINE = "\r\x1b[K"


class InputError(Exception):
    """A fault in the arguments or the file, which the user can mend."""


def usage_error(message: str, program: str) -> InputError:
    """Describe a fault in the command line, and point to the help."""
    return InputError(f"{message.rstrip('.')}. See '{program} --help'.")


def is_panic(error: BaseException) -> bool:
    """Recognize a panic in Rust code. Each library has its own class for one."""
    return type(error).__name__ == "PanicException"


def one_line(message: object) -> str:
    """Join the lines of a message, of which scikit-learn's often have several."""
    return " ".join(line.strip() for line in str(message).splitlines() if line.strip())


@contextmanager
def library_errors() -> Iterator[None]:
    """Treat what the library refuses as bad input."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise InputError(one_line(error)) from error


def _shortened(value: object) -> object:
    return value[:57] + "..." if isinstance(value, str) and len(value) > 60 else value


def quoted(value: object) -> str:
    """Show a value from a file in a message, cut if it is long."""
    return repr(_shortened(value))


def listed(values: Iterable[object], limit: int = 8) -> str:
    """Show the first few values from a file, and count the rest."""
    return quote(map(_shortened, values), limit)


def write(text: str) -> None:
    """Write to standard error. Its being closed or full must not change the status."""
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except (AttributeError, OSError, ValueError):
        # Python would flush it again at exit, and then exit with 120.
        sys.stderr = io.StringIO()


def _is_terminal() -> bool:
    return bool(sys.stderr) and not sys.stderr.closed and sys.stderr.isatty()


def note(message: str) -> None:
    """Say what the command did."""
    start = _CLEAR_LINE if _is_terminal() else ""
    write(f"{start}{printable(message, keep_invisible=True)}\n")


def warn(message: str) -> None:
    """Say what may make the audit misleading."""
    note(f"warning: {message}")


def error(message: str) -> None:
    """Say why the command stopped."""
    note(f"sklearn-bop: error: {message}")


@contextmanager
def progress(step: str) -> Iterator[Callable[[int, int], None]]:
    """Show a step and the time it has taken, if standard error is a terminal.

    It yields a function to tell how many parts are done, and how many there are.
    """
    parts = ""

    def advance(n_done: int, n_parts: int) -> None:
        nonlocal parts
        parts = f"{n_done:,} of {n_parts:,}, "

    if not _is_terminal():
        yield advance
        return
    done, start = threading.Event(), time.monotonic()

    def show(text: str) -> None:
        write(_CLEAR_LINE + text)

    def tick() -> None:
        while not done.wait(1):
            show(f"{step}... {parts}{time.monotonic() - start:.0f} s")

    show(f"{step}...")
    clock = threading.Thread(target=tick, daemon=True)
    clock.start()
    try:
        yield advance
    finally:
        done.set()
        clock.join()
        show("")
