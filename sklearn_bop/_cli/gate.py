"""Decide whether an audit meets --require."""

from collections.abc import Iterator
from dataclasses import replace

from sklearn_bop import Audit
from sklearn_bop._audit import alerts
from sklearn_bop._audit.findings import Findings
from sklearn_bop._audit.provenance import IGNORING
from sklearn_bop._cli import console
from sklearn_bop._cli.flags import FINDINGS
from sklearn_bop._report import verdict as wording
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
    reason = _stated(audit, f"the finding is {impact.finding!r}")
    for fact in wording.finding(audit._summary):
        console.note(fact.text)
    objections = []
    if impact.finding == wanted == "negligible":
        objections = [alert.brief for alert in alerts.blind_spots(findings)]
        objections += _against_dropping(findings, impact.margin)
        objections += [b for b in audit._provenance.warnings.values() if b != IGNORING]
    elif impact.finding == wanted:
        # Net benefit weighs a rare class already, at the user's own threshold.
        weighed = findings.tally.metric.needs_threshold
        objections = [alert.brief for alert in raised if alert.voids or not weighed]
    if impact.finding != wanted:
        reason += f", not {wanted!r}"
    elif objections:
        reason += f", but {'; '.join(objections)}"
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
