"""Draws of the smallest net count (wins less losses), and intervals for their means."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, gammaincinv, stdtrit

from sklearn_bop._arrays import Floats

Counts = NDArray[np.int64]

_TAIL = 0.025


def draw_minima(
    m: int, win: Floats, loss: Floats, size: int, rng: np.random.Generator
) -> Counts:
    """Draw `m` rows for every group `size` times; return each smallest net count.

    It is fastest when the groups come worst first.
    """
    lowest = np.full(size, m, dtype=np.int64)
    share = np.minimum(win / np.where(loss < 1, 1 - loss, 1), 1)
    start = 0
    while start < len(win):
        batch = slice(start, 4 * start + 8)
        shape = len(win[batch]), size
        losses = rng.binomial(m, loss[batch, None], shape)
        # Wins only raise a count, so they matter only where losses alone set a record.
        group, run = np.nonzero(-losses < lowest)
        lost = losses[group, run]
        np.minimum.at(lowest, run, rng.binomial(m - lost, share[batch][group]) - lost)
        start = batch.stop
    return lowest


def sum_errors(
    seed: np.random.SeedSequence,
    m: int,
    win: Floats,
    loss: Floats,
    bop: float,
    epsilon: Floats,
    n_draws: int,
    block: int,
) -> Floats:
    """Estimate `bop` `n_draws` times, `block` at a time.

    Returns the largest squared error; the sums of the error, its square and its fourth
    power; and the wrong calls at each `epsilon`. Workers run this, and start quickly
    because this module imports little.
    """
    rng = np.random.default_rng(seed)
    sums = np.zeros(4 + len(epsilon))
    for start in range(0, n_draws, block):
        size = min(block, n_draws - start)
        estimates = np.sort(draw_minima(m, win, loss, size, rng)) / m
        error = estimates - bop
        squared = error * error
        below = np.searchsorted(estimates, epsilon)
        sums[0] = max(sums[0], squared.max())
        sums[1:4] += error.sum(), squared.sum(), (squared * squared).sum()
        sums[4:] += np.where(bop >= epsilon, below, size - below)
    return sums


def proportion_interval(hits: Floats, n: int) -> Floats:
    """Return 95% Clopper-Pearson intervals, with their ends on a new last axis."""
    low = np.where(hits > 0, betaincinv(hits, n - hits + 1, _TAIL), 0)
    high = np.where(hits < n, betaincinv(hits + 1, n - hits, 1 - _TAIL), 1)
    return np.stack([low, high], axis=-1)


def mean_interval(total: Floats, squares: Floats, n: int, unit: Floats) -> Floats:
    """Return 95% intervals for means, from the sums of `n` values and their squares.

    Student's interval is widened by one more value of size `unit`, since draws that
    all happen to agree do not prove that the mean is known.
    """
    spread = np.sqrt(_scatter(total, squares, n) + unit**2) / n
    margin = stdtrit(n - 1, 1 - _TAIL) * spread
    return np.stack([total / n - margin, total / n + margin], axis=-1)


def positive_mean_interval(
    total: Floats, squares: Floats, n: int, unit: Floats
) -> Floats:
    """Return 95% intervals for means of skewed values that cannot be negative.

    As in Fay and Feuer (1997), the sum is taken to be Gamma, and the upper end allows
    for one more value. `unit` is the largest seen, and a long tail may hold twice that.
    """
    scatter = _scatter(total, squares, n)
    low = _gamma_quantile(total, scatter, _TAIL)
    high = _gamma_quantile(total + 2 * unit, scatter + 4 * unit**2, 1 - _TAIL)
    return np.stack([low, high], axis=-1) / n


def _scatter(total: Floats, squares: Floats, n: int) -> Floats:
    """Estimate the variance of the sum."""
    return np.asarray(np.maximum(squares - total**2 / n, 0) * n / (n - 1))


def _gamma_quantile(mean: Floats, variance: Floats, level: float) -> Floats:
    quantile, random = mean.copy(), variance > 0
    scale = variance[random] / mean[random]
    quantile[random] = scale * gammaincinv(mean[random] / scale, level)
    return quantile
