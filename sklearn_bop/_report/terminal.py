"""The report for a terminal."""

from collections.abc import Iterator, Sequence

from sklearn_bop._report import facts, verdict
from sklearn_bop._report.group_table import Table, tables
from sklearn_bop._report.summary import Fact, Summary
from sklearn_bop._text import align, bullets, fill

_ROWS = 12
_STACKED_ROWS = 5
_INDENT = " " * 10


def write_facts(found: Sequence[Fact]) -> str:
    """Wrap each fact beside its name."""
    lines = []
    for fact in found:
        lines.append(fill(fact.text, fact.name.ljust(len(_INDENT)), _INDENT, fact.code))
        lines += [fill(item, f"{_INDENT}- ", f"{_INDENT}  ") for item in fact.items]
    return "\n".join(lines)


def _grid(table: Table) -> tuple[str, bool]:
    """Lay out a table, and say whether each group fits on one line."""
    for columns in table, table.without(["Blind", "Personalized"]):
        grid = align([columns.header, *columns.rows], columns.sides)
        if grid.count("\n") == len(table.rows):
            return grid, True
    return grid, False


def _tables(summary: Summary) -> Iterator[str]:
    found = tables(summary, _ROWS, counts=False)
    # Long names get lines of their own, and then a long table is cut further.
    if len(summary.n) > _ROWS and not _grid(found[0])[1]:
        found = tables(summary, _STACKED_ROWS, counts=False)
    for table in found:
        yield _grid(table)[0]
        yield fill(" ".join(table.notes))


def render_text(summary: Summary) -> str:
    """Write the report in lines of 88 columns; a table may be a little wider."""
    blocks = [
        fill(f"{verdict.stamp(summary)}: {verdict.headline(summary)}"),
        *(fill(f"WARNING: {alert.text}") for alert in summary.alerts),
        write_facts(facts.opening(summary)),
        *_tables(summary),
        write_facts(facts.details(summary)),
        f"{facts.CAVEATS}\n{bullets(facts.caveats(summary))}",
    ]
    return "\n\n".join(blocks)
