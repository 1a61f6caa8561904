"""The rule by which a probability becomes a decision."""

from collections.abc import Collection
from dataclasses import dataclass

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arguments import argument, check_chance
from sklearn_bop._data.codes import precision, rounded, to_numbers
from sklearn_bop._data.columns import Column
from sklearn_bop._data.values import Value


@dataclass(frozen=True)
class DecisionRule:
    """When a model says yes to a row. It checks its own values.

    Attributes
    ----------
    threshold : float or None
        The probability from which a row is called positive. Without one, each model
        makes its own decisions.
    """

    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None:
            remedy = "It is a probability: pass 0.2 to act at a risk of 20%."
            vars(self)["threshold"] = check_chance(self.threshold, "threshold", remedy)

    @property
    def reads_probabilities(self) -> bool:
        """Whether the rule makes the decisions, and the models do not."""
        return self.threshold is not None

    def says_yes(self, probabilities: Column) -> NDArray[np.bool_]:
        """Flag the positive rows, comparing in the column's own precision."""
        assert self.threshold is not None
        (threshold,) = rounded([self.threshold], precision(probabilities))
        return to_numbers(probabilities, "A probability") >= threshold


def holds_fractions(column: Column) -> bool:
    """Tell a column that can hold probabilities from one of decisions, by its type."""
    if isinstance(column, nw.Series):
        if column.dtype != nw.Object:
            return column.dtype.is_float() or column.dtype == nw.Decimal
        column = column.to_numpy()
    if column.dtype.kind == "O":
        return any(issubclass(k, float | np.floating) for k in set(map(type, column)))
    return column.dtype.kind == "f"


def check_not_decisions(
    found: Collection[float], classes: list[Value], positive: Value, source: str
) -> None:
    """Refuse floats of only 0 and 1 that mean otherwise as classes than as risks."""
    if positive != 1 and set(found) <= set(classes):
        raise ValueError(
            f"{argument(source)} holds only 0.0 or 1.0, which could be classes or "
            f"probabilities of {argument('pos_label', positive)}. Pass decisions as "
            "integers, or a column of probabilities for each class."
        )
