"""Find the attributes in `X`, and rebuild parts of it in the same container."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from sklearn_bop._arguments import argument, as_list
from sklearn_bop._arrays import Positions
from sklearn_bop._data.bins import Bins, resolve_bins
from sklearn_bop._data.codes import factorize, to_numbers
from sklearn_bop._data.columns import (
    Column,
    check_distinct,
    check_has_rows,
    column_names,
    find_column,
    frame_column,
    is_lazy,
    is_position,
)
from sklearn_bop._data.groups import (
    Groups,
    attribute_name,
    check_has_attributes,
    group_rows,
)
from sklearn_bop._pickles import Stored


@dataclass(frozen=True)
class Layout(Stored):
    """The attributes' positions, names and bins."""

    positions: tuple[int, ...]
    attributes: tuple[str, ...]
    bins: Bins

    @classmethod
    def find(cls, X: Any, group_features: Any, group_bins: Any) -> "Layout":
        """Look up `group_features` and `group_bins` in the table."""
        names, width = column_names(X), X.shape[1]
        wanted = as_list(group_features)
        check_has_attributes(len(wanted))
        if len(wanted) > 2 * width or len(getattr(group_features, "shape", ())) > 1:
            raise ValueError(
                "group_features must give names or positions of columns of X, not the "
                "attributes' values. Put the attributes in X."
            )
        positions = tuple(_position(one, names, width) for one in wanted)
        attributes = tuple(attribute_name(names and names[i], i) for i in positions)
        check_distinct(attributes, "group_features")
        if names is not None:
            check_distinct(names, "X")
        if isinstance(group_bins, dict) and any(map(_is_negative, group_bins)):
            group_bins = {
                k + width if _is_negative(k) else k: v for k, v in group_bins.items()
            }
        return cls(
            positions, attributes, resolve_bins(group_bins, attributes, positions)
        )

    def only(self, names: Collection[str]) -> "Layout":
        """Keep these attributes, in their present order."""
        pairs = zip(self.positions, self.attributes, strict=True)
        kept = {position: name for position, name in pairs if name in names}
        bins = {name: edges for name, edges in self.bins.items() if name in names}
        return Layout(tuple(kept), tuple(kept.values()), bins)

    def hiding(self, blind_to: Any, X: Any) -> "Layout":
        """Keep the attributes that `blind_to` gives by name or position, or all."""
        if blind_to is None:
            return self
        names, name = [], argument("blind_to")
        for one in as_list(blind_to):
            known: Sequence[Any] = self.attributes
            if is_position(one):
                known, one = self.positions, one + X.shape[1] if one < 0 else one
            at = find_column(known, one, name, argument("group_features"))
            names.append(self.attributes[at])
        if not names:
            raise ValueError(
                f"{name} is empty, so the two models would be the same. Name the "
                "attributes to hide, or leave it out to hide them all."
            )
        check_distinct(names, name)
        return self.only(names)

    def columns(self, X: Any) -> dict[str, Column]:
        """Return the attributes by name."""
        pairs = zip(self.attributes, self.positions, strict=True)
        return {name: read_column(X, position) for name, position in pairs}

    def groups(self, X: Any) -> Groups:
        """Assign each row to its group."""
        return group_rows(self.columns(X), self.bins)

    def others(self, X: Any) -> list[int]:
        """Return the positions of the columns that are not attributes."""
        return [i for i in range(X.shape[1]) if i not in self.positions]


def measurements(groups: Groups) -> list[str]:
    """List the unbinned attributes that are raw measurements, and name no groups.

    A gap in one is the estimator's affair, like a gap in any other feature.
    """
    return [
        name
        for name, values in groups.values.items()
        if float in map(type, values) and 2 * len(values) > len(groups.codes)
    ]


def _is_negative(wanted: Any) -> bool:
    return is_position(wanted) and wanted < 0


def _position(wanted: Any, names: list[Any] | None, width: int) -> int:
    if is_position(wanted):
        if not -width <= wanted < width:
            raise ValueError(
                f"group_features has the position {wanted}, but X has {width} "
                f"feature(s). Use positions from 0 to {width - 1}."
            )
        return int(wanted) % width
    if not isinstance(wanted, str):
        raise TypeError(
            f"group_features must give names or positions of columns, but holds "
            f"{wanted!r}. Pass a list such as ['sex', 'race'] or [0, 3]."
        )
    if names is None:
        raise ValueError(
            f"group_features names {wanted!r}, but X has no column names. Pass a data "
            "frame or positions. Inside a Pipeline, keep the names with "
            "set_output(transform='pandas')."
        )
    return find_column(names, wanted, "group_features", "X")


def check_table(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Record the columns of `X` on `estimator`, or check them against its record."""
    X = as_table(X)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    # Columns are taken by position, and scikit-learn does not read every frame's names.
    names = column_names(X)
    if reset:
        estimator._column_names = names
        return X
    seen = estimator._column_names
    named = names and seen and all(isinstance(name, str) for name in (*names, *seen))
    if named and names != seen:
        raise ValueError(
            f"X has the columns {names}, but fit saw {seen}. Pass the same columns in "
            "the same order."
        )
    return X


def is_frame(X: Any) -> bool:
    """Tell a data frame from an array or a sparse matrix."""
    return not (isinstance(X, np.ndarray) or sparse.issparse(X))


def has_index(X: Any) -> bool:
    """Tell whether the rows of a table have labels, as those of a pandas frame do."""
    return bool(nw.dependencies.is_pandas_like_dataframe(X))


def renumbered(X: Any) -> Any:
    """Label the rows of a table from 0, if they have labels at all."""
    return X.reset_index(drop=True) if has_index(X) else X


def container(X: Any) -> str:
    """Name the kind of table: "numpy", "sparse", or the frame's library."""
    if is_frame(X):
        return str(nw.from_native(X, allow_series=True).implementation)
    return "sparse" if sparse.issparse(X) else "numpy"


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


def spread_rows(n_rows: int, count: int) -> Positions:
    """Pick up to `count` rows from all over the table, the same ones every time."""
    if n_rows <= count:
        return np.arange(n_rows)
    # Not a fixed stride, which could fall in step with a pattern in the rows.
    return np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False))


def take_rows(X: Any, rows: Positions) -> Any:
    """Select rows of a table or a vector by position.

    To show a model some row more than once, use `probes.ask_changed`.
    """
    if isinstance(X, list | tuple):
        return [X[i] for i in rows]
    if not is_frame(X):
        return X[rows]
    wrapped = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped[rows].to_native()
    return np.asarray(X)[rows]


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


def holds_text(columns: Iterable[Column]) -> bool:
    """Tell whether any of these columns has strings, and not as categories."""
    for column in columns:
        if isinstance(column, nw.Series):
            if column.dtype == nw.String:
                return True
        elif column.dtype.kind in "OU" and any(isinstance(v, str) for v in column):
            return True
    return False


def holds_categories(column: Column) -> bool:
    """Tell whether a column has a frame's own type for categories."""
    return isinstance(column, nw.Series) and column.dtype in (nw.Categorical, nw.Enum)


def as_numbers(X: Any, positions: Sequence[int]) -> NDArray[np.float64]:
    """Copy columns as floats, with NaN for a gap.

    Text is numbered from its commonest value down, and what occurs once is pooled.
    Cells that are neither, such as lists, become 0.
    """
    out = np.zeros((X.shape[0], len(positions)), order="F")
    if not is_frame(X) and X.dtype.kind in "biuf":
        part = X[:, list(positions)]
        out[:] = part.toarray() if sparse.issparse(X) else part
        return out
    for i, position in enumerate(positions):
        column = read_column(X, position)
        with suppress(TypeError):
            try:
                to_numbers(column[:1], "X")  # text fails fast
                out[:, i] = to_numbers(column, "X")
            except ValueError:
                codes, values = factorize(column, "X")
                counts = np.bincount(codes, minlength=len(values))
                order = np.lexsort((np.array(list(map(str, values))), -counts))
                out[:, i] = np.where(counts > 1, np.argsort(order), len(counts))[codes]
    return out


def pack_cell(cell: Any) -> Any:
    """Turn a short pandas Series into plain data if it can be, for `skops.io`."""
    if not nw.dependencies.is_pandas_series(cell):
        return cell
    packed = {"values": np.asarray(cell), "dtype": str(cell.dtype)}
    if packed["dtype"] == "category":
        packed.update(levels=pack_cell(cell.cat.categories.to_series()))
        packed.update(ordered=cell.cat.ordered)
    with suppress(TypeError, ValueError, NotImplementedError):
        if unpack_cell(packed).dtype == cell.dtype:
            return packed
    # Its label could be a record number.
    return cell.reset_index(drop=True)


def unpack_cell(packed: Any) -> Any:
    """Undo `pack_cell`."""
    if not isinstance(packed, dict):
        return packed
    import pandas as pd

    dtype = packed["dtype"]
    if dtype == "category":
        dtype = pd.CategoricalDtype(unpack_cell(packed["levels"]), packed["ordered"])
    return pd.Series(packed["values"], dtype=dtype)


def _series(frame: "nw.DataFrame[Any]", values: Any, name: Any) -> Any:
    if not isinstance(values, np.ndarray):
        series = nw.from_native(values, series_only=True)
        if series.implementation == frame.implementation:
            return series.alias(name)
        values = series.to_numpy()
    cells = values.tolist() if values.dtype.kind == "O" else values
    return nw.new_series(name, cells, backend=frame.implementation)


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
    vectors = [np.asarray(values) for values in columns.values()]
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
