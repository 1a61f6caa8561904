"""The errors of the estimated BoP over a grid, computed exactly or by Monte Carlo."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from sklearn_bop._arrays import Floats, Integers
from sklearn_bop._stats import exact, monte_carlo

# About half a minute's work.
_MOST_WORK = 4 * 10**8
_MOST_EXACT_ROWS = 10**6
_DRAWS_AT_ONCE = 2**18
_MOST_TASKS_PER_SIZE = 64


class Errors(NamedTuple):
    """Each figure has a row per size; an interval adds a last axis for its ends."""

    mse: Floats
    bias: Floats
    error_rate: Floats
    mse_interval: Floats
    bias_interval: Floats
    error_rate_interval: Floats


@dataclass(frozen=True)
class Experiment:
    """The groups to resample, and the thresholds at which to apply the rule."""

    n: Integers
    wins: Integers
    losses: Integers
    epsilon: Floats

    @property
    def bop(self) -> float:
        return float(((self.wins - self.losses) / self.n).min())


def exact_errors(experiment: Experiment, sizes: list[int], verbose: int) -> Errors:
    """Sum over the distribution of the estimate."""
    rates, counts = exact.distinct_rates(
        experiment.n, experiment.wins, experiment.losses
    )
    work = sum(exact.work(m, len(rates)) for m in sizes)
    if work > _MOST_WORK or max(sizes) > _MOST_EXACT_ROWS:
        raise ValueError(
            f"method='exact' would take too long for samples_per_group up to "
            f"{max(sizes):,} on these {len(experiment.n):,} groups. Use "
            "method='monte_carlo', or fewer and smaller sizes."
        )
    bop, epsilon = experiment.bop, experiment.epsilon
    rows = Parallel(n_jobs=1, verbose=verbose)(
        delayed(_exact_row)(m, rates, counts, bop, epsilon) for m in sizes
    )
    mse, bias, error_rate = (np.array(column) for column in zip(*rows, strict=True))
    points = mse, bias, error_rate
    return Errors(*points, *(np.stack([x, x], axis=-1) for x in points))


def _exact_row(
    m: int, rates: Floats, counts: NDArray[np.intp], bop: float, epsilon: Floats
) -> tuple[float, float, Floats]:
    minimum = exact.minimum(m, rates, counts)
    # One division of integers rounds as the threshold did, so -15 / 100 ties -0.15.
    estimates = np.arange(-m, m + 1) / m
    cut = np.searchsorted(estimates, epsilon)
    wrong = np.where(bop >= epsilon, minimum.below[cut], minimum.at_least[cut])
    pmf, error = minimum.pmf, estimates - bop
    return float((pmf * error**2).sum()), float((pmf * error).sum()), wrong


def sampled_errors(
    experiment: Experiment,
    sizes: list[int],
    n_simulations: int,
    entropy: list[int],
    parallel: Parallel,
) -> Errors:
    """Average over draws. How they are split and seeded never depends on `parallel`."""
    win, loss = experiment.wins / experiment.n, experiment.losses / experiment.n
    worst_first = np.lexsort([-loss, win - loss])
    win, loss = win[worst_first], loss[worst_first]
    block = max(1, _DRAWS_AT_ONCE // len(win))
    n_tasks = min(math.ceil(n_simulations / block), _MOST_TASKS_PER_SIZE)
    shares = [(n_simulations + task) // n_tasks for task in range(n_tasks)]
    bop, epsilon = experiment.bop, experiment.epsilon
    sums = parallel(
        delayed(monte_carlo.sum_errors)(
            np.random.SeedSequence(entropy, spawn_key=(m, task)),
            m, win, loss, bop, epsilon, share, block,
        )
        for m in sizes
        for task, share in enumerate(shares)
    )  # fmt: skip
    sums = np.reshape(sums, (len(sizes), n_tasks, -1))
    totals = sums.sum(axis=1)
    first, second, fourth = totals[:, 1:4].T
    wrong = totals[:, 4:]

    # An error that no draw showed would be about one group's standard error, or one
    # row. If every group is constant, there can be none.
    m = np.array(sizes, dtype=np.float64)
    variance = float((win + loss - (win - loss) ** 2).max())
    unseen = np.maximum(variance / m, m**-2) * (variance > 0)
    unit = np.maximum(sums[:, :, 0].max(axis=1), unseen)
    return Errors(
        second / n_simulations,
        first / n_simulations,
        wrong / n_simulations,
        monte_carlo.positive_mean_interval(second, fourth, n_simulations, unit),
        monte_carlo.mean_interval(first, second, n_simulations, np.sqrt(unit)),
        monte_carlo.proportion_interval(wrong, n_simulations),
    )
