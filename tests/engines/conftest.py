"""The four lazy engines, and a comparison of each with pandas."""

import os
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.selection import Inputs
from sklearn_bop._tally.inputs import read_outcome, tally_predictions
from sklearn_bop._tally.lazy.engines import PlannedFrame
from sklearn_bop._tally.lazy.partitions import PartitionedFrame
from sklearn_bop._tally.metrics import get_metric
from sklearn_bop._tally.parts import ClassWeights
from sklearn_bop._tally.scoring import Scoring


def all_sums(tally):
    found = {"sums": tally.sums}
    for part in tally.parts:
        found |= part.sums()
    return found


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = (
            SparkSession.builder.master("local[2]")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.ui.enabled", "false")
            .config("spark.ui.showConsoleProgress", "false")
            .config("spark.sql.shuffle.partitions", "2")
            .config("spark.sql.session.timeZone", "UTC")
            .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("spark")))
            # Short queries are over before compiling them pays.
            .config("spark.sql.codegen.wholeStage", "false")
            .config("spark.driver.extraJavaOptions", "-XX:TieredStopAtLevel=1")
            .getOrCreate()
        )
        yield session
        session.stop()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A client of two worker processes. It is not the default scheduler."""
    from dask.distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=os.fspath(tmp_path_factory.mktemp("dask")),
        ) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


def _in_pandas(table):
    """Convert without turning integers that have nulls into floats."""
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    columns = [
        column.to_pandas(types_mapper=nullable.get if column.null_count else None)
        for column in table.columns
    ]
    return pd.concat(columns, axis=1).set_axis(table.column_names, axis=1)


@pytest.fixture(
    params=["polars", "duckdb", "dask", pytest.param("spark", marks=pytest.mark.slow)]
)
def lazy(request):
    """A function that hands an Arrow table to one engine."""
    if request.param == "polars":
        import polars as pl

        yield lambda table: pl.from_arrow(table).lazy()
    elif request.param == "duckdb":
        import duckdb

        with duckdb.connect() as connection:
            connection.execute("SET TimeZone = 'UTC'")
            yield connection.from_arrow
    elif request.param == "spark":
        from pyspark.sql.pandas.types import from_arrow_schema

        session = request.getfixturevalue("spark")
        yield lambda table: session.createDataFrame(
            table, from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        )
    else:
        import dask
        import dask.dataframe as dd

        with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
            yield lambda table: dd.from_pandas(_in_pandas(table), npartitions=2)


def _tally(data, y_true="y", y_blind="b", y_personalized="p", **options):
    option = options.pop
    sampling = option("sample_weight", None), option("clusters", None)
    groups = option("group_features", ["g"])
    inputs = Inputs(y_true, y_blind, y_personalized, groups, *sampling)
    bins, metric = option("group_bins", None), get_metric(option("metric", "accuracy"))
    rule = DecisionRule.of(option("threshold", None))
    outcome = read_outcome(option("cutoff", None))
    scoring = Scoring(metric, rule=rule, outcome=outcome, **options)
    return tally_predictions(inputs, data, bins, scoring).sorted()


@pytest.fixture
def tally():
    """Tally the columns y, b and p by g, unless told otherwise."""
    return _tally


def _assert_same_means(found, expected):
    """Compare what is read from the sums, some of which can cancel to 0."""
    for name, wanted in expected.further_columns().items():
        values = found.further_columns()[name]
        np.testing.assert_allclose(values, wanted, 1e-9, 1e-15, err_msg=name)
    np.testing.assert_allclose(found.constant_loss, expected.constant_loss, 1e-6)
    errors = found.bias_standard_errors, expected.bias_standard_errors
    scale = np.abs([expected.means.observed, expected.means.blind]).max()
    np.testing.assert_allclose(*errors, 1e-6, 1e-7 * scale)


@pytest.fixture
def assert_same():
    def check(found, expected):
        # repr tells True from 1, and 1 from 1.0.
        for name in (
            "groups",
            "attributes",
            "bins",
            "classes",
            "pos_label",
            "class_pair",
            "rule",
            "positive",
            "multiclass",
            "caveats",
        ):
            assert repr(getattr(found, name)) == repr(getattr(expected, name))
        assert found.metric == expected.metric
        if weights := expected.part(ClassWeights):
            own = found.part(ClassWeights)
            assert own.classes == weights.classes
            assert own.totals == pytest.approx(weights.totals, 1e-9)
        assert set(map(type, found.parts)) == set(map(type, expected.parts))
        assert all_sums(found).keys() == all_sums(expected).keys()
        assert replace(found.design, overlap=None) == replace(
            expected.design, overlap=None
        )
        further = [
            (all_sums(found)[k], v)
            for k, v in all_sums(expected).items()
            if k not in ("sums", "means")
        ]
        if expected.means is not None:
            _assert_same_means(found, expected)
        if (overlap := expected.design.overlap) or found.design.overlap:
            assert found.design.overlap.envelope == pytest.approx(
                overlap.envelope, 1e-9
            )
            further.append((found.design.overlap.whole, overlap.whole))
            assert list(found.design.overlap.levels) == list(overlap.levels)
            for level, rows in found.design.overlap.levels.items():
                np.testing.assert_allclose(rows, overlap.levels[level], 1e-9)
        for sums, wanted in further:
            for name, values in wanted.arrays().items():
                np.testing.assert_allclose(
                    getattr(sums, name), values, 1e-9, err_msg=name
                )
        for name, wanted in expected.sums.arrays().items():
            values = getattr(found.sums, name)
            assert (values.dtype, values.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind == "i":
                np.testing.assert_array_equal(values, wanted, err_msg=name)
            elif name == "cubes":
                # They can cancel to 0, so their scale is that of the deviations.
                slack = 1e-8 * expected.sums.squares**1.5
                assert (np.abs(values - wanted) <= slack).all(), (values, wanted)
            else:
                np.testing.assert_allclose(values, wanted, rtol=1e-9, err_msg=name)

    return check


@pytest.fixture
def agree(lazy, assert_same):
    """Check that the engine's tally equals that of pandas, and return it."""

    def check(columns, *names, **options):
        table = pa.table(columns)
        found = _tally(lazy(table), *names, **options)
        assert_same(found, _tally(_in_pandas(table), *names, **options))
        return found

    return check


@pytest.fixture
def refuse(lazy):
    """Check that the engine and pandas raise the very same error."""

    def check(match, columns, *names, **options):
        table = pa.table(columns)
        with pytest.raises((ValueError, TypeError), match=match) as expected:
            _tally(_in_pandas(table), *names, **options)
        with pytest.raises(expected.type) as found:
            _tally(lazy(table), *names, **options)
        assert str(found.value) == str(expected.value)

    return check


@pytest.fixture
def fetched(monkeypatch):
    """The number of rows that each query brought back."""
    sizes = []
    for kind in (PlannedFrame, PartitionedFrame):

        def spy(frame, fetch=kind.fetch):
            columns = fetch(frame)
            sizes.append(len(next(iter(columns.values()))))
            return columns

        monkeypatch.setattr(kind, "fetch", spy)
    return sizes
