"""The work of `PersonalizationAuditor.fit`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from sklearn_bop._arguments import check_count
from sklearn_bop._data.classes import refuse_pos_label
from sklearn_bop._data.groups import Groups
from sklearn_bop._estimators import folds as folding
from sklearn_bop._estimators.layout import Layout
from sklearn_bop._estimators.nesting import is_estimator, seeded_clone
from sklearn_bop._estimators.plainness import is_weight
from sklearn_bop._estimators.responses import assemble, response_method
from sklearn_bop._estimators.twins import plan_twins
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._text import quote
from sklearn_bop._warnings import warn

_OPTIONS = {
    "group_encoding": ("auto", "passthrough", "onehot", "intersectional", "decoupled"),
    "blinding": ("auto", "drop", "constant"),
}
_WEIGHTS = (
    "Sample weights were used to train the models, but the audit counts every row once."
)
_UNFITTED = "The frozen {} is a %(name)s that is not fitted. Fit it, then freeze it."
_CLUSTERS = (
    "fit was given groups=, which suggests several rows per person or unit. "
    "The guarantee needs independent rows, and grouped folds do not restore it: audit "
    "one row per unit."
)


def check_option(argument: str, value: Any, options: tuple[str, ...]) -> None:
    """Refuse a value that is not one of `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{argument} must be one of {quote(options)}, not {value!r}.")


def check_settings(auditor: Any) -> None:
    """Check the arguments that do not depend on the data."""
    for argument, options in _OPTIONS.items():
        check_option(argument, getattr(auditor, argument), options)
    check_count(auditor.min_group_size, "min_group_size", 0)
    models = {"estimator": auditor.estimator}
    if auditor.blind_estimator is not None:
        models["blind_estimator"] = auditor.blind_estimator
    for argument, model in models.items():
        usable = is_estimator(model) and hasattr(model, "__sklearn_tags__")
        if not usable or not (is_classifier(model) or is_regressor(model)):
            raise TypeError(
                f"{argument} must be a scikit-learn classifier or regressor, but got "
                f"{model!r}. For other models, use audit_predictions."
            )
        if get_tags(model).input_tags.pairwise:
            raise ValueError(
                f"{argument} takes a precomputed kernel or distance, which has no "
                "attribute columns. Train both models, and use audit_predictions."
            )
        if isinstance(model, FrozenEstimator):
            check_is_fitted(model.estimator, msg=_UNFITTED.format(argument))
    if callable(auditor.metric):
        refuse_pos_label(auditor.pos_label)
    if len(set(map(is_classifier, models.values()))) > 1:
        raise ValueError(
            "One of estimator and blind_estimator is a classifier and the other a "
            "regressor. Pass two models of one kind."
        )


def _route(auditor: Any, params: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Share the parameters among the personalized model, the blind one and `cv`."""
    separate = auditor.blind_estimator is not None
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(auditor, "fit", **params)
        blind = routed.blind_estimator if separate else routed.estimator
        splitter = {} if auditor.cv is None else routed.splitter.split
        return [routed.estimator.fit, blind.fit, splitter]
    if auditor.cv is None or "groups" not in params:
        return [params, params, {}]
    rest = {name: value for name, value in params.items() if name != "groups"}
    models = (
        auditor.estimator,
        auditor.blind_estimator if separate else auditor.estimator,
    )
    searches = [hasattr(m, "refit") and hasattr(m, "error_score") for m in models]
    return [*(params if s else rest for s in searches), {"groups": params["groups"]}]


@dataclass(frozen=True)
class Fitted:
    """Both twins, and their responses out of fold if `cv` asked for them."""

    blind: Any
    personalized: Any
    group_encoding: str
    blinding: str
    notes: tuple[str, ...] = ()
    out_of_fold: tuple[NDArray[Any], NDArray[Any]] | None = None
    fold_notes: tuple[str, ...] = ()


def train(
    auditor: Any,
    X: Any,
    y: NDArray[Any],
    layout: Layout,
    groups: Groups,
    metric: Metric,
    classes: Any,
    params: Mapping[str, Any],
) -> Fitted:
    """Train both twins on all rows, and on each fold."""
    own, blind_params, split_params = _route(auditor, params)
    seed = check_random_state(auditor.random_state).randint(np.iinfo(np.int32).max)
    twins = plan_twins(auditor, X, layout, groups, own, blind_params, seed)
    folds: list[folding.Fold] = []
    fold_notes: list[str] = []
    if auditor.cv is not None:
        cv = auditor.cv
        cv = seeded_clone(cv, seed) if hasattr(cv, "get_n_splits") else cv
        folds = folding.split(cv, X, y, classes is not None, split_params)
        fold_notes += filter(None, [folding.unlearned_groups(folds, groups)])
    clusters = [_CLUSTERS] * any(
        given.get("groups") is not None for given in (own, blind_params, split_params)
    )
    for note in clusters + fold_notes:
        warn(note)
    # The personalized model goes first, so that a fault in the data shows there.
    personalized, blind, *responses = Parallel(n_jobs=auditor.n_jobs)(
        [
            delayed(twins.fit_personalized)(X, y, twins.personalized),
            delayed(twins.blind.fit)(X, y),
            *(
                delayed(folding.predict_fold)(twins, X, y, fold, metric, classes)
                for fold in folds
            ),
        ]
    )
    blind, personalized = twins.join(X, blind, personalized)
    for model in (blind, personalized):
        response_method(model, metric)
    out_of_fold = None
    if folds:
        tests = [test for _, test in folds]
        one, other = zip(*responses, strict=True)
        out_of_fold = (
            assemble(zip(tests, one, strict=True)),
            assemble(zip(tests, other, strict=True)),
        )
    given = [*own.items(), *blind_params.items()]
    weighted = any(is_weight(name, value, len(y)) for name, value in given)
    return Fitted(
        blind,
        personalized,
        twins.group_encoding,
        twins.blinding,
        (*clusters, *twins.notes) + (_WEIGHTS,) * weighted,
        out_of_fold,
        tuple(fold_notes),
    )
