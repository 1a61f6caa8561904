"""Judge decisions by their mean over a span of thresholds, or over several capacities.

A row then gets a share of a yes from each model: the part of the span in which it gets
one. Its mean cost is one real-valued loss, so a span is tested as the Brier score is.
The formulas take NumPy arrays and narwhals expressions alike.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._tally.metrics import METRICS, Metric


def metric_for(metric: Metric, rule: DecisionRule) -> Metric:
    """Return the metric as it is measured under a rule, which may have a span."""
    if metric.spanned:
        metric = METRICS[metric.name]
    if rule.span is None or not metric.of_decisions:
        return metric
    if metric.balanced:
        raise ValueError(
            f"{argument('metric', metric.name)} is not a mean over rows, so it has no "
            f"mean over a span. Use {argument('metric', 'net_benefit')}, or pass one "
            f"{argument('threshold')}."
        )
    worst = mean_loss(metric, rule, np.array([0.0, 1.0]), np.array([1.0, 0.0]))
    return replace(
        metric,
        title=f"mean {metric.title}",
        kind="moments",
        prediction="probability",
        max_gain=float(worst.max()),
        spanned=True,
    )


def share_of_yeses(rule: DecisionRule, risks: Any) -> Any:
    """Return the part of a span of thresholds that each risk reaches."""
    assert rule.span is not None
    low, high = rule.span.low, rule.span.high
    return (risks.clip(low, high) - low) / (high - low)


def mean_loss(metric: Metric, rule: DecisionRule, positive: Any, yeses: Any) -> Any:
    """Return each row's mean cost, from its class as 0 or 1 and its share of yeses."""
    assert rule.span is not None
    false_positive, false_negative = metric.costs(rule)
    if metric.needs_threshold and rule.span.axis == "threshold":
        # A false positive costs the threshold's odds. This is their integral from the
        # low end up to the risk, over the width of the span.
        width = rule.span.high - rule.span.low
        left = 1 - yeses * (width / (1 - rule.span.low))
        logarithm = left.log() if hasattr(left, "log") else np.log(left)
        alarms = logarithm * (-1 / width) - yeses
    else:
        alarms = yeses * false_positive
    return positive * (1 - yeses) * false_negative + (1 - positive) * alarms


def constant_loss(metric: Metric, rule: DecisionRule, prevalence: float) -> float:
    """Return the mean loss of the best risk that is the same for everyone."""
    assert rule.span is not None
    yeses = [0.0, 1.0]
    if rule.span.axis == "threshold":
        yeses.append(share_of_yeses(rule, np.float64(prevalence)))
    if metric.rows != "all":
        prevalence = float(metric.rows == "positive")
    no, *others = mean_loss(metric, rule, prevalence, np.array(yeses))
    # Under a capacity, the nearest thing to a yes for all is a lottery for the places.
    places = rule.capacity or 1.0
    return float(min(no, places * min(others) + (1 - places) * no))
