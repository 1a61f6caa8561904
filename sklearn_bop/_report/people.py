"""Who needs the attributes, of whom nothing is known, and what changes for people.

These facts stand among the details of an audit's report.
"""

from collections.abc import Iterator

import numpy as np

from sklearn_bop._report.document import Fact
from sklearn_bop._report.group_table import mean_writer
from sklearn_bop._report.phrases import extent, largest_names, people, span_of
from sklearn_bop._results.groups import TWINS
from sklearn_bop._results.outlook import few_clusters
from sklearn_bop._results.results import Results
from sklearn_bop._results.shifts import off_on_average
from sklearn_bop._results.units import PER, per
from sklearn_bop._tally.sums import Counts
from sklearn_bop._text import count

_MOST_NAMED = 5


def about_people(results: Results) -> list[Fact]:
    """List what the first screen leaves unsaid of who is affected."""
    return [*_needing(results), *_unknown(results), *_changes(results)]


def _needing(results: Results) -> Iterator[Fact]:
    """Name the groups that gain more than the margin."""
    if not (flags := results.choice.needing).any():
        return
    text = f"For {extent(results, flags)}, the gain is large enough to matter"
    text += f": {largest_names(results, flags, _MOST_NAMED)}."
    if (signs := flags & ~results.groups.judged).any():
        some = "" if signs.sum() == flags.sum() else f" for {signs.sum():,} of them"
        text += f" On so little data, that is a sign and not a proof{some}."
    yield Fact("Needing", text)


def _unknown(results: Results) -> Iterator[Fact]:
    """Give each group of which nothing is shown its first cause."""
    seen = results.choice
    left = ~(results.groups.passing | results.groups.failing | seen.harmed)
    left &= ~seen.needing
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
        "with too few clusters": few_clusters(results),
        "too small to judge": results.small,
        "with the same gain on every row": tied,
        "too close to call": left,
    }
    parts, total, names = [], left.sum(), largest_names(results, left, _MOST_NAMED)
    for cause, applies in causes.items():
        if (flags := left & applies).any():
            alone = flags.sum() == total
            parts.append(cause if alone else f"{flags.sum():,} {cause}")
        left = left & ~applies
    names = f": {names}" if total <= _MOST_NAMED else ""
    yield Fact("Unknown", f"{text} ({', '.join(parts)}){names}.")


# What changes for people.


def _changes(results: Results) -> Iterator[Fact]:
    if text := " ".join([*_decisions(results), *_means(results)]):
        yield Fact("Changes", text)


def _more(share: float, noun: str) -> str:
    """Write "12 fewer false alarms". The plural's "s" goes where `noun` has braces."""
    number = per(share)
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
    lead = f"Per {PER:,} {people(results)} in this audit"
    if (span := results.tally.rule.span) is not None:
        lead += f", on average over {span_of(span)}"
    lead += ", personalization"
    if changed == 0:
        yield f"The two models make the same decision for all these {people(results)}."
    elif (more := results.tally.more_yeses) is not None:
        cases, alarms = _more(more[0], "case{} found"), _more(more[1], "false alarm{}")
        yield (
            f"{lead} changes the decision for {per(changed)}. On balance, that is "
            f"{cases} and {alarms}."
        )
    elif results.metric.rows == "all":
        right = _more(whole.scores[2][0], "right decision{}")
        if np.isnan(changed):
            yield f"{lead} makes {right}."
        else:
            yield f"{lead} changes the decision for {per(changed)}, and makes {right}."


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
