"""The recommendation: the choice of a model, with its reason and next step in words."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from sklearn_bop._arguments import advice, argument
from sklearn_bop._data.values import Key
from sklearn_bop._report.phrases import (
    attributes_read,
    be,
    continued,
    extent,
    qualifier,
    share_of,
    warnings_of,
)
from sklearn_bop._results.choice import Action
from sklearn_bop._results.impact import skill
from sklearn_bop._results.levels import Level
from sklearn_bop._results.outlook import (
    OUT_OF_REACH,
    growth_to_settle,
    plausible_gain,
    unspoken,
)
from sklearn_bop._results.placebo import placebos_needed
from sklearn_bop._results.question import Question
from sklearn_bop._results.results import Results
from sklearn_bop._results.selection import recommended_rule
from sklearn_bop._results.units import UNKNOWN, percent
from sklearn_bop._text import first_few

ACTIONS: dict[Action, str] = {
    "personalized": "USE THE PERSONALIZED MODEL",
    "blind": "USE THE BLIND MODEL",
    "either": "EITHER MODEL WILL DO",
    "selective": "PERSONALIZE FOR SOME GROUPS ONLY",
    "undecided": "UNDECIDED",
}
_FOR_A_SELECTIVE_MODEL = ACTIONS | {
    "personalized": "USE THIS SELECTIVE MODEL",
    "selective": "PERSONALIZE FEWER GROUPS THAN THIS MODEL DOES",
}
EVERY_ACTION = sorted({*ACTIONS.values(), *_FOR_A_SELECTIVE_MODEL.values()})
# The warnings whose remedy is a metric that tells the classes apart.
_BY_CLASS = {"rare_class_loss", "rare_class_dropped", "blind_rare_class_loss"}
_RULES = {
    "blend": "Give each group only as much personalization as is shown to help it",
    "certified": "Personalize only for the groups that are shown to gain",
    "estimated": "Personalize only for the groups that seem to gain",
}


@dataclass(frozen=True)
class Recommendation:
    """Which of the two audited models to ship, and why.

    It is about these two models, and not about every use of the attributes. Programs
    should go by `action`, since the wording may change between releases.

    Attributes
    ----------
    action : {"blind", "personalized", "either", "selective", "undecided"}
        "either" means that the gain is real but within the margin, so that the cost of
        asking for the attributes should decide. "selective" means that only some
        groups should get the personalized model. In the audit of a
        `SelectivePersonalizer`, "personalized" stands for that model.
    reason, next_step : str
        Why, and what to do now.
    needing : tuple of tuple
        The groups that are seen to gain more than the margin.
    harmed : tuple of tuple
        The groups that are seen to gain less than `epsilon`. This and `needing` also
        look at groups that are too small for a verdict, so each may be only a sign.
    blockers : tuple of str
        The code of each caveat that voids the audit. With any, `action` is "undecided".
    harmed_levels, needing_levels : tuple of tuple
        The same as `harmed` and `needing`, for the levels of single attributes. Each is
        a pair such as ``("race", "Black")``. A level can show a loss or a need that is
        spread too thinly over its groups to show in any of them.

    Examples
    --------
    >>> from sklearn_bop import audit_predictions
    >>> y = [0, 1] * 100
    >>> blind = [1, 0] * 20 + y[40:]
    >>> personalized = y[:190] + [1, 0] * 5
    >>> sex = {"sex": ["F"] * 100 + ["M"] * 100}
    >>> advice = audit_predictions(
    ...     y, blind, personalized, group_features=sex
    ... ).recommendation
    >>> advice.action, advice.needing, advice.harmed
    ('selective', (('F',),), (('M',),))
    """

    action: Action
    reason: str
    next_step: str
    needing: tuple[Key, ...]
    harmed: tuple[Key, ...]
    blockers: tuple[str, ...]
    harmed_levels: tuple[Level, ...] = ()
    needing_levels: tuple[Level, ...] = ()


class Step(NamedTuple):
    """What to do, in plain words, and how an engineer does it."""

    what: str
    how: str = ""


def recommend(results: Results) -> Recommendation:
    """Put an audit's choice into words."""
    seen = results.choice
    return Recommendation(
        action=results.choice.action,
        reason=reason(results),
        next_step=" ".join(filter(None, next_step(results))),
        needing=results.groups.keys(seen.needing),
        harmed=results.groups.keys(seen.harmed),
        blockers=results.provenance.blockers,
        harmed_levels=seen.harmed_levels,
        needing_levels=seen.needing_levels,
    )


def action_name(results: Results, action: Action) -> str:
    """Write an action in the words that suit the audited model."""
    names = _FOR_A_SELECTIVE_MODEL if results.provenance.selective else ACTIONS
    return names[action]


def action_stamp(results: Results) -> str:
    """Write the action as a label, such as "USE THE BLIND MODEL (approximate)"."""
    name = action_name(results, results.choice.action)
    return name + qualifier(results, warnings_of(results))


def _subject(results: Results) -> str:
    """Name what is being judged. Of supplied predictions, we know no inputs."""
    if results.provenance.selective:
        return "personalizing as this model does"
    if results.provenance.source == "predictions" and not results.provenance.averaged:
        return "personalization"
    return f"reading {attributes_read(results)}"


def overall_change(results: Results) -> str:
    """Say what personalization does to the metric overall."""
    impact, metric = results.impact, results.metric
    blind, personalized = map(results.groups.units.score, results.tally.overall())
    subject = _subject(results)
    subject = subject[0].upper() + subject[1:]
    if blind == UNKNOWN:
        return f"The {metric.title} cannot be measured on these rows."
    whose = f"the {metric.title}"
    if not results.provenance.selective:
        whose = f"this model's {metric.title}"
    if blind == personalized:
        return f"{subject} leaves {whose} at about {blind}."
    figures = f"{whose} from {blind} to {personalized}"
    if impact is None:
        return f"{subject} takes {figures}."
    low, high = impact.gain_interval
    if high < 0:
        return f"{subject} worsens {figures}."
    if low <= 0:
        return f"{subject} takes {figures}, which may be chance."
    if impact.gain < (achieved := skill(results.tally)):
        share = percent(impact.gain / achieved)
        figures += f", which is {share} of all that the model achieves"
    return f"{subject} improves {figures}."


def _in_levels(results: Results, levels: tuple[Level, ...]) -> str:
    """Write "people in Black; 65+ (31% of people)"."""
    names = "; ".join(first_few(map(results.levels.name, levels), 3))
    return f"people in {names} ({share_of(results, results.levels.groups_in(levels))})"


def _caution(results: Results) -> str:
    """Say why the advice is "selective", although no harm is shown."""
    seen = results.choice
    why = "harm to others is not ruled out"
    if (doubtful := seen.having("doubtful")).any():
        why = f"{extent(results, doubtful)} may lose"
    elif seen.doubtful_levels:
        why = f"{_in_levels(results, seen.doubtful_levels)} may lose"
    return f"Nobody is shown to be harmed, so this is caution: some gain, but {why}."


def _unspoken(results: Results) -> str:
    """Say whom the advice cannot speak for, in a sentence that follows another."""
    if not (flags := unspoken(results)).any():
        return ""
    return (
        f" This cannot speak for {share_of(results, flags)}, whose groups are too "
        "small to tell."
    )


def _harm(results: Results) -> str:
    """Say what is shown against the personalized model, or nothing."""
    seen = results.choice
    fate = "worse off"
    if results.epsilon > 0:
        fate = f"short of the required gain of {results.groups.units.threshold}"
    if seen.harmed_levels and len(results.tally.attributes) > 1:
        return f"{_in_levels(results, seen.harmed_levels)} are {fate}"
    if seen.harmed.any():
        if (shown := seen.harmed & results.groups.failing).any():
            return f"{extent(results, shown)} {be(shown.sum())} {fate}"
        s = "s" if seen.harmed.sum() == 1 else ""
        return f"{extent(results, seen.harmed)} seem{s} to be {fate}"
    return "people are worse off on average" if seen.worse else ""


def _little_benefit(results: Results) -> str:
    impact, margin = results.impact, results.choice.margin
    assert impact is not None
    assert margin is not None
    limit, benefit = results.groups.units.amounts(margin, impact.max_benefit)
    joint = "of" if results.metric.in_points else "in"
    size = f"at most {benefit} {joint} {results.metric.title}"
    if margin:
        size += f", where up to {limit} is taken not to matter"
    if results.choice.action == "either":
        return (
            f"The gain from {_subject(results)} is real, but too small to matter in "
            f"this model: {size}."
        )
    text = f"In this model, {_subject(results)} adds too little to matter: {size}."
    if results.choice.unvouched:
        text += " What gain is shown cannot be credited to the attributes."
    return f"{text} With it, {harm}." if (harm := _harm(results)) else text


def reason(results: Results) -> str:
    """Say why the action is what it is."""
    choice = seen = results.choice
    match choice.ground:
        case "void":
            briefs = (c.brief for c in warnings_of(results) if c.severity == "blocker")
            why = "; ".join(dict.fromkeys(briefs))
            return f"This audit is void, and nothing may be decided on it: {why}."
        case "little_benefit" if not seen.worse:
            return _little_benefit(results) + _unspoken(results)
        case "blind_spot":
            return next(c.text for c in results.caveats if c.code == "blind_spot")
        case "no_margin":
            why = "Some groups gain, but perhaps too little to matter."
        case "regrouped":
            why = "But these coarse groups can hide both a harm and a gain."
        case "ties":
            why = "But ties leave one model more empty places than the other."
        case "rare_class":
            why = (
                "But the model that this metric would choose misses nearly all cases "
                "of a rare class in some group."
            )
        case "harm" if choice.action == "selective":
            why = f"Some people gain, but {_harm(results)}."
        case "harm" if choice.action == "undecided":
            why = f"But {_harm(results)}, and this metric cannot weigh the two."
        case "harm" | "little_benefit":
            why = f"With it, {_harm(results)}"
            why += "." if seen.any_gain else ", and no gain is shown."
        case "every_group" if not seen.gaining[results.groups.included].all():
            allowed = results.groups.units.threshold
            why = f"No group loses more than the {allowed} you allow."
        case "every_group":
            whom = " that it personalizes" if results.groups.fallback.any() else ""
            why = f"Every group{whom} is shown to gain."
        case "on_average":
            why = (
                "By that measure no group is shown to be harmed, and any harm is too "
                "small to matter when averaged over everyone."
            )
            if seen.little_benefit or not seen.better:
                whom = extent(results, seen.needing)
                if not seen.needing.any():
                    whom = _in_levels(results, seen.needing_levels)
                why = f"For {whom}, the gain is large enough to matter. {why}"
            why += _unspoken(results)
        case "some_groups":
            why = _caution(results)
        case _ if seen.unchecked:
            why = "A gain is seen, but the placebos were too few to tell its cause."
        case _ if seen.unvouched:
            why = "But the gain cannot be credited to the attributes."
        case _ if results.impact is None:
            why = "No group is shown to gain, and none to be harmed."
        case _ if seen.better and seen.any_doubt:
            why = "But no group is shown to gain, and some seem to lose."
        case _ if seen.better:
            why = "But no group is shown to gain, and harm to some is not ruled out."
        case _:
            why = "These data neither show a gain nor rule out one that matters."
    return f"{overall_change(results)} {why}"


def next_step(results: Results) -> Step:
    """Return what to do now. What a warning asks for comes first."""
    choice, warnings = results.choice, warnings_of(results)
    if choice.ground == "void":
        return _mend(results)
    remedies = {caveat.code: caveat.remedy for caveat in warnings if caveat.remedy}
    if choice.ground in ("regrouped", "blind_spot"):
        return Step(remedies[choice.ground])
    if choice.ground == "ties":
        return Step(remedies["unfilled_capacity"])
    code, first = next(iter(remedies.items()), ("", ""))
    if choice.ground == "unsettled" and choice.unchecked:
        return Step("Repeat the audit with enough placebos.", _with_placebos(results))
    if choice.ground == "unsettled" and choice.unvouched:
        return Step(first or "Repeat the audit, and its placebos, on more rows.")
    other_metric = _by_each_error(results) if code in _BY_CLASS else ""
    if choice.ground == "rare_class":
        return Step(first, other_metric)
    if code in ("other_error_rises", "unchecked_blend"):
        # Their remedy makes another model, to which this audit's advice does not apply.
        return Step(f"{first} Then audit the new model on fresh rows.")
    step = {
        "personalized": _confirm,
        "either": _weigh_the_cost,
        "blind": _challenge,
        "selective": _select,
        "undecided": _learn_more,
    }[choice.action](results)
    if not first or first == step.what:
        return step
    if choice.action == "undecided" and other_metric:
        return Step(first, " ".join(filter(None, [other_metric, *step])))
    how = f"{other_metric} {step.how}".strip()
    return Step(f"{first} After that, {continued(step.what)}", how)


def _by_each_error(results: Results) -> str:
    if results.errors.by_class:
        metric, needs = "net_benefit", "threshold"
    else:
        metric, needs = "false_negative_rate", "pos_label"
    if results.metric.name == metric or not results.metric.right_or_wrong:
        return ""
    return f"Pass {argument('metric', metric)}, with its {argument(needs)}."


def _mend(results: Results) -> Step:
    blockers = [one for one in warnings_of(results) if one.severity == "blocker"]
    remedies = " ".join(dict.fromkeys(one.remedy for one in blockers if one.remedy))
    what = remedies or "Put that right, and audit again."
    if not all(one.is_suspicion for one in blockers):
        return Step(what)
    how = advice(
        python=f"audit.overrule({', '.join(map(repr, results.provenance.blockers))})",
        command=" ".join(f"--overrule {code}" for code in results.provenance.blockers),
    )
    return Step(what, f"If you know this to be a false alarm, use {how}.")


def _with_placebos(results: Results) -> str:
    trainer = advice(python="the auditor", command="the command")
    placebos = argument("n_placebos", placebos_needed(results.alpha))
    return f"Have {trainer} train the models, with {placebos}."


def _confirm(results: Results) -> Step:
    if results.placebo is not None or results.provenance.selective:
        return Step("Ship it, and audit each group again as new rows come in.")
    if results.provenance.averaged:
        return Step("If you can, confirm the gain against a retrained blind model.")
    return Step(
        "Check with placebos that the gain is due to the attributes, and not to luck "
        "in training.",
        _with_placebos(results),
    )


def _weigh_the_cost(results: Results) -> Step:
    return Step(
        "Let the cost of asking decide: use the blind model if collecting the "
        "attributes is a burden or a risk to people.",
        f"If so small a gain matters to you, set a smaller {argument('margin')}.",
    )


def _challenge(results: Results) -> Step:
    decoupled = "group_encoding='decoupled'"
    how = advice(python=decoupled, command=f"the library's {decoupled}")
    train = "Audit again"
    if results.provenance.source == "predictions":
        # Supplied and frozen models cannot be changed.
        train = "Have an auditor train an unfitted estimator"
    return Step(
        "Try a challenger that can make more use of the attributes, such as one model "
        "for each group, before you drop them for good.",
        f"{train} with {how}, or with a more flexible learner.",
    )


def _selective_model(results: Results, rule: str) -> str:
    """Say how to fit a selective model that asks this audit's question."""
    metric, question = results.metric, results.question
    own = [f"rule={rule!r}"]
    own += [
        f"{name}={value!r}"
        for name in ("epsilon", "alpha")
        if (value := getattr(question, name)) != getattr(Question(), name)
    ]
    judged = "your metric" if metric.custom else f"metric={metric.name!r}"
    if (threshold := results.tally.rule.settings()["threshold"]) is not None:
        judged += f" and threshold={threshold!r}"
    tool = advice(python="", command="the library's ") + "SelectivePersonalizer"
    if (capacity := results.tally.rule.capacity) is not None:
        # Groups compete for places, so no rule can choose for one group at a time.
        return (
            f"Fit {tool} with rule='blend', around an auditor with metric='brier'. "
            f"Then pass it to audit_estimator with {judged}, and capacity={capacity!r}."
        )
    how = f"Fit {tool} with {', '.join(own)}, around an auditor with {judged}."
    return f"{how} That rule has no guarantee." if rule == "estimated" else how


def _select(results: Results) -> Step:
    seen, rule = results.choice, recommended_rule(results)
    if rule is None:
        return Step(
            "No rule can yet pick the groups that gain, so serve the blind model until "
            "you have audited more of their rows."
        )
    how, what = _selective_model(results, rule), _RULES[rule]
    if results.provenance.selective:
        what = "Do not ship it as it is. Choose its groups again on these or newer rows"
    what += ", and audit the result on fresh rows."
    if results.tally.rule.capacity is not None:
        what = (
            "Groups compete for places, so a place gained by one is lost by another, "
            "and no choice of groups may spare them all. Decide whether that trade is "
            "acceptable. If not, change the capacity or keep the blind model."
        )
        if results.provenance.selective:
            return Step(what)
        return Step(what, f"To try personalizing fewer risks: {continued(how)}")
    unmeasured = results.choice.ground == "some_groups" and seen.margin is None
    if unmeasured and (settling := _settling_margin(results)):
        ask = "Say how large a harm is too small to matter, which may settle this."
        return Step(f"{ask} Otherwise, {continued(what)}", f"{settling} {how}")
    return Step(what, how)


def _settling_margin(results: Results) -> str:
    """Say which margin would settle the choice, since the bounds hold at any."""
    impact, seen = results.impact, results.choice
    if impact is None:
        return ""
    model, bound = "blind", impact.max_benefit
    if seen.better and impact.max_harm < impact.max_benefit:
        model, bound = "personalized", impact.max_harm
    elif seen.any_gain:
        return ""
    if not bound < results.tally.max_gain:
        return ""
    digit = 10.0 ** (math.floor(math.log10(bound)) - 1) if bound else 1
    enough = argument("margin", float(f"{math.ceil(bound / digit) * digit:.2g}"))
    return f"With {enough}, these rows would settle it for the {model} model."


def _other_metric(results: Results) -> str:
    if results.metric.of_numbers:
        return "another metric"
    if results.metric.name == "brier":
        return f"{argument('metric', 'net_benefit')} at your {argument('threshold')}"
    return argument("metric", "brier")


def _learn_more(results: Results) -> Step:
    impact, seen = results.impact, results.choice
    settling = _settling_margin(results)
    if impact is None:
        return Step(
            "Audit by a metric that is an average over people, which can settle the "
            "choice without a result for every group.",
            f"Use {_other_metric(results)}.",
        )
    if seen.margin is None:
        return Step(
            "Say how large a change is too small to matter, since these results do not "
            "show how much the model achieves.",
            settling or f"Pass that as {argument('margin')}, and audit more rows.",
        )
    if not seen.margin and results.question.margin is None:
        return Step(
            f"By {results.metric.title}, neither model beats giving everyone the same "
            "answer, so audit by a metric that can see what they do.",
            f"Use {_other_metric(results)}.",
        )
    if results.question.sequential:
        how = advice(python="with +", command=f"with {argument('previous')}")
        return Step("Audit another batch of rows.", f"Add it {how}. {settling}".strip())
    return _more_rows(results, settling)


def _more_rows(results: Results, settling: str) -> Step:
    growth = growth_to_settle(results)
    if growth <= OUT_OF_REACH:
        what = f"Audit more rows: roughly {max(math.ceil(growth), 2)} times as many."
        return Step(what, " ".join(filter(None, [_plan(results), settling])))
    ways = ["use fewer groups", "judge by another metric"]
    how = f"Try fewer attributes or wider bands, or {_other_metric(results)}."
    if results.provenance.source != "out_of_fold" and not results.provenance.selective:
        ways.insert(0, "audit every row by cross-validation")
        how = f"Try {argument('cv', 5)}, {how.removeprefix('Try ')}"
    return Step(
        f"Settling this would take over {OUT_OF_REACH} times as many rows. If that is "
        f"out of reach, {', '.join(ways[:-1])} or {ways[-1]}.",
        f"{how} {settling}".strip(),
    )


def _plan(results: Results) -> str:
    if (gain := plausible_gain(results)) is None:
        return ""
    size = results.groups.units.named(results.groups.units.exact(gain))
    how = advice(
        python=f"call plan_sample_size(audit, gain={gain:.12g})",
        command=f"save with --output audit.json and run sklearn-bop plan audit.json "
        f"--gain={gain:.12g}",
    )
    return f"For the rows that would certify every group if each gains {size}, {how}."
