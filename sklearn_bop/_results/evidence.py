"""Weigh what an audit shows for and against the personalized model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._results.groups import GroupResults
from sklearn_bop._results.impact import (
    Impact,
    choose_margin,
    margin_by_loss,
    overall_gain,
)
from sklearn_bop._results.levels import Level, Levels
from sklearn_bop._results.placebo import (
    PlaceboCheck,
    compare_with_placebos,
    placebos_needed,
)
from sklearn_bop._results.shuffles import ShuffleCheck, check_shuffles

# What is known of one group. It has the first of these that holds.
Standing = Literal[
    "losing",  # It is shown to lose.
    "short",  # It is shown to gain less than a positive epsilon.
    "at_risk",  # There is a sign, and no proof, that it gains less than epsilon.
    "doubtful",  # Taken alone, it seems to lose more than the margin.
    "tolerated",  # It is shown to lose, but not by more than a negative epsilon allows.
    "needing",  # It is shown to gain, and seen to gain more than the margin.
    "promising",  # There is a sign, and no proof, that it gains more than the margin.
    "gaining",  # It is shown to gain.
    "unknown",
]

# After these, a gain is known not to be the attributes' doing.
_UNEARNED = ("ignored_attributes", "failed_placebos")
# The p-value up to which a sequential audit waits on a group that seems to lose.
_FAINT_SIGN = 0.25


@dataclass(frozen=True, eq=False)
class Gains:
    """The claims that speak for the personalized model.

    Attributes
    ----------
    gaining, needing : ndarray of bool
        The groups that are shown to gain, and those seen to gain more than the margin.
    needing_levels : tuple
        The levels that are seen to gain more than the margin.
    every_group, better : bool
        Whether every group is shown to gain, and whether people gain overall.
    """

    gaining: Flags
    needing: Flags
    needing_levels: tuple[Level, ...]
    every_group: bool
    better: bool

    @property
    def any_need(self) -> bool:
        """Whether some group or level is seen to gain more than the margin."""
        return bool(self.needing.any() or self.needing_levels)

    @property
    def kinds(self) -> tuple[bool, ...]:
        """Whether there is any claim of each kind."""
        return bool(self.gaining.any()), self.any_need, self.better


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the data show for and against the personalized model.

    If placebos were run, a gain counts here only if it is larger than theirs. Else no
    gain counts unless the model beats its shuffles, if it was at hand.

    Attributes
    ----------
    margin : float or None
        The largest change that does not matter, if the user or the sums give one.
    standing : ndarray of str
        Each group's `Standing`. It looks past the floors and `min_group_size`.
    harmed_levels, doubtful_levels, needing_levels : tuple
        The levels that are seen to gain less than `epsilon`; that seem, each taken
        alone, to lose more than the margin; and that are seen to gain more than it.
    every_group : bool
        Whether every group is shown to gain, or to lose no more than is allowed while
        people gain overall.
    better, worse : bool
        Whether the overall gain is shown to be above zero, or below it.
    untested_gain : bool
        Whether the overall value improves by a metric, such as AUC, that has no test
        of that.
    little_benefit, little_harm : bool
        Whether the average benefit, or the average harm, is within the margin.
    may_not_matter : bool
        Whether the margin is unknown, and the benefit is within what it could be.
    unvouched : bool
        Whether some gain would have been shown, but for the placebos or the shuffles.
    unchecked : bool
        Whether such a gain may matter, and that check was too weak to vouch for any.
        Its silence then says nothing against the attributes.
    unearned : bool
        Whether any gain is known not to be the attributes' doing.
    shuffles : ShuffleCheck or None
        How the model does with shuffled attributes. It is None with placebos, and for
        predictions that come without their model.
    """

    margin: float | None
    standing: NDArray[np.str_]
    harmed_levels: tuple[Level, ...]
    doubtful_levels: tuple[Level, ...]
    needing_levels: tuple[Level, ...]
    every_group: bool
    better: bool
    worse: bool
    untested_gain: bool
    little_benefit: bool
    little_harm: bool
    may_not_matter: bool
    unvouched: bool
    unchecked: bool
    unearned: bool
    shuffles: ShuffleCheck | None

    def having(self, *standings: Standing) -> Flags:
        """Flag the groups that have one of these standings."""
        return np.isin(self.standing, standings)

    @property
    def harmed(self) -> Flags:
        """The groups that are seen to gain less than `epsilon`."""
        return self.having("losing", "short", "at_risk")

    @property
    def needing(self) -> Flags:
        """The groups that are seen to gain more than the margin."""
        return self.having("needing", "promising")

    @property
    def gaining(self) -> Flags:
        """The groups that are shown to gain."""
        return self.having("needing", "gaining")

    @property
    def any_harm(self) -> bool:
        """Whether some group or level is seen to gain less than `epsilon`."""
        return bool(self.harmed.any() or self.harmed_levels)

    @property
    def any_doubt(self) -> bool:
        """Whether some group or level, taken alone, seems to lose much."""
        return bool(self.having("doubtful").any() or self.doubtful_levels)

    @property
    def any_need(self) -> bool:
        """Whether some group or level is seen to gain more than the margin."""
        return bool(self.needing.any() or self.needing_levels)

    @property
    def any_gain(self) -> bool:
        """Whether a gain is shown, for a group, a level or overall."""
        return bool(self.better or self.gaining.any() or self.any_need)


def weigh(
    levels: Levels, impact: Impact | None, placebos: PlaceboCheck | None
) -> Evidence:
    """Sort out what is shown, and what of it can be put down to the attributes."""
    groups = levels.groups
    margin = choose_margin(groups.tally, groups.question)
    unearned = any(caveat.code in _UNEARNED for caveat in groups.provenance.caveats)
    claimed = _claimed_gains(levels, impact, margin)
    shuffles = check_shuffles(groups.tally, groups.alpha)
    failed = shuffles is not None and not shuffles.passed
    gains = _credited(claimed, levels, placebos, unearned or failed)
    little_benefit = _little_benefit(groups, impact, margin, gains.needing)
    harmed_levels = _harmed_levels(levels)
    doubtful_levels = levels.where(lambda each: _doubtful(each, margin, groups.alpha))

    too_few = placebos and placebos.result.n_placebos < placebos_needed(groups.alpha)
    too_weak = bool(too_few) or (shuffles is not None and shuffles.too_weak)
    may_matter = claimed.any_need or (any(claimed.kinds) and not little_benefit)
    within_allowance = groups.epsilon < 0 and groups.passing[_peopled(groups)].all()
    benefit, harm = (impact.max_benefit, impact.max_harm) if impact else (np.inf,) * 2
    return Evidence(
        margin=margin,
        standing=_standing(groups, gains, margin),
        harmed_levels=harmed_levels,
        doubtful_levels=tuple(x for x in doubtful_levels if x not in harmed_levels),
        needing_levels=gains.needing_levels,
        every_group=bool(gains.every_group or (within_allowance and gains.better)),
        better=gains.better,
        worse=impact is not None and impact.gain_interval[1] < 0,
        untested_gain=impact is None and overall_gain(groups.tally) > 0,
        little_benefit=little_benefit,
        little_harm=margin is not None and harm <= margin,
        may_not_matter=bool(
            impact and margin is None and benefit <= margin_by_loss(groups.tally)
        ),
        unvouched=claimed.kinds != gains.kinds,
        unchecked=bool(too_weak and may_matter and not unearned),
        unearned=unearned,
        shuffles=shuffles,
    )


# The gains.


def _peopled(groups: GroupResults) -> Flags:
    """Flag the groups to protect. An excluded one without rows has nobody in it."""
    return np.asarray(groups.included | (groups.compared & (groups.n > 0)))


def _claimed_gains(
    levels: Levels, impact: Impact | None, margin: float | None
) -> Gains:
    """Collect what the tests show, whether or not the attributes are the cause."""
    groups = levels.groups
    gaining = groups.asking(epsilon=max(groups.epsilon, 0.0)).passing
    every_group = bool(gaining[_peopled(groups)].all())
    if impact is None:
        return Gains(gaining, np.zeros_like(gaining), (), every_group, better=False)
    # A gain beyond the largest default margin matters, whatever the margin is.
    least = margin_by_loss(groups.tally) if margin is None else margin
    least = max(least, groups.epsilon)
    return Gains(
        gaining=gaining,
        needing=groups.seen(least, above=True),
        needing_levels=levels.where(lambda each: each.seen(least, above=True)),
        every_group=every_group,
        better=impact.gain_interval[0] > 0,
    )


def _credited(
    claimed: Gains, levels: Levels, placebos: PlaceboCheck | None, by_luck: bool
) -> Gains:
    """Keep the gains that can be put down to the attributes."""
    if by_luck:
        nobody = np.zeros_like(claimed.gaining)
        return Gains(nobody, nobody, (), every_group=False, better=False)
    if placebos is None:
        return claimed
    alpha, beyond = levels.groups.alpha, placebos.beyond_at_any_size
    every_group = claimed.every_group and placebos.result.pvalue <= alpha
    vouched = levels.where(lambda each: _beyond_placebos(levels, each))
    return Gains(
        gaining=claimed.gaining if every_group else claimed.gaining & beyond,
        needing=claimed.needing & beyond,
        needing_levels=tuple(x for x in claimed.needing_levels if x in vouched),
        every_group=every_group,
        better=claimed.better and placebos.overall_pvalue <= alpha,
    )


def _beyond_placebos(levels: Levels, each: GroupResults) -> Flags:
    """Flag the levels of an attribute that change more than any does under placebos."""
    groups = levels.groups
    assert groups.tally.placebo_gains is not None
    theirs = levels.average(groups.tally.placebo_gains, each)
    return compare_with_placebos(
        each.gain, theirs, each.n, each.compared, groups.alpha
    )[1]


def _little_benefit(
    groups: GroupResults, impact: Impact | None, margin: float | None, needing: Flags
) -> bool:
    """Tell whether the average benefit is too small to matter."""
    if impact is None or margin is None or impact.max_benefit > margin:
        return False
    if not groups.question.sequential:
        return True
    # An average settles before a small group does, and whoever stopped at that look
    # would never learn of it. So wait while any group seems to need the attributes.
    pvalues = _at_one_look(groups, max(margin, groups.epsilon), above=True)
    return not (groups.compared & (pvalues <= groups.alpha) & ~needing).any()


# The harms.


def _at_one_look(groups: GroupResults, value: float, above: bool) -> Floats:
    """Test each group alone, as if this were the only look at it."""
    return groups.asking(sequential=False).method.signs(value, above)


def _doubtful(groups: GroupResults, margin: float | None, alpha: float) -> Flags:
    """Flag the groups that seem to lose more than the margin, each taken alone.

    The test does not allow for their number. A false alarm only makes the advice more
    cautious, while a miss would ship a harm. A sequential audit heeds a fainter sign,
    since whoever ships at an early look never sees the next, and waiting costs little.
    """
    if margin is None:
        return np.zeros(len(groups.n), dtype=bool)
    limit = min(groups.epsilon, 0) - margin
    suspects = groups.compared & (groups.gain < limit)
    if not suspects.any():
        return suspects
    if groups.question.sequential:
        alpha = max(alpha, _FAINT_SIGN)
    return np.asarray(suspects & (_at_one_look(groups, limit, above=False) <= alpha))


def _harmed(groups: GroupResults, limit: float) -> Flags:
    """Flag the groups, however small, that are seen to gain less than `limit`."""
    seen = groups.seen(limit, above=False)
    return seen | groups.having("refuted") if limit == groups.epsilon else seen


def _harmed_levels(levels: Levels) -> tuple[Level, ...]:
    limit = levels.groups.epsilon
    if levels.groups.fallback.any():
        # Groups that are served the blind model pull their level's gain towards 0.
        limit = min(limit, 0.0)
    return levels.where(lambda each: _harmed(each, limit))


def _standing(
    groups: GroupResults, gains: Gains, margin: float | None
) -> NDArray[np.str_]:
    harmed = _harmed(groups, groups.epsilon)
    conditions: dict[Standing, Flags] = {
        "losing": harmed & groups.losing,
        "short": harmed & groups.failing,
        "at_risk": harmed,
        "doubtful": _doubtful(groups, margin, groups.alpha),
        "tolerated": groups.losing,
        "needing": gains.needing & gains.gaining,
        "promising": gains.needing,
        "gaining": gains.gaining,
    }
    return np.select(list(conditions.values()), list(conditions), "unknown")
