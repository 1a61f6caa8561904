"""The report in HTML: a page of its own, or a fragment for a notebook."""

from collections.abc import Sequence

from sklearn_bop._report import facts, reasons, verdict
from sklearn_bop._report.chart import render_chart
from sklearn_bop._report.facts import Fact
from sklearn_bop._report.markup import Markup, tag
from sklearn_bop._report.style import CSS, SCOPE
from sklearn_bop._report.summary import Summary
from sklearn_bop._report.table import Table, tabulate

_NAMED = 15
_PAGE_ROWS = 1000
_NOTEBOOK_ROWS = 200


def _bullets(items: Sequence[str]) -> str:
    return tag("ul", *(tag("li", item) for item in items)) if items else ""


def _facts(found: Sequence[Fact]) -> Markup:
    entries = []
    for fact in found:
        code = [" ", tag("code", fact.code)] if fact.code else []
        entries += [tag("dt", fact.name), tag("dd", fact.text, *code)]
    return tag("dl", *entries)


def _verdict(summary: Summary) -> Markup:
    stamp = tag("strong", f"{verdict.stamp(summary)}:")
    parts = [tag("p", stamp, " ", verdict.headline(summary), class_="bop-headline")]
    callouts = verdict.callouts(summary)
    for callout in callouts:
        lead = tag("strong", "Warning: ") if callout.warning else ""
        kind = "bop-warning" if callout.warning else "bop-callout"
        text = tag("p", lead, callout.text)
        parts.append(tag("div", text, _bullets(callout.groups), class_=kind))
    colour = summary.verdict
    if colour == "certified" and any(callout.warning for callout in callouts):
        colour = "inconclusive"  # nothing should reassure beside a warning
    return tag("div", *parts, class_=f"bop-verdict bop-{colour}")


def _table(summary: Summary, table: Table) -> list[Markup]:
    head = tag("tr", *(tag("th", name, scope="col") for name in table.header))
    rows = (
        tag(
            "tr",
            tag("th", tag("bdi", name), scope="row"),
            *(tag("td", cell) for cell in cells),
            class_=f"bop-{summary.status[i].replace(' ', '-')}",
        )
        for (name, *cells), i in zip(table.rows, table.positions, strict=True)
    )
    grid = tag("table", tag("thead", head), tag("tbody", *rows))
    return [
        tag("p", "The table scrolls sideways.", class_="bop-note bop-narrow"),
        tag("div", grid, class_="bop-scroll", tabindex=0),
    ]


def _groups(summary: Summary, limit: int) -> list[Markup]:
    """List the groups of the plot, and fold a longer table away."""

    def notes(texts: Sequence[str]) -> list[Markup]:
        return [tag("p", text, class_="bop-note") for text in texts]

    short = tabulate(summary, _NAMED)
    parts = [*_table(summary, short), *notes(short.notes)]
    if len(summary.groups) > _NAMED:
        long = tabulate(summary, limit)
        whole = len(long.rows) == len(summary.groups)
        title = f"Show {'all ' * whole}{len(long.rows):,} groups"
        further = notes([note for note in long.notes if note not in short.notes])
        folded = tag("details", tag("summary", title), *_table(summary, long), *further)
        parts.append(folded)
    return parts


def _report(summary: Summary, limit: int) -> str:
    parts = [
        tag("h1", facts.TITLE),
        _verdict(summary),
        tag("p", facts.definition(summary)),
        _facts(facts.figures(summary)),
    ]
    if found := reasons.reasons(summary) + reasons.limits(summary):
        parts += [tag("h2", reasons.HEADING), _facts(found)]
    parts += [tag("h2", "Gain by group"), render_chart(summary, _NAMED)]
    parts += [tag("h2", "Table of groups"), *_groups(summary, limit)]
    caveats = _bullets([*summary.caveats, facts.conditions(summary)])
    parts += [tag("h2", facts.CAVEATS), Markup(caveats)]
    parts += [tag("h2", facts.METHOD), _facts(facts.method(summary))]
    parts.append(tag("p", facts.signature(summary), class_="bop-note"))
    # The last two classes turn off MathJax 2 and 3.
    classes = f"{SCOPE} tex2jax_ignore mathjax_ignore"
    report = tag("div", Markup("\n".join(parts)), class_=classes)
    # ASCII reads the same whatever encoding the caller saves it in.
    return report.encode("ascii", "xmlcharrefreplace").decode()


def render_fragment(summary: Summary) -> str:
    """Write the report for a place inside another page."""
    return f"<style>{CSS}</style>\n{_report(summary, _NOTEBOOK_ROWS)}"


def render_page(summary: Summary) -> str:
    """Write a page that loads nothing and runs nothing."""
    return f"""\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'">
<title>{facts.TITLE}: {verdict.stamp(summary)}</title>
<style>body {{ margin: 0; background: #fff; }}{CSS}</style>
</head>
<body>
{_report(summary, _PAGE_ROWS)}
</body>
</html>
"""
