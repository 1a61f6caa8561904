"""A report for a terminal."""

from collections.abc import Sequence

from sklearn_bop._report.document import CAVEATS, Document
from sklearn_bop._report.group_table import Table
from sklearn_bop._report.summary import Fact
from sklearn_bop._text import align, bullets, fill

_INDENT = " " * 10


def _facts(found: Sequence[Fact]) -> str:
    """Wrap each fact beside its name."""
    lines = []
    for fact in found:
        lines.append(fill(fact.text, fact.name.ljust(len(_INDENT)), _INDENT, fact.code))
        lines += [fill(item, f"{_INDENT}- ", f"{_INDENT}  ") for item in fact.items]
    return "\n".join(lines)


def lay_out(table: Table) -> tuple[str, bool]:
    """Lay out a table, and say whether each group fits on one line."""
    for columns in table, table.without(["Blind", "Personalized"]):
        grid = align([columns.header, *columns.rows], columns.sides)
        if grid.count("\n") == len(table.rows):
            return grid, True
    return grid, False


def render_text(report: Document) -> str:
    """Write it in lines of 88 columns; a table may be a little wider."""
    blocks = [fill(f"{report.stamp}: {report.headline}")]
    blocks += [fill(f"WARNING: {warning}") for warning in report.warnings]
    blocks.append(_facts(report.opening))
    for table in report.tables:
        blocks += [lay_out(table)[0], fill(" ".join(table.notes))]
    blocks += [_facts(report.details), f"{CAVEATS}\n{bullets(report.caveats)}"]
    return "\n\n".join(filter(None, blocks))
