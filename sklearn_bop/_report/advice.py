"""The recommendation: the choice of a model, with its reason and next step in words."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from sklearn_bop._arguments import advice, argument
from sklearn_bop._data.values import Key
from sklearn_bop._report.phrases import (
    attributes_in_brief,
    continued,
    qualifier,
    supplied,
    warnings_of,
)
from sklearn_bop._report.reason import reason
from sklearn_bop._results.choice import Action
from sklearn_bop._results.levels import Level
from sklearn_bop._results.outlook import (
    OUT_OF_REACH,
    few_clusters,
    growth_to_settle,
    plausible_gain,
)
from sklearn_bop._results.placebo import placebos_needed
from sklearn_bop._results.question import Question
from sklearn_bop._results.results import Results
from sklearn_bop._results.selection import recommended_rule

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


def next_step(results: Results) -> Step:
    """Return the one thing to do now. What a warning asks for comes first."""
    choice, warnings = results.choice, warnings_of(results)
    if choice.ground == "void":
        return _mend(results)
    remedies = {caveat.code: caveat.remedy for caveat in warnings if caveat.remedy}
    if choice.ground == "regrouped":
        return Step(remedies["regrouped"])
    if choice.ground == "blind_spot":
        assert choice.blind_spot is not None
        unweighed = choice.blind_spot.kind in ("threshold", "ignored")
        unweighed = unweighed and choice.blind_spot.label is None
        return Step(
            remedies["blind_spot"], _by_each_error(results) if unweighed else ""
        )
    if choice.ground == "ties":
        return Step(remedies["unfilled_capacity"])
    if choice.ground == "unsettled" and choice.unvouched and not choice.unearned:
        return _check_the_cause(results)
    if choice.action == "blind":
        # A gain that is not credited is one more reason for this action.
        remedies.pop("placebo_gain", None)
    if choice.ground == "unsettled" and not results.metric.right_or_wrong:
        # The metric weighs those missed cases, so accepting them would settle nothing.
        remedies = {code: remedies[code] for code in remedies if code not in _BY_CLASS}
    if remedies:
        code, remedy = next(iter(remedies.items()))
        return Step(remedy, _by_each_error(results) if code in _BY_CLASS else "")
    return {
        "personalized": _ship_it,
        "either": _weigh_the_cost,
        "blind": _do_without,
        "selective": _select,
        "undecided": _learn_more,
    }[choice.action](results)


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
    remedies = list(dict.fromkeys(one.remedy for one in blockers if one.remedy))
    what, *others = remedies or ["Put that right, and audit again."]
    if not all(one.is_suspicion for one in blockers):
        return Step(what, " ".join(others))
    how = advice(
        python=f"audit.overrule({', '.join(map(repr, results.provenance.blockers))})",
        command=" ".join(f"--overrule {code}" for code in results.provenance.blockers),
    )
    others.append(f"If you know this to be a false alarm, use {how}.")
    return Step(what, " ".join(others))


def model_name(results: Results, twin: str) -> str:
    """Name a twin by what it reads, where that is known."""
    if twin == "personalized" and results.provenance.selective:
        return "this selective model"
    if supplied(results):
        return f"the {twin} model"
    verb = "that reads" if twin == "personalized" else "without"
    return f"the model {verb} {attributes_in_brief(results)}"


def _check_the_cause(results: Results) -> Step:
    """Say what to do about a gain that was not credited to the attributes."""
    choice = results.choice
    if not choice.unchecked:
        return Step(
            f"Keep {model_name(results, 'blind')}, unless a steadier learner or more "
            "rows show a gain.",
            "More trees, or more regularization, leave less to luck in training.",
        )
    if choice.shuffles is None:
        placebos = argument("n_placebos", placebos_needed(results.alpha))
        return Step("Repeat the audit with enough placebos.", f"Pass {placebos}.")
    if choice.shuffles.made:
        unit = "clusters" if results.tally.design.clustered else "rows"
        return Step(f"Audit more {unit}.")
    return Step(
        "Audit all the rows in one call, so that the gain can be checked.",
        f"Batches are checked only with {argument('sequential', True)}.",
    )


def _ship_it(results: Results) -> Step:
    how = ""
    if results.provenance.averaged:
        how = "If you can, also confirm the gain against a retrained blind model."
    elif supplied(results):
        how = (
            "Predictions cannot show that the attributes cause the gain. To check that "
            "before you ask people for them, audit the models themselves."
        )
    model = model_name(results, "personalized")
    return Step(f"Ship {model}, and audit again as new outcomes come in.", how)


def _weigh_the_cost(results: Results) -> Step:
    return Step(
        f"Ship {model_name(results, 'blind')}. Prefer the other only if collecting "
        "the attributes is no burden or risk to people.",
        f"If so small a gain matters to you, set a smaller {argument('margin')}.",
    )


def another_model(n_attributes: int) -> str:
    """Keep a reader from taking "blind" to mean that the attributes are useless."""
    them = "it" if n_attributes == 1 else "them"
    return f"Another kind of model might still have a use for {them}."


def _do_without(results: Results) -> Step:
    decoupled = "group_encoding='decoupled'"
    how = advice(python=decoupled, command=f"the library's {decoupled}")
    train = "audit again"
    if results.provenance.source == "predictions" or results.provenance.averaged:
        # Supplied and frozen models cannot be changed.
        train = "have an auditor train an unfitted estimator"
    caution = another_model(len(results.groups.hidden))
    if supplied(results):
        caution = "Another kind of model might still gain from the attributes."
    return Step(
        f"Ship {model_name(results, 'blind')}. {caution}",
        f"Before you stop collecting the attributes, {train} with {how}, or with a "
        "more flexible learner.",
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
            "Decide whether that trade of places between groups is acceptable. If not, "
            "change the capacity or keep the blind model."
        )
        if results.provenance.selective:
            return Step(what)
        return Step(what, f"To try personalizing fewer risks: {continued(how)}")
    unmeasured = results.choice.ground == "some_groups" and seen.margin is None
    if unmeasured and (settling := settling_margin(results)):
        ask = "Say how large a harm is too small to matter, which may settle this."
        return Step(ask, f"{settling} Otherwise, {continued(what)} {how}")
    return Step(what, how)


def settling_margin(results: Results) -> str:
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
    settling = settling_margin(results)
    if few_clusters(results)[results.groups.included].all():
        return Step(
            "Audit more clusters, since more rows from these few cannot settle it.",
            "If these are all the sites that the model will serve, leave their column "
            f"out of {argument('clusters')}.",
        )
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
    units = "clusters" if results.tally.design.clustered else "rows"
    if growth <= OUT_OF_REACH:
        what = f"Audit more {units}: roughly {max(math.ceil(growth), 2)} times as many."
        return Step(what, " ".join(filter(None, [_plan(results), settling])))
    ways = ["use fewer groups", "judge by another metric"]
    how = f"Try fewer attributes or wider bands, or {_other_metric(results)}."
    if results.provenance.source != "out_of_fold" and not results.provenance.selective:
        ways.insert(0, "audit every row by cross-validation")
        how = f"Try {argument('cv', 5)}, {how.removeprefix('Try ')}"
    return Step(
        f"Settling this would take over {OUT_OF_REACH} times as many {units}. If that "
        f"is out of reach, {', '.join(ways[:-1])} or {ways[-1]}.",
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
