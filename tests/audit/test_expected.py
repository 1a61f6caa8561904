"""The gain to expect if the personalized risks are the truth."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from sklearn_bop import audit_predictions, expected_gain


@pytest.fixture(scope="module")
def people():
    rng, n = np.random.default_rng(0), 400
    blind, age = rng.uniform(0.1, 0.5, n), rng.integers(20, 80, n)
    risk = blind + (age - 50) / 400
    return pd.DataFrame({"b": blind, "p": risk, "age": age, "w": rng.lognormal(size=n)})


def expect(data, blind="b", personalized="p", **settings):
    groups = {"group_features": "age", "group_bins": {"age": [40, 60]}}
    settings = groups | {"threshold": 0.3} | settings
    return expected_gain(blind, personalized, data=data, **settings)


@pytest.mark.parametrize(
    ("capacity", "gains", "changed"),
    [
        (None, [0.190, 16.793, 0.614, 0.495, 2.026], [57, 1145, 202, 156, 252]),
        (0.2, [-1.853, 85.977, -3.981, -5.767, 3.155], None),
    ],
)
def test_the_formulas_of_coots_and_others(shared_file, capacity, gains, changed):
    # Per 10,000 people, by the formulas of doi:10.7326/M23-3166 on its authors' data.
    found = expected_gain(
        "blind",
        "personalized",
        group_features="race",
        threshold=0.075,
        capacity=capacity,
        data=pd.read_csv(shared_file("data/cardiovascular-risk.csv")),
        sample_weight="weight",
    )
    table = found.to_frame().sort_values("group")
    assert_allclose(np.r_[table.gain, found.gain] * 0.925e4, gains, atol=5e-4)
    if changed:
        assert_allclose(np.r_[table.changed, found.changed] * 1e4, changed, atol=0.5)


@pytest.mark.parametrize("capacity", [None, 0.25])
def test_it_is_the_audit_of_outcomes_that_follow_the_risks(people, capacity):
    both = pd.concat(
        [
            people.assign(y=1, w=people.w * people.p),
            people.assign(y=0, w=people.w * (1 - people.p)),
        ]
    )
    audit = audit_predictions(
        *"ybp",
        group_features="age",
        group_bins={"age": [40, 60]},
        data=both,
        metric="net_benefit",
        threshold=0.3,
        capacity=capacity,
        sample_weight="w",
    )
    found = expect(people, capacity=capacity, sample_weight="w")
    assert found.by_group["group"] == audit.by_group["group"]
    for name in "gain", "blind_mean", "personalized_mean", "changed":
        assert_allclose(found.by_group[name], audit.by_group[name])
    assert found.gain == pytest.approx(audit.impact.gain)


def test_a_narrow_float_on_the_threshold_loses_nothing():
    risks = np.float32([0.7])
    found = expected_gain([0.1], risks, group_features=["a"], threshold=0.7)
    assert (found.gain, found.changed) == (0, 1)


def test_any_container_gives_the_same(people):
    found = expect(people)
    assert expect(pl.from_pandas(people)) == found
    assert expect(None, people.b, list(people.p), group_features=people.age) == found
    assert expect(people.assign(b=people.b >= 0.3)) == found
    assert pickle.loads(pickle.dumps(found)) == found


def test_a_group_without_weight_has_no_gain(people):
    found = expect(people.assign(w=1.0 * (people.age < 60)), sample_weight="w")
    assert np.isnan(found.by_group["gain"]).tolist() == [False, False, True]
    assert found.gain == pytest.approx(expect(people[people.age < 60]).gain)
    assert "nan" not in str(found)


def test_reports_state_the_assumption_and_keep_names_as_text(people):
    table = people.assign(age=np.where(people.age > 50, "<b>old", "young"))
    found = expect(table, group_bins=None)
    for report in str(found), found.to_markdown(), found.to_html():
        assert "NO VERDICT" in report
        assert "truth" in report
    assert "<b>" not in found.to_html() + found.to_markdown()


@pytest.mark.parametrize(
    ("change", "settings", "match"),
    [
        ({"p": 30.0}, {}, "y_personalized must hold probabilities"),
        ({"b": np.nan}, {}, "y_blind"),
        ({"p": 1}, {}, "not decisions"),
        ({"b": 1}, {"capacity": 0.2}, "do not rank"),
        ({"w": -1}, {"sample_weight": "w"}, "negative"),
        ({}, {"capacity": 20}, "capacity must lie"),
        ({}, {"threshold": 7.5}, "threshold must lie"),
        ({}, {"threshold": None}, "must be a number"),
        ({}, {"personalized": "q"}, "y_personalized names 'q'"),
    ],
    ids=str,
)
def test_bad_input(people, change, settings, match):
    with pytest.raises((TypeError, ValueError), match=match):
        expect(people.assign(**change), **settings)


def test_what_cannot_be_read_is_refused_with_the_remedy(people):
    with pytest.raises(TypeError, match="collect"):
        expect(pl.from_pandas(people).lazy())
    with pytest.raises(ValueError, match="predict_proba"):
        expect(None, people[["b", "p"]], people.p, group_features=people.age)
    with pytest.raises(ValueError, match="different orders"):
        expect(None, people.b[::-1], people.p, group_features=people.age)


@pytest.mark.parametrize(("noise", "warned"), [(0, True), (1e-6, False)])
def test_places_that_ties_leave_empty_are_warned_of(noise, warned):
    risk, luck = np.tile([0.3, 0.6], 500), np.random.default_rng(0).random(1000)
    found = expected_gain(
        risk + noise * luck,
        risk + 1e-6 * luck,
        group_features=["a"] * 1000,
        threshold=0.2,
        capacity=0.3,
    )
    assert ("WARNING" in str(found)) is warned
