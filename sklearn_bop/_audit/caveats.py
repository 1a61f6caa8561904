"""Sentences on what an audit leaves out, or only approximates."""

from collections.abc import Iterator

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Flags
from sklearn_bop._audit.alerts import list_alerts
from sklearn_bop._audit.findings import Findings
from sklearn_bop._audit.provenance import Provenance
from sklearn_bop._text import count

_OUT_OF_FOLD = (
    "The predictions are out of fold, so the verdict is approximate: it is about the "
    "training procedure, not one fitted model, and its chance of being wrong can "
    "exceed alpha. Held-out rows give the full guarantee."
)


def list_caveats(findings: Findings, provenance: Provenance) -> Iterator[str]:
    """Yield every caveat, the gravest first."""
    for alert in list_alerts(findings, provenance):
        yield alert.text
    yield from list_limits(findings, provenance)


def list_limits(findings: Findings, provenance: Provenance) -> Iterator[str]:
    """Yield the caveats that need not stand beside the verdict."""
    tally = findings.tally

    def named(flags: Flags) -> str:
        names = findings.name_groups(flags)
        return f"{count(int(flags.sum()), 'group')} ({names})"

    def sized(flags: Flags) -> str:
        rows = count(int(tally.sums.n[flags].sum()), "row")
        return f"{count(flags.sum(), 'group')} ({rows}): {findings.name_groups(flags)}"

    if provenance.source == "out_of_fold":
        yield _OUT_OF_FOLD
    if findings.too_small.any():
        least = findings.question.min_group_size
        yield (
            f"Groups with fewer than {count(least, 'row')} are "
            f"excluded: the verdict says nothing about {sized(findings.too_small)}."
        )
    if findings.fallback.any():
        yield (
            "Groups that are served the blind model gain exactly 0 and are excluded: "
            f"{sized(findings.fallback)}."
        )
    no_data = findings.included & np.isnan(findings.gain)
    if no_data.any():
        remedy = "Collect rows"
        if not tally.sums.n[no_data].any():
            remedy += f", or exclude empty groups with {argument('min_group_size', 1)}"
        yield (
            f"The {tally.metric.title} cannot be measured for {named(no_data)}, which "
            f"rules out certification. {remedy}."
        )
    method = findings.method
    if method.caveat:
        yield method.caveat
    for obstacle, reason in method.reasons.items():
        flags = findings.included & ~no_data & (method.obstacles == obstacle)
        if flags.any():
            yield (
                f"A group with {reason} is never certified or refuted. That holds for "
                f"{named(flags)}."
            )
    if tally.metric.caveat:
        yield tally.metric.caveat
    yield from (note for note in provenance.notes if note not in provenance.warnings)
