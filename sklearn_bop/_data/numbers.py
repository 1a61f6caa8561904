"""Check real-valued targets, predictions and losses, from their extremes."""

import math

from sklearn_bop._arguments import argument
from sklearn_bop._data.classes import missing_values

# Wide enough for float32 output, and for a few classes rounded to three decimals.
_SUM_TOLERANCE = 0.01
# Cubes of larger losses overflow.
_LARGEST_LOSS = 1e90


def check_finite(low: float, high: float, source: str) -> None:
    """Refuse missing values, which make an extreme NaN, and infinite ones."""
    if math.isnan(low) or math.isnan(high):
        raise missing_values(source)
    if math.isinf(low) or math.isinf(high):
        raise ValueError(
            f"{argument(source)} holds an infinite value. Replace it with a finite "
            "number."
        )


def check_probabilities(low: float, high: float, source: str) -> None:
    """Refuse values outside [0, 1]."""
    if low < 0 or high > 1:
        raise ValueError(
            f"{argument(source)} must hold probabilities, but its values run from "
            f"{low:g} to {high:g}. Pass the output of predict_proba, not scores or "
            "percentages."
        )


def check_row_sums(low: float, high: float, source: str) -> None:
    """Refuse class probabilities that do not add up to 1."""
    if max(1 - low, high - 1) > _SUM_TOLERANCE:
        raise ValueError(
            f"The probabilities in each row of {argument(source)} must add up to 1, "
            f"but their sums run from {low:g} to {high:g}. Pass one column for every "
            "class."
        )


def check_losses(low: float, high: float, metric: str, source: str) -> None:
    """Refuse losses that cannot be averaged."""
    if not -_LARGEST_LOSS < low <= high < _LARGEST_LOSS:
        raise ValueError(
            f"{argument('metric', metric)} gives a loss on {argument(source)} that is "
            f"NaN, infinite or beyond {_LARGEST_LOSS:g}. Rescale the values, or bound "
            "the loss."
        )
