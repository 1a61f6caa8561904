"""Each model says yes to its top share of the rows."""

import json
import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_bop import Audit, audit_predictions, bop_score

RNG = np.random.default_rng(0)
N = 600
GROUPS = {"sex": RNG.choice(["F", "M"], N), "site": RNG.choice(["a", "b"], N)}
BLIND = RNG.uniform(0.1, 0.6, N)
PERSONALIZED = BLIND + np.where(GROUPS["sex"] == "F", -0.08, 0.2)
Y = (RNG.random(N) < PERSONALIZED).astype(int)
WEIGHTS = RNG.integers(0, 5, N)


def audit(blind=BLIND, personalized=PERSONALIZED, y=Y, **settings):
    settings = {"capacity": 0.2, "group_features": GROUPS} | settings
    return audit_predictions(y, blind, personalized, **settings)


def stored(found):
    return json.loads(found.to_json())


def cut_off(scores, capacity, weights):
    """Walk down from the top, in exact arithmetic."""
    weights = [1] * len(scores) if weights is None else weights.tolist()
    filled = 0
    for score, weight in sorted(zip(scores, weights, strict=True), reverse=True):
        filled += weight
        if filled >= Fraction(str(capacity)) * sum(weights):
            return score
    raise AssertionError


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("digits", [1, 12])
@pytest.mark.parametrize("capacity", [0.001, 0.07, 0.2, 0.999])
@pytest.mark.parametrize(
    ("metric", "threshold"), [("false_negative_rate", None), ("net_benefit", 0.55)]
)
def test_it_audits_the_decisions_above_each_cut_off(
    weights, digits, capacity, metric, threshold
):
    scores = BLIND.round(digits), PERSONALIZED.round(digits)
    cut_offs = [cut_off(each, capacity, weights) for each in scores]
    decisions = [
        (each > above) & (each >= (threshold or 0))
        for each, above in zip(scores, cut_offs, strict=True)
    ]
    settings = {"metric": metric, "threshold": threshold, "sample_weight": weights}
    found = audit(*scores, capacity=capacity, **settings)
    expected = audit(*decisions, capacity=None, **settings)
    assert stored(found)["cut_offs"] == cut_offs
    for name, column in expected.by_group.items():
        assert_array_equal(found.by_group[name], column)
    assert max(np.average(each, weights=weights) for each in decisions) < capacity


@pytest.mark.parametrize("weight", [0.1, 1 / 3, 7e9])
@pytest.mark.parametrize("capacity", [0.07, 0.2, 0.55])
def test_the_scale_of_the_weights_does_not_move_a_cut_off(weight, capacity):
    weighted = audit(capacity=capacity, sample_weight=np.full(N, weight))
    assert stored(weighted)["cut_offs"] == stored(audit(capacity=capacity))["cut_offs"]


def test_the_positive_class_is_ranked_in_a_column_for_each_class():
    matrices = (np.c_[p, 1 - p] for p in (BLIND, PERSONALIZED))
    found = audit(*matrices, y=np.where(Y, "ill", "well"), pos_label="ill")
    assert stored(found)["cut_offs"] == stored(audit())["cut_offs"]
    assert_array_equal(found.by_group["gain"], audit().by_group["gain"])


def test_the_audit_is_approximate_and_keeps_its_capacity():
    found = audit()
    copies = Audit.from_json(found.to_json()), pickle.loads(pickle.dumps(found))
    assert copies == (found, found)
    for each in (found, found.by("sex"), *copies):
        assert (each.capacity, each.threshold, each.approximate) == (0.2, None, True)
        assert stored(each)["cut_offs"] == stored(found)["cut_offs"]
        assert "capacity" in stored(each)["caveat_codes"]
    assert audit(capacity=None, threshold=0.5).capacity is None
    scored = bop_score(Y, BLIND, PERSONALIZED, group_features=GROUPS, capacity=0.2)
    assert scored == found.bop


def test_skill_is_measured_against_a_lottery_for_the_places():
    found = audit(metric="false_negative_rate")
    assert_allclose(found._results.tally.constant_loss, 0.8)


@pytest.mark.parametrize(
    ("blind", "threshold", "warned"),
    [(BLIND, None, False), (BLIND, 0.58, False), (np.full(N, 0.3), None, True)],
)
def test_places_that_ties_leave_empty_draw_a_warning(blind, threshold, warned):
    codes = stored(audit(blind, threshold=threshold))["caveat_codes"]
    assert ("unfilled_capacity" in codes) == warned


@pytest.mark.parametrize(
    "settings",
    [
        *({"capacity": bad} for bad in (0, 1, 20, -0.1, np.nan, "0.2", True)),
        {"blind": Y},
        {"blind": Y.astype(float)},
        {"personalized": Y > 0, "threshold": 0.3},
        {"personalized": np.c_[1.0 - Y, Y]},
        {"metric": "brier"},
        {"metric": "net_benefit"},
        {"sequential": True},
    ],
)
def test_bad_input_is_refused(settings):
    with pytest.raises((ValueError, TypeError), match="capacity"):
        audit(**settings)


def test_audits_with_a_capacity_cannot_be_added():
    plain = audit(capacity=None, threshold=0.5)
    for one, other in (audit(), audit()), (plain, audit(threshold=0.5)):
        with pytest.raises(ValueError, match="capacity"):
            one + other


def test_a_lazy_frame_is_refused_and_works_once_collected():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"y": Y, "b": BLIND, "p": PERSONALIZED} | GROUPS)
    names = {"y": "y", "blind": "b", "personalized": "p", "group_features": [*GROUPS]}
    assert audit(data=frame, **names) == audit()
    with pytest.raises(ValueError, match=r"capacity.*collect"):
        audit(data=frame.lazy(), **names)


@pytest.mark.parametrize(
    "damage",
    [
        {"capacity": None},
        {"capacity": 0.1},
        {"cut_offs": None},
        {"cut_offs": [0.5]},
        {"cut_offs": [0.5, 2]},
        {"sequential": True},
    ],
)
def test_damaged_json_is_refused(damage):
    with pytest.raises(ValueError, match="damaged"):
        Audit.from_json(json.dumps(stored(audit()) | damage))
