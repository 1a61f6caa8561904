"""The wording of each kind of report, in one snapshot each.

After a change of wording, run these with UPDATE_SNAPSHOTS=1 and read the difference.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from sklearn_bop import (
    AttributeAudits,
    PersonalizationAuditor,
    audit_envy,
    audit_predictions,
    plan_sample_size,
    review,
)
from sklearn_bop.datasets import make_personalization

GAINS, LOSES, LEVEL = (1000, 200, 50), (1000, 50, 200), (1000, 50, 50)
TINY, EMPTY = (3, 1, 0), (0, 0, 0)
# Counts of (truth, blind, personalized).
STEADY = {(1, 1, 1): 400, (0, 0, 0): 400, (1, 0, 0): 100, (0, 1, 1): 100}
HELPED = STEADY | {(1, 0, 1): 150, (0, 0, 1): 20}
HURT = STEADY | {(1, 1, 0): 150}
UNFLAGGED = {(1, 1, 0): 38, (1, 0, 0): 62, (0, 1, 0): 172, (0, 0, 0): 728}


@pytest.fixture
def check():
    def compare(kind, reports):
        if kind in ("first_screens", "review", "audit", "attributes"):
            for name, report in reports.items():
                screen = (
                    report.partition("\nnext_step:")[0]
                    if isinstance(report, str)
                    else report.summary()
                )
                assert len(screen.split()) <= 150, name
        path = Path(__file__).parent / "snapshots" / f"{kind}.txt"
        text = "\n".join(f"==== {name}\n{report}\n" for name, report in reports.items())
        if os.environ.get("UPDATE_SNAPSHOTS"):
            path.write_text(text, "utf-8")
        assert text == path.read_text("utf-8")

    return compare


def risks(metric, **settings):
    """Audit a blind risk of 30%, where 20% and 40% are observed and predicted."""
    y = np.r_[np.arange(1000) % 5 < 1, np.arange(1000) % 5 < 2, [1, 0] * 3] * 1
    group = np.repeat(["low", "high", "few"], [1000, 1000, 6])
    spread = 0.05 * y + 0.01 * (np.arange(len(y)) % 7 - 4.5)
    personalized = np.where(group == "low", 0.2, 0.4) + spread
    return audit_predictions(
        y, 0.3 + spread, personalized, group_features=group, metric=metric, **settings
    )


def test_first_screens(check, counted, decided, amended, regression):
    def of(*groups, **settings):
        return counted(dict(zip("abcde", groups, strict=False)), **settings)

    audits = {
        "every group gains": decided({"a": HELPED, "b": HELPED}),
        "a gain on average": of(GAINS, TINY, margin=0.01, source="held_out"),
        "nothing changes": decided({"a": STEADY}),
        "a real but small gain": of((10**5, 150, 50), margin=0.01),
        "one group is harmed": decided({"a": HELPED, "b": HURT}),
        "all are harmed": of(LOSES, LOSES),
        "some gain, and there is no margin": of(GAINS, LEVEL, TINY, EMPTY, (500, 0, 0)),
        "a small group in need": of((10**6, 9, 9), GAINS, margin=0.01),
        "a sign of harm": regression({"big": 2000, "few": 40}, epsilon=3.0),
        "more rows would do": of(LEVEL, margin=0.01),
        "the rows are out of reach": of(LEVEL, margin=0.001),
        "short of a positive epsilon": of(GAINS, epsilon=0.3),
        "a loss that epsilon allows": of(LOSES, epsilon=-0.3),
        "an excluded group is harmed": of(GAINS, (30, 0, 25), min_group_size=50),
        "a selective model": of(GAINS, (1000, 0, 0), fallback=["b"]),
        "void": of(GAINS, source="training_rows"),
        "placebos do as well": amended(of(GAINS), [np.linspace(0, 0.19, 19)]),
        "a rare class is dropped": decided({"a": UNFLAGGED}),
        "regrouped": counted({("y", "F"): GAINS}, ["age", "sex"]).by("sex"),
        "risks": risks("brier"),
        "AUC": risks("roc_auc"),
        "a capacity": risks("accuracy", capacity=0.3),
    }
    screens = {
        name: f"{audit.summary()}\nnext_step: {audit.recommendation.next_step}"
        for name, audit in audits.items()
    }
    check("first_screens", screens)


def test_reviews_and_curves(check):
    X, y = make_personalization(3000, random_state=0)
    settings = {"group_features": ["sex", "age_group"], "cv": 2, "outcome": "relapse"}
    result = review(LogisticRegression(), X, y, threshold=(0.3, 0.6), **settings)
    named = result.with_names(decision="screening", levels={"sex": {"male": "men"}})
    parts = {"review": named, "curve": result.curve, "attributes": result.attributes}
    check("review", {name: part.summary() for name, part in parts.items()})


def test_whole_audits(check, decided, amended):
    audit = decided({"a": HELPED, "b": HURT, "c": {(1, 0, 1): 3}})
    origin = {"source": "held_out", "predictability": {"g": 0.7}}
    reports = {
        "decisions, with placebos": amended(audit, np.zeros((3, 19)), **origin),
        "risks in clusters": risks("brier", clusters=np.arange(2006) // 2),
    }
    check("audit", reports)


def test_attributes(check, counted, amended):
    def table(**gains):
        audits = {
            name: amended(
                counted({(0, 0, 0): counts}, list(gains), margin=0.01), compared=(name,)
            )
            for name, counts in gains.items()
        }
        return AttributeAudits(audits)

    small = (10**4, 9, 9)
    reports = {
        "one can go": table(age=GAINS, sex=small, site=LEVEL),
        "one of two can go": table(age=LOSES, sex=small, site=GAINS),
    }
    check("attributes", reports)


def test_envy(check):
    group = np.arange(400) % 2
    X, y = np.column_stack([group, np.arange(400) % 5]), group
    auditor = PersonalizationAuditor(DecisionTreeClassifier(), group_features=[0])
    envy = audit_envy(auditor.fit(X, y), X + np.array([0, 0.5]), y)
    check("envy", {"each group is best served by its own attributes": envy})


def test_plan(check, counted):
    plan = plan_sample_size(counted({"a": LEVEL, "b": GAINS}), gain=0.002)
    check("plan", {"out of reach": plan})
