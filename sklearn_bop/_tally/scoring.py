"""A metric, with the settings that say how to read predictions for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Floats
from sklearn_bop._data.classes import (
    check_binary,
    check_pos_label,
    class_columns,
    positive_class,
)
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.values import Value, value_order
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._tally.outcome import Outcome
from sklearn_bop._tally.span import metric_for
from sklearn_bop._text import quote


class ClassPair(NamedTuple):
    """The two sides of a decision. `negative` is None if it is not a single class."""

    negative: Value
    positive: Value

    @classmethod
    def of(cls, classes: list[Value], positive: Value) -> "ClassPair":
        """Set one class against the rest."""
        rest = [value for value in classes if value != positive]
        return cls(rest[0] if len(rest) == 1 else None, positive)


@dataclass(frozen=True)
class Scoring:
    """A metric, the classes, the decision rule and the outcome, checked together."""

    metric: Metric
    labels: Any = None
    pos_label: Any = None
    rule: DecisionRule = field(default_factory=DecisionRule)
    outcome: Outcome = field(default_factory=Outcome)

    def __post_init__(self) -> None:
        vars(self)["metric"] = metric_for(self.metric, self.rule)
        if self.labels is None:
            vars(self)["labels"] = self.outcome.classes
        self.outcome.check(self)
        metric = argument("metric", self.metric.name)
        if self.metric.needs_threshold and self.rule.threshold is None:
            raise ValueError(
                f"{metric} needs {argument('threshold')}, the risk from which you "
                "would act, also when the predictions are decisions already or there "
                "is a capacity. It sets the cost of a false positive."
            )
        if self.rule.reads_probabilities and not self.metric.judges_decisions:
            raise ValueError(
                f"{self.rule.argument} turns probabilities into decisions, but "
                f"{metric} does not judge decisions. Leave it out, or use "
                f"{argument('metric', 'net_benefit')}."
            )

    @property
    def needs_positive(self) -> bool:
        """Whether the result depends on which class is the positive one."""
        return self.metric.rows != "all" or self.rule.reads_probabilities

    def loss(self, truth: Any, prediction: Any) -> Any:
        """Return each row's loss, as an array or as an engine's expression."""
        assert self.metric.loss is not None
        return self.metric.loss(truth, prediction)

    def probability_loss(
        self, classes: list[Value], is_true: Callable[[Value], Any], columns: list[Any]
    ) -> Any:
        """Return the loss of a column for each class, or of the positive one alone."""
        if len(columns) > 1:
            return self.loss(list(map(is_true, classes)), columns)
        remedy = "With more, pass one column of probabilities per class."
        check_binary(classes, self.metric.name, remedy)
        truth = is_true(positive_class(classes, self.pos_label, self.metric.name))
        return self.loss([1 - truth, truth], [1 - columns[0], columns[0]])

    def risks(
        self, classes: list[Value], models: list[list[Any]]
    ) -> tuple[Value, list[Any]]:
        """Return the positive one of two classes, and each model's column for it."""
        if all(len(columns) > 1 for columns in models) and self.pos_label is None:
            positive = max(classes, key=value_order)
        else:
            positive = positive_class(classes, self.pos_label, self.metric.name)
        return positive, [
            columns[classes.index(positive) if len(columns) > 1 else 0]
            for columns in models
        ]

    def class_columns(
        self, classes: list[Value], names: list[Any] | None, count: int, source: str
    ) -> list[int]:
        """Return the position of each class's column of probabilities."""
        order = class_columns(classes, names, count, source)
        if self.pos_label is not None:
            check_pos_label(self.pos_label, classes)
        return order

    def costs(self, pair: ClassPair | None) -> Floats:
        """Return the cost of an error on each side of `pair`, or on any row."""
        return np.array(self.metric.costs(self.rule) if pair else [1.0])

    def class_pair(self, classes: list[Value]) -> ClassPair | None:
        """Split the classes in two, unless this is accuracy on more than two."""
        metric = self.metric
        if len(classes) > 2 and metric.rows == "all" and not metric.needs_threshold:
            if metric.balanced or self.rule.reads_probabilities:
                check_binary(classes, metric.name)
            if self.pos_label is not None:
                check_pos_label(self.pos_label, classes)
            return None
        if len(classes) > 2 and self.pos_label is None:
            raise ValueError(
                f"{argument('metric', metric.name)} needs two classes, but there are "
                f"{len(classes)}: {quote(classes)}. Pass {argument('pos_label')} to "
                "judge one of them against the rest."
            )
        positive = self.pos_label
        if positive is None and not self.needs_positive:
            # The choice only labels the error rates; 1 is the usual one.
            usual = classes in ([0], [-1])
            positive = None if usual else max(classes, key=value_order)
        return ClassPair.of(classes, positive_class(classes, positive, metric.name))

    def check_sampling(self, sampled: bool) -> None:
        """Refuse weights or clusters where no sound interval is known."""
        if sampled and self.metric.of_ranks:
            raise ValueError(
                f"{argument('metric', self.metric.name)} cannot take "
                f"{argument('sample_weight')} or {argument('clusters')}: AUC compares "
                "pairs of rows, and its interval here holds only if they are "
                "independent and weigh the same. Use "
                f"{argument('metric', 'brier')}, or a metric of decisions."
            )
