"""Check `y`, in training and in an audit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from sklearn_bop._data.classes import missing_values
from sklearn_bop._data.codes import factorize, to_numbers
from sklearn_bop._data.columns import Column, as_column, check_aligned
from sklearn_bop._data.numbers import check_finite
from sklearn_bop._data.values import Value, canonical, value_order
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._text import quote
from sklearn_bop._warnings import warn


def check_pair(X: Any, y: Any, n_labels: int) -> None:
    """Check that `X` and `y` describe the same rows."""
    if X.shape[0] != n_labels:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {X.shape[0]:,} and "
            f"{n_labels:,}. Pass one label per row."
        )
    check_aligned({"X": X, "y": y})


def training_target(X: Any, y: Any, classifier: bool, owner: str) -> NDArray[Any]:
    """Return `y` as a vector with no missing value."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    column = as_column(y, "y")
    check_pair(X, y, len(column))
    if not classifier:
        numbers = to_numbers(column, "y")
        check_finite(numbers.min(), numbers.max(), "y")
        target = np.asarray(column_or_1d(y, warn=True))
        return numbers if target.dtype.kind == "O" else target
    if None in factorize(column, "y")[1]:
        raise missing_values("y")
    target = np.asarray(column_or_1d(y, warn=True))
    check_classification_targets(target)
    return target


def audit_labels(
    y: Column, classes: Any, metric: Metric, *, quiet: bool = False
) -> list[Value] | None:
    """Return the classes for an audit of `y`: those of `fit`, and any rare ones."""
    if classes is None:
        return None
    known, found = list(map(canonical, classes)), factorize(y, "y")[1]
    if None in found:
        raise missing_values("y")
    unseen = sorted(set(found) - set(known), key=value_order)
    if not unseen:
        return known
    problem = f"y holds {quote(unseen)}, but the models' classes are {quote(known)}."
    # Beside every known class, a new one is a rare class and not another coding.
    if metric.prediction != "label" or not set(known) <= set(found):
        raise ValueError(
            f"{problem} Spell the labels as in fit, and train on every class."
        )
    if not quiet:
        warn(f"{problem} Both models are wrong on those rows.")
    return known + unseen
