"""The caveats that follow from an audit's sums and settings.

Those that do not, such as a fault in training, come with the audit's provenance.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from sklearn_bop._arguments import advice, argument
from sklearn_bop._arrays import Flags
from sklearn_bop._caveats import Caveat, gravest_first
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._results.blind_spots import BlindSpot
from sklearn_bop._results.choice import Choice, unfilled
from sklearn_bop._results.error_rates import RARE, ErrorRates
from sklearn_bop._results.groups import GroupResults
from sklearn_bop._results.impact import Impact
from sklearn_bop._results.placebo import PlaceboCheck, placebos_needed
from sklearn_bop._results.units import percent, rate
from sklearn_bop._text import count, first_few, quote

# The AUC from which other columns stand in for an attribute.
_REVEALED = 0.9
_UNFOLLOWED = (
    "A group with censored rows and nobody followed to the horizon cannot be measured, "
    "so neither it nor a group that includes it is certified. Choose an earlier "
    "horizon, or audit the rows again with coarser groups."
)
_MOST_NAMED = 10
_MOST_RATES = 3
# A brief names groups only in this many words, since a first screen is short.
_MOST_WORDS = 6
# The actions under which nobody is served each twin for its own sake.
_REJECTING = {"blind": ("personalized", "selective"), "personalized": ("blind",)}


def list_caveats(
    groups: GroupResults,
    impact: Impact | None,
    errors: ErrorRates,
    placebos: PlaceboCheck | None,
    choice: Choice,
) -> tuple[Caveat, ...]:
    """Return every caveat of an audit, the gravest first."""
    recorded = groups.provenance.caveats
    return gravest_first(
        [
            *training_rows(groups),
            *(caveat for caveat in recorded if caveat.severity != "note"),
            *_capacity(groups),
            *hidden_harm(groups),
            *_tolerated_harm(groups, choice),
            *blind_spot(groups, choice.blind_spot),
            *_rare_class_losses(errors, choice),
            *placebo_doubts(groups, impact, placebos, choice),
            *_proxies(groups, choice),
            *_regrouped(groups),
            *_pooled_classes(errors),
            *_notes(groups),
            *recorded,
        ]
    )


def training_rows(groups: GroupResults) -> Iterator[Caveat]:
    """Void an audit of rows that the models have seen."""
    if groups.provenance.source == "training_rows":
        yield Caveat(
            "training_rows",
            "blocker",
            "The models were trained on some or all of these rows, so the verdict has "
            "no guarantee.",
            "audited on training rows",
            "Audit held-out rows, which neither model has seen.",
        )


def _capacity(groups: GroupResults) -> Iterator[Caveat]:
    """State the cut-offs of a capacity, and warn of places that ties leave empty."""
    tally, rule = groups.tally, groups.tally.rule
    if tally.cut_offs is None or tally.by_class is None or rule.capacity is None:
        return
    places = f"{100 * rule.capacity:.12g}%"
    blind, personalized = (percent(round(share, 12)) for share in tally.yes_shares)
    also = "" if rule.threshold is None else ", where that also meets the threshold"
    yield Caveat(
        "capacity",
        "note",
        f"Each model may say yes to at most {places} of the rows, so groups compete "
        "for places: a place that one group gains, another can lose. The blind model "
        f"says yes above a probability of {tally.cut_offs[0]:.6g} and the personalized "
        f"one above {tally.cut_offs[1]:.6g}{also}. They take {blind} and "
        f"{personalized} of the rows. These cut-offs come from the audited rows, and "
        "the bounds do not allow for their noise, so the verdict is approximate.",
        f"each model takes its top {places}, so groups compete for places",
    )
    if unfilled(tally).any():
        yield unfilled_capacity(rule, tally.yes_shares)


def unfilled_capacity(rule: DecisionRule, yes_shares: Iterable[float]) -> Caveat:
    """Warn of the places that ties leave empty."""
    assert rule.capacity is not None
    blind, personalized = (percent(round(share, 12)) for share in yes_shares)
    return Caveat(
        "unfilled_capacity",
        "warning",
        f"Of a capacity of {100 * rule.capacity:.12g}%, the blind model fills {blind} "
        f"and the personalized one {personalized}, because all who tie at a cut-off "
        "are left out. A gain or a loss may come from the number of places filled, "
        "and not from who gets them.",
        "ties at a cut-off leave places empty",
        "Before you ship, break the ties as you would in practice, for instance by "
        "adding a tiny random number to each probability, and compare again.",
    )


def hidden_harm(groups: GroupResults) -> Iterator[Caveat]:
    """Warn of the groups that only `min_group_size` keeps from being refuted."""
    if (flags := groups.harmed_excluded).any():
        number = count(flags.sum(), "excluded group")
        least = argument("min_group_size", groups.question.min_group_size)
        yield Caveat(
            "hidden_harm",
            "warning",
            f"Without {least}, {number} would be refuted: {groups.name_groups(flags)}.",
            f"{number} would be refuted if included",
        )


def _tolerated_harm(groups: GroupResults, choice: Choice) -> Iterator[Caveat]:
    """Warn of a loss that is shown, but that `epsilon` allows."""
    flags = choice.having("tolerated")
    if flags.any():
        number = count(flags.sum(), "group")
        yield Caveat(
            "tolerated_harm",
            "warning",
            f"A loss is shown for {number} that the verdict, at "
            f"{argument('epsilon', groups.epsilon)}, does not refute: "
            f"{groups.name_groups(flags, _MOST_NAMED)}.",
            f"a loss is shown for {number} not refuted",
        )


def _by_net_benefit(groups: GroupResults) -> str:
    """Return the advice to weigh the two kinds of error."""
    threshold = groups.tally.rule.threshold
    where = "the threshold at which you would act"
    if threshold is not None:
        where = f"your threshold of {threshold:.12g}"
    return f"Before you ship, weigh the two errors: audit by net benefit at {where}."


def _rare_class_losses(errors: ErrorRates, choice: Choice) -> Iterator[Caveat]:
    """Warn of a rare class that a twin gives up, if that twin might be shipped."""
    for twin in "blind", "personalized":
        if choice.ground == "blind_spot" or choice.action in _REJECTING[twin]:
            continue
        for side, flags in errors.rare_losses(twin).items():
            yield _rare_class_loss(errors, twin, side, flags)


def _rare_class_loss(errors: ErrorRates, twin: str, side: int, flags: Flags) -> Caveat:
    groups, metric = errors.groups, errors.groups.metric
    other, own, _ = errors.by_class[side].tally.scores
    if twin == "blind":
        other, own = own, other
    positions = np.flatnonzero(flags)
    positions = positions[np.argsort((other - own)[positions], kind="stable")]
    changes = (
        groups.labels[i]
        + ("" if groups.private[i] else f" ({rate(other[i])} to {rate(own[i])})")
        for i in positions[:_MOST_RATES]
    )
    number, remedy = count(len(positions), "group"), _by_net_benefit(groups)
    if not metric.right_or_wrong:
        remedy = "Before you ship, ask whether those missed cases are acceptable."
    code = "rare_class_loss" if twin == "personalized" else "blind_rare_class_loss"
    if twin == "personalized" and errors.drops_a_rare_class(twin):
        code = "rare_class_dropped"
    name = groups.provenance.names.case(groups.tally, side)
    where = (
        "" if errors.class_shares[side] < RARE else " (rare there, though not overall)"
    )
    whom = groups.labels.few(positions, _MOST_RATES)
    short = len(whom.split()) <= _MOST_WORDS and not groups.private[positions].any()
    among = f"{number} ({whom})" if short else number
    return Caveat(
        code,
        "warning",
        f"In {number}, the {twin} model misses more cases of {name}{where}, which the "
        f"verdict by {metric.title} does not show. With that model, the share missed "
        "rises for "
        f"{'; '.join(first_few(changes, _MOST_RATES, len(positions)))}.",
        f"the {twin} model misses more cases of {name} in {among}",
        remedy,
    )


def blind_spot(groups: GroupResults, found: BlindSpot | None) -> Iterator[Caveat]:
    """Say why the metric gives no advice, so that nobody decides on its verdict."""
    if found is None:
        return
    brief = f"these models cannot be judged by {groups.metric.title}"
    remedy = (
        "Calibrate both models, or train them without class weights, and audit again."
    )
    if found.kind == "threshold":
        threshold = groups.tally.rule.threshold
        assert threshold is not None
        kinds = "false negative", "false positive"
        worse, milder = kinds if threshold < 0.5 else kinds[::-1]
        odds = max(threshold, 1 - threshold) / min(threshold, 1 - threshold)
        why = (
            f"it counts both errors alike, but a threshold of {threshold:.12g} takes a "
            f"{worse} to be {odds:.3g} times as bad as a {milder}"
        )
        remedy = f"Audit by net benefit at your threshold of {threshold:.12g}."
    else:
        observed, blind, personalized = (percent(round(x, 12)) for x in found.rates)
        names = groups.provenance.names
        case, risk = names.case(groups.tally, found.side), "the mean risk"
        if found.label is not None:
            case = names.of_class(found.label)
            risk += f" of {case}"
        says, joint = f"predicts {case} for", "for"
        if found.kind == "risks":
            says, joint = f"puts {risk} at", "at"
        why = (
            f"the blind model {says} {blind} and the personalized one {joint} "
            f"{personalized}, but {observed} is observed"
        )
    if found.kind == "risks" and groups.tally.follow_up is not None:
        remedy = (
            f"Check that the risks are by {argument('horizon')}, in the units of the "
            "durations, and allow for any competing events. If so, calibrate both "
            "models and audit again."
        )
    if found.kind == "ignored":
        remedy = "Audit by net benefit, at the threshold at which you would act."
        if found.label is not None:
            remedy = "Audit the probabilities of the classes, by the Brier score."
    if found.kind == "inflated" and groups.tally.rule.capacity is not None:
        remedy = "Audit by the false negative rate, which counts the cases missed."
    text = f"{brief[0].upper()}{brief[1:]}: {why}."
    yield Caveat("blind_spot", "warning", text, brief, remedy)


def _pooled_classes(errors: ErrorRates) -> Iterator[Caveat]:
    """Say what accuracy cannot show, where the sums do not tell the classes apart."""
    if errors.groups.metric.name == "accuracy" and not errors.by_class:
        yield Caveat(
            "pooled_classes",
            "note",
            "These counts pool the classes, and would not show a loss on a rare one. "
            "To see that, audit the false negative rate of each class that matters.",
            "these counts would not show a loss on a rare class",
        )


def placebo_doubts(
    groups: GroupResults,
    impact: Impact | None,
    placebos: PlaceboCheck | None,
    choice: Choice,
) -> Iterator[Caveat]:
    """Warn when a gain or a loss is no more than shuffled attributes give."""
    if placebos is None:
        return
    placebo, alpha = placebos.result, groups.alpha
    number = placebo.n_placebos
    gains, harms = {}, {}
    if groups.verdict == "certified" and groups.epsilon >= 0:
        gains["the gain of every group"] = placebo.pvalue
    if impact and impact.gain_interval[0] > 0 and not choice.little_benefit:
        gains["the overall gain"] = placebos.overall_pvalue
    if groups.losing.any():
        harms["the harm"] = placebo.refutation_pvalue
    for code, claims, how, verb in (
        ("placebo_gain", gains, "well", "credited to"),
        ("placebo_harm", harms, "badly", "blamed on"),
    ):
        unproven = [f"{name} (p = {p:.2g})" for name, p in claims.items() if p > alpha]
        if not unproven:
            continue
        brief, remedy = f"shuffled attributes can do as {how}", ""
        if any(too_few_placebos(number, alpha)):
            brief = f"too few placebos to tell, at {argument('alpha', alpha)}"
        elif not harms and len(unproven) == len(claims):
            remedy = (
                "Do not ask people for the attributes on this evidence. Look for what "
                "else favours the personalized model, such as the luck of training, "
                "and give it to the blind one."
            )
        text = (
            f"{brief[0].upper()}{brief[1:]}: against {count(number, 'placebo')}, "
            f"{' and '.join(unproven)} cannot be {verb} the attributes. The result is "
            "true only of these two fitted models."
        )
        yield Caveat(code, "warning", text, brief, remedy)


def _proxies(groups: GroupResults, choice: Choice) -> Iterator[Caveat]:
    """Warn when an attribute may add nothing because the blind model has it anyway."""
    scores = groups.provenance.predictability
    known = [name for name, auc in scores.items() if auc >= _REVEALED]
    if known and choice.action in ("blind", "either", "undecided"):
        yield Caveat(
            "proxies",
            "warning",
            f"The blind model's columns largely reveal {quote(known)}. The audit "
            "is about what is added to those columns: a small gain does not show that "
            "the attributes play no part.",
            "the blind model's columns largely reveal an attribute",
        )


def _regrouped(groups: GroupResults) -> Iterator[Caveat]:
    """Warn when the groups leave out an attribute that the personalized model reads."""
    if not groups.regrouped:
        return
    read, kept = quote(groups.hidden), quote(groups.tally.attributes)
    tool = advice(python="audit_attributes", command="sklearn-bop attributes")
    yield Caveat(
        "regrouped",
        "warning",
        f"These groups are by {kept}, but what the personalized model adds is {read}. "
        f"Nothing was refitted, so a gain does not show that {kept} is of use.",
        "the model reads attributes that these groups are not by",
        "Decide on the audit by all the attributes, since a coarse group can hide both "
        f"harm and gain. To learn which attributes matter, use {tool}.",
    )


def _about_groups(
    code: str, text: str, groups: GroupResults, flags: Flags
) -> Iterator[Caveat]:
    """Yield a note on some groups, if there are any. Its brief does not name them."""
    if flags.any():
        rows = count(int(groups.n[flags].sum()), "row")
        brief = f"{text} That holds for {count(flags.sum(), 'group')} ({rows})"
        yield Caveat(
            code, "note", f"{brief}: {groups.name_groups(flags)}.", f"{brief}."
        )


def _notes(groups: GroupResults) -> Iterator[Caveat]:
    """Say what the audit leaves out, and what it only approximates."""
    tally, method = groups.tally, groups.method
    if groups.provenance.source == "out_of_fold":
        factor, widened = groups.provenance.widening, ""
        if factor > 1:
            widened = (
                f" To allow for that, its intervals are {factor:.1f} times as wide."
            )
        subject = "the training procedure, not one fitted model"
        if groups.provenance.averaged:
            subject = "a blind model that is averaged anew in each fold"
        yield Caveat(
            "out_of_fold",
            "note",
            "The predictions are out of fold, so the verdict is approximate: it is "
            f"about {subject}, and its chance of being wrong can exceed "
            f"alpha.{widened} Held-out rows give the full guarantee.",
        )
    least = count(groups.question.min_group_size, "row")
    text = f"Groups with fewer than {least} are excluded from the verdict."
    yield from _about_groups("small_groups", text, groups, groups.too_small)
    text = "Groups that are served the blind model gain exactly 0 and are excluded."
    yield from _about_groups("served_blind", text, groups, groups.fallback)
    text = "Groups whose rows all weigh 0 are no part of the population, and excluded."
    yield from _about_groups("weightless", text, groups, groups.weightless)
    no_data = groups.included & np.isnan(groups.gain)
    text = (
        f"A group whose {tally.metric.title} cannot be measured rules out "
        "certification. Collect rows"
    )
    unfollowed = groups.included & groups.unmeasured
    no_data &= ~unfollowed
    yield from _about_groups("no_data", _UNFOLLOWED, groups, unfollowed)
    if not groups.n[no_data].any():
        text += f", or exclude empty groups with {argument('min_group_size', 1)}"
    yield from _about_groups("no_data", f"{text}.", groups, no_data)
    if method.caveat:
        yield Caveat("approximate", "note", method.caveat)
    for obstacle, reason in method.reasons.items():
        flags = (
            groups.included & ~np.isnan(groups.gain) & (method.obstacles == obstacle)
        )
        text = f"A group with {reason} is never certified or refuted."
        yield from _about_groups(f"floor_{obstacle}", text, groups, flags)
    if tally.metric.caveat:
        yield Caveat("metric", "note", tally.metric.caveat)
    if tally.placebo_gains is not None:
        yield from too_few_placebos(tally.placebo_gains.shape[1], groups.alpha)


def too_few_placebos(n_placebos: int, alpha: float) -> Iterator[Caveat]:
    """Say so if no result could be beyond this many placebos."""
    if 1 / (n_placebos + 1) > alpha:
        yield Caveat(
            "too_few_placebos",
            "note",
            f"With {count(n_placebos, 'placebo')}, no result can be beyond them at "
            f"{argument('alpha', alpha)}. That needs at least "
            f"{argument('n_placebos', placebos_needed(alpha))}.",
        )
