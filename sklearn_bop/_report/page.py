"""A report in HTML: a page of its own, or a fragment for a notebook."""

from functools import cache
from typing import TYPE_CHECKING

from sklearn_bop._report.document import CAVEATS, METHOD, Document
from sklearn_bop._text import count, printable

if TYPE_CHECKING:
    from jinja2 import Environment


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
    templates.globals.update(count=count, CAVEATS=CAVEATS, METHOD=METHOD)
    return templates


def render_html(report: Document, frame: str, title: str | None = None) -> str:
    """Write it within "page.html" or "notebook.html", which load and run nothing."""
    template = _templates().get_template(frame)
    html = template.render(report=report, title=report.heading(title))
    # ASCII reads the same whatever encoding the caller saves it in.
    return html.encode("ascii", "xmlcharrefreplace").decode()
