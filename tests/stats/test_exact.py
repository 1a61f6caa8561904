import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom

from sklearn_bop._stats import exact


def minimum(m, *groups):
    return exact.minimum(m, *exact.distinct_rates(*np.array(groups).T))


@pytest.mark.parametrize("m", [1, 2, 3])
@pytest.mark.parametrize(
    "groups",
    [
        [(10, 3, 2), (7, 1, 1)],
        [(4, 1, 1), (8, 2, 2), (5, 4, 0)],
        [(3, 0, 1), (2, 1, 1)],
        [(5, 0, 0), (5, 5, 0)],
        [(5, 0, 5), (9, 4, 2)],
        [(1, 1, 0)],
    ],
)
def test_agrees_with_enumerating_every_sample(m, groups):
    chances = np.array([(lost, n - won - lost, won) for n, won, lost in groups], float)
    chances /= chances.sum(axis=1, keepdims=True)
    rows = np.array(list(itertools.product([-1, 0, 1], repeat=m * len(groups))))
    rows = rows.reshape(len(rows), len(groups), m)
    chance = chances[np.arange(len(groups))[:, None], rows + 1].prod(axis=(1, 2))
    expected = np.bincount(rows.sum(axis=2).min(axis=1) + m, chance)

    found = minimum(m, *groups)
    assert_allclose(found.pmf, expected, rtol=1e-12)
    assert_allclose(found.below[1:], expected.cumsum(), rtol=1e-12)
    assert_allclose(found.at_least[:-1], expected[::-1].cumsum()[::-1], rtol=1e-12)


def test_far_tails_agree_with_whole_number_arithmetic():
    m, ways = 150, np.array([1], dtype=object)
    for _ in range(m):
        ways = np.convolve(ways, np.array([1, 7, 2], dtype=object))
    at_least = [Fraction(int(ways[i:].sum()), 10**m) ** 2 for i in range(2 * m + 1)]

    found = minimum(m, (10, 2, 1), (20, 4, 2))
    assert 0 < found.below[1] < 1e-149
    assert_allclose(found.at_least[:-1], [float(p) for p in at_least], rtol=1e-10)
    assert_allclose(found.below[:-1], [float(1 - p) for p in at_least], rtol=1e-10)


def test_a_million_coin_flipping_groups():
    m, d = 100, 10**6
    found = exact.minimum(m, np.array([[0.5, 0, 0.5]]), np.array([d]))
    assert found.pmf @ (np.arange(-m, m + 1) / m) ** 2 == pytest.approx(
        0.2279, abs=5e-5
    )
    assert found.below[1] == pytest.approx(d * 2.0**-m, rel=1e-10, abs=0)


def test_many_rows():
    m = 20_000
    found = minimum(m, (10, 0, 1))
    losses = np.array([1000, 1900, 2000, 2100, 3000])
    assert_allclose(found.at_least[m - losses], binom.cdf(losses, m, 0.1), rtol=1e-7)
    assert math.fsum(found.pmf) == pytest.approx(1, abs=1e-12)


def test_chunks_do_not_change_the_result(monkeypatch):
    groups = [(30, won, lost) for won in range(5) for lost in range(5)]
    whole = minimum(10, *groups)
    monkeypatch.setattr(exact, "_CELLS_AT_ONCE", 50)
    assert_allclose(minimum(10, *groups).pmf, whole.pmf, rtol=1e-10)
