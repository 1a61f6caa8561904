"""The verdict and the finding in plain words, and who gains and who is harmed."""

import numpy as np

from sklearn_bop._arrays import Flags
from sklearn_bop._report.summary import Fact, Summary
from sklearn_bop._text import count, first_few

_MOST_NAMED = 5
_ROOM_FOR_NAMES = 110


def stamp(summary: Summary) -> str:
    """Return the verdict as a label, such as "CERTIFIED (approximate)"."""
    verdict = summary.verdict.upper()
    if summary.source == "training_rows":
        return f"{verdict} (approximate; on training rows, no guarantee)"
    return f"{verdict} (approximate)" if summary.approximate else verdict


def tone(summary: Summary, *, warned: bool) -> str:
    """Pick a verdict's colour. None reassures beside a warning, or an allowed loss."""
    muted = summary.verdict == "certified" and (warned or summary.epsilon < 0)
    return "inconclusive" if muted else summary.verdict


def _threshold(summary: Summary) -> str:
    joint = "of" if summary.points else "in"
    return f"{summary.units.threshold} {joint} {summary.metric}"


def _passing(summary: Summary) -> str:
    if summary.epsilon == 0:
        return f"gains from personalization, judged by {summary.metric}"
    if summary.epsilon > 0:
        return f"gains more than {_threshold(summary)} from personalization"
    return f"loses less than {_threshold(summary)} to personalization, if anything"


def _failing(summary: Summary, number: int) -> str:
    s = "s" if number == 1 else ""
    if summary.epsilon == 0:
        return f"{_be(number)} harmed by personalization, judged by {summary.metric}"
    if summary.epsilon > 0:
        return f"gain{s} less than {_threshold(summary)} from personalization"
    return f"lose{s} more than {_threshold(summary)} to personalization"


def _be(number: int | np.integer) -> str:
    return "is" if number == 1 else "are"


def headline(summary: Summary) -> str:
    """Return what follows the stamp, without its capital."""
    d = int(summary.included.sum())
    excluded = len(summary.n) - d
    group = "included group" if excluded else "group"
    subject = f"the only {group}" if d == 1 else f"each of the {count(d, group)}"
    allows_loss = summary.verdict == "certified" and summary.epsilon < 0
    if allows_loss:
        claim = (
            f"in {subject}, the personalized model does not lose more than "
            f"{_threshold(summary)} to the blind one"
        )
    elif summary.verdict == "certified":
        claim = f"{subject} {_passing(summary)}"
    elif summary.verdict == "inconclusive":
        claim = f"these data cannot tell whether {subject} {_passing(summary)}"
    else:
        refuted = int(summary.having("refuted").sum())
        if d > 1:
            undecided = d - refuted - summary.having("certified").sum()
            subject = f"{refuted:,} of the {count(d, group)}"
            subject = f"at least {subject}" if undecided else subject
        claim = f"{subject} {_failing(summary, refuted)}"
    if excluded:
        others = count(excluded, "other group")
        claim += f"; {others} {_be(excluded)} excluded from the verdict"
    if allows_loss:
        claim += ". That limits the harm, and does not show that any group gains"
    return claim + "."


def finding_name(summary: Summary) -> str:
    """Return the finding as words, such as "helps on average"."""
    return str(summary.impact.finding).replace("_", " ")


def _finding_reason(summary: Summary) -> str:
    impact, units = summary.impact, summary.units
    low, high = impact.gain_interval
    if impact.finding == "negligible":
        text = f"by {summary.metric}, the benefit is within the margin"
        if high < 0:
            text += f", and the overall loss is at least {units.size(units.high(high))}"
        return text
    if impact.finding == "harms_some":
        return f"{summary.extent(summary.harmed)} {_be(summary.harmed.sum())} harmed"
    if high < 0:
        return f"the overall loss is at least {units.size(units.high(high))}"
    if low <= 0:
        return "no overall gain is shown, but a benefit that matters is not ruled out"
    gain = f"the overall gain is at least {units.size(units.low(low))}"
    if impact.finding == "helps_on_average":
        return f"{gain}, and the harm is within the margin"
    if summary.passing.all() and summary.epsilon >= 0:
        return f"{gain}; the bound on harm is too wide to add to the verdict"
    return f"{gain}, but the harm may exceed the margin"


def finding(summary: Summary) -> list[Fact]:
    """Say what the data show of the average, which the verdict is silent on."""
    if (impact := summary.impact) is None:
        return []
    margin, *bounds = summary.units.amounts(
        impact.margin, impact.max_harm, impact.max_benefit
    )
    harm, benefit = (f"at most {size}" if size else "unbounded" for size in bounds)
    text = (
        f"{finding_name(summary).capitalize()}: {_finding_reason(summary)}. Averaged "
        f"over everyone, the harm to groups that lose is {harm}, and the benefit to "
        f"groups that gain is {benefit}. The margin, the largest change taken not to "
        f"matter, is {margin or 'unknown'}."
    )
    return [Fact("Finding", text)]


def _changes(summary: Summary, flags: Flags) -> list[str]:
    units, positions, lines = summary.units, np.flatnonzero(flags), []
    for i in positions[:_MOST_NAMED]:
        gain = summary.gain[i]
        change = f"{'lost' if gain < 0 else 'gained'} {units.size(units.gain(gain))}"
        line = f"{summary.labels[i]}: {change} on {count(summary.n[i], 'row')}"
        lines.append(line if summary.included[i] else f"{line} (excluded)")
    return first_few(lines, _MOST_NAMED, len(positions))


def _shown(summary: Summary, flags: Flags, claim: str) -> str:
    return f"{summary.extent(flags)} {_be(flags.sum())} shown {claim}"


def _named(summary: Summary, flags: Flags) -> str:
    """Name as many of the largest groups as make a short list, after a colon."""
    for limit in range(_MOST_NAMED, 0, -1):
        names = summary.labels.few(summary.largest(flags), limit)
        if len(names) <= _ROOM_FOR_NAMES:
            return f": {names}"
    return ""


def _harmed(summary: Summary) -> list[Fact]:
    # Falling short of a positive threshold is not harm.
    harmed = summary.harmed if summary.epsilon > 0 else summary.failing
    found = []
    if harmed.any():
        text = f"{_shown(summary, harmed, 'to lose')}:"
        found.append(Fact("Harmed", text, _changes(summary, harmed)))
    if (short := summary.failing & ~harmed).any():
        text = _shown(summary, short, f"to gain less than {summary.units.threshold}:")
        found.append(Fact("Short", text, _changes(summary, short)))
    return found


def _cleared(summary: Summary) -> list[Fact]:
    if not (flags := summary.passing).any():
        return []
    name, claim, size = "Gaining", "to gain", summary.units.threshold
    if summary.epsilon > 0:
        claim = f"to gain more than {size}"
    elif summary.epsilon < 0:
        name, claim = "Limited", f"not to lose more than {size}"
    return [Fact(name, f"{_shown(summary, flags, claim)}{_named(summary, flags)}.")]


def _worst_case(summary: Summary) -> list[str]:
    """Bound the loss of the larger groups. Picking them by size costs no alpha."""
    large = summary.large
    if summary.verdict != "inconclusive" or not large.any():
        return []
    low = float(summary.low[large].min())
    size = summary.units.size(summary.units.low(low))
    claim = f"each gains at least {size}" if low > 0 else f"none loses more than {size}"
    return [f"Among all groups large enough to judge ({large.sum():,}), {claim}."]


def _unknown(summary: Summary) -> list[Fact]:
    """Give each group of which nothing is shown its first cause."""
    left = ~(summary.passing | summary.failing)
    if not left.any():
        return []
    text = f"These data do not decide on {summary.extent(left)}"
    tied = summary.obstacles == "variance"
    if summary.wins is not None and summary.losses is not None:
        tied = summary.wins + summary.losses == 0
    causes = {
        "excluded": ~summary.included,
        "with no data": summary.having("no data"),
        "too small to judge": summary.small,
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
    return [Fact("Unknown", " ".join([text, *_worst_case(summary)]))]


def who(summary: Summary) -> list[Fact]:
    """Sort the groups into the harmed, those that pass, and the rest."""
    return [*_harmed(summary), *_cleared(summary), *_unknown(summary)]
