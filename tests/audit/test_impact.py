"""The impact of an audit, and its finding."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sklearn_bop import audit_counts, audit_predictions


def test_bounds_equal_values_computed_apart(from_counts):
    counts = {"a": (500, 60, 20), "b": (300, 10, 25), "c": (8, 0, 2), "d": (1, 0, 0)}
    audit = from_counts(counts)
    impact = audit.impact
    # From an independent search over the sets of groups.
    assert (impact.max_harm, impact.max_benefit) == pytest.approx(
        (0.034942, 0.068895), abs=1e-6
    )
    assert impact.gain == pytest.approx(23 / 809)
    assert (impact.certified_share, impact.refuted_share) == (500 / 809, 300 / 809)
    # Every row is of one class, so no model has any skill.
    assert impact.margin == 0
    stored = json.loads(audit.to_json())["impact"]
    assert stored == vars(impact) | {"gain_interval": list(impact.gain_interval)}
    # Excluded groups still count.
    assert from_counts(counts, min_group_size=50).impact.max_harm == impact.max_harm


def test_adult(shared_file):
    table = pd.read_csv(shared_file("reference/adult-counts.csv"))
    table["blind_errors"] = table["wins"]
    audit = audit_counts(table, group_features=table.columns[:8], margin=0.01)
    assert audit.verdict == "inconclusive"
    assert audit.impact.gain_interval == pytest.approx((0.072705, 0.089143), abs=1e-6)
    assert audit.impact.max_harm == pytest.approx(0.005754, abs=1e-6)
    assert audit.impact.finding == "helps_on_average"


@pytest.mark.parametrize(
    ("counts", "settings", "finding"),
    [
        ({"a": (5000, 5, 4), "b": (4000, 4, 4)}, {}, "negligible"),
        ({"a": (5000, 5, 4), "b": (20, 0, 15)}, {}, "negligible"),
        ({"a": (5000, 500, 4), "b": (20, 0, 15)}, {}, "harms_some"),
        ({"a": (5000, 500, 4), "b": (20, 0, 15)}, {"min_group_size": 50}, "harms_some"),
        ({"a": (5000, 500, 4), "b": (500, 0, 15)}, {"epsilon": -0.2}, "harms_some"),
        ({"a": (5000, 500, 4), "b": (500, 9, 9)}, {"epsilon": 0.2}, "helps_on_average"),
        ({"a": (5000, 500, 4), "b": (5, 0, 1)}, {}, "helps_on_average"),
        ({"a": (100, 12, 10), "b": (50, 5, 6)}, {}, "undecided"),
    ],
)
@pytest.mark.filterwarnings("ignore:Without min_group_size")
def test_finding(from_counts, counts, settings, finding):
    assert from_counts(counts, margin=0.01, **settings).impact.finding == finding


def test_overall_gain_in_a_real_valued_loss_has_the_t_interval():
    y, blind, own = np.random.default_rng(0).normal(size=(3, 2000))
    audit = audit_predictions(
        y, blind, own, group_features=np.arange(2000) % 500, metric="absolute_error"
    )
    test = stats.ttest_rel(abs(y - blind), abs(y - own))
    assert audit.impact.gain_interval == pytest.approx(test.confidence_interval(0.9))
    assert audit.impact.margin == pytest.approx(abs(y - blind).mean() / 20)
    assert audit.impact.max_harm > np.maximum(-audit.by_group["gain"], 0).mean()


def test_too_few_rows_bound_nothing():
    y, blind, own = np.random.default_rng(0).normal(size=(3, 50))
    audit = audit_predictions(
        y, blind, own, group_features=[0] * 50, metric="squared_error"
    )
    assert (audit.impact.max_benefit, audit.impact.finding) == (np.inf, "undecided")
    assert json.loads(audit.to_json())["impact"]["max_benefit"] is None


def test_a_few_rows_that_differ_bound_nothing_among_ties():
    y, blind, own = np.random.default_rng(0).normal(size=(3, 1000))
    few = np.arange(1000) < 5
    audit = audit_predictions(
        y, blind, np.where(few, own, blind), group_features=few, metric="squared_error"
    )
    assert audit.impact.max_harm == np.inf


def test_identical_probabilities_are_negligible_given_enough_rows():
    y, risk = np.random.default_rng(0).random((2, 1000))
    audit = audit_predictions(
        y < risk, risk, risk, group_features=[0] * 1000, metric="brier"
    )
    # So large a share of the rows could differ without showing in the sample.
    assert stats.beta.ppf(0.95, 1, 1000) <= audit.impact.max_benefit < 0.01
    assert audit.impact.finding == "negligible"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"margin": -0.1}, "at least 0"),
        ({"margin": 2}, "0.01 for one point"),
        ({"margin": 0.1, "metric": "roc_auc"}, "not a mean over rows"),
    ],
)
def test_bad_margins(from_counts, settings, message):
    with pytest.raises(ValueError, match=message):
        from_counts({"a": (5, 1, 1)}, **settings)
