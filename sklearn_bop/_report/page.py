"""The report in HTML: a page of its own, or a fragment for a notebook."""

from functools import cache
from typing import TYPE_CHECKING

from sklearn_bop._report import facts, verdict
from sklearn_bop._report.chart import Chart
from sklearn_bop._report.group_table import tables
from sklearn_bop._report.summary import Summary
from sklearn_bop._text import count, printable

if TYPE_CHECKING:
    from jinja2 import Environment

_NAMED = 12
_PAGE_ROWS = 1000
_NOTEBOOK_ROWS = 200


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
    return templates


def render(frame: str, body: str, **values: object) -> str:
    """Fill the template `body`, within the template `frame`."""
    html = _templates().get_template(frame).render(body=body, facts=facts, **values)
    # ASCII reads the same whatever encoding the caller saves it in.
    return html.encode("ascii", "xmlcharrefreplace").decode()


def _render(frame: str, summary: Summary, rows: int, title: str | None) -> str:
    return render(
        frame,
        "report.html",
        summary=summary,
        title=facts.check_title(title),
        stamp=verdict.stamp(summary),
        verdict=verdict,
        count=count,
        chart=Chart(summary, _NAMED),
        tables=tables(summary, _NAMED),
        long_tables=tables(summary, rows),
    )


def render_fragment(summary: Summary) -> str:
    """Write the report for a place inside another page."""
    return _render("notebook.html", summary, _NOTEBOOK_ROWS, None)


def render_page(summary: Summary, title: str | None = None) -> str:
    """Write a page that loads nothing and runs nothing."""
    return _render("page.html", summary, _PAGE_ROWS, title)
