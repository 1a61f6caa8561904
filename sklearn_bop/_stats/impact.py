"""Upper bounds on the average harm: the sum of share * max(0, -gain) over groups.

The harmed groups are one fixed set, and the average harm is the mean loss of all rows
when those outside it count as 0. The set is unknown, so each bound here covers the
largest bound of any set. For the average benefit, swap the two models.
`docs/theory.md` derives them.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from sklearn_bop._arrays import Floats
from sklearn_bop._stats import gaffke
from sklearn_bop._stats.approximate import Estimates

# Every set of so many groups is tried.
_ENUMERATED = 10
# More than the relative error of a bound, so that rounding never lowers a maximum.
_ROUND_UP = 1e-7
# How far a set's log Chernoff bound may fall short of the worst set's, in steps.
_SHORTFALLS = 4 * np.linspace(0, 1, 80) ** 1.5
_NODE_STEP = 0.15
_NODES = np.sinh(np.arange(_NODE_STEP, 24, _NODE_STEP))


def max_harm_of_counts(
    n: ArrayLike, wins: ArrayLike, losses: ArrayLike, alpha: float
) -> float:
    """Bound the average harm from each group's rows, wins and losses.

    A set's bound rises with its losses and falls with its wins. So the largest lies on
    the frontier that takes groups, and parts of them, in order of wins per loss.
    """
    total = float(np.sum(n))
    won, lost = (np.asarray(a, dtype=np.float64).ravel() for a in (wins, losses))
    won, lost = won[lost > 0], lost[lost > 0]
    order = np.argsort(won / lost)
    won, lost = (np.append(0, a[order].cumsum()) for a in (won, lost))

    def bound(wins: Floats, losses: Floats) -> Floats:
        # Below zero the melded bound is Gaffke's, which is exact at fractional counts.
        counts = np.column_stack([losses, np.maximum(total - wins - losses, 0), wins])
        return -gaffke.lower_bound(counts, [-1, 0, 1], alpha)

    corners = lost[:: len(lost) // 128 + 1]
    parts = np.append(np.linspace(0, 1, 65), np.geomspace(1e-9, 1, 64))
    points, largest = np.union1d(corners, lost[-1] * parts), 0.0
    while True:
        bounds = bound(np.interp(points, lost, won), points)
        peak = int(bounds.argmax())
        largest = max(largest, bounds[peak])
        # Two points apart, since a corner can all but coincide with a grid point.
        left, right = points[max(peak - 2, 0)], points[min(peak + 2, len(points) - 1)]
        if right - left <= _ROUND_UP * max(largest * total, 1):
            break
        points = np.linspace(left, right, 129)
    # No point in between has fewer wins, or more losses.
    cover = bound(np.interp([left], lost, won), np.array([right]))[0]
    return min(float(max(largest, cover)) * (1 + _ROUND_UP), 1.0)


def max_harm_of_values(counts: ArrayLike, values: ArrayLike, alpha: float) -> float:
    """Bound the average harm from each group's counts of rows with each of `values`.

    `values` are all the gains that a row could have, and include 0. The result is the
    largest Gaffke bound of any set if at most ten groups have both gains and losses,
    and otherwise somewhat above it.
    """
    harms = -np.asarray(values, dtype=np.float64)
    table = np.asarray(counts, dtype=np.float64).reshape(-1, len(harms))
    total = float(table.sum())
    table, harms = table[:, harms != 0], harms[harms != 0]
    if not (harms > 0).any():
        return 0.0
    # A group without losses only lowers a set's bound, and one without gains raises it.
    table = table[table[:, harms > 0].any(axis=1)]
    offsets = table @ np.maximum(-harms, 0)
    tried = np.argsort(-offsets)[: min(_ENUMERATED, np.count_nonzero(offsets))]
    # The losses of the other groups, without their gains, are the worst they can add.
    others = np.delete(table, tried, axis=0).sum(axis=0) * (harms > 0)
    members = np.arange(2 ** len(tried))[:, None] >> np.arange(len(tried)) & 1
    sets = others + members @ table[tried]
    sets = np.column_stack([sets, np.maximum(total - sets.sum(axis=1), 0)])
    bound = -float(gaffke.lower_bound(sets, np.append(-harms, 0), alpha).min())
    worst = float(harms.max())
    if np.count_nonzero(offsets) > _ENUMERATED:
        tilted = _least(
            lambda x: _tilted_bound(table, harms / worst, total, expit(x), alpha)
        )
        bound = min(bound, worst * tilted)
    return min(max(bound, 0.0) * (1 + _ROUND_UP), worst)


def max_harm_of_moments(
    n: ArrayLike,
    mean: ArrayLike,
    squares: ArrayLike,
    cubes: ArrayLike,
    alpha: float,
    unseen: float = 0.0,
) -> float:
    """Bound the average harm in a real-valued loss, approximately.

    Each group gives its rows, its mean gain, and its sums of squared and of cubed
    deviations from that mean. With fewer than two rows the bound is infinite. `unseen`
    is that of `Estimates`, for all the rows together.
    """
    columns = np.array([n, mean, squares, cubes], dtype=np.float64).reshape(4, -1)
    size, gain, second, third = columns[:, columns[0] > 0]
    total = size.sum()
    if total < 2:
        return np.inf
    # Rows outside a set count as 0, so moments about 0 are those that no set exceeds.
    spreads = second + size * gain**2
    spread = spreads.sum()
    if spread == 0:
        return 0.0
    adverse = np.minimum(third + 3 * gain * second + size * gain**3, 0).sum()
    worst_set = Estimates(
        gain=np.minimum(size * gain, 0).sum() / total,
        error=np.sqrt(spread / (total * (total - 1))),
        # Satterthwaite's: a few rows can hold all the variance, when the rest are ties.
        df=min(1 / ((spreads / spread) ** 2 / size).sum(), total - 1),
        skew=adverse / spread**1.5,
        unseen=unseen,
    )
    return max(-float(worst_set.lower_bound(alpha)), 0.0)


def _tilted_bound(
    table: Floats, harms: Floats, total: float, tilt: float, alpha: float
) -> float:
    """Return a harm at which no set's Gaffke p-value exceeds `alpha`.

    The largest of `harms` is 1, and any `tilt` in (0, 1) gives a valid bound. A p-value
    is at most its Chernoff bound, a product over groups, times a factor that falls as
    the set's counts rise. A set that comes close to the worst Chernoff bound must keep
    most of the worst set's counts, so it cannot be bad in both ways.
    """
    terms = table @ -np.log1p(-tilt * harms)
    worst_set, terms = table[terms > 0], terms[terms > 0]
    kept = np.column_stack(
        [column.sum() - _most_dropped(column, terms) for column in worst_set.T]
    )
    # Every set has the added worst row, and the rows of no consequence.
    always = np.broadcast_to([1, max(total - table.sum(), 0)], (len(kept), 2))
    kept, harms = np.hstack([kept, always]), np.append(harms, [1, 0])
    allowed = np.log(alpha) - terms.sum() + np.log1p(-tilt)

    def harm_at(log_factor: float) -> float:
        return float(-np.expm1((allowed - log_factor) / (total + 1)) / tilt)

    def log_factor_at(harm: float) -> float:
        rates = tilt * (harms - harm) / (1 - tilt * harms)
        decay = kept[1:] @ np.log1p(np.outer(rates, _NODES) ** 2) / 2
        # The trapezoid rule has a node on the peak, so a narrow peak errs upward.
        area = (0.5 + np.exp(-decay).sum(axis=1)) * _NODE_STEP
        factors = np.minimum(area / np.pi, 1)
        # Between two shortfalls, a set has at worst the bad side of each.
        return float((np.log(np.append(factors, 1)) - _SHORTFALLS).max())

    fails, holds = -_SHORTFALLS[-1], 0.0
    for _ in range(10):
        middle = (fails + holds) / 2
        if log_factor_at(harm_at(middle)) <= middle:
            holds = middle
        else:
            fails = middle
    return harm_at(holds)


def _most_dropped(counts: Floats, costs: Floats) -> Floats:
    """Bound the count of the groups whose costs add up to at most each shortfall."""
    order = np.argsort(-counts / costs)
    spent, dropped = (np.append(0, a[order].cumsum()) for a in (costs, counts))
    return np.asarray(np.interp(_SHORTFALLS, spent, dropped))


def _least(function: Callable[[float], float]) -> float:
    """Return the least value that a golden-section search of logits comes across."""
    ratio = (np.sqrt(5) - 1) / 2
    near, far = -16.0, 6.0
    best = far + ratio * (near - far)
    least = function(best)
    for _ in range(15):
        trial = near + ratio * (far - near)
        value = function(trial)
        if value < least:
            near, best, least = best, trial, value
        else:
            near, far = trial, near
    return least
