"""From each group's sums to its status, and to the verdict on all of them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Flags, Floats, Integers, Positions
from sklearn_bop._data.values import Key
from sklearn_bop._results.labels import Labels
from sklearn_bop._results.methods import Method, choose_method
from sklearn_bop._results.provenance import Provenance
from sklearn_bop._results.question import Question
from sklearn_bop._results.units import Units
from sklearn_bop._stats.multiplicity import hochberg, holm
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._tally.tally import Tally

Verdict = Literal["certified", "refuted", "inconclusive"]

TWINS = "blind", "personalized"

# Undecided groups under this size are told apart for the reader. No test depends on it.
_SMALL = 100
# No page gives figures of fewer people than this, as is usual for health data.
PRIVATE = 11


@dataclass(frozen=True, eq=False)
class GroupResults:
    """The test of each group of a tally. Each part is computed when first read.

    Every array has an entry for each group, in the tally's order.
    """

    tally: Tally
    question: Question
    provenance: Provenance = field(default_factory=Provenance)

    def asking(self, **changes: Any) -> Self:
        """Return the results of a question that differs in these settings."""
        question = replace(self.question, **changes)
        return self if question == self.question else replace(self, question=question)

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
    def regrouped(self) -> bool:
        """Whether the groups leave out an attribute that is audited."""
        return not set(self.hidden) <= set(self.tally.attributes)

    @property
    def n(self) -> Integers:
        """The number of rows that the metric counts."""
        return self.tally.sums.n

    @cached_property
    def share(self) -> Floats:
        """Each group's share of those rows, by weight."""
        if (follow_up := self.tally.follow_up) is None:
            return self.tally.shares
        # Those who were not followed for long enough are people too.
        unmeasured = follow_up.unmeasured_shares
        return np.asarray(self.tally.shares * (1 - unmeasured.sum()) + unmeasured)

    # Which groups the verdict is about.

    @cached_property
    def fallback(self) -> Flags:
        """The groups that a selective model serves with the blind twin."""
        return np.array([key in self.provenance.fallback for key in self.tally.groups])

    @cached_property
    def weightless(self) -> Flags:
        """The groups whose rows all weigh 0, and so are no part of the population."""
        tally = self.tally
        if tally.follow_up is not None:
            fates = tally.follow_up.fates
            return np.asarray((fates.n > 0) & (fates.weight == 0))
        if tally.sampling is None:
            return np.zeros(len(self.n), dtype=bool)
        rows = (tally.by_class or tally.sums).n.reshape(len(self.n), -1)
        return np.asarray(rows.any(axis=1) & ~tally.sampling.n.any(axis=1))

    @property
    def unmeasured(self) -> Flags:
        """The groups that are, or were pooled with, one in which nobody is followed."""
        if self.tally.follow_up is None:
            return np.zeros(len(self.n), dtype=bool)
        return self.tally.follow_up.fates.unmeasured > 0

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
        pvalues = self.method.pvalues(self.epsilon, above=True)
        return np.where(self.unmeasured, 1.0, pvalues)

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

    def seen(self, value: float, above: bool) -> Flags:
        """Flag the groups, however small, that are seen to gain more or less."""
        return self.rejected(self.method.signs(value, above), self.compared)

    # The verdict on all the groups.

    @cached_property
    def worst(self) -> int | None:
        """The included group with the smallest gain, if any has data."""
        measured = np.flatnonzero(self.included & ~np.isnan(self.gain))
        return int(measured[self.gain[measured].argmin()]) if len(measured) else None

    @property
    def bop_is_private(self) -> bool:
        """Whether the smallest gain, and so its bounds, tell of a few people."""
        return self.worst is not None and bool(self.private[self.worst])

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
    def losing(self) -> Flags:
        """The groups that are shown to lose, whatever `epsilon` and the exclusions."""
        pvalues = self.method.pvalues(0.0, False) if self.epsilon else self.p_below
        losing = self.rejected(pvalues, self.compared)
        if self.epsilon > 0:
            return losing
        return losing | self.having("refuted")

    @cached_property
    def failing(self) -> Flags:
        """The groups that are shown to lose, or to fall short of `epsilon`."""
        return self.having("refuted") | self.losing | self.harmed_excluded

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

    # Names and numbers for readers.

    def keys(self, flags: Flags) -> tuple[Key, ...]:
        """Return the values of the flagged groups."""
        return tuple(compress(self.tally.groups, flags))

    def largest(self, flags: Flags) -> Positions:
        """List the flagged groups, those with most rows first."""
        positions = np.flatnonzero(flags)
        return positions[np.argsort(-self.share[positions], kind="stable")]

    @property
    def private(self) -> Flags:
        """The groups whose figures could tell of one person, and so go on no page."""
        rows = self.tally.n_rows
        return np.asarray((rows > 0) & (rows < PRIVATE))

    @cached_property
    def labels(self) -> Labels:
        """What the reports call each group."""
        tally, names = self.tally, self.provenance.names
        return Labels(
            tally.attributes, tally.groups, tuple(tally.bins), names.of_levels
        )

    def name_groups(self, flags: Flags, limit: int = 3) -> str:
        """Name the worst few of the flagged groups, for a sentence."""
        return self.labels.few(np.flatnonzero(flags), limit)

    @cached_property
    def units(self) -> Units:
        """How to write this audit's numbers."""
        if self.metric.in_points:
            return Units.of_shares(self.epsilon)
        sizes = np.abs([self.gain, self.low, self.high]).max(axis=0)
        shown = self.passing | self.failing
        telling = self.largest(self.judged & (self.sizeable | shown))[:10]
        sizes = sizes[telling] if len(telling) else np.abs(self.gain)
        return Units.of_values(self.epsilon, sizes)

    def columns(self, beyond_placebo: Flags | None = None) -> dict[str, Any]:
        """Return the table of groups, as columns that the caller may change."""
        sums, (blind, personalized, gain) = self.tally.sums, self.tally.scores
        table: dict[str, Any] = {"group": list(self.tally.groups), "n": sums.n}
        table |= {"blind": blind, "personalized": personalized}
        table |= self.tally.wins_and_losses
        table |= {"gain": gain, "gain_low": self.low, "gain_high": self.high}
        table["status"] = self.status
        if self.tally.design.clustered:
            table["n_clusters"] = self.tally.n_clusters
        if self.tally.sampling is not None:
            table["n_effective"] = self.method.effective_size
        if beyond_placebo is not None:
            table["beyond_placebo"] = beyond_placebo
        table |= self.tally.further_columns()
        return {name: column.copy() for name, column in table.items()}
