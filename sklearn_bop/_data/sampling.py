"""Read the sampling weights of rows, and the clusters that they fall into."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop import _limits
from sklearn_bop._arguments import argument
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.clusters import Reading, relate_columns
from sklearn_bop._data.codes import (
    Codes,
    compress,
    factorize,
    to_numbers,
    whole_numbers,
)
from sklearn_bop._data.columns import Column, as_column, check_same_length
from sklearn_bop._data.groups import read_columns
from sklearn_bop._text import count

# Cubes of the weights must neither overflow nor vanish.
_SCALES = 1e-30, 1e30


def read_sampling(
    sample_weight: Any, clusters: Any, n_rows: int
) -> tuple[NDArray[np.float64] | None, Codes | None, tuple[Caveat, ...]]:
    """Return each row's weight and cluster, or None for either, and any caveats.

    Crossed clusters have a column of codes for each way.
    """
    columns = sampling_columns(sample_weight, clusters)
    check_same_length({"y": np.empty(n_rows, dtype=bool)} | columns)
    column = columns.pop("sample_weight", None)
    weights = None if column is None else _read_weights(column)
    if not columns:
        return weights, None, ()
    return weights, *_read_clusters(list(columns.values()), weights is not None)


def sampling_columns(sample_weight: Any, clusters: Any) -> dict[str, Column]:
    """Split both arguments into columns, named for messages."""
    columns = {}
    if sample_weight is not None:
        columns["sample_weight"] = as_column(sample_weight, "sample_weight")
    if clusters is not None:
        parts = read_columns(clusters, "clusters")
        check_has_clusters(len(parts))
        columns |= {f"clusters[{name!r}]": part for name, part in parts.items()}
    return columns


def check_has_clusters(n_columns: int) -> None:
    """Refuse `clusters` that has no columns, or too many."""
    if not n_columns:
        raise ValueError("clusters is empty. Give a column, or leave it out.")
    if n_columns > _limits.CLUSTER_COLUMNS:
        raise ValueError(
            f"{argument('clusters')} has {n_columns:,} columns, but the limit is "
            f"{_limits.CLUSTER_COLUMNS}. Give only the columns of ids that rows share."
        )


def bad_weights(where: str) -> ValueError:
    """Build the error for weights that are negative, missing or infinite."""
    return ValueError(
        f"{argument('sample_weight')} is negative, missing or infinite in {where}. "
        "Give each row a finite weight; 0 leaves it out of the estimates."
    )


def missing_clusters(where: str) -> ValueError:
    """Build the error for rows without a cluster."""
    return ValueError(
        f"{argument('clusters')} is missing in {where}. Give each row its cluster; a "
        "row that stands alone needs a value of its own."
    )


def check_weight_scale(largest: float) -> None:
    """Refuse weights that are all zero, or too extreme to compute with."""
    if not _SCALES[0] <= largest <= _SCALES[1]:
        raise ValueError(
            f"The largest of {argument('sample_weight')} is {largest:g}, but it must "
            f"lie between {_SCALES[0]:g} and {_SCALES[1]:g}. Give some rows a positive "
            "weight; multiplying all by one number changes no result."
        )


def _locate(flags: NDArray[np.bool_]) -> str:
    rows = np.flatnonzero(flags)
    more = f" and {count(len(rows) - 1, 'other row')}" if len(rows) > 1 else ""
    return f"row {rows[0]} (counting from 0){more}"


def _read_weights(column: Column) -> NDArray[np.float64]:
    weights = to_numbers(column, argument("sample_weight"))
    largest = weights.max()
    if not 0 <= weights.min() <= largest < np.inf:
        raise bad_weights(_locate(~((weights >= 0) & (weights < np.inf))))
    check_weight_scale(largest)
    return weights


def _read_clusters(
    columns: list[Column], weighted: bool
) -> tuple[Codes, tuple[Caveat, ...]]:
    codes = list(map(_cluster_codes, columns))
    reading = _relate(columns, codes, weighted)
    ways = [_joined(codes, positions) for positions in reading.ways]
    return ways[0] if len(ways) == 1 else np.column_stack(ways), reading.caveats


def cluster_ways(columns: list[Column], weighted: bool) -> Sequence[tuple[int, ...]]:
    """List, for each way, the positions of the columns that name a cluster."""
    return _relate(columns, list(map(_cluster_codes, columns)), weighted).ways


def _relate(columns: list[Column], codes: list[Codes], weighted: bool) -> Reading:
    def combinations(positions: tuple[int, ...]) -> int:
        return int(np.count_nonzero(np.bincount(_joined(codes, positions))))

    def partners(position: int, other: int) -> dict[Any, int]:
        own, values = factorize(columns[position], argument("clusters"))
        examples = np.unique(_joined(codes, (position, other)), return_index=True)[1]
        return dict(zip(values, np.bincount(own[examples]).tolist(), strict=True))

    return relate_columns(len(columns), weighted, combinations, partners)


def _joined(codes: list[Codes], positions: tuple[int, ...]) -> Codes:
    """Give a code to each value of one column, or to each combination of two."""
    if len(positions) == 1:
        return codes[positions[0]]
    first, second = (codes[i] for i in positions)
    span = int(second.max()) + 1
    return compress(first * span + second, (int(first.max()) + 1) * span)[0]


def _cluster_codes(column: Column) -> Codes:
    """Give each cluster a code below the number of rows; some may go unused."""
    # There can be millions, so integers are not turned into Python's values.
    if (numbers := whole_numbers(column)) is not None:
        low, high = int(numbers.min()), int(numbers.max())
        if high - low < len(numbers):
            return numbers - low if low else numbers
        return np.unique(numbers, return_inverse=True)[1]
    codes, values = factorize(column, argument("clusters"))
    if None in values:
        raise missing_clusters(_locate(codes == values.index(None)))
    return codes
