"""Keep the columns that blinding made constant away from a Pipeline's model.

A constant column changes an unscaled SVC's kernel width and makes QDA's covariance
singular. Either would weaken the blind twin, and so flatter the personalized one.
"""

from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from sklearn_bop._estimators.nesting import GRIDS, is_estimator, walk
from sklearn_bop._estimators.plainness import (
    aware_grid_keys,
    is_composite,
    is_plain,
    is_tree_model,
)
from sklearn_bop._estimators.tables import is_frame, read_column, take_columns
from sklearn_bop._tally.encoding import factorize

_STEP = "drop_constant_columns"


class DropConstantColumns(BaseEstimator):
    """Remove the columns that have one value in training.

    With `keep_bias`, one that is not zero stays, for a model without an intercept.
    """

    def __init__(self, keep_bias: bool = False) -> None:
        self.keep_bias = keep_bias

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the constant columns."""
        X = X.tocsr() if sparse.issparse(X) else X
        if sparse.issparse(X):
            low, high = (m.toarray().ravel() for m in (X.min(axis=0), X.max(axis=0)))
            constant, nonzero = low == high, high != 0
        elif is_frame(X) or X.dtype.kind == "O":
            found = [factorize(read_column(X, i), "X")[1] for i in range(X.shape[1])]
            constant = np.array([len(values) == 1 for values in found])
            nonzero = np.array([bool(values[0]) for values in found])
        else:
            constant, nonzero = (X[0] == X).all(axis=0), X[0] != 0
        keep = ~constant
        if self.keep_bias:
            keep[np.flatnonzero(constant & nonzero)[:1]] = True
        # A model needs some column, even to learn only the mean.
        self.kept_ = np.flatnonzero(keep).tolist() or [0]
        return self

    def transform(self, X: Any) -> Any:
        """Remove them."""
        if len(self.kept_) == X.shape[1]:
            return X
        return take_columns(X.tocsr() if sparse.issparse(X) else X, self.kept_)


def _under(keys: Collection[str], name: str) -> list[str]:
    return [
        key.removeprefix(f"{name}__") for key in keys if key.startswith(f"{name}__")
    ]


def shield(estimator: Any, aware: Collection[str] = ()) -> bool:
    """Add the step, in place, to each Pipeline that ends in plain steps.

    `aware` lists the parameters through which a search or `fit` points at columns.
    Return whether the model is then known to be unaffected by constant columns.
    """
    if not is_composite(estimator):
        return is_tree_model(estimator)
    if isinstance(estimator, Pipeline):
        return _shield_pipeline(estimator, aware)
    params = estimator.get_params(deep=False)
    grids = [params[name] for name in GRIDS if name in params]
    searched = [key for grid in grids for key in aware_grid_keys(grid)]
    parts = [(k, v) for k, v in params.items() if k in ("estimator", "regressor")]
    safe = [
        shield(part, [*_under(aware, name), *searched, *(k for k in aware if k == "*")])
        for name, part in [*parts, *params.get("estimators", [])]
        if is_estimator(part)
    ]
    for grid in grids:
        for options in [grid] if isinstance(grid, Mapping) else grid:
            for key, values in options.items():
                for value in values if isinstance(values, list | tuple) else ():
                    if isinstance(value, Pipeline) and not is_plain(value):
                        shield(value, _under(searched, key))
    return all(safe)


def _shield_pipeline(pipeline: Any, aware: Collection[str]) -> bool:
    steps = list(pipeline.steps)
    if "steps" in aware or _STEP in dict(steps):
        return _STEP in dict(steps)

    def plain(name: str, step: Any) -> bool:
        touched = "*" in aware or name in aware or _under(aware, name)
        return not touched and is_plain(step)

    start = len(steps)
    while start and plain(*steps[start - 1]):
        start -= 1
    if start == len(steps):
        name, last = steps[-1]
        nested = [*_under(aware, name), *(key for key in aware if key == "*")]
        return is_estimator(last) and shield(last, nested) and name not in aware
    # As early as is safe, so that a PCA or a Normalizer does not meet them either.
    no_intercept = any(getattr(p, "fit_intercept", True) is False for p in walk(steps))
    steps.insert(start, (_STEP, DropConstantColumns(no_intercept)))
    pipeline.steps = steps
    return True
