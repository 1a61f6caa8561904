"""Decide whether an audit meets --require."""

from collections.abc import Iterable, Sequence

from sklearn_bop import Audit
from sklearn_bop._cli import console


def meets(audit: Audit, requirement: str) -> bool:
    """Apply "certified" or "not-refuted", and say why it passed or failed."""
    accepted = (
        ["certified"] if requirement == "certified" else ["certified", "inconclusive"]
    )
    reason = f"the verdict is {audit.verdict}"
    if audit.approximate:
        reason += " (approximate)"
    if audit.verdict == "refuted":
        table = zip(audit.by_group["group"], audit.by_group["status"], strict=True)
        refuted = (group for group, status in table if status == "refuted")
        reason += f", by {_named(audit.attributes, refuted)}"
    met = audit.verdict in accepted
    if audit.harmed_excluded_groups:
        reason += (
            f", {'but' if met else 'and'} --min-group-size excludes "
            f"{_named(audit.attributes, audit.harmed_excluded_groups)}, which would "
            "be refuted"
        )
        met = False
    elif met and audit.verdict == "inconclusive":
        reason += ", so harm is neither shown nor ruled out"
    console.note(f"--require {requirement} is {'met' if met else 'not met'}: {reason}.")
    return met


def _named(attributes: Sequence[str], groups: Iterable[Sequence[object]]) -> str:
    names = [
        ", ".join(
            f"{name}={'(missing)' if value is None else console.quoted(value)}"
            for name, value in zip(attributes, group, strict=True)
        )
        for group in groups
    ]
    more = f"; and {len(names) - 3:,} more" if len(names) > 3 else ""
    return "; ".join(names[:3]) + more
