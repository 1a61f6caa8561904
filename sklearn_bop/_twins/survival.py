"""Train on censored times, and have any model give its risks by a horizon.

A survival model is known by its methods: `predict_cumulative_incidence`, as in
hazardous, or `predict_survival_function`, as in scikit-survival. It learns from the
times, and is then wrapped as a classifier of the event by the horizon. A classifier
learns from the rows whose outcome is known, each with its censoring weight. Either way,
the rest of the package sees a classifier with the classes 0 and 1.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Floats, Positions
from sklearn_bop._data.codes import Codes
from sklearn_bop._pickles import Stored
from sklearn_bop._tally.censoring import Censored
from sklearn_bop._tally.outcome import Outcome
from sklearn_bop._twins.inspection import is_search
from sklearn_bop._twins.parameters import with_role
from sklearn_bop._twins.tables import take_rows
from sklearn_bop._twins.untrained import Untrained
from sklearn_bop._twins.views import twin

_INCIDENCE, _SURVIVAL = "predict_cumulative_incidence", "predict_survival_function"
# A survival function has a value for each training time, so ask for few at once.
_ROWS_AT_ONCE = 1000


def _last_model(model: Any) -> Any:
    """Return the model at the end of any Pipelines, searches and frozen wrappers."""
    if isinstance(model, Pipeline):
        return _last_model(model.steps[-1][1])
    if isinstance(model, FrozenEstimator):
        return _last_model(model.estimator)
    if is_search(model):
        return _last_model(getattr(model, "best_estimator_", model.estimator))
    return model


def is_survival_model(model: Any) -> bool:
    """Tell whether a model predicts the time to an event."""
    last = _last_model(model)
    return hasattr(last, _INCIDENCE) or hasattr(last, _SURVIVAL)


def predicts_classes(model: Any) -> bool:
    """Tell a classifier, or a survival model that will be wrapped as one."""
    return bool(is_classifier(model)) or is_survival_model(model)


def _native_times(model: Any, times: NDArray[Any], outcome: Censored) -> NDArray[Any]:
    """Return the target in the form that a survival model's own library takes."""
    if hasattr(_last_model(model), _INCIDENCE):
        return times
    events = times["event"]
    if ((events != 0) & (events != outcome.event)).any():
        raise ValueError(
            f"y has competing events, but {type(_last_model(model)).__name__} knows "
            "only one kind, and would overstate its risk. Use a model of cumulative "
            "incidence, such as hazardous' SurvivalBoost, or any classifier that takes "
            "weights. If every code but 0 is the event, write 1 for them all."
        )
    return times.astype([("event", np.bool_), ("duration", np.float64)])


class RiskByHorizon(Stored, ClassifierMixin, BaseEstimator):
    """A survival model, as a classifier of whether `event` happens by `horizon`.

    Any other attribute or method is that of the fitted model, `estimator_`.
    """

    def __init__(self, estimator: Any, horizon: float, event: int = 1) -> None:
        self.estimator = estimator
        self.horizon = horizon
        self.event = event

    @classmethod
    def around(cls, fitted: Any, outcome: Censored) -> Self:
        """Wrap a model that is fitted already."""
        wrapper = cls(fitted, outcome.horizon, outcome.event)
        wrapper.estimator_, wrapper.classes_ = fitted, np.array(outcome.classes)
        return wrapper

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Fit a clone to censored times."""
        self.estimator_ = clone(self.estimator).fit(X, self._read_times(y), **params)
        self.classes_ = np.array(Censored.classes)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the chances of no such event by the horizon, and of the event."""
        risks = self._risks(self.estimator_, X).clip(0, 1)
        return np.column_stack([1 - risks, risks])

    def predict(self, X: Any) -> NDArray[Any]:
        """Return 1 where the event is more likely than not."""
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def own_score(self, X: Any, y: Any, **params: Any) -> Any:
        """Return the survival model's own score, such as its concordance."""
        return self.estimator_.score(X, self._read_times(y), **params)

    def _read_times(self, y: Any) -> NDArray[Any]:
        outcome = Censored(self.horizon, event=self.event)
        return _native_times(self.estimator, outcome.read_target(y), outcome)

    def _risks(self, model: Any, X: Any) -> Floats:
        # Neither a Pipeline nor a search hands these methods on.
        if isinstance(model, Pipeline):
            X = model[:-1].transform(X) if len(model) > 1 else X
            return self._risks(model[-1], X)
        if isinstance(model, FrozenEstimator):
            return self._risks(model.estimator, X)
        if is_search(model):
            return self._risks(model.best_estimator_, X)
        if hasattr(model, _INCIDENCE):
            return self._incidence(model, X)
        risks = np.empty(X.shape[0])
        for start in range(0, len(risks), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(risks)))
            curves = model.predict_survival_function(take_rows(X, rows))
            try:
                risks[rows] = [1 - curve(self.horizon) for curve in curves]
            except ValueError as error:
                raise ValueError(
                    f"{type(model).__name__} has no risk by {argument('horizon')} "
                    f"{self.horizon:.12g}: {error}. Choose a horizon within the "
                    "follow-up of its training rows."
                ) from error
        return risks

    def _incidence(self, model: Any, X: Any) -> Floats:
        curves = model.predict_cumulative_incidence(X, times=np.array([self.horizon]))
        events = list(getattr(model, "event_ids_", range(curves.shape[1])))
        if self.event not in events:
            raise ValueError(
                f"{type(model).__name__} was trained on no event {self.event}. Pass "
                f"the code of the event as {argument('pos_label')}."
            )
        return np.asarray(curves[:, events.index(self.event), 0], dtype=np.float64)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "estimator_" not in vars(self):
            raise AttributeError(f"RiskByHorizon has no attribute {name!r}")
        return getattr(self.estimator_, name)


def as_classifier(frozen: Any, outcome: Outcome) -> Any:
    """Under a horizon, return a frozen model as a classifier of the event by then."""
    if frozen is None or not isinstance(outcome, Censored):
        return frozen
    if is_survival_model(frozen):
        return FrozenEstimator(RiskByHorizon.around(frozen.estimator, outcome))
    if np.asarray(frozen.classes_).tolist() != [0, 1]:
        raise ValueError(
            f"With {argument('horizon')}, a frozen classifier must predict 1 for the "
            f"event by that time and 0 otherwise, but its classes are "
            f"{frozen.classes_}. Pass its risks to audit_predictions."
        )
    return frozen


def fit_to_times(
    one: Untrained,
    X: Any,
    times: NDArray[Any],
    rows: Positions | None,
    groups: Codes,
    outcome: Censored,
) -> Any:
    """Do as `Untrained.fit` does, where the target is censored times."""
    rows = np.arange(len(times)) if rows is None else rows
    if is_survival_model(one.model):
        outcome.check_horizon(times["duration"][rows])
        fitted = one.fit(X, _native_times(one.model, times, outcome), rows)
        return twin(fitted[0], RiskByHorizon.around(fitted[-1], outcome))
    names = with_role(one.model, one.params, "weight")
    given = np.asarray(one.params[names[-1]], np.float64)[rows] if names else None
    cases, censored, _ = outcome.fates(times)
    if censored[rows].any():
        weights = np.zeros(len(times))
        weights[rows] = outcome.as_classes(times[rows], groups[rows], given)[1]
        name = names[-1] if names else _weight_parameter(one.model)
        one = replace(one, params={**one.params, name: weights})
    return one.fit(X, cases.astype(np.int64), rows[~censored[rows]])


def _weight_parameter(model: Any) -> str:
    """Name the parameter of `fit` that takes the weights to the classifier."""
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    if is_search(model) or isinstance(model, Stored):
        return _weight_parameter(model.estimator)
    if not has_fit_parameter(model, "sample_weight"):
        raise ValueError(
            f"With {argument('horizon')}, a classifier is trained with censoring "
            f"weights, but {type(model).__name__} takes no sample_weight. Use one that "
            "does, such as LogisticRegression, or a survival model."
        )
    return "sample_weight"
