"""From the arguments of `audit_predictions` to a tally."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn_bop._tally.bins import resolve_bins
from sklearn_bop._tally.columns import (
    Column,
    as_column,
    check_distinct,
    column_names,
    find_column,
    frame_column,
)
from sklearn_bop._tally.groups import (
    attribute_name,
    check_has_attributes,
    group_rows,
    read_attributes,
    warn_of_odd_attributes,
)
from sklearn_bop._tally.metrics import get_metric
from sklearn_bop._tally.rows import Prediction, check_rows, tally_rows
from sklearn_bop._tally.tally import Tally


@dataclass(frozen=True)
class Selection:
    """The positions of the columns of `data` that an audit reads."""

    names: list[Any]
    truth: int
    models: dict[str, list[int]]
    attributes: dict[str, int]


def select(
    data: Any, y_true: Any, models: Mapping[str, Any], group_features: Any
) -> Selection:
    """Look up the column names that the arguments give."""
    names = list(data) if isinstance(data, Mapping) else column_names(data)
    if names is None:
        raise TypeError(
            f"data must be a data frame, but got a {type(data).__name__}. Leave data "
            "out to pass the values themselves."
        )

    def find_all(wanted: Any, argument: str) -> list[int]:
        several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
        listed = list(wanted) if several else [wanted]
        if len(listed) > 2 * len(names):
            raise TypeError(
                f"With data=, {argument} must give column names, but it has "
                f"{len(listed):,} entries. Pass names, or leave data out."
            )
        positions = [find_column(names, name, argument, "data") for name in listed]
        check_distinct(listed, argument)
        return positions

    truth = find_column(names, y_true, "y_true", "data")
    predicted = {argument: find_all(m, argument) for argument, m in models.items()}
    positions = find_all(group_features, "group_features")
    check_has_attributes(len(positions))
    attributes = [attribute_name(names[i], i) for i in positions]
    check_distinct(attributes, "group_features")
    return Selection(
        names, truth, predicted, dict(zip(attributes, positions, strict=True))
    )


def _take(
    data: Any, selection: Selection
) -> tuple[Column, list[Prediction], dict[str, Column]]:
    names = selection.names

    def take(i: int) -> Column:
        values = data[names[i]] if isinstance(data, Mapping) else frame_column(data, i)
        return as_column(values, f"data[{names[i]!r}]")

    models = [
        Prediction(argument, [take(i) for i in found], [names[i] for i in found])
        for argument, found in selection.models.items()
    ]
    attributes = {name: take(i) for name, i in selection.attributes.items()}
    return take(selection.truth), models, attributes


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
    if data is None:
        truth = as_column(y_true, "y_true")
        models = [Prediction.read(values, name) for name, values in given.items()]
        attributes = read_attributes(group_features)
    else:
        selection = select(data, y_true, given, group_features)
        truth, models, attributes = _take(data, selection)
    bins = resolve_bins(group_bins, list(attributes))
    check_rows(truth, models, attributes)
    groups = group_rows(attributes, bins)
    tally = tally_rows(truth, models, groups, definition, labels, pos_label)
    warn_of_odd_attributes(tally.attributes, bins, tally.groups)
    return tally
