"""Find where a metric cannot see what the two models are for.

Accuracy and the Brier score suit models that aim at the observed rate. If both twins
aim elsewhere, as class weights make them, then whatever moves a group towards that
rate looks like a gain, and whatever finds more of its cases looks like harm.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sklearn_bop._arrays import Floats
from sklearn_bop._data.values import Value
from sklearn_bop._results.error_rates import RARE, ErrorRates
from sklearn_bop._results.methods import choose_method
from sklearn_bop._tally.parts import ClassWeights
from sklearn_bop._tally.tally import Tally

# A rate is far from the observed one if it is off by this share of the rarer class.
_FAR = 1 / 4
# For a mean risk, this distance is far at any rate.
_FAR_RISK = 0.05
# The most accurate decisions name a rare class less often than it occurs. They all but
# ignore it only if they name it for under this share of its rows.
_IGNORED = 1 / 4
# The standard errors by which a rate must be off, so that chance does not end advice.
_CLEARLY = 3
_LOSSES_ON_RISKS = "brier", "log_loss"


@dataclass(frozen=True)
class BlindSpot:
    """Why the metric cannot choose between the twins.

    Attributes
    ----------
    kind : {"threshold", "ignored", "inflated", "risks"}
        Accuracy is used with an uneven threshold; both twins predict a rare class far
        too seldom, or far too often; or their risks are far off.
    rates : tuple of float
        The rate that is observed, and those of the blind and the personalized model.
    side : int
        The class that they are rates of: 0 for the negative one.
    label : value or None
        That class, if there are more than two.
    """

    kind: Literal["threshold", "ignored", "inflated", "risks"]
    rates: tuple[float, ...] = ()
    side: int = 1
    label: Value = None


def find_blind_spot(errors: ErrorRates) -> BlindSpot | None:
    """Say why the audit's metric cannot see, if it cannot."""
    tally = errors.groups.tally
    several = tally.part(ClassWeights)
    if several is not None and several.predicted is not None:
        find = _among_decisions if tally.metric.of_decisions else _among_risks
        return find(
            tally.whole, several.classes, several.totals / several.observed.sum()
        )
    if tally.metric.name in _LOSSES_ON_RISKS and tally.means is not None:
        return _in_risks(tally.whole)
    if tally.metric.name != "accuracy":
        return None
    threshold = tally.rule.threshold
    if threshold is not None and not RARE <= threshold <= 1 - RARE:
        return BlindSpot("threshold")
    if tally.metric.spanned:
        return _in_decisions(tally.whole, int(_rates(tally.whole)[0] < 0.5))
    if not errors.by_class:
        return None
    return _in_decisions(tally.whole, int(errors.class_shares.argmin()))


def _rates(whole: Tally) -> list[float]:
    columns = whole.further_columns()
    names = "observed", "blind_mean", "personalized_mean"
    return [float(columns[name][0]) for name in names]


def _noise(whole: Tally, rate: Any) -> Any:
    """Return how far chance can put a share of these rows from a true `rate`."""
    size = choose_method(whole, sequential=False).effective_size[0]
    variance = np.maximum(rate * (1 - rate), 0)
    return _CLEARLY * np.sqrt(variance / size) if size > 0 else np.inf


def _far_risk(observed: float) -> float:
    return min(_FAR * min(observed, 1 - observed), _FAR_RISK)


def _in_risks(whole: Tally) -> BlindSpot | None:
    observed, *predicted = _rates(whole)
    if not 0 < observed < 1:
        return None
    # Both twins must be off on the same side, so take the nearer one.
    nearer = float(np.clip(observed, min(predicted), max(predicted)))
    # Outcomes can go together in a cluster even where the gains do not.
    noise = np.fmax(
        _noise(whole, nearer), _CLEARLY * np.min(whole.bias_standard_errors)
    )
    if abs(nearer - observed) > max(_far_risk(observed), noise):
        return BlindSpot("risks", (observed, *predicted))
    return None


def _in_decisions(whole: Tally, side: int) -> BlindSpot | None:
    rates = tuple(rate if side else 1 - rate for rate in _rates(whole))
    observed, *predicted = rates
    if not 0 < observed < RARE:
        return None
    if max(predicted) <= _IGNORED * observed:
        return BlindSpot("ignored", rates, side)
    nearer = min(predicted)
    if nearer - observed > max(_FAR * observed, _noise(whole, nearer)):
        return BlindSpot("inflated", rates, side)
    return None


# With more than two classes, `shares` has a column for each. Its rows are what is
# observed, and what the blind and the personalized model predict.


def _among_risks(
    whole: Tally, classes: tuple[Value, ...], shares: Floats
) -> BlindSpot | None:
    observed, predicted = shares[0], shares[1:]
    nearer = np.clip(observed, predicted.min(axis=0), predicted.max(axis=0))
    excess = nearer - observed
    excess[np.abs(excess) <= _noise(whole, nearer)] = 0
    # The classes count together, since a slip in one of very many hardly moves a loss.
    misplaced = max(excess[excess > 0].sum(), -excess[excess < 0].sum())
    if observed.max() < 1 and misplaced > _far_risk(observed.max()):
        worst = int(np.abs(excess).argmax())
        return BlindSpot("risks", tuple(shares[:, worst]), label=classes[worst])
    return None


def _among_decisions(
    whole: Tally, classes: tuple[Value, ...], shares: Floats
) -> BlindSpot | None:
    commonest = int(shares[0].argmax())
    others, *named = 1 - shares[:, commonest]
    if 0 < others < RARE and max(named) <= _IGNORED * others:
        rates = tuple(shares[:, commonest])
        return BlindSpot("ignored", rates, label=classes[commonest])
    # The most accurate decisions may favour one rare class over another, but seldom the
    # rare ones as a whole. Each class is rare, or not, beside the commonest.
    rare = shares[0] < RARE * (shares[0] + shares[0, commonest])
    observed, *predicted = shares[:, rare].sum(axis=1)
    nearer, far = min(predicted), _FAR * min(observed, 1 - observed)
    if observed > 0 and nearer - observed > max(far, _noise(whole, nearer)):
        worst = int((rare * (shares[1:].min(axis=0) - shares[0])).argmax())
        return BlindSpot("inflated", tuple(shares[:, worst]), label=classes[worst])
    return None
