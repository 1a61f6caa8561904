"""What an audit leaves open, and what more rows could show."""

import math

import numpy as np

from sklearn_bop._arrays import Flags
from sklearn_bop._results.results import Results

# A study that needs over so many times its rows is unlikely to get them.
OUT_OF_REACH = 10
# Where the data suggest no gain, a plan is for this many points at most.
_PLANNED_GAIN = 0.05


def unspoken(results: Results) -> Flags:
    """Flag the groups for which the advised model may be wrong by over the margin.

    The advice rests on an average, which no rule can make speak for a small group.
    """
    groups, choice = results.groups, results.choice
    if choice.margin is None or choice.ground not in ("on_average", "little_benefit"):
        return np.zeros(len(groups.n), dtype=bool)
    safe = np.ones(len(groups.n), dtype=bool)
    if choice.action != "blind":
        limit = min(results.epsilon, 0) - choice.margin
        safe &= groups.method.signs(limit, above=True) <= results.alpha
    if choice.action != "personalized":
        safe &= groups.method.signs(choice.margin, above=False) <= results.alpha
    return np.asarray(groups.compared & (groups.share > 0) & ~safe)


def few_clusters(results: Results) -> Flags:
    """Flag the groups that no number of rows can settle, but only more clusters."""
    lacking = results.groups.method.obstacles == "clusters"
    return np.asarray(lacking & results.tally.design.clustered)


def growth_to_settle(results: Results) -> float:
    """Guess how many times as many rows would settle an open choice.

    It takes the overall gain to be as estimated, and no group to be harmed. Bounds
    then close in on the estimate with the square root of the number of rows.
    """
    impact, margin = results.impact, results.choice.margin
    if impact is None or not margin:
        return math.inf
    gain, ratios = max(impact.gain, 0), [math.inf]
    if gain < margin:
        ratios.append((impact.max_benefit - gain) / (margin - gain))
    if gain > 0:
        doubt = gain - impact.gain_interval[0]
        ratios.append(max(doubt / gain, impact.max_harm / margin))
    return min(ratios) ** 2


def plausible_gain(results: Results) -> float | None:
    """Pick a round gain above `epsilon` that every group may yet have, for a plan."""
    groups = results.groups
    impact = results.impact
    if impact is None or not groups.judged[groups.included].any():
        return None
    ceiling = min(groups.bop_interval[1], impact.gain_interval[1])
    room, step = ceiling - results.epsilon, impact.gain - results.epsilon
    if groups.verdict != "inconclusive" or not 0 < room < math.inf:
        return None
    if not 0 < step < room:
        step = min(room / 2, _PLANNED_GAIN) if results.metric.in_points else room / 2
    digit = 10.0 ** math.floor(math.log10(step))
    return float(f"{results.epsilon + max(step // digit, 1) * digit:.12g}")
