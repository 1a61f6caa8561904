"""A plan, and how it prints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arguments import argument
from sklearn_bop._results.groups import PRIVATE
from sklearn_bop._results.labels import spell_apart
from sklearn_bop._results.outlook import OUT_OF_REACH
from sklearn_bop._results.units import UNKNOWN
from sklearn_bop._text import WIDTH, align, bullets, count, fill

_LINES = 20


def describe_gain(gain: float, in_points: bool) -> str:
    """Write a gain in decisions as points, and one in a loss as it is."""
    if not in_points:
        return f"{gain:g}"
    return "1 point" if gain == 0.01 else f"{100 * gain:g} points"


@dataclass(frozen=True, eq=False, repr=False)
class SamplePlan:
    """The rows that each group needs, as returned by :func:`plan_sample_size`.

    Print it for a table. Groups are in the order of the audit's `by_group`.

    Attributes
    ----------
    group : sequence
        The groups of the audit, as tuples, less those that it excludes. Without an
        audit, `range(n_groups)`.
    n : ndarray of int
        The rows that each group has in the audit; 0 without one.
    disagreement : ndarray of float or None
        The share of each group's rows on which the plan expects exactly one of the
        two models to be right. None for a real-valued loss.
    n_required : ndarray of int
        The fresh rows that each group needs. They are audited alone, unless both the
        plan and its audit are sequential: then they are added to the `n` rows.
    gain, epsilon, alpha, power : float
        The settings of the plan.
    caveats : tuple of str
        Sentences on what the plan assumes and leaves out.
    sequential : bool
        Whether the plan is for a sequential audit.
    n_expected : ndarray of int or None
        In a sequential plan, the fresh rows after which the audit stops on average.
    spread : ndarray of float or None
        For a real-valued loss, the standard deviation of a row's gain that is expected.
    design_effect : ndarray of float or None
        With weights or clusters, the rows that are worth one independent row.
    n_arrivals : int or None
        About how many rows must arrive, in the mix of the audited ones, before every
        group has its `n_required`. It counts excluded groups, and rows that the metric
        skips. If a group had no rows, it is a least number. None without an audit.

    Examples
    --------
    >>> from sklearn_bop import plan_sample_size
    >>> plan = plan_sample_size(gain=0.02, n_groups=10, disagreement=0.1)
    >>> int(plan.n_required.sum())
    34110
    """

    group: Sequence[Any]
    n: NDArray[np.int64]
    disagreement: NDArray[np.float64] | None
    n_required: NDArray[np.int64]
    gain: float
    epsilon: float
    alpha: float
    power: float
    caveats: tuple[str, ...]
    # Older pickles lack these fields, so each needs a default.
    sequential: bool = False
    n_expected: NDArray[np.int64] | None = None
    spread: NDArray[np.float64] | None = None
    design_effect: NDArray[np.float64] | None = None
    n_arrivals: int | None = None
    # The group that fills last, and all the rows of the audit.
    _slowest: int = 0
    _audited: int = 0
    _labels: tuple[str, ...] = ()
    _approximate: bool = False

    def __repr__(self) -> str:
        sentences = self._opening(), self._arrivals(), self._reach()
        opening = fill(" ".join(filter(None, sentences)))
        return f"{opening}\n\n{self._table()}\n\n{bullets(self.caveats)}"

    def _arrivals(self) -> str:
        """Say how many people it takes, since nobody can order rows by group."""
        if not self.n_arrivals or self.n_arrivals <= self._total(self.n_required):
            return ""
        held = self.n[self._slowest]
        return (
            f"If people come in the same mix as before, {'about' if held else 'over'} "
            f"{self.n_arrivals:,} must arrive to supply those rows. The group that "
            f"fills last ({self._label(self._slowest)}) had {held:,} in an audit of "
            f"{self._audited:,}."
        )

    def _reach(self) -> str:
        """Offer other ways if the plan needs far more rows than the audit had."""
        held = self._audited or self._total(self.n)
        needed = self.n_arrivals or self._total(self.n_required)
        if not held or needed <= OUT_OF_REACH * held:
            return ""
        return (
            f"The plan takes {needed // held:,} times the rows that were audited. If "
            "that is out of reach, go by the audit's recommendation, which needs no "
            f"result for every group, or audit all your rows with {argument('cv', 5)}, "
            "use fewer groups, or judge by another metric."
        )

    def _opening(self) -> str:
        groups = count(len(self.group), "group")
        if not (needed := self._total(self.n_required)):
            return f"No more rows are needed: the audit of {groups} is certified."
        rows = f"{count(needed, 'fresh row')} over {groups}"
        gain = describe_gain(self.gain, in_points=self.spread is None)
        settings = argument("epsilon", self.epsilon or 0), argument("alpha", self.alpha)
        about = "about " if self._approximate else ""
        chance = f"with probability {about}{100 * self.power:.10g}% or more"
        if self.n_expected is None:
            return (
                f"Collect {rows}. If every group truly gains {gain}, an audit of those "
                f"rows ({', '.join(settings)}) is certified {chance}."
            )
        return (
            f"Allow for {rows}. If every group truly gains {gain}, a sequential audit "
            f"({', '.join(settings)}) is certified by then {chance}. On average it can "
            f"stop after about {self._total(self.n_expected):,} of them."
        )

    def _total(self, sizes: NDArray[np.int64]) -> int:
        alike = isinstance(self.group, range)
        return int(sizes[0]) * len(sizes) if alike else int(sizes.sum())

    def _table(self) -> str:
        listed = 1 if isinstance(self.group, range) else len(self.group)
        order = np.argsort(-self.n_required[:listed], kind="stable")
        shown = order[:_LINES]
        percent = (
            None if self.disagreement is None else 100 * self.disagreement[:listed]
        )
        few = (self.n[shown] > 0) & (self.n[shown] < PRIVATE)
        columns = [["group", *map(self._label, shown)]]
        for title, values, form in (
            ("rows held", self.n, "{:,}"),
            ("disagreement", percent, "{:.3g}%"),
            ("spread", self.spread, "{:.3g}"),
            ("design effect", self.design_effect, "{:.3g}"),
            ("fresh rows needed", self.n_required, "{:,}"),
            ("on average", self.n_expected, "{:,}"),
        ):
            if values is None:
                continue
            cells = [form.format(value) for value in values[shown]]
            if title in ("disagreement", "spread"):
                # These describe the rows that a group holds.
                for i in np.flatnonzero(few):
                    cells[i] = UNKNOWN
            columns.append([title, *cells])
        rows = list(zip(*columns, strict=True))
        table = align(rows, "<".ljust(len(columns), ">"), widest=WIDTH)
        if len(rest := self.n_required[order[_LINES:]]):
            table += (
                f"\n... and {len(rest):,} more, needing {rest[-1]:,} to {rest[0]:,} "
                "rows each (see n_required)"
            )
        return table

    def _label(self, i: int) -> str:
        if isinstance(self.group, range):
            d = len(self.group)
            return f"each of {d:,}" if d > 1 else "the only one"
        if self._labels:
            return self._labels[i]
        return ", ".join(spell_apart([value])[value] for value in self.group[i])
