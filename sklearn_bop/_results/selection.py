"""Choose each group's share of the personalized model, by one of four rules."""

from collections.abc import Mapping

import numpy as np

from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._results.placebo import compare_with_placebos
from sklearn_bop._results.results import Results
from sklearn_bop._tally.metrics import METRICS, Metric

RULES = ("certified", "blend", "estimated", "not_refuted")
# The shares that a blend tries before the whole of the personalized model.
PARTIAL_SHARES = (0.1, 0.25, 0.5, 0.75)
# The losses that are convex in a probability or a number, so that mixing can pay.
BLEND_METRICS = ("brier", "log_loss", "squared_error", "absolute_error")


def can_blend(metric: Metric) -> bool:
    """Tell whether the rule "blend" accepts this metric."""
    return any(metric == METRICS[name] for name in BLEND_METRICS)


def recommended_rule(results: Results) -> str | None:
    """Name the rule that suits this audit, or None if no rule would serve anyone.

    It is "estimated", which has no guarantee, if no group is shown to gain. It is also
    that if people gain overall and no harm is seen, since to serve only the groups
    that are proven to gain would then give up more than it protects.
    """
    choice = results.choice
    cautious = choice.ground == "some_groups" and choice.better
    if cautious and passing_groups(results, "estimated").any():
        return "estimated"
    if passing_groups(results, "certified").any():
        # Above 0, a blend pays for trying several shares, and may serve fewer people.
        blend = can_blend(results.metric) and results.epsilon <= 0
        return "blend" if blend else "certified"
    return "estimated" if passing_groups(results, "estimated").any() else None


def passing_groups(results: Results, rule: str) -> Flags:
    """Flag the groups that a rule other than "blend" gives the personalized model."""
    groups = results.groups
    if rule == "estimated":
        passes = groups.included & (groups.gain > results.epsilon)
    elif rule == "not_refuted":
        # The recommendation sees a plain harm even in a group under the floors.
        unsettled = groups.having("inconclusive") & ~results.choice.harmed
        passes = groups.having("certified") | unsettled
    else:
        passes = groups.having("certified")
    in_harmed_level = results.levels.groups_in(results.choice.harmed_levels)
    passes = passes & (groups.having("certified") | ~in_harmed_level)
    if results.beyond_placebo is None:
        return passes & _beats_shuffles(results)
    return passes & results.beyond_placebo & (groups.gain > 0)


def best_shares(
    whole: Results, partial: Mapping[float, Results]
) -> tuple[Floats, Floats]:
    """Return each group's best share among those shown to gain, and its gain there.

    `whole` audits the personalized model, and `partial` the blend at each smaller
    share, on the same rows. The arrays are in the order of the groups of `whole`.
    """
    shares = np.array([*sorted(partial), 1.0])
    audits = [*(partial[share] for share in shares[:-1]), whole]
    orders = [_positions(whole, audit) for audit in audits]
    pairs = list(zip(audits, orders, strict=True))
    gains = np.column_stack([audit.groups.gain[order] for audit, order in pairs])
    pvalues = np.column_stack([audit.groups.p_above[order] for audit, order in pairs])
    candidates = np.where(_shown(whole, pvalues), gains, -np.inf)
    best, gain = shares[candidates.argmax(axis=1)], candidates.max(axis=1)
    # A negative epsilon lets a share pass with a loss, and then the blind model wins.
    served = (gain > 0) & _beats_shuffles(whole)
    if whole.tally.placebo_gains is not None:
        # The real model had its pick of the shares, so each placebo gets its pick too.
        tables = [(audit.tally.placebo_gains, order) for audit, order in pairs]
        rivals = np.max([np.asarray(table)[order] for table, order in tables], axis=0)
        real = np.where(np.isnan(whole.groups.gain), np.nan, np.where(served, gain, 0))
        served &= compare_with_placebos(
            real, rivals, whole.groups.n, whole.groups.included, whole.alpha
        )[1]
    return np.where(served, best, 0.0), np.where(served, gain, 0.0)


def _beats_shuffles(results: Results) -> bool:
    """Tell whether the model passes its shuffles, or has none.

    A blend needs this most, since mixing in any second model can help.
    """
    shuffles = results.choice.shuffles
    return shuffles is None or shuffles.passed


def _positions(whole: Results, other: Results) -> list[int]:
    at = {key: i for i, key in enumerate(other.tally.groups)}
    return [at[key] for key in whole.tally.groups]


def _shown(whole: Results, pvalues: Floats) -> Flags:
    """Flag the shares that pass, so that any passes wrongly with a chance of alpha.

    `pvalues` has a row for each group, and a column for each share in rising order.
    """
    if whole.epsilon <= 0:
        # The gain is concave in the share and 0 at 0, so if a share falls short, all
        # larger ones do. Stopping at the first failure spends alpha only once.
        pvalues = np.maximum.accumulate(pvalues, axis=1)
    else:
        # A small share can fall short where a larger one does not, so no order helps.
        pvalues = pvalues * pvalues.shape[1]
    # As in Holm's rule, a group that passes at every share hands its alpha to the rest.
    settled = whole.groups.rejected(pvalues.max(axis=1), whole.groups.included)
    level = whole.alpha / max(whole.groups.n_groups - int(settled.sum()), 1)
    return np.asarray((pvalues <= level) & whole.groups.included[:, None])
