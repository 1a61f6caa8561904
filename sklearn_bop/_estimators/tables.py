"""Take and rebuild parts of `X`, keeping its container and never changing it."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from sklearn_bop._data.columns import (
    Column,
    check_has_rows,
    column_names,
    frame_column,
    is_lazy,
)

Rows = NDArray[np.intp]


def is_frame(X: Any) -> bool:
    """Tell a data frame from an array or a sparse matrix."""
    return not (isinstance(X, np.ndarray) or sparse.issparse(X))


def as_table(X: Any) -> Any:
    """Leave a frame as it is; make anything else a 2-D array or sparse matrix."""
    if isinstance(X, list | tuple):
        array = np.asarray(X)
        # NumPy would turn the numbers beside a text attribute into text.
        X = np.array(X, dtype=object) if array.dtype.kind in "US" else array
    elif is_frame(X):
        if is_lazy(X):
            raise TypeError(
                "X is a lazy frame, but models need rows in memory. Collect it, or "
                "audit stored predictions with audit_predictions(..., data=frame)."
            )
        if column_names(X) is not None:
            check_has_rows(X.shape[0])
            return X
    return check_array(
        X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False
    )


def spread_rows(n_rows: int, count: int) -> Rows:
    """Pick up to `count` rows from all over the table, the same ones every time."""
    if n_rows <= count:
        return np.arange(n_rows)
    # Not a fixed stride, which could fall in step with a pattern in the rows.
    return np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False))


def take_rows(X: Any, rows: Rows) -> Any:
    """Select rows of a table or a vector by position."""
    if isinstance(X, list | tuple):
        return [X[i] for i in rows]
    if not is_frame(X):
        return X[rows]
    wrapped = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[rows].to_native()
    return np.asarray(X)[rows]


def take_row_params(
    params: Mapping[str, Any], n_rows: int, rows: Rows
) -> dict[str, Any]:
    """Select rows of those fit parameters that have an entry per row."""

    def per_row(name: str, value: Any) -> bool:
        if name.endswith("_val") or isinstance(value, str | Mapping):
            return False
        if hasattr(value, "shape"):
            return tuple(value.shape[:1]) == (n_rows,)
        return isinstance(value, Sized) and len(value) == n_rows

    return {k: take_rows(v, rows) if per_row(k, v) else v for k, v in params.items()}


def take_columns(X: Any, positions: Sequence[int]) -> Any:
    """Select columns by position."""
    if is_frame(X):
        return nw.from_native(X, eager_only=True)[:, list(positions)].to_native()
    return X[:, list(positions)]


def native_column(X: Any, position: int) -> Any:
    """Return a column as the frame's own Series, or as a dense vector."""
    if is_frame(X):
        return frame_column(X, position)
    return X[:, [position]].toarray().ravel() if sparse.issparse(X) else X[:, position]


def read_column(X: Any, position: int) -> Column:
    """Return a column in the form that a tally reads."""
    column = native_column(X, position)
    return nw.from_native(column, series_only=True) if is_frame(X) else column  # type: ignore[no-any-return]


def _series(frame: "nw.DataFrame[Any]", values: Any, name: Any) -> Any:
    if not isinstance(values, np.ndarray):
        series = nw.from_native(values, series_only=True)
        if series.implementation == frame.implementation:
            return series.alias(name)
        values = series.to_numpy()
    cells = values.tolist() if values.dtype.kind == "O" else values
    return nw.new_series(name, cells, backend=frame.implementation)


def _vector(values: Any) -> NDArray[Any]:
    return values if isinstance(values, np.ndarray) else np.asarray(values)


def _beside(X: Any, block: NDArray[Any]) -> Any:
    if sparse.issparse(X):
        return sparse.hstack([X, type(X)(block)], format=X.format)
    text = {X.dtype.kind, block.dtype.kind} & set("US")
    return np.hstack([X, block], dtype=object if text else None)


def replace_columns(X: Any, columns: Mapping[int, Any]) -> Any:
    """Return a table with other values in some columns."""
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        new = [_series(frame, v, frame.columns[i]) for i, v in columns.items()]
        return frame.with_columns(*new).to_native()
    vectors = [_vector(values) for values in columns.values()]
    if sparse.issparse(X):
        order = np.arange(X.shape[1])
        order[list(columns)] = X.shape[1] + np.arange(len(columns))
        return _beside(X, np.column_stack(vectors))[:, order].sorted_indices()
    text = [array.dtype.kind in "US" for array in (X, *vectors)]
    mixed = any(text) and not all(text)
    out = X.astype(object if mixed else np.result_type(X, *vectors))
    for position, vector in zip(columns, vectors, strict=True):
        out[:, position] = vector
    return out


def swap_columns(
    X: Any, remove: Sequence[int], names: Sequence[str], block: NDArray[Any]
) -> Any:
    """Remove some columns, and append those of `block`."""
    kept = [i for i in range(X.shape[1]) if i not in remove]
    if not is_frame(X):
        return _beside(X[:, kept], block)
    frame = nw.from_native(X, eager_only=True)
    taken: list[Any] = list(frame.columns)
    if all(isinstance(name, str) for name in taken):
        fresh: list[Any] = list(names)
        while set(fresh) & set(taken):
            fresh = [f"{name}_" for name in fresh]
    else:
        # Only pandas allows such names, and scikit-learn refuses them beside text.
        plain = X.set_axis([f"x{i}" for i in range(len(taken))], axis=1)
        frame = nw.from_native(plain, eager_only=True)
        fresh = [f"x{len(taken) + i}" for i in range(len(names))]
    added = nw.from_dict(
        dict(zip(fresh, np.ascontiguousarray(block.T), strict=True)),
        backend=frame.implementation,
    )
    if not kept:
        return added.to_native()
    rest = nw.maybe_reset_index(frame[:, kept])
    return nw.concat([rest, added], how="horizontal").to_native()
