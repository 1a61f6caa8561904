"""The report for a terminal."""

import unicodedata
from collections.abc import Sequence

from sklearn_bop._report import facts, reasons, verdict
from sklearn_bop._report.facts import Fact
from sklearn_bop._report.summary import Summary
from sklearn_bop._report.table import Table, tabulate
from sklearn_bop._text import printable

_WIDTH = 88
# A table that is a little wide reads better than one with two lines per group.
_TABLE_WIDTH = 104
_ROWS = 20
_STACKED_ROWS = 8


def _width(text: str) -> int:
    """Count the columns that a terminal gives to `text`."""
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def _fill(text: str, first: str = "", rest: str = "", unbroken: str = "") -> str:
    """Wrap `text`. Unlike textwrap, this knows that some characters are wide."""
    lines, line, gap = [], first, ""
    for word in filter(None, [*printable(text).split(" "), unbroken]):
        if gap and _width(line + gap + word) > _WIDTH:
            lines.append(line)
            line, gap = rest, ""
        line += gap
        gap, room = " ", _WIDTH - _width(line)
        for character in word:
            if _width(character) > room:
                lines.append(line)
                line, room = rest, _WIDTH - len(rest)
            line += character
            room -= _width(character)
    return "\n".join([*lines, line])


def _bullets(items: Sequence[str]) -> list[str]:
    return [_fill(item, "- ", "  ") for item in items]


def _figures(figures: Sequence[Fact]) -> list[str]:
    indent = max(len(fact.name) for fact in figures) + 2
    return [_fill(f.text, f.name.ljust(indent), " " * indent) for f in figures]


def _align(table: Table) -> tuple[list[str], list[str]]:
    """Return each line's name, and the rest of its cells in columns."""
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)][1:-1]
    return [line[0] for line in lines], [
        "  ".join([*map(str.rjust, line[1:-1], widths), line[-1]]) for line in lines
    ]


def _table(summary: Summary) -> list[str]:
    table = tabulate(summary, _ROWS, counts=False)
    names, cells = _align(table)
    column = max(map(_width, names)) + 2
    if column + max(map(len, cells)) <= _TABLE_WIDTH:
        lines = [
            name + " " * (column - _width(name)) + rest
            for name, rest in zip(names, cells, strict=True)
        ]
    else:
        # Long names get lines of their own, and a long table is cut further.
        if len(summary.groups) > _ROWS:
            table = tabulate(summary, _STACKED_ROWS, counts=False)
            names, cells = _align(table)
        column = max(_WIDTH - max(map(len, cells)), len(names[0]) + 1)
        lines = [names[0].ljust(column) + cells[0]]
        for name, rest in zip(names[1:], cells[1:], strict=True):
            *above, last = _fill(name, "", "  ").split("\n")
            if _width(last) + 2 > column:
                above, last = [*above, last], ""
            lines += [*above, last + " " * (column - _width(last)) + rest]
    return [*lines, "", *map(_fill, table.notes)]


def render_text(summary: Summary) -> str:
    """Write the report in lines of 88 columns; the table may be a little wider."""
    blocks = [[_fill(f"{verdict.stamp(summary)}: {verdict.headline(summary)}")]]
    for callout in verdict.callouts(summary):
        text = "WARNING: " * callout.warning + callout.text
        blocks.append([_fill(text), *_bullets(callout.groups)])
    blocks.append(_figures(facts.figures(summary)))
    blocks.append([_fill(facts.definition(summary))])
    blocks.append(_table(summary))
    if found := reasons.reasons(summary):
        lines = [_fill(f"{f.name}: {f.text}", "- ", "  ", f.code) for f in found]
        blocks.append([reasons.HEADING, *lines])
    notes = [*summary.caveats, facts.conditions(summary)]
    blocks.append([facts.CAVEATS, *_bullets(notes)])
    return "\n\n".join("\n".join(block) for block in blocks)
