"""Keep attributes that are held constant from weakening the blind twin.

A constant column changes an unscaled SVC's kernel width, skews a Normalizer and makes
QDA's covariance singular. Each would flatter the personalized model. So the attributes
are taken out of a leading ColumnTransformer where that is safe, and otherwise the
columns that they became are removed before the Pipeline's plain last steps.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_bop._data.columns import column_names
from sklearn_bop._twins.inspection import (
    GRIDS,
    grid_options,
    ignores_constants,
    is_columnwise,
    is_composite,
    is_estimator,
    is_plain,
    is_plain_setting,
    walk,
)
from sklearn_bop._twins.views import DropConstantColumns

_DROPPED = "held_attributes"
_STEP = "drop_constant_columns"
# These hand their estimator only some of the columns.
_SUBSETTING = ("Bagging", "RFE", "SelectFromModel", "SequentialFeatureSelector")


def remove_constants(
    model: Any, X: Any, attributes: Sequence[int], column_params: Sequence[str]
) -> bool:
    """Rewrite an unfitted model in place, for `X` with `attributes` held constant.

    `column_params` lists the fit parameters that may point at columns. Return whether
    the model is now known to lose nothing to the constants.
    """
    return _rewrite(model, _Place(attributes, X, {}, column_params))


def leading_branches(model: Any, X: Any) -> "list[Branch] | None":
    """List the branches of the ColumnTransformer that gets `X` itself, if one does."""
    while type(model) is Pipeline or hasattr(model, "estimator"):
        model = model.steps[0][1] if type(model) is Pipeline else model.estimator
    return _read_branches(model, X) if type(model) is ColumnTransformer else None


def refuse_frozen_steps(
    model: Any, argument: str, X: Any = None, attributes: Sequence[int] = ()
) -> None:
    """Refuse a nested FrozenEstimator, unless its branch takes none of `attributes`."""
    branches = None if X is None else leading_branches(model, X)
    clean = [
        b.transformer for b in branches or [] if set(b.columns).isdisjoint(attributes)
    ]
    frozen = [
        sum(isinstance(p, FrozenEstimator) for p in walk(parts))
        for parts in (model, clean)
    ]
    if frozen[0] > frozen[1] and not isinstance(model, FrozenEstimator):
        raise ValueError(
            f"{argument} has a FrozenEstimator nested inside it, which cannot be "
            "retrained without the attributes. Freeze each whole model, or only a "
            "branch of a leading ColumnTransformer that takes no attribute."
        )


def drop_held_categories(model: Any, X: Any, held: Mapping[int, Any]) -> None:
    """Have each ``OneHotEncoder(drop=[...])`` drop the `held` value of an attribute.

    The encoder would fail on any other category, since a constant column has no other.
    """
    whole = Branch("", model, list(range(X.shape[1])))
    for _, part, columns, _ in leading_branches(model, X) or [whole]:
        for step in walk(part):
            if type(step) is not OneHotEncoder or not isinstance(step.categories, str):
                continue
            if np.ndim(step.drop) == 1 and len(step.drop) == len(columns):
                pairs = zip(columns, step.drop, strict=True)
                step.drop = [held.get(i, category) for i, category in pairs]


class _Constants(IntEnum):
    """What has become of the constant attributes after some steps, best first."""

    GONE = 0  # no column comes from them
    APART = 1  # they are constant columns of their own, which can be dropped
    MIXED_IN = 2  # they may have changed other columns


@dataclass(frozen=True)
class _Place:
    """What is known about the surroundings of one estimator within the user's model.

    Attributes
    ----------
    attributes : sequence of int
        The positions in `X` of the attributes that are held constant.
    X : table or None
        The auditor's `X` if the estimator gets it unchanged, and otherwise None.
    options : mapping
        The values that a search may give the estimator's parameters.
    params : sequence of str
        The fit parameters that may point at the estimator's columns.
    """

    attributes: Sequence[int]
    X: Any
    options: Mapping[str, list[Any]]
    params: Sequence[str]

    def inside(self, name: str, same_input: bool = True) -> "_Place":
        """Return the place of the step or the inner estimator called `name`."""
        prefix = f"{name}__"
        options = {
            key.removeprefix(prefix): values
            for key, values in self.options.items()
            if key.startswith(prefix)
        }
        # A parameter without a step's name may be routed to any step.
        params = [
            key.removeprefix(prefix)
            for key in self.params
            if key.startswith(prefix) or "__" not in key
        ]
        return _Place(self.attributes, self.X if same_input else None, options, params)

    @property
    def settled(self) -> bool:
        """Whether no fit parameter and no search candidate points at a column here."""
        return not self.params and all(
            is_plain_setting(key.rpartition("__")[2], value)
            for key, values in self.options.items()
            for value in values
        )

    def candidates(self, name: str, step: Any) -> list[Any]:
        """List a step together with those that a search may put in its place."""
        return [step, *self.options.get(name, [])]

    def plain(self, name: str, step: Any) -> bool:
        """Tell whether a step treats all columns alike, whatever a search chooses."""
        return self.inside(name).settled and all(
            map(is_plain, self.candidates(name, step))
        )


def _rewrite(model: Any, place: _Place) -> bool:
    """Do the work of `remove_constants` for a model and all that it wraps."""
    if not is_composite(model):
        return ignores_constants(model, place.options)
    if isinstance(model, Pipeline):
        return _rewrite_pipeline(model, place)
    settings = model.get_params(deep=False)
    for name in filter(settings.__contains__, GRIDS):
        inner = place.inside("estimator")
        options = {**inner.options, **grid_options(settings[name])}
        # A search hands its fit parameters on under the same names.
        searched = replace(inner, options=options, params=place.params)
        return _rewrite(settings["estimator"], searched)
    same_input = not type(model).__name__.startswith(_SUBSETTING)
    parts = [(k, v) for k, v in settings.items() if k in ("estimator", "regressor")]
    safe = [
        _rewrite(
            candidate, replace(place.inside(name, same_input), params=place.params)
        )
        for name, part in [*parts, *settings.get("estimators", [])]
        for candidate in place.candidates(name, part)
        if is_estimator(candidate)
    ]
    if settings.get("passthrough"):
        safe.append(
            ignores_constants(
                settings["final_estimator"], place.inside("final_estimator").options
            )
        )
    return bool(safe) and all(safe)


def _rewrite_pipeline(pipeline: Any, place: _Place) -> bool:
    """Get rid of the constants before the plain steps that end a Pipeline."""
    steps = list(pipeline.steps)
    if "steps" in place.options or _STEP in dict(steps):
        return False
    start = len(steps)
    while start and place.plain(*steps[start - 1]):
        start -= 1
    if start == len(steps):
        name, last = steps[-1]
        before = _follow_steps(steps[:-1], place, movable=False)
        inner = place.inside(name, same_input=len(steps) == 1)
        safe = [_rewrite(model, inner) for model in place.candidates(name, last)]
        return all(safe) and before != _Constants.MIXED_IN
    before = _follow_steps(steps[:start], place, movable=True)
    if before != _Constants.GONE:
        bias = any(getattr(p, "fit_intercept", True) is False for p in walk(steps))
        steps.insert(start, (_STEP, DropConstantColumns(bias)))
        pipeline.steps = steps
    return before != _Constants.MIXED_IN


def _follow_steps(
    steps: list[tuple[str, Any]], place: _Place, movable: bool
) -> _Constants:
    """Find out what these steps make of the constants, and remove them where possible.

    `movable` says that all later steps are plain, so that columns may change places.
    """
    for i, (name, step) in enumerate(steps):
        free = movable and all(place.plain(*later) for later in steps[i + 1 :])
        inner = place.inside(name, same_input=i == 0)
        state = max(
            [_follow_step(c, inner, free) for c in place.candidates(name, step)]
        )
        if state != _Constants.APART:
            return state
    return _Constants.APART


def _follow_step(step: Any, place: _Place, movable: bool) -> _Constants:
    if type(step) is Pipeline:
        return _follow_steps(list(step.steps), place, movable)
    if type(step) is ColumnTransformer:
        parts = [(name, part) for name, part, _ in step.transformers]
        parts.append(("remainder", step.remainder))
        branches = (
            None if place.X is None else _read_branches(step, place.X, place.options)
        )
        if branches is not None and "transformers" not in place.options:
            free = movable and place.settled
            if free and _narrow_branches(step, branches, place):
                return _Constants.GONE
            touched = [b for b in branches if set(b.columns) & set(place.attributes)]
            parts = [(branch.name, branch.transformer) for branch in touched]
    elif type(step) is FeatureUnion:
        parts = step.transformer_list
    else:
        return _Constants.APART if is_columnwise(step) else _Constants.MIXED_IN
    unknown = replace(place, X=None)
    return max([_Constants.APART, *(_follow_steps([p], unknown, False) for p in parts)])


class Branch(NamedTuple):
    """A transformer, and the positions of the columns that it gets."""

    name: str
    transformer: Any
    columns: list[int]
    by_position: bool = False


def _positions(spec: Any, names: list[Any], width: int) -> tuple[list[int], bool]:
    """Resolve a branch's selection, and tell whether it was written in positions."""
    everything = np.arange(width)
    if isinstance(spec, slice):
        if not isinstance(spec.start, str) and not isinstance(spec.stop, str):
            return everything[spec].tolist(), True
        start = 0 if spec.start is None else names.index(spec.start)
        stop = None if spec.stop is None else names.index(spec.stop) + 1
        return everything[start:stop].tolist(), False
    items = [spec] if np.isscalar(spec) else list(spec)
    if all(isinstance(item, str) for item in items):
        return [names.index(item) for item in items], False
    return everything[np.array(items)].tolist(), True


def _read_branches(
    transformer: Any, X: Any, searched: Collection[str] = ()
) -> list[Branch] | None:
    """List an unfitted ColumnTransformer's branches, with the remainder last.

    Those set to "drop" are left out, unless a search may replace them (`searched`).
    Return None if a selection does not fit `X`; scikit-learn will say why.
    """
    names, branches = column_names(X) or [], []
    try:
        for name, part, spec in transformer.transformers:
            selection = spec(X) if callable(spec) else spec
            found = _positions(selection, names, X.shape[1])
            branches.append(Branch(name, part, *found))
    except (ValueError, IndexError, TypeError):
        return None
    taken = {column for branch in branches for column in branch.columns}
    rest = [i for i in range(X.shape[1]) if i not in taken]
    branches.append(Branch("remainder", transformer.remainder, rest))
    return [
        branch
        for branch in branches
        if branch.name in searched
        or not (isinstance(branch.transformer, str) and branch.transformer == "drop")
    ]


def fitted_branches(transformer: Any) -> list[Branch]:
    """List all the branches of a fitted ColumnTransformer, with any remainder last."""
    names = list(getattr(transformer, "feature_names_in_", []))
    width, branches = transformer.n_features_in_, []
    for name, part, spec in transformer.transformers_:
        if name != "remainder":
            branches.append(Branch(name, part, *_positions(spec, names, width)))
            continue
        rest = set(range(width)).difference(*(branch.columns for branch in branches))
        reading = (b for b in branches if b.columns and is_estimator(b.transformer))
        by_position = not names or any(branch.by_position for branch in reading)
        branches.append(Branch(name, part, sorted(rest), by_position))
    return branches


def _narrow_branches(transformer: Any, branches: list[Branch], place: _Place) -> bool:
    """Take the attributes out of every branch, in place, and return True.

    Change nothing if a branch has a setting that counts its columns.
    """
    attributes, names = place.attributes, column_names(place.X) or []
    narrowed = {
        branch.name: [i for i in branch.columns if i not in attributes]
        for branch in branches
    }
    changed = [b for b in branches if len(narrowed[b.name]) < len(b.columns)]
    if not any(narrowed.values()) or _DROPPED in narrowed:
        return False
    if any(narrowed[b.name] and not is_plain(b.transformer) for b in changed):
        return False
    # Names stay names, by which an exported model finds its inputs in ONNX.
    specs = {
        b.name: [i if b.by_position else names[i] for i in narrowed[b.name]]
        for b in changed
        if b.name != "remainder"
    }
    transformer.transformers = [
        *(
            (name, part, specs.get(name, spec))
            for name, part, spec in transformer.transformers
        ),
        # Naming them keeps them out of the remainder.
        (_DROPPED, "drop", list(attributes)),
    ]
    return True
