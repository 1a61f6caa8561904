"""Choose the model to ship. Reports, tables and gates only read this choice."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from sklearn_bop._arrays import Flags
from sklearn_bop._data.decisions import UNFILLED
from sklearn_bop._results.impact import default_margin
from sklearn_bop._results.placebo import placebos_needed

if TYPE_CHECKING:
    from sklearn_bop._results.results import Results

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

# A study that needs over so many times its rows is unlikely to get them.
OUT_OF_REACH = 10
# Where the data suggest no gain, a plan is for this many points at most.
_PLANNED_GAIN = 0.05
# After these, a gain is known not to be the attributes' doing.
_UNEARNED = ("ignored_attributes", "failed_placebos")


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the data show for and against the personalized model.

    A gain that placebos were run on, and did not vouch for, counts as not shown.

    Attributes
    ----------
    margin : float or None
        The largest change that does not matter, if the user or the sums give one.
    gaining : ndarray of bool
        The groups that are certified to gain.
    needing, harmed : ndarray of bool
        The groups that are seen to gain more than the margin, or less than `epsilon`.
        These look past the floors and `min_group_size`.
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
    gaining: Flags
    needing: Flags
    harmed: Flags
    every_group: bool
    better: bool
    worse: bool
    untested_gain: bool
    little_benefit: bool
    little_harm: bool
    unvouched: bool
    unchecked: bool
    unearned: bool

    @property
    def any_gain(self) -> bool:
        """Whether a gain is shown, for a group or overall."""
        return bool(self.better or self.gaining.any() or self.needing.any())


@dataclass(frozen=True, eq=False)
class Choice:
    """An action, the rule that gave it, and the evidence that the rule read."""

    action: Action
    ground: Ground
    evidence: Evidence


def choose(results: "Results") -> Choice:
    """Choose what to do about an audit."""
    evidence = _weigh(results)
    if results.blockers:
        return Choice("undecided", "void", evidence)
    if results.regrouped:
        # A coarse group can hide both a harm and a need.
        return Choice("undecided", "regrouped", evidence)
    if np.ptp(results.unfilled) > UNFILLED:
        return Choice("undecided", "ties", evidence)
    action, ground = _first_rule(evidence, results.compared)
    if action == "blind" and evidence.unchecked:
        return Choice("undecided", "unsettled", evidence)
    if results.drops_a_rare_class(action):
        return Choice("undecided", "rare_class", evidence)
    return Choice(action, ground, evidence)


def _first_rule(seen: Evidence, compared: Flags) -> tuple[Action, Ground]:
    """Apply the first rule that holds. `docs/findings.md` has them as a table."""
    harmless = not seen.harmed.any() and (seen.little_harm or seen.every_group)
    if seen.little_benefit and not seen.needing.any():
        return "either" if seen.better and harmless else "blind", "little_benefit"
    if seen.harmed.any() or seen.worse:
        worth_it = seen.any_gain and not seen.harmed[compared].all()
        otherwise: Action = "undecided" if seen.untested_gain else "blind"
        return "selective" if worth_it else otherwise, "harm"
    if seen.every_group:
        return "personalized", "every_group"
    if (seen.better or seen.needing.any()) and harmless:
        return "personalized", "on_average"
    if seen.gaining.any() or seen.needing.any():
        return "selective", "some_groups"
    return "undecided", "unsettled"


def _weigh(results: "Results") -> Evidence:
    impact, margin = results.impact, results.question.margin
    nobody = np.zeros(len(results.n), dtype=bool)
    gaining = results.gaining
    if results.epsilon < 0:
        gaining = results.asking(epsilon=0.0).gaining
    harmed = results.seen(results.epsilon, above=False) | results.having("refuted")
    needing, better, worse = nobody, False, False
    if impact:
        if margin is None:
            margin = default_margin(results.tally)
        # Without the skill, the finding's margin is wider than any that it would give.
        least = impact.margin if margin is None else margin
        needing = results.seen(max(least, results.epsilon), above=True)
        better, worse = impact.gain_interval[0] > 0, impact.gain_interval[1] < 0
    # An excluded group without rows has nobody in it to protect.
    peopled = results.included | (results.compared & (results.n > 0))
    all_gain, all_pass = gaining[peopled].all(), results.passing[peopled].all()

    claims = gaining.any(), needing.any(), better
    unearned = any(caveat.code in _UNEARNED for caveat in results.provenance.caveats)
    if unearned:
        gaining, needing, better, all_gain = nobody, nobody, False, np.False_
    elif placebo := results.placebo:
        beyond = results.asking(min_group_size=0).beyond_placebo
        assert beyond is not None
        all_gain &= placebo.pvalue <= results.alpha
        gaining = gaining if all_gain else gaining & beyond
        needing = needing & beyond
        better &= results.overall_placebo_pvalue <= results.alpha
    little_benefit = little_harm = False
    if impact and margin is not None:
        little_benefit = impact.max_benefit <= margin
        little_harm = impact.max_harm <= margin
        if results.question.sequential:
            # An average settles before a small group does, and whoever stopped at that
            # look would never learn of it. So wait while any group seems to differ.
            once = results.asking(sequential=False)

            def seems(value: float, above: bool) -> Flags:
                return results.compared & (
                    once.method.signs(value, above) <= results.alpha
                )

            least = max(margin, results.epsilon)
            little_benefit &= not (seems(least, above=True) & ~needing).any()
            little_harm &= not seems(
                min(results.epsilon, 0) - margin, above=False
            ).any()
    too_few = results.placebo and results.placebo.n_placebos < placebos_needed(
        results.alpha
    )
    may_matter = claims[1] or (any(claims) and not little_benefit)
    return Evidence(
        margin=margin,
        gaining=gaining,
        needing=needing,
        harmed=harmed,
        every_group=bool(all_gain or (results.epsilon < 0 and all_pass and better)),
        better=better,
        worse=worse,
        untested_gain=impact is None and results.overall_gain > 0,
        little_benefit=little_benefit,
        little_harm=little_harm,
        unchecked=bool(too_few and may_matter and not unearned),
        unvouched=claims != (gaining.any(), needing.any(), better),
        unearned=unearned,
    )


def growth_to_settle(results: "Results") -> float:
    """Guess how many times as many rows would settle an open choice.

    It takes the overall gain to be as estimated, and no group to be harmed. Bounds
    then close in on the estimate with the square root of the number of rows.
    """
    impact, margin = results.impact, results.choice.evidence.margin
    if impact is None or not margin:
        return math.inf
    gain, ratios = max(impact.gain, 0), [math.inf]
    if gain < margin:
        ratios.append((impact.max_benefit - gain) / (margin - gain))
    if gain > 0:
        doubt = gain - impact.gain_interval[0]
        ratios.append(max(doubt / gain, impact.max_harm / margin))
    return min(ratios) ** 2


def plausible_gain(results: "Results") -> float | None:
    """Pick a round gain above `epsilon` that every group may yet have, for a plan."""
    impact = results.impact
    if impact is None or not results.judged[results.included].any():
        return None
    ceiling = min(results.bop_interval[1], impact.gain_interval[1])
    room, step = ceiling - results.epsilon, impact.gain - results.epsilon
    if results.verdict != "inconclusive" or not 0 < room < math.inf:
        return None
    if not 0 < step < room:
        step = min(room / 2, _PLANNED_GAIN) if results.metric.in_points else room / 2
    digit = 10.0 ** math.floor(math.log10(step))
    return float(f"{results.epsilon + max(step // digit, 1) * digit:.12g}")
