"""The kinds of inference: one-sided tests and bounds, and their conditions."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._stats import melded
from sklearn_bop._stats.approximate import (
    MIN_RARER_CLASS,
    MIN_ROWS,
    MIN_ROWS_WITH_CLASSES,
    Estimates,
)
from sklearn_bop._tally.sums import Counts, Floats, Moments, Ranks, ratio
from sklearn_bop._tally.tally import Tally

Flags = NDArray[np.bool_]

# A spread this small, next to the losses themselves, is rounding.
_NO_SPREAD = 1e-9


class Method(ABC):
    """A way to test each group of a tally.

    A subclass tests one side only. With ``sign=-1`` it swaps the two models first,
    which gives the other side.

    Attributes
    ----------
    description : str
        Completes "Each group is tested by ...".
    conditions : str
        Completes "The guarantee holds if ...".
    caveat : str or None
        Why the level is approximate, if it is.
    """

    description: str
    conditions = (
        "rows are independent, unweighted and unused in training or model selection, "
        "and this is one look at a size fixed beforehand"
    )
    caveat: str | None = None

    def __init__(self, tally: Tally) -> None:
        self.tally = tally

    @property
    def approximate(self) -> bool:
        """Whether the chance of a wrong verdict can exceed alpha."""
        return self.caveat is not None

    def _floors(self) -> dict[str, tuple[Flags, str]]:
        """Flag the groups that cannot be judged, and complete "A group with ..."."""
        return {}

    @cached_property
    def obstacles(self) -> NDArray[np.object_]:
        """For each group, the first key of `reasons` that applies, or else ""."""
        found = np.full(len(self.tally.groups), "", dtype=object)
        for key, (flags, _) in reversed(self._floors().items()):
            found[flags] = key
        return found

    @property
    def reasons(self) -> dict[str, str]:
        """Each obstacle in words."""
        return {key: words for key, (_, words) in self._floors().items()}

    def pvalues(self, epsilon: float, above: bool) -> Floats:
        """Test that the gain is above, or below, `epsilon`."""
        sign = 1 if above else -1
        return self._pvalues(sign, sign * epsilon)

    def bounds(self, alpha: float, lower: bool) -> Floats:
        """Bound the gain from one side."""
        sign = 1 if lower else -1
        bounds = np.maximum(self._bounds(sign, alpha), -self.tally.max_gain)
        return sign * bounds + 0.0  # no negative zero

    @abstractmethod
    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        """Test that the gain is above `epsilon`."""

    @abstractmethod
    def _bounds(self, sign: int, alpha: float) -> Floats:
        """Bound the gain from below."""


class Melded(Method):
    """For wins and losses."""

    description = (
        "the exact McNemar test, with the melded interval of Fay and Lumbard (2021)"
    )

    def _counts(self, sign: int) -> tuple[Any, Any, Any]:
        s = self.tally.sums
        assert isinstance(s, Counts)
        return (s.n, s.wins, s.losses) if sign > 0 else (s.n, s.losses, s.wins)

    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        return melded.pvalue_above(*self._counts(sign), epsilon)

    def _bounds(self, sign: int, alpha: float) -> Floats:
        return melded.lower_bound(*self._counts(sign), alpha)


class PairedT(Method):
    """For a real-valued loss. A group under the floors gets the metric's range."""

    description = "a large-sample paired t interval"
    caveat = (
        "The verdict is approximate: paired t intervals are a large-sample method, and "
        "no number of rows guarantees their level."
    )

    @cached_property
    def _estimates(self) -> Estimates:
        s = self.tally.sums
        assert isinstance(s, Moments)
        df = s.n - 1.0
        error = np.sqrt(ratio(s.squares, s.n * df, 0))
        return Estimates(s.gain, error, df, ratio(s.cubes, s.squares**1.5, 0))

    def _sizes(self) -> tuple[Any, Any]:
        """Return each group's rows, and those of its rarest class if it has classes."""
        s = self.tally.sums
        assert isinstance(s, Moments)
        k = s.class_counts.shape[1]
        return s.n, s.class_counts.min(axis=1) * (k > 1) if k else None

    def _floors(self) -> dict[str, tuple[Flags, str]]:
        n, rarest = self._sizes()
        least = MIN_ROWS if rarest is None else MIN_ROWS_WITH_CLASSES
        floors = {"rows": (n < least, f"fewer than {least} rows")}
        if rarest is not None:
            words = f"fewer than {MIN_RARER_CLASS} rows of the rarest class"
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


def choose_method(tally: Tally) -> Method:
    """Pick the method that suits a tally."""
    methods = {"counts": Melded, "moments": PairedT, "ranks": DeLong}
    return methods[tally.metric.kind](tally)  # type: ignore[abstract]
