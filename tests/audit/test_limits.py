import itertools
import math
from functools import reduce

import numpy as np
import pytest
from scipy import stats

from sklearn_bop import max_attributes, max_groups, minimax_bounds


@pytest.mark.parametrize(
    ("k", "field", "expected"),
    [
        (18, "error_lower", 0.1273),
        (19, "error_lower", 0.9708),
        (16, "error_lower_sharp", 0.1259),
        (17, "error_lower_sharp", 0.9708),
    ],
)
def test_world_population(k, field, expected):
    # The setting of Corollary 1 in Monteiro Paes et al. (2022).
    bounds = minimax_bounds(n_samples=8e9, n_groups=2**k)
    assert getattr(bounds, field) == pytest.approx(expected, abs=5e-5)


def test_limits_on_attributes_and_groups():
    assert max_attributes(8e9, separation=0.01) == 18
    assert max_attributes(8e9, separation=0.01, sharp=True) == 16
    assert max_attributes(8e9, mse=1 / 400) == 24
    assert max_attributes(10, separation=1e-6) == 2
    assert max_groups(3, separation=0.5) == 3
    d = max_groups(5000, separation=0.1)
    at, past = (
        minimax_bounds(n_samples=5000, n_groups=g, separation=0.1) for g in (d, d + 1)
    )
    assert at.error_lower <= 0.5 < past.error_lower
    with pytest.raises(ValueError, match="Even one group"):
        max_groups(100, separation=0.01, sharp=True)


def smallest_error(sizes, e, q):
    """1 - TV between the bound's two hypotheses, over every table of counts."""

    def law(m, gain):
        cells = [(w, k, m - w - k) for w in range(m + 1) for k in range(m - w + 1)]
        return stats.multinomial.pmf(cells, m, [(q + gain) / 2, (q - gain) / 2, 1 - q])

    usual, harmed = ([law(m, gain) for m in sizes] for gain in (max(e, 0), min(e, 0)))
    # Each group's weight is the inverse of its chi-square divergence.
    weights = [
        1 / (np.sum(h[u > 0] ** 2 / u[u > 0]) - 1)
        for u, h in zip(usual, harmed, strict=True)
    ]
    mixture = sum(
        weight
        / sum(weights)
        * reduce(np.kron, [*usual[:j], harmed[j], *usual[j + 1 :]])
        for j, weight in enumerate(weights)
    )
    return 1 - np.abs(mixture - reduce(np.kron, usual)).sum() / 2, sum(weights)


@pytest.mark.parametrize(
    ("sizes", "e", "q"),
    list(itertools.product([(2, 5, 8), (4, 6, 9), (3,)], [0.2, -0.2, 0.1], [1.0, 0.3])),
)
def test_sharp_bound_against_enumeration(sizes, e, q):
    bounds = minimax_bounds(group_sizes=sizes, separation=e, disagreement=q)
    error, total = smallest_error(sizes, e, q)
    assert bounds.error_lower_sharp <= error
    assert bounds.error_lower_sharp == pytest.approx(max(0, 1 - total**-0.5 / 2))


def test_sharp_bound_is_never_below_the_papers():
    for m, d, e in itertools.product([1, 30, 5000], [1, 9, 1000], [-0.5, 0.01, 0.5]):
        bounds = minimax_bounds(n_samples=m * d, n_groups=d, separation=e)
        assert bounds.error_lower_sharp >= bounds.error_lower


def test_edges():
    assert minimax_bounds(group_sizes=[5, 9], separation=0).error_lower_sharp == 1
    empty = minimax_bounds(group_sizes=[0, 900])
    assert empty.error_lower_sharp == 1
    assert np.isnan([empty.mse_upper, empty.mse_upper_paper, empty.mse_lower]).all()
    certain = minimax_bounds(group_sizes=[5], separation=0.3, disagreement=0.3)
    assert certain.error_lower_sharp == 0
    assert minimax_bounds(n_samples=8e9, n_groups=2**40).error_lower == 1 - 2**-20
    assert minimax_bounds(n_samples=8e9, n_groups=1).error_lower_sharp == 0
    assert minimax_bounds(n_samples=8, n_groups=8).mse_lower == pytest.approx(
        math.log(2) / 16
    )
    assert math.isnan(minimax_bounds(n_samples=9, n_groups=9).mse_lower)


def test_only_our_upper_bound_holds_for_a_million_groups():
    m, d = 100, 10**6
    survival = stats.binom.sf(np.arange(-1, m + 1), m, 0.5) ** d
    mse = np.sum(-np.diff(survival) * (2 * np.arange(m + 1) / m - 1) ** 2)
    bounds = minimax_bounds(n_samples=m * d, n_groups=d)
    assert bounds.mse_lower < bounds.mse_upper_paper < mse < bounds.mse_upper
    assert bounds.mse_upper_paper == pytest.approx(0.2111, abs=5e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_samples": 5}, "either both"),
        ({"n_samples": 5, "n_groups": 2, "group_sizes": [5]}, "either both"),
        ({"n_samples": 5.5, "n_groups": 2}, "n_samples must be a whole"),
        ({"group_sizes": []}, "group_sizes must list"),
        ({"group_sizes": [-1]}, "at least 0"),
        ({"group_sizes": [5], "separation": 0.6}, "separation must lie"),
        ({"group_sizes": [5], "disagreement": 0.001}, "disagreement must lie"),
    ],
)
def test_bad_bounds(arguments, message):
    with pytest.raises(ValueError, match=message):
        minimax_bounds(**arguments)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"mse": 0.1, "separation": 0.1}, {"mse": 0.1, "sharp": True}, {"mse": 0}],
)
def test_bad_limits(arguments):
    with pytest.raises(ValueError, match="mse"):
        max_attributes(100, **arguments)
