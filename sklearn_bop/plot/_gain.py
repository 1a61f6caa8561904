"""The plot of each group's gain."""

import textwrap
from numbers import Integral
from typing import Any, Self

import numpy as np

import sklearn_bop
from sklearn_bop import Audit, audit_predictions
from sklearn_bop._audit.summarize import summarize
from sklearn_bop._extras import require
from sklearn_bop._report.chart import Chart
from sklearn_bop._report.summary import Summary
from sklearn_bop._text import count

# Okabe and Ito's colours. Markers and dashes repeat what they say.
_STYLES = {
    "refuted": ("#D55E00", "D", "#D55E00", "solid"),
    "inconclusive": ("#666666", "o", "white", "solid"),
    "certified": ("#0072B2", "o", "#0072B2", "solid"),
    "excluded": ("#999999", "s", "white", "dotted"),
}
_MOST_NAMED = 60
_NAME_WIDTH, _NAME_LINES = 56, 3
_TEXT_WIDTH = 64
# A name is text, even with a dollar sign in it.
_LITERAL = {"parse_math": False, "usetex": False}


class GainDisplay:
    """Draw each group's gain and its bounds against the threshold, worst first.

    The verdict is certified when every included group's bar lies right of the
    threshold, and refuted when one lies left of it. Create the display with
    :meth:`from_audit`, :meth:`from_estimator` or :meth:`from_predictions`. It needs
    matplotlib.

    Parameters
    ----------
    audit : Audit
        The audit to draw.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes of the last plot.
    figure_ : matplotlib Figure
        The figure that holds them.
    points_ : dict of matplotlib Line2D
        The estimated gains, by status.
    bars_ : dict of matplotlib LineCollection
        The bounds, by status.
    threshold_line_ : matplotlib Line2D
        The line at `epsilon`.

    Examples
    --------
    >>> from sklearn_bop.plot import GainDisplay
    >>> display = GainDisplay.from_predictions(
    ...     [1] * 40,
    ...     [0] * 20 + [1] * 20,
    ...     [1] * 30 + [0] * 10,
    ...     group_features={"sex": ["female"] * 20 + ["male"] * 20},
    ... )
    >>> [label.get_text() for label in display.ax_.get_yticklabels()]
    ['male (n=20)', 'female (n=20)']
    """

    def __init__(self, audit: Audit) -> None:
        self.audit = audit

    @classmethod
    def from_audit(
        cls, audit: Audit, *, max_groups: int | None = 20, ax: Any = None
    ) -> Self:
        """Draw an audit.

        Parameters
        ----------
        audit : Audit
            The audit to draw.
        max_groups, ax : optional
            As in :meth:`plot`.

        Returns
        -------
        display : GainDisplay
            The display.
        """
        return cls(audit).plot(ax, max_groups=max_groups)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        epsilon: float = 0.0,
        alpha: float = 0.05,
        max_groups: int | None = 20,
        ax: Any = None,
    ) -> Self:
        """Audit a fitted estimator, and draw the result.

        Parameters
        ----------
        estimator, X, y, epsilon, alpha : object
            As in :func:`~sklearn_bop.audit_estimator`.
        max_groups, ax : optional
            As in :meth:`plot`.

        Returns
        -------
        display : GainDisplay
            The display, which keeps the result as `audit`.
        """
        _prepare(max_groups)
        # Looked up here, so that drawing an audit does not load the estimators.
        audit = sklearn_bop.audit_estimator(
            estimator, X, y, epsilon=epsilon, alpha=alpha
        )
        return cls.from_audit(audit, max_groups=max_groups, ax=ax)

    @classmethod
    def from_predictions(
        cls,
        y_true: Any,
        y_blind: Any,
        y_personalized: Any,
        *,
        group_features: Any,
        max_groups: int | None = 20,
        ax: Any = None,
        **audit_params: Any,
    ) -> Self:
        """Audit two models' predictions, and draw the result.

        Parameters
        ----------
        y_true, y_blind, y_personalized, group_features : array-like or str
            As in :func:`~sklearn_bop.audit_predictions`.
        max_groups, ax : optional
            As in :meth:`plot`.
        **audit_params : dict
            Passed to :func:`~sklearn_bop.audit_predictions`.

        Returns
        -------
        display : GainDisplay
            The display, which keeps the result as `audit`.
        """
        _prepare(max_groups)
        audit = audit_predictions(
            y_true,
            y_blind,
            y_personalized,
            group_features=group_features,
            **audit_params,
        )
        return cls.from_audit(audit, max_groups=max_groups, ax=ax)

    def plot(self, ax: Any = None, *, max_groups: int | None = 20) -> Self:
        """Draw the gains. An arrow marks a bar that goes on past the axes.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            The axes to draw on; by default those of a new figure, sized to fit.
        max_groups : int or None, default=20
            The most groups to draw, or None for all. Refuted groups come first, and
            the plot counts what it leaves out. Past 60, groups get ranks, not names.

        Returns
        -------
        display : GainDisplay
            This display.
        """
        pyplot, audit = _prepare(max_groups), self.audit
        if not isinstance(audit, Audit):
            raise TypeError(
                f"audit must be an Audit, but got a {type(audit).__name__}. For a "
                "fitted auditor, use GainDisplay.from_estimator(auditor, X, y)."
            )
        summary = summarize(audit._findings, audit._provenance)
        chart = Chart(summary, max_groups or len(summary.groups))
        shown, threshold = chart.shown, chart.threshold
        names = _names(chart) if len(shown) <= _MOST_NAMED else []
        title = _title(summary)
        label = "\n".join(
            textwrap.fill(text, _TEXT_WIDTH) for text in [chart.label, *chart.notes]
        )
        if ax is None:
            size = _figure_size(names, title + label)
            _, ax = pyplot.subplots(figsize=size, layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure

        ax.set_xlim(chart.left, chart.right)
        columns = summary.status, chart.gain, chart.low, chart.high
        self._draw_groups(*(column[shown] for column in columns), dense=not names)
        if threshold:
            ax.axvline(0, color="0.75", linewidth=0.8, zorder=1)
        self.threshold_line_ = ax.axvline(
            threshold, color="black", linestyle="--", linewidth=1, zorder=2.5
        )
        self.threshold_line_.set_label(f"threshold ({threshold:.12g})")

        if names:
            ax.set_yticks(np.arange(1, len(names) + 1), names, fontsize=9, **_LITERAL)
        else:
            ax.set_ylabel("Groups, ranked by gain")
        margin = max(0.6, len(shown) / 50)
        ax.set_ylim(len(shown) + margin, 1 - margin)
        ax.set_xlabel(label, **_LITERAL)
        ax.grid(axis="x", color="0.92")
        ax.set_axisbelow(True)
        ax.spines[["top", "right"]].set_visible(False)
        # The legend sits between the title and the axes, where it covers no bar.
        handles = [*self.points_.values(), self.threshold_line_]
        ax.legend(
            handles=handles,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=len(handles),
            columnspacing=1,
            handlelength=1.4,
            handletextpad=0.3,
            frameon=False,
            fontsize=9,
            borderaxespad=0.1,
            borderpad=0.2,
            markerscale=1 if names else 2,
        )
        ax.set_title(title, loc="left", fontsize=11, pad=24, **_LITERAL)
        return self

    def _draw_groups(
        self, status: Any, gain: Any, low: Any, high: Any, *, dense: bool
    ) -> None:
        ax, y = self.ax_, np.arange(1, len(gain) + 1)
        left, right = ax.get_xlim()
        self.points_, self.bars_ = {}, {}
        for name, (colour, marker, face, dashes) in _STYLES.items():
            rows = (status == name) & ~np.isnan(gain)
            if not rows.any():
                continue
            faint = dense and name != "refuted"
            self.bars_[name] = ax.hlines(
                y[rows],
                np.clip(low[rows], left, right),
                np.clip(high[rows], left, right),
                colors=colour,
                linestyles=dashes,
                linewidth=np.clip(200 / len(gain), 0.1 if faint else 0.6, 1.8),
                alpha=np.clip(600 / len(gain), 0.06, 0.45) if faint else 1,
                zorder=2 if faint else 2.2,
            )
            (self.points_[name],) = ax.plot(
                gain[rows],
                y[rows],
                linestyle="none",
                marker=marker,
                markersize=3 if dense else 6,
                markeredgewidth=0.6 if dense else 1.3,
                color=colour,
                markerfacecolor=face,
                label=name,
                zorder=4 if name == "refuted" else 3,
            )
            # Carets 4 and 5 point left and right, with their tips on the spot.
            for edge, past, caret in (left, low < left, 4), (right, high > right, 5):
                ends = y[rows & past]
                style = {"color": colour, "markersize": 2 if dense else 6}
                ax.plot(
                    [edge] * len(ends), ends, linestyle="none", marker=caret, **style
                )
        if not dense:
            for row in y[np.isnan(gain)]:
                excluded = status[row - 1] == "excluded"
                text = "no data, excluded" if excluded else "no data"
                place = {"transform": ax.get_yaxis_transform(), "va": "center"}
                ax.text(0.02, row, text, color="0.4", fontsize=9, **place)


def _prepare(max_groups: Any) -> Any:
    """Fail before any rows are read, and return pyplot."""
    whole = isinstance(max_groups, Integral) and not isinstance(max_groups, bool)
    if max_groups is not None and not (whole and max_groups >= 1):
        raise ValueError(
            "max_groups must be a whole number of at least 1, or None for all groups, "
            f"but got {max_groups!r}."
        )
    return require("matplotlib.pyplot", extra="plot", purpose="GainDisplay")


def _names(chart: Chart) -> list[str]:
    names = []
    for rank, row in enumerate(chart.rows, start=1):
        lines = textwrap.wrap(row.name, _NAME_WIDTH, break_on_hyphens=False)
        if len(lines) > _NAME_LINES:
            # The rank tells apart names that differ only in the part that is cut.
            lines = [*lines[: _NAME_LINES - 1], f"... (group {rank:,})"]
        names.append("\n".join(lines) + f" (n={row.n:,})")
    return names


def _title(summary: Summary) -> str:
    title = summary.verdict.capitalize()
    if summary.approximate:
        title += " (approximate)"
    if summary.verdict == "refuted":
        fault = "short of the threshold" if summary.epsilon > 0 else "harmed"
        title += (
            f": {count(summary.having('refuted').sum(), 'group')} shown to be {fault}"
        )
    lines = textwrap.wrap(title, _TEXT_WIDTH)
    if not summary.included.all():
        covered = f"{summary.included.sum():,} of {len(summary.groups):,}"
        lines.append(f"The verdict covers {covered} groups")
    if summary.source == "training_rows":
        lines.append("WARNING: audited on training rows, so there is no guarantee")
    if harmed := summary.harmed_excluded.sum():
        groups = count(harmed, "excluded group")
        lines.append(f"WARNING: {groups} would be refuted if included")
    return "\n".join(lines)


def _figure_size(names: list[str], text: str) -> tuple[float, float]:
    """Return a size in inches at which no name overlaps another."""
    frame = 1.5 + 0.2 * text.count("\n")
    if not names:
        return 7, frame + 4
    lines = [name.split("\n") for name in names]
    longest = max(len(line) for name in lines for line in name)
    row = 0.17 + 0.15 * max(map(len, lines))
    return 5.8 + 0.08 * longest, frame + max(row * len(names), 0.9)
