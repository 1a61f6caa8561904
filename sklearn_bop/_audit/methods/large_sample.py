"""Approximate methods for real-valued losses and AUC."""

from functools import cached_property
from typing import Any

import numpy as np

from sklearn_bop._arrays import Flags, Floats, ratio
from sklearn_bop._audit.methods.method import Method
from sklearn_bop._stats import impact, sequential
from sklearn_bop._stats.approximate import (
    MIN_RARER_CLASS,
    MIN_ROWS,
    MIN_ROWS_WITH_CLASSES,
    Estimates,
)
from sklearn_bop._tally.sums import Moments, Ranks

# A spread this small, next to the losses themselves, is rounding.
_NO_SPREAD = 1e-9


class PairedT(Method):
    """For a real-valued loss. A group under the floors gets the metric's range."""

    description = "a large-sample paired t interval"
    rows = "rows"
    caveat = (
        "The verdict is approximate: paired t intervals are a large-sample method, and "
        "no number of rows guarantees their level."
    )

    @cached_property
    def _estimates(self) -> Estimates:
        s = self.tally.sums
        assert isinstance(s, Moments)
        df = s.n.astype(np.float64) - 1
        error = np.sqrt(ratio(s.squares, s.n * df, 0))
        return Estimates(s.gain, error, df, ratio(s.cubes, s.squares**1.5, 0))

    def _sizes(self) -> tuple[Any, Any]:
        """Return each group's rows, and those of its rarest class if it has classes."""
        s = self.tally.sums
        assert isinstance(s, Moments)
        k = s.class_counts.shape[1]
        if not k:
            return s.n, None
        return s.n, s.class_counts.min(axis=1) if k > 1 else np.zeros_like(s.n)

    def _floors(self) -> dict[str, tuple[Flags, str]]:
        n, rarest = self._sizes()
        least = MIN_ROWS if rarest is None else MIN_ROWS_WITH_CLASSES
        floors = {"rows": (n < least, f"fewer than {least} {self.rows}")}
        if rarest is not None:
            words = f"fewer than {MIN_RARER_CLASS} {self.rows} of the rarest class"
            floors["class"] = rarest < MIN_RARER_CLASS, words
        blind, personalized, _ = self.tally.scores
        scale = np.abs(blind) + np.abs(personalized)
        constant = ~(self._estimates.error * np.sqrt(n) > _NO_SPREAD * scale)
        floors["variance"] = constant, "a gain that does not vary from row to row"
        return floors

    def _judged(self, sign: int) -> tuple[Flags, Estimates]:
        e, ok = self._estimates, self.obstacles == ""
        return ok, Estimates(
            sign * e.gain[ok], e.error[ok], e.df[ok], sign * e.skew[ok]
        )

    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        judged, estimates = self._judged(sign)
        p = np.ones(len(judged))
        p[judged] = estimates.pvalue_above(epsilon)
        return p

    def _bounds(self, sign: int, alpha: float) -> Floats:
        judged, estimates = self._judged(sign)
        bounds = np.full(len(judged), -np.inf)
        bounds[judged] = estimates.lower_bound(alpha)
        return bounds

    def _max_harm(self, sign: int, alpha: float) -> float:
        s, limit = self.tally.sums, self.tally.max_gain
        assert isinstance(s, Moments)
        gain, cubes = sign * s.gain, sign * s.cubes
        # Groups in which the models agree add nothing to the sample behind the margin.
        differ = ((s.gain != 0) | (s.squares > 0)).tolist()
        two = self.tally.pooled([(flag,) for flag in differ])
        if any(differ) and not PairedT(two).obstacles[two.groups.index((True,))]:
            return impact.max_harm_of_moments(s.n, gain, s.squares, cubes, alpha)
        if limit == np.inf:
            return limit
        # A known range gives a bound at any size, though a wider one.
        return sequential.Moments(s.n, gain, s.squares, limit).max_harm(alpha)


class DeLong(PairedT):
    """For AUC."""

    description = "a large-sample interval with DeLong's paired variance"
    caveat = (
        "The verdict is approximate: DeLong intervals are a large-sample method, and "
        "no number of rows guarantees their level."
    )

    @cached_property
    def _estimates(self) -> Estimates:
        s = self.tally.sums
        assert isinstance(s, Ranks)
        error, df = np.sqrt(s.variance), np.full(len(s.n), np.inf)
        skew = ratio(s.third_cumulant, error**3, 0)
        return Estimates(s.personalized - s.blind, error, df, skew)

    def _sizes(self) -> tuple[Any, Any]:
        s = self.tally.sums
        assert isinstance(s, Ranks)
        return s.n, np.minimum(s.positives, s.n - s.positives)
