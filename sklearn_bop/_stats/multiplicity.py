"""Claims about single groups, corrected for how many groups there are."""

import numpy as np
from numpy.typing import NDArray


def _passes(pvalues: NDArray[np.float64], alpha: float) -> NDArray[np.bool_]:
    """Compare the i-th smallest of d p-values with alpha / (d - i + 1)."""
    return np.sort(pvalues) * np.arange(len(pvalues), 0, -1) <= alpha


def holm(pvalues: NDArray[np.float64], alpha: float) -> NDArray[np.bool_]:
    """Reject by Holm's step-down rule: some group exactly when d * min(p) <= alpha."""
    rejected = np.empty(len(pvalues), dtype=bool)
    rejected[np.argsort(pvalues)] = np.logical_and.accumulate(_passes(pvalues, alpha))
    return rejected


def hochberg(pvalues: NDArray[np.float64], alpha: float) -> NDArray[np.bool_]:
    """Reject by Hochberg's step-up rule: every group exactly when max(p) <= alpha."""
    rejected = np.empty(len(pvalues), dtype=bool)
    from_top = np.logical_or.accumulate(_passes(pvalues, alpha)[::-1])
    rejected[np.argsort(pvalues)] = from_top[::-1]
    return rejected
