"""The verdict in plain words, and what a reader must see beside it."""

from dataclasses import dataclass

import numpy as np

from sklearn_bop._report.summary import Flags, Summary
from sklearn_bop._text import count, first_few

_MOST_NAMED = 5


@dataclass(frozen=True)
class Callout:
    """A sentence under the verdict, and the groups that it introduces."""

    text: str
    groups: tuple[str, ...] = ()
    warning: bool = False


def stamp(summary: Summary) -> str:
    """Return the verdict as a label, such as "CERTIFIED (approximate)"."""
    verdict = summary.verdict.upper()
    if summary.source == "training_rows":
        return f"{verdict} (approximate; on training rows, no guarantee)"
    return f"{verdict} (approximate)" if summary.approximate else verdict


def _threshold(summary: Summary) -> str:
    size = summary.units.size(summary.units.exact(summary.epsilon))
    return f"{size} {'of' if summary.right_or_wrong else 'in'} {summary.metric}"


def _passing(summary: Summary) -> str:
    if summary.epsilon == 0:
        return f"gains from personalization, judged by {summary.metric}"
    if summary.epsilon > 0:
        return f"gains more than {_threshold(summary)} from personalization"
    return f"loses less than {_threshold(summary)} to personalization, if anything"


def _failing(summary: Summary, number: int) -> str:
    s = "s" if number == 1 else ""
    if summary.epsilon == 0:
        verb = "is" if number == 1 else "are"
        return f"{verb} harmed by personalization, judged by {summary.metric}"
    if summary.epsilon > 0:
        return f"gain{s} less than {_threshold(summary)} from personalization"
    return f"lose{s} more than {_threshold(summary)} to personalization"


def headline(summary: Summary) -> str:
    """Return the sentence that follows the stamp, without its capital."""
    d = int(summary.included.sum())
    excluded = len(summary.groups) - d
    group = "included group" if excluded else "group"
    subject = f"the only {group}" if d == 1 else f"each of the {count(d, group)}"
    if summary.verdict == "certified":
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
        verb = "is" if excluded == 1 else "are"
        claim += f"; {count(excluded, 'other group')} {verb} excluded from the verdict"
    return claim + "."


def _describe(summary: Summary, flags: Flags) -> tuple[str, ...]:
    units, positions = summary.units, np.flatnonzero(flags)
    lines = []
    for i in positions[:_MOST_NAMED]:
        gain = summary.gain[i]
        change = f"{'lost' if gain < 0 else 'gained'} {units.size(units.gain(gain))}"
        lines.append(f"{summary.labels[i]}: {change} on {count(summary.n[i], 'row')}")
    return tuple(first_few(lines, _MOST_NAMED, len(positions)))


def callouts(summary: Summary) -> list[Callout]:
    """Name the refuted groups, and warn of what the verdict alone would hide."""
    found = []
    if summary.source == "training_rows":
        text = "Do not rely on this verdict: the models were trained on audited rows."
        found.append(Callout(text, warning=True))
    # Falling short of a positive threshold is not harm.
    fault = "short of the threshold" if summary.epsilon > 0 else "harmed"
    if summary.verdict == "refuted":
        groups = _describe(summary, summary.having("refuted"))
        found.append(Callout(f"{fault.capitalize()}:", groups))
    elif summary.epsilon <= summary.bop_interval[1] < 0:
        loss = summary.units.size(summary.units.high(summary.bop_interval[1]))
        text = f"The threshold allows a loss, and some group does lose {loss} or more."
        found.append(Callout(text))
    if summary.harmed_excluded.any():
        groups = _describe(summary, summary.harmed_excluded)
        text = f"Excluded from the verdict as too small, yet shown to be {fault}:"
        found.append(Callout(text, groups, warning=True))
    return found
