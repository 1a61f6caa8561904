"""Hiding only some attributes, and shipping the twin without their columns."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_bop import PersonalizationAuditor
from sklearn_bop._tally.outcome import Outcome
from sklearn_bop._twins.export import export_blind
from sklearn_bop._twins.frozen import frozen_twins
from sklearn_bop._twins.tables import Layout, take_columns
from sklearn_bop._twins.trainer import make_trainer

LR = LogisticRegression()


def make_rows(seed, text=True, n=400):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["u", "v"])
    codes = rng.integers(3, size=(3, n))
    for position, name, own in zip((0, 2, 4), "abc", codes, strict=True):
        X.insert(position, name, np.array(list("pqr"))[own] if text else own + 0.5)
    signal = X.u + codes.sum(axis=0) - 3
    return X, (signal + rng.normal(size=n) > 0).to_numpy().astype(int)


def fit(model, X, y, blind_to, bins=None, **settings):
    layout = Layout.find(X, [0, 2, 4], bins)
    hidden = layout.hiding(blind_to, X)
    defaults = {"blind_estimator": None, "group_encoding": "auto", "blinding": "auto"}
    trainer = make_trainer(
        model,
        X,
        layout,
        layout.groups(X),
        y=y,
        hidden=hidden,
        params={},
        blind_params={},
        outcome=Outcome(),
        seed=0,
        **defaults | settings,
    )
    return trainer.train(hidden), hidden


def check_export(blind, hidden, X, standalone=True):
    exported = pickle.dumps(export_blind(blind, hidden))
    assert (b"sklearn_bop" not in exported) == standalone
    found = pickle.loads(exported).predict_proba(take_columns(X, hidden.others(X)))
    # A matrix product rounds differently when the same cells lie in another order.
    rounding = 4 * np.finfo(found.dtype).eps
    assert_allclose(found, blind.predict_proba(X), rtol=0, atol=rounding)


def encoding(columns):
    one_hot = OneHotEncoder(sparse_output=False)
    encode = make_column_transformer((one_hot, columns), remainder="passthrough")
    return make_pipeline(encode, LR)


@pytest.mark.parametrize(
    "group_encoding", ["auto", "onehot", "intersectional", "decoupled"]
)
def test_hiding_one_attribute_is_like_never_having_had_it(auditor, group_encoding):
    (X, y), (new, _) = make_rows(0), make_rows(1)
    blind, hidden = fit(LR, X, y, "b", group_encoding=group_encoding)
    by_hand = auditor(LR, ["a", "c"], group_encoding=group_encoding)
    expected = by_hand.fit(X.drop(columns="b"), y).predict_proba(new.drop(columns="b"))
    assert_allclose(blind.predict_proba(new), expected)
    check_export(blind, hidden, new, standalone=group_encoding in ("auto", "onehot"))


@pytest.mark.parametrize("columns", [["a", "b", "c"], [0, 2, 4]])
def test_hiding_one_attribute_behind_a_column_transformer(columns):
    (X, y), (new, _) = make_rows(0), make_rows(1)
    blind, _ = fit(encoding(columns), X, y, [-3])
    by_hand = clone(encoding(["a", "c"])).fit(X.drop(columns="b"), y)
    expected = by_hand.predict_proba(new.drop(columns="b"))
    assert_allclose(blind.predict_proba(new), expected)


@pytest.mark.parametrize("blind_to", [None, [2], [4, 0]])
@pytest.mark.parametrize("model", [LR, encoding([0, 2, 4])])
@pytest.mark.parametrize(
    ("text", "convert"),
    [
        (True, lambda X: X.set_axis(X.index[::-1] * 2)),
        (True, lambda X: X.astype({"a": "category", "b": "category"})),
        (True, pl.from_pandas),
        (True, np.asarray),
        (False, np.asarray),
        (False, lambda X: X.to_numpy(dtype=np.float32)),
    ],
)
def test_the_export_needs_only_scikit_learn(model, blind_to, text, convert):
    (X, y), (new, _) = make_rows(0, text), make_rows(1, text)
    check_export(*fit(model, convert(X), y, blind_to), convert(new))


@pytest.mark.parametrize(
    "convert", [sparse.csr_array, sparse.csc_matrix, lambda X: pd.DataFrame(X.values)]
)
@pytest.mark.parametrize("blinding", ["drop", "constant"])
def test_tables_without_names(convert, blinding):
    (X, y), (new, _) = make_rows(0, False), make_rows(1, False)
    check_export(*fit(LR, convert(X), y, None, blinding=blinding), convert(new))


def test_gaps_and_new_values_in_the_attributes_that_stay():
    X, y = make_rows(0)
    X["c"] = make_rows(0, False)[0].c.mask(X.index < 40)
    blind, hidden = fit(LR, X, y, "b")
    check_export(blind, hidden, X.assign(a=X.a.mask(X.u > 1, "new").mask(X.u < -1)))


def test_a_twin_that_drops_the_attributes_is_the_users_own_model():
    X, y = make_rows(0)
    blind, hidden = fit(HistGradientBoostingClassifier(max_iter=3), X, y, None)
    exported = export_blind(blind, hidden)
    assert type(exported) is HistGradientBoostingClassifier
    assert exported is not blind[-1]
    assert_array_equal(exported.feature_names_in_, ["u", "v"])


@pytest.mark.parametrize("columns", [["v", "u"], ["v", "b", "u"]])
def test_frozen_models(columns):
    X, y = make_rows(0, False)
    layout = Layout.find(X, [0, 2, 4], None)
    model = make_pipeline(make_column_transformer(("passthrough", ["u", "v"])), LR)
    models = clone(LR).fit(X, y), clone(model).fit(X[columns], y)
    twins = frozen_twins(*map(FrozenEstimator, models), X, layout, "auto")
    check_export(twins.blind, layout, X)


@pytest.mark.parametrize(
    ("blind_to", "message"),
    [
        ([], "blind_to is empty"),
        (["u"], "blind_to names 'u', which is not a column of group_features"),
        ([1], "blind_to"),
        (["a", 0], "more than once"),
    ],
)
def test_only_attributes_can_be_hidden(blind_to, message):
    with pytest.raises(ValueError, match=message):
        fit(LR, *make_rows(0), blind_to)


def scaling(*others):
    return make_column_transformer((StandardScaler(), ["a"]), *others)


@pytest.mark.parametrize(
    ("grid", "left"),
    [
        ({"first__standardscaler__with_std": [True, False], "last__C": [1, 1e-4]}, 2),
        ([{"first__standardscaler": ["passthrough"]}, {"last__C": [1e-4]}], 2),
        (
            {
                "first": [
                    scaling(("passthrough", ["u"])),
                    scaling(("passthrough", ["v"])),
                ]
            },
            1,
        ),
    ],
)
def test_an_exported_search_can_be_fitted_again(grid, left):
    X, y = make_rows(0, text=False)
    model = Pipeline([("first", scaling(("passthrough", ["u", "v"]))), ("last", LR)])
    auditor = PersonalizationAuditor(
        GridSearchCV(model, grid, cv=2), group_features="a"
    )
    exported, rest = auditor.fit(X, y).export_blind(), X.drop(columns="a")
    again = clone(exported).fit(rest, y)
    assert_allclose(again.predict_proba(rest), exported.predict_proba(rest))
    assert len(again.cv_results_["params"]) == left
