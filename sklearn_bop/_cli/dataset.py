"""Turn a file into rows to train on, and say which columns are features."""

from argparse import Namespace
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from sklearn_bop._caveats import Caveat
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
from sklearn_bop._cli.models import MAX_CATEGORIES
from sklearn_bop._cli.sampling import Sampling
from sklearn_bop._data.codes import factorize
from sklearn_bop._data.columns import as_column
from sklearn_bop._data.sampling import read_sampling
from sklearn_bop._tally.metrics import METRICS


@dataclass(frozen=True)
class Dataset:
    """The rows in memory, and the role of each column of `X`."""

    X: pd.DataFrame
    y: NDArray[Any]
    weights: NDArray[np.float64] | None
    clusters: NDArray[np.intp] | None
    attributes: list[str]
    bins: dict[str, list[float]]
    numbers: list[str]
    categories: list[str]
    pos_label: Any
    caveats: list[Caveat]


def read_dataset(table: Table, args: Namespace) -> Dataset:
    """Check and convert the columns that the flags select."""
    sampling = Sampling.find(table, args)
    target, groups, features = _choose_columns(table, args, sampling)
    table = _load(table, [target, *groups, *features, *sampling.columns])
    alone = table.split()
    target = replace(target, table=table)
    groups = [replace(column, table=table) for column in groups]
    features = [replace(column, table=alone[column.key]) for column in features]

    if METRICS[args.metric].prediction == "number":
        remedy = f"{args.metric} needs one: correct it, or use another --metric."
        outcome = read_numbers(target, remedy=remedy, required=True)
        read = Classes([outcome.cast(pl.Float64)], None, None)
    else:
        read = read_classes(target, [], args.labels, args.pos_label)
    y = _evaluate(table, read.columns[0])
    _check_target(y, args)
    weights, clusters = _read_sampling(table, args)
    attributes = read_attributes(groups, args.bins)
    X = {name: _evaluate(table, value) for name, value in attributes.values.items()}
    width = sum(1 if name in attributes.bins else X[name].n_unique() for name in X)
    _check_size(table.n_rows, width, features, args.categorical)
    numbers, categories = _read_features(features, args.categorical, y)
    caveats = [] if args.clusters else suspects.warn_of_repeated_people(table)
    widths = (min(s.n_unique(), MAX_CATEGORIES) for s in categories.values())
    limits.check_cells(table.n_rows, width + len(numbers) + sum(widths))
    columns = X | numbers | categories
    return Dataset(
        X=pd.DataFrame({name: _to_pandas(values) for name, values in columns.items()}),
        y=_to_pandas(y).to_numpy(),
        weights=weights,
        clusters=clusters,
        attributes=list(X),
        bins=attributes.bins,
        numbers=list(numbers),
        categories=list(categories),
        pos_label=read.pos_label,
        caveats=caveats,
    )


def _choose_columns(
    table: Table, args: Namespace, sampling: Sampling
) -> tuple[Column, list[Column], list[Column]]:
    target = find(table, args.target)
    groups = [find(table, name) for name in args.groups]
    chosen = [find(table, name) for name in args.features]
    ignored = [column for name in args.ignore for column in find_all(table, name)]
    roles = {"--target": [target], "--groups": groups}
    check_one_role_each(roles | {"--features": chosen, "--ignore": ignored})
    sampling.check_apart(target=[target], groups=groups, features=chosen)
    if not chosen:
        taken = {c.key for c in (target, *groups, *ignored, *sampling.columns)}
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
    for column in chosen:
        column.check_flat()
    keys = {column.key for column in chosen}
    for name in args.categorical:
        if find(table, name).key not in keys:
            raise InputError(
                f"--categorical names {quoted(name)}, which is not a feature. Remove "
                "it there: an attribute without --bins is always categorical."
            )
    # Sorted, so that the order of the file's columns cannot change a forest.
    return target, groups, sorted(chosen, key=lambda column: fold(column.name))


def _read_sampling(
    table: Table, args: Namespace
) -> tuple[NDArray[np.float64] | None, NDArray[np.intp] | None]:
    weight, parts = Sampling.find(table, args).read()
    with library_errors():
        weights, clusters = read_sampling(
            None if weight is None else _evaluate(table, weight),
            {str(i): _evaluate(table, part) for i, part in enumerate(parts)} or None,
            table.n_rows,
        )
    # Numbered as they appear, so that the split does not depend on the ids' type.
    return weights, None if clusters is None else pd.factorize(clusters)[0]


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
