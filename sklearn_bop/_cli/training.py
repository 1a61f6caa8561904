"""Train a blind and a personalized model on a file, and audit them."""

import math
from argparse import Namespace
from collections import defaultdict
from dataclasses import replace
from itertools import product

import pandas as pd
import polars as pl
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from sklearn_bop import Audit, PersonalizationAuditor
from sklearn_bop._cli import console, limits, suspects
from sklearn_bop._cli.columns.attributes import read_attributes
from sklearn_bop._cli.columns.classes import Classes, read_classes
from sklearn_bop._cli.columns.features import least_width, read_feature
from sklearn_bop._cli.columns.numbers import read_numbers
from sklearn_bop._cli.console import listed, quoted
from sklearn_bop._cli.errors import InputError, library_errors
from sklearn_bop._cli.files.names import (
    check_one_role_each,
    find,
    find_all,
    fold,
    is_among,
    names_a_person,
)
from sklearn_bop._cli.files.table import Column, Table
from sklearn_bop._cli.models import MAX_CATEGORIES, make_model
from sklearn_bop._data.codes import factorize
from sklearn_bop._data.columns import as_column
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._text import count


def train_and_audit(table: Table, args: Namespace) -> Audit:
    """Fit both models on the columns that the flags select, and audit them."""
    regression = METRICS[args.metric].prediction == "number"
    target, groups, features = _choose_columns(table, args)
    table = _load(table, [target, *groups, *features])
    alone = table.split()
    target = replace(target, table=table)
    groups = [replace(column, table=table) for column in groups]
    features = [replace(column, table=alone[column.key]) for column in features]

    with console.progress("Checking the columns"):
        if regression:
            remedy = f"{args.metric} needs one: correct it, or use another --metric."
            outcome = read_numbers(target, remedy=remedy, required=True)
            read = Classes([outcome.cast(pl.Float64)], None, None)
        else:
            read = read_classes(target, [], args.labels, args.pos_label)
        y = _evaluate(table, read.columns[0])
        _check_target(y, args)
        attributes = read_attributes(groups, args.bins)
        X = {n: _evaluate(table, value) for n, value in attributes.values.items()}
        unbinned = [name for name in X if name not in attributes.bins]
        width = len(attributes.bins) + sum(X[name].n_unique() for name in unbinned)
        _check_size(table.n_rows, width, features, args.categorical)
        numbers, categories = _read_features(features, args.categorical, y)
        caveats = suspects.warn_of_repeated_people(table)
        for feature, attribute in product((numbers | categories).items(), X.items()):
            suspects.warn_of_coarser_attribute(*feature, *attribute)
    widths = {n: min(s.n_unique(), MAX_CATEGORIES) for n, s in categories.items()}
    limits.check_cells(table.n_rows, width + len(numbers) + sum(widths.values()))

    name = args.model or ("linear" if regression else "logistic")
    seed = args.seed or 0
    auditor = PersonalizationAuditor(
        make_model(
            name,
            regression=regression,
            numbers=[*numbers, *attributes.bins],
            categories=list(categories),
            attributes=unbinned,
            seed=seed,
        ),
        group_features=list(X),
        group_bins=attributes.bins or None,
        metric=args.metric,
        pos_label=read.pos_label,
        min_group_size=args.min_group_size,
        random_state=seed,
    )
    frame = pd.DataFrame(
        {n: _to_pandas(s) for n, s in (X | numbers | categories).items()}
    )
    with library_errors():
        audit = _fit_and_audit(auditor, frame, y, args, f"two {name} models", seed)
    return audit.with_caveats(*caveats)


def _choose_columns(
    table: Table, args: Namespace
) -> tuple[Column, list[Column], list[Column]]:
    target = find(table, args.target)
    groups = [find(table, name) for name in args.groups]
    chosen = [find(table, name) for name in args.features]
    ignored = [column for name in args.ignore for column in find_all(table, name)]
    roles = {"--target": [target], "--groups": groups}
    check_one_role_each(roles | {"--features": chosen, "--ignore": ignored})
    if not chosen:
        taken = {column.key for column in (target, *groups, *ignored)}
        chosen = [
            Column(table, k, name) for k, name in table.names.items() if k not in taken
        ]
        indexes = [
            column
            for column in chosen
            if suspects.is_index(column) and not is_among(column.name, args.categorical)
        ]
        if indexes:
            console.note(
                f"Left out, as an index that pandas or R wrote: "
                f"{listed(column.name for column in indexes)}. To train on it, list it "
                "in --features."
            )
        chosen = [column for column in chosen if column not in indexes]
    keys = {column.key for column in chosen}
    for name in args.categorical:
        if find(table, name).key not in keys:
            raise InputError(
                f"--categorical names {quoted(name)}, which is not a feature. Remove "
                "it there: an attribute without --bins is always categorical."
            )
    # Sorted, so that the order of the file's columns cannot change a forest.
    return target, groups, sorted(chosen, key=lambda column: fold(column.name))


def _load(table: Table, columns: list[Column]) -> Table:
    """Read a Parquet file's columns once, rather than once for each check."""
    if not table.on_disk:
        return table
    keys = {column.key for column in columns}
    names = {k: n for k, n in table.names.items() if k in keys or names_a_person(n)}
    limits.check_cells(table.n_rows, len(names))
    return replace(
        table, frame=table.frame.select(*names).collect().lazy(), names=names
    )


def _evaluate(table: Table, values: pl.Expr) -> pl.Series:
    # Not under the user's name, which Polars could take for a pattern, like "^a$".
    frame = table.frame.select(values=values).cast({pl.Enum: pl.String})
    return frame.collect().to_series()


def _check_size(
    n_rows: int, width: int, features: list[Column], codes: list[str]
) -> None:
    """Refuse too many cells from the first rows alone, before converting the rest."""
    if n_rows * (width + MAX_CATEGORIES * len(features)) <= limits.CELLS:
        return
    for column in features:
        width += min(least_width(column, is_among(column.name, codes)), MAX_CATEGORIES)
        limits.check_cells(n_rows, width)


def _check_target(y: pl.Series, args: Namespace) -> None:
    name, counts = quoted(args.target), sorted(y.unique_counts())
    if len(counts) < 2:
        raise InputError(
            f"Column {name} holds {quoted(y[0])} in every row, so there is nothing to "
            "learn. Check --target."
        )
    if METRICS[args.metric].prediction == "number":
        return
    if y.dtype.is_float():
        raise InputError(
            f"Column {name} has fractions as classes, which scikit-learn cannot train "
            "on. Recode them as whole numbers or words, or use --metric squared_error."
        )
    if counts[-2] < (needed := args.cv or 2):
        raise InputError(
            f"Column {name} needs two classes of at least {needed:,} rows each, to "
            f"train and audit, but the second has {counts[-2]:,}. Use more rows"
            f"{' or fewer folds' if args.cv else ''}."
        )


def _read_features(
    columns: list[Column], codes: list[str], y: pl.Series
) -> tuple[dict[str, pl.Series], dict[str, pl.Series]]:
    """Return the numeric and the categorical features, and say which they are."""
    if not columns:
        console.warn(
            "The file has no features besides the attributes, so the blind model "
            "predicts the same for everyone."
        )
        return {}, {}
    table = columns[0].table
    forced = {find(table, name).key for name in codes}
    by_kind: dict[str, dict[str, pl.Series]] = defaultdict(dict)
    for column in columns:
        kind, expression = read_feature(column, column.key in forced)
        values = _evaluate(column.table, expression)
        if values.n_unique() == 1:
            kind = "constant"
        elif kind != "dates":
            suspects.warn_of_row_id(column.name, values)
            suspects.warn_of_leak(column.name, values, y)
        by_kind[kind][column.name] = values
    for kind in ("numbers", "dates", "categories"):
        if by_kind[kind]:
            console.note(f"Features read as {kind}: {listed(by_kind[kind], 100)}.")
    if by_kind["constant"]:
        console.note(
            f"Left out, as empty or constant: {listed(by_kind['constant'], 100)}."
        )
    many = [
        n for n, s in by_kind["categories"].items() if s.n_unique() > MAX_CATEGORIES
    ]
    if many:
        console.note(
            f"Categories beyond the {MAX_CATEGORIES - 1} most common are pooled in: "
            f"{listed(many, 100)}."
        )
    return by_kind["numbers"] | by_kind["dates"], by_kind["categories"]


def _to_pandas(values: pl.Series) -> pd.Series:
    """Convert without turning codes or booleans into floats, or rounding a time."""
    if values.dtype.is_temporal() or values.dtype.is_decimal():
        codes, distinct = factorize(as_column(values, values.name), values.name)
        return pd.Series(pd.Series(distinct, dtype=object).array[codes], dtype=object)
    if values.dtype.is_float() or not (values.dtype == pl.String or values.has_nulls()):
        return pd.Series(values.to_numpy(writable=True))
    return pd.Series(values.to_list(), dtype=object)


def _fit_and_audit(
    auditor: PersonalizationAuditor,
    X: pd.DataFrame,
    target: pl.Series,
    args: Namespace,
    models: str,
    seed: int,
) -> Audit:
    y, n_rows = _to_pandas(target).to_numpy(), len(target)
    counts = sorted(target.unique_counts())
    has_classes = METRICS[args.metric].prediction != "number"
    stratify = has_classes and counts[0] >= (args.cv or 2)
    settings = {"epsilon": args.epsilon, "alpha": args.alpha}

    if args.cv:
        if args.cv > n_rows:
            raise InputError(
                f"--cv {args.cv} needs a row for each fold, but the file has "
                f"{count(n_rows, 'row')}. Use fewer folds."
            )
        folds = StratifiedKFold if stratify else KFold
        auditor.set_params(cv=folds(args.cv, shuffle=True, random_state=seed))
        console.note(
            f"Training {models} on each of {args.cv} folds, and auditing all "
            f"{n_rows:,} rows out of fold (seed {seed})."
        )
        with console.progress("Training"):
            return auditor.fit(X, y).audit(**settings)

    share = args.test_size or 0.5
    n_test = math.ceil(share * n_rows)
    fewest = min(n_test, n_rows - n_test)
    if fewest < 2:
        raise InputError(
            f"Holding out {share:g} of {count(n_rows, 'row')} leaves "
            f"{n_rows - n_test} to train on and {n_test} to audit. Use more rows, or "
            "another --test-size."
        )
    X_train, X_test, y_train, y_test = train_test_split(
        X,
        y,
        test_size=n_test,
        stratify=y if stratify and fewest >= len(counts) else None,
        random_state=seed,
    )
    console.note(
        f"Training {models} on {len(y_train):,} rows, and auditing the other "
        f"{n_test:,} (seed {seed})."
    )
    with console.progress("Training"):
        auditor.fit(X_train, y_train)
    with console.progress("Auditing"):
        return auditor.audit(X_test, y_test, **settings)
