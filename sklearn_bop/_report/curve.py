"""The report on a curve of audits, and the layout of its chart."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_bop._arguments import advice, argument
from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._caveats import Caveat, gravest_first
from sklearn_bop._data.decisions import AXES
from sklearn_bop._report.advice import ACTIONS, next_step, reason
from sklearn_bop._report.chart import Across
from sklearn_bop._report.document import Document, Fact, Form
from sklearn_bop._report.group_table import Table
from sklearn_bop._report.phrases import (
    as_percent,
    guarantee,
    level,
    listed,
    qualifier,
    row_noun,
    settings,
    share_of,
    source,
    version,
    warnings_of,
)
from sklearn_bop._results.curve import CurveResults
from sklearn_bop._results.units import Units, percent
from sklearn_bop._text import count, first_few

TITLE = "Personalization audit over a range"
# A terminal or a notebook lists this many values, evenly spread.
_SHORT_TABLE = 20
_MOST_NAMED = 6
_LINES = {
    "personalized": "Personalized",
    "blind": "Blind",
    "treat_all": "Treat all",
    "treat_none": "Treat none",
}


def ranges(curve: CurveResults, flags: Flags) -> str:
    """Write the flagged values, such as "5% to 12%, and 20%"."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    runs = zip(curve.values[edges[::2]], curve.values[edges[1::2] - 1], strict=True)
    *most, last = (" to ".join(dict.fromkeys(map(as_percent, run))) for run in runs)
    joint = " and " if flags.sum() == len(most) + 1 else ", and "
    return f"{', '.join(most)}{joint}{last}" if most else last


def _all_values(curve: CurveResults) -> str:
    """Write "the 26 thresholds from 5% to 30%"."""
    low, high = map(as_percent, curve.values[[0, -1]])
    if len(curve.values) == 1:
        return f"the {curve.axis} {low}"
    return f"the {len(curve.values):,} {AXES[curve.axis]} from {low} to {high}"


def _units(curve: CurveResults) -> Units:
    if curve.first.metric.in_points:
        return Units.of_shares(0.0)
    scores = curve.scores
    # Two digits of a typical gain are as many as its bounds leave any meaning to.
    return Units.of_values(0.0, 10 * np.abs(scores["personalized"] - scores["blind"]))


def caveats(curve: CurveResults) -> tuple[Caveat, ...]:
    """List the audits' caveats once each. One that is not common to all says where."""
    found = [point.caveats for point in curve.points]
    common = set.intersection(*map(set, found))
    others: dict[str, dict[int, Caveat]] = defaultdict(dict)
    for i, listing in enumerate(found):
        for caveat in listing:
            if caveat not in common:
                others[caveat.code].setdefault(i, caveat)
    merged = [caveat for caveat in found[0] if caveat in common]
    for by_value in others.values():
        where = ranges(curve, np.isin(range(len(found)), list(by_value)))
        at, example = list(by_value.items())[len(by_value) // 2]
        noun = curve.axis if len(by_value) == 1 else AXES[curve.axis]
        opening, one = f"At the {noun} {where}", as_percent(curve.values[at])
        if len(set(by_value.values())) > 1:
            opening += f" (the details are for {one})"
        if len({caveat.brief for caveat in by_value.values()}) > 1:
            where = f"{one}, among others"
        brief = example.brief and f"at {where}, {example.brief}"
        merged.append(replace(example, text=f"{opening}: {example.text}", brief=brief))
    return gravest_first(merged)


def stamp(curve: CurveResults) -> str:
    """Write the action that holds at every value, or say that none does."""
    name = f"THE ADVICE VARIES WITH THE {curve.axis.upper()}"
    if len(set(curve.actions)) == 1:
        name = ACTIONS[curve.actions[0]]
    gravest = max(
        curve.points, key=lambda p: (bool(p.provenance.blockers), p.groups.approximate)
    )
    return name + qualifier(gravest, warnings_of(gravest))


def headline(curve: CurveResults) -> str:
    """Say over which values the stamp holds."""
    if curve.first.provenance.blockers:
        return reason(curve.first)
    if len(curve.values) == 1:
        return f"That is the advice at {_all_values(curve)}."
    if len(set(curve.actions)) == 1:
        return f"That is the advice at each of {_all_values(curve)}."
    return f"No single action holds across {_all_values(curve)}."


def action_ranges(curve: CurveResults) -> list[str]:
    """List each action with the values at which it is recommended."""
    items = []
    for action in dict.fromkeys(curve.actions):
        name = ACTIONS[action].capitalize()
        items.append(f"{name}: {ranges(curve, np.array(curve.actions) == action)}")
    return items


def _overall(curve: CurveResults) -> Iterator[Fact]:
    if curve.better.all():
        yield Fact("Overall", f"On average, a gain is shown at every {curve.axis}.")
    elif curve.better.any():
        where = ranges(curve, curve.better)
        text = f"On average, a gain is shown at {where}, each taken alone."
        yield Fact("Overall", text)


def _gaining(curve: CurveResults) -> Fact:
    first, flags = curve.first, curve.gaining_throughout
    if not flags.any():
        return Fact("Gaining", "No group is shown to gain across the whole range.")
    names = first.groups.labels.few(first.groups.largest(flags), _MOST_NAMED)
    return Fact(
        "Gaining",
        f"A gain is shown at every {curve.axis} for {share_of(first, flags)}: {names}.",
    )


def _losses(curve: CurveResults, harmed: Flags, worse: Flags) -> list[str]:
    """List who falls short, and at which values."""
    first = curve.first
    items = [f"People on average, at {ranges(curve, worse)}"] if worse.any() else []
    for i in first.groups.largest(np.asarray(harmed.any(axis=0))):
        items.append(f"{first.groups.labels[i]}, at {ranges(curve, harmed[:, i])}")
    return first_few(items, _MOST_NAMED)


def _harm(curve: CurveResults) -> Iterator[Fact]:
    """Tell the harm that survives the correction from the harm that does not."""
    strict, first = curve.corrected, curve.first
    allowing = f"Allowing for {_number(curve)}"
    fate = f"lose by {first.metric.title}"
    if first.epsilon:
        fate = f"fall short of {argument('epsilon', first.epsilon)}"
    if items := _losses(curve, strict.harmed, strict.worse):
        yield Fact("Harm", f"{allowing}, these are seen to {fate}:", items)
    else:
        yield Fact("Harm", f"{allowing}, nobody is shown to {fate} at any of them.")
    harmed, worse = curve.harmed & ~strict.harmed, curve.worse & ~strict.worse
    if items := _losses(curve, harmed, worse):
        text = (
            f"These seem to {fate} at a {curve.axis} taken alone, and the advice there "
            "heeds that. Among so many values, it may be chance:"
        )
        yield Fact("Doubt", text, items)


def _number(curve: CurveResults) -> str:
    n = len(curve.values)
    return f"1 {curve.axis}" if n == 1 else f"{n:,} {AXES[curve.axis]}"


def _needless(curve: CurveResults) -> Iterator[Fact]:
    if (flags := curve.needless).any():
        rival = "everyone or nobody"
        if curve.capped:
            rival = "nobody"
        yield Fact(
            "No use",
            f"At {ranges(curve, flags)}, neither model does better on these rows than "
            f"treating {rival}.",
        )


def _places(curve: CurveResults) -> Iterator[Fact]:
    if curve.capped:
        text = "Groups compete for places, so one's gain can be another's loss."
        yield Fact("Places", text)


def _verdict(curve: CurveResults) -> Fact:
    epsilon = curve.first.epsilon
    gains = f"gains more than {argument('epsilon', epsilon)}" if epsilon else "gains"
    claim = f"every included group {gains} at every {curve.axis}"
    if curve.verdict == "certified":
        text = f"{claim}."
    elif curve.verdict == "refuted":
        where = ranges(curve, curve.corrected.refuted)
        text = f"it is not so that {claim}. That fails at {where}."
    else:
        text = f"these data neither show nor rule out that {claim}."
    return Fact("Verdict", f"{curve.verdict.capitalize()}: {text}")


def _next(curve: CurveResults, form: Form) -> Fact:
    if len(set(curve.actions)) == 1:
        steps = [next_step(point).what for point in curve.points]
        usual = max(steps, key=steps.count)
        flags = np.array(steps) == usual
        where = "" if flags.all() else f"At {ranges(curve, flags)}: "
        return Fact("Next", where + usual)
    value = curve.values[len(curve.points) // 2]
    basis = "what each kind of error costs"
    if curve.axis == "capacity":
        basis = "the places that you have"
    how = advice(
        python=f"print(curve[{value:.12g}])",
        command=f"{argument(curve.axis)} {value:.12g}",
    )
    text = (
        f"Settle the {curve.axis} by {basis}, and not by these results: between close "
        "values, chance alone can change the advice. Then read the audit at that value"
    )
    if form in ("markdown", "page"):
        return Fact("Next", f"{text}.")
    return Fact("Next", f"{text}, as with", code=how)


def _first_screen(curve: CurveResults, form: Form) -> list[Fact]:
    """List what follows the headline and the warnings."""
    if curve.first.provenance.blockers:
        void = Fact("Verdict", "None. The figures below have no guarantee.")
        return [void, _next(curve, form)]
    facts = [*_overall(curve), _gaining(curve), *_harm(curve), *_needless(curve)]
    if len(set(curve.actions)) > 1:
        text = f"At each {curve.axis}, taken alone:"
        facts.insert(0, Fact("Advice", text, action_ranges(curve)))
    return [*facts, *_places(curve), _verdict(curve), _next(curve, form)]


def _table(curve: CurveResults, limit: int) -> Table:
    columns, units, first = curve.columns(), _units(curve), curve.first
    size = len(curve.values)
    shown = np.unique(np.linspace(0, size - 1, min(size, limit)).round().astype(int))
    cells = {
        curve.axis.capitalize(): (curve.axis, as_percent),
        "Blind": ("blind", units.score),
        "Personalized": ("personalized", units.score),
        "Gain": ("gain", units.gain),
        "Low": ("gain_low", units.low),
        "High": ("gain_high", units.high),
        "Changed": ("changed", percent),
        "Action": ("action", str),
        "Verdict": ("verdict", str),
    }
    rows = [[write(columns[name][i]) for name, write in cells.values()] for i in shown]
    unit = ", and the gain is in percentage points" if units.points else ""
    notes = [
        f"These are the {first.metric.title} and its gain over all rows{unit}. Low and "
        f"high are one-sided {level(first, first.alpha)} bounds. Changed is the share "
        f"of decisions that differ. Each line is for its {curve.axis} alone."
    ]
    if len(shown) < size:
        whole = advice(python="to_frame() and to_html()", command="The CSV and HTML")
        notes.append(f"{whole} list all {size:,}.")
    statuses = columns["verdict"][shown].tolist()
    return Table(list(cells), rows, "<>>>>>><<", statuses, notes)


def document(curve: CurveResults, form: Form) -> Document:
    """Say where each action holds, who gains or loses, and what to do."""
    first, found = curve.first, caveats(curve)
    warnings = [caveat.text for caveat in found if caveat.severity != "note"]
    notes = [caveat.text for caveat in found if caveat.severity == "note"]
    audited = (
        f"{count(first.groups.n.sum(), row_noun(first))} in "
        f"{count(len(first.groups.n), 'group')} by "
        f"{listed(first.groups.labels.attributes)}, {source(first)}."
    )
    if (case := first.tally.outcome.case) is not None:
        audited += f" A case is {case}."
    reading = (
        f"What holds at every {curve.axis} of a range that was chosen beforehand needs "
        f"no correction for their number. Harm and a refutation anywhere in the range "
        f"are tested at {argument('alpha')} over {len(curve.values):,}. A value or a "
        "range that you pick because of its result has no guarantee, and nothing is "
        "shown between the values."
    )
    brief = form in ("text", "notebook")
    reassuring = set(curve.actions) == {"personalized"} and not warnings
    tone = "certified" if reassuring else "inconclusive"
    return Document(
        title=TITLE,
        stamp=stamp(curve),
        headline=headline(curve),
        tone="refuted" if curve.verdict == "refuted" else tone,
        warnings=warnings,
        opening=_first_screen(curve, form),
        curve=CurveChart(curve, _MOST_NAMED) if form in ("notebook", "page") else None,
        tables=[_table(curve, _SHORT_TABLE if brief else len(curve.values))],
        details=[Fact("Audited", audited)],
        caveats=[*notes, reading, f"At each {curve.axis}: {guarantee(first)}"],
        method=[Fact("Settings", "", code=settings(first, without=curve.axis))],
        version=version(first),
    )


class Scale(Across):
    """An axis that spans the finite ones of some values, with some room."""

    def __init__(self, values: Floats) -> None:
        values = values[np.isfinite(values)]
        low, high = (values.min(), values.max()) if len(values) else (0, 0)
        room = 0.05 * (high - low) or 0.01
        self.left, self.right = float(low - room), float(high + room)

    def place(self, values: Floats) -> Floats:
        """Put the low end at 0 and the high one at 1. Values may lie beyond them."""
        return (values - self.left) / (self.right - self.left)


class Band(NamedTuple):
    """A group's gain at each value. A bound that says nothing is infinite."""

    name: str
    share: str
    gain: Floats
    low: Floats
    high: Floats
    harmed: Flags

    def marks(self, x: Floats) -> list[tuple[float, float]]:
        """Return the points at which harm is seen, given the values across."""
        return list(zip(x[self.harmed], self.gain[self.harmed], strict=True))


class CurveChart:
    """The decision curve and up to `limit` groups, for both HTML and matplotlib.

    Values across are in percent. So is the metric, if it is a share.
    """

    def __init__(self, curve: CurveResults, limit: int) -> None:
        self.curve, self.limit, self.factor = (
            curve,
            limit,
            curve.first.groups.units.scale,
        )
        self.x = 100 * curve.values
        self.across = Scale(self.x)
        self.epsilon = self.factor * curve.first.epsilon
        self.lines = {key: self.factor * curve.scores[key] for key in _LINES}
        self.names = dict(_LINES)
        if curve.capped:
            self.names["treat_all"] += " (over capacity)"

    @cached_property
    def score_scale(self) -> Scale:
        """Show every line, but cut off the steep fall in treating all's net benefit."""
        lines = dict(self.lines)
        if self.curve.first.metric.needs_threshold:
            lines["treat_all"] = np.fmax(lines["treat_all"], 0)
        return Scale(np.concatenate(list(lines.values())))

    @cached_property
    def bands(self) -> list[Band]:
        """The groups that are seen to be harmed, and then the largest."""
        curve, first = self.curve, self.curve.first
        judged, harmed = curve.table(lambda p: p.groups.judged), curve.corrected.harmed
        gain = self.factor * curve.table(lambda p: p.groups.gain)
        low = np.where(
            judged, self.factor * curve.table(lambda p: p.groups.low), -np.inf
        )
        high = np.where(
            judged, self.factor * curve.table(lambda p: p.groups.high), np.inf
        )
        order = np.lexsort((-first.groups.share, ~harmed.any(axis=0)))
        return [
            Band(
                first.groups.labels[i],
                percent(first.groups.share[i]),
                gain[:, i],
                low[:, i],
                high[:, i],
                harmed[:, i],
            )
            for i in order[: self.limit]
        ]

    @cached_property
    def gain_scale(self) -> Scale:
        """Show every estimate and the usual bounds. The widest would squeeze those."""
        shown = [np.array([0, self.epsilon]), *(band.gain for band in self.bands)]
        bounds = np.array([(band.low, band.high) for band in self.bands])
        if len(bounds := bounds[np.isfinite(bounds)]):
            low, high = np.quantile(bounds, [0.1, 0.9])
            shown.append(bounds.clip(low - (high - low) / 2, high + (high - low) / 2))
        return Scale(np.concatenate(shown))

    @property
    def x_label(self) -> str:
        """What runs across."""
        return f"{self.curve.axis.capitalize()} (%)"

    @property
    def score_label(self) -> str:
        """What the decision curve measures."""
        metric = self.curve.first.metric
        return metric.title.capitalize() + (" (%)" if metric.in_points else "")

    @property
    def gain_label(self) -> str:
        """What the groups' panels measure."""
        metric = self.curve.first.metric
        return f"Gain in {metric.title}" + (" (points)" if metric.in_points else "")

    @property
    def notes(self) -> list[str]:
        """How to read the groups' panels."""
        notes = [
            "A group gains above the dashed line. Its band runs from the low to the "
            f"high bound, at each {self.curve.axis} alone."
        ]
        if any(band.harmed.any() for band in self.bands):
            notes.append(f"A diamond marks harm, allowing for {_number(self.curve)}.")
        if left_out := len(self.curve.first.groups.n) - len(self.bands):
            notes.append(f"Not drawn: {count(left_out, 'more group')}.")
        return notes

    def path(self, scale: Scale, *sides: Floats) -> str:
        """Write an SVG path in a unit square: a line, or the outline between two."""
        x = self.across.place(np.concatenate([self.x, self.x[::-1]][: len(sides)]))
        y = 1 - scale.place(np.concatenate([sides[0], *(s[::-1] for s in sides[1:])]))
        # What lies far outside is hidden anyway, and a browser cannot draw infinity.
        pairs = zip(x, np.clip(y, -50, 50), strict=True)
        points = [f"{a:.4f} {b:.4f}" for a, b in pairs if not np.isnan(b)]
        # The first point is repeated, so that a single one shows as a dot.
        return f"M{'L'.join([points[0], *points])}" if points else ""
