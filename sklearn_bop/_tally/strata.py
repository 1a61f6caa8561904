"""Compute a metric from each group's totals by true class.

The two kinds of error can differ in cost, so decisions are summed apart for each true
class, which is called a stratum. Other metrics have one stratum of all the rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_bop._arrays import Floats, ratio
from sklearn_bop._tally.metrics import Metric


@dataclass(frozen=True, eq=False)
class Strata:
    """Totals of rows or of weights, with a row per group and a column per stratum.

    Attributes
    ----------
    costs : ndarray
        What an error costs in each stratum; 0 if its rows do not count.
    weight, blind, gain, gain_squares : ndarray
        The totals of the rows, of the blind model's losses, of the gains and of their
        squares. None of them is multiplied by `costs` yet.
    """

    metric: Metric
    costs: Floats
    weight: Floats
    blind: Floats
    gain: Floats
    gain_squares: Floats

    def counted(self, totals: Any) -> Any:
        """Add up the strata whose rows count."""
        return totals[:, self.costs > 0].sum(axis=1)

    @cached_property
    def total(self) -> Floats:
        """Each group's weight; 0 if the metric cannot be measured there."""
        total: Floats = self.counted(self.weight)
        return total * self.weight.all(axis=1) if self.metric.balanced else total

    @cached_property
    def scale(self) -> Floats:
        """What a row's loss is multiplied by, so that the metric is a plain mean."""
        if self.metric.balanced:
            scale = ratio(self.total[:, None], 2 * self.weight, 0)
            return np.where(scale > 0, scale, 1.0)
        return np.broadcast_to(self.costs, self.weight.shape)

    def mean(self, totals: Floats, power: int = 1) -> Floats:
        """Average losses or gains, or their squares, over each group."""
        return ratio((self.scale**power * totals).sum(axis=1), self.total)

    def scores(self) -> tuple[Floats, Floats, Floats]:
        """Return the blind value, the personalized one and the gain; NaN if unknown."""
        blind, personalized = self.mean(self.blind), self.mean(self.blind - self.gain)
        if self.metric.higher_is_better:
            best: Any = 1.0
            if self.metric.best == "prevalence" and not self.metric.spanned:
                best = ratio(self.weight[:, 1], self.total)
            blind, personalized = best - blind, best - personalized
        return blind, personalized, self.mean(self.gain)

    @cached_property
    def wins(self) -> Floats:
        """For decisions, the rows that only the personalized model gets right."""
        return np.maximum(self.gain_squares + self.gain, 0) / 2

    @cached_property
    def losses(self) -> Floats:
        """For decisions, the rows that only the blind model gets right."""
        return np.maximum(self.gain_squares - self.gain, 0) / 2

    def outcomes(self, sign: int = 1) -> tuple[Floats, Floats]:
        """Return the total of each gain that a decision can have, and those gains.

        ``sign=-1`` swaps the two models.
        """
        wins, losses = (self.wins, self.losses)[::sign]
        ties = np.maximum(self.total - self.counted(self.gain_squares), 0)
        if self.metric.right_or_wrong:
            totals = np.column_stack([self.counted(losses), ties, self.counted(wins)])
            return totals, np.array([-1.0, 0.0, 1.0])
        totals = np.column_stack([losses, ties, wins]) * (self.total > 0)[:, None]
        scale = self.scale if self.metric.balanced else self.costs
        return totals, np.concatenate([-scale, 0 * scale[..., :1], scale], axis=-1)

    def forms(self) -> tuple[Floats, Floats, Floats]:
        """Return linear forms of a cluster's vector, for each group.

        They give the cluster's share of the group, its part of the group's gain, and
        its part of that estimate's error.
        """
        per_gain = ratio(self.scale, self.total[:, None], 0)
        if self.metric.balanced:
            per_weight, centre = per_gain, ratio(self.gain, self.weight, 0)
        else:
            per_weight = ratio(1.0 * (self.costs > 0), self.total[:, None], 0)
            centre = np.nan_to_num(self.mean(self.gain))[:, None]
        share, gain, error = np.zeros((3, len(self.weight), 2 * len(self.costs)))
        share[:, ::2], gain[:, 1::2] = per_weight, per_gain
        error[:, ::2], error[:, 1::2] = -centre * per_weight, per_gain
        return share, gain, error
