"""The report of an audit: its first screen, and then the figures and the method."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from sklearn_bop._report.advice import Step, next_step
from sklearn_bop._report.chart import Chart, ShiftChart
from sklearn_bop._report.document import Document, Fact, Form, Screen
from sklearn_bop._report.first_screen import first_screen, verdict_claim
from sklearn_bop._report.formats import lay_out
from sklearn_bop._report.group_table import tables
from sklearn_bop._report.level_table import level_tables
from sklearn_bop._report.people import about_people
from sklearn_bop._report.phrases import (
    attributes_read,
    continued,
    guarantee,
    level,
    listed,
    row_noun,
    settings,
    source,
    span_of,
    stamp,
    supplied,
    version,
)
from sklearn_bop._results.groups import PRIVATE
from sklearn_bop._results.labels import spell_apart
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import UNKNOWN, at_least, rate
from sklearn_bop._stats import minimax
from sklearn_bop._tally.shuffles import N_SHUFFLES
from sklearn_bop._text import count

TITLE = "Personalization audit"
# The groups that a table lists: at first sight, and in each format at most.
_NAMED, _STACKED = 12, 5
_ROWS = {"text": _NAMED, "markdown": 25, "notebook": 200, "page": 1000}


def _average(results: Results) -> list[Fact]:
    """Bound the average harm and benefit, on which the verdict is silent."""
    impact, margin = results.impact, results.choice.margin
    if impact is None:
        return []
    limit, *bounds = results.groups.units.amounts(
        margin or 0.0, impact.max_harm, impact.max_benefit
    )
    harm, benefit = (f"at most {size}" if size else "unbounded" for size in bounds)
    if margin is None:
        limit = "unknown"
    text = (
        f"Averaged over everyone, the harm to groups that lose is {harm}, and the "
        f"benefit to groups that gain is {benefit}. The margin, the largest change "
        f"taken not to matter, is {limit}."
    )
    return [Fact("Average", text)]


def _worst_case(results: Results) -> list[Fact]:
    """Bound the loss of the larger groups. Picking them by size costs no alpha."""
    groups = results.groups
    large = groups.large
    if groups.verdict != "inconclusive" or not large.any():
        return []
    low = float(groups.low[large].min())
    size = groups.units.size(groups.units.low(low))
    claim = f"each gains at least {size}" if low > 0 else f"none loses more than {size}"
    text = f"Among all groups large enough to judge ({large.sum():,}), {claim}."
    return [Fact("At worst", text)]


def _compared(results: Results) -> Fact:
    groups = results.groups
    tally, origin, read = results.tally, results.provenance, attributes_read(results)
    models = f"A model that reads {read}, against a blind one that does not"
    if origin.selective:
        models = f"A model that reads {read} for some groups, against a blind one"
    elif supplied(results) and not origin.compared:
        # The groups of an audit need not be what a supplied model was given.
        models = "A personalized model against a blind one"
    text = (
        f"{models}, on {count(groups.n.sum(), row_noun(results))} in "
        f"{count(len(groups.n), 'group')} by {listed(groups.labels.attributes)}, "
        f"{source(results)}."
    )
    decisions = tally.metric.judges_decisions
    if not tally.outcome.plain:
        text += f" A case is {origin.names.case(tally)}."
    elif tally.positive is not None:
        noun = "A case, or a flag, is" if decisions else "A risk is that of"
        text += f" {noun} {origin.names.of_class(tally.positive)}."
    if tally.rule.span is not None:
        text += f" Each figure is a mean over all {span_of(tally.rule.span)}."
    elif (threshold := tally.rule.threshold) is not None:
        # Supplied decisions may have been made at any threshold.
        text += f" The threshold is a probability of {threshold:.12g}."
    return Fact("Compared", text)


def _interval(results: Results, low: float, high: float) -> str:
    units, name = results.groups.units, f"{level(results, 2 * results.alpha)} interval"
    if low == -np.inf:
        if high == np.inf:
            return "no interval"
        return f"{name} up to {units.high(high)}, with no lower end"
    return f"{name} {units.low(low)} to {units.high(high)}"


def _overall(results: Results) -> Fact:
    units, metric = (
        results.groups.units,
        results.metric.title[0].upper() + results.metric.title[1:],
    )
    blind, personalized = map(units.score, results.tally.overall())
    if blind == UNKNOWN:
        return Fact("Overall", f"{metric} cannot be measured.")
    text = f"{metric} {blind} blind, {personalized} personalized"
    if impact := results.impact:
        gain = units.named(units.gain(impact.gain))
        text += f": a gain of {gain} ({_interval(results, *impact.gain_interval)})"
    changes = []
    for errors in reversed(results.errors.by_class):
        before, after = errors.tally.overall()
        if errors.tally.metric != results.metric and not np.isnan(before):
            changes.append(f"{errors.metric.title} {rate(before)} to {rate(after)}")
    if changes:
        text += f". {'; '.join(changes).capitalize()}"
    return Fact("Overall", f"{text}.")


def _shuffles(results: Results) -> list[Fact]:
    """Say how the model did with the attributes shuffled, if that was tried."""
    if not ((shuffles := results.choice.shuffles) and shuffles.made):
        return []
    outcome = "It did worse with every one of them."
    if shuffles.n_as_good:
        outcome = f"It did at least as well with {shuffles.n_as_good} of them."
    text = (
        f"The fitted model was also shown {N_SHUFFLES} shuffles of the attributes "
        f"among these rows. {outcome}"
    )
    if shuffles.too_weak:
        text += " But its lead is too slight to rule out luck."
    return [Fact("Cause", text)]


def _cause(results: Results) -> list[Fact]:
    """Say whether a gain or a loss is known to be due to the attributes."""
    if (placebos := results.placebos) is None:
        return _shuffles(results)
    number = count(placebos.result.n_placebos, "model")
    claims = {"gaining": results.groups.gaining, "harmed": results.groups.losing}
    parts = [
        f"{(flags & placebos.beyond).sum():,} of the "
        f"{count(flags.sum(), f'{kind} group')}"
        for kind, flags in claims.items()
        if flags.any()
    ]
    text = f"As placebos, {number} were trained on shuffled attributes."
    if results.impact and results.impact.gain > 0:
        text += f" Overall, {placebos.n_as_good or 'none'} of them did as well."
    if parts:
        text += f" The change is beyond theirs for {' and '.join(parts)}."
    return [Fact("Cause", text)]


def _verdict(results: Results) -> Fact:
    """Give the verdict, which is on the first screen only if it is firm."""
    if results.provenance.blockers:
        verdict = results.groups.verdict
        text = f'None. These figures would give "{verdict}", but have no guarantee.'
        return Fact("Verdict", text)
    return Fact("Verdict", f"{stamp(results, [])}: {verdict_claim(results)}")


def _smallest_gain(results: Results) -> Fact:
    groups = results.groups
    if np.isnan(groups.bop):
        return Fact("BoP", "Unknown: no included group can be measured.")
    units = groups.units
    worst = np.flatnonzero(groups.included & ~np.isnan(groups.gain))[0]
    interval = _interval(results, *groups.bop_interval)
    if not groups.judged[groups.included].any():
        interval = "no interval"
    group = "group" if groups.included.all() else "included group"
    if groups.bop_is_private:
        text = (
            f"The benefit of personalization, the smallest gain of any {group}, is "
            f"not shown, as it is that of under {PRIVATE} rows."
        )
        return Fact("BoP", text)
    where = f"on {count(groups.n[worst], 'row')}"
    if results.small[worst]:
        where += ", too few to judge"
    text = (
        f"The benefit of personalization, the smallest gain of any {group}, is "
        f"{units.named(units.gain(groups.bop))} {where} "
        f"({interval})."
    )
    return Fact("BoP", text)


def _details(results: Results, screen: Screen, how: str) -> list[Fact]:
    """Return the figures that follow the tables."""
    verdict = _verdict(results)
    found = [Fact("How", f"For the next step: {continued(how)}")] if how else []
    found += [_compared(results), _overall(results), *_average(results)]
    found += about_people(results)
    found += [*_worst_case(results), _smallest_gain(results)]
    if all(fact.name != verdict.name for fact in screen.opening):
        found.append(verdict)
    found += _cause(results)
    if results.provenance.predictability:
        names = spell_apart(results.provenance.predictability)
        ranked = sorted(
            results.provenance.predictability.items(), key=lambda item: -item[1]
        )
        scores = listed([f"{names[name]} {score:.2f}" for name, score in ranked])
        text = (
            "How well the blind model's columns predict each attribute, as an AUC from "
            f"0.5 (not at all) to 1 (fully): {scores}. What they reveal of an "
            "attribute is open to both models, and is not counted as its gain."
        )
        found.append(Fact("Proxies", text))
    return found


def _limit(results: Results) -> list[Fact]:
    """Say what the minimax bound implies for groups of these sizes."""
    groups = results.groups
    tally = results.tally
    if groups.verdict != "inconclusive" or not (
        tally.metric.right_or_wrong and tally.plain
    ):
        return []
    separation, sizes = (
        0.01,
        Counter(groups.n[groups.included].tolist()),
    )
    error = minimax.error_lower_sharp(sizes, separation, 1.0)
    size = groups.units.size(groups.units.exact(separation))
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


def _method(results: Results) -> list[Fact]:
    """Return what a reviewer needs to repeat the audit."""
    text = (
        f"Each group is tested by {results.groups.method.description}. Certifying "
        "needs every included group to pass. Refuting, and each group's status, allow "
        "for their number. The estimated BoP tends to be too low, most of all with "
        "small groups."
    )
    return [
        Fact("Method", text),
        *_limit(results),
        Fact("Settings", "", code=settings(results)),
    ]


def _tone(results: Results, *, warned: bool) -> str:
    """Pick the colour of the action. None reassures beside a warning."""
    choice = results.choice
    if (
        results.provenance.blockers
        or results.groups.losing.any()
        or choice.ground == "harm"
    ):
        return "refuted"
    settled = choice.action in ("personalized", "blind", "either")
    return "certified" if settled and not warned else "inconclusive"


def document(
    results: Results, form: Form, step: Step | None = None, more: Sequence[Fact] = ()
) -> Document:
    """Say what to do and why, and what that rests on. See `first_screen`."""
    html = form in ("notebook", "page")
    shown = tables(results, _ROWS[form], counts=form != "text")
    first = tables(results, _NAMED) if html else shown
    # In a terminal, long names get lines of their own, so a long table is cut further.
    if form == "text" and len(results.groups.n) > _NAMED and not lay_out(shown[0])[1]:
        first = tables(results, _STACKED, counts=False)
    overview = level_tables(results, _ROWS[form])
    if form == "text":
        # A terminal has room for one long table, and the groups' comes first.
        overview = [table for table in overview if len(table.rows) <= _NAMED]
    step = step or next_step(results)
    screen = first_screen(results, step, more)
    return Document(
        title=TITLE,
        **vars(screen),
        tone=_tone(results, warned=bool(screen.warnings)),
        overview=overview,
        chart=Chart(results, _NAMED) if html else None,
        shifts=ShiftChart.of(results, _NAMED) if html else None,
        tables=first,
        long_tables=shown if len(shown[0].rows) > len(first[0].rows) else (),
        details=_details(results, screen, step.how),
        caveats=[*(caveat.text for caveat in results.caveats), guarantee(results)],
        method=_method(results),
        version=version(results),
    )
