"""Whether any group would be served better under another group's attributes."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_bop._arrays import Flags
from sklearn_bop._audit import storage
from sklearn_bop._caveats import Caveat, gravest_first
from sklearn_bop._data.values import Key
from sklearn_bop._extras import require
from sklearn_bop._report.document import Document, Form
from sklearn_bop._report.envy import EnvyReport
from sklearn_bop._report.formats import Reported
from sklearn_bop._results.blind_spots import find_blind_spot
from sklearn_bop._results.caveats import blind_spot, training_rows
from sklearn_bop._results.groups import GroupResults, Verdict
from sklearn_bop._results.labels import Labels
from sklearn_bop._results.methods import Method, choose_method
from sklearn_bop._results.provenance import Provenance
from sklearn_bop._results.question import Question
from sklearn_bop._results.results import Results
from sklearn_bop._tally.sums import Counts, Ranks, Sums
from sklearn_bop._tally.tally import Tally


class _Pairs(GroupResults):
    """Its groups are pairs. They share rows, so their tests are dependent."""

    @cached_property
    def method(self) -> Method:
        """The tests of single pairs."""
        method = choose_method(self.tally, sequential=False)
        method.independent = False
        return method


class _PairResults(Results):
    """The results for pairs, which have no sum and no error rates of their own."""

    impact = None

    @cached_property
    def groups(self) -> GroupResults:
        """The results of the pairs."""
        return _Pairs(self.tally, self.question, self.provenance)

    @cached_property
    def small(self) -> Flags:
        """The pairs that are too small to judge, and of which nothing is shown."""
        pairs = self.groups
        return np.asarray(~(pairs.sizeable | pairs.passing | pairs.failing))


class EnvyAudit(Reported):
    """Whether every group is served best under its own attributes.

    Get one from `audit_envy`, and print it. It holds a few sums for each ordered pair
    of groups, never rows.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_bop import PersonalizationAuditor, audit_envy
    >>> from sklearn_bop.datasets import make_personalization
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group"]
    ... ).fit(*make_personalization(2000, random_state=0))
    >>> envy = audit_envy(auditor, *make_personalization(2000, random_state=1))
    >>> list(envy.by_pair)
    ['group', 'reported', 'n', 'gain', 'gain_low', 'gain_high', 'status']
    """

    def __init__(
        self,
        tally: Tally,
        provenance: Provenance,
        question: Question,
        *,
        attributes: Sequence[str],
        groups: Sequence[Key],
        stand_ins: Mapping[str, Mapping[Any, Any]],
    ) -> None:
        # The tally's groups are pairs of positions in `groups`: true, then reported.
        self._results = _PairResults.of(tally, question, provenance)
        self._attributes, self._groups = tuple(attributes), list(groups)
        self._stand_ins = stand_ins

    def __getstate__(self) -> dict[str, Any]:
        found = self._results
        return {
            "tally": storage.write_state(found.tally, self._results.provenance),
            "question": vars(found.question),
            "attributes": self._attributes,
            "groups": self._groups,
            "stand_ins": self._stand_ins,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        tally, provenance = storage.read_state(state.pop("tally"))
        question = Question(**state.pop("question"))
        EnvyAudit.__init__(self, tally, provenance, question, **state)

    @property
    def verdict(self) -> Verdict:
        """The answer: "certified", "refuted" or "inconclusive".

        Certified means that every pair's gain exceeds `epsilon`, and refuted that one
        falls short of it.
        """
        return self._results.groups.verdict

    @property
    def approximate(self) -> bool:
        """Whether the chance of a wrong verdict can exceed `alpha`; see `caveats`."""
        return self._results.groups.approximate

    @property
    def caveats(self) -> tuple[str, ...]:
        """Sentences on how attributes were misreported, and on what is left out."""
        return self._report.document().all_caveats

    @property
    def by_pair(self) -> dict[str, Any]:
        """A dict of equal-length columns with an entry per pair, worst gain first.

        `gain` is that of the `n` rows of `group` with their true attributes, over the
        same rows with those of `reported`: below 0, misreporting does better.
        `gain_low` is at level `alpha`, and `gain_high` at `alpha` over the number of
        pairs. `status` allows for that number by Holm's rule.
        """
        columns = self._results.columns()
        sides = zip(("group", "reported"), self._report.pairs.T, strict=True)
        names = "n", "gain", "gain_low", "gain_high", "status"
        keys = {side: [self._groups[i] for i in at] for side, at in sides}
        return keys | {name: columns[name] for name in names}

    @property
    def _report(self) -> EnvyReport:
        found, tally = self._results, self._results.tally
        limits = {
            "approximate": found.groups.method.caveat,
            "metric": tally.metric.caveat,
        }
        caveats = [
            *training_rows(found.groups),
            *blind_spot(found.groups, find_blind_spot(found.errors)),
            *(Caveat(code, "note", text) for code, text in limits.items() if text),
            *found.provenance.caveats,
        ]
        return EnvyReport(
            results=found,
            labels=Labels(self._attributes, self._groups, tuple(self._stand_ins)),
            pairs=np.array(tally.groups),
            tied=(_spread(tally.sums) == 0) & (found.groups.gain == 0),
            stand_ins=self._stand_ins,
            caveats=list(gravest_first(caveats)),
        )

    def _document(self, form: Form) -> Document:
        return self._report.document()

    def overrule(self, *codes: str) -> "EnvyAudit":
        """Return this audit without some blockers, as `Audit.overrule` does."""
        changed, found = copy(self), self._results
        changed._results = replace(
            found, provenance=found.provenance.overruling(*codes)
        )
        return changed

    def to_frame(self) -> Any:
        """Return `by_pair` as a pandas DataFrame."""
        pandas = require("pandas", extra="pandas", purpose="EnvyAudit.to_frame")
        return pandas.DataFrame(self.by_pair)

    def __repr__(self) -> str:
        verdict = f"{self.verdict} (approximate)" if self.approximate else self.verdict
        metric = self._results.tally.metric.name
        return f"<EnvyAudit of {metric} by {list(self._attributes)}: {verdict}>"


def _spread(sums: Sums) -> Any:
    """Return what is 0 if a pair's gain is the same on every row."""
    if isinstance(sums, Counts):
        return sums.wins + sums.losses
    return sums.variance if isinstance(sums, Ranks) else sums.arrays()["squares"]
