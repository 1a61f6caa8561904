"""Check the user's models, and take those that are trained already as twins."""

import re
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from sklearn_bop._data.columns import column_names, find_column
from sklearn_bop._text import quote
from sklearn_bop._twins.inspection import is_estimator
from sklearn_bop._twins.pipelines import refuse_frozen_steps
from sklearn_bop._twins.probes import responds_to
from sklearn_bop._twins.survival import predicts_classes
from sklearn_bop._twins.tables import Layout
from sklearn_bop._twins.trainer import Twins
from sklearn_bop._twins.views import AllColumns, HoldConstant, SelectColumns, twin

_UNFITTED = "The frozen {} is a %(name)s that is not fitted. Fit it, then freeze it."


def check_models(estimator: Any, blind_estimator: Any, averaged: bool) -> None:
    """Refuse models that cannot be twins, and a frozen one beside an unfitted one.

    `averaged` says that the blind twin is to be made by averaging `estimator`.
    """
    models = {"estimator": estimator}
    if blind_estimator is not None:
        models["blind_estimator"] = blind_estimator
    for argument, model in models.items():
        inner = model.estimator if isinstance(model, FrozenEstimator) else model
        usable = is_estimator(inner) and hasattr(inner, "__sklearn_tags__")
        if not usable or not (predicts_classes(model) or is_regressor(model)):
            raise TypeError(
                f"{argument} must be a scikit-learn classifier or regressor, or a "
                f"survival model that gives risks, but got {inner!r}. For other "
                "models, such as a native Booster or one of lifelines, pass their "
                "predictions to audit_predictions."
            )
        if get_tags(model).input_tags.pairwise:
            raise ValueError(
                f"{argument} takes a precomputed kernel or distance, which has no "
                "attribute columns. Train both models, and use audit_predictions."
            )
        if isinstance(model, FrozenEstimator):
            check_is_fitted(model.estimator, msg=_UNFITTED.format(argument))
    frozen = [k for k, model in models.items() if isinstance(model, FrozenEstimator)]
    if averaged:
        _check_averaged(estimator, blind_estimator)
    elif frozen and blind_estimator is None:
        raise ValueError(
            "Only estimator is frozen, so there is no blind model to compare it with. "
            "Pass blinding='marginalize' to make one by averaging it over the "
            "attributes, which retrains nothing. If you have trained one without the "
            "attributes, pass it as blind_estimator, in a FrozenEstimator too."
        )
    elif len(frozen) == 1:
        for argument, model in models.items():
            refuse_frozen_steps(model, argument)
        raise ValueError(
            f"Only {frozen[0]} is frozen. To audit trained models, wrap both estimator "
            "and blind_estimator in FrozenEstimator; to train them, wrap neither."
        )
    if len(set(map(predicts_classes, models.values()))) > 1:
        raise ValueError(
            "One of estimator and blind_estimator is a classifier and the other a "
            "regressor. Pass two models of one kind."
        )


def _check_averaged(estimator: Any, blind_estimator: Any) -> None:
    if not isinstance(estimator, FrozenEstimator):
        raise ValueError(
            "blinding='marginalize' averages a model that is trained already. Pass it "
            "as FrozenEstimator(model); or leave blinding at 'auto' to train both "
            "twins."
        )
    if blind_estimator is not None:
        raise ValueError(
            "blinding='marginalize' makes the blind model from estimator, so "
            "blind_estimator would have no effect. Leave one of the two out."
        )
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise ValueError(
            "blinding='marginalize' averages probabilities, but the frozen estimator "
            "has no predict_proba. Fit a CalibratedClassifierCV around it, on rows "
            "that you will not audit, and freeze that."
        )


def _named_columns(model: Any, X: Any, argument: str) -> list[int] | None:
    """Find the columns that the model was trained on, if it knows their names."""
    known = getattr(model, "feature_names_in_", getattr(model, "feature_names_", []))
    names, wanted = column_names(X), list(known)
    # The boosters turn the numbers that label a frame's columns into text.
    labels = [str(name) for name in names or ()]
    # LightGBM and CatBoost make names up for an array. The first rewrites white space.
    if any(
        wanted == [f"{stem}{i}" for i in range(len(wanted))] for stem in ("Column_", "")
    ):
        return None
    if names is None:
        raise ValueError(
            f"{argument} was trained on the columns {quote(wanted)}, but X has no "
            "names, so they could be mixed up. Pass X as a data frame."
        )
    rewritten = [re.sub(r"\s", "_", label) for label in labels]
    labels = rewritten if set(wanted) <= set(rewritten) else labels
    return [find_column(labels, str(name), argument, "X") for name in wanted]


def _check_width(model: Any, width: int, argument: str) -> None:
    # A CatBoost model that was saved and loaded reports 0 features.
    expected = getattr(model, "n_features_in_", 0)
    expected = expected or len(getattr(model, "feature_names_", [])) or width
    if expected != width:
        raise ValueError(
            f"The frozen {argument} takes {expected} columns, but would get {width}. "
            "Check blinding, or train both models on data frames so that their columns "
            "can be found by name."
        )


def frozen_twin(model: Any, X: Any) -> Any:
    """Give the trained, personalized model its own columns of `X`."""
    own = _named_columns(model, X, "The frozen estimator")
    _check_width(model, X.shape[1] if own is None else len(own), "estimator")
    return twin((AllColumns() if own is None else SelectColumns(own)).fit(X), model)


def frozen_twins(
    model: Any, blind: Any, X: Any, layout: Layout, blinding: str
) -> Twins:
    """Give each trained model its own columns of `X`, and check that one is blind.

    `layout` holds the attributes that it must not read.
    """
    one, other = (
        np.asarray(getattr(m, "classes_", [])).tolist() for m in (model, blind)
    )
    if one != other:
        raise ValueError(
            f"The frozen models have different classes: {one} and {other}. Pass two "
            "models that were trained on the same labels."
        )
    personalized = frozen_twin(model, X)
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
        return Twins(twin(select, blind), personalized, layout, "passthrough", "drop")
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
    return Twins(
        twin(Pipeline(steps), blind), personalized, layout, "passthrough", "constant"
    )
