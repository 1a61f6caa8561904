"""What a tally asks of an engine, and how narwhals asks it of most of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, Protocol

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_duckdb_relation

from sklearn_bop._data.columns import Column

_CATEGORIES = (nw.Categorical, nw.Enum)
# DuckDB needs about 350 MB for the sums of a million clusters.
_KEYS_PER_SLICE = 3_000_000


class Frame(Protocol):
    """Rows that have not been computed yet."""

    @property
    def schema(self) -> Mapping[str, Any]:
        """The narwhals type of each column."""

    def with_columns(self, columns: Mapping[str, nw.Expr]) -> "Frame":
        """Add or replace columns, each computed from its own row alone."""

    def where(self, flag: nw.Expr) -> "Frame":
        """Keep the rows that are flagged."""

    def with_group_mean(self, keys: Sequence[str], of: str, name: str) -> "Frame":
        """Give each row the mean of a column over its group."""

    def aggregate(self, keys: Sequence[str], results: Sequence[nw.Expr]) -> "Frame":
        """Reduce each group to one row, by sums, minima and maxima of columns."""

    def smallest(self, by: str, count: int) -> "Frame":
        """Keep the first aggregated rows in order of a column, nulls first."""

    def slices(self, keys: Sequence[str], n_rows: int) -> list["Frame"]:
        """Split the rows, if the engine cannot hold a sum for every key at once.

        Rows with equal keys stay together.
        """

    def fetch(self) -> dict[str, Column]:
        """Run the query. This is the only way in which rows leave the engine."""


def _check_versions() -> None:
    """Explain a pair of releases that would fail deep inside a query."""
    duckdb, narwhals = version("duckdb"), version("narwhals")
    major, minor = map(int, narwhals.split(".")[:2])
    if int(duckdb.partition(".")[0]) >= 2 and (major, minor) < (2, 28):
        raise ImportError(
            f"DuckDB {duckdb} needs narwhals 2.28 or later, but {narwhals} is "
            "installed. Run: pip install --upgrade narwhals"
        )


@dataclass(frozen=True)
class PlannedFrame:
    """A `Frame` in an engine that plans whole queries: Polars, DuckDB or Spark."""

    rows: "nw.LazyFrame[Any]"

    @classmethod
    def pick(cls, native: Any, positions: Mapping[str, int]) -> Frame:
        """Keep the columns at `positions`, under new names.

        Engines read dots, quotes, `*` or `^...$` in a name as syntax, and some ignore
        its case, so the user's names never reach a query.
        """
        if is_duckdb_relation(native):
            listed = (f'#{i + 1} AS "{name}"' for name, i in positions.items())
            _check_versions()
            rows = nw.from_native(native.project(", ".join(listed)))
        else:
            if hasattr(native, "toDF"):
                native = native.toDF(*(f"c{i}" for i in range(len(native.columns))))
            rows = nw.from_native(native)
            plain = {name: f"c{i}" for i, name in enumerate(rows.collect_schema())}
            picked = {name: nw.col(f"c{i}") for name, i in positions.items()}
            rows = rows.rename(plain).select(**picked)
        # Categories sort as they were declared, and Polars 1 cannot stream them.
        return cls(
            rows.with_columns(
                nw.col(name).cast(nw.String) if kind in _CATEGORIES else nw.col(name)
                for name, kind in rows.collect_schema().items()
            )
        )

    @cached_property
    def schema(self) -> Mapping[str, Any]:
        """The narwhals type of each column."""
        return self.rows.collect_schema()

    def with_columns(self, columns: Mapping[str, nw.Expr]) -> Frame:
        """Add or replace columns, each computed from its own row alone."""
        return PlannedFrame(self.rows.with_columns(**columns))

    def where(self, flag: nw.Expr) -> Frame:
        """Keep the rows that are flagged."""
        return PlannedFrame(self.rows.filter(flag))

    def with_group_mean(self, keys: Sequence[str], of: str, name: str) -> Frame:
        """Give each row the mean of a column over its group."""
        # A window would gather each group in one place. A join does not, but it skips
        # null keys, so each key is split into its text and a flag.
        links, schema = {}, self.schema
        for key in keys:
            column = nw.col(key)
            links[f"{key}_null"] = column.is_null()
            if schema[key] == nw.Binary:
                links[f"{key}_text"] = column.fill_null(b"")
                continue
            if schema[key] == nw.Duration and self.rows.implementation.is_polars():
                column = column.cast(nw.Int64)
            links[f"{key}_text"] = column.cast(nw.String).fill_null("")
        rows = self.rows.with_columns(**links)
        means = rows.group_by(*links).agg(nw.col(of).mean().alias(name))
        if rows.implementation.is_polars():
            # In one query, Polars would hold every row until it had the means.
            means = means.collect(engine="streaming").lazy()
        return PlannedFrame(rows.join(means, on=list(links), how="left"))

    def aggregate(self, keys: Sequence[str], results: Sequence[nw.Expr]) -> Frame:
        """Reduce each group to one row, by sums, minima and maxima of columns."""
        return PlannedFrame(self.rows.group_by(keys).agg(results))

    def smallest(self, by: str, count: int) -> Frame:
        """Keep the first aggregated rows in order of a column, nulls first."""
        return PlannedFrame(self.rows.sort(by).head(count))

    def slices(self, keys: Sequence[str], n_rows: int) -> list[Frame]:
        """Split the rows by a hash of their keys, if DuckDB has too many of those."""
        # Under a memory limit, DuckDB fails on one large aggregation of another.
        if not self.rows.implementation.is_duckdb() or n_rows <= _KEYS_PER_SLICE:
            return [self]
        # A collation may ignore case or accents, and not every release's hash obeys it.
        values = (
            f"lower(strip_accents({key}::TEXT))"
            if self.schema[key] == nw.String
            else key
            for key in keys
        )
        rows, hashed = self.rows.to_native(), f"hash({', '.join(values)})"
        ((n_keys,),) = rows.aggregate(f"approx_count_distinct({hashed})").fetchall()
        if (count := math.ceil(n_keys / _KEYS_PER_SLICE)) <= 1:
            return [self]
        each = (rows.filter(f"{hashed} % {count} = {i}") for i in range(count))
        return [PlannedFrame(nw.from_native(part)) for part in each]

    def fetch(self) -> dict[str, Column]:
        """Run the query."""
        engine = self.rows.implementation
        if engine.is_duckdb() and find_spec("pyarrow") is None:
            rows = self.rows.to_native().fetchall()
            return {
                name: np.fromiter((row[i] for row in rows), object, len(rows))
                for i, name in enumerate(self.rows.columns)
            }
        options = {"engine": "streaming"} if engine.is_polars() else {}
        table = self.rows.collect(None, **options)
        return {name: table.get_column(name) for name in table.columns}
