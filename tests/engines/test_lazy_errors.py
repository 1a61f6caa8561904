"""A lazy frame is refused in the words in which pandas is."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest

from sklearn_bop import audit_predictions

NAN = float("nan")
LABELS = {"y": [0, 1, 1, 0], "b": [0, 1, 0, 0], "p": [1, 1, 0, 0], "g": list("aabb")}
SCORES = LABELS | {"b": [0.1, 0.9, 0.5, 0.5], "p": [0.2, 0.8, 0.6, 0.4]}
TEXT = {"y": list("abab"), "b": list("aabb"), "p": list("bbaa"), "g": list("aabb")}
NOTHING = pa.array([None] * 4, pa.string())

BAD_LABELS = {
    "null truth": ("y_true has missing", LABELS | {"y": [0, 1, None, 0]}),
    "NaN": ("y_blind has missing", LABELS | {"b": [0, 1, NAN, 0]}),
    "NaN among fractions": ("y_blind has missing", LABELS | {"b": [0.5, 1, NAN, 0]}),
    "null text": ("y_personalized has missing", TEXT | {"p": ["a", None, "b", "a"]}),
    "only nulls": ("y_blind has missing", LABELS | {"b": NOTHING}),
    "digits as text": ("holds '0', '1', but", LABELS | {"b": list("0101")}),
    "numbers for text": ("holds 0, 1, but", TEXT | {"p": [0, 1, 1, 0]}),
    "another case": ("holds 'A', but", TEXT | {"b": list("Abab")}),
    "1/2 against 0/1": ("holds 2, but", LABELS | {"p": [1, 2, 2, 1]}),
    "probabilities": ("such as 0.1 that are not labels", SCORES),
    "infinity": ("such as inf that", LABELS | {"b": [0, 1, np.inf, 0]}),
    "continuous truth": ("such as -0.5", LABELS | {"y": [0.25, -0.5, -1, 1]}),
}


@pytest.mark.parametrize("case", BAD_LABELS)
def test_bad_labels(refuse, case):
    refuse(*BAD_LABELS[case])


def test_bad_labels_and_pos_label(refuse):
    refuse("does not list", TEXT, labels=["a", "c"])
    refuse("each class once", TEXT, labels=["a", "a"])
    refuse("is not one of the classes", TEXT, pos_label="c")
    refuse("Pass it as pos_label", TEXT, metric="false_positive_rate")
    refuse("needs two classes", SCORES | {"y": [0, 1, 2, 0]}, metric="brier")
    refuse("has no meaning", SCORES, metric="squared_error", pos_label=1)


BAD_NUMBERS = {
    "null": ("y_blind has missing", [0.5, None, 0.5, 0.5]),
    "NaN": ("y_blind has missing", [0.5, NAN, 0.5, 0.5]),
    "null integer": ("y_blind has missing", [0, None, 1, 1]),
    "only nulls": ("y_blind has missing", NOTHING),
    "infinity": ("infinite value", [0.5, -np.inf, 0.5, 0.5]),
    "numbers as text": ("holds '0.2'", ["0.5", None, "0.2", "0.7"]),
    "dates": ("holds '2020-01-01'", [dt.date(2020, 1, 4 - i) for i in range(4)]),
    "huge": ("beyond 1e", [1e200, 0, 0, 0.0]),
}


@pytest.mark.parametrize("case", BAD_NUMBERS)
def test_bad_numbers(refuse, case):
    match, values = BAD_NUMBERS[case]
    refuse(match, SCORES | {"b": values}, metric="squared_error")


def test_bad_probabilities(refuse):
    options = {"metric": "log_loss"}
    refuse("run from -1 to 90", SCORES | {"p": [-1, 90, 0.5, 0]}, **options)
    refuse("y_blind has missing", SCORES | {"b": [NAN, None, 0.5, 0]}, **options)
    refuse("sums run from 0.3 to 1.7", SCORES, "y", ["b", "p"], "p", **options)
    refuse("has 3 columns", SCORES, "y", "b", ["y", "b", "p"], **options)


def test_bad_columns(refuse):
    refuse("Did you mean 'y'", LABELS, "Y")
    refuse("more than once", LABELS, group_features=["g", "g"])
    refuse("is empty", LABELS, group_features=[])
    refuse("has 2 columns", LABELS, "y", ["b", "p"])
    refuse("has 0 columns", LABELS, "y", [], metric="brier")
    refuse("which has group_bins, must hold", LABELS, group_bins={"g": [1]})


@pytest.mark.parametrize("metric", ["accuracy", "brier", "absolute_error"])
def test_no_rows(refuse, metric):
    refuse("no rows", pa.table(LABELS).slice(0, 0), metric=metric)


@pytest.mark.parametrize(
    ("metric", "reason"), [("roc_auc", "ranks rows"), (np.subtract, "Python function")]
)
def test_metrics_that_need_the_rows_fetch_none(lazy, tally, fetched, metric, reason):
    with pytest.raises(ValueError, match=f"cannot be pushed down.*{reason}.*collect"):
        tally(lazy(pa.table(SCORES)), metric=metric)
    assert fetched == []


def test_a_lazy_frame_outside_data(lazy):
    frame = lazy(pa.table(LABELS))
    with pytest.raises(TypeError, match="group_features is a lazy frame"):
        audit_predictions([0, 1], [0, 1], [0, 1], group_features=frame)


def test_an_old_narwhals_beside_a_new_duckdb_gets_a_hint(tally, monkeypatch):
    import duckdb

    versions = {"duckdb": "2.0.1", "narwhals": "2.9.0"}
    monkeypatch.setattr("sklearn_bop._tally.lazy.engines.version", versions.get)
    with pytest.raises(ImportError, match=r"2\.9\.0 is installed.*upgrade narwhals"):
        tally(duckdb.sql("SELECT 1 AS y, 1 AS b, 1 AS p, 1 AS g"))


@pytest.mark.parametrize(
    ("message", "row"),
    [
        ("y_blind has missing", [0.5, None, 0.5]),
        ("y_blind has missing", [0.5, NAN, 0.5]),
        ("infinite value", [0.5, np.inf, 0.5]),
        ("infinite value", [0.5, np.inf, -np.inf]),
        ("run from -0.5 to 0.75", [0.75, -0.5, 0.75]),
        ("run from -0.25 to 1.5", [-0.25, 1.5, -0.25]),
        ("sums run from 1 to 1.5", [0.5, 0.5, 0.5]),
    ],
)
def test_one_bad_cell_among_a_model_s_columns(refuse, message, row):
    columns = {"y": [0, 1, 2], "g": ["a"] * 3}
    for k, good in enumerate([0.5, 0.25, 0.25]):
        columns |= {f"b{k}": [good, row[k], good], f"p{k}": [good] * 3}
    blind, personalized = ([f"{model}{k}" for k in range(3)] for model in "bp")
    refuse(message, columns, y_blind=blind, y_personalized=personalized, metric="brier")
