"""The caveats that stand beside the verdict, as it would mislead without them."""

from collections.abc import Iterator

import numpy as np

from sklearn_bop._arguments import advice, argument
from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._audit.findings import Findings
from sklearn_bop._audit.provenance import IGNORING, Provenance
from sklearn_bop._report.summary import Alert
from sklearn_bop._report.units import percent, rate
from sklearn_bop._tally.sums import Moments
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import count, first_few, quote

# A class is rare, and a threshold lopsided, where the odds are beyond two to one.
_LOPSIDED = 1 / 3
# A model that predicts a class this much less often than it occurs all but ignores it.
_IGNORED = 0.25
# A model that finds no more than this share of a class's cases all but drops it.
_NEARLY_NONE = 0.1
# The AUC from which other columns stand in for an attribute.
_REVEALED = 0.9
# A benefit of this share of the blind model's own worth is not plainly negligible.
_SIZEABLE = 0.25
# The fewest clusters at which the error rates were measured to hold.
_FEW_CLUSTERS = 8
_MOST_NAMED = 10
_SIDES = "negative", "positive"


def hidden_harm(findings: Findings) -> str | None:
    """Say which groups only `min_group_size` keeps from being refuted, if any."""
    keys = findings.keys(findings.harmed_excluded)
    if not keys:
        return None
    return (
        f"Without {argument('min_group_size', findings.question.min_group_size)}, "
        f"{count(len(keys), 'excluded group')} would be refuted: "
        f"{findings.name_groups(findings.harmed_excluded)}."
    )


def _unrefuted_harm(findings: Findings) -> Iterator[Alert]:
    if harm := hidden_harm(findings):
        groups = count(findings.harmed_excluded.sum(), "excluded group")
        yield Alert(f"{groups} would be refuted if included", harm)
    allowed = (
        findings.harmed & (findings.status != "refuted") & ~findings.harmed_excluded
    )
    if allowed.any():
        brief = f"a loss is shown for {count(allowed.sum(), 'group')} not refuted"
        epsilon = argument("epsilon", findings.question.epsilon)
        yield Alert(
            brief,
            f"A loss is shown for {count(allowed.sum(), 'group')} that the verdict, "
            f"at {epsilon}, does not refute: "
            f"{findings.name_groups(allowed, _MOST_NAMED)}.",
        )


def _class_name(findings: Findings, side: int) -> str:
    pair = findings.tally.class_pair
    if pair is None or pair[side] is None:
        return f"{_SIDES[side]} class"
    return f"class {quote([pair[side]])}"


def _class_shares(findings: Findings) -> Floats:
    rows = findings.tally.strata.weight.sum(axis=0)
    return np.asarray(rows / (rows.sum() or 1))


def _by_net_benefit(findings: Findings) -> str:
    threshold = findings.tally.threshold
    where = f"the {argument('threshold')} at which you would act"
    if threshold is not None:
        where = argument("threshold", threshold)
    return (
        f"Before you decide, audit with {argument('metric', 'net_benefit')} and "
        f"{where}, which weighs the two errors."
    )


def rare_losses(findings: Findings) -> dict[int, Flags]:
    """For each class, flag the groups that pass yet lose on it, where it is rare."""
    if not findings.by_class:
        return {}
    rows, found = findings.tally.strata.weight, {}
    for side, errors in enumerate(findings.by_class):
        if errors.tally.metric == findings.tally.metric:
            continue
        rare = rows[:, side] < _LOPSIDED * rows.sum(axis=1)
        # A class that is common overall counts only where the model all but drops it.
        rare &= errors.tally.scores[1] >= 1 - _NEARLY_NONE
        rare |= _class_shares(findings)[side] < _LOPSIDED
        if (flags := rare & errors.harmed & (findings.status != "refuted")).any():
            found[side] = flags
    return found


def _rare_class_losses(findings: Findings) -> Iterator[Alert]:
    for side, flags in rare_losses(findings).items():
        errors, metric = findings.by_class[side], findings.tally.metric
        blind, personalized, _ = errors.tally.scores
        positions = errors.order[flags[errors.order]]
        changes = (
            f"{findings.labels[i]} ({rate(blind[i])} to {rate(personalized[i])})"
            for i in positions[:_MOST_NAMED]
        )
        groups = count(len(positions), "group")
        remedy, voids = _by_net_benefit(findings), False
        if metric.needs_threshold or metric.balanced:
            remedy = "Before you decide, ask whether those missed cases are acceptable."
        elif personalized[flags].max() >= 1 - _NEARLY_NONE:
            voids = True
            remedy = (
                "Do not ship on this audit: in a group named above, the personalized "
                f"model misses all or nearly all cases of the rare class. {remedy}"
            )
        name = f"the rare {_class_name(findings, side)}"
        if _class_shares(findings)[side] >= _LOPSIDED:
            name = f"{_class_name(findings, side)} (rare there, though not overall)"
        yield Alert(
            f"a loss on the rare class is shown for {groups}",
            f"In {groups}, the personalized model misses more cases of {name}, which "
            f"the verdict by {metric.title} does not show. "
            f"The {errors.tally.metric.title} rises for "
            f"{'; '.join(first_few(changes, _MOST_NAMED, len(positions)))}.",
            remedy,
            voids,
        )


def _ignored_class(findings: Findings) -> str | None:
    strata, shares = findings.tally.strata, _class_shares(findings)
    side, total = int(shares.argmin()), strata.weight.sum()
    if not 0 < shares[side] < _LOPSIDED:
        return None
    predicted = []
    for errors in strata.blind.sum(axis=0), (strata.blind - strata.gain).sum(axis=0):
        predicted.append(
            max(shares[side] + (errors[1 - side] - errors[side]) / total, 0)
        )
    if max(predicted) > _IGNORED * shares[side]:
        return None
    blind, personalized = (percent(round(share, 12)) for share in predicted)
    return (
        f"the rare {_class_name(findings, side)} is {percent(shares[side])} of the "
        f"rows, but the blind model predicts it for {blind} and the personalized one "
        f"for {personalized}"
    )


def blind_spots(findings: Findings) -> Iterator[Alert]:
    """Say when accuracy can be level although the models differ where it matters."""
    tally = findings.tally
    if not (tally.metric.right_or_wrong and tally.metric.rows == "all"):
        return
    brief, threshold = f"{tally.metric.title} can see little here", tally.threshold
    reason, remedy = None, _by_net_benefit(findings)
    if not findings.by_class:
        if tally.multiclass:
            reason = "it pools more than two classes, and can hide a loss on a rare one"
            remedy = (
                "Before you decide, audit each class that matters, with "
                f"{argument('metric', 'false_negative_rate')} and "
                f"{argument('pos_label')}."
            )
        elif findings.impact and findings.impact.finding == "negligible":
            reason = "these counts do not tell the classes apart, and one may be rare"
            remedy = (
                "Before you decide, audit each class, with "
                f"{argument('metric', 'false_negative_rate')} and "
                f"{argument('metric', 'false_positive_rate')}."
            )
    elif threshold is not None and not _LOPSIDED <= threshold <= 1 - _LOPSIDED:
        errors = "false negative", "false positive"
        worse, milder = errors if threshold < 0.5 else errors[::-1]
        odds = max(threshold, 1 - threshold) / min(threshold, 1 - threshold)
        reason = (
            f"it counts both errors alike, but a threshold of {threshold:.12g} takes a "
            f"{worse} to be {odds:.3g} times as bad as a {milder}"
        )
    else:
        reason = _ignored_class(findings)
    if reason:
        yield Alert(brief, f"{brief.capitalize()}: {reason}.", remedy)


def placebos_as_good(findings: Findings) -> int:
    """Count the placebos whose overall gain is at least the real one."""
    shares, gains = findings.tally.shares, findings.tally.placebo_gains
    assert gains is not None
    real = shares @ np.nan_to_num(findings.gain)
    return int((shares @ np.nan_to_num(gains) >= real - 1e-9 * abs(real)).sum())


def placebo_doubts(findings: Findings) -> Iterator[Alert]:
    """Say when a gain or a loss is no more than shuffled attributes give."""
    placebo, gains = findings.placebo, findings.tally.placebo_gains
    if placebo is None or gains is None:
        return
    alpha, impact, number = findings.question.alpha, findings.impact, gains.shape[1]
    every = findings.verdict == "certified" and findings.question.epsilon >= 0
    claims = []
    if every:
        claims.append(("well", "the gain of every group", placebo.pvalue))
    if impact and impact.gain_interval[0] > 0 and impact.finding != "negligible":
        # Overall gains are exchangeable under the same null as the other claims.
        matched = placebos_as_good(findings)
        claims.append(("well", "the overall gain", (1 + matched) / (1 + number)))
    if findings.harmed.any():
        claims.append(("badly", "the harm", placebo.refutation_pvalue))
    unproven = [claim for claim in claims if claim[2] > alpha]
    for how in "well", "badly":
        if not (found := [claim[1:] for claim in unproven if claim[0] == how]):
            continue
        what = " and ".join(f"{name} (p = {p:.2g})" for name, p in found)
        brief, remedy = f"shuffled attributes can do as {how}", ""
        if 1 / (1 + number) > alpha:
            brief = f"too few placebos to tell, at {argument('alpha', alpha)}"
        elif (
            how == "well" and not findings.harmed.any() and len(unproven) == len(claims)
        ):
            remedy = (
                "Do not ask people for the attributes on this evidence. Look for what "
                "else favours the personalized model, such as the luck of training, "
                "and give it to the blind one."
            )
        verb = "credited to" if how == "well" else "blamed on"
        text = (
            f"{brief[0].upper()}{brief[1:]}: against {count(number, 'placebo')}, "
            f"{what} cannot be {verb} the attributes. The result is true only of these "
            "two fitted models."
        )
        yield Alert(brief, text, remedy, voids=True)


def _loss_without_a_model(tally: Tally) -> float:
    """Return the mean loss of the best constant prediction, or NaN if unknown."""
    if tally.by_class is not None:
        rows = tally.strata.weight.sum(axis=0)
        return float((tally.strata.costs * rows).min() / rows.sum())
    if tally.metric.prediction != "probability" or tally.design.weighted:
        return np.nan
    assert isinstance(tally.sums, Moments)
    assert tally.metric.loss is not None
    rows = tally.sums.class_counts.sum(axis=0)
    shares, truths = rows / rows.sum(), np.eye(len(rows))
    constant = np.outer(shares, np.ones(len(rows)))
    return float(tally.metric.loss(list(truths), list(constant)) @ shares)


def _wide_margin(findings: Findings) -> Iterator[Alert]:
    """Say when most loss is out of any model's reach, so the default margin is lax."""
    tally = findings.tally
    if findings.question.margin is not None or tally.metric.right_or_wrong:
        return
    if not (impact := findings.impact) or impact.finding != "negligible":
        return
    worth = _loss_without_a_model(tally) - tally.whole.blind_loss
    if worth > 0 and impact.max_benefit > _SIZEABLE * worth:
        yield Alert(
            "the default margin is wide for this model",
            "The default margin is wide for this model: the benefit that it calls "
            f"negligible may be {impact.max_benefit / worth:.0%} of all that the blind "
            "model gains over giving everyone the same prediction.",
            "Use the blind model only if a benefit as large as the finding allows does "
            f"not matter to you. Say what does with {argument('margin')}.",
            voids=True,
        )


def _proxies(findings: Findings, provenance: Provenance) -> Iterator[Alert]:
    """Say when an attribute may add nothing because the blind model has it anyway."""
    known = [
        name for name, auc in provenance.predictability.items() if auc >= _REVEALED
    ]
    impact = findings.impact if known else None
    if impact and impact.finding in ("negligible", "undecided"):
        yield Alert(
            "the blind model's columns largely reveal an attribute",
            f"The blind model's columns largely reveal {quote(known)}. The finding "
            "is about what is added to those columns: a small gain does not show that "
            "the attributes play no part.",
        )


def _regrouped(findings: Findings, provenance: Provenance) -> Iterator[Alert]:
    attributes = findings.tally.attributes
    if set(provenance.compared) <= set(attributes):
        return
    read, kept = quote(provenance.compared), quote(attributes)
    tool = advice(python="audit_attributes", command="sklearn-bop attributes")
    yield Alert(
        "the model reads attributes that these groups are not by",
        f"These groups are by {kept}, but what the personalized model adds is {read}. "
        f"Nothing was refitted, so a gain does not show that {kept} is of use.",
        "Decide on the audit by all the attributes, since a coarse group can hide both "
        f"harm and gain. To learn which attributes matter, use {tool}.",
        voids=True,
    )


def faults(findings: Findings, provenance: Provenance) -> Iterator[Alert]:
    """Raise what is known to be wrong with the models or the batches."""
    remedy = "Do not decide on this audit until that warning is put right or ruled out."
    for text, brief in provenance.warnings.items():
        impact = findings.impact if brief == IGNORING else None
        stands = impact is not None and impact.finding == "negligible"
        yield Alert(brief, text, "" if stands else remedy, voids=True)


def few_clusters(findings: Findings, noun: str = "group") -> Iterator[Alert]:
    """Say when a result rests on fewer clusters than its level was measured at."""
    if (n_clusters := findings.tally.n_clusters) is None:
        return
    decided = np.isin(findings.status, ["certified", "refuted"])
    decided |= findings.included & (findings.verdict == "certified")
    if (flags := decided & (n_clusters < _FEW_CLUSTERS)).any():
        brief = f"the result for {count(flags.sum(), noun)} rests on few clusters"
        yield Alert(
            brief,
            f"{brief.capitalize()}: {findings.name_groups(flags, _MOST_NAMED)}. Fewer "
            f"than {_FEW_CLUSTERS} can all lean one way by chance, so it is wrong more "
            f"often than {argument('alpha')} allows.",
            "Before you decide, audit more clusters.",
        )


def list_alerts(findings: Findings, provenance: Provenance) -> Iterator[Alert]:
    """Yield the alerts, the gravest first."""
    if provenance.source == "training_rows":
        yield Alert(
            "audited on training rows, so there is no guarantee",
            "The models were trained on some or all of these rows, so the verdict has "
            "no guarantee. Audit held-out rows.",
            "Do not rely on this verdict. Audit rows that neither model has seen.",
            voids=True,
        )
    yield from faults(findings, provenance)
    yield from few_clusters(findings)
    yield from _unrefuted_harm(findings)
    yield from _rare_class_losses(findings)
    yield from blind_spots(findings)
    yield from placebo_doubts(findings)
    yield from _wide_margin(findings)
    yield from _proxies(findings, provenance)
    yield from _regrouped(findings, provenance)
