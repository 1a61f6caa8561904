"""The caveats that follow from an audit's sums and settings.

Those that do not, such as a fault in training, come with the audit's provenance.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from sklearn_bop._arguments import advice, argument
from sklearn_bop._arrays import Flags
from sklearn_bop._caveats import Caveat, gravest_first
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._results.placebo import placebos_needed
from sklearn_bop._results.results import RARE, Results
from sklearn_bop._results.shifts import Level
from sklearn_bop._results.units import percent, rate
from sklearn_bop._text import count, first_few, quote

# A model that predicts a class this much less often than it occurs all but ignores it.
_IGNORED = 0.25
# The AUC from which other columns stand in for an attribute.
_REVEALED = 0.9
# The fewest clusters at which the error rates were measured to hold.
_FEW_CLUSTERS = 8
# The skew beyond which the bounds on the impact were measured to fail too often.
_HEAVY_TAILS = 0.07
_MOST_NAMED = 10
_MOST_GAPS, _MOST_RATES = 6, 3
_SIDES = "negative", "positive"


def list_caveats(results: Results) -> tuple[Caveat, ...]:
    """Return every caveat of an audit, the gravest first."""
    recorded = results.provenance.caveats
    return gravest_first(
        [
            *training_rows(results),
            *(caveat for caveat in recorded if caveat.severity != "note"),
            *few_clusters(results),
            *_capacity(results),
            *hidden_harm(results),
            *_tolerated_harm(results),
            *_rare_class_losses(results),
            *blind_spots(results),
            *placebo_doubts(results),
            *_proxies(results),
            *_heavy_tails(results),
            *_regrouped(results),
            *_widened_gaps(results),
            *_notes(results),
            *recorded,
        ]
    )


def training_rows(results: Results) -> Iterator[Caveat]:
    """Void an audit of rows that the models have seen."""
    if results.provenance.source == "training_rows":
        yield Caveat(
            "training_rows",
            "blocker",
            "The models were trained on some or all of these rows, so the verdict has "
            "no guarantee.",
            "audited on training rows",
            "Audit held-out rows, which neither model has seen.",
        )


def few_clusters(results: Results, noun: str = "group") -> Iterator[Caveat]:
    """Warn of a result that rests on fewer clusters than its level was measured at."""
    if (n_clusters := results.tally.n_clusters) is None:
        return
    decided = results.passing | results.having("refuted")
    if (flags := decided & (n_clusters < _FEW_CLUSTERS)).any():
        brief = f"the result for {count(flags.sum(), noun)} rests on few clusters"
        yield Caveat(
            "few_clusters",
            "warning",
            f"{brief.capitalize()}: {results.name_groups(flags, _MOST_NAMED)}. Fewer "
            f"than {_FEW_CLUSTERS} can all lean one way by chance, so it is wrong more "
            f"often than {argument('alpha')} allows.",
            brief,
            "Before you decide, audit more clusters.",
        )


def _capacity(results: Results) -> Iterator[Caveat]:
    """State the cut-offs of a capacity, and warn of places that ties leave empty."""
    tally, rule = results.tally, results.tally.rule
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
    if results.unfilled.any():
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
        "Before you decide, break the ties as you would in practice, for instance by "
        "adding a tiny random number to each probability, and compare again.",
    )


def hidden_harm(results: Results) -> Iterator[Caveat]:
    """Warn of the groups that only `min_group_size` keeps from being refuted."""
    if (flags := results.harmed_excluded).any():
        groups = count(flags.sum(), "excluded group")
        least = argument("min_group_size", results.question.min_group_size)
        yield Caveat(
            "hidden_harm",
            "warning",
            f"Without {least}, {groups} would be refuted: "
            f"{results.name_groups(flags)}.",
            f"{groups} would be refuted if included",
        )


def _tolerated_harm(results: Results) -> Iterator[Caveat]:
    """Warn of a loss that is shown, but that `epsilon` allows."""
    flags = results.harmed & ~results.having("refuted") & ~results.harmed_excluded
    if flags.any():
        groups = count(flags.sum(), "group")
        yield Caveat(
            "tolerated_harm",
            "warning",
            f"A loss is shown for {groups} that the verdict, at "
            f"{argument('epsilon', results.epsilon)}, does not refute: "
            f"{results.name_groups(flags, _MOST_NAMED)}.",
            f"a loss is shown for {groups} not refuted",
        )


def _class_name(results: Results, side: int) -> str:
    pair = results.tally.class_pair
    if pair is None or pair[side] is None:
        return f"{_SIDES[side]} class"
    return f"class {quote([pair[side]])}"


def _by_net_benefit(results: Results) -> str:
    """Return the advice to weigh the two kinds of error."""
    threshold = results.tally.rule.threshold
    where = "the threshold at which you would act"
    if threshold is not None:
        where = f"your threshold of {threshold:.12g}"
    return f"Before you decide, weigh the two errors: audit by net benefit at {where}."


def _rare_class_losses(results: Results) -> Iterator[Caveat]:
    """Warn of a rare class that a twin gives up, if that twin might be shipped."""
    choice = results.choice
    for twin, losses in results.rare_losses.items():
        if twin == "blind" and choice.action in ("personalized", "selective"):
            continue
        for side, flags in losses.items():
            yield _rare_class_loss(results, twin, side, flags)


def _rare_class_loss(results: Results, twin: str, side: int, flags: Flags) -> Caveat:
    errors, metric = results.by_class[side], results.metric
    other, own = errors.tally.scores[:2][:: 1 if twin == "personalized" else -1]
    positions = np.flatnonzero(flags)
    positions = positions[np.argsort((other - own)[positions], kind="stable")]
    changes = (
        f"{results.labels[i]} ({rate(other[i])} to {rate(own[i])})"
        for i in positions[:_MOST_RATES]
    )
    groups, remedy = count(len(positions), "group"), _by_net_benefit(results)
    if not metric.right_or_wrong:
        remedy = "Before you decide, ask whether those missed cases are acceptable."
    code = "rare_class_loss" if twin == "personalized" else "blind_rare_class_loss"
    if twin == "personalized" and results.drops_a_rare_class(twin):
        code = "rare_class_dropped"
    name = f"the rare {_class_name(results, side)}"
    if results.class_shares[side] >= RARE:
        name = f"{_class_name(results, side)} (rare there, though not overall)"
    return Caveat(
        code,
        "warning",
        f"In {groups}, the {twin} model misses more cases of {name}, which the "
        f"verdict by {metric.title} does not show. With that model, the share missed "
        "rises for "
        f"{'; '.join(first_few(changes, _MOST_RATES, len(positions)))}.",
        f"the {twin} model misses more of a rare class in {groups}",
        remedy,
    )


def _ignored_class(results: Results) -> str | None:
    """Describe a rare class that both models all but ignore, if there is one."""
    strata, shares = results.tally.strata, results.class_shares
    side, total = int(shares.argmin()), strata.weight.sum()
    if not 0 < shares[side] < RARE:
        return None
    predicted = [
        max(shares[side] + (errors[1 - side] - errors[side]) / total, 0)
        for errors in (strata.blind.sum(0), (strata.blind - strata.gain).sum(0))
    ]
    if max(predicted) > _IGNORED * shares[side]:
        return None
    blind, personalized = (percent(round(share, 12)) for share in predicted)
    return (
        f"the rare {_class_name(results, side)} is {percent(shares[side])} of the "
        f"rows, but the blind model predicts it for {blind} and the personalized one "
        f"for {personalized}"
    )


def blind_spots(results: Results) -> Iterator[Caveat]:
    """Warn when accuracy can be level although the models differ where it matters."""
    tally = results.tally
    if not (tally.metric.right_or_wrong and tally.metric.rows == "all"):
        return
    brief, threshold = f"{tally.metric.title} can see little here", tally.rule.threshold
    reason, remedy = None, _by_net_benefit(results)
    if not results.by_class:
        if tally.multiclass:
            reason = "it pools more than two classes, and can hide a loss on a rare one"
            remedy = (
                "Before you decide, audit the false negative rate of each class that "
                "matters."
            )
        elif results.impact and results.impact.finding == "negligible":
            reason = "these counts do not tell the classes apart, and one may be rare"
            remedy = (
                "Before you decide, audit the false negative rate and the false "
                "positive rate."
            )
    elif threshold is not None and not RARE <= threshold <= 1 - RARE:
        errors = "false negative", "false positive"
        worse, milder = errors if threshold < 0.5 else errors[::-1]
        odds = max(threshold, 1 - threshold) / min(threshold, 1 - threshold)
        reason = (
            f"it counts both errors alike, but a threshold of {threshold:.12g} takes a "
            f"{worse} to be {odds:.3g} times as bad as a {milder}"
        )
    else:
        reason = _ignored_class(results)
    if reason:
        text = f"{brief.capitalize()}: {reason}."
        yield Caveat("blind_spot", "warning", text, brief, remedy)


def placebo_doubts(results: Results) -> Iterator[Caveat]:
    """Warn when a gain or a loss is no more than shuffled attributes give."""
    if (placebo := results.placebo) is None:
        return
    alpha, impact, number = results.alpha, results.impact, placebo.n_placebos
    gains, harms = {}, {}
    if results.verdict == "certified" and results.epsilon >= 0:
        gains["the gain of every group"] = placebo.pvalue
    if impact and impact.gain_interval[0] > 0 and impact.finding != "negligible":
        gains["the overall gain"] = results.overall_placebo_pvalue
    if results.harmed.any():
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


def _proxies(results: Results) -> Iterator[Caveat]:
    """Warn when an attribute may add nothing because the blind model has it anyway."""
    scores = results.provenance.predictability
    known = [name for name, auc in scores.items() if auc >= _REVEALED]
    impact = results.impact if known else None
    if impact and impact.finding in ("negligible", "undecided"):
        yield Caveat(
            "proxies",
            "warning",
            f"The blind model's columns largely reveal {quote(known)}. The finding "
            "is about what is added to those columns: a small gain does not show that "
            "the attributes play no part.",
            "the blind model's columns largely reveal an attribute",
        )


def _heavy_tails(results: Results) -> Iterator[Caveat]:
    """Say when the bounds on the impact may be too low; warn if advice needs them."""
    if results.impact is None or results.method.tail_skew <= _HEAVY_TAILS:
        return
    text = (
        "A few rows hold much of the difference between the models. With such heavy "
        "tails, the average benefit or harm exceeds its bound about twice as often as "
        "stated."
    )
    if results.choice.ground not in ("little_benefit", "on_average"):
        yield Caveat("heavy_tails", "note", text)
        return
    yield Caveat(
        "heavy_tails",
        "warning",
        f"{text} The advice rests on such a bound.",
        "heavy tails may hide a benefit or a harm",
        "Confirm this on more rows, or by a loss that outliers sway less, such as the "
        "absolute error.",
    )


def _regrouped(results: Results) -> Iterator[Caveat]:
    """Warn when the groups leave out an attribute that the personalized model reads."""
    if not results.regrouped:
        return
    read, kept = quote(results.hidden), quote(results.tally.attributes)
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


def _widened_gaps(results: Results) -> Iterator[Caveat]:
    """Warn when the personalized model sets an attribute's levels further apart."""
    if not (gaps := results.widened_gaps):
        return

    def move(level: Level) -> str:
        return f"{level.name} {rate(level.blind)} to {rate(level.personalized)}"

    moves = [
        f"By {gap.attribute}: {move(gap.lowest)}, {move(gap.highest)}."
        for gap in gaps[:_MOST_GAPS]
    ]
    if others := len(gaps) - len(moves):
        moves.append(f"It widens by {count(others, 'other attribute')} too.")
    attributes = ", ".join(first_few((gap.attribute for gap in gaps), _MOST_GAPS))
    yield Caveat(
        "widened_gap",
        "warning",
        "From the blind model to the personalized one, the gap in who gets a yes "
        f"widens. {' '.join(moves)} The advice does not weigh that.",
        f"the gap in who gets a yes widens, by {attributes}",
    )


def _about_groups(
    code: str, text: str, results: Results, flags: Flags
) -> Iterator[Caveat]:
    """Yield a note on some groups, if there are any. Its brief does not name them."""
    if flags.any():
        rows = count(int(results.n[flags].sum()), "row")
        brief = f"{text} That holds for {count(flags.sum(), 'group')} ({rows})"
        yield Caveat(
            code, "note", f"{brief}: {results.name_groups(flags)}.", f"{brief}."
        )


def _notes(results: Results) -> Iterator[Caveat]:
    """Say what the audit leaves out, and what it only approximates."""
    tally, method = results.tally, results.method
    if results.provenance.source == "out_of_fold":
        factor, widened = results.provenance.widening, ""
        if factor > 1:
            widened = (
                f" To allow for that, its intervals are {factor:.1f} times as wide."
            )
        subject = "the training procedure, not one fitted model"
        if any(one.code == "averaged_twin" for one in results.provenance.caveats):
            subject = "a blind model that is averaged anew in each fold"
        yield Caveat(
            "out_of_fold",
            "note",
            "The predictions are out of fold, so the verdict is approximate: it is "
            f"about {subject}, and its chance of being wrong can exceed "
            f"alpha.{widened} Held-out rows give the full guarantee.",
        )
    least = count(results.question.min_group_size, "row")
    text = f"Groups with fewer than {least} are excluded from the verdict."
    yield from _about_groups("small_groups", text, results, results.too_small)
    text = "Groups that are served the blind model gain exactly 0 and are excluded."
    yield from _about_groups("served_blind", text, results, results.fallback)
    text = "Groups whose rows all weigh 0 are no part of the population, and excluded."
    yield from _about_groups("weightless", text, results, results.weightless)
    no_data = results.included & np.isnan(results.gain)
    text = (
        f"A group whose {tally.metric.title} cannot be measured rules out "
        "certification. Collect rows"
    )
    if not results.n[no_data].any():
        text += f", or exclude empty groups with {argument('min_group_size', 1)}"
    yield from _about_groups("no_data", f"{text}.", results, no_data)
    if method.caveat:
        yield Caveat("approximate", "note", method.caveat)
    for obstacle, reason in method.reasons.items():
        flags = results.included & ~no_data & (method.obstacles == obstacle)
        text = f"A group with {reason} is never certified or refuted."
        yield from _about_groups(f"floor_{obstacle}", text, results, flags)
    if tally.metric.caveat:
        yield Caveat("metric", "note", tally.metric.caveat)
    if tally.placebo_gains is not None:
        yield from too_few_placebos(tally.placebo_gains.shape[1], results.alpha)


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
