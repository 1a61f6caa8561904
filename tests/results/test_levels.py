"""The levels of single attributes: their table, and what the advice makes of them."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score

from sklearn_bop import (
    Audit,
    PersonalizationAuditor,
    SelectivePersonalizer,
    audit_predictions,
)

ATTRIBUTES = ["race", "town"]
FIGURES = ["n", "blind", "personalized", "gain", "gain_low", "gain_high"]


def spread(level, others, n_towns=40):
    """Give the same counts to every town: one set for race "b", and one for "a"."""
    cells = {"a": others, "b": level}
    return {(race, town): cells[race] for race in cells for town in range(n_towns)}


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(0), 6000
    race, town = rng.choice(["a", "b", "c"], n), rng.integers(4, size=n)
    score = rng.normal(size=n)
    new = score + (race == "a") - (race == "b")
    return pd.DataFrame(
        {
            "race": race,
            "town": town,
            "y": 1 * (rng.random(n) < expit(score + (race == "a") - (race == "c"))),
            "old": expit(score),
            "new": expit(new + 0.3 * rng.normal(size=n)),
            "weight": rng.uniform(1, 3, n),
            "clinic": rng.integers(60, size=n),
        }
    )


def audit_of(data, attributes=ATTRIBUTES, metric="brier", **settings):
    return audit_predictions(
        "y",
        "old",
        "new",
        group_features=attributes,
        data=data,
        metric=metric,
        **settings,
    )


def levels(audit):
    return pd.DataFrame(audit.by_level).set_index("group")


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"metric": "net_benefit", "threshold": 0.3},
        {"sample_weight": "weight"},
        {"clusters": "clinic"},
        {"metric": "accuracy", "threshold": 0.5, "clusters": "clinic"},
    ],
    ids=str,
)
def test_a_level_is_a_group_of_the_audit_by_its_attribute(rows, settings, lazy):
    found = levels(audit_of(pl.from_pandas(rows).lazy() if lazy else rows, **settings))
    for attribute in ATTRIBUTES:
        alone = audit_of(rows, [attribute], alpha=0.025, **settings).to_frame()
        own = found[found["attribute"] == attribute]
        assert own["value"].tolist() == [value for (value,) in alone["group"]]
        assert own["status"].tolist() == alone["status"].tolist()
        np.testing.assert_allclose(own[FIGURES], alone[FIGURES], rtol=1e-6)


def test_levels_survive_adding_and_storing(rows):
    whole, added = audit_of(rows), audit_of(rows[:2500]) + audit_of(rows[2500:])
    stored = Audit.from_json(whole.to_json())
    for other in added, stored:
        np.testing.assert_allclose(levels(other)[FIGURES], levels(whole)[FIGURES])
    written = json.loads(whole.to_json())["recommendation"]
    assert ["race", "b"] in written["harmed_levels"]
    assert list(whole.by_level) == ["attribute", "value", *whole.by_group]


def test_the_auc_of_a_level_is_the_mean_of_its_groups(rows):
    found = levels(audit_of(rows, metric="roc_auc"))
    towns = [part for _, part in rows.query("race == 'a'").groupby("town")]
    aucs = [roc_auc_score(part["y"], part["new"]) for part in towns]
    expected = np.average(aucs, weights=list(map(len, towns)))
    assert found["personalized"][[("race", "a")]].item() == pytest.approx(expected)


def test_a_loss_that_shows_in_no_group_shows_in_its_level(counted):
    audit = counted(spread((30, 1, 3), (300, 40, 10)), ATTRIBUTES, margin=0.02)
    advice = audit.recommendation
    assert audit.impact.max_harm < 0.02
    assert (advice.action, advice.harmed) == ("selective", ())
    assert advice.harmed_levels == (("race", "b"),)


def test_a_need_that_shows_in_no_group_shows_in_its_level(counted):
    audit = counted(spread((20, 3, 0), (2000, 0, 0)), ATTRIBUTES, margin=0.01)
    advice = audit.recommendation
    assert audit.impact.max_benefit < 0.01
    assert (advice.action, advice.needing) == ("personalized", ())
    assert advice.needing_levels == (("race", "b"),)


@pytest.mark.parametrize(("placebo", "needed"), [(0, True), (0.2, False)])
def test_placebos_must_vouch_for_a_levels_need(counted, amended, placebo, needed):
    audit = counted(spread((20, 3, 0), (2000, 0, 0)), ATTRIBUTES, margin=0.01)
    checked = amended(audit, np.full((80, 19), placebo))
    assert bool(checked.recommendation.needing_levels) is needed


def test_noise_seldom_harms_a_level():
    rng, alarms = np.random.default_rng(0), 0
    groups = {"a": np.arange(1200) % 4, "b": np.arange(1200) // 120}
    for _ in range(150):
        audit = audit_predictions(
            *rng.normal(size=(3, 1200)), group_features=groups, metric="squared_error"
        )
        alarms += bool(audit.recommendation.harmed_levels)
    # 18 or more in 150 has a chance of under 0.001 at a rate of 5%.
    assert alarms < 18


class Column(ClassifierMixin, BaseEstimator):
    """A trained model that reads its decisions from a column, given the true race."""

    def __init__(self, name):
        self.name = name

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return np.where(X["race"] == X["own"], X[self.name], X["old"])


@pytest.mark.filterwarnings("ignore::sklearn_bop.AuditWarning")
@pytest.mark.parametrize("rule", ["estimated", "not_refuted", "certified"])
def test_no_rule_serves_a_harmed_level_where_it_is_not_shown_to_gain(rule):
    counts = spread((30, 1, 4), (60, 20, 0), n_towns=30)
    counts["b", 0], counts["b", 1] = (30, 3, 1), (60, 20, 0)
    records = []
    for key, (n, wins, losses) in counts.items():
        for i in range(n):
            y, old_wrong, new_wrong = i % 2, i < wins, wins <= i < wins + losses
            records.append((*key, key[0], y, y ^ old_wrong, y ^ new_wrong))
    X = pd.DataFrame(records, columns=[*ATTRIBUTES, "own", "y", "old", "new"])
    y = X.pop("y")
    old, new = (FrozenEstimator(Column(name).fit(X, y)) for name in ("old", "new"))
    auditor = PersonalizationAuditor(
        new, group_features=ATTRIBUTES, blind_estimator=old, blinding="constant"
    )
    model = SelectivePersonalizer(auditor, rule=rule).fit(X, y)
    assert model.audit_.recommendation.harmed_levels == (("race", "b"),)
    assert [key for key in model.personalized_groups_ if key[0] == "b"] == [("b", 1)]
