"""What the report of an audit says, from the verdict down to the method."""

from collections import Counter

import numpy as np

from sklearn_bop._arguments import advice, argument
from sklearn_bop._arrays import Flags
from sklearn_bop._report.advice import next_step
from sklearn_bop._report.chart import Chart
from sklearn_bop._report.document import Document, Fact, Form
from sklearn_bop._report.formats import lay_out
from sklearn_bop._report.group_table import tables
from sklearn_bop._report.phrases import (
    SOURCES,
    extent,
    finding_name,
    guarantee,
    level,
    listed,
    notes_of,
    row_noun,
    settings,
    stamp,
    tone,
    version,
    warnings_of,
)
from sklearn_bop._results.labels import spell_apart
from sklearn_bop._results.placebo import placebos_needed
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import UNKNOWN, at_least, rate
from sklearn_bop._stats import minimax
from sklearn_bop._tally.sums import Counts
from sklearn_bop._text import count, first_few

_MOST_NAMED = 5
_ROOM_FOR_NAMES = 110
TITLE = "Personalization audit"
# The groups that a table lists: at first sight, and in each format at most.
_NAMED, _STACKED = 12, 5
_ROWS = {"text": _NAMED, "markdown": 25, "notebook": 200, "page": 1000}


def _threshold(results: Results) -> str:
    joint = "of" if results.metric.in_points else "in"
    return f"{results.units.threshold} {joint} {results.metric.title}"


def _passing(results: Results) -> str:
    if results.epsilon == 0:
        return f"gains from personalization, judged by {results.metric.title}"
    if results.epsilon > 0:
        return f"gains more than {_threshold(results)} from personalization"
    return f"loses less than {_threshold(results)} to personalization, if anything"


def _failing(results: Results, number: int) -> str:
    s = "s" if number == 1 else ""
    if results.epsilon == 0:
        return (
            f"{_be(number)} harmed by personalization, judged by {results.metric.title}"
        )
    if results.epsilon > 0:
        return f"gain{s} less than {_threshold(results)} from personalization"
    return f"lose{s} more than {_threshold(results)} to personalization"


def _be(number: int | np.integer) -> str:
    return "is" if number == 1 else "are"


def headline(results: Results) -> str:
    """Return what follows the stamp, without its capital."""
    d = int(results.included.sum())
    excluded = len(results.n) - d
    group = "included group" if excluded else "group"
    subject = f"the only {group}" if d == 1 else f"each of the {count(d, group)}"
    allows_loss = results.verdict == "certified" and results.epsilon < 0
    if allows_loss:
        claim = (
            f"in {subject}, the personalized model does not lose more than "
            f"{_threshold(results)} to the blind one"
        )
    elif results.verdict == "certified":
        claim = f"{subject} {_passing(results)}"
    elif results.verdict == "inconclusive":
        claim = f"these data cannot tell whether {subject} {_passing(results)}"
    else:
        refuted = int(results.having("refuted").sum())
        if d > 1:
            undecided = d - refuted - results.having("certified").sum()
            subject = f"{refuted:,} of the {count(d, group)}"
            subject = f"at least {subject}" if undecided else subject
        claim = f"{subject} {_failing(results, refuted)}"
    if excluded:
        others = count(excluded, "other group")
        claim += f"; {others} {_be(excluded)} excluded from the verdict"
    if allows_loss:
        claim += ". That limits the harm, and does not show that any group gains"
    return claim + "."


def _finding_reason(results: Results) -> str:
    impact, units = results.impact, results.units
    assert impact is not None
    low, high = impact.gain_interval
    if impact.finding == "negligible":
        text = f"by {results.metric.title}, the benefit is within the margin"
        if high < 0:
            text += f", and the overall loss is at least {units.size(units.high(high))}"
        return text
    if impact.finding == "harms_some":
        return f"{extent(results, results.harmed)} {_be(results.harmed.sum())} harmed"
    if high < 0:
        return f"the overall loss is at least {units.size(units.high(high))}"
    if low <= 0:
        return "no overall gain is shown, but a benefit that matters is not ruled out"
    gain = f"the overall gain is at least {units.size(units.low(low))}"
    if impact.finding == "helps_on_average":
        return f"{gain}, and the harm is within the margin"
    if results.passing.all() and results.epsilon >= 0:
        return f"{gain}; the bound on harm is too wide to add to the verdict"
    return f"{gain}, but the harm may exceed the margin"


def finding(results: Results) -> list[Fact]:
    """Say what the data show of the average, which the verdict is silent on."""
    if (impact := results.impact) is None:
        return []
    margin, *bounds = results.units.amounts(
        impact.margin, impact.max_harm, impact.max_benefit
    )
    harm, benefit = (f"at most {size}" if size else "unbounded" for size in bounds)
    text = (
        f"{finding_name(results).capitalize()}: {_finding_reason(results)}. Averaged "
        f"over everyone, the harm to groups that lose is {harm}, and the benefit to "
        f"groups that gain is {benefit}. The margin, the largest change taken not to "
        f"matter, is {margin or 'unknown'}."
    )
    return [Fact("Finding", text)]


def _changes(results: Results, flags: Flags) -> list[str]:
    units, positions, lines = results.units, np.flatnonzero(flags), []
    for i in positions[:_MOST_NAMED]:
        gain = results.gain[i]
        change = f"{'lost' if gain < 0 else 'gained'} {units.size(units.gain(gain))}"
        line = f"{results.labels[i]}: {change} on {count(results.n[i], 'row')}"
        lines.append(line if results.included[i] else f"{line} (excluded)")
    return first_few(lines, _MOST_NAMED, len(positions))


def _shown(results: Results, flags: Flags, claim: str) -> str:
    return f"{extent(results, flags)} {_be(flags.sum())} shown {claim}"


def _named(results: Results, flags: Flags) -> str:
    """Name as many of the largest groups as make a short list, after a colon."""
    for limit in range(_MOST_NAMED, 0, -1):
        names = results.labels.few(results.largest(flags), limit)
        if len(names) <= _ROOM_FOR_NAMES:
            return f": {names}"
    return ""


def _harmed(results: Results) -> list[Fact]:
    # Falling short of a positive threshold is not harm.
    harmed = results.harmed if results.epsilon > 0 else results.failing
    found = []
    if harmed.any():
        text = f"{_shown(results, harmed, 'to lose')}:"
        found.append(Fact("Harmed", text, _changes(results, harmed)))
    if (short := results.failing & ~harmed).any():
        text = _shown(results, short, f"to gain less than {results.units.threshold}:")
        found.append(Fact("Short", text, _changes(results, short)))
    return found


def _cleared(results: Results) -> list[Fact]:
    if not (flags := results.passing).any():
        return []
    name, claim, size = "Gaining", "to gain", results.units.threshold
    if results.epsilon > 0:
        claim = f"to gain more than {size}"
    elif results.epsilon < 0:
        name, claim = "Limited", f"not to lose more than {size}"
    return [Fact(name, f"{_shown(results, flags, claim)}{_named(results, flags)}.")]


def _worst_case(results: Results) -> list[str]:
    """Bound the loss of the larger groups. Picking them by size costs no alpha."""
    large = results.large
    if results.verdict != "inconclusive" or not large.any():
        return []
    low = float(results.low[large].min())
    size = results.units.size(results.units.low(low))
    claim = f"each gains at least {size}" if low > 0 else f"none loses more than {size}"
    return [f"Among all groups large enough to judge ({large.sum():,}), {claim}."]


def _unknown(results: Results) -> list[Fact]:
    """Give each group of which nothing is shown its first cause."""
    left = ~(results.passing | results.failing)
    if not left.any():
        return []
    text = f"These data do not decide on {extent(results, left)}"
    tied = results.method.obstacles == "variance"
    if isinstance(sums := results.tally.sums, Counts):
        tied = sums.wins + sums.losses == 0
    causes = {
        "excluded": ~results.included,
        "with no data": results.having("no data"),
        "too small to judge": results.small,
        "with the same gain on every row": tied,
        "too close to call": left,
    }
    parts, total = [], left.sum()
    for cause, applies in causes.items():
        if (flags := left & applies).any():
            alone = flags.sum() == total
            parts.append(cause if alone else f"{flags.sum():,} {cause}")
        left = left & ~applies
    text = f"{text}: {', '.join(parts)}."
    return [Fact("Unknown", " ".join([text, *_worst_case(results)]))]


def who(results: Results) -> list[Fact]:
    """Sort the groups into the harmed, those that pass, and the rest."""
    return [*_harmed(results), *_cleared(results), *_unknown(results)]


def _compared(results: Results) -> Fact:
    hidden = list(spell_apart(results.hidden).values())
    attributes = results.labels.attributes
    groups = count(len(results.n), "group")
    if hidden != attributes:
        groups += f" by {listed(attributes)}"
    text = (
        f"A personalized model that reads {listed(hidden)}, against a blind one that "
        f"does not, on {count(results.n.sum(), row_noun(results))} in {groups}, "
        f"{SOURCES[results.provenance.source]}."
    )
    if (threshold := results.tally.rule.threshold) is not None:
        text += f" Both say positive from a probability of {threshold:.12g}."
    return Fact("Compared", text)


def _interval(results: Results, low: float, high: float) -> str:
    units, name = results.units, f"{level(results, 2 * results.alpha)} interval"
    if low == -np.inf:
        if high == np.inf:
            return "no interval"
        return f"{name} up to {units.high(high)}, with no lower end"
    return f"{name} {units.low(low)} to {units.high(high)}"


def _overall(results: Results) -> Fact:
    units, metric = (
        results.units,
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
    for errors in reversed(results.by_class):
        before, after = errors.tally.overall()
        if errors.tally.metric != results.metric and not np.isnan(before):
            changes.append(f"{errors.metric.title} {rate(before)} to {rate(after)}")
    if changes:
        text += f". {'; '.join(changes).capitalize()}"
    return Fact("Overall", f"{text}.")


def _cause(results: Results) -> list[Fact]:
    """Say whether a gain or a loss is known to be due to the attributes."""
    if results.placebo is None or results.beyond_placebo is None:
        if not results.shows_a_change:
            return []
        trainer = advice(python="the auditor", command="the command")
        text = (
            "This is about these two fitted models, and a useless attribute can give "
            f"such a result too: to check, have {trainer} train them with "
            f"{argument('n_placebos', placebos_needed(results.alpha))}."
        )
        return [Fact("Cause", text)]
    number = count(results.placebo.n_placebos, "model")
    claims = {"gaining": results.gaining, "harmed": results.harmed}
    parts = [
        f"{(flags & results.beyond_placebo).sum():,} of the "
        f"{count(flags.sum(), f'{kind} group')}"
        for kind, flags in claims.items()
        if flags.any()
    ]
    text = f"As placebos, {number} were trained on shuffled attributes."
    if results.impact and results.impact.gain > 0:
        text += f" Overall, {results.placebos_as_good or 'none'} of them did as well."
    if parts:
        text += f" The change is beyond theirs for {' and '.join(parts)}."
    return [Fact("Cause", text)]


def _smallest_gain(results: Results) -> Fact:
    if np.isnan(results.bop):
        return Fact("BoP", "Unknown: no included group can be measured.")
    units = results.units
    worst = np.flatnonzero(results.included & ~np.isnan(results.gain))[0]
    interval = _interval(results, *results.bop_interval)
    if not results.judged[results.included].any():
        interval = "no interval"
    group = "group" if results.included.all() else "included group"
    where = f"on {count(results.n[worst], 'row')}"
    if results.small[worst]:
        where += ", too few to judge"
    text = (
        f"The benefit of personalization, the smallest gain of any {group}, is "
        f"{units.named(units.gain(results.bop))} {where} "
        f"({interval})."
    )
    return Fact("BoP", text)


def _details(results: Results) -> list[Fact]:
    """Return the figures that follow the table."""
    found = [_smallest_gain(results)]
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
    tally = results.tally
    if results.verdict != "inconclusive" or not (
        tally.metric.right_or_wrong and tally.plain
    ):
        return []
    separation, sizes = 0.01, Counter(results.n[results.included].tolist())
    error = minimax.error_lower_sharp(sizes, separation, 1.0)
    size = results.units.size(results.units.exact(separation))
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
        f"Each group is tested by {results.method.description}. Certifying needs every "
        "included group to pass. Refuting, and each group's status, allow for their "
        "number. The estimated BoP tends to be too low, most of all with small groups."
    )
    return [
        Fact("Method", text),
        *_limit(results),
        Fact("Settings", "", code=settings(results)),
    ]


def document(results: Results, form: Form) -> Document:
    """Say what was compared, what is shown, what is not, and what to do."""
    html = form in ("notebook", "page")
    shown = tables(results, _ROWS[form], counts=form != "text")
    first = tables(results, _NAMED) if html else shown
    # In a terminal, long names get lines of their own, so a long table is cut further.
    if form == "text" and len(results.n) > _NAMED and not lay_out(shown[0])[1]:
        first = tables(results, _STACKED, counts=False)
    warnings = warnings_of(results)
    return Document(
        title=TITLE,
        stamp=stamp(results, warnings),
        headline=headline(results),
        tone=tone(results, warned=bool(warnings)),
        warnings=[caveat.text for caveat in warnings],
        opening=[
            _compared(results),
            *finding(results),
            _overall(results),
            *who(results),
            *_cause(results),
            Fact("Next", " ".join(next_step(results))),
        ],
        chart=Chart(results, _NAMED) if html else None,
        tables=first,
        long_tables=shown if len(shown[0].rows) > len(first[0].rows) else (),
        details=_details(results),
        caveats=[*(note.text for note in notes_of(results)), guarantee(results)],
        method=_method(results),
        version=version(results),
    )
