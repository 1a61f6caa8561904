"""Answer, for each group, "does telling us this help you?"."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sklearn_bop._audit import Audit
from sklearn_bop._data.values import Key


class DisclosureTable(dict[str, Any]):
    """A dict of equal-length columns that prints as questions and answers."""

    labels: tuple[str, ...] = ()
    approximate = False

    def __repr__(self) -> str:
        rows = [("group", "rows", "model served", "does telling us this help you?")]
        sizes = [f"{n:,}" for n in self["n"]]
        rows += zip(self.labels, sizes, self["served"], self["answer"], strict=True)
        a, b, c, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = [f"{r[0]:<{a}}  {r[1]:>{b}}  {r[2]:<{c}}  {r[3]}" for r in rows]
        lines += ["", "Each answer is about a group's average, not about one person."]
        return "\n".join(lines + ["The answers are approximate."] * self.approximate)


def _answer(status: str, epsilon: float) -> str:
    """Say only what the status shows, which depends on the threshold's sign."""
    size = f"{abs(epsilon):g}"
    if status == "certified":
        if epsilon < 0:
            return f"It may not, but it costs less than {size}"
        return f"Yes, by more than {size}" if epsilon else "Yes"
    if status == "refuted":
        return f"Not by as much as {size}" if epsilon > 0 else "No, it would harm you"
    return {
        "inconclusive": "We cannot tell",
        "excluded": "We cannot tell: too few rows",
        "no data": "We cannot tell: no data",
    }[status]


def disclosure_table(audit: Audit, personalized: Collection[Key]) -> DisclosureTable:
    """Add the model served and a plain answer to the audit's table of groups."""
    columns, served = audit.by_group, set(personalized)
    kept = "group", "n", "gain", "gain_low", "gain_high", "status"
    table = DisclosureTable({name: columns[name] for name in kept})
    table["served"] = np.array(
        ["personalized" if key in served else "blind" for key in columns["group"]],
        dtype=object,
    )
    answers = [_answer(status, audit.epsilon) for status in columns["status"]]
    table["answer"] = np.array(answers, dtype=object)
    table.labels, table.approximate = audit.group_labels, audit.approximate
    return table
