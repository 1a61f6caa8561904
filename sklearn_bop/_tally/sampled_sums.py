"""The sums that weighted or clustered rows need, beside the plain ones.

A *stratum* here has nothing to do with a survey's. It is one true class, in a tally of
decisions on two classes. Any other tally has a single stratum, of all its rows.

The rows that a cluster has in a group are summed into a *vector*, with two entries for
each stratum: their weight, and their weighted gain. The variance and the skewness of a
group's gain are polynomials in those entries. So a tally keeps no cluster, but only the
sums, over clusters, of the products of two and of three entries. Without clusters, each
row is a cluster of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations_with_replacement, product
from operator import mul
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Floats, Integers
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


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """Each group's number of clusters, also by stratum, and their summed `products`."""

    clusters: Integers
    stratum_clusters: Integers
    powers: Floats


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

    def over_clusters(self, *forms: Floats, magnitude: bool = False) -> Floats:
        """Sum the product of two or three linear forms of the clusters' vectors.

        A form holds, for each group, a coefficient for each entry of the vector. With
        `magnitude`, the terms' absolute values are added, to show how large the
        rounding error can be.
        """
        index = {term: i for i, term in enumerate(monomials(self.n.shape[1]))}
        total = np.zeros(len(self.n))
        for entries in product(range(forms[0].shape[1]), repeat=len(forms)):
            term = self.powers[:, index[tuple(sorted(entries))]]
            for form, i in zip(forms, entries, strict=True):
                term = term * form[:, i]
            total += np.abs(term) if magnitude else term
        return total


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
    """

    whole: Sampling
    envelope: float


@dataclass(frozen=True)
class Design:
    """How the rows were sampled."""

    weighted: bool = False
    clustered: bool = False
    overlap: Overlap | None = None

    @classmethod
    def of(
        cls,
        weighted: bool,
        groups: Sampling,
        whole: ClusterSums | None,
        envelope: float,
    ) -> Self:
        """Describe the rows, with an `overlap` if some cluster is in several groups."""
        if whole is None or whole.clusters[0] == groups.clusters.sum():
            return cls(weighted, whole is not None)
        pooled = groups.pooled(np.zeros(len(groups.n), dtype=np.intp), 1)
        together = Sampling(**pooled.arrays() | vars(whole))
        return cls(weighted, True, Overlap(together, envelope))
