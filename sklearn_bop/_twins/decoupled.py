"""The personalized twin of ``group_encoding="decoupled"``: one model for each group."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sklearn_bop._arrays import Positions
from sklearn_bop._data.values import Key
from sklearn_bop._pickles import State, Stored
from sklearn_bop._text import count
from sklearn_bop._twins.responses import assemble, probabilities
from sklearn_bop._twins.tables import Layout, take_rows
from sklearn_bop._twins.untrained import Untrained


def _all_have(method: str) -> Callable[[Any], bool]:
    """Return a check, for `available_if`, that every group's model has `method`."""

    def check(self: Any) -> bool:
        if not hasattr(self, "models_"):
            return hasattr(self.estimator, method)
        models = [self.fallback_, *self.models_]
        if not all(hasattr(model, method) for model in models):
            return False
        # A missing class has the probability 0, but it has no decision score.
        return method == "predict_proba" or all(
            np.array_equal(model.classes_, self.classes_) for model in models
        )

    return check


class DecoupledModel(Stored, BaseEstimator):
    """Fit a clone of `estimator` to each group's rows, as `view` shows them.

    The model `fallback` serves any group that training did not see, or saw with only
    one class. By default it is a clone of `estimator` that is fitted to all the rows.
    To pass one that is fitted already, wrap it in FrozenEstimator.
    """

    def __init__(
        self, estimator: Any, view: Any, layout: Layout, fallback: Any = None
    ) -> None:
        self.estimator = estimator
        self.view = view
        self.layout = layout
        self.fallback = fallback

    @staticmethod
    def _upgrade(state: State) -> None:
        if "models" in state:  # the first release kept a dict of whole twins
            models, fallback = state.pop("models"), state["fallback"]
            state.update(view=fallback[0], estimator=fallback[-1], fallback_=fallback)
            state.update(groups_=list(models), models_=list(models.values()))

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Fit each group's model, with its rows of `params`, and the fallback."""
        y, groups, models = np.asarray(y), [], []
        untrained = Untrained(self.view, self.estimator, params)
        if self.fallback is None:
            self.fallback_ = untrained.fit(X, y, np.arange(len(y)))
        else:
            self.fallback_ = clone(self.fallback).fit(X, y)
        for key, rows in self._rows_by_group(X):
            if is_classifier(self.estimator) and len(np.unique(y[rows])) < 2:
                continue
            try:
                models.append(untrained.fit(X, y, rows))
            except ValueError as error:
                raise ValueError(
                    f"group_encoding='decoupled' could not fit the group {key!r} on "
                    f"its {count(len(rows), 'row')}. Use coarser groups, or another "
                    f"encoding. The estimator said: {error}"
                ) from error
            groups.append(key)
        self.groups_, self.models_ = groups, models
        return self

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    @property
    def classes_(self) -> Any:
        """The classes of all the training rows."""
        return self.fallback_.classes_

    def _rows_by_group(self, X: Any) -> Iterator[tuple[Key, Positions]]:
        groups = self.layout.groups(X)
        ends = np.cumsum(np.bincount(groups.codes))[:-1]
        rows = np.split(np.argsort(groups.codes, kind="stable"), ends)
        return zip(groups.keys, rows, strict=True)

    def _ask(self, X: Any, ask: Callable[[Any, Any], Any]) -> NDArray[Any]:
        """Call ``ask(model, rows)`` for each group, and keep the order of the rows."""
        models = dict(zip(self.groups_, self.models_, strict=True))
        parts, unserved = [], []
        for key, rows in self._rows_by_group(X):
            if key in models:
                try:
                    parts.append((rows, ask(models[key], take_rows(X, rows))))
                except ValueError as error:
                    error.add_note(
                        f"This is the decoupled model of the group {key!r}. If it had "
                        "too few rows, use coarser groups or another group_encoding."
                    )
                    raise
            else:
                unserved.append(rows)
        if unserved:
            rows = np.sort(np.concatenate(unserved))
            parts.append((rows, ask(self.fallback_, take_rows(X, rows))))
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
