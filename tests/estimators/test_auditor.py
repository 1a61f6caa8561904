import pickle
from copy import copy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC

from sklearn_bop import AuditWarning, PersonalizationAuditor, audit_predictions
from sklearn_bop.datasets import make_personalization

ATTRIBUTES = ["sex", "age_group"]


def assert_same_table(one, other):
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame())


@pytest.mark.parametrize(
    ("model", "metric", "method"),
    [
        (LogisticRegression(), None, "predict"),
        (LogisticRegression(), "false_negative_rate", "predict"),
        (LogisticRegression(), "brier", "predict_proba"),
        (LogisticRegression(), "log_loss", "predict_proba"),
        (LogisticRegression(), "roc_auc", "predict_proba"),
        (LinearSVC(), "roc_auc", "decision_function"),
        (Ridge(), "squared_error", "predict"),
        (Ridge(), lambda y, p: np.abs(y - p) ** 3, "predict"),
    ],
)
def test_audits_its_twins_predictions(auditor, train, test, model, metric, method):
    fitted = auditor(model, metric=metric).fit(*train)
    X, y = test
    twins = fitted.blind_estimator_, fitted.personalized_estimator_
    expected = audit_predictions(
        y,
        *(getattr(twin, method)(X) for twin in twins),
        group_features=X[ATTRIBUTES],
        metric=metric or "accuracy",
        epsilon=-0.01,
        alpha=0.1,
    )
    assert_same_table(fitted.audit(X, y, epsilon=-0.01, alpha=0.1), expected)
    assert fitted.bop_score(X, y) == expected.bop
    assert (
        fitted.threshold_test(X, y, epsilon=-0.01, alpha=0.1)
        == expected.threshold_test()
    )
    if metric is None:
        assert fitted.minimax_bounds(X, y, separation=0.1) == expected.minimax_bounds(
            separation=0.1
        )


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.convert_dtypes,
        lambda X: X.astype(dict.fromkeys(ATTRIBUTES, "category")),
        lambda X: X.set_axis(X.index[::-1] + 10_000),
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda X: X.to_numpy(),
        lambda X: X.to_numpy().tolist(),
        lambda X: pd.DataFrame(X.to_numpy()),
        lambda X: pd.concat({"top": X}, axis=1),
    ],
)
@pytest.mark.parametrize("encoding", ["auto", "intersectional", "decoupled"])
def test_every_container_gives_the_same_audit(auditor, train, test, convert, encoding):
    expected = auditor(group_encoding=encoding).fit(*train).audit(*test)
    X = convert(train[0])
    before = pickle.dumps(X)
    fitted = auditor(group_features=[0, 1], group_encoding=encoding)
    found = fitted.fit(X, list(train[1])).audit(convert(test[0]), pl.Series(test[1]))
    assert_same_table(found, expected)
    named = isinstance(getattr(X, "column_names", getattr(X, "columns", [0]))[0], str)
    assert found.attributes == (("sex", "age_group") if named else ("x0", "x1"))
    assert pickle.dumps(X) == before


@pytest.mark.parametrize("encoding", ["auto", "onehot", "decoupled"])
def test_sparse_input(auditor, encoding):
    (X, y), (X_new, y_new) = (
        make_personalization(1000, as_frame=False, random_state=s) for s in (0, 1)
    )
    dense = auditor(group_features=[0, -4], group_encoding=encoding).fit(X, y)
    fitted = clone(dense).fit(sparse.coo_array(X), y)
    assert fitted.audit(sparse.csr_matrix(X_new), y_new) == dense.audit(X_new, y_new)


@pytest.mark.parametrize("labels", [(3, 7), ("no", "yes"), (False, True)])
def test_predicts_the_users_labels(auditor, train, test, labels):
    labels = np.array(labels)
    plain = auditor(metric="false_positive_rate").fit(*train)
    fitted = auditor(metric="false_positive_rate", pos_label=labels[1])
    fitted.fit(train[0], labels[train[1]])
    assert_array_equal(fitted.predict(test[0]), labels[plain.predict(test[0])])
    assert_same_table(fitted.audit(test[0], labels[test[1]]), plain.audit(*test))


def test_labels_at_audit_are_checked_against_the_classes(auditor, train, test):
    fitted, (X, y) = auditor().fit(*train), test
    assert fitted.audit(X[y == 1], y[y == 1]).by_group["n"].sum() == y.sum()
    with pytest.raises(ValueError, match="y holds 2, but the models' classes"):
        fitted.audit(X, y + 1)
    with pytest.warns(AuditWarning, match="Both models are wrong on those rows"):
        assert fitted.audit(X, np.r_[2, y[1:]]).by_group["n"].sum() == len(y)


@pytest.mark.parametrize("encoding", ["auto", "onehot", "intersectional", "decoupled"])
@pytest.mark.parametrize("as_frame", [True, False])
@pytest.mark.parametrize("in_training", [True, False])
def test_missing_attributes_are_a_group(auditor, encoding, as_frame, in_training):
    def rows(seed, gaps):
        X, y = make_personalization(900, as_frame=as_frame, random_state=seed)
        if gaps:
            (X.iloc if as_frame else X)[:300, 0] = np.nan
        return X, y

    fitted = auditor(group_features=[0, 1], group_encoding=encoding)
    table = fitted.fit(*rows(0, in_training)).audit(*rows(1, True)).to_frame()
    assert table.n[[key[0] is None for key in table.group]].sum() == 300


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(max_iter=5),
        make_pipeline(SimpleImputer(), LogisticRegression()),
    ],
)
def test_a_model_that_takes_gaps_sees_them(auditor, model):
    X, y = make_personalization(900, as_frame=False, random_state=0)
    X[:200, 1] = np.nan
    found = auditor(model, [0, 1]).fit(X, y).predict_proba(X)
    assert_allclose(found, clone(model).fit(X, y).predict_proba(X))


def test_absent_and_new_groups_are_listed(auditor, train, test):
    fitted = auditor().fit(*train)
    audit = fitted.audit(test[0].replace({"sex": {"male": "other"}}), test[1])
    table = audit.to_frame()
    sex = table.group.str[0]
    assert set(table.status[sex == "male"]) == {"no data"}
    assert table.n[sex == "other"].sum() == (test[0].sex == "male").sum()
    assert len(fitted.groups_) == 6


def test_bins_make_groups_and_the_model_sees_the_number(auditor, train, test):
    X, X_new = train[0].iloc[:, 2:], test[0].iloc[:, 2:]
    fitted = auditor(group_features="x0", group_bins={"x0": [0]}).fit(X, train[1])
    assert fitted.groups_ == [("< 0",), (">= 0",)]
    expected = LogisticRegression().fit(X, train[1]).predict_proba(X_new)
    assert_allclose(fitted.predict_proba(X_new), expected)
    for table in (X, X.assign(x0=np.arange(1500) % 90)):
        with pytest.warns(AuditWarning, match="looks continuous"):
            auditor(group_features="x0").fit(table, train[1])
    gaps = X.assign(x0=X.x0.where(X.index % 2 == 0))
    assert (None,) in clone(fitted).fit(gaps, train[1]).groups_


@pytest.mark.parametrize(
    ("metric", "method"), [("accuracy", "predict"), ("brier", "predict_proba")]
)
def test_out_of_fold_equals_cross_val_predict(auditor, train, metric, method):
    X, y = train
    dummies = pd.get_dummies(X, columns=ATTRIBUTES)
    blind, own = (
        cross_val_predict(LogisticRegression(), table, y, cv=3, method=method)
        for table in (X.iloc[:, 2:], dummies)
    )
    fitted = auditor(cv=3, metric=metric).fit(X, y)
    audit = fitted.audit()
    plain = audit_predictions(
        y, blind, own, group_features=X[ATTRIBUTES], metric=metric
    ).to_frame()
    found, widened = audit.to_frame(), ["gain_low", "gain_high", "status"]
    pd.testing.assert_frame_equal(
        found.drop(columns=widened), plain.drop(columns=widened)
    )
    assert audit.bop_interval[1] > plain.gain_high.min()
    assert audit.approximate
    assert audit.source == "out_of_fold"
    assert pickle.loads(pickle.dumps(fitted)).bop_score() == audit.bop
    for setting in ({"metric": np.not_equal}, {"pos_label": 0}, {"threshold": 0.2}):
        with pytest.raises(ValueError, match="changed since fit"):
            copy(fitted).set_params(**setting).audit()


def test_n_jobs_changes_nothing(auditor, train):
    one, two = (auditor(cv=2, n_jobs=n).fit(*train).audit() for n in (1, 2))
    assert one == two


def test_warns_of_folds_that_hold_a_whole_group(auditor, train):
    order = np.argsort(train[0].sex + train[0].age_group)
    with pytest.warns(AuditWarning, match="fall in one fold"):
        auditor(cv=KFold(3)).fit(train[0].iloc[order], train[1].iloc[order])


@pytest.mark.parametrize("share", [0.15, 0.22])
def test_sorted_rows_do_not_hide_what_a_group_gains(share):
    rng, n = np.random.default_rng(0), 4000
    X = np.c_[np.arange(n) < share * n, rng.normal(size=n)]
    y = 2 * X[:, 0] + X[:, 1] + rng.normal(size=n)
    model = PersonalizationAuditor(LinearRegression(), group_features=0, cv=5)
    audit = model.fit(X, y).audit()
    assert audit.recommendation.action == "personalized"
    assert audit.impact.gain == pytest.approx(4 * share * (1 - share), rel=0.15)


def test_weights_train_both_twins_but_not_the_audit(auditor, train, test):
    X, y = train
    weights = np.where(y, 5.0, 1.0)
    fitted = auditor(cv=2).fit(X, y, sample_weight=weights)
    expected = LogisticRegression().fit(X.iloc[:, 2:], y, sample_weight=weights)
    assert_allclose(fitted.blind_estimator_[-1].coef_, expected.coef_)
    assert fitted.predict(X).mean() > auditor().fit(X, y).predict(X).mean() + 0.1
    assert any("weights" in caveat for caveat in fitted.audit(*test).caveats)
    assert fitted.audit().by_group["n"].sum() == len(y)
    with pytest.raises((TypeError, ValueError), match="wieght"):
        auditor().fit(X, y, wieght=weights)


def test_metadata_routing(auditor, train):
    X, y = train
    params = {"sample_weight": np.where(y, 5.0, 1.0), "groups": np.arange(len(y)) // 5}
    expected = auditor(cv=GroupKFold(2)).fit(X, y, **params)
    assert "n_clusters" in expected.audit().by_group
    with sklearn.config_context(enable_metadata_routing=True):
        undecided = LogisticRegression().set_fit_request(sample_weight=None)
        with pytest.raises(UnsetMetadataPassedError):
            auditor(undecided, cv=GroupKFold(2)).fit(X, y, **params)
        model = LogisticRegression().set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        routed = auditor(model, cv=GroupKFold(2)).fit(X, y, **params)
        score = routed.score(X, y, sample_weight=params["sample_weight"])
    assert routed.audit() == expected.audit()
    assert score == np.average(routed.predict(X) == y, weights=params["sample_weight"])


def test_works_inside_other_meta_estimators(auditor, train, test):
    found = cross_val_predict(auditor(), *train, cv=2, method="predict_proba")
    assert found.shape == (1500, 2)
    assert CalibratedClassifierCV(auditor(), cv=2).fit(*train).score(*test) > 0.75
    fitted = auditor().fit(*train)
    assert pickle.loads(pickle.dumps(fitted)).audit(*test) == fitted.audit(*test)
    with sklearn.config_context(transform_output="pandas"):
        assert clone(fitted).fit(*train).audit(*test) == fitted.audit(*test)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"group_features": ["Sex"]}, "Did you mean 'sex'"),
        ({"group_features": ["sex", 0]}, "more than once"),
        ({"group_features": [9]}, "position 9"),
        ({"group_features": []}, "empty"),
        ({"group_features": [True, False]}, "names or positions"),
        ({"group_features": np.zeros(1500)}, "not the attributes' values"),
        ({"group_bins": {"x0": [0]}}, "not a column of group_features"),
        ({"group_encoding": "one-hot"}, "group_encoding must be one of"),
        ({"blinding": None}, "blinding must be one of"),
        ({"metric": "squared_error"}, "does not apply to a classifier"),
        ({"model": Ridge(), "metric": "accuracy"}, "does not apply to a regressor"),
        ({"model": LinearSVC(), "metric": "brier"}, "needs predict_proba"),
        ({"model": KMeans()}, "classifier or regressor"),
        ({"model": LogisticRegression}, "classifier or regressor"),
        ({"model": SVC(kernel="precomputed")}, "precomputed"),
        ({"blind_estimator": Ridge()}, "two models of one kind"),
        ({"pos_label": "yes"}, "not one of the classes"),
        ({"metric": np.not_equal, "pos_label": 1}, "cannot be passed on"),
        ({"min_group_size": 0.5}, "whole number"),
        ({"cv": []}, "training rows and test rows"),
        ({"cv": [(np.arange(1500), [])]}, "training rows and test rows"),
        ({"cv": [(np.arange(1500), np.arange(1500))]}, "same fold trains on"),
    ],
)
def test_bad_settings(auditor, train, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        auditor(**settings).fit(*train)


def test_bad_rows(auditor, train, test):
    X, y = test
    with pytest.raises(NotFittedError):
        auditor().audit(X, y)
    fitted = auditor().fit(*train)
    for method in (fitted.audit, auditor().fit):
        for rows, message in [
            ((X, y[::-1]), "mix people up"),
            ((X, y[1:]), "inconsistent numbers"),
            ((X, y.where(X.x0 > 0)), "missing values"),
            ((X[:0], y[:0]), "no rows"),
        ]:
            with pytest.raises(ValueError, match=message):
                method(*rows)
    with pytest.raises(ValueError, match="set cv"):
        fitted.audit()
    with pytest.raises(ValueError, match="no column names"):
        auditor().fit(X.to_numpy(), y)
    with pytest.raises(TypeError, match="lazy frame"):
        fitted.predict(pl.from_pandas(X).lazy())
    for model in (fitted, fitted.blind_estimator_):
        with pytest.raises(ValueError, match="same order"):
            model.predict(X.iloc[:, ::-1])


def test_random_state_seeds_the_folds(auditor, train):
    cv = KFold(2, shuffle=True)
    one, again = (auditor(cv=cv, random_state=0).fit(*train).audit() for _ in range(2))
    assert one == again
    assert cv.random_state is None


def test_weights_under_an_alias(auditor, train, test):
    weights = np.where(train[1], 5.0, 1.0)
    expected = auditor().fit(*train, sample_weight=weights).audit(*test)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(LogisticRegression().set_fit_request(sample_weight="w"))
        assert auditor(model).fit(*train, w=weights).audit(*test) == expected


def test_weights_and_scores_must_be_aligned_too(auditor, train):
    X, y = train
    with pytest.raises(ValueError, match="X and sample_weight hold the same labels"):
        auditor().fit(X, y, sample_weight=y[::-1] + 1)
    with pytest.raises(ValueError, match="mix people up"):
        auditor().fit(X, y).score(X, y[::-1])
