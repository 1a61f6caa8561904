"""Capacities and curves from a fitted auditor, on held-out rows and out of fold."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupShuffleSplit, RepeatedKFold, cross_val_predict
from sklearn.svm import LinearSVC

from sklearn_bop import (
    Audit,
    AuditWarning,
    SelectivePersonalizer,
    audit_estimator,
    audit_predictions,
)

ATTRIBUTES = ["sex", "age_group"]
VALUES = [0.2, 0.5]
ESTIMATES = ["group", "n", "blind", "personalized", "gain", "personalized_mean"]


@pytest.fixture(scope="module")
def fitted(auditor, train):
    return auditor(cv=2, n_placebos=2, random_state=0).fit(*train)


def assert_same(one, other, columns=slice(None)):
    found, expected = (audit.to_frame().loc[:, columns] for audit in (one, other))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("threshold", [None, 0.7])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_capacity_on_held_out_rows(auditor, train, test, threshold, weighted):
    model, (X, y) = auditor(threshold=threshold).fit(*train), test
    asked = {"capacity": 0.3, "sample_weight": 1 + (X.x0 > 0) if weighted else None}
    twins = model.blind_estimator_, model.personalized_estimator_
    expected = audit_predictions(
        y,
        *(twin.predict_proba(X) for twin in twins),
        group_features=X[ATTRIBUTES],
        threshold=threshold,
        **asked,
    )
    assert_same(model.audit(X, y, **asked), expected)
    assert_same(audit_estimator(model, X, y, **asked), expected)
    assert model.bop_score(X, y, **asked) == expected.bop
    assert model.threshold_test(X, y, **asked) == expected.threshold_test()


def test_a_capacity_out_of_fold(fitted, train):
    X, y = train
    risks = (
        cross_val_predict(LogisticRegression(), table, y, cv=2, method="predict_proba")
        for table in (X.iloc[:, 2:], pd.get_dummies(X, columns=ATTRIBUTES))
    )
    expected = audit_predictions(y, *risks, group_features=X[ATTRIBUTES], capacity=0.3)
    audit = fitted.audit(capacity=0.3)
    assert_same(audit, expected, ESTIMATES)
    assert audit.source == "out_of_fold"
    assert audit.bop_interval[0] < expected.bop_interval[0]
    assert audit.placebo.n_placebos == 2


@pytest.mark.parametrize("cv", [2, RepeatedKFold(n_splits=2, n_repeats=2)])
def test_each_audit_of_a_curve_is_the_one_at_that_threshold(auditor, train, test, cv):
    settings = {"cv": cv, "n_placebos": 1, "random_state": 0, "min_group_size": 10}
    model = auditor(**settings).fit(*train)
    curves = [model.audit_curve(*rows, thresholds=VALUES) for rows in (test, ())]
    for value in VALUES:
        alone = auditor(threshold=value, metric="net_benefit", **settings).fit(*train)
        assert curves[0][value] == alone.audit(*test)
        assert curves[1][value] == alone.audit()


def test_a_curve_over_capacities(auditor, train, test):
    people = np.arange(len(train[1])) // 2
    model = auditor(threshold=0.3, cv=GroupShuffleSplit(3, test_size=0.5))
    model.fit(*train, clusters=people, audit_weight=1 + people % 3)
    for rows, sampling in ((), {}), (test, {"clusters": -1 - people}):
        curve = model.audit_curve(*rows, capacities=VALUES, **sampling)
        for value in VALUES:
            alone = model.audit(*rows, capacity=value, metric="net_benefit", **sampling)
            assert curve[value] == alone == Audit.from_json(alone.to_json())


def test_the_positive_class_is_the_auditors(auditor, fitted, train):
    X, y = train
    labels = np.where(y, "case", "well")
    model = auditor(cv=2, pos_label="case").fit(X, labels)
    found, expected = (one.audit_curve(thresholds=VALUES) for one in (model, fitted))
    assert_same(found[0.2], expected[0.2], ESTIMATES)
    with pytest.raises(ValueError, match="pos_label"):
        auditor(cv=2).fit(X, labels).audit_curve()


def test_a_curve_warns_once_of_training_rows(fitted, train):
    with pytest.warns(AuditWarning, match="training rows") as caught:
        curve = fitted.audit_curve(*train, thresholds=VALUES)
    assert len(caught) == 1
    assert {audit.source for audit in curve.values()} == {"training_rows"}


def test_groups_that_are_served_the_blind_model_compete_too(auditor, train, test):
    model = SelectivePersonalizer(auditor(), cv=2).fit(*train)
    assert "excluded" in audit_estimator(model, *test).by_group["status"]
    table = audit_estimator(model, *test, capacity=0.3).to_frame()
    blind = table[~table.group.isin(model.personalized_groups_)]
    assert "excluded" not in set(table.status)
    assert blind.changed.max() > 0


def test_what_cannot_have_a_capacity_or_a_curve(auditor, fitted, train, test):
    for model, message in (Ridge(), "regressor"), (LinearSVC(), "predict_proba"):
        other = auditor(model).fit(*train)
        with pytest.raises(ValueError, match=f"capacity.*{message}"):
            other.audit(*test, capacity=0.2)
        with pytest.raises(ValueError, match=message):
            other.audit_curve(*test)
    for rows in test, ():
        for asked, message in [
            ({"capacity": 20}, "share of the rows"),
            ({"capacity": 0.2, "metric": "brier"}, "does not judge decisions"),
            ({"capacity": 0.2, "sequential": True}, "sequential"),
        ]:
            with pytest.raises(ValueError, match=message):
                fitted.audit(*rows, **asked)
        with pytest.raises(ValueError, match="not both"):
            fitted.audit_curve(*rows, thresholds=VALUES, capacities=VALUES)
