"""The decision curve, with each group's gain along it."""

import math
from typing import Any, Self

import numpy as np

from sklearn_bop import AuditCurve
from sklearn_bop._arguments import check_type
from sklearn_bop._report.curve import (
    Band,
    CurveChart,
    headline,
    stamp,
)
from sklearn_bop._results.curve import CurveResults
from sklearn_bop.plot._frame import (
    BLUE,
    LITERAL,
    RED,
    axes,
    check_max_groups,
    draw_heading,
    finish,
    titled,
    wrap,
    wrap_name,
)

# The personalized model, the blind one, treating all and treating none.
_PENS = (BLUE, "solid"), (RED, "dashed"), ("0.4", "dashdot"), ("0.4", "dotted")
_COLUMNS = 3
_CURVE_INCHES, _GROUP_INCHES = 2.9, 1.3


class CurveDisplay:
    """Draw the decision curve, and under it each group's gain with its bounds.

    The curve has both models, and the policies of treating everyone and nobody. Create
    the display with :meth:`from_curve`. It needs matplotlib.

    Parameters
    ----------
    curve : AuditCurve
        What :func:`~sklearn_bop.audit_curve` returned.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Those of the decision curve in the last plot. Values across are in percent.
    lines_ : dict of matplotlib Line2D
        The curves "personalized", "blind", "treat_all" and "treat_none".
    group_axes_ : dict of matplotlib Axes
        The panel of each group that is drawn, by its name in `Audit.group_labels`.

    Examples
    --------
    >>> from sklearn_bop import audit_curve
    >>> from sklearn_bop.plot import CurveDisplay
    >>> curve = audit_curve(
    ...     y_true=[1, 0] * 40,
    ...     y_blind=[0.25, 0.25] * 40,
    ...     y_personalized=[0.45, 0.05] * 40,
    ...     group_features={"sex": ["F"] * 50 + ["M"] * 30},
    ...     thresholds=[0.1, 0.2, 0.3],
    ... )
    >>> list(CurveDisplay.from_curve(curve).group_axes_)
    ['F', 'M']
    """

    def __init__(self, curve: AuditCurve) -> None:
        self.curve = curve

    @classmethod
    def from_curve(
        cls, curve: AuditCurve, *, max_groups: int | None = 6, ax: Any = None
    ) -> Self:
        """Draw `curve` as :meth:`plot` does, and return the display."""
        return cls(curve).plot(ax, max_groups=max_groups)

    def plot(self, ax: Any = None, *, max_groups: int | None = 6) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes of the decision curve, which give up room for the groups' panels.
            By default, those of a new figure, sized to fit.
        max_groups : int or None, default=6
            The most groups to draw: 0 for the decision curve alone, or None for all.
            Groups that are seen to be harmed come first, then the largest.

        Returns
        -------
        display : CurveDisplay
            This display.
        """
        check_max_groups(max_groups, least=0)
        check_type(self.curve, "curve", AuditCurve, "Pass what audit_curve returned.")
        results = self.curve._results
        limit = len(results.first.groups.n) if max_groups is None else max_groups
        chart, title = CurveChart(results, limit), _title(results)
        height = 1.4 + 0.19 * title.count("\n") + _CURVE_INCHES
        if rows := math.ceil(len(chart.bands) / _COLUMNS):
            height += 0.7 + rows * (_GROUP_INCHES + 0.6)
        ax = axes(ax, (7.5, height))
        panels = _make_room(ax, chart, rows) if rows else []
        self.lines_ = _draw_curves(ax, chart)
        draw_heading(ax, title, columnspacing=0.9, handletextpad=0.4)
        self.group_axes_ = {}
        for rank, (panel, band) in enumerate(zip(panels, chart.bands, strict=True)):
            _draw_band(panel, chart, band, rank)
            self.group_axes_[band.name] = panel
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _title(curve: CurveResults) -> str:
    text = f"{stamp(curve)}: {headline(curve)}"
    return titled([text], curve.choice.basis.caveats, width=80)


def _make_room(ax: Any, chart: CurveChart, rows: int) -> list[Any]:
    """Shrink the axes, and put the groups' panels and their caption underneath."""
    if ax.get_subplotspec() is None:
        raise ValueError(
            "The groups' panels need axes that are part of a grid, as those of "
            "plt.subplots are. Pass such axes, or max_groups=0."
        )
    columns = min(len(chart.bands), _COLUMNS)
    heights = [_CURVE_INCHES, *[_GROUP_INCHES] * rows, 0.6]
    # A figure without a layout engine leaves only this space for titles and labels.
    space = {} if ax.figure.get_layout_engine() else {"hspace": 0.6, "wspace": 0.3}
    grid = ax.get_subplotspec().subgridspec(
        len(heights), columns, height_ratios=heights, **space
    )
    ax.set_subplotspec(grid[0, :])
    caption = ax.figure.add_subplot(grid[-1, :])
    caption.set_axis_off()
    text = wrap([f"{chart.gain_label}. {' '.join(chart.notes)}"], width=88)
    caption.text(0, 1, text, fontsize=9, va="top", **LITERAL)
    return [
        ax.figure.add_subplot(grid[1 + i // columns, i % columns])
        for i in range(len(chart.bands))
    ]


def _frame(ax: Any, chart: CurveChart) -> None:
    ax.set_xlim(chart.across.left, chart.across.right)
    finish(ax, void=bool(chart.curve.first.provenance.blockers), grid="both")


def _draw_curves(ax: Any, chart: CurveChart) -> dict[str, Any]:
    lines, marker = {}, "o" if len(chart.x) == 1 else ""
    for (key, label), (colour, dashes) in zip(chart.names.items(), _PENS, strict=True):
        pen = {"color": colour, "linestyle": dashes, "marker": marker}
        (lines[key],) = ax.plot(chart.x, chart.lines[key], label=label, **pen)
    ax.set_ylim(chart.score_scale.left, chart.score_scale.right)
    ax.set(xlabel=chart.x_label, ylabel=chart.score_label)
    _frame(ax, chart)
    return lines


def _draw_band(ax: Any, chart: CurveChart, band: Band, rank: int) -> None:
    ends = chart.gain_scale.left, chart.gain_scale.right
    low, high = np.clip([band.low, band.high], *ends)
    # The band's edge is drawn too, so that a single value has one.
    ax.fill_between(chart.x, low, high, color=BLUE, alpha=0.18, linewidth=1)
    ax.axhline(chart.epsilon, color="0.3", linestyle="dashed", linewidth=1)
    ax.plot(chart.x, band.gain, color=BLUE, marker="o" if len(chart.x) == 1 else "")
    ax.plot(chart.x[band.harmed], band.gain[band.harmed], "D", color=RED, markersize=4)
    ax.set_ylim(*ends)
    ax.tick_params(labelsize=8, labelleft=rank % _COLUMNS == 0)
    if rank % _COLUMNS == 0:
        ax.set_ylabel("Gain", fontsize=9)
    name = f"{wrap_name(band.name, rank + 1, width=22)} ({band.share})"
    ax.set_title(name, loc="left", fontsize=9, **LITERAL)
    _frame(ax, chart)
