"""The table of groups: which rows to show, their cells, and what is left out."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sklearn_bop._arguments import advice
from sklearn_bop._report.summary import Flags, Positions, Summary
from sklearn_bop._report.units import UNKNOWN
from sklearn_bop._text import count

_STATUSES = "refuted", "inconclusive", "no data", "certified", "excluded"


@dataclass(frozen=True)
class Table:
    """Rows of cells, from the group's name to its status, and notes on them."""

    header: list[str]
    rows: list[list[str]]
    notes: list[str]

    @property
    def sides(self) -> str:
        """How each column is aligned: words to the left, numbers to the right."""
        return "<" + ">" * (len(self.header) - 2) + "<"


def choose(summary: Summary, limit: int) -> Positions:
    """Pick the groups that matter most to the verdict, and keep them worst first."""
    rank = np.select(
        [
            summary.having("refuted"),
            summary.harmed_excluded,
            summary.included & ~summary.passes,
            summary.included,
        ],
        [0, 1, 2, 3],
        4,
    )
    return np.sort(np.argsort(rank, kind="stable")[:limit])


def left_out(summary: Summary, shown: Positions) -> str:
    """Count the groups that are not shown, by status."""
    tally = Counter(np.delete(summary.status, shown))
    parts = [f"{tally[status]:,} {status}" for status in _STATUSES if tally[status]]
    text = f"{count(tally.total(), 'more group')} ({', '.join(parts)}"
    if hidden := np.delete(summary.harmed_excluded, shown).sum():
        text += f", of which {hidden:,} would be refuted if included"
    return text + ")"


def at_odds(summary: Summary) -> Flags:
    """Flag the groups whose status is not what their bounds alone suggest."""
    above, below = summary.low > summary.epsilon, summary.high < summary.epsilon
    differs = (above != summary.having("certified")) | (
        below != summary.having("refuted")
    )
    return np.asarray(differs & summary.included)


def _bounds_note(summary: Summary) -> str:
    level = summary.level(summary.alpha)
    note = f"Low and high are one-sided {level} bounds on the gain"
    if (d := summary.included.sum()) > 1:
        note += f"; high is widened for testing {d:,} groups"
    return note + "."


def tabulate(summary: Summary, limit: int, *, counts: bool = True) -> Table:
    """Lay out up to `limit` groups; `counts` adds wins and losses, if there are any."""
    units, shown, odd = summary.units, choose(summary, limit), at_odds(summary)

    def bounds(i: int) -> list[str]:
        if not summary.judged[i]:
            return [UNKNOWN, UNKNOWN]
        return [units.low(summary.low[i]), units.high(summary.high[i])]

    tallies = {}
    if counts and summary.wins is not None and summary.losses is not None:
        tallies = {"Wins": summary.wins, "Losses": summary.losses}
    header = ["Group", "Rows", "Blind", "Personalized", *tallies]
    header += ["Gain", "Low", "High", "Status"]
    rows = [
        [
            summary.labels[i],
            f"{summary.n[i]:,}",
            units.score(summary.blind[i]),
            units.score(summary.personalized[i]),
            *(f"{column[i]:,}" for column in tallies.values()),
            units.gain(summary.gain[i]),
            *bounds(i),
            f"{summary.status[i]}*" if odd[i] else summary.status[i],
        ]
        for i in shown.tolist()
    ]
    notes = []
    if len(shown) < len(summary.groups):
        whole = advice(python="by_group and to_json()", command="The CSV and the JSON")
        notes.append(f"Not shown: {left_out(summary, shown)}. {whole} list them all.")
    notes.append(_bounds_note(summary))
    if tallies:
        notes.append(
            "A win is a row that only the personalized model gets right; a loss, only "
            "the blind one."
        )
    if odd[shown].any():
        notes.append(
            "* A status allows for judging many groups at once, so it can differ from "
            "what the group's bounds alone suggest."
        )
    return Table(header, rows, notes)
