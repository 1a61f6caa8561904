"""Censored times to an event, judged by each row's risk of it by a horizon.

A row that is censored before the horizon has no known outcome, and weighs 0. Every
other row weighs 1 / G, where G is its chance of staying uncensored for as long as it
took to learn its outcome. G is the reverse Kaplan-Meier estimate, within each group or
within bands of risk in each group. The tests for weighted rows do the rest. They take
the weights as given, which errs on the safe side.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arguments import advice, argument, check_number, check_option
from sklearn_bop._arrays import Flags, Floats, Integers, ratio
from sklearn_bop._data.classes import class_columns
from sklearn_bop._data.codes import Codes, precision, rounded, stable_order, to_numbers
from sklearn_bop._data.columns import Column, as_column, check_same_length
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.numbers import check_finite
from sklearn_bop._data.rows import Prediction, Rows
from sklearn_bop._tally.losses import Errors, Losses, judge_rows
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._tally.outcome import Outcome, time_columns
from sklearn_bop._tally.parts import Document, Part, entries
from sklearn_bop._tally.records import read_sums, require
from sklearn_bop._tally.scoring import Scoring
from sklearn_bop._tally.sums import Sums, add_up
from sklearn_bop._text import count, quote

if TYPE_CHECKING:
    from sklearn_bop._tally.lazy.engines import Frame
    from sklearn_bop._tally.tally import Tally

_CENSORINGS = "risk", "group"

# The target of an audit. `event` is 0 for a censored row, and else the kind of event.
_TIMES = np.dtype([("event", np.int64), ("duration", np.float64)])

# A band of risk with censored rows needs this many rows that reach the horizon.
_FOLLOWED_IN_A_BAND = 10
# The standard errors by which risks must be the wrong way round to be refused.
_CLEARLY = 4


@dataclass(frozen=True)
class Censored(Outcome):
    """Whether the event with the code `event` has happened by the time `horizon`.

    `asks_models` says that the risks come from an auditor's twins, so that nobody can
    have passed survival probabilities in their place.
    """

    horizon: float
    censoring: str = "risk"
    event: int = 1
    asks_models: bool = field(default=False, compare=False)

    classes: ClassVar = 0, 1
    needs_risks: ClassVar = True

    def __post_init__(self) -> None:
        if check_number(self.horizon, "horizon") <= 0:
            raise ValueError(
                f"{argument('horizon')} must be above 0, but got {self.horizon!r}. It "
                "is the time by which the risks apply, in the units of the durations."
            )
        check_option(self.censoring, "censoring", _CENSORINGS)
        vars(self).update(horizon=float(self.horizon), event=_event_code(self.event))

    def case(self, name: str | None = None) -> str:
        """Say what a case is."""
        event = name or "the event"
        if self.event != 1:
            event = f"{name or 'event'} {self.event}"
        return f"{event} by time {self.horizon:,.12g}"

    @property
    def condition(self) -> str:
        """Say what the censoring weights take for granted."""
        alike = "group and risk" if self.censoring == "risk" else "group"
        return f"censored people fare like the others of their {alike}"

    def default_metric(self, rule: DecisionRule) -> str:
        """Judge the risks themselves, unless a rule turns them into decisions."""
        return super().default_metric(rule) if rule.reads_probabilities else "brier"

    def check(self, scoring: Scoring) -> None:
        """Refuse a metric that is not a loss on each row's risk or decision."""
        metric = scoring.metric
        if list(scoring.labels) != list(self.classes):
            raise ValueError(
                f"With {argument('horizon')}, a row either has {self.case()} or does "
                f"not, and there are no other classes. Leave {argument('labels')} out."
            )
        if metric.of_ranks or metric.of_numbers:
            reason = "judges a regression, and a censored time is unknown"
            if metric.of_ranks:
                reason = "compares pairs of rows, and has no interval under censoring"
            raise ValueError(
                f"{argument('metric', metric.name)} cannot go with "
                f"{argument('horizon')}: it {reason}. Use "
                f"{argument('metric', 'brier')}, or judge decisions with "
                f"{argument('threshold')}."
            )

    def check_sequential(self) -> None:
        """Refuse repeated looks."""
        raise ValueError(
            f"{argument('sequential', True)} cannot go with {argument('horizon')}: "
            "every new row changes the censoring weights of the others. Fix the end of "
            "follow-up beforehand, and audit all the rows once."
        )

    def read_target(self, y: Any) -> NDArray[np.void]:
        """Check the `y` of an estimator, which must hold events and durations."""
        if (columns := time_columns(y)) is None:
            raise ValueError(
                "With horizon, y must hold an event and a duration for each row. Pass "
                "a frame with the columns 'event' and 'duration', or scikit-survival's "
                "structured array."
            )
        events = advice(python="y['event']", command="y_true")
        named = zip((events, "y['duration']"), columns, strict=True)
        target = {name: as_column(values, name) for name, values in named}
        check_same_length(target)
        return self.join_target(target)

    def join_target(self, columns: Mapping[str, Column]) -> NDArray[np.void]:
        """Check the event codes and the durations, which come in that order."""
        (event_name, events), (duration_name, durations) = columns.items()
        target = np.empty(len(events), dtype=_TIMES)
        target["event"] = self._read_events(events, event_name)
        target["duration"] = self._read_durations(durations, duration_name)
        return target

    def _read_events(self, column: Column, name: str) -> Floats:
        coding = (
            f"Write 0 for a censored row, {self.event} for the event, and any other "
            "whole number for a competing event."
        )
        try:
            codes = to_numbers(column, argument(name))
        except ValueError as error:
            raise ValueError(f"{argument(name)} holds text. {coding}") from error
        low, high = codes.min(), codes.max()
        check_finite(low, high, name)
        if low < 0 or high > 2**53 or (codes != np.floor(codes)).any():
            raise ValueError(
                f"{argument(name)} must hold codes of events, but its values run from "
                f"{low:g} to {high:g}. {coding}"
            )
        if (low, high) == (1, 2):
            raise ValueError(
                f"{argument(name)} holds only 1 and 2. That could mean censored and "
                "dead, as it often does in R, or two competing events. In the first "
                "case, subtract 1. In the second, write 0 for the rows that outlast "
                f"{argument('horizon')}, which changes no outcome."
            )
        if high > 0 and not (codes == self.event).any():
            raise ValueError(
                f"No row of {argument(name)} has the event {self.event}; its codes are "
                f"{quote(np.unique(codes).astype(int).tolist())}. Pass the event that "
                f"the risks are about as {argument('pos_label')}."
            )
        return codes

    def _read_durations(self, column: Column, name: str) -> Floats:
        durations = to_numbers(column, argument(name))
        if (bad := np.flatnonzero(~((durations >= 0) & (durations < np.inf)))).size:
            raise ValueError(
                f"{argument(name)} is negative, missing or infinite in "
                f"{count(len(bad), 'row')}, first in row {bad[0]} (counting from 0). "
                "Give each row the time from its prediction to its event, or to its "
                "last contact if it had none."
            )
        # A float32 0.7 lies a little below the float64 one, and must still reach it.
        (horizon,) = rounded([self.horizon], precision(column))
        return np.where(durations == horizon, self.horizon, durations)

    def fates(self, target: Any) -> tuple[Flags, Flags, Flags]:
        """Flag the rows with the event, those censored, and those that are followed.

        An event at the horizon counts, and a row that is censored there had none.
        """
        event, duration = target["event"], target["duration"]
        cases = (event == self.event) & (duration <= self.horizon)
        followed = duration >= self.horizon
        return cases, (event == 0) & ~followed, followed

    def check_horizon(self, durations: Floats) -> None:
        """Refuse a horizon that no row reaches."""
        if (longest := durations.max()) < self.horizon:
            raise ValueError(
                f"{argument('horizon', self.horizon)} is past all follow-up: the "
                f"longest duration is {longest:.12g}. Choose a horizon that many rows "
                "reach, in the units of the durations."
            )

    def _factors(
        self, target: Any, groups: Codes, weights: Floats | None, risks: Floats | None
    ) -> Floats | None:
        """Return each row's censoring weight, or None if every outcome is known.

        All rows weigh 0 in a group that has censored rows and no followed one.
        """
        _, censored, followed = self.fates(target)
        durations = np.ascontiguousarray(target["duration"])
        if weights is None:
            weights = np.ones(len(durations))
        sampled = weights > 0
        censored, followed = censored & sampled, followed & sampled
        self.check_horizon(durations[sampled])
        if not censored.any():
            return None
        strata = groups
        if risks is not None and self.censoring == "risk":
            strata = _bands(groups, risks, sampled, censored, followed)
        return _inverse_chances(strata, durations, weights, censored, followed)

    def as_classes(
        self, target: Any, groups: Codes, weights: Floats | None
    ) -> tuple[Integers, Floats]:
        """Return each row's class and whole weight, to train on while no risk is known.

        A group with few followed rows takes the censoring weights that all the rows
        give together, so that a model still learns from it.
        """
        cases, censored, followed = self.fates(target)
        own = self._factors(target, groups, weights, None)
        pooled = self._factors(target, np.zeros_like(groups), weights, None)
        factors = np.ones(len(cases))
        if own is not None and pooled is not None:
            few = np.bincount(groups, followed) < _FOLLOWED_IN_A_BAND
            short = few & (np.bincount(groups, censored) > 0)
            factors = np.where(short[groups], pooled, own)
        return cases.astype(np.int64), factors if weights is None else factors * weights

    def settle(self, rows: Rows) -> Rows:
        """Return rows whose truth is the event by the horizon, with their weights."""
        cases = self.fates(rows.truth)[0]
        blind, personalized = map(_read_risks, rows.models)
        mean = (blind + personalized) / 2
        factors = self._factors(rows.truth, rows.groups.codes, rows.weights, mean)
        truth = cases.view(np.int8)
        settled = replace(rows, truth=truth, loss_factors=factors, target=rows.truth)
        if self.asks_models:
            return settled
        for model, risks in zip(rows.models, (blind, personalized), strict=True):
            if _are_reversed(risks, cases, settled.loss_weights):
                raise ValueError(
                    f"{argument(model.argument)} looks like survival probabilities: 1 "
                    "minus its values fits the events far better than they do. Pass "
                    f"the risk of {self.case()}, which is 1 minus the survival "
                    "probability, or with competing events the cumulative incidence. "
                    f"If these are risks, check that 0 in {argument('y_true')} means "
                    "censored."
                )
        return settled

    def settle_frame(self, frame: "Frame") -> "Frame":
        """Refuse a lazy frame."""
        raise ValueError(
            f"{argument('duration')} cannot be read from a lazy frame, since the "
            "censoring weights need all the rows in order of time. Select the columns "
            "that the audit needs, and collect them first."
        )

    def further_parts(
        self, rows: Rows, scoring: Scoring, judged: Errors | Losses
    ) -> list[Part]:
        """Return what became of each group's rows."""
        return [FollowUp(_sum_fates(rows, scoring, judged, *self.fates(rows.target)))]

    def settings(self) -> dict[str, Any]:
        """Return the horizon, the kind of censoring weights, and the event's code."""
        return {name: getattr(self, name) for name in ("horizon", "censoring", "event")}

    @classmethod
    def read(cls, document: Mapping[str, Any]) -> "Censored | None":
        """Rebuild the outcome, if the tally has a horizon."""
        if document.get("horizon") is None:
            return None
        return cls(document["horizon"], document["censoring"], document["event"])


def _event_code(pos_label: Any) -> int:
    if pos_label is None:
        return 1
    number = isinstance(pos_label, int | float | np.number | np.bool_)
    if not (number and pos_label > 0 and float(pos_label).is_integer()):
        raise ValueError(
            f"With {argument('horizon')}, {argument('pos_label')} is the code of the "
            f"event: a whole number above 0, since 0 means censored. Got {pos_label!r}."
        )
    return int(pos_label)


def _read_risks(model: Prediction) -> Floats:
    """Check that a model's output is the risk by one time, and return that."""
    name, width = model.argument, len(model.columns)
    if width > 2:
        raise ValueError(
            f"{argument(name)} has {width} columns. Pass one: each row's risk of the "
            f"event by {argument('horizon')}."
        )
    position = class_columns([0, 1], model.names, 2, name)[1] if width == 2 else 0
    risks = to_numbers(model.columns[position], argument(name))
    low, high = risks.min(), risks.max()
    check_finite(low, high, name)
    if low < 0 or high > 1:
        raise ValueError(
            f"{argument(name)} must hold risks between 0 and 1, but its values run "
            f"from {low:g} to {high:g}. Hazard ratios, scores and percentages will not "
            "do: pass 1 minus the survival probability at "
            f"{argument('horizon')}, or with competing events the cumulative incidence."
        )
    return risks


def _are_reversed(risks: Floats, cases: Flags, weights: Floats | None) -> bool:
    """Tell whether 1 minus the risks is clearly what a model meant.

    It must have the better Brier score. Since that is also so for risks that are merely
    too high, they must rank the rows backwards, or not at all and mirror the rate.
    """
    shares = np.ones(len(risks)) if weights is None else weights
    shares = shares / shares.sum()

    def standard_errors(values: Floats) -> float:
        mean = shares @ values
        # The floor keeps a few rows that happen to agree from looking certain.
        variance = np.square(shares * (values - mean)).sum()
        floor = (shares @ shares) ** 2 * np.abs(values).max() ** 2
        return float(mean / np.sqrt(variance + floor + 1e-30))

    rate, mean = shares @ cases, shares @ risks
    gain_of_reversing = (2 * risks - 1) * np.where(cases, -1, 1)
    if shares @ gain_of_reversing <= 0 or not 0 < rate < 1:
        return False
    ranking = standard_errors((risks - mean) * (cases - rate))
    mirrored = abs(1 - mean - rate) < abs(mean - rate) / 4
    backwards = ranking < -_CLEARLY or (mirrored and ranking < _CLEARLY)
    return bool(backwards and standard_errors(gain_of_reversing) > _CLEARLY)


def _sorted_within(strata: Codes, values: Floats) -> tuple[Codes, Codes]:
    """Sort by stratum, then by value. Also say where each run of ties starts."""
    order = np.argsort(values)
    order = order[stable_order(strata[order], int(strata.max()) + 1)]
    strata, values = strata[order], values[order]
    differs = np.r_[True, (strata[1:] != strata[:-1]) | (values[1:] != values[:-1])]
    return order, np.maximum.accumulate(np.where(differs, np.arange(len(order)), 0))


def _bands(
    groups: Codes, risks: Floats, sampled: Flags, censored: Flags, followed: Flags
) -> Codes:
    """Split each group of n rows into up to n ** (1/3) equal bands of risk.

    Equal risks share a band, so that the order of the rows leaves no trace.
    """
    rows = np.flatnonzero(sampled)
    sizes = np.bincount(groups[rows], minlength=int(groups.max()) + 1)
    n_bands = np.maximum(np.cbrt(sizes + 0.5).astype(np.intp), 1)
    first_bands = np.cumsum(n_bands) - n_bands
    order, ties = _sorted_within(groups[rows], risks[rows])
    own = groups[rows[order]]
    ranks = ties - (np.cumsum(sizes) - sizes)[own]
    bands = first_bands[groups]
    bands[rows[order]] += ranks * n_bands[own] // sizes[own]

    n_censored, n_followed = (
        np.bincount(bands[flags], minlength=n_bands.sum()).tolist()
        for flags in (censored, followed)
    )
    merged = np.repeat(first_bands, n_bands)
    for first, number in zip(first_bands.tolist(), n_bands.tolist(), strict=True):
        part = slice(first, first + number)
        for start in _band_starts(n_censored[part], n_followed[part]):
            merged[first + start : first + number] = first + start
    return np.asarray(merged[bands])


def _band_starts(censored: list[int], followed: list[int]) -> list[int]:
    """Merge a group's neighbouring bands until each can have weights of its own."""

    def is_short(start: int, stop: int) -> bool:
        too_few = sum(followed[start:stop]) < _FOLLOWED_IN_A_BAND
        return too_few and any(censored[start:stop])

    # Few reach the horizon where the risk is highest, so begin there.
    edges = [len(censored)]
    for start in reversed(range(1, len(censored))):
        if not is_short(start, edges[-1]):
            edges.append(start)
    while len(edges) > 1 and is_short(0, edges[-1]):
        edges.pop()
    return edges[:0:-1]


def _inverse_chances(
    strata: Codes, durations: Floats, weights: Floats, censored: Flags, followed: Flags
) -> Floats:
    """Return 1 / G just before each row's time, or the horizon; 0 if it is censored."""
    size = int(strata.max()) + 1
    at_horizon = np.bincount(strata, weights * followed, size)
    early = np.flatnonzero(~followed & (weights > 0))
    order, ties = _sorted_within(strata[early], durations[early])
    early = early[order]
    starts = np.flatnonzero(ties == np.arange(len(ties)))

    # From here on there is an entry for each distinct time in each stratum.
    own = strata[early[starts]]
    leaving = np.add.reduceat(weights[early], starts)
    lost = np.add.reduceat(weights[early] * censored[early], starts)
    # Shares of a stratum keep the running sums precise, whatever the weights' scale.
    total = (at_horizon + np.bincount(own, leaving, size))[own]
    later = _sums_before(own[::-1], (leaving / total)[::-1])[::-1] * total
    # Events come before the censorings that tie with them, so they are not at risk.
    steps = np.log1p(ratio(lost, at_horizon[own] + later, 0))

    factors = np.exp(np.bincount(own, steps, size))[strata]
    repeats = np.diff(starts, append=len(early))
    factors[early] = np.repeat(np.exp(_sums_before(own, steps)), repeats)
    unfollowed = (at_horizon == 0) & (np.bincount(own, lost, size) > 0)
    factors[censored | unfollowed[strata]] = 0
    return factors


def _sums_before(strata: Codes, values: Floats) -> Floats:
    """Add up the earlier values of each stratum, whose entries lie together."""
    before = np.r_[0, np.cumsum(values[:-1])]
    starts = np.flatnonzero(np.diff(strata, prepend=-1))
    return np.asarray(
        before - np.repeat(before[starts], np.diff(starts, append=len(strata)))
    )


@dataclass(frozen=True, eq=False)
class Fates(Sums):
    """What became of a group's rows.

    Attributes
    ----------
    censored, followed : ndarray
        The rows that were censored before the horizon, and those that reached it.
    weight : ndarray
        The total sampling weight. Without weights, each row weighs 1.
    class_weight, class_squares : ndarray
        The sums of the losses' weights and of their squares, for the rows without the
        event and those with it.
    unmeasured, at_stake : ndarray
        The weight of the rows in groups that have no followed row to stand in for their
        censored ones, and the most that these rows could gain or lose together.
    """

    censored: Integers
    followed: Integers
    weight: Floats
    class_weight: Floats
    class_squares: Floats
    unmeasured: Floats
    at_stake: Floats


def _sum_fates(
    rows: Rows,
    scoring: Scoring,
    judged: Errors | Losses,
    cases: Flags,
    censored: Flags,
    followed: Flags,
) -> Fates:
    codes, size = rows.groups.codes, len(rows.groups.keys)
    weights = np.ones(len(codes)) if rows.weights is None else rows.weights
    counted = weights if rows.loss_weights is None else rows.loss_weights
    class_weight, class_squares = (
        add_up(2 * codes + cases, each, 2 * size).reshape(size, 2)
        for each in (counted, counted * counted)
    )
    weight = add_up(codes, weights, size)
    unmeasured = np.where(class_weight.any(axis=1), 0, weight)
    at_stake = np.zeros(size)
    if unmeasured.any():
        at_stake = add_up(codes, weights * _stakes(rows, scoring, judged), size)
    return Fates(
        n=np.bincount(codes, minlength=size),
        censored=np.bincount(codes[censored], minlength=size),
        followed=np.bincount(codes[followed], minlength=size),
        weight=weight,
        class_weight=class_weight,
        class_squares=class_squares,
        unmeasured=unmeasured,
        at_stake=np.where(unmeasured > 0, at_stake, 0),
    )


def _stakes(rows: Rows, scoring: Scoring, judged: Errors | Losses) -> Floats:
    """Return the most that each row could gain or lose, with the event or without."""
    if isinstance(judged, Errors):
        differ = np.not_equal(*judged.predictions)
        return np.asarray(differ * max(scoring.metric.costs(scoring.rule)))
    other = judge_rows(replace(rows, truth=1 - np.asarray(rows.truth)), scoring)
    assert isinstance(other, Losses)
    gains = [np.subtract(*each.losses) for each in (judged, other)]
    return np.asarray(np.abs(gains).max(axis=0))


@dataclass(frozen=True, eq=False)
class FollowUp(Part):
    """The sums that an audit of censored times has beside the weighted ones."""

    fates: Fates

    @property
    def complete(self) -> bool:
        """Whether no row was censored before the horizon."""
        return not self.fates.censored.any()

    def class_counts(self, seen: Integers) -> Floats:
        """Replace counts by class, in which a censored row passes for one of class 0.

        A class gets its share of the group's effective rows, by Kish's measure.
        """
        weight, squares = self.fates.class_weight, self.fates.class_squares
        whole = ratio(weight.sum(axis=1) ** 2, squares.sum(axis=1), 0)
        shares = ratio(ratio(weight**2, squares, 0), whole[:, None], 0).clip(max=1)
        counts = shares * self.fates.n[:, None]
        return np.where(self.fates.censored[:, None] > 0, counts, seen)

    @property
    def unmeasured_shares(self) -> Floats:
        """For each group, the share of all people who are in it and lack a measure."""
        return np.asarray(self.fates.unmeasured / self.fates.weight.sum())

    def widen(self, bound: float, metric: Metric) -> float:
        """Extend an upper bound on a mean over the measured groups to everybody."""
        fates = self.fates
        if not fates.unmeasured.any():
            return bound
        by_class = fates.class_weight.sum(axis=0)
        counted = by_class @ [metric.rows != "positive", metric.rows != "negative"]
        diluted = bound * counted / (counted + fates.unmeasured.sum())
        return float(max(bound, diluted) + fates.at_stake.sum() / counted)

    def check_adds(self) -> None:
        """Refuse to be added."""
        raise ValueError(
            f"Cannot add audits with {argument('horizon')}: the censoring weights come "
            "from all the rows together, and do not follow from the sums of batches. "
            "Audit all the rows at once."
        )

    def columns(self, tally: "Tally") -> dict[str, Any]:
        """Return the estimated share with the event, and the two counts."""
        fates = self.fates
        return {
            "observed": ratio(fates.class_weight[:, 1], fates.class_weight.sum(axis=1)),
            "n_censored": fates.censored,
            "n_followed": fates.followed,
        }

    @classmethod
    def read(cls, document: Document, tally: "Tally") -> Self | None:
        """Rebuild the part, which every audit of censored times has."""
        records = document["groups"]
        if not isinstance(tally.outcome, Censored):
            require(all("fates" not in each for each in records), "horizon lacks")
            return None
        fates = read_sums(
            Fates,
            entries(document, "fates"),
            class_weight=(2,),
            class_squares=(2,),
        )
        rows = (tally.by_class or tally.sums).n.reshape(len(records), -1).sum(axis=1)
        possible = rows <= fates.n
        possible &= fates.censored + fates.followed <= fates.n
        known = fates.class_weight.sum(axis=1)
        possible &= np.isclose(
            known + fates.unmeasured, fates.weight, rtol=1e-6, atol=0
        )
        positive = all((values >= 0).all() for values in fates.arrays().values())
        require(positive and possible.all(), "fates contradicts the sums")
        return cls(fates)
