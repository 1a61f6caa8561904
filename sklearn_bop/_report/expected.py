"""The report on a gain that is expected, and not observed."""

from typing import Any

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._report.document import Document, Fact, Form
from sklearn_bop._report.group_table import Table
from sklearn_bop._report.phrases import as_percent, listed
from sklearn_bop._results.caveats import unfilled_capacity
from sklearn_bop._results.groups import PRIVATE
from sklearn_bop._results.labels import Labels
from sklearn_bop._results.units import Units, percent, rate
from sklearn_bop._text import count
from sklearn_bop._version import __version__

_PER = 10_000
# A terminal or a notebook lists this many groups.
_SHORT_TABLE = 20
_GAINS = Units(epsilon=0.0, points=False, exponent=-1)


def _table(groups: dict[str, Any], labels: Labels, limit: int) -> Table:
    """List the groups whose gain or loss adds most to the total, lowest gain first."""
    weight = np.abs(np.nan_to_num(groups["gain"])) * groups["share"]
    order = np.lexsort((-groups["share"], -weight))
    shown = np.sort(order[groups["n"][order] >= PRIVATE][:limit])
    rows = [
        [
            labels[i],
            f"{groups['n'][i]:,}",
            percent(groups["share"][i]),
            *(
                rate(groups[k][i])
                for k in ("blind_mean", "personalized_mean", "changed")
            ),
            _GAINS.gain(_PER * groups["gain"][i]),
        ]
        for i in shown
    ]
    header = ["Group", "Rows", "Share", "Blind", "Personalized", "Changed", "Gain"]
    notes = [
        "Blind and Personalized are the shares that each model says yes to, and "
        "Changed is the share whose decision differs. Gain is in net benefit per "
        f"{_PER:,} of the group."
    ]
    if left_out := len(weight) - len(shown):
        notes.append(f"to_frame() has {count(left_out, 'more group')}.")
    return Table(header, rows, "<>>>>>>", ["inconclusive"] * len(rows), notes)


def document(
    groups: dict[str, Any],
    labels: Labels,
    rule: DecisionRule,
    unfilled: bool,
    form: Form,
) -> Document:
    """Say what is expected, and on what assumption."""
    assert rule.threshold is not None
    gain, changed, blind, personalized = (
        groups["share"] @ np.nan_to_num(groups[name])
        for name in ("gain", "changed", "blind_mean", "personalized_mean")
    )
    setting = f"a threshold of {as_percent(rule.threshold)}"
    settings = argument("threshold", rule.threshold)
    limit = (
        "That is the best case for that model, in which nobody can lose. These figures "
        "can neither show a harm nor rule one out."
    )
    yeses = f"The blind model says yes to {rate(blind)} of people, and the "
    yeses += f"personalized one to {rate(personalized)}."
    if rule.capacity is not None:
        setting += f" and a capacity of {as_percent(rule.capacity)}"
        settings += f", {argument('capacity', rule.capacity)}"
        limit = (
            "That is the best case for that model. Groups compete for places, so one "
            "can lose even then; harm from wrong risks is not counted."
        )
    decisions = (
        f"{_PER * changed:,.0f}" if _PER * changed >= 1 else f"{_PER * changed:.1g}"
    )
    headline = (
        f"At {setting}, personalization changes {decisions} decisions per {_PER:,} "
        "people. If its risks are right, that is worth as much as finding "
        f"{_GAINS.score(_PER * abs(gain))} {'fewer' if gain < 0 else 'more'} cases "
        f"per {_PER:,} with the same number of false alarms."
    )
    found = [unfilled_capacity(rule, (blind, personalized))] if unfilled else []
    rows = f"{count(groups['n'].sum(), 'row')} in {count(len(groups['n']), 'group')}"
    brief = form in ("text", "notebook")
    return Document(
        title="Expected gain from personalization",
        stamp="NO VERDICT (no outcomes)",
        headline=headline,
        tone="inconclusive",
        warnings=[f"{ties.text} {ties.remedy}" for ties in found],
        opening=[
            Fact("Assumes", f"The personalized risks are the truth. {limit}"),
            Fact("Changes", yeses),
            Fact("Next", "When you have outcomes, audit both models on them."),
        ],
        tables=[_table(groups, labels, _SHORT_TABLE if brief else len(groups["n"]))],
        details=[Fact("Read", f"{rows} by {listed(labels.attributes)}.")],
        caveats=[
            "These are averages over the given rows, without bounds. A small group's "
            "can rest on a few people."
        ],
        method=[
            Fact(
                "Gain",
                "With the personalized risk p and the threshold t, a row gains "
                "(p - t) / (1 - t) if only the personalized model says yes, and loses "
                "that if only the blind one does.",
            ),
            Fact("Settings", "", code=settings),
        ],
        version=__version__,
    )
