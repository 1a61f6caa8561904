"""Check the arguments of `audit_predictions`, and tally the rows that they give."""

from dataclasses import replace
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Floats
from sklearn_bop._data.bins import resolve_bins
from sklearn_bop._data.codes import is_text
from sklearn_bop._data.columns import (
    Column,
    as_column,
    check_aligned,
    check_same_length,
    is_lazy,
    named_column,
)
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.groups import (
    check_has_attributes,
    group_rows,
    read_columns,
    warn_of_odd_attributes,
)
from sklearn_bop._data.rows import Prediction, Rows
from sklearn_bop._data.sampling import read_sampling, sampling_columns
from sklearn_bop._data.selection import Inputs, Selection, select
from sklearn_bop._tally.censoring import Censored
from sklearn_bop._tally.cutoff import CutOff
from sklearn_bop._tally.lazy.frames import tally_frame
from sklearn_bop._tally.memory import tally_rows
from sklearn_bop._tally.metrics import get_metric
from sklearn_bop._tally.outcome import Outcome, needs_horizon, time_columns
from sklearn_bop._tally.scoring import Scoring
from sklearn_bop._tally.tally import Tally


def read_outcome(
    cutoff: str | None = None,
    horizon: float | None = None,
    censoring: str = "risk",
    pos_label: Any = None,
) -> Outcome:
    """Tell from the arguments what kind of outcome is predicted."""
    if horizon is not None and cutoff is not None:
        raise ValueError(
            f"{argument('cutoff')} is for a regression, and {argument('horizon')} for "
            f"risks. To decide on a risk, use {argument('threshold')}."
        )
    if horizon is not None:
        return Censored(horizon, censoring, pos_label)
    if censoring != "risk":
        raise ValueError(
            f"{argument('censoring')} is for censored times, and has no effect without "
            f"{argument('horizon')}. Pass that too, or leave it out."
        )
    return Outcome() if cutoff is None else CutOff.parse(cutoff)


def with_durations(inputs: Inputs, duration: Any, outcome: Outcome) -> Inputs:
    """Add the durations of censored times, which `y_true` may hold itself."""
    events, source = inputs.y_true, "duration"
    if (both := time_columns(events)) is not None:
        if duration is not None:
            raise ValueError("y_true holds the durations already. Leave duration out.")
        (events, duration), source = both, "y_true"
    if not isinstance(outcome, Censored):
        if duration is not None:
            raise needs_horizon(source)
        return inputs
    if duration is None:
        raise ValueError(
            f"{argument('horizon')} needs {argument('duration')}, each row's time to "
            "its event or to its last contact. If every row's outcome is known, leave "
            f"{argument('horizon')} out."
        )
    return replace(inputs, y_true=events, further={"duration": duration})


def read_scoring(
    metric: Any, labels: Any, pos_label: Any, rule: DecisionRule, outcome: Outcome
) -> Scoring:
    """Check the arguments that say how to judge, of which `metric` may be None."""
    chosen = get_metric(outcome.default_metric(rule) if metric is None else metric)
    if isinstance(outcome, Censored):
        pos_label = None  # It is the event's code, and the settled class is 1.
    return Scoring(chosen, labels, pos_label, rule, outcome)


def tally_predictions(
    inputs: Inputs, data: Any, group_bins: Any, scoring: Scoring
) -> Tally:
    """Check the inputs, which name columns if there is `data`, and sum per group."""
    scoring.check_sampling(inputs.sampled)
    if is_lazy(data):
        selection = select(data, inputs)
        bins = resolve_bins(group_bins, list(selection.attributes))
        tally = tally_frame(data, selection, bins, scoring)
    else:
        tally = tally_rows(read_rows(inputs, data, group_bins, scoring), scoring)
    warn_of_odd_attributes(tally.attributes, tally.bins, tally.groups)
    return tally


def _take(data: Any, selection: Selection) -> Inputs:
    """Replace names by the columns that they stand for."""
    names = selection.names
    take = partial(named_column, data, names)
    blind, personalized = (
        Prediction(argument, [take(i) for i in found], [names[i] for i in found])
        for argument, found in selection.models.items()
    )
    return Inputs(
        take(selection.truth),
        blind,
        personalized,
        {name: take(i) for name, i in selection.attributes.items()},
        None if selection.weights is None else take(selection.weights),
        {names[i]: take(i) for i in selection.clusters} or None,
        {name: take(i) for name, i in selection.further.items()},
    )


def read_rows(inputs: Inputs, data: Any, group_bins: Any, scoring: Scoring) -> Rows:
    """Check the inputs of an audit in memory, and find each row's group."""
    inputs = inputs if data is None else _take(data, select(data, inputs))
    given = {"y_true": inputs.y_true, **inputs.further}
    target = {name: as_column(values, name) for name, values in given.items()}
    models = [
        values if isinstance(values, Prediction) else Prediction.read(values, name)
        for name, values in inputs.models.items()
    ]
    attributes = read_columns(inputs.group_features, "group_features")
    check_has_attributes(len(attributes))
    bins = resolve_bins(group_bins, list(attributes))
    columns = target | {m.argument: m.columns[0] for m in models}
    columns |= {f"group_features[{name!r}]": c for name, c in attributes.items()}
    columns |= sampling_columns(inputs.sample_weight, inputs.clusters)
    check_same_length(columns)
    check_aligned(columns)
    truth = scoring.outcome.join_target(target)
    weights, clusters, caveats = read_sampling(
        inputs.sample_weight, inputs.clusters, len(truth)
    )
    labelled = scoring.metric.of_decisions and not scoring.rule.reads_probabilities
    distinct = None
    if labelled and scoring.outcome.plain and not bins and clusters is None:
        distinct = _count_repeats(truth, models, attributes, weights)
    if distinct is not None:
        return distinct
    groups = group_rows(attributes, bins)
    return Rows(truth, models[0], models[1], groups, weights, clusters, caveats=caveats)


def _count_repeats(
    truth: Column,
    models: list[Prediction],
    attributes: dict[str, Column],
    weights: Floats | None,
) -> Rows | None:
    """Return the distinct rows with their counts, or None if that would not pay.

    It pays in Polars, which hashes several columns of text together in the time that
    one takes to encode alone. Rows of labels and attributes repeat a great deal.
    """
    columns = [truth, *(model.single() for model in models), *attributes.values()]
    series = {
        f"c{i}": column
        for i, column in enumerate(columns)
        if isinstance(column, nw.Series)
        and column.implementation.is_polars()
        and (is_text(column) or column.dtype.is_numeric() or column.dtype == nw.Boolean)
    }
    if len(series) < len(columns) or not any(map(is_text, series.values())):
        return None
    sums, given = [nw.len()], dict(series)
    if weights is not None:
        given["w"] = nw.new_series("w", weights, backend=series["c0"].implementation)
        w = nw.col("w")
        # Each sum costs a tenth of the time, and most samples have no weight of 0.
        counted = nw.len() if weights.min() > 0 else (w > 0).sum()
        powers = counted, w.sum(), (w * w).sum(), (w * w * w).sum()
        sums += [power.alias(f"w{k}") for k, power in enumerate(powers)]
    table = nw.from_dict(given).lazy().group_by(*series).agg(sums).collect()
    found = (table.get_column(name) for name in table.columns)
    truth = next(found)
    blind, personalized = (replace(model, columns=[next(found)]) for model in models)
    groups = group_rows({name: next(found) for name in attributes}, {})
    repeats, *summed = (column.to_numpy() for column in found)
    weights = np.array(summed, dtype=np.float64) if summed else None
    return Rows(
        truth, blind, personalized, groups, weights, None, repeats.astype(np.int64)
    )
