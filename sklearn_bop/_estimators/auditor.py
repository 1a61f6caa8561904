"""The meta-estimator that trains a model and its blind twin, and audits them."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sklearn_bop._arguments import argument
from sklearn_bop._audit import Audit, MinimaxBounds, ThresholdTestResult
from sklearn_bop._audit.curve import AuditCurve, announce_curve
from sklearn_bop._data.columns import check_aligned
from sklearn_bop._data.decisions import DecisionRule, Threshold
from sklearn_bop._data.groups import warn_of_odd_attributes
from sklearn_bop._data.values import key_order
from sklearn_bop._estimators.base import Request, TwinEstimator
from sklearn_bop._estimators.family import Family
from sklearn_bop._estimators.judging import Decider, Judge, training_target
from sklearn_bop._estimators.out_of_fold import OutOfFold
from sklearn_bop._estimators.record import FitRecord, fingerprint_of_training
from sklearn_bop._estimators.settings import OWN_PARAMS, check_settings, plan_training
from sklearn_bop._estimators.training import Training
from sklearn_bop._pickles import State
from sklearn_bop._results.methods import out_of_fold_widening
from sklearn_bop._results.names import Names
from sklearn_bop._results.provenance import Provenance
from sklearn_bop._results.question import Question
from sklearn_bop._tally.censoring import Censored
from sklearn_bop._tally.curves import Grid
from sklearn_bop._tally.inputs import read_outcome
from sklearn_bop._tally.metrics import get_metric
from sklearn_bop._tally.outcome import Outcome
from sklearn_bop._tally.tally import Tally
from sklearn_bop._twins.diagnostics import diagnose
from sklearn_bop._twins.export import export_blind
from sklearn_bop._twins.frozen import frozen_twins
from sklearn_bop._twins.group_model import GroupModel
from sklearn_bop._twins.survival import RiskByHorizon, as_classifier, is_survival_model
from sklearn_bop._twins.tables import Layout, as_table, check_table, measurements
from sklearn_bop._twins.trainer import Twins


def _model_has(method: str) -> Callable[[Any], bool]:
    def has(self: Any) -> bool:
        if hasattr(self, "personalized_estimator_"):
            return hasattr(self.personalized_estimator_, method)
        gives_risks = method == "predict_proba" and is_survival_model(self.estimator)
        return gives_risks or hasattr(self.estimator, method)

    return has


class PersonalizationAuditor(TwinEstimator):
    """Train a model and its group-blind twin, and tell whether every group gains.

    It predicts as the personalized model does, so it can stand in for `estimator`.
    Put it outermost, with the preprocessing inside `estimator`.

    Parameters
    ----------
    estimator : classifier, regressor or survival model
        The model that reads the group attributes.
    group_features : list of str or int
        Names or positions of the attributes among the columns of `X`.
    group_bins : dict, optional
        Edges for numeric attributes: ``{"age": [30, 50]}`` gives the groups ``< 30``,
        ``[30, 50)`` and ``>= 50``. By default the model still sees the number.
    blind_estimator : classifier or regressor, optional
        The blind model; by default a clone of `estimator`. If it picks columns by
        position, they count all of `X` unless ``blinding="drop"``. To audit trained
        models, wrap both in `sklearn.frozen.FrozenEstimator`; if you have only one,
        see `blinding`.
    group_encoding : str, default="auto"
        How the personalized model sees the attributes. "auto" one-hot encodes text
        for an estimator known to treat all columns alike, and otherwise acts as
        "passthrough", which leaves `X` as it is. "onehot" encodes every attribute,
        "intersectional" adds a column per group, and "decoupled" fits a model per
        group.
    blinding : {"auto", "drop", "constant", "marginalize"}, default="auto"
        Hide the attributes by removing their columns, or by holding each at one
        value. "auto" removes them only where no setting can point at a column.
        "marginalize" takes one trained model in a `FrozenEstimator` and retrains
        nothing: the blind twin is its mean answer over the attributes' values, each
        weighted by its chance given the other columns.
    blind_to : list of str or int, optional
        Hide only these of `group_features` from the blind twin. The groups are still
        those of all the attributes.
    metric : str or callable, optional
        As in `audit_predictions`; by default "accuracy", "net_benefit" if there is a
        `threshold` other than one half, or "squared_error" for a regressor. A function
        gets the output of `predict`.
    pos_label : label, optional
        The positive class for `threshold` and the two error rates, unless the labels
        are 0/1, -1/1 or boolean.
    threshold : float or (float, float), optional
        Predict `pos_label` if its probability is at least this, in `predict` and in
        audits of decisions alike. "net_benefit" needs it. With ``(low, high)``, audits
        average over that span, and `predict` uses its middle.
    min_group_size : int, default=0
        Leave groups with fewer audit rows out of the claim.
    cv : int, splitter or iterable, optional
        Also predict out of fold in `fit`, so that `audit` needs no arguments. Such a
        verdict is approximate, and its intervals are wider. A row that no fold tests
        is left out, and one that several test counts once, with its mean gain. A
        classifier then keeps each row's label, group and risks, for `audit_curve`.
        They stay in memory, and no pickle holds them.
    n_placebos : int, default=0
        Also train so many personalized models on shuffled attributes, to tell whether
        a result is due to the attributes: see `Audit.placebo`. ``alpha=0.05`` needs 19.
    n_jobs : int, optional
        The number of models to train at once.
    random_state : int or RandomState, optional
        Seeds each nested `random_state` that is None, alike in both twins, and the
        placebos' shuffles.
    group_estimator : classifier, optional
        With ``blinding="marginalize"``, learns the attributes from the other columns
        that the model reads. The default is a light model that takes raw tables.
    verbose : int, default=0
        If positive, `fit` shows its progress on standard error.
    horizon : float, optional
        For censored times, the time by which the twins predict the risk of the event.
        The classes are then 0 and 1, and `pos_label` is the code of the event. A model
        of scikit-survival or hazardous learns from the times. A classifier learns from
        the rows whose outcome is known, with censoring weights within each group.
    censoring : {"risk", "group"}, default="risk"
        With `horizon`, as in `audit_predictions`. It does not change the training.

    Attributes
    ----------
    blind_estimator_, personalized_estimator_ : Pipeline
        The fitted twins. Both take the auditor's `X`; their last step is the model.
        They know nothing of `threshold`.
    groups_ : list of tuple
        The groups seen in `fit`.
    group_encoding_ : str
        The encoding in use; "mixed" if only some attributes are one-hot.
    blinding_ : {"drop", "constant", "marginalize"}
        The blinding in use.
    classes_ : ndarray of shape (n_classes,)
        The labels, for a classifier.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they are all text.

    See Also
    --------
    audit_predictions : Audit predictions from any framework.
    SelectivePersonalizer : Personalize only for the groups that gain.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import train_test_split
    >>> from sklearn_bop import PersonalizationAuditor
    >>> from sklearn_bop.datasets import make_personalization
    >>> X, y = make_personalization(random_state=0)
    >>> X_train, X_test, y_train, y_test = train_test_split(
    ...     X, y, test_size=0.5, random_state=0
    ... )
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group"]
    ... ).fit(X_train, y_train)
    >>> auditor.audit(X_test, y_test).verdict
    'refuted'

    Audit one trained model, on a table that it has not seen:

    >>> from sklearn.frozen import FrozenEstimator
    >>> model = auditor.personalized_estimator_
    >>> PersonalizationAuditor(
    ...     FrozenEstimator(model),
    ...     group_features=["sex", "age_group"],
    ...     blinding="marginalize",
    ...     cv=3,
    ... ).fit(X_test, y_test).audit().verdict
    'refuted'
    """

    __metadata_request__fit: ClassVar = {"clusters": True, "audit_weight": True}
    # Only the estimator's own request counts.
    __metadata_request__score: ClassVar = {"sample_weight": False}

    # The pickles of the first release lack this.
    _placebos: Sequence[Any] = ()
    # A selective model sets this before fit, to have blends tallied out of fold too.
    _blend_shares: Sequence[float] = ()

    @staticmethod
    def _upgrade(state: State) -> None:
        # Before `verbose` came, a threshold with no metric meant accuracy. A stored
        # auditor keeps the metric by which it was fitted, and its groups were chosen.
        by_accuracy = "verbose" not in state and state["metric"] is None
        if by_accuracy and state.get("threshold") not in (None, 0.5):
            state["metric"] = "accuracy"

    def __init__(
        self,
        estimator: Any,
        *,
        group_features: Sequence[str | int] | str | int,
        group_bins: Mapping[Any, Sequence[float]] | None = None,
        blind_estimator: Any = None,
        group_encoding: str = "auto",
        blinding: str = "auto",
        blind_to: Sequence[str | int] | str | int | None = None,
        metric: str | Callable[[Any, Any], Any] | None = None,
        pos_label: Any = None,
        threshold: Threshold | None = None,
        min_group_size: int = 0,
        cv: Any = None,
        n_placebos: int = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
        group_estimator: Any = None,
        verbose: int = 0,
        horizon: float | None = None,
        censoring: str = "risk",
    ) -> None:
        self.estimator = estimator
        self.group_features = group_features
        self.group_bins = group_bins
        self.blind_estimator = blind_estimator
        self.group_encoding = group_encoding
        self.blinding = blinding
        self.blind_to = blind_to
        self.metric = metric
        self.pos_label = pos_label
        self.threshold = threshold
        self.min_group_size = min_group_size
        self.cv = cv
        self.n_placebos = n_placebos
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.group_estimator = group_estimator
        self.verbose = verbose
        self.horizon = horizon
        self.censoring = censoring

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        clusters: Any = None,
        audit_weight: Any = None,
        **params: Any,
    ) -> Self:
        """Train both twins, and any placebos.

        With ``blinding="marginalize"`` it trains only `group_estimator`, which gets
        `params`. These rows are then not held out, so audit others, or set `cv`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The features, attributes included.
        y : array-like of shape (n_samples,)
            The target. With `horizon`, it is scikit-survival's structured array, or a
            frame with the columns "event" and "duration".
        clusters : array-like or data frame, optional
            The person or unit of each row; by default the splitter's `groups`. The
            placebos' shuffles and the out-of-fold audit allow for them, and a number
            of folds keeps each one whole.
        audit_weight : array-like of shape (n_samples,), optional
            Sampling weights for the out-of-fold audit. No model is trained with them.
        **params : dict
            For the estimators' `fit`, and `groups` for the splitter; or as metadata
            routing directs. `sample_weight` trains the twins but weights no audit.

        Returns
        -------
        self : object
            The fitted auditor.
        """
        params |= {"clusters": clusters, "audit_weight": audit_weight}
        record, training = self._prepare(X, y, params)
        if training is not None:
            return self._adopt(training.twins(record.hidden), X, record, training)
        X, outcome = as_table(X), self._outcome()
        model = as_classifier(self.estimator, outcome)
        blind = as_classifier(self.blind_estimator, outcome)
        twins = frozen_twins(model, blind, X, record.hidden, self.blinding)
        return self._adopt(twins, X, record)

    def _family(
        self, X: Any, y: Any, params: Mapping[str, Any], *, out_of_fold: bool
    ) -> Family:
        """Plan fitted copies of this auditor, which is left as it is.

        They serve audits `out_of_fold`, or else audits of held-out rows.
        """
        template = copy(self)
        template.random_state = deepcopy(self.random_state)
        template.cv = self.cv if out_of_fold else None
        record, training = template._prepare(X, y, params)
        assert training is not None

        def make_auditor(twins: Twins, training: Training, shares: Any) -> Any:
            auditor = copy(template)
            auditor._blend_shares = shares
            return auditor._adopt(twins, training.trainer.X, record, training)

        training = replace(training, only_out_of_fold=out_of_fold)
        return Family(record, training, make_auditor)

    def _prepare(
        self, X: Any, y: Any, params: Mapping[str, Any]
    ) -> tuple[FitRecord, Training | None]:
        """Check the settings and the rows, and plan the training if there is any."""
        self._forget_fit()
        params = {
            k: v for k, v in params.items() if v is not None or k not in OWN_PARAMS
        }
        check_settings(self, params)
        frozen, X = isinstance(self.estimator, FrozenEstimator), as_table(X)
        layout = Layout.find(X, self.group_features, self.group_bins)
        hidden = layout.hiding(self.blind_to, X)
        check_table(self, X, reset=True)
        for name, value in params.items():
            check_aligned({"X": X, name: value})
        outcome, classes, target = self._outcome(), None, Names.of_target(y).outcome
        y = training_target(X, y, is_classifier(self), type(self).__name__, outcome)
        if outcome.classes is not None:
            classes = np.array(outcome.classes)
        elif is_classifier(self):
            classes = np.asarray(self.estimator.classes_) if frozen else np.unique(y)
        judge, groups = self._judge(classes), layout.groups(X)
        warn_of_odd_attributes(layout.attributes, layout.bins, groups.keys, codes=False)
        record = FitRecord(
            layout,
            sorted(groups.keys, key=key_order),
            measurements(groups),
            classes,
            frozen,
            seen=(),
            caveats=(),
            compared=() if hidden == layout else hidden.attributes,
            threshold=self.threshold,
            outcome=outcome.settings() or None,
            target=target,
        )
        if not self._learns():
            return record, None
        training = plan_training(self, X, y, groups, record, judge, params)
        return record.of_training(training), training

    def _adopt(
        self, twins: Twins, X: Any, record: FitRecord, training: Training | None = None
    ) -> Self:
        """Become the fitted auditor of these twins, with its placebos and its folds."""
        judge, X, layout = self._judge(record.classes), as_table(X), record.layout
        self._placebos = ()
        self._out_of_fold: OutOfFold | None = None
        if training is None:
            judge.decider.check(twins.blind, twins.personalized)
        else:
            judge.check_models(twins.blind, twins.personalized)
            self._placebos = training.placebos(twins, int(self.n_placebos))
            if training.folds:
                settings = self.metric, self.pos_label, self.threshold
                self._out_of_fold = training.out_of_fold(
                    twins, judge, settings, int(self.n_placebos), self._blend_shares
                )
            models = twins.blind, twins.personalized
            digest = fingerprint_of_training(models, X, record.seen[0])
            record = replace(record, fingerprint=digest)
        separate = self.blind_estimator is not None
        caveats, predictability = diagnose(
            twins.uncalibrated or twins, X, separate, layout.positions
        )

        self.blind_estimator_ = twins.blind
        self.personalized_estimator_ = twins.personalized
        self.group_encoding_, self.blinding_ = twins.group_encoding, twins.blinding
        self.groups_ = list(record.groups)
        if record.classes is not None:
            own_classes = getattr(twins.personalized, "classes_", record.classes)
            self.classes_ = np.asarray(own_classes)
        self._record = replace(
            record,
            caveats=caveats,
            compared=() if twins.hidden == layout else twins.hidden.attributes,
            predictability=predictability,
        )
        return self

    def _judge(self, classes: Any) -> Judge:
        return Judge.of(self.metric, self._decider_of(classes))

    def _outcome(self) -> Outcome:
        outcome = read_outcome(None, self.horizon, self.censoring, self.pos_label)
        if isinstance(outcome, Censored):
            return replace(outcome, asks_models=True)
        return outcome

    def _decider_of(self, classes: Any) -> Decider:
        # With a horizon, the outcome holds the event's code, and its class is 1.
        pos_label = self.pos_label if self.horizon is None else None
        rule = DecisionRule.of(self.threshold)
        return Decider(classes, pos_label, rule, self._outcome())

    def _learns(self) -> bool:
        """Tell whether `fit` learns from its rows, which are then not held out."""
        frozen = isinstance(self.estimator, FrozenEstimator)
        return not frozen or self.blinding == "marginalize"

    def predict(self, X: Any) -> Any:
        """Return the personalized model's predictions for `X`, at any `threshold`."""
        X = self._check(X)
        return self._decider().predict(self.personalized_estimator_, X)

    @available_if(_model_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Return the personalized model's class probabilities for `X`."""
        X = self._check(X)
        return self.personalized_estimator_.predict_proba(X)

    @available_if(_model_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """Return the personalized model's decision scores for `X`."""
        X = self._check(X)
        return self.personalized_estimator_.decision_function(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Any:
        """Return the personalized model's own score on `X` and `y`, not the BoP.

        With `threshold`, or for a classifier with `horizon`, that is the accuracy of
        `predict`.
        """
        X = self._check(X)
        check_aligned({"X": X, "y": y, "sample_weight": sample_weight})
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).estimator.score
        view, model = (step for _, step in self.personalized_estimator_.steps)
        if self.threshold is None and is_survival_model(model):
            return model.own_score(view.transform(X), y, **params)
        if self.threshold is not None or self.horizon is not None:
            return self._accuracy(X, y, **params)
        return model.score(view.transform(X), y, **params)

    def audit(
        self,
        X: Any = None,
        y: Any = None,
        *,
        epsilon: float = 0.0,
        alpha: float = 0.05,
        metric: str | Callable[[Any, Any], Any] | None = None,
        margin: float | None = None,
        sample_weight: Any = None,
        clusters: Any = None,
        sequential: bool = False,
        capacity: float | None = None,
        threshold: Threshold | None = None,
        cutoff: str | None = None,
        min_group_size: int | None = None,
    ) -> Audit:
        """Tell whether every group gains more than `epsilon`.

        Parameters
        ----------
        X, y : array-like, optional
            Rows that played no part in training or model selection. With `cv`, leave
            both out to audit the out-of-fold predictions.
        epsilon : float, default=0.0
            The gain that every group must exceed.
        alpha : float, default=0.05
            The largest allowed chance of each wrong verdict.
        metric : str or callable, optional
            By default, the auditor's. Out of fold, a function must be the auditor's.
        margin, sample_weight, clusters, sequential : optional
            As in `audit_predictions`. Out of fold, `fit` takes the weights and
            clusters, and `sequential` does not apply.
        capacity : float, optional
            Each model says yes only to this share of the rows, those of highest risk.
            With the auditor's `threshold`, a row must meet both.
        threshold : float or (float, float), optional
            Replaces the auditor's own for this audit, with no refit. If the auditor's
            metric does not judge decisions, the default one for a threshold applies.
        cutoff : str, optional
            For a regressor, as in `audit_predictions`: ``"<60"`` audits the decisions
            that its predictions lead to.
        min_group_size : int, optional
            By default, the auditor's.

        Returns
        -------
        Audit
            The verdict, and the gain of each group.
        """
        question = Question(
            epsilon=epsilon, alpha=alpha, margin=margin, sequential=sequential
        )
        request = Request(
            question,
            metric,
            sample_weight,
            clusters,
            placebos=True,
            capacity=capacity,
            threshold=threshold,
            cutoff=cutoff,
            min_group_size=min_group_size,
        )
        return self._evaluate(X, y, request).audit()

    def audit_curve(
        self,
        X: Any = None,
        y: Any = None,
        *,
        thresholds: Sequence[float] | None = None,
        capacities: Sequence[float] | None = None,
        metric: str = "net_benefit",
        threshold: Threshold | None = None,
        capacity: float | None = None,
        epsilon: float = 0.0,
        alpha: float = 0.05,
        margin: float | None = None,
        sample_weight: Any = None,
        clusters: Any = None,
        sequential: bool = False,
        min_group_size: int | None = None,
    ) -> AuditCurve:
        """Audit a classifier at each of several thresholds, or capacities.

        Parameters
        ----------
        X, y : array-like, optional
            As in `audit`. With `cv`, leave both out to use the out-of-fold risks.
        thresholds, capacities : list of float, optional
            The values at which to audit; give one of the two. By default, thresholds
            from 0.05 to 0.95. They replace the auditor's own `threshold`.
        metric : str, default="net_benefit"
            Any metric of decisions.
        threshold : float, optional
            A threshold that holds at every capacity; by default the auditor's.
        capacity : float, optional
            A capacity that holds at every threshold.
        epsilon, alpha, margin, min_group_size : optional
            As in `audit`.
        sample_weight, clusters, sequential : optional
            As in `audit`.

        Returns
        -------
        AuditCurve
            For each value, the audit that is made at that value alone.

        Examples
        --------
        >>> from sklearn.linear_model import LogisticRegression
        >>> from sklearn_bop import PersonalizationAuditor
        >>> from sklearn_bop.datasets import make_personalization
        >>> auditor = PersonalizationAuditor(
        ...     LogisticRegression(), group_features=["sex", "age_group"], cv=3
        ... ).fit(*make_personalization(random_state=0))
        >>> auditor.audit_curve(thresholds=[0.4, 0.5, 0.6])[0.5].verdict
        'refuted'
        """
        question = Question(
            epsilon=epsilon, alpha=alpha, margin=margin, sequential=sequential
        )
        if capacities is not None and threshold is None:
            threshold = self.threshold
        grid = Grid.read(thresholds, capacities, threshold=threshold, capacity=capacity)
        rules = [each.rule for each in grid.scorings(get_metric(metric), None, None)]
        request = Request(
            question,
            metric,
            sample_weight,
            clusters,
            placebos=True,
            rules=rules,
            min_group_size=min_group_size,
        )
        evaluations = self._evaluate_each(X, y, request)
        evaluations[0].warn()
        return announce_curve(grid, [one.results() for one in evaluations])

    def bop_score(
        self,
        X: Any = None,
        y: Any = None,
        *,
        metric: str | Callable[[Any, Any], Any] | None = None,
        sample_weight: Any = None,
        clusters: Any = None,
        capacity: float | None = None,
        threshold: Threshold | None = None,
        cutoff: str | None = None,
        min_group_size: int | None = None,
    ) -> float:
        """Return the smallest gain of any group; the arguments are as in `audit`."""
        request = Request(
            Question(),
            metric,
            sample_weight,
            clusters,
            capacity=capacity,
            threshold=threshold,
            cutoff=cutoff,
            min_group_size=min_group_size,
        )
        return self._evaluate(X, y, request).results().groups.bop

    def threshold_test(
        self,
        X: Any = None,
        y: Any = None,
        *,
        epsilon: float = 0.0,
        alpha: float = 0.05,
        metric: str | Callable[[Any, Any], Any] | None = None,
        sample_weight: Any = None,
        clusters: Any = None,
        sequential: bool = False,
        capacity: float | None = None,
        threshold: Threshold | None = None,
        cutoff: str | None = None,
        min_group_size: int | None = None,
    ) -> ThresholdTestResult:
        """Return the verdict with its p-values; the arguments are as in `audit`."""
        question = Question(epsilon=epsilon, alpha=alpha, sequential=sequential)
        request = Request(
            question,
            metric,
            sample_weight,
            clusters,
            capacity=capacity,
            threshold=threshold,
            cutoff=cutoff,
            min_group_size=min_group_size,
        )
        return self._evaluate(X, y, request).audit().threshold_test()

    def minimax_bounds(
        self, X: Any = None, y: Any = None, *, separation: float = 0.01
    ) -> MinimaxBounds:
        """Return `Audit.minimax_bounds` for the audit of `X` and `y`."""
        audit = Audit(self._evaluate(X, y, Request(Question())).results())
        return audit.minimax_bounds(separation=separation)

    def export_blind(self) -> Any:
        """Return the blind twin as an estimator for `X` without the hidden attributes.

        Returns
        -------
        estimator
            A fitted copy that predicts as the twin does, at any `threshold`. It is
            usually your own estimator with the attributes taken out, and then works
            with pickle, skops and ONNX as your own does. A survival model stays one,
            unless there is a `threshold`.
        """
        check_is_fitted(self)
        model = export_blind(self.blind_estimator_, self._record.hidden)
        decider = self._decider()
        if decider.rule.threshold is None:
            return model
        if isinstance(decider.outcome, Censored) and is_survival_model(model):
            model = RiskByHorizon.around(model, decider.outcome)
        decider.check(model)
        if len(decider.classes) != 2:
            raise ValueError(
                "A threshold can be exported only with two classes. Call "
                "set_params(threshold=None), and apply it to the exported model's "
                "predict_proba."
            )
        exported = FixedThresholdClassifier(
            model,
            threshold=decider.rule.threshold,
            pos_label=decider.classes.tolist()[decider.positive()],
            response_method="predict_proba",
        )
        exported.estimator_ = model  # its fit would train a clone
        return exported

    def get_metadata_routing(self) -> Any:
        """Route metadata to the estimators and the splitter."""
        fit = MethodMapping().add(caller="fit", callee="fit")
        own = MethodMapping().add(caller="score", callee="score")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if self.blinding == "marginalize":
            given = self.group_estimator
            learner = GroupModel() if given is None else given
            router.add(group_estimator=learner, method_mapping=fit)
        else:
            own.add(caller="fit", callee="fit")
        router.add(estimator=self.estimator, method_mapping=own)
        if self.blind_estimator is not None:
            router.add(blind_estimator=self.blind_estimator, method_mapping=fit)
        if self.cv is not None:
            split = MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=self.cv, method_mapping=split)
        return router

    def _compare(
        self, X: Any, y: Any, request: Request, judge: Judge
    ) -> list[tuple[Tally, Provenance]]:
        """Compare the twins on held-out rows, or without rows, out of fold."""
        if X is not None and y is not None:
            return super()._compare(X, y, request, judge)
        if X is not None or y is not None or self._out_of_fold is None:
            raise ValueError(
                "Pass both X and y, from rows that were held out of training. To audit "
                "without them, set cv and fit again."
            )
        if request.sampled:
            raise ValueError(
                "The out-of-fold audit is of the rows that fit was given. Pass its "
                "weights to fit as audit_weight, and its clusters as clusters."
            )
        if request.question.sequential:
            raise ValueError(
                f"{argument('sequential', True)} is for new rows, scored by one fitted "
                f"model, so it cannot go with {argument('cv')}. Audit held-out rows."
            )
        record, leverage, found = self._record, self._out_of_fold.leverage, []
        tallies, stored = self._out_of_fold.tallies(
            judge, self, request.metric, request.placebos
        )
        for tally in tallies:
            # No fold of a frozen model learns from the outcomes, so none shares luck.
            widening = 1.0 if record.frozen else out_of_fold_widening(tally, leverage)
            origin = record.provenance(replace(stored, widening=widening), tally.design)
            found.append((tally.including(record.groups), origin))
        return found

    def _wrapped(self) -> Any:
        return self.estimator

    def _fitted_auditor(self) -> Any:
        return self
