"""Tell whether the fitted model does better with the real attributes than by luck.

If the attributes are noise, their real arrangement is just one more shuffle. It then
ranks first of 20 with a chance of 5%, whatever the model.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from sklearn_bop._arrays import Floats
from sklearn_bop._tally.shuffles import N_SHUFFLES, Shuffles
from sklearn_bop._tally.tally import Tally

# Differences under this share of the gains are rounding, and must not break a tie.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class ShuffleCheck:
    """How the real attributes compare with their shuffles.

    Attributes
    ----------
    made : bool
        Whether any rows were shuffled. An audit that shows no gain shuffles none.
    n_as_good : int
        The number of shuffles that changed some row, and did as well.
    pvalue : float
        For "the attributes tell the model something that its other columns do not".
    passed : bool
        Whether that is shown, at the audit's alpha.
    """

    made: bool
    n_as_good: int
    pvalue: float
    passed: bool

    @property
    def too_weak(self) -> bool:
        """Whether it failed with nothing to say against the attributes."""
        return not (self.passed or self.n_as_good)


def check_shuffles(tally: Tally, alpha: float) -> ShuffleCheck | None:
    """Compare an audit with its shuffles. Bare predictions have none."""
    if (shuffles := tally.part(Shuffles)) is None:
        return None
    if not shuffles.keys:
        return ShuffleCheck(made=False, n_as_good=0, pvalue=1.0, passed=False)
    scores = _scores(shuffles)
    best = scores.max(axis=0)
    as_good = best[1:] >= best[0] - 1e-6
    pvalue = (1 + int(as_good.sum())) / (1 + N_SHUFFLES)
    if not as_good.any():
        # No rank is below 0.05, so a smaller alpha also asks how far ahead it is.
        pvalue = min(pvalue, len(scores) * min(map(_tail, scores)))
    n_as_good = int((as_good & (shuffles.moved > 0)).sum())
    return ShuffleCheck(True, n_as_good, pvalue, pvalue <= alpha)


def _scores(shuffles: Shuffles) -> Floats:
    """Score each arrangement by its overall gain, and by that of its best group.

    The second keeps a small group's need from being lost in the others' noise. Every
    step treats all arrangements alike, which is what makes their ranks exact.
    """
    excess = shuffles.gains - np.median(shuffles.gains, axis=1, keepdims=True)
    size = np.abs(shuffles.gains).max(axis=1, keepdims=True)
    excess[np.abs(excess) <= _ROUNDING * size] = 0
    by_group = excess / np.sqrt(shuffles.n)[:, None]
    scores = np.array([excess.sum(axis=0), by_group.max(axis=0)])
    scores -= scores.mean(axis=1, keepdims=True)
    spread = scores.std(axis=1, keepdims=True)
    return np.asarray(scores / np.where(spread > 0, spread, 1))


def _tail(scores: Floats) -> float:
    """Return the chance that one more shuffle scores as well, if scores are normal."""
    real, shuffled = scores[0], scores[1:]
    lead = real - shuffled.mean()
    spread = shuffled.std(ddof=1) * np.sqrt(1 + 1 / N_SHUFFLES)
    if not spread:
        return float(lead <= 0)
    return float(stdtr(N_SHUFFLES - 1, -lead / spread))
