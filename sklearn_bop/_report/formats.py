"""Lay out a report as text, Markdown or HTML."""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from sklearn_bop._report.document import (
    CAVEATS,
    DETAILS,
    METHOD,
    Document,
    Fact,
    Form,
    Screen,
)
from sklearn_bop._report.group_table import Table
from sklearn_bop._text import align, bullets, count, fill, printable

if TYPE_CHECKING:
    from jinja2 import Environment

_INDENT = " " * 12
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


class Reported:
    """A result that prints as a report, in a terminal and in a notebook."""

    __slots__ = ()

    def _document(self, form: Form) -> Document:
        raise NotImplementedError

    def _screen(self) -> Screen:
        return self._document("text")

    def summary(self) -> str:
        """Return the first screen of the report: what to do, and who is affected.

        For an audit, a review, a curve or a table of attributes, it is at most 150
        words.

        Examples
        --------
        >>> from sklearn_bop import audit_predictions
        >>> y = [0, 1] * 20
        >>> audit = audit_predictions(y, [0] * 40, y, group_features=["a"] * 40)
        >>> print(audit.summary())
        USE THE PERSONALIZED MODEL:
        Of these two models, the personalized one predicts the outcome better: ...
        """
        return render_screen(self._screen())

    def to_markdown(self, title: str | None = None) -> str:
        """Return the report as a section that is ready to paste into a model card.

        Parameters
        ----------
        title : str, optional
            The heading; by default the kind of audit, as in "Personalization audit".

        Examples
        --------
        >>> from sklearn_bop import audit_predictions
        >>> audit = audit_predictions([1] * 8, [0] * 8, [1] * 8, group_features=[0] * 8)
        >>> print(audit.to_markdown())
        ## Personalization audit
        <BLANKLINE>
        **USE THE PERSONALIZED MODEL:** Of these two models, the personalized one ...
        ...
        """
        return render_markdown(self._document("markdown"), title)

    def to_html(self, title: str | None = None) -> str:
        """Return the report, with any plot, as one page that loads and runs nothing.

        Parameters
        ----------
        title : str, optional
            The heading; by default the kind of audit, as in "Personalization audit".

        Examples
        --------
        >>> from sklearn_bop import audit_predictions
        >>> audit = audit_predictions([1] * 8, [0] * 8, [1] * 8, group_features=[0] * 8)
        >>> "<title>Personalization audit: USE THE PERSONALIZED" in audit.to_html()
        True
        """
        return render_html(self._document("page"), "page.html", title)

    def _repr_html_(self) -> str:
        return render_html(self._document("notebook"), "notebook.html")

    def __str__(self) -> str:
        return render_text(self._document("text"))


def _wrapped_facts(found: Sequence[Fact]) -> str:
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


def render_screen(screen: Screen) -> str:
    """Write the first screen in lines of 88 columns."""
    blocks = [f"{screen.stamp}:\n{fill(screen.headline)}"]
    blocks += [fill(f"WARNING: {warning}") for warning in screen.warnings]
    blocks.append(_wrapped_facts(screen.opening))
    return "\n\n".join(filter(None, blocks))


def render_text(report: Document) -> str:
    """Write a report in lines of 88 columns; a table may be a little wider."""
    blocks = [render_screen(report)]
    for table in [*report.overview, *report.tables]:
        blocks += [fill(table.title), lay_out(table)[0], fill(" ".join(table.notes))]
    blocks += [_wrapped_facts(report.details), f"{CAVEATS}\n{bullets(report.caveats)}"]
    return "\n\n".join(filter(None, blocks))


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
    for table in [*report.overview, *report.tables]:
        blocks.append(table.title and f"**{escape(table.title)}**")
        blocks += [_table(table), escape(" ".join(table.notes))]
    blocks.append(_facts(report.details))
    blocks += [f"**{CAVEATS}**", "\n".join(_bullets(report.caveats))]
    blocks += [f"**{METHOD}**", _facts(report.method), escape(report.signature)]
    return "\n\n".join(filter(None, blocks))


def render_markdown(report: Document, title: str | None) -> str:
    """Write a section that is ready to paste into a model card."""
    return f"## {escape(report.heading(title))}\n\n{render_body(report)}\n"


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup, escape

    def as_text(value: object) -> Markup:
        if isinstance(value, Markup):
            return value
        # A notebook typesets what lies between two dollar signs in one run of text.
        return escape(printable(str(value))).replace("$", Markup("<span>$</span>"))

    templates = Environment(
        loader=PackageLoader("sklearn_bop._report"),
        autoescape=True,
        finalize=as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["printable"] = printable
    templates.globals.update(
        count=count, CAVEATS=CAVEATS, DETAILS=DETAILS, METHOD=METHOD
    )
    return templates


def render_html(report: Document, frame: str, title: str | None = None) -> str:
    """Write a report in the frame "page.html" or "notebook.html"."""
    template = _templates().get_template(frame)
    html = template.render(report=report, title=report.heading(title))
    # ASCII reads the same whatever encoding the caller saves it in.
    return html.encode("ascii", "xmlcharrefreplace").decode()
