"""Tally rows that are in memory.

`tally_rows` picks a function by the kind of prediction that the metric reads. Each of
those checks the rows and takes the plain sums. The functions at the end of the file add
the sums that weights and clusters need.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Flags, Floats, Integers, ratio
from sklearn_bop._data import classes as classes_of
from sklearn_bop._data import numbers
from sklearn_bop._data.codes import Codes, factorize, stable_order, to_numbers
from sklearn_bop._data.columns import Column, as_column
from sklearn_bop._data.decisions import (
    cannot_rank,
    check_not_decisions,
    check_ranks_rows,
    holds_fractions,
)
from sklearn_bop._data.rows import Prediction, Rows
from sklearn_bop._data.values import Value, value_order
from sklearn_bop._tally.auc import overall_auc, rank_sums
from sklearn_bop._tally.sampled_sums import (
    ClusterSums,
    Design,
    PowerSum,
    Sampling,
    Weighed,
    monomials,
    products,
)
from sklearn_bop._tally.scoring import Scoring
from sklearn_bop._tally.sums import (
    BLIND_ERROR,
    GAIN,
    Changes,
    Counts,
    Means,
    Moments,
    add_up,
    unit_products,
)
from sklearn_bop._tally.tally import Tally

# The products of this many clusters fit in the processor's cache.
_BLOCK = 4096


def tally_rows(rows: Rows, scoring: Scoring) -> Tally:
    """Sum the blind and the personalized model's results per group."""
    scoring.check_sampling(rows.weights is not None or rows.clusters is not None)
    return {
        "label": _of_decisions,
        "probability": _of_probabilities,
        "score": _of_scores,
        "number": _of_numbers,
        "any": _of_anything,
    }[scoring.metric.prediction](rows, scoring)


def _of_decisions(rows: Rows, scoring: Scoring) -> Tally:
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
    described: dict[str, Any] = {}
    if pair is None:
        positive = None
        chosen = [_recode(*labels, classes) for labels in decided.values()]
        wrong = [truth != choice for choice in chosen]
        described["changes"] = _changes(rows, chosen[0] != chosen[1])
        described["class_weights"] = _class_weights(rows, truth, classes)
    else:
        positive = _is_class(truth, classes, pair.positive)
        says_yes, cut_offs = [], []
        for model in rows.models:
            if model.argument in decided:
                says_yes.append(_is_class(*decided[model.argument], pair.positive))
                continue
            risks = _risks(model, classes, pair.positive, scoring)
            cut_offs.append(scoring.rule.cut_off(risks, rows.weights))
            says_yes.append(scoring.rule.says_yes(risks, cut_offs[-1]))
        wrong = [positive != yes for yes in says_yes]
        if scoring.rule.capacity is not None:
            described["cut_offs"] = tuple(cut_offs)
    return tally_errors(rows, scoring, classes, positive, wrong, **described)


def tally_errors(
    rows: Rows,
    scoring: Scoring,
    classes: list[Value],
    positive: Flags | None,
    wrong: list[Flags],
    **described: Any,
) -> Tally:
    """Sum each model's wrong decisions, by true class if one class is `positive`."""
    costs = scoring.costs(scoring.class_pair(classes))
    outcome = wrong[0].view(np.uint8) + 2 * wrong[1].view(np.uint8)
    if positive is not None:
        outcome += len(GAIN) * positive.view(np.uint8)
    cells = rows.groups.codes * (len(costs) * len(GAIN))
    cells += outcome
    shape = len(rows.groups.keys), len(costs), len(GAIN)
    counts = Counts.of(np.bincount(cells, rows.repeats, np.prod(shape)).reshape(shape))
    described |= _weigh_decisions(rows, cells, costs)
    return Tally.of_decisions(scoring, rows.groups, classes, counts, **described)


def _row_weights(rows: Rows) -> NDArray[Any] | None:
    """Return the weight that each row stands for, or None if all weigh 1."""
    if rows.repeats is None:
        return rows.weights
    return rows.repeats if rows.weights is None else rows.weights[1]


def _changes(rows: Rows, differ: Flags) -> Changes:
    n, weight = (
        np.bincount(
            rows.groups.codes[differ],
            None if each is None else each[differ],
            len(rows.groups.keys),
        )
        for each in (rows.repeats, _row_weights(rows))
    )
    return Changes(n.astype(np.int64), weight.astype(np.float64))


def _class_weights(
    rows: Rows, truth: Codes, classes: list[Value]
) -> dict[Value, float]:
    weights = np.bincount(truth, _row_weights(rows), len(classes))
    return dict(zip(classes, map(float, weights), strict=True))


def read_risks(rows: Rows, scoring: Scoring) -> tuple[list[Value], Flags, list[Column]]:
    """Return the classes, the positive rows, and each model's column of risks."""
    truth, classes = _classes(rows, scoring)
    pair = scoring.class_pair(classes)
    assert pair is not None
    risks = [_risks(model, classes, pair.positive, scoring) for model in rows.models]
    return classes, _is_class(truth, classes, pair.positive), risks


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


def _of_probabilities(rows: Rows, scoring: Scoring) -> Tally:
    truth, classes = _classes(rows, scoring)
    is_true = partial(_is_class, truth, classes)
    columns = [_probabilities(model, classes, scoring) for model in rows.models]
    losses = [scoring.probability_loss(classes, is_true, each) for each in columns]
    tally = _moments(rows, scoring, losses, truth, classes)
    if len(classes) <= 2:
        positive, risks = scoring.risks(classes, columns)
        outcome = is_true(positive).astype(np.float64)
        means = _means(rows, tally.sums.n, outcome, risks)
        return replace(tally, means=means, risk_class=positive)
    if rows.weights is None:
        return tally
    return replace(tally, class_weights=_class_weights(rows, truth, classes))


def _of_scores(rows: Rows, scoring: Scoring) -> Tally:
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
    flag, codes = _is_class(truth, classes, positive), rows.groups.codes
    return Tally.of(
        scoring,
        rows.groups,
        rank_sums(codes, len(rows.groups.keys), flag, *scores),
        pos_label=positive,
        unpooled_overall=tuple(overall_auc(flag, score) for score in scores),
    )


def _of_numbers(rows: Rows, scoring: Scoring) -> Tally:
    classes_of.refuse_classes(scoring.metric.name, scoring.labels, scoring.pos_label)
    truth = _finite(rows.truth, "y_true")
    predictions = [_finite(m.single(), m.argument) for m in rows.models]
    with np.errstate(over="ignore", invalid="ignore"):
        losses = [scoring.loss(truth, prediction) for prediction in predictions]
        tally = _moments(rows, scoring, losses, None, [])
        means = _means(rows, tally.sums.n, truth, predictions)
    return replace(tally, means=means.if_finite())


def _of_anything(rows: Rows, scoring: Scoring) -> Tally:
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
        return _moments(rows, scoring, losses, None, [])
    return _moments(rows, scoring, losses, *_classes(rows, scoring))


def _moments(
    rows: Rows,
    scoring: Scoring,
    losses: list[Floats],
    truth: Codes | None,
    classes: list[Value],
) -> Tally:
    for model, loss in zip(rows.models, losses, strict=True):
        numbers.check_losses(
            loss.min(), loss.max(), scoring.metric.name, model.argument
        )
    codes, size, k = rows.groups.codes, len(rows.groups.keys), len(classes)
    ordered = sorted(classes, key=value_order)
    counts = np.zeros((size, k), dtype=np.int64)
    if truth is not None:
        cell = codes * k + _recode(truth, classes, ordered)
        counts += np.bincount(cell, minlength=size * k).reshape(size, k)
    sums = Moments.of(codes, size, losses[0], losses[1], counts)
    weighed = _weigh_losses(rows, *losses)
    return Tally.of(scoring, rows.groups, sums, classes=tuple(ordered), **weighed)


def _means(rows: Rows, n: Integers, truth: Floats, predictions: list[Floats]) -> Means:
    """Average the outcomes and both models' predictions in groups of `n` rows."""
    codes, size, weights = rows.groups.codes, len(n), rows.weights

    def weighed(values: Floats) -> Floats:
        return values if weights is None else weights * values

    weight = n.astype(np.float64) if weights is None else add_up(codes, weights, size)
    observed, *predicted = (
        ratio(add_up(codes, weighed(values), size), weight, 0)
        for values in (truth, *predictions)
    )
    squares = add_up(codes, weighed(np.square(truth - observed[codes])), size)
    residuals = [weighed(prediction - truth) for prediction in predictions]
    if rows.clusters is not None:
        parts, _, codes = rows.cluster_parts
        weights = np.bincount(parts, weights, len(codes)).astype(np.float64)
        residuals = [add_up(parts, each, len(codes)) for each in residuals]
    if weights is None:
        # Where every weight is 1, three of the five sums are known already.
        products = [weight, *(weight * (mean - observed) for mean in predicted)]
        products += [add_up(codes, each * each, size) for each in residuals]
    else:
        products = [add_up(codes, p, size) for p in unit_products(weights, residuals)]
    blind, personalized = predicted
    return Means(
        n, weight, observed, blind, personalized, squares, np.column_stack(products)
    )


def _classes(
    rows: Rows, scoring: Scoring, predicted: dict[str, list[Value]] | None = None
) -> tuple[Codes, list[Value]]:
    """Return the classes, and each row's true one as an index into them."""
    codes, values = factorize(rows.truth, "y_true")
    labels = classes_of.read_labels(scoring.labels)
    classes = classes_of.find_classes(values, predicted or {}, labels)
    return _recode(codes, values, classes), classes


def _recode(codes: Codes, values: list[Value], classes: list[Value]) -> Codes:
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


def _weigh_decisions(rows: Rows, cells: Codes, costs: Floats) -> Weighed:
    """Sum decisions by weight and by cluster.

    `cells` gives each row one code for its group, its stratum and its outcome.
    """
    if rows.weights is None and rows.clusters is None:
        return {}
    shape = len(rows.groups.keys), len(costs), len(GAIN)

    @cache
    def by_cell(k: int) -> NDArray[Any]:
        if rows.weights is None and k:
            return by_cell(0)
        weights = rows.weights
        if weights is not None:
            weights = _power(weights, k) if rows.repeats is None else weights[k]
        totals = np.bincount(cells, weights, np.prod(shape))
        return totals.reshape(shape).astype(np.float64)

    def by_part(parts: Codes, size: int) -> list[Floats]:
        width = len(costs) * len(GAIN)
        own = parts * width + (cells & (width - 1))
        totals = np.bincount(own, rows.weights, size * width).reshape(
            size, -1, len(GAIN)
        )
        sums = totals @ np.column_stack([np.ones(len(GAIN)), GAIN])
        return list(np.ascontiguousarray(sums.reshape(size, -1).T))

    blind = by_cell(1) @ BLIND_ERROR
    return _gather(rows, lambda k, j: by_cell(k) @ GAIN**j, blind, by_part, costs)


def _weigh_losses(rows: Rows, blind: Floats, personalized: Floats) -> Weighed:
    """Sum a real-valued loss by weight and by cluster."""
    if rows.weights is None and rows.clusters is None:
        return {}
    gain, codes, size = blind - personalized, rows.groups.codes, len(rows.groups.keys)
    weights = np.ones(len(gain)) if rows.weights is None else rows.weights

    @cache
    def total(k: int, j: int) -> Floats:
        terms = _power(weights, k) * _power(gain, j) if j else _power(weights, k)
        return add_up(codes, terms, size)[:, None]

    def by_part(parts: Codes, size: int) -> list[Floats]:
        return [add_up(parts, terms, size) for terms in (weights, weights * gain)]

    losses = add_up(codes, weights * blind, size)[:, None]
    return _gather(rows, total, losses, by_part, np.ones(1))


def _power(values: Floats, k: int) -> Floats:
    # NumPy's general power is many times slower than a product.
    if k == 0:
        return (values > 0).astype(np.float64)
    return values if k == 1 else values * _power(values, k - 1)


def _gather(
    rows: Rows,
    total: PowerSum,
    blind: Floats,
    by_part: Callable[[Codes, int], list[Floats]],
    costs: Floats,
) -> Weighed:
    """Complete the weighted sums with those over clusters, if there are clusters.

    `by_part` sums the rows that each cluster has in each group into their vector, which
    `sampled_sums` describes.
    """
    weighted = rows.weights is not None
    if rows.clusters is None:
        return {"sampling": Sampling.of(total, blind, None), "design": Design(weighted)}
    n_clusters = int(rows.clusters.max()) + 1
    parts, cluster, group = rows.cluster_parts
    vector = by_part(parts, len(cluster))
    sampling = Sampling.of(total, blind, _sum_clusters(vector, group, len(blind)))

    whole = [add_up(cluster, entry, n_clusters) for entry in vector]
    gains = sum(cost * entry for cost, entry in zip(costs, vector[1::2], strict=True))
    sides = [add_up(cluster, np.maximum(s * gains, 0), n_clusters) for s in (1, -1)]
    together = _sum_clusters(whole, np.zeros(n_clusters, dtype=np.intp), 1)
    envelope = float((np.maximum(*sides) ** 2).sum())
    design = Design.of(weighted, sampling, together, envelope)
    return {"sampling": sampling, "design": design, "caveats": rows.caveats}


def _sum_clusters(vector: list[Floats], groups: Codes, size: int) -> ClusterSums:
    """Count each group's clusters, and sum the products of their vectors' entries."""
    totals = np.zeros((size, 1 + len(vector) // 2 + len(monomials(len(vector) // 2))))
    order = stable_order(groups, size)
    for start in range(0, len(order), _BLOCK):
        block = order[start : start + _BLOCK]
        own, entries = groups[block], [entry[block] for entry in vector]
        firsts = np.flatnonzero(np.diff(own, prepend=-1))
        present = [weight > 0 for weight in entries[::2]]
        terms = np.array([np.any(present, axis=0), *present, *products(entries)])
        totals[own[firsts]] += np.add.reduceat(terms, firsts, axis=1).T
    counts = totals[:, : 1 + len(vector) // 2].astype(np.int64)
    return ClusterSums(counts[:, 0], counts[:, 1:], totals[:, counts.shape[1] :])
