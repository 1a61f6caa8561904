"""Read true and predicted classes, and the flags that name them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from sklearn_bop._cli import limits
from sklearn_bop._cli.columns.categories import (
    Categories,
    Value,
    as_number,
    find_categories,
    interpret,
    look_alikes,
    texts_among,
)
from sklearn_bop._cli.columns.numbers import NEEDS_VALUE, NO_VALUE
from sklearn_bop._cli.console import listed, quoted, warn
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.names import clean
from sklearn_bop._cli.files.table import Column

_FOR_QUANTITIES = "For a quantity, use --metric squared_error or absolute_error."
_FOR_PROBABILITIES = (
    "For probabilities, give --threshold, or use --metric log_loss, brier or roc_auc."
)
_LIST = "list every class in --labels."


@dataclass(frozen=True)
class Classes:
    """Columns of classes and the flags that name classes, all of one type."""

    columns: list[pl.Expr]
    labels: list[Value] | None
    pos_label: Value | None


def read_classes(
    target: Column,
    predictions: Sequence[Column],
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


def _read(column: Column, accepted: Collection[str], other_metric: str) -> Categories:
    """Find a column's classes. Odd ones pass only if they are already `accepted`."""
    found = find_categories(column, limits.CLASSES, other_metric)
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
