import csv

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import betainc, betaincinv, ndtr

from sklearn_bop._stats.melded import lower_bound, pvalue_above


def test_matches_exact2x2(shared_file):
    # Printed by R's exact2x2 1.7.0, whose own numerical error sets the tolerances.
    with shared_file("reference/paired-intervals.csv").open() as file:
        rows = [list(map(float, row)) for row in list(csv.reader(file))[1:]]
    assert len(rows) == 60
    for n, wins, losses, alpha, epsilon, low, high, above, below in rows:
        assert_allclose(lower_bound(n, wins, losses, alpha), low, atol=1e-4)
        assert_allclose(-lower_bound(n, losses, wins, alpha), high, atol=1e-4)
        assert_allclose(pvalue_above(n, wins, losses, epsilon), above, atol=2e-3)
        assert_allclose(pvalue_above(n, losses, wins, -epsilon), below, atol=2e-3)


@pytest.mark.parametrize(("wins", "losses"), [(0, 2), (1, 0), (9, 3), (400, 350)])
def test_is_the_sign_test_at_zero(wins, losses):
    expected = stats.binomtest(wins, wins + losses, alternative="greater").pvalue
    assert_allclose(pvalue_above(1000, wins, losses, 0.0), expected, rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [0.05, 0.005])
def test_error_is_at_most_alpha_by_enumeration(alpha):
    # The grid is symmetric, so it covers the upper bound too.
    grid = [0, 0.005, 0.02, 0.06, *np.linspace(0.1, 1, 10)]
    p_win, p_loss = np.array([(a, b) for a in grid for b in grid if a + b <= 1]).T
    given_no_win = np.minimum(1, p_loss / np.maximum(1 - p_win, 1e-300))
    worst = 0
    for n in range(1, 51):
        wins, losses = np.array(
            [(w, k) for w in range(n + 1) for k in range(n - w + 1)]
        ).T
        low = lower_bound(n, wins, losses, alpha)[:, None]
        chance = stats.binom.pmf(wins[:, None], n, p_win)
        chance *= stats.binom.pmf(losses[:, None], (n - wins)[:, None], given_no_win)
        assert_allclose(chance.sum(axis=0), 1)
        worst = max(worst, (chance * (low > p_win - p_loss)).sum(axis=0).max())
    assert 0.8 * alpha < worst <= alpha


def brute_force_pvalue(n, wins, losses, e):
    """Average over 40,001 normal scores of T, with no window and no change of role."""
    r = wins + losses
    a, b = (r, n - r + 1) if e > 0 else (r + 1, n - r)
    z = np.linspace(-8, 8, 40_001)
    t = np.where(z < 0, betaincinv(a, b, ndtr(z)), 1 - betaincinv(b, a, ndtr(-z)))
    inner = betainc(wins, losses + 1, np.clip((1 + e / t) / 2, 0, 1))
    return np.sum(stats.norm.pdf(z) * inner) * (z[1] - z[0])


@pytest.mark.parametrize("alpha", [0.05, 1e-8])
@pytest.mark.parametrize(
    "counts",
    [(30, 1, 1), (500, 60, 20), (200, 150, 0), (10**9, 3, 7), (10**9, 900, 400)],
)
def test_bound_inverts_an_independent_integral(counts, alpha):
    (low,) = lower_bound(*counts, alpha)
    assert_allclose(brute_force_pvalue(*counts, low), alpha, rtol=1e-4)
    assert_allclose(pvalue_above(*counts, low), alpha, rtol=1e-5)


@pytest.mark.parametrize("alpha", [0.05, 1e-8])
def test_is_normal_at_a_billion_rows(alpha):
    n, wins, losses = 10**9, 12 * 10**7, 10**8
    error = np.sqrt((0.22 - 0.02**2) / n)
    z = (lower_bound(n, wins, losses, alpha) - 0.02) / error
    assert_allclose(z, stats.norm.ppf(alpha), atol=1e-3)


@pytest.mark.parametrize("alpha", [0.05, 1e-8])
@pytest.mark.parametrize("n", [1, 40, 10**9])
def test_twins_that_never_or_always_disagree(n, alpha):
    assert_allclose(lower_bound(n, 0, 0, alpha), np.expm1(np.log(alpha) / n), rtol=1e-6)
    assert lower_bound(n, 0, n, alpha) == -1
    # With only wins, T and B are both Beta(n, 1): their logs are exponential.
    (low,) = lower_bound(n, n, 0, alpha)
    if n == 10**9:
        x = n * (1 - low)
        assert_allclose(2 * np.exp(-x / 2) - np.exp(-x), alpha, rtol=1e-4)
    elif low < 0:
        assert_allclose(low, 2 * alpha ** (1 / n) - 1)
    else:
        assert_allclose(brute_force_pvalue(n, n, 0, low), alpha, rtol=1e-4)


def test_bounds_and_pvalues_agree_at_every_scale():
    rng = np.random.default_rng(0)
    n = (10 ** rng.uniform(0, 9, 600)).astype(np.int64)
    r = np.where(rng.random(600) < 0.5, n ** rng.random(600), n * rng.random(600))
    r = r.astype(np.int64)
    wins = rng.binomial(r, rng.choice([0, 0.01, 0.5, 0.6, 1], 600))
    low = lower_bound(n, wins, r - wins, 0.01)
    assert (low <= (2 * wins - r) / n).all()
    for e in (-0.3, -1e-4, 0.0, 1e-4, 0.05):
        assert ((pvalue_above(n, wins, r - wins, e) <= 0.01) == (low >= e)).all()


FRACTIONS = [
    (40.5, 0.3, 2.2),
    (40.5, 0.001, 0.2),
    (7.3, 4.1, 3.19),
    (0.9, 0.2, 0.3),
    (3000.2, 0.05, 700.7),
    (25.5, 20.2, 0.4),
]


@pytest.mark.parametrize("alpha", [0.05, 1e-3])
@pytest.mark.parametrize("counts", FRACTIONS)
def test_fractional_counts_invert_an_independent_integral(counts, alpha):
    (low,) = lower_bound(*counts, alpha)
    assert_allclose(brute_force_pvalue(*counts, low), alpha, rtol=2e-3)
    assert_allclose(pvalue_above(*counts, low), alpha, rtol=1e-4)


def test_part_of_a_win_is_less_evidence_than_a_whole_one():
    assert_allclose(pvalue_above(10, [0.25, 1], 0, 0.0), [0.5**0.25, 0.5])


def test_rounding_in_fractional_counts_leaves_no_ties():
    n = np.nextafter(0.1 + 7.2, [0, 99])
    assert_allclose(lower_bound(n, 0.1, 7.2, 0.05), 2 * betaincinv(0.1, 8.2, 0.05) - 1)
    assert_allclose(pvalue_above(n, 0.1, 7.2, -0.9), betainc(0.1, 8.2, 0.05))


def test_fractional_bounds_and_pvalues_agree_at_a_level_per_group():
    rng = np.random.default_rng(0)
    n = 10 ** rng.uniform(0, 6, 400)
    wins, losses, _ = n * rng.dirichlet([0.15, 0.15, 0.3], 400).T
    alpha = 10 ** rng.uniform(-12, -1, 400)
    low = lower_bound(n, wins, losses, alpha)
    for e in (-0.9, -0.3, -1e-4, 0.0, 0.05):
        assert ((pvalue_above(n, wins, losses, e) <= alpha) == (low >= e)).all()
