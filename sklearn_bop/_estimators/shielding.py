"""Keep attributes that are held constant from weakening the blind twin.

A constant column changes an unscaled SVC's kernel width, skews a Normalizer and makes
QDA's covariance singular. Each would flatter the personalized model. So the attributes
are taken out of a leading ColumnTransformer where that is safe, and otherwise the
columns that they became are removed before the Pipeline's plain last steps.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from sklearn_bop._estimators.branches import read_branches, remove_attributes
from sklearn_bop._estimators.constants import DropConstantColumns
from sklearn_bop._estimators.nesting import GRIDS, is_estimator, walk
from sklearn_bop._estimators.plainness import (
    grid_options,
    is_columnwise,
    is_composite,
    is_plain,
    is_plain_setting,
    is_tree_model,
)

_STEP = "drop_constant_columns"
# These hand their estimator only some of the columns.
_SUBSETTING = ("Bagging", "RFE", "SelectFromModel", "SequentialFeatureSelector")


class _Constants(IntEnum):
    """What some steps have made of the constant attributes, from best to worst."""

    GONE = 0
    APART = 1
    MIXED_IN = 2


@dataclass(frozen=True)
class _Place:
    """What is known about one estimator within the whole.

    `options` holds the values that a search may give its parameters, `pinned` says that
    a fit parameter may point at its columns, and `X` is set while it gets `X` itself.
    """

    attributes: Sequence[int]
    X: Any
    options: Mapping[str, list[Any]]
    pinned: Sequence[str]

    def inside(self, name: str, same_input: bool = True) -> "_Place":
        prefix = f"{name}__"
        options = {
            key.removeprefix(prefix): values
            for key, values in self.options.items()
            if key.startswith(prefix)
        }
        # A parameter without a step's name may be routed to any step.
        pinned = [
            key.removeprefix(prefix)
            for key in self.pinned
            if key.startswith(prefix) or "__" not in key
        ]
        return _Place(self.attributes, self.X if same_input else None, options, pinned)

    @property
    def settled(self) -> bool:
        """Whether nothing from outside points at columns here."""
        return not self.pinned and all(
            is_plain_setting(key.rpartition("__")[2], value)
            for key, values in self.options.items()
            for value in values
        )

    def candidates(self, name: str, step: Any) -> list[Any]:
        return [step, *self.options.get(name, [])]

    def plain(self, name: str, step: Any) -> bool:
        return self.inside(name).settled and all(
            map(is_plain, self.candidates(name, step))
        )


def shield(
    model: Any, X: Any, attributes: Sequence[int], pinned: Sequence[str]
) -> bool:
    """Change an unfitted model in place, for `X` with `attributes` held constant.

    `pinned` lists the fit parameters that may point at columns. Return whether the
    model is now known to lose nothing to the constants.
    """
    return _shield(model, _Place(attributes, X, {}, pinned))


def _shield(model: Any, place: _Place) -> bool:
    if not is_composite(model):
        return is_tree_model(model)
    if isinstance(model, Pipeline):
        return _shield_pipeline(model, place)
    params = model.get_params(deep=False)
    for name in filter(params.__contains__, GRIDS):
        inner = place.inside("estimator")
        options = {**inner.options, **grid_options(params[name])}
        # A search hands its fit parameters on under the same names.
        searched = replace(inner, options=options, pinned=place.pinned)
        return _shield(params["estimator"], searched)
    same_input = not type(model).__name__.startswith(_SUBSETTING)
    parts = [(k, v) for k, v in params.items() if k in ("estimator", "regressor")]
    safe = [
        _shield(candidate, replace(place.inside(name, same_input), pinned=place.pinned))
        for name, part in [*parts, *params.get("estimators", [])]
        for candidate in place.candidates(name, part)
        if is_estimator(candidate)
    ]
    if params.get("passthrough"):
        safe.append(is_tree_model(params["final_estimator"]))
    return bool(safe) and all(safe)


def _shield_pipeline(pipeline: Any, place: _Place) -> bool:
    steps = list(pipeline.steps)
    if "steps" in place.options or _STEP in dict(steps):
        return False
    start = len(steps)
    while start and place.plain(*steps[start - 1]):
        start -= 1
    if start == len(steps):
        name, last = steps[-1]
        before = _through(steps[:-1], place, movable=False)
        inner = place.inside(name, same_input=len(steps) == 1)
        safe = [_shield(model, inner) for model in place.candidates(name, last)]
        return all(safe) and before != _Constants.MIXED_IN
    before = _through(steps[:start], place, movable=True)
    if before != _Constants.GONE:
        bias = any(getattr(p, "fit_intercept", True) is False for p in walk(steps))
        steps.insert(start, (_STEP, DropConstantColumns(bias)))
        pipeline.steps = steps
    return before != _Constants.MIXED_IN


def _through(steps: list[tuple[str, Any]], place: _Place, movable: bool) -> _Constants:
    """Follow the constants. `movable` says that what comes after is plain."""
    for i, (name, step) in enumerate(steps):
        free = movable and all(place.plain(*later) for later in steps[i + 1 :])
        inner = place.inside(name, same_input=i == 0)
        state = max([_transform(c, inner, free) for c in place.candidates(name, step)])
        if state != _Constants.APART:
            return state
    return _Constants.APART


def _transform(step: Any, place: _Place, movable: bool) -> _Constants:
    if type(step) is Pipeline:
        return _through(list(step.steps), place, movable)
    if type(step) is ColumnTransformer:
        parts = [(name, part) for name, part, _ in step.transformers]
        parts.append(("remainder", step.remainder))
        branches = (
            None if place.X is None else read_branches(step, place.X, place.options)
        )
        if branches is not None and "transformers" not in place.options:
            free = movable and place.settled
            if free and remove_attributes(step, branches, place.attributes):
                return _Constants.GONE
            touched = [b for b in branches if set(b.columns) & set(place.attributes)]
            parts = [(branch.name, branch.transformer) for branch in touched]
    elif type(step) is FeatureUnion:
        parts = step.transformer_list
    else:
        return _Constants.APART if is_columnwise(step) else _Constants.MIXED_IN
    unknown = replace(place, X=None)
    return max([_Constants.APART, *(_through([p], unknown, False) for p in parts)])


def positional_attributes(
    model: Any, X: Any, attributes: Sequence[int]
) -> Iterator[int]:
    """Yield the attributes that a leading ColumnTransformer selects by position."""
    while type(model) is Pipeline or hasattr(model, "estimator"):
        model = model.steps[0][1] if type(model) is Pipeline else model.estimator
    if type(model) is ColumnTransformer:
        for branch in read_branches(model, X) or []:
            if branch.by_position:
                yield from (i for i in branch.columns if i in attributes)
