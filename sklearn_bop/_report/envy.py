"""The words and the table for an audit of envy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Flags, Positions
from sklearn_bop._caveats import Caveat
from sklearn_bop._report.document import Document, Fact
from sklearn_bop._report.group_table import Table, at_odds
from sklearn_bop._report.phrases import (
    SOURCES,
    bounds,
    guarantee,
    level,
    listed,
    settings,
    stamp,
    tone,
    version,
)
from sklearn_bop._results.labels import Labels
from sklearn_bop._results.results import Results
from sklearn_bop._text import count, first_few

TITLE = "Envy audit"
_ROWS = 12


@dataclass(frozen=True, eq=False)
class EnvyReport:
    """Pairs of groups, worst first.

    Attributes
    ----------
    results : Results
        Its groups are the pairs, and its blind model is the misreport.
    labels : Labels
        The names of the groups.
    pairs : ndarray of shape (n_pairs, 2)
        The positions in `labels` of the true and the reported group.
    tied : ndarray of bool
        The pairs in which no row scores differently.
    stand_ins : mapping
        For each binned attribute, the value that is reported for each band.
    """

    results: Results
    labels: Labels
    pairs: Positions
    tied: Flags
    stand_ins: Mapping[str, Mapping[Any, Any]]
    caveats: list[Caveat]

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
        results = self.results
        size, by = results.groups.units.threshold, results.metric.title
        group = "group" if results.groups.included.all() else "included group"
        if results.groups.verdict == "refuted":
            n = len(np.unique(self.pairs[results.groups.having("refuted"), 0]))
            claim = "would be served better"
            if results.epsilon < 0:
                claim += f", by more than {size},"
            elif results.epsilon > 0:
                claim = f"would lose less than {size}, if anything,"
            claim = f"at least {count(n, group)} {claim} under another's attributes"
            return f"{claim}, judged by {by}."
        claim = (
            f"every {group} is served better under its own attributes than another's"
        )
        if results.epsilon > 0:
            claim += f", by more than {size}"
        elif results.epsilon < 0:
            claim = f"no {group} would gain {size} or more under another's attributes"
        if results.groups.verdict == "certified":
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
        results = self.results
        hopeless = results.epsilon >= 0 or results.groups.method.obstacles == "variance"
        return np.asarray(self.tied & results.groups.included & hopeless)

    def warnings(self) -> Iterator[str]:
        """Yield what the verdict would mislead without."""
        results = self.results
        for caveat in self.caveats:
            if caveat.severity != "note":
                yield f"{caveat.brief.capitalize()}. {caveat.remedy}".strip()
        unrefuted = results.groups.failing & ~results.groups.having("refuted")
        if (envious := unrefuted & results.groups.losing).any():
            yield (
                f"Misreporting is shown to do better in {self._named(envious)} that "
                "the verdict excludes or tolerates."
            )
        if (short := unrefuted & ~envious).any():
            yield (
                f"Without {argument('min_group_size')}, {self._named(short)} would be "
                "refuted."
            )

    def _table(self) -> Table:
        results, units, odd = (
            self.results,
            self.results.groups.units,
            at_odds(self.results),
        )
        rows, shown = [], np.argsort(~results.groups.failing, kind="stable")
        shown = shown[~results.groups.private[shown]]
        if len(shown) > _ROWS:
            shown = shown[np.argsort(results.small[shown], kind="stable")][:_ROWS]
        for i in shown:
            status = (
                f"{results.groups.status[i]}*" if odd[i] else results.groups.status[i]
            )
            status += ", tied" if self.tied[i] else ""
            figures = f"{results.groups.n[i]:,}", units.gain(results.groups.gain[i])
            rows.append([self.name(i), *figures, *bounds(results, i), status])
        unit = ", in percentage points," if results.metric.in_points else ""
        notes = [
            f"Gain is how much better{unit} a group's {results.metric.title} is with "
            "its true attributes than with the reported ones: below 0, misreporting "
            f"does better. Low and high are one-sided {level(results, results.alpha)} "
            "bounds on it; high is widened for testing "
            f"{count(results.groups.included.sum(), 'pair')}."
        ]
        if odd[shown].any():
            notes.append(
                "* A status allows for all the pairs, so it can differ from them."
            )
        if others := len(self.pairs) - len(shown):
            notes.append(f"Not shown: {count(others, 'pair')}; by_pair lists them all.")
        header = ["Group -> reported as", "Rows", "Gain", "Low", "High", "Status"]
        return Table(
            header, rows, "<>>>><", results.groups.status[shown].tolist(), notes
        )

    def _facts(self) -> Iterator[Fact]:
        results, units = self.results, self.results.groups.units
        statuses = zip(
            *np.unique(results.groups.status, return_counts=True), strict=True
        )
        parts = ", ".join(f"{number:,} {status}" for status, number in statuses)
        yield Fact(
            "Pairs",
            f"{len(self.pairs):,} among the groups by "
            f"{listed(self.labels.attributes)}: {parts}. The rows are "
            f"{SOURCES[results.provenance.source]}.",
        )
        if (ties := self.blocking_ties).any():
            remedy = (
                f"To certify that misreporting gains little, pass a negative "
                f"{argument('epsilon')}"
            )
            if (results.groups.method.obstacles[ties] != "").any():
                remedy += ", with a metric of decisions such as accuracy"
            yield Fact(
                "Tied",
                f"In {count(ties.sum(), 'pair')}, misreporting changes no row's "
                "result. That is no sign of envy, but a pair that ties is never "
                f"certified here, on any number of rows. {remedy}.",
            )
        if results.groups.verdict == "refuted" and results.epsilon <= 0:
            yield Fact(
                "Next",
                f"By {results.metric.title}, the model has better predictions for "
                "these groups than it gives them. Let it tell them apart, with "
                "interactions or a model for each group, and audit fresh rows.",
            )
        large = results.groups.large
        if results.groups.verdict == "inconclusive" and large.any():
            low = float(results.groups.low[large].min())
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
        results = self.results
        yield (
            f'"Better" is by {results.metric.title}: it means a more correct '
            "prediction, not a more favourable one. A misreport changes only the "
            "attributes."
        )
        for name, values in self.stand_ins.items():
            ranked = sorted((value, band) for band, value in values.items() if band)
            bands = "; ".join(f"{value:.6g} for {band}" for value, band in ranked)
            yield (
                f"To report another band of {name}, a row takes that band's median "
                f"among the audited rows: {bands}. Other values were not tried. A row "
                "that stays in its band keeps its own value."
            )
        if not results.groups.included.all():
            least = count(results.question.min_group_size, "row")
            yield (
                f"Pairs with fewer than {least} are excluded: the verdict says nothing "
                f"about {self._of_groups(~results.groups.included)}."
            )
        if (empty := results.groups.having("no data")).any():
            yield (
                f"The {results.metric.title} cannot be measured for "
                f"{self._named(empty)}, which rules out certification."
            )
        for obstacle, reason in results.groups.method.reasons.items():
            flags = (
                results.groups.included
                & ~empty
                & ~self.tied
                & (results.groups.method.obstacles == obstacle)
            )
            if flags.any():
                yield (
                    f"A pair with {reason} is never certified or refuted. That holds "
                    f"for {self._of_groups(flags)}."
                )
        yield from (c.text for c in self.caveats if c.severity == "note")
        yield guarantee(results)

    def card_results(self) -> list[tuple[str, str, str | float]]:
        """List the type, name and value of each result for a card's metadata."""
        results = self.results
        name = (
            f"Every group's gain in {results.metric.title} over any misreport exceeds "
            f"{results.epsilon:.15g}?"
        )
        parts = [stamp(results, self.caveats).lower(), *self.warnings()]
        if not results.groups.included.all():
            covered = results.groups.included.sum()
            parts.insert(1, f"covers {covered:,} of {len(self.pairs):,} pairs")
        return [("bop_envy_verdict", name, "; ".join(parts))]

    def document(self) -> Document:
        """Put it all in order."""
        results, warnings = self.results, list(self.warnings())
        return Document(
            title=TITLE,
            stamp=stamp(results, self.caveats),
            headline=self.headline,
            tone=tone(results, warned=bool(warnings)),
            warnings=warnings,
            tables=[self._table()],
            opening=list(self._facts()),
            caveats=list(self._caveats()),
            method=[Fact("Settings", "", code=settings(results))],
            version=version(results),
        )
