"""What a choice of shares keeps and costs, on the rows that it was made on.

Each array has an entry for each group, in the order of the results.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._caveats import Caveat
from sklearn_bop._results.results import Results
from sklearn_bop._results.units import percent, rate
from sklearn_bop._text import count, first_few

_MOST_NAMED = 10


def people_served(results: Results, served: Flags) -> float:
    """Return the share of all rows, by weight, that are in the `served` groups."""
    tally = results.tally
    # An error rate counts only one class, but both are served.
    sizes = tally.shares if tally.by_class is None else tally.strata.weight.sum(axis=1)
    if tally.follow_up is not None:
        sizes = tally.follow_up.fates.weight
    return float(sizes[served].sum() / (sizes.sum() or 1))


def gain_kept(results: Results, gains: Floats) -> float:
    """Divide the served `gains` by the personalized model's; NaN if that has none."""
    groups = results.groups
    whole = groups.share @ np.nan_to_num(groups.gain)
    return float(groups.share @ gains / whole) if whole > 0 else np.nan


def blend_note(results: Results, shares: Floats) -> Iterator[Caveat]:
    """Tell the readers of later audits which groups get a blend, if any do."""
    positions = results.groups.largest((shares > 0) & (shares < 1))
    if not len(positions):
        return
    named = (f"{results.groups.labels[i]} ({percent(shares[i])})" for i in positions)
    groups = count(len(positions), "group")
    text = (
        f"This model serves a blend of the two twins to {groups}, whose figures for "
        "the personalized model are those of the blend. The personalized twin's share, "
        f"chosen by {results.metric.title}, is: "
        f"{'; '.join(first_few(named, _MOST_NAMED))}."
    )
    yield Caveat("blended", "note", text, f"a blend of the two twins serves {groups}")


def other_error_rises(results: Results, served: Flags) -> Iterator[Caveat]:
    """Warn if groups that were chosen by one error rate are shown to lose by the other.

    They are tested one by one, and together, as many small losses can add up.
    """
    if results.metric.rows == "all" or not (served.any() and results.errors.by_class):
        return
    (other,) = (one for one in results.errors.by_class if one.metric != results.metric)
    losing = other.rejected(other.p_below, served)
    pooled = other.tally.pooled([(flag,) for flag in served.tolist()])
    together, at = replace(other, tally=pooled), pooled.groups.index((True,))
    if not (losing.any() or together.p_below[at] <= other.alpha):
        return
    blind, personalized, _ = other.tally.scores
    changes = [
        f"{other.labels[i]} ({rate(blind[i])} to {rate(personalized[i])})"
        for i in other.largest(losing & ~other.private)
    ]
    where = "; ".join(first_few(changes, _MOST_NAMED))
    if not changes:
        before, after = (rate(score[at]) for score in pooled.scores[:2])
        where = f"those groups together ({before} to {after})"
    yield Caveat(
        "other_error_rises",
        "warning",
        f"The groups to personalize were chosen by {results.metric.title} alone. On "
        f"the rows that chose them, the {other.metric.title} rises for {where}.",
        f"the choice of groups raises the {other.metric.title}",
        f"Choose by a metric that weighs both errors: give the auditor "
        f"{argument('metric', 'net_benefit')} and the {argument('threshold')} at "
        "which you would act.",
    )


def worse_than_both(results: Results, served: Flags) -> bool:
    """Tell whether each twin alone beats serving these groups, by this metric."""
    if results.metric.of_ranks:
        return False  # The AUC of all rows does not follow from the groups'.
    return _overall_gain(results, served) < 0 < _overall_gain(results, ~served)


def _overall_gain(results: Results, served: Flags) -> float:
    """Return the gain on all rows, if only the `served` groups are personalized."""
    tally = results.tally
    if tally.metric.mean_over_rows:
        return float(results.groups.share @ np.nan_to_num(results.groups.gain * served))
    gains = tally.strata.gain[served].sum(axis=0, keepdims=True)
    return float(tally.whole.strata.mean(gains)[0])
