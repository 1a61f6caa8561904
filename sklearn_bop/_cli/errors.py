"""Bad input, described in the command's own terms."""

from collections.abc import Iterator
from contextlib import contextmanager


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
