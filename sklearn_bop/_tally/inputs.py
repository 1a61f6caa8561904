"""From the arguments of `audit_predictions` to a tally."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn_bop._data.bins import Bins, resolve_bins
from sklearn_bop._data.columns import (
    Column,
    as_column,
    check_aligned,
    check_one_column,
    check_same_length,
    frame_column,
    is_lazy,
)
from sklearn_bop._data.groups import (
    group_rows,
    read_attributes,
    warn_of_odd_attributes,
)
from sklearn_bop._data.rows import Prediction, Rows
from sklearn_bop._data.selection import Selection, select
from sklearn_bop._tally.lazy.frames import tally_frame
from sklearn_bop._tally.memory import tally_rows
from sklearn_bop._tally.metrics import Metric, Scoring, get_metric
from sklearn_bop._tally.repeats import distinct_rows
from sklearn_bop._tally.tally import Tally


def _take(
    data: Any, selection: Selection
) -> tuple[Column, list[Prediction], dict[str, Column]]:
    names = selection.names

    def take(i: int) -> Column:
        values = data[names[i]] if isinstance(data, Mapping) else frame_column(data, i)
        return as_column(values, f"data[{names[i]!r}]")

    for argument, found in selection.models.items():
        if not found:
            check_one_column(0, argument)
    models = [
        Prediction(argument, [take(i) for i in found], [names[i] for i in found])
        for argument, found in selection.models.items()
    ]
    attributes = {name: take(i) for name, i in selection.attributes.items()}
    return take(selection.truth), models, attributes


def _in_memory(
    truth: Column,
    models: Sequence[Prediction],
    attributes: Mapping[str, Column],
    bins: Bins,
    metric: Metric,
    labels: Any,
    pos_label: Any,
) -> Tally:
    columns = {"y_true": truth} | {m.argument: m.columns[0] for m in models}
    columns |= {f"group_features[{name!r}]": c for name, c in attributes.items()}
    check_same_length(columns)
    check_aligned(columns)
    repeats = None
    if metric.prediction == "label" and not bins:
        truth, models, attributes, repeats = distinct_rows(truth, models, attributes)
    groups = group_rows(attributes, bins)
    rows = Rows(truth, models[0], models[1], groups, repeats)
    return tally_rows(rows, Scoring(metric, labels, pos_label))


def tally_predictions(
    y_true: Any,
    y_blind: Any,
    y_personalized: Any,
    *,
    group_features: Any,
    data: Any,
    group_bins: Any,
    metric: Any,
    labels: Any,
    pos_label: Any,
) -> Tally:
    """Check the inputs, and sum them per group."""
    definition = get_metric(metric)
    given = {"y_blind": y_blind, "y_personalized": y_personalized}
    if is_lazy(data):
        selection = select(data, y_true, given, group_features)
        bins = resolve_bins(group_bins, list(selection.attributes))
        tally = tally_frame(data, selection, bins, definition, labels, pos_label)
    else:
        if data is None:
            truth = as_column(y_true, "y_true")
            models = [Prediction.read(values, name) for name, values in given.items()]
            attributes = read_attributes(group_features)
        else:
            selection = select(data, y_true, given, group_features)
            truth, models, attributes = _take(data, selection)
        bins = resolve_bins(group_bins, list(attributes))
        tally = _in_memory(
            truth, models, attributes, bins, definition, labels, pos_label
        )
    warn_of_odd_attributes(tally.attributes, tally.bins, tally.groups)
    return tally
