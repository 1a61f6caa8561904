"""Weights and clusters."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_predict,
    cross_validate,
)

from sklearn_bop import (
    AuditWarning,
    SelectivePersonalizer,
    audit_estimator,
    audit_predictions,
    bop_scorer,
    make_bop_scorer,
)

ATTRIBUTES = ["sex", "age_group"]
WEIGHTS = np.random.default_rng(0).lognormal(size=1500)
CLUSTERS = np.arange(1500) % 400
SAMPLING = {"sample_weight": WEIGHTS, "clusters": CLUSTERS}


def assert_same_table(one, other):
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame())


def assert_same_but_wider(audit, plain):
    found, expected = audit.to_frame(), plain.to_frame()
    bounds = ["gain_low", "gain_high", "status"]
    pd.testing.assert_frame_equal(
        found.drop(columns=bounds), expected.drop(columns=bounds)
    )
    assert (found.gain_low < expected.gain_low).all()


def says(audit, words):
    return any(words in caveat for caveat in audit.caveats)


@pytest.fixture(scope="module")
def fitted(auditor, train):
    return auditor().fit(*train)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_they_reach_every_entry_point(fitted, test):
    X, y = test
    expected = audit_predictions(
        y,
        fitted.blind_estimator_.predict(X),
        fitted.predict(X),
        group_features=X[ATTRIBUTES],
        **SAMPLING,
    )
    assert expected.bop != fitted.bop_score(X, y)
    assert_same_table(fitted.audit(X, y, **SAMPLING), expected)
    assert_same_table(audit_estimator(fitted, X, y, **SAMPLING), expected)
    assert fitted.bop_score(X, y, **SAMPLING) == expected.bop
    assert fitted.threshold_test(X, y, **SAMPLING) == expected.threshold_test()
    scorer = make_bop_scorer(statistic="high")
    assert scorer(fitted, X, y, **SAMPLING) == expected.bop_interval[1]
    selective = SelectivePersonalizer(FrozenEstimator(fitted))
    assert_same_table(selective.fit(X, y, **SAMPLING).audit_, expected)
    selective.fit(X, y, audit_weight=WEIGHTS, clusters=CLUSTERS)
    assert_same_table(selective.audit_, expected)
    two = pd.DataFrame({"site": CLUSTERS // 2, "bed": CLUSTERS % 2})
    assert_same_table(fitted.audit(X, y, sample_weight=WEIGHTS, clusters=two), expected)


@pytest.mark.parametrize("name", SAMPLING)
def test_they_are_checked(auditor, fitted, test, name):
    for values, message in [
        (pd.Series(SAMPLING[name])[::-1], "mix people up"),
        (SAMPLING[name][1:], "1,499"),
        ("person", "Pass the column itself"),
        (np.r_[1, np.nan, SAMPLING[name][2:]], "row 1 "),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fitted.audit(*test, **{name: values})
        with pytest.raises((TypeError, ValueError), match=message):
            auditor(cv=2).fit(*test, **{name.replace("sample", "audit"): values})
    with pytest.raises(ValueError, match="AUC compares pairs"):
        fitted.audit(*test, metric="roc_auc", **{name: SAMPLING[name]})
    with pytest.raises(ValueError, match="Pass its weights to fit as audit_weight"):
        auditor(cv=2).fit(*test).audit(**{name: SAMPLING[name]})


def test_out_of_fold(auditor, train):
    X, y = train
    blind, own = (
        cross_val_predict(
            LogisticRegression(), table, y, cv=GroupKFold(2), groups=CLUSTERS
        )
        for table in (X.iloc[:, 2:], pd.get_dummies(X))
    )
    expected = audit_predictions(
        y, blind, own, group_features=X[ATTRIBUTES], **SAMPLING
    )
    for cv, name in [
        (GroupKFold(2), "groups"),
        (GroupKFold(2), "clusters"),
        (2, "clusters"),
    ]:
        params = {name: CLUSTERS, "audit_weight": WEIGHTS}
        assert_same_but_wider(auditor(cv=cv).fit(X, y, **params).audit(), expected)
    model = SelectivePersonalizer(auditor(), cv=2).fit(X, y, **params)
    assert_same_but_wider(model.audit_, expected)
    with pytest.raises(ValueError, match="audit_weight is for the out-of-fold audit"):
        auditor().fit(X, y, audit_weight=WEIGHTS)
    with pytest.raises(ValueError, match="stands for fit's audit_weight"):
        auditor(cv=2).fit(X, y, audit_weight=-WEIGHTS)
    with pytest.raises(ValueError, match="a cluster for each fold"):
        auditor(cv=3).fit(X, y, clusters=CLUSTERS % 2)


@pytest.mark.parametrize("name", ["groups", "clusters"])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_warns_of_a_cluster_on_both_sides(auditor, train, name):
    with pytest.warns(AuditWarning, match="on both sides"):
        fitted = auditor(cv=KFold(2)).fit(*train, **{name: CLUSTERS})
    assert says(fitted.audit(), "on both sides")
    assert "split_clusters" in fitted.audit().recommendation.blockers


def test_an_audit_that_ignores_known_clusters_says_so(auditor, train, test):
    fitted = auditor(cv=GroupKFold(2), metric="roc_auc").fit(*train, groups=CLUSTERS)
    for rows in ((), test):
        with pytest.warns(AuditWarning, match="assumes independent rows"):
            audit = fitted.audit(*rows)
        assert says(audit, "assumes independent rows")
        assert audit._results.provenance.blockers == ("clusters_left_out",)
    assert not says(fitted.audit(metric="brier"), "assumes independent rows")
    clustered = fitted.audit(*test, metric="brier", clusters=400 + CLUSTERS)
    assert not says(clustered, "assumes independent rows")
    with pytest.raises(ValueError, match="AUC compares pairs"):
        fitted.fit(*train, clusters=CLUSTERS)


def test_training_weights_weight_no_audit_unasked(auditor, train, test):
    model = SelectivePersonalizer(auditor(), cv=2).fit(*train, sample_weight=WEIGHTS)
    expected = LogisticRegression().fit(train[0].iloc[:, 2:], train[1], WEIGHTS)
    assert_allclose(model.auditor_.blind_estimator_[-1].coef_, expected.coef_)
    assert "n_effective" not in model.audit_.by_group
    assert says(model.audit_, "counts every row once")
    weighted = audit_estimator(model, *test, sample_weight=WEIGHTS)
    assert not says(weighted, "counts every row once")


def test_scorers_get_them_on_request(auditor, train, routing):
    X, y = train
    model = auditor(LogisticRegression().set_fit_request(sample_weight=False))
    asking = make_bop_scorer(statistic="high")
    asking.set_score_request(sample_weight=True).set_score_request(clusters="unit")
    scoring, params = (
        {"asking": asking, "plain": bop_scorer},
        {"sample_weight": WEIGHTS, "unit": CLUSTERS},
    )
    found = cross_validate(model, X, y, cv=KFold(2), scoring=scoring, params=params)
    half, rows = auditor().fit(X[:750], y[:750]), (X[750:], y[750:])
    expected = half.audit(*rows, **{k: v[750:] for k, v in SAMPLING.items()})
    assert found["test_asking"][1] == expected.bop_interval[1]
    assert found["test_plain"][1] == half.bop_score(*rows, sample_weight=WEIGHTS[750:])
    with pytest.raises(ValueError, match="must be one of"):
        asking.set_score_request(weights=True)
    with (
        sklearn.config_context(enable_metadata_routing=False),
        pytest.raises(RuntimeError, match="needs metadata routing"),
    ):
        asking.set_score_request(clusters=True)


def test_routing_brings_them_to_fit(auditor, train, routing):
    params = {"clusters": CLUSTERS, "audit_weight": WEIGHTS}
    model = SelectivePersonalizer(auditor(), cv=2)
    search = GridSearchCV(model, {}, cv=2, error_score="raise").fit(*train, **params)
    assert search.best_estimator_.audit_ == auditor(cv=2).fit(*train, **params).audit()


def test_calibration_trains_with_routed_weights(auditor, train, routing):
    X, y = train
    model = auditor(LogisticRegression().set_fit_request(sample_weight=True))
    calibrated = CalibratedClassifierCV(model, cv=2, ensemble=False)
    inner = calibrated.fit(X, y, sample_weight=WEIGHTS).calibrated_classifiers_[0]
    expected = LogisticRegression().fit(X.iloc[:, 2:], y, WEIGHTS)
    assert_allclose(inner.estimator.blind_estimator_[-1].coef_, expected.coef_)
