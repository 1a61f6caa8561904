"""Decide whether an audit meets --require."""

from collections.abc import Iterator
from dataclasses import replace

from sklearn_bop import Audit
from sklearn_bop._caveats import Caveat
from sklearn_bop._cli import console
from sklearn_bop._cli.flags import FINDINGS
from sklearn_bop._report.audit import finding
from sklearn_bop._report.phrases import warnings_of
from sklearn_bop._results.results import Results


def meets(audit: Audit, requirement: str) -> bool:
    """Apply a requirement, print every warning, and say why it passed or failed."""
    raised = warnings_of(audit._results)
    if blockers := [caveat.brief for caveat in raised if caveat.severity == "blocker"]:
        met, reason = False, f"the audit is void: {'; '.join(blockers)}"
    elif requirement in FINDINGS:
        met, reason = _by_finding(audit, FINDINGS[requirement], raised)
    else:
        met, reason = _by_verdict(audit, requirement)
    # The library has warned of an excluded group's harm, and the reason names it.
    raised = [caveat for caveat in raised if caveat.code != "hidden_harm"]
    for caveat in raised:
        console.warn(f"{caveat.text} {caveat.remedy}".strip())
    if briefs := [caveat.brief for caveat in raised if caveat.brief not in reason]:
        reason += f". {'But' if met else 'Also,'} {'; '.join(briefs)}"
    console.note(f"--require {requirement} is {'met' if met else 'not met'}: {reason}.")
    return met


def _stated(audit: Audit, result: str) -> str:
    return f"{result} (approximate)" if audit.approximate else result


def _by_verdict(audit: Audit, requirement: str) -> tuple[bool, str]:
    results, verdict = audit._results, audit.verdict
    reason = _stated(audit, f"the verdict is {verdict}")
    if verdict == "refuted":
        reason += f", by {results.name_groups(results.status == 'refuted')}"
    met = verdict == "certified" if requirement == "certified" else verdict != "refuted"
    if audit.harmed_excluded_groups:
        reason += (
            f", {'but' if met else 'and'} --min-group-size excludes "
            f"{results.name_groups(results.harmed_excluded)}, which would be refuted"
        )
        met = False
    elif met and verdict == "inconclusive":
        reason += ", so harm is neither shown nor ruled out"
    return met, reason


def _by_finding(audit: Audit, wanted: str, raised: list[Caveat]) -> tuple[bool, str]:
    results, impact = audit._results, audit.impact
    if impact is None:
        return False, "there is no finding, since no row counts for this metric"
    reason = _stated(audit, f"the finding is {impact.finding!r}")
    for fact in finding(results):
        console.note(fact.text)
    objections = []
    if impact.finding == wanted == "negligible":
        objections = [
            c.brief for c in raised if c.code in ("blind_spot", "failed_placebos")
        ]
        objections += _against_dropping(results, impact.margin)
    elif impact.finding == wanted:
        # Net benefit weighs a rare class already, at the user's own threshold.
        weighed = results.tally.metric.needs_threshold
        objections = [
            c.brief
            for c in raised
            if not c.is_overruled
            and (
                not weighed
                or c.code
                in (
                    "placebo_gain",
                    "placebo_harm",
                    "failed_placebos",
                    "ignored_attributes",
                    "regrouped",
                )
            )
        ]
    if impact.finding != wanted:
        reason += f", not {wanted!r}"
    elif objections:
        reason += f", but {'; '.join(objections)}"
    if results.harmed.any():
        harmed = results.name_groups(results.harmed)
        reason += f". The personalized model is shown to harm {harmed}"
    if audit.verdict == "refuted":
        reason += ". The verdict is refuted"
    return impact.finding == wanted and not objections, reason


def _against_dropping(results: Results, margin: float) -> Iterator[str]:
    """Name the groups that the blind model is shown to serve worse."""
    question = replace(results.question, epsilon=margin, min_group_size=0)
    gaining = Results(results.tally, question).status == "certified"
    if gaining.any():
        yield f"more than the margin is gained by {results.name_groups(gaining)}"
    metric = results.tally.metric
    if not metric.right_or_wrong or not results.by_class:
        return
    rows = results.tally.strata.weight.sum(axis=0)
    for errors, own, other in zip(results.by_class, rows, rows[::-1], strict=True):
        falls = errors.status == "certified"
        if errors.tally.metric != metric and 2 * own < other and falls.any():
            yield (
                "the blind model is shown to miss more cases of the rare class for "
                f"{results.name_groups(falls)}"
            )
