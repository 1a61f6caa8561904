"""The exact distribution of the smallest net count among groups of m rows.

A row is a win (+1), a loss (-1) or neither, and a group's net count is the sum over
its rows. Only positive terms are ever added, so tiny tails keep their precision.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from sklearn_bop._arrays import Floats, distinct_rows

_CELLS_AT_ONCE = 2**21
# One pass of the Python loop takes about as long as this many cells.
_LOOP_COST = 100


@dataclass(frozen=True)
class Minimum:
    """The distribution of the smallest net count S; entry i is for s = i - m."""

    log_at_least: Floats  # log P(S >= s), up to s = m + 1

    @property
    def at_least(self) -> Floats:
        return np.exp(self.log_at_least)

    @property
    def below(self) -> Floats:
        return 0 - np.expm1(self.log_at_least)

    @property
    def pmf(self) -> Floats:
        log = self.log_at_least
        step = log[1:] - np.where(np.isfinite(log[:-1]), log[:-1], 0)
        return np.asarray(self.at_least[:-1] * (0 - np.expm1(np.minimum(step, 0))))


def work(m: int, n_kinds: int) -> int:
    """Estimate the cost of `minimum`, in cells."""
    return (2 * m + 1) * (n_kinds + _LOOP_COST * math.ceil(n_kinds / _chunk_size(m)))


def distinct_rates(
    n: NDArray[np.int64], wins: NDArray[np.int64], losses: NDArray[np.int64]
) -> tuple[Floats, NDArray[np.intp]]:
    """Return the distinct rows of (loss, tie, win) rates, and how many share each."""
    rates, inverse = distinct_rows(
        np.column_stack([losses, n - wins - losses, wins]) / n[:, None]
    )
    return rates, np.bincount(inverse)


def minimum(m: int, rates: Floats, counts: NDArray[np.intp]) -> Minimum:
    """Take the minimum over `counts[j]` independent groups with each `rates[j]`."""
    log_at_least = np.zeros(2 * m + 2)
    log_at_least[-1] = -np.inf
    step = _chunk_size(m)
    for start in range(0, len(rates), step):
        chunk = slice(start, start + step)
        pmf = _net_count_pmf(m, rates[chunk])
        below = np.cumsum(pmf[:-1], axis=0)
        above = np.cumsum(pmf[:0:-1], axis=0)[::-1]
        # Each tail is read from its own end, where it is not rounded against 1.
        with np.errstate(divide="ignore"):
            log = np.log(above)
        np.log1p(-below, out=log, where=below < 0.5)
        log_at_least[1:-1] += (log * counts[chunk]).sum(axis=1)
    return Minimum(log_at_least)


def _chunk_size(m: int) -> int:
    return max(1, _CELLS_AT_ONCE // (2 * m + 1))


def _net_count_pmf(m: int, rates: Floats) -> Floats:
    """Return P(net count = s) for s from -m to m, with a column for each group."""
    loss, tie, win = rates.T
    both = _log_first_half(m, np.r_[loss, win], np.r_[tie, tie], np.r_[win, loss])
    negative, positive = np.hsplit(both, 2)
    # With no wins or no losses, the count is zero only if every row is a tie.
    zero = np.where((loss > 0) & (win > 0), negative[m], xlogy(m, tie))
    pmf = np.exp(np.vstack([negative[:m], zero, positive[m - 1 :: -1]]))
    return np.asarray(pmf / pmf.sum(axis=0))


def _log_first_half(m: int, a: Floats, b: Floats, c: Floats) -> Floats:
    """Return the logs of the coefficients f[0..m] of (a + bx + cx^2)^m; 0 if a = 0.

    Differentiating gives a (k + 1) f[k + 1] = b (m - k) f[k] + c (2m - k + 1) f[k - 1].
    """
    scale = np.where(a > 0, a, 1)
    with np.errstate(divide="ignore"):
        log_b, log_c = np.log(b / scale), np.log(c / scale)
    log = np.empty((m + 1, len(a)))
    log[0] = xlogy(m, a)
    log[1] = log[0] + log_b + math.log(m)
    for k in range(1, m):
        log[k + 1] = np.logaddexp(
            log[k] + (log_b + math.log((m - k) / (k + 1))),
            log[k - 1] + (log_c + math.log((2 * m - k + 1) / (k + 1))),
        )
    return log
