"""A Pipeline step that removes constant columns."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from sklearn_bop._data.codes import factorize
from sklearn_bop._estimators.tables import is_frame, read_column, take_columns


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
        self.n_features_in_ = X.shape[1]
        # A model needs some column, even to learn only the mean.
        self.kept_ = np.flatnonzero(keep).tolist() or [0]
        return self

    def transform(self, X: Any) -> Any:
        """Remove them."""
        if len(self.kept_) == X.shape[1]:
            return X
        return take_columns(X.tocsr() if sparse.issparse(X) else X, self.kept_)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the columns that are kept."""
        if input_features is None:
            input_features = [f"x{i}" for i in range(self.n_features_in_)]
        return np.asarray(input_features, dtype=object)[self.kept_]
