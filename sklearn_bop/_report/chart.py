"""The layout of the gain chart, which both the HTML and matplotlib draw."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_bop._report.group_table import at_odds, choose, left_out
from sklearn_bop._report.summary import Summary

_BANDS = 150


class Row(NamedTuple):
    """A group's estimate and bounds, on the scale of the axis."""

    name: str
    n: int
    status: str
    at_odds: bool
    measured: bool
    gain: float
    low: float
    high: float
    spoken: str


class Band(NamedTuple):
    """The estimates and bounds of some groups that are next to each other by gain."""

    first: float
    last: float
    low: float
    high: float
    refuted: bool


class Chart:
    """Up to `limit` groups by name, and all of them in outline if that is more."""

    def __init__(self, summary: Summary, limit: int) -> None:
        self.summary, self.shown = summary, choose(summary, limit)
        self.scale = 100 if summary.units.points else 1
        self.threshold = self.scale * summary.epsilon
        self.gain = self.scale * summary.gain
        self.low = np.where(summary.judged, self.scale * summary.low, -np.inf)
        self.high = np.where(summary.judged, self.scale * summary.high, np.inf)
        self.left, self.right = self._limits()

    def _limits(self) -> tuple[float, float]:
        """Show every estimate, but let no very wide bar squeeze the others."""
        points = np.append(self.gain[self.shown], [0, self.threshold])
        left, right = np.nanmin(points), np.nanmax(points)
        if len(judged := self.shown[self.summary.judged[self.shown]]):
            low, high = self.low[judged], self.high[judged]
            reach = max(right - left, 2 * np.median(high - low))
            left = np.clip(low.min(), left - reach, left)
            right = np.clip(high.max(), right, right + reach)
        margin = 0.05 * (right - left) or 0.01
        return float(left - margin), float(right + margin)

    def across(self, value: float) -> float:
        """Place a value between the left edge, 0, and the right one, 1."""
        return min(max((value - self.left) / (self.right - self.left), 0), 1)

    @cached_property
    def ticks(self) -> dict[float, str]:
        """Round values on the axis, and how to write them."""
        rough = (self.right - self.left) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(m * power for m in (1, 2, 5, 10) if m * power >= rough * 0.999)
        first, last = math.ceil(self.left / step), math.floor(self.right / step)
        ticks = {}
        for value in (i * step for i in range(first, last + 1)):
            text = self.summary.units.exact(value / self.scale)
            ticks[value] = f"+{text}" if value > 0 else text
        return ticks

    @cached_property
    def rows(self) -> list[Row]:
        """The named groups, from the top."""
        summary, units, odd = self.summary, self.summary.units, at_odds(self.summary)
        rows = []
        for i in self.shown.tolist():
            measured = not np.isnan(self.gain[i])
            spoken = f"gain {units.gain(summary.gain[i])}" if measured else "no data"
            if summary.judged[i]:
                low, high = units.low(summary.low[i]), units.high(summary.high[i])
                spoken += f", from {low} to {high}"
            about = summary.labels[i], summary.n[i], summary.status[i], odd[i], measured
            rows.append(Row(*about, self.gain[i], self.low[i], self.high[i], spoken))
        return rows

    @cached_property
    def bands(self) -> list[Band]:
        """Every measured group, several to a band if there are very many."""
        measured = np.flatnonzero(~np.isnan(self.gain))
        if len(self.shown) == len(self.gain) or not len(measured):
            return []
        refuted = self.summary.having("refuted")
        return [
            Band(
                *self.gain[band[[0, -1]]],
                self.low[band].min(),
                self.high[band].max(),
                refuted[band].any(),
            )
            for band in np.array_split(measured, min(len(measured), _BANDS))
        ]

    @property
    def overview(self) -> str:
        """What the bands show."""
        return f"All {(~np.isnan(self.gain)).sum():,} groups with data"

    @property
    def label(self) -> str:
        """What the axis measures."""
        unit = " (percentage points)" if self.summary.units.points else ""
        return f"Gain in {self.summary.metric}{unit}; right is better"

    @property
    def notes(self) -> list[str]:
        """What a reader could take for a mistake."""
        notes = []
        if len(self.shown) < len(self.gain):
            notes.append(f"Not named: {left_out(self.summary, self.shown)}")
        if at_odds(self.summary)[self.shown].any():
            notes.append(
                "A status allows for many tests, so it can differ from its bar"
            )
        return notes
