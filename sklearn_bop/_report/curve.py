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
from sklearn_bop._report.advice import (
    Recommendation,
    Step,
    action_name,
    next_step,
    recommend,
)
from sklearn_bop._report.chart import Across
from sklearn_bop._report.document import Document, Fact, Form, Screen, fit_screen
from sklearn_bop._report.first_screen import findings, in_brief, screen_warnings
from sklearn_bop._report.group_table import Table
from sklearn_bop._report.phrases import (
    as_percent,
    continued,
    guarantee,
    level,
    listed,
    qualifier,
    row_noun,
    settings,
    source,
    version,
    warnings_of,
)
from sklearn_bop._report.reason import overall_change, reason
from sklearn_bop._results.curve import CurveResults, overall_columns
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
    """Write the curve's one action as a label."""
    basis = curve.choice.basis
    return action_name(basis, curve.choice.action) + qualifier(
        basis, warnings_of(basis)
    )


def headline(curve: CurveResults) -> str:
    """Say why the action is what it is."""
    choice, basis = curve.choice, curve.choice.basis
    if basis.provenance.blockers:
        return reason(basis)
    if choice.ground == "varies":
        return (
            f"The advice differs among {_all_values(curve)}, and this curve holds no "
            "audit of their mean to settle it."
        )
    if basis is not curve.span:
        value = as_percent(getattr(basis.tally.rule, curve.axis))
        text = f"At the {curve.axis} {value}, {continued(reason(basis))}"
        if curve.span is None and len(curve.values) > 1:
            text += f" The advice is the same at each of {_all_values(curve)}."
        return text
    low, high = map(as_percent, curve.values[[0, -1]])
    over = f"Over {AXES[curve.axis]} from {low} to {high}"
    if choice.ground == "basis":
        return f"{over}, {continued(reason(basis))}"
    where = ranges(curve, curve.harms.where)
    return (
        f"{over}, {continued(overall_change(basis))} At {where}, some people are shown "
        f"to {_fate(curve)}."
    )


def _step(curve: CurveResults) -> Step:
    choice = curve.choice
    if choice.basis.provenance.blockers:
        return next_step(choice.basis)
    if choice.ground == "varies":
        return Step(
            f"Audit the rows again by {argument('metric', 'net_benefit')}, which gives "
            "one answer for the whole range."
        )
    if choice.ground == "basis":
        return next_step(choice.basis)
    basis = "what each kind of error costs"
    if curve.axis == "capacity":
        basis = "the places that you have"
    settle = (
        f"narrow the {AXES[curve.axis]} by {basis}, and not by these results, and "
        "audit that range."
    )
    if choice.action == "selective" and curve.capped:
        return Step(f"Decide whether that trade is acceptable, or {settle}")
    if choice.action == "selective":
        return Step(f"Keep those who lose on the blind model, or {settle}")
    return Step(f"Serve the blind model for now. To go further, {settle}")


def recommendation(curve: CurveResults) -> Recommendation:
    """Put a curve's choice into words."""
    own, harmed = recommend(curve.choice.basis), curve.harmed
    levels = list(curve.harms.levels)
    if len(attributes := curve.first.tally.attributes) == 1:
        levels = [(attributes[0], value) for (value,) in harmed]
    return replace(
        own,
        action=curve.choice.action,
        reason=headline(curve),
        next_step=" ".join(filter(None, _step(curve))),
        harmed=tuple(dict.fromkeys([*own.harmed, *harmed])),
        harmed_levels=tuple(dict.fromkeys([*own.harmed_levels, *levels])),
    )


def _fate(curve: CurveResults) -> str:
    if epsilon := curve.first.epsilon:
        return f"fall short of {argument('epsilon', epsilon)}"
    return "lose"


def _harm(curve: CurveResults, limit: int) -> Iterator[Fact]:
    """List who is shown to fall short, and at which values."""
    harms, first = curve.harms, curve.first
    found = [("People on average", harms.overall)] if harms.overall.any() else []
    found += [(first.levels.name(level), at) for level, at in harms.levels.items()]
    for i in first.groups.largest(np.asarray(harms.groups.any(axis=0))):
        found.append((first.groups.labels[i], harms.groups[:, i]))
    if found:
        items = (f"{name}, at {ranges(curve, at)}" for name, at in found)
        text = f"Allowing for {_number(curve)}, these are shown to {_fate(curve)}:"
        yield Fact("In part", text, first_few(items, max(limit, 1), len(found)))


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
        where = ranges(curve, curve.refuted)
        text = f"it is not so that {claim}. That fails at {where}."
    else:
        text = f"these data neither show nor rule out that {claim}."
    return Fact("Verdict", f"{curve.verdict.capitalize()}: {text}")


def _details(curve: CurveResults) -> list[Fact]:
    if curve.first.provenance.blockers:
        return []
    how = (
        [Fact("How", f"For the next step: {continued(step.how)}")]
        if (step := _step(curve)).how
        else []
    )
    return [_verdict(curve), *_needless(curve), *how]


def first_screen(curve: CurveResults) -> Screen:
    """Say what to ship across the range, why, and who is affected."""
    choice, basis = curve.choice, curve.choice.basis
    action, why, step = stamp(curve), headline(curve), Fact("Next", _step(curve).what)
    speaks_for_all = choice.ground == "basis" and (curve.span or len(curve.points) == 1)

    def naming(limit: int) -> Screen:
        facts = findings(basis, limit) if speaks_for_all else list(_places(curve))
        if not basis.provenance.blockers:
            facts += _harm(curve, limit)
        return Screen(
            stamp=action,
            headline=why,
            warnings=in_brief(screen_warnings(basis), limit),
            opening=[*facts, step],
        )

    return fit_screen(naming)


def _table(curve: CurveResults, limit: int) -> Table:
    units, first, size = _units(curve), curve.first, len(curve.values)
    shown = np.unique(np.linspace(0, size - 1, min(size, limit)).round().astype(int))
    points = [curve.points[i] for i in shown]
    statuses: list[str] = [point.groups.verdict for point in points]
    overall = overall_columns(points)
    cells = {
        curve.axis.capitalize(): map(as_percent, curve.values[shown]),
        "Blind": map(units.score, curve.scores["blind"][shown]),
        "Personalized": map(units.score, curve.scores["personalized"][shown]),
        "Gain": map(units.gain, overall["gain"]),
        "Low": map(units.low, overall["gain_low"]),
        "High": map(units.high, overall["gain_high"]),
        "Changed": map(percent, overall["changed"]),
        "Verdict": iter(statuses),
    }
    rows = [list(row) for row in zip(*cells.values(), strict=True)]
    unit = ", and the gain is in percentage points" if units.points else ""
    notes = [
        f"These are the {first.metric.title} and its gain over all rows{unit}. Low and "
        f"high are one-sided {level(first, first.alpha)} bounds. Changed is the share "
        f"of decisions that differ. Each line is for its {curve.axis} alone."
    ]
    if len(shown) < size:
        whole = advice(python="to_frame() and to_html()", command="The CSV and HTML")
        notes.append(f"{whole} list all {size:,}.")
    return Table(list(cells), rows, "<>>>>>><", statuses, notes)


def document(curve: CurveResults, form: Form) -> Document:
    """Say what to ship, who gains or loses, and what each value shows."""
    first, found = curve.first, curve.choice.basis.caveats
    screen = first_screen(curve)
    audited = (
        f"{count(first.groups.n.sum(), row_noun(first))} in "
        f"{count(len(first.groups.n), 'group')} by "
        f"{listed(first.groups.labels.attributes)}, {source(first)}."
    )
    if not first.tally.outcome.plain:
        audited += f" A case is {first.provenance.names.case(first.tally)}."
    reading = (
        "The range must be chosen beforehand: a value or a range that you pick because "
        f"of its result has no guarantee. Harm and a refutation at one {curve.axis} "
        f"are tested at {argument('alpha')} over {len(curve.values):,}."
    )
    if curve.capped:
        reading += " Each model's cut-offs come from these same rows."
    brief = form in ("text", "notebook")
    reassuring = (
        curve.choice.action in ("personalized", "blind", "either")
        and not screen.warnings
    )
    tone = "certified" if reassuring else "inconclusive"
    return Document(
        title=TITLE,
        **vars(screen),
        tone="refuted" if curve.harms.where.any() else tone,
        curve=CurveChart(curve, _MOST_NAMED) if form in ("notebook", "page") else None,
        tables=[_table(curve, _SHORT_TABLE if brief else len(curve.values))],
        details=[Fact("Audited", audited), *_details(curve)],
        caveats=[
            *(caveat.text for caveat in found),
            reading,
            f"At each {curve.axis}: {guarantee(first)}",
        ],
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
        judged, harmed = curve.table(lambda p: p.groups.judged), curve.harms.groups
        gain = self.factor * curve.table(lambda p: p.groups.gain)
        low = np.where(
            judged, self.factor * curve.table(lambda p: p.groups.low), -np.inf
        )
        high = np.where(
            judged, self.factor * curve.table(lambda p: p.groups.high), np.inf
        )
        order = np.lexsort((-first.groups.share, ~harmed.any(axis=0)))
        order = order[~first.groups.private[order]]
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
