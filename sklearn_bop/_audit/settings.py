"""The question that an audit answers, and where its predictions came from."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args

from sklearn_bop._tally.keys import Key
from sklearn_bop._version import __version__

# In rising order of doubt: the sum of two audits takes the later one.
Source = Literal["held_out", "predictions", "out_of_fold", "training_rows"]
SOURCES: tuple[Source, ...] = get_args(Source)


@dataclass(frozen=True)
class Provenance:
    """What the tally cannot show about how an audit was made.

    Attributes
    ----------
    notes : tuple of str
        Caveats about the models, such as weights in training.
    fallback : frozenset of tuple
        Groups that a selective model serves with the blind twin.
    version : str
        The release that read the rows.
    """

    source: Source = "predictions"
    notes: tuple[str, ...] = ()
    fallback: frozenset[Key] = frozenset()
    version: str = __version__


def check_number(value: Any, argument: str) -> float:
    """Return `value` as a finite float."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{argument} must be a number, but got {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"{argument} must be a finite number, but got {value!r}.")
    return float(value)


def check_count(value: Any, argument: str, minimum: int) -> int:
    """Return `value` as an integer; 8e9 is one."""
    if not check_number(value, argument).is_integer() or value < minimum:
        raise ValueError(
            f"{argument} must be a whole number of at least {minimum}, but got "
            f"{value!r}."
        )
    return int(value)


def check_alpha(alpha: Any) -> float:
    """Check the chance of a wrong verdict."""
    if not 0 < check_number(alpha, "alpha") < 0.5:
        raise ValueError(
            f"alpha must lie strictly between 0 and 0.5, but got {alpha!r}. It is the "
            "chance of a wrong verdict: pass 0.05 for 95% confidence."
        )
    return float(alpha)


def check_epsilon(epsilon: Any, max_gain: float = math.inf) -> float:
    """Check the threshold against the gains that the metric allows."""
    if abs(check_number(epsilon, "epsilon")) >= max_gain:
        raise ValueError(
            f"epsilon must lie strictly between {-max_gain:g} and {max_gain:g} for "
            f"this metric, but got {epsilon!r}. Pass 0.02 for two points."
        )
    return float(epsilon) + 0.0  # no negative zero
