"""The layout of the charts of an audit, which both the HTML and matplotlib draw."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_bop._arrays import Floats, Positions
from sklearn_bop._report.group_table import (
    at_odds,
    choose,
    left_out,
    mean_writer,
    objection,
    pooled,
    predicted_name,
)
from sklearn_bop._report.phrases import bounds, extent
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import percent

# Groups that share one such slice of the profile are drawn as one.
_SLICES = 200


class Bar(NamedTuple):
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


class Across:
    """The base of the charts in which each group has a strip, and values run across."""

    left: float
    right: float

    def across(self, value: float) -> float:
        """Place a value between the left edge, 0, and the right one, 1."""
        return min(max((value - self.left) / (self.right - self.left), 0), 1)

    def round_values(self) -> list[float]:
        """List a few round values between the edges."""
        rough = (self.right - self.left) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(m * power for m in (1, 2, 5, 10) if m * power >= rough * 0.999)
        first, last = math.ceil(self.left / step), math.floor(self.right / step)
        return [i * step for i in range(first, last + 1)]


class Chart(Across):
    """Where to draw the gain of up to `limit` groups by name.

    If that leaves any out, a profile follows, in which every group is as tall as its
    share of the rows.
    """

    def __init__(self, results: Results, limit: int) -> None:
        groups = results.groups
        self.results, self.shown = results, choose(results, limit)
        self.scale = groups.units.scale
        self.threshold = self.scale * results.epsilon
        self.gain = self.scale * groups.gain
        self.low = np.where(groups.judged, self.scale * groups.low, -np.inf)
        self.high = np.where(groups.judged, self.scale * groups.high, np.inf)
        self.left, self.right = self._limits()

    def _placebos(self, which: int | Positions) -> Floats:
        if (gains := self.results.tally.placebo_gains) is None:
            return np.empty(0)
        gains = self.scale * gains[which]
        return np.asarray(gains[~np.isnan(gains)])

    def _limits(self) -> tuple[float, float]:
        """Show the telling estimates, and let no very wide bar squeeze them."""
        results = self.results
        telling = self.shown[~results.small[self.shown]]
        if not len(telling):
            telling = self.shown
        points = [*self.gain[telling], *self._placebos(telling), 0, self.threshold]
        points += [block.gain for block in self.profile if block.height >= 0.01]
        left, right = np.nanmin(points), np.nanmax(points)
        if len(judged := telling[results.groups.judged[telling]]):
            low, high = self.low[judged], self.high[judged]
            widest = np.argmax(results.groups.share[judged])
            reach = max((right - left) / 2, 2 * (high - low)[widest])
            left = np.clip(low.min(), left - reach, left)
            right = np.clip(high.max(), right, right + reach)
        margin = 0.05 * (right - left) or 0.01 * self.scale
        return float(left - margin), float(right + margin)

    @cached_property
    def ticks(self) -> dict[float, str]:
        """Round values on the axis, and how to write them."""
        ticks = {}
        for value in self.round_values():
            text = self.results.groups.units.exact(float(f"{value / self.scale:.12g}"))
            ticks[value] = f"+{text}" if value > 0 else text
        return ticks

    @cached_property
    def rows(self) -> list[Bar]:
        """The named groups, from the top."""
        results, units, odd = (
            self.results,
            self.results.groups.units,
            at_odds(self.results),
        )
        rows = []
        for i in self.shown.tolist():
            gain, placebos = results.groups.gain[i], self._placebos(i)
            spoken = "no data" if np.isnan(gain) else f"gain {units.gain(gain)}"
            if results.groups.judged[i]:
                spoken += f", from {' to '.join(bounds(results, i))}"
            row = Bar(
                name=results.groups.labels[i],
                n=results.groups.n[i],
                share=percent(results.groups.share[i]),
                status=results.groups.status[i],
                at_odds=odd[i],
                objection=objection(results, i),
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
        results = self.results
        if len(self.shown) == len(results.groups.n):
            return []
        drawn = np.flatnonzero(~results.small & (results.groups.share > 0))
        middles = (
            np.cumsum(results.groups.share[drawn]) - results.groups.share[drawn] / 2
        )
        starts = np.unique((middles * _SLICES).astype(int), return_index=True)[1]
        blocks, top = [], 0.0
        for part in np.split(drawn, starts)[1:]:
            shares, status = results.groups.share[part], "inconclusive"
            if results.groups.failing[part].any():
                status = "refuted"
            elif results.groups.passing[part].all():
                status = "certified"
            gain = float(np.average(self.gain[part], weights=shares))
            blocks.append(Block(top, shares.sum(), status, gain))
            top += shares.sum()
        if height := results.groups.share[results.small].sum():
            gain = pooled(results, self.gain, results.small)
            blocks.append(Block(top, height, "small", gain))
        return blocks

    @property
    def profile_title(self) -> str:
        """What the profile shows."""
        return f"All {len(self.gain):,} groups, each as tall as its share of the rows"

    @property
    def small_label(self) -> str:
        """What the last block of the profile holds."""
        return f"{extent(self.results, self.results.small)} too small to judge"

    @property
    def label(self) -> str:
        """What the axis measures."""
        unit = " (percentage points)" if self.results.metric.in_points else ""
        return f"Gain in {self.results.metric.title}{unit}; right is better"

    @property
    def notes(self) -> list[str]:
        """What a reader could take for a mistake."""
        notes = []
        if len(self.shown) < len(self.gain):
            notes.append(f"Not named: {left_out(self.results, self.shown)}")
        if at_odds(self.results)[self.shown].any():
            notes.append(
                "A status allows for many tests, so it can differ from its bar"
            )
        return notes


class Move(NamedTuple):
    """A named group, with its observed mean and what each model says of it."""

    name: str
    observed: float
    blind: float
    personalized: float
    spoken: str


class ShiftChart(Across):
    """Where to draw each group's move from the blind model to the personalized one."""

    def __init__(self, results: Results, rows: list[Move]) -> None:
        self.rows, self.what = rows, predicted_name(results)
        self.decisions = results.metric.judges_decisions
        self.shares = not results.metric.of_numbers
        values = [
            x for row in rows for x in (row.observed, row.blind, row.personalized)
        ]
        low = 0 if self.shares else min(values, default=0)
        high = max(values, default=1)
        margin = 0.05 * (high - low) or 0.05 * abs(high) or 0.05
        self.left, self.right = low - margin, high + margin

    @classmethod
    def of(cls, results: Results, limit: int) -> "ShiftChart | None":
        """Lay out up to `limit` groups, if the sums hold what the models say."""
        write, rows = mean_writer(results), []
        columns = results.tally.further_columns()
        means = [columns[k] for k in ("observed", "blind_mean", "personalized_mean")]
        for i in choose(results, limit).tolist():
            observed, blind, personalized = (float(column[i]) for column in means)
            if not np.isnan(blind):
                move = f"{write(blind)} to {write(personalized)}"
                spoken = f"{move}, observed {write(observed)}"
                name = results.groups.labels[i]
                rows.append(Move(name, observed, blind, personalized, spoken))
        # Groups that are too small to show leave a chart that is empty, but no error.
        return None if np.isnan(means[1]).all() else cls(results, rows)

    @property
    def ticks(self) -> dict[float, str]:
        """Round values on the axis, and how to write them."""
        if self.shares:
            return {x: f"{100 * x:g}%" for x in self.round_values() if 0 <= x <= 1}
        return {x: f"{x:,.12g}" for x in self.round_values()}
