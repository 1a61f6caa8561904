"""Turn a file into rows to train on.

Choose the columns that are features, read each as numbers, dates or categories, and
warn of those that would mislead, such as a row id or a copy of the target.
"""

import re
from argparse import Namespace
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from sklearn_bop import _limits
from sklearn_bop._caveats import Caveat
from sklearn_bop._cli import console, limits
from sklearn_bop._cli.arguments import is_regression
from sklearn_bop._cli.console import InputError, library_errors, listed, quoted, warn
from sklearn_bop._cli.reading import dates
from sklearn_bop._cli.reading.categories import (
    Classes,
    find_categories,
    interpret,
    read_classes,
    warn_of_spellings,
    without_missing_codes,
)
from sklearn_bop._cli.reading.groups import (
    SamplingColumns,
    read_attributes,
    warn_of_repeated_people,
)
from sklearn_bop._cli.reading.numbers import (
    has_numbers,
    parse,
    read_durations,
    read_numbers,
    text_of,
)
from sklearn_bop._cli.reading.table import (
    FileColumn,
    FileTable,
    check_one_role_each,
    find,
    find_all,
    fold,
    is_among,
    names_a_person,
)
from sklearn_bop._cli.splits import Dataset, Times
from sklearn_bop._data.clusters import UNIT_NUMBERS, each_way
from sklearn_bop._data.codes import factorize
from sklearn_bop._data.columns import as_column
from sklearn_bop._data.sampling import read_sampling

_REMEDY = (
    "Correct it, list it in --missing, or name the column in --categorical or --ignore."
)

_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|key|index|uuid|mrn|no|nr)([^a-z]|$))|[a-z]I[dD]$"
)
_ENOUGH_ROWS = 20
# A target of up to so many different numbers is taken to hold classes.
_FEW_VALUES = 10
# What pandas, Dask and R call an index that had no name.
_INDEX = re.compile(
    r"Unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__|\.\.\.1"
)
# These could be a feature's names too.
_PERHAPS_INDEX = re.compile(r"index|level_0|X(\.\d+)?|rownames?|row\.names")


def read_dataset(table: FileTable, args: Namespace) -> Dataset:
    """Check and convert the columns that the flags select."""
    for name in args.blind_to:
        if not is_among(name, args.groups):
            raise InputError(
                f"--blind-to names {quoted(name)}, which is not in --groups "
                f"({listed(args.groups)}). Add it there."
            )
    sampling = SamplingColumns.find(table, args)
    time = [] if args.time is None else [find(table, args.time)]
    duration = [] if args.duration is None else [find(table, args.duration)]
    target, groups, features = _choose_columns(table, args, sampling, time, duration)
    dated = [c for c in features if not is_among(c.name, args.categorical)]
    dates.check_date_formats(table, dated + time, [name for name, _ in args.bins])
    others = *sampling.columns, *time, *duration
    table = _load(table, [target, *groups, *features, *others])
    alone = table.split()
    target = replace(target, table=table)
    groups = [replace(column, table=table) for column in groups]
    features = [replace(column, table=alone[column.key]) for column in features]

    if is_regression(args):
        remedy = f"{args.metric} needs one: correct it, or use another --metric."
        if args.cutoff is not None:
            remedy = "--cutoff needs one: correct it, or remove --cutoff."
        elif args.command == "review":
            remedy = "Correct it, or if these are classes, give --model logistic."
        outcome = read_numbers(target, remedy=remedy, required=True)
        read = Classes([outcome.cast(pl.Float64)], None, None)
    else:
        read = read_classes(target, [], args.labels, args.pos_label)
    y = _evaluate(table, read.columns[0])
    _check_target(y, args)
    weights, clusters, caveats = _read_sampling(table, args)
    attributes = read_attributes(groups, args.bins)
    X = {name: _evaluate(table, value) for name, value in attributes.values.items()}
    width = sum(1 if name in attributes.bins else X[name].n_unique() for name in X)
    _check_size(table.n_rows, width, features, args.categorical)
    numbers, categories = _read_features(features, args.categorical, y)
    caveats += [] if args.clusters else warn_of_repeated_people(table)
    widths = (min(s.n_unique(), _limits.FEATURE_VALUES) for s in categories.values())
    limits.check_cells(table.n_rows, width + len(numbers) + sum(widths))
    columns = X | numbers | categories
    return Dataset(
        X=pd.DataFrame({name: _to_pandas(values) for name, values in columns.items()}),
        y=_to_pandas(y).to_numpy(),
        durations=_read_durations(replace(duration[0], table=table))
        if duration
        else None,
        weights=weights,
        clusters=clusters,
        times=_read_times(replace(time[0], table=table)) if time else None,
        attributes=list(X),
        bins=attributes.bins,
        blind_to=[name for name in attributes.values if is_among(name, args.blind_to)],
        pos_label=read.pos_label,
        caveats=caveats,
    )


def target_is_quantity(table: FileTable, args: Namespace) -> bool:
    """Tell a target of amounts from one of classes, where no --metric says which."""
    if args.model in ("linear", "logistic"):
        return bool(args.model == "linear")
    if (args.pos_label, args.threshold, args.capacity, args.horizon) != (None,) * 4:
        return False
    target = find(table, args.target)
    (n_values,) = table.compute(text_of(target).drop_nulls().n_unique())
    return n_values > _FEW_VALUES and (has_numbers(target) or _holds_numbers(target))


def _choose_columns(
    table: FileTable,
    args: Namespace,
    sampling: SamplingColumns,
    time: list[FileColumn],
    duration: list[FileColumn],
) -> tuple[FileColumn, list[FileColumn], list[FileColumn]]:
    target = find(table, args.target)
    groups = [find(table, name) for name in args.groups]
    chosen = [find(table, name) for name in args.features]
    ignored = [column for name in args.ignore for column in find_all(table, name)]
    roles = {"--target": [target], "--groups": groups, "--duration": duration}
    check_one_role_each(roles | {"--features": chosen, "--ignore": ignored})
    check_one_role_each(roles | {"--weights": sampling.weights, "--time": time})
    sampling.check_apart(
        target=[target], groups=groups, features=chosen, duration=duration
    )
    if not chosen:
        used = target, *groups, *ignored, *sampling.columns, *time, *duration
        taken = {column.key for column in used}
        chosen = _other_columns(table, taken, args.categorical)
    keys = {column.key for column in chosen}
    for name in args.categorical:
        if find(table, name).key not in keys:
            raise InputError(
                f"--categorical names {quoted(name)}, which is not a feature. Remove "
                "it there: an attribute without --bins is always categorical."
            )
    # Sorted, so that the order of the file's columns cannot change a forest.
    return target, groups, sorted(chosen, key=lambda column: fold(column.name))


def _other_columns(
    table: FileTable, taken: set[str], categorical: list[str]
) -> list[FileColumn]:
    """Take the columns without a role as features, and say which cannot be."""
    features, indexes, unreadable = [], [], []
    for key, name in table.names.items():
        column = FileColumn(table, key, name)
        if key in taken:
            continue
        if not column.is_readable:
            unreadable.append(name)
        elif _is_index(column) and not is_among(name, categorical):
            indexes.append(name)
        else:
            features.append(column)
    if indexes:
        console.note(
            f"Left out, as an index that pandas or R wrote: {listed(indexes)}. To "
            "train on it, list it in --features."
        )
    if unreadable:
        warn(
            "Left out, as lists, records, intervals or another type that the command "
            f"cannot read: {listed(unreadable)}. To train on such a column, save it as "
            "numbers or text."
        )
    return features


def _read_sampling(
    table: FileTable, args: Namespace
) -> tuple[NDArray[np.float64] | None, NDArray[np.intp] | None, list[Caveat]]:
    weight, parts, caveats = SamplingColumns.find(table, args).read()
    with library_errors():
        weights, clusters, combined = read_sampling(
            None if weight is None else _evaluate(table, weight),
            {str(i): _evaluate(table, part) for i, part in enumerate(parts)} or None,
            table.n_rows,
        )
    if clusters is None:
        return weights, None, caveats
    # Numbered as they appear, so that the split does not depend on the ids' type.
    ways = [pd.factorize(way)[0] for way in each_way(clusters)]
    if len(ways) == 1:
        return weights, ways[0], [*caveats, *combined]
    # The auditor reads crossed columns anew, and must not take them for a survey's.
    return weights, np.column_stack(ways) + UNIT_NUMBERS, caveats


def _read_durations(column: FileColumn) -> NDArray[np.float64]:
    return _evaluate(column.table, read_durations(column)).to_numpy()


def _read_times(column: FileColumn) -> Times:
    order = _evaluate(column.table, dates.read_times(column)).to_numpy()
    return Times(column.name, order, _evaluate(column.table, text_of(column)))


def _load(table: FileTable, columns: list[FileColumn]) -> FileTable:
    """Read a Parquet file's columns once, rather than once for each check."""
    if not table.on_disk:
        return table
    keys = {column.key for column in columns}
    names = {k: n for k, n in table.names.items() if k in keys or names_a_person(n)}
    limits.check_cells(table.n_rows, len(names))
    return replace(
        table, frame=table.frame.select(*names).collect().lazy(), names=names
    )


def _evaluate(table: FileTable, values: pl.Expr) -> pl.Series:
    # Not under the user's name, which Polars could take for a pattern, like "^a$".
    frame = table.frame.select(values=values).cast({pl.Enum: pl.String})
    return frame.collect().to_series()


def _check_size(
    n_rows: int, width: int, features: list[FileColumn], codes: list[str]
) -> None:
    """Refuse too many cells from the first rows alone, before converting the rest."""
    if n_rows * (width + _limits.FEATURE_VALUES * len(features)) <= _limits.CELLS:
        return
    for column in features:
        least = _least_width(column, is_among(column.name, codes))
        width += min(least, _limits.FEATURE_VALUES)
        limits.check_cells(n_rows, width)


def _check_target(y: pl.Series, args: Namespace) -> None:
    name, counts = quoted(args.target), sorted(y.alias("y").value_counts()["count"])
    if len(counts) < 2:
        raise InputError(
            f"Column {name} holds {quoted(y[0])} in every row, so there is nothing to "
            "learn. Check --target."
        )
    if is_regression(args):
        return
    if y.dtype.is_float():
        flag = (
            "--model linear" if args.command == "review" else "--metric squared_error"
        )
        raise InputError(
            f"Column {name} has fractions as classes, which scikit-learn cannot train "
            f"on. Recode them as whole numbers or words, or use {flag}."
        )
    if counts[-2] < (needed := args.cv or 2):
        raise InputError(
            f"Column {name} needs two classes of at least {needed:,} rows each, to "
            f"train and audit, but the second has {counts[-2]:,}. Use more rows"
            f"{' or fewer folds' if args.cv else ''}."
        )


def _read_features(
    columns: list[FileColumn], codes: list[str], y: pl.Series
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
            _warn_of_row_id(column.name, values)
            _warn_of_leak(column.name, values, y)
        by_kind[kind][column.name] = values
    for kind in ("numbers", "dates", "categories"):
        if by_kind[kind]:
            console.note(f"Features read as {kind}: {listed(by_kind[kind], 100)}.")
    if by_kind["constant"]:
        console.note(
            f"Left out, as empty or constant: {listed(by_kind['constant'], 100)}."
        )
    many = [
        n
        for n, s in by_kind["categories"].items()
        if s.n_unique() > _limits.FEATURE_VALUES
    ]
    if many:
        console.note(
            f"Categories beyond the {_limits.FEATURE_VALUES - 1} most common are "
            f"pooled in: {listed(many, 100)}."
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


def read_feature(column: FileColumn, categorical: bool) -> tuple[str, pl.Expr]:
    """Decide whether a column holds "numbers", "dates" or "categories", and read it."""
    if not categorical:
        form = dates.given_format(column)
        if form not in (None, "number"):
            return "dates", dates.read_dates(column, form, _REMEDY)
        dates.refuse_dates_in_digits(column)
        if form == "number" or has_numbers(column) or _holds_numbers(column):
            numbers = read_numbers(column, remedy=_REMEDY, required=False)
            return "numbers", numbers.cast(pl.Float64)
        if dates.looks_like_dates(column):
            return "dates", dates.read_dates(column, None, _REMEDY)
    found = without_missing_codes(find_categories(column))
    values = interpret(found.present, column.table)
    if not all(isinstance(value, bool) for value in values.values()):
        values = {text: text for text in values}
    warn_of_spellings(found, values.values(), "categories", loosely=False)
    return "categories", found.as_values({text: str(v) for text, v in values.items()})


def _least_width(column: FileColumn, categorical: bool) -> int:
    """Count, from its first rows, the fewest columns that a feature is encoded as."""
    head = column.table.frame.head(2000).select(text_of(column)).collect()
    texts = head.to_series().drop_nulls()
    # Too many words for a column of numbers, or of dates such as "May 5, 2024".
    words = (~texts.str.contains(r"^\W*\d|\d, \d{4}")).sum() > len(texts) / 2
    n_values = texts.n_unique()
    return n_values if n_values > 1 and (categorical or words) else int(n_values > 1)


def _holds_numbers(column: FileColumn) -> bool:
    """Tell numbers with a few bad cells from categories such as 0, 1, 2 and "3+"."""
    text = text_of(column)
    filled, plain, codes = column.table.compute(
        text.count(),
        text.cast(pl.Float64, strict=False).count(),
        text.str.contains(r"^0\d+$").sum(),
    )
    if codes or not filled:
        return False
    if plain == filled:
        return True
    number = pl.coalesce(parse(text, "point"), parse(text, "comma"))
    read, distinct = column.table.compute(
        number.count(), number.drop_nulls().n_unique()
    )
    if read == filled or (distinct > 10 and read >= 0.9 * filled):
        return True
    if read > filled / 2:
        warn(
            f"{column.describe(text.is_not_null() & number.is_null())}, so its numbers "
            "are read as categories. If that stands for no value, list it in "
            "--missing; otherwise confirm with --categorical."
        )
    return False


def _is_index(column: FileColumn) -> bool:
    """Tell whether pandas or R wrote a column to number the rows."""
    table = column.table
    if column.name in table.index or _INDEX.fullmatch(column.name):
        return True
    if not _PERHAPS_INDEX.fullmatch(column.name):
        return False
    numbers = text_of(column).cast(pl.UInt64, strict=False).drop_nulls()
    n_different, largest = table.compute(numbers.n_unique(), numbers.max())
    # A sample keeps its rows' numbers, but a measurement called X has gaps too.
    dense = column.name[0] != "X" or largest == table.n_rows
    return n_different == table.n_rows and dense


def _warn_of_row_id(name: str, feature: pl.Series) -> None:
    """Warn of a feature that has another value in every row, and is no measurement."""
    values = feature.drop_nulls()
    if len(values) < _ENOUGH_ROWS or values.n_unique() < 0.99 * len(values):
        return
    if values.dtype.is_numeric():
        whole = (values == values.floor()).all()
        dense = values.sort().diff().median() == 1
        if not (whole and (dense or _ID_NAME.search(name))):
            return
    warn(
        f"Column {quoted(name)} looks like a row id: nearly every row has its "
        "own value. If it is one, leave it out with --ignore."
    )


def _warn_of_leak(name: str, feature: pl.Series, target: pl.Series) -> None:
    """Warn of a feature that is the target under other names."""
    n_values = target.n_unique()
    if len(target) < _ENOUGH_ROWS or feature.n_unique() != n_values:
        return
    pairs = pl.DataFrame({"feature": feature, "target": target})
    few = n_values * 10 <= len(target)
    if feature.equals(target) or (few and pairs.n_unique() == n_values):
        warn(
            f"Column {quoted(name)} gives away the target in every row, so "
            "neither model has a use for the attributes. Leave it out with --ignore."
        )
