"""Ask a fitted twin for what a metric needs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Positions
from sklearn_bop._tally.metrics import Metric


def response_method(model: Any, metric: Metric) -> str:
    """Name the method whose output the metric reads."""
    wanted = metric.methods
    for method in wanted:
        if hasattr(model, method):
            return method
    raise ValueError(
        f"{argument('metric', metric.name)} needs {' or '.join(wanted)}, which the "
        "estimator lacks. Wrap it in CalibratedClassifierCV, or choose another metric."
    )


def probabilities(model: Any, X: Any, classes: NDArray[Any]) -> NDArray[Any]:
    """Return a column for each of `classes`, even those that the model never saw."""
    own = np.asarray(model.predict_proba(X))
    if np.array_equal(model.classes_, classes):
        return own
    out = np.zeros((len(own), len(classes)))
    known = classes.tolist()
    out[:, [known.index(label) for label in np.asarray(model.classes_).tolist()]] = own
    return out


def respond(model: Any, X: Any, metric: Metric, classes: Any) -> NDArray[Any]:
    """Return the model's predictions, probabilities or scores for `classes[-1]`."""
    method = response_method(model, metric)
    if method != "predict_proba":
        output = np.asarray(getattr(model, method)(X))
        if method == "decision_function" and model.classes_[-1] != classes[-1]:
            output = -output
        return output[:, 0] if output.shape[1:] == (1,) else output
    output = probabilities(model, X, classes)
    return output[:, -1] if metric.of_ranks else output


def finest_response(model: Any, X: Any) -> NDArray[Any]:
    """Return the output most sensitive to a change in `X`."""
    methods = "predict_proba", "decision_function", "predict"
    return np.asarray(getattr(model, next(m for m in methods if hasattr(model, m)))(X))


def same_response(one: NDArray[Any], other: NDArray[Any]) -> bool:
    """Compare outputs, allowing for the rounding of threaded sums."""
    if one.shape != other.shape or {one.dtype.kind, other.dtype.kind} != {"f"}:
        return bool(np.array_equal(one, other))
    noise = 16 * max(np.finfo(one.dtype).eps, np.finfo(other.dtype).eps)
    return bool(np.abs(one - other).max() <= noise * np.abs(one).max())


def assemble(parts: Iterable[tuple[Positions, NDArray[Any]]]) -> NDArray[Any]:
    """Put outputs for disjoint sets of rows back in the order of the rows."""
    rows, outputs = zip(*parts, strict=True)
    return np.concatenate(outputs)[np.argsort(np.concatenate(rows))]


class AskedOnce:
    """A model that is asked about one table, and computes its probabilities once."""

    def __init__(self, model: Any) -> None:
        self._model, self._chances = model, None

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)
        return self._predict_proba if name == "predict_proba" else found

    def _predict_proba(self, X: Any) -> Any:
        if self._chances is None:
            self._chances = self._model.predict_proba(X)
        return self._chances
