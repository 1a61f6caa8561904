"""Say on standard error what the command does, and why it stops."""

import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from sklearn_bop import _progress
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


def is_terminal() -> bool:
    """Tell whether a person is watching standard error."""
    return bool(sys.stderr) and not sys.stderr.closed and sys.stderr.isatty()


def note(message: str) -> None:
    """Say what the command did."""
    start = _CLEAR_LINE if is_terminal() else ""
    write(f"{start}{printable(message, keep_invisible=True)}\n")


def warn(message: str) -> None:
    """Say what may make the audit misleading."""
    note(f"warning: {message}")


def error(message: str) -> None:
    """Say why the command stopped."""
    note(f"sklearn-bop: error: {message}")


def progress(step: str) -> AbstractContextManager[object]:
    """Name a step while it runs, if standard error is a terminal."""
    return _progress.progress(step, is_terminal())
