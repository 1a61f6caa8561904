import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_bop._stats.sequential import (
    _STAKES,
    _WEIGHTS,
    Balanced,
    CountBets,
    MomentBets,
    n_tests,
)

SIGNS = np.array([-1.0, 0, 1])
NET_BENEFIT = np.array([-1, -0.25, 0, 0.25, 1])


def wealth(gains, epsilon, worst):
    """Place each bet row by row."""
    bets = _STAKES[:, None] / (epsilon - worst)
    return _WEIGHTS @ np.prod(1 + bets * (np.asarray(gains) - epsilon), axis=1)


def moments(groups, limit=1.0):
    sums = [(len(g), g.mean(), g.var() * len(g)) for g in groups]
    return MomentBets(*np.array(sums).T, limit)


def examples():
    rng = np.random.default_rng(0)
    sizes = [1, 5, 40, 300, 10**4, 10**7]
    negative = CountBets(rng.multinomial(sizes, [0.05, 0.8, 0.15]), SIGNS)
    positive = CountBets(rng.multinomial(sizes[::-1], [0.1, 0.7, 0.2]), SIGNS)
    return [
        negative,
        CountBets(rng.multinomial(sizes, [0.02, 0.1, 0.6, 0.2, 0.08]), NET_BENEFIT),
        moments([rng.uniform(-0.2, 0.3, n) for n in sizes[:-1]]),
        Balanced(negative, positive),
        Balanced(negative, negative),
    ]


def test_the_bets_start_with_one_unit_and_cannot_be_ruined():
    assert _WEIGHTS.sum() == pytest.approx(1)
    assert ((_STAKES > 0) & (_STAKES < 1)).all()


@pytest.mark.parametrize("epsilon", [-0.3, 0, 0.05])
def test_counts_give_the_wealth_of_betting_row_by_row(epsilon):
    counts = np.array([[1, 4, 50, 20, 25], [0, 0, 3, 0, 0], [9, 0, 0, 0, 1]])
    expected = [wealth(np.repeat(NET_BENEFIT, c), epsilon, -1) for c in counts]
    pvalues = CountBets(counts, NET_BENEFIT).pvalue_above(epsilon)
    assert_allclose(pvalues, np.minimum(1, 1 / np.array(expected)))


@pytest.mark.parametrize("epsilon", [-1.9, -0.5, 0, 0.1, 1])
def test_moments_never_claim_more_than_the_rows_would(epsilon):
    rng = np.random.default_rng(1)
    groups = [rng.uniform(-2, 2, 3), rng.uniform(0, 0.5, 60), np.r_[-2, np.full(50, 2)]]
    exact = np.log([wealth(gains, epsilon, -2) for gains in groups])
    assert (moments(groups, 2).log_evalue(epsilon) <= exact).all()


def test_moments_apply_fans_inequality_row_by_row():
    gains = np.random.default_rng(2).normal(0.03, 0.1, 2000)
    f, x = _STAKES[:, None], (gains - 0.01) / 1.01
    bound = _WEIGHTS @ np.exp((f * x + (np.log(1 - f) + f) * x**2).sum(axis=1))
    assert bound > 20
    assert moments([gains]).pvalue_above(0.01) == pytest.approx(1 / bound, rel=1e-9)


@pytest.mark.parametrize("epsilon", [-0.6, 0, 0.1])
def test_balanced_is_just_under_the_least_product_on_a_grid(epsilon):
    negative, positive = np.array([[10, 150, 60]]), np.array([[1, 12, 14]])
    splits = np.linspace(max(-1, 2 * epsilon - 1), min(1, 2 * epsilon + 1), 20_001)
    least = np.min(
        CountBets(negative.repeat(len(splits), 0), SIGNS).log_evalue(splits)
        + CountBets(positive.repeat(len(splits), 0), SIGNS).log_evalue(
            2 * epsilon - splits
        )
    )
    both = Balanced(CountBets(negative, SIGNS), CountBets(positive, SIGNS))
    assert least - 1e-4 < both.log_evalue(epsilon)[0] <= least


@pytest.mark.parametrize("evidence", examples())
def test_bounds_and_pvalues_agree(evidence):
    low = evidence.lower_bound(0.01)
    assert (low < -evidence.mirrored().lower_bound(0.01)).all()
    for group, bound in enumerate(low):
        assert evidence.pvalue_above(bound - 1e-9)[group] <= 0.01
        assert evidence.pvalue_above(bound + 1e-9)[group] > 0.01
    pvalues = [evidence.pvalue_above(e) for e in np.linspace(-1.1, 1.1, 23)]
    assert (np.diff(pvalues, axis=0) >= 0).all()
    assert_array_equal(pvalues[-1], 1)


def test_empty_groups_show_nothing():
    empty, full = (
        CountBets(np.zeros((1, 3)), SIGNS),
        CountBets(np.array([[0, 0, 99]]), SIGNS),
    )
    no_rows = MomentBets(np.zeros(1), np.full(1, np.nan), np.zeros(1), 1)
    for evidence in empty, no_rows, Balanced(empty, full), Balanced(full, empty):
        assert evidence.lower_bound(0.05) == -1
        assert [evidence.pvalue_above(e) for e in (-2, -1, -0.5, 0)] == [1] * 4
    assert empty.max_harm(0.05) == no_rows.max_harm(0.05) == 1


def test_max_harm_is_just_above_the_largest_bound_over_sets():
    counts = np.array([[20, 420, 60], [25, 265, 10], [2, 6, 0], [0, 1, 0], [9, 80, 9]])
    sets = np.array(list(itertools.product([0, 1], repeat=len(counts))))
    pooled = sets @ counts
    pooled[:, 1] += counts.sum() - pooled.sum(axis=1)
    largest = -CountBets(pooled, SIGNS).lower_bound(0.05).min()
    bound = CountBets(counts, SIGNS).max_harm(0.05)
    assert largest - 1e-9 <= bound < 1.02 * largest
    from_sums = moments([np.repeat(SIGNS, c) for c in counts]).max_harm(0.05)
    assert bound <= from_sums < 1.2 * bound


def test_the_level_holds_over_many_looks():
    rng = np.random.default_rng(3)
    runs, looks = 400, 25

    def stream(rows, rates):
        batches = rng.multinomial(rows, rates, size=(runs, looks))
        return CountBets(batches.cumsum(axis=1).reshape(-1, 3), SIGNS)

    plain = stream(40, [0.1, 0.7, 0.2])
    n, mean = plain.counts.sum(axis=1), plain.counts @ SIGNS / plain.counts.sum(axis=1)
    real = MomentBets(n, mean, plain.counts @ SIGNS**2 - n * mean**2, 1)
    balanced = Balanced(stream(40, [0.2, 0.7, 0.1]), stream(8, [0.1, 0.5, 0.4]))
    for evidence in plain, real, balanced:
        true, false = (
            (evidence.pvalue_above(e).reshape(runs, looks) <= 0.1).any(axis=1).mean()
            for e in (-0.05, 0.1)
        )
        assert false <= 0.1
        assert true > 0.9


def test_all_the_groups_that_could_ever_appear_share_alpha():
    k = np.arange(1, 10**6 + 1)
    divisors = n_tests(k)
    assert (np.diff(divisors) > 0).all()
    # Each later tenfold range of k spends a fixed fraction of the one before.
    last, before = (1 / divisors[10**5 :]).sum(), (1 / divisors[10**4 : 10**5]).sum()
    rest = last * last / (before - last)
    assert (1 / divisors).sum() + rest == pytest.approx(1, abs=1e-4)
