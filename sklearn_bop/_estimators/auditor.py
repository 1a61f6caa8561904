"""The meta-estimator that trains a model and its blind twin, and audits them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sklearn_bop._arguments import check_count, check_option
from sklearn_bop._audit import Audit, MinimaxBounds, ThresholdTestResult
from sklearn_bop._audit.audit import warn_of_hidden_harm
from sklearn_bop._audit.provenance import Provenance
from sklearn_bop._audit.storage import read_tally, write_tally
from sklearn_bop._data.classes import refuse_pos_label
from sklearn_bop._data.columns import check_aligned
from sklearn_bop._data.groups import Groups, warn_of_odd_attributes
from sklearn_bop._data.values import key_order
from sklearn_bop._estimators.base import Evaluation, FitRecord, TwinEstimator
from sklearn_bop._estimators.folds import (
    predict_out_of_fold,
    split_rows,
    warn_of_unlearned_groups,
)
from sklearn_bop._estimators.seen import SeenRows
from sklearn_bop._estimators.targets import choose_metric, training_target
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._text import quote
from sklearn_bop._twins.diagnostics import diagnose
from sklearn_bop._twins.frozen import check_models, frozen_twins
from sklearn_bop._twins.inspection import is_search
from sklearn_bop._twins.responses import respond, response_method
from sklearn_bop._twins.tables import Layout, as_table, check_table, measurements
from sklearn_bop._twins.training import BLINDINGS, ENCODINGS, Twins, make_trainer
from sklearn_bop._warnings import warn

_CLUSTERS = (
    "fit was given groups=, which suggests several rows per person or unit. "
    "The guarantee needs independent rows, and grouped folds do not restore it: audit "
    "one row per unit."
)


def _model_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(
        getattr(self, "personalized_estimator_", self.estimator), method
    )


class PersonalizationAuditor(TwinEstimator):
    """Train a model and its group-blind twin, and tell whether every group gains.

    It predicts as the personalized model does, so it can stand in for `estimator`.
    Put it outermost, with the preprocessing inside `estimator`.

    Parameters
    ----------
    estimator : classifier or regressor
        The model that reads the group attributes.
    group_features : list of str or int
        Names or positions of the attributes among the columns of `X`.
    group_bins : dict, optional
        Edges for numeric attributes: ``{"age": [30, 50]}`` gives the groups ``< 30``,
        ``[30, 50)`` and ``>= 50``. By default the model still sees the number.
    blind_estimator : classifier or regressor, optional
        The blind model; by default a clone of `estimator`. If it picks columns by
        position, they count all of `X` unless ``blinding="drop"``. To audit trained
        models, wrap both in `sklearn.frozen.FrozenEstimator`.
    group_encoding : str, default="auto"
        How the personalized model sees the attributes. "auto" one-hot encodes text
        for an estimator known to treat all columns alike, and otherwise acts as
        "passthrough", which leaves `X` as it is. "onehot" encodes every attribute,
        "intersectional" adds a column per group, and "decoupled" fits a model per
        group.
    blinding : {"auto", "drop", "constant"}, default="auto"
        Hide the attributes by removing their columns, or by holding each at one
        value. "auto" removes them only where no setting can point at a column.
    metric : str or callable, optional
        As in `audit_predictions`; by default "accuracy", or "squared_error" for a
        regressor. A function gets the output of `predict`.
    pos_label : label, optional
        The positive class for the two error rates, unless the labels are 0/1, -1/1
        or boolean.
    min_group_size : int, default=0
        Leave groups with fewer audit rows out of the claim.
    cv : int, splitter or iterable, optional
        Also predict out of fold in `fit`, so that `audit` needs no arguments. It must
        test each row exactly once. Such a verdict is approximate.
    n_jobs : int, optional
        The number of models to train at once.
    random_state : int or RandomState, optional
        Seeds each nested `random_state` that is None, alike in both twins.

    Attributes
    ----------
    blind_estimator_, personalized_estimator_ : Pipeline
        The fitted twins. Both take the auditor's `X`; their last step is the model.
    groups_ : list of tuple
        The groups seen in `fit`.
    group_encoding_ : str
        The encoding in use; "mixed" if only some attributes are one-hot.
    blinding_ : {"drop", "constant"}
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
    """

    def __init__(
        self,
        estimator: Any,
        *,
        group_features: Sequence[str | int] | str | int,
        group_bins: Mapping[Any, Sequence[float]] | None = None,
        blind_estimator: Any = None,
        group_encoding: str = "auto",
        blinding: str = "auto",
        metric: str | Callable[[Any, Any], Any] | None = None,
        pos_label: Any = None,
        min_group_size: int = 0,
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.group_features = group_features
        self.group_bins = group_bins
        self.blind_estimator = blind_estimator
        self.group_encoding = group_encoding
        self.blinding = blinding
        self.metric = metric
        self.pos_label = pos_label
        self.min_group_size = min_group_size
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Train both twins.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The features, attributes included.
        y : array-like of shape (n_samples,)
            The target.
        **params : dict
            For the estimators' `fit`, and `groups` for the splitter; or as metadata
            routing directs. Weights train the twins but do not weight an audit.

        Returns
        -------
        self : object
            The fitted auditor.
        """
        self._forget_fit()
        frozen, X = self._check_settings(params), as_table(X)
        layout = Layout.find(X, self.group_features, self.group_bins)
        check_table(self, X, reset=True)
        for name, value in params.items():
            check_aligned({"X": X, name: value})
        y = training_target(X, y, is_classifier(self), type(self).__name__)
        classes = None
        if is_classifier(self):
            classes = np.asarray(self.estimator.classes_) if frozen else np.unique(y)
        metric = choose_metric(self.metric, classes, self.pos_label)
        groups = layout.groups(X)
        warn_of_odd_attributes(layout.attributes, layout.bins, groups.keys, codes=False)
        keys = sorted(groups.keys, key=key_order)
        seen = () if frozen else (SeenRows.of(X, y),)
        record = FitRecord(
            layout, keys, measurements(groups), classes, frozen, seen, ()
        )

        self._out_of_fold: dict[str, Any] | None = None
        if frozen:
            twins = frozen_twins(
                self.estimator, self.blind_estimator, X, layout, self.blinding
            )
        else:
            twins = self._train(X, y, record, groups, metric, params)
        found = diagnose(twins, X, layout, self.blind_estimator is not None)

        self.blind_estimator_ = twins.blind
        self.personalized_estimator_ = twins.personalized
        self.group_encoding_, self.blinding_ = twins.group_encoding, twins.blinding
        self.groups_ = list(keys)
        if classes is not None:
            self.classes_ = classes
        self._ignoring = found.ignoring
        self._record = replace(record, notes=found.notes)
        return self

    def _check_settings(self, params: Mapping[str, Any]) -> bool:
        """Check what does not depend on the data, and tell if the models are frozen."""
        check_option(self.group_encoding, "group_encoding", ENCODINGS)
        check_option(self.blinding, "blinding", BLINDINGS)
        check_count(self.min_group_size, "min_group_size", 0)
        check_models(self.estimator, self.blind_estimator)
        if callable(self.metric):
            refuse_pos_label(self.pos_label)
        if not isinstance(self.estimator, FrozenEstimator):
            return False
        if self.cv is not None:
            raise ValueError(
                "cv needs to retrain the models, but they are frozen. Leave cv=None, "
                "and pass held-out rows to audit."
            )
        if self.group_encoding not in ("auto", "passthrough"):
            raise ValueError(
                f"group_encoding={self.group_encoding!r} cannot change what a "
                "frozen model reads. Leave it at 'auto'."
            )
        if params:
            raise ValueError(
                f"Frozen models are not trained, so the fit parameters "
                f"{quote(params)} would have no effect. Leave them out."
            )
        return True

    def _route(self, params: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Share the parameters among the personalized model, the blind one and `cv`."""
        separate = self.blind_estimator is not None
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            blind = routed.blind_estimator if separate else routed.estimator
            splitter = {} if self.cv is None else routed.splitter.split
            return [routed.estimator.fit, blind.fit, splitter]
        if self.cv is None or "groups" not in params:
            return [params, params, {}]
        rest = {name: value for name, value in params.items() if name != "groups"}
        models = self.estimator, self.blind_estimator if separate else self.estimator
        own = [params if is_search(model) else rest for model in models]
        return [*own, {"groups": params["groups"]}]

    def _train(
        self,
        X: Any,
        y: Any,
        record: FitRecord,
        groups: Groups,
        metric: Metric,
        params: Mapping[str, Any],
    ) -> Twins:
        """Train both twins on all rows. With `cv`, also keep a tally out of fold."""
        own_params, blind_params, split_params = routed = self._route(params)
        seed = check_random_state(self.random_state).randint(np.iinfo(np.int32).max)
        trainer = make_trainer(
            self.estimator,
            X,
            record.layout,
            groups,
            y=y,
            blind_estimator=self.blind_estimator,
            group_encoding=self.group_encoding,
            blinding=self.blinding,
            params=own_params,
            blind_params=blind_params,
            seed=seed,
        )
        if any(given.get("groups") is not None for given in routed):
            warn(_CLUSTERS)
            trainer = replace(trainer, notes=(_CLUSTERS, *trainer.notes))
        if self.cv is not None:
            folds = split_rows(self.cv, X, y, is_classifier(self), split_params, seed)
            fold_notes = warn_of_unlearned_groups(folds, groups)
        twins = trainer.fit(X, y, n_jobs=self.n_jobs)
        for model in (twins.blind, twins.personalized):
            response_method(model, metric)
        if self.cv is not None:
            ask = partial(respond, metric=metric, classes=record.classes)
            blind, own = predict_out_of_fold(trainer, X, y, folds, ask, self.n_jobs)
            tally = record.tally(y, blind, own, groups, metric, self.pos_label)
            self._out_of_fold = write_tally(
                tally, Provenance("out_of_fold", fold_notes)
            )
            self._out_of_fold_settings = self.metric, self.pos_label
        return twins

    def _wrapped(self) -> Any:
        return self.estimator

    def _fitted_auditor(self) -> Any:
        return self

    def predict(self, X: Any) -> Any:
        """Return the personalized model's predictions for `X`."""
        X = self._check(X)
        return self.personalized_estimator_.predict(X)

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
        """Return the personalized model's own score on `X` and `y`, not the BoP."""
        X = self._check(X)
        check_aligned({"X": X, "y": y, "sample_weight": sample_weight})
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).estimator.score
        view, model = (step for _, step in self.personalized_estimator_.steps)
        return model.score(view.transform(X), y, **params)

    def _evaluate(self, X: Any, y: Any, metric: Any = None) -> Evaluation:
        if X is not None and y is not None:
            return super()._evaluate(X, y, metric)
        check_is_fitted(self)
        if X is not None or y is not None or self._out_of_fold is None:
            raise ValueError(
                "Pass both X and y, from rows that were held out of training. To audit "
                "without them, set cv and fit again."
            )
        if self._out_of_fold_settings != (self.metric, self.pos_label):
            raise ValueError("metric or pos_label changed since fit. Fit again.")
        if self._ignoring:
            warn(self._ignoring)
        tally, provenance = read_tally(self._out_of_fold)
        # A tally from the first release holds the models' caveats already.
        notes = tuple(dict.fromkeys(provenance.notes + self._record.notes))
        return Evaluation(tally, replace(provenance, notes=notes), self.min_group_size)

    def audit(
        self, X: Any = None, y: Any = None, *, epsilon: float = 0.0, alpha: float = 0.05
    ) -> Audit:
        """Tell whether every group gains more than `epsilon`.

        Parameters
        ----------
        X, y : array-like, optional
            Independent rows that played no part in training or model selection. With
            `cv`, leave both out to audit the out-of-fold predictions.
        epsilon : float, default=0.0
            The gain that every group must exceed.
        alpha : float, default=0.05
            The largest allowed chance of each wrong verdict.

        Returns
        -------
        Audit
            The verdict, and the gain of each group.
        """
        return warn_of_hidden_harm(self._evaluate(X, y).audit(epsilon, alpha))

    def bop_score(self, X: Any = None, y: Any = None) -> float:
        """Return the smallest gain of any group; the arguments are as in `audit`."""
        return self._evaluate(X, y).audit().bop

    def threshold_test(
        self, X: Any = None, y: Any = None, *, epsilon: float = 0.0, alpha: float = 0.05
    ) -> ThresholdTestResult:
        """Return the verdict with its p-values; the arguments are as in `audit`."""
        return self.audit(X, y, epsilon=epsilon, alpha=alpha).threshold_test()

    def minimax_bounds(
        self, X: Any = None, y: Any = None, *, separation: float = 0.01
    ) -> MinimaxBounds:
        """Return `Audit.minimax_bounds` for the audit of `X` and `y`."""
        return self._evaluate(X, y).audit().minimax_bounds(separation=separation)

    def get_metadata_routing(self) -> Any:
        """Route metadata to the estimators and the splitter."""
        fit = MethodMapping().add(caller="fit", callee="fit")
        both = MethodMapping().add(caller="fit", callee="fit")
        both.add(caller="score", callee="score")
        router = MetadataRouter(owner=type(self).__name__)
        router.add(estimator=self.estimator, method_mapping=both)
        if self.blind_estimator is not None:
            router.add(blind_estimator=self.blind_estimator, method_mapping=fit)
        if self.cv is not None:
            split = MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=self.cv, method_mapping=split)
        return router
