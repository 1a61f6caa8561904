"""Split the rows into folds, and check that they suit an audit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from sklearn_bop._arguments import argument, check_folds
from sklearn_bop._arrays import Floats, Positions
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.clusters import each_way, share_a_cluster
from sklearn_bop._data.codes import Codes
from sklearn_bop._data.groups import Groups
from sklearn_bop._text import count, quote
from sklearn_bop._twins.inspection import seeded_clone

Fold = tuple[Positions, Positions]
# The rows from which a model could learn something about a group.
_LEARNABLE = 20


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
    Crossed ones are split in each way, and those folds are combined.
    """
    if clusters is not None:
        cv = GroupKFold(int(cv)) if isinstance(cv, Integral) else cv
        takes_groups = get_routing_for_object(cv).consumes("split", ["groups"])
        if takes_groups and "groups" not in params:
            ways = each_way(clusters)
            if isinstance(cv, GroupKFold):
                _check_enough_clusters(cv.n_splits, ways[0])
            if len(ways) > 1:
                given = cv, X, y, classifier, params, seed
                return _crossed([split_rows(*given, way) for way in ways], len(y))
            params = {"groups": clusters, **params}
    cv = seeded_clone(cv, seed) if hasattr(cv, "get_n_splits") else cv
    splitter = check_cv(cv, y, classifier=classifier)
    with suppress(AttributeError, TypeError):  # Others are counted as they come.
        check_folds(splitter.get_n_splits(X, y, params.get("groups")), len(y))
    folds: list[Fold] = []
    for train, test in splitter.split(X, y, **params):
        folds.append((_positions(train, len(y)), _positions(test, len(y))))
        check_folds(len(folds), len(y))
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


def shuffled_if_sorted(
    folds: list[Fold], groups: Groups, y: NDArray[Any], classifier: bool, seed: int
) -> list[Fold]:
    """Draw plain folds anew, at random, if one holds far too much of some group.

    Sorted rows do that. Models that hardly saw a group cannot show what it gains.
    """
    most = (1 + 1 / len(folds)) / 2
    if not (_largest_shares(folds, groups) > most).any():
        return folds
    kind = type(check_cv(len(folds), y, classifier=classifier))
    return list(kind(len(folds), shuffle=True, random_state=seed).split(y, y))


def _largest_shares(folds: list[Fold], groups: Groups) -> Floats:
    """Return the largest share of each group that one fold tests; 0 if it is tiny."""
    sizes = np.bincount(groups.codes)
    most = np.zeros_like(sizes)
    for _, test in folds:
        most = np.maximum(most, np.bincount(groups.codes[test], minlength=len(sizes)))
    return np.where(sizes >= _LEARNABLE, most / np.maximum(sizes, 1), 0.0)


def _crossed(ways: Sequence[list[Fold]], n_rows: int) -> list[Fold]:
    """Combine each fold of one way with each of another, for crossed clusters.

    A fold then tests some doctors in some hospitals, and trains on other doctors in
    other hospitals (Chiang, Kato, Ma and Sasaki, 2022).
    """
    check_folds(math.prod(map(len, ways)), n_rows)
    folds = []
    for parts in product(*ways):
        train, test = (reduce(np.intersect1d, own) for own in zip(*parts, strict=True))
        if len(test):
            folds.append((train, test))
    if not folds or not all(len(train) for train, _ in folds):
        raise ValueError(
            f"The columns of {argument('clusters')} are crossed, so a fold may train "
            "only on rows that share none of them with the rows that it tests. That "
            f"leaves a fold of {argument('cv')} without rows. Use more folds, or one "
            "column."
        )
    return folds


def _positions(rows: Any, n_rows: int) -> Positions:
    """Read row numbers, or a mask."""
    return np.arange(n_rows)[np.asarray(rows) if len(rows) else slice(0)]


def _check_enough_clusters(n_folds: int, clusters: Codes) -> None:
    if (n_clusters := len(np.unique(clusters))) < n_folds:
        raise ValueError(
            f"{argument('cv', n_folds)} needs a cluster for each fold, but "
            f"{argument('clusters')} gives only {n_clusters}. Use fewer folds, or "
            "smaller units. If a column only numbers the units within another, join "
            "the two into one id."
        )


def leverage(folds: Sequence[Fold]) -> float:
    """Count the rows that are ever tested for each that ever trains, from 1 up."""
    trained, tested = (np.unique(np.concatenate(r)) for r in zip(*folds, strict=True))
    return max(len(tested) / len(trained), 1.0)


def fold_caveats(
    folds: list[Fold], groups: Groups, clusters: Codes | None
) -> Iterator[Caveat]:
    """Say what the folds skip or repeat, and warn if they split a cluster."""
    if clusters is not None and any(
        share_a_cluster(clusters, test, train).any() for train, test in folds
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
    whole = _largest_shares(folds, groups) == 1
    if keys := [groups.keys[i] for i in np.flatnonzero(whole)]:
        yield Caveat(
            "unlearned_groups",
            "note",
            f"All rows of {quote(keys, 3)} fall in one fold, so they were predicted by "
            "models that never saw their group. If the rows are sorted, shuffle them: "
            "cv=KFold(shuffle=True).",
        ).warn()
