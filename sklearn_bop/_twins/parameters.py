"""Tell what each parameter of `fit` does, and give each twin its own validation set."""

import math
from collections.abc import Callable, Iterator, Mapping, Sized
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from sklearn_bop._arrays import Positions
from sklearn_bop._caveats import Caveat
from sklearn_bop._text import count, quote
from sklearn_bop._twins.inspection import is_estimator
from sklearn_bop._twins.tables import (
    as_numbers,
    as_table,
    native_column,
    replace_columns,
    take_columns,
    take_rows,
)

Params = Mapping[str, Any]
Role = Literal[
    "weight", "harmless", "validation", "columns", "offset", "start", "unknown"
]

# Those of scikit-learn, LightGBM, XGBoost and CatBoost.
_NAMES: dict[Role, str] = {
    "weight": "sample_weight",
    "harmless": """
        callbacks check_input early_stopping_rounds eval_class_weight eval_metric
        eval_names eval_sample_weight eval_y groups log_cerr log_cout logging_level
        metric_period monitor plot plot_file sample_weight_eval_set sample_weight_val
        silent use_best_model verbose verbose_eval y_val
    """,
    "validation": "X_val eval_X eval_set",
    "columns": """
        cat_features categorical_feature embedding_features feature_name
        feature_weights text_features
    """,
    "offset": "base_margin base_margin_eval_set baseline eval_init_score init_score",
    "start": "coef_init init_model intercept_init xgb_model",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_LABELS = {"X_val": "y_val", "eval_X": "eval_y"}


def with_role(model: Any, params: Params, *roles: Role) -> list[str]:
    """List the parameters that are set, and have one of `roles` in `model`."""
    return [
        name
        for name, value in params.items()
        if value is not None and _ROLES.get(_meaning(model, name), "unknown") in roles
    ]


def _meaning(model: Any, name: str) -> str:
    """Return a parameter's own name, without a step's prefix or a routing alias."""
    own = name.rpartition("__")[2]
    if own in _ROLES or not get_config()["enable_metadata_routing"]:
        return own
    return _aliases(get_routing_for_object(model)).get(name, own)


def _aliases(routing: Any) -> dict[Any, str]:
    if isinstance(routing, MetadataRouter):
        return {k: v for _, to in routing for k, v in _aliases(to.router).items()}
    methods = routing.fit, routing.transform, routing.score, routing.split
    return {alias: name for one in methods for name, alias in one.requests.items()}


def parameter_caveats(*fits: tuple[Any, Params]) -> Iterator[Caveat]:
    """Yield the caveats about each model's parameters, and warn of the grave ones."""

    def named(role: Role) -> list[str]:
        return sorted({name for fit in fits for name in with_role(*fit, role)})

    if names := named("offset"):
        yield Caveat(
            "offset",
            "blocker",
            f"The models were trained with an offset, {quote(names)}, that their "
            "predictions lack, so the audit does not compare the models that you would "
            "serve.",
            "the predictions lack their offset",
            "Add the offset to both models' predictions yourself, and use "
            "audit_predictions.",
        ).warn()
    if names := named("start"):
        yield Caveat(
            "warm_start",
            "note",
            f"Both models were trained onward from {quote(names)}. If that start has "
            "learnt from the attributes or from the audited rows, the comparison is "
            "void. Train each model from a start of its own, and wrap both in "
            "FrozenEstimator.",
        ).warn()
    if names := named("unknown"):
        yield Caveat(
            "unknown_parameter",
            "note",
            f"Both models were trained with {quote(names)}, whose effect the auditor "
            "does not know. If that carries the attributes or audited rows, or suits "
            "only one model's columns, the comparison is void.",
        )
    seen = {name for fit in fits for name in raw_validation(*fit)}
    if names := [name for name in named("validation") if name not in seen]:
        yield Caveat(
            "unseen_validation",
            "note",
            f"The validation set {quote(names)} steered training, and its rows cannot "
            "be recognized once they are transformed. If they are among the audited "
            "rows, the verdict has no guarantee.",
        )
    if named("weight"):
        yield Caveat(
            "training_weights",
            "note",
            "Sample weights were used to train the models, but the audit counts every "
            "row once.",
        )


def take_row_params(params: Params, n_rows: int, rows: Positions) -> dict[str, Any]:
    """Select rows of those parameters that have an entry for each training row."""

    def per_row(name: str, value: Any) -> bool:
        own = name.rpartition("__")[2]
        validates = own.endswith("_val") or "eval" in own.split("_")
        if validates or isinstance(value, str | Mapping):
            return False
        if hasattr(value, "shape"):
            return tuple(value.shape[:1]) == (n_rows,)
        return isinstance(value, Sized) and len(value) == n_rows

    return {k: take_rows(v, rows) if per_row(k, v) else v for k, v in params.items()}


def _sets(params: Params, name: str) -> list[tuple[Any, Any]] | None:
    """Return a parameter's validation sets as (X, y), or None if they are opaque."""
    value, (prefix, joint, own) = params[name], name.rpartition("__")
    if own in _LABELS:
        labels = params.get(prefix + joint + _LABELS[own])
        sets = [(value, labels)]
        if isinstance(value, tuple) and isinstance(labels, tuple):
            sets = list(zip(value, labels, strict=False))
    else:
        sets = value if isinstance(value, list) else [value]
    pairs = all(isinstance(one, tuple | list) and len(one) == 2 for one in sets)
    return sets if pairs else None


def change_validation(
    params: Params, name: str, change: Callable[[Any, Any], tuple[Any, Any]]
) -> Params:
    """Apply ``change(X, y)`` to each validation set in the parameter `name`."""
    value, (prefix, joint, own) = params[name], name.rpartition("__")
    sets = [change(as_table(X), y) for X, y in _sets(params, name) or []]
    if not sets:
        return params
    if own not in _LABELS:
        return {**params, name: sets if isinstance(value, list) else sets[0]}
    X, y = zip(*sets, strict=True) if isinstance(value, tuple) else sets[0]
    labels = {} if y is None else {prefix + joint + _LABELS[own]: y}
    return {**params, name: X, **labels}


def _steps_before(model: Any, name: str) -> list[Any]:
    """List the steps that `X` goes through, and the parameter `name` does not."""
    if isinstance(model, Pipeline):
        if name in (model.transform_input or ()):
            return []
        names, (step, _, rest) = [n for n, _ in model.steps], name.partition("__")
        at = names.index(step) if rest and step in names else len(names) - 1
        before = [step for _, step in model.steps[:at] if is_estimator(step)]
        return before + _steps_before(model.steps[at][1], rest or name)
    inner = getattr(model, "estimator", getattr(model, "regressor", None))
    return _steps_before(inner, name) if is_estimator(inner) else []


def raw_validation(model: Any, params: Params) -> dict[str, list[tuple[Any, Any]]]:
    """Return, by parameter, the validation sets that have the columns of `X`."""
    names = with_role(model, params, "validation")
    found = {n: _sets(params, n) for n in names if not _steps_before(model, n)}
    return {name: sets for name, sets in found.items() if sets}


def pointing_params(model: Any, params: Params) -> list[str]:
    """List the parameters that may point at columns, which must then stay in place."""
    opaque = [n for n in with_role(model, params, "validation") if not _sets(params, n)]
    return with_role(model, params, "columns", "start", "unknown") + opaque


def translate_validation(
    params: Params, source: Any, view: Any, model: Any, X: Any, y: NDArray[Any]
) -> Params:
    """Convert the validation sets made for a step of `source` to that of `model`.

    `source` gets `X`, and `model` what `view` shows of it. Each column that reaches
    the step in `model` must be constant, or one of those that reach it in `source`.
    """
    for name in with_role(model, params, "validation"):
        steps = _steps_before(source, name), _steps_before(model, name)
        if not any(steps):
            continue
        theirs = _transformed(steps[0], X, y)
        ours = _transformed(steps[1], clone(view).fit(X).transform(X), y)
        origins = _find_columns(ours, theirs)
        if origins is None or _sets(params, name) is None:
            raise ValueError(
                f"The blind twin needs its own version of {name!r}, which cannot be "
                "made: the Pipeline mixes the attributes into other columns, or the "
                "set is not a pair (X, y). Pass raw rows for the Pipeline to "
                "transform, with its transform_input; or train both models yourself, "
                "and wrap them in FrozenEstimator."
            )
        convert = partial(_convert, name, theirs.shape[1], ours, origins)
        params = change_validation(params, name, convert)
    return params


def _transformed(steps: list[Any], X: Any, y: NDArray[Any]) -> Any:
    for step in steps:
        X = clone(step).fit(X, y).transform(X)
    return as_table(X)


def _find_columns(table: Any, source: Any) -> dict[int, int] | None:
    """Map each varying column of `table` to its equal in `source`, if all have one."""
    probes = np.random.default_rng(0).normal(size=(table.shape[0], 4))
    probes -= probes.mean(axis=0)

    def project(X: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return a few sums that tell columns apart, and each column's rounding."""
        X = X.astype(float) if sparse.issparse(X) else as_numbers(X, range(X.shape[1]))
        cells = X.data if sparse.issparse(X) else X
        np.nan_to_num(cells, copy=False, nan=-math.pi, posinf=math.e, neginf=-math.e)
        return X.T @ probes, 1e-12 * np.asarray(abs(X).sum(axis=0)).ravel()

    (wanted, rounding), (offered, _) = project(table), project(source)
    found, free = {}, np.ones(len(offered), dtype=bool)
    for i in np.flatnonzero(np.abs(wanted).max(axis=1) > rounding).tolist():
        gaps = np.abs(offered - wanted[i]).max(axis=1)
        equal = np.flatnonzero(free & (gaps <= 1e-4 * np.abs(wanted[i]).max()))
        if not len(equal):
            return None
        found[i] = int(equal[gaps[equal].argmin()])
        free[found[i]] = False
    return found


def _convert(
    name: str, width: int, like: Any, origins: dict[int, int], X: Any, y: Any
) -> tuple[Any, Any]:
    """Rearrange `X` as the table `like`, which also supplies the constant columns."""
    if X.shape[1] != width:
        raise ValueError(
            f"{name!r} has {count(X.shape[1], 'column')}, but the Pipeline hands that "
            f"step {width:,}. Transform it with the Pipeline's earlier steps first."
        )
    filler = take_rows(like, np.zeros(X.shape[0], dtype=np.intp))
    if not sparse.issparse(like):
        columns = {i: native_column(X, origin) for i, origin in origins.items()}
        return replace_columns(filler, columns) if columns else filler, y
    order = [origins.get(i, width + i) for i in range(like.shape[1])]
    both = sparse.hstack([type(like)(X), filler], format=like.format)
    return take_columns(both, order).sorted_indices(), y
