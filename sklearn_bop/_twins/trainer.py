"""Decide what each twin sees of `X`, and train it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from sklearn_bop._data.columns import Column
from sklearn_bop._data.groups import Groups
from sklearn_bop._twins.decoupled import DecoupledModel
from sklearn_bop._twins.inspection import (
    accepts_nan,
    encodes_text,
    is_plain,
    seeded_clone,
    walk,
)
from sklearn_bop._twins.parameters import (
    Params,
    parameter_notes,
    pointing_params,
    raw_validation,
    translate_validation,
    with_role,
)
from sklearn_bop._twins.pipelines import (
    leading_branches,
    refuse_frozen_steps,
    remove_constants,
)
from sklearn_bop._twins.tables import (
    Layout,
    Positions,
    as_table,
    holds_text,
    measurements,
)
from sklearn_bop._twins.untrained import Untrained
from sklearn_bop._twins.views import (
    AllColumns,
    EncodeAttributes,
    HoldConstant,
    SelectColumns,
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


@dataclass(frozen=True)
class Twins:
    """Two fitted models that take the same `X`, and caveats about them.

    `validation` holds the pairs (X, y), beside the training rows, that steered them.
    """

    blind: Any
    personalized: Any
    group_encoding: str
    blinding: str
    notes: tuple[str, ...] = ()
    validation: tuple[tuple[Any, Any], ...] = ()


@dataclass(frozen=True)
class TwinTrainer:
    """Trains twins as often as asked. `make_trainer` decides how.

    Each method takes as many rows as `make_trainer` got, since a fit parameter may
    have an entry for each, and trains on those at `rows`.
    """

    layout: Layout
    blind: Untrained
    personalized: Untrained
    group_encoding: str
    blinding: str
    notes: tuple[str, ...]
    validation: tuple[tuple[Any, Any], ...]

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
        settings = self.group_encoding, self.blinding, self.notes, self.validation
        return Twins(blind, personalized, *settings)

    def fit_personalized(
        self, X: Any, y: NDArray[Any], blind: Any, rows: Positions | None = None
    ) -> Any:
        """Train the personalized twin alone. A decoupled one falls back on `blind`."""
        own = self.personalized
        if self.group_encoding == "decoupled":
            model = DecoupledModel(
                own.model, own.view, self.layout, FrozenEstimator(blind)
            )
            own = Untrained(AllColumns(), model, own.params)
        return own.fit(X, y, rows)


def make_trainer(
    estimator: Any,
    X: Any,
    layout: Layout,
    groups: Groups,
    *,
    y: NDArray[Any],
    hidden: Layout | None = None,
    blind_estimator: Any,
    group_encoding: str,
    blinding: str,
    params: Params,
    blind_params: Params,
    seed: int,
) -> TwinTrainer:
    """Resolve the auditor's settings of the same names, for these rows.

    The blind twin cannot see `hidden`, by default all of `layout`, and sees the other
    attributes as the personalized one does. `params` and `blind_params` go to `fit`.
    """
    separate, hidden = blind_estimator is not None, hidden or layout
    refuse_frozen_steps(estimator, "estimator", X, hidden.positions)
    refuse_frozen_steps(blind_estimator, "blind_estimator", X, hidden.positions)
    source = blind_estimator if separate else estimator
    own = Untrained(AllColumns(), seeded_clone(estimator, seed), params)
    other = Untrained(AllColumns(), seeded_clone(source, seed), blind_params)
    notes = parameter_notes((estimator, params), (source, blind_params))
    if blinding == "auto":
        blinding = "constant" if _column_aware(other) else "drop"
        branches = leading_branches(source, X) if separate else None
        picked = {i for b in branches or [] if b.by_position for i in b.columns}
        if picked.intersection(hidden.positions):
            notes.append(_POSITIONS)
            warn(_POSITIONS)
    elif blinding == "drop" and not separate:
        _check_movable(_column_aware(own), "blinding='drop'", "Pass a blind_estimator")

    if group_encoding == "decoupled":
        encoding, how = "decoupled", "constant" if _column_aware(own) else blinding
        personalized = _validating(_hide(own, how, layout, X)[0], own, X, y)
    else:
        columns = layout.columns(X).values()
        encoding, view = _encoder(group_encoding, own, layout, groups, columns)
        personalized = replace(own, view=view)
    blind, safe = _blind_twin(
        other, own, blinding, group_encoding, layout, hidden, X, y
    )
    if not safe:
        notes.insert(0, _HELD_CONSTANT)
    sets = chain.from_iterable(raw_validation(estimator, params).values())
    validation = tuple(
        (as_table(rows), labels) for rows, labels in sets if labels is not None
    )
    return TwinTrainer(
        layout, blind, personalized, encoding, blinding, tuple(notes), validation
    )


def _column_aware(one: Untrained) -> str:
    """Name what may pick columns by name or position, if anything may."""
    if names := pointing_params(one.model, one.params):
        return f"the fit parameter {names[0]!r}"
    return "" if is_plain(one.model) else "the estimator"


def _check_movable(cause: str, setting: str, remedy: str) -> None:
    if cause:
        raise ValueError(
            f"{setting} moves the attributes' columns, but {cause} is column-aware: it "
            f"may pick columns by name or position. {remedy}, or use 'auto'."
        )


def _blind_twin(
    given: Untrained,
    own: Untrained,
    blinding: str,
    encoding: str,
    layout: Layout,
    hidden: Layout,
    X: Any,
    y: Any,
) -> tuple[Untrained, bool]:
    """Hide some attributes as `_hide` does, and encode the others."""
    shown = layout.only(set(layout.attributes) - set(hidden.attributes))
    blind, safe = _hide(
        given, blinding, layout if encoding == "decoupled" else hidden, X
    )
    blind = _validating(blind, own, X, y)
    if not shown.attributes:
        return blind, safe
    groups, view = shown.groups(X), blind.view
    if encoding == "decoupled":
        # Each model sees no attribute, so the hidden ones may as well be constant.
        model = DecoupledModel(blind.model, view, shown)
        return replace(blind, view=HoldConstant(hidden.positions), model=model), safe
    if blinding == "drop":
        shown = replace(
            shown, positions=tuple(map(view.positions.index, shown.positions))
        )
    _, encoder = _encoder(encoding, given, shown, groups, layout.columns(X).values())
    if isinstance(encoder, EncodeAttributes) and (encoder.one_hot or encoder.fill):
        view = Pipeline([("hide", view), ("encode", encoder)])
    return replace(blind, view=view), safe


def _hide(
    given: Untrained, blinding: str, hidden: Layout, X: Any
) -> tuple[Untrained, bool]:
    """Hide attributes from a model, and say if that is known to cost it nothing."""
    model, params, others = clone(given.model), given.params, hidden.others(X)
    if not others:
        dummy = DummyClassifier() if is_classifier(model) else DummyRegressor()
        names = with_role(model, params, "weight")
        weights = {"sample_weight": params[names[-1]]} if names else {}
        return Untrained(SelectColumns([]), dummy, weights), True
    context = (
        f"This happened in training the blind twin, with the attributes "
        f"{_BLINDED[blinding]}. If the estimator cannot work so, pass a "
        "blind_estimator that is built for X without the attributes, with "
        "blinding='drop'."
    )
    if blinding == "drop":
        return Untrained(SelectColumns(others), model, params, context), True
    pointing = pointing_params(model, params)
    safe = remove_constants(model, X, hidden.positions, pointing)
    return Untrained(HoldConstant(hidden.positions), model, params, context), safe


def _validating(one: Untrained, own: Untrained, X: Any, y: Any) -> Untrained:
    """Convert the validation sets that were made for `own`, the user's model."""
    made_for_own = all(
        one.params[name] is own.params.get(name)
        for name in with_role(one.model, one.params, "validation")
    )
    if not made_for_own:
        return one
    params = translate_validation(one.params, own.model, one.view, one.model, X, y)
    return replace(one, params=params)


def _encoder(
    encoding: str,
    one: Untrained,
    layout: Layout,
    groups: Groups,
    columns: Iterable[Column],
) -> tuple[str, AllColumns]:
    """Resolve `group_encoding`, and return it with the view that does it.

    `columns` are all the attributes'. No plain model reads text in them as it is.
    """
    model, cause = one.model, _column_aware(one)
    validation = with_role(model, one.params, "validation")
    for name in set(validation).difference(raw_validation(model, one.params)):
        cause = f"the fit parameter {name!r}"
    if encoding in ("onehot", "intersectional"):
        _check_movable(cause, f"group_encoding={encoding!r}", "Encode them in it")
    elif encoding == "passthrough" or cause or encodes_text(model):
        return "passthrough", AllColumns()
    elif validation and not holds_text(columns):
        # Boosted models read categories themselves, and the sets were made for that.
        return "passthrough", AllColumns()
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
