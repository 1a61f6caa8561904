"""What the audits at several thresholds, or capacities, show together.

A claim that holds at every value is wrong only if it is wrong at the worst one, so it
needs no correction. A claim about some value has a chance to err at each, so it is
made at `alpha` over the number of values.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._data.decisions import UNFILLED, Axis
from sklearn_bop._data.values import Key
from sklearn_bop._results.choice import Action, unfilled
from sklearn_bop._results.groups import GroupResults, Verdict
from sklearn_bop._results.levels import Level
from sklearn_bop._results.methods import Method, choose_method
from sklearn_bop._results.results import Results
from sklearn_bop._stats.multiplicity import holm
from sklearn_bop._tally.curves import sizes


@dataclass(frozen=True, eq=False)
class Harms:
    """Who gains less than `epsilon` at which values, allowing for their number.

    Attributes
    ----------
    groups : ndarray of bool
        A row for each value, and a column for each group.
    levels : dict
        The values of each level that is harmed at any.
    overall : ndarray of bool
        The values at which people lose on average.
    """

    groups: Flags
    levels: dict[Level, Flags]
    overall: Flags

    @property
    def where(self) -> Flags:
        """The values at which there is any harm."""
        flags = [self.groups.any(axis=1), self.overall, *self.levels.values()]
        return np.asarray(np.any(flags, axis=0))


@dataclass(frozen=True, eq=False)
class CurveChoice:
    """The one model to ship for a whole curve.

    Attributes
    ----------
    ground : {"basis", "harm", "varies"}
        The action is that of `basis`; or a harm at some value has changed it; or the
        curve has no span, and its values disagree.
    basis : Results
        The audit over the span, or else the one at a value that speaks for the curve.
    """

    action: Action
    ground: Literal["basis", "harm", "varies"]
    basis: Results


@dataclass(frozen=True, eq=False)
class CurveResults:
    """The results at each value, in rising order of the values.

    A table has a row for each value, and a column for each group of `first`. `span` is
    the audit of the mean over the values. There is none for a single value, for
    balanced accuracy, or in a curve that was stored before format 4.
    """

    axis: Axis
    points: tuple[Results, ...]
    span: Results | None = None

    @cached_property
    def values(self) -> Floats:
        """The thresholds or the capacities."""
        return np.array([getattr(point.tally.rule, self.axis) for point in self.points])

    @property
    def first(self) -> Results:
        """The results at the lowest value. All share their rows and their question."""
        return self.points[0]

    @property
    def capped(self) -> bool:
        """Whether there is a capacity, so that treating everyone is no option."""
        return self.first.tally.rule.capacity is not None

    @property
    def is_whole(self) -> bool:
        """Whether the points audit decisions on the same rows, at rising values."""
        if not self.points or self.values.dtype.kind != "f":
            return False

        def setting(point: Results) -> tuple[Any, ...]:
            tally = point.tally
            return sizes(tally), point.question, tally.metric, tally.class_pair

        alike = all(setting(point) == setting(self.first) for point in self.points)
        if (span := self.span) is not None:
            over = span.tally.rule.span
            ends = over and (over.axis, over.low, over.high)
            alike &= ends == (self.axis, self.values[0], self.values[-1])
            alike &= setting(span)[:2] == setting(self.first)[:2]
        return alike and bool((np.diff(self.values) > 0).all())

    @cached_property
    def _orders(self) -> list[list[int]]:
        """Find the groups of `first` at each value, where they are sorted otherwise."""
        orders = []
        for point in self.points:
            at: dict[Key, int] = {key: i for i, key in enumerate(point.tally.groups)}
            orders.append([at[key] for key in self.first.tally.groups])
        return orders

    def table(self, read: Callable[[Results], Any]) -> Any:
        """Stack what `read` gives for the groups at each value."""
        pairs = zip(self.points, self._orders, strict=True)
        return np.array([read(point)[order] for point, order in pairs])

    @cached_property
    def actions(self) -> list[Action]:
        """The recommended action at each value, taken alone."""
        return [point.choice.action for point in self.points]

    @property
    def level(self) -> float:
        """The level of a claim about some one of the values."""
        return self.first.alpha / len(self.points)

    @cached_property
    def refuted(self) -> Flags:
        """The values at which the verdict is "refuted", allowing for their number."""
        groups, n = (point.groups for point in self.points), len(self.points)
        return np.array([_falling_short(g, g.included, n).any() for g in groups])

    @cached_property
    def verdict(self) -> Verdict:
        """Whether every group gains at every value."""
        if all(point.groups.verdict == "certified" for point in self.points):
            return "certified"
        return "refuted" if self.refuted.any() else "inconclusive"

    @cached_property
    def harms(self) -> Harms:
        """The harm that is shown at some value."""
        n = len(self.points)
        levels: dict[Level, Flags] = {}
        if len(self.first.tally.attributes) > 1:
            for i, point in enumerate(self.points):
                for level in point.levels.where(lambda each: _harmed_level(each, n)):
                    levels.setdefault(level, np.zeros(n, dtype=bool))[i] = True
        groups = self.table(lambda point: _harmed_groups(point.groups, n))
        overall = np.array([_worse(point, self.level) for point in self.points])
        return Harms(groups, levels, overall)

    @property
    def harmed(self) -> tuple[Key, ...]:
        """The groups that are harmed at some value."""
        return self.first.groups.keys(np.asarray(self.harms.groups.any(axis=0)))

    @cached_property
    def choice(self) -> CurveChoice:
        """The span's advice, unless a harm is shown at some value."""
        basis = self._basis()
        action = basis.choice.action
        if self.span is None and len(set(self.actions)) > 1:
            return CurveChoice("undecided", "varies", basis)
        if basis is not self.span or not self.harms.where.any():
            return CurveChoice(action, "basis", basis)
        if action == "blind" or basis.choice.ground in ("void", "blind_spot"):
            return CurveChoice(action, "basis", basis)
        heeded = self._heeding_harm(basis)
        # The span's own advice stands if it has seen all who are harmed already.
        known = set(self.harmed) <= set(basis.groups.keys(basis.choice.harmed))
        known &= set(self.harms.levels) <= set(basis.choice.harmed_levels)
        return CurveChoice(
            heeded, "basis" if known and heeded == action else "harm", basis
        )

    def _basis(self) -> Results:
        middle = self.points[len(self.points) // 2]
        if self.span is None:
            return middle
        if self.capped and not self.first.provenance.blockers:
            # A mean of unlike comparisons is no better, and only the values show them.
            gaps = [np.ptp(unfilled(point.tally)) for point in self.points]
            if np.mean(gaps) > UNFILLED:
                return self.points[int(np.argmax(gaps))]
        return self.span

    def _heeding_harm(self, span: Results) -> Action:
        if span.choice.action == "either" or not span.choice.any_gain:
            return "blind"
        harmed = np.asarray(self.harms.groups.any(axis=0))
        if self.harms.overall.any() or harmed[self.first.groups.compared].all():
            # No choice of groups avoids the harm, so the answer rests on the value.
            return "undecided"
        return "undecided" if span.choice.action == "undecided" else "selective"

    @cached_property
    def scores(self) -> dict[str, Floats]:
        """The metric on all rows: for both models, and for yes to all and to none."""
        rows = []
        for point in self.points:
            strata = point.tally.whole.strata
            # Yes to all errs on the negative rows, and yes to none on the positive.
            blind, gain = strata.weight * [1, 0], strata.weight * [1, -1]
            everyone, nobody, _ = replace(strata, blind=blind, gain=gain).scores()
            rows.append([*point.tally.overall(), everyone[0], nobody[0]])
        names = "blind", "personalized", "treat_all", "treat_none"
        return dict(zip(names, np.transpose(rows), strict=True))

    @property
    def needless(self) -> Flags:
        """The values at which neither model beats giving everyone the same answer."""
        if self.first.metric.rows != "all":
            # One kind of error alone is always avoided by a constant answer.
            return np.zeros(len(self.points), dtype=bool)
        blind, personalized, everyone, nobody = self.scores.values()
        if self.capped:
            everyone = nobody
        return np.asarray(np.fmax(blind, personalized) <= np.fmax(everyone, nobody))

    def columns(self) -> dict[str, Any]:
        """Return the table of values, as columns that the caller may change."""
        groups = [point.groups for point in self.points]
        bop_low, bop_high = np.transpose([each.bop_interval for each in groups])
        return {
            self.axis: self.values.copy(),
            "action": np.array(self.actions, dtype=object),
            "verdict": np.array([each.verdict for each in groups], dtype=object),
            **{name: column.copy() for name, column in self.scores.items()},
            **overall_columns(self.points),
            "bop": np.array([each.bop for each in groups]),
            "bop_low": bop_low,
            "bop_high": bop_high,
            "refuted_corrected": self.refuted.copy(),
        }


def overall_columns(points: Sequence[Results]) -> dict[str, Floats]:
    """Return the gain on all rows at some values, its bounds, and who gets a yes."""
    records = []
    for point in points:
        whole, (low, high) = point.tally.whole, _gain_interval(point)
        record = {"gain": whole.scores[2][0], "gain_low": low, "gain_high": high}
        records.append(record | {k: v[0] for k, v in whole.further_columns().items()})
    return {name: np.array([each[name] for each in records]) for name in records[0]}


def _overall_method(point: Results) -> Method:
    sequential, widening = point.question.sequential, point.provenance.widening
    return choose_method(point.tally.whole, sequential, widening)


def _gain_interval(point: Results) -> tuple[float, float]:
    """Return `Impact.gain_interval`, if possible without the dearer bounds."""
    method = _overall_method(point)
    if method.obstacles[0] or not (
        point.metric.mean_over_rows and point.tally.shares.any()
    ):
        return point.impact.gain_interval if point.impact else (np.nan, np.nan)
    low, high = (method.bounds(point.alpha, lower)[0] for lower in (True, False))
    return float(low), float(high)


def _worse(point: Results, level: float) -> bool:
    if not (point.metric.mean_over_rows and point.overall_gain < 0):
        return False
    return bool(_overall_method(point).pvalues(0.0, above=False)[0] <= level)


def _falling_short(groups: GroupResults, among: Flags, n_values: int) -> Flags:
    flags = np.zeros(len(among), dtype=bool)
    if (groups.gain[among] < groups.epsilon).any():
        level = groups.alpha / n_values
        flags[among] = holm(groups.p_below[among], level, groups.method.n_tests)
    return flags


def _harmed_groups(groups: GroupResults, n_values: int) -> Flags:
    """Flag the groups that fall short, also those that `min_group_size` leaves out."""
    refuted = _falling_short(groups, groups.included, n_values)
    return refuted | _falling_short(groups, groups.compared, n_values)


def _harmed_level(levels: GroupResults, n_values: int) -> Flags:
    if levels.provenance.selective:
        # Groups that are served the blind model pull their level's gain towards 0.
        levels = levels.asking(epsilon=min(levels.epsilon, 0.0))
    return _falling_short(levels, levels.compared, n_values)
