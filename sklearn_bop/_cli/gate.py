"""Decide whether an audit meets --require."""

from sklearn_bop import Audit
from sklearn_bop._cli import console


def meets(audit: Audit, requirement: str) -> bool:
    """Apply "certified" or "not-refuted", and say why it passed or failed."""
    accepted = (
        ["certified"] if requirement == "certified" else ["certified", "inconclusive"]
    )
    findings = audit._findings
    reason = f"the verdict is {audit.verdict}"
    if audit.approximate:
        reason += " (approximate)"
    if audit.verdict == "refuted":
        reason += f", by {findings.name_groups(findings.status == 'refuted')}"
    met = audit.verdict in accepted
    if audit.harmed_excluded_groups:
        reason += (
            f", {'but' if met else 'and'} --min-group-size excludes "
            f"{findings.name_groups(findings.harmed_excluded)}, which would be refuted"
        )
        met = False
    elif met and audit.verdict == "inconclusive":
        reason += ", so harm is neither shown nor ruled out"
    console.note(f"--require {requirement} is {'met' if met else 'not met'}: {reason}.")
    return met
