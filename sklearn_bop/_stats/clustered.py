"""Approximate tests and bounds for weighted rows, and for rows that come in clusters.

Decisions are judged as so many independent rows would be, after Korn and Graubard
(1998), and real-valued losses by a cluster-robust t. With equal weights and one row per
cluster, both give the results of independent rows. `benchmarks/clustered_rates.py`
measures how often they err, and is the source of the constants below. For "gain < e",
mirror the spread, and negate the values and e.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from sklearn_bop._arrays import Flags, Floats, ratio
from sklearn_bop._stats import gaffke, impact, melded
from sklearn_bop._stats.approximate import Estimates

# Floors on effective clusters. The known range of a decision's gain stands in for the
# clusters that a sample missed; a real-valued loss has nothing of the kind.
MIN_CLUSTERS = 2
MIN_CLUSTERS_FOR_LOSSES = 10
MIN_CLUSTERS_FOR_SIGNS = 5
# Under eight effective clusters can all lean one way by chance, and look precise. They
# are tested at a level that is this many times as strict.
_FEW_CLUSTERS, _STRICTNESS = 8, 5
# With so many disagreements, a cluster's rows are trusted half way to count as many.
_FEW_DISAGREEMENTS = 4
# Margins for the skew that a sample does not show, per unit of `_leverage`.
_MARGIN_FOR_DECISIONS = 0.5
_MARGIN_FOR_LOSSES = 1.5
# The melded p-value has too few digits below this level to be mapped to another.
_SMALLEST_LEVEL = 1e-15
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Spread:
    """How each group's weight and gain are spread over its clusters.

    A group has weight N and gain g. Its cluster c has weight N_c and summed gain S_c,
    share h = N_c / N and residual r = (S_c - g N_c) / N. `h2`, `h3`, `r2` and `r3` are
    the sums of their squares and cubes. Without clusters, each row is one.

    `n` counts the rows of positive weight, `kish` is Kish's effective number of rows,
    and `row_variance` is the weighted variance of a row's gain, without correction.
    """

    n: Floats
    kish: Floats
    row_variance: Floats
    h2: Floats
    h3: Floats
    r2: Floats
    r3: Floats

    def __getitem__(self, groups: Flags) -> "Spread":
        return Spread(*(getattr(self, field.name)[groups] for field in fields(self)))

    def mirrored(self) -> "Spread":
        """Swap the two models."""
        return replace(self, r3=-self.r3)

    @property
    def effective_clusters(self) -> Floats:
        """The number of equal clusters that would spread the weight as evenly."""
        return ratio(1, self.h2, 0)

    @property
    def judged(self) -> Flags:
        """The groups with enough clusters to judge decisions."""
        return self.effective_clusters >= MIN_CLUSTERS - _ROUNDING

    @property
    def judged_for_losses(self) -> Flags:
        """The groups with enough clusters to judge a real-valued loss."""
        return self.effective_clusters >= MIN_CLUSTERS_FOR_LOSSES - _ROUNDING

    @property
    def plain(self) -> Flags:
        """The groups with equal weights and one row per cluster."""
        fewest = np.minimum(self.kish, self.effective_clusters)
        return fewest >= self.n * (1 - _ROUNDING)

    @property
    def standard_error(self) -> Floats:
        """The cluster-robust standard error of the gain; 0 with under two clusters.

        Its square is unbiased if a cluster's rows are all alike, which is the worst
        case. For C equal clusters the correction is the usual C / (C - 1).
        """
        return np.sqrt(ratio(np.maximum(self.r2, 0), self.retained, 0))

    @property
    def retained(self) -> Floats:
        """The share of the variance that is left in the clusters' residuals."""
        retained = 1 - 2 * ratio(self.h3, self.h2, 0) + self.h2
        return np.where(self.h2 < 1 - _ROUNDING, retained, 0)

    @property
    def skew(self) -> Floats:
        """The skewness of the estimated gain."""
        return np.clip(ratio(self.r3, np.maximum(self.r2, 0) ** 1.5, 0), -1, 1)

    @property
    def effective_size(self) -> Floats:
        """The number of independent rows that would be as precise; at most Kish's."""
        of_a_row = self.row_variance * ratio(self.kish, self.kish - 1, 0)
        variance = self.standard_error**2
        # If no cluster differs from another, nothing shows that their rows are many.
        varies = (of_a_row > 0) & (variance > _ROUNDING * of_a_row / (self.kish + 1))
        size = np.where(varies, ratio(of_a_row, variance, 0), self.effective_clusters)
        return np.where(self.plain, self.n, np.minimum(np.maximum(size, 1), self.kish))


def crossed(ways: Sequence[Spread]) -> Spread:
    """Join the spreads over crossed clusters, such as by doctor and by hospital.

    The variances are added. Cameron, Gelbach and Miller (2011) then take off that of
    the combinations, which can leave nothing when clusters are few; keeping it errs
    toward wider bounds. Each group has the clusters of the way that has the fewest.
    """
    if len(ways) == 1:
        return ways[0]
    shares = np.array([(way.h2, way.h3) for way in ways])
    h2, h3 = shares[shares[:, 0].argmax(axis=0), :, np.arange(shares.shape[2])].T
    fewest = replace(ways[0], h2=h2, h3=h3)
    variance = np.sum([way.standard_error**2 for way in ways], axis=0)
    r3 = np.sum([way.r3 for way in ways], axis=0)
    return replace(fewest, r2=variance * fewest.retained, r3=r3)


def pvalue_above(
    spread: Spread, rates: Floats, values: ArrayLike, epsilon: float
) -> Floats:
    """Return each group's p-value for the claim that its gain exceeds `epsilon`.

    `rates` has a row per group: the weighted share of its rows with each gain in
    `values`. Those are all the gains a row could have. Balanced accuracy has a list
    for each group, which holds the factors by which its classes' shares are multiplied.
    """
    judged, p = spread.judged, np.ones(len(rates))
    if not judged.any():
        return p
    counts = _Counts.of(spread, rates, values)
    p[judged] = _pvalue_for_clusters(spread[judged], counts.pvalue_above(epsilon))
    return p


def lower_bound(
    spread: Spread, rates: Floats, values: ArrayLike, alpha: float
) -> Floats:
    """Return the thresholds at which the p-values equal `alpha`, or the worst value."""
    judged = spread.judged
    low: Floats = np.broadcast_to(values, rates.shape).min(axis=1).astype(np.float64)
    if not judged.any():
        return low
    level = _level_for_rows(spread[judged], alpha)
    reached = level > 0
    bound = _Counts.of(spread, rates, values).lower_bound(np.where(reached, level, 0.5))
    low[judged] = np.where(reached, bound, low[judged])
    return low


def estimates(spread: Spread, gain: Floats) -> Estimates:
    """Return the cluster-robust estimates of a real-valued loss, for judged groups."""
    least = np.sqrt(ratio(np.maximum(spread.row_variance, 0), spread.kish - 1, 0))
    widening = 1 + _MARGIN_FOR_LOSSES * _leverage(spread, spread.n)
    error = np.maximum(spread.standard_error, least) * widening
    return Estimates(gain, error, spread.effective_clusters - 1, spread.skew)


def max_harm(
    spread: Spread,
    rates: Floats,
    values: ArrayLike,
    *,
    shares: Floats,
    whole: Spread,
    envelope: float,
    alpha: float,
) -> float:
    """Bound the average harm to decisions, where clusters may span groups.

    `shares` are the groups' shares of the weight, and `whole` is the spread of all rows
    as one group. `envelope` is the sum over clusters of max(P, M)^2 / N^2, where P and
    M add up the positive and the negative parts of the cluster's summed gain in each
    group. No set of groups has a larger variance.

    Two bounds cover that of the truly harmed set, so the smaller one needs no
    correction. One adds the margin of the envelope to the observed harm. The other adds
    up the groups' own bounds, as if their errors were perfectly correlated.
    """
    values = np.asarray(values, dtype=np.float64)
    parts = shares[:, None] * rates
    if whole.plain.all():
        counts = parts * whole.n
        if _is_right_or_wrong(values):
            wins, losses = counts @ (values > 0), counts @ (values < 0)
            return impact.max_harm_of_counts(whole.n, wins, losses, alpha)
        return impact.max_harm_of_values(counts, values, alpha)
    widest, pooled = _widened(whole, envelope), parts.sum(axis=0)
    margin = pooled @ values - lower_bound(widest, pooled[None], values, alpha)[0]
    observed = _average_harm(shares, rates @ values)
    added = _average_harm(shares, lower_bound(spread, rates, values, alpha))
    return min(observed + float(margin), added)


def max_harm_of_losses(
    spread: Spread,
    gain: Floats,
    low: Floats,
    *,
    shares: Floats,
    whole: Spread,
    envelope: float,
    alpha: float,
    unseen: float = 0.0,
) -> float:
    """Bound the average harm in a real-valued loss, as `max_harm` does for decisions.

    `low` holds each group's own lower bound at `alpha`, or the worst value. `unseen`
    is that of `Estimates`, for all the rows together.
    """
    added = _average_harm(shares, low)
    if not whole.judged.all():
        return added
    mean = np.where(shares > 0, gain, 0)
    squares = shares**2 * (spread.r2 + mean**2 * spread.h2)
    if not squares.any():
        return 0.0
    # Rows outside a set count as 0, so its cubes are taken about 0.
    cubes = spread.r3 + 3 * mean * spread.r2 * spread.h2 + mean**3 * spread.h3
    adverse = np.minimum(shares**3 * cubes, 0).sum(keepdims=True)
    widest = replace(_widened(whole, envelope), r3=adverse)
    observed = np.array([_average_harm(shares, gain)])
    worst_set = estimates(widest, -observed)
    # Satterthwaite's: a few clusters can hold all the variance, when the rest are ties.
    df = np.minimum(1 / ((squares / squares.sum()) ** 2 @ spread.h2), worst_set.df)
    bound = -float(replace(worst_set, df=df, unseen=unseen).lower_bound(alpha)[0])
    return bound if whole.plain.all() else min(bound, added)


@dataclass(frozen=True)
class _Counts:
    """The counts of independent rows that stand in for each judged group."""

    counts: Floats
    values: Floats

    @classmethod
    def of(cls, spread: Spread, rates: Floats, values: ArrayLike) -> "_Counts":
        values, judged = np.asarray(values, dtype=np.float64), spread.judged
        if values.ndim == 2:
            # Factors that differ only by rounding leave no float between them.
            values = values[judged].round(12)
        size = _trusted_size(spread[judged], rates[judged], values)
        return cls(size[:, None] * np.maximum(rates[judged], 0), values)

    @property
    def _paired(self) -> tuple[Floats, Floats, Floats]:
        wins, losses = self.counts @ (self.values > 0), self.counts @ (self.values < 0)
        return self.counts.sum(axis=1), wins, losses

    def pvalue_above(self, epsilon: float) -> Floats:
        if _is_right_or_wrong(self.values):
            return melded.pvalue_above(*self._paired, epsilon)
        return gaffke.pvalue_above(self.counts, self.values, epsilon)

    def lower_bound(self, levels: Floats) -> Floats:
        if _is_right_or_wrong(self.values):
            return melded.lower_bound(*self._paired, levels)
        return gaffke.lower_bound(self.counts, self.values, levels)


def _is_right_or_wrong(values: Floats) -> bool:
    return values.ndim == 1 and set(values) == {-1, 0, 1}


def _trusted_size(spread: Spread, rates: Floats, values: Floats) -> Floats:
    """Lower the effective size where the sample may have overstated it."""
    deviations = values - (rates * values).sum(axis=1, keepdims=True)
    second, third = ((rates * deviations**power).sum(axis=1) for power in (2, 3))
    largest = np.abs(values).max(axis=-1)
    # A class's factor is in both the shares and the values, and must count once.
    if_alike = spread.h2 / spread.h3 * (largest if values.ndim == 2 else 1)
    # Few disagreements say little of how they bunch: they might fill whole clusters.
    disagreements = spread.kish * ratio(second, largest**2, 0)
    doubt = _FEW_DISAGREEMENTS / (_FEW_DISAGREEMENTS + disagreements)
    size = spread.effective_size
    size = size * np.minimum(if_alike / size, 1) ** doubt
    # The counts allow for the skew of equal rows, but not for heavy rows that lose.
    allowed = np.minimum(ratio(third, second**1.5 * np.sqrt(spread.kish), 0), 0)
    widening = 1 + np.maximum(allowed - spread.skew, 0)
    widening *= 1 + _MARGIN_FOR_DECISIONS * _leverage(spread, spread.effective_clusters)
    return np.where(spread.plain, spread.n, size / widening**2)


def _leverage(spread: Spread, equals: Floats) -> Floats:
    """How much more of the clusters' skew reaches the gain than if they were `equals`.

    That is a number of equal clusters, whose mean has their skew over its square root.
    """
    return ratio(spread.h3, spread.h2**1.5, 0) - ratio(1, np.sqrt(equals), 0)


def _level_for_rows(spread: Spread, alpha: float) -> Floats:
    """Lower `alpha` so that rows are held to the clusters' t quantile; 0 if too low."""
    level = np.full(len(spread.n), alpha)
    few = ~spread.plain & (alpha < 0.5)
    stricter = alpha / _strictness(spread)[few]
    quantile = stdtrit(spread.effective_clusters[few] - 1, stricter)
    mapped = stdtr(spread.n[few] - 1, quantile)
    level[few] = np.where(mapped >= _SMALLEST_LEVEL, mapped, 0)
    return level


def _pvalue_for_clusters(spread: Spread, p: Floats) -> Floats:
    """Invert `_level_for_rows`."""
    few, mapped = ~spread.plain & (p < 0.5), p.copy()
    quantile = stdtrit(spread.n[few] - 1, np.maximum(p[few], _SMALLEST_LEVEL))
    tail = stdtr(spread.effective_clusters[few] - 1, quantile)
    mapped[few] = np.minimum(tail * _strictness(spread)[few], 0.5)
    return mapped


def _strictness(spread: Spread) -> Floats:
    """Return what the level is divided by. It has no jump as clusters are added."""
    clusters = _FEW_CLUSTERS - 1, _FEW_CLUSTERS
    return np.asarray(np.interp(spread.effective_clusters, clusters, (_STRICTNESS, 1)))


def _widened(whole: Spread, envelope: float) -> Spread:
    return replace(whole, r2=np.maximum(whole.r2, envelope))


def _average_harm(shares: Floats, gain: Floats) -> float:
    present = shares > 0
    return float(shares[present] @ np.maximum(-gain[present], 0))
