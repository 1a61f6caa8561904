"""Look for signs that the twins are not what the audit takes them for."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sklearn_bop._data.codes import factorize, to_numbers
from sklearn_bop._data.columns import column_names
from sklearn_bop._data.groups import attribute_name, group_rows
from sklearn_bop._text import quote
from sklearn_bop._twins.responses import finest_response, same_response
from sklearn_bop._twins.tables import (
    Layout,
    is_frame,
    native_column,
    read_column,
    replace_columns,
    spread_rows,
    take_rows,
)

_SAMPLE = 256
_VALUES_TRIED = 20
# A match on fewer rows than this could be chance.
_EVIDENCE = 8


def responds_to(model: Any, X: Any, position: int) -> bool:
    """Tell whether the model's output changes with the column at `position`."""
    column = native_column(X, position)
    codes, _ = factorize(read_column(X, position), "X")
    examples = np.unique(codes, return_index=True)[1]
    rows = spread_rows(len(codes), 8 * _SAMPLE)
    sample = take_rows(X, rows)
    usual = finest_response(model, sample)
    # A shuffle reaches every common value; the rest reach rare ones.
    trials = [
        np.random.default_rng(0).permutation(rows),
        np.resize(examples, len(rows)),
    ]
    tried = examples[spread_rows(len(examples), _VALUES_TRIED)]
    for source in [*trials, *(np.full(len(rows), row) for row in tried)]:
        changed = replace_columns(sample, {position: take_rows(column, source)})
        if not same_response(usual, finest_response(model, changed)):
            return True
    return False


def ignored_attributes(
    blind: Any, personalized: Any, X: Any, layout: Layout, separate: bool
) -> str | None:
    """Describe a personalized model that ignores the attributes, if this is one.

    Clones that differ must be reading them; `separate` models may differ otherwise.
    """
    identical = all(
        same_response(
            finest_response(blind, table), finest_response(personalized, table)
        )
        for table in (take_rows(X, spread_rows(X.shape[0], _SAMPLE)), X)
    )
    if not identical and not separate:
        return None
    # Two different models can both memorize their training rows.
    if any(responds_to(personalized, X, position) for position in layout.positions):
        return None
    names = quote(layout.attributes)
    if identical:
        return (
            "Both models gave identical scores on every row in fit: the estimator is "
            f"ignoring the attributes {names}. Check that its preprocessing passes "
            "them on."
        )
    return (
        f"The personalized model is ignoring the attributes {names}, so any gain comes "
        "from other differences between the two models, and is no benefit of "
        "personalization."
    )


def _matrix(X: Any, positions: list[int]) -> NDArray[np.float64]:
    """Return columns as numbers, with codes for text and zeros for anything else."""
    out = np.zeros((X.shape[0], len(positions)))
    if not is_frame(X) and X.dtype.kind in "biuf":
        out[:] = X[:, positions].toarray() if sparse.issparse(X) else X[:, positions]
        return np.nan_to_num(out, nan=-1e30)
    for i, position in enumerate(positions):
        column = read_column(X, position)
        try:
            try:
                out[:, i] = to_numbers(column, "X")
            except ValueError:
                out[:, i] = factorize(column, "X")[0]
        except TypeError:
            continue
    return np.nan_to_num(out, nan=-1e30)


def _fixing(values: NDArray[np.float64], attributes: list[Any]) -> NDArray[np.bool_]:
    """Flag the columns whose value gives an attribute away, as age does an age band."""
    flags = np.zeros(values.shape[1], dtype=bool)
    ordered = np.sort(values, axis=0)
    repeated = ordered[1:] == ordered[:-1]
    # With few rows for each value, a column can fix anything by chance.
    few = np.flatnonzero(10 * (len(values) - repeated.sum(axis=0)) <= len(values))
    order, repeated = np.argsort(values[:, few], axis=0), repeated[:, few]
    for codes in attributes:
        along = codes[order]
        fixed = ~(repeated & (along[1:] != along[:-1])).any(axis=0)
        unusual = repeated & (along[1:] != np.bincount(codes).argmax())
        flags[few] |= fixed & (unusual.sum(axis=0) >= _EVIDENCE)
    return flags


def _determined(X: Any, layout: Layout, others: list[int]) -> NDArray[np.bool_]:
    """Flag the columns that the attributes fix on these rows, or that fix one."""
    values, columns = _matrix(X, others), layout.columns(X)
    flags = np.zeros(len(others), dtype=bool)
    groupings = [group_rows({name: column}, {}) for name, column in columns.items()]
    for groups in [*groupings, group_rows(columns, layout.bins)]:
        first = np.unique(groups.codes, return_index=True)[1]
        fits = np.flatnonzero((values == values[first[groups.codes]]).all(axis=0))
        repeats = np.delete(values[:, fits], first, axis=0)
        for i, column in zip(fits, repeats.T, strict=True):
            counts = np.unique(column, return_counts=True)[1]
            flags[i] |= len(column) - counts.max(initial=0) >= _EVIDENCE
    binned = [
        group_rows({name: column}, layout.bins) for name, column in columns.items()
    ]
    flags |= _fixing(values, [groups.codes for groups in binned])
    if len(values) >= _EVIDENCE:
        # A continuous attribute hardly repeats, but a rescaled copy is collinear.
        both = np.clip(
            np.hstack([_matrix(X, list(layout.positions)), values]), -1e30, 1e30
        )
        both -= both.mean(axis=0)
        norms = np.linalg.norm(both, axis=0)
        both /= np.where(norms > 0, norms, 1)
        own, rest = np.split(both, [len(layout.positions)], axis=1)
        varied = [len(groups.keys) >= _EVIDENCE for groups in groupings]
        flags |= (np.abs(own[:, varied].T @ rest) > 1 - 1e-10).any(axis=0)
    return flags


def _copies(X: Any, layout: Layout) -> Iterator[int]:
    others = layout.others(X)
    for count in (4 * _SAMPLE, 64 * _SAMPLE):
        if not others:
            return
        sample = take_rows(X, spread_rows(X.shape[0], count))
        if sparse.issparse(sample):
            filled = np.asarray((sample != 0).sum(axis=0)).ravel()
            others = [i for i in others if filled[i] >= _EVIDENCE]
        chunks = [others[i : i + 1000] for i in range(0, len(others), 1000)]
        others = [
            position
            for chunk in chunks
            for position, flag in zip(
                chunk, _determined(sample, layout, chunk), strict=True
            )
            if flag
        ]
    yield from others


def copied_attributes(X: Any, layout: Layout, blind: Any) -> str | None:
    """Describe the columns through which the blind twin sees the attributes, if any."""
    names = column_names(X)
    found = [
        attribute_name(names and names[i], i)
        for i in _copies(X, layout)
        if responds_to(blind, X, i)
    ]
    if not found:
        return None
    return (
        f"The blind model is not fully blind: it reads {quote(found)}, which "
        f"duplicates or complements the attributes {quote(layout.attributes)}. Remove "
        "such a column or add it to group_features, and keep preprocessing inside the "
        "auditor."
    )
