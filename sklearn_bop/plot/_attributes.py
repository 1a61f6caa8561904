"""The plot of what each attribute adds."""

import textwrap
from typing import Any, Self

import numpy as np

from sklearn_bop._arguments import check_type
from sklearn_bop._audit.attributes import AttributeAudits
from sklearn_bop._report.attributes import AttributeReport
from sklearn_bop.plot._frame import (
    BLUE,
    LITERAL,
    RED,
    axes,
    draw_heading,
    stamp_void,
    wrap,
)


class AttributesDisplay:
    """Draw the table of attributes: each one's gain, and its bounds on the impact.

    An attribute is negligible when the bound on its benefit lies within the margin.
    For a metric without an impact, the plot shows the BoP. Create the display with
    :meth:`from_audits`. It needs matplotlib.

    Parameters
    ----------
    audits : AttributeAudits
        What :func:`~sklearn_bop.audit_attributes` returned.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Those of the last plot.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_bop import PersonalizationAuditor, audit_attributes
    >>> from sklearn_bop.datasets import make_personalization
    >>> from sklearn_bop.plot import AttributesDisplay
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group"]
    ... )
    >>> train, test = (make_personalization(2000, random_state=i) for i in (0, 1))
    >>> audits = audit_attributes(auditor, *train, *test)
    >>> display = AttributesDisplay.from_audits(audits)
    >>> [label.get_text() for label in display.ax_.get_yticklabels()]
    ['sex', 'age_group']
    """

    def __init__(self, audits: AttributeAudits) -> None:
        self.audits = audits

    @classmethod
    def from_audits(cls, audits: AttributeAudits, *, ax: Any = None) -> Self:
        """Draw `audits` as :meth:`plot` does, and return the display."""
        return cls(audits).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, by default in a new figure that fits; return this display."""
        remedy = "Pass what audit_attributes returned."
        check_type(self.audits, "audits", AttributeAudits, remedy)
        report = self.audits._report
        first, rows = report.results, report.rows
        warnings = [f"WARNING: {text}" for text in report.warnings(in_full=False)]
        title = wrap([f"{report.stamp}: {report.headline()}", *warnings])
        ax = axes(ax, (8.5, 1.9 + 0.5 * len(rows) + 0.19 * title.count("\n")))
        _draw_rows(ax, report)
        names = [textwrap.fill(row.name, 24) for row in rows]
        ax.set_yticks(range(len(rows)), names, **LITERAL)
        outcomes = ax.secondary_yaxis("right")
        outcomes.set_ticks(range(len(rows)), [row.outcome for row in rows])
        outcomes.tick_params(length=0)
        if report.together is not None:
            ax.axhline(len(rows) - 1.5, color="0.6", linewidth=0.8, linestyle=":")
        what = "Overall gain" if first.impact else "Smallest gain of any group"
        unit = ", in percentage points" if first.metric.in_points else ""
        label = f"{what} in {first.metric.title}{unit}"
        ax.set_xlabel(
            wrap([label, "(the bounds allow for picking among the rows)"]), **LITERAL
        )
        ax.set_ylim(len(rows) - 0.5, -0.5)
        if first.provenance.blockers:
            stamp_void(ax)
        draw_heading(ax, title, handletextpad=0.3)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _draw_rows(ax: Any, report: AttributeReport) -> None:
    rows, scale = report.rows, report.units.scale
    y = np.arange(len(rows))
    impacts = [row.shown.impact for row in rows if row.shown.impact]
    gain = [row.shown.overall_gain if impacts else row.shown.groups.bop for row in rows]
    ax.plot(scale * np.array(gain), y, "o", color="black", label="gain", zorder=3)
    ax.axvline(
        0 if impacts else scale * report.results.epsilon, color="0.5", linewidth=0.8
    )
    if impacts:
        sizes = [(i.margin, i.max_harm, i.max_benefit) for i in impacts]
        margin, harm, benefit = scale * np.transpose(sizes)
        ax.plot(-harm, y + 0.22, "<", color=RED, label="harm at most")
        ax.plot(benefit, y + 0.22, ">", color=BLUE, label="benefit at most")
        ax.barh(y, 2 * margin, 0.8, -margin, color="0.9", label="within the margin")
    ends = scale * np.transpose([row.interval for row in rows])
    ax.use_sticky_edges = False
    ax.update_datalim([(end, 0) for end in ends[np.isfinite(ends)]])
    ax.autoscale_view()
    ax.set_xlim(limits := ax.get_xlim())
    ax.hlines(y, *np.clip(ends, *limits), color="black")
