"""Read dates, where it is certain what they mean, or where --date-format says so.

One parser reads them all, Polars' `to_datetime`. The libraries that guess a format
settle the order of day and month, and the century, without saying so. Here each usual
format is tried on the whole column, and a column that fits two is refused.
"""

import re
from collections.abc import Collection, Sequence
from datetime import date

import polars as pl

from sklearn_bop._cli.console import InputError, quoted
from sklearn_bop._cli.reading.numbers import NEEDS_VALUE, read_numbers, text_of
from sklearn_bop._cli.reading.table import FileColumn, FileTable, find, is_among

_LIKE_A_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4})($|[ T]\d\d?:)"
)
_LIKE_A_MONTH = r"^\d{4}-(0[1-9]|1[0-2])$"
_SEPARATORS = r"[-/. ,]+"
_DAY_FORMATS = (
    *("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%B-%Y", "%B-%d-%Y"),
    *("%y-%m-%d", "%d-%m-%y", "%m-%d-%y", "%d-%B-%y"),
)
_CLOCK = r"[ T](\d\d?:\d\d.*)$"
_CLOCK_FORMATS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_ZONE = r" ?(Z|UTC|[-+]\d\d(?::?\d\d)?)$"
_MICROSECONDS_A_DAY = 86_400_000_000

_NEARLY_ALL = 0.9
# Years of two digits that are this close together are in one century. Which one
# changes neither their order nor their distances, and nothing else is used.
_FEW_YEARS = 25

# Dates that would pass for numbers. Each format has a pattern that nearly every cell
# must match, and one that some cell must match. A first zero is often lost.
_D, _DD = r"(0?[1-9]|[12]\d|3[01])", r"(0[1-9]|[12]\d|3[01])"
_M, _MM = r"(0?[1-9]|1[0-2])", r"(0[1-9]|1[0-2])"
_YYYY = r"(19|20)\d\d"
_IN_DIGITS = {
    "%m.%Y": (rf"{_M}\.(19|20)\d\d?", r"\.\d{4}"),
    "%m%Y": (_M + _YYYY, r"\d{6}"),
    "%m%d%Y": (_M + _DD + _YYYY, ""),
    "%d%m%Y": (_D + _MM + _YYYY, ""),
    "%m%d%y": (rf"{_M}{_DD}\d\d", r"\d{6}"),
    "%d%m%y": (rf"{_D}{_MM}\d\d", r"\d{6}"),
    "%y%m%d": (rf"\d\d{_MM}{_DD}", ""),
}
# As features, these are more likely to be codes or measurements.
_TIMES_IN_DIGITS = _IN_DIGITS | {
    "%m%y": (rf"{_M}\d\d", r"^0"),
    "%m.%y": (rf"{_M}\.\d\d", r"^0"),
    "%Y.%m": (rf"{_YYYY}\.{_M}", r"\.1[0-2]"),
    "%m%d%Y%H%M": (rf"{_M}{_DD}{_YYYY}\d{{4}}", ""),
    "%d%m%Y%H%M": (rf"{_D}{_MM}{_YYYY}\d{{4}}", ""),
    "%m%d%Y%H%M%S": (rf"{_M}{_DD}{_YYYY}\d{{6}}", ""),
    "%d%m%Y%H%M%S": (rf"{_D}{_MM}{_YYYY}\d{{6}}", ""),
}


def check_date_formats(
    table: FileTable, dated: Sequence[FileColumn], binned: Sequence[str]
) -> None:
    """Refuse a --date-format without effect. Only `dated` columns can hold dates."""
    seen = set()
    for name, form in table.request.date_formats:
        is_dated = is_among(name, [column.name for column in dated])
        if not (is_dated or (form == "number" and is_among(name, binned))):
            raise InputError(
                f"--date-format names {quoted(name)}, but dates are read only in "
                "--time and in features that are not --categorical. Correct the name, "
                "or remove the flag."
            )
        key = find(table, name).key
        if key in seen:
            raise InputError(f"--date-format names {quoted(name)} twice. Keep one.")
        seen.add(key)


def given_format(column: FileColumn) -> str | None:
    """Return what --date-format says of a column: a format, or the word "number"."""
    for name, form in column.table.request.date_formats:
        if is_among(column.name, [name]) and find(column.table, name).key == column.key:
            return form
    return None


def read_times(column: FileColumn) -> pl.Expr:
    """Read dates, months such as 2024-01, or numbers, as numbers in the same order."""
    remedy = (
        "--time needs a date such as 2024-01-31, or a number, in every row. Describe "
        "other dates with --date-format."
    )
    form = given_format(column)
    if form == "number":
        return read_numbers(column, remedy=remedy, required=True)
    if form is not None:
        times = read_dates(column, form, remedy)
    elif column.dtype.is_temporal():
        times = column.cells.to_physical()
    elif looks_like_dates(column):
        times = read_dates(column, None, remedy)
    elif _share_matching(column, _LIKE_A_MONTH) > 0.5:
        times = read_dates(column, "%Y-%m", remedy)
    else:
        _refuse_digits(column, _formats_in_digits(_sample(column), _TIMES_IN_DIGITS))
        return read_numbers(column, remedy=remedy, required=True)
    column.refuse(times.is_null(), NEEDS_VALUE)
    return times


def looks_like_dates(column: FileColumn) -> bool:
    """Tell whether nearly every filled cell looks like a date in a usual format."""
    return _share_matching(column, _LIKE_A_DATE) > _NEARLY_ALL


def _share_matching(column: FileColumn, pattern: str) -> float:
    text = text_of(column)
    filled, matching = column.table.compute(
        text.count(), text.str.contains(pattern).sum()
    )
    return matching / max(filled, 1)


def read_dates(column: FileColumn, given: str | None, remedy: str) -> pl.Expr:
    """Return days since 1970, by the `given` format or else the usual one that fits."""
    forms = _DAY_FORMATS if given is None else [given]
    text = text_of(column)
    day = text.str.replace(_CLOCK, "").str.replace_all(_SEPARATORS, "-")
    readings = {form: _parse(day, form) for form in forms}
    counts = column.table.compute(*(dates.count() for dates in readings.values()))
    fitting = [f for f, n in zip(readings, counts, strict=True) if n == max(counts)]
    form, dates = fitting[0], readings[fitting[0]]
    time = _time_of_day(column)

    expected = f"in the format {given}" if given else "like the others"
    unread = text.is_not_null() & (dates.is_null() | time.is_null())
    column.refuse(unread, f"which is not a date {expected}. {remedy}")
    for rival in fitting[1:]:
        first = "the year, the day" if "%y" in form else "the day"
        column.refuse(
            readings[rival].ne_missing(dates),
            f"where {first} or the month could come first. Say which with "
            f"{_flags(column, fitting)}, or write dates as 2024-01-31.",
        )
    if "%y" in form:
        dates = _settle_century(column, dates, form)
    return (dates.dt.epoch("us") + time) / _MICROSECONDS_A_DAY


def _parse(day: pl.Expr, form: str) -> pl.Expr:
    """Parse text whose separators are dashes. It is null where it does not fit."""
    form = re.sub(_SEPARATORS, "-", form).replace("%b", "%B")  # %B reads both.
    example = date(2000, 1, 1).strftime(form)
    if example.isdigit():  # Saved as a number, 06302022 loses its zero.
        day = day.str.zfill(len(example))
    if "%Y" in form:  # The parser would read "24" as the year 24.
        day = pl.when(day.str.contains(r"\d{4}")).then(day)
    if re.search("%[mB]", form) and "%d" not in form:
        day, form = day + "-01", form + "-%d"
    return day.str.to_datetime(form, strict=False, time_unit="us")


def _time_of_day(column: FileColumn) -> pl.Expr:
    """Return microseconds from the date's midnight in UTC, or null if unreadable."""
    written = text_of(column).str.extract(_CLOCK)
    if not column.table.compute(written.count())[0]:
        return pl.lit(0)
    clock = written.str.replace(_ZONE, "").fill_null("00:00")
    time = pl.coalesce(clock.str.to_time(form, strict=False) for form in _CLOCK_FORMATS)
    zone = written.str.extract(_ZONE).str.replace("UTC", "Z")
    midnight = "1970-01-01 00:00 " + zone.fill_null("Z")
    shift = midnight.str.to_datetime("%F %R %#z", strict=False).dt.epoch("us")
    if column.table.compute((shift != 0).sum())[0]:
        column.refuse(
            written.is_not_null() & zone.is_null(),
            "which has no time zone, though other cells have one. Give all of them an "
            "offset such as +01:00, or none.",
        )
    return time.cast(pl.Int64) // 1000 + shift


def _settle_century(column: FileColumn, dates: pl.Expr, form: str) -> pl.Expr:
    """Put years of two digits in their century, or refuse if that is in doubt."""
    year = dates.dt.year()
    earliest = column.table.request.earliest_year
    # The flag speaks only for the columns in --date-format.
    if earliest is not None and given_format(column) is not None:
        meant = earliest + (year - earliest) % 100
        return dates.dt.offset_by(pl.format("{}y", meant - year))
    (span,) = column.table.compute((year.max() - year.min()).fill_null(0))
    if span > _FEW_YEARS:
        raise InputError(
            f"Column {quoted(column.name)} has years of two digits that are far apart, "
            f"so their century is not certain. Give {_flags(column, [form])} and the "
            "earliest year that it can hold, as in --earliest-year 1930, or write the "
            "years in full."
        )
    return dates


def _flags(column: FileColumn, forms: Sequence[str]) -> str:
    """Write the flag for each format, with the separator that the column uses."""
    found = re.search(_SEPARATORS, "".join(_sample(column)[:1]))
    separator = found[0] if found else "-"
    values = (f"{column.name}={form.replace('-', separator)}" for form in forms)
    return " or ".join(f'--date-format "{value}"' for value in values)


def are_months(texts: Collection[str]) -> bool:
    """Recognize names such as 10.2020, which as a number would become 10.202."""
    return all(re.fullmatch(rf"{_M}\.{_YYYY}", text) for text in texts)


def dates_in_digits(column: FileColumn) -> list[str]:
    """Find the formats of dates, such as 06302022, that a column's numbers fit."""
    if given_format(column) is not None:
        return []
    texts = _sample(column)
    # One or two numbers fit a format by chance.
    return _formats_in_digits(texts, _IN_DIGITS) if len(set(texts)) > 2 else []


def refuse_dates_in_digits(column: FileColumn) -> None:
    """Refuse a feature of dates that would be out of order if read as numbers."""
    _refuse_digits(column, dates_in_digits(column))


def _refuse_digits(column: FileColumn, forms: Sequence[str]) -> None:
    if forms:
        raise InputError(
            f"Column {quoted(column.name)} holds values such as "
            f"{quoted(_sample(column)[0])}, which could be dates or numbers. Say which "
            f"with {_flags(column, [*forms, 'number'])}."
        )


def _formats_in_digits(
    texts: Sequence[str], patterns: dict[str, tuple[str, str]]
) -> list[str]:
    def fits(pattern: str) -> bool:
        matches = list(filter(re.compile(pattern).fullmatch, texts))
        return len(matches) > _NEARLY_ALL * len(texts)

    if fits(rf"{_YYYY}({_MM}|\.{_MM})"):  # Months such as 201106 are in order already.
        return []
    return [
        form
        for form, (pattern, sign) in patterns.items()
        if fits(pattern) and any(re.search(sign, text) for text in texts)
    ]


def _sample(column: FileColumn) -> list[str]:
    """Take the texts of about a thousand rows, from all over the column."""
    table = column.table
    rows = table.frame.select(column.key).with_row_index("row")
    # By hash, since every twelfth row of a panel could be the same month.
    taken = rows.filter(pl.col("row").hash() % (table.n_rows // 1000 + 1) == 0)
    texts = taken.collect(engine="streaming").select(text_of(column))
    return texts.to_series().drop_nulls().to_list()
