"""The tally: all that an audit keeps of the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._data.bins import Bins
from sklearn_bop._data.codes import Codes
from sklearn_bop._data.values import Key, Value, key_order, value_order
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._tally.sums import Floats, Moments, Sums
from sklearn_bop._text import quote


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums for each group, and what they are sums of.

    Attributes
    ----------
    classes : tuple
        The classes behind `Moments.class_counts`, sorted; otherwise empty.
    pos_label : value or None
        The positive class, where the result depends on it.
    unpooled_overall : tuple or None
        Both models' values on all rows, where the groups' sums cannot give them.
    """

    metric: Metric
    attributes: tuple[str, ...]
    bins: Bins
    groups: Sequence[Key]
    sums: Sums
    classes: tuple[Value, ...] = ()
    pos_label: Value = None
    unpooled_overall: tuple[float, float] | None = None

    @property
    def max_gain(self) -> float:
        """The largest gain that the metric allows."""
        # A loss on probabilities is halved for two classes.
        return self.metric.max_gain * (2 if len(self.classes) > 2 else 1)

    @cached_property
    def scores(self) -> tuple[Floats, Floats, Floats]:
        """Each group's blind value, personalized one and gain; NaN if unknown."""
        return self.sums.scores(self.metric.higher_is_better)

    def overall(self) -> tuple[float, float]:
        """Return the blind and the personalized value on all rows."""
        if self.unpooled_overall is not None:
            return self.unpooled_overall
        whole = self.sums.pooled(np.zeros(len(self.groups), dtype=np.intp), 1)
        blind, personalized, _ = whole.scores(self.metric.higher_is_better)
        return float(blind[0]), float(personalized[0])

    def including(self, groups: Iterable[Key]) -> "Tally":
        """Add those of `groups` that have no rows here."""
        keys = list(dict.fromkeys([*self.groups, *groups]))
        sums = self.sums.placed(np.arange(len(self.groups)), len(keys))
        return replace(self, groups=keys, sums=sums)

    def sorted(self) -> "Tally":
        """Order the groups by their values, so that row order leaves no trace."""
        keys = sorted(self.groups, key=key_order)
        sums = self.sums.placed(_positions(self.groups, keys), len(keys))
        return replace(self, groups=keys, sums=sums)

    def coarsened(self, positions: Sequence[int]) -> "Tally":
        """Keep only the attributes at `positions`."""
        attributes = tuple(self.attributes[i] for i in positions)
        bins = {name: self.bins[name] for name in attributes if name in self.bins}
        groups = [tuple(key[i] for i in positions) for key in self.groups]
        return replace(self, attributes=attributes, bins=bins, groups=groups)._pooled()

    def merged(self, other: "Tally") -> "Tally":
        """Add a disjoint batch of rows."""
        for setting, mine, theirs in (
            ("metric", self.metric.title, other.metric.title),
            ("attributes", self.attributes, other.attributes),
            ("group_bins", self.bins, other.bins),
            ("pos_label", self.pos_label, other.pos_label),
        ):
            check_same_setting(setting, mine, theirs)
        classes = tuple(sorted({*self.classes, *other.classes}, key=value_order))
        # A batch of a binary problem may hold one class; nothing else may differ.
        if self.classes != other.classes and (
            len(classes) > 2 or not (self.classes and other.classes)
        ):
            raise ValueError(
                f"Cannot add audits with different classes: [{quote(self.classes)}] "
                f"and [{quote(other.classes)}]. Give both the same labels."
            )
        sums = self._over(classes).followed_by(other._over(classes))
        groups = [*self.groups, *other.groups]
        return replace(self, groups=groups, sums=sums, classes=classes)._pooled()

    def _over(self, classes: tuple[Value, ...]) -> Sums:
        if not isinstance(self.sums, Moments):
            return self.sums
        counts = np.zeros((len(self.groups), len(classes)), dtype=np.int64)
        counts[:, [classes.index(c) for c in self.classes]] = self.sums.class_counts
        return replace(self.sums, class_counts=counts)

    def _pooled(self) -> "Tally":
        keys = list(dict.fromkeys(self.groups))
        sums = self.sums.pooled(_positions(self.groups, keys), len(keys))
        return replace(self, groups=keys, sums=sums)


def _positions(groups: Sequence[Key], among: Sequence[Key]) -> Codes:
    index = {key: i for i, key in enumerate(among)}
    return np.array([index[key] for key in groups], dtype=np.intp)


def check_same_setting(setting: str, mine: object, theirs: object) -> None:
    """Refuse to add audits that answer different questions."""
    if mine != theirs:
        raise ValueError(
            f"Cannot add audits with different {argument(setting)}: {mine!r} and "
            f"{theirs!r}. Audit both batches with the same settings."
        )
