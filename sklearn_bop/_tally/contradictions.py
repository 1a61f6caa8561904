"""Find what is impossible in a stored tally, which may have been damaged or edited."""

from typing import Any

import numpy as np

from sklearn_bop._tally.parts import Changed, ClassWeights, Yeses
from sklearn_bop._tally.sampled_sums import Sampling, monomials
from sklearn_bop._tally.sums import Counts, Means, Moments, Ranks
from sklearn_bop._tally.tally import Tally

# Far above the rounding of any sum, in any engine.
_SLACK = 1e-6
# A row's probabilities may add up to a little more than 1.
_RANGE_SLACK = 1.03


def find_contradiction(tally: Tally) -> str:
    """Describe the first part of a tally that is impossible, or return ""."""
    sums, metric = tally.sums, tally.metric
    with np.errstate(all="ignore"):
        if isinstance(sums, Counts):
            possible = sums.possible()
        elif isinstance(sums, Ranks):
            possible = _possible_ranks(sums, tally.overall())
        else:
            assert isinstance(sums, Moments)
            possible = _possible_moments(sums, tally)
        if not possible.all():
            return "a group's sums contradict each other"
        if not classes_add_up(tally):
            return "the counts by class contradict the sums"
        if tally.sampling is not None and not _possible_design(tally, tally.sampling):
            return "the sums of weights and clusters contradict each other"
        capacity = tally.rule.capacity
        if capacity and not _at_most(max(tally.yes_shares), capacity, 1e-6):
            return "the decisions contradict the capacity"
        if not _possible_description(tally):
            return "the means, changes or class weights contradict the sums"
    if tally.placebo_gains is not None:
        gains = tally.placebo_gains[~np.isnan(tally.scores[2])]
        if not (np.abs(gains) <= tally.max_gain * _RANGE_SLACK).all():
            return f"placebo_gains contradict the range of the {metric.title}"
    return ""


def _at_most(value: Any, limit: Any, scale: Any = 0) -> Any:
    return value <= limit + _SLACK * (np.abs(limit) + scale)


def _possible_moments(s: Moments, tally: Tally) -> Any:
    size = np.abs(s.blind) + np.abs(s.personalized) + np.sqrt(s.squares / (s.n + 1))
    # A user's own losses may be large, and cancel in the mean.
    scale = size + (1e-3 if tally.metric.custom else 0)
    possible = _at_most(np.abs(s.blind - s.personalized - s.gain), 0, scale)
    possible &= (s.squares >= 0) & ((s.n > 1) | _at_most(s.squares, 0, size**2))
    possible &= _at_most(np.abs(s.cubes), s.squares**1.5, s.n * size**3)
    possible &= (s.n > 0) | (size == 0)
    if s.class_counts.size:
        possible &= s.class_counts.sum(axis=1) == s.n
    if not tally.metric.custom:
        # No loss is negative, so a row's gain is at most the larger of its two losses.
        limit = np.minimum(tally.max_gain * _RANGE_SLACK, s.n * size)
        squares = s.squares + s.n * s.gain**2
        possible &= _at_most(squares, s.n * (s.blind + s.personalized) * limit)
        for mean in (s.blind, s.personalized):
            possible &= (mean >= 0) & (mean <= tally.max_gain * _RANGE_SLACK)
    return possible


def _possible_ranks(s: Ranks, overall: tuple[float, float]) -> Any:
    def outside(auc: Any) -> Any:
        return np.abs(np.subtract(auc, 0.5)) > 0.5

    # Each row's placement changes by at most 1.
    limit = sum(1 / np.maximum(k - 1, 1) for k in (s.positives, s.n - s.positives))
    possible = (s.positives <= s.n) & (s.variance >= 0) & _at_most(s.variance, limit)
    possible &= _at_most(np.abs(s.third_cumulant), s.variance**1.5, 1e-6)
    return possible & ~(
        outside([s.blind, s.personalized]).any(0) | outside(overall).any()
    )


def classes_add_up(tally: Tally) -> bool:
    """Tell whether the counts by class give the counts that the metric reads."""
    metric, counts = tally.metric, tally.by_class
    if counts is None:
        return not metric.of_decisions or metric.right_or_wrong
    total = counts.of_classes(metric.costs(tally.rule)).arrays()
    own = tally.sums.arrays()
    same = all(np.array_equal(total.get(name, ()), v) for name, v in own.items())
    return same and bool(counts.possible().all())


def _possible_description(tally: Tally) -> bool:
    sums, sampling = tally.sums, tally.sampling
    weight = sums.n if sampling is None else sampling.weight.sum(axis=1)
    checks = [] if tally.means is None else _check_means(tally, tally.means, weight)
    if (part := tally.part(Yeses)) is not None:
        s = part.yeses
        totals = np.array([s.positives, s.blind, s.personalized, s.changed])
        checks += [totals >= 0, _at_most(totals, s.weight), s.n >= sums.n]
        checks.append(_at_most(np.abs(s.personalized - s.blind), s.changed, s.weight))
        checks.append(_at_most(np.abs(s.found), s.positives, s.weight))
    changed, class_weights = tally.part(Changed), tally.part(ClassWeights)
    if changed is not None:
        changes = changed.changes
        if not isinstance(sums, Counts) or tally.by_class is not None:
            return False
        # The models differ wherever one alone is right, and only where one is wrong.
        checks.append(sums.wins + sums.losses <= changes.n)
        checks.append(changes.n <= sums.blind_errors + sums.losses)
        if sampling is None:
            checks.append(changes.weight == changes.n)
        else:
            checks.append(_at_most(sampling.gain_squares[:, 0], changes.weight))
            checks.append(_at_most(changes.weight, weight))
    if class_weights is not None:
        totals = class_weights.totals
        checks += [totals >= 0, np.isfinite(totals), totals.sum(axis=1) > 0]
        if changed is None:
            checks.append(tally.metric.of_probabilities)
            checks.append(set(class_weights.classes) == set(tally.classes))
    return all(np.all(check) for check in checks)


def _check_means(tally: Tally, m: Means, weight: Any) -> list[Any]:
    risks = tally.metric.of_probabilities and len(tally.classes) <= 2
    means, (weights, *rest) = (
        np.array([m.observed, m.blind, m.personalized]),
        m.products.T,
    )
    crossed, squared = np.array(rest[:2]), np.array(rest[2:])
    # A difference of two means is rounded in proportion to the means themselves.
    rounding = _SLACK * weights * np.abs(means).sum(axis=0)
    checks = [
        risks or tally.metric.of_numbers,
        risks == (tally.positive is not None),
        (m.n == tally.sums.n) & np.isclose(m.weight, weight, _SLACK, 0),
        (m.squares >= 0) & (squared >= 0),
        _at_most(weights, tally.design.ways * m.weight**2),
        _at_most(m.weight**2, m.n * weights),
        _at_most(np.abs(crossed), np.sqrt(weights) * np.sqrt(squared) + rounding),
    ]
    if risks:
        checks.append((means >= 0) & _at_most(means, 1))
        variance = m.observed * (1 - m.observed)
        checks.append(np.abs(m.squares - m.weight * variance) <= _SLACK * m.weight)
    # Under censoring, the mean predictions cover rows that the errors do not.
    bounded = tally.metric.name in ("brier", "squared_error", "absolute_error")
    if bounded and tally.follow_up is None:
        # A model's mean is off by no more than its typical error.
        errors = np.abs(np.nan_to_num(tally.scores[:2]))
        errors += _SLACK * errors.sum(axis=0)
        if tally.metric.name != "absolute_error":
            errors = np.sqrt(errors)
        limit = errors + (_RANGE_SLACK - 1 if risks else 0)
        bias = np.abs(means[1:] - m.observed)
        checks.append(_at_most(bias, limit, np.abs(means).sum(axis=0)))
    return checks


def _possible_design(tally: Tally, s: Sampling) -> bool:
    rows = (tally.by_class or tally.sums).n.reshape(s.n.shape)
    if tally.metric.of_ranks or (s.n > rows).any() or not s.weight.any():
        return False
    if overlap := tally.design.overlap:
        whole = overlap.whole
        if not (
            np.allclose(whole.weight, s.weight.sum(axis=0), rtol=_SLACK, atol=0)
            and np.isfinite(overlap.envelope)
            and overlap.envelope >= 0
            and _possible_sampling(whole, tally.metric.of_decisions)
            and (not overlap.levels or _possible_levels(tally))
        ):
            return False
    if isinstance(tally.sums, Moments) and not tally.metric.custom:
        # Each model's weighted loss lies within the metric's range.
        most = np.where(s.weight > 0, s.weight * tally.max_gain * _RANGE_SLACK, 0)
        for loss in s.blind, s.blind - s.gain:
            if not (_at_most(0, loss, np.abs(s.blind)) & _at_most(loss, most)).all():
                return False
    return _possible_sampling(s, tally.metric.of_decisions)


def _possible_levels(tally: Tally) -> bool:
    levels = (tally.by_attribute(i).sampling for i in range(len(tally.attributes)))
    return all(s and _possible_sampling(s, tally.metric.of_decisions) for s in levels)


def _possible_sampling(s: Sampling, decisions: bool) -> bool:
    checks = [
        (s.weight >= 0) & ((s.weight > 0) == (s.n > 0)),
        _at_most(s.weight_squares, s.weight**2),
        _at_most(s.weight**2, s.n * s.weight_squares),
        _at_most(s.gain**2, s.weight * s.gain_squares) & (s.gain_squares >= 0),
        s.stratum_clusters <= np.minimum(s.n, s.clusters[:, None]),
    ]
    ways = s.each_way()
    if len(ways) == 1:
        checks.append(s.clusters <= s.stratum_clusters.sum(axis=1))
    if decisions:
        wins, losses = (s.gain_squares + s.gain) / 2, (s.gain_squares - s.gain) / 2
        checks.append(_at_most(np.abs(s.gain), s.gain_squares))
        checks.append(_at_most(wins, s.blind, s.weight))
        checks.append(_at_most(s.blind + losses, s.weight))
    for way in ways:
        # Crossed clusters are counted only in the way that has the fewest.
        checks += _check_powers(way, s.clusters if len(ways) == 1 else s.n.sum(axis=1))
    return all(check.all() for check in checks)


def _check_powers(s: Sampling, most_clusters: Any) -> list[Any]:
    checks = []
    power = dict(zip(monomials(s.n.shape[1]), s.powers.T, strict=True))
    totals = np.stack([s.weight, s.gain], axis=2).reshape(len(s.n), -1)
    for term, values in power.items():
        # Cauchy and Schwarz bound each product by its factors' squares.
        limit = np.prod([power[i, i] for i in term], axis=0)
        checks.append(_at_most(np.abs(values), np.sqrt(limit)))
    for i, total in enumerate(totals.T):
        checks.append(_at_most(total**2, most_clusters * power[i, i]))
        if i % 2 == 0:
            checks.append(_at_most(s.weight_squares[:, i // 2], power[i, i]))
            checks.append(_at_most(power[i, i], total**2))
    return checks
