"""Split rows into folds, and count each row once, however often it is tested."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Positions
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.codes import Codes
from sklearn_bop._data.groups import Groups
from sklearn_bop._tally.sampled_sums import Overlap
from sklearn_bop._tally.sums import Counts, Sums
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import count, quote
from sklearn_bop._twins.inspection import seeded_clone

Fold = tuple[Positions, Positions]
AnySums = TypeVar("AnySums", bound=Sums)


def split_rows(
    cv: Any,
    X: Any,
    y: NDArray[Any],
    classifier: bool,
    params: Mapping[str, Any],
    seed: int,
    clusters: Codes | None,
) -> list[Fold]:
    """Return the folds. They may skip or repeat rows, but not train on those they test.

    `clusters` stay whole in a number of folds, and go to a splitter that takes groups.
    """
    if clusters is not None:
        cv = _whole_clusters(int(cv), clusters) if isinstance(cv, Integral) else cv
        if get_routing_for_object(cv).consumes("split", ["groups"]):
            params = {"groups": clusters, **params}
    cv = seeded_clone(cv, seed) if hasattr(cv, "get_n_splits") else cv
    splitter = check_cv(cv, y, classifier=classifier)
    folds = [
        (_positions(train, len(y)), _positions(test, len(y)))
        for train, test in splitter.split(X, y, **params)
    ]
    if not folds or not all(len(rows) for fold in folds for rows in fold):
        raise ValueError(
            f"cv must give folds that each have training rows and test rows, but "
            f"{splitter!r:.200} does not. If it is a generator, it may be used up: "
            "pass a list."
        )
    if any(np.isin(test, train).any() for train, test in folds):
        raise ValueError(
            "cv tests rows that the same fold trains on. Pass folds whose training and "
            "test rows are disjoint."
        )
    return folds


def _positions(rows: Any, n_rows: int) -> Positions:
    """Read row numbers, or a mask."""
    return np.arange(n_rows)[np.asarray(rows) if len(rows) else slice(0)]


def _whole_clusters(n_folds: int, clusters: Codes) -> Any:
    if (n_clusters := len(np.unique(clusters))) < n_folds:
        raise ValueError(
            f"{argument('cv', n_folds)} needs a cluster for each fold, but "
            f"{argument('clusters')} gives only {n_clusters}. Use fewer folds, or "
            "smaller units."
        )
    return GroupKFold(n_folds)


def fold_caveats(
    folds: list[Fold], groups: Groups, clusters: Codes | None
) -> Iterator[Caveat]:
    """Say what the folds skip or repeat, and warn if they split a cluster."""
    if clusters is not None and any(
        np.isin(clusters[test], clusters[train]).any() for train, test in folds
    ):
        yield Caveat(
            "split_clusters",
            "blocker",
            "cv puts rows of one cluster on both sides of a split, so the models were "
            "tested on people or units that they had seen, and the verdict has no "
            "guarantee.",
            "cv splits clusters",
            "Use a splitter that takes groups, such as GroupKFold. For rows in time "
            "order, leave each fold's tested clusters out of its training rows.",
        ).warn()
    tested = np.concatenate([test for _, test in folds])
    times = np.bincount(tested, minlength=len(groups.codes))
    if skipped := np.count_nonzero(times == 0):
        yield Caveat(
            "untested_rows",
            "note",
            f"No fold tests {skipped:,} of the {count(len(times), 'row')}, so the "
            f"audit is of the other {len(times) - skipped:,}.",
        )
    if times.max() > 1:
        yield Caveat(
            "repeated_folds",
            "note",
            f"The folds test a row up to {times.max():,} times. Repeats add no "
            "evidence: each row counts once, with its mean gain. Counts of decisions "
            "are rounded to whole rows.",
        )
    sizes = np.bincount(groups.codes)
    whole = np.zeros(len(sizes), dtype=bool)
    for _, test in folds:
        whole |= np.bincount(groups.codes[test], minlength=len(sizes)) == sizes
    if keys := [groups.keys[i] for i in np.flatnonzero(whole & (sizes >= 20))]:
        yield Caveat(
            "unlearned_groups",
            "note",
            f"All rows of {quote(keys, 3)} fall in one fold, so they were predicted by "
            "models that never saw their group. If the rows are sorted, shuffle them: "
            "cv=KFold(shuffle=True).",
        ).warn()


def passes(rows: Positions) -> Iterator[tuple[float, Positions]]:
    """Yield ways to pick a single answer for each row, each with a share.

    `rows` holds the row number of every answer, in order. The shares add up to 1, and
    those in which an answer is picked add up to the same for all answers of a row.
    """
    _, first, times = np.unique(rows, return_index=True, return_counts=True)
    # At a point between 0 and 1, each row picks the answer that far through its own.
    edges = np.unique([j / k for k in np.unique(times) for j in range(k + 1)])
    for start, stop in pairwise(edges):
        yield stop - start, first + (times * (start + stop) / 2).astype(np.intp)


def mean_tally(tallies: Sequence[Tally], shares: Sequence[float]) -> Tally:
    """Average tallies of the same rows.

    The gains are the mean gains. The spread stays that of one pass through the rows,
    since repeating the folds does not average away the luck of the sample.
    """
    first = tallies[0]
    if len(tallies) == 1:
        return first

    def mean(values: Sequence[Any]) -> Any:
        # Measured from the first value, so that what they all share stays exact.
        return values[0] + np.average(np.subtract(values, values[0]), 0, shares)

    def mean_sums(every: Sequence[AnySums]) -> AnySums:
        arrays = {}
        for name, like in every[0].arrays().items():
            values = mean([getattr(sums, name) for sums in every])
            whole = like.dtype.kind == "i"
            arrays[name] = values.round().astype(like.dtype) if whole else values
        if isinstance(every[0], Counts):
            # Two halves that are both rounded up could count one row too many.
            room = arrays["n"] - arrays["blind_errors"]
            arrays["losses"] = np.minimum(arrays["losses"], room)
        return replace(every[0], **arrays)

    parts: dict[str, Any] = {
        name: mean_sums([tally.parts()[name] for tally in tallies])
        for name in first.parts()
    }
    if "by_class" in parts:
        parts["sums"] = parts["by_class"].of_classes(first.metric.costs(first.rule))
    if first.unpooled_overall is not None:
        overall = mean([tally.unpooled_overall for tally in tallies])
        parts["unpooled_overall"] = tuple(overall.tolist())
    if overlaps := [t.design.overlap for t in tallies if t.design.overlap is not None]:
        whole = mean_sums([one.whole for one in overlaps])
        overlap = Overlap(whole, float(mean([one.envelope for one in overlaps])))
        parts["design"] = replace(first.design, overlap=overlap)
    return replace(first, **parts)
