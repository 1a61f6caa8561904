"""The chance that the melded test certifies a group, and the rows that takes.

Given r disagreements among n rows, the test passes from some critical number of wins
up. Both r and the wins among them are binomial, so the power is a sum over r.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, ndtri
from scipy.stats import binom

from sklearn_bop._arrays import Floats
from sklearn_bop._stats.melded import pvalue_above

Rows = NDArray[np.intp]
# Splits so many items of work into parts, and may report as each is done.
Progress = Callable[[int], Iterable[Rows]]

_TERMS = 512
_KNOTS = 8
_GROUPS_AT_ONCE = 256
_DISTINCT_RATES = 200
# Further than this, sizes are so large that dips in power are shallow.
_DENSE_REACH = 200


def at_once(total: int) -> Iterable[Rows]:
    """Do all the work in one part, in silence."""
    return [np.arange(total)]


@dataclass(frozen=True)
class PowerDesign:
    """A group's true gain, the test it must pass, and how often it may miss."""

    gain: float
    epsilon: float
    alpha: float
    allowed_miss: float

    def rough_size(self, disagreement: Floats) -> Floats:
        """Approximate `required_size` by the normal law, corrected for continuity."""
        z = max(-ndtri(self.alpha) - ndtri(self.allowed_miss), 0)
        margin = self.gain - self.epsilon
        with np.errstate(over="ignore"):
            spread = z * z * (disagreement - self.gain**2) / margin
            return np.asarray(np.ceil((spread + 2) / margin))

    def required_size(
        self, disagreement: Floats, progress: Progress = at_once
    ) -> NDArray[np.int64]:
        """Return, for each rate, the size from which misses are rare enough."""
        rates, inverse = np.unique(disagreement, return_inverse=True)
        if len(rates) > _DISTINCT_RATES:
            # Rounding up by 2% at most bounds the work, and errs towards more rows.
            steps = np.ceil(np.log(np.maximum(disagreement, 1e-300)) / math.log(1.02))
            rounded = np.maximum(1.02**steps, disagreement)
            rates, inverse = np.unique(rounded, return_inverse=True)
        sizes = [self._search(rates[part]) for part in progress(len(rates))]
        return np.concatenate(sizes).astype(np.int64)[inverse]

    def _search(self, rates: Floats) -> Floats:
        # The searches below overlap, so each rate and size is computed only once.
        known: dict[tuple[float, float], float] = {}

        def miss_rate(rates: Floats, n: Floats) -> Floats:
            keys = list(zip(rates.tolist(), n.tolist(), strict=True))
            if new := [key for key in keys if key not in known]:
                q, sizes = np.transpose(new)
                known.update(zip(new, self.miss_rate(sizes, q), strict=True))
            return np.array([known[key] for key in keys])

        def next_size(q: Floats, low: Floats, guess: Floats, step: Floats) -> Floats:
            def slack(rows: Rows, n: Floats) -> Floats:
                return self.allowed_miss - miss_rate(q[rows], n)

            return first_passing(slack, guess, step, low, np.full(len(q), np.inf))[0]

        guess = self.rough_size(rates)
        n = next_size(rates, np.zeros(len(rates)), guess, np.ceil(guess / 64))

        # Power dips whenever the critical count steps up. It takes about `reach` more
        # rows to outgrow one step, so look that far ahead and move past any dip.
        reach = math.ceil(4 / (self.gain - self.epsilon))
        sparse = np.unique(np.r_[:9, np.ceil(np.linspace(0, reach, 13))])
        dense = np.arange(max(reach, 8) + 1) if reach <= _DENSE_REACH else sparse
        rows, offsets = np.arange(len(rates)), sparse
        while len(rows):
            ahead = n[rows, None] + offsets
            miss = miss_rate(np.repeat(rates[rows], len(offsets)), ahead.ravel())
            miss = miss.reshape(ahead.shape)
            dip = (ahead * (miss > self.allowed_miss)).max(axis=1)
            again = dip > 0
            moved, dip = rows[again], dip[again]
            n[moved] = next_size(rates[moved], dip, dip + 1, np.ones(len(dip)))
            if offsets is not dense:
                # A dip could hide between probes that pass by less than power swings.
                swing = np.diff(miss).max(axis=1)
                again |= miss[:, 8:].max(axis=1) + 2 * swing > self.allowed_miss
            rows, offsets = rows[again], dense
        return n

    def miss_rate(self, n: Floats, disagreement: Floats) -> Floats:
        """Return the chance that a group of `n` rows is not certified."""
        chunks = (
            slice(start, start + _GROUPS_AT_ONCE)
            for start in range(0, len(n), _GROUPS_AT_ONCE)
        )
        return np.concatenate(
            [self._miss_rate(n[c, None], disagreement[c, None]) for c in chunks]
        )

    def _miss_rate(self, n: Floats, q: Floats) -> Floats:
        tail = self.allowed_miss * 1e-4
        first = np.maximum(binom.ppf(tail, n, q), 0)
        last = n - np.maximum(binom.ppf(tail, n, 1 - q), 0)
        # The critical count alternates with the parity of r, so a stride must be odd.
        stride = np.ceil((last - first + 1) / _TERMS) // 2 * 2 + 1
        span = (last - first) // stride
        terms = np.arange(span.max() + 1)
        r = first + stride * np.minimum(terms, span)
        weight = binom.pmf(r, n, q) * (terms <= span)

        critical = self._critical_wins(n, first, stride, span, r)
        share = np.clip(0.5 + self.gain / np.where(q > 0, 2 * q, 1), 0, 1)
        inside = np.clip(critical, 1, np.maximum(r, 1))
        too_few = betainc(np.maximum(r - inside + 1, 1), inside, 1 - share)
        miss = np.where(critical > r, 1, np.where(critical > 0, too_few, 0))
        mean = (weight * miss).sum(axis=1) / weight.sum(axis=1)
        return np.asarray(np.minimum(mean + 2 * tail, 1))

    def _critical_wins(
        self, n: Floats, first: Floats, stride: Floats, span: Floats, r: Floats
    ) -> Floats:
        """Return the fewest wins that pass at each `r`, or r + 1 if none do.

        The test is solved only at a few knots. The point at which its p-value crosses
        alpha is all but linear in r between them.
        """
        gap = np.maximum(np.ceil(span / _KNOTS), 1) * stride
        knots = np.minimum(first + gap * np.arange(_KNOTS + 1), r[:, -1:])
        wins, crossing = self._solve(n, knots)
        # With few wins or few losses the crossing bends, and is solved for each r.
        crossing[np.minimum(wins, knots - wins) < 5] = np.nan

        left = np.minimum((r - first) // gap, _KNOTS - 1).astype(np.intp)
        x0, x1, y0, y1 = (
            np.take_along_axis(values, left + side, axis=1)
            for values in (knots, crossing)
            for side in (0, 1)
        )
        line = y0 + (y1 - y0) * (r - x0) / np.maximum(x1 - x0, 1)
        critical = np.ceil(line)
        # So is any r at which the line's own error could change the rounding.
        fewest = np.maximum(np.minimum(line, r - line), 1)
        error = 0.2 / np.sqrt(fewest)
        if self.epsilon:
            error += _expansion_error(ndtri(self.alpha)) / fewest
        unsure = ~(np.abs(line - np.round(line)) > error)
        # Repeats only pad a row, and have no weight.
        padding = np.diff(r, prepend=-1) == 0
        critical[padding] = 0
        unsure &= ~padding
        sizes = np.broadcast_to(n, r.shape)
        critical[unsure] = self._solve(sizes[unsure], r[unsure])[0]
        return np.asarray(critical, dtype=np.float64)

    def _solve(self, n: Floats, r: Floats) -> tuple[Floats, Floats]:
        """Return the fewest wins that pass, and where below that p crosses alpha."""
        shape, z = r.shape, -ndtri(self.alpha)
        n, r = np.broadcast_to(n, shape).ravel(), r.ravel()

        def slack(rows: Rows, wins: Floats) -> Floats:
            return self._slack(n[rows], wins, r[rows] - wins)

        sd = np.sqrt(np.maximum(r - self.epsilon**2 * n, 0))
        guess = np.ceil((r + self.epsilon * n + z * sd + 1) / 2)
        one = np.ones(len(r))
        wins, short, spare = first_passing(slack, guess, one, -one, r + 1)
        return wins.reshape(shape), (wins - spare / (spare - short)).reshape(shape)

    def _slack(self, n: Floats, wins: Floats, losses: Floats) -> Floats:
        """Return by how many standard errors the counts pass the test."""
        z = ndtri(self.alpha)
        if self.epsilon:
            # The p-value is an integral, so it is taken only where it could matter.
            bound, sd, error = _rough_bound(n, wins, losses, z, self.epsilon > 0)
            slack = (bound - self.epsilon) / sd
            close = np.abs(slack) <= error
            p = pvalue_above(n[close], wins[close], losses[close], self.epsilon)
        else:
            close, p = np.ones(len(n), dtype=bool), pvalue_above(n, wins, losses, 0)
            slack = z - ndtri(np.clip(p, 1e-300, 1 - 1e-16))
        # The sign comes from p itself, so rounding cannot move a tie.
        sign = np.where(p <= self.alpha, 1.0, -1.0)
        slack[close] = sign * np.maximum(np.abs(slack[close]), 1e-300)
        return np.asarray(slack)


def _beta_moments(a: Floats, b: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the mean, and the central moments of orders 2 to 4."""
    total = a + b
    mean = a / total
    second = mean * (1 - mean) / (total + 1)
    third = 2 * second * (1 - 2 * mean) / (total + 2)
    fourth = 3 * (second * mean * (1 - mean) + third * (1 - 2 * mean)) / (total + 3)
    return mean, second, third, fourth


def _expansion_error(z: float) -> float:
    """Bound the error of `_rough_bound` at a count of 1, as measured in the tests."""
    return 0.1 + z**4 / 50


def _rough_bound(
    n: Floats, wins: Floats, losses: Floats, z: float, positive: bool
) -> tuple[Floats, Floats, Floats]:
    """Expand the melded bound by Cornish and Fisher, which needs no integral.

    The bound is a quantile of T V: the rate of disagreement times its balance. Returns
    it, the standard error, and how many of those the expansion may be off by.
    """
    a = wins + losses + (0 if positive else 1)
    t, t2, t3, t4 = _beta_moments(a, n + 1 - a)
    share, b2, b3, b4 = _beta_moments(wins, losses + 1)
    v, v2, v3, v4 = 2 * share - 1, 4 * b2, 8 * b3, 16 * b4
    tt, vv = t * t, v * v
    from_balance = (tt + t2) * v2
    variance = np.maximum(vv * t2 + from_balance, 1e-100)
    third = v * (vv * t3 + 3 * v2 * (2 * t * t2 + t3))
    third += v3 * (t * (tt + 3 * t2) + t3)
    fourth = vv * (vv * t4 + 6 * v2 * (tt * t2 + 2 * t * t3 + t4))
    fourth += 4 * v * v3 * (3 * tt * t2 + 3 * t * t3 + t4)
    fourth += v4 * (tt * (tt + 6 * t2) + 4 * t * t3 + t4)
    sd = np.sqrt(variance)
    skew, kurtosis = third / (variance * sd), fourth / variance**2 - 3
    quantile = z + skew * ((z * z - 1) / 6) + kurtosis * ((z**3 - 3 * z) / 24)
    quantile -= skew**2 * ((2 * z**3 - 5 * z) / 36)
    # The error falls with the power 3/2 of the counts, each by its share of the spread.
    part = from_balance / variance
    sparsity = part / np.clip(wins, 1, losses + 1) + 1 / np.maximum(a, 1)
    sparsity += (1 - part) / np.maximum(n + 1 - a, 1)
    error = np.where(wins > 0, _expansion_error(z) * sparsity**1.5, np.inf)
    return t * v + sd * quantile, sd, error


def first_passing(
    slack: Callable[[Rows, Floats], Floats],
    guess: Floats,
    step: Floats,
    low: Floats,
    high: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Search in step for whole numbers x with slack(x - 1) < 0 <= slack(x).

    `low` is taken to fail and `high` to pass. Returns x and both slacks, which are NaN
    at those limits. Steps double away from `guess` until they can bisect.
    """
    low, high, step = low.copy(), high.copy(), step.copy()
    short, spare = np.full((2, len(guess)), np.nan)
    probe = np.clip(guess, low + 1, high - 1)
    while len(rows := np.flatnonzero(high - low > 1)):
        value = slack(rows, probe[rows])
        passed, failed = rows[value >= 0], rows[~(value >= 0)]
        high[passed], spare[passed] = probe[passed], value[value >= 0]
        low[failed], short[failed] = probe[failed], value[~(value >= 0)]
        step = np.minimum(step, (high - low) / 2)
        probe[passed] -= np.floor(step[passed])
        probe[failed] += np.floor(step[failed])
        step *= 2
    return high, short, spare
