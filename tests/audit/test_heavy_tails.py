"""Bounds on an unbounded loss, when a few rows hold most of the gains."""

import json

import numpy as np
import pytest

from sklearn_bop import Audit, audit_predictions, plan_sample_size


def costs(n, rng):
    """A tenth of the rows cost three times as much, which only one model knows."""
    base, factor = rng.lognormal(0, 0.5, n), np.where(rng.random(n) < 0.1, 3, 1)
    cost = base * factor * rng.lognormal(-(1.5**2) / 2, 1.5, n)
    return cost, 1.2 * base, factor * base


def audit(*rows, **settings):
    settings = {"group_features": np.zeros(len(rows[0]))} | settings
    return audit_predictions(*rows, metric="squared_error", **settings)


# The variance of the factor, times the mean square of the base.
GAIN = 0.36 * np.exp(0.5)


@pytest.mark.parametrize("clustered", [False, True])
def test_the_bounds_hold_for_log_normal_costs(clustered):
    rng, missed = np.random.default_rng(0), []
    clusters = np.arange(1000) // 2 if clustered else None
    for _ in range(100):
        cost, blind, own = costs(1000, rng)
        found = audit(cost, blind, own, clusters=clusters)
        swapped = audit(cost, own, blind, clusters=clusters)
        assert swapped.impact.max_harm == pytest.approx(found.impact.max_benefit)
        bounds = found.impact.max_benefit, found.by_group["gain_high"][0]
        missed.append(np.less(bounds, GAIN))
    assert (np.mean(missed, axis=0) <= 0.1).all()


def test_only_costs_tell_on_which_side_the_outliers_lie():
    rows = np.array(costs(4000, np.random.default_rng(0)))
    # The gains are the same, but outcomes below zero could have outliers either way.
    (low, high), (either_low, either_high) = (
        audit(*each).bop_interval for each in (rows, rows - 1)
    )
    assert either_low < 0 < low
    assert high == pytest.approx(either_high)


def test_a_plan_allows_for_the_wider_bound():
    rows = np.array(costs(4000, np.random.default_rng(0)))
    one_side, both = (plan_sample_size(audit(*r), gain=GAIN) for r in (rows, rows - 1))
    assert both.n_required[0] > 1.2 * one_side.n_required[0]


def test_normal_noise_gets_the_plain_t_bound():
    from scipy import stats

    y = np.random.default_rng(0).normal(0.3, 1, 500)
    found = audit(y, np.zeros(500), np.full(500, 0.3))
    test = stats.ttest_1samp(y**2 - (y - 0.3) ** 2, 0, alternative="greater")
    assert found.bop_interval[0] == pytest.approx(test.confidence_interval().low)


def test_the_tails_add_up_and_ignore_rows_of_no_weight():
    rows = np.array(costs(2000, np.random.default_rng(0)))
    whole = audit(*rows)
    added = Audit.from_json(audit(*rows[:, :700]).to_json()) + audit(*rows[:, 700:])
    assert added.bop_interval == pytest.approx(whole.bop_interval)
    padded = np.c_[rows, [1e6, 0, 1]]
    weighted = audit(*padded, sample_weight=np.r_[np.full(2000, 7), 0])
    assert weighted.bop_interval == pytest.approx(whole.bop_interval)


def test_an_audit_stored_without_the_tails_opens_and_adds():
    rng = np.random.default_rng(0)
    fresh = audit(*costs(2000, rng))
    stored = json.loads(fresh.to_json())
    del stored["groups"][0]["tails"]
    older = Audit.from_json(json.dumps(stored))
    assert older == fresh
    assert fresh.bop < older.bop_interval[1] <= fresh.bop_interval[1]
    assert (older + audit(*costs(500, rng))).by_group["n"][0] == 2500
