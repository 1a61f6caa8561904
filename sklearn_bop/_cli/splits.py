"""Choose the rows to train on and those to audit, keeping each cluster whole."""

import math
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedKFold,
    train_test_split,
)

from sklearn_bop._cli.dataset import Dataset
from sklearn_bop._cli.errors import InputError
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._text import count


@dataclass(frozen=True)
class Split:
    """The auditor's `cv`, and the rows and keywords for its `fit` and its `audit`."""

    cv: Any
    train: tuple[Any, Any]
    fit_params: dict[str, Any]
    test: tuple[Any, Any]
    audit_params: dict[str, Any]
    description: str


def split_rows(data: Dataset, args: Namespace, seed: int) -> Split:
    """Make folds if --cv is given, and otherwise hold rows out."""
    # A unit is a cluster, or else a row. Only rows can be stratified by class.
    if data.clusters is not None:
        unit, n_units, strata = "cluster", int(data.clusters.max()) + 1, None
    else:
        unit, n_units, strata = "row", len(data.y), data.y
        has_classes = METRICS[args.metric].prediction != "number"
        if not has_classes or pd.Series(strata).value_counts().min() < (args.cv or 2):
            strata = None
    if not args.cv:
        return _hold_out(data, args.test_size or 0.5, unit, n_units, strata, seed)
    if args.cv > n_units:
        raise InputError(
            f"--cv {args.cv} needs a {unit} for each fold, but the file has "
            f"{count(n_units, unit)}. Use fewer folds."
        )
    folds = KFold if strata is None else StratifiedKFold
    whole = ""
    if data.clusters is not None:
        folds, whole = GroupKFold, " of whole clusters"
    return Split(
        cv=folds(args.cv, shuffle=True, random_state=seed),
        train=(data.X, data.y),
        fit_params={"clusters": data.clusters, "audit_weight": data.weights},
        test=(None, None),
        audit_params={},
        description=f"each of {args.cv} folds{whole}, and auditing all "
        f"{len(data.y):,} rows out of fold",
    )


def _hold_out(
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

    def take(values: Any, rows: Any) -> Any:
        return None if values is None else values[rows]

    return Split(
        cv=None,
        train=(data.X.iloc[train], data.y[train]),
        fit_params={"clusters": take(data.clusters, train)},
        test=(data.X.iloc[test], data.y[test]),
        audit_params={
            "sample_weight": take(data.weights, test),
            "clusters": take(data.clusters, test),
        },
        description=f"{len(train):,} rows{within[0]}, and auditing the other "
        f"{len(test):,}{within[1]}",
    )
