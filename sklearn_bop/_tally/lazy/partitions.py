"""Run a query on a Dask DataFrame, one pandas partition at a time.

narwhals is moving its Dask backend to a separate package, and that backend makes a
Dask expression of every operation, which takes seconds to optimize. Its pandas backend
runs the same expressions on each partition, and Dask merges the partial results.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._data.codes import factorize
from sklearn_bop._data.columns import Column
from sklearn_bop._data.groups import group_rows
from sklearn_bop._data.values import value_order
from sklearn_bop._tally.lazy.engines import Frame

# How many partial results one task merges.
_FAN_IN = 32


@dataclass(frozen=True)
class PartitionedFrame:
    """A `Frame` in Dask. `empty` is a partition with no rows."""

    rows: Any
    empty: Any

    @classmethod
    def pick(cls, native: Any, positions: Mapping[str, int]) -> Frame:
        """Keep the columns at `positions`, under new names."""
        sources = {name: native.columns[i] for name, i in positions.items()}
        # Selecting first lets Dask skip the other columns of a file.
        used = native[list(dict.fromkeys(sources.values()))]
        return cls(used, used._meta)._map(partial(_rename, sources))

    @cached_property
    def schema(self) -> Mapping[str, Any]:
        """The narwhals type of each column."""
        return dict(nw.from_native(self.empty, eager_only=True).schema)

    def with_columns(self, columns: Mapping[str, nw.Expr]) -> Frame:
        """Add or replace columns, each computed from its own row alone."""
        return self._map(partial(_with_columns, columns))

    def where(self, flag: nw.Expr) -> Frame:
        """Keep the rows that are flagged."""
        return self._map(partial(_where, flag))

    def with_group_mean(self, keys: Sequence[str], of: str, name: str) -> Frame:
        """Give each row the mean of a column over its group."""
        terms = {"total": nw.col(of), "size": nw.lit(1, nw.Int64)}
        sums = self.with_columns(terms).aggregate(keys, [nw.col(*terms).sum()])
        assert isinstance(sums, PartitionedFrame)
        return self._map(partial(_with_means, keys, name), sums)

    def aggregate(self, keys: Sequence[str], results: Sequence[nw.Expr]) -> Frame:
        """Reduce each group to one row, by sums, minima and maxima of columns."""
        step = partial(_aggregate, keys, results)
        frame = self._map(step)
        while (count := frame.rows.npartitions) > 1:
            fewer = frame.rows.repartition(npartitions=-(-count // _FAN_IN))
            frame = PartitionedFrame(fewer, frame.empty)._map(step)
        return frame

    def smallest(self, by: str, count: int) -> Frame:
        """Keep the first aggregated rows in order of a column, nulls first."""
        return self._map(partial(_smallest, by, count))

    def slices(self, keys: Sequence[str], n_rows: int) -> list[Frame]:
        """Keep the rows together."""
        return [self]

    def fetch(self) -> dict[str, Column]:
        """Run the query."""
        table = nw.from_native(self.rows.compute(), eager_only=True)
        return {name: table.get_column(name) for name in table.columns}

    def _map(
        self, step: Callable[..., Any], *others: "PartitionedFrame"
    ) -> "PartitionedFrame":
        """Apply `step` to each partition, and to the one partition of `others`."""
        empty = step(self.empty, *(other.empty for other in others))
        rows = self.rows.map_partitions(
            step, *(other.rows for other in others), meta=empty, enforce_metadata=False
        )
        return PartitionedFrame(rows, empty)


def _rename(sources: Mapping[str, Any], rows: Any) -> Any:
    renamed = rows[list(sources.values())].set_axis(list(sources), axis=1)
    return renamed.reset_index(drop=True)


def _with_columns(columns: Mapping[str, nw.Expr], rows: Any) -> Any:
    return nw.from_native(rows).with_columns(**columns).to_native()


def _where(flag: nw.Expr, rows: Any) -> Any:
    return nw.from_native(rows).filter(flag).to_native()


def _aggregate(keys: Sequence[str], results: Sequence[nw.Expr], rows: Any) -> Any:
    return nw.from_native(rows).group_by(keys).agg(results).to_native()


def _with_means(keys: Sequence[str], name: str, rows: Any, sums: Any) -> Any:
    # A merge fails on keys whose type pandas changed, such as a column of None alone.
    own, known = (
        group_rows({key: nw.from_native(table)[key] for key in keys}, {})
        for table in (rows, sums)
    )
    total, size = (np.bincount(known.codes, sums[c]) for c in ("total", "size"))
    means = dict(zip(known.keys, total / size, strict=True))
    found = np.array([means.get(key, np.nan) for key in own.keys])
    return rows.assign(**{name: found[own.codes]})


def _smallest(by: str, count: int, rows: Any) -> Any:
    if len(rows) <= count:
        return rows
    # pandas cannot sort mixed types, and sorts categories as they were declared.
    codes, values = factorize(nw.from_native(rows)[by], by)
    ranks = [(value is not None, value_order(value)) for value in values]
    return rows.iloc[sorted(range(len(rows)), key=lambda i: ranks[codes[i]])[:count]]
