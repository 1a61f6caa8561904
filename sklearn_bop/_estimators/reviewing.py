"""Make the choices that an expert would, audit a model, and fit the one to ship."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from sklearn.utils import check_random_state

from sklearn_bop import _limits
from sklearn_bop._arguments import argument, check_count
from sklearn_bop._audit import Audit
from sklearn_bop._audit.review import Review, choose_model
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.codes import factorize
from sklearn_bop._data.columns import as_column
from sklearn_bop._data.decisions import DecisionRule, Threshold
from sklearn_bop._data.values import canonical
from sklearn_bop._estimators.attributes import audit_each_attribute, read_request
from sklearn_bop._estimators.auditor import PersonalizationAuditor
from sklearn_bop._estimators.base import Request
from sklearn_bop._estimators.family import Family
from sklearn_bop._estimators.judging import Decider, Judge
from sklearn_bop._estimators.raw_tables import make_table_pipeline, needs_table_pipeline
from sklearn_bop._estimators.selective import selective_from_folds
from sklearn_bop._pickles import Stored
from sklearn_bop._report.review import Choices
from sklearn_bop._results.names import Names
from sklearn_bop._results.selection import PARTIAL_SHARES
from sklearn_bop._tally.censoring import Censored
from sklearn_bop._tally.cutoff import CutOff
from sklearn_bop._tally.inputs import read_outcome
from sklearn_bop._tally.outcome import Outcome
from sklearn_bop._text import quote
from sklearn_bop._twins.frozen import check_models
from sklearn_bop._twins.survival import predicts_classes
from sklearn_bop._twins.tables import Layout, as_table

# A curve around a threshold runs from half its odds to twice them.
_ODDS_RATIOS = 2 ** np.linspace(-1, 1, 7)
_SPAN_VALUES = 11
_UNCALIBRATED = Caveat(
    "uncalibrated",
    "blocker",
    "Both models' risks are far off overall, as class weights make them. So the "
    "threshold is not the risk that it seems to be, and a group whose cases are found "
    "more often can look harmed.",
    "the risks are far off, so the threshold is not a true risk",
    "Calibrate the model, or train it without class weights, and review it again.",
)


def review(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    group_features: Sequence[str | int] | str | int,
    group_bins: Mapping[Any, Sequence[float]] | None = None,
    threshold: Threshold | None = None,
    capacity: float | None = None,
    cutoff: str | None = None,
    horizon: float | None = None,
    censoring: str = "risk",
    pos_label: Any = None,
    clusters: Any = None,
    sample_weight: Any = None,
    margin: float | None = None,
    alpha: float = 0.05,
    cv: Any = 5,
    outcome: str | None = None,
    decision: str | None = None,
    levels: Mapping[str, Mapping[Any, str]] | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> Review:
    """Tell whether a model should read some attributes, and fit the one to ship.

    Every row is predicted out of fold, by the model and by a twin that is blind to the
    attributes. The metric follows from how the predictions are used. Risks that are far
    off overall are calibrated, unless `threshold` or `capacity` is given. Beside
    a `threshold`, which is then no true risk, they void the review. With several
    attributes, each is also hidden alone. The result says which choices were made.

    Parameters
    ----------
    estimator : classifier, regressor or survival model
        The model, such as a Pipeline or a search. If it cannot read the text, gaps or
        dates in `X`, it gets the steps of `make_table_pipeline`. A trained model in a
        `sklearn.frozen.FrozenEstimator` is not retrained: its blind twin is its mean
        answer over the attributes, and `X` must be rows that it has not seen.
    X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
        The features, attributes included.
    y : array-like of shape (n_samples,)
        The target. With `horizon`, it holds each row's event and duration, as in
        `PersonalizationAuditor`.
    group_features : list of str or int
        Names or positions of the attributes among the columns of `X`.
    group_bins : dict, optional
        Edges for numeric attributes: ``{"age": [30, 50]}`` gives three groups.
    threshold : float or (float, float), optional
        The risk from which you act, or a span of such risks. The decisions are then
        judged by net benefit, and the model to ship decides at the span's middle.
    capacity : float, optional
        The share of people for whom you can act. Without a `threshold`, the models are
        then judged by the cases that they miss.
    cutoff : str, optional
        For a regressor, the values that you act on, such as ``"<60"``. Those decisions
        are then judged by accuracy, or by net benefit if there is a `threshold`.
    horizon : float, optional
        For censored times, the time by which the risk of the event is judged. The
        model to ship then gives that risk, from `predict_proba`.
    censoring : {"risk", "group"}, default="risk"
        As in `audit_predictions`.
    pos_label : label, optional
        The class that you act on, unless the labels are 0/1, -1/1 or boolean.
    clusters : array-like or data frame, optional
        The person or unit of each row. The folds keep each one whole.
    sample_weight : array-like of shape (n_samples,), optional
        Sampling weights. They weight the audit, and no estimator is trained with them.
    margin : float, optional
        The largest change that does not matter, as in `audit_predictions`.
    alpha : float, default=0.05
        The largest allowed chance of each wrong verdict.
    cv : int, splitter or iterable, default=5
        The number of shuffled folds, or your own, such as a `TimeSeriesSplit`.
    outcome, decision, levels : optional
        Your readers' words for what is predicted, for what a positive prediction leads
        to, and for the codes of the attributes, as in `Audit.with_names`.
    n_jobs : int, optional
        The number of models to train at once.
    random_state : int or RandomState, optional
        Seeds the folds, and every `random_state` within `estimator` that is None. By
        default it is 0, so that the same rows always get the same advice.
    verbose : int, default=0
        If positive, progress is shown on standard error.

    Returns
    -------
    Review
        The recommendation, the page that explains it, and the fitted `model`.

    See Also
    --------
    PersonalizationAuditor : Make each of these choices yourself.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_bop import review
    >>> from sklearn_bop.datasets import make_personalization
    >>> X, y = make_personalization(random_state=0)
    >>> result = review(LogisticRegression(), X, y, group_features=["sex", "age_group"])
    >>> result.recommendation.action, result.recommendation.harmed
    ('selective', (('male', '65+'),))
    >>> result.model.predict_proba(X[:3]).shape
    (3, 2)
    """
    words = outcome, decision, levels
    frozen = isinstance(estimator, FrozenEstimator)
    check_models(estimator, None, averaged=frozen)
    X, seed = as_table(X), _seed(random_state)
    groups: dict[str, Any] = {
        "group_features": group_features,
        "group_bins": group_bins,
    }
    layout = Layout.find(X, **groups)
    encoded = needs_table_pipeline(estimator, X, layout)
    if encoded:
        estimator = make_table_pipeline(estimator, X, **groups)
    use = DecisionRule.of(threshold, capacity)
    target = read_outcome(cutoff, horizon, censoring, pos_label)
    metric = _choose_metric(estimator, use, target)
    labels = _labels(estimator, y, target)
    folds, splitter = _choose_folds(cv, labels, clusters is not None, seed)
    template = PersonalizationAuditor(
        estimator,
        **groups,
        blinding="marginalize" if frozen else "auto",
        # A cut-off, and what goes with it, is a setting of the audit and not of fit.
        metric=metric if cutoff is None else None,
        pos_label=pos_label,
        threshold=threshold if cutoff is None else None,
        horizon=horizon,
        censoring=censoring,
        cv=splitter,
        n_jobs=n_jobs,
        random_state=seed,
        verbose=verbose,
    )
    question: dict[str, Any] = {"alpha": alpha, "margin": margin, "capacity": capacity}
    if cutoff is not None:
        question |= {"cutoff": cutoff, "metric": metric, "threshold": threshold}
    request = read_request(template, question)
    sampling = {"clusters": clusters, "audit_weight": sample_weight}
    family = template._family(X, y, sampling, out_of_fold=True)
    # Beside a threshold, only the Brier score's sums show whether risks are far off.
    spare = () if threshold is None else ("brier",)
    family.training = replace(family.training, spare_metrics=spare)

    # Whatever can be refused is refused before any model is trained.
    Names.read(layout.attributes, family.record.groups, *words)
    if target.plain:
        Decider(family.record.classes, pos_label, use).check(estimator)
    if labels is not None:
        _check_learnable(family)

    (auditor,) = family.blind_to(layout.attributes)
    audit = auditor.audit(**question)
    if _risks_are_far_off(audit):
        family = replace(family, calibrated=True)
        (auditor,) = family.blind_to(layout.attributes)
        audit = auditor.audit(**question)
    attributes = curve = None
    uncalibrated = False
    if len(layout.attributes) > 1:
        attributes = audit_each_attribute(family, None, None, request)
    if threshold is not None and cutoff is None:
        curve = auditor.audit_curve(thresholds=_thresholds(use), **question)
        uncalibrated = _risks_are_far_off(auditor.audit(metric="brier"))

    kind, rule = choose_model(audit, curve)
    choices = Choices(
        twins="averaged" if frozen else "retrained",
        metric=metric,
        folds=folds,
        n_folds=len(family.training.folds),
        seed=seed,
        encoded=encoded,
        calibrated=family.calibrated,
        model=kind,
        rule=rule,
    )
    model = None
    if rule is not None:
        model = _selective_model(family, auditor, rule, request)
    elif kind is not None:
        model = _one_twin(auditor, kind)
    result = Review(audit, attributes, curve, choices, model)
    if uncalibrated:
        result = result._changed(lambda each: each._adding(_UNCALIBRATED))
    return result.with_names(*words) if any(words) else result


def _seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, Integral):
        return check_count(random_state or 0, "random_state", 0)
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def _choose_metric(estimator: Any, use: DecisionRule, outcome: Outcome) -> str:
    """Judge the predictions by the use that they are put to."""
    if isinstance(outcome, CutOff):
        if predicts_classes(estimator):
            raise ValueError(
                f"{argument('cutoff')} turns a regressor's numbers into decisions. For "
                f"a classifier's risks, pass {argument('threshold')}."
            )
        metric = "accuracy" if use.threshold is None else "net_benefit"
        # This refuses what cannot go with a cut-off, before any model is trained.
        Judge.of(metric, Decider(None, None, use, outcome), [use])
        return metric
    if not predicts_classes(estimator):
        return "squared_error"
    if use.threshold is not None:
        return "net_benefit"
    if use.capacity is not None:
        return "false_negative_rate"
    gives_risks = hasattr(estimator, "predict_proba") or isinstance(outcome, Censored)
    return "brier" if gives_risks else "accuracy"


def _labels(estimator: Any, y: Any, outcome: Outcome) -> Any:
    """Return each row's class, or None if the model learns no classes from `y`."""
    if isinstance(outcome, Censored):
        return outcome.fates(outcome.read_target(y))[0]
    return y if is_classifier(estimator) else None


def _choose_folds(cv: Any, labels: Any, clustered: bool, seed: int) -> tuple[str, Any]:
    """Name the kind of folds, and return their splitter."""
    if not (cv is None or isinstance(cv, Integral | float)):
        return "given", cv
    n_folds = check_count(cv, "cv", 2, _limits.FOLDS)
    name, kind = "shuffled", KFold
    if clustered:
        name, kind = "clusters", GroupKFold
    elif labels is not None:
        # Not by group too: a fold would then share its groups' luck with the others.
        sizes = np.bincount(factorize(as_column(labels, "y"), "y")[0])
        if len(sizes) and sizes.min() >= n_folds:
            name, kind = "stratified", StratifiedKFold
    return name, kind(n_folds, shuffle=True, random_state=seed)


def _check_learnable(family: Family) -> None:
    """Refuse a fold that would train a classifier on a single class."""
    y, _ = family.labels()
    for train, _ in family.training.folds:
        if (y[train] == y[train[0]]).all():
            raise ValueError(
                f"A fold would train on the class {quote([canonical(y[train[0]])])} "
                "alone, so there is nothing to learn. Check the target, or review "
                "more rows of the other classes."
            )


def _risks_are_far_off(audit: Audit) -> bool:
    blind_spot = audit._results.choice.blind_spot
    return blind_spot is not None and blind_spot.kind == "risks"


def _thresholds(use: DecisionRule) -> list[float]:
    """List a curve's values: across the span, or around the one threshold."""
    if use.span is not None:
        low, *inner, high = np.linspace(use.span.low, use.span.high, _SPAN_VALUES)
        rounded = (float(f"{value:.3g}") for value in inner)
        values = {low, high, *(value for value in rounded if low < value < high)}
        return sorted(float(value) for value in values if value > 0)
    threshold = use.threshold
    assert threshold is not None
    odds = _ODDS_RATIOS[_ODDS_RATIOS != 1] * threshold / (1 - threshold)
    rounded = (float(f"{value:.2g}") for value in odds / (1 + odds))
    return sorted({threshold, *(value for value in rounded if value < 1)})


def _selective_model(family: Family, auditor: Any, rule: str, request: Request) -> Any:
    if rule == "blend":
        blending = replace(family, blend_shares=PARTIAL_SHARES)
        (auditor,) = blending.blind_to(family.record.layout.attributes)
    return selective_from_folds(auditor, family.training.trainer.X, rule, request)


def _one_twin(auditor: Any, kind: str) -> Any:
    """Take a twin out of its auditor, whose sums describe the audited people."""
    twin = getattr(auditor, f"{kind}_estimator_")
    threshold = DecisionRule.of(auditor.threshold).threshold
    if threshold is None:
        return twin
    return AtThreshold(twin, threshold, auditor._decider().pos_label).fit()


class AtThreshold(Stored, ClassifierMixin, BaseEstimator):
    """A fitted classifier that predicts `pos_label` from a risk of `threshold`.

    Unlike `FixedThresholdClassifier`, it takes any number of classes.
    """

    def __init__(self, estimator: Any, threshold: float, pos_label: Any) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.pos_label = pos_label

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Take over the classes. The estimator is not trained again."""
        self.classes_ = np.asarray(self.estimator.classes_)
        return self

    def predict_proba(self, X: Any) -> Any:
        """Return the estimator's probabilities."""
        return self.estimator.predict_proba(X)

    def predict(self, X: Any) -> Any:
        """Predict; below the threshold, the likeliest of the other classes."""
        rule = DecisionRule(self.threshold)
        return Decider(self.classes_, self.pos_label, rule).predict(self.estimator, X)
