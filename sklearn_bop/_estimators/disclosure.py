"""Answer the people who are asked for their attributes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Floats
from sklearn_bop._audit import Audit
from sklearn_bop._pickles import Stored
from sklearn_bop._report.advice import action_stamp
from sklearn_bop._report.phrases import be, people, span_of
from sklearn_bop._report.reason import reason
from sklearn_bop._results.costs import people_served
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import percent
from sklearn_bop._tally.shuffles import N_SHUFFLES
from sklearn_bop._text import align, bullets, count, fill, quote

_LUCK = "We cannot tell: it could be luck in training"
_UNKNOWN = {
    "excluded": "We cannot tell: too few rows",
    "no data": "We cannot tell: no data",
}


class DisclosureTable(Stored, dict[str, Any]):
    """A dict of equal-length columns that prints as questions and answers."""

    labels: tuple[str, ...] = ()
    approximate = False
    basis = ""
    summary: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()

    def __repr__(self) -> str:
        rows: list[tuple[str, ...]] = [
            ("group", "rows", "model served", "does telling us this help you?")
        ]
        sizes = [f"{n:,}" for n in self["n"]]
        served = [
            f"blend, {percent(self['share'][i])}" if name == "blend" else name
            for i, name in enumerate(self["served"])
        ]
        rows += zip(self.labels, sizes, served, self["answer"], strict=True)
        lines = [align(rows, "<><<"), "", *map(fill, self.summary)]
        if self.basis:
            lines.append(fill(self.basis))
        lines.append("Each answer is about a group's average, not about one person.")
        if self.approximate:
            lines.append("The answers are approximate.")
        if self.caveats:
            lines += ["", bullets(self.caveats)]
        return "\n".join(lines)


def name_models(shares: Floats) -> NDArray[np.str_]:
    """Name the model that each share of the personalized twin amounts to."""
    return np.select([shares == 0, shares == 1], ["blind", "personalized"], "blend")


def disclose(audit: Audit, shares: Floats, gain_kept: float) -> DisclosureTable:
    """Tabulate the audit behind a selective model, with its groups' `shares`."""
    columns, results = audit.by_group, audit._results
    kept = "group", "n", "gain", "gain_low", "gain_high", "status"
    table = DisclosureTable({name: columns[name] for name in kept})
    for name in "gain", "gain_low", "gain_high":
        table[name] = np.where(results.groups.private, np.nan, table[name])
    answers = [_answer(results, i, share) for i, share in enumerate(shares)]
    table["served"] = name_models(shares).astype(object)
    table["answer"] = np.array(answers, dtype=object)
    table["share"] = shares
    table.labels, table.approximate = audit.group_labels, audit.approximate
    table.summary = (
        _cost(results, shares, gain_kept),
        f"The advice on the two twins is: {action_stamp(results)}. {reason(results)}",
    )
    table.basis, table.caveats = _basis(audit), audit.caveats
    return table


def _cost(results: Results, shares: Floats, kept: float) -> str:
    """Say whom the model personalizes, and what it keeps of the gain."""
    if not shares.any():
        return "This model serves the blind twin to everyone."
    served = percent(people_served(results, shares > 0))
    text = f"This model personalizes for {served} of {people(results)}"
    if kept >= 0:
        text += (
            f", and gains {percent(kept)} as much as the personalized twin on the rows "
            "that chose its groups"
        )
    text += "."
    if unproven := int(((shares == 1) & ~results.groups.having("certified")).sum()):
        groups = count(unproven, "group")
        text += f" It does so for {groups} that {be(unproven)} not shown to gain."
    if "blend" in name_models(shares):
        text += " A blend goes the given part of the way from blind to personalized."
    return text


def _basis(audit: Audit) -> str:
    asked = quote(audit._results.groups.hidden)
    rule, at = audit._results.tally.rule, ""
    if rule.span is not None:
        at = f" over {span_of(rule.span)}"
    elif rule.threshold is not None:
        at = f" at a threshold of {rule.threshold:g}"
    basis = f"Telling us {asked} is judged by {audit.metric_title}{at}"
    if audit.placebo is not None:
        return f"{basis}, and checked against placebos."
    if audit._results.choice.shuffles is None:
        return f"{basis}, for these two models."
    return f"{basis}. Any gain is checked against {N_SHUFFLES} shuffles of the answers."


def _answer(results: Results, i: int, share: float) -> str:
    """Word the recommendation's evidence on a group, for the model that it gets."""
    choice, beyond, epsilon = results.choice, results.beyond_placebo, results.epsilon
    # A blend is served only if it passed its own test, and its own placebos.
    blended = 0 < share < 1
    status = "certified" if blended else results.groups.status[i]
    lucky = not (blended or beyond is None or beyond[i])
    doubted = choice.ground == "void" or choice.unearned
    if status not in ("certified", "refuted"):
        answer = _UNKNOWN.get(status, "We cannot tell")
        return answer if doubted or lucky else answer + _sign(results, i)
    # Placebos bear only on an answer that credits or blames the attributes.
    if lucky and (epsilon >= 0 if status == "certified" else epsilon <= 0):
        return _LUCK
    if doubted:
        return "We cannot tell: see below"
    size = f"{abs(epsilon):g}"
    if status == "refuted":
        return f"Not by as much as {size}" if epsilon > 0 else "No, it would harm you"
    if epsilon < 0:
        answer = f"It may not, but it costs less than {size}"
    elif blended or (share and choice.gaining[i]):
        answer = f"Yes, by more than {size}" if epsilon else "Yes"
    else:
        return _LUCK if choice.unvouched or beyond is not None else "We cannot tell"
    rare = ", but more cases of a rare class are missed"
    return answer + rare if results.errors.rare_loss[i] else answer


def _sign(results: Results, i: int) -> str:
    """Add what the recommendation sees in a group that has no verdict."""
    seen = results.choice
    if seen.harmed[i]:
        fate = "help too little" if results.epsilon > 0 else "harm you"
        return f", but there are signs that it would {fate}"
    return ", but there are signs that it would help" if seen.needing[i] else ""
