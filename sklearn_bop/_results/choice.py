"""Choose the model to ship. Reports, tables and gates only read this choice."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._data.decisions import UNFILLED
from sklearn_bop._results.error_rates import ErrorRates
from sklearn_bop._results.groups import GroupResults
from sklearn_bop._results.impact import (
    Impact,
    choose_margin,
    margin_by_loss,
    overall_gain,
)
from sklearn_bop._results.placebo import Placebos, placebos_needed
from sklearn_bop._tally.tally import Tally

Action = Literal["blind", "personalized", "either", "selective", "undecided"]
# Which rule gave the action.
Ground = Literal[
    "void",
    "regrouped",
    "ties",
    "little_benefit",
    "harm",
    "every_group",
    "on_average",
    "some_groups",
    "rare_class",
    "unsettled",
]
# What is known of one group. It has the first of these that holds.
Standing = Literal[
    "tolerated",  # It is shown to lose, but not by more than a negative epsilon allows.
    "losing",  # It is shown to lose.
    "short",  # It is shown to gain less than a positive epsilon.
    "at_risk",  # There is a sign, and no proof, that it gains less than epsilon.
    "needing",  # It is shown to gain, and seen to gain more than the margin.
    "promising",  # There is a sign, and no proof, that it gains more than the margin.
    "gaining",  # It is shown to gain.
    "unknown",
]

# After these, a gain is known not to be the attributes' doing.
_UNEARNED = ("ignored_attributes", "failed_placebos")


@dataclass(frozen=True, eq=False)
class Gains:
    """The claims that speak for the personalized model.

    Attributes
    ----------
    gaining, needing : ndarray of bool
        The groups that are shown to gain, and those seen to gain more than the margin.
    every_group, better : bool
        Whether every group is shown to gain, and whether people gain overall.
    """

    gaining: Flags
    needing: Flags
    every_group: bool
    better: bool

    @property
    def kinds(self) -> tuple[bool, ...]:
        """Whether there is any claim of each kind."""
        return bool(self.gaining.any()), bool(self.needing.any()), self.better


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the data show for and against the personalized model.

    If placebos were run, a gain counts here only if it is larger than theirs.

    Attributes
    ----------
    margin : float or None
        The largest change that does not matter, if the user or the sums give one.
    standing : ndarray of str
        Each group's `Standing`. It looks past the floors and `min_group_size`.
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
    unvouched : bool
        Whether some gain would have been shown, but for the placebos.
    unchecked : bool
        Whether such a gain may matter, and the placebos were too few to vouch for any.
        Their silence then says nothing against the attributes.
    unearned : bool
        Whether any gain is known not to be the attributes' doing.
    """

    margin: float | None
    standing: NDArray[np.str_]
    every_group: bool
    better: bool
    worse: bool
    untested_gain: bool
    little_benefit: bool
    little_harm: bool
    unvouched: bool
    unchecked: bool
    unearned: bool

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
    def any_gain(self) -> bool:
        """Whether a gain is shown, for a group or overall."""
        return bool(self.better or self.gaining.any() or self.needing.any())

    @property
    def shows_a_change(self) -> bool:
        """Whether a gain or a loss is shown, which readers put down to attributes."""
        if self.gaining.any() or self.having("losing", "tolerated").any():
            return True
        return (self.better or self.worse) and not self.little_benefit


@dataclass(frozen=True, eq=False)
class Choice(Evidence):
    """The evidence, the action that it leads to, and the rule that gave the action."""

    action: Action
    ground: Ground


def choose(
    groups: GroupResults,
    impact: Impact | None,
    errors: ErrorRates,
    placebos: Placebos | None,
) -> Choice:
    """Choose what to do about an audit."""
    evidence = _weigh(groups, impact, placebos)
    action, ground = _first_rule(evidence, groups.compared)
    if objection := _objection(action, evidence, groups, errors):
        action, ground = "undecided", objection
    return Choice(**vars(evidence), action=action, ground=ground)


def _first_rule(seen: Evidence, compared: Flags) -> tuple[Action, Ground]:
    """Apply the first rule that holds. The manual has them as a table."""
    harmless = not seen.harmed.any() and (seen.little_harm or seen.every_group)
    if seen.little_benefit and not seen.needing.any():
        return "either" if seen.better and harmless else "blind", "little_benefit"
    if seen.harmed.any() or seen.worse:
        if seen.any_gain and not seen.harmed[compared].all():
            return "selective", "harm"
        return "undecided" if seen.untested_gain else "blind", "harm"
    if seen.every_group:
        return "personalized", "every_group"
    if (seen.better or seen.needing.any()) and harmless:
        return "personalized", "on_average"
    if seen.gaining.any() or seen.needing.any():
        return "selective", "some_groups"
    return "undecided", "unsettled"


def _objection(
    action: Action, seen: Evidence, groups: GroupResults, errors: ErrorRates
) -> Ground | None:
    """Find what keeps the audit from advising the action that its rule gives."""
    if groups.provenance.blockers:
        return "void"
    if groups.regrouped:
        # A coarse group can hide both a harm and a need.
        return "regrouped"
    if np.ptp(unfilled(groups.tally)) > UNFILLED:
        return "ties"
    if action == "blind" and seen.unchecked:
        return "unsettled"
    if errors.drops_a_rare_class(action):
        return "rare_class"
    return None


def unfilled(tally: Tally) -> Floats:
    """For each twin, give the share of a capacity that ties leave empty, if notable."""
    if tally.cut_offs is None or tally.by_class is None:
        return np.zeros(2)
    return tally.rule.unfilled(tally.yes_shares, tally.cut_offs, tally.by_class.n.sum())


def _weigh(
    groups: GroupResults, impact: Impact | None, placebos: Placebos | None
) -> Evidence:
    margin = choose_margin(groups.tally, groups.question)
    unearned = any(caveat.code in _UNEARNED for caveat in groups.provenance.caveats)
    claimed = _claimed_gains(groups, impact, margin)
    gains = _credited(claimed, placebos, unearned, groups.alpha)
    little_benefit, little_harm = _within_margin(groups, impact, margin, gains.needing)

    too_few = placebos and placebos.result.n_placebos < placebos_needed(groups.alpha)
    may_matter = claimed.needing.any() or (any(claimed.kinds) and not little_benefit)
    within_allowance = groups.epsilon < 0 and groups.passing[_peopled(groups)].all()
    return Evidence(
        margin=margin,
        standing=_standing(groups, gains),
        every_group=bool(gains.every_group or (within_allowance and gains.better)),
        better=gains.better,
        worse=impact is not None and impact.gain_interval[1] < 0,
        untested_gain=impact is None and overall_gain(groups.tally) > 0,
        little_benefit=little_benefit,
        little_harm=little_harm,
        unvouched=claimed.kinds != gains.kinds,
        unchecked=bool(too_few and may_matter and not unearned),
        unearned=unearned,
    )


def _peopled(groups: GroupResults) -> Flags:
    """Flag the groups to protect. An excluded one without rows has nobody in it."""
    return np.asarray(groups.included | (groups.compared & (groups.n > 0)))


def _claimed_gains(
    groups: GroupResults, impact: Impact | None, margin: float | None
) -> Gains:
    """Collect what the tests show, whether or not the attributes are the cause."""
    gaining = groups.asking(epsilon=max(groups.epsilon, 0.0)).passing
    every_group = bool(gaining[_peopled(groups)].all())
    if impact is None:
        return Gains(gaining, np.zeros_like(gaining), every_group, better=False)
    # A gain beyond the largest default margin matters, whatever the margin is.
    least = margin_by_loss(groups.tally) if margin is None else margin
    needing = groups.seen(max(least, groups.epsilon), above=True)
    return Gains(gaining, needing, every_group, impact.gain_interval[0] > 0)


def _credited(
    claimed: Gains, placebos: Placebos | None, unearned: bool, alpha: float
) -> Gains:
    """Keep the gains that can be put down to the attributes."""
    if unearned:
        nobody = np.zeros_like(claimed.gaining)
        return Gains(nobody, nobody, every_group=False, better=False)
    if placebos is None:
        return claimed
    beyond = placebos.beyond_at_any_size
    every_group = claimed.every_group and placebos.result.pvalue <= alpha
    return Gains(
        gaining=claimed.gaining if every_group else claimed.gaining & beyond,
        needing=claimed.needing & beyond,
        every_group=every_group,
        better=claimed.better and placebos.overall_pvalue <= alpha,
    )


def _within_margin(
    groups: GroupResults, impact: Impact | None, margin: float | None, needing: Flags
) -> tuple[bool, bool]:
    """Tell whether the benefit, and whether the harm, is too small to matter."""
    if impact is None or margin is None:
        return False, False
    little_benefit = impact.max_benefit <= margin
    little_harm = impact.max_harm <= margin
    if groups.question.sequential:
        # An average settles before a small group does, and whoever stopped at that
        # look would never learn of it. So wait while any group seems to differ.
        to_gain = _seem(groups, max(margin, groups.epsilon), above=True)
        to_lose = _seem(groups, min(groups.epsilon, 0) - margin, above=False)
        little_benefit &= not (to_gain & ~needing).any()
        little_harm &= not to_lose.any()
    return little_benefit, little_harm


def _seem(groups: GroupResults, value: float, above: bool) -> Flags:
    """Flag the groups that seem to gain more or less, each alone and at one look."""
    pvalues = groups.asking(sequential=False).method.signs(value, above)
    return np.asarray(groups.compared & (pvalues <= groups.alpha))


def _standing(groups: GroupResults, gains: Gains) -> NDArray[np.str_]:
    harmed = groups.seen(groups.epsilon, above=False) | groups.having("refuted")
    conditions: dict[Standing, Flags] = {
        "tolerated": groups.losing & ~harmed,
        "losing": groups.losing,
        "short": harmed & groups.failing,
        "at_risk": harmed,
        "needing": gains.needing & gains.gaining,
        "promising": gains.needing,
        "gaining": gains.gaining,
    }
    return np.select(list(conditions.values()), list(conditions), "unknown")
