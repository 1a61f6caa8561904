"""An audit for each attribute, and a table that allows for their number."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_bop._audit.audit import Audit
from sklearn_bop._extras import require
from sklearn_bop._report.attributes import AttributeReport, AttributeRow
from sklearn_bop._report.document import Document, Form
from sklearn_bop._report.formats import Reported
from sklearn_bop._tally.records import finite
from sklearn_bop._version import __version__

_CHOSEN = (
    "These attributes were chosen on the audited rows, as those that are negligible "
    "alone. alpha is lowered to allow for every set that could have been chosen."
)


def _corrected(audit: Audit, n_choices: int) -> Audit:
    """Ask again, for an audit that is picked from among `n_choices`."""
    return Audit(audit._results.asking(alpha=audit.alpha / n_choices))


class AttributeAudits(Reported, Mapping[str, Audit]):
    """What each attribute adds to a model: a mapping from its name to an `Audit`.

    Get one from `audit_attributes`, and print it. Each entry is at the `alpha` that
    you asked for, which suits an attribute chosen beforehand. The table divides
    `alpha` by the number of attributes, so that you may pick from it.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_bop import PersonalizationAuditor, audit_attributes
    >>> from sklearn_bop.datasets import make_personalization
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group"]
    ... )
    >>> train, test = (make_personalization(2000, random_state=i) for i in (0, 1))
    >>> audits = audit_attributes(auditor, *train, *test)
    >>> audits["sex"].alpha, audits.by_attribute["alpha"].tolist()
    (0.05, [0.025, 0.025])
    """

    def __init__(self, audits: Mapping[str, Audit]) -> None:
        self._audits = dict(audits)
        self._together: Audit | None = None

    def __getitem__(self, attribute: str) -> Audit:
        return self._audits[attribute]

    def __iter__(self) -> Iterator[str]:
        return iter(self._audits)

    def __len__(self) -> int:
        return len(self._audits)

    def __getstate__(self) -> dict[str, Any]:
        return {"_audits": self._audits, "_together": self._together}

    @cached_property
    def together(self) -> Audit | None:
        """The audit of hiding all the negligible attributes, if there are several.

        The data chose that set, so `alpha` is divided by the number of sets of two or
        more attributes.
        """
        if self._together is None:
            return None
        # If t of m attributes are truly negligible, the others' rows spend (m - t) / m
        # of alpha, and the 2**t - t - 1 sets among the t spend at most the rest. So
        # every "negligible" in the table holds at once.
        n_sets = 2 ** len(self) - len(self) - 1
        return _corrected(self._together, n_sets).with_caveats(_CHOSEN)

    @cached_property
    def _shown(self) -> list[Audit]:
        return [_corrected(audit, len(self)) for audit in self.values()]

    def overrule(self, *codes: str) -> "AttributeAudits":
        """Return these audits without some blockers, as `Audit.overrule` does."""
        return self._changed(lambda audit: audit.overrule(*codes))

    def with_names(
        self,
        outcome: str | None = None,
        decision: str | None = None,
        levels: Mapping[str, Mapping[Any, str]] | None = None,
    ) -> "AttributeAudits":
        """Return this in your readers' words, as `Audit.with_names` does."""
        return self._changed(lambda audit: audit.with_names(outcome, decision, levels))

    def _changed(self, change: Callable[[Audit], Audit]) -> "AttributeAudits":
        changed = AttributeAudits({name: change(audit) for name, audit in self.items()})
        changed._together = None if self._together is None else change(self._together)
        return changed

    def _negligible(self) -> list[str]:
        """List those that add too little to matter, allowing for their number."""
        choices = (audit._results.choice for audit in self._shown)
        pairs = zip(self, choices, strict=True)
        return [name for name, choice in pairs if choice.little_benefit]

    @property
    def _report(self) -> AttributeReport:
        singles = list(map(_row, self._shown, self.values()))
        if self._together is None or self.together is None:
            return AttributeReport(singles, None)
        return AttributeReport(singles, _row(self.together, self._together))

    def _document(self, form: Form) -> Document:
        return self._report.document()

    @property
    def by_attribute(self) -> dict[str, Any]:
        """The table, as a dict of columns. A last entry may be that of `together`.

        `attribute`, `together` and `alpha` say what was hidden, and at which level the
        entry is. `gain`, `gain_low`, `gain_high`, `max_harm`, `max_benefit`, `margin`
        and `finding` are as in `Impact`; without one, all but the first are missing.
        `bop`, `bop_low`, `bop_high`, `verdict` and `approximate` are as in `Audit`.
        `predictability` is an AUC, and `warnings` says what qualifies the entry.
        `action` is as in `Recommendation`, where "blind" is the model that lacks the
        attribute. Go by it, and not by `finding`, which can hide a small group.
        """
        records = self._records(self._report)
        columns = {name: [record[name] for record in records] for name in records[0]}
        words = "attribute", "verdict", "finding", "warnings", "action"
        return {
            k: np.array(v, object if k in words else None) for k, v in columns.items()
        }

    @staticmethod
    def _records(report: AttributeReport) -> list[dict[str, Any]]:
        records = []
        for row in report.rows:
            shown, impact = row.shown, row.shown.impact
            low, high = impact.gain_interval if impact else (np.nan, np.nan)
            sizes = "max_harm", "max_benefit", "margin"
            records.append(
                {"attribute": " + ".join(shown.groups.hidden)}
                | {"together": row is report.together, "alpha": shown.alpha}
                | {"gain": shown.overall_gain, "gain_low": low, "gain_high": high}
                | {name: getattr(impact, name, np.nan) for name in sizes}
                | {"finding": impact and impact.finding, "bop": shown.groups.bop}
                | dict(
                    zip(("bop_low", "bop_high"), shown.groups.bop_interval, strict=True)
                )
                | {
                    "verdict": shown.groups.verdict,
                    "approximate": shown.groups.approximate,
                }
                | {"predictability": row.predictability}
                | {"warnings": "; ".join(row.briefs), "action": row.action}
            )
        return records

    def to_frame(self) -> Any:
        """Return `by_attribute` as a pandas DataFrame."""
        pandas = require("pandas", extra="pandas", purpose="AttributeAudits.to_frame")
        return pandas.DataFrame(self.by_attribute)

    def to_json(self) -> str:
        """Return the table, and each audit as `Audit.from_json` reads it."""
        report, together = self._report, self.together
        document = {
            "sklearn_bop_version": __version__,
            "by_attribute": finite(self._records(report)),
            "caveats": report.document().caveats,
            "audits": {name: json.loads(a.to_json()) for name, a in self.items()},
            "together": together and json.loads(together.to_json()),
        }
        return json.dumps(document, indent=2, allow_nan=False)

    def __repr__(self) -> str:
        return f"<AttributeAudits of {list(self)}>"


def _row(shown: Audit, alone: Audit) -> AttributeRow:
    return AttributeRow(shown._results, alone._results)
