"""The recommendation's rules, and the margin that they rest on."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, mean_squared_error

from sklearn_bop import Audit, PersonalizationAuditor, audit_predictions

GAINS, LOSES, LEVEL = (1000, 200, 50), (1000, 50, 200), (1000, 50, 50)
TINY, SAME = (3, 1, 0), (10**5, 9, 9)


@pytest.mark.parametrize(
    ("groups", "settings", "action", "needing", "harmed"),
    [
        ([GAINS, GAINS], {}, "personalized", [0, 1], []),
        ([GAINS, TINY], {}, "personalized", [0], []),
        ([GAINS, LEVEL], {"margin": 0.001}, "selective", [0], []),
        ([GAINS, LOSES], {}, "selective", [0], [1]),
        ([LOSES, LEVEL], {"margin": 0.001}, "blind", [], [0]),
        ([SAME], {}, "blind", [], []),
        ([(10**5, 150, 50)], {}, "either", [], []),
        ([(10**5, 150, 50), (20, 0, 15)], {}, "blind", [], [1]),
        ([LEVEL], {}, "undecided", [], []),
        # A small group counts in both directions, also if the verdict leaves it out.
        ([SAME, (20, 15, 0)], {"min_group_size": 50}, "personalized", [1], []),
        ([GAINS, (20, 0, 15)], {"min_group_size": 50}, "selective", [0], [1]),
        # Without a margin, counts can neither be negligible nor harmless on average.
        ([SAME], {"margin": None}, "undecided", [], []),
        ([GAINS, TINY], {"margin": None}, "selective", [0], []),
        ([GAINS], {"margin": None}, "personalized", [0], []),
        # To limit a loss is no reason to personalize.
        ([LEVEL], {"epsilon": -0.05}, "undecided", [], []),
        ([GAINS, LEVEL], {"epsilon": -0.05}, "personalized", [0], []),
        ([GAINS], {"epsilon": 0.3}, "blind", [], [0]),
    ],
)
def test_the_rules(counted, groups, settings, action, needing, harmed):
    audit = counted(dict(enumerate(groups)), **{"margin": 0.01} | settings)
    advice = audit.recommendation
    assert advice.action == action
    assert sorted(key for (key,) in advice.needing) == needing
    assert sorted(key for (key,) in advice.harmed) == harmed
    stored = json.loads(audit.to_json())["recommendation"]
    assert (stored["action"], stored["reason"]) == (action, advice.reason)
    assert Audit.from_json(audit.to_json()).recommendation == advice


def test_a_blocker_leaves_it_undecided(counted):
    advice = counted({"a": GAINS}, source="training_rows").recommendation
    assert (advice.action, advice.blockers) == ("undecided", ("training_rows",))


@pytest.mark.parametrize(
    ("placebo", "action"), [(0, "personalized"), (0.2, "undecided")]
)
def test_placebos_must_vouch_for_a_gain(counted, amended, placebo, action):
    audit = amended(counted({"a": GAINS}), np.full((1, 19), placebo))
    assert audit.recommendation.action == action


@pytest.mark.parametrize(
    ("large", "small", "without", "action"),
    [
        ((10**4, 2000, 500), (30, 0, 8), "personalized", "selective"),
        (SAME, (30, 10, 0), "blind", "undecided"),
    ],
)
def test_repeated_looks_wait_for_a_small_group(counted, large, small, without, action):
    settings = {"sequential": True, "margin": 0.01}
    assert (
        counted({"a": large, "b": (30, 0, 0)}, **settings).recommendation.action
        == without
    )
    advice = counted({"a": large, "b": small}, **settings).recommendation
    assert ("b",) not in advice.harmed + advice.needing
    assert advice.action == action


@pytest.mark.parametrize(("noise", "action"), [(0, "undecided"), (1e-6, "blind")])
def test_ties_at_a_capacity_do_not_choose_the_model(noise, action):
    rng = np.random.default_rng(0)
    risk = rng.choice([0.2, 0.8], 20_000)
    y, luck = 1 * (rng.random(20_000) < risk), rng.random(20_000)
    audit = audit_predictions(
        y, risk + noise * luck, risk + 1e-6 * luck, group_features=y * 0, capacity=0.3
    )
    assert audit.recommendation.action == action


@pytest.mark.parametrize("others", [[SAME], [SAME, LOSES]], ids=["level", "harmed"])
def test_too_few_placebos_never_speak_for_the_blind_model(counted, amended, others):
    audit = counted(dict(enumerate([(20, 15, 0), *others])), margin=0.01)
    few, enough = (amended(audit, np.zeros((len(others) + 1, n))) for n in (5, 19))
    assert enough.recommendation.action == audit.recommendation.action != "blind"
    assert few.recommendation.action == "undecided"
    assert "n_placebos=19" in few.recommendation.next_step


def people(rng, true, used, n=8000):
    """Return a small group, outcomes, and risks that ignore or use an offset for it."""
    small, score = np.arange(n) < 80, 1.5 * rng.normal(size=n)
    y = 1 * (rng.random(n) < expit(score + true * small))
    noise = 0.01 * rng.normal(size=n)
    return small, y, expit(score), expit(score + used * small + noise)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("true", "used", "side"), [(3, 3, "needing"), (0, 4, "harmed")]
)
def test_a_group_under_the_floors_is_seen_but_gets_no_status(
    true, used, side, weighted
):
    rng = np.random.default_rng(0)
    small, *rows = people(rng, true, used)
    weights = rng.uniform(1, 1.2, len(small)) if weighted else None
    audit = audit_predictions(
        *rows, group_features=small, metric="brier", sample_weight=weights
    )
    assert getattr(audit.recommendation, side) == ((True,),)
    assert set(audit.by_group["status"]) == {"inconclusive"}
    assert (audit.recommendation.action == "blind") is (side == "harmed")


def test_noise_in_many_small_groups_is_seldom_taken_for_a_sign():
    rng, group, signs = np.random.default_rng(0), np.arange(2000) % 40, []
    for _ in range(200):
        y, blind, personalized = rng.normal(size=(3, 2000))
        advice = audit_predictions(
            y, blind, personalized, group_features=group, metric="squared_error"
        )._results.choice
        signs.append([advice.needing.any(), advice.harmed.any()])
    # 21 or more in 200 has a chance of about 0.001 at a rate of 5%.
    assert np.sum(signs, axis=0).max() <= 20


@pytest.mark.parametrize(("shift", "action"), [(0, "blind"), (2, "undecided")])
def test_auc_does_not_drop_a_model_that_ranks_better_overall(shift, action):
    rng = np.random.default_rng(0)
    group, score = np.arange(4000) % 2, rng.normal(size=4000)
    y = 1 * (score + shift * group + rng.normal(size=4000) > 1)
    personalized = score + shift * group + 0.4 * group * rng.normal(size=4000)
    audit = audit_predictions(
        y, score, personalized, group_features=group, metric="roc_auc"
    )
    assert audit.recommendation.harmed == ((1,),)
    assert audit.recommendation.action == action


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("strength", [0.3, 4])
@pytest.mark.parametrize(
    ("metric", "loss"),
    [
        ("brier", brier_score_loss),
        ("log_loss", log_loss),
        ("squared_error", mean_squared_error),
    ],
)
def test_the_default_margin_follows_the_skill(metric, loss, strength, weighted):
    rng = np.random.default_rng(0)
    x, group = strength * rng.normal(size=3000), np.arange(3000) % 2
    twins = expit(x), expit(x + group - 0.5)
    y = 1 * (rng.random(3000) < twins[1])
    w = rng.uniform(1, 3, 3000) if weighted else None
    constant = np.full(3000, np.average(y, weights=w))
    none, blind, personalized = (
        loss(y, p, sample_weight=w) for p in (constant, *twins)
    )
    audit = audit_predictions(
        y, *twins, group_features=group, metric=metric, sample_weight=w
    )
    expected = min(blind / 20, (none - min(blind, personalized)) / 10)
    assert audit.impact.margin == pytest.approx(expected)
    assert (expected < blind / 20) == (strength < 1)


def test_a_model_without_skill_has_no_margin(decided):
    audit = decided({"a": {(1, 0, 0): 100, (0, 1, 1): 20, (0, 0, 0): 880}})
    assert audit.impact.margin == 0
    assert audit.recommendation.action == "undecided"


def test_race_matters_to_a_model_of_diabetes(shared_file):
    data = pd.read_csv(shared_file("data/nhanes_2009_2012.csv")).query("Age >= 18")
    data = data.dropna(subset=["Diabetes", "BMI"])
    auditor = PersonalizationAuditor(
        LogisticRegression(max_iter=1000),
        group_features=["Race1"],
        metric="brier",
        cv=5,
        random_state=0,
    ).fit(data[["Age", "BMI", "Race1"]], data["Diabetes"])
    assert auditor.audit().recommendation.action in ("personalized", "selective")
