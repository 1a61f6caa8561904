"""Claims about single groups, corrected for how many groups there are."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def holm(
    pvalues: NDArray[np.float64], alpha: float, n_tests: Callable[[Any], Any] = abs
) -> NDArray[np.bool_]:
    """Reject by Holm's step-down rule: some group exactly when d * min(p) <= alpha.

    `n_tests` maps the number of groups that remain to the divisor of alpha.
    """
    passes = np.sort(pvalues) * n_tests(np.arange(len(pvalues), 0, -1)) <= alpha
    rejected = np.empty(len(pvalues), dtype=bool)
    rejected[np.argsort(pvalues)] = np.logical_and.accumulate(passes)
    return rejected


def hochberg(pvalues: NDArray[np.float64], alpha: float) -> NDArray[np.bool_]:
    """Reject by Hochberg's step-up rule: every group exactly when max(p) <= alpha."""
    rejected = np.empty(len(pvalues), dtype=bool)
    passes = np.sort(pvalues)[::-1] * np.arange(1, len(pvalues) + 1) <= alpha
    from_top = np.logical_or.accumulate(passes)
    rejected[np.argsort(pvalues)] = from_top[::-1]
    return rejected
