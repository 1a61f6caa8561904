"""Make an audit from others: coarser groups, or more rows."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._audit.alerts import placebo_doubts
from sklearn_bop._audit.findings import Findings
from sklearn_bop._audit.provenance import SOURCES, Provenance
from sklearn_bop._data.columns import check_distinct, find_column
from sklearn_bop._tally.merging import check_same_setting, coarsened, merged
from sklearn_bop._tally.sums import Counts
from sklearn_bop._tally.tally import Tally
from sklearn_bop._warnings import warn

Parts = tuple[Findings, Provenance]

_NO_PLACEBOS = (
    "The placebo check does not carry over to regrouped or added audits. To repeat it, "
    "audit these rows and groups with the auditor in one call."
)
_FAILED_PLACEBOS = (
    "Before this audit was regrouped or added up, a gain or a loss in it could not be "
    "told from those of shuffled attributes. To repeat the check, audit these rows and "
    "groups with the auditor in one call."
)
_OTHER_MODELS = (
    "These batches were scored by different fitted models, so the running total is "
    "about neither, and has no guarantee. Start a new sequential audit after "
    "retraining."
)
_SAME_BATCH = (
    "A batch has exactly the sums of an earlier one, so it was probably added twice. "
    "Its rows would then count twice, and the verdict has no guarantee."
)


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
    tally, fallback = coarsened(found.tally, positions), provenance.fallback
    if fallback:
        # A coarse group falls back only if all of its parts do.
        served = found.keys(~found.fallback)
        fallback = frozenset(tally.groups) - {
            tuple(key[i] for i in positions) for key in served
        }
    compared = provenance.compared or found.tally.attributes
    provenance = replace(
        _without_placebos(provenance, found),
        fallback=fallback,
        compared=() if set(compared) == set(tally.attributes) else compared,
    )
    return Findings.of(tally, found.question, fallback), provenance


def merge(first: Parts, second: Parts) -> Parts:
    """Add two disjoint batches."""
    (one, mine), (other, theirs) = first, second
    if one.question.sequential != other.question.sequential:
        raise ValueError(
            "Cannot add a sequential audit and one of a fixed size. To look after each "
            f"batch, audit all of them with {argument('sequential', True)}."
        )
    tally = merged(one.tally, other.tally)
    for name, value in vars(one.question).items():
        check_same_setting(name, value, getattr(other.question, name))
    if mine.compared and theirs.compared:
        check_same_setting("hidden attributes", {*mine.compared}, {*theirs.compared})
    shared = set(one.tally.groups) & set(other.tally.groups)
    if (mine.fallback ^ theirs.fallback) & shared:
        raise ValueError(
            "Cannot add audits of models that personalize different groups. Audit "
            "both batches with the same fitted model."
        )
    doubts = _doubts(mine, theirs)
    for doubt in doubts:
        warn(doubt)
    provenance = Provenance(
        max(mine.source, theirs.source, key=SOURCES.index),
        fallback=mine.fallback | theirs.fallback,
        compared=mine.compared or theirs.compared,
        predictability=theirs.predictability or mine.predictability,
        models=tuple(dict.fromkeys([*mine.models, *theirs.models])),
        batches=mine.batches | theirs.batches,
    ).warning(doubts | mine.warnings | theirs.warnings)
    provenance = provenance.noting(*mine.notes, *theirs.notes)
    provenance = _without_placebos(provenance, one, other)
    return Findings.of(tally, one.question, provenance.fallback), provenance


def _without_placebos(provenance: Provenance, *parts: Findings) -> Provenance:
    """Say that the parts' placebos are gone, and keep in sight a check that failed."""
    if any(any(placebo_doubts(part)) for part in parts):
        return provenance.warning({_FAILED_PLACEBOS: "a placebo check was not passed"})
    checked = any(part.tally.placebo_gains is not None for part in parts)
    return provenance.noting(_NO_PLACEBOS) if checked else provenance


def _doubts(mine: Provenance, theirs: Provenance) -> dict[str, str]:
    """Say what suggests that two sequential audits should not be added."""
    doubts = {}
    if mine.models and theirs.models and set(mine.models) != set(theirs.models):
        doubts[_OTHER_MODELS] = "the batches come from different models"
    # Small batches agree by chance, and the more often the more there are.
    pairs = (len(mine.batches) + len(theirs.batches)) ** 2
    repeated = mine.batches.keys() & theirs.batches.keys()
    if any(mine.batches[digest] * pairs < 0.01 for digest in repeated):
        doubts[_SAME_BATCH] = "a batch seems to have been added twice"
    return doubts


def fingerprint(tally: Tally) -> dict[str, float]:
    """Map a digest of a batch's sums to the rough chance that other rows give it."""
    sums = tally.by_class or tally.sums
    content = [tally.groups, *(values.tolist() for values in sums.arrays().values())]
    digest = hashlib.sha256(ascii(content).encode()).hexdigest()[:16]
    if not isinstance(sums, Counts):
        return {digest: 0.0 if sums.n.sum() > 20 else 1.0}
    wrong = sums.blind_errors - sums.wins
    right = sums.n - sums.blind_errors - sums.losses
    cells = np.stack([sums.wins, sums.losses, wrong, right]).reshape(4, -1)
    # The sizes of groups and classes may be fixed, which settles one cell of each.
    free = np.sort(cells, axis=0)[:-1]
    # Two Poisson counts of mean c agree about once in sqrt(4 pi c) times.
    return {digest: float(np.exp(-np.log1p(4 * np.pi * free).sum() / 2))}
