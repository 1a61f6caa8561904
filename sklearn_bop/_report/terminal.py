"""The report for a terminal."""

from sklearn_bop._report import facts, reasons, verdict
from sklearn_bop._report.group_table import tabulate
from sklearn_bop._report.summary import Summary
from sklearn_bop._text import align, bullets, fill

_ROWS = 20
_STACKED_ROWS = 5


def _table(summary: Summary) -> list[str]:
    # Long names get lines of their own, and then a long table is cut further.
    for limit in _ROWS, _STACKED_ROWS:
        table = tabulate(summary, limit, counts=False)
        grid = align([table.header, *table.rows], table.sides)
        if len(summary.groups) <= _ROWS or grid.count("\n") == len(table.rows):
            break
    return [grid, "", *map(fill, table.notes)]


def render_text(summary: Summary) -> str:
    """Write the report in lines of 88 columns; the table may be a little wider."""
    blocks = [[fill(f"{verdict.stamp(summary)}: {verdict.headline(summary)}")]]
    for callout in verdict.callouts(summary):
        text = f"WARNING: {callout.text}" if callout.warning else callout.text
        blocks.append([fill(text), *(fill(g, "- ", "  ") for g in callout.groups)])
    figures = facts.figures(summary)
    indent = max(len(fact.name) for fact in figures) + 2
    blocks.append([fill(f.text, f.name.ljust(indent), " " * indent) for f in figures])
    blocks.append([fill(facts.definition(summary))])
    blocks.append(_table(summary))
    if found := reasons.reasons(summary):
        lines = [fill(f"{f.name}: {f.text}", "- ", "  ", f.code) for f in found]
        blocks.append([reasons.HEADING, *lines])
    blocks.append(
        [facts.CAVEATS, bullets([*summary.caveats, facts.conditions(summary)])]
    )
    return "\n\n".join("\n".join(block) for block in blocks)
