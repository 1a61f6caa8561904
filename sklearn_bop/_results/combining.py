"""Make an audit from others: one of coarser groups, or one of more rows.

`coarsen` and `merge` combine the provenance, and the functions at the end of the file
combine the sums.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.columns import check_distinct, find_column
from sklearn_bop._data.groups import group_rows
from sklearn_bop._results.provenance import SOURCES, Provenance
from sklearn_bop._results.results import Results
from sklearn_bop._tally.merging import check_same_setting, merge_tallies
from sklearn_bop._tally.sums import Counts
from sklearn_bop._tally.tally import Tally

_NO_PLACEBOS = Caveat(
    "placebos_dropped",
    "note",
    "The placebo check does not carry over to regrouped or added audits. To repeat it, "
    "audit these rows and groups with the auditor in one call.",
)
_FAILED_PLACEBOS = Caveat(
    "failed_placebos",
    "warning",
    "Before this audit was regrouped or added up, a gain or a loss in it could not be "
    "told from those of shuffled attributes.",
    "a placebo check was not passed",
    "To repeat the check, audit these rows and groups with the auditor in one call.",
)
_DIFFERENT_MODELS = Caveat(
    "different_models",
    "blocker",
    "These batches were scored by different fitted models, so the running total is "
    "about neither, and has no guarantee.",
    "the batches come from different models",
    "Start a new sequential audit after retraining.",
)
_REPEATED_BATCH = Caveat(
    "repeated_batch",
    "blocker",
    "A batch has exactly the sums of an earlier one, so it was probably added twice. "
    "Its rows would then count twice, and the verdict has no guarantee.",
    "a batch seems to have been added twice",
    "Add each batch once.",
)


def find_attributes(attributes: Sequence[str], arguments: Sequence[Any]) -> list[int]:
    """Look up names that come one by one, or in lists."""
    names = [n for a in arguments for n in (a if isinstance(a, list | tuple) else [a])]
    if not names:
        raise ValueError(f"by() needs at least one of the attributes {attributes}.")
    positions = [find_column(attributes, name, "by()", "this audit") for name in names]
    check_distinct(names, "by()")
    return positions


def coarsen(results: Results, positions: Sequence[int]) -> Results:
    """Return the results for the coarser groups of the attributes at `positions`."""
    groups = results.groups
    tally, fallback = (
        _coarsen_tally(results.tally, positions),
        results.provenance.fallback,
    )
    if fallback:
        # A coarse group falls back only if all of its parts do.
        served = groups.keys(~groups.fallback)
        fallback = frozenset(tally.groups) - {
            tuple(key[i] for i in positions) for key in served
        }
    hidden = groups.hidden
    provenance = replace(
        results.provenance.adding(*_lost_placebos(results)),
        fallback=fallback,
        compared=() if set(hidden) == set(tally.attributes) else hidden,
    )
    return Results.of(tally, results.question, provenance)


def merge(one: Results, other: Results) -> Results:
    """Return the results for two disjoint batches of rows together."""
    mine, theirs = one.provenance, other.provenance
    if one.question.sequential != other.question.sequential:
        raise ValueError(
            "Cannot add a sequential audit and one of a fixed size. To look after each "
            f"batch, audit all of them with {argument('sequential', True)}."
        )
    tally = merge_tallies(one.tally, other.tally)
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
    doubts = []
    if mine.models and theirs.models and set(mine.models) != set(theirs.models):
        doubts.append(_DIFFERENT_MODELS.warn())
    if one is other or share_a_batch(one, other):
        doubts.append(_REPEATED_BATCH.warn())
    provenance = Provenance(
        max(mine.source, theirs.source, key=SOURCES.index),
        fallback=mine.fallback | theirs.fallback,
        compared=mine.compared or theirs.compared,
        predictability=theirs.predictability or mine.predictability,
        models=tuple(dict.fromkeys([*mine.models, *theirs.models])),
        batches=batches(one) | batches(other),
        widening=max(mine.widening, theirs.widening),
        selective=mine.selective or theirs.selective,
        names=theirs.names.updated(mine.names),
    )
    caveats = *doubts, *mine.caveats, *theirs.caveats, *_lost_placebos(one, other)
    return Results.of(tally, one.question, provenance.adding(*caveats))


def _lost_placebos(*parts: Results) -> list[Caveat]:
    """Say that the parts' placebos are gone, and keep in sight a check that failed."""
    checked = [part for part in parts if part.placebos]
    codes = {caveat.code for part in checked for caveat in part.caveats}
    if codes & {"placebo_gain", "placebo_harm"}:
        return [_FAILED_PLACEBOS]
    return [_NO_PLACEBOS] if checked else []


def share_a_batch(one: Results, other: Results) -> bool:
    """Tell whether two audits hold a batch that is too alike in both to be chance."""
    mine, theirs = batches(one), batches(other)
    # Small batches agree by chance, and the more often the more there are.
    pairs = (len(mine) + len(theirs)) ** 2
    return any(mine[digest] * pairs < 0.01 for digest in mine.keys() & theirs.keys())


def batches(results: Results) -> dict[str, float]:
    """Return the fingerprints of an audit's batches. A fresh audit is one batch."""
    return results.provenance.batches or fingerprint(results.tally)


def fingerprint(tally: Tally) -> dict[str, float]:
    """Map a digest of a batch's sums to the rough chance that other rows give it."""
    tally = tally.sorted()
    sums = tally.by_class or tally.sums
    content = [tally.groups, *(values.tolist() for values in sums.arrays().values())]
    digest = _digest(content)
    if not isinstance(sums, Counts):
        # The last digits of a sum depend on the order of the rows, and on the engine.
        # The exact digest stays, since older totals hold only that.
        scores = [[f"{x:.8g}" for x in each] for each in tally.scores[:2]]
        rough = _digest([tally.groups, sums.n.tolist(), scores])
        return dict.fromkeys([digest, rough], 0.0 if sums.n.sum() > 20 else 1.0)
    wrong = sums.blind_errors - sums.wins
    right = sums.n - sums.blind_errors - sums.losses
    cells = np.stack([sums.wins, sums.losses, wrong, right]).reshape(4, -1)
    # The sizes of groups and classes may be fixed, which settles one cell of each.
    free = np.sort(cells, axis=0)[:-1]
    # Two Poisson counts of mean c agree about once in sqrt(4 pi c) times.
    return {digest: float(np.exp(-np.log1p(4 * np.pi * free).sum() / 2))}


def _digest(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]


def _coarsen_tally(tally: Tally, positions: Sequence[int]) -> Tally:
    """Keep only the attributes at `positions`."""
    if tally.design.overlap is not None and len(positions) < len(tally.attributes):
        raise ValueError(
            "This audit cannot be regrouped: some clusters span groups, so the sums of "
            "coarser groups do not follow from these. Audit the rows again, with the "
            "attributes you want."
        )
    attributes = tuple(tally.attributes[i] for i in positions)
    bins = {name: tally.bins[name] for name in attributes if name in tally.bins}
    codes = group_rows({str(i): tally.attribute_codes[i] for i in positions}, {}).codes
    examples = np.empty(codes.max() + 1, dtype=np.intp)
    examples[codes[::-1]] = np.arange(len(codes))[::-1]
    keys = [tuple(tally.groups[at][i] for i in positions) for at in examples]
    return replace(tally, attributes=attributes, bins=bins).pooled_into(keys, codes)
