"""Hand the parameters of `fit` to twins that see other columns than the user's model.

Each parameter has a role, such as weights or a validation set. The role decides whether
the attributes' columns may move, and which caveat the audit carries. A validation set
must also be converted, so that it has the columns which its twin is trained on.
"""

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
from sklearn_bop._twins.inspection import is_estimator, names_no_column
from sklearn_bop._twins.tables import (
    as_numbers,
    as_table,
    native_column,
    renumbered,
    replace_columns,
    take_columns,
    take_rows,
)

Params = Mapping[str, Any]
Role = Literal[
    "weight", "harmless", "validation", "columns", "offset", "start", "unknown"
]

# The fit parameters of scikit-learn, LightGBM, XGBoost and CatBoost, by what they do.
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
# Each of these is a list, with one value per row for each validation set.
_PER_VALIDATION_ROW = (
    "base_margin_eval_set",
    "eval_init_score",
    "eval_sample_weight",
    "sample_weight_eval_set",
)


def with_role(model: Any, params: Params, *roles: Role) -> list[str]:
    """List the parameters that are set, and have one of `roles` in `model`."""
    return [
        name for name, value in params.items() if _role(model, name, value) in roles
    ]


def only_weights(model: Any, params: Params) -> dict[str, Any]:
    """Keep only the weights among a model's parameters, for a model in its place."""
    names = with_role(model, params, "weight")
    return {"sample_weight": params[names[-1]]} if names else {}


def _role(model: Any, name: str, value: Any) -> Role | None:
    """Return a parameter's role, or None if its value leaves it without effect."""
    role = _ROLES.get(_meaning(model, name), "unknown")
    idle = role in ("columns", "validation") and names_no_column(value)
    return None if value is None or idle else role


def _meaning(model: Any, name: str) -> str:
    """Return a parameter's own name, without a step's prefix or a routing alias."""
    own = name.rpartition("__")[2]
    if own in _ROLES or not get_config()["enable_metadata_routing"]:
        return own
    return _aliases(get_routing_for_object(model)).get(name, own)


def _aliases(routing: Any) -> dict[Any, str]:
    """Map each alias in metadata routing to the parameter that it stands for."""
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
            "blocker",
            f"Both models were trained onward from {quote(names)}. If that start has "
            "learnt from the attributes or from the audited rows, the comparison is "
            "void.",
            "both models were trained onward from one start",
            "Train each model from a start of its own, and wrap both in "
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
    """Return a parameter's validation sets as pairs (X, y).

    Return None if they come in a form that cannot be read, such as CatBoost's Pool.
    """
    value, (prefix, joint, own) = params[name], name.rpartition("__")
    if own in _LABELS:
        labels = params.get(prefix + joint + _LABELS[own])
        sets = [(value, labels)]
        if isinstance(value, tuple) and isinstance(labels, tuple):
            sets = list(zip(value, labels, strict=False))
    else:
        sets = list(value) if _holds_several(value) else [value]
    return sets if all(map(_is_pair, sets)) else None


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _holds_several(eval_set: Any) -> bool:
    """Tell a sequence of validation sets from a single pair (X, y)."""
    if isinstance(eval_set, tuple):
        # A single pair ends in labels, and a tuple of pairs ends in a table's pair.
        return _is_pair(eval_set[-1]) and not np.isscalar(eval_set[-1][0])
    return isinstance(eval_set, list)


def change_validation(
    params: Params, name: str, change: Callable[[Any, Any], tuple[Any, Any]]
) -> Params:
    """Apply ``change(X, y)`` to each validation set in the parameter `name`."""
    value, (prefix, joint, own) = params[name], name.rpartition("__")
    sets = [change(as_table(X), y) for X, y in _sets(params, name) or []]
    if not sets:
        return params
    if own not in _LABELS:
        return {**params, name: sets if _holds_several(value) else sets[0]}
    X, y = zip(*sets, strict=True) if isinstance(value, tuple) else sets[0]
    labels = {} if y is None else {prefix + joint + _LABELS[own]: y}
    return {**params, name: X, **labels}


def renumber_validation(model: Any, params: Params, classes: NDArray[Any]) -> Params:
    """Replace validation labels by their positions in `classes`.

    Rows of any other class are left out, together with their weights and offsets.
    """

    def known(y: Any) -> Positions:
        return np.flatnonzero(np.isin(y, classes))

    def renumber(X: Any, y: Any) -> tuple[Any, Any]:
        rows = known(y)
        return take_rows(X, rows), np.searchsorted(classes, np.asarray(y)[rows])

    for name in with_role(model, params, "validation"):
        kept = [known(y) for _, y in _sets(params, name) or []]
        step = name.rpartition("__")[0]
        shortened = {
            other: [
                None if one is None else take_rows(one, rows)
                for one, rows in zip(value, kept, strict=False)
            ]
            for other, value in params.items()
            if kept
            and isinstance(value, list | tuple)
            and other.rpartition("__")[0] == step
            and _meaning(model, other) in _PER_VALIDATION_ROW
        }
        params = {**change_validation(params, name, renumber), **shortened}
    return params


def _steps_before(model: Any, name: str) -> list[Any]:
    """List the Pipeline steps that transform `X` but not the parameter `name`."""
    if isinstance(model, Pipeline):
        if name in (model.transform_input or ()):
            return []
        names, (step, _, rest) = [n for n, _ in model.steps], name.partition("__")
        at = names.index(step) if rest and step in names else len(names) - 1
        # A resampler has no transform, and leaves other rows as they are.
        before = [step for _, step in model.steps[:at] if hasattr(step, "transform")]
        return before + _steps_before(model.steps[at][1], rest or name)
    inner = getattr(model, "estimator", getattr(model, "regressor", None))
    return _steps_before(inner, name) if is_estimator(inner) else []


def raw_validation(model: Any, params: Params) -> dict[str, list[tuple[Any, Any]]]:
    """Return the validation sets that no step has transformed, by their parameter."""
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
    """Convert validation sets that the user has transformed, to suit the blind twin.

    A Pipeline hands a validation set straight to its last step, so the user has put it
    through the earlier steps of their own model, `source`. The blind twin is `model`
    behind `view`, and its earlier steps make other columns. Both are run on `X`, to
    find which of the user's columns each of the twin's columns equals.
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
    """Find each varying column of `table` in `source`, or return None if one is not.

    Columns are compared by a few random weighted sums, which is quick for wide tables.
    """
    probes = np.random.default_rng(0).normal(size=(table.shape[0], 4))
    probes -= probes.mean(axis=0)

    def project(X: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return each column's sums, and the size of their rounding error."""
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
    """Give a validation set the columns of the table `like`.

    `origins` says which column of `X` each comes from. The others are constant, and
    are copied from `like`.
    """
    if X.shape[1] != width:
        raise ValueError(
            f"{name!r} has {count(X.shape[1], 'column')}, but the Pipeline hands that "
            f"step {width:,}. Transform it with the Pipeline's earlier steps first."
        )
    filler = renumbered(take_rows(like, np.zeros(X.shape[0], dtype=np.intp)))
    if not sparse.issparse(like):
        columns = {i: native_column(X, origin) for i, origin in origins.items()}
        return replace_columns(filler, columns) if columns else filler, y
    order = [origins.get(i, width + i) for i in range(like.shape[1])]
    both = sparse.hstack([type(like)(X), filler], format=like.format)
    return take_columns(both, order).sorted_indices(), y
