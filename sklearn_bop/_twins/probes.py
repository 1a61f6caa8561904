"""Ask a user's model what it would answer if some cells were different.

No table that a model gets may be odder than the user's own. A step may join or align on
a frame's index, or read it, so every row keeps its label and its place in the order,
and comes at most once in a table. Whatever changes cells for a model does it here.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sklearn_bop._arrays import Positions
from sklearn_bop._data.codes import factorize
from sklearn_bop._twins.inspection import is_library_code, is_plain
from sklearn_bop._twins.responses import assemble, finest_response, same_response
from sklearn_bop._twins.tables import (
    as_numbers,
    as_table,
    has_index,
    native_column,
    read_column,
    renumbered,
    replace_columns,
    spread_rows,
    take_rows,
)

# Most models respond on the first few rows; only the others pay for a long search.
_FEW, _SOME, _MANY = 128, 2048, 20_000
_VALUES_TRIED = 20
# A wider sparse matrix was made by an encoder, and has no stray column of outcomes.
_SPARSE_COLUMNS_PROBED = 200

# Rows to predict, and for each of them the row whose value to try in it.
Trial = tuple[Positions, Positions]


def borrow_cells(X: Any, positions: Iterable[int], donors: Positions) -> Any:
    """Give row i the values of row ``donors[i]`` in the columns at `positions`."""
    cells = {i: take_rows(native_column(X, i), donors) for i in positions}
    return replace_columns(X, cells)


def ask_changed(
    model: Any,
    ask: Callable[[Any, Any], Any],
    X: Any,
    rows: Positions,
    cells: Mapping[int, Any],
) -> NDArray[Any]:
    """Return ``ask(model, table)`` for `rows` of `X`, with other values in them.

    `cells` gives some columns, by position, a value for each entry of `rows`. A row
    may be listed many times, and the model is then asked as often as that requires.
    """
    if not has_index(X) or is_library_code(model):
        # Nothing reads the labels, and one large table is faster than many small ones.
        table = replace_columns(take_rows(X, rows), cells)
        return np.asarray(ask(model, renumbered(table)))
    parts = []
    for entries in _rounds(rows):
        own = {i: take_rows(values, entries) for i, values in cells.items()}
        table = replace_columns(take_rows(X, rows[entries]), own)
        parts.append((entries, np.asarray(ask(model, table))))
    return assemble(parts)


def _rounds(rows: Positions) -> Iterator[Positions]:
    """Share out the entries of `rows`, so that the rows of each round strictly rise."""
    order = np.argsort(rows, kind="stable")
    earlier_copies = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    for count in range(earlier_copies.max() + 1):
        yield order[earlier_copies == count]


def ignores(model: Any, X: Any, position: int) -> bool:
    """Tell whether rows get the same output with other rows' values at `position`."""
    return not (
        _changes(model, X, position, _shuffles(X, _FEW, _MANY))
        or _changes(model, X, position, _rare_values(X, position))
    )


def responds_to(model: Any, X: Any, position: int) -> bool:
    """Tell whether the column at `position` is shown to change the model's output.

    Nothing can be shown of a model that answers at random.
    """
    if ignores(model, X, position):
        return False
    sample = take_rows(X, spread_rows(X.shape[0], _SOME))
    first, *again = (finest_response(model, sample) for _ in range(3))
    return all(same_response(first, output) for output in again)


def columns_used(twin: Any, X: Any, positions: Sequence[int]) -> list[int]:
    """List those of these columns that a trained model is seen to take in.

    A column counts if shuffling it changes the output, or the table that a plain last
    step gets. Trees may make no use of a proxy while they have the attribute itself,
    but they would if they were trained without it.
    """
    *steps, last = _fitted_steps(twin)
    # The first step is our own view.
    if all(map(is_plain, [*steps[1:], last])):
        return list(positions)
    if sparse.issparse(X) and len(positions) > _SPARSE_COLUMNS_PROBED:
        return list(positions)
    asks = [_last_input, finest_response] if is_plain(last) else [finest_response]
    X = take_rows(X, spread_rows(X.shape[0], _SOME))

    def is_used(position: int) -> bool:
        try:
            return any(
                _changes(twin, X, position, _shuffles(X, _FEW, _SOME), ask)
                for ask in asks
            )
        except (ValueError, AssertionError):
            # A step that checks one column against another has read it.
            return True

    return list(filter(is_used, positions))


def _fitted_steps(model: Any) -> list[Any]:
    """List what a fitted model applies to its table, in order."""
    if isinstance(model, FrozenEstimator):
        return _fitted_steps(model.estimator)
    if hasattr(model, "best_estimator_"):
        return _fitted_steps(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return [model]
    *steps, last = (step for _, step in model.steps)
    return [step for step in steps if hasattr(step, "transform")] + _fitted_steps(last)


def _last_input(model: Any, X: Any) -> NDArray[Any]:
    """Sum up each row, as the model's last step gets it, in one number."""
    for step in _fitted_steps(model)[:-1]:
        X = step.transform(X)
    if not sparse.issparse(X):
        # A gap must differ from a zero.
        X = as_numbers(as_table(X), range(np.shape(X)[1]))
        X[~np.isfinite(X)] = -np.pi
    sums = X @ np.random.default_rng(0).normal(size=X.shape[1])
    return np.where(np.isfinite(sums), sums, 0.0)


def _changes(
    model: Any,
    X: Any,
    position: int,
    trials: Iterable[Trial],
    ask: Callable[[Any, Any], Any] = finest_response,
) -> bool:
    """Tell whether any trial changes the answer for any of its rows."""
    column = native_column(X, position)
    for rows, donors in trials:
        cells = {position: take_rows(column, np.r_[rows, donors])}
        both = ask_changed(model, ask, X, np.r_[rows, rows], cells)
        if not same_response(*np.split(both, 2)):
            return True
    return False


def _shuffles(X: Any, *sizes: int) -> Iterator[Trial]:
    """Yield a shuffle of so many rows for each size, which tries the common values."""
    for size in sizes:
        rows = spread_rows(X.shape[0], size)
        yield rows, np.random.default_rng(0).permutation(rows)


def _rare_values(X: Any, position: int) -> Iterator[Trial]:
    """Yield trials in which a rare value is as likely as a common one."""
    codes, _ = factorize(read_column(X, position), "X")
    examples = np.unique(codes, return_index=True)[1]
    rows = spread_rows(len(codes), _SOME)
    yield rows, np.resize(examples, len(rows))
    for donor in examples[spread_rows(len(examples), _VALUES_TRIED)]:
        yield rows, np.full(len(rows), donor)
