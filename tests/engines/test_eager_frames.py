"""The fast paths for frames and arrays in memory give the tally of plain lists."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

N = 1500


def draw(values, seed, kind=None):
    picks = np.random.default_rng(seed).integers(len(values), size=N)
    return pa.array([values[i] for i in picks], kind)


LABELS = {name: draw([0, 1], seed) for seed, name in enumerate("ybp")}
TEXT = ["", "None", "a", "A", "a\0b", "a\0c", "é", None]
COLUMNS = {
    "text": draw(TEXT, 3),
    "large text": draw(TEXT, 3, pa.large_string()),
    "only nulls": draw([None], 3, pa.string()),
    "categories": draw(TEXT, 3).dictionary_encode(),
    "categories by chunk": pa.chunked_array(
        [draw(TEXT, seed)[: N // 2].dictionary_encode() for seed in (3, 4)]
    ),
    "numeric categories": draw([5, 7, None], 3).dictionary_encode(),
    "whole floats": draw([-1.0, -0.0, 0.0, 3.0], 3, pa.float32()),
    "floats": draw([0.5, 1.0, np.nan, np.inf, None], 3),
    "huge floats": draw([1e300, 1.0], 3),
    "extreme integers": draw([-(2**63), 2**63 - 1, 2**63 - 2], 3),
    "unsigned": draw([0, 2**64 - 1], 3, pa.uint64()),
    "narrow integers": draw([-128, 127], 3, pa.int8()),
    "neighbours": draw([2**60, 2**60 + 1], 3),
    "integers with nulls": draw([2**60, 2**60 + 1, None], 3),
    "booleans": draw([True, False], 3),
    "booleans with nulls": draw([True, False, None], 3),
}
CONTAINERS = {
    "polars": pl.from_arrow,
    "arrow": lambda table: table,
    "arrow arrays": lambda t: {c: t[c].combine_chunks() for c in t.column_names},
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_attributes(tally, assert_same, container, kind):
    table = pa.table(LABELS | {"g": COLUMNS[kind], "h": draw(["F", "M"], 5)})
    for metric in ("false_negative_rate", "brier"):
        options = {"group_features": ["g", "h"], "metric": metric}
        found = tally(CONTAINERS[container](table), **options)
        assert_same(found, tally(table.to_pydict(), **options))


@pytest.mark.parametrize("container", CONTAINERS)
def test_integers_that_floats_must_round(tally, assert_same, container):
    table = pa.table(LABELS | {"y": COLUMNS["extreme integers"]})
    table = table.append_column("g", draw([2**60 + 1, 0, None], 4))
    options = {"metric": "absolute_error", "group_bins": {"g": [1]}}
    found = tally(CONTAINERS[container](table), **options)
    assert_same(found, tally(table.to_pydict(), **options))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", ["floats", "booleans with nulls", "unsigned"])
def test_bins(tally, assert_same, container, kind):
    table = pa.table(LABELS | {"g": COLUMNS[kind]})
    found = tally(CONTAINERS[container](table), group_bins={"g": [1]})
    assert_same(found, tally(table.to_pydict(), group_bins={"g": [1]}))


def test_arrays_that_serve_as_their_own_codes_are_not_modified(tally, assert_same):
    columns = {name: column.to_numpy() for name, column in LABELS.items()}
    assert not any(column.flags.writeable for column in columns.values())
    lists = {name: column.tolist() for name, column in columns.items()}
    options = {"group_features": ["y", "b", "p"]}
    assert_same(tally(columns, **options), tally(lists, **options))


def test_keys_survive_renumbering_against_overflow(tally):
    values = np.random.default_rng(0).integers(100, size=(N, 30))
    wide = {f"a{i}": column for i, column in enumerate(values.T)}
    found = tally(LABELS | wide, group_features=list(wide))
    assert found.groups == sorted(map(tuple, values.tolist()))
