"""Tables with text and gaps, as they come."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from xgboost import XGBClassifier

from sklearn_bop import make_table_pipeline, review

ATTRIBUTES = ["sex", "age_group"]


def raw(rows):
    X, y = rows
    ward = np.where(X.x1 > 0, "day", "night")
    return X.assign(ward=ward, x2=X.x2.where(X.x0 < 1)), y


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        HistGradientBoostingClassifier(),
        LGBMClassifier(verbose=-1),
        XGBClassifier(),
    ],
)
def test_a_bare_estimator_is_told_of_the_text(auditor, train, model):
    with pytest.raises(ValueError, match="'ward'") as caught:
        auditor(model).fit(*raw(train))
    assert "tabular_pipeline" in str(caught.value)
    assert "'sex'" not in str(caught.value)


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), HistGradientBoostingClassifier(max_iter=20, random_state=0)],
)
def test_the_remedy_works(auditor, train, test, model):
    skrub = pytest.importorskip("skrub")
    (X, y), (X_new, y_new), pipeline = (
        raw(train),
        raw(test),
        skrub.tabular_pipeline(model),
    )
    fitted = auditor(pipeline).fit(X, y)
    own, blind = clone(pipeline).fit(X, y), clone(pipeline)
    blind.fit(X.drop(columns=ATTRIBUTES), y)
    assert_allclose(fitted.predict_proba(X_new), own.predict_proba(X_new))
    assert_allclose(
        fitted.blind_estimator_.predict_proba(X_new),
        blind.predict_proba(X_new.drop(columns=ATTRIBUTES)),
        atol=0.005,
    )
    assert fitted.audit(X_new, y_new).impact.gain > 0

    averaged = auditor(FrozenEstimator(own), blinding="marginalize").fit(X, y)
    assert_array_equal(averaged.predict(X_new), own.predict(X_new))
    assert averaged.audit(X_new, y_new).impact.gain > 0


def mixed_table(n=300):
    """A table with a column of each awkward kind, and what it means in numbers."""
    rng = np.random.default_rng(0)
    days = rng.integers(19_000, 20_000, n)
    table = pd.DataFrame(
        {
            "sex": rng.choice([1, 2], n),
            "count": pd.array(rng.choice([1, 2, None], n), dtype="Int64"),
            "ward": pd.array(rng.choice(["day", "night", None], n), dtype="string"),
            "kind": pd.Categorical(rng.choice(["a", "b"], n)),
            "smokes": rng.random(n) < 0.5,
            "seen": pd.to_datetime(days, unit="D").where(np.arange(n) > 0),
            "stay": pd.to_timedelta(days % 7, unit="D"),
        }
    )
    return table, days


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_a_table_pipeline_reads_text_gaps_and_dates(convert):
    table, days = mixed_table()
    y = days + 100.0 * (days % 7) + 50 * table.ward.isin(["day"]).to_numpy(bool)
    y[0] += np.median(days[1:]) - days[0]
    X = convert(table)
    model = make_table_pipeline(LinearRegression(), X, group_features=0)
    assert_allclose(model.fit(X, y).predict(X), y.astype(float))


def test_a_table_pipeline_names_its_output():
    X, days = mixed_table()
    model = make_table_pipeline(LinearRegression(), X, group_features="sex")
    model.set_output(transform="pandas").fit(X, days)
    assert "converted__seen" in model[-1].feature_names_in_
    assert list(model[-1].feature_names_in_) == list(model[0].get_feature_names_out())


def test_a_few_gaps_get_no_column_that_singles_them_out():
    X = pd.DataFrame({"sex": 0, "few": [np.nan] + [1.0] * 39, "many": [np.nan, 1] * 20})
    steps = make_table_pipeline(LinearRegression(), X, group_features="sex")[0]
    marks = [name for name in steps.fit(X).get_feature_names_out() if "missing" in name]
    assert marks == ["numbers__missingindicator_many"]


def test_a_table_pipeline_pools_rare_and_new_values():
    X = pd.DataFrame({"sex": [0, 1] * 10, "town": [7] * 11 + ["Ely"] * 8 + ["Rye"]})
    y = np.arange(20.0)
    model = make_table_pipeline(LinearRegression(), X, group_features="sex").fit(X, y)
    assert b"Ely" not in pickle.dumps(model)
    towns = model.predict(pd.DataFrame({"sex": 0, "town": ["Ely", "Rye", "Hay", 7]}))
    assert towns[0] == towns[1] == towns[2] != towns[3]


@pytest.mark.parametrize(
    ("model", "columns", "encoded"),
    [
        (LogisticRegression(), ["smokes"], False),
        (LogisticRegression(), ["count"], True),
        (LogisticRegression(), ["kind"], True),
        (HistGradientBoostingClassifier(max_iter=2), ["count", "kind"], False),
        (HistGradientBoostingClassifier(max_iter=2), ["seen"], True),
    ],
)
def test_a_review_encodes_only_what_the_model_cannot_read(model, columns, encoded):
    table, days = mixed_table()
    X = table[["sex", *columns]]
    result = review(model, X, days % 2, group_features="sex", cv=2)
    assert result.choices["encoded"] == encoded


@pytest.mark.filterwarnings("ignore:The attribute 'age' looks continuous")
@pytest.mark.parametrize("decimals", [0, 3])
def test_a_measured_attribute_without_bins_is_read_as_a_quantity(decimals):
    rng, n = np.random.default_rng(0), 400
    age = rng.uniform(0, 300, n).round(decimals)
    X = pd.DataFrame({"age": age, "ward": rng.choice(["day", "night"], n)})
    y = age / 100 + rng.normal(0, 0.1, n)
    result = review(Ridge(), X, y, group_features="age", cv=2)
    assert result.audit.impact.gain > 0.9 * y.var()
