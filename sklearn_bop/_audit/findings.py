"""From each group's evidence to statuses and a verdict, computed on demand."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._audit.impact import Impact, bound_impact
from sklearn_bop._audit.methods import Method, choose_method
from sklearn_bop._audit.placebo import PlaceboResult, compare_with_placebos
from sklearn_bop._audit.question import Question
from sklearn_bop._data.values import Key
from sklearn_bop._report.labels import Labels
from sklearn_bop._stats.multiplicity import hochberg, holm
from sklearn_bop._tally.sums import Counts
from sklearn_bop._tally.tally import Tally

Verdict = Literal["certified", "refuted", "inconclusive"]


@dataclass(frozen=True)
class ThresholdTestResult:
    """The test of whether every group gains more than `epsilon`.

    Attributes
    ----------
    statistic : float
        The estimated BoP.
    exceeds_threshold : bool
        The paper's rule, ``statistic >= epsilon``. It has no error control.
    verdict : {"certified", "refuted", "inconclusive"}
        The answer with error control.
    pvalue : float
        The p-value for certifying: the largest of the groups'.
    refutation_pvalue : float
        The p-value for refuting, corrected for the number of groups.
    epsilon, alpha : float
        The threshold and the level.
    approximate : bool
        Whether the chance of a wrong verdict can exceed `alpha`.

    Examples
    --------
    >>> from sklearn_bop import audit_predictions
    >>> audit = audit_predictions(
    ...     [1, 1, 1, 0], [0, 0, 1, 0], [1, 1, 1, 0], group_features=["a"] * 4
    ... )
    >>> result = audit.threshold_test()
    >>> result.exceeds_threshold, result.verdict, result.pvalue
    (True, 'inconclusive', 0.25)
    """

    statistic: float
    exceeds_threshold: bool
    verdict: Verdict
    pvalue: float
    refutation_pvalue: float
    epsilon: float
    alpha: float
    approximate: bool


@dataclass(frozen=True, eq=False)
class Findings:
    """Arrays here follow the order of the tally's groups."""

    tally: Tally
    question: Question
    fallback_groups: frozenset[Key] = frozenset()

    @classmethod
    def of(
        cls, tally: Tally, question: Question, fallback: frozenset[Key] = frozenset()
    ) -> "Findings":
        """Check that the question suits the tally, and that some group is left."""
        question.check_applies(tally.metric, tally.sampling is not None)
        question.check_range(tally.max_gain)
        findings = cls(tally.sorted(), question, fallback)
        if findings.fallback.all():
            raise ValueError(
                "Every group is excluded: all are served the blind model and gain "
                "exactly 0, so there is nothing to audit. See the model's audit_ for "
                "the reason."
            )
        if not findings.included.any():
            largest = findings.tally.sums.n[~findings.fallback].max()
            raise ValueError(
                f"{argument('min_group_size', question.min_group_size)} excludes every "
                f"group: the largest has {largest:,} rows. Lower "
                f"{argument('min_group_size')}, or use fewer attributes."
            )
        return findings

    @cached_property
    def fallback(self) -> Flags:
        """The groups that a selective model serves with the blind twin."""
        return np.array([key in self.fallback_groups for key in self.tally.groups])

    @cached_property
    def too_small(self) -> Flags:
        """The groups that `min_group_size` leaves out."""
        return (self.tally.sums.n < self.question.min_group_size) & ~self.fallback

    @cached_property
    def included(self) -> Flags:
        """The groups that the verdict is about."""
        return ~(self.too_small | self.fallback)

    @property
    def n_groups(self) -> int:
        """The number of included groups, d."""
        return int(self.included.sum())

    @property
    def gain(self) -> Floats:
        """Each group's gain, NaN where there are no data."""
        return self.tally.scores[2]

    @cached_property
    def order(self) -> NDArray[np.intp]:
        """Worst gain first, and among equals the larger group; no data last."""
        return np.lexsort((-self.tally.sums.n, self.gain))

    @cached_property
    def worst(self) -> int | None:
        """The included group with the smallest gain, if any has data."""
        ranked = self.order[(self.included & ~np.isnan(self.gain))[self.order]]
        return int(ranked[0]) if len(ranked) else None

    @cached_property
    def method(self) -> Method:
        """The tests and bounds of single groups."""
        return choose_method(self.tally, self.question.sequential)

    @cached_property
    def p_above(self) -> Floats:
        """Uncorrected p-values for "gain > epsilon"."""
        return self.method.pvalues(self.question.epsilon, above=True)

    @cached_property
    def p_below(self) -> Floats:
        """Uncorrected p-values for "gain < epsilon"."""
        return self.method.pvalues(self.question.epsilon, above=False)

    @cached_property
    def low(self) -> Floats:
        """Lower bounds at alpha: certifying needs all of them, so no correction."""
        return self.method.bounds(self.question.alpha, lower=True)

    @cached_property
    def high(self) -> Floats:
        """Upper bounds at alpha / d: refuting needs only one of them."""
        level = self.question.alpha / float(self.method.n_tests(self.n_groups))
        return self.method.bounds(level, lower=False)

    @property
    def bop(self) -> float:
        """The smallest observed gain."""
        return np.nan if self.worst is None else float(self.gain[self.worst])

    @property
    def bop_interval(self) -> tuple[float, float]:
        """Bounds on the smallest true gain."""
        low, high = self.low[self.included], self.high[self.included]
        return float(low.min()), float(high.min())

    @property
    def pvalue(self) -> float:
        """The p-value for certifying."""
        return float(self.p_above[self.included].max())

    @property
    def refutation_pvalue(self) -> float:
        """The p-value for refuting."""
        smallest = self.p_below[self.included].min()
        return min(1.0, float(self.method.n_tests(self.n_groups) * smallest))

    @cached_property
    def verdict(self) -> Verdict:
        """The answer for all included groups together."""
        if self.pvalue <= self.question.alpha:
            return "certified"
        return (
            "refuted"
            if self.refutation_pvalue <= self.question.alpha
            else "inconclusive"
        )

    @cached_property
    def status(self) -> NDArray[np.object_]:
        """The answer for each group."""
        rows, alpha = self.included, self.question.alpha
        status = np.where(rows, "inconclusive", "excluded").astype(object)
        if self.verdict == "certified":
            status[rows] = "certified"
        elif self.method.independent:
            status[np.flatnonzero(rows)[hochberg(self.p_above[rows], alpha)]] = (
                "certified"
            )
        else:
            status[self._holm(self.p_above, rows)] = "certified"
        status[self._holm(self.p_below, rows)] = "refuted"
        status[rows & np.isnan(self.gain)] = "no data"
        return status

    def _holm(self, pvalues: Floats, among: Flags) -> Flags:
        rejected = np.zeros(len(among), dtype=bool)
        rejected[among] = holm(pvalues[among], self.question.alpha, self.method.n_tests)
        return rejected

    @cached_property
    def harmed_excluded(self) -> Flags:
        """The groups that only `min_group_size` keeps from being refuted."""
        if not self.too_small.any():
            return self.too_small
        return self._holm(self.p_below, ~self.fallback) & self.too_small

    @cached_property
    def harmed(self) -> Flags:
        """The groups that are shown to lose, whatever `epsilon` and the exclusions."""
        epsilon = self.question.epsilon
        pvalues = self.method.pvalues(0.0, above=False) if epsilon else self.p_below
        harmed = self._holm(pvalues, ~self.fallback)
        return harmed | (self.status == "refuted") if epsilon <= 0 else harmed

    @cached_property
    def impact(self) -> Impact | None:
        """The bounds on average harm and benefit, if the metric is a mean over rows."""
        if not (self.tally.metric.mean_over_rows and self.tally.shares.any()):
            return None
        return bound_impact(
            self.method, self.question, self.status, bool(self.harmed.any())
        )

    @cached_property
    def by_class(self) -> tuple["Findings", ...]:
        """For decisions, the findings at 0 by each of the two error rates."""
        question = replace(self.question, epsilon=0.0, min_group_size=0, margin=None)
        rates = self.tally.error_rates()
        return tuple(Findings(rate, question, self.fallback_groups) for rate in rates)

    @cached_property
    def _placebos(self) -> tuple[PlaceboResult | None, Flags | None]:
        if (gains := self.tally.placebo_gains) is None:
            return None, None
        n, alpha = self.tally.sums.n, self.question.alpha
        return compare_with_placebos(self.gain, gains, n, self.included, alpha)

    @property
    def placebo(self) -> PlaceboResult | None:
        """The comparison with models trained on shuffled attributes, if any were."""
        return self._placebos[0]

    @property
    def beyond_placebo(self) -> Flags | None:
        """The groups that gain or lose more than any does under those models."""
        return self._placebos[1]

    def keys(self, flags: Flags) -> tuple[Key, ...]:
        """Return the flagged groups, worst first."""
        return tuple(self.tally.groups[i] for i in self.order[flags[self.order]])

    @cached_property
    def labels(self) -> Labels:
        """What the reports call each group."""
        return Labels(self.tally.attributes, self.tally.groups, tuple(self.tally.bins))

    def name_groups(self, flags: Flags, limit: int = 3) -> str:
        """Name the worst few of the flagged groups, for a sentence."""
        return self.labels.few(self.order[flags[self.order]], limit)

    def columns(self) -> dict[str, Any]:
        """Return the table of groups as fresh columns, worst gain first."""
        sums, (blind, personalized, gain) = self.tally.sums, self.tally.scores
        table: dict[str, Any] = {"n": sums.n}
        table |= {"blind": blind, "personalized": personalized}
        if isinstance(sums, Counts) and self.tally.metric.right_or_wrong:
            table |= {"wins": sums.wins, "losses": sums.losses}
        table |= {"gain": gain, "gain_low": self.low, "gain_high": self.high}
        table["status"] = self.status
        if self.tally.design.clustered:
            table["n_clusters"] = self.tally.n_clusters
        if self.tally.sampling is not None:
            table["n_effective"] = self.method.effective_size
        if self.beyond_placebo is not None:
            table["beyond_placebo"] = self.beyond_placebo
        groups = [self.tally.groups[i] for i in self.order]
        return {"group": groups} | {k: v[self.order] for k, v in table.items()}
