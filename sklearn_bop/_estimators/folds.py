"""Predict each row with twins that were trained without it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import check_cv

from sklearn_bop._data.groups import Groups
from sklearn_bop._estimators.responses import respond
from sklearn_bop._estimators.tables import Rows, take_rows
from sklearn_bop._estimators.twins import Twins
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._text import quote

Fold = tuple[Rows, Rows]


def split(
    cv: Any, X: Any, y: NDArray[Any], classifier: bool, params: Mapping[str, Any]
) -> list[Fold]:
    """Return folds that test each row exactly once, never on its own training."""
    everything = np.arange(len(y))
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


def unlearned_groups(folds: list[Fold], groups: Groups) -> str | None:
    """Describe the sizeable groups that lie wholly in one test fold, if any do."""
    sizes = np.bincount(groups.codes)
    whole = np.zeros(len(sizes), dtype=bool)
    for _, test in folds:
        whole |= np.bincount(groups.codes[test], minlength=len(sizes)) == sizes
    keys = [groups.keys[i] for i in np.flatnonzero(whole & (sizes >= 20))]
    if not keys:
        return None
    return (
        f"All rows of {quote(keys, 3)} fall in one fold, so they were predicted by "
        "models that never saw their group. If the rows are sorted, shuffle them: "
        "cv=KFold(shuffle=True)."
    )


def predict_fold(
    twins: Twins, X: Any, y: NDArray[Any], fold: Fold, metric: Metric, classes: Any
) -> list[NDArray[Any]]:
    """Return the blind and the personalized response on a fold's test rows."""
    train, test = fold
    held_out = take_rows(X, test)
    return [respond(m, held_out, metric, classes) for m in twins.fit_rows(X, y, train)]
