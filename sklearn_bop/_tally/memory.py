"""Tally rows that are in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sklearn_bop._data import classes as classes_of
from sklearn_bop._data import numbers
from sklearn_bop._data.codes import Codes, factorize, to_numbers
from sklearn_bop._data.columns import (
    Column,
    as_column,
)
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.rows import Prediction, Rows
from sklearn_bop._data.values import Value, value_order
from sklearn_bop._tally.auc import rank_sums
from sklearn_bop._tally.metrics import Metric, Scoring
from sklearn_bop._tally.sums import Counts, Floats, Integers, Moments, Sums
from sklearn_bop._tally.tally import Tally


def tally_rows(rows: Rows, scoring: Scoring) -> Tally:
    """Sum the blind and the personalized model's results per group."""
    listed, metric = classes_of.read_labels(scoring.labels), scoring.metric
    reader = _Rows(rows.truth, rows.models, rows.groups, metric, listed, rows.repeats)
    return {
        "label": reader.of_labels,
        "probability": reader.of_probabilities,
        "score": reader.of_scores,
        "number": reader.of_numbers,
        "any": reader.of_anything,
    }[metric.prediction](scoring.pos_label)


def _finite(column: Column, argument: str) -> Floats:
    values = to_numbers(column, argument)
    numbers.check_finite(values.min(), values.max(), argument)
    return values


def _recode(codes: Codes, values: list[Value], classes: list[Value]) -> Codes:
    index = {value: i for i, value in enumerate(classes)}
    table = [index[value] for value in values]
    return codes if table == list(range(len(table))) else np.array(table)[codes]


def _plain(columns: list[Column], argument: str) -> NDArray[Any]:
    """Give a user's loss its own copy of the values, in NumPy's natural type."""
    arrays = []
    for column in columns:
        array = column.to_numpy() if isinstance(column, nw.Series) else column
        if array.dtype.kind == "O":
            if None in factorize(array, argument)[1]:
                raise classes_of.missing_values(argument)
            if len(set(map(type, array))) == 1 or str not in set(map(type, array)):
                array = np.array(array.tolist())
        elif array.dtype.kind == "f":
            numbers.check_finite(array.min(), array.max(), argument)
        arrays.append(array)
    return arrays[0].copy() if len(arrays) == 1 else np.column_stack(arrays)


@dataclass(frozen=True)
class _Rows:
    """The inputs, with one method for each thing that models can predict."""

    truth: Column
    models: Sequence[Prediction]
    groups: Groups
    metric: Metric
    labels: list[Value] | None
    repeats: Integers | None

    def of_labels(self, pos_label: Any) -> Tally:
        own, values = factorize(self.truth, "y_true")
        predicted = {m.argument: factorize(m.single(), m.argument) for m in self.models}
        seen = {argument: found for argument, (_, found) in predicted.items()}
        classes = classes_of.find_classes(values, seen, self.labels)
        truth = _recode(own, values, classes)
        wrong = [self._loss(truth, _recode(*p, classes)) for p in predicted.values()]
        codes, repeats, positive = self.groups.codes, self.repeats, None
        if self.metric.rows != "all":
            classes_of.check_binary(classes, self.metric.name)
            positive = classes_of.positive_class(classes, pos_label, self.metric.name)
            wanted = self.metric.rows == "positive"
            keep = np.array([(c == positive) == wanted for c in classes])[truth]
            codes, wrong = codes[keep], [flags[keep] for flags in wrong]
            repeats = None if repeats is None else repeats[keep]
        elif pos_label is not None:
            classes_of.check_pos_label(pos_label, classes)
        sums = Counts.of(codes, len(self.groups.keys), wrong[0], wrong[1], repeats)
        return self._tally(sums, pos_label=positive)

    def of_probabilities(self, pos_label: Any) -> Tally:
        truth, classes = self._classes()
        losses = []
        for model in self.models:
            columns = [_finite(column, model.argument) for column in model.columns]
            low, high = min(map(np.min, columns)), max(map(np.max, columns))
            numbers.check_probabilities(low, high, model.argument)
            if len(columns) == 1:
                classes_of.check_one_probability(classes, self.metric.name)
                positive = classes_of.positive_class(
                    classes, pos_label, self.metric.name
                )
                flag = np.array([float(c == positive) for c in classes])[truth]
                flags, columns = [1 - flag, flag], [1 - columns[0], columns[0]]
            else:
                columns = [columns[i] for i in self._order(model, classes, pos_label)]
                total = np.sum(columns, axis=0)
                numbers.check_row_sums(total.min(), total.max(), model.argument)
                flags = [truth == k for k in range(len(classes))]
            losses.append(self._loss(flags, columns))
        return self._moments(losses, truth, classes)

    def of_scores(self, pos_label: Any) -> Tally:
        truth, classes = self._classes()
        classes_of.check_binary(classes, self.metric.name)
        if pos_label is None and all(len(m.columns) > 1 for m in self.models):
            pos_label = classes[-1]
        positive = classes_of.positive_class(classes, pos_label, self.metric.name)
        scores = []
        for model in self.models:
            column = model.columns[0]
            if len(model.columns) > 1:
                order = self._order(model, classes, pos_label)
                column = model.columns[order[classes.index(positive)]]
            scores.append(_finite(column, model.argument))
        flag = np.array([c == positive for c in classes])[truth]
        codes = self.groups.codes
        whole = rank_sums(np.zeros_like(codes), 1, flag, *scores).scores(True)
        return self._tally(
            rank_sums(codes, len(self.groups.keys), flag, *scores),
            pos_label=positive,
            unpooled_overall=(float(whole[0][0]), float(whole[1][0])),
        )

    def of_numbers(self, pos_label: Any) -> Tally:
        classes_of.refuse_classes(self.metric.name, self.labels, pos_label)
        truth = _finite(self.truth, "y_true")
        predictions = [_finite(m.single(), m.argument) for m in self.models]
        with np.errstate(over="ignore"):
            return self._moments([self._loss(truth, p) for p in predictions], None, [])

    def of_anything(self, pos_label: Any) -> Tally:
        classes_of.refuse_pos_label(pos_label)
        losses = []
        for model in self.models:
            truth = _plain([self.truth], "y_true")
            loss = self._loss(truth, _plain(model.columns, model.argument))
            if np.shape(loss) != (len(truth),):
                raise ValueError(
                    f"metric={self.metric.name!r} must return one loss per row, shape "
                    f"({len(truth)},), but returned shape {np.shape(loss)}. Do not "
                    "average inside it; lower must mean better."
                )
            argument = f"The result of metric={self.metric.name!r}"
            losses.append(to_numbers(as_column(loss, argument), argument))
        if self.labels is None:
            return self._moments(losses, None, [])
        return self._moments(losses, *self._classes())

    def _loss(self, truth: Any, prediction: Any) -> Any:
        assert self.metric.loss is not None
        return self.metric.loss(truth, prediction)

    def _classes(self) -> tuple[Codes, list[Value]]:
        codes, values = factorize(self.truth, "y_true")
        classes = classes_of.find_classes(values, {}, self.labels)
        return _recode(codes, values, classes), classes

    def _order(
        self, model: Prediction, classes: list[Value], pos_label: Any
    ) -> list[int]:
        count = len(model.columns)
        order = classes_of.class_columns(classes, model.names, count, model.argument)
        if pos_label is not None:
            classes_of.check_pos_label(pos_label, classes)
        return order

    def _moments(
        self, losses: list[Floats], truth: Codes | None, classes: list[Value]
    ) -> Tally:
        for model, loss in zip(self.models, losses, strict=True):
            numbers.check_losses(
                loss.min(), loss.max(), self.metric.name, model.argument
            )
        codes, size, k = self.groups.codes, len(self.groups.keys), len(classes)
        ordered = sorted(classes, key=value_order)
        counts = np.zeros((size, k), dtype=np.int64)
        if truth is not None:
            cell = codes * k + _recode(truth, classes, ordered)
            counts += np.bincount(cell, minlength=size * k).reshape(size, k)
        sums = Moments.of(codes, size, losses[0], losses[1], counts)
        return self._tally(sums, classes=tuple(ordered))

    def _tally(self, sums: Sums, **details: Any) -> Tally:
        # A user's function may hold on to rows, and an audit must not.
        metric = replace(self.metric, loss=None) if self.metric.custom else self.metric
        groups = self.groups
        return Tally(
            metric, groups.attributes, groups.bins, groups.keys, sums, **details
        )
