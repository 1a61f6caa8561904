"""Check an auditor's settings, and turn them into a plan of what to train."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import process_routing

from sklearn_bop import _limits
from sklearn_bop._arguments import check_count, check_option
from sklearn_bop._data.classes import refuse_pos_label
from sklearn_bop._data.clusters import each_way
from sklearn_bop._data.groups import Groups
from sklearn_bop._estimators.folds import fold_caveats, shuffled_if_sorted, split_rows
from sklearn_bop._estimators.judging import Judge, Sample
from sklearn_bop._estimators.record import FitRecord
from sklearn_bop._estimators.seen import remember_clusters
from sklearn_bop._estimators.training import Training
from sklearn_bop._tally.censoring import Censored
from sklearn_bop._text import quote
from sklearn_bop._twins.averaging import Averager
from sklearn_bop._twins.frozen import check_models, frozen_twin
from sklearn_bop._twins.inspection import is_estimator, is_search, seeded_clone
from sklearn_bop._twins.survival import (
    as_classifier,
    is_survival_model,
    predicts_classes,
)
from sklearn_bop._twins.trainer import BLINDINGS, ENCODINGS, Trainer, make_trainer

# The keywords of `fit` that no model gets.
OWN_PARAMS = "audit_weight", "clusters"


def check_settings(auditor: Any, params: Mapping[str, Any]) -> None:
    """Refuse what is wrong whatever the rows are. `params` are those of `fit`."""
    check_option(auditor.group_encoding, "group_encoding", ENCODINGS)
    check_option(auditor.blinding, "blinding", BLINDINGS)
    check_count(auditor.min_group_size, "min_group_size", 0)
    check_count(auditor.n_placebos, "n_placebos", 0, _limits.PLACEBOS)
    averaged = auditor.blinding == "marginalize"
    check_models(auditor.estimator, auditor.blind_estimator, averaged)
    _check_horizon(auditor)
    if callable(auditor.metric) and auditor.horizon is None:
        refuse_pos_label(auditor.pos_label)
    if "audit_weight" in params and auditor.cv is None:
        raise ValueError(
            "audit_weight is for the out-of-fold audit, which needs cv. For held-out "
            "rows, pass their weights to audit as sample_weight."
        )
    if auditor.group_estimator is not None:
        _check_group_estimator(auditor.group_estimator, averaged)
    if isinstance(auditor.estimator, FrozenEstimator):
        _check_frozen(auditor, params, averaged)


def _check_horizon(auditor: Any) -> None:
    """Refuse a survival model without a horizon, and a horizon without a use."""
    survival = any(map(is_survival_model, (auditor.estimator, auditor.blind_estimator)))
    if survival and auditor.horizon is None:
        raise ValueError(
            "A survival model is judged by its risk of the event by some time. Pass "
            "horizon, in the units of the durations."
        )
    if auditor.horizon is not None and not predicts_classes(auditor.estimator):
        raise ValueError(
            "horizon needs a survival model or a classifier, since a regressor gives "
            "no risk. If no time is censored, leave horizon out."
        )
    if survival and auditor.group_encoding == "decoupled":
        raise ValueError(
            "group_encoding='decoupled' cannot take a survival model, which may have "
            "no risk by the horizon in a small group. Use 'intersectional', or a "
            "classifier."
        )


def _check_group_estimator(model: Any, averaged: bool) -> None:
    if not averaged:
        raise ValueError(
            "group_estimator is for blinding='marginalize', and has no effect "
            "otherwise. Set that, or leave group_estimator out."
        )
    if isinstance(model, FrozenEstimator) or not (
        is_estimator(model) and hasattr(model, "predict_proba")
    ):
        raise TypeError(
            "group_estimator must be an unfitted classifier with predict_proba, but "
            f"got {model!r}. Leave it out for the default."
        )


def _check_frozen(auditor: Any, params: Mapping[str, Any], averaged: bool) -> None:
    if auditor.cv is not None and not averaged:
        raise ValueError(
            "cv needs to retrain the models, but they are frozen. Leave cv=None, and "
            "pass held-out rows to audit."
        )
    if auditor.n_placebos:
        raise ValueError(
            "Placebos are trained on shuffled attributes, but these models are "
            "frozen. Leave n_placebos=0, or pass the estimator unfitted and fit the "
            "auditor on its training rows."
        )
    if auditor.group_encoding not in ("auto", "passthrough"):
        raise ValueError(
            f"group_encoding={auditor.group_encoding!r} cannot change what a frozen "
            "model reads. Leave it at 'auto'."
        )
    unused = list(params)
    if averaged:
        known = [*OWN_PARAMS, "sample_weight", *["groups"] * (auditor.cv is not None)]
        default = auditor.group_estimator is None
        unused = [name for name in params if default and name not in known]
    if unused:
        raise ValueError(
            f"Frozen models are not trained, so the fit parameters {quote(unused)} "
            "would have no effect. Leave them out."
        )


def plan_training(
    auditor: Any,
    X: Any,
    y: Any,
    groups: Groups,
    record: FitRecord,
    judge: Judge,
    params: dict[str, Any],
) -> Training:
    """Decide how to train, and on which folds."""
    seed = int(check_random_state(auditor.random_state).randint(np.iinfo(np.int32).max))
    weights, clusters = (params.pop(name, None) for name in OWN_PARAMS)
    own_params, blind_params, split_params = routed = _route(auditor, params)
    if auditor.cv is not None:
        judge.scoring(None).check_sampling(weights is not None or clusters is not None)
    # An estimator may have groups of its own, such as groups of columns.
    found = (given.get("groups") for given in reversed(routed))
    per_row = (one for one in found if np.shape(one)[:1] == (len(y),))
    units = next(per_row, None) if clusters is None else clusters
    try:
        sample = Sample.read(X, y, groups, weights, units)
    except (TypeError, ValueError) as error:
        if "sample_weight" in str(error):
            error.add_note("Here sample_weight stands for fit's audit_weight.")
        raise

    trainer: Trainer | Averager
    outcome = judge.decider.outcome
    if auditor.blinding == "marginalize":
        model = frozen_twin(as_classifier(auditor.estimator, outcome), X)
        learner = seeded_clone(auditor.group_estimator, seed)
        finest = None if sample.clusters is None else each_way(sample.clusters)[-1]
        trainer = Averager(X, y, model, learner, blind_params, finest)
    else:
        trainer = make_trainer(
            auditor.estimator,
            X,
            record.layout,
            groups,
            y=y,
            hidden=record.hidden,
            blind_estimator=auditor.blind_estimator,
            group_encoding=auditor.group_encoding,
            blinding=auditor.blinding,
            params=own_params,
            blind_params=blind_params,
            seed=seed,
            outcome=outcome,
        )
    ids = None if units is None else remember_clusters(units)
    training = Training(
        trainer, sample, seed, auditor.n_jobs, ids, verbose=bool(auditor.verbose)
    )
    if auditor.cv is None:
        return training
    whole = None if clusters is None else sample.clusters
    classifier = record.classes is not None
    # A splitter sees whether each row is known to have had the event by the horizon.
    labels = outcome.fates(y)[0].astype(int) if isinstance(outcome, Censored) else y
    folds = split_rows(auditor.cv, X, labels, classifier, split_params, seed, whole)
    if isinstance(auditor.cv, Integral) and whole is None:
        folds = shuffled_if_sorted(folds, groups, labels, classifier, seed)
    caveats = tuple(fold_caveats(folds, groups, sample.clusters))
    return replace(training, folds=folds, fold_caveats=caveats)


def _route(auditor: Any, params: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Share the parameters among the personalized model, the blind one and `cv`."""
    separate, averaged = auditor.blind_estimator, auditor.blinding == "marginalize"
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(auditor, "fit", **params)
        splitter = {} if auditor.cv is None else routed.splitter.split
        if averaged:
            return [{}, routed.group_estimator.fit, splitter]
        blind = routed.estimator if separate is None else routed.blind_estimator
        return [routed.estimator.fit, blind.fit, splitter]
    if auditor.cv is None or "groups" not in params:
        return [params, params, {}]
    rest = {name: value for name, value in params.items() if name != "groups"}
    blind = auditor.estimator if separate is None else separate
    models = auditor.estimator, auditor.group_estimator if averaged else blind
    own = [params if is_search(model) else rest for model in models]
    return [*own, {"groups": params["groups"]}]
