"""The method whose results hold at every look at a growing sample."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sklearn_bop._arrays import Floats
from sklearn_bop._audit.methods.method import Method
from sklearn_bop._stats import sequential
from sklearn_bop._tally.sums import Moments


class Anytime(Method):
    """For decisions, and for a loss with a known range."""

    description = "a mixture of bets, valid at every look by Ville's inequality"
    conditions = (
        "rows are independent, unweighted, from one population and unused in training "
        "or model selection, and the models and settings stay fixed. You may look "
        "after every batch, and stop at will"
    )
    # Groups may pass at different looks.
    independent = False

    def n_tests(self, d: ArrayLike) -> Any:
        """Leave some of alpha for groups that first appear in a later batch."""
        return sequential.n_tests(d)

    def _evidence(self, sign: int) -> Any:
        tally, sums = self.tally, self.tally.sums
        if isinstance(sums, Moments):
            gain = sign * sums.gain
            return sequential.Moments(sums.n, gain, sums.squares, tally.max_gain)
        if not tally.metric.balanced:
            return sequential.Counts(*tally.strata.outcomes(sign))
        classes = (rate.strata.outcomes(sign) for rate in tally.error_rates())
        return sequential.Balanced(*(sequential.Counts(*each) for each in classes))

    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        return np.asarray(self._evidence(sign).pvalue_above(epsilon))

    def _bounds(self, sign: int, alpha: float) -> Floats:
        return np.asarray(self._evidence(sign).lower_bound(alpha))

    def _max_harm(self, sign: int, alpha: float) -> float:
        return float(self._evidence(sign).max_harm(alpha))
