"""Decide what each twin sees of `X`, and train it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils.parallel import Parallel, delayed

from sklearn_bop._data.columns import column_names
from sklearn_bop._data.groups import Groups, attribute_name
from sklearn_bop._text import quote
from sklearn_bop._twins.decoupled import DecoupledModel
from sklearn_bop._twins.inspection import (
    accepts_nan,
    column_params,
    encodes_text,
    is_plain,
    is_weight,
    seeded_clone,
    walk,
)
from sklearn_bop._twins.pipelines import remove_constants, selects_by_position
from sklearn_bop._twins.tables import (
    Layout,
    Positions,
    measurements,
    native_column,
    spread_rows,
    take_row_params,
    take_rows,
)
from sklearn_bop._twins.views import (
    AllColumns,
    EncodeAttributes,
    HoldConstant,
    SelectColumns,
    twin,
)
from sklearn_bop._warnings import warn

ENCODINGS = ("auto", "passthrough", "onehot", "intersectional", "decoupled")
BLINDINGS = ("auto", "drop", "constant")

_HELD_CONSTANT = (
    "The blind model was trained with the attributes held constant, and not all of its "
    "steps are known to be unaffected by that. If one is, the gains are overstated. To "
    "rule this out, pass a blind_estimator with blinding='drop'."
)
_BLINDED = {"drop": "removed from X", "constant": "held constant in X"}
_POSITIONS = (
    "blind_estimator selects an attribute by position, so it may be reading the wrong "
    "columns. Pass blinding='drop' if its positions count X without the attributes, or "
    "blinding='constant' if they count all of X."
)
_WEIGHTS = (
    "Sample weights were used to train the models, but the audit counts every row once."
)


@dataclass(frozen=True)
class Twins:
    """Two fitted models that take the same `X`, and caveats about them."""

    blind: Any
    personalized: Any
    group_encoding: str
    blinding: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Untrained:
    """A view, a model, and the parameters of the model's `fit`.

    `context` is added to any error in training, since the user never wrote that call.
    """

    view: Any
    model: Any
    params: Mapping[str, Any]
    context: str = ""

    def fit(self, X: Any, y: NDArray[Any], rows: Positions | None) -> Any:
        params = self.params
        if rows is not None:
            params = take_row_params(params, len(y), rows)
            X, y = take_rows(X, rows), y[rows]
        view, model = clone(self.view).fit(X), clone(self.model)
        table = view.transform(X)
        try:
            model.fit(table, y, **params)
        except Exception as error:
            if note := self.context or _text_hint(table):
                error.add_note(note)
            raise
        return twin(view, model)


@dataclass(frozen=True)
class TwinTrainer:
    """Trains twins as often as asked. `make_trainer` decides how.

    Each method takes as many rows as `make_trainer` got, since a fit parameter may
    have an entry for each, and trains on those at `rows`.
    """

    layout: Layout
    blind: _Untrained
    personalized: _Untrained
    group_encoding: str
    blinding: str
    notes: tuple[str, ...]

    def fit(
        self,
        X: Any,
        y: NDArray[Any],
        rows: Positions | None = None,
        n_jobs: int | None = 1,
    ) -> Twins:
        """Train both twins."""
        if self.group_encoding == "decoupled":
            blind = self.blind.fit(X, y, rows)
            personalized = self.fit_personalized(X, y, blind, rows)
        else:
            # The personalized one goes first, so that a fault in the data shows there.
            personalized, blind = Parallel(n_jobs=n_jobs)(
                delayed(one.fit)(X, y, rows) for one in (self.personalized, self.blind)
            )
        return Twins(
            blind, personalized, self.group_encoding, self.blinding, self.notes
        )

    def fit_personalized(
        self, X: Any, y: NDArray[Any], blind: Any, rows: Positions | None = None
    ) -> Any:
        """Train the personalized twin alone. A decoupled one falls back on `blind`."""
        own = self.personalized
        if self.group_encoding == "decoupled":
            model = DecoupledModel(
                own.model, own.view, self.layout, FrozenEstimator(blind)
            )
            own = _Untrained(AllColumns(), model, own.params)
        return own.fit(X, y, rows)


def make_trainer(
    estimator: Any,
    X: Any,
    layout: Layout,
    groups: Groups,
    *,
    blind_estimator: Any,
    group_encoding: str,
    blinding: str,
    params: Mapping[str, Any],
    blind_params: Mapping[str, Any],
    seed: int,
) -> TwinTrainer:
    """Resolve the auditor's settings of the same names, for tables like `X`.

    `params` and `blind_params` go to the two models' `fit`.
    """
    separate, n = blind_estimator is not None, X.shape[0]
    source = blind_estimator if separate else estimator
    pointing = column_params(params, n)
    plain, encoding = is_plain(estimator) and not pointing, group_encoding
    if not plain and encoding in ("onehot", "intersectional"):
        raise _column_aware(
            f"group_encoding={encoding!r}", pointing, "Encode them in it"
        )
    if not plain and blinding == "drop" and not separate:
        raise _column_aware("blinding='drop'", pointing, "Pass a blind_estimator")
    notes = []
    if blinding == "auto":
        can_drop = is_plain(source) and not column_params(blind_params, n)
        blinding = "drop" if can_drop else "constant"
        if separate and selects_by_position(source, X, layout.positions):
            notes.append(_POSITIONS)
            warn(_POSITIONS)
    blind, safe = _hide(seeded_clone(source, seed), blind_params, blinding, layout, X)
    model = seeded_clone(estimator, seed)
    if encoding == "decoupled":
        personalized, _ = _hide(
            model, params, blinding if plain else "constant", layout, X
        )
    elif (
        encoding == "passthrough"
        or not plain
        or (encoding == "auto" and encodes_text(model))
    ):
        encoding, personalized = "passthrough", _Untrained(AllColumns(), model, params)
    else:
        encoding, view = _encoder(encoding, model, layout, groups)
        personalized = _Untrained(view, model, params)
    if not safe:
        notes.append(_HELD_CONSTANT)
    if any(is_weight(*item, n) for item in [*params.items(), *blind_params.items()]):
        notes.append(_WEIGHTS)
    return TwinTrainer(layout, blind, personalized, encoding, blinding, tuple(notes))


def _column_aware(setting: str, pointing: list[str], remedy: str) -> ValueError:
    cause = f"the fit parameter {pointing[0]!r}" if pointing else "the estimator"
    return ValueError(
        f"{setting} moves the attributes' columns, but {cause} is column-aware: it may "
        f"pick columns by name or position. {remedy}, or use 'auto'."
    )


def _hide(
    model: Any, params: Mapping[str, Any], blinding: str, layout: Layout, X: Any
) -> tuple[_Untrained, bool]:
    """Hide the attributes from `model`, and say if that is known to cost it nothing."""
    others, n = layout.others(X), X.shape[0]
    if not others:
        dummy = DummyClassifier() if is_classifier(model) else DummyRegressor()
        given = [value for name, value in params.items() if is_weight(name, value, n)]
        weights = {"sample_weight": given[-1]} if given else {}
        return _Untrained(SelectColumns([]), dummy, weights), True
    context = (
        f"This happened in training the blind twin, with the attributes "
        f"{_BLINDED[blinding]}. If the estimator cannot work so, pass a "
        "blind_estimator that is built for X without the attributes, with "
        "blinding='drop'."
    )
    if blinding == "drop":
        return _Untrained(SelectColumns(others), model, params, context), True
    safe = remove_constants(model, X, layout.positions, column_params(params, n))
    return _Untrained(HoldConstant(layout.positions), model, params, context), safe


def _encoder(
    encoding: str, model: Any, layout: Layout, groups: Groups
) -> tuple[str, EncodeAttributes]:
    names = layout.attributes
    fill: list[str] = []
    if encoding == "intersectional":
        one_hot = [names]
    elif encoding == "onehot":
        one_hot = [(name,) for name in names]
    else:
        one_hot, copes, raw = [], accepts_nan(model), measurements(groups)
        for name, values in zip(names, zip(*groups.keys, strict=True), strict=True):
            distinct = set(values)
            kinds = set(map(type, distinct))
            if name not in layout.bins and (str in kinds or distinct == {None}):
                one_hot.append((name,))
            elif not copes and name not in raw:
                fill.append(name)
        encoding = "onehot" if len(one_hot) == len(names) else "mixed"
        encoding = encoding if one_hot else "passthrough"
    # A full set of indicators sums to 1, which makes QDA's covariances singular.
    qda = any(type(p).__name__ == "QuadraticDiscriminantAnalysis" for p in walk(model))
    return encoding, EncodeAttributes(layout, one_hot, fill, qda)


def _text_hint(table: Any) -> str:
    if sparse.issparse(table):
        return ""
    names = column_names(table)
    sample = take_rows(table, spread_rows(table.shape[0], 64))
    text = [
        attribute_name(names and names[i], i)
        for i in range(table.shape[1])
        if any(isinstance(cell, str) for cell in np.asarray(native_column(sample, i)))
    ]
    if not text:
        return ""
    return (
        f"The estimator got text in {quote(text)}. The auditor encodes only "
        "attributes, and only for an estimator whose settings and fit parameters point "
        "at no column. If the text is the cause, encode it in a Pipeline inside the "
        "auditor."
    )
