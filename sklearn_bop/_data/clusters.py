"""How columns of clusters relate to each other, and to the groups.

A *way* is one division of the rows into clusters. Rows are independent only if they
share a cluster in no way. Clusters are *crossed* if there are several ways, as with
doctors who each work in several hospitals.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Flags, Positions
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.codes import Codes, compress
from sklearn_bop._data.groups import Groups
from sklearn_bop._text import count

# Surveys number the units afresh in each stratum, with one digit. Nearly all strata
# have two, so the two lowest numbers name at least this share of the units.
UNIT_NUMBERS = 10
_IN_PAIRS = 0.8
# With up to so many numbers, a survey cannot be told from crossed clusters.
_DOUBTFUL = 4

# Given the positions of columns, this counts the combinations of their values.
CountCombinations = Callable[[tuple[int, ...]], int]
# Given two positions, this maps each value of the first column to the number of values
# of the second that it occurs with.
CountPartners = Callable[[int, int], Mapping[Any, int]]


@dataclass(frozen=True)
class Reading:
    """For each way, the columns that together name a cluster; and a note of that."""

    ways: Sequence[tuple[int, ...]]
    caveats: tuple[Caveat, ...] = ()


def relate_columns(
    n_columns: int,
    weighted: bool,
    combinations: CountCombinations,
    partners: CountPartners,
) -> Reading:
    """Choose the ways, those with the fewest clusters first."""
    if n_columns == 1:
        return Reading([(0,)])
    combinations = cache(combinations)
    sizes = [combinations((i,)) for i in range(n_columns)]
    # A column of one value says where the audit took place, and is not a sample.
    varied = [i for i in np.argsort(sizes, kind="stable").tolist() if sizes[i] > 1]
    outer: list[int] = []
    for i in varied or [0]:
        if not any(combinations((j, i)) == sizes[i] for j in outer):
            outer.append(i)
    if len(outer) == 1:
        return Reading([(outer[0],)], _nested(sizes[outer[0]]))
    if weighted and len(outer) == 2 and sizes[outer[0]] <= UNIT_NUMBERS:
        unit, stratum = outer
        if _are_survey_units(partners(unit, stratum), sizes[stratum]):
            note = _survey(sizes[stratum], combinations((unit, stratum)))
            return Reading([tuple(sorted(outer))], note)
    return Reading([(i,) for i in outer], _crossed([sizes[i] for i in outer]))


def _are_survey_units(strata_by_unit: Mapping[Any, int], n_strata: int) -> bool:
    """Tell whether a column numbers the units in each stratum; refuse if in doubt."""
    numbers = {str(unit).removesuffix(".0"): n for unit, n in strata_by_unit.items()}
    if not all(len(number) == 1 and number.isdigit() for number in numbers):
        return False
    units = [numbers[number] for number in sorted(numbers)]
    if sum(units[:2]) >= _IN_PAIRS * sum(units):
        return True
    if len(units) > _DOUBTFUL:
        return False
    raise ValueError(
        f"The columns of {argument('clusters')} can be read in two ways. One has "
        f"{n_strata:,} values, and the other {len(units)} numbers that recur with "
        "them. If those number the units within each stratum of a survey, join both "
        "columns into one id. If they are crossed, like hospitals that share doctors, "
        "give them names in place of numbers, such as 'H1' and 'H2'."
    )


def _note(text: str, brief: str) -> tuple[Caveat, ...]:
    return (Caveat("combined_clusters", "note", text, brief),)


def _nested(n_clusters: int) -> tuple[Caveat, ...]:
    return _note(
        "The cluster columns are nested, like patients in hospitals, so the clusters "
        f"are the {count(n_clusters, 'value')} of the outer one. If that column only "
        "lists a survey's strata, or all the sites that the model will serve, pass the "
        "inner one alone.",
        f"nested columns give {count(n_clusters, 'outer cluster')}",
    )


def _survey(n_strata: int, n_units: int) -> tuple[Caveat, ...]:
    return _note(
        f"The cluster columns are read as a survey's {n_strata:,} strata and the "
        f"numbers of their units, which make {n_units:,} clusters. If the numbers name "
        "the same thing in every stratum, such as two hospitals, give them names "
        "instead, and the columns are read as crossed.",
        f"the cluster columns are a survey's {n_units:,} units",
    )


def _crossed(sizes: Sequence[int]) -> tuple[Caveat, ...]:
    by = " by ".join(f"{size:,}" for size in sizes)
    return _note(
        f"The cluster columns are read as crossed ({by}), like doctors who each work "
        "in several hospitals. The bounds allow for rows that share any one of them, "
        "and the column with the fewest values gives the number of clusters. If a "
        "column only numbers the units within another, join the two into one id. If it "
        "lists all the sites that the model will serve, leave it out.",
        f"the clusters are crossed, {by}",
    )


def each_way(clusters: Codes) -> list[Codes]:
    """List the rows' codes in each way. Crossed clusters have a column for each."""
    return [clusters] if clusters.ndim == 1 else list(clusters.T)


def share_a_cluster(clusters: Codes, rows: Positions, others: Positions) -> Flags:
    """Flag those of `rows` that share a cluster with one of `others`, in any way."""
    shared = [np.isin(way[rows], way[others]) for way in each_way(clusters)]
    return np.asarray(np.any(shared, axis=0))


@dataclass(frozen=True, eq=False)
class ClusterParts:
    """The parts of one way's clusters. A part is a cluster's rows in one group.

    `of_rows` is each row's part. `cluster` and `group` have an entry for each part.
    """

    groups: Groups
    of_rows: Codes
    cluster: Codes
    group: Codes

    @classmethod
    def of(cls, clusters: Codes, groups: Groups) -> Self:
        """Cut the clusters, of which each row has a code."""
        size, n_clusters = len(groups.keys), int(clusters.max()) + 1
        # Most rows lie in their cluster's usual group, so only the others need sorting.
        codes = groups.codes.astype(np.min_scalar_type(size))
        home = np.zeros(n_clusters, dtype=codes.dtype)
        home[clusters] = codes
        away = np.flatnonzero(home[clusters] != codes)
        further, used = compress(clusters[away] * size + codes[away], n_clusters * size)
        parts = clusters.copy()
        parts[away] = n_clusters + further
        cluster, group = np.r_[:n_clusters, used // size], np.r_[home, used % size]
        return cls(groups, parts, cluster, group)

    @cached_property
    def spanning(self) -> Flags:
        """The parts whose cluster has other parts."""
        return np.bincount(self.cluster)[self.cluster] > 1

    @cached_property
    def within_levels(self) -> list[tuple[Codes, Codes]]:
        """For each attribute, join the `spanning` parts of a cluster in one level.

        This gives each such part's joined part, and each joined part's level.
        """
        cluster, group = self.cluster[self.spanning], self.group[self.spanning]
        size, found = len(self.groups.levels), []
        span = (int(self.cluster.max()) + 1) * size
        for levels in self.groups.level_codes:
            joined, used = compress(cluster * size + levels[group], span)
            found.append((joined, used % size))
        return found
