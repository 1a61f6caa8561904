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


@pytest.mark.parametrize("scoring", [NET_BENEFIT, {"metric": "brier"}])
@pytest.mark.parametrize(
    "sampling",
    [{"sample_weight": "w"}, {"sample_weight": "w", "clusters": ["site", "ward"]}],
)
def test_only_groups_come_back(agree, fetched, scoring, sampling):
    agree(ROWS, **scoring, **sampling)
    # To tell how the columns relate, the eight sites may be fetched too.
    assert max(fetched) <= (8 if "clusters" in sampling else 4)


def test_clusters_inside_groups_with_many_classes(agree):
    rows = ROWS | {name: rng.integers(3, size=N) for name in "ybp"}
    rows["unit"] = np.char.add(rows["site"], rows["ward"].astype(str))
    found = agree(rows, group_features=["site"], clusters="unit")
    assert found.design.overlap is None


@pytest.mark.parametrize(("clusters", "ways"), [("psu", 1), ("ward", 2), ("region", 1)])
def test_columns_of_clusters_and_the_sums_of_levels(agree, clusters, ways):
    rows = ROWS | {"psu": ROWS["ward"] % 2 + 1, "region": ROWS["site"] < "d"}
    found = agree(
        rows | {"age": rng.random(N)},
        group_features=["g", "age"],
        group_bins={"age": [0.5]},
        metric="squared_error",
        sample_weight="w",
        clusters=["site", clusters],
    )
    assert found.design.ways == ways
    assert len(found.design.overlap.levels) == 3 + 2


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
