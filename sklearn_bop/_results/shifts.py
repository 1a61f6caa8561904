"""What changes for people: levels that are treated otherwise, and means that are off.

These describe the two models. They never alter a verdict or an action. Each is reported
only if it is beyond chance, allowing for all the places looked at, and of some size.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from sklearn_bop._arrays import Flags, Floats, ratio
from sklearn_bop._results.groups import GroupResults
from sklearn_bop._results.levels import Level, Levels
from sklearn_bop._stats.approximate import MIN_ROWS, MIN_ROWS_WITH_CLASSES
from sklearn_bop._stats.clustered import MIN_CLUSTERS_FOR_SIGNS
from sklearn_bop._tally.tally import Tally

# A level must move by this share of the overall rate, or of its rest if that is less.
# In a regression, it is a share of the outcome's standard deviation.
_MOVED = 1 / 20
# A mean must be off by this share of the risk, or of the outcome's standard deviation.
_OFF = 1 / 10


class Shift(NamedTuple):
    """A level, with the share that each model flags, or each one's mean prediction."""

    level: Level
    blind: float
    personalized: float
    observed: float

    @property
    def size(self) -> float:
        """How far the level moves, up or down."""
        return self.personalized - self.blind


def largest_shifts(levels: Levels) -> list[Shift]:
    """Return the largest clear shift, and then any largest one in the other way."""
    if levels.groups.metric.of_ranks:
        return []  # Scores say nothing of what is done.
    least = _MOVED * _scale(levels.groups.tally.whole)
    shifts = []
    for attribute, each in levels.by_attribute.items():
        columns = each.tally.further_columns()
        blind, personalized = columns["blind_mean"], columns["personalized_mean"]
        observed = columns["observed"]
        clear = _is_clear(each, personalized - blind, columns["changed"])
        clear &= np.abs(personalized - blind) > least
        for i in np.flatnonzero(clear).tolist():
            level = attribute, each.tally.groups[i][0]
            shifts.append(Shift(level, blind[i], personalized[i], observed[i]))
    shifts.sort(key=lambda shift: -abs(shift.size))
    opposite = [shift for shift in shifts if shift.size * shifts[0].size < 0]
    return shifts[:1] + opposite[:1]


def _scale(whole: Tally) -> float:
    if whole.metric.of_numbers and whole.means is not None:
        return float(np.sqrt(whole.means.squares / whole.means.weight)[0])
    overall = whole.further_columns()["blind_mean"][0]
    return float(min(overall, 1 - overall))


def _is_clear(each: GroupResults, shift: Floats, changed: Floats) -> Flags:
    """Flag the levels of one attribute whose shift is not a matter of a few rows."""
    if np.isnan(changed).all():
        # The sums hold no spread of the difference between two predictions, which is
        # far below that of a decision. So many rows are taken to be enough.
        return np.asarray(_rows(each.tally) >= MIN_ROWS_WITH_CLASSES)
    # Both models decide on the same rows, so only the changed ones add noise.
    variance = np.maximum(changed - shift**2, 0)
    size = _independent_rows(each, shift, variance)
    large = size >= MIN_ROWS
    quantile = -ndtri(each.alpha / (2 * max(large.sum(), 1)))
    return np.asarray(
        large & (np.abs(shift) > quantile * np.sqrt(ratio(variance, size)))
    )


def _rows(tally: Tally) -> Floats:
    """Return how many rows of equal weight each group is worth."""
    if (sampling := tally.sampling) is None:
        return tally.n_rows.astype(np.float64)
    squares = sampling.weight_squares.sum(axis=1)
    return ratio(sampling.weight.sum(axis=1) ** 2, squares, 0)


def _independent_rows(each: GroupResults, shift: Floats, variance: Floats) -> Floats:
    """Return how many independent, unweighted rows each level's shift is worth."""
    tally, size = each.tally, _rows(each.tally)
    if tally.sampling is None or not tally.design.clustered:
        return size
    if tally.by_class is None:
        return np.fmin(size, each.method.effective_size)
    # One more yes is a loss on a negative row, and a gain on a positive one.
    centre, one = -np.nan_to_num(shift), np.ones(len(shift))
    form = np.column_stack([centre, -one, centre, one])
    spread = np.maximum(tally.sampling.over_clusters(form, form), 0)
    weight = tally.sampling.weight.sum(axis=1)
    size = np.fmin(size, ratio(variance * weight**2, spread))
    return np.asarray(size * (tally.sampling.clusters >= MIN_CLUSTERS_FOR_SIGNS))


def off_on_average(tally: Tally, alpha: float) -> tuple[Flags, Flags]:
    """Flag the groups whose mean prediction is clearly not their mean outcome.

    The first array is for the blind model, and the second for the personalized one.
    """
    if (means := tally.means) is None:
        return (nobody := np.zeros(len(tally.groups), dtype=bool)), nobody
    risks = not tally.metric.of_numbers
    rows = means.n.astype(np.float64)
    if tally.sampling is not None:
        rows = ratio(means.weight**2, tally.sampling.weight_squares.sum(axis=1), 0)
    units = ratio(means.weight**2, means.products[:, 0], 0)
    large = rows >= (MIN_ROWS_WITH_CLASSES if risks else MIN_ROWS)
    large &= units >= MIN_CLUSTERS_FOR_SIGNS
    # Each of two models can be off in two directions.
    level = alpha / (4 * max(large.sum(), 1))
    quantile = -stdtrit(np.maximum(units - 1, 1), level)

    def off(predicted: Floats, error: Floats) -> Flags:
        if risks:
            scale = np.minimum(means.observed, 1 - means.observed)
            # The residuals of a group that happens to have no case show no spread.
            noise = ratio(np.maximum(predicted * (1 - predicted), 0), rows, 0)
            error = np.maximum(error, np.sqrt(noise))
        else:
            whole = means.pooled(np.zeros(len(rows), dtype=np.intp), 1)
            scale = np.sqrt(whole.squares / whole.weight)
        bias = np.abs(predicted - means.observed)
        return np.asarray(large & (bias > quantile * error) & (bias > _OFF * scale))

    blind, personalized = tally.bias_standard_errors
    return off(means.blind, blind), off(means.personalized, personalized)
