"""A metric that cannot see what the models are for gives no advice."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression

from sklearn_bop import (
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
