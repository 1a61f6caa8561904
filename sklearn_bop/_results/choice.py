"""Choose the model to ship. Reports, tables and gates only read this choice."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._data.decisions import UNFILLED
from sklearn_bop._results.blind_spots import BlindSpot, find_blind_spot
from sklearn_bop._results.error_rates import ErrorRates
from sklearn_bop._results.evidence import Evidence, weigh
from sklearn_bop._results.groups import TWINS, GroupResults
from sklearn_bop._results.impact import (
    Impact,
)
from sklearn_bop._results.levels import Levels
from sklearn_bop._results.placebo import (
    PlaceboCheck,
)
from sklearn_bop._tally.tally import Tally

Action = Literal["blind", "personalized", "either", "selective", "undecided"]
# Which rule gave the action.
Ground = Literal[
    "void",
    "regrouped",
    "ties",
    "blind_spot",
    "little_benefit",
    "harm",
    "every_group",
    "on_average",
    "some_groups",
    "rare_class",
    "no_margin",
    "unsettled",
]
# On these grounds, an audit's results are no basis for a decision.
UNFIT: tuple[Ground, ...] = "void", "blind_spot", "regrouped", "rare_class"


@dataclass(frozen=True, eq=False)
class Choice(Evidence):
    """The evidence, the action that it leads to, and the rule that gave the action."""

    action: Action
    ground: Ground
    blind_spot: BlindSpot | None


def choose(
    levels: Levels,
    impact: Impact | None,
    errors: ErrorRates,
    placebos: PlaceboCheck | None,
) -> Choice:
    """Choose what to do about an audit."""
    groups, blind_spot = levels.groups, find_blind_spot(errors)
    evidence = weigh(levels, impact, placebos)
    action, ground = _first_rule(evidence, groups.compared)
    objection = _unfit(groups, blind_spot) or _unsafe(action, evidence, errors)
    if objection:
        action, ground = "undecided", objection
    return Choice(**vars(evidence), action=action, ground=ground, blind_spot=blind_spot)


def _first_rule(seen: Evidence, compared: Flags) -> tuple[Action, Ground]:
    """Apply the first rule that holds. The manual has them as a table."""
    all_seem_to_gain = bool((seen.gaining | seen.needing)[compared].all())
    harmless = seen.little_harm or seen.every_group or all_seem_to_gain
    harmless = harmless and not (seen.any_harm or seen.any_doubt)
    if seen.little_benefit and not seen.any_need:
        return "either" if seen.better and harmless else "blind", "little_benefit"
    if seen.any_harm or seen.worse:
        if seen.any_gain and not seen.harmed[compared].all():
            return "selective", "harm"
        return "undecided" if seen.untested_gain else "blind", "harm"
    if seen.every_group:
        return "personalized", "every_group"
    if (seen.better or seen.any_need) and harmless:
        return "personalized", "on_average"
    if seen.gaining.any() or seen.any_need:
        return "selective", "some_groups"
    return "undecided", "unsettled"


def _unfit(groups: GroupResults, blind_spot: BlindSpot | None) -> Ground | None:
    """Find what keeps this audit from giving any advice, whatever it shows."""
    if groups.provenance.blockers:
        return "void"
    if groups.regrouped:
        # A coarse group can hide both a harm and a need.
        return "regrouped"
    if np.ptp(unfilled(groups.tally)) > UNFILLED:
        return "ties"
    return "blind_spot" if blind_spot else None


def _unsafe(action: Action, seen: Evidence, errors: ErrorRates) -> Ground | None:
    """Find what keeps this audit from advising the action that its rule gives."""
    if action == "blind" and seen.unchecked:
        return "unsettled"
    if action == "selective" and seen.may_not_matter and not seen.any_need:
        return "no_margin"
    twin = "personalized" if action == "selective" else action
    if twin in TWINS and errors.drops_a_rare_class(twin):
        return "rare_class"
    return None


def unfilled(tally: Tally) -> Floats:
    """For each twin, give the share of a capacity that ties leave empty, if notable."""
    if tally.cut_offs is None or tally.by_class is None:
        return np.zeros(2)
    return tally.rule.unfilled(tally.yes_shares, tally.cut_offs, tally.by_class.n.sum())
