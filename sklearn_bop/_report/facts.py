"""What the report of an audit says around its table."""

import numpy as np

from sklearn_bop._arguments import advice, argument
from sklearn_bop._report import verdict
from sklearn_bop._report.chart import Chart
from sklearn_bop._report.document import Document, Form
from sklearn_bop._report.group_table import tables
from sklearn_bop._report.labels import spell_apart
from sklearn_bop._report.next_step import next_step
from sklearn_bop._report.summary import Fact, Summary, placebos_needed
from sklearn_bop._report.terminal import lay_out
from sklearn_bop._report.units import UNKNOWN, at_least, chance, rate
from sklearn_bop._text import count, first_few

TITLE = "Personalization audit"
SOURCES = {
    "held_out": "given as held out from training",
    "predictions": "with supplied predictions",
    "out_of_fold": "predicted out of fold",
    "training_rows": "some or all used in training",
}
_MOST_ATTRIBUTES = 10
# The groups that a table lists: at first sight, and in each format at most.
_NAMED, _STACKED = 12, 5
_ROWS = {"text": _NAMED, "markdown": 25, "notebook": 200, "page": 1000}


def listed(names: list[str]) -> str:
    """Write "a, b and c", or the first few of many."""
    *most, last = first_few(names, _MOST_ATTRIBUTES)
    return f"{', '.join(most)} and {last.removeprefix('and ')}" if most else last


def _compared(summary: Summary) -> Fact:
    hidden = list(spell_apart(summary.compared).values())
    attributes = summary.labels.attributes
    groups = count(len(summary.n), "group")
    if hidden != attributes:
        groups += f" by {listed(attributes)}"
    text = (
        f"A personalized model that reads {listed(hidden)}, against a blind one that "
        f"does not, on {count(summary.n.sum(), summary.row)} in {groups}, "
        f"{SOURCES[summary.source]}."
    )
    if (threshold := summary.settings.get("threshold")) is not None:
        text += f" Both say positive from a probability of {threshold:.12g}."
    return Fact("Compared", text)


def _interval(summary: Summary, low: float, high: float) -> str:
    units, name = summary.units, f"{summary.level(2 * summary.alpha)} interval"
    if low == -np.inf:
        if high == np.inf:
            return "no interval"
        return f"{name} up to {units.high(high)}, with no lower end"
    return f"{name} {units.low(low)} to {units.high(high)}"


def _overall(summary: Summary) -> Fact:
    units, metric = summary.units, summary.metric[0].upper() + summary.metric[1:]
    blind, personalized = map(units.score, summary.overall)
    if blind == UNKNOWN:
        return Fact("Overall", f"{metric} cannot be measured.")
    text = f"{metric} {blind} blind, {personalized} personalized"
    if impact := summary.impact:
        gain = units.named(units.gain(impact.gain))
        text += f": a gain of {gain} ({_interval(summary, *impact.gain_interval)})"
    changes = [
        f"{errors.title} {rate(errors.overall[0])} to {rate(errors.overall[1])}"
        for errors in summary.error_rates
        if errors.title != summary.metric and not np.isnan(errors.overall[0])
    ]
    if changes:
        text += f". {'; '.join(changes).capitalize()}"
    return Fact("Overall", f"{text}.")


def _cause(summary: Summary) -> list[Fact]:
    """Say whether a gain or a loss is known to be due to the attributes."""
    if summary.placebos is None:
        if not summary.shows_a_change:
            return []
        trainer = advice(python="the auditor", command="the command")
        text = (
            "This is about these two fitted models, and a useless attribute can give "
            f"such a result too: to check, have {trainer} train them with "
            f"{argument('n_placebos', placebos_needed(summary.alpha))}."
        )
        return [Fact("Cause", text)]
    number = count(summary.placebos.gains.shape[1], "model")
    claims = {"gaining": summary.gaining, "harmed": summary.harmed}
    parts = [
        f"{(flags & summary.placebos.beyond).sum():,} of the "
        f"{count(flags.sum(), f'{kind} group')}"
        for kind, flags in claims.items()
        if flags.any()
    ]
    text = f"As placebos, {number} were trained on shuffled attributes."
    if summary.impact and summary.impact.gain > 0:
        text += f" Overall, {summary.placebos.as_good or 'none'} of them did as well."
    if parts:
        text += f" The change is beyond theirs for {' and '.join(parts)}."
    return [Fact("Cause", text)]


def _smallest_gain(summary: Summary) -> Fact:
    if np.isnan(summary.bop):
        return Fact("BoP", "Unknown: no included group can be measured.")
    units = summary.units
    worst = np.flatnonzero(summary.included & ~np.isnan(summary.gain))[0]
    interval = _interval(summary, *summary.bop_interval)
    if not summary.judged[summary.included].any():
        interval = "no interval"
    group = "group" if summary.included.all() else "included group"
    where = f"on {count(summary.n[worst], 'row')}"
    if summary.small[worst]:
        where += ", too few to judge"
    text = (
        f"The benefit of personalization, the smallest gain of any {group}, is "
        f"{units.named(units.gain(summary.bop))} {where} "
        f"({interval})."
    )
    return Fact("BoP", text)


def _details(summary: Summary) -> list[Fact]:
    """Return the figures that follow the table."""
    found = [_smallest_gain(summary)]
    if summary.predictability:
        names = spell_apart(summary.predictability)
        ranked = sorted(summary.predictability.items(), key=lambda item: -item[1])
        scores = listed([f"{names[name]} {score:.2f}" for name, score in ranked])
        text = (
            "How well the blind model's columns predict each attribute, as an AUC from "
            f"0.5 (not at all) to 1 (fully): {scores}. What they reveal of an "
            "attribute is open to both models, and is not counted as its gain."
        )
        found.append(Fact("Proxies", text))
    return found


def guarantee(summary: Summary) -> str:
    """State the chance of a wrong verdict, and when it holds."""
    risk = chance(summary.alpha)
    if summary.approximate:
        claim = f"A wrong verdict can be likelier than the nominal {risk}, even if"
    else:
        claim = (
            'The chance of a wrong "certified", of a wrong "refuted", and that any one '
            f"bound fails, is at most {risk} if"
        )
    return (
        f"{claim} {summary.conditions}. The verdict is about each included group's "
        "average, not subgroups, individuals or absent groups."
    )


def _limit(summary: Summary) -> list[Fact]:
    """Say what the minimax bound implies for groups of these sizes."""
    if summary.minimax is None:
        return []
    separation, error = summary.minimax
    size = summary.units.size(summary.units.exact(separation))
    task = f"telling a BoP of 0 or less from one of {size} or more"
    if error < 0.01:
        text = f"At these group sizes, the minimax bound does not rule out {task}."
    else:
        text = (
            f"At these group sizes, any test for {task} has, in the worst case, two "
            f"error rates that add up to at least {at_least(error)}, where 1 is "
            "guessing. This minimax bound is not the chance that a verdict is wrong."
        )
    return [Fact("Limit", text)]


def _method(summary: Summary) -> list[Fact]:
    """Return what a reviewer needs to repeat the audit."""
    text = (
        f"Each group is tested by {summary.method}. Certifying needs every included "
        "group to pass. Refuting, and each group's status, allow for their number. The "
        "estimated BoP tends to be too low, most of all with small groups."
    )
    return [Fact("Method", text), *_limit(summary), settings(summary)]


def settings(summary: Summary) -> Fact:
    """Return the arguments that set the question."""
    given = dict(summary.settings)
    python = ", ".join(argument(*setting) for setting in given.items())
    # The command takes one flag for each binned attribute.
    bins = [
        ("group_bins", f"{name}={','.join(map(str, edges))}")
        for name, edges in given.pop("group_bins", {}).items()
    ]
    command = " ".join(argument(*setting) for setting in [*given.items(), *bins])
    code = advice(python=python, command=command)
    return Fact("Settings", "", code=code)


def document(summary: Summary, form: Form) -> Document:
    """Say what was compared, what is shown, what is not, and what to do."""
    html = form in ("notebook", "page")
    shown = tables(summary, _ROWS[form], counts=form != "text")
    first = tables(summary, _NAMED) if html else shown
    # In a terminal, long names get lines of their own, so a long table is cut further.
    if form == "text" and len(summary.n) > _NAMED and not lay_out(shown[0])[1]:
        first = tables(summary, _STACKED, counts=False)
    return Document(
        title=TITLE,
        stamp=verdict.stamp(summary),
        headline=verdict.headline(summary),
        tone=verdict.tone(summary, warned=bool(summary.alerts)),
        warnings=[alert.text for alert in summary.alerts],
        opening=[
            _compared(summary),
            *verdict.finding(summary),
            _overall(summary),
            *verdict.who(summary),
            *_cause(summary),
            next_step(summary),
        ],
        chart=Chart(summary, _NAMED) if html else None,
        tables=first,
        long_tables=shown if len(shown[0].rows) > len(first[0].rows) else (),
        details=_details(summary),
        caveats=[*summary.caveats, guarantee(summary)],
        method=_method(summary),
        version=summary.version,
    )
