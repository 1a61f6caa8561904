"""Decide whether an audit meets --require."""

from collections.abc import Iterator
from dataclasses import replace

from sklearn_bop import Audit
from sklearn_bop._audit import alerts
from sklearn_bop._audit.findings import Findings
from sklearn_bop._cli import console
from sklearn_bop._cli.flags import FINDINGS
from sklearn_bop._report.summary import Alert


def meets(audit: Audit, requirement: str) -> bool:
    """Apply a requirement, print every alert, and end with why it passed or failed."""
    findings = audit._findings
    raised = list(alerts.list_alerts(findings, audit._provenance))
    if requirement in FINDINGS:
        met, reason = _by_finding(audit, FINDINGS[requirement], raised)
    else:
        met, reason = _by_verdict(audit, requirement)
    # The library has warned of an excluded group's harm, and the reason names it.
    raised = [alert for alert in raised if alert.text != alerts.hidden_harm(findings)]
    for alert in raised:
        console.warn(f"{alert.text} {alert.remedy}".strip())
    if briefs := [alert.brief for alert in raised if alert.brief not in reason]:
        reason += f". {'But' if met else 'Also,'} {'; '.join(briefs)}"
    console.note(f"--require {requirement} is {'met' if met else 'not met'}: {reason}.")
    return met


def _stated(audit: Audit, result: str) -> str:
    return f"{result} (approximate)" if audit.approximate else result


def _by_verdict(audit: Audit, requirement: str) -> tuple[bool, str]:
    findings, verdict = audit._findings, audit.verdict
    reason = _stated(audit, f"the verdict is {verdict}")
    if verdict == "refuted":
        reason += f", by {findings.name_groups(findings.status == 'refuted')}"
    met = verdict == "certified" if requirement == "certified" else verdict != "refuted"
    if audit.harmed_excluded_groups:
        reason += (
            f", {'but' if met else 'and'} --min-group-size excludes "
            f"{findings.name_groups(findings.harmed_excluded)}, which would be refuted"
        )
        met = False
    elif met and verdict == "inconclusive":
        reason += ", so harm is neither shown nor ruled out"
    return met, reason


def _by_finding(audit: Audit, wanted: str, raised: list[Alert]) -> tuple[bool, str]:
    findings, impact = audit._findings, audit.impact
    if impact is None:
        return False, "there is no finding, since no row counts for this metric"
    reason = _stated(audit, f"the finding is {impact.finding.replace('_', ' ')}")
    reason += (
        f", with an overall gain of {impact.gain_interval[0]:.3g} to "
        f"{impact.gain_interval[1]:.3g}, a benefit of at most {impact.max_benefit:.3g} "
        f"and harm of at most {impact.max_harm:.3g}, against a margin of "
        f"{impact.margin:.3g}"
    )
    objections = []
    if impact.finding == wanted:
        objections = [alert.brief for alert in alerts.blind_spots(findings)]
        if wanted == "negligible":
            objections += _against_dropping(findings, impact.margin)
        else:
            objections += _against_personalizing(findings, raised)
    if objections:
        reason += f". But {'; '.join(dict.fromkeys(objections))}"
    if findings.harmed.any():
        harmed = findings.name_groups(findings.harmed)
        reason += f". The personalized model is shown to harm {harmed}"
    if audit.verdict == "refuted":
        reason += ". The verdict is refuted"
    return impact.finding == wanted and not objections, reason


def _against_dropping(findings: Findings, margin: float) -> Iterator[str]:
    """Name the groups that the blind model is shown to serve worse."""
    question = replace(findings.question, epsilon=margin, min_group_size=0)
    gaining = Findings(findings.tally, question).status == "certified"
    if gaining.any():
        yield f"more than the margin is gained by {findings.name_groups(gaining)}"
    metric = findings.tally.metric
    if not metric.right_or_wrong or not findings.by_class:
        return
    rows = findings.tally.strata.weight.sum(axis=0)
    for errors, own, other in zip(findings.by_class, rows, rows[::-1], strict=True):
        falls = errors.status == "certified"
        if errors.tally.metric != metric and 2 * own < other and falls.any():
            yield (
                "the blind model is shown to miss more cases of the rare class for "
                f"{findings.name_groups(falls)}"
            )


def _against_personalizing(findings: Findings, raised: list[Alert]) -> Iterator[str]:
    """Say why a gain on average may not be one, or not be the attributes' doing."""
    # Net benefit has weighed the missed cases already, at the user's own threshold.
    if findings.tally.metric.right_or_wrong:
        for losing in alerts.rare_losses(findings).values():
            yield (
                "more cases of the rare class are missed for "
                f"{findings.name_groups(losing)}"
            )
    yield from (alert.brief for alert in raised if alert.voids)
