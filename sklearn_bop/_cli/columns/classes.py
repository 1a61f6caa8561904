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
)
from sklearn_bop._cli.columns.numbers import NO_VALUE, no_value
from sklearn_bop._cli.console import listed, quoted, warn
from sklearn_bop._cli.errors import InputError
from sklearn_bop._cli.files.names import clean
from sklearn_bop._cli.files.table import Column

_FOR_QUANTITIES = "For a quantity, use --metric squared_error or absolute_error."
_FOR_PROBABILITIES = "For probabilities, use --metric log_loss, brier or roc_auc."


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
    example = next(iter(values))

    def value_of(text: str) -> Value:
        if text in values or isinstance(values[example], str):
            return values.get(text, text)
        value = interpret([text, example], target.table)[text]
        same = [known for known in values.values() if known == value]
        return same[0] if same else value

    known = [values[text] for text in labels] or sorted(set(values.values()), key=str)
    if len(set(known)) < len(known):
        raise InputError(f"--labels lists a class twice: {listed(labels)}. Keep one.")
    if not labels:
        _check_spelling(truth, values)
    for each in found:
        if strange := {text for text in each.present if value_of(text) not in known}:
            _check_second_class(
                each, strange, known, bool(labels), value_of(min(strange))
            )
            known.append(value_of(min(strange)))
    if not labels and len(known) > 2:
        _warn_of_lone_rows(truth, values)

    def typed(value: Value) -> Value:
        return bool(value) if isinstance(values[example], bool) else value

    columns = [
        each.as_values({text: typed(value_of(text)) for text in each.present})
        for each in found
    ]
    positive = None if pos_label is None else value_of(clean(pos_label))
    return Classes(columns, known if labels else None, positive)


def _read(column: Column, accepted: Collection[str], other_metric: str) -> Categories:
    """Find a column's classes. Odd ones pass only if they are already `accepted`."""
    found = find_categories(column, limits.CLASSES, other_metric)
    if None in found.texts:
        raise no_value(column, found.holding([None]))
    unlisted = found.present - set(accepted)
    markers = {text for text in unlisted if text.lower() in NO_VALUE}
    words = {t for t in found.present - markers if as_number(t, column.table) is None}
    if {word.lower() for word in words} - {"yes", "no", "y", "n", "true", "false"}:
        markers = {text for text in markers if text.lower() != "none"}  # None, mild...
    if markers:
        raise InputError(
            f"{column.describe(found.holding(markers))}, which looks like a missing "
            "value. Fill these in, or delete the rows. If it is a class, list every "
            "class in --labels."
        )
    fractions = {
        text
        for text in found.present
        if isinstance(as_number(text.replace(",", "."), column.table), float)
    }
    if fractions and not any("." in text or "," in text for text in accepted):
        raise InputError(
            f"{column.describe(found.holding(fractions))}, but this metric needs "
            f"classes. {other_metric} If these are classes, list them in --labels."
        )
    return found


def _check_spelling(truth: Categories, values: dict[str, Value]) -> None:
    """Refuse "Yes" beside "yes": a warning would let a wrong accuracy through."""
    table = truth.column.table
    alike = look_alikes(values.values())
    if alike:
        rarest = min(alike[0], key=truth.count)
        raise InputError(
            f"{truth.column.describe(truth.holding([rarest]))}, and the classes "
            f"{listed(alike[0])} differ only in case, spacing or punctuation. Spell "
            "them alike, or list every class in --labels."
        )
    words = {text for text in values if as_number(text, table) is None}
    as_text = isinstance(next(iter(values.values())), str)
    few_words = sum(map(truth.count, words)) < 0.01 * table.n_rows + 1
    if as_text and few_words and len(values) - len(words) > 1:
        raise InputError(
            f"{truth.column.describe(truth.holding(words))}, but its other classes "
            "are numbers. Correct it, or list every class in --labels."
        )


def _check_second_class(
    found: Categories,
    strange: set[str],
    known: list[Value],
    are_listed: bool,
    value: Value,
) -> None:
    """Refuse unknown classes, except the one that a target of one class implies."""
    if (
        not are_listed
        and len(known) == len(strange) == 1
        and not look_alikes([*known, value])
        and type(value) is type(known[0])
    ):
        return
    source = "--labels" if are_listed else "--target"
    raise InputError(
        f"{found.column.describe(found.holding(strange))}, but the classes in {source} "
        f"are {listed(known)}. Spell it as they are; if it is a class too, list every "
        "class in --labels."
    )


def _warn_of_lone_rows(truth: Categories, values: dict[str, Value]) -> None:
    if lone := sorted(text for text in values if truth.count(text) == 1):
        warn(
            f"Column {quoted(truth.column.name)} has classes with a single row: "
            f"{listed(lone)}. Check that they are not typing errors or totals."
        )
