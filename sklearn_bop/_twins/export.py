"""Turn the blind twin into an estimator that takes `X` without the hidden attributes.

It is built from scikit-learn's parts and the table's own methods wherever they can do
exactly what the twin's view does, so that it loads without this package.
"""

from copy import deepcopy
from functools import partial
from importlib import import_module
from operator import itemgetter, methodcaller
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, add_dummy_feature

from sklearn_bop._data.columns import column_names
from sklearn_bop._twins.tables import Layout, container
from sklearn_bop._twins.views import EncodeAttributes, HoldConstant


def export_blind(blind: Any, hidden: Layout) -> Any:
    """Return a copy of the twin's model, behind whatever steps it needs."""
    view, model = (step for _, step in deepcopy(blind).steps)
    if isinstance(model, FrozenEstimator):
        model = model.estimator
    views = [step for _, step in view.steps] if isinstance(view, Pipeline) else [view]
    names = views[0]._column_names
    present = [i for i in range(views[0].n_features_in_) if i not in hidden.positions]
    steps: list[Any] = []
    for view in views:
        if isinstance(view, EncodeAttributes):
            steps += _encode(view)
            continue
        wanted = list(view.positions)
        if isinstance(view, HoldConstant):
            # A frozen model may take some of the hidden attributes and not others.
            wanted = sorted([*present, *view.positions])
            functions = _restore(view, present, wanted)
        elif wanted in ([], present):
            functions = []
        elif names is not None:
            functions = [itemgetter([names[i] for i in wanted])]
        else:
            functions = [itemgetter((slice(None), [present.index(i) for i in wanted]))]
        steps += map(FunctionTransformer, functions)
        present = wanted
    if not steps:
        return model
    named = [(f"prepare_{i}", step) for i, step in enumerate(steps)]
    return Pipeline([*named, ("model", model)])


def _restore(view: HoldConstant, present: list[int], wanted: list[int]) -> list[Any]:
    """Return functions that put the constant columns back among those `present`."""
    cells, names = view.cells_, view._column_names
    kind = view._container or container(cells[view.positions[0]])
    order = (slice(None), [[*cells, *present].index(i) for i in wanted])
    add: list[Any]
    if kind == "sparse":
        add = [partial(add_dummy_feature, value=c[0]) for c in reversed(cells.values())]
        return [
            *add,
            methodcaller("tocsr"),
            itemgetter(order),
            methodcaller("sorted_indices"),
        ]
    if kind == "numpy":
        values = np.concatenate(list(cells.values()))
        # Inserting casts the values to the type of X, which must be able to hold them.
        widen = partial(np.asarray, dtype=object)
        if values.dtype.kind in "biuf":
            widen = partial(np.multiply, np.ones(1, dtype=values.dtype))
        insert = partial(np.insert, obj=[0] * len(values), values=values, axis=1)
        return [widen, insert, itemgetter(order)]
    if kind == "pandas":
        row = {names[i]: cell.reset_index(drop=True) for i, cell in cells.items()}
        add = [methodcaller("merge", import_module(kind).DataFrame(row), how="cross")]
    elif kind == "polars":
        row = {names[i]: import_module(kind).lit(c).first() for i, c in cells.items()}
        add = [methodcaller("with_columns", **row)]
    else:
        raise ValueError(
            f"The blind twin was fitted on a {kind} table, and needs the attributes' "
            "columns to be there. To export it, fit on a pandas or Polars frame."
        )
    before, after = ([names[i] for i in part] for part in (present, wanted))
    return [itemgetter(before), *add, itemgetter(after)]


def _encode(view: EncodeAttributes) -> list[Any]:
    """Return steps that encode the attributes which are not hidden, as `view` does."""
    layout, names, kind = view.layout, view._column_names, view._container
    position = dict(zip(layout.attributes, layout.positions, strict=True))
    levels = {
        position[attributes[0]]: [key[0] for key in keys]
        for attributes, keys in zip(view.one_hot, view.levels_, strict=True)
        if len(attributes) == 1
        and attributes[0] not in layout.bins
        and {type(key[0]) for key in keys} in ({str}, {int})
    }
    named = kind in ("pandas", "polars") and all(isinstance(n, str) for n in names)
    if len(levels) < len(view.one_hot) or not (named or kind == "numpy"):
        return [view]
    medians = {position[name]: median for name, median in view.medians_.items()}
    parts: list[tuple[Any, int]] = [
        (
            SimpleImputer(strategy="constant", fill_value=medians[i])
            if i in medians
            else "passthrough",
            i,
        )
        for i in range(view.n_features_in_)
        if i not in levels
    ]
    parts += [(MissingIndicator(features="all"), position[n]) for n in view.flagged_]
    settings = {"handle_unknown": "ignore", "sparse_output": False, "dtype": np.uint8}
    parts += [(OneHotEncoder(categories=[v], **settings), i) for i, v in levels.items()]
    columns = ColumnTransformer([(f"c{n}", p, [i]) for n, (p, i) in enumerate(parts)])
    # No part learns anything from the rows, so one made-up row fits them all.
    row = [levels.get(i, [0.0])[0] for i in range(view.n_features_in_)]
    if kind == "numpy":
        text = any(isinstance(cell, str) for cell in row)
        return [columns.fit(np.array([row], dtype=object if text else float))]
    example = nw.from_dict(
        {n: [c] for n, c in zip(names, row, strict=True)}, backend=import_module(kind)
    ).to_native()
    made = column_names(columns.set_output(transform=kind).fit_transform(example))
    renaming = dict(
        zip(made or [], column_names(view.transform(example)) or [], strict=True)
    )
    rename = methodcaller("rename", renaming)
    if kind == "pandas":
        rename = methodcaller("rename", columns=renaming)
    return [columns, FunctionTransformer(rename)]
