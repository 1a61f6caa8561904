"""The tables of groups: which rows to show, their cells, and what is left out."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from sklearn_bop._arguments import advice
from sklearn_bop._arrays import Flags
from sklearn_bop._report.summary import ErrorRate, Positions, Summary
from sklearn_bop._report.units import UNKNOWN, percent, rate
from sklearn_bop._text import count

_STATUSES = "refuted", "inconclusive", "no data", "certified", "excluded"


@dataclass(frozen=True)
class Table:
    """Rows of cells that start with a group's name, and notes on them.

    `sides` has "<" or ">" for each column, and `statuses` an entry for each row.
    """

    header: list[str]
    rows: list[list[str]]
    sides: str
    statuses: list[str]
    notes: list[str]

    def without(self, names: Collection[str]) -> "Table":
        """Leave out the columns of these names."""
        kept = [i for i, name in enumerate(self.header) if name not in names]
        header, sides, *rows = (
            [line[i] for i in kept] for line in (self.header, self.sides, *self.rows)
        )
        return replace(self, header=header, sides="".join(sides), rows=rows)


def choose(summary: Summary, limit: int) -> Positions:
    """Put the harmed groups first, the worst on top, and then those with most rows.

    Groups that are too small to judge are left out, unless all groups fit.
    """
    rank = np.select(
        [summary.having("refuted"), summary.failing, summary.rare_loss, ~summary.small],
        [0, 1, 2, 3],
        4,
    )
    order = np.lexsort((np.where(summary.failing, 0, -summary.share), rank))
    if len(order) > limit:
        order = order[~summary.small[order]][:limit]
    return order


def unlisted(summary: Summary, shown: Positions) -> Flags:
    """Flag the groups that are not among `shown`."""
    flags = np.ones(len(summary.n), dtype=bool)
    flags[shown] = False
    return flags


def left_out(summary: Summary, shown: Positions) -> str:
    """Count the groups that are not shown, by status."""
    hidden = unlisted(summary, shown)
    tally = Counter(summary.status[hidden])
    parts = [f"{tally[status]:,} {status}" for status in _STATUSES if tally[status]]
    text = f"{count(tally.total(), 'group')} ({', '.join(parts)}"
    if harmed := summary.harmed_excluded[hidden].sum():
        text += f", of which {harmed:,} would be refuted if included"
    return text + ")"


def at_odds(summary: Summary) -> Flags:
    """Flag the groups whose status is not what their bounds alone suggest."""
    above, below = summary.low > summary.epsilon, summary.high < summary.epsilon
    differs = (above != summary.having("certified")) | (
        below != summary.having("refuted")
    )
    return np.asarray(differs & summary.included)


def objection(summary: Summary, i: int) -> str:
    """Say what is shown against a group that its status does not say."""
    if summary.harmed[i] and summary.status[i] != "refuted":
        return "harmed"
    return "rare-class loss" if summary.rare_loss[i] else ""


def _notes(summary: Summary, shown: Positions, counts: bool) -> list[str]:
    direction = "higher" if summary.higher_is_better else "lower"
    unit = ", in percentage points," if summary.points else ""
    text = (
        f"A group's gain is how much {direction}{unit} its {summary.metric} is with "
        "the personalized model. Low and high are one-sided "
        f"{summary.level(summary.alpha)} bounds on it"
    )
    if (d := summary.included.sum()) > 1:
        text += f"; high is widened for testing {d:,} groups"
    notes = [f"{text}."]
    if "threshold" in summary.settings and not summary.points:
        notes.append(
            f"{summary.metric.capitalize()} is true positives less false positives, "
            "per row, with the latter weighted by the odds of the threshold."
        )
    if counts:
        notes.append(
            "A win is a row that only the personalized model gets right; a loss, only "
            "the blind one."
        )
    if at_odds(summary)[shown].any():
        notes.append(
            "A status marked * allows for judging many groups at once, and differs "
            "from what the group's bounds alone suggest."
        )
    if summary.rare_loss[shown].any():
        notes.append("A group marked [!] is shown to lose on a rare class.")
    if len(shown) < len(summary.n):
        whole = advice(python="by_group and to_json()", command="The CSV and the JSON")
        notes.append(f"Not named: {left_out(summary, shown)}. {whole} list them all.")
    return notes


def gain_table(summary: Summary, shown: Positions, *, counts: bool = True) -> Table:
    """List some groups and sum up the rest; `counts` adds any wins and losses."""
    units, odd, tallies = summary.units, at_odds(summary), {}
    if counts and summary.wins is not None and summary.losses is not None:
        tallies = {"Wins": summary.wins, "Losses": summary.losses}
    header = ["Group", "Rows", "Share", "Blind", "Personalized", *tallies]
    header += ["Gain", "Low", "High", "Status"]

    def cells(which: int | Flags, scores: list[float]) -> list[str]:
        blind, personalized, gain = scores
        return [
            f"{summary.n[which].sum():,}",
            percent(summary.share[which].sum()),
            units.score(blind),
            units.score(personalized),
            *(f"{column[which].sum():,}" for column in tallies.values()),
            units.gain(gain),
        ]

    rows, columns = [], (summary.blind, summary.personalized, summary.gain)
    for i in shown.tolist():
        status = f"{summary.status[i]}*" if odd[i] else summary.status[i]
        if summary.rare_loss[i]:
            status += " [!]"
        if objection(summary, i) == "harmed":
            status += ", harmed"
        figures = cells(i, [column[i] for column in columns])
        rows.append([summary.labels[i], *figures, *summary.bounds(i), status])
    statuses, hidden = summary.status[shown].tolist(), unlisted(summary, shown)
    for flags, noun in (~summary.small, "other group"), (summary.small, "small group"):
        if (flags := flags & hidden).any():
            figures = cells(flags, [summary.pooled(c, flags) for c in columns])
            status = "too small" if noun == "small group" else ""
            rows.append([f"({count(flags.sum(), noun)})", *figures, "", "", status])
            statuses.append("pooled")
    sides = "<" + ">" * (len(header) - 2) + "<"
    return Table(header, rows, sides, statuses, _notes(summary, shown, bool(tallies)))


def detail_table(summary: Summary, shown: Positions) -> Table | None:
    """List the groups' error rates, effective sizes and placebos, if they have any."""
    columns: dict[str, Callable[[int], str]] = {}
    notes, units = [], summary.units
    if (clusters := summary.n_clusters) is not None:
        columns["Clusters"] = lambda i: f"{clusters[i]:,}"
    if (effective := summary.n_effective) is not None:
        columns["Effective"] = lambda i: f"{np.nan_to_num(effective[i]):,.0f}"
        notes.append(
            "Effective is how many independent, unweighted rows would tell as much."
        )
    for errors in summary.error_rates:

        def change(i: int, errors: ErrorRate = errors) -> str:
            if np.isnan(errors.blind[i]):
                return UNKNOWN
            text = f"{rate(errors.blind[i])} to {rate(errors.personalized[i])}"
            return f"! {text}" if errors.rises[i] else text

        columns[errors.title.capitalize()] = change
    if summary.error_rates:
        notes.append(
            "These are the shares of positive rows that are missed, and of negative "
            "rows that are flagged, from blind to personalized."
        )
        if any(errors.rises[shown].any() for errors in summary.error_rates):
            notes.append("A rise marked ! is beyond chance.")
    if placebos := summary.placebos:

        def spread(i: int) -> str:
            gains = placebos.gains[i]
            if np.isnan(gains).all():
                return UNKNOWN
            return f"{units.gain(np.nanmin(gains))} to {units.gain(np.nanmax(gains))}"

        columns["Placebo gains"] = spread
        columns["Beyond"] = lambda i: "yes" if placebos.beyond[i] else "no"
        notes.append(
            "Beyond compares a group with the placebos' extremes in any group."
        )
    if not columns or not len(shown):
        return None
    rows = [
        [summary.labels[i], *(cell(i) for cell in columns.values())]
        for i in shown.tolist()
    ]
    sides, statuses = "<" + ">" * len(columns), [""] * len(rows)
    return Table(["Group", *columns], rows, sides, statuses, [" ".join(notes)])


def tables(summary: Summary, limit: int, *, counts: bool = True) -> list[Table]:
    """Lay out up to `limit` groups: their gains, and any details."""
    shown = choose(summary, limit)
    found = gain_table(summary, shown, counts=counts), detail_table(summary, shown)
    return [table for table in found if table]
