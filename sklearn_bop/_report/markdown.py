"""A report as a section of a Markdown document."""

import re
from collections.abc import Sequence

from sklearn_bop._report.document import CAVEATS, METHOD, Document
from sklearn_bop._report.group_table import Table
from sklearn_bop._report.summary import Fact
from sklearn_bop._text import printable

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


def _facts(found: Sequence[Fact]) -> str:
    """Write a list with an item for each fact."""
    lines = []
    for fact in found:
        parts = f"- **{fact.name}:**", escape(fact.text), fact.code and _code(fact.code)
        lines += [" ".join(filter(None, parts)), *_bullets(fact.items, "  ")]
    return "\n".join(lines)


def _table(table: Table) -> str:
    """Write a table, without its notes."""
    lines = [table.header, [":--" if side == "<" else "--:" for side in table.sides]]
    for row, status in zip(table.rows, table.statuses, strict=True):
        *cells, last = map(escape, row)
        lines.append([*cells, f"**{last}**" if status == "refuted" else last])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def render_body(report: Document) -> str:
    """Write all but the heading. It has no headings, so it fits at any depth."""
    blocks = [f"**{report.stamp}:** {escape(report.headline)}"]
    blocks += [f"**Warning:** {escape(warning)}" for warning in report.warnings]
    blocks.append(_facts(report.opening))
    for table in report.tables:
        blocks += [_table(table), escape(" ".join(table.notes))]
    blocks.append(_facts(report.details))
    blocks += [f"**{CAVEATS}**", "\n".join(_bullets(report.caveats))]
    blocks += [f"**{METHOD}**", _facts(report.method), escape(report.signature)]
    return "\n\n".join(filter(None, blocks))


def render_markdown(report: Document, title: str | None) -> str:
    """Write a section that is ready to paste into a model card."""
    return f"## {escape(report.heading(title))}\n\n{render_body(report)}\n"
