"""Train one twin."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone

from sklearn_bop._data.columns import column_names
from sklearn_bop._data.groups import attribute_name
from sklearn_bop._estimators.tables import (
    Rows,
    native_column,
    spread_rows,
    take_row_params,
    take_rows,
)
from sklearn_bop._estimators.views import (
    twin,
)
from sklearn_bop._text import quote


@dataclass(frozen=True)
class Recipe:
    """An unfitted view and model, and the parameters of the model's `fit`.

    `context` is added to any error in training, since the user never wrote that call.
    """

    view: Any
    model: Any
    params: Mapping[str, Any]
    context: str = ""

    def on_rows(self, n_rows: int, rows: Rows) -> "Recipe":
        """Narrow the parameters to some of the rows."""
        return replace(self, params=take_row_params(self.params, n_rows, rows))

    def fit(self, X: Any, y: NDArray[Any]) -> Any:
        """Return a fitted twin."""
        view, model = clone(self.view).fit(X), clone(self.model)
        table = view.transform(X)
        try:
            model.fit(table, y, **self.params)
        except Exception as error:
            if note := self.context or _text_hint(table):
                error.add_note(note)
            raise
        return twin(view, model)


def _text_hint(table: Any) -> str:
    if sparse.issparse(table):
        return ""
    names, sample = (
        column_names(table),
        take_rows(table, spread_rows(table.shape[0], 64)),
    )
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
