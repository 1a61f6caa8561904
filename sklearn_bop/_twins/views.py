"""Views: the transformers that decide what each twin sees of `X`.

A twin is a Pipeline of two steps, a view and a clone of the user's model. Both twins
take the same `X`. The blind twin's view removes the attributes or holds them constant,
and the personalized twin's view may encode them.
"""

from collections.abc import Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from sklearn_bop._data.codes import factorize, to_numbers
from sklearn_bop._data.columns import column_names
from sklearn_bop._data.groups import Groups, group_rows
from sklearn_bop._data.values import Key, key_order
from sklearn_bop._pickles import Stored
from sklearn_bop._twins.tables import (
    Layout,
    as_numbers,
    check_table,
    container,
    is_frame,
    native_column,
    pack_cell,
    read_column,
    replace_columns,
    swap_columns,
    take_columns,
    take_rows,
    unpack_cell,
)


class AllColumns(Stored, BaseEstimator):
    """The view that only checks the columns of `X`, and the base of the other views."""

    _container = ""
    _column_names: list[Any] | None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the columns."""
        X = check_table(self, X, reset=True)
        self._container = container(X)
        self._learn(X)
        return self

    def transform(self, X: Any) -> Any:
        """Return what the model sees."""
        return self._show(check_table(self, X, reset=False))

    def _learn(self, X: Any) -> None:
        pass

    def _show(self, X: Any) -> Any:
        return X

    def _show_grouped(self, X: Any, groups: Groups) -> Any:
        return self._show(X)


class SelectColumns(AllColumns):
    """Keep the columns at `positions`, in that order."""

    def __init__(self, positions: Sequence[int]) -> None:
        self.positions = positions

    def _show(self, X: Any) -> Any:
        if not self.positions:
            return np.zeros((X.shape[0], 1))
        return take_columns(X, self.positions)


class HoldConstant(AllColumns):
    """Hold each column at `positions` at its commonest value in training."""

    # Another column, of finite numbers, from which an export can make the constants.
    _spare: int | None = None

    def __init__(self, positions: Sequence[int]) -> None:
        self.positions = positions

    def _learn(self, X: Any) -> None:
        self.cells_: dict[int, Any] = {}
        for position in self.positions:
            codes, values = factorize(read_column(X, position), "An attribute")
            counts = np.bincount(codes) * [value is not None for value in values]
            tied = np.flatnonzero(counts == counts.max())
            chosen = min(tied, key=lambda i: key_order((values[i],)))
            # Taking a cell of the column itself keeps its type and its categories.
            row = np.array([np.argmax(codes == chosen)])
            self.cells_[position] = take_rows(native_column(X, position), row)
        others = (i for i in range(X.shape[1]) if i not in self.positions)
        self._spare = next((i for i in others if _holds_numbers(X, i)), None)

    def _show(self, X: Any) -> Any:
        first = np.zeros(X.shape[0], dtype=np.intp)
        held = {i: take_rows(cell, first) for i, cell in self.cells_.items()}
        return replace_columns(X, held)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "cells_" in state:
            state["cells_"] = {i: pack_cell(cell) for i, cell in self.cells_.items()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "cells_" in state:
            self.cells_ = {i: unpack_cell(cell) for i, cell in self.cells_.items()}


def _holds_numbers(X: Any, position: int) -> bool:
    """Tell whether a column is numeric and holds no infinity."""
    column = read_column(X, position)
    if isinstance(column, nw.Series):
        numeric = column.dtype.is_numeric()
    else:
        numeric = column.dtype.kind in "iuf"
    return numeric and not np.isinf(as_numbers(X, [position])).any()


class EncodeAttributes(AllColumns):
    """Replace attributes by indicator columns, and fill the gaps in numeric ones.

    Parameters
    ----------
    layout : Layout
        Where the attributes are.
    one_hot : list of tuple of str
        For each tuple of attributes, every combination of their values gets a column.
    fill : list of str
        Numeric attributes whose missing values become the median, with an indicator
        if training had any.
    drop_first : bool
        Leave out each first indicator, for a model that needs full rank.
    """

    def __init__(
        self,
        layout: Layout,
        one_hot: Sequence[tuple[str, ...]],
        fill: Sequence[str],
        drop_first: bool,
    ) -> None:
        self.layout = layout
        self.one_hot = one_hot
        self.fill = fill
        self.drop_first = drop_first

    def _learn(self, X: Any) -> None:
        columns = self.layout.columns(X)
        self.levels_: list[list[Key]] = []
        for names in self.one_hot:
            groups = group_rows({n: columns[n] for n in names}, self.layout.bins)
            self.levels_.append(sorted(groups.keys, key=key_order)[self.drop_first :])
        self.medians_, self.flagged_ = {}, []
        for name in self.fill:
            numbers = to_numbers(columns[name], f"The attribute {name!r}")
            known = numbers[np.isfinite(numbers)]
            self.medians_[name] = float(np.median(known)) if len(known) else 0.0
            if np.isnan(numbers).any():
                self.flagged_.append(name)

    def added_names(self) -> list[str]:
        """Name the appended columns: the flags of gaps, and then the indicators."""
        # The names come from positions, since boosters refuse many characters.
        position = dict(zip(self.layout.attributes, self.layout.positions, strict=True))
        added = [f"x{position[name]}_missing" for name in self.flagged_]
        for names, levels in zip(self.one_hot, self.levels_, strict=True):
            stem = "_".join(f"x{position[name]}" for name in names)
            added += [f"{stem}_{i}" for i in range(len(levels))]
        while set(added).intersection(self._column_names or ()):
            added = [f"{name}_" for name in added]
        return added

    def _show(self, X: Any) -> Any:
        return self._show_grouped(X, None)

    def _show_grouped(self, X: Any, groups: Groups | None) -> Any:
        position = dict(zip(self.layout.attributes, self.layout.positions, strict=True))
        filled = {}
        added: list[NDArray[Any]] = []
        for name in self.fill:
            column = read_column(X, position[name])
            numbers = to_numbers(column, f"The attribute {name!r}")
            missing = np.isnan(numbers)
            if missing.any():
                filled[position[name]] = np.where(missing, self.medians_[name], numbers)
            if name in self.flagged_:
                added.append(missing[:, None].astype(np.uint8))
        for names, levels in zip(self.one_hot, self.levels_, strict=True):
            found = self.layout.only(names).groups(X) if groups is None else groups
            at = [found.attributes.index(name) for name in names]
            index = {key: i for i, key in enumerate(levels)}
            own = [index.get(tuple(key[i] for i in at), -1) for key in found.keys]
            level = np.array(own)[found.codes]
            added.append((np.arange(len(levels))[:, None] == level).T.view(np.uint8))
        if filled:
            X = replace_columns(X, filled)
        removed = [position[name] for names in self.one_hot for name in names]
        if labels := self.added_names():
            return swap_columns(X, removed, labels, np.hstack(added))
        if removed:
            return take_columns(X, [i for i in range(X.shape[1]) if i not in removed])
        return X


class DropConstantColumns(Stored, BaseEstimator):
    """Remove the columns that have one value in training.

    A model without an intercept may rely on a constant column in place of one. For such
    a model, `keep_bias` keeps the first constant column that is not zero.
    """

    # What an export needs to know about the input. Old pickles lack both.
    _container = ""
    _column_names: list[Any] | None = None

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
        self._container, self._column_names = container(X), column_names(X)
        # A model needs some column, even to learn only the mean.
        self.kept_ = np.flatnonzero(keep).tolist() or [0]
        return self

    @property
    def drops_any(self) -> bool:
        """Whether it is fitted, and has found a column to remove."""
        return hasattr(self, "kept_") and len(self.kept_) < self.n_features_in_

    def transform(self, X: Any) -> Any:
        """Remove the constant columns."""
        if len(self.kept_) == X.shape[1]:
            return X
        return take_columns(X.tocsr() if sparse.issparse(X) else X, self.kept_)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Name the columns that are kept."""
        if input_features is None:
            input_features = [f"x{i}" for i in range(self.n_features_in_)]
        return np.asarray(input_features, dtype=object)[self.kept_]


def twin(view: Any, model: Any) -> Any:
    """Join a fitted view and a fitted model."""
    return Pipeline([("view", view), ("model", model)])


def unpack(pipeline: Any, X: Any, groups: Groups) -> tuple[Any, Any]:
    """Return a twin's model and the table that it reads.

    The caller has checked the columns of `X` and found its `groups`. Doing both again
    in each twin would take longer than a linear model takes to predict.
    """
    (_, view), (_, model) = pipeline.steps
    if isinstance(view, AllColumns):
        return model, view._show_grouped(X, groups)
    return pipeline, X
