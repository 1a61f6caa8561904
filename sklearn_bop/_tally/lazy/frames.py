"""Tally a lazy frame, with the checks and results of rows in memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._data import classes as classes_of
from sklearn_bop._data import numbers
from sklearn_bop._data.bins import Bins, binned_argument
from sklearn_bop._data.columns import Column, check_one_column, unwrapped
from sklearn_bop._data.groups import group_rows
from sklearn_bop._data.selection import Selection
from sklearn_bop._data.values import Value, value_order
from sklearn_bop._tally.lazy import moments
from sklearn_bop._tally.lazy.engines import Frame, PlannedFrame
from sklearn_bop._tally.lazy.expressions import band, total
from sklearn_bop._tally.lazy.partitions import PartitionedFrame
from sklearn_bop._tally.lazy.query import Answer, Query, source_changed
from sklearn_bop._tally.lazy.survey import read_numbers, survey_classes
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._tally.sums import Counts, Moments, Sums
from sklearn_bop._tally.tally import Tally


def tally_frame(
    data: Any,
    selection: Selection,
    bins: Bins,
    metric: Metric,
    labels: Any,
    pos_label: Any,
) -> Tally:
    """Sum the blind and the personalized model's results per group, in the engine."""
    _check_pushed_down(metric)
    keys = {name: f"key{i}" for i, name in enumerate(selection.attributes)}
    positions = {"y_true": selection.truth}
    positions |= {keys[name]: i for name, i in selection.attributes.items()}
    models: dict[str, dict[str, Any]] = {}
    for argument, found in selection.models.items():
        if metric.prediction != "probability" or not found:
            check_one_column(len(found), argument)
        names = [argument, *(f"{argument}{k}" for k in range(1, len(found)))]
        positions |= zip(names, found, strict=True)
        models[argument] = {name: selection.names[positions[name]] for name in names}
    native = unwrapped(data)
    in_dask = nw.dependencies.is_dask_dataframe(native)
    frame = (PartitionedFrame if in_dask else PlannedFrame).pick(native, positions)
    for name, edges in bins.items():
        number = read_numbers(frame, keys[name], binned_argument(name))
        frame = frame.with_columns({keys[name]: band(number, edges)})
    rows = _Rows(frame, models, keys, bins, metric, classes_of.read_labels(labels))
    return {
        "label": rows.of_labels,
        "probability": rows.of_probabilities,
        "number": rows.of_numbers,
    }[metric.prediction](pos_label)


def _check_pushed_down(metric: Metric) -> None:
    if metric.custom or metric.loss is None:
        reason = (
            "it is a Python function"
            if metric.custom
            else "it ranks rows against each other"
        )
        raise ValueError(
            f"metric={metric.name!r} cannot be pushed down to a lazy frame's engine, "
            f"because {reason}. Use another metric, or select the columns it needs and "
            "load them into memory yourself: .collect() in Polars, .df() in DuckDB, "
            ".compute() in Dask or .toPandas() in Spark."
        )


@dataclass(frozen=True)
class _Rows:
    """The frame, with one method for each thing that models can predict.

    `models` maps each argument to its columns in `frame`, and those to the user's
    names. `keys` maps each attribute to its column.
    """

    frame: Frame
    models: Mapping[str, Mapping[str, Any]]
    keys: Mapping[str, str]
    bins: Bins
    metric: Metric
    labels: list[Value] | None

    def of_labels(self, pos_label: Any) -> Tally:
        query, classes = self._classified(["y_true", *self.models])
        truth, positive = nw.col("y_true"), None
        counted = truth > 0
        if self.metric.rows != "all":
            classes_of.check_binary(classes, self.metric.name)
            positive = classes_of.positive_class(classes, pos_label, self.metric.name)
            counted = _is_class(positive, classes)
            counted = counted if self.metric.rows == "positive" else ~counted
        elif pos_label is not None:
            classes_of.check_pos_label(pos_label, classes)
        blind, personalized = (self._loss(truth, nw.col(m)) for m in self.models)
        answer = query.counting(
            n=counted,
            blind_errors=counted & blind,
            wins=counted & blind & ~personalized,
            losses=counted & ~blind & personalized,
        ).run()
        sums = Counts(*map(answer.counts, ("n", "blind_errors", "wins", "losses")))
        return self._tally(answer, sums, pos_label=positive)

    def of_probabilities(self, pos_label: Any) -> Tally:
        query, classes = self._classified(["y_true"])
        losses = []
        for argument, names in self.models.items():
            query = self._with_numbers(query, argument, list(names))
            columns = [nw.col(name) for name in names]
            if len(columns) == 1:
                classes_of.check_one_probability(classes, self.metric.name)
                positive = classes_of.positive_class(
                    classes, pos_label, self.metric.name
                )
                flag = _is_class(positive, classes).cast(nw.Float64)
                flags, columns = [1 - flag, flag], [1 - columns[0], columns[0]]
            else:
                given = list(names.values())
                order = classes_of.class_columns(classes, given, len(given), argument)
                if pos_label is not None:
                    classes_of.check_pos_label(pos_label, classes)
                columns = [columns[i] for i in order]
                query = query.ranging(**{f"{argument}_total": total(columns)})
                flags = [_is_class(c, classes).cast(nw.Float64) for c in classes]
            losses.append(self._loss(flags, columns))

        def check(answer: Answer) -> None:
            for argument, names in self.models.items():
                extremes = np.array([answer.extremes(name) for name in names])
                for low, high in extremes:
                    numbers.check_finite(low, high, argument)
                numbers.check_probabilities(extremes.min(), extremes.max(), argument)
                if len(names) > 1:
                    low, high = answer.extremes(f"{argument}_total")
                    numbers.check_row_sums(low, high, argument)

        return self._moments(query, losses, classes, check)

    def of_numbers(self, pos_label: Any) -> Tally:
        classes_of.refuse_classes(self.metric.name, self.labels, pos_label)
        arguments = ["y_true", *self.models]
        query = Query(self.frame, list(self.keys.values()))
        for argument in arguments:
            query = self._with_numbers(query, argument, [argument])

        def check(answer: Answer) -> None:
            for argument in arguments:
                numbers.check_finite(*answer.extremes(argument), argument)

        losses = [self._loss(nw.col("y_true"), nw.col(m)) for m in self.models]
        return self._moments(query, losses, [], check)

    def _loss(self, truth: Any, prediction: Any) -> nw.Expr:
        assert self.metric.loss is not None
        loss: nw.Expr = self.metric.loss(truth, prediction)
        return loss

    def _classified(self, arguments: Sequence[str]) -> tuple[Query, list[Value]]:
        """Start a query in which these columns hold 1 + the index of their class."""
        survey = survey_classes(self.frame, arguments, self.labels)
        query = Query(self.frame, list(self.keys.values()), n_rows=survey.n_rows)
        unknown = nw.any_horizontal(
            *(nw.col(name) == 0 for name in arguments), ignore_nulls=False
        )
        return query.with_columns(survey.codes).expecting_none(unknown), survey.classes

    def _with_numbers(self, query: Query, argument: str, names: list[str]) -> Query:
        floats = {name: read_numbers(self.frame, name, argument) for name in names}
        return query.with_columns(floats).ranging(**{n: nw.col(n) for n in names})

    def _moments(
        self,
        query: Query,
        losses: Sequence[nw.Expr],
        classes: list[Value],
        check: Callable[[Answer], None],
    ) -> Tally:
        ordered = sorted(classes, key=value_order)
        flags = {f"class{k}": _is_class(c, classes) for k, c in enumerate(ordered)}
        both = {name: nw.col(name) for name in ("blind", "personalized")}
        query = query.with_columns(dict(zip(both, losses, strict=True)))
        query = query.with_columns({"gain": both["blind"] - both["personalized"]})
        query = query.summing(**both).ranging(**both).counting(**flags)
        for with_powers in (moments.with_powers, moments.with_centred_powers):
            answer = with_powers(query).run()
            check(answer)
            for argument, name in zip(self.models, both, strict=True):
                numbers.check_losses(*answer.extremes(name), self.metric.name, argument)
            n = answer.counts("rows")
            if (central := moments.central_moments(answer)) is not None:
                break
            query = replace(query, n_rows=int(n.sum()))
        else:
            raise source_changed()
        counts = np.zeros((len(n), len(flags)), dtype=np.int64)
        for k, name in enumerate(flags):
            counts[:, k] = answer.counts(name)
        blind, personalized = (answer.floats(name) / n for name in both)
        sums = Moments(n, blind, personalized, *central, counts)
        return self._tally(answer, sums, classes=tuple(ordered))

    def _tally(self, answer: Answer, sums: Sums, **details: Any) -> Tally:
        columns: dict[str, Column] = {}
        for name, key in self.keys.items():
            columns[name] = answer.columns[key]
            if name in self.bins:
                examples = np.array([-np.inf, *self.bins[name], np.nan])
                columns[name] = examples[answer.counts(key)]
        # The engine may keep apart what is one group to us, such as null and NaN.
        groups = group_rows(columns, self.bins)
        pool = sums.pooled if len(groups.keys) < len(sums.n) else sums.placed
        sums = pool(groups.codes, len(groups.keys))
        return Tally(
            self.metric, groups.attributes, self.bins, groups.keys, sums, **details
        )


def _is_class(value: Value, classes: list[Value]) -> nw.Expr:
    """Flag the rows whose true class is `value`, which may be one that is absent."""
    return nw.col("y_true") == (classes.index(value) + 1 if value in classes else -1)
