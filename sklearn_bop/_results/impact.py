"""What the data can tell of all the groups together."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from sklearn_bop._results.groups import GroupResults
from sklearn_bop._results.methods import choose_method
from sklearn_bop._results.question import Question
from sklearn_bop._tally.tally import Tally

Finding = Literal["negligible", "harms_some", "helps_on_average", "undecided"]

# The default margin is the smaller of these shares of the blind loss and of the skill.
_OF_LOSS, _OF_SKILL = 1 / 20, 1 / 10


@dataclass(frozen=True)
class Impact:
    """How much personalization helps and harms, on average over all the audited rows.

    Unlike the BoP, these can be bounded however many groups there are. An average can
    hide a small group that is badly harmed, so go by the recommendation.
    Each bound holds with probability ``1 - alpha``.

    Attributes
    ----------
    gain : float
        The overall gain: the average benefit less the average harm.
    gain_interval : tuple of float
        Its lower and upper bound.
    max_harm : float
        An upper bound on the groups' losses, each weighted by its share of the rows.
    max_benefit : float
        The same for their gains: the most that selective personalization could add.
    certified_share, refuted_share : float
        The shares of the rows that are in groups of each status.
    margin : float
        The largest change that does not matter. By default it is a tenth of what the
        better model gains over the best constant prediction, and at most a twentieth
        of the blind model's mean loss. Where the former is unknown, as for a custom
        loss, it is the latter, and no recommendation rests on it.
    finding : {"negligible", "harms_some", "helps_on_average", "undecided"}
        The first of these that holds: `max_benefit` is at most `margin`; some group is
        shown to lose; the overall gain is shown to be positive and `max_harm` is at
        most `margin`; none of them. It is only a label for those bounds: no report
        prints it, and no advice rests on it.

    Examples
    --------
    The models differ on 4 rows of 4,000:

    >>> from sklearn_bop import audit_predictions
    >>> y, blind = [1] * 2000 + [0] * 2000, [0] * 800 + [1] * 1200 + [0] * 2000
    >>> audit = audit_predictions(
    ...     y, blind, [1] * 4 + blind[4:], group_features=["a", "b"] * 2000
    ... )
    >>> audit.verdict, audit.impact.finding, round(audit.impact.max_benefit, 4)
    ('inconclusive', 'negligible', 0.0023)
    """

    gain: float
    gain_interval: tuple[float, float]
    max_harm: float
    max_benefit: float
    certified_share: float
    refuted_share: float
    margin: float
    finding: Finding


def skill(tally: Tally) -> float:
    """Return what the better model gains over the best constant; NaN if unknown."""
    whole = tally.whole
    return tally.constant_loss - whole.blind_loss + max(float(whole.scores[2][0]), 0)


def default_margin(tally: Tally) -> float | None:
    """Return the largest change taken not to matter, if the skill is known."""
    if np.isnan(achieved := skill(tally)):
        return None
    return max(0.0, min(margin_by_loss(tally), _OF_SKILL * achieved))


def margin_by_loss(tally: Tally) -> float:
    """Return the most that the default margin can be."""
    return _OF_LOSS * abs(tally.whole.blind_loss)


def choose_margin(tally: Tally, question: Question) -> float | None:
    """Return the margin that the advice uses: the user's, or else the default."""
    if not (tally.metric.mean_over_rows and tally.shares.any()):
        return None
    return default_margin(tally) if question.margin is None else question.margin


def overall_gain(tally: Tally) -> float:
    """Return the gain on all the rows together, for any metric."""
    if tally.metric.mean_over_rows:
        return float(tally.whole.scores[2][0])
    blind, personalized = tally.overall()
    return (personalized - blind) * (1 if tally.metric.higher_is_better else -1)


def bound_impact(groups: GroupResults) -> Impact | None:
    """Bound the average harm and benefit, if the metric is a mean over rows."""
    tally, method, question = groups.tally, groups.method, groups.question
    if not (tally.metric.mean_over_rows and tally.shares.any()):
        return None
    overall = choose_method(tally.whole, question.sequential, method.widening)
    low = float(overall.bounds(question.alpha, lower=True)[0])
    high = float(overall.bounds(question.alpha, lower=False)[0])
    harm = method.max_harm(question.alpha, 1)
    benefit = method.max_harm(question.alpha, -1)
    if overall.obstacles[0]:
        # These bounds are then the metric's range, and say less than the others.
        low, high = max(low, -harm), min(high, benefit)
    if tally.follow_up is not None:
        widen = partial(tally.follow_up.widen, metric=tally.metric)
        low, high, harm, benefit = (
            -widen(-low),
            widen(high),
            widen(harm),
            widen(benefit),
        )

    margin = choose_margin(tally, question)
    stored_with_it = groups.provenance.margin_by_loss and question.margin is None
    if margin is None or stored_with_it:
        margin = margin_by_loss(tally)
    finding: Finding = "undecided"
    if benefit <= margin:
        finding = "negligible"
    elif groups.losing.any():
        finding = "harms_some"
    elif low > 0 and harm <= margin:
        finding = "helps_on_average"

    def share(status: str) -> float:
        return min(float(groups.share[groups.having(status)].sum()), 1.0)

    return Impact(
        gain=overall_gain(tally),
        gain_interval=(low, high),
        max_harm=harm,
        max_benefit=benefit,
        certified_share=share("certified"),
        refuted_share=share("refuted"),
        margin=margin,
        finding=finding,
    )
