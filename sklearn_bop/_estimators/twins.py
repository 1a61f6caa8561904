"""Decide how the two twins are fed, and train them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from sklearn_bop._data.groups import Groups
from sklearn_bop._data.values import Key
from sklearn_bop._estimators.decoupled import DecoupledModels, rows_by_group
from sklearn_bop._estimators.layout import Layout, measurements
from sklearn_bop._estimators.nesting import (
    accepts_nan,
    encodes_text,
    seeded_clone,
    walk,
)
from sklearn_bop._estimators.plainness import column_params, is_plain, is_weight
from sklearn_bop._estimators.recipe import Recipe
from sklearn_bop._estimators.shielding import positional_attributes, shield
from sklearn_bop._estimators.tables import (
    Rows,
    take_rows,
)
from sklearn_bop._estimators.views import (
    AllColumns,
    EncodeAttributes,
    HoldConstant,
    SelectColumns,
    twin,
)
from sklearn_bop._warnings import warn

_HELD_CONSTANT = (
    "The blind model was trained with the attributes held constant, and not all of its "
    "steps are known to be unaffected by that. If one is, the gains are overstated. To "
    "rule this out, pass a blind_estimator with blinding='drop'."
)
_BLINDED = {"drop": "removed from X", "constant": "held constant in X"}


@dataclass(frozen=True)
class Twins:
    """How to train both twins."""

    layout: Layout
    blind: Recipe
    personalized: Recipe
    group_encoding: str
    blinding: str
    notes: tuple[str, ...]

    def fit_personalized(self, X: Any, y: NDArray[Any], recipe: Recipe) -> Any:
        """Return the personalized twin, or the decoupled models by group."""
        if self.group_encoding != "decoupled":
            return recipe.fit(X, y)
        models: dict[Key, Any] = {}
        for key, rows in rows_by_group(self.layout.groups(X)):
            if is_classifier(recipe.model) and len(np.unique(y[rows])) < 2:
                continue
            try:
                own = recipe.on_rows(len(y), rows)
                models[key] = own.fit(take_rows(X, rows), y[rows])
            except ValueError as error:
                raise ValueError(
                    f"group_encoding='decoupled' could not fit the group {key!r} on "
                    f"its {len(rows)} rows. Use coarser groups, or another encoding. "
                    f"The estimator said: {error}"
                ) from error
        return models

    def join(self, X: Any, blind: Any, personalized: Any) -> tuple[Any, Any]:
        """Return both twins, once the decoupled models have their fallback."""
        if self.group_encoding == "decoupled":
            models = DecoupledModels(self.layout, personalized, blind)
            personalized = twin(AllColumns().fit(X), models)
        return blind, personalized

    def fit_rows(self, X: Any, y: NDArray[Any], rows: Rows) -> tuple[Any, Any]:
        """Train both twins on some of the rows."""
        part, n = take_rows(X, rows), len(y)
        own = self.fit_personalized(part, y[rows], self.personalized.on_rows(n, rows))
        return self.join(part, self.blind.on_rows(n, rows).fit(part, y[rows]), own)


def plan_twins(
    auditor: Any,
    X: Any,
    layout: Layout,
    groups: Groups,
    params: Mapping[str, Any],
    blind_params: Mapping[str, Any],
    seed: int,
) -> Twins:
    """Resolve the auditor's `group_encoding` and `blinding`."""
    separate, n = auditor.blind_estimator is not None, X.shape[0]
    source = auditor.blind_estimator if separate else auditor.estimator
    pointing = column_params(params, n)
    plain = is_plain(auditor.estimator) and not pointing
    blinding, encoding = auditor.blinding, auditor.group_encoding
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
        if separate and list(positional_attributes(source, X, layout.positions)):
            notes.append(
                "blind_estimator selects an attribute by position, so it may be "
                "reading the wrong columns. Pass blinding='drop' if its positions "
                "count X without the attributes, or blinding='constant' if they count "
                "all of X."
            )
            warn(notes[-1])
    blind, safe = _blinded(
        seeded_clone(source, seed), blind_params, blinding, layout, X
    )
    model = seeded_clone(auditor.estimator, seed)
    if encoding == "decoupled":
        fed = blinding if plain else "constant"
        personalized = replace(_blinded(model, params, fed, layout, X)[0], context="")
    elif (
        encoding == "passthrough"
        or not plain
        or (encoding == "auto" and encodes_text(model))
    ):
        encoding, personalized = "passthrough", Recipe(AllColumns(), model, params)
    else:
        encoding, view = _encoder(encoding, model, layout, groups)
        personalized = Recipe(view, model, params)
    notes += [] if safe else [_HELD_CONSTANT]
    return Twins(layout, blind, personalized, encoding, blinding, tuple(notes))


def _column_aware(setting: str, pointing: list[str], remedy: str) -> ValueError:
    cause = f"the fit parameter {pointing[0]!r}" if pointing else "the estimator"
    return ValueError(
        f"{setting} moves the attributes' columns, but {cause} is column-aware: it may "
        f"pick columns by name or position. {remedy}, or use 'auto'."
    )


def _blinded(
    model: Any, params: Mapping[str, Any], blinding: str, layout: Layout, X: Any
) -> tuple[Recipe, bool]:
    """Hide the attributes from `model`, and say if that is known to cost it nothing."""
    others, n = layout.others(X), X.shape[0]
    if not others:
        dummy = DummyClassifier() if is_classifier(model) else DummyRegressor()
        given = [value for name, value in params.items() if is_weight(name, value, n)]
        weights = {"sample_weight": given[-1]} if given else {}
        return Recipe(SelectColumns([]), dummy, weights), True
    context = (
        f"This happened in training the blind twin, with the attributes "
        f"{_BLINDED[blinding]}. If the estimator cannot work so, pass a "
        "blind_estimator that is built for X without the attributes, with "
        "blinding='drop'."
    )
    if blinding == "drop":
        return Recipe(SelectColumns(others), model, params, context), True
    safe = shield(model, X, layout.positions, column_params(params, n))
    return Recipe(HoldConstant(layout.positions), model, params, context), safe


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
