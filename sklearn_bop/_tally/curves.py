"""Tally two models' risks at several thresholds, or capacities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arguments import argument, as_list, check_chance
from sklearn_bop._arrays import Floats, Integers
from sklearn_bop._data.bins import Bins, band_names, resolve_bins
from sklearn_bop._data.codes import Codes, to_numbers
from sklearn_bop._data.columns import Column, is_lazy
from sklearn_bop._data.decisions import (
    AXES,
    Axis,
    DecisionRule,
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
from sklearn_bop._tally.losses import Errors, check_risks, read_risks
from sklearn_bop._tally.memory import sum_rows
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._tally.outcome import Outcome
from sklearn_bop._tally.parts import ByClass
from sklearn_bop._tally.scoring import Scoring
from sklearn_bop._tally.sums import Counts
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import quote

_PLAIN = Outcome()
_DEFAULT_THRESHOLDS = [step / 20 for step in range(1, 20)]
# So many rows stay in the cache while they are compared with each value in turn.
_BLOCK = 1 << 15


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
        threshold: float | None = None,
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
        fixed = {"threshold": threshold, "capacity": capacity}
        if fixed[axis] is not None:
            raise ValueError(
                f"This curve runs over {AXES[axis]}, so it cannot also have one "
                f"{argument(axis)}. List that value among {argument(AXES[axis])}."
            )
        values = _DEFAULT_THRESHOLDS if given is None else as_list(given)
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
        return cls(axis, tuple(DecisionRule(**fixed | {axis: v}) for v in values))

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
            for rule in self.rules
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


def tally_curve(rows: Rows, scorings: Sequence[Scoring]) -> list[Tally]:
    """Do as `tally_rows` does, for each of the scorings."""
    check_risks(rows, scorings[0], "a curve")
    first, last = scorings[0].rule, scorings[-1].rule
    if (first.capacity or 0) < (last.capacity or 0):
        # The counting takes each rule to be stricter than the one before.
        return tally_curve(rows, scorings[::-1])[::-1]
    rows = scorings[0].outcome.settle(rows)
    found = read_risks(rows, scorings[0])
    classes, positive, risks = found.classes, found.truth, found.columns
    rules = [scoring.rule for scoring in scorings]
    reached, cut_offs = zip(
        *(_decide(r, rules, rows.weights) for r in risks), strict=True
    )
    pairs = [() if None in pair else pair for pair in zip(*cut_offs, strict=True)]
    if scorings[0].outcome.plain and rows.weights is None and rows.clusters is None:
        strata, shape = 2 * rows.groups.codes + positive, (len(rows.groups.keys), 2)
        counts = _count_at_each(len(scorings), shape, strata, *reached)
        return [
            Tally.of_decisions(scoring, rows.groups, classes, table, pair)
            for scoring, table, pair in zip(scorings, counts, pairs, strict=True)
        ]
    # Sums of floats depend on their order, so only summing afresh at each value gives
    # exactly the audit that is made at that value alone.
    tallies = []
    for i, (scoring, pair) in enumerate(zip(scorings, pairs, strict=True)):
        errors = Errors(classes, positive, [each > i for each in reached], pair)
        tallies.append(sum_rows(rows, scoring, errors))
    return tallies


def _decide(
    risks: Column, rules: Sequence[DecisionRule], weights: Floats | None
) -> tuple[NDArray[Any], list[float | None]]:
    """Count the rules that say yes to each row, and find each rule's cut-off."""
    numbers = to_numbers(risks, "A probability")
    cut_offs: list[float | None] = [None] * len(rules)
    if capacities := [rule.capacity for rule in rules if rule.capacity is not None]:
        cut_offs = find_cut_offs(numbers, capacities, weights).tolist()
    edges = [r.lowest_yes(risks, c) for r, c in zip(rules, cut_offs, strict=True)]
    reached = np.zeros(len(numbers), dtype=np.min_scalar_type(len(edges)))
    # For the usual number of values, this is several times as quick as a binary search.
    for start in range(0, len(numbers), _BLOCK):
        block, total = numbers[start : start + _BLOCK], reached[start : start + _BLOCK]
        for edge in edges:
            total += (block >= edge).view(np.uint8)
    return reached, cut_offs


def _count_at_each(
    n_values: int,
    shape: tuple[int, int],
    strata: Codes,
    blind: NDArray[Any],
    personalized: NDArray[Any],
    repeats: Integers | None = None,
) -> list[Counts]:
    """Count the decisions at each value, from how many values each model says yes at.

    `strata` is each row's place in a table of this `shape`: groups by true classes.
    """
    width = n_values + 1
    starts = strata * width

    def yeses(reached: NDArray[Any]) -> Integers:
        """Count the rows that reach at least 0 values, at least 1, and so on."""
        exactly = np.bincount(starts + reached, repeats, np.prod(shape) * width)
        table = exactly.astype(np.int64).reshape(*shape, width)
        return np.moveaxis(table[..., ::-1].cumsum(axis=-1)[..., ::-1], -1, 0)

    both = yeses(np.minimum(blind, personalized))
    only_blind, only_personalized = yeses(blind) - both, yeses(personalized) - both
    neither = both[0] - both - only_blind - only_personalized
    # A no is right on the negative rows. On the positive, all four outcomes turn round.
    outcomes = np.stack([neither, only_blind, only_personalized, both], axis=-1)
    outcomes[:, :, 1] = outcomes[:, :, 1, ::-1].copy()
    return [Counts.of(table) for table in outcomes[1:]]


def _tally_lazy_curve(
    data: Any, selection: Selection, bins: Bins, scorings: Sequence[Scoring]
) -> list[Tally]:
    for model, positions in selection.models.items():
        if len(positions) == 1 and not column_holds_fractions(data, positions[0]):
            raise not_risks(model, scorings[0].rule, "a curve")
    sampled = selection.weights is not None or selection.clusters
    single = all(len(found) == 1 for found in selection.models.values())
    if single and not sampled and scorings[0].rule.capacity is None:
        return _tally_bands(data, selection, bins, scorings)
    tallies = [tally_frame(data, selection, bins, scoring) for scoring in scorings]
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
    counts = _count_at_each(
        len(scorings), (len(keys), 2), strata, blind, personalized, repeats
    )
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
