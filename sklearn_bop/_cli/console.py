"""Everything that the command says on standard error."""

import sys
import threading
import time
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_CLEAR_LINE = "\r\x1b[K"
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey rather than show."""
    return "".join(
        ascii(char)[1:-1]
        if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or char in _REORDERING
        else char
        for char in text
    )


def quoted(value: object) -> str:
    """Show a value from a file in a message, cut if it is long."""
    if isinstance(value, str) and len(value) > 60:
        value = value[:57] + "..."
    return repr(value)


def listed(values: Iterable[object], limit: int | None = 8) -> str:
    """Show the first few values, and count the rest."""
    every = list(values)
    shown = every[:limit]
    more = f" and {len(every) - len(shown):,} more" if len(every) > len(shown) else ""
    return ", ".join(map(quoted, shown)) + more


def counted(number: int, noun: str) -> str:
    """Write "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def note(message: str) -> None:
    """Say what the command did."""
    start = _CLEAR_LINE if sys.stderr.isatty() else ""
    sys.stderr.write(f"{start}{printable(message)}\n")


def warn(message: str) -> None:
    """Say what may make the audit misleading."""
    note(f"warning: {message}")


def error(message: str) -> None:
    """Say why the command stopped."""
    note(f"sklearn-bop: error: {message}")


@contextmanager
def progress(step: str) -> Iterator[None]:
    """Show a step and the time it has taken, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    done, start = threading.Event(), time.monotonic()

    def show(text: str) -> None:
        sys.stderr.write(_CLEAR_LINE + text)
        sys.stderr.flush()

    def tick() -> None:
        while not done.wait(1):
            show(f"{step}... {time.monotonic() - start:.0f} s")

    show(f"{step}...")
    clock = threading.Thread(target=tick, daemon=True)
    clock.start()
    try:
        yield
    finally:
        done.set()
        clock.join()
        show("")
