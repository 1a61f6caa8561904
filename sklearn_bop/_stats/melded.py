"""The melded test and bound for one group's paired gain (Fay and Lumbard, 2021).

The gain is the product of the disagreement rate T and the balance 2B - 1 of the
disagreements. Each factor has a Beta confidence distribution, so a p-value is a tail
of their product. For "gain < e", swap wins and losses and negate e. Counts may be
fractions, as the effective counts of weighted or clustered rows are.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc, betaincinv, betaln, ndtri, xlog1py, xlogy

from sklearn_bop._arrays import Flags, Floats, distinct_rows

# Mass outside the integration window. It is added to p, so p is never too small.
_OUTSIDE = 1e-20
_CHUNK = 2048
# Fewer wins or ties than this are rounding error in fractional counts.
_NO_ROWS = 1e-6


def pvalue_above(
    n: ArrayLike, wins: ArrayLike, losses: ArrayLike, epsilon: float
) -> Floats:
    """Return each group's p-value for the claim that its gain exceeds `epsilon`."""
    (size, won, lost), inverse = _distinct(n, wins, losses)
    if epsilon == 0:
        return _sign_test(won, lost)[inverse]
    p = np.ones(len(size))
    if epsilon < 0:
        rate, balance = _edge_cases(size, won, lost)
        p[rate] = betainc(size[rate] - lost[rate], lost[rate] + 1, 1 + epsilon)
        p[balance] = betainc(won[balance], lost[balance] + 1, (1 + epsilon) / 2)
    proper = (won > 0) & ((won + lost < size) | (epsilon > 0))
    for rows in _chunks(proper, won, lost, size):
        product = _Product.of(size[rows], won[rows], lost[rows], epsilon > 0)
        each = np.ones(len(rows))
        p[rows] = product.tail(abs(epsilon) * each, _OUTSIDE * each)[0]
    return p[inverse]


def lower_bound(
    n: ArrayLike, wins: ArrayLike, losses: ArrayLike, alpha: ArrayLike
) -> Floats:
    """Return each group's lower confidence bound on its gain, at level `alpha`."""
    (size, won, lost, level), inverse = _distinct(n, wins, losses, alpha)
    low = np.full(len(size), -1.0)
    at_zero = _sign_test(won, lost)
    positive = at_zero < level
    rate, balance = _edge_cases(size, won, lost)
    low[rate] = betaincinv(size[rate] - lost[rate], lost[rate] + 1, level[rate]) - 1
    low[balance] = 2 * betaincinv(won[balance], lost[balance] + 1, level[balance]) - 1
    negative = (won > 0) & (won + lost < size) & ~positive
    for side, above in ((positive, True), (negative, False)):
        for rows in _chunks(side, won, lost, size):
            product = _Product.of(size[rows], won[rows], lost[rows], above)
            low[rows] = (1 if above else -1) * product.solve(level[rows])
    low[at_zero == level] = 0
    return low[inverse]


def _distinct(
    n: ArrayLike, wins: ArrayLike, losses: ArrayLike, *levels: ArrayLike
) -> tuple[Floats, NDArray[np.intp]]:
    """Find the distinct cases, and the index that restores the input."""
    arrays = np.broadcast_arrays(*map(np.atleast_1d, (n, wins, losses, *levels)))
    counts = np.array([a.ravel() for a in arrays], dtype=np.float64)
    counts[1, counts[1] < _NO_ROWS] = 0
    disagreements = counts[1] + counts[2]
    counts[0] = np.where(counts[0] - disagreements < _NO_ROWS, disagreements, counts[0])
    cases, inverse = distinct_rows(counts.T)
    return cases.T, inverse.reshape(arrays[0].shape)


def _sign_test(wins: Floats, losses: Floats) -> Floats:
    return np.where(wins > 0, betainc(np.where(wins, wins, 1), losses + 1, 0.5), 1.0)


def _edge_cases(n: Floats, wins: Floats, losses: Floats) -> tuple[Flags, Flags]:
    """Below zero, find where only the rate is random, and where only the balance."""
    return (wins == 0) & (losses < n), (wins > 0) & (wins + losses == n)


def _chunks(
    mask: Flags, wins: Floats, losses: Floats, n: Floats
) -> list[NDArray[np.intp]]:
    """Split the rows to bound memory, keeping apart those that need more nodes."""
    smooth = np.minimum(np.minimum(wins, losses), n - wins - losses) >= 10
    parts = np.flatnonzero(mask & smooth), np.flatnonzero(mask & ~smooth)
    return [p[i : i + _CHUNK] for p in parts for i in range(0, len(p), _CHUNK)]


@cache
def _nodes(count: int) -> tuple[Floats, Floats]:
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2


@dataclass(frozen=True)
class _Factor:
    """Variables `1 - width + width * Beta(a, b)`; each field is a column."""

    a: Floats
    b: Floats
    width: Floats

    def __getitem__(self, rows: NDArray[np.intp]) -> "_Factor":
        return _Factor(self.a[rows], self.b[rows], self.width[rows])

    def where(self, keep: Flags, other: "_Factor") -> "_Factor":
        return _Factor(
            np.where(keep, self.a, other.a),
            np.where(keep, self.b, other.b),
            np.where(keep, self.width, other.width),
        )

    @property
    def mean(self) -> Floats:
        return 1 - self.width * self.b / (self.a + self.b)

    @property
    def sd(self) -> Floats:
        total = self.a + self.b
        return self.width * np.sqrt(self.a * self.b / (total + 1)) / total

    @property
    def third_moment(self) -> Floats:
        total = self.a + self.b
        return 2 * self.width * self.sd**2 * (self.b - self.a) / (total * (total + 2))

    def _unit(self, x: Floats) -> Floats:
        return np.clip((x + (self.width - 1)) / self.width, 0, 1)

    def cdf(self, x: Floats) -> Floats:
        return np.asarray(betainc(self.a, self.b, self._unit(x)))

    def sf(self, x: Floats) -> Floats:
        return np.asarray(betainc(self.b, self.a, np.clip((1 - x) / self.width, 0, 1)))

    def pdf(self, x: Floats) -> Floats:
        unit = self._unit(x)
        log = xlogy(self.a - 1, unit) + xlog1py(self.b - 1, -unit)
        return np.asarray(np.exp(log - betaln(self.a, self.b)) / self.width)

    def window(self, outside: Floats) -> tuple[Floats, Floats]:
        low = self.width * betaincinv(self.a, self.b, outside / 2) - (self.width - 1)
        high = 1 - self.width * betaincinv(self.b, self.a, outside / 2)
        # The inverse can fail this far out; the support is then a safe window.
        return np.where(np.isnan(low), -1, low), np.where(np.isnan(high), 1, high)


@dataclass(frozen=True)
class _Product:
    """T times V, where V is 2B - 1 for a positive threshold and 1 - 2B otherwise.

    At a threshold of size c, the p-value is P(TV <= c) if `positive`, else P(TV >= c).
    """

    rate: _Factor
    balance: _Factor
    positive: bool

    @classmethod
    def of(cls, n: Floats, wins: Floats, losses: Floats, positive: bool) -> "_Product":
        n, wins, losses = n[:, None], wins[:, None], losses[:, None]
        r, one = wins + losses, np.ones_like(n)
        if positive:
            rate, balance = (r, n - r + 1), (wins, losses + 1)
        else:
            rate, balance = (r + 1, n - r), (losses + 1, wins)
        return cls(_Factor(*rate, one), _Factor(*balance, 2 * one), positive)

    def tail(self, threshold: Floats, outside: Floats) -> tuple[Floats, Floats]:
        """Return the p-value at each threshold, and the size of its slope."""
        c = threshold[:, None]
        # Integrate over the relatively narrower factor: the other's CDF is then smooth.
        narrow = self.rate.sd * c < self.balance.sd * self.rate.mean**2
        x = self.rate.where(narrow, self.balance)
        y = self.balance.where(narrow, self.rate)
        low, high = x.window(outside[:, None])
        low = np.maximum(low, c)
        high = np.maximum(high, low)
        bell_shaped = min(x.a.min(), x.b.min(), y.a.min(), y.b.min()) >= 10
        points, weights = _nodes(48 if bell_shaped else 128)
        # Nodes are spaced in log(x), since y is read at c / x.
        at = np.minimum(low * np.exp(np.log(high / low) * points), 1)
        density = weights * at * x.pdf(at)
        density[np.isinf(density)] = 0
        # Scaling to the exact mass cancels the rounding of betaln at large n.
        total, mass = density.sum(axis=1, keepdims=True), x.sf(c)
        # Under one win or tie, the density has a pole at 1, whose mass the nodes miss.
        at_pole = np.where(x.b < 1, np.maximum(mass - total * np.log(high / low), 0), 0)
        density = density / np.where(total > 0, total, 1) * (mass - at_pole)
        if self.positive:
            p = x.cdf(c)[:, 0] + (density * y.cdf(c / at)).sum(axis=1)
        else:
            p = (at_pole * y.sf(c))[:, 0] + (density * y.sf(c / at)).sum(axis=1)
        with np.errstate(invalid="ignore"):
            slope = (density * y.pdf(c / at) / at).sum(axis=1, keepdims=True)
            slope += np.where(x.b < 1, at_pole * y.pdf(c), 0)
            slope += np.where(y.b < 1, x.pdf(c) * y.sf(c / at[:, :1]), 0)
        return np.minimum(p + outside, 1), slope[:, 0]

    def solve(self, alpha: Floats) -> Floats:
        """Find the thresholds at which p is `alpha`, by bracketed Newton steps."""
        target, sign = ndtri(alpha), 1 if self.positive else -1
        c, sd = self._guess(sign * target[:, None])
        below, above = np.zeros(len(c)), np.ones(len(c))
        rows = np.arange(len(c))
        # Beside a pole the slope is rough, and steps can creep; halving always ends.
        smooth = np.minimum(self.rate.b, self.balance.b)[:, 0] >= 1
        for attempt in range(200):
            active = _Product(self.rate[rows], self.balance[rows], self.positive)
            now = c[rows]
            p, slope = active.tail(now, alpha[rows] * 1e-10)
            # On the probit scale p is nearly linear in the threshold.
            with np.errstate(all="ignore"):
                z = ndtri(p)
                step = sign * (target[rows] - z) * np.exp(-z * z / 2) / slope
                step /= np.sqrt(2 * np.pi)
            too_high = (p > alpha[rows]) == self.positive
            above[rows] = np.where(too_high, now, above[rows])
            below[rows] = np.where(too_high, below[rows], now)
            inside = (now + step >= below[rows]) & (now + step <= above[rows])
            inside &= (now + step > 0) & (smooth[rows] | (attempt < 12))
            c[rows] = np.where(inside, now + step, (below[rows] + above[rows]) / 2)
            done = inside & (np.abs(z - target[rows]) < 1e-4)
            done |= above[rows] - below[rows] < np.maximum(1e-10 * sd[rows], 3e-16)
            rows = rows[~done]
            if not len(rows):
                return c
        raise RuntimeError("The interval did not converge. Please report this.")

    def _guess(self, z: Floats) -> tuple[Floats, Floats]:
        """Return a Cornish-Fisher quantile of the product, and its spread."""
        t, v = self.rate, self.balance
        variance = (t.mean * v.sd) ** 2 + (v.mean * t.sd) ** 2 + (t.sd * v.sd) ** 2
        third = t.mean**3 * v.third_moment + v.mean**3 * t.third_moment
        third += 6 * t.mean * v.mean * (t.sd * v.sd) ** 2
        sd = np.sqrt(variance)
        guess = t.mean * v.mean + z * sd + (z * z - 1) * third / (6 * variance)
        return np.clip(guess, sd / 100, 1 - sd / 100)[:, 0], sd[:, 0]
