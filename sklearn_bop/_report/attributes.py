"""The words and the table for the audits of single attributes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_bop._arguments import advice, argument
from sklearn_bop._arrays import Flags
from sklearn_bop._caveats import Caveat
from sklearn_bop._report.advice import next_step, reason
from sklearn_bop._report.document import Document, Fact
from sklearn_bop._report.group_table import Table
from sklearn_bop._report.phrases import (
    attributes_read,
    continued,
    level,
    listed,
    notes_of,
    qualifier,
    row_noun,
    settings,
    source,
    version,
    warnings_of,
)
from sklearn_bop._results.choice import Action
from sklearn_bop._results.labels import spell_apart
from sklearn_bop._results.placebo import placebos_needed
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import UNKNOWN, Units, chance, confidence
from sklearn_bop._text import count

TITLE = "Audit of each attribute"
STAMP = "BY ATTRIBUTE"
_ADVICE: dict[Action, str] = {
    "personalized": "Keep {}.",
    "selective": "Read {} for some groups only.",
    "undecided": "These data do not decide on {}.",
}
# Placebos are harder to beat at the table's level than at an attribute's own.
_PLACEBO_DOUBTS = "placebo_gain", "placebo_harm"


@dataclass(frozen=True, eq=False)
class AttributeRow:
    """The audit of hiding one attribute, or the dispensable ones together.

    `shown` allows for the other rows, and `alone` is at the level that was asked for.
    """

    shown: Results
    alone: Results

    @property
    def name(self) -> str:
        """The attribute, or the several that are hidden together."""
        spelling = spell_apart(self.alone.tally.attributes)
        return " + ".join(spelling[name] for name in self.alone.groups.hidden)

    @property
    def action(self) -> Action:
        """The action in the table, where "blind" is the model without the attribute."""
        return self.shown.choice.action

    @property
    def dispensable(self) -> bool:
        """Whether the model that lacks the attribute will do."""
        return self.action in ("blind", "either")

    @property
    def interval(self) -> tuple[float, float]:
        """The bounds on the overall gain, or on the BoP for a metric without them."""
        impact = self.shown.impact
        return impact.gain_interval if impact else self.shown.groups.bop_interval

    @property
    def predictability(self) -> float:
        """The AUC with which the other columns predict a single attribute."""
        hidden, scores = self.shown.groups.hidden, self.shown.provenance.predictability
        return scores.get(hidden[0], np.nan) if len(hidden) == 1 else np.nan

    @cached_property
    def warnings(self) -> list[Caveat]:
        """All that qualifies the row. Correcting must not silence a warning."""
        alone, seen = self.alone, self.alone.choice
        found = warnings_of(alone)
        doubted = any(caveat.code in _PLACEBO_DOUBTS for caveat in found)
        if len(alone.groups.hidden) == 1 and not doubted:
            found += [c for c in warnings_of(self.shown) if c.code in _PLACEBO_DOUBTS]

        def about(code: str, groups: Flags, brief: str) -> Caveat:
            brief = brief.format(count(groups.sum(), "group"))
            text = f"{brief.capitalize()}: {alone.groups.name_groups(groups)}."
            return Caveat(code, "warning", text, brief)

        if self.shown.groups.losing.any():
            found.append(about("harm", self.shown.groups.losing, "reading it harms {}"))
        elif alone.groups.losing.any():
            brief = "reading it harms {}, by its own audit only"
            found.append(about("harm", alone.groups.losing, brief))
        elif seen.harmed.any() and alone.epsilon <= 0:
            brief = "there is a sign that reading it harms {}"
            found.append(about("harm", seen.harmed, brief))
        if self.shown.choice.little_benefit and seen.needing.any():
            brief = "it adds more than the margin for {}"
            found.append(about("need", seen.needing, brief))
        return found

    @property
    def briefs(self) -> list[str]:
        """The warnings in a few words each."""
        return [caveat.brief for caveat in self.warnings]

    @property
    def outcome(self) -> str:
        """The action, with a mark if a warning qualifies it."""
        return f"{self.action}, see warning" if self.warnings else self.action


def _outcomes(results: Results) -> str:
    return f"{results.choice.action} ({results.groups.verdict})"


def _card_label(results: Results) -> str:
    """Give the value of the field `bop_attribute`, which programs read."""
    return results.impact.finding if results.impact else results.groups.verdict


def _by_step(rows: Sequence[AttributeRow]) -> dict[str, list[AttributeRow]]:
    """Gather the rows that have the same next step."""
    found = defaultdict(list)
    for row in rows:
        found[next_step(row.shown).what].append(row)
    return found


def _names(rows: Sequence[AttributeRow]) -> str:
    return listed([row.name for row in rows])


@dataclass(frozen=True, eq=False)
class AttributeReport:
    """A row for each attribute, and perhaps one for the dispensable ones together."""

    singles: Sequence[AttributeRow]
    together: AttributeRow | None

    @property
    def rows(self) -> list[AttributeRow]:
        """The rows of the table."""
        return [*self.singles, *filter(None, [self.together])]

    @property
    def results(self) -> Results:
        """An audit, for what all of them share."""
        return self.singles[0].alone

    @property
    def dispensable(self) -> list[AttributeRow]:
        """The attributes that the model can do without, if all the others stay."""
        return [row for row in self.singles if row.dispensable]

    @property
    def all_can_go(self) -> bool:
        """Whether those attributes are also shown to be dispensable all at once."""
        names = {row.shown.groups.hidden[0] for row in self.dispensable}
        if len(names) < 2:
            return True
        row = self.together
        return (
            row is not None
            and row.dispensable
            and set(row.shown.groups.hidden) == names
        )

    @cached_property
    def units(self) -> Units:
        """One scale for all the rows."""
        if self.results.metric.in_points or self.results.impact is None:
            return self.results.groups.units
        sizes = np.abs([row.interval for row in self.rows]).max(axis=1)
        return Units.of_values(self.results.epsilon, sizes)

    @property
    def stamp(self) -> str:
        """The label before the headline."""
        return STAMP + qualifier(self.results, self.singles[0].warnings)

    @property
    def headline(self) -> str:
        """Sort the attributes by what to do about them."""
        if self.results.provenance.blockers:
            return reason(self.results)
        sentences = []
        for action, text in _ADVICE.items():
            if rows := [row for row in self.singles if row.action == action]:
                sentences.append(text.format(_names(rows)))
        if (rows := self.dispensable) and self.all_can_go:
            rest = ", if the others stay" if len(rows) < len(self.singles) else ""
            sentences.append(f"This model can do without {_names(rows)}{rest}.")
        elif rows:
            sentences.append(
                f"This model can do without any one of {_names(rows)}, but that is not "
                "shown for more than one at a time."
            )
        return f"{' '.join(sentences)} This is judged by {self.results.metric.title}."

    def _about(self, rows: Sequence[AttributeRow], text: str) -> str:
        if len(rows) == len(self.rows):
            return text
        return f"For {'; '.join(row.name for row in rows)}: {text}"

    def warnings(self, *, in_full: bool = True) -> Iterator[str]:
        """Say each kind of warning once, with the rows that it is about."""
        kinds = defaultdict(list)
        for row in self.rows:
            for caveat in row.warnings:
                kinds[caveat.brief].append((row, caveat.text))
        for brief, found in kinds.items():
            rows, texts = zip(*found, strict=True)
            if not in_full:
                yield self._about(rows, f"{brief}.")
                continue
            for text in dict.fromkeys(texts):
                yield self._about([row for row, own in found if own == text], text)

    def _actions(self) -> Table:
        """Tabulate what each attribute adds, and what to do about it."""
        first, units = self.results, self.units
        unit = ", in percentage points" if first.metric.in_points else ""
        bounds = f"one-sided {level(first, self.singles[0].shown.alpha)} bounds"
        notes = [
            "Each row compares the full model with one that lacks that attribute and "
            f"keeps the others. Gain is what it adds in {first.metric.title} "
            f"overall{unit}.",
            f"Low and high are {bounds} on it."
            if first.impact
            else (
                f"BoP is the smallest gain of any group; low and high are "
                f"{bounds} on that."
            ),
            'The action says which of the two to ship: "personalized" is the full '
            'model, "blind" the other, "either" means a real gain that is too small to '
            'matter, and "selective" that only some groups should get the full model.',
        ]
        bop = [] if first.impact else ["BoP"]
        cells = [
            [
                row.name,
                units.gain(row.shown.overall_gain),
                *(units.gain(row.shown.groups.bop) for _ in bop),
                units.low(row.interval[0]),
                units.high(row.interval[1]),
                row.outcome,
            ]
            for row in self.rows
        ]
        header = ["Attribute", "Gain", *bop, "Low", "High", "Action"]
        tones = [
            "refuted" if row.shown.groups.losing.any() else "" for row in self.rows
        ]
        return Table(header, cells, f"<{'>' * (len(header) - 2)}<", tones, notes)

    def _grounds(self) -> Table:
        """Tabulate the figures behind each action."""
        first, cells = self.results, []
        for row in self.rows:
            shown, auc = row.shown, row.predictability
            line = [UNKNOWN if np.isnan(auc) else f"{auc:.2f}", shown.groups.verdict]
            if impact := shown.impact:
                bounds = shown.choice.margin or 0.0, impact.max_harm, impact.max_benefit
                margin, harm, benefit = (
                    size.partition(" ")[0] or "inf"
                    for size in self.units.amounts(*bounds)
                )
                if shown.choice.margin is None:
                    margin = UNKNOWN
                line = [harm, benefit, margin, *line]
            cells.append([row.name, *line])
        more = (
            f" more than {argument('epsilon', first.epsilon)}" if first.epsilon else ""
        )
        header, sides = ["Proxy", "Verdict"], "><"
        notes = [
            "Proxy is how well the other columns predict the attribute, as an AUC from "
            "0.5 (not at all) to 1 (fully). The verdict is on whether every group "
            f"gains{more}."
        ]
        if first.impact:
            header, sides = ["Harm", "Benefit", "Margin", *header], ">>>><"
            notes.append(
                "Harm and benefit are upper bounds on the groups' losses and on their "
                "gains, averaged over everyone. The margin is the largest change "
                "taken not to matter."
            )
        return Table(
            ["Attribute", *header], cells, f"<{sides}", [""] * len(cells), notes
        )

    def _at_least(self, row: AttributeRow) -> str:
        return f"at least {self.units.size(self.units.low(row.interval[0]))}"

    def _useful(self) -> Iterator[Fact]:
        gains = [
            f"{row.name} adds {self._at_least(row)}"
            for row in self.singles
            if row.shown.choice.better and not row.dispensable
        ]
        if gains:
            yield Fact("Useful", f"Overall, {listed(gains)}.")
        if small := [row for row in self.singles if row.action == "either"]:
            text = (
                f"The gain from {_names(small)} is real, but too small to matter, so "
                "the cost of asking should decide."
            )
            yield Fact("Small", text)

    def _jointly(self) -> Iterator[Fact]:
        if (row := self.together) is None:
            return
        text = (
            "Attributes that stand in for each other each add little alone, so "
            f"{attributes_read(row.shown)} were also hidden together. "
        )
        if row.dispensable:
            text += "The model can do without them that way too."
        elif row.shown.choice.better:
            text += f"Together they add {self._at_least(row)}."
        else:
            text += "Together, a benefit that matters is not ruled out."
        yield Fact("Together", text)

    def _alone(self) -> Iterator[Fact]:
        changes = [
            f"{row.name}: {_outcomes(row.alone)}"
            for row in self.singles
            if _outcomes(row.alone) != _outcomes(row.shown)
        ]
        if changes:
            text = (
                "An attribute's own audit does not allow for the others, so it holds "
                "only if you chose that attribute beforehand. It differs for:"
            )
            yield Fact("Alone", text, changes)

    def _next(self) -> Fact:
        if self.results.provenance.blockers:
            return Fact("Next", next_step(self.results).what)
        rows, steps = self.dispensable, []
        leaving = filter(None, [*rows, self.together])
        if warnings := [caveat for row in leaving for caveat in row.warnings]:
            remedies = (caveat.remedy for caveat in warnings if caveat.remedy)
            steps.append(next(remedies, "Weigh the warnings before you drop anything."))
        if not self.all_can_go:
            steps.append(
                "Drop one attribute at most, and audit the others again on fresh rows."
            )
        if rows:
            steps.append(
                "Before an attribute goes for good, try a learner that can make more "
                "use of it."
            )
        others = [row for row in self.singles if not row.dispensable]
        for step, about in _by_step(others).items():
            steps.append(f"For {_names(about)}: {continued(step)}")
        return Fact("Next", " ".join(steps))

    def _export(self) -> Iterator[Fact]:
        """Say how to get the model that lacks the dispensable attributes."""
        hidden = [row.shown.groups.hidden[0] for row in self.dispensable]
        code = advice(python=argument("blind_to", hidden), command="")
        if hidden and code and self.all_can_go:
            text = "For the model without them, call export_blind() on an auditor with"
            yield Fact("How", text, code=code)

    def caveats(self) -> Iterator[str]:
        """Yield those of the audits, and then which claims hold together."""
        first, rows = self.results, defaultdict(list)
        for row in self.rows:
            for note in notes_of(row.alone):
                # A brief names no groups, which each audit lists in its own order.
                rows[note.brief or note.text].append(row)
        yield from (self._about(found, caveat) for caveat, found in rows.items())
        text = (
            "The results are about these fitted models, not every use of an attribute. "
        )
        if first.provenance.averaged:
            yield text.strip()
        elif first.placebo is None:
            needed = placebos_needed(self.singles[0].shown.alpha)
            yield text + (
                "Even a useless one can show a gain or a loss: to check, pass "
                f"{argument('n_placebos', needed)}."
            )
        else:
            yield text + (
                "Each attribute was checked against "
                f"{count(first.placebo.n_placebos, 'placebo')}; a gain or a loss "
                "that is not shown to be beyond theirs is warned of."
            )
        risk = chance(first.alpha)
        risk = (
            f"nominally {risk}, and can be more"
            if first.groups.approximate
            else f"at most {risk}"
        )
        text = (
            "The table allows for picking among "
            f"{count(len(self.singles), 'attribute')}. For each kind of bound or "
            f"verdict, the chance that it is wrong for any attribute is {risk}; "
            "different kinds each have that chance."
        )
        if self.together is not None:
            text += (
                " The last row's set was chosen on these rows, so its bounds are at "
                f"{confidence(self.together.shown.alpha)}, which allows for every set "
                "that could have been. That one chance covers its action too."
            )
        yield f"{text} This assumes that {first.groups.method.conditions}."

    def card_results(self) -> list[tuple[str, str, str | float]]:
        """List the type, name and value of each result for a card's metadata."""
        title = self.results.metric.title
        labels = [
            (
                "bop_attribute",
                f"What {row.name} adds in {title}, given the others",
                "; ".join([_card_label(row.shown), *row.briefs]),
            )
            for row in self.rows
        ]
        actions = [
            (
                "bop_attribute_action",
                f"Model to ship: with {row.name} (personalized) or without (blind)",
                "; ".join([row.action, *row.briefs]),
            )
            for row in self.rows
        ]
        return [*labels, *actions]

    def document(self) -> Document:
        """Put it all in order."""
        first = self.results
        by = listed(first.groups.labels.attributes)
        audited = (
            f"{count(first.groups.n.sum(), row_noun(first))} in "
            f"{count(len(first.groups.n), 'group')} by {by}, "
            f"{source(first)}."
        )
        shown = [] if first.provenance.blockers else [*self._useful(), *self._jointly()]
        return Document(
            title=TITLE,
            stamp=self.stamp,
            headline=self.headline,
            tone="inconclusive",
            warnings=list(self.warnings()),
            opening=[*shown, self._next()],
            tables=[self._actions(), self._grounds()],
            details=[*self._export(), *self._alone(), Fact("Audited", audited)],
            caveats=list(self.caveats()),
            method=[Fact("Settings", "", code=settings(first))],
            version=version(first),
        )
