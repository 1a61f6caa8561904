"""The words and the table for the audits of single attributes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_bop._arguments import advice, argument
from sklearn_bop._caveats import Caveat
from sklearn_bop._report.document import Document, Fact
from sklearn_bop._report.group_table import Table
from sklearn_bop._report.phrases import (
    SOURCES,
    finding_name,
    level,
    listed,
    notes_of,
    qualifier,
    row_noun,
    settings,
    version,
    warnings_of,
)
from sklearn_bop._results.labels import spell_apart
from sklearn_bop._results.placebo import placebos_needed
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import UNKNOWN, Units, chance, confidence
from sklearn_bop._text import count

TITLE = "Audit of each attribute"
STAMP = "BY ATTRIBUTE"
# The warnings under which a result cannot be credited to the attribute.
_DOUBTS = (
    *("ignored_attributes", "failed_placebos", "placebo_gain", "placebo_harm"),
    "rare_class_dropped",
)


def _voids(caveat: Caveat) -> bool:
    return caveat.severity == "blocker" or caveat.code in _DOUBTS


@dataclass(frozen=True, eq=False)
class Row:
    """The audit of hiding one attribute, or the negligible ones together.

    `shown` allows for the other rows, and `alone` is at the level that was asked for.
    `falls` names, for each error rate, the groups in which it is shown to fall.
    """

    name: str
    shown: Results
    alone: Results
    falls: dict[str, str]

    @property
    def finding(self) -> str | None:
        """The finding in the table."""
        return self.shown.impact.finding if self.shown.impact else None

    @property
    def gain(self) -> float:
        """The overall gain."""
        if self.shown.impact:
            return float(self.shown.impact.gain)
        blind, personalized = self.shown.tally.overall()
        return (personalized - blind) * (
            1 if self.shown.metric.higher_is_better else -1
        )

    @property
    def interval(self) -> tuple[float, float]:
        """The bounds on the overall gain, or on the BoP for a metric without them."""
        impact = self.shown.impact
        return impact.gain_interval if impact else self.shown.bop_interval

    @property
    def predictability(self) -> float:
        """The AUC with which the other columns predict a single attribute."""
        hidden, scores = self.shown.hidden, self.shown.provenance.predictability
        return scores.get(hidden[0], np.nan) if len(hidden) == 1 else np.nan

    @cached_property
    def alerts(self) -> list[Caveat]:
        """All that qualifies the row. Correcting must not silence a warning."""
        alone, labels = self.alone, self.alone.labels
        found = warnings_of(alone)
        if len(alone.hidden) == 1 and not any(_voids(alert) for alert in found):
            # Placebos are harder to beat at the table's level.
            found += [alert for alert in warnings_of(self.shown) if _voids(alert)]
        if alone.harmed.any():
            harmed = self.shown.harmed if self.shown.harmed.any() else alone.harmed
            brief = f"reading it harms {count(harmed.sum(), 'group')}"
            if not self.shown.harmed.any():
                brief += ", by its own audit only"
            names = labels.few(np.flatnonzero(harmed))
            found.append(
                Caveat("harm", "warning", f"{brief.capitalize()}: {names}.", brief)
            )
        if self.finding != "negligible" or alone.impact is None:
            return found
        if len(
            winners := alone.largest(alone.passing & (alone.low > alone.impact.margin))
        ):
            brief = f"it adds more than the margin for {count(len(winners), 'group')}"
            names = labels.few(winners)
            found.append(
                Caveat("need", "warning", f"{brief.capitalize()}: {names}.", brief)
            )
        for rate, names in self.falls.items():
            brief = f"reading it lowers a group's {rate}"
            found.append(
                Caveat(
                    "rate_falls", "warning", f"{brief.capitalize()}: {names}.", brief
                )
            )
        return found

    @property
    def voided(self) -> bool:
        """Whether a warning keeps the result from being credited to the attribute."""
        return any(_voids(alert) for alert in self.alerts)

    @property
    def briefs(self) -> list[str]:
        """The alerts in a few words each."""
        return [alert.brief for alert in self.alerts]

    @property
    def outcome(self) -> str:
        """The finding, or else the verdict, with a mark if a warning qualifies it."""
        name = finding_name(self.shown) if self.finding else self.shown.verdict
        return f"{name}, see warning" if self.alerts else name


def _outcomes(results: Results) -> str:
    finding = f", {finding_name(results)}" if results.impact else ""
    return results.verdict + finding


def _names(rows: Sequence[Row]) -> str:
    return listed([row.name for row in rows])


@dataclass(frozen=True, eq=False)
class AttributeReport:
    """A row for each attribute, and perhaps one for the negligible ones together."""

    singles: Sequence[Row]
    together: Row | None

    @property
    def rows(self) -> list[Row]:
        """The rows of the table."""
        return [*self.singles, *filter(None, [self.together])]

    @property
    def results(self) -> Results:
        """An audit, for what all of them share."""
        return self.singles[0].alone

    def having(self, finding: str) -> list[Row]:
        """List the single attributes with this finding."""
        return [row for row in self.singles if row.finding == finding]

    @cached_property
    def units(self) -> Units:
        """One scale for all the rows."""
        if self.results.metric.in_points or self.results.impact is None:
            return self.results.units
        sizes = np.abs([row.interval for row in self.rows]).max(axis=1)
        return Units.of_values(self.results.epsilon, sizes)

    @property
    def stamp(self) -> str:
        """The label before the headline."""
        return STAMP + qualifier(self.results, self.singles[0].alerts)

    @property
    def headline(self) -> str:
        """Sort the attributes by finding, or by verdict."""
        kinds = defaultdict(list)
        for row in self.singles:
            void = row.voided and row.finding in ("helps_on_average", "harms_some")
            kinds["in doubt" if void else row.finding or row.shown.verdict].append(row)
        parts = []
        for kind, rows in kinds.items():
            one = len(rows) == 1
            phrase = f"{'is' if one else 'are'} {kind}"
            if kind == "helps_on_average":
                phrase = "helps on average" if one else "each help on average"
            elif kind == "harms_some":
                phrase = "harms some groups" if one else "each harm some groups"
            elif kind == "negligible" and self.together is not None:
                phrase += ", alone and together"
                if self.together.finding != "negligible":
                    phrase = (
                        "are negligible one at a time, but not shown to be together"
                    )
            if rows[0].finding:
                parts.append(f"{_names(rows)} {phrase}")
            else:
                parts.append(f"the verdict is {kind} for {_names(rows)}")
        return f"{'; '.join(parts)}. This is judged by {self.results.metric.title}."

    def _about(self, rows: Sequence[Row], text: str) -> str:
        if len(rows) == len(self.rows):
            return text
        return f"For {'; '.join(row.name for row in rows)}: {text}"

    def warnings(self, *, in_full: bool = True) -> Iterator[str]:
        """Say each kind of alert once, with the rows that it is about."""
        kinds = defaultdict(list)
        for row in self.rows:
            for alert in row.alerts:
                kinds[alert.brief].append((row, alert.text))
        for brief, found in kinds.items():
            rows, texts = zip(*found, strict=True)
            if not in_full:
                yield self._about(rows, f"{brief}.")
                continue
            for text in dict.fromkeys(texts):
                yield self._about([row for row, own in found if own == text], text)

    def _cells(self, row: Row) -> list[str]:
        units, shown, auc = self.units, row.shown, row.predictability
        low, high = row.interval
        bounds = [units.low(low), units.high(high)]
        score = UNKNOWN if np.isnan(auc) else f"{auc:.2f}"
        if (impact := shown.impact) is None:
            figures = [units.gain(shown.bop), *bounds, score]
        else:
            sizes = units.amounts(impact.margin, impact.max_harm, impact.max_benefit)
            margin, harm, benefit = (size.partition(" ")[0] or "inf" for size in sizes)
            figures = [*bounds, harm, benefit, margin, score, shown.verdict]
        return [row.name, units.gain(row.gain), *figures, row.outcome]

    def _table(self) -> Table:
        first, alpha = self.results, self.singles[0].shown.alpha
        unit = ", in percentage points" if first.metric.in_points else ""
        notes = [
            "Each row compares the full model with one that is trained without that "
            "attribute and keeps the others. Gain is what it adds in "
            f"{first.metric.title} overall{unit}."
        ]
        bounds = f"one-sided {level(first, alpha)} bounds"
        if first.impact is None:
            header, sides = ["BoP", "Low", "High", "Proxy", "Verdict"], ">>>><"
            notes.append(
                f"BoP is the smallest gain of any group, and low and high are {bounds} "
                "on that."
            )
        else:
            header = ["Low", "High", "Harm", "Benefit", "Margin", "Proxy"]
            header, sides = [*header, "Verdict", "Finding"], ">>>>>><<"
            notes.append(
                f"Low and high are {bounds} on it. Harm and benefit are upper bounds "
                "on the groups' losses and on their gains, averaged over everyone. An "
                "attribute is negligible if its benefit is within the margin, the "
                "largest change taken not to matter."
            )
            if first.question.margin is None:
                notes.append("It is a twentieth of the loss without the attribute.")
        notes.append(
            "Proxy is how well the other columns predict it, as an AUC from 0.5 (not "
            "at all) to 1 (fully). The verdict is on whether every group gains"
            + (
                f" more than {argument('epsilon', first.epsilon)}."
                if first.epsilon
                else "."
            )
        )
        cells = [self._cells(row) for row in self.rows]
        tones = ["refuted" if row.shown.harmed.any() else "" for row in self.rows]
        return Table(["Attribute", "Gain", *header], cells, f"<>{sides}", tones, notes)

    def _at_least(self, row: Row) -> str:
        return f"at least {self.units.size(self.units.low(row.interval[0]))}"

    def _useful(self) -> Iterator[Fact]:
        gains = [
            f"{row.name} adds {self._at_least(row)}"
            for row in self.singles
            if row.finding not in (None, "negligible") and row.interval[0] > 0
            if not row.voided
        ]
        if gains:
            yield Fact("Useful", f"Overall, {listed(gains)}.")
        if small := [row for row in self.having("negligible") if row.interval[0] > 0]:
            text = (
                f"A gain is shown for {_names(small)}, but it is within the margin. If "
                f"so little matters to you, set a smaller {argument('margin')}."
            )
            yield Fact("Small", text)

    def _jointly(self) -> Iterator[Fact]:
        if (row := self.together) is None:
            return
        text = "Attributes that stand in for each other are each negligible alone, so "
        text += f"{_names(self.having('negligible'))} were also hidden together. "
        if row.finding == "negligible":
            text += "They are negligible that way too."
        elif row.interval[0] > 0:
            text += f"Together they add {self._at_least(row)}, which no one row shows."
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

    def _without_negligible(self) -> Iterator[str]:
        yield "No attribute is shown to be negligible."
        if doubted := [row for row in self.singles if row.voided]:
            yield f"Do not judge {_names(doubted)} by this table: see the warnings."
        for finding, text in {
            "harms_some": "For who is harmed by {}, read the attribute's own audit.",
            "helps_on_average": "On average, the data support reading {}.",
            "undecided": "More rows may decide on {}.",
        }.items():
            if rows := [row for row in self.having(finding) if not row.voided]:
                yield text.format(_names(rows))

    def _next(self) -> Fact:
        first, negligible = self.results, self.having("negligible")
        for caveat in self.singles[0].alerts:
            if caveat.severity == "blocker":
                return Fact("Next", caveat.remedy or "Do not decide on this table.")
        if first.impact is None:
            return Fact(
                "Next",
                f"By {first.metric.title}, which is not a mean over rows, no attribute "
                "can be shown to be negligible. Attributes that stand in for each "
                "other each gain little, so drop none on this table: audit with "
                f"{argument('metric', 'brier')} or "
                f"{argument('metric', 'net_benefit')}.",
            )
        if not negligible:
            return Fact("Next", " ".join(self._without_negligible()))
        names, code = _names(negligible), ""
        qualified = filter(None, [*negligible, self.together])
        alerts = [alert for row in qualified for alert in row.alerts]
        if self.together is not None and self.together.finding != "negligible":
            text = (
                f"drop one at most of {names}, and keep the others. To drop a second, "
                "audit the remaining attributes again, on fresh rows."
            )
        elif voiding := [alert for alert in alerts if _voids(alert) and alert.remedy]:
            return Fact("Next", voiding[0].remedy)
        else:
            hidden = [row.shown.hidden[0] for row in negligible]
            rest = ", if the others stay" if len(hidden) < len(self.singles) else ""
            text = f"this model can do without {names}{rest}."
            text += advice(
                python=" For that model, call export_blind() with", command=""
            )
            code = advice(python=argument("blind_to", hidden), command="")
        if not alerts:
            return Fact("Next", f"By {first.metric.title}, {text}", code=code)
        remedies = (
            alert.remedy for alert in alerts if alert.remedy and not _voids(alert)
        )
        opening = next(remedies, "Weigh the warnings first.")
        return Fact(
            "Next", f"{opening} By {first.metric.title} alone, {text}", code=code
        )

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
        if first.placebo is None:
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
            if first.approximate
            else f"at most {risk}"
        )
        text = (
            "The table allows for picking among "
            f"{count(len(self.singles), 'attribute')}. For each kind of bound, verdict "
            f"or finding, the chance that it is wrong for any attribute is {risk}; "
            "different kinds each have that chance."
        )
        if self.together is not None:
            text += (
                " The last row's set was chosen on these rows, so its bounds are at "
                f"{confidence(self.together.shown.alpha)}, which allows for every set "
                'that could have been. That one chance covers its "negligible" too.'
            )
        yield f"{text} This assumes that {first.method.conditions}."

    def card_results(self) -> list[tuple[str, str, str | float]]:
        """List the type, name and value of each result for a card's metadata."""
        return [
            (
                "bop_attribute",
                f"What {row.name} adds in {self.results.metric.title}, given the "
                "others",
                "; ".join([row.finding or row.shown.verdict, *row.briefs]),
            )
            for row in self.rows
        ]

    def document(self) -> Document:
        """Put it all in order."""
        first = self.results
        by = listed(first.labels.attributes)
        audited = (
            f"{count(first.n.sum(), row_noun(first))} in "
            f"{count(len(first.n), 'group')} by {by}, "
            f"{SOURCES[first.provenance.source]}."
        )
        found = [*self._useful(), *self._jointly(), *self._alone(), self._next()]
        return Document(
            title=TITLE,
            stamp=self.stamp,
            headline=self.headline,
            tone="inconclusive",
            warnings=list(self.warnings()),
            tables=[self._table()],
            details=[*found, Fact("Audited", audited)],
            caveats=list(self.caveats()),
            method=[Fact("Settings", "", code=settings(first))],
            version=version(first),
        )


def row_name(hidden: Sequence[str], attributes: Sequence[str]) -> str:
    """Name one attribute, or several that are hidden together."""
    spelling = spell_apart(attributes)
    return " + ".join(spelling[name] for name in hidden)
