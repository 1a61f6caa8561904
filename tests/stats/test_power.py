import numpy as np
import pytest
from scipy.stats import binom, multinomial, norm

from sklearn_bop._stats import power
from sklearn_bop._stats.melded import lower_bound, pvalue_above
from sklearn_bop._stats.power import PowerDesign


@pytest.mark.parametrize(
    ("n", "gain", "disagreement", "epsilon"),
    [
        (300, 0.08, 0.3, 0.0),
        (250, 0.12, 0.3, 0.04),
        (250, 0.0, 0.2, -0.06),
        (150, 0.1, 0.1, 0.05),
        (200, -0.01, 0.02, -0.05),
        (101, 0.3, 1.0, 0.1),
        (100, 0.0, 0.0, -0.02),
        (200, 0.0, 0.0, -0.02),
        (3, 0.5, 0.9, -0.5),
    ],
)
def test_miss_rate_agrees_with_testing_every_outcome(n, gain, disagreement, epsilon):
    wins, losses = np.nonzero(np.add.outer(np.arange(n + 1), np.arange(n + 1)) <= n)
    rates = [(disagreement + gain) / 2, (disagreement - gain) / 2, 1 - disagreement]
    chance = multinomial.pmf(np.c_[wins, losses, n - wins - losses], n, rates)
    likely = chance > 1e-9
    passed = pvalue_above(n, wins[likely], losses[likely], epsilon) <= 0.05

    design = PowerDesign(gain, epsilon, 0.05, allowed_miss=0.01)
    found = design.miss_rate(np.array([float(n)]), np.array([disagreement]))
    assert found[0] == pytest.approx(1 - chance[likely][passed].sum(), abs=1e-5)


def sign_test_miss_rate(n, gain, disagreement):
    r = np.arange(n + 1)
    most_that_fail = binom.isf(0.05, r, 0.5)
    share = (1 + gain / disagreement) / 2
    return binom.pmf(r, n, disagreement) @ binom.cdf(most_that_fail, r, share)


def test_long_sums_are_thinned_without_bias():
    found = PowerDesign(0.004, 0, 0.05, 0.2).miss_rate(np.array([1e5]), np.array([0.3]))
    assert found[0] == pytest.approx(sign_test_miss_rate(10**5, 0.004, 0.3), abs=2e-4)


@pytest.mark.parametrize("gain", [0.05, 0.1, 0.2, 0.3, 0.5])
def test_required_size_lies_past_the_dips_in_power(gain):
    # When the twins always disagree, the power is at its most jagged.
    n = PowerDesign(gain, 0, 0.05, 0.2).required_size(np.ones(1))[0]
    sizes = np.arange(n - 1, 2 * n)
    miss = binom.cdf(binom.isf(0.05, sizes, 0.5), sizes, (1 + gain) / 2)
    assert miss[0] > 0.2 - 1e-4
    assert miss[1:].max() <= 0.2


def test_many_distinct_rates_are_rounded_up_a_little(monkeypatch):
    design, rates = PowerDesign(0.1, 0, 0.05, 0.2), np.linspace(0.6, 0.1, 12)
    exact = design.required_size(rates)
    monkeypatch.setattr(power, "_DISTINCT_RATES", 3)
    ratio = design.required_size(rates) / exact
    assert ratio.min() >= 1
    assert 1 < ratio.max() < 1.03


@pytest.mark.parametrize("alpha", [0.45, 0.2, 0.05, 1e-3, 1e-15])
def test_the_expanded_bound_is_as_near_as_it_claims(alpha):
    wins, losses, ties = np.floor(np.random.default_rng(0).lognormal(3, 2, (3, 500)))
    n = wins + 1 + losses + ties
    exact = lower_bound(n, wins + 1, losses, alpha)
    for positive, side in (True, exact > 0), (False, exact < 0):
        counts = n[side], wins[side] + 1, losses[side]
        bound, sd, error = power._rough_bound(*counts, norm.ppf(alpha), positive)
        assert (np.abs(bound - exact[side]) < sd * error).all()
