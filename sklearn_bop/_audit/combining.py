"""Make an audit from others: coarser groups, or more rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sklearn_bop._audit.findings import Findings
from sklearn_bop._audit.provenance import SOURCES, Provenance
from sklearn_bop._data.columns import check_distinct, find_column
from sklearn_bop._tally.tally import check_same_setting

Parts = tuple[Findings, Provenance]


def find_attributes(attributes: Sequence[str], arguments: Sequence[Any]) -> list[int]:
    """Look up names that come one by one, or in lists."""
    names = [n for a in arguments for n in (a if isinstance(a, list | tuple) else [a])]
    if not names:
        raise ValueError(f"by() needs at least one of the attributes {attributes}.")
    positions = [find_column(attributes, name, "by()", "this audit") for name in names]
    check_distinct(names, "by()")
    return positions


def coarsen(found: Findings, provenance: Provenance, positions: Sequence[int]) -> Parts:
    """Keep the attributes at `positions`."""
    tally = found.tally.coarsened(positions)
    # A coarse group falls back only if all of its parts do.
    served = {tuple(key[i] for i in positions) for key in found.keys(~found.fallback)}
    fallback = frozenset(tally.groups) - served
    findings = Findings.of(tally, found.question, fallback)
    return findings, replace(provenance, fallback=fallback)


def merge(first: Parts, second: Parts) -> Parts:
    """Add two disjoint batches."""
    (one, mine), (other, theirs) = first, second
    tally = one.tally.merged(other.tally)
    for name, value in vars(one.question).items():
        check_same_setting(name, value, getattr(other.question, name))
    shared = set(one.tally.groups) & set(other.tally.groups)
    if (mine.fallback ^ theirs.fallback) & shared:
        raise ValueError(
            "Cannot add audits of models that personalize different groups. Audit "
            "both batches with the same fitted model."
        )
    provenance = Provenance(
        max(mine.source, theirs.source, key=SOURCES.index),
        tuple(dict.fromkeys([*mine.notes, *theirs.notes])),
        mine.fallback | theirs.fallback,
    )
    return Findings.of(tally, one.question, provenance.fallback), provenance
