"""Tally two models' risks at several thresholds, or capacities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_bop import _limits
from sklearn_bop._arguments import argument, as_list, check_chance
from sklearn_bop._arrays import Floats
from sklearn_bop._data.bins import Bins, band_names, resolve_bins
from sklearn_bop._data.codes import Codes, to_numbers
from sklearn_bop._data.columns import Column, is_lazy
from sklearn_bop._data.decisions import (
    AXES,
    NARROWEST_SPAN,
    Axis,
    DecisionRule,
    Span,
    count_reached,
    find_cut_offs,
    not_risks,
)
from sklearn_bop._data.groups import warn_of_odd_attributes
from sklearn_bop._data.rows import Rows
from sklearn_bop._data.selection import Inputs, Selection, select
from sklearn_bop._data.values import Key
from sklearn_bop._tally.inputs import read_rows, read_scoring
from sklearn_bop._tally.lazy.frames import column_holds_fractions, tally_frame
from sklearn_bop._tally.lazy.query import source_changed
from sklearn_bop._tally.losses import Errors, Risks, check_risks, over_span, read_risks
from sklearn_bop._tally.memory import sum_rows
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._tally.outcome import Outcome
from sklearn_bop._tally.parts import ByClass, Sampled
from sklearn_bop._tally.sampled_sums import Design, Sampling
from sklearn_bop._tally.scoring import Scoring
from sklearn_bop._tally.sums import BLIND_ERROR, GAIN, Counts
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import quote

_PLAIN = Outcome()
_DEFAULT_THRESHOLDS = [step / 20 for step in range(1, 20)]


@dataclass(frozen=True)
class Grid:
    """The decision rules of a curve, in rising order of the value that varies."""

    axis: Axis
    rules: tuple[DecisionRule, ...]

    @classmethod
    def read(
        cls,
        thresholds: Any = None,
        capacities: Any = None,
        *,
        threshold: Any = None,
        capacity: float | None = None,
    ) -> Self:
        """Check the arguments of `audit_curve`."""
        if thresholds is not None and capacities is not None:
            raise ValueError(
                f"A curve runs over {argument('thresholds')} or over "
                f"{argument('capacities')}, not both. To keep the other fixed, pass "
                f"one {argument('threshold')} or one {argument('capacity')}."
            )
        axis: Axis = "threshold" if capacities is None else "capacity"
        given = thresholds if capacities is None else capacities
        fixed: dict[str, Any] = {"threshold": threshold, "capacity": capacity}
        if fixed[axis] is not None:
            raise ValueError(
                f"This curve runs over {AXES[axis]}, so it cannot also have one "
                f"{argument(axis)}. List that value among {argument(AXES[axis])}."
            )
        if DecisionRule.of(threshold).span is not None:
            raise ValueError(
                f"A curve over {argument('capacities')} takes one "
                f"{argument('threshold')}, and not a span. Pass the one that you use."
            )
        values = _DEFAULT_THRESHOLDS if given is None else as_list(given)
        if len(values) > _limits.CURVE_VALUES:
            raise ValueError(
                f"{argument(AXES[axis])} has {len(values):,} values, and the limit is "
                f"{_limits.CURVE_VALUES:,}. Take larger steps."
            )
        if not all(isinstance(value, Real) for value in values):
            raise TypeError(
                f"{argument(AXES[axis])} must be a list of numbers, such as "
                f"[0.1, 0.2], but holds {quote(values)}."
            )
        remedy = "Each is a share: pass 0.2 for 20%, and leave out 0 and 1."
        values = sorted({check_chance(value, AXES[axis], remedy) for value in values})
        if not values:
            raise ValueError(
                f"{argument(AXES[axis])} is empty. Give the values at which anyone "
                "would act, such as 0.1, 0.15 and 0.2."
            )
        each: list[dict[str, Any]] = [fixed | {axis: value} for value in values]
        return cls(axis, tuple(DecisionRule(**settings) for settings in each))

    def rules_for(self, metric: Metric) -> list[DecisionRule]:
        """List the rules, and last the one for their span if the metric has a mean."""
        values = tuple(getattr(rule, self.axis) for rule in self.rules)
        if not metric.mean_over_rows or values[-1] - values[0] < NARROWEST_SPAN:
            return list(self.rules)
        if self.axis == "threshold":
            values = values[0], values[-1]
        return [*self.rules, self.rules[0].over(Span(self.axis, values))]

    def scorings(
        self, metric: Metric, labels: Any, pos_label: Any, outcome: Outcome = _PLAIN
    ) -> list[Scoring]:
        """Pair each rule with a metric, which must be one of decisions."""
        if not metric.of_decisions:
            raise ValueError(
                f"{argument('metric', metric.name)} does not judge decisions, so it is "
                f"the same at every {self.axis}. Use "
                f"{argument('metric', 'net_benefit')}, or make a single audit."
            )
        if metric.needs_threshold and self.rules[0].threshold is None:
            raise ValueError(
                f"Over {argument('capacities')}, {argument('metric', metric.name)} "
                f"needs one {argument('threshold')}: the risk below which you would "
                "not act even with places to spare. It sets the cost of a false "
                f"positive. Or use {argument('metric', 'false_negative_rate')}, which "
                "counts the cases that each model misses."
            )
        return [
            read_scoring(metric.name, labels, pos_label, rule, outcome)
            for rule in self.rules_for(metric)
        ]


def tally_predicted_curve(
    inputs: Inputs, data: Any, group_bins: Any, scorings: Sequence[Scoring]
) -> list[Tally]:
    """Do as `tally_predictions` does, for each of the scorings."""
    if is_lazy(data):
        selection = select(data, inputs)
        bins = resolve_bins(group_bins, list(selection.attributes))
        tallies = _tally_lazy_curve(data, selection, bins, scorings)
    else:
        tallies = tally_curve(
            read_rows(inputs, data, group_bins, scorings[0]), scorings
        )
    warn_of_odd_attributes(tallies[0].attributes, tallies[0].bins, tallies[0].groups)
    return tallies


def _check_size(n_values: int, n_groups: int) -> None:
    if n_values * n_groups > _limits.CURVE_CELLS:
        raise ValueError(
            f"This curve has {n_values:,} values for each of {n_groups:,} groups, and "
            f"the limit on their product is {_limits.CURVE_CELLS:,}. Ask for at most "
            f"{_limits.CURVE_CELLS // n_groups:,} values, or make fewer groups."
        )


def _apart(scorings: Sequence[Scoring]) -> tuple[list[Scoring], Scoring | None]:
    """Split the scorings into those at single values, and any for their span."""
    *points, last = scorings
    return ([*points, last], None) if last.rule.span is None else (points, last)


def tally_curve(rows: Rows, scorings: Sequence[Scoring]) -> list[Tally]:
    """Do as `tally_rows` does, for each of the scorings.

    The last may be for the span of the others. It gets no tally if no row counts.
    """
    points, span = _apart(scorings)
    _check_size(len(points), len(rows.groups.keys))
    check_risks(rows, points[0], "a curve")
    rows = points[0].outcome.settle(rows)
    risks = read_risks(rows, points[0])
    # The counting takes each rule to be stricter than the one before.
    loosening = (points[0].rule.capacity or 0) < (points[-1].rule.capacity or 0)
    order = -1 if loosening else 1
    tallies = _tally_points(rows, points[::order], risks)[::order]
    if span is not None and tallies[0].sums.n.any():
        tallies.append(sum_rows(rows, span, over_span(rows, span, risks)))
    return tallies


def _tally_points(rows: Rows, scorings: list[Scoring], risks: Risks) -> list[Tally]:
    rules = [scoring.rule for scoring in scorings]
    blind, blind_cuts = _decide(risks.columns[0], rules, rows.weights)
    personalized, own_cuts = _decide(risks.columns[1], rules, rows.weights)
    cut_offs: list[tuple[float, ...]] = [()] * len(rules)
    if blind_cuts:
        cut_offs = list(zip(blind_cuts, own_cuts, strict=True))
    tallies = []
    if rows.clusters is not None or not scorings[0].outcome.plain:
        # These sums are not running totals over the values, so each is taken afresh.
        for i, scoring in enumerate(scorings):
            says_yes = [blind > i, personalized > i]
            errors = Errors(risks.classes, risks.truth, says_yes, cut_offs[i])
            tallies.append(sum_rows(rows, scoring, errors))
        return tallies
    strata = 2 * rows.groups.codes + risks.truth
    ladder = _Ladder(len(rules), len(rows.groups.keys), strata, blind, personalized)
    counts = ladder.outcomes()
    for scoring, table, pair in zip(scorings, counts, cut_offs, strict=True):
        groups, classes = rows.groups, risks.classes
        tallies.append(
            Tally.of_decisions(scoring, groups, classes, Counts.of(table), pair)
        )
    if rows.weights is None:
        return tallies
    weighed = ladder.weigh(rows.weights, counts)
    return [tally.having(part) for tally, part in zip(tallies, weighed, strict=True)]


def _decide(
    risks: Column, rules: Sequence[DecisionRule], weights: Floats | None
) -> tuple[NDArray[Any], list[float]]:
    """Count the rules that say yes to each row, and find any capacities' cut-offs."""
    numbers = to_numbers(risks, "A probability")
    capacities = [rule.capacity for rule in rules if rule.capacity is not None]
    if not capacities:
        return count_reached([rule.lowest_yes(risks) for rule in rules], numbers), []
    cut_offs = find_cut_offs(numbers, capacities, weights).tolist()
    pairs = zip(rules, cut_offs, strict=True)
    edges = [rule.lowest_yes(risks, cut_off) for rule, cut_off in pairs]
    return count_reached(edges, numbers), cut_offs


class _Ladder:
    """Sums the decisions at every value at once, by running totals.

    `blind` and `personalized` count the values at which a model says yes to each row.
    Both say yes up to the lower count, and one alone from there to the higher.
    `strata` is each row's place in a table of groups by true classes.
    """

    def __init__(
        self,
        n_values: int,
        n_groups: int,
        strata: Codes,
        blind: NDArray[Any],
        personalized: NDArray[Any],
    ) -> None:
        self.shape = n_groups, 2, 2, n_values + 1
        starts = 2 * strata
        starts += blind > personalized
        starts *= n_values + 1
        self.lower = starts + np.minimum(blind, personalized)
        self.higher = starts + np.maximum(blind, personalized)

    def outcomes(self, weights: NDArray[Any] | None = None) -> NDArray[Any]:
        """Return totals by value, group, true class and the outcomes of `GAIN`."""
        lower, higher = (
            np.bincount(cells, weights, np.prod(self.shape)).reshape(self.shape)
            for cells in (self.lower, self.higher)
        )

        def beyond(totals: NDArray[Any]) -> NDArray[Any]:
            return totals[..., :0:-1].cumsum(axis=-1)[..., ::-1]

        alone = beyond(higher - lower)
        neither = higher.sum(axis=2).cumsum(axis=-1)[..., :-1]
        both = beyond(lower.sum(axis=2))
        outcomes = np.stack([neither, alone[:, :, 1], alone[:, :, 0], both], axis=-1)
        # A no is right on a negative row. On a positive one, the outcomes turn round.
        outcomes[:, 1] = outcomes[:, 1, :, ::-1].copy()
        return np.moveaxis(outcomes, 2, 0)

    def weigh(self, weights: Floats, counts: NDArray[Any]) -> list[Sampled]:
        """Return the sums by weight at each value, given the `outcomes` of the rows."""
        if not weights.all():
            counts = self.outcomes(weights > 0)
        squares = weights * weights
        powers = [counts]
        for each in (weights, squares, squares * weights):
            # A running total leaves its rounding behind, even where no row is left.
            powers.append(np.where(counts > 0, self.outcomes(each).clip(min=0), 0))

        def sampled(value: int) -> Sampled:
            def total(k: int, j: int) -> Floats:
                return np.asarray(powers[k][value] @ GAIN**j)

            blind = powers[1][value] @ BLIND_ERROR
            return Sampled(Sampling.of(total, blind, None), Design(weighted=True))

        return [sampled(value) for value in range(len(counts))]


def _tally_lazy_curve(
    data: Any, selection: Selection, bins: Bins, scorings: Sequence[Scoring]
) -> list[Tally]:
    points, span = _apart(scorings)
    for model, positions in selection.models.items():
        if len(positions) == 1 and not column_holds_fractions(data, positions[0]):
            raise not_risks(model, points[0].rule, "a curve")

    @cache
    def tally_alone(at: int) -> Tally:
        return tally_frame(data, selection, bins, scorings[at])

    # One audit shows how many groups there are. That of the span is needed anyway, but
    # an error rate may have no rows for it.
    first = tally_alone(len(scorings) - 1 if points[0].metric.rows == "all" else 0)
    _check_size(len(points), len(first.groups))
    sampled = selection.weights is not None or selection.clusters
    if not sampled and all(len(found) == 1 for found in selection.models.values()):
        tallies = _tally_bands(data, selection, bins, points)
    else:
        tallies = [tally_alone(at) for at in range(len(points))]
    if span is not None and first.sums.n.any():
        tallies.append(tally_alone(len(points)))
    if any(sizes(tally) != sizes(tallies[0]) for tally in tallies):
        raise source_changed()
    return tallies


def sizes(tally: Tally) -> dict[Key, int]:
    """Return each group's number of rows, which all the tallies of a curve share."""
    return dict(zip(tally.groups, tally.sums.n.tolist(), strict=True))


def _tally_bands(
    data: Any, selection: Selection, bins: Bins, scorings: Sequence[Scoring]
) -> list[Tally]:
    """Have the engine count once, in groups that are split by both models' risks."""
    thresholds = tuple(filter(None, (scoring.rule.threshold for scoring in scorings)))
    names = tuple(selection.attributes)
    # These names are longer than any attribute's, and so differ from them all.
    risks = {" ".join([model, *names]): at for model, (at,) in selection.models.items()}
    split = replace(selection, attributes=selection.attributes | risks)
    fine = tally_frame(
        data, split, bins | dict.fromkeys(risks, thresholds), scorings[0]
    )
    assert fine.by_class is not None
    assert fine.class_pair is not None

    keys: dict[Key, int] = {}
    groups = np.array([keys.setdefault(key[:-2], len(keys)) for key in fine.groups])
    bands = {name: i for i, name in enumerate(band_names(thresholds))}
    blind, personalized = (
        np.repeat([bands[key[model]] for key in fine.groups], 2) for model in (-2, -1)
    )
    strata, repeats = (2 * groups[:, None] + [0, 1]).ravel(), fine.by_class.n.ravel()
    ladder = _Ladder(len(scorings), len(keys), strata, blind, personalized)
    counts = [Counts.of(table) for table in ladder.outcomes(repeats)]
    coarse = replace(fine, attributes=names, bins=bins, groups=list(keys))
    return [
        replace(
            coarse,
            rule=scoring.rule,
            parts=(ByClass(by_class, fine.class_pair),),
            sums=by_class.of_classes(scoring.costs(fine.class_pair)),
        )
        for scoring, by_class in zip(scorings, counts, strict=True)
    ]
