"""What only one engine can hold or do."""

import subprocess
import sys

import dask
import dask.dataframe as dd
import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest

from sklearn_bop import audit_predictions
from sklearn_bop._tally.lazy import engines


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    y, b, p = rng.choice(["no", "yes"], (3, 200))
    return pd.DataFrame(
        {"y": y, "b": b, "p": p, "g": rng.choice(["F", "M", None], 200)}
        | {"age": rng.integers(18, 90, 200), "score": rng.random(200)}
    )


@pytest.mark.filterwarnings("error")
def test_polars_enums_and_a_frame_wrapped_in_narwhals(rows, tally, assert_same):
    frame = pl.from_pandas(rows).with_columns(
        pl.col("y").cast(pl.Enum(["yes", "no"])),
        pl.col("b").cast(pl.Enum(["no", "unused", "yes"])),
        pl.col("g").cast(pl.Enum(["X", "M", "F"])),
    )
    assert_same(tally(nw.from_native(frame.lazy())), tally(rows))


def test_polars_lists_cannot_name_a_group(rows, tally):
    frame = pl.from_pandas(rows).with_columns(g=pl.concat_list("y", "b"))
    for data in (frame, frame.lazy()):
        with pytest.raises(TypeError, match="'g' holds a value that cannot name"):
            tally(data)


def test_duckdb_names_that_repeat_or_differ_by_case(rows, tally, assert_same):
    with duckdb.connect() as connection:
        table = connection.from_df(rows)
        relation = table.project('age AS x, score AS x, y AS "B", b, p, g')
        assert_same(tally(relation, "B"), tally(rows))
        with pytest.raises(ValueError, match="'x', which is ambiguous"):
            tally(relation, "x")


@pytest.mark.slow
def test_spark_names_that_repeat_or_differ_by_case(spark, rows, tally, assert_same):
    import pyarrow as pa

    frame = spark.createDataFrame(pa.Table.from_pandas(rows))
    frame = frame.toDF("B", "b", "p", "g", "x", "x")
    assert_same(tally(frame, "B"), tally(rows))
    with pytest.raises(ValueError, match="'x', which is ambiguous"):
        tally(frame, "x")


def test_duckdb_and_polars_need_neither_pandas_nor_pyarrow():
    script = """
import sys
sys.modules["pandas"] = sys.modules["pyarrow"] = None
import duckdb, polars
from sklearn_bop import bop_score

rows = "(1, 0, 1, 'a'), (0, 0, 0, 'a'), (1, 0, 1, NULL)"
relation = duckdb.sql(f"FROM (VALUES {rows}) AS t(y, b, p, g)")
frame = polars.LazyFrame(relation.fetchall(), schema=relation.columns, orient="row")
for data in (relation, frame):
    for metric in ("accuracy", "brier"):
        print(bop_score("y", "b", "p", group_features="g", data=data, metric=metric))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True
    )
    assert done.stdout.split() == ["0.5"] * 4, done.stderr


def test_dask_with_many_partitions_some_empty(rows, tally, assert_same):
    # The index repeats, and is named like a column.
    rows = rows.set_index(pd.Index(np.arange(200) // 2, name="g"))
    frame = dd.from_pandas(rows, npartitions=34)
    assert_same(tally(frame[frame["age"] > 80]), tally(rows[rows["age"] > 80]))


def test_dask_categories_that_differ_by_partition(rows, tally, assert_same):
    rows = rows.sort_values("g", ignore_index=True).assign(y=lambda r: r["age"] % 2)
    rows = rows.assign(b=rows["y"].shift(fill_value=0), p=1)
    frame = dd.from_pandas(rows, npartitions=4).astype("category")
    assert_same(tally(frame), tally(rows))


def test_dask_object_columns_of_mixed_types(rows, tally, assert_same):
    rows = rows.convert_dtypes().assign(g=[True, 2, "x", None] * 50)
    rows.loc[3, "age"] = pd.NA
    options = {"group_features": ["g", "age"], "group_bins": {"age": [50]}}
    options |= {"metric": "log_loss", "pos_label": "yes"}
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(rows, npartitions=3)
        found = tally(frame, "y", "score", "score", **options)
    assert_same(found, tally(rows, "y", "score", "score", **options))


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_dask_extension_types(rows, tally, assert_same, backend):
    rows = rows.assign(y=rows["age"] > 50, b=rows["age"] % 2, far=rows["score"] + 1e9)
    rows = rows.convert_dtypes(dtype_backend=backend).assign(p=lambda r: r["b"] / 1)
    rows.loc[3, "age"] = pd.NA
    frame = dd.from_pandas(rows, npartitions=2)
    for names, options in [
        ("ybp", {"group_features": ["g", "age"], "group_bins": {"age": [50]}}),
        (["y", "score", "p"], {"metric": "log_loss"}),
        (["y", "far", "p"], {"metric": "absolute_error"}),
    ]:
        assert_same(tally(frame, *names, **options), tally(rows, *names, **options))
    with pytest.raises(ValueError, match="y_blind has missing"):
        tally(frame, "y", "age", metric="squared_error")


@pytest.mark.slow
def test_parquet_files_on_a_dask_cluster(cluster, rows, tally, assert_same, tmp_path):
    from dask.distributed import get_task_stream

    rows = rows.assign(far=rows["score"] + 1e9, half=0.5)
    dd.from_pandas(rows, npartitions=8).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    with dask.config.set(scheduler=cluster), get_task_stream(cluster) as stream:
        for names, options in [
            ("ybp", {"group_features": ["g", "age"], "group_bins": {"age": [40]}}),
            ("ybp", {"metric": "false_negative_rate", "pos_label": "yes"}),
            (["y", "score", "half"], {"metric": "brier", "pos_label": "yes"}),
            (["half", "far", "half"], {"metric": "absolute_error"}),
        ]:
            assert_same(tally(frame, *names, **options), tally(rows, *names, **options))
        with pytest.raises(ValueError, match="look like probabilities"):
            audit_predictions("y", "score", "p", group_features="g", data=frame)
    assert len({task["worker"] for task in stream.data}) == 2


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_NS"])
def test_duckdb_infinite_dates_are_groups_of_their_own(tally, kind):
    table = duckdb.sql(
        f"SELECT 1 AS y, 0 AS b, 1 AS p, g::{kind} AS g FROM (VALUES ('infinity'), "
        "('infinity'), ('-infinity'), (NULL), ('2020-01-01')) AS t(g)"
    )
    found = tally(table)
    sizes = dict(zip(found.groups, found.sums.n, strict=True))
    assert (sizes["infinity",], sizes["-infinity",], sizes[None,]) == (2, 1, 1)
    assert len(sizes) == 4


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime("ms")])
@pytest.mark.parametrize("near", [[], [0]])
def test_dates_beyond_the_year_9999(tally, kind, near):
    days = pl.Series([2932897, *near]).cast(pl.Date).cast(kind)
    frame = pl.DataFrame({"y": 1, "b": 0, "p": 1, "g": days})
    for data in frame, frame.lazy(), frame.to_arrow():
        assert tally(data).groups == [("10000-01-01",), *[("1970-01-01",)] * len(near)]


@pytest.mark.parametrize("scoring", [{"threshold": 0.4}, {"metric": "brier"}])
@pytest.mark.parametrize("clusters", ["person", ["person", "h"]])
def test_duckdb_sums_many_clusters_in_slices(
    monkeypatch, tally, assert_same, scoring, clusters
):
    rng, n = np.random.default_rng(0), 1000
    frame = pd.DataFrame(rng.random((n, 3)), columns=["b", "p", "w"])
    frame[["y", "h"]] = rng.integers(2, size=(n, 2))
    frame["g"] = ["rare", *rng.choice(["a", "b", None], n - 1)]
    frame["person"] = [f"id{i}" for i in rng.integers(200, size=n)]
    # A collation that ignores case must not split a person between slices.
    mixed = frame.assign(
        person=frame.person.where(frame.w < 0.5, frame.person.str.upper())
    )
    table = duckdb.from_arrow(pl.from_pandas(mixed).to_arrow())
    table = table.project("* REPLACE (person COLLATE NOCASE AS person)")
    settings = {"clusters": clusters, "sample_weight": "w", **scoring}
    # Whether DuckDB groups by the collation depends on its release.
    unsliced = tally(table, **settings)
    monkeypatch.setattr(engines, "_KEYS_PER_SLICE", 100)
    whole = engines.PlannedFrame.pick(
        table, {"person": frame.columns.get_loc("person")}
    )
    assert len(whole.slices(["person"], n)) > 1
    assert_same(tally(table, **settings), unsliced)
    plain = duckdb.from_arrow(pl.from_pandas(frame).to_arrow())
    assert_same(tally(plain, **settings), tally(frame, **settings))
