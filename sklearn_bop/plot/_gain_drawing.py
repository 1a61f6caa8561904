"""Draw the layout of the gain chart on matplotlib axes."""

from typing import Any

import numpy as np

from sklearn_bop._report.advice import action_stamp
from sklearn_bop._report.chart import Chart
from sklearn_bop._report.first_screen import verdict_claim
from sklearn_bop._report.phrases import warnings_of
from sklearn_bop._report.reason import reason
from sklearn_bop.plot._frame import (
    BLUE,
    LITERAL,
    RED,
    draw_heading,
    finish,
    row_inches,
    titled,
    wrap,
    wrap_name,
)

# Markers and dashes repeat what the colours say.
_STYLES = {
    "refuted": (RED, "D", RED, "solid"),
    "inconclusive": ("#666666", "o", "white", "solid"),
    "certified": (BLUE, "o", BLUE, "solid"),
    "excluded": ("#999999", "s", "white", "dotted"),
}
_GREYS = {"inconclusive": "0.6", "small": "0.8"}
_PLACEBOS = "#CC79A7"
_MOST_NAMED = 60
_PROFILE_INCHES = 2.2


def _title(chart: Chart) -> str:
    results = chart.results
    texts = [f"{action_stamp(results)}: {reason(results)}"]
    if not results.provenance.blockers:
        texts.append(f"Verdict {results.groups.verdict}: {verdict_claim(results)}")
    return titled(texts, warnings_of(results))


def _names(chart: Chart) -> list[str]:
    names = []
    for rank, row in enumerate(chart.rows, start=1):
        name = f"{wrap_name(row.name, rank)} (n={row.n:,}, {row.share})"
        names.append(f"{name}: {row.objection}" if row.objection else name)
    return names


def figure_size(chart: Chart) -> tuple[float, float]:
    """Return a size in inches at which no name overlaps another."""
    text = _title(chart) + wrap([chart.label, *chart.notes])
    frame = 1.5 + 0.19 * text.count("\n")
    if len(chart.shown) > _MOST_NAMED:
        return 7, frame + 4
    names = _names(chart)
    lines = [line for name in names for line in name.split("\n")]
    height = max(row_inches(names) * len(names), 0.9)
    if chart.profile:
        height += _PROFILE_INCHES + 0.5
    return 5.8 + 0.07 * max([16, *map(len, lines)]), frame + height


def _draw_groups(
    ax: Any, chart: Chart, y: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    shown = chart.shown
    gain, low, high = chart.gain[shown], chart.low[shown], chart.high[shown]
    left, right, dense = chart.left, chart.right, len(shown) > _MOST_NAMED
    points, bars = {}, {}
    for name, (colour, marker, face, dashes) in _STYLES.items():
        rows = (chart.results.groups.status[shown] == name) & ~np.isnan(gain)
        if not rows.any():
            continue
        faint = dense and name != "refuted"
        bars[name] = ax.hlines(
            y[rows],
            np.clip(low[rows], left, right),
            np.clip(high[rows], left, right),
            colors=colour,
            linestyles=dashes,
            linewidth=np.clip(200 / len(gain), 0.1 if faint else 0.6, 1.8),
            alpha=np.clip(600 / len(gain), 0.06, 0.45) if faint else 1,
            zorder=2 if faint else 2.2,
        )
        (points[name],) = ax.plot(
            gain[rows],
            y[rows],
            linestyle="none",
            marker=marker,
            markersize=3 if dense else 6,
            markeredgewidth=0.6 if dense else 1.3,
            color=colour,
            markerfacecolor=face,
            label=f"{name} (void)" if chart.results.provenance.blockers else name,
            zorder=4 if name == "refuted" else 3,
        )
        # Carets 4 and 5 point left and right, with their tips on the spot.
        for edge, past, caret in (left, low < left, 4), (right, high > right, 5):
            ends = y[rows & past]
            style = {"color": colour, "markersize": 2 if dense else 6}
            ax.plot([edge] * len(ends), ends, linestyle="none", marker=caret, **style)
    return points, bars


def _draw_placebos(ax: Any, chart: Chart, y: Any, width: float) -> list[Any]:
    """Shade the range of each group's placebos, and return that for the legend."""
    if not chart.results.placebo:
        return []
    rows = zip(y, chart.rows, strict=True)
    spans = [(height, *row.placebos) for height, row in rows if row.placebos]
    if not spans:
        return []
    heights, lows, highs = np.transpose(spans)
    # The ends are marked, since placebos that all agree span nothing.
    ends = {"marker": "|", "markersize": 1.4 * width, "markeredgewidth": 2}
    ax.plot([*lows, *highs], [*heights] * 2, color=_PLACEBOS, linestyle="none", **ends)
    style = {"linewidth": width, "alpha": 0.4, "zorder": 1.5}
    return [ax.hlines(heights, lows, highs, _PLACEBOS, label="placebos", **style)]


def _write(ax: Any, y: float, text: str, **style: Any) -> None:
    place = {"transform": ax.get_yaxis_transform(), "va": "center"}
    ax.text(0.02, y, text, fontsize=9, **place, **style)


def _draw_profile(ax: Any, chart: Chart, start: float, height: float) -> None:
    """Draw each block from 0 to its estimated gain."""
    plain = {"facecolor": "white", "edgecolor": "none", "pad": 1.5, "alpha": 0.9}
    _write(ax, start - 0.07 * height, chart.profile_title, weight="bold", bbox=plain)
    for block in chart.profile:
        top, bottom = start + height * np.array([block.top, block.top + block.height])
        colour = _GREYS.get(block.status) or _STYLES[block.status][0]
        ax.fill_betweenx([top, bottom], 0, block.gain, color=colour, lw=0, zorder=2)
        if block.status == "small":
            ax.axhline(top, color="0.4", linewidth=0.8, linestyle=":")
            _write(ax, bottom + 0.05 * height, f"Last: {chart.small_label}", bbox=plain)
        elif block.status == "refuted":
            ax.plot(block.gain, (top + bottom) / 2, "D", color=colour, markersize=4)
    levels = np.linspace(0, 1, 5)
    labels = [f"{level:.0%} of the rows" for level in levels]
    ax.set_yticks(start + height * levels, labels, minor=True, fontsize=9, color="0.3")


def _place_by_name(ax: Any, chart: Chart) -> Any:
    """Give each group a row, with the profile below. Return the rows' heights."""
    names = _names(chart)
    y, bottom = np.arange(1, len(names) + 1), len(names) + 0.6
    ax.set_yticks(y, names, fontsize=9, **LITERAL)
    labels = zip(chart.rows, ax.get_yticklabels(), strict=True)
    for rank, (row, label) in enumerate(labels, start=1):
        if row.objection:
            label.set_color("#B84A00")
        if np.isnan(row.gain):
            text = "no data, excluded" if row.status == "excluded" else "no data"
            _write(ax, rank, text, color="0.4")
    if chart.profile:
        height = _PROFILE_INCHES / row_inches(names)
        start = bottom + 0.15 * height
        _draw_profile(ax, chart, start, height)
        bottom = start + 1.11 * height
    ax.set_ylim(bottom, 0.4)
    return y


def _place_by_share(ax: Any, chart: Chart) -> Any:
    """Give each group room in proportion to its rows, the worst gain on top."""
    results = chart.results
    shares = np.zeros(len(results.groups.n))
    shares[chart.shown] = 100 * results.groups.share[chart.shown]
    ax.set_ylabel("Share of the rows (%), by gain")
    ax.set_ylim(1.02 * shares.sum() or 1, -0.02 * shares.sum())
    return (np.cumsum(shares) - shares / 2)[chart.shown]


def draw_chart(ax: Any, chart: Chart) -> tuple[dict[str, Any], dict[str, Any], Any]:
    """Return the points and the bars by status, and the line at the threshold."""
    dense = len(chart.shown) > _MOST_NAMED
    ax.set_xlim(chart.left, chart.right)
    ax.set_xticks(list(chart.ticks), list(chart.ticks.values()))
    y = _place_by_share(ax, chart) if dense else _place_by_name(ax, chart)
    points, bars = _draw_groups(ax, chart, y)
    placebos = _draw_placebos(ax, chart, y, 1 if dense else 10)
    if chart.threshold:
        ax.axvline(0, color="0.75", linewidth=0.8, zorder=1)
    line = ax.axvline(
        chart.threshold, color="black", linestyle="--", linewidth=1, zorder=2.5
    )
    line.set_label(f"threshold ({chart.threshold:.12g})")
    ax.set_xlabel(wrap([chart.label, *chart.notes]), **LITERAL)
    finish(ax, void=bool(chart.results.provenance.blockers))
    spacing = {"handlelength": 1.4, "handletextpad": 0.5, "borderpad": 0.2}
    spacing |= {"borderaxespad": 0.1, "markerscale": 2 if dense else 1}
    handles = [*points.values(), *placebos, line]
    draw_heading(ax, _title(chart), handles=handles, **spacing)
    return points, bars, line
