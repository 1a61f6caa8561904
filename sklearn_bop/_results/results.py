"""All that follows from a tally, as a few values that are each computed once."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Flags
from sklearn_bop._caveats import Caveat
from sklearn_bop._results.caveats import list_caveats
from sklearn_bop._results.choice import Choice, choose
from sklearn_bop._results.error_rates import ErrorRates
from sklearn_bop._results.groups import GroupResults, Verdict
from sklearn_bop._results.impact import Impact, bound_impact, overall_gain
from sklearn_bop._results.levels import Levels
from sklearn_bop._results.placebo import PlaceboCheck, PlaceboResult, check_placebos
from sklearn_bop._results.provenance import Provenance
from sklearn_bop._results.question import Question
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._tally.tally import Tally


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
    """The answer to a question about a tally.

    Each part is computed when it is first read, and only from the parts above it.
    """

    tally: Tally
    question: Question
    provenance: Provenance = field(default_factory=Provenance)

    @classmethod
    def of(cls, tally: Tally, question: Question, provenance: Provenance) -> Self:
        """Check that the question suits the tally, and put the worst group first."""
        question.check_outcome(tally.outcome)
        question.check_applies(tally.metric, tally.sampling is not None)
        question.check_rule(tally.rule)
        question.check_range(tally.max_gain)
        results = cls(tally.worst_first(), question, provenance)
        _check_some_group_is_left(results.groups)
        return results

    def asking(self, **changes: Any) -> "Results":
        """Return the results of a question that differs in these settings."""
        return Results(self.tally, replace(self.question, **changes), self.provenance)

    def with_provenance(self, provenance: Provenance) -> "Results":
        """Return the same audit with other caveats."""
        return replace(self, provenance=provenance)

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

    # The parts.

    @cached_property
    def groups(self) -> GroupResults:
        """Each group's gain, bounds and status, and the verdict on all of them."""
        return GroupResults(self.tally, self.question, self.provenance)

    @cached_property
    def levels(self) -> Levels:
        """The same for each level of each attribute."""
        return Levels(self.groups)

    @cached_property
    def impact(self) -> Impact | None:
        """The bounds on average harm and benefit, if the metric is a mean over rows."""
        return bound_impact(self.groups)

    @cached_property
    def errors(self) -> ErrorRates:
        """The two kinds of error, for decisions."""
        return ErrorRates(self.groups)

    @cached_property
    def placebos(self) -> PlaceboCheck | None:
        """The comparison with models trained on shuffled attributes, if any were."""
        return check_placebos(self.groups)

    @cached_property
    def choice(self) -> Choice:
        """The model to ship, and why."""
        return choose(self.levels, self.impact, self.errors, self.placebos)

    @cached_property
    def caveats(self) -> tuple[Caveat, ...]:
        """Every caveat of the audit, the gravest first."""
        parts = self.groups, self.impact, self.errors, self.placebos
        return list_caveats(*parts, self.choice)

    # What readers take from more than one part, or from one that may be missing.

    @property
    def overall_gain(self) -> float:
        """The gain on all the rows together, for any metric."""
        return overall_gain(self.tally)

    @property
    def placebo(self) -> PlaceboResult | None:
        """What users are told of the placebos."""
        return self.placebos.result if self.placebos else None

    @property
    def beyond_placebo(self) -> Flags | None:
        """The groups that gain or lose more than any does under the placebos."""
        return self.placebos.beyond if self.placebos else None

    @cached_property
    def small(self) -> Flags:
        """The groups that are too small to judge, with nothing shown, or to show."""
        groups = self.groups
        shown = groups.passing | groups.failing | self.errors.rare_loss
        return np.asarray(~(groups.sizeable | shown) | groups.private)

    def columns(self) -> dict[str, Any]:
        """Return the table of groups, as columns that the caller may change."""
        return self.groups.columns(self.beyond_placebo)


def _check_some_group_is_left(groups: GroupResults) -> None:
    if groups.fallback.all():
        raise ValueError(
            "Every group is excluded: all are served the blind model and gain "
            "exactly 0, so there is nothing to audit. See the model's audit_ for "
            "the reason."
        )
    if not groups.included.any():
        largest = groups.n[groups.compared].max(initial=0)
        raise ValueError(
            f"{argument('min_group_size', groups.question.min_group_size)} excludes "
            f"every group: the largest has {largest:,} rows. Lower "
            f"{argument('min_group_size')}, or use fewer attributes."
        )
