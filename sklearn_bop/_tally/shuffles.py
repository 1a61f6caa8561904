"""What the fitted personalized model gains when its attributes are shuffled."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from sklearn_bop._arrays import Floats, Integers
from sklearn_bop._data.values import Key, key_order
from sklearn_bop._tally.parts import Document, Part
from sklearn_bop._tally.records import (
    read_sums,
    read_values,
    require,
    typed,
    write_value,
)
from sklearn_bop._tally.sums import Sums

if TYPE_CHECKING:
    from sklearn_bop._tally.tally import Tally

# The fewest that can show anything at the usual alpha of 0.05.
N_SHUFFLES = 19


@dataclass(frozen=True, eq=False)
class Shuffles(Part):
    """Sums of gains with the real attributes, and then with each shuffle of them.

    A row counts towards the values of the hidden attributes that it was given. So these
    sums do not follow the audit's groups, and stay as they are when those are merged.
    With no sums at all, the model was at hand, but it had no gain to check.

    Attributes
    ----------
    keys : tuple
        The combinations of the hidden attributes' values.
    n : ndarray of shape (len(keys),)
        The rows that were given each, over all arrangements.
    gains : ndarray of shape (len(keys), 1 + N_SHUFFLES)
        What those rows gain over the blind model, in each arrangement.
    moved : ndarray of shape (N_SHUFFLES,)
        The number of rows whose attributes each shuffle changed.
    """

    keys: tuple[Key, ...] = ()
    n: Integers = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    gains: Floats = field(default_factory=lambda: np.zeros((0, 1 + N_SHUFFLES)))
    moved: Integers = field(default_factory=lambda: np.zeros(N_SHUFFLES, np.int64))

    stored_as = ("shuffles",)

    def followed_by(self, other: Self) -> Self:
        """Add another batch's sums."""
        keys = sorted({*self.keys, *other.keys}, key=key_order)
        place = {key: i for i, key in enumerate(keys)}
        at = np.array([place[key] for key in self.keys + other.keys], dtype=np.intp)
        both = _ByKey(self.n, self.gains).followed_by(_ByKey(other.n, other.gains))
        total = both.pooled(at, len(keys))
        return type(self)(tuple(keys), total.n, total.gains, self.moved + other.moved)

    def widened(self, factor: float) -> Self:
        """Spread the shuffles' gains further about their mean."""
        real, shuffled = self.gains[:, :1], self.gains[:, 1:]
        mean = shuffled.mean(axis=1, keepdims=True)
        return replace(self, gains=np.hstack([real, mean + factor * (shuffled - mean)]))

    def write(self) -> Document:
        """Return all the sums."""
        rows = zip(self.keys, self.n.tolist(), self.gains.tolist(), strict=True)
        records = [
            {"values": list(map(write_value, key)), "n": n, "gains": gains}
            for key, n, gains in rows
        ]
        return {"shuffles": {"moved": self.moved.tolist(), "by_values": records}}

    @classmethod
    def read(cls, document: Document, tally: "Tally") -> Self | None:
        """Rebuild the part, if it was stored."""
        return cls.from_document(document)

    @classmethod
    def from_document(cls, document: Document) -> Self | None:
        """Do as `read` does. These sums need no tally."""
        if document.get("shuffles") is None:
            return None
        stored = typed(document, "shuffles", dict)
        moved = read_sums(Sums, [{"n": n} for n in typed(stored, "moved", list)]).n
        require(len(moved) == N_SHUFFLES, "moved lacks a count for each shuffle")
        if not (records := typed(stored, "by_values", list)):
            return cls()
        keys = tuple(read_values(record, "values") for record in records)
        sums = read_sums(_ByKey, records, gains=(1 + N_SHUFFLES,))
        require(sums.n.all(), "some values were shuffled among no rows")
        return cls(keys, sums.n, sums.gains, moved)


@dataclass(frozen=True, eq=False)
class _ByKey(Sums):
    gains: Floats
