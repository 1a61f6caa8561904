"""Check the classes, from the distinct values of the truth and the predictions."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sklearn_bop._arguments import argument
from sklearn_bop._data.codes import factorize
from sklearn_bop._data.columns import as_column, check_distinct
from sklearn_bop._data.values import Value, canonical, folded, value_order
from sklearn_bop._text import quote


def missing_values(source: str) -> ValueError:
    """Build the error for a missing label or prediction."""
    return ValueError(
        f"{argument(source)} has missing values (None or NaN). Every row needs a true "
        "value and both predictions: fill them in, or remove those rows yourself."
    )


def read_labels(labels: Any) -> list[Value] | None:
    """Check the `labels` argument, and keep its order."""
    if labels is None:
        return None
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise TypeError(f"labels must be a list of the classes, but got {labels!r}.")
    codes, values = factorize(as_column(list(labels), "labels"), "labels")
    listed = [values[code] for code in codes]
    if not listed or None in listed or len(values) < len(listed):
        raise ValueError(
            f"labels must list each class once, with no missing value, but got "
            f"{listed!r}."
        )
    return listed


def _sorted(values: Iterable[Value]) -> list[Value]:
    return sorted(values, key=value_order)


def _could_be_other_class(value: Value, known: Value) -> bool:
    """Tell whether a value could be a second class, not a risk or a respelling."""
    if isinstance(value, str) and isinstance(known, str):
        return folded(value) != folded(known)
    return isinstance(value, int) and isinstance(known, int)


def find_classes(
    truth: Collection[Value],
    predictions: Mapping[str, Collection[Value]],
    labels: list[Value] | None,
) -> list[Value]:
    """Return the classes: `labels`, or else those that occur, in sorted order.

    An error quotes only the smallest few values that are no class, since a lazy engine
    sends no more than those.
    """
    for source, values in {"y_true": truth, **predictions}.items():
        if None in values:
            raise missing_values(source)
    unlisted = set(truth) - set(labels or [])
    if fractions := [value for value in unlisted if isinstance(value, float)]:
        raise ValueError(
            f"{argument('y_true')} holds continuous values such as {min(fractions)!r}, "
            f"but the metric needs classes. Use {argument('metric', 'squared_error')} "
            f"or 'absolute_error', or list the classes in {argument('labels')}."
        )
    if labels is not None and unlisted:
        raise ValueError(
            f"{argument('y_true')} holds {quote(_sorted(unlisted), counted=False)}, "
            f"which labels ({quote(labels)}) does not list. List every class, spelt as "
            f"in {argument('y_true')}."
        )
    classes = _sorted(truth) if labels is None else labels
    for source, values in predictions.items():
        strange = _sorted(set(values) - set(classes))
        if not strange:
            continue
        lone = labels is None and len(classes) == 1 and len(strange) == 1
        if not (lone and _could_be_other_class(strange[0], classes[0])):
            raise _strange_predictions(source, strange, classes, labels is not None)
        classes = _sorted([*classes, *strange])
    return classes


def _strange_predictions(
    source: str, strange: list[Value], classes: list[Value], listed: bool
) -> ValueError:
    if any(isinstance(value, float) for value in strange):
        return ValueError(
            f"{argument(source)} holds values such as {strange[0]!r} that are not "
            "labels; they look like probabilities or scores. Turn them into labels, or "
            f"use {argument('metric', 'log_loss')}, 'brier' or 'roc_auc'."
        )
    return ValueError(
        f"{argument(source)} holds {quote(strange, counted=False)}, but the classes in "
        f"{argument('labels' if listed else 'y_true')} are {quote(classes)}. Spell "
        f"predictions as {argument('y_true')} does; if these are real classes, list "
        f"every class in {argument('labels')}."
    )


def check_pos_label(pos_label: Any, classes: list[Value]) -> Value:
    """Check that `pos_label` is a class, or could be the one that is absent."""
    positive = canonical(pos_label)
    if positive in classes:
        return classes[classes.index(positive)]
    if len(classes) == 1 and _could_be_other_class(positive, classes[0]):
        return positive
    raise ValueError(
        f"{argument('pos_label', pos_label)} is not one of the classes, "
        f"{quote(classes)}. Pass the positive class as {argument('y_true')} spells it."
    )


def check_binary(
    classes: list[Value],
    metric: str,
    remedy: str = "Use another metric, or recode the labels as one class and the rest.",
) -> None:
    """Refuse more than two classes."""
    if len(classes) > 2:
        raise ValueError(
            f"{argument('metric', metric)} needs two classes here, "
            f"but there are {len(classes)}: {quote(classes)}. {remedy}"
        )


def positive_class(classes: list[Value], pos_label: Any, metric: str) -> Value:
    """Return the positive one of two classes."""
    if pos_label is not None:
        return check_pos_label(pos_label, classes)
    if set(classes) <= {0, 1} or set(classes) <= {-1, 1}:
        return True if isinstance(classes[0], bool) else 1
    raise ValueError(
        f"{argument('metric', metric)} needs to know which of {quote(classes)} is the "
        f"positive class. Pass it as {argument('pos_label')}."
    )


def class_columns(
    classes: list[Value], names: list[Any] | None, count: int, source: str
) -> list[int]:
    """Match columns of probabilities to the classes, and return their positions."""
    if count != len(classes):
        raise ValueError(
            f"{argument(source)} has {count} columns, but the classes are "
            f"{quote(classes)}. Pass one column per class, and list the classes in "
            f"{argument('labels')} in the order of the columns."
        )
    check_distinct(names or [], source)
    # The class 1 may be called 1, "1" or "1.0".
    numbers = [value for value in classes if not isinstance(value, str)]
    called: dict[Value, Value] = {f"{v}{end}": v for v in numbers for end in ("", ".0")}
    called |= {value: value for value in classes}
    given = [called.get(canonical(name)) for name in names or []]
    if set(given) != set(classes):
        return list(range(count))
    order = [given.index(value) for value in classes]
    if names == list(range(count)) != order:
        raise ValueError(
            f"The columns of {argument(source)} are called {quote(names or [])}, which "
            "could be classes or positions, and labels has another order: "
            f"{quote(classes)}. Pass an array to follow labels, or leave labels out to "
            "follow the names."
        )
    return order


def refuse_classes(metric: str, labels: Any, pos_label: Any) -> None:
    """Refuse `labels` and `pos_label` where there are no classes."""
    for source, value in (("labels", labels), ("pos_label", pos_label)):
        if value is not None:
            raise ValueError(
                f"{argument(source, value)} has no meaning with "
                f"{argument('metric', metric)}, which has no classes. Leave "
                f"{argument(source)} out."
            )


def refuse_pos_label(pos_label: Any) -> None:
    """Refuse `pos_label` beside a user's own loss, which would never get it."""
    if pos_label is not None:
        raise ValueError(
            f"{argument('pos_label', pos_label)} cannot be passed on to a metric that "
            "is a function. Leave it out, and name the class inside the function."
        )
