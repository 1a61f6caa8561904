"""Decide what each twin sees of `X`, and train it."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from sklearn_bop._arrays import Positions
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.columns import Column
from sklearn_bop._data.groups import Groups
from sklearn_bop._tally.censoring import Censored
from sklearn_bop._tally.outcome import Outcome
from sklearn_bop._twins.decoupled import DecoupledModel
from sklearn_bop._twins.inspection import (
    accepts_nan,
    encodes_text,
    is_plain,
    needs_full_rank,
    reads_categories,
    seeded_clone,
)
from sklearn_bop._twins.parameters import (
    Params,
    only_weights,
    parameter_caveats,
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
from sklearn_bop._twins.survival import fit_to_times, predicts_classes
from sklearn_bop._twins.tables import (
    Layout,
    as_table,
    container,
    holds_categories,
    holds_text,
    measurements,
)
from sklearn_bop._twins.untrained import Untrained
from sklearn_bop._twins.views import (
    AllColumns,
    EncodeAttributes,
    HoldConstant,
    SelectColumns,
    twin,
)

ENCODINGS = ("auto", "passthrough", "onehot", "intersectional", "decoupled")
BLINDINGS = ("auto", "drop", "constant", "marginalize")

_HELD_CONSTANT = Caveat(
    "held_constant",
    "note",
    "The blind model was trained with the attributes held constant, and not all of its "
    "steps are known to be unaffected by that. If one is, the gains are overstated. To "
    "rule this out, pass a blind_estimator with blinding='drop'.",
)
_BLINDED = {"drop": "removed from X", "constant": "held constant in X"}
_POSITIONS = Caveat(
    "blind_positions",
    "blocker",
    "blind_estimator selects an attribute by position, so it may be reading the wrong "
    "columns.",
    "the blind model may be reading the wrong columns",
    "Pass blinding='drop' if its positions count X without the attributes, or "
    "blinding='constant' if they count all of X.",
)


@dataclass(frozen=True)
class Twins:
    """Two fitted models that take the same `X`, of which one cannot see `hidden`.

    `inferred` holds the AUC with which an averaged twin predicts each attribute.
    If their risks were corrected, `uncalibrated` holds the twins as they were trained.
    """

    blind: Any
    personalized: Any
    hidden: Layout
    group_encoding: str
    blinding: str
    caveats: tuple[Caveat, ...] = ()
    inferred: dict[str, float] = field(default_factory=dict)
    uncalibrated: "Twins | None" = None


@dataclass(frozen=True)
class Trainer:
    """Trains every model of an audit, from the same rows, settings and seed.

    Make one with `make_trainer`. Twins, placebos and the models of each fold all come
    from `train`.

    Attributes
    ----------
    given, given_blind : Untrained
        The user's estimator, and the one that the blind twin is made from.
    personalized : Untrained
        The personalized model, with the view that encodes the attributes.
    asked_encoding, group_encoding : str
        The auditor's `group_encoding`, and what it comes to for these rows.
    separate : bool
        Whether the user supplied a `blind_estimator` without saying how it is blinded.
    validation : tuple
        The pairs (X, y), beside the training rows, that steer the training.
    """

    X: Any
    y: NDArray[Any]
    layout: Layout
    groups: Groups
    given: Untrained
    given_blind: Untrained
    personalized: Untrained
    asked_encoding: str
    group_encoding: str
    blinding: str
    separate: bool
    caveats: tuple[Caveat, ...]
    validation: tuple[tuple[Any, Any], ...]
    outcome: Outcome
    _blinded: dict[tuple[str, ...], tuple[Untrained, tuple[Caveat, ...]]] = field(
        default_factory=dict
    )

    def train(
        self, hidden: Layout | None, rows: Positions | None = None, blind: Any = None
    ) -> Any:
        """Train a model that cannot see `hidden`, on `rows` or else on all of them.

        With None for `hidden`, that is the personalized model. A decoupled one serves
        the groups that it cannot learn with `blind`, a model that is trained already.
        """
        model = self.personalized if hidden is None else self.blinded(hidden)[0]
        if hidden is None and self.group_encoding == "decoupled":
            fallback = FrozenEstimator(blind)
            decoupled = DecoupledModel(model.model, model.view, self.layout, fallback)
            model = Untrained(AllColumns(), decoupled, model.params)
        if isinstance(self.outcome, Censored):
            groups = self.groups.codes
            return fit_to_times(model, self.X, self.y, rows, groups, self.outcome)
        return model.fit(self.X, self.y, rows)

    def train_twins(
        self, hidden: Layout, rows: Positions | None = None, n_jobs: int | None = 1
    ) -> Twins:
        """Train a model that cannot see `hidden`, and the personalized one."""
        self.blinded(hidden)  # It may warn, which a worker would not pass on.
        if self.group_encoding == "decoupled":
            blind = self.train(hidden, rows)
            return self.pair(hidden, blind, self.train(None, rows, blind))
        # The personalized one goes first, so that a fault in the data shows there.
        personalized, blind = Parallel(n_jobs=n_jobs)(
            delayed(self.train)(one, rows) for one in (None, hidden)
        )
        return self.pair(hidden, blind, personalized)

    def pair(self, hidden: Layout, blind: Any, personalized: Any) -> Twins:
        """Join a model that cannot see `hidden` with the personalized one."""
        if self.group_encoding == "decoupled":
            # It must fall back on this blind twin, whichever it was trained with.
            model = copy(personalized[-1])
            model.fallback = model.fallback_ = FrozenEstimator(blind)
            personalized = twin(personalized[0], model)
        caveats = *self.blinded(hidden)[1], *self.caveats
        settings = self.group_encoding, self.blinding
        return Twins(blind, personalized, hidden, *settings, caveats)

    def blinded(self, hidden: Layout) -> tuple[Untrained, tuple[Caveat, ...]]:
        """Return the untrained model that cannot see `hidden`, and caveats about it.

        It sees the other attributes as the personalized model does.
        """
        if hidden.attributes not in self._blinded:
            X, given = self.X, self.given_blind
            model, safe = self._blind_twin(hidden)
            caveats = [] if safe else [_HELD_CONSTANT]
            branches = leading_branches(given.model, X) if self.separate else None
            picked = {i for b in branches or [] if b.by_position for i in b.columns}
            if picked.intersection(hidden.positions):
                caveats.append(_POSITIONS.warn())
            self._blinded[hidden.attributes] = model, tuple(caveats)
        return self._blinded[hidden.attributes]

    def _blind_twin(self, hidden: Layout) -> tuple[Untrained, bool]:
        """Hide some attributes as `_hide` does, and encode the others."""
        X, layout, given = self.X, self.layout, self.given_blind
        decoupled = self.asked_encoding == "decoupled"
        shown = layout.only(set(layout.attributes) - set(hidden.attributes))
        blind, safe = _hide(given, self.blinding, layout if decoupled else hidden, X)
        blind = _validating(blind, self.given, X, self.y)
        if not shown.attributes:
            return blind, safe
        view = blind.view
        if decoupled:
            # Each model sees no attribute, so the hidden ones may as well be constant.
            model = DecoupledModel(blind.model, view, shown)
            held = HoldConstant(hidden.positions)
            return replace(blind, view=held, model=model), safe
        if self.blinding == "drop":
            positions = tuple(map(view.positions.index, shown.positions))
            shown = replace(shown, positions=positions)
        columns = layout.columns(X)
        _, encoder = _encoder(self.asked_encoding, given, shown, self.groups, columns)
        if isinstance(encoder, EncodeAttributes) and (encoder.one_hot or encoder.fill):
            view = Pipeline([("hide", view), ("encode", encoder)])
        return replace(blind, view=view), safe


def make_trainer(
    estimator: Any,
    X: Any,
    layout: Layout,
    groups: Groups,
    *,
    y: NDArray[Any],
    hidden: Layout,
    blind_estimator: Any,
    group_encoding: str,
    blinding: str,
    params: Params,
    blind_params: Params,
    seed: int,
    outcome: Outcome,
) -> Trainer:
    """Resolve the auditor's settings of the same names, for these rows.

    `hidden` holds every attribute that some blind twin must not see. `params` and
    `blind_params` go to the two estimators' `fit`.
    """
    supplied = blind_estimator is not None
    refuse_frozen_steps(estimator, "estimator", X, hidden.positions)
    refuse_frozen_steps(blind_estimator, "blind_estimator", X, hidden.positions)
    source = blind_estimator if supplied else estimator
    own = Untrained(AllColumns(), seeded_clone(estimator, seed), params)
    other = Untrained(AllColumns(), seeded_clone(source, seed), blind_params)
    caveats = tuple(parameter_caveats((estimator, params), (source, blind_params)))
    separate = supplied and blinding == "auto"
    if blinding == "auto":
        blinding = "constant" if _column_aware(other) else "drop"
    elif blinding == "drop" and not supplied:
        _check_movable(_column_aware(own), "blinding='drop'", "Pass a blind_estimator")

    if group_encoding == "decoupled":
        encoding, how = "decoupled", "constant" if _column_aware(own) else blinding
        personalized = _validating(_hide(own, how, layout, X)[0], own, X, y)
    else:
        columns = layout.columns(X)
        encoding, view = _encoder(group_encoding, own, layout, groups, columns)
        personalized = replace(own, view=view)
    sets = chain.from_iterable(raw_validation(estimator, params).values())
    return Trainer(
        X,
        y,
        layout,
        groups,
        given=own,
        given_blind=other,
        personalized=personalized,
        asked_encoding=group_encoding,
        group_encoding=encoding,
        blinding=blinding,
        separate=separate,
        caveats=caveats,
        outcome=outcome,
        validation=tuple(
            (as_table(rows), labels) for rows, labels in sets if labels is not None
        ),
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


def _hide(
    given: Untrained, blinding: str, hidden: Layout, X: Any
) -> tuple[Untrained, bool]:
    """Hide attributes from a model, and say if that is known to cost it nothing."""
    model, params, others = clone(given.model), given.params, hidden.others(X)
    if not others:
        dummy = DummyClassifier() if predicts_classes(model) else DummyRegressor()
        return Untrained(SelectColumns([]), dummy, only_weights(model, params)), True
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
    columns: Mapping[str, Column],
) -> tuple[str, AllColumns]:
    """Resolve `group_encoding`, and return it with the view that does it.

    `groups` and `columns` are of all the attributes. No plain model reads text in them
    as it is.
    """
    model, cause = one.model, _column_aware(one)
    validation = with_role(model, one.params, "validation")
    for name in set(validation).difference(raw_validation(model, one.params)):
        cause = f"the fit parameter {name!r}"
    if encoding in ("onehot", "intersectional"):
        _check_movable(cause, f"group_encoding={encoding!r}", "Encode them in it")
    elif encoding == "passthrough" or cause or encodes_text(model):
        return "passthrough", AllColumns()
    elif validation and not holds_text(columns.values()):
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
        for name in names:
            column = columns[name]
            if holds_categories(column) and reads_categories(model, container(column)):
                continue  # The model splits on them in its own way.
            distinct = groups.values[name]
            kinds = set(map(type, distinct))
            if name not in layout.bins and (str in kinds or distinct == {None}):
                one_hot.append((name,))
            elif not copes and name not in raw:
                fill.append(name)
        encoding = "onehot" if len(one_hot) == len(names) else "mixed"
        encoding = encoding if one_hot else "passthrough"
    return encoding, EncodeAttributes(layout, one_hot, fill, needs_full_rank(model))
