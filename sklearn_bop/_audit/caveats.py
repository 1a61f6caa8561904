"""Sentences on what an audit leaves out, or only approximates."""

from collections.abc import Iterator

import numpy as np

from sklearn_bop._audit.evidence import min_rows
from sklearn_bop._audit.findings import Findings, Flags
from sklearn_bop._audit.provenance import Provenance
from sklearn_bop._report.labels import Labels
from sklearn_bop._stats.approximate import MIN_RARER_CLASS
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
_OBSTACLES = {
    "rows": "fewer than {min_rows} rows",
    "class": f"fewer than {MIN_RARER_CLASS} rows of the rarest class",
    "variance": "a gain that does not vary from row to row",
}
_METHODS = {"moments": "paired t intervals", "ranks": "DeLong intervals"}


def _name_groups(findings: Findings, flags: Flags, limit: int = 3) -> str:
    """Name the worst few of the flagged groups, as the reports do."""
    tally, positions = findings.tally, findings.order[flags[findings.order]]
    labels = Labels(tally.attributes, tally.groups, tuple(tally.bins))
    names = [labels[i] for i in positions[:limit]]
    if len(positions) > limit:
        names.append(f"and {len(positions) - limit:,} more")
    return "; ".join(names)


def hidden_harm(findings: Findings) -> str | None:
    """Say which groups only `min_group_size` keeps from being refuted, if any."""
    keys = findings.keys(findings.harmed_excluded)
    if not keys:
        return None
    return (
        f"Without min_group_size={findings.min_group_size}, "
        f"{count(len(keys), 'excluded group')} would be refuted: "
        f"{_name_groups(findings, findings.harmed_excluded)}."
    )


def list_caveats(findings: Findings, provenance: Provenance) -> Iterator[str]:
    """Yield the caveats, the gravest first."""
    tally = findings.tally

    def size(flags: Flags) -> str:
        rows = count(int(tally.sums.n[flags].sum()), "row")
        return f"{count(int(flags.sum()), 'group')} ({rows})"

    def named(flags: Flags) -> str:
        names = _name_groups(findings, flags)
        return f"{count(int(flags.sum()), 'group')} ({names})"

    if provenance.source in _SOURCES:
        yield _SOURCES[provenance.source]
    if harm := hidden_harm(findings):
        yield harm
    if findings.too_small.any():
        yield (
            f"Groups with fewer than {count(findings.min_group_size, 'row')} are "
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
            remedy += ", or exclude empty groups with min_group_size=1"
        yield (
            f"The {tally.metric.title} cannot be measured for {named(no_data)}, which "
            f"rules out certification. {remedy}."
        )
    if tally.metric.kind in _METHODS:
        yield (
            f"The verdict is approximate: {_METHODS[tally.metric.kind]} are a "
            "large-sample method, and no number of rows guarantees their level."
        )
        for obstacle, reason in _OBSTACLES.items():
            flags = findings.included & ~no_data
            flags &= findings.evidence.obstacles == obstacle
            if flags.any():
                reason = reason.format(min_rows=min_rows(tally.sums))
                yield (
                    f"A group with {reason} is never certified or refuted. That holds "
                    f"for {named(flags)}."
                )
    if tally.metric.caveat:
        yield tally.metric.caveat
    yield from provenance.notes
