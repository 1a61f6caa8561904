"""The sums that show how heavy the tails of an unbounded loss are, and where."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from sklearn_bop._arrays import Floats, Integers, ratio
from sklearn_bop._data.rows import Rows
from sklearn_bop._tally.parts import Document, Part, entries
from sklearn_bop._tally.records import any_has, read_sums, require
from sklearn_bop._tally.sums import Moments, Sums, add_up

if TYPE_CHECKING:
    from sklearn_bop._tally.tally import Tally


@dataclass(frozen=True, eq=False)
class Cubes(Sums):
    """Weighted sums of absolute cubes, in one column for each sign, positive first.

    Attributes
    ----------
    gains : ndarray
        Those of each row's gain.
    shifts : ndarray
        Those of its personalized prediction less its blind one; 0 if those are not
        numbers.
    negative_outcomes : ndarray
        The number of rows with a positive weight and an outcome below zero.
    """

    gains: Floats
    shifts: Floats
    negative_outcomes: Integers


@dataclass(frozen=True, eq=False)
class Tails(Part):
    """The part that every audit by an unbounded loss has."""

    tails: Cubes

    @classmethod
    def of(
        cls,
        rows: Rows,
        n: Integers,
        gain: Floats,
        truth: Floats | None,
        predictions: Sequence[Floats],
    ) -> Self:
        """Sum rows that are in memory, in groups of `n` rows."""
        codes, weights, size = rows.groups.codes, rows.loss_weights, len(n)

        def by_sign(values: Floats) -> Floats:
            # In place, since fresh arrays cost more than the arithmetic.
            cubes, cells = values * values, 2 * codes
            cubes *= values
            cells += values < 0
            if weights is not None:
                cubes *= weights
            sums = add_up(cells, cubes, 2 * size)
            return np.asarray(np.abs(sums).reshape(size, 2))

        if truth is None:
            return cls(Cubes(n, by_sign(gain), np.zeros((size, 2)), 0 * n))
        negative = truth < 0 if weights is None else (truth < 0) & (weights > 0)
        counts = np.bincount(codes[negative], minlength=size).astype(np.int64)
        shifts = by_sign(predictions[1] - predictions[0])
        return cls(Cubes(n, by_sign(gain), shifts, counts))

    def heaviness(self, tally: "Tally") -> Floats:
        """Return each group's mean of |gain|³, over its mean of gain² to the power 1.5.

        This is Lyapunov's ratio, which is 1.6 for normal noise.
        """
        weight, squares = _weight_and_squares(tally)
        cubes = ratio(self.tails.gains.sum(axis=1), weight, 0)
        return ratio(cubes, ratio(squares, weight, 0) ** 1.5, 0)

    def lean(self) -> Floats:
        """Tell on which side each group's long tail lies: from -1 to 1, or 0 if unsure.

        The gains alone can mislead, as long as the largest rows are missing. But an
        outcome that is never negative, such as a cost, has its outliers above, and
        those favour the model that predicts more. So both signs must agree.
        """
        if self.tails.negative_outcomes.any():
            return np.zeros(len(self.tails.n))
        seen, expected = (
            ratio(cubes[:, 0] - cubes[:, 1], cubes.sum(axis=1), 0)
            for cubes in (self.tails.gains, self.tails.shifts)
        )
        return np.asarray(np.median([seen, expected, 0 * seen], axis=0))

    @classmethod
    def read(cls, document: Document, tally: "Tally") -> Self | None:
        """Rebuild the part, or estimate it for an audit that was stored without it."""
        sums = tally.sums
        if not isinstance(sums, Moments) or tally.max_gain < np.inf:
            return None
        if any_has(document["groups"], "tails"):
            stored = entries(document, "tails")
            tails = read_sums(Cubes, stored, gains=(2,), shifts=(2,))
            require(np.min([tails.gains, tails.shifts]) >= 0, "tails is negative")
            return cls(tails)
        # The signed cubes give the least that the absolute ones can be.
        signed = sums.cubes + 3 * sums.gain * sums.squares + sums.n * sums.gain**3
        signed = _weight_and_squares(tally)[0] * ratio(signed, sums.n, 0)
        gains = np.maximum(np.column_stack([signed, -signed]), 0)
        return cls(Cubes(sums.n, gains, 0 * gains, 0 * sums.n))


def _weight_and_squares(tally: "Tally") -> tuple[Floats, Floats]:
    """Return each group's weight, and its weighted sum of squared gains."""
    sums, sampling = tally.sums, tally.sampling
    if sampling is not None:
        return sampling.weight[:, 0], sampling.gain_squares[:, 0]
    assert isinstance(sums, Moments)
    return sums.n.astype(np.float64), sums.squares + sums.n * sums.gain**2
