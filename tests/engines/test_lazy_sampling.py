"""Thresholds, weights and clusters give in each engine what they give in memory."""

import numpy as np
import pyarrow as pa
import pytest

N = 600
rng = np.random.default_rng(0)
ROWS = {"y": rng.integers(2, size=N), "b": rng.random(N), "p": rng.random(N)}
ROWS |= {
    "g": rng.choice([0.5, 1.5, np.nan, None], N).tolist(),
    "w": rng.integers(4, size=N),
}
ROWS |= {"site": rng.choice(list("abcdefgh"), N), "ward": rng.integers(9, size=N)}
NET_BENEFIT = {"metric": "net_benefit", "threshold": 0.3}
# Each ward occurs at each site.
CROSSED = pytest.mark.filterwarnings("ignore::sklearn_bop.AuditWarning")


@CROSSED
@pytest.mark.parametrize("scoring", [NET_BENEFIT, {"metric": "brier"}])
@pytest.mark.parametrize(
    "sampling",
    [{"sample_weight": "w"}, {"sample_weight": "w", "clusters": ["site", "ward"]}],
)
def test_only_groups_come_back(agree, fetched, scoring, sampling):
    agree(ROWS, **scoring, **sampling)
    assert max(fetched) <= 4


@CROSSED
def test_clusters_inside_groups_with_many_classes(agree):
    rows = ROWS | {name: rng.integers(3, size=N) for name in "ybp"}
    found = agree(rows, group_features=["site"], clusters=["site", "ward"])
    assert found.design.overlap is None
    assert [c.code for c in found.caveats] == ["crossed_clusters", "combined_clusters"]


def test_forms_of_prediction_at_a_threshold(agree):
    edge = np.where(ROWS["b"] < 0.5, 0.7, 0.1).astype(np.float32)
    rows = ROWS | {"q": 1 - ROWS["p"], "edge": edge, "call": ROWS["b"] > 0.5}
    agree(rows, "y", "edge", ["q", "p"], metric="balanced_accuracy", threshold=0.7)
    agree(rows, "y", "call", "p", pos_label=0, **NET_BENEFIT)


def test_bad_probabilities_at_a_threshold(refuse):
    refuse(
        "classes or probabilities",
        ROWS | {"b": 1.0 * ROWS["y"]},
        pos_label=0,
        **NET_BENEFIT,
    )
    refuse("has missing values", ROWS | {"p": [None, *ROWS["p"][1:]]}, **NET_BENEFIT)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("w", -1, "negative, missing or infinite in 1 row"),
        ("w", None, "negative, missing or infinite in 1 row"),
        ("site", None, "clusters is missing in 1 row"),
    ],
)
def test_bad_weights_and_clusters(lazy, tally, column, cell, message):
    rows = pa.table(ROWS | {column: [cell, *ROWS[column][1:].tolist()]})
    with pytest.raises(ValueError, match=message):
        tally(lazy(rows), sample_weight="w", clusters="site", **NET_BENEFIT)
