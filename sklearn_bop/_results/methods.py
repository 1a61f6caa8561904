"""The kinds of inference. Each is one `Method`, which states its own conditions."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri

from sklearn_bop._arrays import Flags, Floats, Integers, ratio
from sklearn_bop._stats import clustered, gaffke, impact, melded, sequential
from sklearn_bop._stats.approximate import (
    MIN_RARER_CLASS,
    MIN_RARER_CLASS_FOR_SIGNS,
    MIN_ROWS,
    MIN_ROWS_FOR_SIGNS,
    MIN_ROWS_WITH_CLASSES,
    Estimates,
    unseen_row,
)
from sklearn_bop._tally.censoring import Censored
from sklearn_bop._tally.sampled_sums import Sampling
from sklearn_bop._tally.strata import Strata
from sklearn_bop._tally.sums import Counts, Moments, Ranks
from sklearn_bop._tally.tails import Tails
from sklearn_bop._tally.tally import Tally

# A spread this small, next to the losses themselves, is rounding.
_NO_SPREAD = 1e-9
# A sum this small, next to the terms that cancelled in it, is rounding.
_ROUNDING = 1e-11
# Where two models all but agree, the widening out of fold would grow without limit.
# The second limit is for folds that train on far fewer rows than they test.
_WIDEST, _WIDEST_OF_ALL = 4.0, 12.0
# Below this level, the quantiles of a t distribution cannot be computed.
_SMALLEST_LEVEL = 1e-150


class Method(ABC):
    """A way to test each group of a tally.

    A subclass tests one side only. With ``sign=-1`` it swaps the two models first,
    which gives the other side.

    Attributes
    ----------
    description : str
        Completes "Each group is tested by ...".
    conditions : str
        Completes "The guarantee holds if ...".
    caveat : str or None
        Why the level is approximate, if it is.
    independent : bool
        Whether the groups' p-values are, which allows Hochberg's procedure.
    widening : float
        The factor by which standard errors are widened. Exact methods have none, so
        it is applied to the normal quantile of each level and each p-value.
    """

    description: str
    conditions = (
        "rows are independent, unweighted and unused in training or model selection, "
        "and this is one look at a size fixed beforehand"
    )
    caveat: str | None = None
    independent = True

    def __init__(self, tally: Tally, widening: float = 1.0) -> None:
        self.tally, self.widening = tally, widening

    def _floors(self) -> dict[str, tuple[Flags, str]]:
        """Flag the groups that cannot be judged, and complete "A group with ..."."""
        return {}

    @cached_property
    def obstacles(self) -> NDArray[np.object_]:
        """For each group, the first key of `reasons` that applies, or else ""."""
        found = np.full(len(self.tally.groups), "", dtype=object)
        for key, (flags, _) in reversed(self._floors().items()):
            found[flags] = key
        return found

    @property
    def reasons(self) -> dict[str, str]:
        """Each obstacle in words."""
        return {key: words for key, (_, words) in self._floors().items()}

    def n_tests(self, d: ArrayLike) -> Any:
        """Return what alpha is divided by, for a claim about any one of `d` groups."""
        return d

    @property
    def effective_size(self) -> Floats:
        """The independent, unweighted rows that each group is worth."""
        return self.tally.sums.n.astype(np.float64)

    def pvalues(self, epsilon: float, above: bool) -> Floats:
        """Test that the gain is above, or below, `epsilon`."""
        sign = 1 if above else -1
        pvalues = self._pvalues(sign, sign * epsilon)
        return np.asarray(_rescaled(pvalues, 1 / self.widening))

    def signs(self, epsilon: float, above: bool) -> Floats:
        """Test as `pvalues` does, but let no floor hide a plain signal."""
        return self.pvalues(epsilon, above)

    def bounds(self, alpha: float, lower: bool) -> Floats:
        """Bound the gain from one side."""
        sign, alpha = 1 if lower else -1, self._widened_level(alpha)
        bounds: Floats = np.maximum(self._bounds(sign, alpha), -self.tally.max_gain)
        return sign * bounds + 0.0  # no negative zero

    def max_harm(self, alpha: float, sign: int) -> float:
        """Bound the average harm, or with ``sign=-1`` the average benefit."""
        if not self.tally.shares.any():
            return self.tally.max_gain
        bound = self._max_harm(sign, self._widened_level(alpha))
        return min(bound, self.tally.max_gain)

    def _widened_level(self, alpha: float) -> float:
        return max(float(_rescaled(alpha, self.widening)), _SMALLEST_LEVEL)

    @abstractmethod
    def _max_harm(self, sign: int, alpha: float) -> float:
        """Bound the groups' losses, each weighted by its share of the rows."""

    @abstractmethod
    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        """Test that the gain is above `epsilon`."""

    @abstractmethod
    def _bounds(self, sign: int, alpha: float) -> Floats:
        """Bound the gain from below."""


def _rescaled(chance: Any, factor: float) -> Any:
    """Return the normal tail that lies `factor` times as far out as `chance`."""
    return chance if factor == 1 else ndtr(factor * ndtri(chance))


class Melded(Method):
    """The exact method for decisions that are either right or wrong."""

    description = (
        "the exact McNemar test, with the melded interval of Fay and Lumbard (2021)"
    )

    def _counts(self, sign: int) -> tuple[Integers, Integers, Integers]:
        s = self.tally.sums
        assert isinstance(s, Counts)
        return (s.n, s.wins, s.losses) if sign > 0 else (s.n, s.losses, s.wins)

    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        return melded.pvalue_above(*self._counts(sign), epsilon)

    def _bounds(self, sign: int, alpha: float) -> Floats:
        return melded.lower_bound(*self._counts(sign), alpha)

    def _max_harm(self, sign: int, alpha: float) -> float:
        return impact.max_harm_of_counts(*self._counts(sign), alpha)


class Gaffke(Method):
    """The exact method for decisions whose two kinds of error differ in cost."""

    description = (
        "Gaffke's finite-sample bound on a mean (Learned-Miller and Thomas, 2019)"
    )

    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        return gaffke.pvalue_above(*self.tally.strata.outcomes(sign), epsilon)

    def _bounds(self, sign: int, alpha: float) -> Floats:
        return gaffke.lower_bound(*self.tally.strata.outcomes(sign), alpha)

    def _max_harm(self, sign: int, alpha: float) -> float:
        return impact.max_harm_of_values(*self.tally.strata.outcomes(sign), alpha)


class PairedT(Method):
    """The method for a real-valued loss.

    It is approximate, so a group must reach some floors, such as a number of rows. The
    bounds of a group under them are the metric's whole range.
    """

    description = "a large-sample paired t interval"
    rows = "rows"
    caveat = (
        "The verdict is approximate: paired t intervals are a large-sample method, and "
        "no number of rows guarantees their level."
    )
    # Whether the floors are those for a sign, which are lower than for a verdict.
    lenient = False

    def signs(self, epsilon: float, above: bool) -> Floats:
        """Test at the lower floors, and under those by the range of a bounded loss."""
        tally, lenient = self.tally, type(self)(self.tally, self.widening)
        lenient.lenient = True
        pvalues, left = lenient.pvalues(epsilon, above), lenient.obstacles != ""
        if tally.metric.bounded_loss and tally.plain and left.any():
            bets = Anytime(tally, self.widening).pvalues(epsilon, above)
            return np.where(left, bets, pvalues)
        return pvalues

    @cached_property
    def _estimates(self) -> Estimates:
        s = self.tally.sums
        assert isinstance(s, Moments)
        df = s.n.astype(np.float64) - 1
        error = np.sqrt(ratio(s.squares, s.n * df, 0))
        return Estimates(s.gain, error, df, ratio(s.cubes, s.squares**1.5, 0))

    def _unseen(self, sign: int) -> Floats:
        """Return the loss that heavy tails may hide in each group; 0 if bounded."""
        if (tails := self.tally.part(Tails)) is None:
            return np.zeros(len(self.tally.groups))
        heaviness = tails.heaviness(self.tally)
        return unseen_row(heaviness, sign * tails.lean(), self.effective_size)

    def _sizes(self) -> tuple[Any, Any]:
        """Return each group's rows, and those of its rarest class if it has classes."""
        n, classes = self.tally.sums.n, self.tally.class_counts
        if not classes.shape[1]:
            return n, None
        return n, classes.min(axis=1) if classes.shape[1] > 1 else np.zeros_like(n)

    def _floors(self) -> dict[str, tuple[Flags, str]]:
        n, rarest = self._sizes()
        least = MIN_ROWS if rarest is None else MIN_ROWS_WITH_CLASSES
        of_class = MIN_RARER_CLASS
        if self.lenient:
            least, of_class = MIN_ROWS_FOR_SIGNS, MIN_RARER_CLASS_FOR_SIGNS
        floors = {"rows": (n < least, f"fewer than {least} {self.rows}")}
        if rarest is not None:
            words = f"fewer than {of_class} {self.rows} of the rarest class"
            floors["class"] = rarest < of_class, words
        blind, personalized, _ = self.tally.scores
        scale = np.abs(blind) + np.abs(personalized)
        constant = ~(self._estimates.error * np.sqrt(n) > _NO_SPREAD * scale)
        floors["variance"] = constant, "a gain that does not vary from row to row"
        return floors

    def _judged(self, sign: int) -> tuple[Flags, Estimates]:
        e, ok = self._estimates, self.obstacles == ""
        return ok, Estimates(
            sign * e.gain[ok],
            e.error[ok],
            e.df[ok],
            sign * e.skew[ok],
            self._unseen(sign)[ok],
        )

    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        judged, estimates = self._judged(sign)
        p = np.ones(len(judged))
        p[judged] = estimates.pvalue_above(epsilon)
        return p

    def _bounds(self, sign: int, alpha: float) -> Floats:
        judged, estimates = self._judged(sign)
        bounds = np.full(len(judged), -np.inf)
        bounds[judged] = estimates.lower_bound(alpha)
        return bounds

    def _max_harm(self, sign: int, alpha: float) -> float:
        s, limit = self.tally.sums, self.tally.max_gain
        assert isinstance(s, Moments)
        gain, cubes = sign * s.gain, sign * s.cubes
        # Groups in which the models agree add nothing to the sample behind the margin.
        differ = ((s.gain != 0) | (s.squares > 0)).tolist()
        two = self.tally.pooled([(flag,) for flag in differ])
        if any(differ) and not PairedT(two).obstacles[two.groups.index((True,))]:
            unseen = float(PairedT(self.tally.whole)._unseen(sign)[0])
            return impact.max_harm_of_moments(
                s.n, gain, s.squares, cubes, alpha, unseen
            )
        if limit == np.inf:
            return limit
        # A known range gives a bound at any size, though a wider one.
        return sequential.MomentBets(s.n, gain, s.squares, limit).max_harm(alpha)


class DeLong(PairedT):
    """The method for AUC, which has the floors of the paired t."""

    description = "a large-sample interval with DeLong's paired variance"
    caveat = (
        "The verdict is approximate: DeLong intervals are a large-sample method, and "
        "no number of rows guarantees their level."
    )

    @cached_property
    def _estimates(self) -> Estimates:
        s = self.tally.sums
        assert isinstance(s, Ranks)
        error, df = np.sqrt(s.variance), np.full(len(s.n), np.inf)
        skew = ratio(s.third_cumulant, error**3, 0)
        return Estimates(s.personalized - s.blind, error, df, skew)

    def _sizes(self) -> tuple[Any, Any]:
        s = self.tally.sums
        assert isinstance(s, Ranks)
        return s.n, np.minimum(s.positives, s.n - s.positives)


class _Sampled(Method):
    """The base of the two methods for rows that have weights or clusters."""

    def __init__(self, tally: Tally, widening: float = 1.0) -> None:
        super().__init__(tally, widening)
        design = tally.design
        self.independent = design.overlap is None
        self.unit = "clusters" if design.clustered else "rows"
        weights = (
            "weights are sampling weights" if design.weighted else "rows are unweighted"
        )
        units = "rows that share no cluster" if design.ways > 1 else self.unit
        self.conditions = (
            f"{units} are independent and unused in training or model selection, "
            f"{weights}, and this is one look at a size fixed beforehand"
        )
        used = {"weights": design.weighted, "clusters": design.clustered}
        if isinstance(tally.outcome, Censored):
            used["censoring"] = True
            self.conditions = f"{tally.outcome.condition}, {self.conditions}"
        self.caveat = (
            "The verdict is approximate: its intervals allow for the "
            f"{' and '.join(name for name in used if used[name])} through each group's "
            "effective size, which is itself estimated."
        )
        self.spread = _spread(tally)

    @property
    def effective_size(self) -> Floats:
        """The independent, unweighted rows that each group is worth."""
        return self.spread.effective_size

    def _signed(self, sign: int) -> clustered.Spread:
        return self.spread if sign > 0 else self.spread.mirrored()

    def _too_few(self, judged: Flags, least: int) -> dict[str, tuple[Flags, str]]:
        return {"clusters": (~judged, f"fewer than {least} effective {self.unit}")}

    def _together(self, sign: int) -> dict[str, Any]:
        """Return what a bound on the average harm needs to know of all the rows."""
        tally, whole = self.tally, _spread(self.tally.whole)
        assert tally.sampling is not None
        if tally.design.overlap is None:
            gain = tally.strata.forms()[1]
            envelope = tally.shares**2 @ tally.sampling.over_clusters(gain, gain)
        else:
            envelope = tally.design.overlap.envelope / tally.strata.total.sum() ** 2
        whole = whole if sign > 0 else whole.mirrored()
        return {"shares": tally.shares, "whole": whole, "envelope": float(envelope)}


class EffectiveCounts(_Sampled):
    """The method for decisions with weights or clusters."""

    description = (
        "the interval for independent rows, at its effective number of rows (after "
        "Korn and Graubard, 1998)"
    )

    def _floors(self) -> dict[str, tuple[Flags, str]]:
        return self._too_few(self.spread.judged, clustered.MIN_CLUSTERS)

    def _rates(self, sign: int) -> tuple[clustered.Spread, Floats, Floats]:
        strata = _strata(self.tally)
        totals, values = strata.outcomes(sign)
        return self._signed(sign), ratio(totals, strata.total[:, None], 0), values

    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        return clustered.pvalue_above(*self._rates(sign), epsilon)

    def _bounds(self, sign: int, alpha: float) -> Floats:
        return clustered.lower_bound(*self._rates(sign), alpha)

    def _max_harm(self, sign: int, alpha: float) -> float:
        together = self._together(sign)
        return clustered.max_harm(*self._rates(sign), **together, alpha=alpha)


class ClusteredT(_Sampled, PairedT):
    """The method for a real-valued loss with weights or clusters.

    The floors of the paired t apply to the effective number of rows.
    """

    description = "a large-sample paired t interval with a cluster-robust variance"
    rows = "effective rows"

    @cached_property
    def _estimates(self) -> Estimates:
        return clustered.estimates(self.spread, self.tally.scores[2])

    def _sizes(self) -> tuple[Any, Any]:
        n, rarest = super()._sizes()
        size = self.effective_size
        return size, None if rarest is None else rarest * ratio(size, n, 0)

    def _floors(self) -> dict[str, tuple[Flags, str]]:
        least = clustered.MIN_CLUSTERS_FOR_LOSSES
        judged = self.spread.judged_for_losses
        if self.lenient:
            least = clustered.MIN_CLUSTERS_FOR_SIGNS
            judged = self.spread.effective_clusters.round(9) >= least
        return self._too_few(judged, least) | super()._floors()

    def _max_harm(self, sign: int, alpha: float) -> float:
        whole = ClusteredT(self.tally.whole)
        if whole.obstacles[0]:
            return np.inf
        return clustered.max_harm_of_losses(
            self._signed(sign),
            sign * self.tally.scores[2],
            np.maximum(self._bounds(sign, alpha), -self.tally.max_gain),
            **self._together(sign),
            alpha=alpha,
            unseen=float(whole._unseen(sign)[0]),
        )


def _strata(tally: Tally) -> Strata:
    """Give each class its effective rows, where the metric ignores their weights."""
    strata, sampling = tally.strata, tally.sampling
    if sampling is None or not tally.metric.balanced:
        return strata
    factor = ratio(sampling.weight, sampling.weight_squares, 0)
    names = "weight", "blind", "gain", "gain_squares"
    scaled: dict[str, Any] = {name: getattr(strata, name) * factor for name in names}
    return replace(strata, **scaled)


def _spread(tally: Tally) -> clustered.Spread:
    assert tally.sampling is not None
    ways = tally.sampling.each_way()
    return clustered.crossed([_spread_in_one_way(tally, way) for way in ways])


def _spread_in_one_way(tally: Tally, sampling: Sampling) -> clustered.Spread:
    strata = _strata(tally)
    share, _, error = tally.strata.forms()
    kish = strata.total
    if not tally.metric.balanced:
        kish = ratio(kish**2, strata.counted(sampling.weight_squares), 0)
    second = np.nan_to_num(strata.mean(strata.gain_squares, power=2))
    variance = second - np.nan_to_num(strata.mean(strata.gain)) ** 2
    r2 = sampling.over_clusters(error, error)
    varies = r2 > _ROUNDING * sampling.over_clusters(error, error, magnitude=True)
    return clustered.Spread(
        n=1.0 * strata.counted(sampling.n) * (kish > 0),
        kish=kish,
        row_variance=np.where(variance > _ROUNDING * second, variance, 0),
        h2=sampling.over_clusters(share, share),
        h3=sampling.over_clusters(share, share, share),
        r2=np.where(varies, r2, 0),
        r3=np.where(varies, sampling.over_clusters(error, error, error), 0),
    )


class Anytime(Method):
    """The method that holds at every look, for decisions or a bounded loss."""

    description = "a mixture of bets, valid at every look by Ville's inequality"
    conditions = (
        "rows are independent, unweighted, from one population and unused in training "
        "or model selection, and the models and settings stay fixed. You may look "
        "after every batch, and stop at will"
    )
    # Groups may pass at different looks.
    independent = False

    def n_tests(self, d: ArrayLike) -> Any:
        """Leave some of alpha for groups that first appear in a later batch."""
        return sequential.n_tests(d)

    def _evidence(self, sign: int) -> Any:
        tally, sums = self.tally, self.tally.sums
        if isinstance(sums, Moments):
            gain = sign * sums.gain
            return sequential.MomentBets(sums.n, gain, sums.squares, tally.max_gain)
        if not tally.metric.balanced:
            return sequential.CountBets(*tally.strata.outcomes(sign))
        classes = (rate.strata.outcomes(sign) for rate in tally.error_rates())
        return sequential.Balanced(*(sequential.CountBets(*each) for each in classes))

    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        return np.asarray(self._evidence(sign).pvalue_above(epsilon))

    def _bounds(self, sign: int, alpha: float) -> Floats:
        return np.asarray(self._evidence(sign).lower_bound(alpha))

    def _max_harm(self, sign: int, alpha: float) -> float:
        return float(self._evidence(sign).max_harm(alpha))


def choose_method(tally: Tally, sequential: bool, widening: float = 1.0) -> Method:
    """Pick the method that suits a tally."""
    kind: type[Method]
    if sequential:
        kind = Anytime
    elif tally.metric.of_ranks:
        kind = DeLong
    elif not tally.metric.of_decisions:
        kind = PairedT if tally.plain else ClusteredT
    elif not tally.plain:
        kind = EffectiveCounts
    else:
        kind = Melded if tally.metric.right_or_wrong else Gaffke
    return kind(tally, widening)


def out_of_fold_widening(tally: Tally, leverage: float = 1.0) -> float:
    """Return the factor by which to widen the standard errors of out-of-fold gains.

    Each row is tested by models that other rows trained, and trains theirs in turn. The
    luck of each such pair counts twice, which can double the variance.

    With a real-valued loss, a weak effect needs more. If the models happen to learn
    almost none of it, the rows' gains hardly vary, and the mean looks certain. Yet the
    luck of a single fitted coefficient moves it by about the loss over the number of
    rows, so the square of that is added to its variance first.

    Both grow with `leverage`, the number of tested rows for each training row, if fewer
    rows train than are tested. So does the limit on the factor.
    """
    luck = 0.0
    if not tally.metric.of_ranks and isinstance(sums := tally.whole.sums, Moments):
        size = choose_method(tally.whole, sequential=False).effective_size[0]
        if (spread := float(np.sqrt(size * sums.squares[0] / sums.n[0]))) > 0:
            losses = tally.blind_loss, tally.blind_loss - tally.whole.scores[2][0]
            luck = min(map(abs, losses)) / spread
    factor = np.sqrt(1 + leverage) * np.hypot(1, leverage * luck)
    return float(min(factor, _WIDEST * leverage, _WIDEST_OF_ALL))
