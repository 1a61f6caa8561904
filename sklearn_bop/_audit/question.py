"""The question that an audit puts to a tally."""

import math
from dataclasses import dataclass
from typing import Any

from sklearn_bop._arguments import argument, check_count, check_number


@dataclass(frozen=True, kw_only=True)
class Question:
    """Whether each group of `min_group_size` rows or more gains over `epsilon`.

    It checks its values, so make it before reading rows, which may take long.
    """

    epsilon: float = 0.0
    alpha: float = 0.05
    min_group_size: int = 0

    def __post_init__(self) -> None:
        vars(self).update(
            epsilon=check_epsilon(self.epsilon),
            alpha=check_alpha(self.alpha),
            min_group_size=check_count(self.min_group_size, "min_group_size", 0),
        )


def check_alpha(alpha: Any) -> float:
    """Check the chance of a wrong verdict."""
    if not 0 < check_number(alpha, "alpha") < 0.5:
        raise ValueError(
            f"{argument('alpha')} must lie strictly between 0 and 0.5, but got "
            f"{alpha!r}. It is the chance of a wrong verdict: pass 0.05 for 95% "
            "confidence."
        )
    return float(alpha)


def check_epsilon(epsilon: Any, max_gain: float = math.inf) -> float:
    """Check the threshold against the gains that the metric allows."""
    if abs(check_number(epsilon, "epsilon")) >= max_gain:
        raise ValueError(
            f"{argument('epsilon')} must lie strictly between {-max_gain:g} and "
            f"{max_gain:g} for this metric, but got {epsilon!r}. Pass 0.02 for two "
            "points."
        )
    return float(epsilon) + 0.0  # no negative zero
