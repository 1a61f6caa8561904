"""The words and the table for an audit of envy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Flags
from sklearn_bop._report import facts, verdict
from sklearn_bop._report.document import Document
from sklearn_bop._report.group_table import Table, at_odds
from sklearn_bop._report.labels import Labels
from sklearn_bop._report.summary import Fact, Positions, Summary
from sklearn_bop._text import count, first_few

TITLE = "Envy audit"
_ROWS = 12


@dataclass(frozen=True, eq=False)
class EnvyReport:
    """Pairs of groups, worst first.

    Attributes
    ----------
    summary : Summary
        Its groups are the pairs, and its blind model is the misreport.
    labels : Labels
        The names of the groups.
    pairs : ndarray of shape (n_pairs, 2)
        The positions in `labels` of the true and the reported group.
    tied : ndarray of bool
        The pairs in which no row scores differently.
    reasons : mapping
        Each of the summary's obstacles in words.
    stand_ins : mapping
        For each binned attribute, the value that is reported for each band.
    """

    summary: Summary
    labels: Labels
    pairs: Positions
    tied: Flags
    reasons: Mapping[str, str]
    stand_ins: Mapping[str, Mapping[Any, Any]]
    notes: Sequence[str]

    def name(self, i: Any) -> str:
        """Name a pair."""
        group, reported = self.pairs[i]
        return f"{self.labels[group]} -> {self.labels[reported]}"

    def _named(self, flags: Flags) -> str:
        positions = np.flatnonzero(flags)
        names = first_few(map(self.name, positions[:3]), 3, len(positions))
        return f"{count(len(positions), 'pair')} ({'; '.join(names)})"

    def _of_groups(self, flags: Flags) -> str:
        groups = np.unique(self.pairs[flags, 0])
        pairs, names = count(flags.sum(), "pair"), self.labels.few(groups)
        return f"{pairs}, of {count(len(groups), 'true group')} ({names})"

    @property
    def headline(self) -> str:
        """What follows the stamp."""
        summary = self.summary
        size, by = summary.units.threshold, summary.metric
        group = "group" if summary.included.all() else "included group"
        if summary.verdict == "refuted":
            n = len(np.unique(self.pairs[summary.having("refuted"), 0]))
            claim = "would be served better"
            if summary.epsilon < 0:
                claim += f", by more than {size},"
            elif summary.epsilon > 0:
                claim = f"would lose less than {size}, if anything,"
            claim = f"at least {count(n, group)} {claim} under another's attributes"
            return f"{claim}, judged by {by}."
        claim = (
            f"every {group} is served better under its own attributes than another's"
        )
        if summary.epsilon > 0:
            claim += f", by more than {size}"
        elif summary.epsilon < 0:
            claim = f"no {group} would gain {size} or more under another's attributes"
        if summary.verdict == "certified":
            return f"{claim}, judged by {by}."
        text = f"these data do not show that {claim}, nor the opposite, judged by {by}."
        if ties := self.blocking_ties.sum():
            text += (
                f" {count(ties, 'pair')} tied: that is no envy, but never certified."
            )
        return text

    @property
    def blocking_ties(self) -> Flags:
        """The tied pairs that no number of rows would certify."""
        summary = self.summary
        hopeless = summary.epsilon >= 0 or summary.obstacles == "variance"
        return np.asarray(self.tied & summary.included & hopeless)

    def warnings(self) -> Iterator[str]:
        """Yield what the verdict would mislead without."""
        summary = self.summary
        if summary.source == "training_rows":
            yield (
                "The model was trained or chosen on some or all of these rows, so the "
                "verdict has no guarantee. Audit held-out rows."
            )
        unrefuted = summary.failing & ~summary.having("refuted")
        if (envious := unrefuted & summary.harmed).any():
            yield (
                f"Misreporting is shown to do better in {self._named(envious)} that "
                "the verdict excludes or tolerates."
            )
        if (short := unrefuted & ~envious).any():
            yield (
                f"Without {argument('min_group_size')}, {self._named(short)} would be "
                "refuted."
            )
        for alert in summary.alerts:
            yield f"{alert.brief.capitalize()}. {alert.remedy}".strip()

    def _table(self) -> Table:
        summary, units, odd = self.summary, self.summary.units, at_odds(self.summary)
        rows, shown = [], np.argsort(~summary.failing, kind="stable")
        if len(shown) > _ROWS:
            shown = shown[np.argsort(summary.small[shown], kind="stable")][:_ROWS]
        for i in shown:
            status = f"{summary.status[i]}*" if odd[i] else summary.status[i]
            status += ", tied" if self.tied[i] else ""
            figures = f"{summary.n[i]:,}", units.gain(summary.gain[i])
            rows.append([self.name(i), *figures, *summary.bounds(i), status])
        unit = ", in percentage points," if summary.points else ""
        notes = [
            f"Gain is how much better{unit} a group's {summary.metric} is with its "
            "true attributes than with the reported ones: below 0, misreporting does "
            f"better. Low and high are one-sided {summary.level(summary.alpha)} bounds "
            "on it; high is widened for testing "
            f"{count(summary.included.sum(), 'pair')}."
        ]
        if odd[shown].any():
            notes.append(
                "* A status allows for all the pairs, so it can differ from them."
            )
        if others := len(self.pairs) - len(shown):
            notes.append(f"Not shown: {count(others, 'pair')}; by_pair lists them all.")
        header = ["Group -> reported as", "Rows", "Gain", "Low", "High", "Status"]
        return Table(header, rows, "<>>>><", summary.status[shown].tolist(), notes)

    def _facts(self) -> Iterator[Fact]:
        summary, units = self.summary, self.summary.units
        statuses = zip(*np.unique(summary.status, return_counts=True), strict=True)
        parts = ", ".join(f"{number:,} {status}" for status, number in statuses)
        yield Fact(
            "Pairs",
            f"{len(self.pairs):,} among the groups by "
            f"{facts.listed(self.labels.attributes)}: {parts}. The rows are "
            f"{facts.SOURCES[summary.source]}.",
        )
        if (ties := self.blocking_ties).any():
            remedy = (
                f"To certify that misreporting gains little, pass a negative "
                f"{argument('epsilon')}"
            )
            if (summary.obstacles[ties] != "").any():
                remedy += ", with a metric of decisions such as accuracy"
            yield Fact(
                "Tied",
                f"In {count(ties.sum(), 'pair')}, misreporting changes no row's "
                "result. That is no sign of envy, but a pair that ties is never "
                f"certified here, on any number of rows. {remedy}.",
            )
        if summary.verdict == "refuted" and summary.epsilon <= 0:
            yield Fact(
                "Next",
                f"By {summary.metric}, the model has better predictions for these "
                "groups than it gives them. Let it tell them apart, with interactions "
                "or a model for each group, and audit fresh rows.",
            )
        large = summary.large
        if summary.verdict == "inconclusive" and large.any():
            low = float(summary.low[large].min())
            claim = (
                f"gains at most {units.size(units.low(low))}"
                if low < 0
                else "gains nothing"
            )
            yield Fact(
                "At most",
                f"In the {count(large.sum(), 'pair')} large enough to judge, "
                f"misreporting {claim}.",
            )

    def _caveats(self) -> Iterator[str]:
        summary = self.summary
        yield (
            f'"Better" is by {summary.metric}: it means a more correct prediction, not '
            "a more favourable one. A misreport changes only the attributes."
        )
        for name, values in self.stand_ins.items():
            ranked = sorted((value, band) for band, value in values.items() if band)
            bands = "; ".join(f"{value:.6g} for {band}" for value, band in ranked)
            yield (
                f"To report another band of {name}, a row takes that band's median "
                f"among the audited rows: {bands}. Other values were not tried. A row "
                "that stays in its band keeps its own value."
            )
        if not summary.included.all():
            least = count(summary.settings["min_group_size"], "row")
            yield (
                f"Pairs with fewer than {least} are excluded: the verdict says nothing "
                f"about {self._of_groups(~summary.included)}."
            )
        if (empty := summary.having("no data")).any():
            yield (
                f"The {summary.metric} cannot be measured for {self._named(empty)}, "
                "which rules out certification."
            )
        for obstacle, reason in self.reasons.items():
            flags = (
                summary.included & ~empty & ~self.tied & (summary.obstacles == obstacle)
            )
            if flags.any():
                yield (
                    f"A pair with {reason} is never certified or refuted. That holds "
                    f"for {self._of_groups(flags)}."
                )
        yield from self.notes
        yield facts.guarantee(summary)

    def results(self) -> list[tuple[str, str, str | float]]:
        """List the type, name and value of each result for a card's metadata."""
        summary = self.summary
        name = (
            f"Every group's gain in {summary.metric} over any misreport exceeds "
            f"{summary.epsilon:.15g}?"
        )
        parts = [verdict.stamp(summary).lower(), *self.warnings()]
        if not summary.included.all():
            parts.insert(
                1, f"covers {summary.included.sum():,} of {len(self.pairs):,} pairs"
            )
        return [("bop_envy_verdict", name, "; ".join(parts))]

    def document(self) -> Document:
        """Put it all in order."""
        summary, warnings = self.summary, list(self.warnings())
        return Document(
            title=TITLE,
            stamp=verdict.stamp(summary),
            headline=self.headline,
            tone=verdict.tone(summary, warned=bool(warnings)),
            warnings=warnings,
            tables=[self._table()],
            details=list(self._facts()),
            caveats=list(self._caveats()),
            method=[facts.settings(summary)],
            version=summary.version,
        )
