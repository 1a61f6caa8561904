"""The chance that the melded test certifies a group, and the rows that takes.

Given r disagreements among n rows, the test passes from some critical number of wins
up. Both r and the wins among them are binomial, so the power is a sum over r.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, ndtri
from scipy.stats import binom

from sklearn_bop._stats.melded import pvalue_above

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

_TERMS = 512
_KNOTS = 8
_GROUPS_AT_ONCE = 256
_DISTINCT_RATES = 200
# Further than this, sizes are so large that dips in power are shallow.
_DENSE_REACH = 200


@dataclass(frozen=True)
class Design:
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

    def required_size(self, disagreement: Floats) -> NDArray[np.int64]:
        """Return, for each rate, the size from which misses are rare enough."""
        rates, inverse = np.unique(disagreement, return_inverse=True)
        if len(rates) > _DISTINCT_RATES:
            # Rounding up by 2% at most bounds the work, and errs towards more rows.
            steps = np.ceil(np.log(np.maximum(disagreement, 1e-300)) / math.log(1.02))
            rounded = np.maximum(1.02**steps, disagreement)
            rates, inverse = np.unique(rounded, return_inverse=True)

        guess = self.rough_size(rates)
        n = self._next_size(rates, np.zeros(len(rates)), guess, np.ceil(guess / 64))

        # Power dips whenever the critical count steps up. It takes about `reach` more
        # rows to outgrow one step, so look that far ahead and move past any dip.
        reach = math.ceil(4 / (self.gain - self.epsilon))
        sparse = np.unique(np.r_[:9, np.ceil(np.linspace(0, reach, 13))])
        dense = np.arange(max(reach, 8) + 1) if reach <= _DENSE_REACH else sparse
        rows, offsets = np.arange(len(rates)), sparse
        while len(rows):
            ahead = n[rows, None] + offsets
            miss = self.miss_rate(ahead.ravel(), np.repeat(rates[rows], len(offsets)))
            miss = miss.reshape(ahead.shape)
            dip = (ahead * (miss > self.allowed_miss)).max(axis=1)
            again = dip > 0
            moved, dip = rows[again], dip[again]
            n[moved] = self._next_size(rates[moved], dip, dip + 1, np.ones(len(dip)))
            if offsets is not dense:
                # A dip could hide between probes that pass by less than power swings.
                swing = np.diff(miss).max(axis=1)
                again |= miss[:, 8:].max(axis=1) + 2 * swing > self.allowed_miss
            rows, offsets = rows[again], dense
        return n.astype(np.int64)[inverse]

    def _next_size(
        self, rates: Floats, too_small: Floats, guess: Floats, step: Floats
    ) -> Floats:
        def slack(rows: Rows, n: Floats) -> Floats:
            return self.allowed_miss - self.miss_rate(n, rates[rows])

        endless = np.full(len(rates), np.inf)
        return _first_passing(slack, guess, step, too_small, endless)[0]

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

        A p-value is an integral, so it is computed only at a few knots. The point at
        which it crosses alpha is all but linear in r between them.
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
        error = 0.2 / np.sqrt(np.maximum(np.minimum(line, r - line), 1))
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
            p = pvalue_above(n[rows], wins, r[rows] - wins, self.epsilon)
            probit = -ndtri(np.clip(p, 1e-300, 1 - 1e-16)) - z
            # The sign comes from p itself, so rounding cannot move a tie.
            sign = np.where(p <= self.alpha, 1.0, -1.0)
            return np.asarray(sign * np.maximum(np.abs(probit), 1e-300))

        sd = np.sqrt(np.maximum(r - self.epsilon**2 * n, 0))
        guess = np.ceil((r + self.epsilon * n + z * sd + 1) / 2)
        one = np.ones(len(r))
        wins, short, spare = _first_passing(slack, guess, one, -one, r + 1)
        return wins.reshape(shape), (wins - spare / (spare - short)).reshape(shape)


def _first_passing(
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
