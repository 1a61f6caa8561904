"""Fit one model to what a view shows of `X`."""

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
from sklearn_bop._twins.inspection import walk
from sklearn_bop._twins.parameters import (
    Params,
    change_validation,
    raw_validation,
    take_row_params,
    with_role,
)
from sklearn_bop._twins.pipelines import drop_held_categories
from sklearn_bop._twins.tables import native_column, spread_rows, take_rows
from sklearn_bop._twins.views import AllColumns, HoldConstant, twin


@dataclass(frozen=True)
class Untrained:
    """A view, a model, and the parameters of the model's `fit`.

    `context` is added to any error in training, since the user never wrote that call.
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
            if note := self.context or _text_hint(table):
                error.add_note(note)
            raise
        return twin(view, model)


def _needs_every_class(model: Any, y: NDArray[Any], rows: Positions) -> bool:
    """Tell whether these rows lack a class, and the model would refuse that."""
    xgboost = any(
        kind.__name__ == "XGBModel" for part in walk(model) for kind in type(part).mro()
    )
    # A decoupled model sees to this itself, group by group.
    if not xgboost or not is_classifier(model) or isinstance(model, Stored):
        return False
    return y.dtype.kind in "iuf" and len(np.unique(y[rows])) <= y.max()


class RenumberedClasses(Stored, ClassifierMixin, BaseEstimator):
    """Fit a classifier, such as XGBoost's, that takes only the labels 0, 1, 2, ..."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Fit a clone. It validates only on rows of the classes that it knows."""
        self.classes_, codes = np.unique(y, return_inverse=True)

        def renumber(rows: Any, labels: Any) -> tuple[Any, Any]:
            known = np.flatnonzero(np.isin(labels, self.classes_))
            return take_rows(rows, known), np.searchsorted(
                self.classes_, np.asarray(labels)[known]
            )

        changed: Params = params
        for name in with_role(self.estimator, params, "validation"):
            changed = change_validation(changed, name, renumber)
        self.estimator_ = clone(self.estimator).fit(X, codes, **changed)
        return self

    def predict(self, X: Any) -> Any:
        """Predict the original labels."""
        return self.classes_[self.estimator_.predict(X)]

    def predict_proba(self, X: Any) -> Any:
        """Return a column for each class in `fit`, even if that was a single one."""
        if len(self.classes_) == 1:
            return np.ones((X.shape[0], 1))
        return self.estimator_.predict_proba(X)


def _text_hint(table: Any) -> str:
    if sparse.issparse(table):
        return ""
    names = column_names(table)
    sample = take_rows(table, spread_rows(table.shape[0], 64))
    text = [
        attribute_name(names and names[i], i)
        for i in range(table.shape[1])
        if any(isinstance(cell, str) for cell in np.asarray(native_column(sample, i)))
    ]
    if not text:
        return ""
    return (
        f"The estimator got text in {quote(text)}. The auditor encodes only "
        "attributes, and only for an estimator whose settings and fit parameters point "
        "at no column. If the text is the cause, encode it in a Pipeline inside the "
        "auditor."
    )
