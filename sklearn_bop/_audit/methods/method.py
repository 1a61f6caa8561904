"""What every kind of inference provides."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sklearn_bop._arrays import Flags, Floats
from sklearn_bop._tally.tally import Tally


class Method(ABC):
    """A way to test each group of a tally.

    A subclass tests one side only. With ``sign=-1`` it swaps the two models first,
    which gives the other side.

    Attributes
    ----------
    description : str
        Completes "Each group is tested by ...".
    conditions : str
        Completes "The guarantee holds if ...".
    caveat : str or None
        Why the level is approximate, if it is.
    independent : bool
        Whether the groups' p-values are, which allows Hochberg's procedure.
    """

    description: str
    conditions = (
        "rows are independent, unweighted and unused in training or model selection, "
        "and this is one look at a size fixed beforehand"
    )
    caveat: str | None = None
    independent = True

    def __init__(self, tally: Tally) -> None:
        self.tally = tally

    def _floors(self) -> dict[str, tuple[Flags, str]]:
        """Flag the groups that cannot be judged, and complete "A group with ..."."""
        return {}

    @cached_property
    def obstacles(self) -> NDArray[np.object_]:
        """For each group, the first key of `reasons` that applies, or else ""."""
        found = np.full(len(self.tally.groups), "", dtype=object)
        for key, (flags, _) in reversed(self._floors().items()):
            found[flags] = key
        return found

    @property
    def reasons(self) -> dict[str, str]:
        """Each obstacle in words."""
        return {key: words for key, (_, words) in self._floors().items()}

    def n_tests(self, d: ArrayLike) -> Any:
        """Return what alpha is divided by, for a claim about any one of `d` groups."""
        return d

    @property
    def effective_size(self) -> Floats:
        """The independent, unweighted rows that each group is worth."""
        return self.tally.sums.n.astype(np.float64)

    def pvalues(self, epsilon: float, above: bool) -> Floats:
        """Test that the gain is above, or below, `epsilon`."""
        sign = 1 if above else -1
        return self._pvalues(sign, sign * epsilon)

    def bounds(self, alpha: float, lower: bool) -> Floats:
        """Bound the gain from one side."""
        sign = 1 if lower else -1
        bounds: Floats = np.maximum(self._bounds(sign, alpha), -self.tally.max_gain)
        return sign * bounds + 0.0  # no negative zero

    def max_harm(self, alpha: float, sign: int) -> float:
        """Bound the average harm, or with ``sign=-1`` the average benefit."""
        if not self.tally.shares.any():
            return self.tally.max_gain
        return min(self._max_harm(sign, alpha), self.tally.max_gain)

    @abstractmethod
    def _max_harm(self, sign: int, alpha: float) -> float:
        """Bound the groups' losses, each weighted by its share of the rows."""

    @abstractmethod
    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        """Test that the gain is above `epsilon`."""

    @abstractmethod
    def _bounds(self, sign: int, alpha: float) -> Floats:
        """Bound the gain from below."""
