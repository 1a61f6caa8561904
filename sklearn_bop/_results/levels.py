"""Test each level of each attribute, such as a race, across all of its groups.

A loss that is spread over many small groups shows in none of them, but it shows in
their level. Alpha is split evenly among the attributes, and then among the levels of
each by Holm's rule.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Flags, Floats, Positions, ratio
from sklearn_bop._data.values import Key, Value
from sklearn_bop._results.groups import GroupResults
from sklearn_bop._tally.parts import Placebos
from sklearn_bop._tally.sums import Ranks, add_up
from sklearn_bop._tally.tally import Tally

# An attribute's name, and one of its values.
Level = tuple[str, Value]


@dataclass(frozen=True, eq=False)
class Levels:
    """The results of the levels of an audit's groups."""

    groups: GroupResults

    @cached_property
    def by_attribute(self) -> dict[str, GroupResults]:
        """For each attribute, the results of its levels, with the worst gain first."""
        attributes = self.groups.tally.attributes
        if len(attributes) == 1:
            return {attributes[0]: self.groups}
        return {name: self._of(position) for position, name in enumerate(attributes)}

    def _of(self, position: int) -> GroupResults:
        groups = self.groups
        tally = levels_of(groups.tally, position).worst_first()
        question = replace(
            groups.question, alpha=groups.alpha / len(groups.tally.attributes)
        )
        # A level is served the blind model only if all of its groups are.
        personalized = {(key[position],) for key in groups.keys(~groups.fallback)}
        fallback = frozenset(tally.groups) - personalized
        provenance = replace(groups.provenance, fallback=fallback)
        return GroupResults(tally, question, provenance)

    def where(self, test: Callable[[GroupResults], Flags]) -> tuple[Level, ...]:
        """List the levels that a test flags, attribute by attribute."""
        return tuple(
            (attribute, value)
            for attribute, levels in self.by_attribute.items()
            for (value,) in levels.keys(test(levels))
        )

    def groups_in(self, levels: Collection[Level]) -> Flags:
        """Flag the groups that belong to any of these levels."""
        tally, wanted = self.groups.tally, set(levels)
        if not wanted:
            return np.zeros(len(tally.groups), dtype=bool)
        own = (zip(tally.attributes, key, strict=True) for key in tally.groups)
        return np.array([not wanted.isdisjoint(pairs) for pairs in own])

    def average(self, table: Floats, levels: GroupResults) -> Floats:
        """Turn a row for each group into one for each of an attribute's `levels`."""
        share, at = self.groups.tally.shares[:, None], self._positions(levels)
        totals = np.zeros((len(levels.n), table.shape[1]))
        np.add.at(totals, at, share * np.nan_to_num(table))
        return ratio(totals, levels.tally.shares[:, None])

    def _positions(self, levels: GroupResults) -> Positions:
        """Find each group's level among those of one attribute."""
        tally = self.groups.tally
        position = tally.attributes.index(levels.tally.attributes[0])
        at = {value: i for i, (value,) in enumerate(levels.tally.groups)}
        return np.array([at[key[position]] for key in tally.groups])

    def name(self, level: Level) -> str:
        """Name a level as a report would in a list of groups."""
        attribute, value = level
        return self.groups.labels.level(
            self.groups.tally.attributes.index(attribute), value
        )

    def columns(self) -> dict[str, Any]:
        """Return the table of levels, as columns that the caller may change."""
        levels = self.where(lambda each: np.ones(len(each.n), dtype=bool))
        attributes, values = map(list, zip(*levels, strict=True))
        table: dict[str, Any] = {"attribute": attributes, "value": values}
        table["group"] = list(levels)
        parts = [each.columns() for each in self.by_attribute.values()]
        for name in parts[0]:
            if name != "group":
                table[name] = np.concatenate([part[name] for part in parts])
        return table


def levels_of(tally: Tally, position: int) -> Tally:
    """Pool the groups of a tally into the levels of one attribute."""
    if not isinstance(tally.sums, Ranks):
        return tally.by_attribute(position)
    name = tally.attributes[position]
    bins = {name: tally.bins[name]} if name in tally.bins else {}
    pooled = _mean_aucs(tally, tally.sums, [(key[position],) for key in tally.groups])
    return replace(pooled, attributes=(name,), bins=bins)


def _mean_aucs(tally: Tally, sums: Ranks, keys: Sequence[Key]) -> Tally:
    """Average the groups' AUCs by their rows, since no sum gives a level's own AUC.

    A group counts only with two rows of each class, which its variance needs.
    """
    index = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    at = np.array([index[key] for key in keys])
    counted = np.minimum(sums.positives, sums.n - sums.positives) >= 2

    def total(values: NDArray[Any]) -> NDArray[Any]:
        return add_up(at, values * counted, len(index))

    n = total(sums.n)
    weight = ratio(sums.n, n[at], 0)
    means = Ranks(
        n=n,
        positives=total(sums.positives),
        blind=total(weight * sums.blind),
        personalized=total(weight * sums.personalized),
        variance=total(weight**2 * sums.variance),
        third_cumulant=total(weight**3 * sums.third_cumulant),
    )
    return replace(tally.without(Placebos), groups=list(index), sums=means)
