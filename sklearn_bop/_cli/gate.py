"""Decide whether an audit meets --require.

A requirement asks for an action or a verdict. The audit has both already, so the gate
only compares. A blocker fails every requirement.
"""

import numpy as np

from sklearn_bop import Audit, AuditCurve, Review
from sklearn_bop._cli import console
from sklearn_bop._cli.flags import MODELS
from sklearn_bop._report import curve as curve_report
from sklearn_bop._report.phrases import as_percent, warnings_of
from sklearn_bop._results.curve import CurveResults
from sklearn_bop._results.results import Results


def meets(audit: Review | Audit | AuditCurve, requirement: str) -> bool:
    """Apply a requirement, print every warning, and end with the reason."""
    if isinstance(audit, Review):
        same = audit.recommendation.action == audit.audit.recommendation.action
        audit = audit.audit if same or audit.curve is None else audit.curve
    if isinstance(audit, Audit):
        met, reason = _judge(audit._results, requirement)
        raised = warnings_of(audit._results)
    else:
        met, reason = _judge_curve(audit._results, requirement)
        caveats = curve_report.caveats(audit._results)
        raised = [caveat for caveat in caveats if caveat.severity != "note"]
    # The library has warned of an excluded group's harm, and the reason names it.
    raised = [caveat for caveat in raised if caveat.code != "hidden_harm"]
    for caveat in raised:
        console.warn(f"{caveat.text} {caveat.remedy}".strip())
    if briefs := [caveat.brief for caveat in raised if caveat.brief not in reason]:
        reason += f". {'But' if met else 'Also,'} {_joined(briefs)}"
    console.note(f"--require {requirement} is {'met' if met else 'not met'}: {reason}.")
    return met


def _judge_curve(curve: CurveResults, requirement: str) -> tuple[bool, str]:
    """Ask for the requirement at every value, which needs no correction of alpha."""
    outcomes = [_judge(point, requirement) for point in curve.points]
    failing = np.array([not met for met, _ in outcomes])
    if not failing.any():
        return True, _stated(curve.first, f"it holds at every {curve.axis}")
    first = failing.argmax()
    return False, (
        f"it fails at {curve_report.ranges(curve, failing)}. At "
        f"{as_percent(curve.values[first])}, {outcomes[first][1]}"
    )


def _judge(results: Results, requirement: str) -> tuple[bool, str]:
    raised = warnings_of(results)
    if blockers := [caveat.brief for caveat in raised if caveat.severity == "blocker"]:
        return False, f"the audit is void: {_joined(blockers)}"
    if requirement in MODELS:
        return _by_recommendation(results, requirement)
    return _by_verdict(results, requirement)


def _joined(briefs: list[str]) -> str:
    return "; ".join(dict.fromkeys(brief.rstrip(".") for brief in briefs))


def _stated(results: Results, result: str) -> str:
    return f"{result} (approximate)" if results.groups.approximate else result


def _by_recommendation(results: Results, model: str) -> tuple[bool, str]:
    action, seen = results.choice.action, results.choice
    reason = _stated(results, f"the recommendation is {action!r}")
    if seen.needing.any() and model == "blind":
        reason += (
            f". The attributes matter for {results.groups.name_groups(seen.needing)}"
        )
    if seen.harmed.any():
        fate = "falls short of --epsilon for" if results.epsilon > 0 else "harms"
        reason += (
            f". The personalized model {fate} {results.groups.name_groups(seen.harmed)}"
        )
    return action in (model, "either"), reason


def _by_verdict(results: Results, requirement: str) -> tuple[bool, str]:
    groups = results.groups
    verdict = groups.verdict
    reason = _stated(results, f"the verdict is {verdict}")
    if verdict == "refuted":
        reason += f", by {groups.name_groups(groups.having('refuted'))}"
    met = verdict == "certified" if requirement == "certified" else verdict != "refuted"
    if groups.harmed_excluded.any():
        reason += (
            f", {'but' if met else 'and'} --min-group-size excludes "
            f"{groups.name_groups(groups.harmed_excluded)}, which would be refuted"
        )
        met = False
    elif met and verdict == "inconclusive":
        reason += ", so harm is neither shown nor ruled out"
    return met, reason
