"""A value makes the same group in every container and engine."""

import datetime as dt
from decimal import Decimal
from zoneinfo import ZoneInfo

import dask
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sklearn_bop import audit_predictions

CONNECTION = duckdb.connect()
ZONE = "America/New_York"
NOON = 1_636_286_400 * 10**9


def in_duckdb(table):
    CONNECTION.execute(f"SET TimeZone = '{ZONE}'")
    return CONNECTION.from_arrow(table)


def in_dask(table):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(table.to_pandas(), npartitions=2)


CONTAINERS = {
    "arrow": lambda table: table,
    "pandas": pa.Table.to_pandas,
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "lazy": lambda table: pl.from_arrow(table).lazy(),
    "duckdb": in_duckdb,
    "dask": in_dask,
}


def sizes(values, container, **settings):
    """Audit one row of the first value, two of the second and three of the third."""
    g = values.take([0, 1, 1, 2, 2, 2])
    table = pa.table({"y": [1] * 6, "b": [0] * 6, "p": [1] * 6, "g": g})
    data = CONTAINERS[container](table)
    found = audit_predictions("y", "b", "p", group_features="g", data=data, **settings)
    return [key for (key,) in reversed(found.by_group["group"])]


@pytest.mark.parametrize("container", CONTAINERS)
def test_float32_on_an_edge(container):
    values = pa.array([20, 24.9, None], pa.float32())
    assert sizes(values, container, group_bins={"g": [24.9]}) == [
        "< 24.9",
        ">= 24.9",
        None,
    ]


@pytest.mark.parametrize("kind", [np.float16, np.float32])
@pytest.mark.parametrize("container", [np.array, list, pd.Series])
def test_narrow_floats_on_an_edge_without_a_frame(kind, container):
    g = container([kind(0.1), kind(0.7), kind(24.9)])
    bins = {"g": [0.1, 0.7, 24.9, 1e300]}
    audit = audit_predictions(*[[1] * 3] * 3, group_features={"g": g}, group_bins=bins)
    assert sorted(key[:5] for (key,) in audit.by_group["group"]) == [
        "[0.1,",
        "[0.7,",
        "[24.9",
    ]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("values", "keys"),
    [
        (
            pa.array([1_636_263_000, 1_636_266_600, None], pa.timestamp("s", ZONE)),
            ["2021-11-07 01:30:00-04:00", "2021-11-07 01:30:00-05:00", None],
        ),
        (
            pa.array([NOON, NOON + 1, None], pa.timestamp("ns")),
            ["2021-11-07 12:00:00", "2021-11-07 12:00:00.000000001", None],
        ),
        (
            pa.array(
                [Decimal("0.1"), Decimal("0.10000000000000000001"), Decimal(2**53 + 1)],
                pa.decimal128(38, 20),
            ),
            [0.1, "0.10000000000000000001", 2**53 + 1],
        ),
        (
            pa.DictionaryArray.from_arrays([2, 0, None], ["a", "unused", "b"]),
            ["b", "a", None],
        ),
    ],
    ids=["repeated hour", "nanoseconds", "long decimals", "categories"],
)
def test_distinct_values_stay_distinct(container, values, keys):
    assert sizes(values, container) == keys


# DuckDB's own durations and zoned times have no nanoseconds.
@pytest.mark.parametrize("container", [c for c in CONTAINERS if c != "duckdb"])
def test_nanoseconds_in_durations_and_zones(container):
    durations = pa.array([-1, 1001, 1000], pa.duration("ns"))
    expected = ["-1 day, 23:59:59.999999999", "0:00:00.000001001", "0:00:00.000001"]
    assert sizes(durations, container) == expected
    zoned = pa.array([NOON + 1, NOON + 2, None], pa.timestamp("ns", ZONE))
    assert sizes(zoned, container)[1] == "2021-11-07 07:00:00.000000002-05:00"


def test_times_in_lists_and_arrays():
    first = dt.datetime(2021, 11, 7, 1, 30, tzinfo=ZoneInfo(ZONE))
    for g in ([first, first.replace(fold=1)], np.array([NOON, NOON + 1], "M8[ns]")):
        audit = audit_predictions([1, 1], [0, 0], [1, 1], group_features=g)
        assert len(audit.by_group["group"]) == 2


@pytest.mark.parametrize("container", ["arrow", "pandas", "pandas on arrow", "dask"])
@pytest.mark.parametrize(
    ("values", "keys"),
    [
        (pd.interval_range(0, 3), ["(0, 1]", "(1, 2]", "(2, 3]"]),
        (
            pd.period_range("2024-01", periods=3, freq="M"),
            ["2024-01", "2024-02", "2024-03"],
        ),
    ],
)
def test_intervals_and_periods_of_pandas(container, values, keys):
    assert sizes(pa.array(values), container) == keys
