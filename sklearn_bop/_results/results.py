"""From each group's sums to its status, and to the verdict on all of them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Flags, Floats, Integers, Positions
from sklearn_bop._data.values import Key
from sklearn_bop._results.choice import Choice, choose
from sklearn_bop._results.impact import (
    Impact,
    bound_impact,
    default_margin,
    margin_by_loss,
)
from sklearn_bop._results.labels import Labels
from sklearn_bop._results.methods import Method, choose_method
from sklearn_bop._results.placebo import PlaceboResult, compare_with_placebos
from sklearn_bop._results.provenance import Provenance
from sklearn_bop._results.question import Question
from sklearn_bop._results.shifts import Gap, widened_gaps
from sklearn_bop._results.units import Units
from sklearn_bop._stats.multiplicity import hochberg, holm
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._tally.sums import Counts
from sklearn_bop._tally.tally import Tally

Verdict = Literal["certified", "refuted", "inconclusive"]

TWINS = "blind", "personalized"

# A class is rare where the odds against it are beyond two to one.
RARE = 1 / 3
# A model that misses this share of a class's cases has all but dropped the class.
NEARLY_ALL = 0.9
# Undecided groups under this size are told apart for the reader. No test depends on it.
_SMALL = 100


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
class Results:
    """The answer to a question about a tally. Each part is computed when first read.

    Every array has an entry for each group, in the tally's order. `of` sorts the tally
    so that the worst gain comes first.
    """

    tally: Tally
    question: Question
    provenance: Provenance = field(default_factory=Provenance)

    @classmethod
    def of(cls, tally: Tally, question: Question, provenance: Provenance) -> Self:
        """Check that the question suits the tally, and that some group is left."""
        question.check_applies(tally.metric, tally.sampling is not None)
        question.check_rule(tally.rule)
        question.check_range(tally.max_gain)
        results = cls(tally.worst_first(), question, provenance)
        if results.fallback.all():
            raise ValueError(
                "Every group is excluded: all are served the blind model and gain "
                "exactly 0, so there is nothing to audit. See the model's audit_ for "
                "the reason."
            )
        if not results.included.any():
            largest = results.n[results.compared].max(initial=0)
            raise ValueError(
                f"{argument('min_group_size', question.min_group_size)} excludes every "
                f"group: the largest has {largest:,} rows. Lower "
                f"{argument('min_group_size')}, or use fewer attributes."
            )
        return results

    def asking(self, **changes: Any) -> "Results":
        """Return the results of a question that differs in these settings."""
        return Results(self.tally, replace(self.question, **changes), self.provenance)

    def with_provenance(self, provenance: Provenance) -> "Results":
        """Return the same audit with other caveats."""
        return replace(self, provenance=provenance)

    # What was asked, and of which rows.

    @property
    def metric(self) -> Metric:
        """The metric by which the models are compared."""
        return self.tally.metric

    @property
    def epsilon(self) -> float:
        """The gain that every group must exceed."""
        return self.question.epsilon

    @property
    def alpha(self) -> float:
        """The largest allowed chance of each wrong verdict."""
        return self.question.alpha

    @property
    def hidden(self) -> tuple[str, ...]:
        """The attributes that only the personalized model reads."""
        return self.provenance.compared or self.tally.attributes

    @property
    def n(self) -> Integers:
        """The number of rows that the metric counts."""
        return self.tally.sums.n

    @cached_property
    def share(self) -> Floats:
        """Each group's share of those rows, by weight."""
        return self.tally.shares

    # Which groups the verdict is about.

    @cached_property
    def fallback(self) -> Flags:
        """The groups that a selective model serves with the blind twin."""
        return np.array([key in self.provenance.fallback for key in self.tally.groups])

    @cached_property
    def weightless(self) -> Flags:
        """The groups whose rows all weigh 0, and so are no part of the population."""
        tally = self.tally
        if tally.sampling is None:
            return np.zeros(len(self.n), dtype=bool)
        rows = (tally.by_class or tally.sums).n.reshape(len(self.n), -1)
        return np.asarray(rows.any(axis=1) & ~tally.sampling.n.any(axis=1))

    @cached_property
    def compared(self) -> Flags:
        """The groups in which two models are compared, however few their rows."""
        return ~(self.fallback | self.weightless)

    @cached_property
    def too_small(self) -> Flags:
        """The groups that `min_group_size` leaves out."""
        return (self.n < self.question.min_group_size) & self.compared

    @cached_property
    def included(self) -> Flags:
        """The groups that the verdict is about."""
        return self.compared & ~self.too_small

    @property
    def n_groups(self) -> int:
        """The number of included groups."""
        return int(self.included.sum())

    # Each group's gain, its tests and its bounds.

    @property
    def gain(self) -> Floats:
        """Each group's gain, or NaN where there are no data."""
        return self.tally.scores[2]

    @cached_property
    def method(self) -> Method:
        """The way in which a single group is tested."""
        sequential, widening = self.question.sequential, self.provenance.widening
        return choose_method(self.tally, sequential, widening)

    @property
    def approximate(self) -> bool:
        """Whether the chance of a wrong verdict can exceed `alpha`."""
        doubted = self.provenance.source in ("out_of_fold", "training_rows")
        doubted |= self.tally.cut_offs is not None
        return doubted or self.method.caveat is not None

    @cached_property
    def p_above(self) -> Floats:
        """The p-values for "gain > epsilon", each for its group alone."""
        return self.method.pvalues(self.epsilon, above=True)

    @cached_property
    def p_below(self) -> Floats:
        """The p-values for "gain < epsilon", each for its group alone."""
        return self.method.pvalues(self.epsilon, above=False)

    @cached_property
    def low(self) -> Floats:
        """Lower bounds at alpha. Certifying needs them all, so none is widened."""
        return self.method.bounds(self.alpha, lower=True)

    @cached_property
    def high(self) -> Floats:
        """Upper bounds that allow for the number of groups, since one can refute."""
        level = self.alpha / float(self.method.n_tests(self.n_groups))
        return self.method.bounds(level, lower=False)

    def rejected(self, pvalues: Floats, among: Flags) -> Flags:
        """Flag the p-values that hold by Holm's rule, among some of the groups."""
        rejected = np.zeros(len(among), dtype=bool)
        rejected[among] = holm(pvalues[among], self.alpha, self.method.n_tests)
        return rejected

    # The verdict on all the groups.

    @cached_property
    def worst(self) -> int | None:
        """The included group with the smallest gain, if any has data."""
        ranked = np.flatnonzero(self.included & ~np.isnan(self.gain))
        return int(ranked[0]) if len(ranked) else None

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
        if self.pvalue <= self.alpha:
            return "certified"
        return "refuted" if self.refutation_pvalue <= self.alpha else "inconclusive"

    @cached_property
    def status(self) -> NDArray[np.object_]:
        """The answer for each group."""
        rows = self.included
        status = np.where(rows, "inconclusive", "excluded").astype(object)
        if self.verdict == "certified":
            status[rows] = "certified"
        elif self.method.independent:
            passed = hochberg(self.p_above[rows], self.alpha)
            status[np.flatnonzero(rows)[passed]] = "certified"
        else:
            status[self.rejected(self.p_above, rows)] = "certified"
        status[self.rejected(self.p_below, rows)] = "refuted"
        status[rows & np.isnan(self.gain)] = "no data"
        return status

    # The groups, sorted by what is shown of them.

    def having(self, status: str) -> Flags:
        """Flag the groups with this status."""
        return np.asarray(self.status == status)

    @cached_property
    def passing(self) -> Flags:
        """The groups that are shown to exceed `epsilon`."""
        return (
            self.included if self.verdict == "certified" else self.having("certified")
        )

    @cached_property
    def gaining(self) -> Flags:
        """The passing groups, unless `epsilon` lets a group pass with a loss."""
        return self.passing & (self.epsilon >= 0)

    @cached_property
    def harmed_excluded(self) -> Flags:
        """The groups that only `min_group_size` keeps from being refuted."""
        if not self.too_small.any():
            return self.too_small
        return self.rejected(self.p_below, self.compared) & self.too_small

    @cached_property
    def harmed(self) -> Flags:
        """The groups that are shown to lose, whatever `epsilon` and the exclusions."""
        pvalues = self.method.pvalues(0.0, False) if self.epsilon else self.p_below
        harmed = self.rejected(pvalues, self.compared)
        return harmed | self.having("refuted") if self.epsilon <= 0 else harmed

    @cached_property
    def failing(self) -> Flags:
        """The groups that are shown to lose, or to fall short of `epsilon`."""
        return self.having("refuted") | self.harmed | self.harmed_excluded

    @cached_property
    def judged(self) -> Flags:
        """The groups whose bounds say more than the metric's range does."""
        return np.asarray(~np.isnan(self.gain) & (self.method.obstacles == ""))

    @cached_property
    def sizeable(self) -> Flags:
        """The groups whose size alone does not keep them from being judged."""
        obstacles = self.method.obstacles
        enough = (self.method.effective_size >= _SMALL) & (obstacles == "")
        constant = (self.n >= _SMALL) & (obstacles == "variance")
        return np.asarray((enough | constant) & ~np.isnan(self.gain))

    @property
    def large(self) -> Flags:
        """The included groups that are large enough to judge."""
        return self.included & self.sizeable & self.judged

    @cached_property
    def small(self) -> Flags:
        """The groups that are too small to judge, and of which nothing is shown."""
        return ~(self.sizeable | self.passing | self.failing | self.rare_loss)

    # The average over all the rows.

    @property
    def overall_gain(self) -> float:
        """The gain on all the rows together, for any metric."""
        if self.impact:
            return self.impact.gain
        blind, personalized = self.tally.overall()
        return (personalized - blind) * (1 if self.metric.higher_is_better else -1)

    @cached_property
    def impact(self) -> Impact | None:
        """The bounds on average harm and benefit, if the metric is a mean over rows."""
        if not (self.metric.mean_over_rows and self.share.any()):
            return None
        margin = self.question.margin
        if margin is None and not self.provenance.margin_by_loss:
            margin = default_margin(self.tally)
        if margin is None:
            margin = margin_by_loss(self.tally)
        harmed = bool(self.harmed.any())
        return bound_impact(self.method, self.question, margin, self.status, harmed)

    # What to do.

    @cached_property
    def choice(self) -> Choice:
        """The model to ship, and why."""
        return choose(self)

    @property
    def blockers(self) -> tuple[str, ...]:
        """The codes of the caveats that void the audit."""
        origin = self.provenance
        codes = ["training_rows"] * (origin.source == "training_rows")
        codes += [one.code for one in origin.caveats if one.severity == "blocker"]
        return tuple(dict.fromkeys(codes))

    @property
    def regrouped(self) -> bool:
        """Whether the groups leave out an attribute that is audited."""
        return not set(self.hidden) <= set(self.tally.attributes)

    @property
    def averaged(self) -> bool:
        """Whether the blind twin is one trained model, averaged over the attributes."""
        return any(one.code == "averaged_twin" for one in self.provenance.caveats)

    @property
    def unfilled(self) -> Floats:
        """For each twin, the share of a capacity that ties leave empty, if notable."""
        tally = self.tally
        if tally.cut_offs is None or tally.by_class is None:
            return np.zeros(2)
        return tally.rule.unfilled(
            tally.yes_shares, tally.cut_offs, tally.by_class.n.sum()
        )

    def seen(self, value: float, above: bool) -> Flags:
        """Flag the groups, however small, that are seen to gain more or less."""
        return self.rejected(self.method.signs(value, above), self.compared)

    @property
    def shows_a_change(self) -> bool:
        """Whether a gain or a loss is shown, which readers put down to attributes."""
        if self.gaining.any() or self.harmed.any():
            return True
        if self.impact is None or self.impact.finding == "negligible":
            return False
        low, high = self.impact.gain_interval
        return low > 0 or high < 0

    # The two kinds of error, for decisions.

    @cached_property
    def by_class(self) -> tuple["Results", ...]:
        """The results at 0 by the false positive and by the false negative rate."""
        question = replace(self.question, epsilon=0.0, min_group_size=0, margin=None)
        rates = self.tally.error_rates()
        return tuple(Results(rate, question, self.provenance) for rate in rates)

    @cached_property
    def class_shares(self) -> Floats:
        """The shares of the negative and the positive class among all the rows."""
        rows = self.tally.strata.weight.sum(axis=0)
        return np.asarray(rows / (rows.sum() or 1))

    def rare_in(self, side: int, missed: Floats) -> Flags:
        """Flag the groups in which a class is rare, given the share that is missed.

        A class that is common overall counts only in a group where it is rare and is
        all but dropped.
        """
        rows = self.tally.strata.weight
        rare = (rows[:, side] < RARE * rows.sum(axis=1)) & (missed >= NEARLY_ALL)
        return np.asarray(rare | (self.class_shares[side] < RARE))

    def _rare_losses(self, twin: str) -> dict[int, Flags]:
        """For each rare class, flag the groups in which a twin misses more of it."""
        found = {}
        for side, errors in enumerate(self.by_class):
            if errors.metric == self.metric:
                continue
            blind, personalized, _ = errors.tally.scores
            if twin == "blind":
                flags = self.rare_in(side, blind) & errors.seen(0.0, above=True)
            else:
                # A refuted group is told of its loss already.
                flags = self.rare_in(side, personalized) & errors.harmed
                flags &= ~self.having("refuted")
            if flags.any():
                found[side] = flags
        return found

    @cached_property
    def rare_losses(self) -> dict[str, dict[int, Flags]]:
        """For each twin and rare class, the groups in which it misses more cases."""
        return {twin: self._rare_losses(twin) for twin in TWINS}

    def drops_a_rare_class(self, twin: str) -> bool:
        """Tell whether a twin all but gives up a class that is rare overall."""
        if twin not in TWINS or not self.metric.right_or_wrong:
            return False
        return any(
            self.by_class[side].tally.scores[TWINS.index(twin)][flags].max()
            >= NEARLY_ALL
            for side, flags in self.rare_losses[twin].items()
            if self.class_shares[side] < RARE
        )

    @cached_property
    def rare_loss(self) -> Flags:
        """The groups that personalization costs cases of either rare class."""
        none = np.zeros(len(self.n), dtype=bool)
        losses = self.rare_losses["personalized"].values()
        return np.asarray(np.any([none, *losses], axis=0))

    @cached_property
    def widened_gaps(self) -> list[Gap]:
        """The gaps in who gets a yes that personalization clearly widens."""
        return widened_gaps(self.tally, self.alpha)

    # The placebos.

    @cached_property
    def _placebos(self) -> tuple[PlaceboResult | None, Flags | None]:
        if (gains := self.tally.placebo_gains) is None:
            return None, None
        return compare_with_placebos(
            self.gain, gains, self.n, self.included, self.alpha
        )

    @property
    def placebo(self) -> PlaceboResult | None:
        """The comparison with models trained on shuffled attributes, if any were."""
        return self._placebos[0]

    @property
    def beyond_placebo(self) -> Flags | None:
        """The groups that gain or lose more than any does under those models."""
        return self._placebos[1]

    @cached_property
    def placebos_as_good(self) -> int:
        """The number of placebos whose overall gain is at least the real one."""
        assert self.tally.placebo_gains is not None
        real = self.share @ np.nan_to_num(self.gain)
        theirs = self.share @ np.nan_to_num(self.tally.placebo_gains)
        return int((theirs >= real - 1e-9 * abs(real)).sum())

    @property
    def overall_placebo_pvalue(self) -> float:
        """The p-value for "the overall gain is due to the attributes"."""
        assert self.placebo is not None
        # Overall gains are exchangeable under the same null as the groups' gains.
        return (1 + self.placebos_as_good) / (1 + self.placebo.n_placebos)

    # Names and numbers for readers.

    def keys(self, flags: Flags) -> tuple[Key, ...]:
        """Return the values of the flagged groups."""
        return tuple(compress(self.tally.groups, flags))

    def largest(self, flags: Flags) -> Positions:
        """List the flagged groups, those with most rows first."""
        positions = np.flatnonzero(flags)
        return positions[np.argsort(-self.share[positions], kind="stable")]

    @cached_property
    def labels(self) -> Labels:
        """What the reports call each group."""
        return Labels(self.tally.attributes, self.tally.groups, tuple(self.tally.bins))

    def name_groups(self, flags: Flags, limit: int = 3) -> str:
        """Name the worst few of the flagged groups, for a sentence."""
        return self.labels.few(np.flatnonzero(flags), limit)

    @cached_property
    def units(self) -> Units:
        """How to write this audit's numbers."""
        if self.metric.in_points:
            return Units.of_shares(self.epsilon)
        sizes = np.abs([self.gain, self.low, self.high]).max(axis=0)
        telling = self.largest(self.judged & ~self.small)[:10]
        sizes = sizes[telling] if len(telling) else np.abs(self.gain)
        return Units.of_values(self.epsilon, sizes)

    def columns(self) -> dict[str, Any]:
        """Return the table of groups, as columns that the caller may change."""
        sums, (blind, personalized, gain) = self.tally.sums, self.tally.scores
        table: dict[str, Any] = {"group": list(self.tally.groups), "n": sums.n}
        table |= {"blind": blind, "personalized": personalized}
        if isinstance(sums, Counts) and self.metric.right_or_wrong:
            table |= {"wins": sums.wins, "losses": sums.losses}
        table |= {"gain": gain, "gain_low": self.low, "gain_high": self.high}
        table["status"] = self.status
        if self.tally.design.clustered:
            table["n_clusters"] = self.tally.n_clusters
        if self.tally.sampling is not None:
            table["n_effective"] = self.method.effective_size
        if self.beyond_placebo is not None:
            table["beyond_placebo"] = self.beyond_placebo
        table |= self.tally.further_columns()
        return {name: column.copy() for name, column in table.items()}
