"""Read the sampling weights of rows, and the clusters that they fall into."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arguments import argument
from sklearn_bop._caveats import Caveat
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
# Surveys number a few units afresh in each stratum: with one digit, and at most about
# four to a stratum. Such numbers recur in every stratum, and yet nothing is crossed.
_UNIT_NUMBERS, _UNITS_PER_STRATUM = 9, 4
# Columns count as nested while their combinations hardly outnumber one's own values.
_NESTED = 1.1


def read_sampling(
    sample_weight: Any, clusters: Any, n_rows: int
) -> tuple[NDArray[np.float64] | None, Codes | None, tuple[Caveat, ...]]:
    """Return each row's weight and cluster, or None for either, and any caveats."""
    columns = sampling_columns(sample_weight, clusters)
    check_same_length({"y": np.empty(n_rows, dtype=bool)} | columns)
    column = columns.pop("sample_weight", None)
    weights = None if column is None else _read_weights(column)
    if not columns:
        return weights, None, ()
    return weights, *_read_clusters(list(columns.values()))


def describe_combinations(n_values: Sequence[int], n: int) -> tuple[Caveat, ...]:
    """Say that clusters are the `n` combinations of columns, and warn if they cross.

    `n_values` holds the number of distinct values in each column.
    """
    sizes = " and ".join(f"{size:,}" for size in n_values)
    note = Caveat(
        "combined_clusters",
        "note",
        f"A cluster is a combination of {len(n_values)} columns, which have {sizes} "
        f"values and make {count(n, 'cluster')}. Rows that agree in only some of "
        "those columns are taken to be independent.",
    )
    most, second, *_ = sorted(n_values, reverse=True)
    few = n <= most * _UNITS_PER_STRATUM ** (len(n_values) - 1)
    if n <= _NESTED * most or (second <= _UNIT_NUMBERS and few):
        return (note,)
    crossed = Caveat(
        "crossed_clusters",
        "warning",
        f"The columns of {argument('clusters')} look crossed, like doctors who each "
        f"work in several hospitals: their {sizes} values occur in {n:,} combinations. "
        "Each combination is taken to be independent of the others. If rows that share "
        "just one of the columns are alike, the bounds are too narrow, and the verdict "
        f"is wrong more often than {argument('alpha')} allows.",
        "the cluster columns look crossed, so the bounds may be too narrow",
        "Audit with each column alone as the cluster, and trust only what all of those "
        "audits show. If one column just numbers the units within another, join them "
        "into one id.",
    )
    return crossed.warn(), note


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
    """Refuse an empty `clusters`."""
    if not n_columns:
        raise ValueError("clusters is empty. Give a column, or leave it out.")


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


def _read_clusters(columns: list[Column]) -> tuple[Codes, tuple[Caveat, ...]]:
    codes = _cluster_codes(columns[0])
    if len(columns) == 1:
        return codes, ()
    n_values = [int(np.count_nonzero(np.bincount(codes)))]
    for own in map(_cluster_codes, columns[1:]):
        n_values.append(int(np.count_nonzero(np.bincount(own))))
        span = int(own.max()) + 1
        codes = compress(codes * span + own, (int(codes.max()) + 1) * span)[0]
    return codes, describe_combinations(n_values, int(codes.max()) + 1)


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
