"""Models that are particular about their labels, their settings or their columns."""

import pickle

import numpy as np
import pytest
from catboost import CatBoostClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from sklearn_bop._twins.decoupled import DecoupledModel
from sklearn_bop._twins.tables import Layout
from sklearn_bop._twins.views import SelectColumns
from sklearn_bop.datasets import make_personalization

(A, b), NEW = (
    make_personalization(600, as_frame=False, random_state=s) for s in (0, 1)
)
LR, XGB = LogisticRegression(), XGBClassifier(n_estimators=3, n_jobs=1)


def catboost(**settings):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return CatBoostClassifier(iterations=5, **quiet, **settings)


@pytest.mark.parametrize("validates", [False, True])
def test_decoupled_xgboost_when_a_group_lacks_a_class(auditor, validates):
    y, own = np.where(A[:, 0] == 0, 2 * b, b + (A[:, 2] > 0)), A[:, 0] == 0
    params = {"eval_set": [(NEW[0], np.arange(600) % 3)], "verbose": 0}
    fitted = auditor(XGB, [0], group_encoding="decoupled")
    fitted.fit(A, y, **params if validates else {})
    expected = clone(XGB).fit(A[own, 1:], b[own]).predict_proba(A[own, 1:])
    assert_allclose(fitted.predict_proba(A[own]), np.insert(expected, 1, 0, axis=1))
    assert_array_equal(fitted.predict(A[own]), 2 * expected.argmax(axis=1))


@pytest.mark.parametrize("encoding", ["auto", "decoupled"])
def test_a_fold_that_lacks_a_class_under_xgboost(auditor, encoding):
    y, folds = np.r_[1, 2 * b[1:]], KFold(2)
    fitted = auditor(XGB, [0], cv=folds, group_encoding=encoding).fit(A, y)
    (first, second), rest = np.split(np.arange(600), 2), A[:, 1:]
    predicted = np.r_[
        2 * clone(XGB).fit(rest[second], b[second]).predict(rest[first]),
        clone(XGB).fit(rest[first], y[first]).predict(rest[second]),
    ]
    table = fitted.audit().by_group
    assert_allclose(
        np.average(table["blind"], weights=table["n"]), np.mean(predicted == y)
    )


def test_the_decoupled_model_is_an_estimator_of_its_own():
    model = DecoupledModel(LR, SelectColumns([2, 3, 4]), Layout.find(A, [0], None))
    fitted, own = clone(model).fit(A, b), A[:, 0] == 1
    expected = clone(LR).fit(A[own, 2:], b[own]).predict_proba(A[own, 2:])
    assert_allclose(fitted.predict_proba(A[own]), expected)
    pooled = clone(LR).fit(A[:, 2:], b).predict_proba(A[:, 2:])
    assert_allclose(fitted.predict_proba(A + np.eye(5)[0] * 9), pooled)


def test_scores_follow_the_models_order_of_classes(auditor):
    class Reversed(LinearSVC):
        def fit(self, X, y):
            super().fit(X, 1 - y).classes_ = np.array([1, 0])
            return self

    fitted = auditor(Reversed(), [0], metric="roc_auc").fit(A, b)
    table, (X, y) = fitted.audit(*NEW).by_group, NEW
    own = X[:, 0] == table["group"][0][0]
    expected = roc_auc_score(y[own], -fitted.decision_function(X[own]))
    assert expected > 0.5
    assert_allclose(table["personalized"][0], expected)


def test_a_frozen_step_is_accepted_only_if_it_reads_no_attribute(auditor):
    def model(column):
        scaler = FrozenEstimator(StandardScaler().fit(NEW[0][:, :1] * 9))
        columns = make_column_transformer((scaler, [column]), remainder="passthrough")
        return make_pipeline(columns, LR)

    expected = clone(model(1)).fit(A[:, 1:], b).predict_proba(A[:, 1:])
    found = auditor(model(2), [0]).fit(A, b).blind_estimator_.predict_proba(A)
    assert_allclose(found, expected)
    with pytest.raises(ValueError, match="FrozenEstimator nested"):
        auditor(model(0), [0]).fit(A, b)


def test_a_reloaded_catboost_model_can_be_frozen(auditor, train):
    X, y = train[0].assign(sex=lambda X: (X.sex == "male") * 1), train[1]
    X = X.drop(columns="age_group")
    for own, rest, blinding in [
        (X, X[["x2", "x0"]], "auto"),
        (X.to_numpy(), X.to_numpy()[:, 1:], "drop"),
    ]:
        models = pickle.loads(pickle.dumps([catboost().fit(t, y) for t in (own, rest)]))
        model, blind = map(FrozenEstimator, models)
        fitted = auditor(model, [0], blind_estimator=blind, blinding=blinding).fit(
            own, y
        )
        assert_array_equal(fitted.blind_estimator_.predict(own), blind.predict(rest))


def test_categories_of_catboost(auditor, train, test):
    names = ["sex", "age_group"]
    with pytest.raises(RuntimeError, match="Pass a tuple"):
        auditor(catboost(cat_features=names)).fit(*train)
    fitted = auditor(catboost(cat_features=tuple(names))).fit(*train)
    # CatBoost grows other trees when it has a categorical column, even a constant one.
    assert "held constant" in " ".join(fitted.audit(*test).caveats)


def test_a_randomized_prediction_is_no_sign_of_reading_the_attributes(auditor):
    class Randomized(LogisticRegression):
        rng = np.random.default_rng(0)

        def predict_proba(self, X):
            return self.rng.dirichlet([1, 1], len(X))

    model, blind = (
        FrozenEstimator(kind.fit(A, b)) for kind in (clone(LR), Randomized())
    )
    fitted = auditor(model, [0], blind_estimator=blind, blinding="constant").fit(A, b)
    assert fitted.blinding_ == "constant"


@pytest.mark.parametrize("encoding", ["auto", "decoupled"])
@pytest.mark.parametrize("level", ["female", "male"])
@pytest.mark.parametrize("in_a_branch", [True, False])
def test_an_encoder_that_drops_named_categories(
    auditor, train, encoding, level, in_a_branch
):
    def model(drop):
        steps = make_pipeline(
            SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop=drop)
        )
        if in_a_branch:
            steps = make_column_transformer((steps, list(range(len(drop)))))
        return make_pipeline(steps, LR)

    X, y = train[0].iloc[:, :2], train[1]
    fitted = auditor(model([level, "65+"]), ["sex"], group_encoding=encoding).fit(X, y)
    expected = clone(model(["65+"])).fit(X.iloc[:, 1:], y).predict_proba(X.iloc[:, 1:])
    assert_allclose(fitted.blind_estimator_.predict_proba(X), expected)


BOOSTING = HistGradientBoostingClassifier(max_iter=5, monotonic_cst=[0] * 5)


@pytest.mark.parametrize(
    "model",
    [
        clone(BOOSTING).set_params(max_features=0.5),
        GridSearchCV(BOOSTING, {"max_features": [0.5, 1.0]}, cv=2),
        RandomForestClassifier(5, monotonic_cst=[0] * 5),
        clone(XGB).set_params(colsample_bynode=0.5, monotone_constraints=(0,) * 5),
    ],
)
def test_trees_that_sample_columns_feel_a_constant_one(auditor, model):
    caveats = auditor(model, [0, 1]).fit(A, b).audit(*NEW).caveats
    assert "held constant" in " ".join(caveats)
