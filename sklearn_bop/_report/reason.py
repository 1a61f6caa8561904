"""Why the action is what it is, in the reader's words."""

from sklearn_bop._arrays import Flags
from sklearn_bop._report.phrases import (
    attributes_in_brief,
    continued,
    extent,
    largest_names,
    people,
    share_of,
    supplied,
    warnings_of,
)
from sklearn_bop._results.impact import skill
from sklearn_bop._results.outlook import unspoken
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import PER, UNKNOWN, per, percent
from sklearn_bop._text import first_few, printable

_MOST_BLOCKERS = 3
_MOST_WORDS = 3


def reason(results: Results) -> str:
    """Say why the action is what it is, and whom it cannot speak for."""
    choice = results.choice
    if choice.ground == "void":
        blockers = (c.brief for c in warnings_of(results) if c.severity == "blocker")
        why = "; ".join(first_few(dict.fromkeys(blockers), _MOST_BLOCKERS))
        return f"This audit is void, and nothing may be decided on it: {why}."
    if choice.ground == "blind_spot":
        return next(c.text for c in results.caveats if c.code == "blind_spot")
    if choice.ground == "little_benefit" and not choice.worse:
        sentences = [_little_benefit(results)]
    else:
        sentences = [overall_change(results), _why(results)]
    if (flags := unspoken(results)).any():
        sentences.append(_not_ruled_out(results, flags))
    return " ".join(sentences)


def _not_ruled_out(results: Results, flags: Flags) -> str:
    """Say for which groups advice that rests on an average may be wrong, and how."""
    change = {"blind": "gain", "personalized": "loss"}.get(
        results.choice.action, "change"
    )
    whom, name = extent(results, flags), largest_names(results, flags, 1)
    if flags.sum() == 1 and len(name.split()) <= _MOST_WORDS:
        whom = f"{name} ({share_of(results, flags)})"
    elif flags.all():
        whom = "any single group"
    return f"There are too few rows to rule out a {change} that matters for {whom}."


def _subject(results: Results) -> str:
    """Name the personalized model. Of supplied predictions, we know no inputs."""
    if results.provenance.selective:
        return "This selective model"
    if supplied(results):
        return "Of these two models, the personalized one"
    return f"The model that reads {attributes_in_brief(results)}"


def overall_change(results: Results) -> str:
    """Say how the personalized model does on all the rows together."""
    impact, title, subject = results.impact, results.metric.title, _subject(results)
    blind, personalized = map(results.groups.units.score, results.tally.overall())
    if blind == UNKNOWN:
        return f"The {title} cannot be measured on these rows."
    figures = f"the {title} goes from {blind} to {personalized}"
    if blind == personalized:
        figures = f"the {title} stays at about {blind}"
    what = results.provenance.names.predicted(results.tally)
    if impact is None:
        return f"With {_object(results)}, {figures}."
    low, high = impact.gain_interval
    if low <= 0 <= high:
        if not results.metric.higher_is_better:
            figures += ", where lower is better"
        return f"{subject} is not shown to predict {what} better: {figures}."
    if results.metric.needs_threshold:
        figures = _in_cases(results, impact.gain)
    elif not results.metric.in_points and 0 < impact.gain < skill(results.tally):
        share = percent(impact.gain / skill(results.tally))
        figures += f", which is {share} of its whole lead over guessing"
    return f"{subject} predicts {what} {'better' if low > 0 else 'worse'}: {figures}."


def _object(results: Results) -> str:
    """Name the personalized model within a sentence."""
    if supplied(results):
        return "the personalized one of these two models"
    subject = _subject(results)
    return subject[0].lower() + subject[1:]


def _in_cases(results: Results, net_benefit: float) -> str:
    """Tell a change in net benefit in cases found."""
    decision = results.provenance.names.decision
    cost = "false alarms" if decision is None else f"needless {printable(decision)}"
    cases = "case" if per(net_benefit) == "1" else "cases"
    return (
        f"per {PER:,} {people(results)}, the same as finding {per(net_benefit)} "
        f"{'more' if net_benefit > 0 else 'fewer'} {cases} with no change in {cost}"
    )


def _little_benefit(results: Results) -> str:
    impact, choice, metric = results.impact, results.choice, results.metric
    assert impact is not None
    assert choice.margin is not None
    limit, benefit = results.groups.units.amounts(choice.margin, impact.max_benefit)
    joint = "of" if metric.in_points else "in"
    size = f"at most {benefit} {joint} {metric.title} on average"
    if choice.margin:
        size += f", where up to {limit} is taken not to matter"
    subject, what = _subject(results), results.provenance.names.predicted(results.tally)
    if choice.action == "either":
        return f"{subject} predicts {what} better, but too little to matter: by {size}."
    return f"{subject} adds too little to the prediction of {what} to matter: {size}."


def _fate(results: Results) -> str:
    if results.epsilon > 0:
        return f"fall short of the required gain of {results.groups.units.threshold}"
    return "are worse off"


def _why(results: Results) -> str:
    """Name the evidence on which the rule acted."""
    choice = results.choice
    match choice.ground:
        case "regrouped":
            return "But these coarse groups can hide both a harm and a gain."
        case "ties":
            return "But ties leave one model more empty places than the other."
        case "rare_class":
            texts = {caveat.code: caveat.text for caveat in results.caveats}
            text = texts.get("rare_class_dropped") or texts["blind_rare_class_loss"]
            return f"But {continued(text)}"
        case "no_margin":
            return "Some groups gain, but perhaps too little to matter."
        case "harm" | "little_benefit":
            return _harm(results)
        case "every_group" if not choice.gaining[results.groups.included].all():
            allowed = results.groups.units.threshold
            return f"No group loses more than the {allowed} you allow."
        case "every_group":
            whom = " that it personalizes" if results.groups.fallback.any() else ""
            return f"Every group{whom} is shown to gain."
        case "on_average" if choice.little_benefit or not choice.better:
            return "For some people the gain matters, and nobody is shown to lose."
        case "on_average":
            return "Any harm is too small to matter, averaged over everyone."
        case "some_groups":
            doubt = "some may be" if choice.any_doubt else "that is not ruled out"
            return f"This is a precaution: nobody is shown to be harmed, but {doubt}."
    return _unsettled(results)


def _harm(results: Results) -> str:
    choice = results.choice
    if not choice.any_harm:
        return (
            "Some people gain, but not on average."
            if choice.any_gain
            else ("Nobody is shown to gain.")
        )
    if choice.action == "selective":
        return f"Some people gain, but others {_fate(results)}."
    if choice.action == "undecided":
        return f"Some people {_fate(results)}, and this metric cannot weigh that."
    rest = "" if choice.any_gain else ", and nobody is shown to gain"
    return f"With it, some people {_fate(results)}{rest}."


def _unsettled(results: Results) -> str:
    choice = results.choice
    if choice.unchecked:
        return "A gain is seen, but the check of its cause was too weak to tell."
    if choice.unearned and choice.unvouched:
        return "But the gain cannot be credited to the attributes."
    if choice.unvouched:
        return "But shuffled attributes do as well, so that may be luck in training."
    if results.impact is None:
        return "No group is shown to gain, and none to be harmed."
    if choice.better:
        return "But no group is shown to gain, and harm to some is not ruled out."
    return "A gain that matters is not ruled out either."
