"""The sums that describe what happens to each group. No test of a gain reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sklearn_bop._arrays import Floats, ratio
from sklearn_bop._data.codes import Codes
from sklearn_bop._tally.sums import Sums, add_up


def unit_products(weight: Any, residuals: Sequence[Any]) -> list[Any]:
    """Multiply out arrays or expressions, in the order of `Means.products`."""
    crossed = (weight * residual for residual in residuals)
    return [weight * weight, *crossed, *(r * r for r in residuals)]


@dataclass(frozen=True, eq=False)
class Means(Sums):
    """Weighted means of the outcome and of both predictions, for risks and regression.

    Attributes
    ----------
    weight : ndarray
        The total weight. Without weights, each row weighs 1.
    observed, blind, personalized : ndarray
        The mean outcome, and each model's mean prediction.
    squares : ndarray
        The weighted sum of the outcome's squared deviations from its mean.
    products : ndarray
        Five sums over independent units, which are clusters or else rows. A unit has
        the weight W, and its predictions less its outcomes add up, by weight, to B for
        the blind model and P for the other. The sums are of W², WB, WP, B² and P².
    """

    weight: Floats
    observed: Floats
    blind: Floats
    personalized: Floats
    squares: Floats
    products: Floats

    def pooled(self, codes: Codes, size: int) -> Self:
        """Merge the groups that share a code."""
        summed = super().pooled(codes, size)
        share = ratio(self.weight, summed.weight[codes], 0)
        observed = add_up(codes, share * self.observed, size)
        shift = self.observed - observed[codes]
        return replace(
            summed,
            observed=observed,
            blind=add_up(codes, share * self.blind, size),
            personalized=add_up(codes, share * self.personalized, size),
            squares=summed.squares + add_up(codes, self.weight * shift**2, size),
        )

    def if_finite(self) -> Self | None:
        """Return these sums, unless the values are so large that one has overflowed."""
        with np.errstate(over="ignore", invalid="ignore"):
            whole = self.pooled(np.zeros(len(self.n), dtype=np.intp), 1)
        finite = all(np.isfinite(values).all() for values in whole.arrays().values())
        return self if finite else None

    def standard_errors(self) -> tuple[Floats, Floats]:
        """Return, for each model, the standard error of its mean less `observed`."""
        weights, *rest = self.products.T
        # With equal weights this is n (n - 1), and with a single unit it is 0.
        pairs = self.weight**2 - weights * (1 + 1e-12)

        def error(mean: Floats, crossed: Floats, squared: Floats) -> Floats:
            bias = mean - self.observed
            spread = squared - 2 * bias * crossed + bias**2 * weights
            return np.sqrt(ratio(np.maximum(spread, 0), pairs))

        return error(self.blind, *rest[::2]), error(self.personalized, *rest[1::2])


@dataclass(frozen=True, eq=False)
class Changes(Sums):
    """The rows on which the models choose different classes, and their weight.

    With two classes these are the wins and the losses, so they are kept only for more.
    """

    weight: Floats
