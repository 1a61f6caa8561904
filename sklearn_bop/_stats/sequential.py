"""P-values and bounds for a mean gain that hold at every look.

To test "the gain is at most e", stake a fraction f of your wealth on each row: a row
that gains v multiplies it by 1 - f + f (v - worst) / (e - worst). If the hypothesis
holds the game is at best fair, so by Ville's inequality the wealth ever reaches
1 / alpha with a chance of at most alpha. So does an average over fixed stakes, which
depends on the rows only through their sums. Wealth falls as e rises.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import zeta

from sklearn_bop._arrays import Floats, distinct_rows

# The best stake is about the gain over its mean square: for accuracy, the net wins per
# disagreement. The weights even out the rows to stop, against a fixed plan, where that
# is from 1/20 to 1 (see benchmarks/sequential.py), and leave a little for the rest.
_STAKES = np.array([0.9, 0.6, 0.35, 0.2, 0.12, 0.07, 0.04, 0.022, 0.01, 3e-3, 7e-4])
_WEIGHTS = np.array([4.5, 5.5, 9, 12, 13, 17, 24.5, 11, 2, 1, 0.5]) / 100
_F = _STAKES[:, None]

_GROWTH = 1.25
_HALVINGS = 40
# Stands in for a gap of zero between epsilon and the worst value.
_NO_GAP = 1e-100


def n_tests(d: ArrayLike) -> Floats:
    """Return the divisor of alpha that replaces `d` in Bonferroni's and Holm's rules.

    The k-th group to appear is only ever tested among k or more, so it spends at most
    alpha / n_tests(k), and those add up to alpha however many groups come later. The
    exponent makes the cost in rows about the same share for 1 group as for 200.
    """
    return np.asarray(zeta(_GROWTH) * np.asarray(d, dtype=np.float64) ** _GROWTH)


class _Evidence(ABC):
    """Each group's evidence that its gain exceeds a threshold."""

    @property
    @abstractmethod
    def _range(self) -> tuple[float, float]:
        """The worst and the best gain that a row can have."""

    @property
    @abstractmethod
    def _has_rows(self) -> NDArray[np.bool_]: ...

    @abstractmethod
    def log_evalue(self, epsilon: float | Floats) -> Floats:
        """Return the log of each group's wealth from betting on gain > `epsilon`."""

    def pvalue_above(self, epsilon: float) -> Floats:
        """Return each group's p-value for the claim that gain > `epsilon`."""
        if epsilon < self._range[0]:
            return np.where(self._has_rows, 0.0, 1.0)
        pvalue = np.exp(-np.maximum(self.log_evalue(epsilon), 0))
        return np.where(self._has_rows, pvalue, 1.0)

    def lower_bound(self, alpha: float) -> Floats:
        """Return, for each group, the largest epsilon with a p-value <= `alpha`."""
        kinds, kind = self._distinct()
        worst, best = (np.full(len(kinds._has_rows), end) for end in self._range)
        low, _ = _bisect(lambda e: kinds.log_evalue(e) >= -np.log(alpha), worst, best)
        return np.where(kinds._has_rows, low, worst)[kind.ravel()]

    def _distinct(self) -> tuple["_Evidence", NDArray[np.intp]]:
        """Return fewer groups if some are alike, and the index that restores them."""
        return self, np.arange(len(self._has_rows))


class _Bets(_Evidence):
    """Evidence about a mean over rows, from one average of fixed stakes."""

    @property
    @abstractmethod
    def _sizes(self) -> NDArray[Any]: ...

    @abstractmethod
    def _log_wealth(self, gap: float | Floats) -> Floats:
        """Return a row for each stake, given epsilon's gap above the worst value."""

    @property
    def _has_rows(self) -> NDArray[np.bool_]:
        return self._sizes > 0

    def _gap(self, epsilon: float | Floats) -> Floats:
        return np.asarray(np.maximum(epsilon - self._range[0], _NO_GAP))

    def log_evalue(self, epsilon: float | Floats) -> Floats:
        return _average(self._log_wealth(self._gap(epsilon)))[0]

    def max_harm(self, alpha: float) -> float:
        """Bound the average harm: the sum over groups of share * max(0, -gain).

        That is minus the mean gain if rows outside the harmed groups count as 0. Not
        knowing those groups, each stake counts a group in whichever way pays less.
        """
        from scipy.optimize import brentq  # Slow to import, and seldom needed.

        worst = self._range[0]

        def surplus(harm: float) -> float:
            gap = self._gap(-harm)
            as_zeros = np.log1p(_F * (harm / gap)) * self._sizes
            least = np.minimum(self._log_wealth(gap), as_zeros)
            return float(_average(least.sum(axis=1)[:, None])[0][0] + np.log(alpha))

        if worst >= 0:
            return 0.0
        if surplus(-worst) <= 0:
            return -worst
        tolerance = -worst * 1e-12
        root = brentq(surplus, 0, -worst, xtol=tolerance)
        return min(float(root) + tolerance, -worst)


@dataclass(frozen=True)
class CountBets(_Bets):
    """Groups in which `counts[g, k]` rows gain `values[k]`, the possible gains."""

    counts: NDArray[Any]
    values: Floats

    def mirrored(self) -> "CountBets":
        """Return the same rows with their gains negated."""
        return CountBets(self.counts, -self.values)

    def _distinct(self) -> tuple["CountBets", NDArray[np.intp]]:
        counts, kind = distinct_rows(self.counts)
        return CountBets(counts, self.values), kind

    @property
    def _range(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())

    @cached_property
    def _sizes(self) -> NDArray[Any]:
        return np.asarray(self.counts.sum(axis=1))

    @cached_property
    def _heights(self) -> list[tuple[float, Floats]]:
        """Pair each value's height above the worst with its counts."""
        columns = np.ascontiguousarray(self.counts.T, dtype=np.float64)
        return list(zip(self.values - self._range[0], columns, strict=True))

    def _log_wealth(self, gap: float | Floats) -> Floats:
        log = np.zeros((len(_F), len(self.counts)))
        for height, count in self._heights:
            log += count * np.log1p(_F * (height / gap - 1))
        return log

    def _slope(self, epsilon: Floats) -> Floats:
        """Return the derivative of `log_evalue`."""
        gap = self._gap(epsilon)
        _, shares = _average(self._log_wealth(gap))
        fall = sum(
            count * (_F * height) / ((1 - _F) * gap + _F * height)
            for height, count in self._heights
        )
        return np.asarray(-(shares * fall).sum(axis=0) / gap)


@dataclass(frozen=True)
class MomentBets(_Bets):
    """Groups of `n` gains in [-limit, limit], with their squared deviations' sum."""

    n: NDArray[Any]
    mean: Floats
    squares: Floats
    limit: float

    def mirrored(self) -> "MomentBets":
        """Return the same rows with their gains negated."""
        return MomentBets(self.n, -self.mean, self.squares, self.limit)

    @property
    def _range(self) -> tuple[float, float]:
        return -float(self.limit), float(self.limit)

    @property
    def _sizes(self) -> NDArray[Any]:
        return self.n

    @cached_property
    def _parabola(self) -> tuple[Floats, Floats, Floats]:
        """Bound the log wealth by b u - a u^2 - c, with u = 1 / gap; return a, b, c.

        Fan's inequality is log(1 + f x) >= f x - cost x^2 for x >= -1, and a row at a
        height h above the worst value has x = h u - 1.
        """
        cost = -np.log1p(-_F) - _F
        height = np.where(self._has_rows, np.maximum(self.mean + self.limit, 0), 0)
        squares = np.where(self._has_rows, self.squares, 0) + self.n * height**2
        return (
            cost * np.maximum(squares, _NO_GAP),
            (_F + 2 * cost) * (self.n * height),
            (_F + cost) * self.n,
        )

    def _log_wealth(self, gap: float | Floats) -> Floats:
        a, b, c = self._parabola
        # The wealth itself grows with u, so past its peak the bound may stay level.
        u = np.minimum(1 / gap, b / (2 * a))
        return np.asarray((b - a * u) * u - c)


@dataclass(frozen=True)
class Balanced(_Evidence):
    """The mean of two classes' gains. A group that lacks a class has no evidence."""

    negative: CountBets
    positive: CountBets

    def mirrored(self) -> "Balanced":
        """Return the same rows with their gains negated."""
        return Balanced(self.negative.mirrored(), self.positive.mirrored())

    def _distinct(self) -> tuple["Balanced", NDArray[np.intp]]:
        both = np.hstack([self.negative.counts, self.positive.counts])
        both, kind = distinct_rows(both)
        left, right = np.hsplit(both, [len(self.negative.values)])
        negative = CountBets(left, self.negative.values)
        return Balanced(negative, CountBets(right, self.positive.values)), kind

    @property
    def _range(self) -> tuple[float, float]:
        worst, best = np.mean([self.negative._range, self.positive._range], axis=0)
        return float(worst), float(best)

    @property
    def _has_rows(self) -> NDArray[np.bool_]:
        return self.negative._has_rows & self.positive._has_rows

    def log_evalue(self, epsilon: float | Floats) -> Floats:
        """Take the least product of wealths over thresholds that average `epsilon`."""
        negative, positive = self.negative, self.positive
        total = np.broadcast_to(2 * epsilon, len(negative.counts))
        # The log of the product is convex in the negative class's threshold.
        low, high = _bisect(
            lambda e: negative._slope(e) < positive._slope(total - e),
            np.clip(total - positive._range[1], *negative._range),
            np.clip(total - positive._range[0], *negative._range),
        )
        # Each class takes the end that pays it less, so the error is downward.
        return negative.log_evalue(high) + positive.log_evalue(total - low)


def _average(log_wealth: Floats) -> tuple[Floats, Floats]:
    """Return the log of the average wealth over stakes, and each one's share of it."""
    top = log_wealth.max(axis=0)
    wealth = _WEIGHTS[:, None] * np.exp(log_wealth - top)
    total = wealth.sum(axis=0)
    return top + np.log(total), wealth / total


def _bisect(
    holds: Callable[[Floats], NDArray[np.bool_]], low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """Bracket the point in each range beyond which `holds` is false."""
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_below = holds(middle)
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return low, high
