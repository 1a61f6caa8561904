"""An audit's main results as plain numbers, for tools that track experiments."""

import math
from typing import get_args

from sklearn_bop._results.choice import Action
from sklearn_bop._results.groups import Verdict
from sklearn_bop._results.results import Results


def flat_metrics(results: Results) -> dict[str, float]:
    """Map names that any tracker accepts to finite floats."""
    groups, choice, impact = results.groups, results.choice, results.impact
    found: dict[str, float] = {"gain": results.overall_gain}
    found["low"], found["high"] = groups.bop_interval
    found["blind"], found["personalized"] = results.tally.overall()
    if impact:
        found["gain_low"], found["gain_high"] = impact.gain_interval
        found["max_harm"], found["max_benefit"] = impact.max_harm, impact.max_benefit
    if choice.margin is not None:
        found["margin"] = choice.margin
    found |= {
        "n_rows": results.tally.n_rows.sum(),
        "n_groups": len(groups.n),
        "n_harmed_groups": choice.harmed.sum(),
        "n_harmed_levels": len(choice.harmed_levels),
        "n_blockers": len(results.provenance.blockers),
        "harmed_share": groups.share[choice.harmed].sum(),
        "gaining_share": groups.share[choice.gaining].sum(),
    }
    for action in get_args(Action):
        found[f"action_{action}"] = choice.action == action
    for verdict in get_args(Verdict):
        # A void audit has no verdict, and no tracker's gate may pass on one.
        given = groups.verdict == verdict and not results.provenance.blockers
        found[f"verdict_{verdict}"] = given
    named = {"bop": groups.bop} | {f"bop_{name}": x for name, x in found.items()}
    return {name: float(x) for name, x in named.items() if math.isfinite(x)}
