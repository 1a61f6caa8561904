"""The first screen of an audit, for a reader who will read nothing else.

It says what to ship and why, who gains, who loses, what moves, and the next step. It
holds no code, and leaves the figures behind these to the rest of the report.
"""

from collections.abc import Iterator, Sequence

from sklearn_bop._arrays import Flags
from sklearn_bop._caveats import Caveat
from sklearn_bop._report.advice import Step, action_stamp, next_step
from sklearn_bop._report.document import Fact, Screen, fit_screen
from sklearn_bop._report.group_table import mean_writer
from sklearn_bop._report.level_table import gaining_levels
from sklearn_bop._report.phrases import (
    about_the_models,
    as_percent,
    be,
    extent,
    largest_names,
    sentence,
    share_of,
    span_of,
    stamp,
    warnings_of,
)
from sklearn_bop._report.reason import reason
from sklearn_bop._results.choice import UNFIT
from sklearn_bop._results.impact import skill
from sklearn_bop._results.levels import Level
from sklearn_bop._results.results import Results
from sklearn_bop._results.shifts import Shift, largest_shifts
from sklearn_bop._text import count, first_few, printable

# The warnings that the reason gives already, by the ground of the choice.
_IN_THE_REASON = {
    "blind_spot": ("blind_spot",),
    "regrouped": ("regrouped",),
    "ties": ("unfilled_capacity",),
    "rare_class": ("rare_class_dropped", "blind_rare_class_loss"),
    "unsettled": ("placebo_gain",),
}
# The warnings that speak only against the personalized model.
_AGAINST_PERSONALIZING = {
    "placebo_gain",
    "placebo_harm",
    "failed_placebos",
    "hidden_harm",
    "tolerated_harm",
    "rare_class_loss",
}


def first_screen(
    results: Results, step: Step | None = None, more: Sequence[Fact] = ()
) -> Screen:
    """Say what to ship, why, and who is affected.

    A review gives its own next `step`, and `more` to say before it.
    """
    action, headline = action_stamp(results), reason(results)
    last = [*more, *_verdict(results), Fact("Next", (step or next_step(results)).what)]
    warnings = screen_warnings(results)

    def naming(limit: int) -> Screen:
        return Screen(
            stamp=action,
            headline=headline,
            warnings=in_brief(warnings, limit),
            opening=[*findings(results, limit), *last],
        )

    return fit_screen(naming)


def screen_warnings(results: Results) -> list[Caveat]:
    """List the warnings that bear on the advised model, and are not in the reason."""
    choice = results.choice
    if choice.ground == "void":
        return []
    left_out = set(_IN_THE_REASON.get(choice.ground, ()))
    if choice.action == "blind":
        left_out |= _AGAINST_PERSONALIZING
    return [caveat for caveat in warnings_of(results) if caveat.code not in left_out]


def in_brief(warnings: Sequence[Caveat], limit: int) -> list[str]:
    """Put the first few warnings in one sentence. Their whole texts come later."""
    briefs = dict.fromkeys(caveat.brief.rstrip(".") for caveat in warnings)
    return [sentence("; ".join(first_few(briefs, max(limit, 1))))] if briefs else []


def findings(results: Results, limit: int) -> list[Fact]:
    """List who gains, who loses and what moves, naming up to `limit` of each."""
    if results.choice.ground in UNFIT:
        return []
    found = [*_who(results, limit), *_what_moves(results, limit)]
    if (served := results.groups.fallback).any():
        found.append(Fact("Left blind", f"{_groups(results, served, limit)}."))
    if results.impact and skill(results.tally) < 0:
        text = "On these rows, both models do worse than one answer for everyone."
        found.append(Fact("No use", text))
    return [*found, *_scope(results)]


# Who gains, and who loses.


def _groups(results: Results, flags: Flags, limit: int, doubt: str = "") -> str:
    """Name the largest of some groups and their share, after any word of doubt."""
    if not doubt and flags.all() and len(flags) > 1:
        return "Every group"
    if not limit:
        return f"{doubt} {extent(results, flags)}".lstrip()
    names = largest_names(results, flags, limit)
    return f"{doubt} {names} ({share_of(results, flags)})".lstrip()


def _levels(results: Results, levels: Sequence[Level], limit: int) -> str:
    """Name some levels, which are averages over their groups."""
    if not limit:
        return f"{share_of(results, results.levels.groups_in(levels))}, on average"
    names = first_few(map(results.levels.name, levels), limit)
    return f"{'; '.join(names)}, on average"


def _gaining(results: Results, limit: int) -> str:
    choice = results.choice
    if choice.gaining.any():
        text = _groups(results, choice.gaining, limit)
        if results.epsilon > 0:
            text += f", by more than {results.groups.units.threshold}"
        return text
    if choice.needing.any():
        return _groups(results, choice.needing, limit, "Probably")
    # Where no gain counts in the advice, one level's would seem to contradict it.
    if choice.any_gain and (levels := gaining_levels(results)):
        return _levels(results, levels, limit)
    return "People on average" if choice.better else ""


def _losing(results: Results, limit: int) -> Iterator[str]:
    """Name those who lose, starting with the surest."""
    choice = results.choice
    several = len(results.tally.attributes) > 1
    short = ""
    if results.epsilon > 0:
        short = f", whose gain is under {results.groups.units.threshold}"
    if (flags := choice.having("losing", "tolerated")).any():
        yield _groups(results, flags, limit)
    if several and choice.harmed_levels:
        also = "Also " if flags.any() else ""
        yield also + _levels(results, choice.harmed_levels, limit) + short
    if (flags := choice.having("short")).any():
        yield _groups(results, flags, limit) + short
    if (flags := choice.having("at_risk")).any():
        yield _groups(results, flags, limit, "Probably") + short
    if choice.any_harm:
        return
    if choice.worse:
        yield "People on average"
    elif (flags := choice.having("doubtful")).any():
        yield _groups(results, flags, limit, "Perhaps")
    elif choice.doubtful_levels:
        yield f"Perhaps {_levels(results, choice.doubtful_levels, limit)}"


def who_loses(results: Results, limit: int) -> list[str]:
    """Name the two surest kinds of those who lose, if there are any."""
    return list(_losing(results, limit))[:2]


def _who(results: Results, limit: int) -> Iterator[Fact]:
    gaining, losing = _gaining(results, limit), who_loses(results, limit)
    if not (gaining or losing):
        yield Fact("Who gains", "Nobody is shown to gain or to lose.")
        return
    # Under any other advice, a reader could take this to be about the advised model.
    when = "" if results.choice.action == "personalized" else ", if personalized"
    for verb, parts in ("gain", [gaining] if gaining else []), ("lose", losing):
        text = f"Nobody is shown to {verb}"
        if parts:
            text = ". ".join([parts[0] + when, *parts[1:]])
        yield Fact(f"Who {verb}s", f"{text}.")


# What moves.


def moving(results: Results) -> str:
    """Name what the models say of a group, such as "the rate of screening"."""
    names, tally = results.provenance.names, results.tally
    if results.metric.of_numbers:
        return f"the mean prediction of {names.predicted(tally)}"
    if not results.metric.judges_decisions:
        return f"the predicted chance of {names.case(tally)}"
    if names.decision is not None:
        return f"the rate of {printable(names.decision)}"
    return f"the share flagged for {names.case(tally)}"


def _what_moves(results: Results, limit: int) -> Iterator[Fact]:
    write = mean_writer(results)

    def move(shift: Shift) -> str:
        text = (
            f"{'rises' if shift.size > 0 else 'falls'} from {write(shift.blind)} to "
            f"{write(shift.personalized)} for {results.levels.name(shift.level)}"
        )
        if results.metric.judges_decisions:
            return text
        # Without it, a reader cannot tell a correction from a distortion.
        return f"{text} (observed: {write(shift.observed)})"

    if shifts := largest_shifts(results.levels)[: max(limit, 1)]:
        text = f"{moving(results)} {', and '.join(map(move, shifts))}."
        if results.choice.action != "personalized":
            text = f"with the personalized model, {text}"
        yield Fact("What moves", f"{text[0].upper()}{text[1:]}")


def _scope(results: Results) -> Iterator[Fact]:
    """Say what the two models are, or what the metric cannot see, where it matters."""
    rule, briefs = results.tally.rule, about_the_models(results)
    if rule.span is not None:
        briefs.insert(0, f"figures are means over {span_of(rule.span)}")
    elif rule.threshold not in (None, 0.5) and results.tally.outcome.plain:
        assert rule.threshold is not None
        briefs.insert(
            0, f"people are flagged from a risk of {as_percent(rule.threshold)}"
        )
    if results.metric.of_ranks:
        briefs.append("AUC sees only the order of people within each group")
    elif results.metric.rows != "all":
        briefs.append("the other kind of error is not counted")
    if briefs:
        yield Fact("Scope", " ".join(map(sentence, briefs)), optional=True)


# The verdict.


def _verdict(results: Results) -> Iterator[Fact]:
    """Give a verdict that certifies or refutes. Any other stands among the details."""
    choice, verdict = results.choice, results.groups.verdict
    # A certificate that the advice does not rest on would seem to contradict it.
    firm = verdict == "refuted" or (verdict == "certified" and choice.every_group)
    if firm and choice.ground not in UNFIT:
        text = f"{stamp(results, [])}: {verdict_claim(results)}"
        yield Fact("Verdict", text, optional=True)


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
