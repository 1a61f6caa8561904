"""One model per group."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sklearn_bop._data.groups import Groups
from sklearn_bop._data.values import Key
from sklearn_bop._estimators.layout import Layout
from sklearn_bop._estimators.responses import assemble, probabilities
from sklearn_bop._estimators.tables import Rows, take_rows


def rows_by_group(groups: Groups) -> Iterator[tuple[Key, Rows]]:
    """Yield each group with the positions of its rows."""
    ends = np.cumsum(np.bincount(groups.codes))[:-1]
    rows = np.split(np.argsort(groups.codes, kind="stable"), ends)
    return zip(groups.keys, rows, strict=True)


def _all_have(method: str) -> Callable[[Any], bool]:
    def check(self: Any) -> bool:
        models = [self.fallback, *self.models.values()]
        if not all(hasattr(model, method) for model in models):
            return False
        # Scores for different sets of classes do not fit in one table.
        return method == "predict_proba" or all(
            np.array_equal(model.classes_, self.classes_) for model in models
        )

    return check


class DecoupledModels(BaseEstimator):
    """Send each row to its group's fitted model, or else to `fallback`."""

    def __init__(self, layout: Layout, models: dict[Key, Any], fallback: Any) -> None:
        self.layout = layout
        self.models = models
        self.fallback = fallback

    def fit(self, X: Any, y: Any) -> None:
        """Refuse: the auditor trains these models."""
        raise TypeError("Decoupled models are fitted by their PersonalizationAuditor.")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.fallback[-1])

    @property
    def classes_(self) -> Any:
        """The classes of all the training rows."""
        return self.fallback.classes_

    def _ask(self, X: Any, ask: Callable[[Any, Any], Any]) -> NDArray[Any]:
        parts, unserved = [], []
        for key, rows in rows_by_group(self.layout.groups(X)):
            if key in self.models:
                try:
                    parts.append((rows, ask(self.models[key], take_rows(X, rows))))
                except ValueError as error:
                    error.add_note(
                        f"This is the decoupled model of the group {key!r}. If it had "
                        "too few rows, use coarser groups or another group_encoding."
                    )
                    raise
            else:
                unserved.append(rows)
        if unserved:
            rows = np.concatenate(unserved)
            parts.append((rows, ask(self.fallback, take_rows(X, rows))))
        return assemble(parts)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict with each row's own model."""
        return self._ask(X, lambda model, part: model.predict(part))

    @available_if(_all_have("predict_proba"))
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return probabilities; a class that a group never had gets 0."""
        return self._ask(X, lambda m, part: probabilities(m, part, self.classes_))

    @available_if(_all_have("decision_function"))
    def decision_function(self, X: Any) -> NDArray[Any]:
        """Return each row's score from its own model."""
        return self._ask(X, lambda model, part: model.decision_function(part))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, or R² in regression."""
        measure = accuracy_score if hasattr(self, "classes_") else r2_score
        return float(measure(y, self.predict(X), sample_weight=sample_weight))
