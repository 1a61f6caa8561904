"""Build fitted steps that pick, add and name columns, from scikit-learn's own parts.

An exported model must load without this package, load in skops without a list of
trusted types, and convert to ONNX. A FunctionTransformer with a function passes only
the first of these tests, so it is the last resort.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from operator import itemgetter, methodcaller
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

from sklearn_bop._twins.inspection import is_estimator, is_from, is_library_code, walk

_FRAMES = ("pandas", "polars")
_OTHER_SIMPLE_TYPES = (nw.String, nw.Object, nw.Boolean)


@dataclass(frozen=True)
class TableSchema:
    """The table that a fitted step was trained on, of which some columns are constant.

    Attributes
    ----------
    kind : str
        The container: "numpy", "sparse", or a frame's library.
    names : list or None
        The names of all the columns, for a frame.
    width : int
        The number of columns.
    held : dict
        The value of each constant column, by position, as an array or a Series of one
        cell. The exported model is not given these columns.
    """

    kind: str
    names: list[Any] | None
    width: int
    held: dict[int, Any]

    @property
    def present(self) -> list[int]:
        """The positions of the columns that the exported model is given."""
        return [i for i in range(self.width) if i not in self.held]

    @property
    def named(self) -> bool:
        """Whether it is a frame whose names scikit-learn can read and write."""
        names = self.names or [None]
        return self.kind in _FRAMES and all(isinstance(name, str) for name in names)

    @property
    def output(self) -> str:
        """The setting of `set_output` that keeps the table in its container."""
        return self.kind if self.named else "default"

    def example(self, *rows: Sequence[Any]) -> Any:
        """Make a table of this kind from a few rows."""
        if self.named:
            cells = map(list, zip(*rows, strict=True))
            columns = dict(zip(self.names or [], cells, strict=True))
            return nw.from_dict(columns, backend=import_module(self.kind)).to_native()
        if self.kind == "sparse":
            # A row of zeros keeps a ColumnTransformer's output under its threshold.
            return sparse.csr_array([*rows, [0.0] * self.width])
        text = any(isinstance(cell, str) for cell in rows[0])
        return np.array(rows, dtype=object if text else float)

    def take(self, columns: Sequence[int]) -> "TableSchema":
        """Keep these columns, in this order."""
        names = self.names and [self.names[i] for i in columns]
        held = {new: self.held[i] for new, i in enumerate(columns) if i in self.held}
        return replace(self, names=names, width=len(columns), held=held)


def arrange(
    table: TableSchema,
    parts: Sequence[tuple[Any, int]],
    row: Sequence[Any] | None = None,
) -> Any:
    """Return a fitted ColumnTransformer that applies each transformer to its column.

    All are fitted to one made-up `row`, by default of zeros.
    """
    step = ColumnTransformer(
        [(f"part_{i}", *branch) for i, branch in enumerate(_branches(parts))],
        sparse_threshold=float(table.kind == "sparse"),
        verbose_feature_names_out=not table.named,
    )
    example = table.example([0.0] * table.width if row is None else row)
    return step.set_output(transform=table.output).fit(example)


def _arrange_later(table: TableSchema, parts: Sequence[tuple[Any, int]]) -> Any:
    """Do as `arrange` does, for an array that other steps have written.

    There skl2onnx lets a ColumnTransformer pick only the first column, which is the one
    that each transformer must read.
    """
    example = table.example([0.0] * table.width)
    fitted = (
        pick(table, columns) if part == "passthrough" else part.fit(example)
        for part, columns in _branches(parts)
    )
    return FeatureUnion([(f"part_{i}", part) for i, part in enumerate(fitted)])


def _branches(parts: Sequence[tuple[Any, int]]) -> list[tuple[Any, list[int]]]:
    """Join each run of columns that pass through."""
    branches: list[tuple[Any, list[int]]] = []
    for part, column in parts:
        joins = bool(branches) and part == branches[-1][0] == "passthrough"
        # A run must ascend: skl2onnx ignores the order in one that takes every column.
        if joins and column > branches[-1][1][-1]:
            branches[-1][1].append(column)
        else:
            branches.append((part, [column]))
    return branches


def pick(table: TableSchema, columns: Sequence[int]) -> Any:
    """Return a fitted step that keeps some of the columns that other steps wrote."""
    # skl2onnx converts a feature selector anywhere, unless it keeps only column 0.
    if list(columns) == [0] or (table.names and table.output != "pandas"):
        return select(table, columns)
    varying = np.isin(np.arange(table.width), columns).astype(float).tolist()
    example = table.example([0.0] * table.width, varying)
    return VarianceThreshold().set_output(transform=table.output).fit(example)


def renamed(part: Any, name: Any) -> Any:
    """Wrap a transformer of one column, so that its one dense output has this name."""
    literal = str(name).replace("{", "{{").replace("}", "}}")
    return ColumnTransformer(
        [("column", part, [0])], sparse_threshold=0, verbose_feature_names_out=literal
    )


def select(table: TableSchema, columns: Sequence[int]) -> Any:
    """Return a fitted step that keeps these columns, in this order."""
    if table.names is not None and not table.named:
        return FunctionTransformer(itemgetter([table.names[i] for i in columns]))
    return arrange(table, [("passthrough", i) for i in columns])


def restore(
    table: TableSchema, model: Any, spare: int | None, leading: bool = True
) -> list[Any]:
    """Return fitted steps that put the constant columns back, for `model` to read.

    A transformer must read some column, even to write a constant. It reads the column
    at `spare`, which holds finite numbers, or else the first. `leading` says that no
    other step comes before these.
    """
    writers = {i: _Constant.of(cell, table, model) for i, cell in table.held.items()}
    constants = {i: writer for i, writer in writers.items() if writer is not None}
    if len(constants) < len(writers):
        return [FunctionTransformer(function) for function in _frame_methods(table)]
    present, names = table.present, table.names or list(range(table.width))
    source = present.index(spare) if spare in present else 0
    row: list[Any] = [0.0] * len(present)
    if any(getattr(c.dtype, "kind", "") == "U" for c in table.held.values()):
        row[source] = ""  # the whole array is text
    unfitted = {i: constant.steps() for i, constant in constants.items()}
    parts = [
        (renamed(unfitted[i], names[i]), source)
        if i in unfitted
        else ("passthrough", present.index(i))
        for i in range(table.width)
    ]
    if leading or table.names:
        step = arrange(table.take(present), parts, row)
        branches = [part for _, part, _ in step.transformers_]
    else:
        step = _arrange_later(table.take(present), parts)
        branches = [part for _, part in step.transformer_list]
    fitted = [
        part["column"]
        for part in branches
        if "column" in getattr(part, "named_transformers_", ())
    ]
    for steps, i in zip(fitted, sorted(constants), strict=True):
        # Only whole numbers pass the check in fit, but transform writes any value.
        steps["one"].unknown_value = constants[i].value
        if retype := constants[i].retype:
            steps["retype"].func = unfitted[i]["retype"].func = retype
    return [step]


@dataclass(frozen=True)
class _Constant:
    """How to turn any column into one that holds only `value`.

    One OrdinalEncoder writes 0 or -1 for every cell. A second knows neither number, and
    so writes its `unknown_value`. `retype` then makes a pandas category of that.
    """

    value: Any
    dtype: Any
    retype: Any
    sparse: bool

    @classmethod
    def of(cls, cell: Any, table: TableSchema, model: Any) -> "_Constant | None":
        """Describe the column that `model` needs, or return None if none will do."""
        parts = [part for part in walk(model) if is_estimator(part)]
        # Users' own code may depend on a column's exact type, or on a numeric label.
        own_code = not is_library_code(model)
        unnamed = table.names is not None and not table.named
        if unnamed and (own_code or table.kind != "pandas"):
            return None
        retype = None
        if not isinstance(cell, np.ndarray):
            kind = nw.from_native(cell, series_only=True).dtype
            if kind not in (nw.Categorical, nw.Enum):
                if not kind.is_numeric() and kind not in _OTHER_SIMPLE_TYPES:
                    return None
            elif own_code or any(is_from(p, "lightgbm", "xgboost") for p in parts):
                if unnamed or table.kind != "pandas":
                    return None
                levels, ordered = cell.cat.categories.tolist(), cell.cat.ordered
                categorical = import_module("pandas").Categorical
                convert = partial(categorical, categories=levels, ordered=ordered)
                retype = methodcaller("apply", convert)
        values = np.asarray(cell)
        dtype: Any = values.dtype.type if values.dtype.kind in "biuf" else np.object_
        exact = own_code or retype or any(is_from(p, "catboost") for p in parts)
        if table.kind == "polars" and isinstance(values[0], str):
            dtype = f"U{len(values[0])}"  # Polars does not take objects for text
        elif values.dtype.kind in "biu" and not exact:
            dtype = np.float64  # ONNX cannot put whole numbers beside floats
        value = values.astype(dtype).tolist()[0]
        return cls(value, dtype, retype, table.kind == "sparse")

    def steps(self) -> Any:
        """Return the unfitted steps, which do not yet hold `value` and `retype`."""
        unknown = {"handle_unknown": "use_encoded_value"}
        second = OrdinalEncoder(
            **unknown, unknown_value=1, categories=[[1.0]], dtype=self.dtype
        )
        steps = [("any", OrdinalEncoder(**unknown, unknown_value=-1)), ("one", second)]
        if self.sparse:
            steps.insert(0, ("dense", renamed("passthrough", "dense")))
        if self.retype:
            steps += [("retype", FunctionTransformer(feature_names_out="one-to-one"))]
        return Pipeline(steps)


def _frame_methods(table: TableSchema) -> list[Any]:
    """Return calls of a frame's own methods that put the constant columns back."""
    names, library = table.names or [], import_module(table.kind)
    cells = {names[i]: cell for i, cell in table.held.items()}
    if table.kind == "pandas":
        row = {name: library.Series(cell).array for name, cell in cells.items()}
        add = methodcaller("merge", library.DataFrame(row), "cross")
    elif table.kind == "polars":
        row = {name: library.lit(library.Series(cell)) for name, cell in cells.items()}
        add = methodcaller("with_columns", [c.first().alias(n) for n, c in row.items()])
    else:
        raise ValueError(
            f"The blind twin was fitted on a {table.kind} table, and needs the "
            "attributes' columns to be there. To export it, fit on a pandas or Polars "
            "frame."
        )
    return [itemgetter([names[i] for i in table.present]), add, itemgetter(names)]
