"""Fit one twin: a view of `X`, and a clone of the user's model behind it.

The twin may be fitted to only some rows, those of a fold or of a group. If they lack a
class, XGBoost and LightGBM need the remaining classes to be renumbered.
"""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier

from sklearn_bop._arrays import Positions
from sklearn_bop._data.columns import column_names
from sklearn_bop._data.groups import attribute_name
from sklearn_bop._pickles import Stored
from sklearn_bop._text import quote
from sklearn_bop._twins.inspection import is_estimator, is_from, walk
from sklearn_bop._twins.parameters import (
    Params,
    change_validation,
    raw_validation,
    renumber_validation,
    take_row_params,
)
from sklearn_bop._twins.pipelines import drop_held_categories
from sklearn_bop._twins.tables import native_column, spread_rows, take_rows
from sklearn_bop._twins.views import AllColumns, HoldConstant, twin

# How scikit-learn, LightGBM and XGBoost refuse text.
_REFUSES_TEXT = re.compile("could not convert string|dtypes (for data )?must be int")


@dataclass(frozen=True)
class Untrained:
    """A view, a model, and the parameters of the model's `fit`.

    `context` says which twin this is. It is added to any error in training, which
    would otherwise describe a table that the user has never seen.
    """

    view: Any
    model: Any
    params: Params
    context: str = ""

    def fit(self, X: Any, y: NDArray[Any], rows: Positions | None = None) -> Any:
        """Return a twin that is fitted to `rows`, by default all."""
        params, model, width = self.params, clone(self.model), X.shape[1]
        renumber = rows is not None and _needs_every_class(model, y, rows)
        if rows is not None:
            params = take_row_params(params, len(y), rows)
            X, y = take_rows(X, rows), y[rows]
        view = clone(self.view).fit(X)
        table = view.transform(X)

        def show(rows: Any, labels: Any) -> tuple[Any, Any]:
            return view.transform(rows) if rows.shape[1] == width else rows, labels

        if type(view) is not AllColumns:
            for name in raw_validation(model, params):
                params = change_validation(params, name, show)
        if isinstance(view, HoldConstant):
            held = {i: np.asarray(cell)[0] for i, cell in view.cells_.items()}
            drop_held_categories(model, table, held)
        if renumber:
            model = RenumberedClasses(model)
        try:
            model.fit(table, y, **params)
        except Exception as error:
            if self.context:
                error.add_note(self.context)
            elif names := _text_columns(table):
                _explain_text(error, names)
            raise
        return twin(view, model)


def _needs_every_class(model: Any, y: NDArray[Any], rows: Positions) -> bool:
    """Tell whether these rows lack a class, and the model may fail for that reason."""
    # A decoupled model deals with this itself, group by group.
    if not is_classifier(model) or isinstance(model, Stored):
        return False
    if any(is_from(part, "xgboost") for part in walk(model)):
        return y.dtype.kind in "iuf" and len(np.unique(y[rows])) <= y.max()
    lightgbm = any(is_from(part, "lightgbm") for part in walk(model))
    return lightgbm and len(np.unique(y[rows])) < len(np.unique(y))


def _set_classes(booster: Any, classes: NDArray[Any]) -> None:
    """Adapt the settings that name or count classes to the positions in `classes`."""
    settings = booster.get_params()
    if isinstance(weights := settings.get("class_weight"), dict):
        pairs = enumerate(classes.tolist())
        booster.set_params(class_weight={i: weights.get(c, 1) for i, c in pairs})
    names = "objective", "eval_metric", "metric"
    if re.search("multi|mlogloss|merror", str([settings.get(n) for n in names])):
        # With two classes left, the booster would otherwise turn to a binary loss.
        booster.set_params(num_class=max(len(classes), 2))
        if settings["objective"] in (None, "binary:logistic"):
            xgboost = is_from(booster, "xgboost")
            booster.set_params(objective="multi:softprob" if xgboost else "multiclass")


class RenumberedClasses(Stored, ClassifierMixin, BaseEstimator):
    """Fit XGBoost or LightGBM to rows that lack some of the classes.

    XGBoost takes only the labels 0, 1, 2 and so on. Both refuse a validation set or a
    setting that refers to a class which the training rows lack.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Fit a clone. It validates only on rows of the classes that it knows."""
        self.classes_, codes = np.unique(y, return_inverse=True)
        model = clone(self.estimator)
        for part in walk(model):
            if is_estimator(part) and is_from(part, "xgboost", "lightgbm"):
                _set_classes(part, self.classes_)
        renumbered = renumber_validation(model, params, self.classes_)
        self.estimator_ = model.fit(X, codes, **renumbered)
        return self

    def predict(self, X: Any) -> Any:
        """Predict the original labels."""
        codes = self.estimator_.predict(X)
        # XGBoost answers with a column per class when a multiclass loss has only two.
        return self.classes_[codes.argmax(axis=1) if codes.ndim == 2 else codes]

    def predict_proba(self, X: Any) -> Any:
        """Return a column for each class in `fit`, even if that was a single one."""
        if len(self.classes_) == 1:
            return np.ones((X.shape[0], 1))
        return self.estimator_.predict_proba(X)


def _explain_text(error: Exception, names: list[str]) -> None:
    """Name the columns of text that a failed fit was given, and show the remedy."""
    found = (
        f"The estimator got text in {quote(names, 10)}. The auditor encodes only "
        "attributes, and only for an estimator whose settings and fit parameters point "
        "at no column."
    )
    remedy = (
        "encode it in a Pipeline inside the auditor. For a raw table, skrub makes one: "
        "pass skrub.tabular_pipeline(model) as the estimator."
    )
    if isinstance(error, ValueError) and _REFUSES_TEXT.search(str(error)):
        raise ValueError(f"{found} It cannot read text, so {remedy}") from error
    error.add_note(f"{found} If the text is the cause, {remedy}")


def _text_columns(table: Any) -> list[str]:
    if sparse.issparse(table):
        return []
    names = column_names(table)
    sample = take_rows(table, spread_rows(table.shape[0], 64))
    return [
        attribute_name(names and names[i], i)
        for i in range(table.shape[1])
        if any(isinstance(cell, str) for cell in np.asarray(native_column(sample, i)))
    ]
