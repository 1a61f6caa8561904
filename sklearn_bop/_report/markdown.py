"""The report as a section of a Markdown document."""

import re
from collections.abc import Sequence

from sklearn_bop._report import facts, verdict
from sklearn_bop._report.group_table import Table, tables
from sklearn_bop._report.summary import Fact, Summary
from sklearn_bop._text import printable

_ROWS = 25
# Entities, because not every dialect honours a backslash before these.
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "{": "&#123;", "|": "&#124;"}
_MARKUP = re.compile(
    r"""
    [\\`*\[\]$~^@\#&<>{|]
    | (?<![^\W_])_ | _(?![^\W_])    # an underscore inside a word is plain
    | :(?=\S) | (?<=www)\.          # bare links, and emoji codes
    | ^[-+](?!\d) | ^=              # lists and underlined headings
    """,
    re.VERBOSE | re.IGNORECASE,
)


def escape(text: str) -> str:
    """Keep `text` as text on one line, whatever it holds."""
    text = _MARKUP.sub(lambda m: _ENTITIES.get(m[0], "\\" + m[0]), printable(text))
    return re.sub(r"^(\d+)([.)])(?!\S)", r"\1\\\2", text)  # a numbered list


def _code(text: str) -> str:
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{text}{fence}"


def _bullets(items: Sequence[str], indent: str = "") -> list[str]:
    return [f"{indent}- {escape(item)}" for item in items]


def write_facts(found: Sequence[Fact]) -> str:
    """Write a list with an item for each fact."""
    lines = []
    for fact in found:
        parts = f"- **{fact.name}:**", escape(fact.text), fact.code and _code(fact.code)
        lines += [" ".join(filter(None, parts)), *_bullets(fact.items, "  ")]
    return "\n".join(lines)


def write_table(table: Table) -> str:
    """Write a table, without its notes."""
    lines = [table.header, [":--" if side == "<" else "--:" for side in table.sides]]
    for row, status in zip(table.rows, table.statuses, strict=True):
        *cells, last = map(escape, row)
        lines.append([*cells, f"**{last}**" if status == "refuted" else last])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def render_body(summary: Summary) -> str:
    """Write all but the heading. It has no headings, so it fits at any depth."""
    blocks = [f"**{verdict.stamp(summary)}:** {escape(verdict.headline(summary))}"]
    blocks += [f"**Warning:** {escape(alert.text)}" for alert in summary.alerts]
    blocks.append(write_facts(facts.opening(summary)))
    for table in tables(summary, _ROWS):
        blocks += [write_table(table), escape(" ".join(table.notes))]
    blocks.append(write_facts(facts.details(summary)))
    blocks += [f"**{facts.CAVEATS}**", "\n".join(_bullets(facts.caveats(summary)))]
    blocks += [f"**{facts.METHOD}**", write_facts(facts.method(summary))]
    blocks.append(escape(facts.signature(summary)))
    return "\n\n".join(blocks)


def render_markdown(summary: Summary, title: str | None = None) -> str:
    """Write a section that is ready to paste into a model card."""
    return f"## {escape(facts.check_title(title))}\n\n{render_body(summary)}\n"
