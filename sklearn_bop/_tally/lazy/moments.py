"""Central moments of each group's gains, from sums that every engine has.

Sums of powers lose their digits when a group's mean is far from 0 compared with its
spread. That is rare, and shows in the sums themselves. Only then are the rows read
again, with each group's mean taken off inside the engine.
"""

from dataclasses import replace

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._arrays import Floats
from sklearn_bop._tally.lazy.query import Answer, Query

_EPS = float(np.finfo(np.float64).eps)
# The rounding error allowed in a group's skewness; the variance fares better.
_TOLERANCE = 1e-8
# How far an engine's mean of very many rows may be off, relative to its size.
_MEAN_ERROR = 1e-9


def with_powers(query: Query) -> Query:
    """Ask for the sums of powers of the column "gain"."""
    return _powers(query.with_columns({"centre": nw.lit(0.0)}))


def with_centred_powers(query: Query) -> Query:
    """Ask for the same, about the mean of each group."""
    frame = query.frame.with_group_mean(query.keys, "gain", "centre")
    return _powers(replace(query, frame=frame))


def _powers(query: Query) -> Query:
    query = replace(query, keys=[*query.keys, "centre"])
    query = query.with_columns({"deviation": nw.col("gain") - nw.col("centre")})
    d = nw.col("deviation")
    return query.summing(first=d, second=d * d, third=d * d * d).ranging(deviation=d)


def central_moments(answer: Answer) -> tuple[Floats, Floats, Floats] | None:
    """Return the means and the sums of squared and cubed deviations, if accurate."""
    n, centre = answer.counts("rows"), answer.floats("centre")
    if not np.isfinite(centre).all():
        return None
    first, second, third = map(answer.floats, ("first", "second", "third"))
    low, high = answer.floats("deviation_min"), answer.floats("deviation_max")
    varies = low < high
    mean = np.where(varies, first / n, low)
    squares = np.where(varies, np.maximum(second - mean * first, 0), 0)
    cubes = np.where(varies, third - 3 * mean * second + 2 * n * mean**3, 0)
    # Rounding in a sum grows as sqrt(n), and cancelling scales it by (mean / sd)^3.
    reach = np.sqrt(squares / n) * np.cbrt(_TOLERANCE / (_EPS * np.sqrt(n)))
    if (varies & (np.abs(mean) > reach + _MEAN_ERROR * np.abs(centre))).any():
        return None
    return centre + mean, squares, cubes
