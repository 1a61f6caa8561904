"""Turn the blind twin into an estimator that takes `X` without the hidden attributes.

A twin that dropped the attributes needs little work. A twin that held them constant
still expects their columns. So the export follows the constants through the fitted
steps, and takes them out of each one. Usually they end at a step that drops them, and
what is left is the Pipeline that the user would have written. If they reach a step
that needs them, they are put back just before it.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy, deepcopy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

from sklearn_bop._twins.inspection import (
    GRIDS,
    hands_on_all_columns,
    is_estimator,
    is_from,
    is_plain,
    is_plain_setting,
    walk,
)
from sklearn_bop._twins.pipelines import Branch, fitted_branches
from sklearn_bop._twins.steps import (
    TableSchema,
    arrange,
    pick,
    renamed,
    restore,
    select,
)
from sklearn_bop._twins.survival import RiskByHorizon
from sklearn_bop._twins.tables import Layout, container
from sklearn_bop._twins.views import (
    DropConstantColumns,
    EncodeAttributes,
    SelectColumns,
)

# All that these learn about a column is one entry in each of their lists and arrays.
_SEPARABLE = (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    SimpleImputer,
    StandardScaler,
)

# A step without the constant columns, and the table that it wrote while it had them.
# The step is "drop" if it read nothing else.
Narrowed = tuple[Any, TableSchema]


def export_blind(blind: Any, hidden: Layout) -> Any:
    """Return a copy of the twin's model, behind whatever steps it needs."""
    view, model = (step for _, step in deepcopy(blind).steps)
    if isinstance(model, FrozenEstimator):
        model = model.estimator
    if isinstance(model, RiskByHorizon):
        model = model.estimator_
    views = [step for _, step in view.steps] if isinstance(view, Pipeline) else [view]
    table, steps = _table_before(views[0]), []

    given = [i for i in range(table.width) if i not in hidden.positions]
    wanted = sorted({*given, *table.held})
    for one in views:
        if isinstance(one, SelectColumns):
            wanted = list(one.positions)
    # A frozen model may take only some of the columns, and in another order.
    if (read := [i for i in wanted if i not in table.held]) not in ([], given):
        steps.append(select(table.take(given), [given.index(i) for i in read]))
    spare = getattr(views[0], "_spare", None)
    table, spare = table.take(wanted), wanted.index(spare) if spare in wanted else None

    encodes = isinstance(views[-1], EncodeAttributes)
    if table.held and (encodes or not _narrow_model(model, table, spare)):
        steps += restore(table, model, spare)
    if encodes:
        steps.append(_encode(views[-1]))
    _remove_our_traces(model)
    named = [(f"prepare_{i}", step) for i, step in enumerate(steps)]
    return Pipeline([*named, ("model", model)]) if steps else model


def _table_before(view: Any) -> TableSchema:
    """Describe the table that a view was fitted on, and the columns that it holds."""
    held, names = getattr(view, "cells_", {}), view._column_names
    # The first release did not record the container.
    guess = next(map(container, held.values()), "pandas" if names else "numpy")
    return TableSchema(view._container or guess, names, view.n_features_in_, held)


def _encode(view: EncodeAttributes) -> Any:
    """Return a step that encodes the attributes that stay in view, as `view` does."""
    layout, table = view.layout, _table_before(view)
    position = dict(zip(layout.attributes, layout.positions, strict=True))
    levels = {
        position[attributes[0]]: [key[0] for key in keys]
        for attributes, keys in zip(view.one_hot, view.levels_, strict=True)
        if len(attributes) == 1
        and attributes[0] not in layout.bins
        and {type(key[0]) for key in keys} in ({str}, {int})
    }
    arrays = ("numpy",) if view.added_names() else ("numpy", "sparse", "pandas")
    if len(levels) < len(view.one_hot) or not (table.named or table.kind in arrays):
        return view
    # No part learns more than this row tells it.
    row: list[Any] = [levels.get(i, [0.0])[0] for i in range(table.width)]
    fill = {}
    for name, median in view.medians_.items():
        row[position[name]] = median
        # With one row to learn from, both imputers fill in that row's value. But skops
        # does not trust the first, and the second takes no sparse matrix.
        fill[position[name]] = (
            SimpleImputer(strategy="constant", fill_value=median)
            if table.kind == "sparse"
            else KNNImputer(n_neighbors=1)
        )
    parts = [
        (fill.get(i, "passthrough"), i) for i in range(table.width) if i not in levels
    ]
    settings = {"handle_unknown": "ignore", "sparse_output": False, "dtype": np.uint8}
    added = [(MissingIndicator(features="all"), position[n]) for n in view.flagged_]
    added += [
        (OneHotEncoder(categories=[[value]], **settings), i)
        for i, values in levels.items()
        for value in values
    ]
    names = view.added_names()
    parts += [(renamed(p, n), i) for (p, i), n in zip(added, names, strict=True)]
    return arrange(table, parts, row)


def _narrow_model(model: Any, table: TableSchema, spare: int | None) -> bool:
    """Make a fitted model do without the constant columns, in place, if it can."""
    if not _holds_pipelines(model):
        return False
    if type(model) is Pipeline:
        _narrow_pipeline(model, table, spare)
        return True
    inner = _fitted_parts(model)
    settings = set(inner[0].get_params())
    for part in {id(part): part for part in inner}.values():
        _narrow_model(part, table, spare)
    _forget_columns(model, table)
    # The unfitted settings must agree, or fitting again would read the wrong columns.
    if "estimators" in vars(model):
        parts = iter(inner)
        model.estimators = [
            (name, clone(next(parts)) if is_estimator(part) else part)
            for name, part in model.estimators
        ]
    elif not isinstance(model, FrozenEstimator):
        name = "regressor" if "regressor" in vars(model) else "estimator"
        if not isinstance(getattr(model, name), FrozenEstimator):
            setattr(model, name, clone(inner[0]))
        for name in filter(vars(model).__contains__, GRIDS):
            gone = settings.difference(inner[0].get_params())
            setattr(model, name, _narrow_grid(getattr(model, name), gone))
    return True


def _narrow_grid(grid: Any, gone: set[str]) -> Any:
    """Return a search's grid without the steps and settings that are `gone`.

    If a candidate may point at columns, none is kept. Fitting again then trains the
    winner, whose settings the search's estimator has.
    """
    if not is_plain_setting("param_grid", grid):
        return {}
    if not isinstance(grid, Mapping):
        return [_narrow_grid(one, gone) for one in grid]
    inside = tuple(f"{name}__" for name in gone)
    return {k: v for k, v in grid.items() if not f"{k}__".startswith(inside)}


def _fitted_parts(wrapper: Any) -> list[Any]:
    """List the fitted models to which a wrapper, such as a search, hands `X`."""
    if isinstance(wrapper, FrozenEstimator):
        return [wrapper.estimator]
    if not hands_on_all_columns(wrapper):
        return []
    own = vars(wrapper)
    if "calibrated_classifiers_" in own:
        return [one.estimator for one in own["calibrated_classifiers_"]]
    single = [
        own[n] for n in ("best_estimator_", "regressor_", "estimator_") if n in own
    ]
    return list(own.get("estimators_", single))


def _holds_pipelines(model: Any) -> bool:
    """Tell whether every model that reads `X` is a Pipeline, whose steps can change."""
    if type(model) is Pipeline:
        return True
    parts = _fitted_parts(model)
    return bool(parts) and all(map(_holds_pipelines, parts))


def _narrow_pipeline(pipeline: Any, table: TableSchema, spare: int | None) -> None:
    """Take the constants out of each step, until they end or a step needs them."""
    done, rest = [], list(pipeline.steps)
    while table.held and len(rest) > 1:
        later = [step for _, step in rest[1:]]
        narrowed = _narrow(rest[0][1], table, later)
        if narrowed is None or not narrowed[1].present:
            break
        done.append((rest.pop(0)[0], narrowed[0]))
        table, spare = narrowed[1], None
    if table.held and not (len(rest) == 1 and _narrow_model(rest[0][1], table, spare)):
        steps = restore(table, [step for _, step in rest], spare, leading=not done)
        done += [(f"restore_attributes_{i}", step) for i, step in enumerate(steps)]
    pipeline.steps = done + rest


def _narrow(step: Any, table: TableSchema, later: Sequence[Any]) -> Narrowed | None:
    """Copy a fitted transformer without the constant columns, or return None.

    `later` lists the steps that read its output.
    """
    if not table.held or not is_estimator(step):
        return step, table
    if type(step) is ColumnTransformer:
        return _narrow_branches(step, table, later) if table.present else None
    if type(step) is FeatureUnion:
        return _narrow_union(step, table, later)
    if type(step) is DropConstantColumns:
        new, present = copy(step), table.present
        new.kept_ = [present.index(i) for i in step.kept_ if i in present]
        new.n_features_in_ = len(present)
        new._column_names = step._column_names and table.take(present).names
        return new, table.take(step.kept_)
    if type(step) is not Pipeline:
        return _narrow_separable(step, table)
    new, steps = copy(step), []
    for i, (name, part) in enumerate(step.steps):
        following = [part for _, part in step.steps[i + 1 :]]
        if (narrowed := _narrow(part, table, [*following, *later])) is None:
            return None
        steps.append((name, narrowed[0]))
        table = narrowed[1]
    new.steps = steps
    return new if table.present else "drop", table


def _narrow_separable(step: Any, table: TableSchema) -> Narrowed | None:
    """Narrow a scaler, an imputer or an encoder, which treats each column alone."""
    if type(step) not in _SEPARABLE or getattr(step, "func", None) is not None:
        return None
    if getattr(step, "add_indicator", False) or callable(
        getattr(step, "feature_names_out", None)
    ):
        return None
    if type(step) is FunctionTransformer:
        return _for_columns(step, table.present) if table.present else "drop", table
    names = list(step.get_feature_names_out())
    held: dict[int, Any] = {}
    kind = table.kind
    for i, cell in table.held.items():
        alone = _for_columns(step, [i])
        vars(alone).pop("feature_names_in_", None)
        if not len(alone.get_feature_names_out()):
            continue
        made = alone.transform(np.asarray(cell)[:, None].copy())
        start = len(_for_columns(step, range(i)).get_feature_names_out()) if i else 0
        kind = container(made)
        row = made.toarray() if kind == "sparse" else np.asarray(made)
        held |= {start + j: column for j, column in enumerate(row.T)}
    if not held:
        # Such as OneHotEncoder(drop="first"), which writes nothing for a constant.
        kind = "sparse" if getattr(step, "sparse_output", False) else "numpy"
    if table.kind == "sparse":
        kind = "sparse"
    out = TableSchema(
        kind, None if kind in ("numpy", "sparse") else names, len(names), held
    )
    return _for_columns(step, table.present) if table.present else "drop", out


def _for_columns(step: Any, columns: Sequence[int]) -> Any:
    """Copy a separable step, with its settings and state for these columns only."""
    new, columns = copy(step), list(columns)
    for name, value in vars(step).items():
        listed = isinstance(value, list) or (name == "drop" and type(value) is tuple)
        if listed and len(value) == step.n_features_in_:
            setattr(new, name, [value[i] for i in columns])
        elif isinstance(value, np.ndarray) and value.shape == (step.n_features_in_,):
            setattr(new, name, value[columns])
        elif isinstance(value, dict) and all(type(key) is int for key in value):
            by_column = {j: value[i] for j, i in enumerate(columns) if i in value}
            setattr(new, name, by_column)
    new.n_features_in_ = len(columns)
    return new


def _narrow_branches(
    step: Any, table: TableSchema, later: Sequence[Any]
) -> Narrowed | None:
    """Narrow each branch of a ColumnTransformer."""
    names = list(getattr(step, "feature_names_in_", []))
    branches, held, lost_sparse = [], {}, False
    for branch in fitted_branches(step):
        name, part, own = branch.name, branch.transformer, table.take(branch.columns)
        if own.held and is_estimator(part):
            if (narrowed := _narrow(part, own, later)) is None:
                return None
            lost_sparse |= not own.present and _writes_sparse(part)
            part, start = narrowed[0], step.output_indices_[name].start
            weight = (step.transformer_weights or {}).get(name)
            for i, cell in narrowed[1].held.items():
                held[start + i] = cell if weight is None else cell * weight
        if own.present:
            columns = [i for i in branch.columns if i not in table.held]
            branches.append(branch._replace(transformer=part, columns=columns))

    new, kind = _rebuild(step, branches, table.present, names)
    width = max(span.stop for span in step.output_indices_.values())
    left = [i for i in range(width) if i not in held]
    new.output_indices_ = {
        name: slice(*np.searchsorted(left, [span.start, span.stop]).tolist())
        for name, span in step.output_indices_.items()
        if name in new.named_transformers_ or name == "remainder"
    }
    new.sparse_output_ = step.sparse_output_
    if step.sparse_output_ and table.kind != "sparse" and lost_sparse:
        # Dense parts alone cannot be stacked into a sparse matrix.
        new.sparse_output_ = any(_writes_sparse(b.transformer) for b in branches)
        if not new.sparse_output_ and not all(map(_reads_dense_alike, later)):
            return None
    if kind != "numpy":
        written = list(step.get_feature_names_out()) if held else None
        return new, TableSchema(kind, written, width, held)
    held = {i: np.asarray(cell) for i, cell in held.items()}
    return new, TableSchema("sparse" if new.sparse_output_ else kind, None, width, held)


def _rebuild(
    old: Any, branches: list[Branch], present: list[int], names: list[str]
) -> tuple[Any, str]:
    """Make a ColumnTransformer like `old` from fitted branches, for fewer columns.

    Return it with the container of its dense output.
    """
    number = {old_position: i for i, old_position in enumerate(present)}
    listed = [branch for branch in branches if branch.name != "remainder"]
    # A fit in which no branch does any work has scikit-learn record the new positions.
    dropped = [(b.name, "drop", [number[i] for i in b.columns]) for b in listed]
    rest = "passthrough" if len(listed) < len(branches) else "drop"
    new = clone(old).set_params(transformers=dropped, remainder=rest)
    kind = container(new.fit_transform(np.zeros((1, len(present)))))
    vectors = [name for name, _, spec in old.transformers_ if np.isscalar(spec)]
    settings = {name: part for name, part, _ in old.transformers}

    def selection(branch: Branch) -> Any:
        spec = [number[i] if branch.by_position else names[i] for i in branch.columns]
        return spec[0] if branch.name in vectors else spec

    def unfitted(branch: Branch) -> Any:
        own = settings.get(branch.name, old.remainder)
        return own if isinstance(own, str) else clone(branch.transformer)

    new.transformers_ = [(b.name, b.transformer, selection(b)) for b in branches]
    new.transformers = [(b.name, unfitted(b), selection(b)) for b in listed]
    new.remainder = rest if rest == "drop" else unfitted(branches[-1])
    if names:
        new.feature_names_in_ = old.feature_names_in_[present]
    return new, kind


def _reads_dense_alike(step: Any) -> bool:
    """Tell whether a step is known to treat an array as it does a sparse matrix."""
    # XGBoost takes a zero in a sparse matrix for a missing value.
    xgboost = any(is_from(part, "xgboost") for part in walk(step))
    return type(step) is DropConstantColumns or (is_plain(step) and not xgboost)


def _narrow_union(
    step: Any, table: TableSchema, later: Sequence[Any]
) -> Narrowed | None:
    """Narrow each part of a FeatureUnion, if each has other columns to read too."""
    new, parts, kinds, width = copy(step), [], [], 0
    held: dict[int, Any] = {}
    for name, part in step.transformer_list:
        # Only these two say for certain how many columns they write.
        known = type(part) is ColumnTransformer or type(part) in _SEPARABLE
        narrowed = _narrow(part, table, later) if known else None
        if narrowed is None or not narrowed[1].present or step.transformer_weights:
            return None
        parts.append((name, narrowed[0]))
        kinds.append(narrowed[1].kind)
        held |= {width + i: cell for i, cell in narrowed[1].held.items()}
        width += narrowed[1].width
    new.transformer_list = parts
    if {"sparse", "numpy"}.issuperset(kinds):
        return new, TableSchema(
            "sparse" if "sparse" in kinds else "numpy", None, width, held
        )
    return None


def _writes_sparse(part: Any) -> bool:
    """Tell whether a transformer is known to make a sparse matrix of dense input."""
    if type(part) is Pipeline:
        return _writes_sparse(part[-1]) or (
            type(part[-1]) in _SEPARABLE and len(part) > 1 and _writes_sparse(part[:-1])
        )
    own = getattr(part, "__dict__", {})
    return bool(
        own.get("sparse_output")
        or own.get("sparse_output_")
        or own.get("encode") == "onehot"
        or type(part).__name__.endswith(("Vectorizer", "TfidfTransformer", "Hasher"))
    )


def _forget_columns(wrapper: Any, table: TableSchema) -> None:
    """Take the constant columns out of the inputs that a wrapper expects."""
    own = vars(wrapper)
    if "n_features_in_" in own:
        own["n_features_in_"] = len(table.present)
    if "feature_names_in_" in own:
        own["feature_names_in_"] = own["feature_names_in_"][table.present]


def _remove_our_traces(model: Any) -> None:
    """Replace what training the twin added to the user's model, in place."""
    for part in list(_everything_in(model, set())):
        if type(part) is TargetEncoder and type(part.cv) in (KFold, StratifiedKFold):
            if part.cv.shuffle:
                part.cv = part.cv.n_splits  # skops trusts no splitter
        elif isinstance(part, Pipeline):
            part.steps = [
                (name, _selector(step) if type(step) is DropConstantColumns else step)
                for name, step in part.steps
                if type(step) is not DropConstantColumns or step.drops_any
            ]


def _everything_in(value: Any, seen: set[int]) -> Iterator[Any]:
    """Yield every estimator within `value`, whether it is a setting or was fitted."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, BaseEstimator) or type(value).__module__[:8] == "sklearn.":
        yield value
        value = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _everything_in(item, seen)


def _selector(step: DropConstantColumns) -> Any:
    """Return scikit-learn's own equivalent of the step."""
    if not step._container:  # an old pickle, which does not know its input
        return step
    table = TableSchema(step._container, step._column_names, step.n_features_in_, {})
    return pick(table, step.kept_)
