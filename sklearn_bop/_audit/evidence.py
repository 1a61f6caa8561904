"""One-sided tests and bounds for each group, by the method that suits its sums."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._stats import melded
from sklearn_bop._stats.approximate import (
    MIN_RARER_CLASS,
    MIN_ROWS,
    MIN_ROWS_WITH_CLASSES,
    Estimates,
)
from sklearn_bop._tally.sums import Counts, Floats, Moments, Ranks, Sums, ratio
from sklearn_bop._tally.tally import Tally

# A spread this small, next to the losses themselves, is rounding.
_NO_SPREAD = 1e-9


class Evidence(Protocol):
    """Arrays with one entry per group of the tally."""

    obstacles: NDArray[np.object_]
    """Why a group cannot be judged: "rows", "class", "variance", or else ""."""

    def pvalues(self, epsilon: float, above: bool) -> Floats:
        """Test that the gain is above, or below, `epsilon`."""

    def bounds(self, alpha: float, lower: bool) -> Floats:
        """Bound the gain from one side."""


def min_rows(sums: Sums) -> int:
    """Return the rows that a large-sample method needs in a group."""
    classless = isinstance(sums, Moments) and not sums.class_counts.shape[1]
    return MIN_ROWS if classless else MIN_ROWS_WITH_CLASSES


class _Exact:
    def __init__(self, sums: Counts) -> None:
        self.sums = sums
        self.obstacles = np.full(len(sums.n), "", dtype=object)

    def pvalues(self, epsilon: float, above: bool) -> Floats:
        s = self.sums
        if above:
            return melded.pvalue_above(s.n, s.wins, s.losses, epsilon)
        return melded.pvalue_above(s.n, s.losses, s.wins, -epsilon)

    def bounds(self, alpha: float, lower: bool) -> Floats:
        s = self.sums
        if lower:
            return melded.lower_bound(s.n, s.wins, s.losses, alpha)
        return 0.0 - melded.lower_bound(s.n, s.losses, s.wins, alpha)


class _Approximate:
    """A group under the floors gets p-values of 1, and the metric's whole range."""

    def __init__(self, sums: Moments | Ranks, max_gain: float) -> None:
        n = sums.n.astype(np.float64)
        if isinstance(sums, Ranks):
            gain, df = sums.personalized - sums.blind, np.full(len(n), np.inf)
            error = np.sqrt(sums.variance)
            skew = ratio(sums.third_cumulant, error**3, 0)
            rarer = np.minimum(sums.positives, sums.n - sums.positives)
        else:
            gain, df = sums.gain, n - 1
            error = np.sqrt(ratio(sums.squares, n * df, 0))
            skew = ratio(sums.cubes, sums.squares**1.5, 0)
            rarer = sums.class_counts.min(axis=1, initial=MIN_RARER_CLASS)
            if sums.class_counts.shape[1] == 1:
                rarer = np.zeros_like(rarer)
        scale = np.abs(sums.blind) + np.abs(sums.personalized)
        constant = error * np.sqrt(n) <= _NO_SPREAD * scale
        self.obstacles = np.select(
            [n < min_rows(sums), rarer < MIN_RARER_CLASS, constant],
            ["rows", "class", "variance"],
            "",
        ).astype(object)
        self.judged = ok = self.obstacles == ""
        self.estimates = Estimates(gain[ok], error[ok], df[ok], skew[ok])
        self.max_gain = max_gain

    def pvalues(self, epsilon: float, above: bool) -> Floats:
        estimates = self.estimates if above else self.estimates.mirrored()
        p = np.ones(len(self.judged))
        p[self.judged] = estimates.pvalue_above(epsilon if above else -epsilon)
        return p

    def bounds(self, alpha: float, lower: bool) -> Floats:
        estimates = self.estimates if lower else self.estimates.mirrored()
        bound = np.full(len(self.judged), -self.max_gain)
        bound[self.judged] = np.maximum(estimates.lower_bound(alpha), -self.max_gain)
        return bound if lower else -bound


def weigh(tally: Tally) -> Evidence:
    """Choose the method for a tally."""
    if isinstance(tally.sums, Counts):
        return _Exact(tally.sums)
    assert isinstance(tally.sums, Moments | Ranks)
    return _Approximate(tally.sums, tally.max_gain)
