"""Lay out a plan or a simulation for the terminal."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

_WIDTH = 88
_LONGEST_CELL = 40


def group_label(group: tuple[Any, ...]) -> str:
    """Name a group on one line, with no character that a terminal would obey."""
    return printable(", ".join(map(_value_label, group)))


def _value_label(value: Any) -> str:
    if value is None:
        return "(missing)"
    # Quotes keep ("a, b", "c") apart from ("a", "b, c"), and "1" from 1.
    text = str(value)
    unclear = "," in text or text != text.strip() or text in ("", "(missing)")
    return (
        f'"{text}"' if unclear or (isinstance(value, str) and text.isdigit()) else text
    )


def printable(text: str) -> str:
    """Escape line breaks and control characters."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, left: int) -> str:
    """Align the first `left` columns to the left, and the others to the right."""
    lines = [header, *rows]
    widths = [
        max(len(cell) for cell in column if len(cell) <= _LONGEST_CELL)
        for column in zip(*lines, strict=True)
    ]

    def align(i: int, cell: str) -> str:
        if len(cell) > _LONGEST_CELL:
            # A long name takes a line of its own, so that the figures stay in view.
            return _fill(cell, "  ") + "\n" + " " * widths[i]
        return cell.ljust(widths[i]) if i < left else cell.rjust(widths[i])

    return "\n".join(
        "  ".join(align(i, cell) for i, cell in enumerate(line)) for line in lines
    )


def page(opening: str, body: str, notes: Iterable[str]) -> str:
    """Put a paragraph above a table, and a list of notes below it."""
    bullets = "\n".join(_fill(f"- {note}", "  ") for note in notes)
    return "\n\n".join(part for part in (_fill(opening, ""), body, bullets) if part)


def _fill(text: str, indent: str) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def some_groups(groups: Sequence[tuple[Any, ...]]) -> str:
    """List the first few groups in a sentence."""
    more = f"; and {len(groups) - 3:,} more" if len(groups) > 3 else ""
    return "; ".join(map(group_label, groups[:3])) + more
