"""Twins that are already trained."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sklearn_bop._data.columns import column_names, find_column
from sklearn_bop._estimators.diagnostics import responds_to
from sklearn_bop._estimators.layout import Layout
from sklearn_bop._estimators.nesting import walk
from sklearn_bop._estimators.views import AllColumns, HoldConstant, SelectColumns, twin
from sklearn_bop._text import quote


def is_frozen(auditor: Any) -> bool:
    """Tell whether the auditor's models are trained already; refuse a mixture."""
    models = {
        "estimator": auditor.estimator,
        "blind_estimator": auditor.blind_estimator,
    }
    for argument, model in models.items():
        if any(isinstance(p, FrozenEstimator) and p is not model for p in walk(model)):
            raise ValueError(
                f"{argument} has a FrozenEstimator nested inside it, which cannot be "
                "retrained without the attributes. Freeze each whole model, or nothing."
            )
    frozen = [k for k, model in models.items() if isinstance(model, FrozenEstimator)]
    if len(frozen) == 1:
        raise ValueError(
            f"Only {frozen[0]} is frozen. To audit trained models, wrap both estimator "
            "and blind_estimator in FrozenEstimator; to train them, wrap neither."
        )
    return bool(frozen)


def _check_settings(auditor: Any, params: Mapping[str, Any]) -> None:
    if auditor.cv is not None:
        raise ValueError(
            "cv needs to retrain the models, but they are frozen. Leave cv=None, and "
            "pass held-out rows to audit."
        )
    if auditor.group_encoding not in ("auto", "passthrough"):
        raise ValueError(
            f"group_encoding={auditor.group_encoding!r} cannot change what a frozen "
            "model reads. Leave it at 'auto'."
        )
    if params:
        raise ValueError(
            f"Frozen models are not trained, so the fit parameters {quote(params)} "
            "would have no effect. Leave them out."
        )
    one, other = (
        np.asarray(getattr(model, "classes_", [])).tolist()
        for model in (auditor.estimator, auditor.blind_estimator)
    )
    if one != other:
        raise ValueError(
            f"The frozen models have different classes: {one} and {other}. Pass two "
            "models that were trained on the same labels."
        )


def _named_columns(model: Any, X: Any, argument: str) -> list[int] | None:
    """Find the columns that the model was trained on, if it knows their names."""
    names, wanted = column_names(X), list(getattr(model, "feature_names_in_", []))
    # LightGBM makes names up for an array, and rewrites white space in real ones.
    if wanted == [f"Column_{i}" for i in range(len(wanted))]:
        return None
    if names is None or not all(isinstance(name, str) for name in names):
        raise ValueError(
            f"{argument} was trained on the columns {quote(wanted)}, but X has no "
            "names, so they could be mixed up. Pass X as a data frame."
        )
    if not set(wanted) <= set(names):
        rewritten = [re.sub(r"\s", "_", name) for name in names]
        names = rewritten if set(wanted) <= set(rewritten) else names
    return [find_column(names, str(name), argument, "X") for name in wanted]


def _check_width(model: Any, width: int, argument: str) -> None:
    expected = getattr(model, "n_features_in_", width)
    if expected != width:
        raise ValueError(
            f"The frozen {argument} takes {expected} columns, but would get {width}. "
            "Check blinding, or train both models on data frames so that their columns "
            "can be found by name."
        )


def frozen_twins(
    auditor: Any, X: Any, layout: Layout, params: Mapping[str, Any]
) -> tuple[Any, Any, str]:
    """Return the blind twin, the personalized one, and the kind of blinding."""
    _check_settings(auditor, params)
    model, blind, blinding = (
        auditor.estimator,
        auditor.blind_estimator,
        auditor.blinding,
    )
    own = _named_columns(model, X, "The frozen estimator")
    _check_width(model, X.shape[1] if own is None else len(own), "estimator")
    view = AllColumns() if own is None else SelectColumns(own)
    personalized = twin(view.fit(X), model)

    columns = _named_columns(blind, X, "The frozen blind_estimator")
    if columns is None:
        if blinding == "auto":
            raise ValueError(
                "The frozen blind_estimator's columns cannot be found by name. Pass "
                "blinding='drop' if it takes X without the attributes, or "
                "blinding='constant' if it takes all of X and ignores them."
            )
        columns = layout.others(X) if blinding == "drop" else list(range(X.shape[1]))
        _check_width(blind, len(columns) or 1, "blind_estimator")
    select = SelectColumns(columns).fit(X)
    read = [i for i in layout.positions if i in columns]
    if not read:
        return twin(select, blind), personalized, "drop"
    for position in read:
        name = layout.attributes[layout.positions.index(position)]
        if responds_to(twin(select, blind), X, position):
            raise ValueError(
                "The frozen blind_estimator is not blind: it responds to the "
                f"attribute {name!r}. Train it without the attributes; or are the two "
                "models swapped?"
            )
        if blinding == "drop":
            raise ValueError(
                f"blinding='drop' would remove {name!r}, which the frozen "
                "blind_estimator takes. Use blinding='auto'."
            )
    steps = [("hold", HoldConstant(read).fit(X)), ("select", select)]
    return twin(Pipeline(steps), blind), personalized, "constant"
