"""The rule by which a probability becomes a decision."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray

from sklearn_bop._arguments import argument, check_chance, check_number
from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._data.codes import precision, rounded, to_numbers
from sklearn_bop._data.columns import Column
from sklearn_bop._data.values import Value

# Above the relative rounding error in a sum of many weights.
_ROUNDING = 1e-10
# A power of two, so that multiplying by it rounds nothing.
_STEPS = 2**14

# A model that leaves more of its capacity empty is not compared like with like.
UNFILLED = 0.05
# The mean over a narrower span of thresholds would be lost in rounding.
NARROWEST_SPAN = 1e-6

Axis = Literal["threshold", "capacity"]
AXES: dict[Axis, str] = {"threshold": "thresholds", "capacity": "capacities"}
Threshold = float | tuple[float, float]


class Span(NamedTuple):
    """All the thresholds between two values, or some capacities, in rising order."""

    axis: Axis
    values: tuple[float, ...]

    @property
    def low(self) -> float:
        """The lowest value."""
        return self.values[0]

    @property
    def high(self) -> float:
        """The highest value."""
        return self.values[-1]


def _read_span(given: Sequence[Any]) -> Span:
    name, example = argument("threshold"), argument("threshold", (0.05, 0.3))
    if len(given) != 2:
        raise ValueError(
            f"{name} must be one probability, or the two ends of a span, as in "
            f"{example}, but it has {len(given):,} values. To audit at each of "
            f"them, ask for a curve over {argument('thresholds')}."
        )
    low, high = (check_number(end, "threshold") for end in given)
    if not (0 <= low < 1 and 0 <= high < 1):
        raise ValueError(
            f"The ends of {name} must be at least 0 and under 1, but got {low:g} and "
            f"{high:g}. They are probabilities: pass {example} for 5% to 30%."
        )
    if high - low < NARROWEST_SPAN:
        raise ValueError(
            f"The span of {name} from {low:g} to {high:g} is empty. Give the lower end "
            f"first, as in {example}, or pass a single threshold."
        )
    return Span("threshold", (low, high))


@dataclass(frozen=True)
class DecisionRule:
    """When a model says yes to a row. It checks its own values.

    Attributes
    ----------
    threshold : float or None
        The probability from which a row is called positive. Without one, each model
        makes its own decisions, unless there is a capacity.
    capacity : float or None
        The share of all rows that a model may say yes to. With a threshold as well, a
        row must meet both.
    span : Span or None
        The values over which decisions are judged on average. The threshold or the
        capacity is then their middle, at which a model decides if it must.
    """

    threshold: float | None = None
    capacity: float | None = None
    span: Span | None = None

    @classmethod
    def of(cls, threshold: Any = None, capacity: float | None = None) -> Self:
        """Read the arguments, of which `threshold` may be the two ends of a span."""
        several = isinstance(threshold, Iterable) and not isinstance(threshold, str)
        if not several:
            return cls(threshold, capacity)
        if capacity is not None:
            raise ValueError(
                f"{argument('capacity')} takes one {argument('threshold')}, and not a "
                f"span. Pass one, or ask for a curve over {argument('thresholds')}, "
                "whose recommendation is for their span."
            )
        return cls().over(_read_span(list(threshold)))

    @classmethod
    def read(cls, settings: Mapping[str, Any]) -> Self:
        """Rebuild a rule from its stored `settings`."""
        threshold, capacity = settings["threshold"], settings["capacity"]
        if isinstance(capacity, list):
            values = sorted(check_chance(each, "capacity", "") for each in capacity)
            return cls(threshold).over(Span("capacity", tuple(values)))
        return replace(cls.of(threshold), capacity=capacity)

    def over(self, span: Span) -> Self:
        """Return the rule that averages over a span, and is otherwise this one."""
        middle: dict[str, Any] = {span.axis: sum(span.values) / len(span.values)}
        return replace(self, span=span, **middle)

    def __post_init__(self) -> None:
        remedies = {
            "threshold": "It is a probability: pass 0.2 to act at a risk of 20%.",
            "capacity": "It is a share of the rows: pass 0.2 to take the top 20%.",
        }
        for name, remedy in remedies.items():
            if (value := getattr(self, name)) is not None:
                vars(self)[name] = check_chance(value, name, remedy)

    def settings(self) -> dict[str, Any]:
        """Return the threshold and the capacity as they were given."""
        given: dict[str, Any] = {"threshold": self.threshold, "capacity": self.capacity}
        if self.span is not None:
            given[self.span.axis] = self.span.values
        return given

    @property
    def reads_probabilities(self) -> bool:
        """Whether the rule makes the decisions, and the models do not."""
        return self.threshold is not None or self.capacity is not None

    @property
    def argument(self) -> str:
        """Name the argument that makes the rule read probabilities, for a message."""
        return argument("threshold" if self.capacity is None else "capacity")

    def cut_off(self, probabilities: Column, weights: Floats | None) -> float | None:
        """Return a model's cut-off on these rows, or None without a capacity."""
        if self.capacity is None:
            return None
        scores = to_numbers(probabilities, "A probability")
        return float(find_cut_offs(scores, [self.capacity], weights)[0])

    def unfilled(
        self, yes_shares: ArrayLike, cut_offs: ArrayLike, n_rows: int
    ) -> Floats:
        """Return the share of each model's places that ties leave empty, if notable."""
        assert self.capacity is not None
        # The row at the cut-off is always left out, tie or no tie.
        empty = 1 - (np.asarray(yes_shares) + 1 / n_rows) / self.capacity
        binding = np.asarray(cut_offs) >= (self.threshold or 0)
        return np.where(binding & (empty > UNFILLED), empty, 0.0)

    def says_yes(self, probabilities: Column, cut_off: float | None = None) -> Flags:
        """Flag the positive rows. A rule with a capacity needs the model's cut-off."""
        lowest = self.lowest_yes(probabilities, cut_off)
        return to_numbers(probabilities, "A probability") >= lowest

    def lowest_yes(self, probabilities: Column, cut_off: float | None = None) -> float:
        """Return the lowest probability that gets a yes, in the column's precision."""
        assert self.reads_probabilities
        assert (cut_off is None) == (self.capacity is None)
        lowest = -np.inf if cut_off is None else np.nextafter(cut_off, np.inf)
        if self.threshold is not None:
            lowest = max(lowest, *rounded([self.threshold], precision(probabilities)))
        return float(lowest)


def find_cut_offs(
    scores: Floats, capacities: ArrayLike, weights: Floats | None = None
) -> Floats:
    """Return the score at which the share of rows from the top reaches each capacity.

    A model says yes strictly above its cut-off, so ties never overfill a capacity.
    """
    # 7 rows of 100 must reach 0.07, although 0.07 * 100 rounds to more than 7.
    shares = np.asarray(capacities, dtype=np.float64) * (1 - _ROUNDING)
    if weights is None:
        at = len(scores) - np.ceil(shares * len(scores)).astype(np.intp)
        return np.asarray(np.partition(scores, at)[at])
    order = np.argsort(scores)[::-1]
    filled = np.cumsum(weights[order])
    return np.asarray(scores[order[np.searchsorted(filled, shares * filled[-1])]])


def count_reached(edges: Sequence[float], probabilities: Floats) -> NDArray[np.int16]:
    """Count the rising `edges` that lie at or below each probability."""
    # A table of equal steps settles most rows, several times as fast as a search.
    ends = np.arange(_STEPS + 2) / _STEPS
    table = np.searchsorted(edges, ends[:-1], "right").astype(np.int16)
    table[np.searchsorted(edges, ends[1:], "left") > table] = -1
    reached = table[(probabilities * _STEPS).astype(np.int32)]
    unsettled = np.flatnonzero(reached < 0)
    reached[unsettled] = np.searchsorted(edges, probabilities[unsettled], "right")
    return reached


def check_ranks_rows(columns: list[Floats], source: str) -> None:
    """Refuse probabilities of only 0 and 1, which cannot tell who is at the top."""
    if not any(((column > 0) & (column < 1)).any() for column in columns):
        raise cannot_rank(source)


def cannot_rank(source: str) -> ValueError:
    """Build the error for decisions where a capacity needs probabilities."""
    return ValueError(
        f"{argument('capacity')} takes the rows of highest probability, but "
        f"{argument(source)} holds decisions, which do not rank the rows. Pass the "
        f"output of predict_proba, or leave {argument('capacity')} out."
    )


def not_risks(source: str, rule: DecisionRule, purpose: str) -> ValueError:
    """Build the error for decisions where a curve or a span needs probabilities."""
    remedy = "Pass probabilities, as predict_proba gives them."
    if rule.capacity is None:
        remedy += " For a fixed rule, pass its decisions as the floats 0.0 and 1.0."
    return ValueError(
        f"{argument(source)} holds decisions or text, but {purpose} needs each model's "
        f"risks. {remedy}"
    )


def no_counted_rows(kind: str) -> ValueError:
    """Build the error for an error rate over a span, where its class is absent."""
    return ValueError(
        f"There are no {kind} rows, so this error rate cannot be measured. Check that "
        f"the labels hold both classes, and check {argument('pos_label')}."
    )


def is_fractional(dtype: Any) -> bool:
    """Tell whether a narwhals type is one of floats or of decimals."""
    return bool(dtype.is_float() or dtype == nw.Decimal)


def holds_fractions(column: Column) -> bool:
    """Tell a column that can hold probabilities from one of decisions, by its type."""
    if isinstance(column, nw.Series):
        if column.dtype != nw.Object:
            # Older releases of narwhals do not know float16.
            return precision(column) is np.float16 or is_fractional(column.dtype)
        column = column.to_numpy()
    if column.dtype.kind == "O":
        return any(issubclass(k, float | np.floating) for k in set(map(type, column)))
    return column.dtype.kind == "f"


def check_not_decisions(
    found: Collection[float], classes: list[Value], positive: Value, source: str
) -> None:
    """Refuse a column of only 0.0 and 1.0, where the positive class is not 1.

    Read as classes and read as probabilities, it would give opposite decisions.
    """
    if positive != 1 and set(found) <= set(classes):
        raise ValueError(
            f"{argument(source)} holds only 0.0 or 1.0, which could be classes or "
            f"probabilities of {argument('pos_label', positive)}. Pass decisions as "
            "integers, or a column of probabilities for each class."
        )
