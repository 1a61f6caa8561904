import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_bop._stats.approximate import Estimates


def estimates(samples):
    n = samples.shape[1]
    skew = stats.skew(samples, axis=1) / np.sqrt(n)
    df = np.full(len(samples), n - 1.0)
    return Estimates(samples.mean(axis=1), stats.sem(samples, axis=1), df, skew)


@pytest.mark.parametrize("alpha", [0.4, 0.05, 1e-8])
@pytest.mark.parametrize("skew", [-0.9, -0.3, -0.05, 0.0, 0.5])
def test_bound_inverts_the_test_and_is_never_tighter_than_t(skew, alpha):
    one = Estimates(*(np.array([v]) for v in (0.3, 0.1, 199.0, skew)))
    (low,) = one.lower_bound(alpha)
    assert_allclose(one.pvalue_above(low), alpha, rtol=1e-6)
    plain = 0.3 - 0.1 * stats.t.isf(alpha, 199)
    assert low < plain if skew < -0.1 else low == pytest.approx(plain)


def test_correction_restores_the_level_on_skewed_gains():
    samples = 1 - np.random.default_rng(0).chisquare(1, size=(20_000, 150))
    plain = stats.ttest_1samp(samples, 0, axis=1, alternative="greater").pvalue
    assert (plain <= 0.05).mean() > 0.07
    assert (estimates(samples).pvalue_above(0) <= 0.05).mean() < 0.06
