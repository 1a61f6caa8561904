"""Large-sample tests and bounds for a gain in a real-valued loss or in AUC.

`benchmarks/error_rates.py` measures how often they err, and is the source of the
floors below. For "gain < e", negate the gain, its skew and e.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from sklearn_bop._arrays import Floats, ratio

MIN_RARER_CLASS = 50
MIN_ROWS_WITH_CLASSES = 2 * MIN_RARER_CLASS
# Without classes to count, only size gives rare, large losses a chance to be seen.
MIN_ROWS = 300
# A recommendation also heeds smaller groups, whose results it calls signs.
MIN_ROWS_FOR_SIGNS = 30
MIN_RARER_CLASS_FOR_SIGNS = 5
# The skewness of the estimate past which the plain t bound errs visibly too often.
MAX_SKEW = 0.1
# Gains with a normal effect and normal noise stay under this ratio of Lyapunov's.
_ORDINARY_TAILS = 3
# The factor at which bounds were measured to hold for log-normal costs.
_UNSEEN = 5
# From this lean on, the long tail is taken to lie on that side alone.
_CLEAR_LEAN = 1 / 3


def unseen_row(heaviness: Floats, lean: Floats, n: Floats) -> Floats:
    """Return the size, in standard errors, of a loss that a sample may have missed.

    `heaviness` is Lyapunov's ratio of `n` gains. Divided by the root of `n`, it bounds
    how far their mean is from normal, and it is the typical size of the few rows that
    hold the variance. Ordinary tails give 0. So does a long tail that is known to lie
    among the gains, which a positive `lean` says.
    """
    excess = ratio(np.maximum(heaviness - _ORDINARY_TAILS, 0), np.sqrt(n), 0)
    return np.asarray(_UNSEEN * excess * (1 - np.clip(lean / _CLEAR_LEAN, 0, 1)))


@dataclass(frozen=True)
class Estimates:
    """Each group's gain, with its standard error, degrees of freedom and skewness.

    Every result must also hold with one adverse row added, of the size `unseen`.
    """

    gain: Floats
    error: Floats
    df: Floats
    skew: Floats
    unseen: Floats | float = 0.0

    @property
    def _adverse_skew(self) -> Floats:
        """The skew, where a long left tail would make the t bound too high; else 0."""
        return np.where(self.skew < -MAX_SKEW, self.skew, 0)

    def pvalue_above(self, epsilon: float) -> Floats:
        """Return the p-values for the claim that the gain exceeds `epsilon`."""
        s = self._adverse_skew
        with np.errstate(over="ignore"):
            t = np.clip((self.gain - epsilon) / self.error, -1e50, 1e50)
        # Hall's (1992) monotone transformation removes the skew of the t statistic.
        unskewed = t + s * t**2 / 3 + s**2 * t**3 / 27 + s / 6
        with_row = (t - self.unseen) / np.hypot(1, self.unseen)
        return np.asarray(
            stdtr(self.df, -np.minimum(np.minimum(t, unskewed), with_row))
        )

    def lower_bound(self, alpha: float) -> Floats:
        """Return the thresholds at which the p-values equal `alpha`."""
        s, quantile = self._adverse_skew, -stdtrit(self.df, alpha)
        inverted = 3 * (np.cbrt(1 + s * (quantile - s / 6)) - 1) / np.where(s, s, 1)
        with_row = self.unseen + quantile * np.hypot(1, self.unseen)
        errors = np.maximum(np.maximum(quantile, inverted), with_row)
        return np.asarray(self.gain - self.error * errors)
