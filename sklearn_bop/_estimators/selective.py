"""Give each group as much of the personalized model as suits it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import r2_score
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sklearn_bop._arguments import as_list, check_count, check_option
from sklearn_bop._arrays import Flags, Floats, Positions
from sklearn_bop._audit import Audit
from sklearn_bop._audit.storage import read_state
from sklearn_bop._data.codes import to_numbers
from sklearn_bop._data.columns import check_aligned
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.values import Key, key_order
from sklearn_bop._estimators.auditor import PersonalizationAuditor
from sklearn_bop._estimators.base import Evaluation, Request, TwinEstimator
from sklearn_bop._estimators.disclosure import disclose, name_models
from sklearn_bop._estimators.judging import Judge, Sample, with_placebos
from sklearn_bop._estimators.placebos import explaining_placebos
from sklearn_bop._results import costs
from sklearn_bop._results.caveats import too_few_placebos
from sklearn_bop._results.groups import PRIVATE
from sklearn_bop._results.question import Question
from sklearn_bop._results.results import Results
from sklearn_bop._results.selection import (
    BLEND_METRICS,
    PARTIAL_SHARES,
    RULES,
    best_shares,
    can_blend,
    passing_groups,
)
from sklearn_bop._tally.metrics import Metric, get_metric
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import quote
from sklearn_bop._twins.averaging import predicts_likeliest
from sklearn_bop._twins.blend import Blend
from sklearn_bop._twins.inspection import accepts_nan
from sklearn_bop._twins.responses import assemble, probabilities
from sklearn_bop._twins.tables import as_table, check_table, take_rows
from sklearn_bop._warnings import warn

_DEFAULT_CV = 5


def _twins_have_proba(self: Any) -> bool:
    auditor = getattr(self, "auditor_", self.auditor)
    if hasattr(auditor, "personalized_estimator_"):
        blind = auditor.blind_estimator_
    else:
        blind = auditor.blind_estimator
    models = [auditor] if blind is None else [auditor, blind]
    return all(hasattr(model, "predict_proba") for model in models)


class SelectivePersonalizer(TwinEstimator):
    """Serve each group the personalized model, the blind one, or a blend of the two.

    An audit decides. Groups unseen in `fit` are served the blind model, and so is
    everyone if the audit is void, or its metric cannot judge the models. A group in a
    level that is harmed, such as a race, is personalized only if it is shown to gain.
    Under every rule, nobody is personalized unless the personalized twin does better
    with the real attributes than with 19 shuffles of them. If the auditor has placebos,
    a group needs a gain that is beyond theirs instead.

    Parameters
    ----------
    auditor : PersonalizationAuditor, or a fitted one in a FrozenEstimator
        Around a frozen auditor, `fit` uses its rows only to decide. Around an
        unfitted one it decides out of fold and trains on all rows, and the guarantee
        is approximate. That holds with ``blinding="marginalize"`` too, where only
        `group_estimator` is trained.
    rule : {"certified", "blend", "estimated", "not_refuted"}, default="certified"
        - "certified" personalizes the groups shown to gain more than `epsilon`. The
          chance that it personalizes any other group is at most `alpha`, exactly or
          approximately as in the audit.
        - "blend" gives the same protection, and usually serves more people. A group
          gets ``blind + share * (personalized - blind)``, at the best of the shares
          0.1, 0.25, 0.5, 0.75 and 1 that is shown to gain. The auditor's metric must
          be "brier", "log_loss", "squared_error" or "absolute_error". Decisions are
          made from the blended probability, at the auditor's `threshold` if any.
        - "estimated" personalizes every group whose estimated gain exceeds
          `epsilon`. It gives no protection.
        - "not_refuted" personalizes every group that is not seen to gain less than
          `epsilon`. It gives no protection.
    epsilon : float, default=0.0
        The gain that a group must exceed.
    alpha : float, default=0.05
        The level of the audit.
    cv : int, splitter or iterable, default=5
        The folds for an auditor that has to train its models.
    overrule : str or list of str, optional
        Blockers that you know to be false alarms, as in `Audit.overrule`. Under any
        other blocker, every group is served the blind model.

    Attributes
    ----------
    auditor_ : PersonalizationAuditor
        The fitted auditor, which holds both twins.
    audit_ : Audit
        The audit behind the decision, which compares the two twins.
    shares_ : dict
        Each group's share of the personalized model, from 0 (blind) to 1.
    personalized_groups_ : list of tuple
        The groups whose share is above 0.
    people_served_ : float
        The share of the audited rows, by weight, that are in those groups.
    gain_kept_ : float
        This model's gain as a share of the personalized twin's, with each group
        weighted by its size. It exceeds 1 if more harm is removed than gain, and is
        NaN if that twin gains nothing overall. It is measured on the rows that chose
        the shares, and so is optimistic.
    classes_ : ndarray of shape (n_classes,)
        The labels, for a classifier.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they are all text.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_bop import PersonalizationAuditor, SelectivePersonalizer
    >>> from sklearn_bop import audit_estimator
    >>> from sklearn_bop.datasets import make_personalization
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group"]
    ... )
    >>> X, y = make_personalization(random_state=0)
    >>> model = SelectivePersonalizer(auditor).fit(X, y)
    >>> model.audit_.verdict
    'refuted'
    >>> audit_estimator(model, *make_personalization(random_state=1)).verdict
    'certified'
    >>> model.shares_["male", "65+"], round(model.people_served_, 2)
    (0.0, 0.87)
    """

    __metadata_request__fit: ClassVar = {"clusters": True, "audit_weight": True}

    # The group, share and estimated gain of each blend. Older pickles have none. It
    # is no dict, since skops cannot store one whose keys are tuples.
    _blends: Sequence[tuple[Key, float, float]] = ()

    # A review sets this if its model's `audit_` must stay out of pickles.
    _withholds_audit = False

    def __init__(
        self,
        auditor: Any,
        *,
        rule: str = "certified",
        epsilon: float = 0.0,
        alpha: float = 0.05,
        cv: Any = _DEFAULT_CV,
        overrule: str | Sequence[str] | None = None,
    ) -> None:
        self.auditor = auditor
        self.rule = rule
        self.epsilon = epsilon
        self.alpha = alpha
        self.cv = cv
        self.overrule = overrule

    def _unwrapped(self) -> tuple[PersonalizationAuditor, bool]:
        """Return the auditor, and whether it still has to train its models."""
        frozen = isinstance(self.auditor, FrozenEstimator)
        auditor = self.auditor.estimator if frozen else self.auditor
        if not isinstance(auditor, PersonalizationAuditor):
            raise TypeError(
                "auditor must be a PersonalizationAuditor, or a fitted one in a "
                f"FrozenEstimator, but got {auditor!r}. Wrap your model in one."
            )
        return auditor, not frozen and auditor._learns()

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        clusters: Any = None,
        audit_weight: Any = None,
        **params: Any,
    ) -> Self:
        """Decide each group's share of the personalized model.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The features. For trained models, rows that they have not seen.
        y : array-like of shape (n_samples,)
            The target.
        clusters : array-like or data frame, optional
            The person or unit of each row. The audit allows for them, and a number of
            folds keeps each one whole.
        audit_weight : array-like of shape (n_samples,), optional
            Sampling weights for the audit.
        **params : dict
            For the auditor's `fit`, where `sample_weight` trains the models. If those
            are trained already, it is another name for `audit_weight`.

        Returns
        -------
        self : object
            The fitted predictor.
        """
        self._forget_fit()
        check_option(self.rule, "rule", RULES)
        question = Question(epsilon=self.epsilon, alpha=self.alpha)
        request = Request(question, placebos=True, selecting=True)
        auditor, trains = self._unwrapped()
        if self.rule == "blend":
            _check_blend(auditor)
        n_placebos = check_count(auditor.n_placebos, "n_placebos", 0)
        for lack in too_few_placebos(n_placebos, question.alpha) if n_placebos else ():
            warn(f"{lack.text} With fewer, every group is served the blind model.")
        X = as_table(X)
        if trains:
            own = {"clusters": clusters, "audit_weight": audit_weight}
            auditor = self._train(auditor, X, y, params, own)
            deciding = _Deciding(auditor, None, None, request)
        else:
            if audit_weight is None:
                audit_weight = params.pop("sample_weight", None)
            self._refuse_training_arguments(params)
            if auditor is self.auditor:
                auditor = clone(auditor).fit(X, y)
            request = replace(request, sample_weight=audit_weight, clusters=clusters)
            deciding = _Deciding(auditor, X, y, request)
        self._decide(deciding, X)
        if not trains:
            # The rows that chose the groups would flatter a later audit too.
            self._record = self._record.having_seen(X, y, clusters)
        return self

    def _decide(self, deciding: "_Deciding", X: Any) -> Self:
        """Choose the shares, and become the fitted model that serves them."""
        auditor = deciding.auditor
        audit = deciding.evaluate().audit().overrule(*as_list(self.overrule or ()))
        if self.rule == "blend":
            _check_decisions(auditor, X)
        check_table(self, X, reset=True)

        results, record = audit._results, auditor._record
        shares, gains = self._choose(results, deciding)
        errors = costs.other_error_rises(results, shares > 0)
        effects = [caveat.warn() for caveat in errors]
        self.auditor_, self.audit_ = auditor, audit._adding(*effects)
        self.personalized_groups_ = sorted(
            results.groups.keys(shares > 0), key=key_order
        )
        chosen = zip(results.tally.groups, shares.tolist(), gains.tolist(), strict=True)
        self._blends = [blend for blend in chosen if 0 < blend[1] < 1]
        if record.classes is not None:
            self.classes_ = auditor.classes_
        caveats = *record.caveats, *effects, *costs.blend_note(results, shares)
        groups = list(results.tally.groups)
        self._record = replace(record, groups=groups, caveats=caveats)
        return self

    def _choose(self, results: Results, deciding: "_Deciding") -> tuple[Floats, Floats]:
        """Return each group's share, and its estimated gain at that share."""
        nobody = np.zeros(len(results.groups.n))
        if results.choice.ground in ("void", "blind_spot"):
            code = (*results.provenance.blockers, "blind_spot")[0]
            cause = next(caveat for caveat in results.caveats if caveat.code == code)
            warn(
                f"The audit gives no advice ({cause.brief}), so every group is served "
                f"the blind model. {cause.remedy}".strip()
            )
            return nobody, nobody
        if self.rule == "blend":
            return best_shares(results, deciding.blends(results))
        passes = passing_groups(results, self.rule)
        if metric := deciding.metric_that_objects(results, passes):
            warn(
                f"By {metric.title}, the groups that rule={self.rule!r} picks would "
                "make a model that is worse than either twin alone, so every group is "
                "served the blind model. Choose the groups by that metric, with "
                "rule='certified' and epsilon=0."
            )
            return nobody, nobody
        return passes.astype(np.float64), np.where(passes, results.groups.gain, 0.0)

    def _train(
        self,
        auditor: PersonalizationAuditor,
        X: Any,
        y: Any,
        params: dict[str, Any],
        own: dict[str, Any],
    ) -> PersonalizationAuditor:
        if self.cv is None:
            raise ValueError(
                "cv=None leaves no rows to decide on. Pass a number of folds, or wrap "
                "a fitted auditor in FrozenEstimator and fit on held-out rows."
            )
        if auditor.cv is not None and repr(auditor.cv) != repr(self.cv):
            warn(
                f"The auditor's cv={auditor.cv!r:.100} is replaced by "
                f"SelectivePersonalizer's, {self.cv!r:.100}. Set cv only on the latter."
            )
        if get_config()["enable_metadata_routing"]:
            process_routing(self, "fit", **params)  # refuses what nothing asked for
        fresh: PersonalizationAuditor = clone(auditor).set_params(cv=self.cv)
        if self.rule == "blend":
            fresh._blend_shares = PARTIAL_SHARES
        fresh.fit(X, y, **own, **params)
        return fresh

    def _refuse_training_arguments(self, params: dict[str, Any]) -> None:
        default = self.cv is None or (type(self.cv) is int and self.cv == _DEFAULT_CV)
        if unused := [*params, *([] if default else ["cv"])]:
            raise ValueError(
                f"The models are frozen, so {quote(unused)} would have no effect: fit "
                "uses its rows only to decide. Leave that out."
            )

    def _wrapped(self) -> Any:
        return self.auditor

    def _fitted_auditor(self) -> Any:
        return self.auditor_

    @property
    def shares_(self) -> dict[Key, float]:
        """Each group's share of the personalized model, from 0 (blind) to 1."""
        check_is_fitted(self)
        groups = sorted(self._record.groups, key=key_order)
        return dict(zip(groups, self._shares_of(groups).tolist(), strict=True))

    @property
    def people_served_(self) -> float:
        """The part of the audited rows, by weight, whose group's share is above 0."""
        check_is_fitted(self)
        results = self._deciding_audit()._results
        return costs.people_served(results, self._shares_of(results.tally.groups) > 0)

    @property
    def gain_kept_(self) -> float:
        """The gain on the audited rows, as a share of the personalized twin's."""
        check_is_fitted(self)
        results = self._deciding_audit()._results
        gains = dict(zip(results.tally.groups, results.groups.gain, strict=True))
        gains |= {key: gain for key, _, gain in self._blends}
        served = self._shares_of(results.tally.groups) > 0
        return costs.gain_kept(results, np.where(served, list(gains.values()), 0.0))

    def _shares_of(self, groups: Sequence[Key]) -> Floats:
        partial = {key: share for key, share, _ in self._blends}
        shares = {key: partial.get(key, 1.0) for key in self.personalized_groups_}
        return np.array([shares.get(key, 0.0) for key in groups])

    def _row_shares(self, groups: Groups) -> Floats:
        return self._shares_of(groups.keys)[groups.codes]

    def _fallback(self, groups: Sequence[Key]) -> frozenset[Key]:
        return frozenset(groups).difference(self.personalized_groups_)

    def _at_share(self, share: float, personalized: Any) -> Any:
        """Return the model that goes a `share` of the way to `personalized`."""
        blind = self.auditor_.blind_estimator_
        if share in (0, 1):
            return personalized if share else blind
        return Blend(blind, personalized, share, getattr(self, "classes_", None))

    def _model_for(self, group: Key) -> Any:
        (share,) = self._shares_of([group])
        return self._at_share(share, self.auditor_.personalized_estimator_)

    def _served_answers(
        self, judge: Judge, model: Any, X: Any, groups: Groups, blind: NDArray[Any]
    ) -> NDArray[Any]:
        def answer(share: float, rows: Positions) -> NDArray[Any]:
            if not share:
                return blind[rows]
            return judge.ask(self._at_share(share, model), take_rows(X, rows))

        return _by_share(self._row_shares(groups), answer)

    def _ask_served(self, judge: Judge, model: Any, X: Any) -> NDArray[Any]:
        return self._serve(X, judge.ask)

    def _evaluate(self, X: Any, y: Any, request: Request) -> Evaluation:
        found = super()._evaluate(X, y, request)
        partial = sorted(repr((key, share)) for key, share, _ in self._blends)
        if not (partial and found.provenance.models):
            return found
        # In a sequential audit, the same twins in other shares are another model.
        digest = str(joblib.hash(repr([found.provenance.models, partial])))[:16]
        return replace(found, provenance=replace(found.provenance, models=(digest,)))

    def _check(self, X: Any) -> Any:
        X = super()._check(X)
        layout, raw = self._record.layout, self._record.measurements
        if raw and not accepts_nan(self.auditor_.estimator):
            columns = layout.columns(X)
            for name in raw:
                assert_all_finite(to_numbers(columns[name], name), input_name=name)
        return X

    def _serve(self, X: Any, ask: Callable[[Any, Any], Any]) -> NDArray[Any]:
        X, personalized = self._check(X), self.auditor_.personalized_estimator_

        def answer(share: float, rows: Positions) -> Any:
            return ask(self._at_share(share, personalized), take_rows(X, rows))

        return _by_share(self._row_shares(self._record.layout.groups(X)), answer)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row of `X` with the model that its group is served."""
        return self._serve(X, lambda model, rows: self._decider().predict(model, rows))

    @available_if(_twins_have_proba)
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return each row's class probabilities, from the model it is served."""
        return self._serve(
            X, lambda model, rows: probabilities(model, rows, self.classes_)
        )

    def served_by(self, X: Any) -> NDArray[np.str_]:
        """Return "personalized", "blend" or "blind" for each row of `X`."""
        X = self._check(X)
        return name_models(self._row_shares(self._record.layout.groups(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on `X` and `y`, or R² in regression."""
        check_aligned({"X": X, "y": y, "sample_weight": sample_weight})
        if hasattr(self, "classes_"):
            return self._accuracy(X, y, sample_weight)
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))

    def disclosure_table(self) -> dict[str, Any]:
        """Answer, for each group, "does telling us this help you?".

        Returns
        -------
        dict
            The columns `group`, `n`, `gain`, `gain_low`, `gain_high` and `status` of
            `audit_`, which are about the whole personalized model; then `served`, as
            in `served_by`, a plain `answer`, and the group's `share`. The answer is
            "Yes" only if the model served is shown to gain. It prints as a table, with
            what the choice costs, and the audit's advice, metric and caveats. It is
            for the public, so a group of under 11 rows has NaN for its gain and bounds.
        """
        check_is_fitted(self)
        audit = self._deciding_audit()
        shares = self._shares_of(audit._results.tally.groups)
        return disclose(audit, shares, self.gain_kept_)

    def _deciding_audit(self) -> Audit:
        if not hasattr(self, "audit_"):
            raise AttributeError(
                "This model was saved without its audit, in which a small group's sums "
                "describe single people. Read the review that it came from."
            )
        return self.audit_

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self._withholds_audit:
            state.pop("audit_", None)
        return state

    def get_metadata_routing(self) -> Any:
        """Route metadata to the auditor and the splitter."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if not isinstance(self.auditor, FrozenEstimator):
            fit = MethodMapping().add(caller="fit", callee="fit")
            split = MethodMapping().add(caller="fit", callee="split")
            router.add(auditor=self.auditor, method_mapping=fit)
            router.add(splitter=self.cv, method_mapping=split)
        return router

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Without evidence it withholds the attributes, however well they predict.
        for kind in filter(None, (tags.classifier_tags, tags.regressor_tags)):
            kind.poor_score = True
        return tags


@dataclass(frozen=True)
class _Deciding:
    """The rows that choose the shares. Out of fold, `X` and `y` are None."""

    auditor: PersonalizationAuditor
    X: Any
    y: Any
    request: Request

    def evaluate(self, **changes: Any) -> Evaluation:
        """Compare the two twins, perhaps with changes to the request."""
        return self.auditor._evaluate(self.X, self.y, replace(self.request, **changes))

    def blends(self, whole: Results) -> dict[float, Results]:
        """Ask the question of `whole` about the blend at each partial share."""
        if self.X is None:
            assert self.auditor._out_of_fold is not None
            stored = self.auditor._out_of_fold.blends
            tallies = {share: read_state(stored[share])[0] for share in stored}
        else:
            tallies = self._tally_blends()
        # They share its provenance, and so the widening of its standard errors.
        return {
            share: replace(whole, tally=tally.including(whole.tally.groups))
            for share, tally in tallies.items()
        }

    def _tally_blends(self) -> dict[float, Tally]:
        auditor, request = self.auditor, self.request
        X = auditor._check(self.X)
        truth = auditor._decider().read_target(X, self.y)
        groups = auditor._record.layout.groups(X)
        sample = Sample.read(X, truth, groups, request.sample_weight, request.clusters)
        judge = Judge.of(auditor.metric, auditor._decider())
        judges = [replace(judge, share=share) for share in PARTIAL_SHARES]
        blind = judge.ask(auditor.blind_estimator_, X)
        own = judge.ask(auditor.personalized_estimator_, X)
        tallies = [one.tally(sample, blind, own) for one in judges]
        with explaining_placebos():
            answers = (judge.ask(placebo, X) for placebo in auditor._placebos)
            gains = [
                [j.all_gains(sample, blind, a)[0] for j in judges] for a in answers
            ]
        return dict(zip(PARTIAL_SHARES, with_placebos(tallies, gains), strict=True))

    def metric_that_objects(self, results: Results, served: Flags) -> Metric | None:
        """Find a metric by which serving these groups is worse than either twin."""
        if not served.any():
            return None
        if costs.worse_than_both(results, served):
            return results.metric
        # AUC sees only the order within each group, and an error rate only one class.
        # Whoever picks an error rate weighs the other error only through a threshold.
        threshold = self.auditor.threshold
        one_sided = results.metric.rows != "all" and threshold is not None
        if not (results.metric.of_ranks or one_sided):
            return None
        metric = "accuracy" if threshold is None else "net_benefit"
        try:
            decisions = self.evaluate(metric=metric, placebos=False).tally
        except ValueError:
            # Out of fold, fit skips the metrics that nobody asked for if one fails.
            return None
        chosen = set(results.groups.keys(served))
        flags = np.array([key in chosen for key in decisions.groups])
        objects = costs.worse_than_both(Results(decisions, Question()), flags)
        return decisions.metric if objects else None


def selective_from_folds(
    auditor: PersonalizationAuditor, X: Any, rule: str, request: Request
) -> SelectivePersonalizer:
    """Make a fitted selective model of an auditor that was fitted on `X` with folds."""
    # The folds stay out of the model, since a list of them numbers the rows.
    auditor.cv = None
    alpha = request.question.alpha
    model = SelectivePersonalizer(clone(auditor), rule=rule, alpha=alpha)
    model._decide(_Deciding(auditor, None, None, request), X)
    # It is made to be shipped, and a group of one sums to that person's outcome.
    auditor._out_of_fold = None
    sizes = model.audit_.by_group["n"]
    model._withholds_audit = bool((sizes < PRIVATE).any())
    return model


def _check_blend(auditor: PersonalizationAuditor) -> None:
    """Refuse a metric that cannot judge a blend, before any model is trained."""
    regressor = is_regressor(auditor)
    by_rule = auditor._outcome().default_metric(DecisionRule.of(auditor.threshold))
    default = "squared_error" if regressor else by_rule
    metric = get_metric(default if auditor.metric is None else auditor.metric)
    if can_blend(metric):
        return
    remedy = "metric='brier' (any threshold still makes the decisions)"
    raise ValueError(
        "rule='blend' mixes probabilities or numbers, so it needs one of the metrics "
        f"{quote(BLEND_METRICS)}, but the auditor's is {metric.name!r}. Give the "
        f"auditor {f'metric={default!r}' if regressor else remedy}, or use "
        "rule='certified'."
    )


def _check_decisions(auditor: PersonalizationAuditor, X: Any) -> None:
    """Refuse twins that would decide by one rule, while their blend uses another."""
    if auditor.threshold is not None or is_regressor(auditor):
        return
    twins = auditor.personalized_estimator_, auditor.blind_estimator_
    if not all(predicts_likeliest(twin, X) for twin in twins):
        raise ValueError(
            "A blend predicts its likeliest class, but the estimator does not always, "
            "so rule='blend' would decide for different groups by different rules. "
            "Give the auditor the threshold at which you act, or wrap the estimator in "
            "CalibratedClassifierCV."
        )


def _by_share(
    shares: Floats, answer: Callable[[float, Positions], NDArray[Any]]
) -> NDArray[Any]:
    """Answer the rows of each share apart: a twin may refuse a group it never saw."""
    parts = ((share, np.flatnonzero(shares == share)) for share in np.unique(shares))
    return assemble((rows, answer(float(share), rows)) for share, rows in parts)
