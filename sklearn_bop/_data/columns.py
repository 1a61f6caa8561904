"""Find columns in any container, and check that they line up."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import combinations
from numbers import Integral
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import (
    is_duckdb_relation,
    is_pyspark_connect_dataframe,
    is_pyspark_dataframe,
)
from numpy.typing import NDArray

from sklearn_bop._data.values import folded
from sklearn_bop._text import quote

Column: TypeAlias = "NDArray[Any] | nw.Series[Any]"


def unwrapped(values: Any) -> Any:
    """Take a frame or a Series out of narwhals, if it came in that form."""
    return nw.to_native(values, pass_through=True)


def column_names(frame: Any) -> list[Any] | None:
    """Return a data frame's column names, repeats included; None for anything else."""
    frame = unwrapped(frame)
    if nw.dependencies.is_pyarrow_table(frame):
        return list(frame.column_names)
    if nw.dependencies.is_pandas_like_dataframe(frame) or _is_query(frame):
        return list(frame.columns)
    wrapped = nw.from_native(frame, pass_through=True)
    if isinstance(wrapped, nw.DataFrame | nw.LazyFrame):
        return list(wrapped.collect_schema().names())
    return None


def is_lazy(frame: Any) -> bool:
    """Tell whether `frame` is a query whose rows are not in memory."""
    frame = unwrapped(frame)
    if nw.dependencies.is_pandas_like_dataframe(frame):
        return False
    if nw.dependencies.is_pyarrow_table(frame):
        return False
    return _is_query(frame) or isinstance(
        nw.from_native(frame, pass_through=True), nw.LazyFrame
    )


def _is_query(frame: Any) -> bool:
    """Recognise the lazy frames that can repeat a name, which narwhals refuses."""
    return (
        nw.dependencies.is_dask_dataframe(frame)
        or is_duckdb_relation(frame)
        or is_pyspark_dataframe(frame)
        or is_pyspark_connect_dataframe(frame)
    )


def frame_column(frame: Any, position: int) -> Any:
    """Take a column by position."""
    frame = unwrapped(frame)
    # narwhals refuses a frame with repeated names, even among unused columns.
    if nw.dependencies.is_pandas_like_dataframe(frame):
        names = frame.columns
        # By label is the quicker way, where a label means one column.
        plain = names.is_unique and isinstance(names[position], str)
        return frame[names[position]] if plain else frame.iloc[:, position]
    if nw.dependencies.is_pyarrow_table(frame):
        return frame.column(position)
    wrapped = nw.from_native(frame, eager_only=True)
    return wrapped.get_column(wrapped.columns[position]).to_native()


def named_column(table: Any, names: Sequence[Any], position: int) -> Column:
    """Read a column of a frame or a dict, whose columns are called `names`."""
    name = names[position]
    values = (
        table[name] if isinstance(table, Mapping) else frame_column(table, position)
    )
    return as_column(values, f"data[{name!r}]")


def is_position(wanted: Any) -> bool:
    """Tell whether `wanted` is an integer, and not a boolean."""
    return isinstance(wanted, Integral) and not isinstance(wanted, bool)


def find_column(names: Sequence[Any], wanted: Any, argument: str, place: str) -> int:
    """Return the position of the one column called `wanted`."""
    if not isinstance(wanted, str) and not is_position(wanted):
        raise TypeError(
            f"{argument} must name a column of {place}, but got a "
            f"{type(wanted).__name__}. Pass the column's name."
        )
    found = names.count(wanted)
    if found == 1:
        return names.index(wanted)
    if found:
        raise ValueError(
            f"{argument} names {wanted!r}, which is ambiguous: {place} has "
            f"{found} columns of that name. Rename or remove all but one."
        )
    spellings = list(map(folded, names))
    close = get_close_matches(folded(wanted), spellings)
    near = [name for name, text in zip(names, spellings, strict=True) if text in close]
    hint = f"Did you mean {quote(near)}?" if near else f"Use one of {quote(names, 20)}."
    raise ValueError(
        f"{argument} names {wanted!r}, which is not a column of {place}. {hint}"
    )


def check_distinct(names: Sequence[Any], argument: str) -> None:
    """Refuse a list that names a column twice."""
    repeated = [name for name, times in Counter(names).items() if times > 1]
    if repeated:
        raise ValueError(
            f"{argument} has the column {repeated[0]!r} more than once. Give each "
            "column once, under a name of its own."
        )


def as_array(values: Any) -> NDArray[Any]:
    """Convert to NumPy without turning numbers into text or losing a mask."""
    # Whoever holds a sparse matrix has imported its module, which is slow to load.
    sparse = sys.modules.get("scipy.sparse")
    if sparse is not None and sparse.issparse(values):
        return np.asarray(values.toarray())
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), None, values.data.astype(object))  # type: ignore[call-overload,no-any-return]
    if isinstance(values, list | tuple):
        return np.array(values, dtype=object)
    if hasattr(values, "to_pylist"):
        return np.array(values.to_pylist(), dtype=object)
    return np.asarray(values)


def as_columns(values: Any, argument: str) -> list[Column]:
    """Split a vector, a matrix or a frame into columns."""
    if isinstance(values, str):
        raise TypeError(
            f"{argument} is the text {values!r}, not a column of values. To use column "
            "names, pass the frame as data=."
        )
    if not isinstance(values, np.ndarray | list | tuple):
        arrow = nw.dependencies.get_pyarrow()
        if arrow is not None and isinstance(values, arrow.Array):
            values = arrow.chunked_array([values])
        if nw.dependencies.is_into_series(values):
            return [nw.from_native(unwrapped(values), series_only=True)]
        if is_lazy(values):
            raise TypeError(
                f"{argument} is a lazy frame. Pass it to audit_predictions as data=, "
                "with column names for the other arguments."
            )
        if (names := column_names(values)) is not None:
            parts = (frame_column(values, i) for i in range(len(names)))
            return [as_column(part, argument) for part in parts]
    array = as_array(values)
    if array.ndim not in (1, 2):
        got = f"shape {array.shape}" if array.ndim else type(values).__name__
        raise TypeError(
            f"{argument} must have one entry per row, but got {got}. Pass an array, a "
            "list, a Series or a data frame."
        )
    return [array] if array.ndim == 1 else list(array.T)


def as_column(values: Any, argument: str) -> Column:
    """Read exactly one column."""
    columns = as_columns(values, argument)
    check_one_column(len(columns), argument)
    return columns[0]


def check_one_column(count: int, argument: str) -> None:
    """Refuse a matrix where a vector belongs."""
    if count != 1:
        raise ValueError(
            f"{argument} has {count} columns, but one is needed. Pass one value per "
            "row; of the predictions, only probabilities may have a column per class."
        )


def check_has_rows(count: int) -> None:
    """Refuse an empty table."""
    if count == 0:
        raise ValueError("There are no rows to audit. Pass at least one row.")


def check_same_length(columns: Mapping[str, Column]) -> None:
    """Refuse columns of unequal length, or with no rows."""
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {n:,}" for name, n in lengths.items())
        raise ValueError(
            f"The inputs have inconsistent numbers of samples: {listed}. Pass one "
            "entry per row in each."
        )
    check_has_rows(min(lengths.values()))


def check_aligned(inputs: Mapping[str, Any]) -> None:
    """Refuse pandas inputs that hold the same rows in different orders."""
    indexes = {}
    for name, values in inputs.items():
        native = unwrapped(values)
        if nw.dependencies.is_pandas_like_series(
            native
        ) or nw.dependencies.is_pandas_like_dataframe(native):
            indexes[name] = native.index
    for (one, left), (other, right) in combinations(indexes.items(), 2):
        if len(left) != len(right) or left.equals(right):
            continue
        if left.isin(right).all() and right.isin(left).all():
            raise ValueError(
                f"The indexes of {one} and {other} hold the same labels in different "
                "orders, so pairing rows by position would mix people up. Align them "
                "with .loc or .sort_index(); if the positions are right, pass "
                ".to_numpy() or reset both indexes."
            )
