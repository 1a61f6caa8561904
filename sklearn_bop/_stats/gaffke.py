"""Gaffke's test and bound for a mean gain, when a row's gain takes a few known values.

Add one row of the worst value, and give each value v_k an independent weight
G_k ~ Gamma(count). The p-value of "gain > e" is P(sum of G_k (v_k - e) <= 0). For
"gain < e", negate the values and e. `benchmarks/README.md` has its level.

With a_k = v_k - e, that chance is the integral of prod (1 + t a_k)^-count / (2 pi i t)
along a path that crosses the real axis just right of 0. On the path of steepest descent
the integrand is positive, so nothing cancels and far tails keep their digits.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit, ndtri

from sklearn_bop._arrays import Floats, distinct_rows

Complexes = NDArray[np.complex128]

# The path is followed to where the integrand has fallen by exp(-depth**2 / 2).
_STEP = 0.4
_DEPTHS = _STEP * np.arange(1, 25)
# More than the integral's relative error. It is added to p, so p is never too small.
_ROUND_UP = 1e-7
_SMALLEST = 1e-300
_CHUNK = 4096
# A place in a range with a logit beyond this is the range's end, to a float.
_EDGE = 40.0


def pvalue_above(counts: ArrayLike, values: ArrayLike, epsilon: float) -> Floats:
    """Return each group's p-value for the claim that its gain exceeds `epsilon`.

    `counts` has a row per group and a column per value, and may be fractional. `values`
    are all the gains that a row could have: one list, or one for each group.
    """
    weights, gains, _, inverse = _distinct(counts, values, 0.0)
    p = np.ones(len(weights))
    worst, best = _range(weights, gains)
    p[(epsilon <= worst) & (epsilon < best)] = 0
    # Without rows, nothing is shown.
    p[weights.sum(axis=1) == 1] = 1
    for rows in _chunks((worst < epsilon) & (epsilon < best)):
        p[rows] = _tail(weights[rows].T, gains[rows].T - epsilon)[0]
    return p[inverse]


def lower_bound(counts: ArrayLike, values: ArrayLike, alpha: ArrayLike) -> Floats:
    """Return the thresholds at which the p-values are `alpha` (one, or one a group)."""
    weights, gains, levels, inverse = _distinct(counts, values, alpha)
    low, best = _range(weights, gains)
    for rows in _chunks(low < best):
        low[rows] = _solve(weights[rows], gains[rows], levels[rows])
    return low[inverse]


def _distinct(
    counts: ArrayLike, values: ArrayLike, alpha: ArrayLike
) -> tuple[Floats, Floats, Floats, NDArray[np.intp]]:
    """Add the worst row. Return the distinct cases, and the index that undoes that."""
    counts = np.atleast_2d(np.asarray(counts, dtype=np.float64))
    values = np.broadcast_to(values, counts.shape)
    cases = np.column_stack([counts, values, np.broadcast_to(alpha, len(counts))])
    cases, inverse = distinct_rows(cases)
    weights, gains = np.split(cases[:, :-1], 2, axis=1)
    weights[np.arange(len(gains)), gains.argmin(axis=1)] += 1
    return weights, gains, cases[:, -1], inverse


def _range(weights: Floats, gains: Floats) -> tuple[Floats, Floats]:
    """Return the worst and the best of the gains that have weight."""
    return gains.min(axis=1), np.where(weights > 0, gains, -np.inf).max(axis=1)


def _chunks(mask: NDArray[np.bool_]) -> list[NDArray[np.intp]]:
    rows = np.flatnonzero(mask)
    return [rows[i : i + _CHUNK] for i in range(0, len(rows), _CHUNK)]


def _tail(weights: Floats, excess: Floats) -> tuple[Floats, Floats]:
    """Return P(sum of G_k excess_k <= 0), and roughly its slope in the threshold.

    Each column is a group, with weight on both sides of zero.
    """
    unit = -excess.min(axis=0)
    a = np.where(weights > 0, excess / unit, 0)
    t = _saddle(weights, a)
    chernoff = np.exp(-(weights * np.log1p(t * a)).sum(axis=0))
    p, slope = np.full(len(t), _SMALLEST), np.zeros(len(t))
    seen = chernoff > _SMALLEST
    # At t (1 + x) the integrand is chernoff / prod (1 + rate x)^power, 1/t included.
    one = np.ones(len(t))
    powers = np.vstack([weights, one])[:, seen]
    rates = np.vstack([t * a / (1 + t * a), one])[:, seen]
    mass, moment = _descend(powers, rates)
    p[seen] = chernoff[seen] * mass * (1 + _ROUND_UP)
    slope[seen] = (chernoff * t * (weights.sum(axis=0) - 1) / unit)[seen] * moment
    return np.clip(p, _SMALLEST, 1), slope


def _saddle(weights: Floats, a: Floats) -> Floats:
    """Find the t in (0, 1) at which the integrand is least. The least `a` is -1."""
    below, above = np.full(a.shape[1], -60.0), np.full(a.shape[1], 30.0)
    for _ in range(12):
        middle = (below + above) / 2
        t = expit(middle)
        falling = (weights * t * a / (1 + t * a)).sum(axis=0) + 1 > 0
        below = np.where(falling, middle, below)
        above = np.where(falling, above, middle)
    for _ in range(4):
        rates = t * a / (1 + t * a)
        first = (weights * rates).sum(axis=0) + 1
        second = (weights * rates**2).sum(axis=0) + 1
        t = np.clip(t * (1 + first / second), expit(below), expit(above))
    return np.asarray(t)


def _descend(powers: Floats, rates: Floats) -> tuple[Floats, Floats]:
    """Integrate 1 and 1 + x against dx / (2 pi i prod (1 + rate x)^power).

    The path leaves the saddle at x = 0 upward, and mirrors itself below. The product is
    exp(depth**2 / 2) along it, which makes the trapezoid rule in depth converge fast.
    """
    spread = (powers * rates**2).sum(axis=0) ** -0.5
    mass, moment = spread / 2, spread / 2
    # log(x / depth) is smooth in depth, so its last two slopes predict the next point.
    smooth = np.log(spread) + 0.5j * np.pi
    turn = earlier = 1j * (powers * rates**3).sum(axis=0) * spread**3 / 3
    for depth in _DEPTHS:
        guess = smooth + _STEP * (1.5 * turn - 0.5 * earlier) + np.log(depth)
        log_x, growth = _reach(powers, rates, guess, depth)
        smooth = log_x - np.log(depth)
        earlier, turn = turn, depth / growth - 1 / depth
        x = np.exp(log_x)
        term = np.exp(-(depth**2) / 2) * depth * x / growth
        mass, moment = mass + term.imag, moment + (term * (1 + x)).imag
        if (np.abs(term) < 1e-10 * mass).all():
            break
    return mass * _STEP / np.pi, moment * _STEP / np.pi


def _reach(
    powers: Floats, rates: Floats, log_x: Complexes, depth: float
) -> tuple[Complexes, Complexes]:
    """Move `log_x` onto the path. Also return the log product's slope in `log_x`."""
    # Deep points weigh little, and need fewer digits.
    tolerance = min(1e-5 * np.exp(depth**2 / 8), 1e-2)
    for _ in range(100):
        log_x = log_x.real + 1j * np.clip(log_x.imag, 1e-12, np.pi - 1e-12)
        z = rates * np.exp(log_x)
        # NumPy's complex log1p loses the digits that a billion rows need.
        modulus = np.log1p(z.real * (2 + z.real) + z.imag**2) / 2
        angle = np.arctan2(z.imag, 1 + z.real)
        level = (powers * modulus).sum(axis=0) + 1j * (powers * angle).sum(axis=0)
        share = z / (1 + z)
        growth = (powers * share).sum(axis=0)
        step = (depth**2 / 2 - level) / growth
        size = np.abs(step)
        log_x = log_x + step / np.maximum(2 * size, 1)
        if (size < tolerance).all():
            return log_x, growth + step * (powers * share * (1 - share)).sum(axis=0)
    raise RuntimeError("The interval did not converge. Please report this.")


def _solve(weights: Floats, gains: Floats, alpha: Floats) -> Floats:
    """Find the thresholds at which p is just under `alpha`, by bracketed Newton steps.

    The probit of p is nearly linear in the logit of the threshold's place in its range.
    """
    worst, best = _range(weights, gains)
    width = best - worst
    target = ndtri(alpha * (1 - _ROUND_UP))
    place = _guess(weights, (gains - worst[:, None]) / width[:, None], target)
    below, above = np.full(len(place), -_EDGE), np.full(len(place), _EDGE)

    def threshold(place: Floats) -> Floats:
        inside = np.where(
            place < 0, worst + width * expit(place), best - width * expit(-place)
        )
        ends = np.nextafter(worst, best), np.nextafter(best, worst)
        return np.asarray(np.clip(inside, *ends))

    rows, attempts = np.arange(len(place)), 0
    while len(rows):
        now = place[rows]
        p, slope = _tail(weights[rows].T, gains[rows].T - threshold(place)[rows])
        too_high = p > alpha[rows] * (1 - _ROUND_UP)
        above[rows] = np.where(too_high, now, above[rows])
        below[rows] = np.where(too_high, below[rows], now)
        with np.errstate(all="ignore"):
            z = ndtri(p)
            slope *= width[rows] * expit(now) * expit(-now) * np.sqrt(2 * np.pi)
            proposed = now + (target[rows] - z) * np.exp(-z * z / 2) / slope
        inside = (below[rows] <= proposed) & (proposed <= above[rows]) & (slope > 0)
        # Newton's steps can creep where p is flat; halving always ends.
        attempts += 1
        inside &= attempts <= 12
        place[rows] = np.where(inside, proposed, (below[rows] + above[rows]) / 2)
        done = inside & (np.abs(z - target[rows]) < 1e-5)
        # Floats can be too coarse to hit alpha. The lower end is then the safe one.
        stuck = ~done & (above[rows] - below[rows] < 1e-12)
        place[rows[stuck]] = below[rows[stuck]]
        rows = rows[~done & ~stuck]
    return np.where(place > -_EDGE, np.nextafter(threshold(place), worst), worst)


def _guess(weights: Floats, places: Floats, z: Floats) -> Floats:
    """Return a Cornish-Fisher quantile of the logit of the weighted mean place."""
    total = weights.sum(axis=1)
    mean = np.clip((weights * places).sum(axis=1) / total, 1e-15, 1 - 1e-15)
    deviations = places - mean[:, None]
    second = (weights * deviations**2).sum(axis=1) / total
    third = (weights * deviations**3).sum(axis=1) / total
    scale = mean * (1 - mean)
    sd = np.sqrt(second / total) / scale
    bend = (2 * mean - 1) * sd**2 / 2
    shift = z * sd + z * z * bend + (z * z - 1) * third / (3 * second * total * scale)
    return np.asarray(np.clip(logit(mean) + shift, -30, 30))
