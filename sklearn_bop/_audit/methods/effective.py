"""Approximate methods for weighted rows, and for rows that come in clusters."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_bop._arrays import Flags, Floats, ratio
from sklearn_bop._audit.methods.large_sample import PairedT
from sklearn_bop._audit.methods.method import Method
from sklearn_bop._stats import clustered
from sklearn_bop._stats.approximate import Estimates
from sklearn_bop._tally.strata import Strata
from sklearn_bop._tally.tally import Tally

# A sum this small, next to the terms that cancelled in it, is rounding.
_ROUNDING = 1e-11


class _Sampled(Method):
    """What both methods share: the spread over clusters, and the conditions."""

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        design = tally.design
        self.independent = design.overlap is None
        self.unit = "clusters" if design.clustered else "rows"
        weights = (
            "weights are sampling weights" if design.weighted else "rows are unweighted"
        )
        self.conditions = (
            f"{self.unit} are independent and unused in training or model selection, "
            f"{weights}, and this is one look at a size fixed beforehand"
        )
        used = {"weights": design.weighted, "clusters": design.clustered}
        self.caveat = (
            "The verdict is approximate: its intervals allow for the "
            f"{' and '.join(name for name in used if used[name])} through each group's "
            "effective size, which is itself estimated."
        )
        self.spread = _spread(tally)

    @property
    def effective_size(self) -> Floats:
        """The independent, unweighted rows that each group is worth."""
        return self.spread.effective_size

    def _signed(self, sign: int) -> clustered.Spread:
        return self.spread if sign > 0 else self.spread.mirrored()

    def _too_few(self, judged: Flags, least: int) -> dict[str, tuple[Flags, str]]:
        return {"clusters": (~judged, f"fewer than {least} effective {self.unit}")}

    def _together(self, sign: int) -> dict[str, Any]:
        """Return what a bound on the average harm needs to know of all the rows."""
        tally, whole = self.tally, _spread(self.tally.whole)
        assert tally.sampling is not None
        if tally.design.overlap is None:
            gain = tally.strata.forms()[1]
            envelope = tally.shares**2 @ tally.sampling.over_clusters(gain, gain)
        else:
            envelope = tally.design.overlap.envelope / tally.strata.total.sum() ** 2
        whole = whole if sign > 0 else whole.mirrored()
        return {"shares": tally.shares, "whole": whole, "envelope": float(envelope)}


class EffectiveCounts(_Sampled):
    """For decisions."""

    description = (
        "the interval for independent rows, at its effective number of rows (after "
        "Korn and Graubard, 1998)"
    )

    def _floors(self) -> dict[str, tuple[Flags, str]]:
        return self._too_few(self.spread.judged, clustered.MIN_CLUSTERS)

    def _rates(self, sign: int) -> tuple[clustered.Spread, Floats, Floats]:
        strata = _strata(self.tally)
        totals, values = strata.outcomes(sign)
        return self._signed(sign), ratio(totals, strata.total[:, None], 0), values

    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        return clustered.pvalue_above(*self._rates(sign), epsilon)

    def _bounds(self, sign: int, alpha: float) -> Floats:
        return clustered.lower_bound(*self._rates(sign), alpha)

    def _max_harm(self, sign: int, alpha: float) -> float:
        together = self._together(sign)
        return clustered.max_harm(*self._rates(sign), **together, alpha=alpha)


class ClusteredT(_Sampled, PairedT):
    """For a real-valued loss. The floors of the plain t apply to effective rows."""

    description = "a large-sample paired t interval with a cluster-robust variance"
    rows = "effective rows"

    @cached_property
    def _estimates(self) -> Estimates:
        return clustered.estimates(self.spread, self.tally.scores[2])

    def _sizes(self) -> tuple[Any, Any]:
        n, rarest = super()._sizes()
        size = self.effective_size
        return size, None if rarest is None else rarest * ratio(size, n, 0)

    def _floors(self) -> dict[str, tuple[Flags, str]]:
        least = clustered.MIN_CLUSTERS_FOR_LOSSES
        return self._too_few(self.spread.judged_for_losses, least) | super()._floors()

    def _max_harm(self, sign: int, alpha: float) -> float:
        whole = self.tally.whole
        if ClusteredT(whole).obstacles[0]:
            return np.inf
        return clustered.max_harm_of_losses(
            self._signed(sign),
            sign * self.tally.scores[2],
            sign * self.bounds(alpha, lower=sign > 0),
            **self._together(sign),
            alpha=alpha,
        )


def _strata(tally: Tally) -> Strata:
    """Give each class its effective rows, where the metric ignores their weights."""
    strata, sampling = tally.strata, tally.sampling
    if sampling is None or not tally.metric.balanced:
        return strata
    factor = ratio(sampling.weight, sampling.weight_squares, 0)
    names = "weight", "blind", "gain", "gain_squares"
    scaled: dict[str, Any] = {name: getattr(strata, name) * factor for name in names}
    return replace(strata, **scaled)


def _spread(tally: Tally) -> clustered.Spread:
    sampling, strata = tally.sampling, _strata(tally)
    assert sampling is not None
    share, _, error = tally.strata.forms()
    kish = strata.total
    if not tally.metric.balanced:
        kish = ratio(kish**2, strata.counted(sampling.weight_squares), 0)
    second = np.nan_to_num(strata.mean(strata.gain_squares, power=2))
    variance = second - np.nan_to_num(strata.mean(strata.gain)) ** 2
    r2 = sampling.over_clusters(error, error)
    varies = r2 > _ROUNDING * sampling.over_clusters(error, error, magnitude=True)
    return clustered.Spread(
        n=1.0 * strata.counted(sampling.n) * (kish > 0),
        kish=kish,
        row_variance=np.where(variance > _ROUNDING * second, variance, 0),
        h2=sampling.over_clusters(share, share),
        h3=sampling.over_clusters(share, share, share),
        r2=np.where(varies, r2, 0),
        r3=np.where(varies, sampling.over_clusters(error, error, error), 0),
    )
