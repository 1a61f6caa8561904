"""The table of what changes for each level of each attribute."""

import numpy as np

from sklearn_bop._report.group_table import Table, mean_writer, predicted_name
from sklearn_bop._results.groups import GroupResults
from sklearn_bop._results.levels import Level
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import UNKNOWN, percent
from sklearn_bop._text import count

_TITLE = "What changes for each level"
# However many attributes there are, each may list this many levels.
_LEAST_LEVELS = 6


def level_tables(results: Results, limit: int) -> list[Table]:
    """Lay out about `limit` levels. With one attribute, the groups are the levels."""
    by_attribute = results.levels.by_attribute
    if len(by_attribute) == 1:
        return []
    limit = max(limit // len(by_attribute), _LEAST_LEVELS)
    rows = [
        row for each in by_attribute.values() for row in _rows(results, each, limit)
    ]
    what = predicted_name(results)
    header = ["Level", "Share", "Observed", what.capitalize()]
    header += ["Gain", "Low", "High", "Result"]
    unit = ", in percentage points" if results.metric.in_points else ""
    notes = [
        f"Gain is how much better a level's {results.metric.title} is with the "
        f"personalized model{unit}. Low and high are bounds on it, which allow for the "
        "number of attributes. The result also allows for the number of levels."
    ]
    described = not np.isnan(results.tally.further_columns()["blind_mean"]).all()
    if described:
        notes.insert(
            0, f"The {what} runs from the blind model to the personalized one."
        )
    if left_out := sum(len(each.n) for each in by_attribute.values()) - len(rows):
        notes.append(f"Not shown: {count(left_out, 'smaller level')}.")
    tones = ["refuted" if row[-1] == _harm(results) else "" for row in rows]
    table = Table(header, rows, "<>>>>>><", tones, notes, _TITLE)
    return [table if described else table.without(header[2:4])] if rows else []


def _rows(results: Results, each: GroupResults, limit: int) -> list[list[str]]:
    """Write the levels of one attribute: the harmed first, and then the largest."""
    (attribute,), units = each.tally.attributes, results.groups.units
    values = [value for (value,) in each.tally.groups]
    harmed = np.array([(attribute, v) in results.choice.harmed_levels for v in values])
    order = np.lexsort((-each.share, ~harmed))
    shown = order[~each.private[order] & (each.n[order] > 0)][:limit]
    columns, write = each.tally.further_columns(), mean_writer(results)
    spelled, rows = each.labels.attributes[0], []
    gaining = gaining_levels(results)
    for i in shown.tolist():
        name = results.levels.name((attribute, values[i]))
        move = (write(columns[side][i]) for side in ("blind_mean", "personalized_mean"))
        bounds = [units.low(each.low[i]), units.high(each.high[i])]
        rows.append(
            [
                name if name.startswith(spelled) else f"{spelled}: {name}",
                percent(each.share[i]),
                write(columns["observed"][i]),
                " to ".join(move),
                units.gain(each.gain[i]),
                *(bounds if each.judged[i] else [UNKNOWN, UNKNOWN]),
                _result(results, (attribute, values[i]), gaining),
            ]
        )
    return rows


def _harm(results: Results) -> str:
    return "falls short" if results.epsilon > 0 else "loses"


def gaining_levels(results: Results) -> list[Level]:
    """List the levels that are shown to gain, starting with those that gain much."""
    choice, passing = results.choice, results.levels.where(lambda each: each.passing)
    if results.epsilon < 0 or choice.unvouched:
        passing = ()
    return list(dict.fromkeys([*choice.needing_levels, *passing]))


def _result(results: Results, level: Level, gaining: list[Level]) -> str:
    """Say in a word or two what is known of a level."""
    choice = results.choice
    if level in choice.harmed_levels:
        return _harm(results)
    if level in choice.doubtful_levels:
        return "may lose"
    return "gains" if level in gaining else "unclear"
