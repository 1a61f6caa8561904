"""The few steps in which lazy engines differ beyond what narwhals hides."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_duckdb_relation

from sklearn_bop._tally.columns import Column

Frame: TypeAlias = "nw.LazyFrame[Any]"


def pick(data: Any, positions: Mapping[str, int]) -> Frame:
    """Keep the columns at `positions`, under new names.

    Engines read dots, quotes, `*` or `^...$` in a name as syntax, and some ignore its
    case, so the user's names never reach a query.
    """
    native = data.to_native() if isinstance(data, nw.LazyFrame) else data
    if nw.dependencies.is_dask_dataframe(native):
        parts = {name: native.iloc[:, [i]] for name, i in positions.items()}
        columns = {name: part[part.columns[0]] for name, part in parts.items()}
        first = next(iter(parts.values()))
        picked = first.rename(columns=lambda _: "first").assign(**columns)
        return nw.from_native(picked[list(positions)].reset_index(drop=True))
    if is_duckdb_relation(native):
        listed = ", ".join(f'#{i + 1} AS "{name}"' for name, i in positions.items())
        return nw.from_native(native.project(listed))
    if hasattr(native, "toDF"):
        native = native.toDF(*(f"c{i}" for i in range(len(native.columns))))
    frame: Frame = nw.from_native(native)
    return frame.select(nw.nth(i).alias(name) for name, i in positions.items())


def smallest(frame: Frame, by: str, count: int) -> Frame:
    """Keep the first rows of a grouped frame in order of a column, nulls first."""
    if not frame.implementation.is_dask():
        return frame.sort(by).head(count)

    # Dask's own head warns when there are fewer rows, and its sort fails on nulls.
    def head(rows: Any) -> Any:
        if len(rows) <= count:
            return rows
        return rows.sort_values(by, na_position="first").head(count)

    native = frame.to_native().repartition(npartitions=1)
    return nw.from_native(native.map_partitions(head))  # type: ignore[no-any-return]


def fetch(frame: Frame) -> dict[str, Column]:
    """Run a query. This is the only way in which rows leave the engine."""
    if frame.implementation.is_duckdb() and find_spec("pyarrow") is None:
        rows = frame.to_native().fetchall()
        return {
            name: np.fromiter((row[i] for row in rows), object, len(rows))
            for i, name in enumerate(frame.columns)
        }
    options = {"engine": "streaming"} if frame.implementation.is_polars() else {}
    table = frame.collect(None, **options)
    return {name: table.get_column(name) for name in table.columns}
