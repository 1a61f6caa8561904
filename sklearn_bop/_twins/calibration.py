"""Correct the level of a classifier's risks, without training it again."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

from sklearn_bop._arrays import Floats, Positions
from sklearn_bop._pickles import Stored
from sklearn_bop._twins.responses import probabilities
from sklearn_bop._twins.tables import take_rows
from sklearn_bop._twins.views import twin

# Trees give probabilities of 0, whose logarithms would outweigh all the others.
_LEAST = 1e-4
# Only enough of a penalty to keep the fit finite where the classes separate.
_C = 100.0


class Calibrated(Stored, ClassifierMixin, BaseEstimator):
    """A fitted classifier, followed by a logistic regression on its log probabilities.

    Unlike `CalibratedClassifierCV`, it can learn from answers that the classifier's
    counterparts in other folds gave, so no model is trained a second time.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, chances: Floats, y: Any, sample_weight: Any = None) -> Self:
        """Learn from held-out probabilities, with a column for each class of `y`."""
        self.classes_ = np.unique(y)
        regression = LogisticRegression(C=_C, max_iter=1000)
        self.regression_ = regression.fit(_log_odds(chances), y, sample_weight)
        return self

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Return the corrected probabilities."""
        chances = probabilities(self.estimator, X, self.classes_)
        return np.asarray(self.regression_.predict_proba(_log_odds(chances)))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class after the correction."""
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])


def _log_odds(chances: Floats) -> Floats:
    logs = np.log(np.maximum(chances, _LEAST, dtype=np.float64))
    return np.asarray(logs[:, 1:] - logs[:, :1])


def calibrate(
    models: Sequence[Any],
    tests: Sequence[Positions],
    X: Any,
    y: NDArray[Any],
    weights: Floats | None,
) -> list[Any]:
    """Calibrate a twin that was trained on all rows, and after it those of the folds.

    The first learns from the answers of all the folds to their `tests`. A fold's twin
    learns from the rows that it is not tested on.
    """
    classes, rows = np.unique(y), np.concatenate(tests)
    folds = zip(models[1:], tests, strict=True)
    chances = np.concatenate(
        [probabilities(model, take_rows(X, test), classes) for model, test in folds]
    )
    labels = y[rows]
    shares = np.ones(len(rows)) if weights is None else weights[rows] / weights.mean()
    calibrated = []
    for model, test in zip(models, [rows[:0], *tests], strict=True):
        others = ~np.isin(rows, test)
        # Without rows of every class elsewhere, a few parameters see its own too.
        if len(np.unique(labels[others])) < len(classes):
            others[:] = True
        corrected = Calibrated(model[-1])
        corrected.fit(chances[others], labels[others], shares[others])
        calibrated.append(twin(model[0], corrected))
    return calibrated
