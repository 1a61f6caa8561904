"""Predict each row with twins that were trained without it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from sklearn_bop._data.groups import Groups
from sklearn_bop._text import quote
from sklearn_bop._twins.inspection import seeded_clone
from sklearn_bop._twins.responses import assemble
from sklearn_bop._twins.tables import Positions, take_rows
from sklearn_bop._twins.training import TwinTrainer
from sklearn_bop._warnings import warn

Fold = tuple[Positions, Positions]


def split_rows(
    cv: Any,
    X: Any,
    y: NDArray[Any],
    classifier: bool,
    params: Mapping[str, Any],
    seed: int,
) -> list[Fold]:
    """Return folds that test each row exactly once, never on its own training."""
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


def warn_of_unlearned_groups(folds: list[Fold], groups: Groups) -> tuple[str, ...]:
    """Warn of sizeable groups that lie wholly in one test fold; return the caveat."""
    sizes = np.bincount(groups.codes)
    whole = np.zeros(len(sizes), dtype=bool)
    for _, test in folds:
        whole |= np.bincount(groups.codes[test], minlength=len(sizes)) == sizes
    keys = [groups.keys[i] for i in np.flatnonzero(whole & (sizes >= 20))]
    if not keys:
        return ()
    note = (
        f"All rows of {quote(keys, 3)} fall in one fold, so they were predicted by "
        "models that never saw their group. If the rows are sorted, shuffle them: "
        "cv=KFold(shuffle=True)."
    )
    warn(note)
    return (note,)


def predict_out_of_fold(
    trainer: TwinTrainer,
    X: Any,
    y: NDArray[Any],
    folds: list[Fold],
    ask: Callable[[Any, Any], NDArray[Any]],
    n_jobs: int | None,
) -> list[NDArray[Any]]:
    """Return ``ask(model, rows)`` for all rows: the blind twin's, then the other's."""
    results = Parallel(n_jobs=n_jobs)(
        delayed(_predict_fold)(trainer, X, y, fold, ask) for fold in folds
    )
    return [assemble(parts) for parts in zip(*results, strict=True)]


def _predict_fold(
    trainer: TwinTrainer, X: Any, y: NDArray[Any], fold: Fold, ask: Callable[..., Any]
) -> list[tuple[Positions, NDArray[Any]]]:
    train, test = fold
    twins, held_out = trainer.fit(X, y, train), take_rows(X, test)
    return [(test, ask(model, held_out)) for model in (twins.blind, twins.personalized)]
