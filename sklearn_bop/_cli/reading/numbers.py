"""Read numbers as people and spreadsheets write them."""

from string import ascii_lowercase

import polars as pl

from sklearn_bop._cli.console import InputError, note, quoted
from sklearn_bop._cli.reading.table import BLANKS, FileColumn, FileTable
from sklearn_bop._text import count

MISSING_CODES = frozenset(f".{letter}" for letter in ascii_lowercase + "_")
"""The codes by which Stata and SAS say why a value is missing, in lower case."""

NO_VALUE = frozenset(
    {"na", "n/a", "n.a.", "nan", "<na>", "nat", "null", "none", "\\n", "?", "-", "."}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
    | MISSING_CODES
)
"""What programs write in place of a number, in lower case."""

NEEDS_VALUE = (
    "but every row needs a value there. No row is dropped for you: fill these in, or "
    "delete the rows."
)

_LOOK_ALIKES = {chr(0xFF10 + digit): str(digit) for digit in range(10)} | dict(
    zip("\uff0e\uff0d\u2212\u2013\u2019\u00a0\u2009\u202f", ".---'   ", strict=True)
)
_LARGEST = 1e100  # Squares, and sums of squares, must stay finite.
_CURRENCY = "[$€£¥₹]"


def as_text(cells: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Write cells of any type as text; a duration is its number of seconds."""
    if isinstance(dtype, pl.Duration):
        per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}[dtype.time_unit]
        cells = cells.to_physical() / per_second
    return cells.cast(pl.String)


def has_numbers(column: FileColumn) -> bool:
    """Tell whether the file itself types a column as numbers."""
    return column.dtype.is_numeric() or column.dtype == pl.Duration


def text_of(column: FileColumn) -> pl.Expr:
    """Strip the cells, and make null those that stand for a missing number."""
    text = as_text(column.cells, column.dtype).str.strip_chars(BLANKS)
    absent = text.is_in(["", *column.table.request.missing])
    return pl.when(~(absent | text.str.to_lowercase().is_in(list(NO_VALUE)))).then(text)


def parse(text: pl.Expr, decimal: str) -> pl.Expr:
    """Convert text with a decimal "point" or "comma"; null where it is no number."""
    mark, other = (r"\.", ",") if decimal == "point" else (",", r"\.")
    text = (
        text.str.replace_many(list(_LOOK_ALIKES), list(_LOOK_ALIKES.values()))
        .str.replace(rf"^([-(]?){_CURRENCY} ?| ?{_CURRENCY}$", "${1}")
        .str.replace(r"^\(([^-+].*)\)$|^([^-+].*)-$", "-${1}${2}")
    )
    digits = text.str.replace(r" ?%$", "")
    whole = rf"(\d+|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)"
    form = rf"(?i)^[-+]?(({whole}({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?|inf|infinity)$"
    plain = digits.str.replace_all(rf"[{other} ']", "").str.replace(mark, ".")
    value = pl.when(digits.str.contains(form)).then(
        plain.cast(pl.Float64, strict=False)
    )
    return pl.when(text.str.ends_with("%")).then(value / 100).otherwise(value)


def read_numbers(column: FileColumn, *, remedy: str, required: bool) -> pl.Expr:
    """Read finite numbers. Unless `required`, some may be missing."""
    # Widening a float32 would move it off a bin's edge: 24.9 becomes 24.8999996.
    precision = pl.Float32 if column.dtype == pl.Float32 else pl.Float64
    if column.dtype == pl.Duration:
        values = as_text(column.cells, column.dtype).cast(precision)
    elif column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cells.cast(precision)
    elif (bare := _bare_numbers(column)) is not None:
        return bare
    else:
        values = _from_text(column, remedy)
    codes = pl.Series(column.table.request.missing, dtype=pl.String)
    if len(codes := codes.cast(precision, strict=False).drop_nulls()):
        values = pl.when(~values.is_in(codes.implode())).then(values)

    huge = values.cast(pl.Float64).abs() > _LARGEST
    column.refuse(huge, f"which is too large to compute with. {remedy}")
    if required:
        column.refuse(values.is_null(), NEEDS_VALUE)
    return values


def read_durations(column: FileColumn) -> pl.Expr:
    """Read the column of --duration."""
    remedy = "--duration needs the time to each row's event or last contact."
    values = read_numbers(column, remedy=remedy, required=True)
    column.refuse(values < 0, f"which is negative. {remedy}")
    return values


def _is_european(table: FileTable) -> bool:
    return table.separator == ";" or table.request.decimal == "comma"


def _bare_numbers(column: FileColumn) -> pl.Expr | None:
    """Check in one pass the usual column, whose every cell is a plain number."""
    table = column.table
    if _is_european(table) or table.request.missing:
        return None
    values = as_text(column.cells, column.dtype).cast(pl.Float64, strict=False)
    (n_sound,) = table.compute((values.abs() <= _LARGEST).sum())  # NaN is larger.
    return values if n_sound == table.n_rows else None


def _from_text(column: FileColumn, remedy: str) -> pl.Expr:
    table, text = column.table, text_of(column)
    plain = text.cast(pl.Float64, strict=False)
    written, filled, n_plain, n_points = table.compute(
        (as_text(column.cells, column.dtype).str.strip_chars(BLANKS) != "").sum(),
        text.count(),
        plain.is_not_nan().sum(),
        text.str.contains(".", literal=True).sum(),
    )
    if written > filled:
        note(
            f"Column {quoted(column.name)}: {count(written - filled, 'cell')} with "
            "a marker such as NA read as missing."
        )
    if n_plain == filled and not (_is_european(table) and n_points):
        return plain

    decimal = table.request.decimal or _decimal_mark(column, text)
    values = parse(text, decimal)
    unread = text.is_not_null() & values.is_null()
    symbols = text.str.extract(f"({_CURRENCY})").drop_nulls()
    n_unread, n_symbols = table.compute(unread.sum(), symbols.n_unique())
    if n_unread:
        other = parse(text, "comma" if decimal == "point" else "point")
        column.refuse(
            unread & other.is_not_null(),
            f"but is otherwise read with a decimal {decimal}. Write its numbers alike, "
            "or name the mark with --decimal.",
        )
        column.refuse(unread, f"which is not a number. {remedy}")
    if n_symbols > 1:
        raise InputError(
            f"Column {quoted(column.name)} mixes currencies. Convert it to one."
        )
    return values


def _decimal_mark(column: FileColumn, text: pl.Expr) -> str:
    """Tell the decimal mark from the column, or else from the rest of the file."""
    table = column.table
    point, comma = parse(text, "point"), parse(text, "comma")
    doubtful = text.filter(point != comma)
    n_point, n_comma, n_doubtful, n_with_comma = table.compute(
        point.count(), comma.count(), doubtful.len(), doubtful.str.contains(",").sum()
    )
    if n_point != n_comma or not n_doubtful:
        return "point" if n_point >= n_comma else "comma"

    marks = _clear_marks(table.whole or table)
    if marks == {"point"}:
        return "point"
    if marks == {"comma"} and table.separator in (";", "\t"):
        return "comma"
    if not marks and not n_with_comma and table.separator != ";":
        return "point"
    raise InputError(
        f"{column.describe(point != comma)}, where the mark could separate decimals "
        "or thousands. Say which with --decimal point or --decimal comma."
    )


def _clear_marks(table: FileTable) -> set[str]:
    """Find the marks that some number in the first rows can only use for decimals."""
    if table.request.training and table.first_rows:
        # Columns that --features leaves out are not read, but are evidence too.
        cells = pl.Series([cell for row in table.first_rows() for cell in row])
    else:
        head = table.frame.head(1000).cast({pl.Enum: pl.String})
        cells = pl.concat(head.select(pl.col(pl.String)).collect().get_columns())
    cells = cells.str.strip_chars(BLANKS)
    return {
        name
        for name, mark in (("point", r"\."), ("comma", ","))
        if cells.str.contains(rf"^-?(0{mark}\d+|\d+{mark}(\d{{1,2}}|\d{{4,}}))$").any()
    }
