"""Decisions at a threshold, net benefit, balanced accuracy, and one class of many."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, recall_score

from sklearn_bop import Audit, audit_predictions, bop_score

rng = np.random.default_rng(0)
G = rng.integers(3, size=900)
RISK = rng.beta(1, 4, 900)
Y = (rng.random(900) < RISK).astype(int)
BLIND = np.clip(RISK + rng.normal(0, 0.2, 900), 0, 1)


def net_benefit(y, call, t=0.2):
    return (np.sum(y & call) - np.sum((1 - y) & call) * t / (1 - t)) / len(y)


DIRECT = {
    "accuracy": accuracy_score,
    "balanced_accuracy": balanced_accuracy_score,
    "net_benefit": net_benefit,
    "false_negative_rate": lambda y, call: 1 - recall_score(y, call),
    "false_positive_rate": lambda y, call: 1 - recall_score(y, call, pos_label=0),
}


def audit(y=Y, blind=BLIND, own=RISK, **settings):
    settings = {"group_features": G[: len(y)], "threshold": 0.2} | settings
    return audit_predictions(y, blind, own, **settings)


@pytest.mark.parametrize("metric", DIRECT)
def test_values_equal_a_direct_computation(metric):
    found = audit(metric=metric)
    for row in found.to_frame().itertuples():
        rows = row.group[0] == G
        blind, own = (
            DIRECT[metric](Y[rows], 1 * (p[rows] >= 0.2)) for p in (BLIND, RISK)
        )
        assert (row.blind, row.personalized) == pytest.approx((blind, own))
        sign = -1 if "rate" in metric else 1
        assert row.gain_low < row.gain == pytest.approx(sign * (own - blind))
        assert row.gain < row.gain_high
    assert not found.approximate
    assert Audit.from_json(found.to_json()) == found
    options = {"group_features": G, "metric": metric, "threshold": 0.2}
    assert bop_score(Y, BLIND, RISK, **options) == found.bop


@pytest.mark.parametrize("metric", DIRECT)
def test_every_form_of_prediction_gives_one_audit(metric):
    expected = audit(metric=metric)
    assert audit(Y, BLIND >= 0.2, 1 * (RISK >= 0.2), metric=metric) == expected
    both = [np.column_stack([1 - p, p]) for p in (BLIND, RISK)]
    assert audit(Y, *both, metric=metric) == expected
    words = np.array(["well", "ill"])
    named = pd.DataFrame({"well": 1 - RISK, "ill": RISK})
    found = audit(
        words[Y], words[1 * (BLIND >= 0.2)], named, metric=metric, pos_label="ill"
    )
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())


@pytest.mark.parametrize("metric", DIRECT)
def test_batches_and_coarser_groups_add_up(metric):
    def part(rows, groups):
        return audit(
            Y[rows], BLIND[rows], RISK[rows], metric=metric, group_features=groups
        )

    groups = pd.DataFrame({"g": G, "h": np.arange(900) % 2})
    halves = [part(rows, groups[rows]) for rows in (slice(400), slice(400, None))]
    assert sum(halves).by("g") == part(slice(None), groups[["g"]])


def test_a_probability_on_the_threshold_is_positive_in_any_precision():
    for dtype in (np.float32, np.float64):
        risk = np.full(4, 0.7, dtype=dtype)
        assert (
            audit([1] * 4, 0 * risk, risk, threshold=0.7, group_features=[0] * 4).bop
            == 1
        )


@pytest.mark.parametrize(
    "metric", ["false_negative_rate", "false_positive_rate", "net_benefit"]
)
def test_one_class_against_the_rest(metric):
    y, blind, own = np.random.default_rng(1).integers(3, size=(3, 900))
    found = audit(y, blind, own, metric=metric, pos_label=2)
    expected = audit(*(1 * (v == 2) for v in (y, blind, own)), metric=metric)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())


def test_balanced_accuracy_has_no_data_without_a_class():
    found = audit(Y * (G != 1), metric="balanced_accuracy")
    assert found.by_group["group"][-1] == (1,)
    assert found.by_group["status"][-1] == "no data"
    assert (found.by_group["gain_low"][-1], found.by_group["gain_high"][-1]) == (-1, 1)
    assert found.impact is None


def test_batches_of_one_class_keep_their_error_rates_apart():
    def batch(y, blind, own):
        return audit_predictions(y, blind, own, group_features=[0] * len(y))

    first, second = ["no"] * 3, (["no", "yes", "yes"], ["yes", "no", "no"], ["no"] * 3)
    added = batch(first, first, first) + batch(*second)
    whole = batch(*(first + column for column in second))
    assert json.loads(added.to_json()) | {"batches": {}} == json.loads(whole.to_json())
    third = batch(["maybe"], ["maybe"], ["maybe"])
    assert (added + third).by_group["n"] == [7]
    assert "by_class" not in (added + third).to_json()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "net_benefit", "threshold": None}, "needs threshold"),
        ({"threshold": 20}, "strictly between 0 and 1"),
        ({"metric": "brier"}, "does not judge decisions"),
        ({"own": RISK * 100}, "must hold probabilities"),
        ({"y": G, "metric": "balanced_accuracy"}, "needs two classes"),
        ({"y": G, "metric": "net_benefit"}, "Pass pos_label"),
        ({"y": np.array(["a", "b"])[Y]}, "which of 'a', 'b' is the positive"),
        ({"own": 1.0 * Y, "pos_label": 0}, "classes or probabilities"),
        ({"metric": "net_benefit", "threshold": 0.8, "epsilon": 4.5}, "-4 and 4"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        audit(**settings)


def test_audits_at_different_thresholds_do_not_add():
    with pytest.raises(ValueError, match="different threshold"):
        audit() + audit(threshold=0.3)
