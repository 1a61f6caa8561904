"""The default `group_estimator`: a light classifier that takes any raw table."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import MaxAbsScaler

from sklearn_bop._arrays import Floats
from sklearn_bop._data.codes import Codes, factorize, to_numbers
from sklearn_bop._data.columns import Column
from sklearn_bop._pickles import Stored
from sklearn_bop._twins.probes import ask_changed
from sklearn_bop._twins.responses import finest_response, probabilities
from sklearn_bop._twins.tables import (
    holds_categories,
    holds_text,
    native_column,
    read_column,
    spread_rows,
    take_rows,
)

# It learns from at most this many rows, times the number of classes.
_CELLS = 1_000_000
# Numbers with few values may be codes, so each value gets a knot of its own.
_KNOTS, _FEW_VALUES = 6, 24
_MOST_LEVELS = 2000
_WORD_SLOTS = 2**12
_COLUMNS_PROBED = 50
_PENALTIES = 30.0, 3.0, 0.3, 0.03
_FOREST_SHARES = 0.0, 0.25, 0.5, 0.75, 0.95
# The log loss that the forest must save, to be worth its time.
_WORTHWHILE = 0.005


class GroupModel(Stored, ClassifierMixin, BaseEstimator):
    """An additive logistic model, mixed with a small forest if columns interact.

    Each number enters as a broken line, and each text as its levels or, if those hardly
    recur, as its words. Part of the rows choose the penalty and the forest's share. The
    same rows always give the same model.

    Parameters
    ----------
    straight : collection of int
        Columns of numbers that enter as straight lines. With any, there is no forest.

    Attributes
    ----------
    texts_ : list of int
        The columns of free text.
    unread_ : list of int
        The columns that it cannot learn from, such as lists.
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True}
    texts_: Sequence[int] = ()

    def __init__(self, straight: Collection[int] = ()) -> None:
        self.straight = straight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the chance of each class."""
        y = np.asarray(y)
        rows = spread_rows(len(y), _CELLS // len(np.unique(y)))
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        X, weights = take_rows(X, rows), np.asarray(weights, dtype=np.float64)[rows]
        weights = weights / weights.mean()
        self.classes_, y = np.unique(y[rows], return_inverse=True)
        self.unread_: list[int] = []
        if sparse.issparse(X):
            self.scaler_ = MaxAbsScaler().fit(X)
        else:
            found = [
                _find_scale(read_column(X, i), i in self.straight)
                for i in range(X.shape[1])
            ]
            self.scales_ = {i: one for i, one in enumerate(found) if one is not None}
            rest = [i for i, one in enumerate(found) if one is None]
            self.texts_ = [i for i in rest if holds_text([read_column(X, i)])]
            self.unread_ = [i for i in rest if i not in self.texts_]
        places, basis = self._encode(X)
        penalty, self.share_ = self._tune(places, basis, y, weights)
        self.coef_ = _fit_logistic(basis, y, weights, len(self.classes_), penalty)
        self.forest_ = _fit_forest(places, y, weights) if self.share_ else None
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the chance of each class."""
        places, basis = self._encode(X)
        chances: Floats = softmax(basis @ self.coef_, axis=1)
        if self.forest_ is not None:
            chances += self.share_ * (self.forest_.predict_proba(places) - chances)
        return chances

    def _encode(self, X: Any) -> tuple[Any, Any]:
        """Return the rows as the forest reads them, and as the additive model does."""
        n = X.shape[0]
        if sparse.issparse(X):
            scaled = sparse.csr_matrix(self.scaler_.transform(X))
            return scaled, sparse.hstack([np.ones((n, 1)), scaled], format="csr")
        places = np.zeros((n, max(len(self.scales_), 1)), dtype=np.float32)
        slots, values, width = [np.zeros(n)], [np.ones(n)], 1
        for at, (i, scale) in enumerate(self.scales_.items()):
            if isinstance(scale, tuple):
                scores = (_numbers(read_column(X, i)) - scale[0]) / scale[1]
                # A gap has a slot of its own.
                slots.append(width + np.isnan(scores))
                values.append(np.nan_to_num(scores, nan=1))
                width += 2
                continue
            places[:, at] = place = _place(read_column(X, i), scale)
            below, size = np.floor(place), len(scale)
            slots.append(width + below)
            values.append(1 - (place - below))
            if not isinstance(scale, dict):
                # The knot above, and a trend that is learnt from all knots together.
                slots += [width + np.ceil(place), np.full(n, width + size + 1)]
                trend = np.where(place < size, 4 * (place + 0.5) / size - 2, 0)
                values += [place - below, trend]
            width += size + 2
        starts = np.arange(n + 1) * len(slots)
        columns = np.array(slots, dtype=np.int32).T.ravel()
        entries = np.array(values).T.ravel(), columns, starts
        parts = [sparse.csr_matrix(entries, shape=(n, width))]
        parts += [_words(read_column(X, i)) for i in self.texts_]
        return places, sparse.hstack(parts, format="csr")

    def _tune(
        self, places: Any, basis: Any, y: Codes, weights: Floats
    ) -> tuple[float, float]:
        """Return the penalty and the forest's share that do best on unseen rows."""
        order = np.random.default_rng(0).permutation(len(y))
        test, train = np.split(order, [len(y) // 4])
        if not (weights[test].any() and weights[train].any()):
            return _PENALTIES[1], 0.0
        training, n_classes = (y[train], weights[train]), len(self.classes_)

        def loss(chances: Floats) -> float:
            # The floor keeps a class that training lacks from deciding everything.
            given = chances[np.arange(len(test)), y[test]] + 0.1 / len(y)
            return float(np.average(-np.log(given), weights=weights[test]))

        tried: list[tuple[float, Floats]] = []
        coef = None
        for penalty in _PENALTIES:
            coef = _fit_logistic(basis[train], *training, n_classes, penalty, coef)
            chances = softmax(basis[test] @ coef, axis=1)
            if tried and loss(chances) >= loss(tried[-1][1]):
                break
            tried.append((penalty, chances))
        penalty, additive = tried[-1]
        if self.straight:
            return penalty, 0.0
        forest = _fit_forest(places[train], *training)
        change = probabilities(forest, places[test], np.arange(n_classes)) - additive
        losses = [
            loss(additive + share * change) + _WORTHWHILE * (share > 0)
            for share in _FOREST_SHARES
        ]
        return penalty, _FOREST_SHARES[int(np.argmin(losses))]


# The knots of a broken line, the mean and the spread of a straight one, or the number
# of each level of a column of text.
Scale = Floats | tuple[float, float] | dict[Any, int]


def straight_columns(model: Any, X: Any, positions: Sequence[int]) -> list[int]:
    """List those of these columns in which a trained model is linear.

    Retrained without the attributes, a linear model could infer them only along
    straight lines. Better chances would lend its averaged twin a curve that the model
    itself lacks, and so hide part of the gain.
    """
    probed = (positions[i] for i in spread_rows(len(positions), _COLUMNS_PROBED))
    found = {i: _is_straight(model, X, i) for i in probed}
    linear = any(found.values())
    return [i for i in positions if linear and found.get(i) is not False]


def _is_straight(model: Any, X: Any, position: int) -> bool | None:
    """Tell whether the model has one slope along a column. None if nothing shows."""
    X = take_rows(X, spread_rows(X.shape[0], 1024))
    try:
        numbers = to_numbers(read_column(X, position), "X")
    except (TypeError, ValueError):
        return None
    known = np.flatnonzero(np.isfinite(numbers))
    donors = known[np.unique(numbers[known], return_index=True)[1]]
    if len(donors) < 3:
        return None
    donors = np.unique(donors[np.linspace(0, len(donors) - 1, 8).astype(int)])
    donors, rows = donors[np.argsort(numbers[donors])], spread_rows(X.shape[0], 16)
    values = take_rows(native_column(X, position), np.tile(donors, len(rows)))
    rows_asked, cells = rows.repeat(len(donors)), {position: values}
    answers = ask_changed(model, finest_response, X, rows_asked, cells).astype(float)
    with np.errstate(all="ignore"):
        links = [answers, np.log(answers)]
        if answers.shape[1:] > (1,):
            # Near certainty, rounding bends the log odds.
            logs = np.log(np.where(answers > 1e-4, answers, np.nan))
            links = [logs[:, 0] - logs[:, -1]]
        for link in links:
            slopes = np.diff(link.reshape(len(rows), -1)) / np.diff(numbers[donors])
            if not (slopes := slopes[np.isfinite(slopes)]).any():
                return None
            if np.ptp(slopes) < 0.02 * np.abs(slopes).max():
                return True
    return False


def _numbers(column: Column) -> Floats:
    if isinstance(column, nw.Series) and column.dtype in (nw.Date, nw.Datetime):
        column = column.dt.timestamp("ms")
    numbers = to_numbers(column, "A column of X")
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _find_scale(column: Column, straight: bool) -> Scale | None:
    """Describe a column, or return None for free text and for cells such as lists."""
    categories = holds_categories(column)
    with suppress(TypeError, ValueError):
        if not categories and len(known := _known(_numbers(column))):
            if straight:
                return float(known.mean()), float(known.std()) or 1.0
            if len(knots := np.unique(known)) > _FEW_VALUES:
                # A number that is mostly 0 still needs knots among its other values.
                steps = np.linspace(0, 1, _KNOTS)
                knots = np.union1d(
                    np.quantile(known, steps), np.quantile(knots, steps[1:-1:2])
                )
            return knots
    try:
        codes, values = factorize(column, "X")
    except TypeError:
        return None
    counts = np.bincount(codes)
    common = [i for i in np.argsort(-counts)[:_MOST_LEVELS] if counts[i] > 1]
    is_text = any(isinstance(value, str) for value in values)
    if is_text and not categories and counts[common].sum() < len(codes) / 2:
        return None
    # Ties go by name, so that every kind of frame gives the same model.
    common.sort(key=lambda i: (-counts[i], str(values[i])))
    return {values[i]: level for level, i in enumerate(common)}


def _words(column: Column) -> Any:
    """Flag the words in each cell. Hashing them keeps nobody's text in the model."""
    codes, texts = factorize(column, "A column of X")
    hasher = HashingVectorizer(
        token_pattern=r"[^\W\d_]+|\d+", n_features=_WORD_SLOTS, binary=True, norm=None
    )
    return hasher.transform(map(str, texts))[codes]


def _known(numbers: Floats) -> Floats:
    return numbers[~np.isnan(numbers)]


def _place(column: Column, scale: Floats | dict[Any, int]) -> Floats:
    """Place each cell on its scale. A gap or a new level comes after all the rest."""
    if isinstance(scale, dict):
        codes, values = factorize(column, "A column of X")
        return np.array([scale.get(v, len(scale)) for v in values], np.float64)[codes]
    numbers = _numbers(column)
    place = np.interp(numbers, scale, np.arange(len(scale)))
    return np.where(np.isnan(numbers), len(scale), place)


def _fit_logistic(
    basis: Any,
    y: Codes,
    weights: Floats,
    n_classes: int,
    penalty: float,
    start: Floats | None = None,
) -> Floats:
    """Return the coefficients of a ridge-penalized multinomial model.

    LogisticRegression would drop the classes that these rows lack, and needs several
    times as many steps, since rare and common levels differ so much in curvature.
    """
    rows, shares = np.arange(len(y)), np.bincount(y, weights, n_classes) + 0.1
    prior = np.zeros((basis.shape[1], n_classes))
    prior[0] = np.log(shares := shares / shares.sum())
    penalties = np.r_[1e-3, np.full(basis.shape[1] - 1, penalty)][:, None]
    curvature = np.outer(basis.multiply(basis).T @ weights, shares) + penalties
    scale = 1 / np.sqrt(curvature)

    def objective(flat: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        change = flat.reshape(prior.shape) * scale
        errors = softmax(basis @ (prior + change), axis=1)
        loss = -weights @ np.log(errors[rows, y] + 1e-300)
        errors[rows, y] -= 1
        slope = basis.T @ (errors * weights[:, None]) + penalties * change
        return loss + (penalties * change**2).sum() / 2, (slope * scale).ravel()

    first = ((prior if start is None else start) - prior) / scale
    options = {"maxiter": 100, "ftol": 1e-5}
    best = minimize(
        objective, first.ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return np.asarray(prior + best.x.reshape(prior.shape) * scale)


def _fit_forest(places: Any, y: Codes, weights: Floats) -> Any:
    return RandomForestClassifier(
        20,
        min_samples_leaf=10,
        max_leaf_nodes=200,
        max_features=0.5 if places.shape[1] <= 40 else "sqrt",
        max_samples=min(len(y), 10_000),
        random_state=0,
    ).fit(places, y, sample_weight=weights)
