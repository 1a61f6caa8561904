"""Answer the people who are asked for their attributes."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sklearn_bop._audit import Audit
from sklearn_bop._data.values import Key
from sklearn_bop._pickles import Stored
from sklearn_bop._results.caveats import list_caveats
from sklearn_bop._text import align, bullets, fill, quote

_LUCK = "We cannot tell: it could be luck in training"


class DisclosureTable(Stored, dict[str, Any]):
    """A dict of equal-length columns that prints as questions and answers."""

    labels: tuple[str, ...] = ()
    approximate = False
    basis = ""
    caveats: tuple[str, ...] = ()

    def __repr__(self) -> str:
        rows: list[tuple[str, ...]] = [
            ("group", "rows", "model served", "does telling us this help you?")
        ]
        sizes = [f"{n:,}" for n in self["n"]]
        rows += zip(self.labels, sizes, self["served"], self["answer"], strict=True)
        lines = [align(rows, "<><<"), ""]
        if self.basis:
            lines.append(fill(self.basis))
        lines.append("Each answer is about a group's average, not about one person.")
        if self.approximate:
            lines.append("The answers are approximate.")
        if self.caveats:
            lines += ["", bullets(self.caveats)]
        return "\n".join(lines)


def disclose(audit: Audit, personalized: Collection[Key]) -> DisclosureTable:
    """Tabulate the audit behind a selective model."""
    columns, served = audit.by_group, set(personalized)
    kept = "group", "n", "gain", "gain_low", "gain_high", "status"
    table = DisclosureTable({name: columns[name] for name in kept})
    models = ["personalized" if k in served else "blind" for k in columns["group"]]
    answers = _answers(audit)
    table["served"] = np.array(models, dtype=object)
    table["answer"] = np.array(answers, dtype=object)
    table.labels, table.approximate = audit.group_labels, audit.approximate
    table.basis, table.caveats = _basis(audit), audit.caveats
    return table


def _basis(audit: Audit) -> str:
    asked = quote(audit._results.hidden)
    at = "" if audit.threshold is None else f" at a threshold of {audit.threshold:g}"
    basis = f"Telling us {asked} is judged by {audit.metric_title}{at}"
    if audit.placebo is not None:
        return f"{basis}, and checked against placebos."
    return (
        f"{basis}, for these two fitted models. A useless attribute can get a Yes or a "
        "No too; the auditor's n_placebos=19 checks that."
    )


def _answers(audit: Audit) -> list[str]:
    """Answer each group, and withhold or qualify what the audit's warnings undo."""
    results, answers = audit._results, []
    beyond = results.beyond_placebo
    doubted = any(
        caveat.severity == "blocker" or caveat.code == "ignored_attributes"
        for caveat in list_caveats(results)
    )
    for i, status in enumerate(results.status):
        answer = _answer(status, audit.epsilon, beyond is None or beyond[i])
        if status in ("certified", "refuted") and doubted:
            answer = "We cannot tell: see below"
        elif status == "certified" and results.rare_loss[i]:
            answer += ", but more cases of a rare class are missed"
        answers.append(answer)
    return answers


def _answer(status: str, epsilon: float, beyond_placebo: bool) -> str:
    """Say only what the status shows, which depends on the threshold's sign."""
    size = f"{abs(epsilon):g}"
    if status == "certified":
        if epsilon < 0:
            return f"It may not, but it costs less than {size}"
        if not beyond_placebo:
            return _LUCK
        return f"Yes, by more than {size}" if epsilon else "Yes"
    if status == "refuted":
        if epsilon > 0:
            return f"Not by as much as {size}"
        return "No, it would harm you" if beyond_placebo else _LUCK
    return {
        "inconclusive": "We cannot tell",
        "excluded": "We cannot tell: too few rows",
        "no data": "We cannot tell: no data",
    }[status]
