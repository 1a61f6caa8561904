"""What the auditor and the selective model share: comparing two models on rows."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from sklearn_bop._arguments import argument
from sklearn_bop._audit import Audit
from sklearn_bop._audit.audit import announce
from sklearn_bop._audit.predictions import judge_tally
from sklearn_bop._audit.storage import write_state
from sklearn_bop._data.decisions import DecisionRule, Threshold
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.values import Key
from sklearn_bop._estimators.judging import (
    Decider,
    Judge,
    Sample,
    with_placebos,
)
from sklearn_bop._estimators.out_of_fold import OutOfFold
from sklearn_bop._estimators.placebos import explaining_placebos
from sklearn_bop._estimators.record import FitRecord, fingerprint_of_state
from sklearn_bop._estimators.shuffles import Shuffler
from sklearn_bop._pickles import State, Stored
from sklearn_bop._results.provenance import Provenance
from sklearn_bop._results.question import Question
from sklearn_bop._results.results import Results
from sklearn_bop._tally.censoring import Censored
from sklearn_bop._tally.cutoff import CutOff
from sklearn_bop._tally.metrics import get_metric
from sklearn_bop._tally.shuffles import Shuffles
from sklearn_bop._tally.tally import Tally
from sklearn_bop._twins.tables import check_table
from sklearn_bop._twins.views import unpack


class HeldOut(NamedTuple):
    """The rows of an audit, and in `origin` how they relate to the rows of `fit`."""

    X: Any
    sample: Sample
    origin: Provenance


@dataclass(frozen=True)
class Request:
    """The arguments of an audit, other than `X` and `y`.

    If `metric`, `threshold` or `min_group_size` is None, the auditor's own applies.
    `placebos` says whether to look for the cause of a gain, by placebos or else by
    shuffles, which is wasted if the result gives no advice. `selecting` asks for
    shuffles even if no gain is shown. `rules` replace the auditor's own decision rule,
    and each gets an audit. `rows` are `X` and `y` as they were read already, for
    another blind twin of the same fit.
    """

    question: Question
    metric: Any = None
    sample_weight: Any = None
    clusters: Any = None
    min_group_size: int | None = None
    placebos: bool = False
    capacity: float | None = None
    rules: Sequence[DecisionRule] = ()
    rows: HeldOut | None = None
    threshold: Threshold | None = None
    cutoff: str | None = None
    selecting: bool = False

    @property
    def sampled(self) -> bool:
        """Whether the rows have weights or clusters."""
        return self.sample_weight is not None or self.clusters is not None


@dataclass(frozen=True)
class Evaluation:
    """A tally of two twins' results, with the question that is asked of it."""

    tally: Tally
    provenance: Provenance
    question: Question

    def results(self) -> Results:
        """Answer the question, for a caller that returns a single number."""
        return self._results

    @cached_property
    def _results(self) -> Results:
        return judge_tally(self.tally, self.question, self.provenance)

    def with_shuffles(self, shuffles: Shuffles | None) -> "Evaluation":
        """Add the sums of shuffles, if there are any."""
        return replace(self, tally=self.tally.having(shuffles))

    def audit(self) -> Audit:
        """Answer the question for a reader, and warn of what they must not overlook."""
        self.warn()
        return announce(self.results())

    def warn(self) -> None:
        """Warn of the blocker that a search's scorer has no way to avoid."""
        for caveat in self.provenance.caveats:
            if caveat.code == "clusters_left_out":
                caveat.warn()


class TwinEstimator(Stored, MetaEstimatorMixin, BaseEstimator):
    """An estimator whose predictions can be compared with a blind twin's."""

    _record: FitRecord

    @staticmethod
    def _upgrade(state: State) -> None:
        # The record's caveats say the same.
        state.pop("_ignoring", None)
        if "_training" in state:
            state["_record"] = state.pop("_training")
            if (audit := state.get("_out_of_fold")) is not None:
                results = audit._results
                state["_out_of_fold"] = write_state(results.tally, results.provenance)
        if isinstance(own := state.get("_out_of_fold"), dict):
            settings = *state.pop("_out_of_fold_settings"), state["_record"].threshold
            others = state.pop("_out_of_fold_others", ())
            state["_out_of_fold"] = OutOfFold(own, others, settings)

    def _wrapped(self) -> Any:
        """Return the unfitted estimator within."""
        raise NotImplementedError

    def _fitted_auditor(self) -> Any:
        """Return the auditor that holds both twins and the audit's settings."""
        raise NotImplementedError

    def _fallback(self, groups: Sequence[Key]) -> frozenset[Key]:
        """Return those of `groups` that are served the blind twin."""
        return frozenset()

    def _model_for(self, group: Key) -> Any:
        """Return the fitted model that a group is served."""
        return self._fitted_auditor().personalized_estimator_

    def _served_answers(
        self, judge: Judge, model: Any, X: Any, groups: Groups, blind: NDArray[Any]
    ) -> NDArray[Any]:
        """Return what the rows are served if `model` is the personalized twin."""
        return judge.ask(*unpack(model, X, groups))

    def _ask_served(self, judge: Judge, model: Any, X: Any) -> NDArray[Any]:
        """Do as `_served_answers` does, for a table of which nothing is known yet."""
        return judge.ask(model, X)

    def _forget_fit(self) -> None:
        # A fit that fails must not leave old twins beside new columns.
        for name in ("_record", "classes_", "personalized_estimator_", "auditor_"):
            if hasattr(self, name):
                delattr(self, name)

    def _check(self, X: Any) -> Any:
        check_is_fitted(self)
        return check_table(self, X, reset=False)

    def _decider(self) -> Decider:
        auditor = self._fitted_auditor()
        decider: Decider = auditor._decider_of(self._record.classes)
        if decider.outcome.settings() != (self._record.outcome or {}):
            raise ValueError(
                "horizon, censoring or pos_label changed since fit. Fit again."
            )
        return decider

    def _accuracy(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict`, with censoring weights as in training."""
        decider, predictions = self._decider(), self.predict(X)
        if isinstance(decider.outcome, Censored):
            X = self._check(X)
            groups = self._record.layout.groups(X)
            rows = Sample.read(
                X, decider.read_target(X, y), groups, sample_weight, None
            )
            y, sample_weight = decider.outcome.as_classes(
                rows.truth, groups.codes, rows.weights
            )
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))

    def _warn_if_attributes_are_ignored(self) -> None:
        # A search shows no warning from fit, and this one explains a score of 0.
        for caveat in self._record.caveats:
            if caveat.code == "ignored_attributes":
                caveat.warn()

    def _judge_of(self, request: Request) -> tuple[Request, Judge]:
        """Fill in a request with the auditor's settings, and make its judge."""
        auditor, decider = self._fitted_auditor(), self._decider()
        metric, rules = auditor.metric, request.rules
        if request.cutoff is not None:
            if decider.classes is not None:
                raise ValueError(
                    f"{argument('cutoff')} turns a regressor's numbers into decisions. "
                    f"For this model's probabilities, pass {argument('threshold')}."
                )
            decider = replace(decider, outcome=CutOff.parse(request.cutoff))
        decided = request.threshold is not None or request.cutoff is not None
        if decided or request.capacity is not None:
            given = request.threshold
            threshold = auditor.threshold if given is None else given
            rules = [DecisionRule.of(threshold, request.capacity)]
        if decided and metric is not None and not get_metric(metric).of_decisions:
            metric = None  # The auditor's own cannot judge the decisions asked for.
        if request.metric is None:
            request = replace(request, metric=metric)
        return request, Judge.of(request.metric, decider, rules)

    def _evaluate(self, X: Any, y: Any, request: Request) -> Evaluation:
        """Tally the rows as `request` asks."""
        (evaluation,) = self._evaluate_each(X, y, request)
        return evaluation

    def _evaluate_each(self, X: Any, y: Any, request: Request) -> list[Evaluation]:
        """Tally the rows by each of the request's rules, or else by the auditor's."""
        check_is_fitted(self)
        auditor = self._fitted_auditor()
        size = request.min_group_size
        size = auditor.min_group_size if size is None else size
        question = replace(request.question, min_group_size=size)
        request, judge = self._judge_of(request)
        question.check_rule(judge.decider.rule)
        question.check_outcome(judge.decider.outcome)
        self._warn_if_attributes_are_ignored()
        if X is not None and y is not None and request.rows is None:
            request = replace(request, rows=self._read(X, y, request))
        found = self._compare(X, y, request, judge)
        if question.sequential:
            twins = auditor.blind_estimator_[-1], auditor.personalized_estimator_[-1]
            digest = self._record.fingerprint or fingerprint_of_state(twins)
            models = (digest,) if digest else ()
            found = [(tally, replace(origin, models=models)) for tally, origin in found]
        evaluations = [Evaluation(tally, origin, question) for tally, origin in found]
        if not request.placebos or evaluations[0].tally.placebo_gains is not None:
            return evaluations
        return self._shuffled(evaluations, request, judge)

    def _shuffled(
        self, evaluations: list[Evaluation], request: Request, judge: Judge
    ) -> list[Evaluation]:
        """Check the personalized model against shuffles, if a gain may be credited."""
        auditor = self._fitted_auditor()
        if request.rows is None:
            shuffles = auditor._out_of_fold.shuffle_sums()
            return [each.with_shuffles(shuffles) for each in evaluations]
        # A curve's span, or a running total, can show a gain that none of these shows.
        if not (request.selecting or request.rules or request.question.sequential):
            unchecked = evaluations[0].with_shuffles(Shuffles())
            choice = unchecked.results().choice
            if choice.unearned or not choice.unvouched:
                return [unchecked]
        X, sample, _ = request.rows
        shuffler = Shuffler(X, sample, self._record.hidden, judge, self._ask_served)
        twins = auditor.blind_estimator_, auditor.personalized_estimator_
        shuffles = shuffler.held_out(*twins)
        return [each.with_shuffles(shuffles) for each in evaluations]

    def _read(self, X: Any, y: Any, request: Request) -> HeldOut:
        """Check and group the rows of an audit, and warn if they are not held out."""
        X, record = self._check(X), self._record
        truth = self._decider().read_target(X, y)
        groups = record.layout.groups(X)
        sample = Sample.read(X, truth, groups, request.sample_weight, request.clusters)
        source = record.source(X, truth)
        known = record.known_clusters(request.clusters, request.sample_weight)
        caveats = *known, *record.new_groups(groups)
        return HeldOut(X, sample, Provenance(source, caveats))

    def _compare(
        self, X: Any, y: Any, request: Request, judge: Judge
    ) -> list[tuple[Tally, Provenance]]:
        """Compare what is served on these rows with the blind twin's output."""
        request.question.check_applies(judge.metric, request.sampled)
        assert request.rows is not None
        X, sample, origin = request.rows
        auditor, record, groups = self._fitted_auditor(), self._record, sample.groups
        blind = judge.ask(*unpack(auditor.blind_estimator_, X, groups))

        def served(model: Any) -> NDArray[Any]:
            return self._served_answers(judge, model, X, groups, blind)

        tallies = judge.tallies(sample, blind, served(auditor.personalized_estimator_))
        placebos = auditor._placebos if request.placebos else ()
        with explaining_placebos():
            gains = [judge.all_gains(sample, blind, served(p)) for p in placebos]
        tallies = [t.including(record.groups) for t in with_placebos(tallies, gains)]
        # Under a capacity, a group that is served the blind twin can still lose places.
        competing = judge.decider.rule.capacity is not None
        fallback = self._fallback(() if competing else tallies[0].groups)
        origin = replace(origin, fallback=fallback, selective=auditor is not self)
        provenance = record.provenance(origin, tallies[0].design)
        return [(tally, provenance) for tally in tallies]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_record")

    def __sklearn_tags__(self) -> Tags:
        tags, model = super().__sklearn_tags__(), self._wrapped()
        tags.target_tags.required = True
        own = model.estimator if isinstance(model, FrozenEstimator) else model
        if isinstance(own, type) or not hasattr(own, "__sklearn_tags__"):
            return tags  # fit explains
        inner = get_tags(model)
        # Censored times are no labels, and a search must not stratify by them.
        if getattr(self, "horizon", None) is None:
            tags.estimator_type = inner.estimator_type
            tags.classifier_tags = deepcopy(inner.classifier_tags)
            tags.regressor_tags = deepcopy(inner.regressor_tags)
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = False
            if getattr(self, "threshold", None) is not None and self.pos_label is None:
                tags.classifier_tags.multi_class = False
        tags.target_tags.positive_only = inner.target_tags.positive_only
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.positive_only = inner.input_tags.positive_only
        return tags
