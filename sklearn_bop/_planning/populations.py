"""What a plan supposes about each group's fresh rows, and whether they would pass.

Whatever is estimated from an audit errs towards more rows, most of all in small groups.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv, chdtri, ndtr, ndtri

from sklearn_bop._arrays import Floats, ratio
from sklearn_bop._stats import clustered, forecast, gaffke, sequential
from sklearn_bop._stats.approximate import (
    MIN_RARER_CLASS,
    MIN_ROWS,
    MIN_ROWS_WITH_CLASSES,
    Estimates,
    unseen_row,
)
from sklearn_bop._stats.forecast import Rows
from sklearn_bop._stats.power import PowerDesign

_SIGNS = np.array([-1.0, 0.0, 1.0])
# Estimates are taken at this quantile, on the side that needs more rows.
_CAUTION = 0.8
# Gains have long tails, so their variance is known as if from this share of the rows.
_TELLING_ROWS = 1 / 4
_FEWEST_DEGREES = 8
ENOUGH_CLUSTERS = 30


def high_share(count: Floats, n: Floats) -> Floats:
    """Estimate a share on the high side; 1 without rows."""
    return np.where(count < n, betaincinv(count + 1, n - count, _CAUTION), 1)


def low_share(count: Floats, n: Floats, caution: float = _CAUTION) -> Floats:
    """Estimate a share on the low side, but above 0."""
    return np.asarray(betaincinv(count + 1, n - count + 1, 1 - caution))


def high_variance(variance: Floats, degrees: Floats) -> Floats:
    """Estimate a variance on the high side."""
    degrees = np.maximum(degrees, _FEWEST_DEGREES)
    return np.asarray(variance * degrees / chdtri(degrees, _CAUTION))


def _or_typical(own: Floats, known: NDArray[np.bool_], n: Floats) -> Floats:
    """Raise what small groups show to the average over all rows."""
    return np.where(known, own, np.maximum(own, own @ n / max(n.sum(), 1)))


@dataclass(frozen=True)
class Clustering:
    """How a group's rows are weighted and clustered, whatever their number.

    The fields are those of `clustered.Spread`, scaled to one row. `effect` is the
    design effect: the rows that are worth one independent, unweighted row.
    """

    effect: Floats
    kish: Floats
    h2: Floats
    h3: Floats
    skew: Floats

    @classmethod
    def of(cls, spread: clustered.Spread) -> Self:
        """Estimate them from an audit's groups."""
        # Where the gain never varies, only the weights show their effect.
        n, varies = spread.n, spread.r2 > 0
        size = np.where(varies, spread.effective_size, spread.kish)
        known = varies & (spread.effective_clusters >= ENOUGH_CLUSTERS)
        effect, kish, h2, h3 = (
            np.maximum(_or_typical(own, known, n), 1)
            for own in (
                ratio(n, size, 0),
                ratio(n, spread.kish, 0),
                n * spread.h2,
                n**2 * spread.h3,
            )
        )
        degrees = spread.effective_clusters * _TELLING_ROWS
        # At worst a cluster's rows are all alike, and a few cannot show otherwise.
        worst = np.maximum(h2, effect)
        effect = np.minimum(high_variance(effect, degrees), worst)
        effect = np.where(spread.judged_for_losses, effect, worst)
        return cls(effect, kish, h2, h3, np.minimum(spread.skew, 0) * np.sqrt(n))

    def spread(self, rows: Rows, n: Floats, variance: Floats) -> clustered.Spread:
        """Describe `n` rows that are sampled in the same way."""
        n = np.maximum(n, 1)
        h2, h3 = self.h2[rows] / n, self.h3[rows] / n**2
        r2 = variance * self.effect[rows] / n
        r3 = self.skew[rows] / np.sqrt(n) * r2**1.5
        return clustered.Spread(n, n / self.kish[rows], variance, h2, h3, r2, r3)


@dataclass(frozen=True, kw_only=True)
class Population(ABC):
    """Groups that all have the gain of `design`."""

    design: PowerDesign
    sequential: bool
    clustering: Clustering | None = None

    @property
    def columns(self) -> dict[str, Floats]:
        """What the plan shows of each group."""
        if self.clustering is None:
            return self._variation
        return self._variation | {"design_effect": self.clustering.effect}

    @property
    @abstractmethod
    def _variation(self) -> dict[str, Floats]: ...

    def passes(self, rows: Rows, n: Floats, z: Floats) -> NDArray[np.bool_]:
        """Test `n` fresh rows whose gain falls `z` standard errors short."""
        return self._pvalue(rows, n, z) <= self.design.alpha

    @abstractmethod
    def _pvalue(self, rows: Rows, n: Floats, z: Floats) -> Floats: ...

    def _effective(self, rows: Rows, n: Floats) -> Floats:
        return n if self.clustering is None else n / self.clustering.effect[rows]


@dataclass(frozen=True, kw_only=True)
class Decisions(Population):
    """Rows of classes whose errors have `costs`, with a `disagreement` for each.

    That is a share of all the group's rows. `held` has the counts of each of `values`
    that the fresh rows are added to.
    """

    disagreement: Floats
    costs: Floats
    held: Floats

    @property
    def values(self) -> Floats:
        """The gains that a row can have."""
        return np.asarray(np.r_[-self.costs, 0, self.costs])

    @cached_property
    def chances(self) -> Floats:
        """Each group's chance of each value."""
        return forecast.with_gain(self.disagreement, self.costs, self.design.gain)

    @property
    def _variation(self) -> dict[str, Floats]:
        # The gain itself needs some disagreements.
        least = abs(self.design.gain) / self.costs.max()
        return {"disagreement": np.maximum(self.disagreement.sum(axis=1), least)}

    def counts(self, rows: Rows, n: Floats, z: Floats) -> Floats:
        """Return the counts of an unlucky sample, with those held."""
        size = self._effective(rows, n)
        rates = forecast.unlucky_rates(self.chances[rows], self.values, size, z)
        return np.asarray(self.held[rows] + n[:, None] * rates)

    def _pvalue(self, rows: Rows, n: Floats, z: Floats) -> Floats:
        counts, epsilon = self.counts(rows, n, z), self.design.epsilon
        if self.sequential:
            return sequential.CountBets(counts, self.values).pvalue_above(epsilon)
        if self.clustering is None:
            return gaffke.pvalue_above(counts, self.values, epsilon)
        rates = ratio(counts, n[:, None], 0)
        spread = self.clustering.spread(rows, n, forecast.variance(rates, self.values))
        return clustered.pvalue_above(spread, rates, self.values, epsilon)


@dataclass(frozen=True, kw_only=True)
class BalancedDecisions(Population):
    """Two classes that gain the same, with a row of `shares` for each."""

    classes: tuple[Decisions, ...]
    shares: Floats

    @property
    def _variation(self) -> dict[str, Floats]:
        rates = [each.columns["disagreement"] for each in self.classes]
        return {"disagreement": (self.shares * rates).sum(axis=0)}

    def _pvalue(self, rows: Rows, n: Floats, z: Floats) -> Floats:
        shares, epsilon = self.shares[:, rows], self.design.epsilon
        noise = [
            forecast.variance(c.chances[rows], _SIGNS) for c in self.classes
        ] / shares
        # Each class falls short by its part in the noise.
        parts = np.sqrt(ratio(noise, noise.sum(axis=0), 0))
        counts = [
            each.counts(rows, n * share, z * part)
            for each, share, part in zip(self.classes, shares, parts, strict=True)
        ]
        if self.sequential:
            classes = (sequential.CountBets(each, _SIGNS) for each in counts)
            return sequential.Balanced(*classes).pvalue_above(epsilon)
        values = np.hstack([_SIGNS / (2 * share[:, None]) for share in shares])
        p = gaffke.pvalue_above(np.hstack(counts), values, epsilon)
        return np.where(n * shares.min(axis=0) >= 1, p, 1)


@dataclass(frozen=True, kw_only=True)
class Losses(Population):
    """Rows with a real-valued gain. `class_shares` has no column in regression.

    `heaviness` and `lean` are those of `Tails`, or 0 for a bounded loss.
    """

    spread: Floats
    skew: Floats
    heaviness: Floats
    lean: Floats
    class_shares: Floats
    held: sequential.MomentBets

    @property
    def _variation(self) -> dict[str, Floats]:
        return {"spread": self.spread}

    @staticmethod
    def high_spread(variance: Floats, n: Floats) -> Floats:
        """Estimate the standard deviation of a row's gain, from `n` rows."""
        known = (n >= MIN_ROWS_WITH_CLASSES) & (variance > 0)
        variance = _or_typical(variance, known, n)
        return np.sqrt(high_variance(variance, n * _TELLING_ROWS))

    def _pvalue(self, rows: Rows, n: Floats, z: Floats) -> Floats:
        size, skew = self._effective(rows, n), self.skew[rows]
        if not self.sequential:
            # Too few rows of a class are a miss too, which leaves less for the test.
            left = ndtr(-z) - self._class_shortage(rows, size)
            least = MIN_ROWS_WITH_CLASSES if self.class_shares.size else MIN_ROWS
            judged = (left > 0) & (size >= least)
            z = -ndtri(np.where(judged, left, 0.5))
        short = forecast.shortfall(z, skew, size)
        gain = self.design.gain - short * self.spread[rows]
        # Under a long left tail, a sample with a low mean also has a wide spread.
        variance = self.spread[rows] ** 2 * (1 + np.maximum(-skew * short, 0))
        if self.sequential:
            return self._pooled(rows, n, gain, variance).pvalue_above(
                self.design.epsilon
            )
        n = np.maximum(n, 2)
        estimates = Estimates(gain, np.sqrt(variance / n), n - 1, skew / np.sqrt(n))
        if self.clustering is not None:
            spread = self.clustering.spread(rows, n, variance)
            estimates = clustered.estimates(spread, gain)
            judged &= spread.judged_for_losses
        error = np.where(judged, estimates.error, np.inf)
        unseen = unseen_row(self.heaviness[rows], self.lean[rows], size)
        estimates = replace(estimates, error=error, unseen=unseen)
        return np.where(judged, estimates.pvalue_above(self.design.epsilon), 1)

    def _class_shortage(self, rows: Rows, n: Floats) -> Floats:
        """Bound the chance that some class has too few rows to judge."""
        spare = np.maximum(n - MIN_RARER_CLASS + 1, 1)[:, None]
        chances = betainc(spare, MIN_RARER_CLASS, 1 - self.class_shares[rows])
        return np.asarray(chances.sum(axis=1))

    def _pooled(
        self, rows: Rows, n: Floats, gain: Floats, variance: Floats
    ) -> sequential.MomentBets:
        held = self.held
        before, step = held.n[rows], gain - held.mean[rows]
        share = ratio(n, before + n, 0)
        squares = held.squares[rows] + n * variance + before * share * step**2
        mean = held.mean[rows] + share * step
        return sequential.MomentBets(before + n, mean, squares, held.limit)
