"""Every metric, defined once. The auditor and the reports read only these fields.

A built-in loss uses operations that NumPy arrays and narwhals expressions share, so
the same definition runs in memory and inside a lazy engine.
"""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from sklearn_bop._text import quote

if TYPE_CHECKING:
    from sklearn_bop._data.decisions import DecisionRule

_EPS = sys.float_info.epsilon


@dataclass(frozen=True)
class Metric:
    """How to compare two models on a group's rows.

    Attributes
    ----------
    name, title : str
        The value of `metric=`, and what a report calls it.
    kind : {"counts", "moments", "ranks"}
        Which sums are kept: wins and losses, moments of a loss, or DeLong's terms.
    prediction : {"label", "probability", "score", "number", "any"}
        What each model must supply.
    loss : callable or None
        A real-valued loss of each row, from the truth and one model's prediction. For
        probabilities, both are lists with one column per class.
    higher_is_better : bool
        Whether a report shows `best` minus the mean loss.
    best : {"one", "prevalence"}
        The value of a model that makes no error.
    rows : {"all", "negative", "positive"}
        The rows that count.
    false_positive_cost : callable or None
        From the threshold, what a false positive costs if a false negative costs 1.
    balanced : bool
        Whether both classes count the same, however many rows each has.
    max_gain : float
        The largest possible gain in a real-valued loss or a score, with two classes.
    caveat : str or None
        What every report on this metric must say.
    spanned : bool
        Whether it is a metric of decisions that `span.py` has turned into a real-valued
        loss, by averaging it over a span.
    """

    name: str
    title: str
    kind: Literal["counts", "moments", "ranks"]
    prediction: Literal["label", "probability", "score", "number", "any"]
    loss: Callable[[Any, Any], Any] | None = None
    higher_is_better: bool = False
    best: Literal["one", "prevalence"] = "one"
    rows: Literal["all", "negative", "positive"] = "all"
    false_positive_cost: Callable[[float], float] | None = None
    balanced: bool = False
    max_gain: float = math.inf
    caveat: str | None = None
    spanned: bool = False

    @property
    def of_decisions(self) -> bool:
        """Whether it counts wrong decisions."""
        return self.prediction == "label"

    @property
    def judges_decisions(self) -> bool:
        """Whether it is about decisions, by one rule or over a span."""
        return self.of_decisions or self.spanned

    @property
    def of_probabilities(self) -> bool:
        """Whether it is a real-valued loss of the classes' probabilities."""
        return self.prediction == "probability"

    @property
    def of_ranks(self) -> bool:
        """Whether it compares pairs of rows by their scores."""
        return self.prediction == "score"

    @property
    def of_numbers(self) -> bool:
        """Whether it judges a regression."""
        return self.prediction == "number"

    @property
    def methods(self) -> tuple[str, ...]:
        """The methods of a model that can answer for it, the best first."""
        if self.of_ranks:
            return "predict_proba", "decision_function"
        return ("predict_proba",) if self.of_probabilities else ("predict",)

    @property
    def custom(self) -> bool:
        """Whether the loss is the user's own function."""
        return self.prediction == "any"

    @property
    def needs_threshold(self) -> bool:
        """Whether the cost of an error depends on the threshold."""
        return self.false_positive_cost is not None

    @property
    def right_or_wrong(self) -> bool:
        """Whether the metric is a share of rows, each of which gains 1, 0 or -1."""
        return self.kind == "counts" and not (self.balanced or self.needs_threshold)

    @property
    def in_points(self) -> bool:
        """Whether the metric is a share, so that gains are in percentage points."""
        return self.judges_decisions and not self.needs_threshold

    @property
    def mean_over_rows(self) -> bool:
        """Whether the value on all rows is the groups' average, weighted by size."""
        return self.kind != "ranks" and not self.balanced

    @property
    def bounded_loss(self) -> bool:
        """Whether it is a real-valued loss with a known range."""
        return self.kind == "moments" and self.max_gain < math.inf

    def costs(self, rule: "DecisionRule") -> tuple[float, float]:
        """Return the costs of a false positive and a false negative."""
        if self.false_positive_cost is not None and rule.threshold is not None:
            return self.false_positive_cost(rule.threshold), 1.0
        return float(self.rows != "positive"), float(self.rows != "negative")

    def stored(self) -> "Metric":
        """Leave out a user's function, which may hold on to rows."""
        return replace(self, loss=None) if self.custom else self


def _odds(threshold: float) -> float:
    return threshold / (1 - threshold)


def total(terms: Sequence[Any]) -> Any:
    """Add arrays or expressions as a tree: a long chain overflows an engine's stack."""
    half = len(terms) // 2
    return total(terms[:half]) + total(terms[half:]) if half else terms[0]


def _log_loss(truth: Sequence[Any], probabilities: Sequence[Any]) -> Any:
    given = total([y * p for y, p in zip(truth, probabilities, strict=True)])
    given = given.clip(_EPS, 1 - _EPS)
    if hasattr(given, "log"):
        return -1 * given.log()
    import numpy as np  # Not at the top: the command's help lists the metrics.

    return -np.log(given)


def _brier(truth: Sequence[Any], probabilities: Sequence[Any]) -> Any:
    score = total([(y - p) ** 2 for y, p in zip(truth, probabilities, strict=True)])
    # As in scikit-learn, the binary score runs from 0 to 1.
    return score / 2 if len(truth) == 2 else score


def _squared_error(truth: Any, prediction: Any) -> Any:
    return (truth - prediction) ** 2


def _absolute_error(truth: Any, prediction: Any) -> Any:
    error = truth - prediction
    return error.abs() if hasattr(error, "abs") else abs(error)


def _rate(rows: Literal["negative", "positive"], wrong: str) -> Metric:
    return Metric(
        f"false_{wrong}_rate",
        f"false {wrong} rate",
        "counts",
        "label",
        rows=rows,
        caveat=(
            f"Only the {rows} rows count. A model can lower its false {wrong} rate by "
            f"raising its false {rows} rate, so audit that too."
        ),
    )


METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "accuracy", "counts", "label", higher_is_better=True),
        _rate("negative", wrong="positive"),
        _rate("positive", wrong="negative"),
        Metric(
            "balanced_accuracy",
            "balanced accuracy",
            "counts",
            "label",
            higher_is_better=True,
            balanced=True,
        ),
        Metric(
            "net_benefit",
            "net benefit",
            "counts",
            "label",
            higher_is_better=True,
            best="prevalence",
            false_positive_cost=_odds,
        ),
        Metric("log_loss", "log loss", "moments", "probability", _log_loss),
        Metric("brier", "Brier score", "moments", "probability", _brier, max_gain=1.0),
        Metric(
            "roc_auc",
            "AUC",
            "ranks",
            "score",
            higher_is_better=True,
            max_gain=1.0,
            caveat=(
                "AUC compares the order of scores within a group. It cannot see a "
                "model raise or lower a whole group's scores; the Brier score can."
            ),
        ),
        Metric(
            "squared_error", "mean squared error", "moments", "number", _squared_error
        ),
        Metric(
            "absolute_error",
            "mean absolute error",
            "moments",
            "number",
            _absolute_error,
        ),
    )
}


def custom_metric(name: str, loss: Callable[[Any, Any], Any] | None = None) -> Metric:
    """Describe a user's loss. A stored audit keeps its name alone."""
    return Metric(name, f"mean loss ({name})", "moments", "any", loss)


def get_metric(metric: Any) -> Metric:
    """Look up the value of `metric=`."""
    # A scikit-learn scorer is callable too, but on an estimator.
    if callable(metric) and not hasattr(metric, "set_score_request"):
        named = getattr(metric, "func", metric)  # see through functools.partial
        return custom_metric(getattr(named, "__name__", type(named).__name__), metric)
    if isinstance(metric, str) and metric in METRICS:
        return METRICS[metric]
    raise ValueError(
        f"metric must be one of {quote(METRICS, len(METRICS))}, or a function of "
        f"(y_true, y_pred) that returns a loss per row, but got {metric!r}."
    )
