"""The plot of what changes for each group."""

from typing import Any, Self

import numpy as np

from sklearn_bop import Audit
from sklearn_bop._arguments import check_type
from sklearn_bop._report.advice import action_stamp
from sklearn_bop._report.chart import ShiftChart
from sklearn_bop._report.phrases import warnings_of
from sklearn_bop._report.reason import reason
from sklearn_bop._text import count
from sklearn_bop.plot._frame import (
    BLUE,
    LITERAL,
    axes,
    check_max_groups,
    draw_heading,
    finish,
    row_inches,
    titled,
    wrap,
    wrap_name,
)

_STYLES: dict[str, dict[str, Any]] = {
    "blind": {"marker": "o", "markersize": 8, "color": "0.35", "mfc": "white"},
    "personalized": {"marker": "o", "markersize": 5, "color": BLUE},
    "observed": {"marker": "|", "markersize": 15, "color": "black", "zorder": 1.9},
}


class ShiftDisplay:
    """Draw each group's move from the blind model to the personalized one.

    For decisions, what moves is the share that is told yes. For risks and regression
    it is the mean prediction. A stroke marks the mean outcome that was observed. Create
    the display with :meth:`from_audit`. It needs matplotlib.

    Parameters
    ----------
    audit : Audit
        The audit to draw.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Those of the last plot.
    points_ : dict of matplotlib Line2D
        The marks for "blind", "personalized" and "observed".

    Examples
    --------
    >>> from sklearn_bop import audit_predictions
    >>> from sklearn_bop.plot import ShiftDisplay
    >>> y, blind, personalized = [1, 1, 1, 0] * 5, [1, 0, 0, 0] * 5, [1, 1, 0, 0] * 5
    >>> audit = audit_predictions(y, blind, personalized, group_features=["a"] * 20)
    >>> ShiftDisplay.from_audit(audit).points_["personalized"].get_xdata()
    array([0.5])
    """

    def __init__(self, audit: Audit) -> None:
        self.audit = audit

    @classmethod
    def from_audit(
        cls, audit: Audit, *, max_groups: int | None = 20, ax: Any = None
    ) -> Self:
        """Draw `audit` as :meth:`plot` does, and return the display."""
        return cls(audit).plot(ax, max_groups=max_groups)

    def plot(self, ax: Any = None, *, max_groups: int | None = 20) -> Self:
        """Draw the moves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on; by default those of a new figure, sized to fit.
        max_groups : int or None, default=20
            The most groups to draw, or None for all. Harmed groups come first, then the
            largest. To draw one attribute's levels, pass ``audit.by(attribute)``.

        Returns
        -------
        display : ShiftDisplay
            This display.
        """
        check_max_groups(max_groups)
        check_type(self.audit, "audit", Audit, "Of a curve, pass one: curve[0.2].")
        results = self.audit._results
        chart = ShiftChart.of(results, max_groups or len(results.groups.n))
        if chart is None:
            raise ValueError(
                "This audit does not hold what the models say of each group. AUC, a "
                "custom loss, more than two classes, audit_counts and some audits from "
                "earlier releases lack that. Audit the rows again by a metric such as "
                "'brier' or 'net_benefit', for one class against the rest."
            )
        names = [wrap_name(row.name, i) for i, row in enumerate(chart.rows, start=1)]
        # The moves only describe, so the title gives no advice unless it is "void".
        heading = "What personalization changes for each group"
        if results.provenance.blockers:
            heading = f"{action_stamp(results)}: {reason(results)}"
        title = titled([heading], warnings_of(results))
        notes = [f"Each group's {chart.what}, beside its observed outcome"]
        if results.metric.judges_decisions:
            notes.append("A good model need not say yes as often as the outcome occurs")
        notes.append("In a small group, all three marks are uncertain")
        if left_out := len(results.groups.n) - len(names):
            notes.append(f"Not drawn: {count(left_out, 'more group')}")
        label = wrap(notes)
        widest = max(map(len, "\n".join(names).split("\n")))
        height = 1.5 + 0.19 * (title + label).count("\n")
        height += max((0.05 + row_inches(names)) * len(names), 0.9)
        ax = axes(ax, (5.8 + 0.07 * max(widest, 8), height))

        y = np.arange(len(names))
        values = {k: np.array([getattr(row, k) for row in chart.rows]) for k in _STYLES}
        ax.hlines(y, values["blind"], values["personalized"], BLUE, zorder=1.8)
        self.points_ = {
            kind: ax.plot(
                values[kind], y, linestyle="none", mew=1.5, label=kind, **pen
            )[0]
            for kind, pen in _STYLES.items()
        }
        ax.set_xticks(list(chart.ticks), list(chart.ticks.values()))
        ax.set_yticks(y, names, fontsize=9, **LITERAL)
        ax.set(xlim=(chart.left, chart.right), ylim=(max(len(names), 1) - 0.4, -0.6))
        ax.set_xlabel(label, **LITERAL)
        finish(ax, void=bool(results.provenance.blockers))
        draw_heading(ax, title, handletextpad=0.2)
        self.ax_, self.figure_ = ax, ax.figure
        return self
