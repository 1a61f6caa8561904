"""What changes for people: gaps in who gets a yes, and mean predictions that are off.

These describe the two models. They never alter a verdict or an action. Each is reported
only if it is beyond chance, allowing for all the places looked at, and of some size.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from sklearn_bop._arrays import Flags, Floats, Positions, ratio
from sklearn_bop._results.labels import Labels
from sklearn_bop._stats.approximate import MIN_ROWS, MIN_ROWS_WITH_CLASSES
from sklearn_bop._stats.clustered import MIN_CLUSTERS_FOR_SIGNS
from sklearn_bop._tally.tally import Tally

# A gap must widen by this share of the overall rate of yes, or of no if that is rarer.
_WIDER = 1 / 20
# A mean must be off by this share of the risk, or of the outcome's standard deviation.
_OFF = 1 / 10


class Level(NamedTuple):
    """One value of an attribute, and the share of it that each model says yes to."""

    name: str
    blind: float
    personalized: float


class Gap(NamedTuple):
    """The levels of an attribute that get a personalized yes least and most often.

    `share` is the part of all the rows that is in either of them.
    """

    attribute: str
    lowest: Level
    highest: Level
    share: float


def widened_gaps(tally: Tally, alpha: float) -> list[Gap]:
    """List the gaps that personalization clearly widens, those of most people first."""
    if tally.by_class is None:
        return []
    overall = tally.whole.further_columns()["blind_mean"][0]
    least, level = _WIDER * min(overall, 1 - overall), alpha / len(tally.attributes)
    gaps = [
        gap
        for position in range(len(tally.attributes))
        for gap in _widened_gap(tally, position, least, level)
    ]
    return sorted(gaps, key=lambda gap: -gap.share)


def _widened_gap(
    tally: Tally, position: int, least: float, alpha: float
) -> Iterator[Gap]:
    codes = tally.attribute_codes[position]
    values = dict(zip(codes.tolist(), tally.groups, strict=True))
    keys = [(values[code][position],) for code in range(len(values))]
    levels = tally.pooled_into(list(keys), codes)
    columns = levels.further_columns()
    blind, personalized = columns["blind_mean"], columns["personalized_mean"]
    changed, shift = columns["changed"], personalized - blind
    size = _independent_rows(tally, levels, codes, shift, changed)
    large = np.flatnonzero(size >= MIN_ROWS_WITH_CLASSES)
    if len(large) < 2:
        return
    after, before = _contrast(personalized, large), _contrast(blind, large)
    wider = after @ np.nan_to_num(personalized) - before @ np.nan_to_num(blind)
    # Within a level both models decide on the same rows, so most noise cancels.
    covariance = (blind + personalized - changed) / 2 - blind * personalized
    variance = (
        after**2 * personalized * (1 - personalized)
        + before**2 * blind * (1 - blind)
        - 2 * after * before * covariance
    )
    error = np.sqrt(max((variance[large] / size[large]).sum(), 0))
    pairs = len(large) * (len(large) - 1)
    if wider > max(least, -ndtri(alpha / pairs) * error):
        labels = Labels([tally.attributes[position]], keys, tuple(tally.bins))
        ends = [int(after.argmin()), int(after.argmax())]
        lowest, highest = (Level(labels[i], blind[i], personalized[i]) for i in ends)
        weight = levels.strata.weight.sum(axis=1)
        share = weight[ends].sum() / weight.sum()
        yield Gap(labels.attributes[0], lowest, highest, share)


def _contrast(rates: Floats, among: Positions) -> Floats:
    """Return the coefficients that take the lowest of some rates from the highest."""
    contrast = np.zeros(len(rates))
    ranked = among[np.argsort(rates[among], kind="stable")]
    contrast[ranked[0]], contrast[ranked[-1]] = -1, 1
    return contrast


def _independent_rows(
    tally: Tally, levels: Tally, codes: Positions, shift: Floats, changed: Floats
) -> Floats:
    """Return how many independent, unweighted rows each level's shift is worth."""
    weight = levels.strata.weight.sum(axis=1)
    if tally.plain or tally.sampling is None or levels.sampling is None:
        return np.asarray(weight)
    size = ratio(weight**2, levels.sampling.weight_squares.sum(axis=1), 0)
    if not tally.design.clustered:
        return size
    # One more yes is a loss on a negative row, and a gain on a positive one.
    centre, one = -np.nan_to_num(shift)[codes], np.ones(len(codes))
    form = np.column_stack([centre, -one, centre, one])
    squares = np.maximum(tally.sampling.over_clusters(form, form), 0)
    if tally.design.overlap is None:
        spread, clusters = np.bincount(codes, squares), levels.sampling.clusters
    else:
        # Groups share clusters, so at worst their errors all lean the same way.
        spread = np.bincount(codes, np.sqrt(squares)) ** 2
        clusters = np.zeros(len(size), dtype=np.int64)
        np.maximum.at(clusters, codes, tally.sampling.clusters)
    size = np.fmin(size, ratio((changed - shift**2) * weight**2, spread))
    return np.asarray(size * (clusters >= MIN_CLUSTERS_FOR_SIGNS))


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
