"""Tally rows that are in memory.

The outcome settles the rows, and `losses.py` judges each. This file adds them up, and
the functions at its end take the further sums that weights and clusters need.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Flags, Floats, Integers, ratio
from sklearn_bop._data.clusters import ClusterParts
from sklearn_bop._data.codes import Codes, stable_order
from sklearn_bop._data.decisions import no_counted_rows
from sklearn_bop._data.rows import Rows
from sklearn_bop._data.values import value_order
from sklearn_bop._tally.auc import overall_auc, rank_sums
from sklearn_bop._tally.losses import Errors, Losses, Scores, judge_rows, recode
from sklearn_bop._tally.parts import (
    Averages,
    Changed,
    ClassWeights,
    OverallAuc,
    Sampled,
    Yeses,
)
from sklearn_bop._tally.sampled_sums import (
    Design,
    PowerSum,
    Sampling,
    Way,
    gather_clusters,
    products,
    table_width,
)
from sklearn_bop._tally.scoring import Scoring
from sklearn_bop._tally.sums import (
    BLIND_ERROR,
    GAIN,
    Changes,
    Counts,
    Means,
    Moments,
    YesSums,
    add_up,
    unit_products,
    yes_terms,
)
from sklearn_bop._tally.tails import Tails
from sklearn_bop._tally.tally import Tally

# The products of this many clusters fit in the processor's cache.
_BLOCK = 4096


def tally_rows(rows: Rows, scoring: Scoring) -> Tally:
    """Sum the blind and the personalized model's results per group."""
    scoring.check_sampling(rows.weights is not None or rows.clusters is not None)
    rows = scoring.outcome.settle(rows)
    return sum_rows(rows, scoring, judge_rows(rows, scoring))


def sum_rows(rows: Rows, scoring: Scoring, judged: Errors | Losses | Scores) -> Tally:
    """Sum settled rows that have been judged."""
    if isinstance(judged, Scores):
        return _sum_scores(rows, scoring, judged)
    if isinstance(judged, Errors):
        tally = _sum_errors(rows, scoring, judged)
    elif scoring.metric.spanned:
        tally = _sum_span(rows, scoring, judged)
    else:
        tally = _sum_losses(rows, scoring, judged)
    tally = tally.having(*scoring.outcome.further_parts(rows, scoring, judged))
    return tally if rows.clusters is None else replace(tally, caveats=rows.caveats)


def _sum_errors(rows: Rows, scoring: Scoring, errors: Errors) -> Tally:
    costs = scoring.costs(scoring.class_pair(errors.classes))
    blind, personalized = (errors.truth != choice for choice in errors.predictions)
    outcome = blind.view(np.uint8) + 2 * personalized.view(np.uint8)
    if errors.two_sided:
        outcome += len(GAIN) * errors.truth.view(np.uint8)
    cells = rows.groups.codes * (len(costs) * len(GAIN))
    cells += outcome
    shape = len(rows.groups.keys), len(costs), len(GAIN)
    counts = Counts.of(np.bincount(cells, rows.repeats, np.prod(shape)).reshape(shape))
    tally = Tally.of_decisions(
        scoring, rows.groups, errors.classes, counts, errors.cut_offs
    ).having(_weigh_decisions(rows, cells, costs))
    if rows.loss_factors is not None:
        # Every row gets its decisions, but the sums above count only known outcomes.
        yeses = [says_yes.astype(np.float64) for says_yes in errors.predictions]
        tally = tally.having(_yeses(rows, errors.truth.astype(np.float64), yeses))
    if errors.two_sided:
        return tally
    return tally.having(
        _changes(rows, errors.predictions[0] != errors.predictions[1]),
        _decided_classes(rows, errors),
    )


def _row_weights(rows: Rows) -> NDArray[Any] | None:
    """Return the weight that each row stands for, or None if all weigh 1."""
    if rows.repeats is None:
        return rows.weights
    return rows.repeats if rows.weights is None else rows.weights[1]


def _changes(rows: Rows, differ: Flags) -> Changed:
    n, weight = (
        np.bincount(
            rows.groups.codes[differ],
            None if each is None else each[differ],
            len(rows.groups.keys),
        )
        for each in (rows.repeats, _row_weights(rows))
    )
    return Changed(Changes(n.astype(np.int64), weight.astype(np.float64)))


def _decided_classes(rows: Rows, errors: Errors) -> ClassWeights:
    weights, size = _row_weights(rows), len(errors.classes)
    columns = errors.truth, *errors.predictions
    totals = [np.bincount(codes, weights, size) for codes in columns]
    return ClassWeights.of(errors.classes, totals)


def _expected_classes(rows: Rows, found: Losses) -> ClassWeights | None:
    if found.probabilities is None or found.codes is None:
        return None
    weights = rows.weights
    predicted = [
        [column.sum() if weights is None else weights @ column for column in columns]
        for columns in found.probabilities
    ]
    observed = np.bincount(found.codes, weights, len(found.classes))
    return ClassWeights.of(found.classes, [observed, *predicted])


def _sum_scores(rows: Rows, scoring: Scoring, scores: Scores) -> Tally:
    codes, size = rows.groups.codes, len(rows.groups.keys)
    sums = rank_sums(codes, size, scores.truth, *scores.predictions)
    overall = tuple(overall_auc(scores.truth, each) for each in scores.predictions)
    tally = Tally.of(scoring, rows.groups, sums, pos_label=scores.positive)
    return tally.having(OverallAuc(overall))


def _sum_losses(rows: Rows, scoring: Scoring, found: Losses) -> Tally:
    codes, size, k = rows.groups.codes, len(rows.groups.keys), len(found.classes)
    ordered = sorted(found.classes, key=value_order)
    counts = np.zeros((size, k), dtype=np.int64)
    if found.codes is not None:
        cell = codes * k + recode(found.codes, found.classes, ordered)
        counts += np.bincount(cell, minlength=size * k).reshape(size, k)
    sums = Moments.of(codes, size, found.losses[0], found.losses[1], counts)
    tally = Tally.of(scoring, rows.groups, sums, classes=tuple(ordered))
    with np.errstate(over="ignore", invalid="ignore"):
        tally = tally.having(_weigh_losses(rows, *found.losses))
        if scoring.metric.max_gain == np.inf:
            gain = found.losses[0] - found.losses[1]
            tails = Tails.of(rows, sums.n, gain, found.truth, found.predictions)
            tally = tally.having(tails)
        if found.truth is not None:
            means = _means(rows, sums.n, found.truth, found.predictions)
            return tally.having(Averages.if_finite(means, found.positive))
    return tally.having(_expected_classes(rows, found))


def _sum_span(rows: Rows, scoring: Scoring, found: Losses) -> Tally:
    assert found.truth is not None
    yeses = _yeses(rows, found.truth, found.predictions)
    counted = replace(found, truth=None)
    if scoring.metric.rows != "all":
        kept = found.truth == (scoring.metric.rows == "positive")
        weighed = kept if rows.loss_weights is None else rows.loss_weights[kept]
        if not weighed.any():
            raise no_counted_rows(scoring.metric.rows)
        rows = rows.counting(kept)
        counted = Losses([loss[kept] for loss in found.losses], [], None, None, [])
    tally = _sum_losses(rows, scoring, counted)
    return replace(tally, pos_label=found.positive).having(yeses)


def _yeses(rows: Rows, positive: Floats, yeses: list[Floats]) -> Yeses:
    codes, size = rows.groups.codes, len(rows.groups.keys)
    if rows.loss_factors is not None:
        positive = positive * rows.loss_factors
    terms: Iterable[Floats] = yes_terms(positive, *yeses)
    n = np.bincount(codes, minlength=size).astype(np.int64)
    weight = n.astype(np.float64)
    if rows.weights is not None:
        weight = add_up(codes, rows.weights, size)
        terms = (rows.weights * term for term in terms)
    return Yeses(YesSums(n, weight, *(add_up(codes, term, size) for term in terms)))


def _means(rows: Rows, n: Integers, truth: Floats, predictions: list[Floats]) -> Means:
    """Average the outcomes and both models' predictions in groups of `n` rows."""
    codes, size, weights = rows.groups.codes, len(n), rows.weights
    if rows.loss_weights is not None and rows.loss_factors is not None:
        # A group with no outcome that counts has nothing to compare its means with.
        measured = (add_up(codes, rows.loss_weights, size) > 0)[codes]
        weights = np.where(measured, 1.0 if weights is None else weights, 0.0)

    def weighed(values: Floats) -> Floats:
        return values if weights is None else weights * values

    weight = n.astype(np.float64) if weights is None else add_up(codes, weights, size)
    # Only the outcomes take the loss factors, since every row's predictions are known.
    factors = rows.loss_factors
    counted = truth if factors is None else factors * truth
    observed, *predicted = (
        ratio(add_up(codes, weighed(values), size), weight, 0)
        for values in (counted, *predictions)
    )
    deviations = np.square(truth - observed[codes])
    if factors is not None:
        deviations *= factors
    squares = add_up(codes, weighed(deviations), size)
    residuals = [weighed(prediction - counted) for prediction in predictions]
    if rows.clusters is not None:
        # The units of all the ways count, so that their variances add up.
        ways = rows.cluster_parts
        codes = np.concatenate([way.group for way in ways])

        def by_unit(values: Floats | None) -> Floats:
            sums = [np.bincount(way.of_rows, values, len(way.group)) for way in ways]
            return np.concatenate(sums).astype(np.float64, copy=False)

        weights, residuals = by_unit(weights), list(map(by_unit, residuals))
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


def _weigh_decisions(rows: Rows, cells: Codes, costs: Floats) -> Sampled | None:
    """Sum decisions by weight and by cluster.

    `cells` gives each row one code for its group, its stratum and its outcome.
    """
    if rows.loss_weights is None and rows.clusters is None:
        return None
    shape = len(rows.groups.keys), len(costs), len(GAIN)

    @cache
    def by_cell(k: int) -> NDArray[Any]:
        if rows.loss_weights is None and k:
            return by_cell(0)
        weights = rows.loss_weights
        if weights is not None:
            weights = _power(weights, k) if rows.repeats is None else weights[k]
        totals = np.bincount(cells, weights, np.prod(shape))
        return totals.reshape(shape).astype(np.float64)

    def by_part(parts: Codes, size: int) -> list[Floats]:
        width = len(costs) * len(GAIN)
        own = parts * width + (cells & (width - 1))
        totals = np.bincount(own, rows.loss_weights, size * width).reshape(
            size, -1, len(GAIN)
        )
        sums = totals @ np.column_stack([np.ones(len(GAIN)), GAIN])
        return list(np.ascontiguousarray(sums.reshape(size, -1).T))

    blind = by_cell(1) @ BLIND_ERROR
    return _gather(rows, lambda k, j: by_cell(k) @ GAIN**j, blind, by_part, costs)


def _weigh_losses(rows: Rows, blind: Floats, personalized: Floats) -> Sampled | None:
    """Sum a real-valued loss by weight and by cluster."""
    if rows.loss_weights is None and rows.clusters is None:
        return None
    gain, codes, size = blind - personalized, rows.groups.codes, len(rows.groups.keys)
    weights = np.ones(len(gain)) if rows.loss_weights is None else rows.loss_weights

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
) -> Sampled | None:
    """Complete the weighted sums with those over clusters, if there are clusters.

    `by_part` sums the rows that each cluster has in each group into their vector, which
    `sampled_sums` describes.
    """
    weighted = rows.weights is not None
    if rows.clusters is None:
        return Sampled(Sampling.of(total, blind, None), Design(weighted))
    ways = [
        _sum_way(parts, by_part(parts.of_rows, len(parts.group)), costs)
        for parts in rows.cluster_parts
    ]
    return Sampled(*gather_clusters(total, blind, weighted, rows.groups, ways))


def _sum_way(parts: ClusterParts, vector: list[Floats], costs: Floats) -> Way:
    """Sum over the clusters of one way, given the vector of each part."""
    cluster, groups = parts.cluster, parts.groups
    n_clusters, size = int(cluster.max()) + 1, len(groups.keys)
    whole = [add_up(cluster, entry, n_clusters) for entry in vector]
    gains = sum(cost * entry for cost, entry in zip(costs, vector[1::2], strict=True))
    sides = [add_up(cluster, np.maximum(s * gains, 0), n_clusters) for s in (1, -1)]

    def by_level() -> Floats:
        # A cluster that lies in one group is the same cluster in each of its levels.
        spanning, alone = parts.spanning, ~parts.spanning
        own = _table([entry[alone] for entry in vector], parts.group[alone], size)
        shared = [entry[spanning] for entry in vector]
        table = np.zeros((len(groups.levels), own.shape[1]))
        for codes, (joined, level) in zip(
            groups.level_codes, parts.within_levels, strict=True
        ):
            entries = [add_up(joined, entry, len(level)) for entry in shared]
            table += add_up(codes, own, len(table)) + _table(entries, level, len(table))
        return table

    return Way(
        groups=_table(vector, parts.group, size),
        whole=_table(whole, np.zeros(n_clusters, dtype=np.intp), 1),
        envelope=float((np.maximum(*sides) ** 2).sum()),
        levels=by_level,
    )


def _table(vector: list[Floats], groups: Codes, size: int) -> Floats:
    """Count each group's clusters, and sum the products of their vectors' entries."""
    totals = np.zeros((size, table_width(len(vector) // 2)))
    order = stable_order(groups, size)
    for start in range(0, len(order), _BLOCK):
        block = order[start : start + _BLOCK]
        own, entries = groups[block], [entry[block] for entry in vector]
        firsts = np.flatnonzero(np.diff(own, prepend=-1))
        present = [weight > 0 for weight in entries[::2]]
        terms = np.array([np.any(present, axis=0), *present, *products(entries)])
        totals[own[firsts]] += np.add.reduceat(terms, firsts, axis=1).T
    return totals
