"""The gain plot, as inline SVG.

Each group has its own strip of SVG, placed in percent, beside a name in plain HTML.
Names can then wrap and text keeps its size, from a desktop down to a phone.
"""

import math
from dataclasses import dataclass

import numpy as np

from sklearn_bop._report.markup import Markup, tag
from sklearn_bop._report.summary import Positions, Summary
from sklearn_bop._report.table import at_odds, choose, left_out
from sklearn_bop._text import count

_BANDS = 150
_MARKERS = {
    "certified": "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0z",
    "inconclusive": "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z",
    "refuted": "M-6 0L0-6L6 0L0 6z",
    "excluded": "M-3.5-3.5h7v7h-7z",
}


@dataclass(frozen=True)
class _Axis:
    """A range of gains, and the lines that run across every strip."""

    summary: Summary
    left: float
    right: float

    @classmethod
    def covering(cls, summary: Summary, shown: Positions) -> "_Axis":
        """Show every estimate, but let no very wide bar squeeze the others."""
        points = np.append(summary.gain[shown], [0, summary.epsilon])
        left, right = np.nanmin(points), np.nanmax(points)
        if len(judged := shown[summary.judged[shown]]):
            low, high = summary.low[judged], summary.high[judged]
            reach = max(right - left, 2 * np.median(high - low))
            left = np.clip(low.min(), left - reach, left)
            right = np.clip(high.max(), right, right + reach)
        margin = 0.05 * (right - left) or 0.01
        return cls(summary, float(left - margin), float(right + margin))

    def x(self, value: float) -> str:
        share = (value - self.left) / (self.right - self.left)
        return f"{100 * min(max(share, 0), 1):.2f}%"

    def ticks(self) -> list[float]:
        rough = (self.right - self.left) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(m * power for m in (1, 2, 5, 10) if m * power >= rough * 0.999)
        first, last = math.ceil(self.left / step), math.floor(self.right / step)
        return [i * step for i in range(first, last + 1)]

    def strip(self, *children: Markup, **attributes: object) -> Markup:
        lines = [(x, "bop-zero" if x == 0 else "bop-grid") for x in self.ticks()]
        *grid, threshold = (
            tag("line", x1=self.x(x), x2=self.x(x), y1=0, y2="100%", class_=kind)
            for x, kind in [*lines, (self.summary.epsilon, "bop-threshold")]
        )
        drawing = tag("svg", *grid, threshold, *children, role="img", **attributes)
        return tag("div", drawing, class_="bop-strip")

    def shape(self, path: str, value: float, y: str, kind: str) -> Markup:
        return tag("svg", tag("path", d=path, class_=kind), x=self.x(value), y=y)

    def scale(self) -> Markup:
        labels = (
            tag("text", "+" * (x > 0) + self.summary.units.exact(x), x=self.x(x), y=16)
            for x in self.ticks()
        )
        strip = tag("div", tag("svg", *labels), class_="bop-strip")
        return tag("div", tag("div"), strip, class_="bop-row bop-scale")


def _bar(axis: _Axis, i: int) -> Markup:
    summary, parts = axis.summary, []
    status, gain, units = summary.status[i], summary.gain[i], summary.units
    low, high, spoken = summary.low[i], summary.high[i], "no data"
    if not np.isnan(gain):
        spoken = f"gain {units.gain(gain)}"
        if summary.judged[i]:
            spoken += f", from {units.low(low)} to {units.high(high)}"
        else:
            low, high = -math.inf, math.inf
        ends = {"x1": axis.x(low), "x2": axis.x(high), "y1": "50%", "y2": "50%"}
        parts.append(tag("line", class_="bop-bar", **ends))
        if low < axis.left:
            parts.append(axis.shape("M6-4L0 0L6 4", low, "50%", "bop-bar"))
        if high > axis.right:
            parts.append(axis.shape("M-6-4L0 0L-6 4", high, "50%", "bop-bar"))
        parts.append(axis.shape(_MARKERS[status], gain, "50%", "bop-mark"))
    return axis.strip(*parts, aria_label=spoken)


def _named_rows(summary: Summary, shown: Positions) -> list[Markup]:
    axis, odd, rows = _Axis.covering(summary, shown), at_odds(summary), []
    for i in shown.tolist():
        status = summary.status[i] + "*" * bool(odd[i])
        detail = tag("small", f"{count(summary.n[i], 'row')}, ", tag("b", status))
        name = tag("div", tag("bdi", summary.labels[i]), " ", detail, class_="bop-name")
        kind = summary.status[i].replace(" ", "-")
        rows.append(tag("div", name, _bar(axis, i), class_=f"bop-row bop-{kind}"))
    return [*rows, axis.scale()]


def _overview(summary: Summary) -> list[Markup]:
    """Draw every measured group, several to a line if there are very many."""
    measured = np.flatnonzero(~np.isnan(summary.gain))
    axis = _Axis.covering(summary, measured)
    bands = np.array_split(measured, min(len(measured), _BANDS))
    bars, estimates, marks = [], [], []
    for row, band in enumerate(bands):
        y = f"{100 * (row + 0.5) / len(bands):.2f}%"
        gains = summary.gain[band]
        low, high = summary.low[band].min(), summary.high[band].max()
        bars.append(tag("line", x1=axis.x(low), x2=axis.x(high), y1=y, y2=y))
        estimates.append(
            tag("line", x1=axis.x(gains[0]), x2=axis.x(gains[-1]), y1=y, y2=y)
        )
        if len(refuted := gains[summary.status[band] == "refuted"]):
            marks.append(axis.shape(_MARKERS["refuted"], refuted[0], y, "bop-mark"))
    text = "Worst gain at the top. "
    if len(bands) < len(measured):
        text += f"Each line spans the bounds of up to {len(bands[0]):,} groups. "
    if marks:
        text += "A diamond marks a line with a refuted group."
    title = f"All {len(measured):,} groups" + " with data" * (
        len(measured) < len(summary.groups)
    )
    strip = axis.strip(
        tag("g", *bars, class_="bop-bands"),
        tag("g", *estimates, class_="bop-estimates"),
        tag("g", *marks, class_="bop-refuted"),
        aria_label=title,
    )
    name = tag("div", title, " ", tag("small", text), class_="bop-name")
    return [tag("div", name, strip, class_="bop-row bop-overview"), axis.scale()]


def render_chart(summary: Summary, limit: int) -> Markup:
    """Draw up to `limit` groups by name, and all of them in outline if that is more."""
    shown, units = choose(summary, limit), summary.units
    rows = _named_rows(summary, shown)
    unit = ", in points" * summary.right_or_wrong
    caption = (
        f"Gain in {summary.metric}{unit}; further right is better. The dashed line is "
        f"the threshold, {units.exact(summary.epsilon)}. Each bar runs from the low to "
        f"the high {'approximate ' * summary.approximate}bound, and an arrow means "
        "that it goes on."
    )
    if len(shown) < len(summary.groups):
        caption += f" Not named: {left_out(summary, shown)}."
        if not np.isnan(summary.gain).all():
            rows += _overview(summary)
    return tag("figure", *rows, tag("figcaption", caption))
