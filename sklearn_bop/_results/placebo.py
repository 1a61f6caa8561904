"""Compare the real gains with those of models trained on shuffled attributes."""

import math
from dataclasses import dataclass

import numpy as np

from sklearn_bop._arrays import Flags, Floats, Integers
from sklearn_bop._results.groups import GroupResults


@dataclass(frozen=True)
class PlaceboResult:
    """Whether the gains or the harm are due to the attributes, and not to luck.

    Each placebo is the personalized model, trained with the attributes shuffled among
    the rows. The p-values are exact for attributes that are independent of the other
    features. They never change the verdict, and are at least ``1 / (n_placebos + 1)``.

    Attributes
    ----------
    n_placebos : int
        The number of placebos.
    pvalue : float
        For "every included group's gain is due to the attributes". It is 1 unless all
        of them are seen to gain.
    refutation_pvalue : float
        For "the worst loss is due to the attributes". It is 1 unless some included
        group is seen to lose.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_bop import PersonalizationAuditor
    >>> from sklearn_bop.datasets import make_personalization
    >>> auditor = PersonalizationAuditor(
    ...     LogisticRegression(), group_features=["sex", "age_group"], n_placebos=19
    ... ).fit(*make_personalization(4000, random_state=0))
    >>> X, y = make_personalization(4000, random_state=1)
    >>> auditor.audit(X, y).placebo
    PlaceboResult(n_placebos=19, pvalue=1.0, refutation_pvalue=0.05)
    """

    n_placebos: int
    pvalue: float
    refutation_pvalue: float


@dataclass(frozen=True, eq=False)
class PlaceboCheck:
    """How the real model compares with the placebos.

    Attributes
    ----------
    beyond : ndarray of bool
        The included groups that gain or lose more than any does under the placebos.
    beyond_at_any_size : ndarray of bool
        The same, if `min_group_size` left no group out.
    n_as_good : int
        The number of placebos whose overall gain is at least the real one.
    """

    result: PlaceboResult
    beyond: Flags
    beyond_at_any_size: Flags
    n_as_good: int

    @property
    def overall_pvalue(self) -> float:
        """The p-value for "the overall gain is due to the attributes"."""
        # Overall gains are exchangeable under the same null as the groups' gains.
        return (1 + self.n_as_good) / (1 + self.result.n_placebos)


def check_placebos(groups: GroupResults) -> PlaceboCheck | None:
    """Compare an audit with its placebos, if it has any."""
    if (theirs := groups.tally.placebo_gains) is None:
        return None
    gains = groups.gain, theirs, groups.n
    result, beyond = compare_with_placebos(*gains, groups.included, groups.alpha)
    _, at_any_size = compare_with_placebos(*gains, groups.compared, groups.alpha)
    real = groups.share @ np.nan_to_num(groups.gain)
    as_good = groups.share @ np.nan_to_num(theirs) >= real - 1e-9 * abs(real)
    return PlaceboCheck(result, beyond, at_any_size, int(as_good.sum()))


def placebos_needed(alpha: float) -> int:
    """Return the fewest placebos whose smallest p-value is at most `alpha`."""
    return math.ceil(1 / alpha) - 1


def compare_with_placebos(
    gain: Floats, placebo_gains: Floats, n: Integers, included: Flags, alpha: float
) -> tuple[PlaceboResult, Flags]:
    """Return the result, and flag the groups whose own gain or loss is beyond luck."""
    n_placebos, beyond = placebo_gains.shape[1], np.zeros(len(gain), dtype=bool)
    rows = included & ~np.isnan(gain)
    if not rows.any():
        return PlaceboResult(n_placebos, 1.0, 1.0), beyond
    scale = np.sqrt(n[rows])
    real, placebos = gain[rows] * scale, placebo_gains[rows] * scale[:, None]
    lowest, highest = placebos.min(axis=0), placebos.max(axis=0)

    def pvalues(values: Floats, rivals: Floats) -> Floats:
        # Rounding must not break a tie in the real model's favour.
        as_large = n_placebos - np.searchsorted(np.sort(rivals), values * (1 - 1e-9))
        return np.where(values > 0, (1 + as_large) / (n_placebos + 1), 1.0)

    beyond[rows] = np.minimum(pvalues(real, highest), pvalues(-real, -lowest)) <= alpha
    worst = real.min(keepdims=True)
    gaining = pvalues(worst, lowest)[0] if (rows == included).all() else 1.0
    losing = pvalues(-worst, -lowest)[0]
    return PlaceboResult(n_placebos, float(gaining), float(losing)), beyond
