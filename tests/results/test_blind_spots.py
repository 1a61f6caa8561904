"""A metric that cannot see what the models are for gives no advice."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedKFold

from sklearn_bop import (
    Audit,
    AuditWarning,
    PersonalizationAuditor,
    SelectivePersonalizer,
    audit_predictions,
)


def people(n=8000, seed=0):
    """Return rows in which a rare outcome is commoner in group 1."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"g": rng.integers(2, size=n), "x": rng.normal(size=n)})
    return X, 1 * (rng.random(n) < expit(X["x"] + 1.5 * X["g"] - 2.8))


@pytest.mark.parametrize("metric", ["accuracy", "brier", "log_loss"])
def test_class_weights_give_no_advice(metric, codes):
    model = LogisticRegression(class_weight="balanced")
    auditor = PersonalizationAuditor(model, group_features="g", metric=metric)
    audit = auditor.fit(*people()).audit(*people(seed=1))
    assert audit.verdict == "refuted"
    assert audit.recommendation.action == "undecided"
    assert "blind_spot" in codes(audit)


def test_the_remedy_gives_the_right_advice():
    model = CalibratedClassifierCV(LogisticRegression(class_weight="balanced"))
    auditor = PersonalizationAuditor(model, group_features="g", metric="brier")
    audit = auditor.fit(*people()).audit(*people(seed=1))
    assert audit.recommendation.action == "personalized"


def test_such_an_audit_chooses_no_groups():
    model = LogisticRegression(class_weight="balanced")
    auditor = PersonalizationAuditor(model, group_features="g")
    with pytest.warns(AuditWarning, match="every group is served the blind model"):
        selective = SelectivePersonalizer(auditor, cv=2).fit(*people())
    assert "certified" in selective.audit_.by_group["status"]
    assert selective.personalized_groups_ == []


@pytest.mark.parametrize(
    ("blind", "personalized", "far"),
    [(1, 1, True), (-1, -1, True), (1, 0, False), (1, -1, False), (0.1, 0.1, False)],
)
def test_both_twins_must_be_far_off_on_one_side(codes, blind, personalized, far):
    rng = np.random.default_rng(0)
    score = rng.normal(size=20_000) - 1.5
    y = 1 * (rng.random(20_000) < expit(score))
    risks = expit(score + blind), expit(score + personalized)
    audit = audit_predictions(y, *risks, group_features=y * 0, metric="brier")
    assert ("blind_spot" in codes(audit)) is far


def test_chance_does_not_end_the_advice_of_a_small_audit(codes):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        risk = expit(rng.normal(size=120) - 2)
        y = 1 * (rng.random(120) < risk)
        audit = audit_predictions(y, risk, risk, group_features=y * 0, metric="brier")
        alarms += "blind_spot" in codes(audit)
    assert alarms <= 3


def draw_classes(risks, rng):
    return (rng.random((len(risks), 1)) > risks.cumsum(axis=1)[:, :-1]).sum(axis=1)


def three_classes(n=6000, seed=0):
    """Return rows in which two rare classes are commoner in group 1."""
    X, _ = people(n, seed)
    odds = np.c_[0 * X.x, X.x + 1.5 * X.g - 2.8, 1.5 * X.g - X.x - 3]
    risks = softmax(odds, axis=1)
    return X, draw_classes(risks, np.random.default_rng(seed + 9)), risks


@pytest.mark.parametrize("metric", ["accuracy", "brier", "log_loss"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_class_weights_on_several_classes_give_no_advice(metric, class_weight, codes):
    model = LogisticRegression(class_weight=class_weight)
    cv = RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    auditor = PersonalizationAuditor(model, group_features="g", metric=metric, cv=cv)
    audit = auditor.fit(*three_classes()[:2]).audit()
    assert ("blind_spot" in codes(audit)) is (class_weight is not None)
    if class_weight:
        assert audit.recommendation.action == "undecided"
        assert Audit.from_json(audit.to_json()).recommendation == audit.recommendation


def test_decisions_that_all_but_ignore_the_rarer_classes_give_no_advice(codes):
    X, y, _ = three_classes()
    audit = audit_predictions(y, 0 * y, 1 * (X.x > 2.5), group_features=X.g)
    assert "blind_spot" in codes(audit)


@pytest.mark.parametrize("metric", ["accuracy", "brier"])
@pytest.mark.parametrize("n_classes", [4, 60])
def test_true_risks_of_many_classes_raise_no_alarm(codes, metric, n_classes):
    rng, classes = np.random.default_rng(0), np.arange(n_classes)
    for _ in range(20):
        risks = softmax(rng.normal(size=(400, n_classes)) - np.log1p(classes), axis=1)
        y = draw_classes(risks, rng)
        said = risks if metric == "brier" else risks.argmax(axis=1)
        audit = audit_predictions(
            y, said, said, group_features=0 * y, metric=metric, labels=classes
        )
        assert "blind_spot" not in codes(audit)


def audit_classes(y, blind, personalized, metric, weights=None):
    if metric == "accuracy":
        blind, personalized = blind.argmax(axis=1), personalized.argmax(axis=1)
    return audit_predictions(
        y,
        blind,
        personalized,
        group_features=np.arange(len(y)) % 2,
        metric=metric,
        sample_weight=weights,
    )


@pytest.mark.parametrize("metric", ["accuracy", "brier"])
def test_what_is_said_of_each_class_is_weighed_and_adds_up(metric):
    X, y, risks = three_classes(600)
    twins, weights = [risks, risks[:, ::-1]], 1 + X.x.to_numpy() ** 2
    one, other = (
        audit_classes(y[rows], *(twin[rows] for twin in twins), metric, weights[rows])
        for rows in (slice(200), slice(200, None))
    )
    if metric == "accuracy":
        twins = [np.eye(3)[twin.argmax(axis=1)] for twin in twins]
    stored = json.loads((one + other).to_json())["class_predictions"]
    assert np.allclose(stored, [weights @ twin for twin in twins])


@pytest.mark.parametrize("metric", ["accuracy", "brier"])
def test_a_batch_stored_without_the_predicted_classes_still_adds(metric):
    _, y, risks = three_classes(600)
    audit = audit_classes(y, risks, risks[:, ::-1], metric)
    document = json.loads(audit.to_json())
    del document["class_predictions"]
    old = Audit.from_json(json.dumps(document))
    later = audit_classes(y[:300], risks[:300], risks[:300], metric)
    assert old == audit
    assert json.loads((old + later).to_json())["class_predictions"] is None
    assert (old + later).impact.margin == (audit + later).impact.margin


@pytest.mark.parametrize("totals", [[], [[1, 2, 3]], [[1, 2, 3], [1, -2, 3]], "x"])
def test_damaged_predicted_classes_are_refused(totals):
    _, y, risks = three_classes(600)
    document = json.loads(audit_classes(y, risks, risks, "brier").to_json())
    with pytest.raises(ValueError, match="damaged"):
        Audit.from_json(json.dumps(document | {"class_predictions": totals}))
