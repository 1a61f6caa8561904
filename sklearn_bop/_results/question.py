"""The question that an audit puts to a tally."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_bop._arguments import argument, check_chance, check_count, check_number
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._tally.outcome import Outcome


@dataclass(frozen=True, kw_only=True)
class Question:
    """Whether each group of `min_group_size` rows or more gains over `epsilon`.

    It checks its values, so make it before reading rows, which may take long.
    """

    epsilon: float = 0.0
    alpha: float = 0.05
    min_group_size: int = 0
    margin: float | None = None
    sequential: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.sequential, bool | np.bool_):
            raise TypeError(
                f"sequential must be True or False, not {self.sequential!r}."
            )
        vars(self).update(
            epsilon=check_epsilon(self.epsilon),
            alpha=check_alpha(self.alpha),
            min_group_size=check_count(self.min_group_size, "min_group_size", 0),
            margin=None if self.margin is None else check_number(self.margin, "margin"),
            sequential=bool(self.sequential),
        )

    def check_applies(self, metric: Metric, sampled: bool) -> None:
        """Refuse what cannot be asked of this metric, or of weights and clusters."""
        named = argument("metric", metric.name)
        sequential = argument("sequential", True)
        if self.margin is not None and not metric.mean_over_rows:
            raise ValueError(
                f"{argument('margin')} applies to the average impact, which {named} "
                "lacks because it is not a mean over rows. Leave it out."
            )
        if self.sequential and not (metric.of_decisions or metric.bounded_loss):
            raise ValueError(
                f"{sequential} needs a loss on each row with a known range, which "
                f"{named} lacks. Use {argument('metric', 'brier')} or a metric of "
                "decisions, or fix the number of rows beforehand."
            )
        if self.sequential and sampled:
            raise ValueError(
                f"{sequential} holds only for independent, unweighted rows, so it "
                f"cannot take {argument('sample_weight')} or {argument('clusters')}. "
                "Fix the number of rows beforehand, and audit them once."
            )

    def check_outcome(self, outcome: Outcome) -> None:
        """Refuse repeated looks at an outcome that does not allow them."""
        if self.sequential:
            outcome.check_sequential()

    def check_rule(self, rule: DecisionRule) -> None:
        """Refuse repeated looks at decisions that would change with every batch."""
        if self.sequential and rule.capacity is not None:
            raise ValueError(
                f"{argument('sequential', True)} needs decisions that stay fixed, but "
                f"the cut-offs of {argument('capacity')} move with every batch. Fix "
                "the cut-offs beforehand and pass the decisions, or audit only once."
            )

    def check_range(self, max_gain: float) -> None:
        """Refuse an `epsilon` or a `margin` beyond the gains that a metric allows."""
        check_epsilon(self.epsilon, max_gain)
        if self.margin is not None and not 0 <= self.margin < max_gain:
            raise ValueError(
                f"{argument('margin')} must be at least 0 and below {max_gain:g} for "
                f"this metric, but got {self.margin!r}. Pass 0.01 for one point."
            )


def check_alpha(alpha: Any) -> float:
    """Check the chance of a wrong verdict."""
    remedy = "It is the chance of a wrong verdict: pass 0.05 for 95% confidence."
    return check_chance(alpha, "alpha", remedy, below=0.5)


def check_epsilon(epsilon: Any, max_gain: float = math.inf) -> float:
    """Check the threshold against the gains that the metric allows."""
    if abs(check_number(epsilon, "epsilon")) >= max_gain:
        raise ValueError(
            f"{argument('epsilon')} must lie strictly between {-max_gain:g} and "
            f"{max_gain:g} for this metric, but got {epsilon!r}. Pass 0.02 for two "
            "points."
        )
    return float(epsilon) + 0.0  # no negative zero
