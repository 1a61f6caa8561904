"""The two kinds of error in decisions, which one metric can trade unseen."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._results.groups import GroupResults

# A class is rare where the odds against it are beyond two to one.
RARE = 1 / 3
# A model that misses this share of a class's cases has all but dropped the class.
NEARLY_ALL = 0.9
# So has one that misses this many times as many as its twin.
_FAR_MORE = 1.5


@dataclass(frozen=True, eq=False)
class ErrorRates:
    """What each twin misses of each class. Side 0 is the negative class."""

    groups: GroupResults

    @cached_property
    def by_class(self) -> tuple[GroupResults, ...]:
        """The results at 0 by the false positive and by the false negative rate.

        There are none unless the audit is of decisions between two classes.
        """
        groups = self.groups
        question = replace(groups.question, epsilon=0.0, min_group_size=0, margin=None)
        rates = groups.tally.error_rates()
        return tuple(GroupResults(rate, question, groups.provenance) for rate in rates)

    @cached_property
    def class_shares(self) -> Floats:
        """The shares of the negative and the positive class among all the rows."""
        rows = self.groups.tally.strata.weight.sum(axis=0)
        return np.asarray(rows / (rows.sum() or 1))

    def _rare_in(self, side: int, missed: Floats) -> Flags:
        """Flag the groups in which a class is rare, given the share that is missed.

        A class that is common overall counts only in a group where it is rare and is
        all but dropped.
        """
        rows = self.groups.tally.strata.weight
        rare = (rows[:, side] < RARE * rows.sum(axis=1)) & (missed >= NEARLY_ALL)
        return np.asarray(rare | (self.class_shares[side] < RARE))

    def rare_losses(self, twin: str) -> dict[int, Flags]:
        """For each rare class, flag the groups in which a twin misses more of it."""
        found = {}
        for side, errors in enumerate(self.by_class):
            if errors.metric == self.groups.metric:
                continue
            blind, personalized, _ = errors.tally.scores
            if twin == "blind":
                flags = self._rare_in(side, blind) & errors.seen(0.0, above=True)
            else:
                # A refuted group is told of its loss already.
                flags = self._rare_in(side, personalized) & errors.losing
                flags &= ~self.groups.having("refuted")
            if flags.any():
                found[side] = flags
        return found

    @cached_property
    def rare_loss(self) -> Flags:
        """The groups that personalization costs cases of either rare class."""
        found = np.zeros(len(self.groups.n), dtype=bool)
        for flags in self.rare_losses("personalized").values():
            found |= flags
        return found

    def drops_a_rare_class(self, twin: str) -> bool:
        """Tell whether a twin gives up much of a class that is rare overall.

        A metric that counts all errors alike hardly notices that.
        """
        if not self.groups.metric.right_or_wrong:
            return False
        for side, flags in self.rare_losses(twin).items():
            other, own, _ = self.by_class[side].tally.scores
            if twin == "blind":
                other, own = own, other
            much = (own >= NEARLY_ALL) | (own >= _FAR_MORE * other)
            if self.class_shares[side] < RARE and (flags & much).any():
                return True
        return False
