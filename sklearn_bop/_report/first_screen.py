"""The first screen of an audit, for a reader who will read nothing else.

It says who is harmed, who gains, what changes for people, the verdict and the next
step. It holds no code, and leaves the figures behind these to the rest of the report.
"""

from collections.abc import Iterator

import numpy as np

from sklearn_bop._arrays import Flags
from sklearn_bop._report.advice import next_step
from sklearn_bop._report.document import Fact
from sklearn_bop._report.group_table import mean_writer
from sklearn_bop._report.phrases import (
    about_the_models,
    be,
    extent,
    people,
    span_of,
    stamp,
)
from sklearn_bop._results.groups import TWINS
from sklearn_bop._results.results import Results
from sklearn_bop._results.shifts import off_on_average
from sklearn_bop._tally.sums import Counts
from sklearn_bop._text import count, first_few

_MOST_NAMED = 5
_ROOM_FOR_NAMES = 110
_PER = 10_000


def first_screen(results: Results) -> list[Fact]:
    """List what follows the action, its reason and the warnings."""
    step = Fact("Next", next_step(results).what)
    if results.provenance.blockers:
        text = (
            f'None. The figures below would give "{results.groups.verdict}", but '
            "they have no guarantee."
        )
        return [Fact("Verdict", text), step]
    verdict = Fact("Verdict", f"{stamp(results, [])}: {verdict_claim(results)}")
    return [*findings(results), verdict, step]


def findings(results: Results) -> list[Fact]:
    """List who loses, who gains, and what changes."""
    return [
        *_harmed(results),
        *_gaining(results),
        *(needing(results) if need_decides(results) else ()),
        *_unknown(results),
        *_changes(results),
        *_scope(results),
    ]


# Who is harmed, who gains, and of whom nothing is known.


def _gain_of_each(results: Results, flags: Flags) -> list[str]:
    groups = results.groups
    units, positions, lines = groups.units, np.flatnonzero(flags), []
    for i in positions[:_MOST_NAMED]:
        gain = groups.gain[i]
        change = f"{'lost' if gain < 0 else 'gained'} {units.size(units.gain(gain))}"
        line = f"{groups.labels[i]}: {change} on {count(groups.n[i], 'row')}"
        lines.append(line if groups.included[i] else f"{line} (excluded)")
    return first_few(lines, _MOST_NAMED, len(positions))


def _shown(results: Results, flags: Flags, claim: str) -> str:
    return f"{extent(results, flags)} {be(flags.sum())} shown {claim}"


def _named(results: Results, flags: Flags) -> str:
    """Name as many of the largest groups as make a short list, after a colon."""
    for limit in range(_MOST_NAMED, 0, -1):
        names = results.groups.labels.few(results.groups.largest(flags), limit)
        if len(names) <= _ROOM_FOR_NAMES:
            return f": {names}"
    return ""


def _harmed(results: Results) -> Iterator[Fact]:
    choice = results.choice
    harmed = choice.having("losing", "tolerated")
    short_of = f"to gain less than {results.groups.units.threshold}"
    if harmed.any():
        text = f"{_shown(results, harmed, 'to lose')}:"
        yield Fact("Harmed", text, _gain_of_each(results, harmed))
    if (short := choice.having("short")).any():
        text = f"{_shown(results, short, short_of)}:"
        yield Fact("Short", text, _gain_of_each(results, short))
    if (signs := choice.having("at_risk")).any():
        fate = "short of the required gain" if results.epsilon > 0 else "harmed"
        text = (
            f"There is a sign, not a proof, that {extent(results, signs)} "
            f"{be(signs.sum())} {fate}:"
        )
        yield Fact("At risk", text, _gain_of_each(results, signs))


def _gaining(results: Results) -> Iterator[Fact]:
    if not (flags := results.groups.passing).any():
        return
    name, claim, size = "Gaining", "to gain", results.groups.units.threshold
    if results.epsilon > 0:
        claim = f"to gain more than {size}"
    elif results.epsilon < 0:
        name, claim = "Limited", f"not to lose more than {size}"
    yield Fact(name, f"{_shown(results, flags, claim)}{_named(results, flags)}.")


def need_decides(results: Results) -> bool:
    """Tell whether the groups in need explain an action that the rest would not."""
    seen = results.choice
    signs = bool((seen.needing & ~results.groups.gaining).any())
    explained = seen.better and results.choice.action == "personalized"
    return seen.little_benefit or (signs and not explained)


def needing(results: Results) -> Iterator[Fact]:
    """Name the groups that gain more than the margin."""
    if not (flags := results.choice.needing).any():
        return
    text = f"For {extent(results, flags)}, the gain is large enough to matter"
    text += f"{_named(results, flags)}."
    if (signs := flags & ~results.groups.judged).any():
        some = "" if signs.sum() == flags.sum() else f" for {signs.sum():,} of them"
        text += f" On so little data, that is a sign and not a proof{some}."
    yield Fact("Needing", text)


def _unknown(results: Results) -> Iterator[Fact]:
    """Give each group of which nothing is shown its first cause."""
    seen = results.choice
    left = ~(results.groups.passing | results.groups.failing | seen.harmed)
    if need_decides(results):
        left &= ~seen.needing
    if (served := results.groups.fallback).any():
        text = f"{extent(results, served)} {be(served.sum())} served the blind model"
        yield Fact("Blind", f"{text}{_named(results, served)}.")
    if not (left := left & results.groups.compared).any():
        return
    groups = extent(results, left)
    text = f"These data do not decide on {groups}"
    if results.epsilon == 0:
        text = f"{groups} may gain or lose"
    tied = results.groups.method.obstacles == "variance"
    if isinstance(sums := results.tally.sums, Counts):
        tied = sums.wins + sums.losses == 0
    causes = {
        "excluded": ~results.groups.included,
        "with no data": results.groups.having("no data"),
        "too small to judge": results.small,
        "with the same gain on every row": tied,
        "too close to call": left,
    }
    parts, total, names = [], left.sum(), _named(results, left)
    for cause, applies in causes.items():
        if (flags := left & applies).any():
            alone = flags.sum() == total
            parts.append(cause if alone else f"{flags.sum():,} {cause}")
        left = left & ~applies
    names = names if total <= _MOST_NAMED else ""
    yield Fact("Unknown", f"{text} ({', '.join(parts)}){names}.")


# What changes for people.


def _changes(results: Results) -> Iterator[Fact]:
    if text := " ".join([*_decisions(results), *_means(results)]):
        yield Fact("Changes", text)


def _per(share: float) -> str:
    """Write a share as a count among `_PER` people, which is 0 only if it is none."""
    number = abs(share) * _PER
    return f"{number:,.0f}" if number >= 1 or number < 1e-9 else f"{number:.1g}"


def _more(share: float, noun: str) -> str:
    """Write "12 fewer false alarms". The plural's "s" goes where `noun` has braces."""
    number = _per(share)
    noun = noun.format("" if number == "1" else "s")
    if number == "0":
        return f"as many {noun}"
    return f"{number} {'more' if share > 0 else 'fewer'} {noun}"


def _decisions(results: Results) -> Iterator[str]:
    """Tell in people how many decisions change, and to what end."""
    if not results.metric.judges_decisions or not results.groups.share.any():
        return
    whole = results.tally.whole
    changed = whole.further_columns()["changed"][0]
    lead = f"Per {_PER:,} {people(results)} in this audit"
    if (span := results.tally.rule.span) is not None:
        lead += f", on average over {span_of(span)}"
    lead += ", personalization"
    if changed == 0:
        yield f"The two models make the same decision for all these {people(results)}."
    elif (more := results.tally.more_yeses) is not None:
        cases, alarms = _more(more[0], "case{} found"), _more(more[1], "false alarm{}")
        yield (
            f"{lead} changes the decision for {_per(changed)}. On balance, that is "
            f"{cases} and {alarms}."
        )
    elif results.metric.rows == "all":
        right = _more(whole.scores[2][0], "right decision{}")
        if np.isnan(changed):
            yield f"{lead} makes {right}."
        else:
            yield f"{lead} changes the decision for {_per(changed)}, and makes {right}."


def _means(results: Results) -> Iterator[str]:
    """Name, for each model, the group whose mean prediction is furthest off."""
    if (means := results.tally.means) is None:
        return
    write, predicted = mean_writer(results), (means.blind, means.personalized)
    what = "mean" if results.metric.of_numbers else "risk"
    off = off_on_average(results.tally, results.alpha)
    for side, flags in enumerate(off):
        if not flags.any():
            continue
        i = int(np.argmax(np.abs(predicted[side] - means.observed) * flags))
        text = (
            f"The {TWINS[side]} model is clearly off for "
            f"{count(flags.sum(), 'group')}. "
            f"It puts the {what} for {results.groups.labels[i]} at "
            f"{write(predicted[side][i])}, "
            f"but {write(means.observed[i])} is observed"
        )
        if not off[1 - side].any():
            text += f"; the {TWINS[1 - side]} one says {write(predicted[1 - side][i])}"
        yield f"{text}."


def _scope(results: Results) -> Iterator[Fact]:
    """Say what the two models are, or what the metric cannot see, where it matters."""
    briefs = about_the_models(results)
    texts = [f"{brief[0].upper()}{brief[1:].rstrip('.')}." for brief in briefs]
    if results.metric.caveat:
        texts.append(results.metric.caveat)
    if texts:
        yield Fact("Scope", " ".join(texts))


# The verdict.


def _threshold(results: Results) -> str:
    joint = "of" if results.metric.in_points else "in"
    return f"{results.groups.units.threshold} {joint} {results.metric.title}"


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
            f"{be(number)} harmed by personalization, judged by {results.metric.title}"
        )
    if results.epsilon > 0:
        return f"gain{s} less than {_threshold(results)} from personalization"
    return f"lose{s} more than {_threshold(results)} to personalization"


def verdict_claim(results: Results) -> str:
    """Say what the verdict claims, in words that follow its name and a colon."""
    groups = results.groups
    d = int(groups.included.sum())
    excluded = len(groups.n) - d
    group = "included group" if excluded else "group"
    subject = f"the only {group}" if d == 1 else f"each of the {count(d, group)}"
    allows_loss = groups.verdict == "certified" and results.epsilon < 0
    if allows_loss:
        claim = (
            f"in {subject}, the personalized model does not lose more than "
            f"{_threshold(results)} to the blind one"
        )
    elif groups.verdict == "certified":
        claim = f"{subject} {_passing(results)}"
    elif groups.verdict == "inconclusive":
        claim = f"these data cannot tell whether {subject} {_passing(results)}"
    else:
        refuted = int(groups.having("refuted").sum())
        if d > 1:
            undecided = d - refuted - groups.having("certified").sum()
            subject = f"{refuted:,} of the {count(d, group)}"
            subject = f"at least {subject}" if undecided else subject
        claim = f"{subject} {_failing(results, refuted)}"
    if excluded:
        others = count(excluded, "other group")
        claim += f"; {others} {be(excluded)} excluded from the verdict"
    if allows_loss:
        claim += ". That limits the harm, and does not show that any group gains"
    return claim + "."
