"""The sums that weighted or clustered rows need, beside the plain ones.

A *stratum* here has nothing to do with a survey's. It is one true class, in a tally of
decisions on two classes. Any other tally has a single stratum, of all its rows.

The rows that a cluster has in a group are summed into a *vector*, with two entries for
each stratum: their weight, and their weighted gain. The variance and the skewness of a
group's gain are polynomials in those entries. So a tally keeps no cluster, but only the
sums, over clusters, of the products of two and of three entries. Without clusters, each
row is a cluster of its own. Crossed clusters have those sums for each way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from itertools import combinations_with_replacement, product
from operator import mul
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Floats, Integers
from sklearn_bop._data.codes import Codes
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.values import Value
from sklearn_bop._tally.sums import Sums

# Given k and j, this returns the sum of weight**k * gain**j in each group and stratum.
# A row of weight 0 adds nothing, even if k is 0.
PowerSum = Callable[[int, int], NDArray[Any]]


@cache
def monomials(n_strata: int) -> list[tuple[int, ...]]:
    """List the products that are summed, as positions in a cluster's vector."""
    entries = range(2 * n_strata)
    return [term for d in (2, 3) for term in combinations_with_replacement(entries, d)]


def products(vector: Sequence[Any]) -> list[Any]:
    """Return the products that `monomials` lists, of arrays or of expressions."""
    terms = monomials(len(vector) // 2)
    return [reduce(mul, (vector[i] for i in term)) for term in terms]


def row_powers(clustered: bool) -> list[tuple[int, int]]:
    """List the arguments with which `Sampling.of` calls its `PowerSum`."""
    needed = [(0, 0), (1, 0), (1, 1), (1, 2), (2, 0)]
    if not clustered:
        needed += [(2, 1), (2, 2), (3, 0), (3, 1), (3, 2), (3, 3)]
    return needed


def table_width(n_strata: int) -> int:
    """Count the columns of a *table*, which sums the clusters of one way by group.

    They hold the number of clusters, that in each stratum, and the summed `products`.
    """
    return 1 + n_strata + len(monomials(n_strata))


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """Each group's number of clusters, also by stratum, and their summed `products`.

    For crossed clusters the numbers are the smallest of any way, and `powers` holds the
    sums of one way after another.
    """

    clusters: Integers
    stratum_clusters: Integers
    powers: Floats

    @classmethod
    def of(cls, tables: Sequence[Floats], n_strata: int) -> Self:
        """Join the tables of all the ways."""
        split = 1 + n_strata
        counts = np.min([table[:, :split] for table in tables], axis=0)
        counts = counts.round().astype(np.int64)
        powers = np.hstack([table[:, split:] for table in tables])
        return cls(counts[:, 0], counts[:, 1:], powers)


@dataclass(frozen=True, eq=False)
class Sampling(Sums):
    """Weighted totals with a column per stratum, and the fields of `ClusterSums`.

    `n` counts the rows of positive weight, and `blind` is the blind model's loss.
    """

    weight: Floats
    weight_squares: Floats
    blind: Floats
    gain: Floats
    gain_squares: Floats
    clusters: Integers
    stratum_clusters: Integers
    powers: Floats

    @classmethod
    def of(cls, total: PowerSum, blind: Floats, clusters: ClusterSums | None) -> Self:
        """Gather the sums that were taken in memory or in an engine."""
        n = total(0, 0).astype(np.int64)
        if clusters is None:
            powers = np.zeros((len(n), len(monomials(n.shape[1]))))
            for column, term in enumerate(monomials(n.shape[1])):
                # A row is in one stratum, so any other product is 0.
                if len({i // 2 for i in term}) == 1:
                    gains = sum(i % 2 for i in term)
                    powers[:, column] = total(len(term), gains)[:, term[0] // 2]
            clusters = ClusterSums(n.sum(axis=1), n, powers)
        weighted = total(1, 0), total(2, 0), blind, total(1, 1), total(1, 2)
        return cls(n, *weighted, **vars(clusters))

    def each_way(self) -> list[Self]:
        """Return these sums with the `powers` of one way at a time."""
        n_ways = self.powers.shape[1] // len(monomials(self.n.shape[1]))
        return [replace(self, powers=own) for own in np.hsplit(self.powers, n_ways)]

    def pooled_at_worst(self, codes: Codes, size: int) -> Self:
        """Merge groups that may share clusters, so that no variance is too small.

        The square of a sum of m parts is at most m times the sum of their squares.
        """
        pooled = self.pooled(codes, size)
        parts = np.bincount(codes, self.clusters > 0, size)
        degrees = [len(term) for term in monomials(self.n.shape[1])]
        factors = parts[:, None] ** (np.tile(degrees, len(self.each_way())) - 1)
        clusters = np.zeros_like(pooled.clusters)
        np.maximum.at(clusters, codes, self.clusters)
        by_stratum = np.zeros_like(pooled.stratum_clusters)
        np.maximum.at(by_stratum, codes, self.stratum_clusters)
        worst = ClusterSums(clusters, by_stratum, pooled.powers * factors)
        return replace(pooled, **vars(worst))

    def over_clusters(self, *forms: Floats, magnitude: bool = False) -> Floats:
        """Sum the product of two or three linear forms of the clusters' vectors.

        A form holds, for each group, a coefficient for each entry of the vector. With
        `magnitude`, the terms' absolute values are added, to show how large the
        rounding error can be. The ways of crossed clusters are added up.
        """
        index = {term: i for i, term in enumerate(monomials(self.n.shape[1]))}
        total = np.zeros(len(self.n))
        powers = self.powers.reshape(len(self.n), -1, len(index)).sum(axis=1)
        for entries in product(range(forms[0].shape[1]), repeat=len(forms)):
            term = powers[:, index[tuple(sorted(entries))]]
            for form, i in zip(forms, entries, strict=True):
                term = term * form[:, i]
            total += np.abs(term) if magnitude else term
        return total


@dataclass(frozen=True, eq=False)
class Way:
    """The sums over the clusters of one way, as they were taken.

    `groups` and `whole` are tables, by group and for all rows. `levels` takes the table
    by `Groups.levels`, which is not always needed. `Overlap` describes `envelope`.
    """

    groups: Floats
    whole: Floats
    envelope: float
    levels: Callable[[], Floats]


@dataclass(frozen=True, eq=False)
class Overlap:
    """The further sums that are needed when a cluster has rows in several groups.

    Attributes
    ----------
    whole : Sampling
        All rows as one group.
    envelope : float
        The sum over clusters of max(P, M)², where P and M add up the cluster's positive
        and its negative gains in single groups. It bounds the sum of the clusters'
        squared gains within any set of groups.
    levels : dict
        For the name and value of an attribute, its row in the table of each way. It is
        empty if there is one attribute, and in audits that were stored without it.
    """

    whole: Sampling
    envelope: float
    levels: dict[tuple[str, Value], Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class Design:
    """How the rows were sampled. `ways` is above 1 for crossed clusters."""

    weighted: bool = False
    clustered: bool = False
    overlap: Overlap | None = None
    ways: int = 1


def gather_clusters(
    total: PowerSum, blind: Floats, weighted: bool, groups: Groups, ways: Sequence[Way]
) -> tuple[Sampling, Design]:
    """Gather the sums of clustered rows, with an overlap if clusters span groups."""
    n_strata = blind.shape[1]
    by_group = ClusterSums.of([way.groups for way in ways], n_strata)
    sampling = Sampling.of(total, blind, by_group)
    if all(way.whole[0, 0] == way.groups[:, 0].sum() for way in ways):
        return sampling, Design(weighted, True, None, len(ways))
    pooled = sampling.pooled(np.zeros(len(blind), dtype=np.intp), 1)
    whole = ClusterSums.of([way.whole for way in ways], n_strata)
    levels = {}
    if len(groups.attributes) > 1:
        tables = np.stack([way.levels() for way in ways], axis=1)
        levels = dict(zip(groups.levels, tables, strict=True))
    envelope = sum(way.envelope for way in ways)
    overlap = Overlap(replace(pooled, **vars(whole)), envelope, levels)
    return sampling, Design(weighted, True, overlap, len(ways))
