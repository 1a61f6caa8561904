"""Write a tally as plain data, and read back only one that some rows could give."""

import math
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from sklearn_bop._data.bins import resolve_bins
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.values import Value, value_order
from sklearn_bop._tally.metrics import METRICS, custom_metric
from sklearn_bop._tally.sampled_sums import Design, Overlap, Sampling, monomials
from sklearn_bop._tally.scoring import ClassPair, Scoring
from sklearn_bop._tally.sums import SUMS, Changes, Counts, Means, Moments, Ranks, Sums
from sklearn_bop._tally.tally import Tally

_INTEGERS = {"n", "blind_errors", "wins", "losses", "positives", "class_counts"}
_INTEGERS |= {"clusters", "stratum_clusters"}
# Far above the rounding of any sum, in any engine.
_SLACK = 1e-6
# A row's probabilities may add up to a little more than 1.
_RANGE_SLACK = 1.03

S = TypeVar("S", bound=Sums)


def write_tally(tally: Tally) -> dict[str, Any]:
    """Return a tally as plain data."""
    per_group = {name: _write_sums(sums) for name, sums in tally.parts().items()}
    if tally.placebo_gains is not None:
        per_group["placebo_gains"] = finite(tally.placebo_gains.tolist())
    design: dict[str, Any] | None = None
    if tally.sampling is not None:
        design = dict(vars(tally.design))
        if overlap := tally.design.overlap:
            design["overlap"] = vars(overlap) | {"whole": _write_sums(overlap.whole)[0]}
    return {
        "metric": tally.metric.name,
        "custom_metric": tally.metric.custom,
        "attributes": list(tally.attributes),
        "group_bins": {name: list(edges) for name, edges in tally.bins.items()},
        "classes": list(map(write_value, tally.classes)),
        "pos_label": write_value(tally.pos_label),
        "threshold": tally.rule.threshold,
        "capacity": tally.rule.capacity,
        "cut_offs": tally.cut_offs and list(tally.cut_offs),
        "class_pair": tally.class_pair and list(map(write_value, tally.class_pair)),
        "multiclass": tally.multiclass,
        "risk_class": write_value(tally.risk_class),
        "class_weights": _write_class_weights(tally.class_weights),
        "design": design,
        "unpooled_overall": finite(tally.unpooled_overall),
        "groups": [
            {"group": list(map(write_value, key))}
            | {name: records[i] for name, records in per_group.items()}
            for i, key in enumerate(tally.groups)
        ],
    }


def _write_class_weights(weights: dict[Value, float] | None) -> list[Any] | None:
    if weights is None:
        return None
    return [[write_value(c), weights[c]] for c in sorted(weights, key=value_order)]


def _write_sums(sums: Sums) -> list[dict[str, Any]]:
    arrays = sums.arrays()
    rows = zip(*(values.tolist() for values in arrays.values()), strict=True)
    return [dict(zip(arrays, row, strict=True)) for row in rows]


def write_value(value: Value) -> Any:
    """Encode an attribute's value or a label. Strict JSON has no infinity."""
    if isinstance(value, float) and math.isinf(value):
        return {"float": str(value)}
    return value


def finite(result: Any) -> Any:
    """Write null for each number that is unknown or unbounded."""
    if isinstance(result, dict):
        return {name: finite(value) for name, value in result.items()}
    if isinstance(result, list | tuple):
        return list(map(finite, result))
    return None if isinstance(result, float) and not math.isfinite(result) else result


def read_tally(document: dict[str, Any], averaged: bool = False) -> Tally:
    """Rebuild a tally, and refuse sums that no rows could give.

    If it is `averaged` over repeated folds, it need not be the tally of any rows, and
    only its counts are checked.
    """
    name = typed(document, "metric", str)
    custom = typed(document, "custom_metric", bool)
    require(custom or name in METRICS, f"metric {name!r} is unknown to this release")
    metric = custom_metric(name) if custom else METRICS[name]
    attributes = texts(document, "attributes")
    require(0 < len(attributes) == len(set(attributes)), "attributes repeat or lack")
    records = typed(document, "groups", list)
    keys = [_values(record, "group") for record in records]
    require(0 < len(keys) == len(set(keys)), "groups is empty or repeats a group")
    require({len(key) for key in keys} == {len(attributes)}, "a group lacks a value")
    classes = _values(document, "classes")
    kind = SUMS[metric.kind]
    rule = DecisionRule(document["threshold"], document["capacity"])
    tally = Tally(
        metric,
        attributes,
        resolve_bins(typed(document, "group_bins", dict), attributes),
        keys,
        _read_sums(kind, [r["sums"] for r in records], class_counts=(len(classes),)),
        classes,
        _read_value(document["pos_label"]),
        rule=Scoring(metric, rule=rule).rule,
        multiclass=typed(document, "multiclass", bool),
        **_read_further_sums(document, kind),
        **_read_description(document, kind),
    )
    if averaged:
        require(_classes_add_up(tally), "the counts by class contradict the sums")
    else:
        require(not (contradiction := _find_contradiction(tally)), contradiction)
    return tally


def _read_further_sums(document: dict[str, Any], kind: type[Sums]) -> dict[str, Any]:
    """Return those fields of the tally that only some audits have."""
    records, strata = document["groups"], 1
    found: dict[str, Any] = {}
    if kind is Ranks:
        stored = typed(document, "unpooled_overall", list)
        blind, personalized = (math.nan if v is None else float(v) for v in stored)
        found["unpooled_overall"] = blind, personalized
    # Either sign of a part calls for all of it, so that none is lost in silence.
    if document["class_pair"] is not None or _any_has(records, "by_class"):
        found["class_pair"], strata = ClassPair(*_values(document, "class_pair")), 2
        found["by_class"] = _read_sums(Counts, [r["by_class"] for r in records], (2,))
    if document["capacity"] is not None or document["cut_offs"] is not None:
        cut_offs = tuple(map(float, typed(document, "cut_offs", list)))
        whole_pair = len(cut_offs) == 2 and all(0 <= each <= 1 for each in cut_offs)
        require(whole_pair, "cut_offs is not two probabilities")
        require(document["capacity"] and strata == 2, "cut_offs lacks its decisions")
        found["cut_offs"] = cut_offs
    if document["design"] is not None or _any_has(records, "sampling"):
        design = typed(document, "design", dict)
        shapes = {"clusters": (), "powers": (len(monomials(strata)),)}
        stored = [record["sampling"] for record in records]
        found["sampling"] = _read_sums(Sampling, stored, (strata,), **shapes)
        if (overlap := design["overlap"]) is not None:
            whole = _read_sums(Sampling, [overlap["whole"]], (strata,), **shapes)
            overlap = Overlap(whole, float(overlap["envelope"]))
        weighted, clustered = (
            typed(design, k, bool) for k in ("weighted", "clustered")
        )
        found["design"] = Design(weighted, clustered, overlap)
    if document.get("placebo") or _any_has(records, "placebo_gains"):
        gains = np.array([r["placebo_gains"] for r in records], dtype=np.float64)
        require(gains.ndim == 2 and gains.size, "placebo_gains is not a list")
        found["placebo_gains"] = gains
    return found


def _read_description(document: dict[str, Any], kind: type[Sums]) -> dict[str, Any]:
    """Return the fields of the tally that only describe, which older audits lack."""
    records = document["groups"]
    found: dict[str, Any] = {}
    shown = kind is Moments and any(r.get("blind_mean") is not None for r in records)
    if shown or document.get("risk_class") is not None or _any_has(records, "means"):
        found["means"] = _read_sums(Means, [r["means"] for r in records], products=(5,))
        found["risk_class"] = _read_value(document["risk_class"])
    weighed = document.get("class_weights") is not None
    if (weighed and kind is Counts) or _any_has(records, "changes"):
        found["changes"] = _read_sums(Changes, [r["changes"] for r in records])
    if weighed or "changes" in found:
        pairs = typed(document, "class_weights", list)
        found["class_weights"] = {_read_value(c): float(weight) for c, weight in pairs}
    return found


def _any_has(records: list[Any], name: str) -> bool:
    return any(name in record for record in records)


def _read_sums(
    kind: type[S],
    records: list[Any],
    shape: tuple[int, ...] = (),
    **other_shapes: tuple[int, ...],
) -> S:
    arrays: dict[str, Any] = {}
    for name in (field.name for field in fields(kind)):
        array = np.array([record[name] for record in records])
        numeric = array.shape[1:] == other_shapes.get(name, shape)
        numeric = numeric and array.dtype.kind in "if"
        require(numeric and np.isfinite(array).all(), f"{name} is not all numbers")
        if name in _INTEGERS:
            whole = (array >= 0) & (array < 2**53) & (array % 1 == 0)
            require(whole.all(), f"{name} is not all counts")
        arrays[name] = array.astype(np.int64 if name in _INTEGERS else np.float64)
    return kind(**arrays)


def require(holds: Any, otherwise: str) -> None:
    """Refuse stored data of which something does not hold."""
    if not holds:
        raise ValueError(otherwise)


def typed(record: dict[str, Any], name: str, kind: type) -> Any:
    """Return a stored field, which must be of this type."""
    require(isinstance(record[name], kind), f"{name} is not a {kind.__name__}")
    return record[name]


def texts(record: dict[str, Any], name: str) -> tuple[str, ...]:
    """Return a stored field, which must be a list of strings."""
    items = typed(record, name, list)
    require(all(isinstance(item, str) for item in items), f"{name} is not all text")
    return tuple(items)


def _values(record: dict[str, Any], name: str) -> tuple[Value, ...]:
    return tuple(map(_read_value, typed(record, name, list)))


def _read_value(value: Any) -> Value:
    if value in ({"float": "inf"}, {"float": "-inf"}):
        return float(value["float"])
    scalar = isinstance(value, str | int | float | None) and value == value
    require(scalar, f"{value!r} is not a value")
    return value  # type: ignore[no-any-return]


def _find_contradiction(tally: Tally) -> str:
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
        if not _classes_add_up(tally):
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


def _classes_add_up(tally: Tally) -> bool:
    metric, counts = tally.metric, tally.by_class
    if counts is None:
        return metric.kind != "counts" or metric.right_or_wrong
    total = counts.of_classes(metric.costs(tally.rule)).arrays()
    own = tally.sums.arrays()
    same = all(np.array_equal(total.get(name, ()), v) for name, v in own.items())
    return same and bool(counts.possible().all())


def _possible_description(tally: Tally) -> bool:
    sums, sampling = tally.sums, tally.sampling
    weight = sums.n if sampling is None else sampling.weight.sum(axis=1)
    checks = [] if tally.means is None else _check_means(tally, tally.means, weight)
    if (changes := tally.changes) is not None:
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
    if tally.class_weights is not None:
        weights = np.array(list(tally.class_weights.values()))
        checks += [weights >= 0, 0 < weights.sum() < np.inf]
        if changes is None:
            checks.append(tally.metric.prediction == "probability")
            checks.append(set(tally.class_weights) == set(tally.classes))
    return all(np.all(check) for check in checks)


def _check_means(tally: Tally, m: Means, weight: Any) -> list[Any]:
    risks = tally.metric.prediction == "probability" and len(tally.classes) <= 2
    means, (weights, *rest) = (
        np.array([m.observed, m.blind, m.personalized]),
        m.products.T,
    )
    crossed, squared = np.array(rest[:2]), np.array(rest[2:])
    # A difference of two means is rounded in proportion to the means themselves.
    rounding = _SLACK * weights * np.abs(means).sum(axis=0)
    checks = [
        risks or tally.metric.prediction == "number",
        risks == (tally.risk_class is not None),
        (m.n == tally.sums.n) & np.isclose(m.weight, weight, _SLACK, 0),
        (m.squares >= 0) & (squared >= 0),
        _at_most(weights, m.weight**2) & _at_most(m.weight**2, m.n * weights),
        _at_most(np.abs(crossed), np.sqrt(weights) * np.sqrt(squared) + rounding),
    ]
    if risks:
        checks.append((means >= 0) & _at_most(means, 1))
        variance = m.observed * (1 - m.observed)
        checks.append(np.abs(m.squares - m.weight * variance) <= _SLACK * m.weight)
    if tally.metric.name in ("brier", "squared_error", "absolute_error"):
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
    if tally.metric.kind == "ranks" or (s.n > rows).any() or not s.weight.any():
        return False
    if overlap := tally.design.overlap:
        whole = overlap.whole
        if not (
            np.allclose(whole.weight, s.weight.sum(axis=0), rtol=_SLACK, atol=0)
            and np.isfinite(overlap.envelope)
            and overlap.envelope >= 0
            and _possible_sampling(whole, tally.metric.kind == "counts")
        ):
            return False
    if tally.metric.kind == "moments" and not tally.metric.custom:
        # Each model's weighted loss lies within the metric's range.
        most = np.where(s.weight > 0, s.weight * tally.max_gain * _RANGE_SLACK, 0)
        for loss in s.blind, s.blind - s.gain:
            if not (_at_most(0, loss, np.abs(s.blind)) & _at_most(loss, most)).all():
                return False
    return _possible_sampling(s, tally.metric.kind == "counts")


def _possible_sampling(s: Sampling, decisions: bool) -> bool:
    checks = [
        (s.weight >= 0) & ((s.weight > 0) == (s.n > 0)),
        _at_most(s.weight_squares, s.weight**2),
        _at_most(s.weight**2, s.n * s.weight_squares),
        _at_most(s.gain**2, s.weight * s.gain_squares) & (s.gain_squares >= 0),
        s.stratum_clusters <= np.minimum(s.n, s.clusters[:, None]),
        s.clusters <= s.stratum_clusters.sum(axis=1),
    ]
    if decisions:
        wins, losses = (s.gain_squares + s.gain) / 2, (s.gain_squares - s.gain) / 2
        checks.append(_at_most(np.abs(s.gain), s.gain_squares))
        checks.append(_at_most(wins, s.blind, s.weight))
        checks.append(_at_most(s.blind + losses, s.weight))
    power = dict(zip(monomials(s.n.shape[1]), s.powers.T, strict=True))
    totals = np.stack([s.weight, s.gain], axis=2).reshape(len(s.n), -1)
    for term, values in power.items():
        # Cauchy and Schwarz bound each product by its factors' squares.
        limit = np.prod([power[i, i] for i in term], axis=0)
        checks.append(_at_most(np.abs(values), np.sqrt(limit)))
    for i, total in enumerate(totals.T):
        checks.append(_at_most(total**2, s.clusters * power[i, i]))
        if i % 2 == 0:
            checks.append(_at_most(s.weight_squares[:, i // 2], power[i, i]))
            checks.append(_at_most(power[i, i], total**2))
    return all(check.all() for check in checks)
