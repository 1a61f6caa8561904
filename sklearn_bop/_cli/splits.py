"""Split the rows into those to train on and those to audit: at random, or by time."""

import math
from argparse import Namespace
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, train_test_split

from sklearn_bop._arguments import check_folds
from sklearn_bop._arrays import Positions
from sklearn_bop._caveats import Caveat
from sklearn_bop._cli.arguments import is_regression
from sklearn_bop._cli.console import InputError, library_errors, quoted
from sklearn_bop._data.clusters import each_way, share_a_cluster
from sklearn_bop._text import count

if TYPE_CHECKING:  # The demo runs without it.
    import polars as pl

Fold = tuple[Positions, Positions]


@dataclass(frozen=True)
class Times:
    """The column of --time: numbers that order the rows, and the cells as written."""

    name: str
    order: NDArray[Any]
    cells: "pl.Series"


@dataclass(frozen=True)
class Dataset:
    """The rows in memory, and the role of each column of `X`."""

    X: pd.DataFrame
    y: NDArray[Any]
    durations: NDArray[Any] | None
    weights: NDArray[np.float64] | None
    clusters: NDArray[np.intp] | None
    times: Times | None
    attributes: list[str]
    bins: dict[str, list[float]]
    blind_to: list[str]
    pos_label: Any
    caveats: list[Caveat]

    def target(self, rows: Positions | slice = slice(None)) -> Any:
        """Return the `y` that the library takes, for some of the rows."""
        if self.durations is None:
            return self.y[rows]
        return {"event": self.y[rows], "duration": self.durations[rows]}


@dataclass(frozen=True)
class Split:
    """The auditor's `cv`, and the rows and keywords for its `fit` and its `audit`."""

    cv: Any
    train: tuple[Any, Any]
    fit_params: dict[str, Any]
    test: tuple[Any, Any]
    audit_params: dict[str, Any]
    description: str
    caveats: tuple[Caveat, ...] = ()


def split_rows(data: Dataset, args: Namespace, seed: int) -> Split:
    """Make folds if --cv is given, and otherwise hold rows out."""
    with library_errors():
        check_folds(args.cv or 1, len(data.y))
    if data.times is not None:
        return _split_in_time(data, data.times, args)
    # A unit is a cluster, or else a row. Only rows can be stratified by class.
    if data.clusters is not None:
        fewest, *crossed = each_way(data.clusters)
        if crossed and not args.cv:
            raise InputError(
                "The columns of --clusters are crossed, like doctors who each work in "
                "several hospitals, so no one split keeps all their clusters whole. "
                "Add --cv 3. If a column only numbers the units within another, join "
                "the two into one id."
            )
        unit, n_units, strata = "cluster", len(np.unique(fewest)), None
    else:
        unit, n_units, strata = "row", len(data.y), data.y
        has_classes = not is_regression(args)
        if not has_classes or pd.Series(strata).value_counts().min() < (args.cv or 2):
            strata = None
    if not args.cv:
        return _hold_out_at_random(
            data, args.test_size or 0.5, unit, n_units, strata, seed
        )
    if args.cv > n_units:
        raise InputError(
            f"--cv {args.cv} needs a {unit} for each fold, but the file has "
            f"{count(n_units, unit)}. Use fewer folds."
        )
    folds = KFold if strata is None else StratifiedKFold
    whole = ""
    if data.clusters is not None:
        folds, whole = GroupKFold, " of whole clusters"
        whole += " in each crossed column" if data.clusters.ndim > 1 else ""
    return _out_of_fold(
        data,
        folds(args.cv, shuffle=True, random_state=seed),
        f"each of {args.cv} folds{whole}, and auditing all {len(data.y):,} rows out of "
        "fold",
    )


def _hold_out_at_random(
    data: Dataset, share: float, unit: str, n_units: int, strata: Any, seed: int
) -> Split:
    n_test = math.ceil(share * n_units)
    fewest = min(n_test, n_units - n_test)
    if fewest < 2:
        raise InputError(
            f"Holding out {share:g} of {count(n_units, unit)} leaves "
            f"{n_units - n_test} to train on and {n_test} to audit. Use more {unit}s, "
            "or another --test-size."
        )
    if strata is not None and fewest < len(pd.unique(strata)):
        strata = None
    train, test = train_test_split(
        np.arange(n_units), test_size=n_test, stratify=strata, random_state=seed
    )
    within = "", ""
    if data.clusters is not None:
        within = f" of {len(train):,} clusters", f", of {len(test):,} other clusters"
        train, test = (np.flatnonzero(np.isin(data.clusters, s)) for s in (train, test))
    return _held_out(
        data,
        train,
        test,
        f"{len(train):,} rows{within[0]}, and auditing the other "
        f"{len(test):,}{within[1]}",
    )


def _split_in_time(data: Dataset, times: Times, args: Namespace) -> Split:
    """Audit the latest rows, or with --cv each period, by models of earlier rows."""
    if args.cv:
        shares = np.arange(1, args.cv + 1) / (args.cv + 1)
    else:
        shares = np.array([1 - (args.test_size or 0.5)])
    period = _periods(times, shares)
    folds = [
        (np.flatnonzero(period < i), np.flatnonzero(period == i))
        for i in range(1, len(shares) + 1)
    ]
    later = np.flatnonzero(period > 0)
    start = quoted(times.cells[int(later[times.order[later].argmin()])])
    text = (
        f"The rows were split by {quoted(times.name)}. The audit is of the "
        f"{count(len(later), 'row')} from {start} on, and the models that scored a row "
        "were trained only on earlier ones."
    )
    caveats = [Caveat("time_split", "note", text)]
    # A user who overrules this knows that the models will meet the same sites again.
    if data.clusters is not None and (args.cv or "clusters_seen" not in args.overrule):
        folds, lost = _without_audited_clusters(folds, data.clusters)
        caveats += lost
    if args.cv:
        description = (
            f"the rows before each of {args.cv} periods, and auditing the "
            f"{len(later):,} rows from {start} on"
        )
        split = _out_of_fold(data, folds, description)
    else:
        ((train, test),) = folds
        description = (
            f"{count(len(train), 'row')} from before {start}, and auditing the "
            f"{len(test):,} from then on"
        )
        split = _held_out(data, train, test, description)
    return replace(split, caveats=tuple(caveats))


def _periods(times: Times, shares: NDArray[Any]) -> NDArray[np.intp]:
    """Find each row's period. A cut falls between two times, nearest its share."""
    values, sizes = np.unique(times.order, return_counts=True)
    if len(values) <= len(shares):
        raise InputError(
            f"Column {quoted(times.name)} has {count(len(values), 'different time')}, "
            f"but this split needs {len(shares) + 1}. Use a finer column"
            f"{', or fewer folds' if len(shares) > 1 else ''}."
        )
    before, cuts = np.cumsum(sizes) / sizes.sum(), [-1]
    for i, share in enumerate(shares):
        # Each period, before this cut and after it, must keep a time of its own.
        first, stop = cuts[-1] + 1, len(values) - len(shares) + i
        cuts.append(first + int(np.abs(before[first:stop] - share).argmin()))
    return np.searchsorted(values[cuts[1:]], times.order)


def _without_audited_clusters(
    folds: list[Fold], clusters: NDArray[np.intp]
) -> tuple[list[Fold], list[Caveat]]:
    """Keep the clusters that a fold audits out of its training rows, and say so."""
    kept = [
        (train[~share_a_cluster(clusters, train, test)], test) for train, test in folds
    ]
    before, after = (np.array([len(train) for train, _ in f]) for f in (folds, kept))
    if (after < 2).any():
        raise InputError(
            "The clusters of the earlier rows have later rows too, so none is left to "
            "train on. If the models are meant for these same clusters, such as "
            "hospitals, add --overrule clusters_seen, and do not use --cv."
        )
    worst = (after / before).argmin()
    if after[worst] == before[worst]:
        return kept, []
    text = (
        f"{before[worst] - after[worst]:,} of the {before[worst]:,} earlier rows were "
        f"left out of training{', in the worst fold' if len(folds) > 1 else ''}, "
        "because later rows of their clusters are audited."
    )
    return kept, [Caveat("clusters_kept_apart", "note", text).warn()]


def _out_of_fold(data: Dataset, cv: Any, description: str) -> Split:
    return Split(
        cv=cv,
        train=(data.X, data.target()),
        fit_params={"clusters": data.clusters, "audit_weight": data.weights},
        test=(None, None),
        audit_params={},
        description=description,
    )


def _held_out(
    data: Dataset, train: Positions, test: Positions, description: str
) -> Split:
    def take(values: Any, rows: Any) -> Any:
        return None if values is None else values[rows]

    return Split(
        cv=None,
        train=(data.X.iloc[train], data.target(train)),
        fit_params={"clusters": take(data.clusters, train)},
        test=(data.X.iloc[test], data.target(test)),
        audit_params={
            "sample_weight": take(data.weights, test),
            "clusters": take(data.clusters, test),
        },
        description=description,
    )
