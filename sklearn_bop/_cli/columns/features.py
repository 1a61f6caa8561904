"""Read the columns that the models are trained on."""

import polars as pl

from sklearn_bop._cli.columns.categories import (
    find_categories,
    interpret,
    warn_of_spellings,
    without_missing_codes,
)
from sklearn_bop._cli.columns.dates import read_dates
from sklearn_bop._cli.columns.numbers import has_numbers, parse, read_numbers, text_of
from sklearn_bop._cli.console import warn
from sklearn_bop._cli.files.table import Column

_REMEDY = (
    "Correct it, list it in --missing, or name the column in --categorical or --ignore."
)


def read_feature(column: Column, categorical: bool) -> tuple[str, pl.Expr]:
    """Decide whether a column holds "numbers", "dates" or "categories", and read it."""
    if not categorical:
        if has_numbers(column) or _holds_numbers(column):
            numbers = read_numbers(column, remedy=_REMEDY, required=False)
            return "numbers", numbers.cast(pl.Float64)
        if (dates := read_dates(column, remedy=_REMEDY)) is not None:
            return "dates", dates
    found = without_missing_codes(find_categories(column))
    values = interpret(found.present, column.table)
    if not all(isinstance(value, bool) for value in values.values()):
        values = {text: text for text in values}
    warn_of_spellings(found, values.values(), "categories", loosely=False)
    return "categories", found.as_values({text: str(v) for text, v in values.items()})


def least_width(column: Column, categorical: bool) -> int:
    """Count, from its first rows, the fewest columns that a feature is encoded as."""
    head = column.table.frame.head(2000).select(text_of(column)).collect()
    texts = head.to_series().drop_nulls()
    # Too many words for a column of numbers, or of dates such as "May 5, 2024".
    words = (~texts.str.contains(r"^\W*\d|\d, \d{4}")).sum() > len(texts) / 2
    n_values = texts.n_unique()
    return n_values if n_values > 1 and (categorical or words) else int(n_values > 1)


def _holds_numbers(column: Column) -> bool:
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
