"""Serve the personalized model only to the groups that it is shown to suit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sklearn_bop._arguments import as_list, check_count, check_option
from sklearn_bop._data.codes import to_numbers
from sklearn_bop._data.columns import as_column, check_aligned
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.values import Key, key_order
from sklearn_bop._estimators.auditor import PersonalizationAuditor
from sklearn_bop._estimators.base import Request, TwinEstimator
from sklearn_bop._estimators.disclosure import disclose
from sklearn_bop._estimators.judging import Judge
from sklearn_bop._estimators.seen import SeenRows
from sklearn_bop._results.caveats import list_caveats, too_few_placebos
from sklearn_bop._results.question import Question
from sklearn_bop._text import quote
from sklearn_bop._twins.inspection import accepts_nan
from sklearn_bop._twins.responses import assemble, probabilities
from sklearn_bop._twins.tables import as_table, check_table, take_rows
from sklearn_bop._warnings import warn

_PASSING = {"certified": ("certified",), "not_refuted": ("certified", "inconclusive")}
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
    """Serve the personalized model to the groups that pass an audit.

    Everyone else, groups unseen in `fit` included, is served the blind model. If the
    auditor has placebos, a group passes only with a gain that is beyond theirs.

    Parameters
    ----------
    auditor : PersonalizationAuditor, or a fitted one in a FrozenEstimator
        Around a frozen auditor, `fit` uses its rows only to decide. Around an
        unfitted one it decides out of fold and trains on all rows, and the guarantee
        is approximate.
    rule : {"certified", "not_refuted"}, default="certified"
        "certified" passes the groups shown to gain more than `epsilon`. With a frozen
        auditor and a right-or-wrong metric, the chance that any other group passes
        is at most `alpha`. "not_refuted" also passes inconclusive groups, and gives
        no such protection.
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
        The audit behind the decision.
    personalized_groups_ : list of tuple
        The groups that are served the personalized model.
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
    """

    __metadata_request__fit: ClassVar = {"clusters": True, "audit_weight": True}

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
        return auditor, not (frozen or isinstance(auditor.estimator, FrozenEstimator))

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        clusters: Any = None,
        audit_weight: Any = None,
        **params: Any,
    ) -> Self:
        """Decide which groups are served the personalized model.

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
        check_option(self.rule, "rule", _PASSING)
        question = Question(epsilon=self.epsilon, alpha=self.alpha)
        request = Request(question, placebos=True)
        auditor, trains = self._unwrapped()
        n_placebos = check_count(auditor.n_placebos, "n_placebos", 0)
        for lack in too_few_placebos(n_placebos, question.alpha) if n_placebos else ():
            warn(f"{lack.text} With fewer, every group is served the blind model.")
        X = as_table(X)
        if trains:
            own = {"clusters": clusters, "audit_weight": audit_weight}
            auditor = self._train(auditor, X, y, params, own)
            audit = auditor._evaluate(None, None, request).audit()
            record = auditor._record
        else:
            if audit_weight is None:
                audit_weight = params.pop("sample_weight", None)
            self._refuse_training_arguments(params)
            if auditor is self.auditor:
                auditor = clone(auditor).fit(X, y)
            request = replace(request, sample_weight=audit_weight, clusters=clusters)
            audit, record = auditor._evaluate(X, y, request).audit(), auditor._record
            # The rows that chose the groups would flatter a later audit too.
            deciding = SeenRows.of(X, as_column(y, "y"))
            record = replace(record, seen=(*record.seen, deciding))
        check_table(self, X, reset=True)
        audit = audit.overrule(*as_list(self.overrule or ()))
        table = audit.by_group
        passes = np.isin(table["status"], _PASSING[self.rule])
        if audit.placebo is not None:
            passes &= table["beyond_placebo"] & (table["gain"] > 0)
        caveats = list_caveats(audit._results)
        if blockers := [caveat for caveat in caveats if caveat.severity == "blocker"]:
            passes[:] = False
            warn(
                f"The audit is void ({blockers[0].brief}), so every group is served "
                f"the blind model. {blockers[0].remedy}"
            )
        self.auditor_, self.audit_ = auditor, audit
        passed = compress(table["group"], passes)
        self.personalized_groups_ = sorted(passed, key=key_order)
        if record.classes is not None:
            self.classes_ = auditor.classes_
        self._record = replace(record, groups=list(table["group"]))
        return self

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
        return fresh.fit(X, y, **own, **params)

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

    def _fallback(self, groups: Sequence[Key]) -> frozenset[Key]:
        return frozenset(groups).difference(self.personalized_groups_)

    def _personalized_rows(self, groups: Groups) -> NDArray[np.bool_]:
        fallback = self._fallback(groups.keys)
        return np.array([key not in fallback for key in groups.keys])[groups.codes]

    def _model_for(self, group: Key) -> Any:
        twins, blind = self.auditor_, self._fallback([group])
        return twins.blind_estimator_ if blind else twins.personalized_estimator_

    def _served_answers(
        self, judge: Judge, model: Any, X: Any, groups: Groups, blind: NDArray[Any]
    ) -> NDArray[Any]:
        flags = self._personalized_rows(groups)
        parts = [(np.flatnonzero(~flags), blind[~flags])]
        if len(rows := np.flatnonzero(flags)):
            parts.append((rows, judge.ask(model, take_rows(X, rows))))
        return assemble(parts)

    def _check(self, X: Any) -> Any:
        X = super()._check(X)
        layout, raw = self._record.layout, self._record.measurements
        if raw and not accepts_nan(self.auditor_.estimator):
            columns = layout.columns(X)
            for name in raw:
                assert_all_finite(to_numbers(columns[name], name), input_name=name)
        return X

    def _serve(self, X: Any, ask: Callable[[Any, Any], Any]) -> NDArray[Any]:
        X, twins = self._check(X), self.auditor_
        passes = self._personalized_rows(self._record.layout.groups(X))
        # Each twin gets only its own rows: one may refuse a group that it never saw.
        return assemble(
            (np.flatnonzero(flags), ask(model, take_rows(X, np.flatnonzero(flags))))
            for model, flags in (
                (twins.personalized_estimator_, passes),
                (twins.blind_estimator_, ~passes),
            )
            if flags.any()
        )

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
        """Return "personalized" or "blind" for each row of `X`."""
        X = self._check(X)
        groups = self._record.layout.groups(X)
        return np.where(self._personalized_rows(groups), "personalized", "blind")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on `X` and `y`, or R² in regression."""
        check_aligned({"X": X, "y": y, "sample_weight": sample_weight})
        measure = accuracy_score if hasattr(self, "classes_") else r2_score
        return float(measure(y, self.predict(X), sample_weight=sample_weight))

    def disclosure_table(self) -> dict[str, Any]:
        """Answer, for each group, "does telling us this help you?".

        Returns
        -------
        dict
            The columns `group`, `n`, `gain`, `gain_low`, `gain_high` and `status` of
            `audit_`, with `served` and a plain `answer`. It prints as a table, with
            the audit's metric and caveats.
        """
        check_is_fitted(self)
        return disclose(self.audit_, self.personalized_groups_)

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
