"""The sums that weighted or clustered rows need, beside the plain ones.

A *stratum* is a true class in a tally of decisions on two classes; any other tally has
one. Within a group, each cluster has a vector: each stratum's weight, then its summed
gain. Every statistic of the clusters is a polynomial in those vectors, so the sums of
their products of degree 2 and 3 are all that is kept. Without clusters, a row is one.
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

# Returns, for each group and stratum, the sum of weight**k * gain**j; 0**0 is 0 here.
PowerSum = Callable[[int, int], NDArray[Any]]
# A tally's `sampling` and `design` by name, or nothing without weights or clusters.
Weighed = dict[str, Any]


@cache
def monomials(n_strata: int) -> list[tuple[int, ...]]:
    """List the products that are summed, as positions in a cluster's vector."""
    entries = range(2 * n_strata)
    return [term for d in (2, 3) for term in combinations_with_replacement(entries, d)]


def products(vector: Sequence[Any]) -> list[Any]:
    """Multiply out arrays or expressions, in the order of `monomials`."""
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
    """For each group, its clusters in all and by stratum, and their `products`."""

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
        """Gather what an executor has summed."""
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

        `magnitude` adds up the terms' sizes instead, which is the scale of rounding.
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
    """What clusters that span groups add, since the groups' own sums cannot give it.

    Attributes
    ----------
    whole : Sampling
        All rows as one group.
    envelope : float
        The sum over clusters of max(P, M)², where P and M add up the cluster's positive
        and its negative gains in single groups. No set of groups has larger squares.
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
        """Compare the clusters of all rows with those of the groups."""
        if whole is None or whole.clusters[0] == groups.clusters.sum():
            return cls(weighted, whole is not None)
        pooled = groups.pooled(np.zeros(len(groups.n), dtype=np.intp), 1)
        together = Sampling(**pooled.arrays() | vars(whole))
        return cls(weighted, True, Overlap(together, envelope))
