"""Split the rows into folds, and check that they suit an audit."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Positions
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.codes import Codes
from sklearn_bop._data.groups import Groups
from sklearn_bop._text import quote
from sklearn_bop._twins.inspection import seeded_clone

Fold = tuple[Positions, Positions]


def split_rows(
    cv: Any,
    X: Any,
    y: NDArray[Any],
    classifier: bool,
    params: Mapping[str, Any],
    seed: int,
    clusters: Codes | None,
) -> list[Fold]:
    """Return folds that test each row exactly once, never on its own training.

    `clusters` stay whole in a number of folds, and go to a splitter that takes groups.
    """
    if clusters is not None:
        cv = _whole_clusters(int(cv), clusters) if isinstance(cv, Integral) else cv
        if get_routing_for_object(cv).consumes("split", ["groups"]):
            params = {"groups": clusters, **params}
    everything = np.arange(len(y))
    cv = seeded_clone(cv, seed) if hasattr(cv, "get_n_splits") else cv
    splitter = check_cv(cv, y, classifier=classifier)
    folds = [
        (everything[np.asarray(train)], everything[np.asarray(test)])
        for train, test in splitter.split(X, y, **params)
    ]
    tested = np.concatenate([everything[:0], *(test for _, test in folds)])
    if not np.array_equal(np.sort(tested), everything):
        raise ValueError(
            f"cv must test each row exactly once, but {splitter!r:.200} does not. Use "
            "a number of folds, KFold or StratifiedKFold; for one split, leave cv=None "
            "and pass the held-out rows to audit."
        )
    if any(np.isin(test, train).any() for train, test in folds):
        raise ValueError(
            "cv tests rows that the same fold trains on. Pass folds whose training and "
            "test rows are disjoint."
        )
    return folds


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
    """Warn of folds that split a cluster, or that test all of a sizeable group."""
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
            "Use GroupKFold or StratifiedGroupKFold.",
        ).warn()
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
