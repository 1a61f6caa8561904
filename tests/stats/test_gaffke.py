import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_bop._stats import gaffke, melded

LEVEL = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/gaffke_level.py"))
VALUES = np.array([-1, -0.25, 0, 0.25, 1])


def race(counts, values, epsilon):
    """The exact p-value: the two sides spend their exponential weights in a race."""
    excess = np.append(np.repeat(values, counts), min(values)) - epsilon
    ups, downs = excess[excess > 0], -excess[excess < 0]
    # The chance that the gains run out first, by the number of losses spent.
    chance = [1.0] * len(downs) + [0.0]
    for up in ups:
        for i, down in reversed(list(enumerate(downs))):
            chance[i] = (down * chance[i] + up * chance[i + 1]) / (up + down)
    return chance[0]


def assert_just_above(p, exact):
    assert np.all(p >= exact)
    assert_allclose(p, exact, rtol=1e-6)


def awkward_groups(size):
    """Counts from a fraction of a row to a billion, with odds far from 1."""
    rng = np.random.default_rng(0)
    counts = np.exp(rng.uniform(-4, rng.choice([2, 5, 21], (size, 1)), (size, 5)))
    counts *= rng.random((size, 5)) < 0.6
    counts[::2] = counts[::2].round()
    odds = np.exp(rng.uniform(-5, 5, (size, 1)))
    return counts, odds * [0, -1, 0, 1, 0] + [-1, 0, 0, 0, 1]


@pytest.mark.parametrize("odds", [0.01, 0.25, 1, 9])
@pytest.mark.parametrize("epsilon", [-0.9, -0.25, -1e-12, 0, 0.03, 0.25])
def test_pvalues_are_just_above_the_exact_ones(odds, epsilon):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.choice([0.3, 3, 30], (40, 5)))
    values = np.array([-1, -odds, 0, odds, 1])
    exact = [race(row, values, epsilon) for row in counts]
    assert_just_above(gaffke.pvalue_above(counts, values, epsilon), exact)


def test_fractional_counts_match_gamma_draws():
    counts = np.array([[0.2, 1.5, 7.3, 0.01, 2.6], [0, 0, 0.4, 0, 0.3]])
    shapes = counts + np.array([1, 0, 0, 0, 0])
    draws = np.random.default_rng(0).gamma(shapes, size=(200_000, 2, 5))
    expected = (draws @ (VALUES + 0.1) <= 0).mean(axis=0)
    assert_allclose(gaffke.pvalue_above(counts, VALUES, -0.1), expected, atol=0.004)


@pytest.mark.parametrize("losses", [0, 0.3, 4, 1000, 4e8])
def test_three_values_at_zero_give_the_sign_test(losses):
    wins = losses + np.sqrt(losses + 1) * np.array([0.01, 1, 3, 8, 25])
    counts = np.column_stack([np.full(5, losses), np.full(5, 17), wins])
    exact = stats.beta.cdf(0.5, wins, losses + 1)
    assert_just_above(gaffke.pvalue_above(counts, [-1, 0, 1], 0), exact)


def test_three_values_below_zero_give_the_melded_bound():
    n, wins, losses = np.array([(30, 2, 5), (9000, 8, 9), (10**9, 10**7, 10**8)]).T
    counts = np.column_stack([losses, n - wins - losses, wins])
    expected = melded.lower_bound(n, wins, losses, 0.05)
    assert_allclose(gaffke.lower_bound(counts, [-1, 0, 1], 0.05), expected, rtol=1e-6)


@pytest.mark.parametrize("alpha", [0.05, 5e-7])
def test_ties_alone_give_the_binomial_bound(alpha):
    n = np.array([0.5, 1, 20, 1e4, 1e9])
    low = gaffke.lower_bound(np.outer(n, [0, 0, 1, 0, 0]), VALUES, alpha)
    assert_just_above(-low, -np.expm1(np.log(alpha) / n))


@pytest.mark.parametrize("alpha", [0.6, 0.05, 5e-7])
def test_bounds_and_pvalues_agree(alpha):
    counts, values = awkward_groups(400)
    low = gaffke.lower_bound(counts, values, alpha)
    # Right beside the worst value, floats are too coarse to compare.
    inner = low > values.min(axis=1) * (1 - 1e-7)
    assert inner.sum() > 300
    p = gaffke.pvalue_above(counts, values - low[:, None], 0)
    assert_allclose(p[inner], alpha, rtol=1e-5)
    for epsilon in (-0.5, -1e-9, 0, 0.01):
        p = gaffke.pvalue_above(counts, values, epsilon)
        assert_array_equal(p <= alpha, low >= epsilon)


def test_each_group_may_have_its_own_values_and_level():
    counts, values = awkward_groups(6)
    alpha = np.geomspace(1e-6, 0.1, 6)
    alone = [gaffke.lower_bound(*c)[0] for c in zip(counts, values, alpha, strict=True)]
    assert_allclose(gaffke.lower_bound(counts, values, alpha), alone, rtol=1e-7)


def test_thresholds_at_the_ends_of_the_values():
    counts = np.array([[0, 0, 0], [4, 0, 0], [0, 4, 0], [0, 0, 4]])
    expected = {-2: [1, 0, 0, 0], -1: [1, 1, 0, 0], 1: [1, 1, 1, 1]}
    for epsilon, p in expected.items():
        assert_array_equal(gaffke.pvalue_above(counts, [-1, 0, 1], epsilon), p)
    assert_array_equal(gaffke.lower_bound(counts[:2], [-1, 0, 1], 0.05), -1)


@pytest.mark.parametrize("alpha", [0.999, 0.05, 1e-30])
def test_bounds_beyond_the_reach_of_floats_stay_in_range(alpha):
    rng = np.random.default_rng(0)
    counts = 10 ** rng.uniform(-14, 3, (60, 5)) * (rng.random((60, 5)) < 0.5)
    low = gaffke.lower_bound(counts, VALUES, alpha)
    assert np.all((low >= -1) & (low < 1))
    for row, bound in zip(counts[low > -1], low[low > -1], strict=True):
        assert gaffke.pvalue_above(row, VALUES, bound) <= alpha


def test_no_groups():
    assert gaffke.pvalue_above(np.empty((0, 5)), VALUES, 0).shape == (0,)
    assert gaffke.lower_bound(np.empty((0, 5)), VALUES, 0.05).shape == (0,)


@pytest.mark.parametrize("alpha", [0.05, 0.05 / 100])
@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("NetBenefit", (8, 0.1)),
        ("NetBenefit", (500, 0.1, 20)),
        ("BalancedAccuracy", (2, 14)),
    ],
)
def test_the_level_holds_by_enumeration(kind, arguments, alpha):
    design = LEVEL[kind](*arguments)
    error = LEVEL["worst_error"](design, alpha, draws=300, climbs=2, steps=100)
    assert 0 < error <= alpha
