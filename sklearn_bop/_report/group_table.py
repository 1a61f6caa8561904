"""The tables of groups: which rows to show, their cells, and what is left out."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from sklearn_bop._arguments import advice
from sklearn_bop._arrays import Flags, Floats, Positions
from sklearn_bop._report.phrases import bounds, level
from sklearn_bop._results.groups import PRIVATE, GroupResults
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import UNKNOWN, Units, percent, rate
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
    title: str = ""

    def without(self, names: Collection[str]) -> "Table":
        """Leave out the columns of these names."""
        kept = [i for i, name in enumerate(self.header) if name not in names]
        header, sides, *rows = (
            [line[i] for i in kept] for line in (self.header, self.sides, *self.rows)
        )
        return replace(self, header=header, sides="".join(sides), rows=rows)


def choose(results: Results, limit: int) -> Positions:
    """Put the harmed groups first, the worst on top, and then those with most rows.

    Groups that are too small to judge are left out, unless all groups fit. Those that
    are too small to show are always left out.
    """
    groups = results.groups
    rank = np.select(
        [
            groups.having("refuted"),
            groups.failing,
            results.errors.rare_loss,
            ~results.small,
        ],
        [0, 1, 2, 3],
        4,
    )
    order = np.lexsort((np.where(groups.failing, 0, -groups.share), rank))
    order = order[~groups.private[order]]
    if len(order) > limit:
        order = order[~results.small[order]][:limit]
    return order


def pooled(results: Results, values: Floats, flags: Flags) -> float:
    """Average a column over the rows of some groups, if that can be shown."""
    flags = flags & (results.tally.shares > 0)
    if not (results.metric.mean_over_rows and flags.any()):
        return np.nan
    if results.tally.n_rows[flags].sum() < PRIVATE:
        return np.nan
    return float(np.average(values[flags], weights=results.groups.share[flags]))


def unlisted(results: Results, shown: Positions) -> Flags:
    """Flag the groups that are not among `shown`."""
    flags = np.ones(len(results.groups.n), dtype=bool)
    flags[shown] = False
    return flags


def left_out(results: Results, shown: Positions) -> str:
    """Count the groups that are not shown, by status."""
    hidden = unlisted(results, shown)
    tally = Counter(results.groups.status[hidden])
    parts = [f"{tally[status]:,} {status}" for status in _STATUSES if tally[status]]
    text = f"{count(tally.total(), 'group')} ({', '.join(parts)}"
    if harmed := results.groups.harmed_excluded[hidden].sum():
        text += f", of which {harmed:,} would be refuted if included"
    return text + ")"


def at_odds(results: Results) -> Flags:
    """Flag the groups whose status is not what their bounds alone suggest."""
    groups = results.groups
    above, below = (
        groups.low > results.epsilon,
        groups.high < results.epsilon,
    )
    differs = (above != groups.having("certified")) | (
        below != groups.having("refuted")
    )
    return np.asarray(differs & groups.included)


def objection(results: Results, i: int) -> str:
    """Say what is shown against a group that its status does not say."""
    if results.groups.losing[i] and results.groups.status[i] != "refuted":
        return "harmed"
    return "more missed cases" if results.errors.rare_loss[i] else ""


def _notes(results: Results, shown: Positions, counts: bool) -> list[str]:
    direction = "higher" if results.metric.higher_is_better else "lower"
    unit = ", in percentage points," if results.metric.in_points else ""
    text = (
        f"A group's gain is how much {direction}{unit} its {results.metric.title} is "
        "with the personalized model. Low and high are one-sided "
        f"{level(results, results.alpha)} bounds on it"
    )
    if (d := results.groups.included.sum()) > 1:
        text += f"; high is widened for testing {d:,} groups"
    notes = [f"{text}."]
    if results.metric.needs_threshold:
        notes.append(
            f"{results.metric.title.capitalize()} is true positives less false "
            "positives, per row, with the latter weighted by the odds of the threshold."
        )
    if counts:
        notes.append(
            "A win is a row that only the personalized model gets right; a loss, only "
            "the blind one."
        )
    if at_odds(results)[shown].any():
        notes.append(
            "A status marked * allows for judging many groups at once, and differs "
            "from what the group's bounds alone suggest."
        )
    if results.errors.rare_loss[shown].any():
        notes.append(
            "In a group marked [!], the personalized model misses more cases of the "
            "rarer outcome."
        )
    if len(shown) < len(results.groups.n):
        whole = advice(python="by_group and to_json()", command="The CSV and the JSON")
        notes.append(f"Not named: {left_out(results, shown)}. {whole} list them all.")
        if 0 < results.tally.n_rows[unlisted(results, shown)].sum() < PRIVATE:
            notes.append(f"No figures are given for fewer than {PRIVATE} rows.")
    return notes


def gain_table(results: Results, shown: Positions, *, counts: bool = True) -> Table:
    """List some groups and sum up the rest; `counts` adds any wins and losses."""
    groups = results.groups
    units, odd = groups.units, at_odds(results)
    found = results.tally.wins_and_losses if counts else {}
    tallies = {name.capitalize(): column for name, column in found.items()}
    header = ["Group", "Rows", "Share", "Blind", "Personalized", *tallies]
    header += ["Gain", "Low", "High", "Status"]

    def cells(which: int | Flags, scores: list[float]) -> list[str]:
        blind, personalized, gain = scores
        if 0 < (n_rows := results.tally.n_rows[which].sum()) < PRIVATE:
            # The rows that a metric counts can give away their class.
            return [f"{n_rows}", *[UNKNOWN] * (4 + len(tallies))]
        return [
            f"{groups.n[which].sum():,}",
            percent(groups.share[which].sum()),
            units.score(blind),
            units.score(personalized),
            *(f"{column[which].sum():,}" for column in tallies.values()),
            units.gain(gain),
        ]

    rows, columns = [], results.tally.scores
    for i in shown.tolist():
        status = f"{groups.status[i]}*" if odd[i] else groups.status[i]
        if results.errors.rare_loss[i]:
            status += " [!]"
        if objection(results, i) == "harmed":
            status += ", harmed"
        figures = cells(i, [column[i] for column in columns])
        rows.append([groups.labels[i], *figures, *bounds(results, i), status])
    statuses, hidden = groups.status[shown].tolist(), unlisted(results, shown)
    for flags, noun in (~results.small, "other group"), (results.small, "small group"):
        if (flags := flags & hidden).any():
            figures = cells(flags, [pooled(results, c, flags) for c in columns])
            status = "too small" if noun == "small group" else ""
            rows.append([f"({count(flags.sum(), noun)})", *figures, "", "", status])
            statuses.append("pooled")
    sides = "<" + ">" * (len(header) - 2) + "<"
    return Table(header, rows, sides, statuses, _notes(results, shown, bool(tallies)))


def detail_table(results: Results, shown: Positions) -> Table | None:
    """List the groups' error rates, effective sizes and placebos, if they have any."""
    groups = results.groups
    columns: dict[str, Callable[[int], str]] = {}
    notes, units = [], groups.units
    if (clusters := results.tally.n_clusters) is not None:
        columns["Clusters"] = lambda i: f"{clusters[i]:,}"
    if results.tally.follow_up is not None:
        fates = results.tally.follow_up.fates
        columns["Censored"] = lambda i: f"{fates.censored[i]:,}"
        columns["Followed"] = lambda i: f"{fates.followed[i]:,}"
        notes.append(
            "Censored rows ended before the horizon with no event, and followed rows "
            "reached it. The others had an event before it."
        )
    if results.tally.sampling is not None:
        effective = groups.method.effective_size
        columns["Effective"] = lambda i: f"{np.nan_to_num(effective[i]):,.0f}"
        notes.append(
            "Effective is how many independent, unweighted rows would tell as much."
        )
    for errors in reversed(results.errors.by_class):

        def change(i: int, errors: GroupResults = errors) -> str:
            blind, personalized, _ = errors.tally.scores
            if np.isnan(blind[i]):
                return UNKNOWN
            text = f"{rate(blind[i])} to {rate(personalized[i])}"
            return f"! {text}" if errors.losing[i] else text

        columns[errors.metric.title.capitalize()] = change
    if results.errors.by_class:
        notes.append(
            "These are the shares of positive rows that are missed, and of negative "
            "rows that are flagged, from blind to personalized."
        )
        if any(errors.losing[shown].any() for errors in results.errors.by_class):
            notes.append("A rise marked ! is beyond chance.")
    placebos, beyond = results.tally.placebo_gains, results.beyond_placebo
    if placebos is not None and beyond is not None:

        def spread(i: int) -> str:
            gains = placebos[i]
            if np.isnan(gains).all():
                return UNKNOWN
            return f"{units.gain(np.nanmin(gains))} to {units.gain(np.nanmax(gains))}"

        columns["Placebo gains"] = spread
        columns["Beyond"] = lambda i: "yes" if beyond[i] else "no"
        notes.append(
            "Beyond compares a group with the placebos' extremes in any group."
        )
    if not columns or not len(shown):
        return None
    rows = [
        [groups.labels[i], *(cell(i) for cell in columns.values())]
        for i in shown.tolist()
    ]
    sides, statuses = "<" + ">" * len(columns), [""] * len(rows)
    return Table(["Group", *columns], rows, sides, statuses, [" ".join(notes)])


def mean_writer(results: Results) -> Callable[[float], str]:
    """Return the function that writes an observed mean, a mean risk or a yes-rate."""
    if not results.metric.of_numbers:
        return rate
    observed = results.tally.further_columns()["observed"]
    return Units.of_values(0, np.abs(observed)).score


def predicted_name(results: Results) -> str:
    """Name what the columns `blind_mean` and `personalized_mean` hold."""
    if results.metric.judges_decisions:
        return "share flagged"
    return "mean prediction" if results.metric.of_numbers else "mean risk"


def shift_table(results: Results, shown: Positions) -> Table | None:
    """List what is observed in each group, and what each model says of it."""
    columns, write = results.tally.further_columns(), mean_writer(results)
    if np.isnan(columns["blind_mean"][shown]).all():
        return None
    observed, blind, personalized, changed, *_ = columns.values()
    what = predicted_name(results)
    header = ["Group", "Observed", what.capitalize(), "Changed"]
    notes = [f"The {what} runs from the blind model to the personalized one."]
    if not results.metric.judges_decisions:
        header.pop()
    else:
        notes.append("Changed is the share for whom the two decisions differ.")
    rows = []
    for i in shown.tolist():
        move = f"{write(blind[i])} to {write(personalized[i])}"
        cells = [results.groups.labels[i], write(observed[i]), move, write(changed[i])]
        rows.append(cells[: len(header)])
    sides = "<" + ">" * (len(header) - 1)
    return Table(header, rows, sides, [""] * len(rows), notes)


def tables(results: Results, limit: int, *, counts: bool = True) -> list[Table]:
    """Lay out up to `limit` groups: their gains, their shifts, and any details."""
    shown = choose(results, limit)
    found = (
        gain_table(results, shown, counts=counts),
        shift_table(results, shown),
        detail_table(results, shown),
    )
    return [table for table in found if table]
