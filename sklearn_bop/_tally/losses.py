"""Check settled rows, and find each one's class and both models' losses on it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._data import classes as classes_of
from sklearn_bop._data import numbers
from sklearn_bop._data.codes import Codes, factorize, to_numbers
from sklearn_bop._data.columns import Column, as_column
from sklearn_bop._data.decisions import (
    DecisionRule,
    cannot_rank,
    check_not_decisions,
    check_ranks_rows,
    count_reached,
    find_cut_offs,
    holds_fractions,
    not_risks,
)
from sklearn_bop._data.rows import Prediction, Rows
from sklearn_bop._data.values import Value
from sklearn_bop._tally.scoring import Scoring
from sklearn_bop._tally.span import mean_loss, share_of_yeses

# The steps of a formula on this many rows stay in the processor's cache.
_BLOCK = 1 << 14


@dataclass(frozen=True)
class Errors:
    """Both models' decisions, and the truth.

    If one class is set against the rest, these flag that class. Otherwise they are
    positions in `classes`.
    """

    classes: list[Value]
    truth: NDArray[Any]
    predictions: list[NDArray[Any]]
    cut_offs: tuple[float, ...] = ()

    @property
    def two_sided(self) -> bool:
        """Whether one class is set against the rest."""
        return self.truth.dtype.kind == "b"


@dataclass(frozen=True)
class Losses:
    """Both models' real-valued losses.

    Attributes
    ----------
    classes, codes : list, and ndarray or None
        The classes, if there are any, and the position of each row's true one.
    truth, predictions : ndarray or None, and list of ndarray
        The outcome and both predictions as numbers, where they have a mean. For risks,
        they are about the class `positive`. Over a span, the predictions are each
        row's share of yeses.
    probabilities : list of list of ndarray, or None
        With more than two classes, each model's column for each of them.
    """

    losses: list[Floats]
    classes: list[Value]
    codes: Codes | None
    truth: Floats | None
    predictions: list[Floats]
    positive: Value = None
    probabilities: list[list[Floats]] | None = None


@dataclass(frozen=True)
class Scores:
    """Both models' scores for the class `positive`, and the rows of that class."""

    positive: Value
    truth: Flags
    predictions: list[Floats]


@dataclass(frozen=True)
class Risks:
    """Both models' probabilities of the class `positive`, whose rows `truth` flags."""

    classes: list[Value]
    codes: Codes
    positive: Value
    truth: Flags
    columns: list[Column]


def judge_rows(rows: Rows, scoring: Scoring) -> Errors | Losses | Scores:
    """Read the predictions as the metric needs, and compare them with the truth."""
    if scoring.metric.of_decisions:
        return _of_decisions(rows, scoring)
    if scoring.metric.of_ranks:
        return _of_scores(rows, scoring)
    if scoring.metric.spanned:
        check_risks(rows, scoring, "a span")
        return over_span(rows, scoring, read_risks(rows, scoring))
    if scoring.metric.of_probabilities:
        found = _of_probabilities(rows, scoring)
    elif scoring.metric.of_numbers:
        found = _of_numbers(rows, scoring)
    else:
        found = _of_anything(rows, scoring)
    for model, loss in zip(rows.models, found.losses, strict=True):
        name = scoring.metric.name
        numbers.check_losses(loss.min(), loss.max(), name, model.argument)
    return found


def _of_decisions(rows: Rows, scoring: Scoring) -> Errors:
    decided = {
        m.argument: factorize(m.single(), m.argument)
        for m in rows.models
        if not scoring.rule.reads_probabilities
        or (len(m.columns) == 1 and not holds_fractions(m.columns[0]))
    }
    if decided and scoring.rule.capacity is not None:
        raise cannot_rank(next(iter(decided)))
    seen = {name: values for name, (_, values) in decided.items()}
    truth, classes = _classes(rows, scoring, seen)
    pair = scoring.class_pair(classes)
    if pair is None:
        chosen = [recode(*labels, classes) for labels in decided.values()]
        return Errors(classes, truth, chosen)
    says_yes, cut_offs = [], []
    for model in rows.models:
        if model.argument in decided:
            says_yes.append(_is_class(*decided[model.argument], pair.positive))
            continue
        risks = _risks(model, classes, pair.positive, scoring)
        cut_off = scoring.rule.cut_off(risks, rows.weights)
        says_yes.append(scoring.rule.says_yes(risks, cut_off))
        if cut_off is not None:
            cut_offs.append(cut_off)
    positive = _is_class(truth, classes, pair.positive)
    return Errors(classes, positive, says_yes, tuple(cut_offs))


def check_risks(rows: Rows, scoring: Scoring, purpose: str) -> None:
    """Refuse decisions, which are the same at every threshold."""
    for model in rows.models:
        if len(model.columns) == 1 and not holds_fractions(model.columns[0]):
            raise not_risks(model.argument, scoring.rule, purpose)


def read_risks(rows: Rows, scoring: Scoring) -> Risks:
    """Check the classes and both models' probabilities."""
    codes, classes = _classes(rows, scoring)
    pair = scoring.class_pair(classes)
    assert pair is not None
    columns = [_risks(model, classes, pair.positive, scoring) for model in rows.models]
    truth = _is_class(codes, classes, pair.positive)
    return Risks(classes, codes, pair.positive, truth, columns)


def over_span(rows: Rows, scoring: Scoring, risks: Risks) -> Losses:
    """Average each row's cost over the span of the rule."""
    rule, truth = scoring.rule, risks.truth.astype(np.float64)
    yeses = [_yeses(column, rule, rows.weights) for column in risks.columns]
    losses = [np.empty(len(truth)) for _ in yeses]
    for start in range(0, len(truth), _BLOCK):
        block = slice(start, start + _BLOCK)
        for loss, each in zip(losses, yeses, strict=True):
            loss[block] = mean_loss(scoring.metric, rule, truth[block], each[block])
    return Losses(losses, risks.classes, risks.codes, truth, yeses, risks.positive)


def _yeses(column: Column, rule: DecisionRule, weights: Floats | None) -> Floats:
    """Return the share of the span in which a model says yes to each row."""
    assert rule.span is not None
    risks = to_numbers(column, "A probability")
    if rule.span.axis == "capacity":
        cut_offs = find_cut_offs(risks, rule.span.values, weights)
        edges = sorted(rule.lowest_yes(column, cut_off) for cut_off in cut_offs)
        return count_reached(edges, risks) / len(edges)
    yeses: Floats = share_of_yeses(rule, risks)
    if (cut_off := rule.cut_off(column, weights)) is not None:
        yeses[risks <= cut_off] = 0
    return yeses


def _risks(
    model: Prediction, classes: list[Value], positive: Value, scoring: Scoring
) -> Column:
    """Check a model's probabilities, and return those of the positive class."""
    probabilities = _probabilities(model, classes, scoring)
    position = 0
    if scoring.rule.capacity is not None:
        check_ranks_rows(probabilities, model.argument)
    if len(probabilities) > 1:
        position = _order(model, classes, scoring)[classes.index(positive)]
    elif positive != 1:
        found = np.unique(probabilities[0])[:3].tolist()
        check_not_decisions(found, classes, positive, model.argument)
    return model.columns[position]


def _of_probabilities(rows: Rows, scoring: Scoring) -> Losses:
    truth, classes = _classes(rows, scoring)
    is_true = partial(_is_class, truth, classes)
    columns = [_probabilities(model, classes, scoring) for model in rows.models]
    losses = [scoring.probability_loss(classes, is_true, each) for each in columns]
    if len(classes) > 2:
        return Losses(losses, classes, truth, None, [], probabilities=columns)
    positive, risks = scoring.risks(classes, columns)
    observed = is_true(positive).astype(np.float64)
    return Losses(losses, classes, truth, observed, risks, positive)


def _of_scores(rows: Rows, scoring: Scoring) -> Scores:
    truth, classes = _classes(rows, scoring)
    name, pos_label = scoring.metric.name, scoring.pos_label
    classes_of.check_binary(classes, name)
    if pos_label is None and all(len(m.columns) > 1 for m in rows.models):
        pos_label = classes[-1]
    positive = classes_of.positive_class(classes, pos_label, name)
    scores = []
    for model in rows.models:
        position = 0
        if len(model.columns) > 1:
            position = _order(model, classes, scoring)[classes.index(positive)]
        scores.append(_finite(model.columns[position], model.argument))
    return Scores(positive, _is_class(truth, classes, positive), scores)


def _of_numbers(rows: Rows, scoring: Scoring) -> Losses:
    classes_of.refuse_classes(scoring.metric.name, scoring.labels, scoring.pos_label)
    truth = _finite(rows.truth, "y_true")
    predictions = [_finite(m.single(), m.argument) for m in rows.models]
    with np.errstate(over="ignore", invalid="ignore"):
        losses = [scoring.loss(truth, prediction) for prediction in predictions]
    return Losses(losses, [], None, truth, predictions)


def _of_anything(rows: Rows, scoring: Scoring) -> Losses:
    classes_of.refuse_pos_label(scoring.pos_label)
    name, losses = scoring.metric.name, []
    for model in rows.models:
        truth = _own_copy([rows.truth], "y_true")
        loss = scoring.loss(truth, _own_copy(model.columns, model.argument))
        if np.shape(loss) != (len(truth),):
            raise ValueError(
                f"metric={name!r} must return one loss per row, shape ({len(truth)},), "
                f"but returned shape {np.shape(loss)}. Do not average inside it; lower "
                "must mean better."
            )
        source = f"The result of metric={name!r}"
        losses.append(to_numbers(as_column(loss, source), source))
    if scoring.labels is None:
        return Losses(losses, [], None, None, [])
    codes, classes = _classes(rows, scoring)
    return Losses(losses, classes, codes, None, [])


def _classes(
    rows: Rows, scoring: Scoring, predicted: dict[str, list[Value]] | None = None
) -> tuple[Codes, list[Value]]:
    """Return the classes, and each row's true one as an index into them."""
    codes, values = factorize(rows.truth, "y_true")
    labels = classes_of.read_labels(scoring.labels)
    classes = classes_of.find_classes(values, predicted or {}, labels)
    return recode(codes, values, classes), classes


def recode(codes: Codes, values: list[Value], classes: list[Value]) -> Codes:
    """Turn positions in `values` into positions in `classes`."""
    index = {value: i for i, value in enumerate(classes)}
    table = [index[value] for value in values]
    return codes if table == list(range(len(table))) else np.array(table)[codes]


def _is_class(codes: Codes, values: list[Value], wanted: Value) -> Flags:
    return np.asarray(codes == (values.index(wanted) if wanted in values else -1))


def _finite(column: Column, source: str) -> Floats:
    values = to_numbers(column, source)
    numbers.check_finite(values.min(), values.max(), source)
    return values


def _order(model: Prediction, classes: list[Value], scoring: Scoring) -> list[int]:
    """Return the position of each class's column."""
    width = len(model.columns)
    return scoring.class_columns(classes, model.names, width, model.argument)


def _probabilities(
    model: Prediction, classes: list[Value], scoring: Scoring
) -> list[Floats]:
    """Check a model's one column, or its column for each class, and order them."""
    columns = [_finite(column, model.argument) for column in model.columns]
    low, high = min(map(np.min, columns)), max(map(np.max, columns))
    numbers.check_probabilities(low, high, model.argument)
    if len(columns) > 1:
        columns = [columns[i] for i in _order(model, classes, scoring)]
        total = np.sum(columns, axis=0)
        numbers.check_row_sums(total.min(), total.max(), model.argument)
    return columns


def _own_copy(columns: list[Column], source: str) -> NDArray[Any]:
    """Give a user's loss its own copy of the values, in NumPy's natural type."""
    arrays = []
    for column in columns:
        array = column.to_numpy() if isinstance(column, nw.Series) else column
        if array.dtype.kind == "O":
            if None in factorize(array, source)[1]:
                raise classes_of.missing_values(source)
            if len(set(map(type, array))) == 1 or str not in set(map(type, array)):
                array = np.array(array.tolist())
        elif array.dtype.kind == "f":
            numbers.check_finite(array.min(), array.max(), source)
        arrays.append(array)
    return arrays[0].copy() if len(arrays) == 1 else np.column_stack(arrays)
