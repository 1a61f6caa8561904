"""The few numbers that are kept for each group.

A gain is tested from `Counts`, `Moments` or `Ranks`, by the kind of metric. `Means` and
`Changes` only describe what happens to a group.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Flags, Floats, Integers, ratio
from sklearn_bop._data.codes import Codes

# A decision's four outcomes: both models right, a win, a loss, and both wrong.
GAIN = np.array([0.0, 1.0, -1.0, 0.0])
BLIND_ERROR = np.array([0.0, 1.0, 0.0, 1.0])


def add_up(codes: Codes, values: NDArray[Any], size: int) -> NDArray[Any]:
    """Sum per group. Integers stay exact."""
    if values.ndim == 2 and 0 < values.shape[1] < len(values):
        # NumPy is far quicker one column at a time.
        return np.column_stack([add_up(codes, column, size) for column in values.T])
    if values.dtype.kind == "f" and values.ndim == 1:
        return np.bincount(codes, values, size).astype(np.float64, copy=False)
    total = np.zeros((size, *values.shape[1:]), dtype=np.result_type(values, np.int64))
    np.add.at(total, codes, values)
    return total


def average(values: Sequence[Any], shares: Sequence[float]) -> Any:
    """Average arrays from the first one, so that what they all share stays exact."""
    return values[0] + np.average(np.subtract(values, values[0]), 0, shares)


def central_sums(
    codes: Codes, values: Floats, n: Integers
) -> tuple[Floats, Floats, Floats]:
    """Return each group's mean, and its sums of squared and cubed deviations."""
    size = len(n)
    mean = ratio(add_up(codes, values, size), n, 0)
    # A second pass removes the rounding that a long running sum collects.
    deviation = values - mean[codes]
    residual = ratio(add_up(codes, deviation, size), n, 0)
    deviation -= residual[codes]
    mean += residual
    square = deviation * deviation
    return mean, add_up(codes, square, size), add_up(codes, square * deviation, size)


@dataclass(frozen=True, eq=False)
class Sums:
    """Arrays with one entry per group. An empty group holds zeros."""

    n: Integers

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return every array by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def followed_by(self, other: Self) -> Self:
        """Put another batch's groups after these."""
        theirs = other.arrays()
        return type(self)(
            **{k: np.concatenate([v, theirs[k]]) for k, v in self.arrays().items()}
        )

    def placed(self, codes: Codes, size: int) -> Self:
        """Move each group to a place of its own among `size`, leaving others empty."""
        moved = {}
        for name, values in self.arrays().items():
            moved[name] = np.zeros((size, *values.shape[1:]), dtype=values.dtype)
            moved[name][codes] = values
        return type(self)(**moved)

    def taking(self, kept: Flags) -> Self:
        """Keep only some of the groups."""
        return type(self)(**{k: v[kept] for k, v in self.arrays().items()})

    def averaged(self, others: Sequence[Self], shares: Sequence[float]) -> Self:
        """Average these and other sums of the same rows. Counts are rounded."""
        arrays = {}
        for name, own in self.arrays().items():
            mean = average([own, *(getattr(sums, name) for sums in others)], shares)
            whole = own.dtype.kind == "i"
            arrays[name] = mean.round().astype(own.dtype) if whole else mean
        return type(self)(**arrays)

    def pooled(self, codes: Codes, size: int) -> Self:
        """Merge the groups that share a code."""
        return type(self)(*(add_up(codes, v, size) for v in self.arrays().values()))

    def scores(self, higher_is_better: bool) -> tuple[Floats, Floats, Floats]:
        """Return the blind value, the personalized one and the gain; NaN if unknown."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Counts(Sums):
    """The blind model's errors, and the rows that only one model gets right.

    Such a row is a win if that model is the personalized one, and otherwise a loss.
    """

    blind_errors: Integers
    wins: Integers
    losses: Integers

    @classmethod
    def of(cls, outcomes: NDArray[Any]) -> Self:
        """Count from a table whose last axis is the four outcomes of `GAIN`."""
        right, wins, losses, wrong = np.moveaxis(outcomes.astype(np.int64), -1, 0)
        return cls(right + wins + losses + wrong, wins + wrong, wins, losses)

    def averaged(self, others: Sequence[Self], shares: Sequence[float]) -> Self:
        """Average these and other counts of the same rows."""
        mean = super().averaged(others, shares)
        # Two halves that are both rounded up could count one row too many.
        return replace(mean, losses=np.minimum(mean.losses, mean.n - mean.blind_errors))

    def possible(self) -> NDArray[np.bool_]:
        """Flag the counts that some rows could give."""
        return (self.wins <= self.blind_errors) & (
            self.blind_errors + self.losses <= self.n
        )

    def of_classes(self, costs: Iterable[float]) -> Self:
        """Add up the columns of those classes in which an error costs something."""
        counted = [cost > 0 for cost in costs]
        return type(self)(*(v[:, counted].sum(axis=1) for v in self.arrays().values()))

    def scores(self, higher_is_better: bool) -> tuple[Floats, Floats, Floats]:
        """Return the blind value, the personalized one and the gain; NaN if unknown."""
        net = self.wins - self.losses
        blind, personalized = self.blind_errors, self.blind_errors - net
        if higher_is_better:
            blind, personalized = self.n - blind, self.n - personalized
        return ratio(blind, self.n), ratio(personalized, self.n), ratio(net, self.n)


@dataclass(frozen=True, eq=False)
class Moments(Sums):
    """Mean losses, and the central sums of each row's gain.

    `class_counts` has a column per class, and none in regression.
    """

    blind: Floats
    personalized: Floats
    gain: Floats
    squares: Floats
    cubes: Floats
    class_counts: Integers

    @classmethod
    def of(
        cls,
        codes: Codes,
        size: int,
        blind: Floats,
        personalized: Floats,
        class_counts: Integers,
    ) -> Self:
        """Summarize each row's two losses."""
        n = np.bincount(codes, minlength=size).astype(np.int64)
        means = (ratio(add_up(codes, v, size), n, 0) for v in (blind, personalized))
        gain, squares, cubes = central_sums(codes, blind - personalized, n)
        return cls(n, next(means), next(means), gain, squares, cubes, class_counts)

    def pooled(self, codes: Codes, size: int) -> Self:
        """Merge the groups that share a code, by Pébay's (2008) stable update."""
        n = add_up(codes, self.n, size)
        share = ratio(self.n, n[codes], 0)
        gain = add_up(codes, share * self.gain, size)
        shift = self.gain - gain[codes]
        cubes = self.cubes + 3 * shift * self.squares + self.n * shift**3
        return type(self)(
            n,
            add_up(codes, share * self.blind, size),
            add_up(codes, share * self.personalized, size),
            gain,
            add_up(codes, self.squares + self.n * shift**2, size),
            add_up(codes, cubes, size),
            add_up(codes, self.class_counts, size),
        )

    def scores(self, higher_is_better: bool) -> tuple[Floats, Floats, Floats]:
        """Return the blind value, the personalized one and the gain; NaN if unknown."""
        unknown = np.where(self.n > 0, 0, np.nan)
        blind, personalized = self.blind + unknown, self.personalized + unknown
        if higher_is_better:
            blind, personalized = 1 - blind, 1 - personalized
        return blind, personalized, self.gain + unknown


@dataclass(frozen=True, eq=False)
class Ranks(Sums):
    """Both AUCs, with the variance and third cumulant of their difference."""

    positives: Integers
    blind: Floats
    personalized: Floats
    variance: Floats
    third_cumulant: Floats

    def pooled(self, codes: Codes, size: int) -> Self:
        """Refuse: pairs of rows from different groups were never compared."""
        raise ValueError(
            "AUC audits cannot be merged or regrouped: the AUC of pooled rows does not "
            "follow from the AUCs of their parts. Audit the rows again, together and "
            "with the attributes you want."
        )

    def scores(self, higher_is_better: bool) -> tuple[Floats, Floats, Floats]:
        """Return the blind value, the personalized one and the gain; NaN if unknown."""
        unknown = np.where((self.positives > 0) & (self.positives < self.n), 0, np.nan)
        blind, personalized = self.blind + unknown, self.personalized + unknown
        return blind, personalized, personalized - blind


def unit_products(weight: Any, residuals: Sequence[Any]) -> list[Any]:
    """Return each unit's five terms of `Means.products`, as arrays or expressions."""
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


@dataclass(frozen=True, eq=False)
class YesSums(Sums):
    """Who gets a yes, where a row can get a share of one. All are totals by weight.

    Attributes
    ----------
    weight, positives : ndarray
        All rows, and the positive ones.
    blind, personalized, changed : ndarray
        Each model's yeses, and the decisions in which the two differ.
    found : ndarray
        How many more yeses the positive rows get from the personalized model.
    """

    weight: Floats
    positives: Floats
    blind: Floats
    personalized: Floats
    changed: Floats
    found: Floats


def yes_terms(positive: Any, blind: Any, personalized: Any) -> list[Any]:
    """Return each row's terms of `YesSums` after `weight`, as arrays or expressions."""
    more = personalized - blind
    changed = more.abs() if hasattr(more, "abs") else abs(more)
    return [positive, blind, personalized, changed, positive * more]


SUMS: dict[str, type[Sums]] = {"counts": Counts, "moments": Moments, "ranks": Ranks}
