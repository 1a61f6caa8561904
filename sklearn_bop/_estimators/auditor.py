"""The meta-estimator that trains a model and its blind twin, and audits them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

from sklearn import get_config
from sklearn.metrics import accuracy_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sklearn_bop._audit import Audit, MinimaxBounds, ThresholdTestResult
from sklearn_bop._audit.question import Question
from sklearn_bop._data.columns import check_aligned
from sklearn_bop._estimators.base import Request
from sklearn_bop._estimators.fitting import TwinFitter
from sklearn_bop._twins.export import export_blind


def _model_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(
        getattr(self, "personalized_estimator_", self.estimator), method
    )


class PersonalizationAuditor(TwinFitter):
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
    blind_to : list of str or int, optional
        Hide only these of `group_features` from the blind twin. The groups are still
        those of all the attributes.
    metric : str or callable, optional
        As in `audit_predictions`; by default "accuracy", or "squared_error" for a
        regressor. A function gets the output of `predict`.
    pos_label : label, optional
        The positive class for `threshold` and the two error rates, unless the labels
        are 0/1, -1/1 or boolean.
    threshold : float, optional
        Predict `pos_label` if its probability is at least this, in `predict` and in
        audits of decisions alike. "net_benefit" needs it.
    min_group_size : int, default=0
        Leave groups with fewer audit rows out of the claim.
    cv : int, splitter or iterable, optional
        Also predict out of fold in `fit`, so that `audit` needs no arguments. It must
        test each row exactly once. Such a verdict is approximate.
    n_placebos : int, default=0
        Also train so many personalized models on shuffled attributes, to tell whether
        a result is due to the attributes: see `Audit.placebo`. ``alpha=0.05`` needs 19.
    n_jobs : int, optional
        The number of models to train at once.
    random_state : int or RandomState, optional
        Seeds each nested `random_state` that is None, alike in both twins, and the
        placebos' shuffles.

    Attributes
    ----------
    blind_estimator_, personalized_estimator_ : Pipeline
        The fitted twins. Both take the auditor's `X`; their last step is the model.
        They know nothing of `threshold`.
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

    __metadata_request__fit: ClassVar = {"clusters": True, "audit_weight": True}
    # Only the estimator's own request counts.
    __metadata_request__score: ClassVar = {"sample_weight": False}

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
        threshold: float | None = None,
        min_group_size: int = 0,
        cv: Any = None,
        n_placebos: int = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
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

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The features, attributes included.
        y : array-like of shape (n_samples,)
            The target.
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
        own = {"clusters": clusters, "audit_weight": audit_weight}
        return self._fit(X, y, params | own)

    def predict(self, X: Any) -> Any:
        """Return the personalized model's predictions for `X`, at any `threshold`."""
        X = self._check(X)
        return self._rule().predict(self.personalized_estimator_, X)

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

        With `threshold`, that is the accuracy of `predict`.
        """
        X = self._check(X)
        check_aligned({"X": X, "y": y, "sample_weight": sample_weight})
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).estimator.score
        if self.threshold is not None:
            return accuracy_score(y, self.predict(X), **params)
        view, model = (step for _, step in self.personalized_estimator_.steps)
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

        Returns
        -------
        Audit
            The verdict, and the gain of each group.
        """
        question = Question(
            epsilon=epsilon, alpha=alpha, margin=margin, sequential=sequential
        )
        request = Request(question, metric, sample_weight, clusters, placebos=True)
        return self._evaluate(X, y, request).announce()

    def bop_score(
        self,
        X: Any = None,
        y: Any = None,
        *,
        metric: str | Callable[[Any, Any], Any] | None = None,
        sample_weight: Any = None,
        clusters: Any = None,
    ) -> float:
        """Return the smallest gain of any group; the arguments are as in `audit`."""
        request = Request(Question(), metric, sample_weight, clusters)
        return self._evaluate(X, y, request).audit().bop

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
    ) -> ThresholdTestResult:
        """Return the verdict with its p-values; the arguments are as in `audit`."""
        question = Question(epsilon=epsilon, alpha=alpha, sequential=sequential)
        request = Request(question, metric, sample_weight, clusters)
        return self._evaluate(X, y, request).announce().threshold_test()

    def minimax_bounds(
        self, X: Any = None, y: Any = None, *, separation: float = 0.01
    ) -> MinimaxBounds:
        """Return `Audit.minimax_bounds` for the audit of `X` and `y`."""
        audit = self._evaluate(X, y, Request(Question())).audit()
        return audit.minimax_bounds(separation=separation)

    def export_blind(self) -> Any:
        """Return the blind twin as an estimator for `X` without the hidden attributes.

        Returns
        -------
        estimator
            A fitted copy that predicts as the twin does, at any `threshold`. Where the
            twin only drops the attributes, it is of the class of your own estimator.
        """
        check_is_fitted(self)
        model = export_blind(self.blind_estimator_, self._record.hidden)
        rule = self._rule()
        if self.threshold is None:
            return model
        rule.check(model)
        if len(rule.classes) != 2:
            raise ValueError(
                "A threshold can be exported only with two classes. Call "
                "set_params(threshold=None), and apply it to the exported model's "
                "predict_proba."
            )
        decider = FixedThresholdClassifier(
            model,
            threshold=float(self.threshold),
            pos_label=rule.classes.tolist()[rule.positive()],
            response_method="predict_proba",
        )
        decider.estimator_ = model  # its fit would train a clone
        return decider

    def get_metadata_routing(self) -> Any:
        """Route metadata to the estimators and the splitter."""
        fit = MethodMapping().add(caller="fit", callee="fit")
        both = MethodMapping().add(caller="fit", callee="fit")
        both.add(caller="score", callee="score")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(estimator=self.estimator, method_mapping=both)
        if self.blind_estimator is not None:
            router.add(blind_estimator=self.blind_estimator, method_mapping=fit)
        if self.cv is not None:
            split = MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=self.cv, method_mapping=split)
        return router
