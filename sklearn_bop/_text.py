"""Plain text for messages and reports: safe characters, counts, lists and tables."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

from wcwidth import ljust, rjust, width, wrap

WIDTH = 88
# How many values a message shows.
QUOTED = 6

# Python calls these printable, but they leave no mark.
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
# Controls, line breaks, marks that reorder text, and halves of a character.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, keep_invisible: bool = False) -> str:
    """Spell out the characters that a terminal would obey, and those that do not show.

    `keep_invisible` leaves the latter alone, for text that is data rather than a name.
    """
    if not (keep_invisible or text.isprintable()):
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    unsafe = _ACTIVE if keep_invisible else _INVISIBLE
    return unsafe.sub(lambda match: ascii(match[0])[1:-1], text)


def count(number: SupportsIndex, noun: str) -> str:
    """Write "1 row" or "2,000 rows"."""
    return f"1 {noun}" if number == 1 else f"{int(number):,} {noun}s"


def first_few(items: Iterable[str], limit: int, total: int | None = None) -> list[str]:
    """Keep `limit` items, then add "and 3 more". `total` counts any not passed."""
    every = list(items)
    shown = every[:limit]
    others = (len(every) if total is None else total) - len(shown)
    return [*shown, f"and {others:,} more"] if others else shown


def quote(values: Iterable[Any], limit: int = QUOTED, *, counted: bool = True) -> str:
    """List the first few values for a message, and perhaps count the others."""
    items = first_few(map(repr, values), limit)
    if len(items) <= limit:
        return ", ".join(items)
    return f"{', '.join(items[:-1])} {items[-1] if counted else 'and more'}"


def fill(text: str, first: str = "", rest: str = "", code: str = "") -> str:
    """Wrap `text` behind indents, and then `code`, which gets one line if it fits."""
    lines, code = _wrap(printable(text), first, rest), printable(code)
    if not code:
        return "\n".join(lines) or first
    if not lines:
        lines = _wrap(code, first, rest)
    elif width(f"{lines[-1]} {code}") <= WIDTH:
        lines[-1] += f" {code}"
    else:
        lines += _wrap(code, rest, rest)
    return "\n".join(lines)


def _wrap(text: str, first: str, rest: str) -> list[str]:
    return wrap(
        text,
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        line_break="ascii",
    )


def bullets(items: Iterable[str]) -> str:
    """Wrap each item behind a dash."""
    return "\n".join(fill(item, "- ", "  ") for item in items)


def align(rows: Sequence[Sequence[str]], sides: str, widest: int = 104) -> str:
    """Lay out a table. `sides` has "<" or ">" for each column.

    If it would be wider than `widest`, long cells of the first column get lines of
    their own, so that the figures stay in view.
    """
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    rest = sum(widths[1:]) + 2 * len(widths[1:])
    if widths[0] + rest > widest:
        widths[0] = max(WIDTH - rest, width(rows[0][0]))
    lines = []
    for name, *cells in rows:
        if width(name) > widths[0]:
            lines.append(fill(name, "", "  "))
            name = ""
        padded = [
            ljust(cell, size) if side == "<" else rjust(cell, size)
            for cell, side, size in zip([name, *cells], sides, widths, strict=True)
        ]
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)
