"""Spans, thresholds and cut-offs, given to an auditor or to one of its audits."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

from sklearn_bop import (
    PersonalizationAuditor,
    SelectivePersonalizer,
    audit_attributes,
    audit_envy,
    audit_estimator,
    audit_predictions,
    make_bop_scorer,
)

SPAN = 0.1, 0.4


def people(seed, n=1500):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(2, size=n), rng.normal(size=n)])
    number = 75 - 15 * X[:, 0] + 12 * X[:, 1] + rng.normal(0, 10, n)
    return X, number, np.where(number < 55, "ill", "well")


X, NUMBER, Y = people(0)
X_NEW, NUMBER_NEW, Y_NEW = people(1)


def classifier(**settings):
    model = LogisticRegression()
    return PersonalizationAuditor(model, group_features=0, pos_label="ill", **settings)


def assert_alike(audit, expected):
    assert (audit.metric, audit.threshold) == (expected.metric, expected.threshold)
    for name in ("blind", "gain", "gain_low", "blind_mean"):
        np.testing.assert_allclose(audit.by_group[name], expected.by_group[name])


def twins(auditor):
    return auditor.blind_estimator_, auditor.personalized_estimator_


@pytest.mark.parametrize("threshold", [0.2, SPAN, np.array(SPAN)], ids=str)
def test_a_threshold_needs_no_refit(threshold):
    own = classifier(threshold=threshold, cv=3).fit(X, Y)
    other = classifier(metric="brier", cv=3).fit(X, Y)
    risks = [twin.predict_proba(X_NEW)[:, 0] for twin in twins(own)]
    expected = audit_predictions(
        Y_NEW, *risks, group_features=X_NEW[:, 0], pos_label="ill", threshold=threshold
    )
    assert expected.metric == "net_benefit"
    assert_alike(own.audit(X_NEW, Y_NEW), expected)
    assert_alike(audit_estimator(other, X_NEW, Y_NEW, threshold=threshold), expected)
    assert make_bop_scorer()(own, X_NEW, Y_NEW) == pytest.approx(expected.bop)
    scorer = make_bop_scorer(threshold=threshold)
    assert scorer(other, X_NEW, Y_NEW) == pytest.approx(expected.bop)
    saved = pickle.loads(pickle.dumps(own))
    assert_alike(other.audit(threshold=threshold), saved.audit())
    assert_alike(own.audit(metric="brier"), other.audit())


def test_an_auditor_with_a_span_decides_at_its_middle():
    auditor = classifier(threshold=SPAN).fit(X, Y)
    blind, personalized = (t.predict_proba(X_NEW)[:, 0] >= 0.25 for t in twins(auditor))
    assert np.array_equal(auditor.predict(X_NEW) == "ill", personalized)
    assert np.array_equal(auditor.export_blind().predict(X_NEW[:, 1:]) == "ill", blind)


def test_the_other_tools_take_a_span():
    auditor = classifier(threshold=SPAN, cv=5)
    selective = SelectivePersonalizer(auditor).fit(X, Y)
    assert selective.audit_.threshold == SPAN
    assert audit_estimator(selective, X_NEW, Y_NEW).bop > 0
    assert audit_envy(clone(auditor).fit(X, Y), X_NEW, Y_NEW).verdict == "certified"
    (audit,) = audit_attributes(auditor, X, Y, None, None).values()
    assert_alike(audit, selective.audit_)


def test_a_cut_off_needs_no_refit():
    folds = [(np.arange(700), np.arange(700, 1500))]
    auditor = PersonalizationAuditor(LinearRegression(), group_features=0, cv=folds)
    auditor.fit(X, NUMBER)
    decisions = [twin.predict(X_NEW) < 60 for twin in twins(auditor)]
    for options in {}, {"threshold": 0.3}, {"metric": "false_negative_rate"}:
        expected = audit_predictions(
            NUMBER_NEW < 60, *decisions, group_features=X_NEW[:, 0], **options
        )
        assert_alike(
            auditor.audit(X_NEW, NUMBER_NEW, cutoff="<60", **options), expected
        )
    half = clone(auditor).set_params(cv=None).fit(X[:700], NUMBER[:700])
    held_out = make_bop_scorer(cutoff="<60")(half, X[700:], NUMBER[700:])
    assert auditor.audit(cutoff="<60").bop == held_out
    with pytest.raises(ValueError, match="cutoff"):
        auditor.audit(threshold=0.3)


def test_a_classifier_takes_no_cut_off():
    with pytest.raises(ValueError, match="pass threshold"):
        classifier().fit(X, Y).audit(X_NEW, Y_NEW, cutoff="<60")


def test_min_group_size_needs_no_refit():
    auditor = classifier(cv=3).fit(X, Y)
    larger = max(auditor.audit().by_group["n"])
    status = auditor.audit(min_group_size=larger).by_group["status"]
    assert list(status).count("excluded") == 1
