"""The report as a section of a Markdown document."""

import re
from collections.abc import Sequence

from sklearn_bop._report import facts, reasons, verdict
from sklearn_bop._report.facts import Fact
from sklearn_bop._report.group_table import tabulate
from sklearn_bop._report.summary import Summary
from sklearn_bop._text import printable

_ROWS = 50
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
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", text)  # a numbered list


def _code(text: str) -> str:
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{text}{fence}"


def _facts(found: Sequence[Fact]) -> str:
    return "\n".join(
        " ".join(
            filter(None, [f"- **{f.name}:**", escape(f.text), f.code and _code(f.code)])
        )
        for f in found
    )


def _bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {escape(item)}" for item in items)


def _table(summary: Summary) -> list[str]:
    table = tabulate(summary, _ROWS)
    lines = [table.header, [":--" if s == "<" else "--:" for s in table.sides]]
    for name, *numbers, status in table.rows:
        status = f"**{escape(status)}**" if "refuted" in status else escape(status)
        lines.append([escape(name), *numbers, status])
    rows = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return [rows, *map(escape, table.notes)]


def render_body(summary: Summary) -> str:
    """Write all but the heading. It has no headings, so it fits at any depth."""
    blocks = [f"**{verdict.stamp(summary)}:** {escape(verdict.headline(summary))}"]
    for callout in verdict.callouts(summary):
        text = escape(callout.text)
        blocks.append(f"**Warning:** {text}" if callout.warning else text)
        blocks.append(_bullets(callout.groups))
    blocks += [escape(facts.definition(summary)), _facts(facts.figures(summary))]
    blocks += _table(summary)
    if found := reasons.reasons(summary) + reasons.limits(summary):
        blocks += [f"**{reasons.HEADING}**", _facts(found)]
    blocks.append(f"**{facts.CAVEATS}**")
    blocks.append(_bullets([*summary.caveats, facts.conditions(summary)]))
    blocks += [f"**{facts.METHOD}**", _facts(facts.method(summary))]
    blocks.append(escape(facts.signature(summary)))
    return "\n\n".join(filter(None, blocks))


def render_markdown(summary: Summary) -> str:
    """Write a section that is ready to paste into a model card."""
    return f"## {facts.TITLE}\n\n{render_body(summary)}\n"
