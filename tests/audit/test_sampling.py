"""Weights and clusters, from the arguments to the table of groups."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, brier_score_loss

from sklearn_bop import Audit, audit_predictions

N = 3000
rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"g": rng.integers(3, size=N), "h": rng.integers(2, size=N)})
ROWS["p"] = rng.beta(2, 3, N)
ROWS["y"] = 1 * (rng.random(N) < ROWS.p)
ROWS["b"] = np.clip(ROWS.p + rng.normal(0, 0.2, N), 0, 1)
ROWS["w"] = rng.lognormal(0, 0.5, N) * (rng.random(N) < 0.95)
ROWS["site"] = rng.integers(150, size=N)
METRICS = [
    "accuracy",
    "false_negative_rate",
    "false_positive_rate",
    "balanced_accuracy",
    "net_benefit",
    "brier",
    "squared_error",
]


def audit(rows=ROWS, metric="accuracy", **settings):
    threshold = None if metric in ("brier", "squared_error", "roc_auc") else 0.4
    settings = {"group_features": "g", "threshold": threshold} | settings
    return audit_predictions("y", "b", "p", data=rows, metric=metric, **settings)


def assert_same_table(found, expected):
    columns = [name for name in expected.by_group if not name.startswith("n_")]
    pd.testing.assert_frame_equal(
        found.to_frame()[columns], expected.to_frame()[columns]
    )


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        ("accuracy", accuracy_score),
        ("balanced_accuracy", balanced_accuracy_score),
        ("brier", brier_score_loss),
    ],
)
def test_weighted_values_equal_scikit_learns(metric, score):
    found = audit(metric=metric, sample_weight="w", clusters="site")
    for row in found.to_frame().itertuples():
        own = ROWS[ROWS.g == row.group[0]]
        calls = [own[m] if metric == "brier" else own[m] >= 0.4 for m in "bp"]
        expected = [score(own.y, call, sample_weight=own.w) for call in calls]
        assert [row.blind, row.personalized] == pytest.approx(expected)
        assert (row.n, row.n_clusters) == (len(own), own.site[own.w > 0].nunique())
    assert found.approximate


@pytest.mark.parametrize("metric", METRICS)
def test_equal_weights_and_one_row_per_cluster_change_nothing(metric):
    rows = ROWS.assign(w=0.1, site=range(N))
    found, expected = (
        audit(rows, metric, sample_weight="w", clusters="site"),
        audit(rows, metric),
    )
    assert_same_table(found, expected)
    assert found.approximate == expected.approximate
    if expected.impact is not None:
        # The default margin comes from weighted means, which round differently.
        margin = expected.impact.margin
        assert found.impact.margin == pytest.approx(margin, rel=1e-12)
        assert replace(found.impact, margin=margin) == expected.impact
    else:
        assert found.impact is None


@pytest.mark.parametrize("metric", METRICS)
def test_the_scale_of_weights_is_irrelevant_and_results_are_stored(metric):
    found = audit(metric=metric, sample_weight="w", clusters="site")
    scaled = audit(
        ROWS.assign(w=ROWS.w * 1e9), metric, sample_weight="w", clusters="site"
    )
    assert_same_table(scaled, found)
    assert Audit.from_json(found.to_json()).to_json() == found.to_json()
    if found.impact:
        assert scaled.impact.max_harm == pytest.approx(found.impact.max_harm)
        assert found.impact.max_benefit > found.impact.gain_interval[0]


@pytest.mark.parametrize("metric", METRICS)
def test_copies_of_a_row_in_its_cluster_add_no_evidence(metric):
    rows = ROWS.assign(site=range(N))
    once, tenfold = (
        audit(rows, metric),
        audit(pd.concat([rows] * 10), metric, clusters="site"),
    )
    assert tenfold.by_group["n_effective"] == pytest.approx(
        once.by_group["n"], rel=0.05
    )
    width = once.by_group["gain_high"] - once.by_group["gain_low"]
    for end in ("gain_low", "gain_high"):
        assert (abs(tenfold.by_group[end] - once.by_group[end]) < 0.1 * width).all()


@pytest.mark.parametrize("metric", METRICS)
def test_weighted_batches_and_nested_clusters_add_up(metric):
    def fine(rows, **sampling):
        return audit(rows, metric, group_features=["g", "h"], **sampling)

    added = fine(ROWS[:1000], sample_weight="w") + fine(ROWS[1000:], sample_weight="w")
    assert_same_table(added.by("g"), audit(metric=metric, sample_weight="w"))
    rows = ROWS.assign(unit=ROWS.site * 6 + ROWS.g * 2 + ROWS.h)
    coarse = audit(rows, metric, clusters="unit")
    assert_same_table(fine(rows, clusters="unit").by("g"), coarse)


def test_the_impact_allows_for_clusters_that_span_groups():
    found = audit(clusters="site", sample_weight="w")
    whole = audit(ROWS.assign(g=0), clusters="site", sample_weight="w")
    assert found.impact.gain_interval == pytest.approx(whole.bop_interval)
    with pytest.raises(ValueError, match="some clusters span groups"):
        audit(clusters="site", group_features=["g", "h"]).by("g")
    with pytest.raises(ValueError, match="a cluster may have rows in both"):
        found + whole


@pytest.mark.parametrize("metric", METRICS)
def test_groups_of_one_cluster_or_no_weight_are_not_judged(metric):
    rows = ROWS.assign(p=1.0 * ROWS.y, site=ROWS.site * (ROWS.g != 0), w=ROWS.g != 1)
    table = audit(rows, metric, sample_weight="w", clusters="site").by_group
    status = dict(zip(table["group"], table["status"], strict=True))
    assert status == {(0,): "inconclusive", (1,): "excluded", (2,): "certified"}


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_bad_weight_is_named_by_its_row(weight):
    with pytest.raises(ValueError, match=r"negative, missing or infinite in row 7 "):
        audit(ROWS.assign(w=ROWS.w.mask(ROWS.index == 7, weight)), sample_weight="w")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"clusters": ["h", "gaps"]},
            "clusters is missing in row 5 .* and 1 other row",
        ),
        ({"clusters": []}, "clusters is empty"),
        ({"sample_weight": "zero"}, "Give some rows a positive weight"),
        ({"sample_weight": "w", "metric": "roc_auc"}, "AUC compares pairs of rows"),
        ({"clusters": "site", "sequential": True}, "only for independent, unweighted"),
        ({"metric": "squared_error", "sequential": True}, "with a known range"),
    ],
)
def test_refusals(settings, message):
    rows = ROWS.assign(zero=0, gaps=ROWS.site.mask(ROWS.index.isin([5, 9])))
    with pytest.raises(ValueError, match=message):
        audit(rows, **settings)


@pytest.mark.parametrize("sampling", [{}, {"clusters": "site"}])
def test_polars_counts_identical_rows_to_the_same_result(sampling):
    rows = ROWS.assign(b=1 * (ROWS.b > 0.4), p=1 * (ROWS.p > 0.4), g=ROWS.g.astype(str))
    found, expected = (
        audit(data, threshold=None, sample_weight="w", **sampling)
        for data in (pl.from_pandas(rows), rows)
    )
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())


def test_weights_in_another_order_are_refused():
    with pytest.raises(ValueError, match="same labels in different orders"):
        audit_predictions(
            ROWS.y, ROWS.y, ROWS.y, group_features=ROWS.g, sample_weight=ROWS.w[::-1]
        )


def codes(found):
    return set(json.loads(found.to_json())["caveat_codes"])


def test_a_group_of_zero_weight_does_not_block_a_certificate():
    rows = ROWS.assign(p=1.0 * ROWS.y, w=ROWS.w * (ROWS.g > 0))
    found = audit(rows, sample_weight="w")
    status = dict(zip(found.by_group["group"], found.by_group["status"], strict=True))
    assert (found.verdict, status[0,]) == ("certified", "excluded")
    assert "weightless" in codes(found)
