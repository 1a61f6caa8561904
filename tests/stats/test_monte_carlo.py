import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_bop._stats import monte_carlo


@pytest.mark.parametrize("order", [1, -1], ids=["worst first", "worst last"])
def test_draws_are_distributed_as_resampled_rows(order):
    rng = np.random.default_rng(0)
    m, size = 12, 8000
    win = np.linspace(0.05, 0.6, 50)[::order]
    loss = np.linspace(0.2, 0.1, 50)[::order]
    u = rng.random((size, m, 50), dtype=np.float32)
    by_rows = ((u < win).sum(axis=1) - (u > 1 - loss).sum(axis=1)).min(axis=1)
    drawn = monte_carlo.draw_minima(m, win, loss, size, rng)
    table = [np.bincount(np.clip(x, -8, -2) + 8) for x in (by_rows, drawn)]
    assert stats.chi2_contingency(table).pvalue > 1e-3


@pytest.mark.parametrize(("win", "loss", "net"), [(1, 0, 7), (0, 1, -7), (0, 0, 0)])
def test_certain_outcomes(win, loss, net):
    rates = np.array([[win], [loss]], dtype=float)
    drawn = monte_carlo.draw_minima(7, *rates, 5, np.random.default_rng(0))
    assert list(drawn) == [net] * 5


def test_proportion_interval_is_clopper_pearson():
    hits = np.array([0, 1, 17, 40])
    expected = [stats.binomtest(k, 40).proportion_ci() for k in hits]
    assert_allclose(monte_carlo.proportion_interval(hits, 40), expected, atol=1e-10)


def test_mean_interval_is_students_plus_one_value():
    x = np.random.default_rng(0).normal(size=(30, 1))
    sums = x.sum(axis=0), (x**2).sum(axis=0), 30
    student = np.ravel(stats.ttest_1samp(x, 0).confidence_interval())
    assert_allclose(monte_carlo.mean_interval(*sums, np.zeros(1))[0], student)
    assert np.ptp(monte_carlo.mean_interval(*sums, np.ones(1))) > np.ptp(student)


@pytest.mark.parametrize("nonzero", [1, 0.1, 0.01])
def test_positive_mean_interval_covers_skewed_and_rare_values(nonzero):
    rng = np.random.default_rng(0)
    x = rng.chisquare(1, (100, 4000)) * (rng.random((100, 4000)) < nonzero)
    low, high = monte_carlo.positive_mean_interval(
        x.sum(axis=0), (x**2).sum(axis=0), 100, np.maximum(x.max(axis=0), 1)
    ).T
    assert 0.94 < np.mean((low <= nonzero) & (nonzero <= high)) < 0.999
