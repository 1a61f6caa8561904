"""Read a column whose cells name things: groups, categories or classes.

A name that is spelled in two ways would split its rows in two, so spellings are
checked here, for cluster ids too.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import polars as pl

from sklearn_bop import _limits
from sklearn_bop._cli.console import InputError, listed, note, quoted, warn
from sklearn_bop._cli.reading.numbers import (
    MISSING_CODES,
    NEEDS_VALUE,
    NO_VALUE,
    as_text,
)
from sklearn_bop._cli.reading.table import FileColumn, FileTable, clean

Value = str | int | float | bool

_BOOLEANS = {"true": True, "false": False}
# No leading zero or plus sign, since "007" and "+44" are codes.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+][0-9]{1,3})?")
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
# Curly quotes and long dashes, and the two letters whose case is not one to one.
_TYPOGRAPHY = dict(zip("\u2018\u2019\u2013\u2014\u2212", "''---", strict=True))
_TYPOGRAPHY |= {"\u03c2": "\u03c3", "\u00df": "ss"}
EXPONENT = r"^-?[1-9]([.,][0-9]+)?[eE]\+[0-9]{1,3}$"

_FOR_QUANTITIES = "For a quantity, use --metric squared_error or absolute_error."
_FOR_PROBABILITIES = (
    "For probabilities, give --threshold, or use --metric log_loss, brier or roc_auc."
)
_LIST = "list every class in --labels."


@dataclass(frozen=True)
class Categories:
    """The distinct cells of a column."""

    column: FileColumn
    cells: pl.Series
    texts: list[str | None]
    """Each of `cells` as clean text, or None if it is missing."""

    @property
    def present(self) -> set[str]:
        """The texts, less the missing one."""
        return {text for text in self.texts if text is not None}

    def count(self) -> dict[str, int]:
        """Count the rows that hold each text."""
        text = self.as_values({text: text for text in self.present})
        counts = self.column.table.frame.group_by(text=text).len()
        return dict(counts.collect(engine="streaming").rows())

    def holding(self, texts: Collection[str | None]) -> pl.Expr:
        """Mark the rows that hold any of some texts."""
        cells = self.cells.filter(pl.Series([text in texts for text in self.texts]))
        return self.column.cells.is_in(cells.implode(), nulls_equal=True)

    def refuse(self, texts: Collection[str | None], reason: str) -> None:
        """Raise an error that points at the rows that hold some texts, if any do."""
        if not set(texts).isdisjoint(self.texts):
            self.column.refuse(self.holding(texts), reason)

    def as_values(self, values: Mapping[str, Value]) -> pl.Expr:
        """Replace each cell by the value of its text."""
        new = pl.Series([None if text is None else values[text] for text in self.texts])
        if new.dtype == pl.Null:
            new = new.cast(pl.String)
        if self.cells.dtype == pl.Enum:  # Codes stay small.
            kind = pl.Enum(sorted(set(map(str, values.values()))))
            new = new.cast(kind) if new.dtype == pl.String else new
            new = new.shrink_dtype() if new.dtype.is_integer() else new
            return pl.lit(new).gather(self.column.cells.to_physical())
        integers = new.dtype.is_integer() and self.cells.dtype.is_integer()
        if new.equals(self.cells, check_dtypes=not integers):
            return self.column.cells.cast(new.dtype)
        return self.column.cells.replace_strict(self.cells, new, return_dtype=new.dtype)


def find_categories(
    column: FileColumn, limit: int | None = None, remedy: str = ""
) -> Categories:
    """List a column's distinct cells, and refuse more than `limit`."""
    table = column.table
    too_many = InputError(
        f"Column {quoted(column.name)} has more than the limit of {limit or 0:,} "
        f"different values. {remedy}"
    )
    if isinstance(kind := column.dtype, pl.Enum):
        cells = kind.categories.cast(kind)
    else:
        # An estimate first, since an exact count would hold every value in memory.
        rough = column.cells.hash().approx_n_unique()
        if limit and table.n_rows > 2 * limit and table.compute(rough)[0] > 2 * limit:
            raise too_many
        distinct = table.frame.select(column.key).unique().sort(column.key)
        cells = distinct.collect(engine="streaming").to_series()
    missing = {"", *table.request.missing}
    zeros = "0" * (getattr(cells.dtype, "scale", None) or 1)
    missing |= {f"{text}.{zeros}" for text in missing if re.fullmatch(r"-?\d+", text)}
    written = pl.select(as_text(pl.lit(cells), cells.dtype)).to_series()
    texts = [clean(cell or "") for cell in written]
    if limit and len(set(texts) - missing) > limit:
        raise too_many
    kept = [None if text in missing else text for text in texts]
    categories = Categories(column, cells, kept)
    if limit:
        refuse_two_encodings(column, pl.Series(kept, dtype=pl.String), cells)
    return categories


def refuse_two_encodings(
    column: FileColumn, texts: pl.Series, cells: pl.Series
) -> None:
    """Refuse "Zürich" beside "ZÃ¼rich", which joined exports leave behind."""
    # UTF-8 that is read as Windows-1252 always has one of these letters.
    if not texts.str.contains("[\u00c2-\u00f4]([^!-~]|$)").any():
        return
    present = set(texts.drop_nulls())
    for text in sorted(text for text in present if not text.isascii()):
        if (garbled := clean(text.encode().decode("cp1252", "replace"))) in present:
            column.refuse(
                column.cells.is_in(cells.filter(texts == text).implode()),
                f"and elsewhere {quoted(garbled)}, which is the same in another "
                "encoding. Save the whole file as UTF-8.",
            )


def without_missing_codes(found: Categories) -> Categories:
    """Read Stata's and SAS's codes for a missing value, such as .a, as empty cells."""
    dotted = {text for text in found.present if re.match(r"\.(\D|$)", text)}
    codes = {text for text in dotted if text.lower() in MISSING_CODES}
    # Beside ".py", the text ".c" is a name.
    if not codes or dotted - codes - {"."}:
        return found
    note(
        f"Column {quoted(found.column.name)}: {listed(sorted(dotted))} read as "
        "missing, as in Stata and SAS. To keep them as names, remove the dot."
    )
    return replace(found, texts=[None if t in dotted else t for t in found.texts])


def as_number(text: str, table: FileTable) -> int | float | None:
    """Read a plainly written number, or else return None."""
    decimal = table.request.decimal
    if decimal is None and table.separator == ";" and _LIKE_THOUSANDS.fullmatch(text):
        return None
    if decimal == "comma" or (decimal is None and table.separator == ";"):
        text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        return None
    number = Decimal(text)
    if abs(number) >= 2**53:  # Too long for a float to keep distinct from the next.
        return None
    return int(number) if number == int(number) else float(number)


def interpret(texts: Collection[str], table: FileTable) -> dict[str, Value]:
    """Give texts one type: boolean if all are, else numbers if all are, else text."""
    if all(text.lower() in _BOOLEANS for text in texts):
        return {text: _BOOLEANS[text.lower()] for text in texts}
    numbers: dict[str, Value] = {}
    for text in texts:
        number = _BOOLEANS.get(text.lower(), as_number(text, table))
        if number is None:
            return {text: text for text in texts}
        numbers[text] = number
    kind = float if any(isinstance(n, float) for n in numbers.values()) else int
    return {text: kind(number) for text, number in numbers.items()}


def look_alikes(texts: pl.Series, *, loosely: bool = False) -> pl.Series:
    """Gather, as sorted lists, distinct texts that differ in case, spacing or quotes.

    With `loosely`, accents and leading zeros are overlooked too. Polars does the work,
    because a column of ids can have millions of texts.
    """
    key = texts
    if accented := texts.str.contains(r"[^\x00-\x7f]").any():
        key = key.str.normalize("NFKD")
    key = key.str.to_lowercase()
    if accented:
        key = key.str.replace_many(list(_TYPOGRAPHY), list(_TYPOGRAPHY.values()))
    if key.str.contains(r"[0-9]\s+[0-9]").any():
        # "1 11" and "11 1" are different ids, but the space in "1 000" means nothing.
        apart = r"([0-9])\s+([0-9]{1,2}|[0-9]{4,})\b"
        for _ in range(2):  # Matches cannot overlap, so one pass skips every other.
            key = key.str.replace_all(apart, "${1}\0${2}")
    accents = r"\u0300-\u036f" if loosely else ""
    key = key.str.replace_all(rf'[\s"\u201c\u201d\u200b{accents}]', "")
    key = key.str.strip_chars_end(".")
    if loosely:
        # The zeros of "007" and "site-07", but not those of "1.07".
        key = key.str.replace(r"^0+\B", "")
        if key.str.contains(r"[^0-9.,]0[0-9]").any():
            key = key.str.replace(r"^([^0-9.,]+)0+([0-9]+)$", "${1}${2}")
    alike = pl.DataFrame({"key": key, "text": texts}).filter(key.is_duplicated())
    return alike.sort("text").group_by("key", maintain_order=True).agg("text")["text"]


def texts_among(values: Iterable[Value]) -> pl.Series:
    """Keep one of each value that is text."""
    return pl.Series(list({v for v in values if isinstance(v, str)}), dtype=pl.String)


def describe_look_alikes(column: FileColumn, alike: pl.Series, kind: str) -> str:
    """Name the values that were probably meant to be one. `kind` is what they are."""
    more = f"; and {len(alike) - 5:,} more" if len(alike) > 5 else ""
    return (
        f"Column {quoted(column.name)} has values that differ only in case, spacing, "
        "punctuation, accents or leading zeros: "
        f"{'; '.join(map(listed, alike.head(5).to_list()))}{more}. They count as "
        f"different {kind}. If they are the same, spell them alike."
    )


def rounded(texts: pl.Series) -> pl.Series:
    """Find the long numbers, among distinct texts, whose last digits seem lost."""
    digits = texts.filter(texts.str.contains(r"^[0-9]+$"))
    lengths = digits.str.len_bytes()
    # A spreadsheet keeps 15 digits, and puts zeros in place of the others.
    long = digits.filter(lengths > 15)
    if len(long) >= 10 and long.str.contains(r"^.{15}0+$").all():
        return long.sort()
    short = texts.filter(texts.str.contains(EXPONENT))
    n_digits = short.str.extract(r"\+(.*)").cast(pl.Int32) + 1
    n_kept = short.str.replace_all(r"[-.,]|[eE].*", "").str.len_bytes()
    # R shortens only round numbers, as in 1.2e+07, and writes their like in full.
    by_r = short.str.contains("e") & (n_digits <= (lengths.max() or 0))
    cut = (n_kept < n_digits) & ((n_kept > 2) | (n_digits > 11)) & ~by_r
    return short.filter(cut | (n_digits > 16)).sort()


def describe_rounded(column: FileColumn, texts: pl.Series, kind: str) -> str:
    """Name the numbers that `rounded` found. `kind` is what they stand for."""
    return (
        f"Column {quoted(column.name)} has long numbers that seem to have lost their "
        f"last digits, as in a spreadsheet: {listed(texts, 3)}. Different {kind} may "
        "then count as one. Export the column again from its source, as text."
    )


def warn_of_spellings(
    found: Categories, values: Iterable[Value], kind: str, *, loosely: bool
) -> None:
    """Warn of names that split one of a `kind` in two, or that run two together."""
    if len(alike := look_alikes(texts_among(values), loosely=loosely)):
        warn(describe_look_alikes(found.column, alike, kind))
    if len(lost := rounded(texts_among(found.present))):
        warn(describe_rounded(found.column, lost, kind))


def group_values(found: Categories) -> dict[str, Value]:
    """Decide which group each text stands for."""
    column = found.column
    values = interpret(found.present, column.table)
    spellings = defaultdict(list)
    for text in sorted(values):
        spellings[values[text]].append(text)
    for value, texts in spellings.items():
        if len(texts) == 1 or all(text.lower() in _BOOLEANS for text in texts):
            continue
        if isinstance(value, float):
            # As codes, 250.1 and 250.10 are different diagnoses.
            warn(
                f"Column {quoted(column.name)} holds {listed(texts)}, which are equal "
                "as numbers, but count as different groups. If they are the same, "
                "spell them alike."
            )
            return {text: text for text in values}
        note(f"Column {quoted(column.name)}: {listed(texts)} are read as one group.")
    warn_of_spellings(found, values.values(), "groups", loosely=True)
    return values


@dataclass(frozen=True)
class Classes:
    """Columns of classes and the flags that name classes, all of one type."""

    columns: list[pl.Expr]
    labels: list[Value] | None
    pos_label: Value | None


def read_classes(
    target: FileColumn,
    predictions: Sequence[FileColumn],
    labels: Sequence[str],
    pos_label: str | None,
) -> Classes:
    """Read the target, then the predictions, so that "1", "1.0" and "true" agree."""
    labels = [clean(label) for label in labels]
    truth = _read(target, labels, _FOR_QUANTITIES)
    accepted = labels or truth.present
    found = [truth, *(_read(c, accepted, _FOR_PROBABILITIES) for c in predictions)]

    # The type comes from the known classes, so that one stray cell gets the blame.
    values = interpret(accepted, target.table)
    example, kind = next((text, type(value)) for text, value in values.items())

    def value_of(text: str) -> Value:
        value = text if kind is str else interpret([text, example], target.table)[text]
        return kind(value) if type(value) is not str and kind(value) == value else value

    known = [values[text] for text in labels] or sorted(set(values.values()), key=str)
    if len(set(known)) < len(known):
        raise InputError(f"--labels lists a class twice: {listed(labels)}. Keep one.")
    if not labels:
        _check_spelling(truth, values)
    columns = []
    for each in found:
        read = {text: value_of(text) for text in each.present}
        strange = [text for text in read if read[text] not in known]
        if not labels and len(known) == len(strange) == 1:  # One class implies another.
            second = read[strange[0]]
            if type(second) is kind and not _look_alikes([*known, second]):
                known, strange = [*known, second], []
        each.refuse(
            strange,
            f"but the classes in {'--labels' if labels else '--target'} are "
            f"{listed(known)}. Spell it as they are; if it is a class too, {_LIST}",
        )
        columns.append(each.as_values(read))
    positive = None if pos_label is None else value_of(clean(pos_label))
    return Classes(columns, known if labels else None, positive)


def _read(
    column: FileColumn, accepted: Collection[str], other_metric: str
) -> Categories:
    """Find a column's classes. Odd ones pass only if they are already `accepted`."""
    found = find_categories(column, _limits.CLASSES, other_metric)
    found.refuse([None], NEEDS_VALUE)
    unlisted = found.present - set(accepted)
    markers = {text for text in unlisted if text.lower() in NO_VALUE}
    words = {t for t in found.present - markers if as_number(t, column.table) is None}
    if {word.lower() for word in words} - {"yes", "no", "y", "n", "true", "false"}:
        markers = {text for text in markers if text.lower() != "none"}  # None, mild...
    found.refuse(
        markers,
        "which looks like a missing value. Fill these in, or delete the rows. If it is "
        f"a class, {_LIST}",
    )
    if not any("." in text or "," in text for text in accepted):
        read = {t: as_number(t.replace(",", "."), column.table) for t in found.present}
        found.refuse(
            [text for text in read if isinstance(read[text], float)],
            f"but this metric needs classes. {other_metric} If these are classes, "
            "list them in --labels.",
        )
    return found


def _look_alikes(classes: Collection[Value]) -> list[list[str]]:
    return look_alikes(texts_among(classes)).to_list()


def _check_spelling(truth: Categories, values: dict[str, Value]) -> None:
    """Refuse "Yes" beside "yes": a warning would let a wrong accuracy through."""
    table, classes = truth.column.table, set(values.values())
    if len(values) < 3 and not _look_alikes(classes):
        return
    counts = truth.count()
    for alike in _look_alikes(classes):
        truth.refuse(
            [min(alike, key=counts.__getitem__)],
            f"and the classes {listed(alike)} differ only in case, spacing or "
            f"punctuation. Spell them alike, or {_LIST}",
        )
    words = {text for text in values if as_number(text, table) is None}
    few_words = sum(counts[word] for word in words) < 0.01 * table.n_rows + 1
    if words <= classes and few_words and len(values) - len(words) > 1:
        truth.refuse(
            words, f"but its other classes are numbers. Correct it, or {_LIST}"
        )
    lone = sorted(text for text in values if counts[text] == 1)
    if lone and len(classes) > 2:
        warn(
            f"Column {quoted(truth.column.name)} has classes with a single row: "
            f"{listed(lone)}. Check that they are not typing errors or totals."
        )
