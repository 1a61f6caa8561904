"""The plain facts from which every report is written."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._report.labels import Labels
from sklearn_bop._report.units import UNKNOWN, Units, confidence, percent
from sklearn_bop._text import count

Positions = NDArray[np.intp]

# This only sorts undecided groups for the reader; no test depends on it.
SMALL = 100


def placebos_needed(alpha: float) -> int:
    """Return the fewest placebos whose smallest p-value is at most `alpha`."""
    return math.ceil(1 / alpha) - 1


class Fact(NamedTuple):
    """A statement under a short name. A line of code, or a list, may follow it."""

    name: str
    text: str
    items: Sequence[str] = ()
    code: str = ""


class Alert(NamedTuple):
    """A caveat that stands beside the verdict.

    A plot has room only for `brief`. A `remedy` comes before the usual advice, or in
    its place if the alert `voids` it.
    """

    brief: str
    text: str
    remedy: str = ""
    voids: bool = False


class ErrorRate(NamedTuple):
    """One of the two error rates of decisions: overall, and in each group."""

    title: str
    overall: tuple[float, float]
    blind: Floats
    personalized: Floats
    rises: Flags


class Placebos(NamedTuple):
    """The gains of models trained on shuffled attributes, a column for each.

    `as_good` counts those whose overall gain is at least the real one.
    """

    gains: Floats
    beyond: Flags
    as_good: int


@dataclass(frozen=True, eq=False)
class Summary:
    """An audit, as values and arrays. Arrays have an entry per group, worst first.

    Attributes
    ----------
    impact : Impact or None
        None unless the metric is a mean over rows.
    minimax : tuple or None
        A separation, and the least worst-case error of any test at it.
    caveats : sequence of str
        Those that are not among the `alerts`.
    metric, method, conditions : str
        What a reader calls the metric, how a group is tested, and what that assumes.
    points : bool
        Whether the metric is a share, so that gains are in percentage points.
    counted_rows : {"all", "negative", "positive"}
        The rows that the metric counts.
    settings : mapping
        The arguments that set the question.
    compared : sequence of str
        The attributes that only the personalized model reads.
    harmed : ndarray of bool
        The groups that are shown to lose, whatever their status.
    rare_loss : ndarray of bool
        The groups that are not refuted, yet are shown to lose on a rare class.
    fallback : ndarray of bool
        The groups that a selective model serves with the blind twin.
    obstacles : ndarray of str
        Why the method cannot judge a group: a key such as "rows", or else "".
    """

    verdict: str
    approximate: bool
    source: str
    epsilon: float
    alpha: float
    sequential: bool
    bop: float
    bop_interval: tuple[float, float]
    overall: tuple[float, float]
    impact: Any
    minimax: tuple[float, float] | None
    alerts: Sequence[Alert]
    caveats: Sequence[str]

    metric: str
    higher_is_better: bool
    points: bool
    counted_rows: str
    prediction: str
    weighted: bool
    method: str
    conditions: str
    settings: Mapping[str, Any]
    version: str
    compared: Sequence[str]
    predictability: Mapping[str, float]

    labels: Labels
    n: NDArray[np.int64]
    share: Floats
    n_clusters: NDArray[np.int64] | None
    n_effective: Floats | None
    blind: Floats
    personalized: Floats
    wins: NDArray[np.int64] | None
    losses: NDArray[np.int64] | None
    gain: Floats
    low: Floats
    high: Floats
    status: NDArray[np.object_]
    obstacles: NDArray[np.object_]
    harmed: Flags
    harmed_excluded: Flags
    rare_loss: Flags
    fallback: Flags
    error_rates: Sequence[ErrorRate]
    placebos: Placebos | None

    def having(self, status: str) -> Flags:
        """Flag the groups with this status."""
        return np.asarray(self.status == status)

    @cached_property
    def included(self) -> Flags:
        """The groups that the verdict is about."""
        return ~self.having("excluded")

    @cached_property
    def failing(self) -> Flags:
        """The groups that are shown to lose, or to fall short of the threshold."""
        return self.having("refuted") | self.harmed | self.harmed_excluded

    @cached_property
    def passing(self) -> Flags:
        """The groups that are shown to exceed the threshold."""
        if self.verdict == "certified":
            return self.included
        return self.having("certified")

    @property
    def gaining(self) -> Flags:
        """The groups that are shown to gain."""
        return self.passing & (self.epsilon >= 0)

    @property
    def beyond_margin(self) -> Positions:
        """The groups that are shown to gain more than the margin, largest first."""
        return self.largest(self.passing & (self.low > self.impact.margin))

    @property
    def shows_a_change(self) -> bool:
        """Whether a gain or a loss is shown, which readers put down to attributes."""
        if self.gaining.any() or self.harmed.any():
            return True
        if self.impact is None or self.impact.finding == "negligible":
            return False
        low, high = self.impact.gain_interval
        return bool(low > 0 or high < 0)

    @cached_property
    def judged(self) -> Flags:
        """The groups whose bounds say more than the metric's range does."""
        return np.asarray(~np.isnan(self.gain) & (self.obstacles == ""))

    @cached_property
    def sizeable(self) -> Flags:
        """The groups whose size alone does not keep them from being judged."""
        rows = self.n if self.n_effective is None else self.n_effective
        enough = (rows >= SMALL) & (self.obstacles == "")
        constant = (self.n >= SMALL) & (self.obstacles == "variance")
        return np.asarray((enough | constant) & ~np.isnan(self.gain))

    @property
    def large(self) -> Flags:
        """The included groups that are large enough to judge."""
        return self.included & self.sizeable & self.judged

    @cached_property
    def small(self) -> Flags:
        """The groups that are too small to judge: nothing is shown of them."""
        return ~(self.sizeable | self.passing | self.failing | self.rare_loss)

    @cached_property
    def units(self) -> Units:
        """How to write this audit's numbers."""
        if self.points:
            return Units.of_shares(self.epsilon)
        sizes = np.abs([self.gain, self.low, self.high]).max(axis=0)
        telling = self.largest(self.judged & ~self.small)[:10]
        sizes = sizes[telling] if len(telling) else np.abs(self.gain)
        return Units.of_values(self.epsilon, sizes)

    def level(self, alpha: float) -> str:
        """Write a confidence level, such as "approximate 95%"."""
        level = confidence(alpha)
        return f"approximate {level}" if self.approximate else level

    @property
    def row(self) -> str:
        """What the metric counts, such as "weighted positive row"."""
        row = "row" if self.counted_rows == "all" else f"{self.counted_rows} row"
        return f"weighted {row}" if self.weighted else row

    def bounds(self, i: int) -> list[str]:
        """Write a group's lower and upper bound."""
        if not self.judged[i]:
            return [UNKNOWN, UNKNOWN]
        return [self.units.low(self.low[i]), self.units.high(self.high[i])]

    def share_of(self, flags: Flags) -> str:
        """Write "12% of the rows"."""
        share = 1.0 if flags.all() else self.share[flags].sum()
        return f"{percent(share)} of the {self.row}s"

    def extent(self, flags: Flags) -> str:
        """Write "3 groups (12% of the rows)"."""
        return f"{count(flags.sum(), 'group')} ({self.share_of(flags)})"

    def pooled(self, values: Floats, flags: Flags) -> float:
        """Average a column over the rows of some groups, if that has a meaning."""
        flags = flags & (self.share > 0)
        if self.impact is None or not flags.any():
            return np.nan
        return float(np.average(values[flags], weights=self.share[flags]))

    def largest(self, flags: Flags) -> Positions:
        """List the flagged groups, those with most rows first."""
        positions = np.flatnonzero(flags)
        return positions[np.argsort(-self.share[positions], kind="stable")]
