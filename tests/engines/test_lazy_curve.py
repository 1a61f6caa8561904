"""An engine gives the curve that rows in memory give."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from sklearn_bop import audit_curve


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 600
    blind, personalized = rng.random((2, n)).round(1)
    return pa.table(
        {
            "y": (rng.random(n) < personalized).astype(int),
            "b": blind.astype(np.float32),
            "p": personalized,
            "g": rng.choice(np.array(["a", "b", None]), n).tolist(),
            "age": rng.integers(20, 80, n),
            "w": rng.random(n),
        }
    )


def curve_of(data, blind="b", **settings):
    settings |= {"group_features": ["g", "age"], "group_bins": {"age": [50]}}
    return audit_curve("y", blind, "p", data=data, **settings)


def test_the_number_of_queries_does_not_grow_with_the_thresholds(lazy, table, fetched):
    curve_of(lazy(table), thresholds=[0.4, 0.5])
    for_two, values = len(fetched), [0.1, 0.25, 0.3, 0.7, 0.9]
    assert curve_of(lazy(table), thresholds=values) == curve_of(
        table, thresholds=values
    )
    assert len(fetched) == 2 * for_two


def test_weights(lazy, table):
    found, expected = (
        curve_of(data, thresholds=[0.3, 0.7], sample_weight="w")
        for data in (lazy(table), table)
    )
    for value, audit in expected.items():
        assert_allclose(found[value].by_group["gain"], audit.by_group["gain"])


def test_decisions_are_refused(lazy, table):
    with pytest.raises(ValueError, match="y_blind holds decisions"):
        curve_of(lazy(table), blind="y")


def test_a_capacity_is_refused(lazy, table):
    with pytest.raises(ValueError, match="capacity"):
        curve_of(lazy(table), capacity=0.2)
