"""The paper's minimax bounds and two better ones. `docs/theory.md` derives them.

Group sizes come as a mapping from a size to the number of groups of that size, so
that 2**40 equal groups cost no more than one.
"""

import math
from collections.abc import Mapping

import numpy as np

_LN2 = math.log(2)


def _one_minus_exp(log: float) -> float:
    return 0.0 if log >= 0 else -math.expm1(log)


def error_lower(m: int, d: int, separation: float) -> float:
    """Theorem 1, for `d` groups of `m` rows."""
    return _one_minus_exp(m / 2 * math.log1p(4 * separation**2) - math.log(d) / 2)


def error_lower_sharp(
    sizes: Mapping[int, int], separation: float, disagreement: float
) -> float:
    """Bound the error of any test, for groups of any sizes."""
    e, q = separation, disagreement
    if e == 0 or 0 in sizes:
        return 1.0
    if q == e:
        return 0.0
    c = q * e * e / ((q - e) * (q + e)) if e > 0 else e * e / q
    if c == 0:
        return 1.0
    exponent = np.array(list(sizes), dtype=np.float64) * math.log1p(c)
    log_a = exponent + np.log(-np.expm1(-exponent))
    log_counts = np.array([math.log(count) for count in sizes.values()])
    log_sum = float(np.logaddexp.reduce(log_counts - log_a))
    return _one_minus_exp(-log_sum / 2 - _LN2)


def mse_lower(m: int, d: int) -> float:
    """Theorem 2's lower bound; NaN unless 4 <= d <= 2**(m + 2)."""
    if m == 0 or d < 4 or (d - 1).bit_length() > m + 2:
        return math.nan
    return (math.log(d) - 2 * _LN2) / (16 * m)


def mse_upper_paper(m: int, d: int) -> float:
    """Theorem 2's upper bound as printed, for a smallest group of `m` rows."""
    return (math.log(d) + math.log(m) + 2 + _LN2) / m if m else math.nan


def mse_upper(m: int, d: int) -> float:
    """Bound the MSE of the smallest observed gain, by Hoeffding's inequality."""
    return (2 * math.log(2 * d) + 2) / m if m else math.nan
