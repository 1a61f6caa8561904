"""What no method can tell from so many rows and groups."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sklearn_bop._arguments import check_count, check_number
from sklearn_bop._stats import minimax


@dataclass(frozen=True, eq=False)
class MinimaxBounds:
    """Worst-case limits on testing and estimating the BoP.

    The error is the sum of both error probabilities in telling a BoP of 0 from one of
    `separation`, for the hardest distribution; 1 means guessing. It is not the chance
    that a given verdict is wrong.

    Attributes
    ----------
    error_lower : float
        No test has a smaller worst-case error (the paper's Theorem 1).
    error_lower_sharp : float
        A sharper bound on the same error, which uses each group's size.
    mse_lower : float
        No estimator has a smaller worst-case mean squared error (Theorem 2). NaN
        where the theorem does not apply, as with fewer than four groups.
    mse_upper : float
        The estimate that an audit reports has at most this mean squared error. NaN
        if a group is empty.
    mse_upper_paper : float
        Theorem 2's upper bound as printed, which that estimate can exceed.
    n_samples, n_groups : int
        The size of the problem.
    separation : float
        The distance between the two hypotheses.

    Examples
    --------
    >>> from sklearn_bop import minimax_bounds
    >>> round(minimax_bounds(n_samples=10_000, n_groups=100).error_lower, 3)
    0.898
    """

    error_lower: float
    error_lower_sharp: float
    mse_lower: float
    mse_upper: float
    mse_upper_paper: float
    n_samples: int
    n_groups: int
    separation: float

    def _key(self) -> tuple[float | None, ...]:
        # Two bounds that do not apply are equal, though NaN is not equal to itself.
        return tuple(None if math.isnan(value) else value for value in astuple(self))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, MinimaxBounds):
            return NotImplemented
        return self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


def _check_separation(separation: Any) -> float:
    if abs(check_number(separation, "separation")) > 0.5:
        raise ValueError(
            f"separation must lie between -0.5 and 0.5, but got {separation!r}. Pass "
            "0.01 for one point."
        )
    return float(separation)


def _count_sizes(n_samples: Any, n_groups: Any, group_sizes: Any) -> dict[int, int]:
    if group_sizes is None and n_samples is not None and n_groups is not None:
        d = check_count(n_groups, "n_groups", 1)
        return {check_count(n_samples, "n_samples", 1) // d: d}
    if group_sizes is None or n_samples is not None or n_groups is not None:
        raise ValueError("Pass either both n_samples and n_groups, or group_sizes.")
    sizes = np.asarray(group_sizes)
    if sizes.ndim != 1 or not len(sizes):
        raise ValueError(
            f"group_sizes must list each group's rows, but got {group_sizes!r}."
        )
    counts = Counter(sizes.tolist()).items()
    return {check_count(m, "Each of group_sizes", 0): count for m, count in counts}


def minimax_bounds(
    *,
    n_samples: float | None = None,
    n_groups: float | None = None,
    group_sizes: ArrayLike | None = None,
    separation: float = 0.01,
    disagreement: float = 1.0,
) -> MinimaxBounds:
    """Bound what any method can learn about the BoP of a right-or-wrong metric.

    Parameters
    ----------
    n_samples, n_groups : int, optional
        The rows, and the number of equal groups that they fall into.
    group_sizes : array-like of int, optional
        Each group's rows, in place of `n_samples` and `n_groups`.
    separation : float, default=0.01
        The distance between the hypotheses: the epsilon of the paper's Theorem 1, not
        the threshold of a verdict. From -0.5 to 0.5.
    disagreement : float, default=1.0
        The share of rows that exactly one model gets right, from ``abs(separation)``
        to 1. Only `error_lower_sharp` uses it.

    Returns
    -------
    MinimaxBounds
        The bounds.

    Examples
    --------
    >>> from sklearn_bop import minimax_bounds
    >>> bounds = minimax_bounds(group_sizes=[2, 5, 8], separation=0.2)
    >>> round(bounds.error_lower_sharp, 4)
    0.8846
    """
    sizes = _count_sizes(n_samples, n_groups, group_sizes)
    e, q = _check_separation(separation), check_number(disagreement, "disagreement")
    if not abs(e) <= q <= 1:
        raise ValueError(
            f"disagreement must lie between abs(separation), {abs(e):g}, and 1, but "
            f"got {disagreement!r}. A gain cannot exceed the rate of disagreement."
        )
    d = sum(sizes.values())
    n = int(n_samples or sum(m * count for m, count in sizes.items()))
    return MinimaxBounds(
        error_lower=minimax.error_lower(n // d, d, e),
        error_lower_sharp=minimax.error_lower_sharp(sizes, e, q),
        mse_lower=minimax.mse_lower(n // d, d),
        mse_upper=minimax.mse_upper(min(sizes), d),
        mse_upper_paper=minimax.mse_upper_paper(min(sizes), d),
        n_samples=n,
        n_groups=d,
        separation=e,
    )


def _criterion(n: int, separation: Any, mse: Any, sharp: bool) -> Callable[[int], bool]:
    if (separation is None) == (mse is None):
        raise ValueError(
            "Pass exactly one of separation (for the limit on testing) and mse (for "
            "the limit on estimating)."
        )
    if mse is None:
        e = _check_separation(separation)
        if sharp:
            return lambda d: minimax.error_lower_sharp({n // d: d}, e, 1.0) <= 0.5
        return lambda d: minimax.error_lower(n // d, d, e) <= 0.5
    if sharp:
        raise ValueError("sharp=True applies to separation, not to mse. Leave it out.")
    if check_number(mse, "mse") <= 0:
        raise ValueError(f"mse must be positive, but got {mse!r}.")
    return lambda d: bool(d * math.log(d / 4) <= 16 * n * mse)


def max_groups(
    n_samples: float,
    *,
    separation: float | None = None,
    mse: float | None = None,
    sharp: bool = False,
) -> int:
    """Find the number of equal groups past which no method can audit the BoP.

    Staying under the limit does not promise that an audit will succeed;
    `plan_sample_size` answers that.

    Parameters
    ----------
    n_samples : int
        The rows available.
    separation : float, optional
        Limit testing: the error bound at this separation must be at most 1/2.
    mse : float, optional
        Limit estimation, in place of testing: this mean squared error must be
        attainable.
    sharp : bool, default=False
        Use the sharp error bound in place of the paper's.

    Returns
    -------
    int
        The largest number of groups that the bound does not rule out.

    Examples
    --------
    >>> from sklearn_bop import max_groups
    >>> max_groups(100_000, separation=0.01, sharp=True)
    5
    """
    n = check_count(n_samples, "n_samples", 1)
    possible = _criterion(n, separation, mse, sharp)
    if not possible(1):
        raise ValueError(
            f"Even one group is too many: with n_samples={n:,}, no test can resolve "
            f"separation={separation!r}. Use more rows or a larger separation."
        )
    low, high = 1, n
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if possible(middle) else (low, middle - 1)
    return low


def max_attributes(
    n_samples: float,
    *,
    separation: float | None = None,
    mse: float | None = None,
    sharp: bool = False,
) -> int:
    """Find the number of binary attributes past which no method can audit the BoP.

    Parameters
    ----------
    n_samples : int
        The rows available.
    separation, mse : float, optional
        Exactly one of them, as in `max_groups`.
    sharp : bool, default=False
        Use the sharp error bound in place of the paper's.

    Returns
    -------
    int
        The largest k for which the bound does not rule out ``2**k`` groups.

    Examples
    --------
    With one row for every person on Earth:

    >>> from sklearn_bop import max_attributes
    >>> max_attributes(8e9, separation=0.01)
    18
    """
    groups = max_groups(n_samples, separation=separation, mse=mse, sharp=sharp)
    return groups.bit_length() - 1
