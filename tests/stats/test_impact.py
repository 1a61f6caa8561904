import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from sklearn_bop._stats import gaffke, impact, melded

LEVEL = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/impact_level.py"))
VALUES = np.array([-1, -0.25, 0, 0.25, 1])


def every_set(groups):
    return np.arange(2**groups)[:, None] >> np.arange(groups) & 1


def moments(groups):
    sums = [[((g - g.mean()) ** k).sum() for g in groups] for k in (2, 3)]
    return [len(g) for g in groups], [g.mean() for g in groups], *sums


def test_counts_give_the_values_of_an_independent_implementation():
    n, wins, losses = np.array([(500, 60, 20), (300, 10, 25), (8, 0, 2), (1, 0, 0)]).T
    assert round(impact.max_harm_of_counts(n, wins, losses, 0.05), 6) == 0.034942
    assert round(impact.max_harm_of_counts(n, losses, wins, 0.05), 6) == 0.068895


@pytest.mark.parametrize("size", [2, 30, 3000, 10**8])
@pytest.mark.parametrize("alpha", [0.05, 1e-5])
def test_counts_cover_the_melded_bound_of_every_set(size, alpha):
    rng = np.random.default_rng(size)
    rates = size * rng.lognormal(size=(7, 1)) * [1, 1 + size**-0.5, 4]
    counts = rng.poisson(rates)
    losses, wins, _ = (every_set(7) @ counts).T
    largest = -melded.lower_bound(counts.sum(), wins, losses, alpha).min()
    bound = impact.max_harm_of_counts(counts.sum(1), counts[:, 1], counts[:, 0], alpha)
    assert largest <= bound
    # Nor is it above the frontier, which also takes parts of groups.
    lost, won, _ = counts[np.argsort(counts[:, 1] / (counts[:, 0] + 1e-9))].cumsum(0).T
    losses = np.append(lost, lost[-1] * np.linspace(0, 1, 500) ** 4)
    wins = np.interp(losses, np.append(0, lost), np.append(0, won))
    frontier = np.column_stack([losses, counts.sum() - losses - wins, wins])
    largest = -gaffke.lower_bound(frontier, [-1, 0, 1], alpha).min()
    assert largest <= bound <= 1.001 * largest


def test_counts_cover_the_frontier_between_its_corners():
    part = np.linspace(0, 1, 500)[:, None]
    counts = [0, 1000.5, 0] + part * [100.25, -230.75, 130.5]
    bounds = -gaffke.lower_bound(counts, [-1, 0, 1], 0.05)
    assert bounds.max() > 1.1 * max(bounds[0], bounds[-1])
    bound = impact.max_harm_of_counts([1000.5], [130.5], [100.25], 0.05)
    assert bounds.max() <= bound <= bounds.max() * (1 + 1e-5)


@pytest.mark.parametrize("n", [1, 50, 10**9])
def test_without_losses_the_bound_is_the_binomial_one(n):
    expected = pytest.approx(-np.expm1(np.log(0.05) / n), rel=1e-6)
    assert impact.max_harm_of_counts([n], [n // 2], [0], 0.05) == expected
    assert impact.max_harm_of_values([[0, 0, 0, n, 0]], VALUES, 0.05) == expected


def test_bounds_stay_within_the_possible():
    assert impact.max_harm_of_counts([9], [0], [9], 0.05) == 1
    assert impact.max_harm_of_counts([], [], [], 0.05) == 1
    assert impact.max_harm_of_values([[9, 0, 0]], [-4, 0, 4], 0.05) == 4
    assert impact.max_harm_of_values(np.empty((0, 5)), VALUES, 0.05) == 1
    assert impact.max_harm_of_values([[3, 4]], [0, 1], 0.05) == 0


def test_values_of_few_groups_give_the_largest_bound_of_any_set():
    counts = np.random.default_rng(0).poisson([1, 3, 20, 4, 1], (6, 5)) * 0.7
    counts[0, :2], counts[1, 3:] = 0, 0
    largest = LEVEL["largest_gaffke_bound"](counts, VALUES, 0.05)
    assert (
        largest <= impact.max_harm_of_values(counts, VALUES, 0.05) <= largest * 1.000001
    )


@pytest.mark.parametrize("size", [8, 200, 10**7])
@pytest.mark.parametrize(("odds", "alpha"), [(0.1, 0.05), (4, 1e-4)])
def test_values_of_many_groups_cover_every_set_closely(size, odds, alpha):
    rng = np.random.default_rng(size)
    counts = rng.poisson(size * np.array([0.3, 1, 5, 1, 0.3]), (11, 5))
    values = np.array([-1, -odds, 0, odds, 1])
    largest = LEVEL["largest_gaffke_bound"](counts, values, alpha)
    bound = impact.max_harm_of_values(counts, values, alpha)
    assert largest <= bound <= 1.03 * largest


def test_values_of_very_many_groups_come_close_to_the_frontier():
    rng = np.random.default_rng(0)
    counts = rng.multinomial(rng.integers(1, 200, 3000), [0.05, 0.89, 0.06])
    frontier = impact.max_harm_of_counts(
        counts.sum(1), counts[:, 2], counts[:, 0], 0.05
    )
    bound = impact.max_harm_of_values(counts, [-1, 0, 1], 0.05)
    assert frontier <= bound <= 1.001 * frontier


@pytest.mark.parametrize("noise", ["normal", "lognormal_losses", "lognormal_gains"])
def test_moments_cover_the_t_bound_of_every_set(noise):
    rng = np.random.default_rng(0)
    sizes = [1, 1, 2, 5, 40, 300]
    groups = [rng.normal() + LEVEL[noise](rng, size) for size in sizes]
    harms = -np.repeat(every_set(6), sizes, axis=1) * np.concatenate(groups)
    margins = stats.t.ppf(0.95, sum(sizes) - 1) * stats.sem(harms, axis=1)
    largest = (harms.mean(axis=1) + margins).max()
    assert impact.max_harm_of_moments(*moments(groups), 0.05) >= largest


def test_moments_widen_only_for_a_long_tail_of_losses():
    rows = LEVEL["lognormal_gains"](np.random.default_rng(0), 400)
    rows -= rows.mean()
    plain = stats.t.ppf(0.95, 399) * stats.sem(rows)
    assert impact.max_harm_of_moments(*moments([rows]), 0.05) == pytest.approx(plain)
    assert impact.max_harm_of_moments(*moments([-rows]), 0.05) > 1.05 * plain


def test_tied_groups_lend_no_degrees_of_freedom():
    rows = np.array([-2.0, -1, 1, 2])
    bound = impact.max_harm_of_moments(*moments([rows, np.zeros(996)]), 0.05)
    assert bound == pytest.approx(stats.t.ppf(0.95, 4) * np.sqrt(10 / (1000 * 999)))


def test_moments_of_degenerate_groups():
    assert impact.max_harm_of_moments([500, 0], [0, np.nan], [0, 0], [0, 0], 0.05) == 0
    assert impact.max_harm_of_moments([1], [2.0], [0], [0], 0.05) == np.inf


@pytest.mark.parametrize("scale", [1e-90, 1e90])
def test_moments_follow_the_unit_of_the_loss(scale):
    rng = np.random.default_rng(0)
    groups = [LEVEL["lognormal_losses"](rng, size) for size in (3, 50, 200)]
    bound = impact.max_harm_of_moments(*moments(groups), 0.05)
    scaled = impact.max_harm_of_moments(*moments([g * scale for g in groups]), 0.05)
    assert scaled / scale == pytest.approx(bound)


POPULATIONS = {name: rest for name, *rest in LEVEL["populations"]()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("accuracy, 5,000 one-row groups that only lose", 20),
        ("accuracy, one tiny harmed group", 20),
        ("net benefit, one harmed group", 100),
        ("net benefit, one tiny harmed group", 50),
        ("lognormal losses, one harmed group of 300", 1000),
        ("lognormal losses, one tiny harmed group", 300),
        ("rare losses, 5,000 one-row groups", 300),
    ],
)
def test_the_level_holds_in_simulation(name, runs):
    bound, harm = POPULATIONS[name]
    rng = np.random.default_rng(0)
    too_low = sum(bound(rng) < harm for _ in range(runs))
    assert too_low <= stats.binom.ppf(0.999, runs, 0.05)
