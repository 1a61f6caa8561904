"""What the audits at several thresholds, or capacities, show together.

A claim that holds at every value is wrong only if it is wrong at the worst one, so it
needs no correction. A claim about some value has a chance to err at each, so it is
made at `alpha` over the number of values.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._data.decisions import Axis
from sklearn_bop._data.values import Key
from sklearn_bop._results.choice import Action
from sklearn_bop._results.groups import Verdict
from sklearn_bop._results.results import Results
from sklearn_bop._tally.curves import sizes


@dataclass(frozen=True, eq=False)
class CurveResults:
    """The results at each value, in rising order of the values.

    A table has a row for each value, and a column for each group of `first`.
    """

    axis: Axis
    points: tuple[Results, ...]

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

    @cached_property
    def corrected(self) -> "CurveResults":
        """The same curve at a level that allows for the number of values.

        Read only failures from it. A value without one keeps its level, which saves
        time, since a stricter test would not find one either.
        """
        level = self.first.alpha / len(self.points)
        failing = self.harmed.any(axis=1) | self.worse | self.refuted
        points = (
            point.asking(alpha=level) if fails else point
            for point, fails in zip(self.points, failing, strict=True)
        )
        return replace(self, points=tuple(points))

    @cached_property
    def refuted(self) -> Flags:
        """The values at which the verdict is "refuted"."""
        return np.array([point.groups.verdict == "refuted" for point in self.points])

    @cached_property
    def harmed(self) -> Flags:
        """A table of the groups that are seen to gain less than `epsilon`."""
        return np.asarray(self.table(lambda point: point.choice.harmed))

    @cached_property
    def better(self) -> Flags:
        """The values at which the personalized model is shown to be better overall."""
        return np.array([point.choice.better for point in self.points])

    @cached_property
    def worse(self) -> Flags:
        """The values at which the personalized model is shown to be worse overall."""
        return np.array([point.choice.worse for point in self.points])

    @cached_property
    def gaining_throughout(self) -> Flags:
        """The groups that are shown to gain at every value."""
        gaining = self.table(lambda point: point.choice.gaining)
        return np.asarray(gaining.all(axis=0))

    @property
    def verdict(self) -> Verdict:
        """Whether every group gains at every value."""
        if all(point.groups.verdict == "certified" for point in self.points):
            return "certified"
        return "refuted" if self.corrected.refuted.any() else "inconclusive"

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
        records = []
        for point in self.points:
            whole, impact = point.tally.whole, point.impact
            low, high = impact.gain_interval if impact else (np.nan, np.nan)
            records.append(
                {"gain": whole.scores[2][0], "gain_low": low, "gain_high": high}
                | {name: column[0] for name, column in whole.further_columns().items()}
                | {"bop": point.groups.bop}
                | dict(
                    zip(("bop_low", "bop_high"), point.groups.bop_interval, strict=True)
                )
            )
        return {
            self.axis: self.values.copy(),
            "action": np.array(self.actions, dtype=object),
            "verdict": np.array(
                [point.groups.verdict for point in self.points], dtype=object
            ),
            **{name: column.copy() for name, column in self.scores.items()},
            **{name: np.array([r[name] for r in records]) for name in records[0]},
            "refuted_corrected": self.corrected.refuted.copy(),
        }
