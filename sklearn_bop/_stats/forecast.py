"""The approximate power of any test, from one unlucky sample.

A sample's mean falls more than z standard errors short of the truth with a chance of
about Phi(-z). So if the typical sample that falls just so short passes, the test has
about that chance to miss. The test itself is not approximated.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import trapezoid
from scipy.special import log_ndtr, ndtri

from sklearn_bop._arrays import Floats, ratio
from sklearn_bop._stats.power import Progress, at_once, first_passing

Rows = NDArray[np.intp]
# Whether each of some groups passes, with n fresh rows that fall z short.
Test = Callable[[Rows, Floats, Floats], NDArray[np.bool_]]

_SIZES = np.r_[0, 2.0 ** np.arange(35)]
# The looks at which stopping is computed, as multiples of the planned size.
# They are closest near 1, where the chance to stop rises fastest.
_LOOKS = np.exp(np.sinh(np.linspace(-3, 3, 51)) * 0.3)
_FARTHEST_Z = 9.0


def variance(chances: Floats, values: Floats) -> Floats:
    """Return the variance of a row's gain, for each row of `chances`."""
    return np.asarray(np.maximum(chances @ values**2 - (chances @ values) ** 2, 0))


def with_gain(disagreements: Floats, costs: Floats, gain: float) -> Floats:
    """Split each class's disagreements into losses and wins that net `gain`.

    Returns the chances of the gains (-costs, 0, costs). If there are too few
    disagreements for that, the class whose errors cost most gets more.
    """
    dearest = np.arange(len(costs)) == costs.argmax()
    reach = disagreements @ costs
    added = ratio(np.maximum(abs(gain) - reach, 0), costs.max() - reach, 0)[:, None]
    rates = (1 - added) * disagreements + added * dearest
    balance = np.clip(ratio(gain, rates @ costs, 0), -1, 1)[:, None]
    ties = np.maximum(1 - rates.sum(axis=1), 0)
    return np.column_stack([rates * (1 - balance) / 2, ties, rates * (1 + balance) / 2])


def shortfall(z: Floats, skew: Floats, n: Floats) -> Floats:
    """Return how far a mean falls short, in standard deviations of one row.

    A long left tail takes it further than the normal law does (Cornish and Fisher).
    """
    further = np.maximum(-skew, 0) * (np.maximum(z, 1) ** 2 - 1) / 6
    return np.asarray(ratio(z, np.sqrt(n), 0) + ratio(further, n, 0))


def unlucky_rates(chances: Floats, values: Floats, n: Floats, z: Floats) -> Floats:
    """Return the typical shares of `values` among `n` rows that fall `z` short."""
    spread = np.sqrt(variance(chances, values))[:, None]
    scores = ratio(values - (chances @ values)[:, None], spread, 0)
    short = shortfall(z, (chances * scores**3).sum(axis=1), n)
    rates = chances * np.maximum(1 - short[:, None] * scores, 0)
    return np.asarray(rates / rates.sum(axis=1, keepdims=True))


def required_size(
    passes: Test, d: int, allowed_miss: float, progress: Progress = at_once
) -> Floats:
    """Return each group's size from which misses are rare enough; inf if none is."""
    z = -ndtri(allowed_miss)

    def search(groups: Rows) -> Floats:
        def slack(rows: Rows, n: Floats) -> Floats:
            return np.where(passes(groups[rows], n, np.full(len(n), z)), 1.0, -1.0)

        # Rows already held may pass alone, and then fail with a few unlucky ones.
        rows, n = _grid(np.arange(len(groups)), _SIZES)
        fails = slack(rows, n).reshape(len(groups), -1) < 0
        low = np.where(fails, _SIZES, -1).max(axis=1)
        high = np.maximum(2 * low, low + 1)
        size = first_passing(slack, (low + high) // 2, high - low, low, high)[0]
        return np.where(fails[:, -1], np.inf, size)

    return np.concatenate([search(part) for part in progress(d)])


def mean_stop(
    passes: Test, sizes: Floats, copies: int, progress: Progress = at_once
) -> float:
    """Return the multiple of `sizes` at which, on average, every group passes at once.

    There are `copies` of each group. A look that fails is counted even if an earlier
    one passed, which errs towards more rows.
    """
    everyone, nothing = np.arange(len(sizes)), np.zeros(len(sizes))
    if passes(everyone, nothing, nothing).all():
        return 0.0
    log_chance = np.zeros(len(_LOOKS))
    for part in progress(len(sizes)):
        rows, looks = _grid(part, _LOOKS)
        z, step = np.zeros(len(rows)), _FARTHEST_Z
        for _ in range(10):
            step /= 2
            z += np.where(passes(rows, looks * sizes[rows], z), step, -step)
        log_chance += log_ndtr(z).reshape(len(part), -1).sum(axis=0)
    waiting = -np.expm1(copies * log_chance)
    return float(_LOOKS[0] + trapezoid(waiting, _LOOKS))


def _grid(groups: Rows, points: Floats) -> tuple[Rows, Floats]:
    return np.repeat(groups, len(points)), np.tile(points, len(groups))
