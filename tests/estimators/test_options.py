"""Thresholds, other metrics, blind_to, and sequential audits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

from sklearn_bop import (
    AuditWarning,
    SelectivePersonalizer,
    audit_estimator,
    audit_predictions,
    make_bop_scorer,
)
from sklearn_bop.datasets import make_personalization

ATTRIBUTES = ["sex", "age_group"]


def assert_same_table(one, other):
    pd.testing.assert_frame_equal(one.to_frame(), other.to_frame())


@pytest.fixture(scope="module")
def deciding(auditor, train):
    return auditor(threshold=0.2, cv=2).fit(*train)


@pytest.mark.parametrize(
    "metric",
    ["accuracy", "net_benefit", "balanced_accuracy", "false_negative_rate", "brier"],
)
def test_any_metric_at_a_threshold(deciding, train, test, metric):
    X, y = test
    twins = deciding.blind_estimator_, deciding.personalized_estimator_
    settings = {"metric": metric, "margin": None if "balanced" in metric else 0.03}
    expected = audit_predictions(
        y,
        *(twin.predict_proba(X)[:, 1] for twin in twins),
        group_features=X[ATTRIBUTES],
        threshold=None if metric == "brier" else 0.2,
        **settings,
    )
    found = deciding.audit(X, y, **settings)
    assert_same_table(found, expected)
    assert (found.threshold, found.impact) == (expected.threshold, expected.impact)
    assert audit_estimator(deciding, X, y, **settings) == found
    assert deciding.bop_score(X, y, metric=metric) == expected.bop
    assert make_bop_scorer(metric=metric)(deciding, X, y) == expected.bop
    assert deciding.threshold_test(X, y, metric=metric) == expected.threshold_test()
    refitted = clone(deciding).set_params(metric=metric).fit(*train)
    assert deciding.audit(metric=metric) == refitted.audit()


@pytest.mark.parametrize("labels", [("ill", "well"), (2.0, 1.0), (False, True)])
def test_what_is_audited_is_what_is_served(auditor, train, test, labels):
    (X, y), labels = test, np.array(labels)
    fitted = auditor(threshold=0.2, pos_label=labels[0], metric="false_negative_rate")
    fitted.fit(train[0], labels[train[1]])
    at, y = list(fitted.classes_).index(labels[0]), labels[y]
    twins = fitted.blind_estimator_, fitted.personalized_estimator_
    blind, own = (labels[1 * (t.predict_proba(X)[:, at] < 0.2)] for t in twins)
    assert_array_equal(fitted.predict(X), own)
    assert fitted.score(X, y) == np.mean(own == y)
    exported = pickle.loads(pickle.dumps(fitted.export_blind()))
    assert_array_equal(exported.predict(X.drop(columns=ATTRIBUTES)), blind)
    frozen = FrozenEstimator(fitted.set_params(min_group_size=50))
    model = SelectivePersonalizer(frozen, rule="not_refuted").fit(X, y)
    personalized = model.served_by(X) == "personalized"
    assert 0 < personalized.mean() < 1
    assert_array_equal(model.predict(X), np.where(personalized, own, blind))
    for row in model.audit_.to_frame().itertuples():
        rows = (X.sex == row.group[0]) & (X.age_group == row.group[1])
        recall = recall_score(y[rows], own[rows], pos_label=labels[0])
        assert row.personalized == pytest.approx(1 - recall)
    text = " ".join(str(model.disclosure_table()).split())
    assert "judged by false negative rate at a threshold of 0.2" in text
    assert all(caveat in text for caveat in model.audit_.caveats)


@pytest.mark.parametrize("threshold", [None, 0.2])
def test_one_class_of_many(auditor, train, test, threshold):
    def three(X, y):
        return X, np.where(X.x1 > 1, "c", np.array(["a", "b"])[y])

    settings = {
        "metric": "false_positive_rate",
        "pos_label": "b",
        "threshold": threshold,
    }
    fitted, (X, y) = auditor(**settings).fit(*three(*train)), three(*test)
    predicted = fitted.predict(X)
    assert set(predicted) == set("abc")
    if threshold:
        assert_array_equal(predicted == "b", fitted.predict_proba(X)[:, 1] >= threshold)
    for row in fitted.audit(X, y).to_frame().itertuples():
        rows = (X.sex == row.group[0]) & (X.age_group == row.group[1]) & (y != "b")
        assert row.personalized == pytest.approx(np.mean(predicted[rows] == "b"))


def test_accuracy_names_the_error_rates_by_pos_label(auditor, train, test):
    audit = auditor(pos_label=0).fit(*train).audit(*test)
    assert audit._results.tally.class_pair.positive == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"threshold": 20}, "strictly between 0 and 1"),
        ({"threshold": 0.2, "model": Ridge()}, "does not apply to a regressor"),
        ({"threshold": 0.2, "model": LinearSVC()}, "needs predict_proba"),
        ({"metric": "net_benefit"}, "needs threshold"),
        ({"blind_to": ["x0"]}, "not a column of group_features"),
    ],
)
def test_bad_settings(auditor, train, settings, message):
    with pytest.raises(ValueError, match=message):
        auditor(**settings).fit(*train)


def test_a_threshold_never_guesses_the_positive_class(auditor, train):
    with pytest.raises(ValueError, match="Pass it as pos_label"):
        auditor(threshold=0.2).fit(train[0], train[1] + 1)


def test_a_metric_that_nobody_asked_for_does_not_stop_fit(auditor, train):
    class Vague(GaussianNB):
        def predict_proba(self, X):
            return 2 * super().predict_proba(X)

    X, y = make_personalization(500, as_frame=False, random_state=0)
    fitted = auditor(Vague(), [0], cv=2).fit(X, y)
    assert fitted.bop_score() == auditor(GaussianNB(), [0], cv=2).fit(X, y).bop_score()
    with pytest.raises(ValueError, match="no out-of-fold tally by 'brier'"):
        fitted.audit(metric="brier")


def test_blind_to_hides_only_those_attributes(auditor, train, test):
    fitted = auditor(blind_to=["sex"]).fit(*train)
    X, X_new = (rows[0].drop(columns="sex") for rows in (train, test))
    by_hand = LogisticRegression().fit(pd.get_dummies(X), train[1])
    assert_allclose(
        fitted.export_blind().predict_proba(X_new),
        by_hand.predict_proba(pd.get_dummies(X_new)),
        atol=1e-6,
    )
    audit = fitted.audit(*test)
    assert (audit.attributes, audit._results.provenance.compared) == (
        tuple(ATTRIBUTES),
        ("sex",),
    )
    assert list(audit._results.provenance.predictability) == ["sex"]
    whole = auditor(blind_to=ATTRIBUTES).fit(*train)
    assert whole.audit(*test) == auditor().fit(*train).audit(*test)
    assert type(whole.export_blind()) is LogisticRegression


def test_sequential_audits_know_their_models(auditor, deciding, train, test):
    def batch(fitted, seed):
        rows = make_personalization(500, random_state=seed)
        return audit_estimator(fitted, *rows, sequential=True)

    first = batch(deciding, 2)
    assert (first + batch(pickle.loads(pickle.dumps(deciding)), 3)).sequential
    assert (first + batch(auditor(threshold=0.2).fit(*train), 3)).sequential
    for other in (
        auditor(threshold=0.2).fit(*test),
        auditor(GaussianNB(), threshold=0.2).fit(*train),
    ):
        with pytest.warns(AuditWarning, match="different fitted models"):
            first + batch(other, 3)
    with pytest.raises(ValueError, match="Audit held-out rows"):
        deciding.audit(sequential=True)
    with pytest.raises(ValueError, match="cannot take sample_weight"):
        deciding.audit(*test, sequential=True, sample_weight=test[1] + 1)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        RandomForestClassifier(3, random_state=0),
        HistGradientBoostingClassifier(max_iter=3),
    ],
)
def test_frozen_models_are_known_whatever_rows_fit_saw(auditor, model):
    rows = [make_personalization(500, as_frame=False, random_state=s) for s in range(3)]

    def trained(X, y):
        return [clone(model).fit(table, y) for table in (X, X[:, 2:])]

    def fingerprint(pair, rows):
        own, blind = map(FrozenEstimator, pair)
        fitted = auditor(own, [0, 1], blind_estimator=blind, blinding="drop").fit(*rows)
        return fitted.audit(*rows, sequential=True)._results.provenance.models

    pair = trained(*rows[0])
    known = fingerprint(pair, rows[1])
    assert fingerprint(pickle.loads(pickle.dumps(pair)), rows[2]) == known
    assert fingerprint(trained(*rows[2]), rows[1]) != known


@pytest.mark.parametrize("cv", [None, 2])
@pytest.mark.parametrize("metric", ["accuracy", "brier", "log_loss"])
def test_pos_label_names_the_class_that_is_described(auditor, train, test, metric, cv):
    model = auditor(metric=metric, pos_label=0, cv=cv).fit(*train)
    table, y = (
        (model.audit() if cv else model.audit(*test)).by_group,
        (train if cv else test)[1],
    )
    assert np.average(table["observed"], weights=table["n"]) == pytest.approx(
        np.mean(y == 0)
    )
