"""Sentences on what an audit leaves out, or only approximates."""

from collections.abc import Iterator

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._audit.findings import Findings
from sklearn_bop._audit.methods import Flags
from sklearn_bop._audit.provenance import Provenance
from sklearn_bop._text import count

_SOURCES = {
    "out_of_fold": (
        "The predictions are out of fold, so the verdict is approximate: it is about "
        "the training procedure, not one fitted model, and its chance of being wrong "
        "can exceed alpha. Held-out rows give the full guarantee."
    ),
    "training_rows": (
        "The models were trained on some or all of these rows, so the verdict has no "
        "guarantee. Audit held-out rows."
    ),
}


def hidden_harm(findings: Findings) -> str | None:
    """Say which groups only `min_group_size` keeps from being refuted, if any."""
    keys = findings.keys(findings.harmed_excluded)
    if not keys:
        return None
    return (
        f"Without {argument('min_group_size', findings.question.min_group_size)}, "
        f"{count(len(keys), 'excluded group')} would be refuted: "
        f"{findings.name_groups(findings.harmed_excluded)}."
    )


def list_caveats(findings: Findings, provenance: Provenance) -> Iterator[str]:
    """Yield the caveats, the gravest first."""
    tally = findings.tally

    def size(flags: Flags) -> str:
        rows = count(int(tally.sums.n[flags].sum()), "row")
        return f"{count(int(flags.sum()), 'group')} ({rows})"

    def named(flags: Flags) -> str:
        names = findings.name_groups(flags)
        return f"{count(int(flags.sum()), 'group')} ({names})"

    if provenance.source in _SOURCES:
        yield _SOURCES[provenance.source]
    if harm := hidden_harm(findings):
        yield harm
    if findings.too_small.any():
        least = findings.question.min_group_size
        yield (
            f"Groups with fewer than {count(least, 'row')} are "
            f"excluded: the verdict says nothing about {size(findings.too_small)}."
        )
    if findings.fallback.any():
        yield (
            "Groups that are served the blind model gain exactly 0 and are excluded: "
            f"{size(findings.fallback)}."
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
    yield from provenance.notes
