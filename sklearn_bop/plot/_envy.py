"""The heat map of what each group gains by reporting truthfully."""

from typing import Any, Self

import numpy as np

from sklearn_bop._arguments import check_type
from sklearn_bop._audit.envy import EnvyAudit
from sklearn_bop._report.envy import EnvyReport
from sklearn_bop.plot._frame import LITERAL, axes, draw_heading, stamp_void, wrap
from sklearn_bop.plot._heatmap import draw_heatmap

# Each kind of pair has a shape, so that none is told by colour alone.
_MARKERS = {
    "refuted": ("X", "black"),
    "certified": ("o", "black"),
    "inconclusive": ("o", "white"),
    "tied": ("D", "0.6"),
    "too small to judge": ("$?$", "black"),
    "excluded": ("s", "white"),
    "no data": ("v", "white"),
}


class EnvyDisplay:
    """Draw each true group against each reported one, with a mark for the status.

    Create the display with :meth:`from_audit`. It needs matplotlib.

    Parameters
    ----------
    audit : EnvyAudit
        What :func:`~sklearn_bop.audit_envy` returned.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Those of the last plot.
    image_ : matplotlib AxesImage
        The gains, with a row for each true group.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_bop import PersonalizationAuditor, audit_envy
    >>> from sklearn_bop.datasets import make_personalization
    >>> from sklearn_bop.plot import EnvyDisplay
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group"]
    ... ).fit(*make_personalization(2000, random_state=0))
    >>> envy = audit_envy(auditor, *make_personalization(2000, random_state=1))
    >>> EnvyDisplay.from_audit(envy).image_.get_array().shape
    (6, 6)
    """

    def __init__(self, audit: EnvyAudit) -> None:
        self.audit = audit

    @classmethod
    def from_audit(cls, audit: EnvyAudit, *, ax: Any = None) -> Self:
        """Draw `audit` as :meth:`plot` does, and return the display."""
        return cls(audit).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, by default in a new figure that fits; return this display."""
        check_type(self.audit, "audit", EnvyAudit, "Pass what audit_envy returned.")
        report = self.audit._report
        results, words = report.results, report.document()
        names = [report.labels[i] for i in range(report.pairs.max() + 1)]
        texts = [f"{words.stamp}: {words.headline}"]
        title = wrap(texts + [f"WARNING: {warning}" for warning in words.warnings])
        cell = float(np.clip(8 / len(names), 0.18, 0.75))
        side, margin = cell * len(names), 0.07 * max(map(len, names))
        height = max(side, 2.5) + margin + 1.7 + 0.19 * title.count("\n")
        ax = axes(ax, (max(1.2 * side, 5) + margin + 2.6, height))
        scale = results.groups.units.scale
        gains = np.full((len(names), len(names)), np.nan)
        shown = np.where(results.groups.private, np.nan, results.groups.gain)
        gains[tuple(report.pairs.T)] = scale * shown
        # A few rows can give an extreme gain, which would wash out all the others.
        telling = shown if results.small.all() else shown[~results.small]
        top = scale * (np.nanmax(np.abs(telling), initial=0) or 0.01)
        unit = " (points)" if results.metric.in_points else ""
        self.image_ = draw_heatmap(
            ax,
            gains,
            rows=names,
            columns=names,
            label=f"Gain in {results.metric.title} from the truth{unit}\n"
            "below 0: misreporting does better",
            top=top,
            write=lambda value: results.groups.units.gain(value / scale),
            signed=True,
        )
        ticks, style = range(len(names)), {"fontsize": 9, **LITERAL}
        ax.set_xticks(
            ticks, names, rotation=45, ha="right", rotation_mode="anchor", **style
        )
        sizes = np.zeros(len(names), dtype=int)
        np.maximum.at(sizes, report.pairs[:, 0], results.groups.n)
        rows = [f"{name} (n={n:,})" for name, n in zip(names, sizes, strict=True)]
        ax.set_yticks(ticks, rows, **style)
        _mark_statuses(ax, report, beside_numbers=bool(ax.texts))
        ax.set(xlabel="Reported group", ylabel="True group", facecolor="0.8")
        ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(len(names) - 0.5, -0.5))
        if results.provenance.blockers:
            stamp_void(ax)
        draw_heading(ax, title, columnspacing=0.8, handletextpad=0)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _mark_statuses(ax: Any, report: EnvyReport, *, beside_numbers: bool) -> None:
    from matplotlib.patheffects import withStroke

    status = report.results.groups.status
    open_pairs = status == "inconclusive"
    kinds = np.where(open_pairs & report.results.small, "too small to judge", status)
    kinds = np.where(open_pairs & report.tied, "tied", kinds)
    for kind, (marker, face) in _MARKERS.items():
        if (flags := kinds == kind).any():
            true, reported = report.pairs[flags].T
            ax.scatter(
                reported,
                true - (0.3 if beside_numbers else 0),
                s=70 if kind == "refuted" else 30,
                marker=marker,
                facecolors=face,
                edgecolors="black",
                linewidths=0.6,
                path_effects=[withStroke(linewidth=2.5, foreground="white")],
                label=kind,
            )
