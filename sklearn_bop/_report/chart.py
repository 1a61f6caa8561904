"""The layout of the gain chart, which both the HTML and matplotlib draw.

Gain runs across. Some groups get a row with their name. If that leaves any out, a
profile follows, in which every group is as tall as its share of the rows.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_bop._arrays import Floats
from sklearn_bop._report.group_table import at_odds, choose, left_out, objection
from sklearn_bop._report.summary import Positions, Summary
from sklearn_bop._report.units import percent

# Groups that share one such slice of the profile are drawn as one.
_SLICES = 200


class Row(NamedTuple):
    """A named group. Its numbers are on the scale of the axis."""

    name: str
    n: int
    share: str
    status: str
    at_odds: bool
    objection: str
    gain: float
    low: float
    high: float
    placebos: tuple[float, float] | None
    spoken: str


class Block(NamedTuple):
    """A part of the profile, whose height runs from 0 at the top to 1."""

    top: float
    height: float
    status: str
    gain: float


class Chart:
    """Where to draw up to `limit` groups by name, and the profile of all."""

    def __init__(self, summary: Summary, limit: int) -> None:
        self.summary, self.shown = summary, choose(summary, limit)
        self.scale = summary.units.scale
        self.threshold = self.scale * summary.epsilon
        self.gain = self.scale * summary.gain
        self.low = np.where(summary.judged, self.scale * summary.low, -np.inf)
        self.high = np.where(summary.judged, self.scale * summary.high, np.inf)
        self.left, self.right = self._limits()

    def _placebos(self, which: int | Positions) -> Floats:
        if self.summary.placebos is None:
            return np.empty(0)
        gains = self.scale * self.summary.placebos.gains[which]
        return np.asarray(gains[~np.isnan(gains)])

    def _limits(self) -> tuple[float, float]:
        """Show the telling estimates, and let no very wide bar squeeze them."""
        summary = self.summary
        telling = self.shown[~summary.small[self.shown]]
        if not len(telling):
            telling = self.shown
        points = [*self.gain[telling], *self._placebos(telling), 0, self.threshold]
        points += [block.gain for block in self.profile if block.height >= 0.01]
        left, right = np.nanmin(points), np.nanmax(points)
        if len(judged := telling[summary.judged[telling]]):
            low, high = self.low[judged], self.high[judged]
            widest = np.argmax(summary.share[judged])
            reach = max((right - left) / 2, 2 * (high - low)[widest])
            left = np.clip(low.min(), left - reach, left)
            right = np.clip(high.max(), right, right + reach)
        margin = 0.05 * (right - left) or 0.01 * self.scale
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
            text = self.summary.units.exact(float(f"{value / self.scale:.12g}"))
            ticks[value] = f"+{text}" if value > 0 else text
        return ticks

    @cached_property
    def rows(self) -> list[Row]:
        """The named groups, from the top."""
        summary, units, odd = self.summary, self.summary.units, at_odds(self.summary)
        rows = []
        for i in self.shown.tolist():
            gain, placebos = summary.gain[i], self._placebos(i)
            spoken = "no data" if np.isnan(gain) else f"gain {units.gain(gain)}"
            if summary.judged[i]:
                spoken += f", from {' to '.join(summary.bounds(i))}"
            row = Row(
                name=summary.labels[i],
                n=summary.n[i],
                share=percent(summary.share[i]),
                status=summary.status[i],
                at_odds=odd[i],
                objection=objection(summary, i),
                gain=self.gain[i],
                low=self.low[i],
                high=self.high[i],
                placebos=(placebos.min(), placebos.max()) if len(placebos) else None,
                spoken=spoken,
            )
            rows.append(row)
        return rows

    @cached_property
    def profile(self) -> list[Block]:
        """Every group, worst gain first; the last block is those too small to judge."""
        summary = self.summary
        if len(self.shown) == len(summary.n):
            return []
        drawn = np.flatnonzero(~summary.small & (summary.share > 0))
        middles = np.cumsum(summary.share[drawn]) - summary.share[drawn] / 2
        starts = np.unique((middles * _SLICES).astype(int), return_index=True)[1]
        blocks, top = [], 0.0
        for part in np.split(drawn, starts)[1:]:
            shares, status = summary.share[part], "inconclusive"
            if summary.failing[part].any():
                status = "refuted"
            elif summary.passing[part].all():
                status = "certified"
            gain = float(np.average(self.gain[part], weights=shares))
            blocks.append(Block(top, shares.sum(), status, gain))
            top += shares.sum()
        if height := summary.share[summary.small].sum():
            gain = summary.pooled(self.gain, summary.small)
            blocks.append(Block(top, height, "small", gain))
        return blocks

    @property
    def profile_title(self) -> str:
        """What the profile shows."""
        return f"All {len(self.gain):,} groups, each as tall as its share of the rows"

    @property
    def small_label(self) -> str:
        """What the last block of the profile holds."""
        return f"{self.summary.extent(self.summary.small)} too small to judge"

    @property
    def label(self) -> str:
        """What the axis measures."""
        unit = " (percentage points)" if self.summary.points else ""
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
