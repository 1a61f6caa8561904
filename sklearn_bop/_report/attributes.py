"""The words and the table for the audits of single attributes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_bop._arguments import advice, argument
from sklearn_bop._arrays import Flags
from sklearn_bop._caveats import Caveat
from sklearn_bop._report.advice import another_model, next_step
from sklearn_bop._report.document import CAVEATS, Document, Fact, Screen, fit_screen
from sklearn_bop._report.first_screen import screen_warnings, who_loses
from sklearn_bop._report.group_table import Table
from sklearn_bop._report.phrases import (
    MOST_LISTED,
    attributes_read,
    continued,
    level,
    listed,
    notes_of,
    qualifier,
    row_noun,
    sentence,
    settings,
    source,
    version,
    warnings_of,
)
from sklearn_bop._report.reason import reason
from sklearn_bop._results.choice import UNFIT, Action
from sklearn_bop._results.labels import spell_apart
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import UNKNOWN, Units, chance, confidence
from sklearn_bop._text import count, first_few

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


def _names(rows: Sequence[AttributeRow], limit: int = MOST_LISTED) -> str:
    if not limit:
        return count(len(rows), "attribute")
    return listed([row.name for row in rows], limit)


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
    def _unfit(self) -> bool:
        """Whether the audits give no advice, for a cause that they all share."""
        grounds = {row.shown.choice.ground for row in self.singles} | {
            self.results.choice.ground
        }
        return "rare_class" not in grounds and all(
            ground in UNFIT for ground in grounds
        )

    def headline(self, limit: int = MOST_LISTED) -> str:
        """Sort the attributes by what to do about them, naming `limit` of each kind."""
        if self._unfit:
            return reason(self.results)
        sentences = []
        for action, text in _ADVICE.items():
            if rows := [row for row in self.singles if row.action == action]:
                sentences.append(text.format(_names(rows, limit)))
        if (rows := self.dispensable) and self.all_can_go:
            rest = ", if the others stay" if len(rows) < len(self.singles) else ""
            sentences.append(f"This model can do without {_names(rows, limit)}{rest}.")
        elif rows:
            sentences.append(
                f"This model can do without any one of {_names(rows, limit)}, but that "
                "is not shown for more than one at a time."
            )
        first = self.results
        what = first.provenance.names.predicted(first.tally)
        sentences.append(f"That is for predicting {what}, by {first.metric.title}.")
        return " ".join(sentences)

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

    def actions(self) -> Table:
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
        if any(row.warnings for row in self.rows):
            notes.append(f'The warnings are under "{CAVEATS}".')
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

    def _useful(self, limit: int) -> Iterator[Fact]:
        gains = [
            f"{row.name} adds {self._at_least(row)}"
            for row in self.singles
            if row.shown.choice.better and not row.dispensable
        ]
        if gains and limit:
            yield Fact("Useful", f"Overall, {listed(gains, limit)}.", optional=True)
        if small := [row for row in self.singles if row.action == "either"]:
            names = _names(small, limit)
            text = f"The gain from {names} is real, but too small to matter."
            yield Fact("Small", text, optional=True)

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

    def _who_loses(self, limit: int) -> Iterator[Fact]:
        """Name those whom an attribute is seen to harm, if the model may keep it."""
        rows = [
            r for r in self.singles if r.shown.choice.any_harm and not r.dispensable
        ]
        if rows and limit:
            texts = (
                f"From {row.name}: {who_loses(row.shown, limit)[0]}." for row in rows
            )
            yield Fact("Who loses", " ".join(first_few(texts, limit)))

    def _step(self, limit: int) -> str:
        """Give the one next step: for what can go, or else for the first doubt."""
        if self._unfit:
            return next_step(self.results).what
        rows = self.dispensable
        warnings = (one for row in rows for one in screen_warnings(row.shown))
        if remedy := next((one.remedy for one in warnings if one.remedy), ""):
            return remedy
        if not self.all_can_go:
            return (
                "Drop one attribute at most, and audit the others again on fresh rows."
            )
        if rows:
            caution = another_model(len(rows))
            return f"Train the model without {_names(rows, limit)}. {caution}"
        for row in self.singles:
            if row.action != "personalized":
                return f"For {row.name}: {continued(next_step(row.shown).what)}"
        return "Keep the model as it is, and audit again as new outcomes come in."

    def _briefly(self, limit: int) -> list[str]:
        """Put the warnings that bear on the advice in one sentence."""
        kinds = defaultdict(list)
        for row in [] if self._unfit else self.singles:
            found = screen_warnings(row.shown)
            if row.dispensable:
                found += [one for one in row.warnings if one.code == "need"]
            for caveat in found:
                kinds[caveat.brief].append(row)
        texts = [
            brief
            if len(rows) == len(self.singles)
            else f"for {_names(rows, limit)}, {brief}"
            for brief, rows in kinds.items()
        ]
        return [sentence("; ".join(first_few(texts, max(limit, 1))))] if texts else []

    def screen(self) -> Screen:
        """Say which attributes to keep, who loses, and what to do."""

        def naming(limit: int) -> Screen:
            found = (
                [] if self._unfit else [*self._useful(limit), *self._who_loses(limit)]
            )
            return Screen(
                stamp=self.stamp,
                headline=self.headline(limit),
                warnings=self._briefly(limit),
                opening=[*found, Fact("Next", self._step(limit))],
            )

        return fit_screen(naming)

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
            yield text + "A gain counts only if shuffles of the attribute do less well."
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
        jointly = [] if self._unfit else list(self._jointly())
        return Document(
            **vars(self.screen()),
            title=TITLE,
            tone="inconclusive",
            tables=[self.actions(), self._grounds()],
            details=[
                *jointly,
                *self._export(),
                *self._alone(),
                Fact("Audited", audited),
            ],
            caveats=[*self.warnings(), *self.caveats()],
            method=[Fact("Settings", "", code=settings(first))],
            version=version(first),
        )
