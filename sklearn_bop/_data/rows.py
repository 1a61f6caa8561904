"""All that an audit reads of each row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._caveats import Caveat
from sklearn_bop._data.clusters import ClusterParts, each_way
from sklearn_bop._data.columns import (
    Column,
    as_columns,
    check_one_column,
    column_names,
)
from sklearn_bop._data.groups import Groups


@dataclass(frozen=True)
class Prediction:
    """One model's output: a column, or a column per class, perhaps with names."""

    argument: str
    columns: list[Column]
    names: list[Any] | None = None

    @classmethod
    def read(cls, values: Any, argument: str) -> "Prediction":
        """Read a vector, a matrix or a frame."""
        columns = as_columns(values, argument)
        if not columns:
            check_one_column(0, argument)
        return cls(argument, columns, column_names(values))

    def single(self) -> Column:
        """Return the only column."""
        check_one_column(len(self.columns), self.argument)
        return self.columns[0]


@dataclass(frozen=True)
class Rows:
    """The rows of an audit in memory.

    Attributes
    ----------
    truth : column
        The target as the outcome has read it. Once it is settled, it is one column.
    weights, clusters : ndarray or None
        Each row's sampling weight, and the code of its cluster. Crossed clusters have
        a column of codes for each way.
    repeats : ndarray or None
        If identical rows were merged, how many each of these stands for. `weights` is
        then a matrix: `weights[k]` sums the merged weights' k-th powers, from 0 to 3.
        Rows that have clusters are never merged.
    caveats : tuple of Caveat
        What was noticed in reading the clusters.
    loss_factors : ndarray or None
        What each row's weight is multiplied by wherever its outcome counts, because it
        stands in for rows whose outcome is unknown. Those have 0. The mean predictions
        and a capacity's cut-offs do not take these factors.
    target : column or None
        What `truth` was before it was settled, if the outcome needs that again.
    """

    truth: Column
    blind: Prediction
    personalized: Prediction
    groups: Groups
    weights: NDArray[np.float64] | None = None
    clusters: NDArray[np.intp] | None = None
    repeats: NDArray[np.int64] | None = None
    caveats: tuple[Caveat, ...] = ()
    loss_factors: NDArray[np.float64] | None = None
    target: "Column | None" = None

    @cached_property
    def loss_weights(self) -> NDArray[np.float64] | None:
        """The weight of each row's loss, or None if all weigh the same."""
        if self.weights is None or self.loss_factors is None:
            return self.weights if self.loss_factors is None else self.loss_factors
        return self.weights * self.loss_factors

    def counting(self, kept: NDArray[np.bool_]) -> "Rows":
        """Keep the groups, weights and clusters of some rows, to sum their losses."""
        per_row = "weights", "clusters", "loss_factors"
        given = {name: getattr(self, name) for name in per_row}
        return replace(
            self,
            groups=replace(self.groups, codes=self.groups.codes[kept]),
            **{name: v[kept] for name, v in given.items() if v is not None},
        )

    @property
    def models(self) -> tuple[Prediction, Prediction]:
        """The blind model's output, and the personalized model's."""
        return self.blind, self.personalized

    @cached_property
    def cluster_parts(self) -> list[ClusterParts]:
        """How the groups cut the clusters, in each way."""
        assert self.clusters is not None
        return [ClusterParts.of(way, self.groups) for way in each_way(self.clusters)]
