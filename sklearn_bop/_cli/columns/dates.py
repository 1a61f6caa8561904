"""Read a column of dates as a number of days."""

import polars as pl

from sklearn_bop._cli.columns.numbers import text_of
from sklearn_bop._cli.files.table import Column

_LIKE_A_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4})($|[ T]\d\d?:)"
)
_TIME = r"[ T](\d\d?:\d\d.*)$"
_DAYS = ["%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%B-%Y", "%B-%d-%Y"]
_DAYS += [form.replace("Y", "y") for form in _DAYS[1:]]
_TIMES = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")


def read_dates(column: Column, *, remedy: str) -> pl.Expr | None:
    """Return days since 1970, or None unless nearly every cell looks like a date."""
    table, text = column.table, text_of(column)
    filled, like = table.compute(text.count(), text.str.contains(_LIKE_A_DATE).sum())
    if like <= 0.9 * filled:
        return None

    day = text.str.replace(_TIME, "").str.replace_all(r"[/. ,]+", "-")
    full_year = day.str.contains(r"\d{4}")
    # %Y would read "24" as the year 24.
    readings = [
        pl.when(full_year == ("%Y" in form))
        .then(day)
        .str.to_date(form, strict=False)
        .cast(pl.Float64)
        for form in _DAYS
    ]
    counts = table.compute(*(reading.count() for reading in readings))
    days, *rivals = (
        r for r, n in zip(readings, counts, strict=True) if n == max(counts)
    )

    # The clock time as written: a time zone moves a date by less than a day.
    clock = text.str.extract(_TIME).str.replace(r" ?(Z|UTC|[-+]\d\d:?\d\d)$", "")
    time = pl.coalesce(clock.str.to_time(form, strict=False) for form in _TIMES)
    values = days + pl.when(clock.is_null()).then(0).otherwise(
        time.cast(pl.Int64) / 864e11
    )

    unread = text.is_not_null() & values.is_null()
    column.refuse(unread, f"which is not a date like the others. {remedy}")
    for rival in rivals:
        column.refuse(
            rival != days,
            "where the day or the month could come first. Write dates as 2024-01-31, "
            "or leave the column out with --ignore.",
        )
    return values
