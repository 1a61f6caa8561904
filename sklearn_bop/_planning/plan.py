"""How many fresh rows each group needs for a certificate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from sklearn_bop._arguments import check_number
from sklearn_bop._audit import Audit
from sklearn_bop._audit.question import check_alpha, check_epsilon
from sklearn_bop._planning import text
from sklearn_bop._planning.inputs import (
    GroupCounts,
    check_size,
    count,
    read_counts,
    read_only,
)
from sklearn_bop._stats.power import Design

_CAUTIOUS_QUANTILE = 0.8
_MOST_ROWS = 10**10
# The test cannot resolve p-values much below this, so no size would pass.
_LEAST_ALPHA = 1e-15
_LINES = 20


@dataclass(frozen=True, eq=False, repr=False)
class SamplePlan:
    """The rows that each group needs, as returned by :func:`plan_sample_size`.

    Print it for a table. Groups are in the order of the audit's `by_group`.

    Attributes
    ----------
    group : sequence
        The groups of the audit, as tuples, less those that it excludes. Without an
        audit, `range(n_groups)`.
    n : ndarray of int
        The rows that each group has in the audit; 0 without one.
    disagreement : ndarray of float
        The share of each group's rows on which the plan expects exactly one of the
        two models to be right.
    n_required : ndarray of int
        The fresh rows that each group needs. The `n` rows do not count towards them.
    gain, epsilon, alpha, power : float
        The settings of the plan.
    caveats : tuple of str
        Sentences on what the plan assumes and leaves out.

    Examples
    --------
    >>> from sklearn_bop import plan_sample_size
    >>> plan = plan_sample_size(gain=0.02, n_groups=10, disagreement=0.1)
    >>> int(plan.n_required.sum())
    34110
    """

    __module__ = "sklearn_bop"

    group: Sequence[Any]
    n: NDArray[np.int64]
    disagreement: NDArray[np.float64]
    n_required: NDArray[np.int64]
    gain: float
    epsilon: float
    alpha: float
    power: float
    caveats: tuple[str, ...]

    def __repr__(self) -> str:
        d = len(self.group)
        if isinstance(self.group, range):
            total = int(self.n_required[0]) * d
            lines = [self._line(0, f"each of {d:,}" if d > 1 else "the only one")]
        else:
            total = int(self.n_required.sum())
            order = np.argsort(-self.n_required, kind="stable")
            lines = [
                self._line(i, text.group_label(self.group[i])) for i in order[:_LINES]
            ]
        header = ["group", "rows held", "disagreement", "fresh rows needed"]
        body = text.table(header, lines, left=1)
        if not isinstance(self.group, range) and d > _LINES:
            rest = self.n_required[order[_LINES:]]
            body += (
                f"\n... and {d - _LINES:,} more, needing {rest[-1]:,} to {rest[0]:,} "
                "rows each (see n_required)"
            )
        opening = (
            f"Collect {count(total, 'fresh row')} over {count(d, 'group')}. If every "
            f"group truly gains {100 * self.gain:g} points, an audit of those rows "
            f"(epsilon={self.epsilon:g}, alpha={self.alpha:g}) is certified with "
            f"probability {100 * self.power:.10g}% or more."
        )
        return text.page(opening, body, self.caveats)

    def _line(self, i: int, label: str) -> list[str]:
        rate = f"{100 * self.disagreement[i]:.3g}%"
        return [label, f"{self.n[i]:,}", rate, f"{self.n_required[i]:,}"]


def plan_sample_size(
    audit: Audit | None = None,
    *,
    gain: float,
    n_groups: int | None = None,
    disagreement: float | None = None,
    epsilon: float | None = None,
    alpha: float | None = None,
    power: float = 0.8,
) -> SamplePlan:
    """Find how many fresh rows each group needs for the verdict "certified".

    The plan is for accuracy, the false positive rate or the false negative rate. It
    uses the exact power of the audit's own test, and gives each of the d groups a
    chance of `power ** (1 / d)` to pass.

    Parameters
    ----------
    audit : Audit, default=None
        An earlier audit, which supplies the groups and their disagreement rates.
        Groups with no data are planned for; excluded groups are not.
    gain : float
        The true gain to suppose for every group, such as 0.05 for five points. It must
        exceed `epsilon`. Choose the smallest that you would be sorry to miss.
    n_groups : int, default=None
        The number of groups, when there is no audit.
    disagreement : float, default=None
        The share of rows on which exactly one of the two models is right, from
        `abs(gain)` to 1. The rows needed grow in proportion. With an audit, the default
        is a cautious estimate for each group: the 80% quantile of Beta(r + 1, n - r)
        for r disagreements in n rows. Without one it is 1, the worst case.
    epsilon : float, default=None
        The threshold of the planned audit: by default that of `audit`, or else 0.
    alpha : float, default=None
        The level of the planned audit: by default that of `audit`, or else 0.05.
    power : float, default=0.8
        The chance of a certificate to aim for.

    Returns
    -------
    plan : SamplePlan
        The rows needed, for each group.

    See Also
    --------
    simulate : How far the estimate can be trusted at a given size.

    Examples
    --------
    >>> from sklearn_bop import plan_sample_size
    >>> plan_sample_size(gain=0.05, n_groups=1, disagreement=0.2).n_required
    array([527])
    """
    counts = _read_groups(audit, n_groups)
    if epsilon is None:
        epsilon = 0.0 if audit is None else audit.epsilon
    if alpha is None:
        alpha = 0.05 if audit is None else audit.alpha
    epsilon, alpha = check_epsilon(epsilon, max_gain=1), check_alpha(alpha)
    if alpha < _LEAST_ALPHA:
        raise ValueError(
            f"alpha must be at least {_LEAST_ALPHA:g} in a plan, but got {alpha!r}."
        )
    if not 0 < check_number(power, "power") < 1:
        raise ValueError(
            f"power must lie strictly between 0 and 1, but got {power!r}. Pass 0.8 "
            "for 80%."
        )
    if abs(check_number(gain, "gain")) > 1:
        raise ValueError(
            f"gain must lie between -1 and 1, but got {gain!r}. Pass 0.05 for five "
            "points."
        )
    gain, power = float(gain), float(power)
    if gain <= epsilon:
        raise ValueError(
            f"gain={gain!r} does not exceed epsilon={epsilon!r}, so no number of rows "
            "can certify it. Plan for a larger gain or a lower epsilon."
        )

    d = check_size(n_groups, "n_groups", 1) if counts is None else len(counts.n)
    rates, caveats = _disagreement(counts, disagreement, gain)
    design = Design(gain, epsilon, alpha, -math.expm1(math.log(power) / d))
    if design.rough_size(rates).max() > _MOST_ROWS:
        raise ValueError(
            f"gain={gain!r} is so near epsilon={epsilon!r} that a group would need "
            f"over {_MOST_ROWS:,} rows. Plan for a larger gain or a lower epsilon."
        )
    if counts is not None:
        caveats = [*_audit_caveats(counts, gain), *caveats]
    caveats.append(
        "Fix the size beforehand and audit the fresh rows alone. Pooling them with "
        "rows already audited is a second look, which makes a wrong verdict more "
        "likely than alpha."
    )
    return SamplePlan(
        group=range(d) if counts is None else counts.group,
        n=np.broadcast_to(np.int64(0), d) if counts is None else read_only(counts.n),
        disagreement=np.broadcast_to(rates, d),
        n_required=np.broadcast_to(design.required_size(rates), d),
        gain=gain,
        epsilon=epsilon,
        alpha=alpha,
        power=power,
        caveats=tuple(caveats),
    )


def _read_groups(audit: Audit | None, n_groups: int | None) -> GroupCounts | None:
    if audit is None:
        if n_groups is None:
            raise ValueError(
                "Pass an audit to plan from, or n_groups if there are no data yet."
            )
        return None
    counts = read_counts(audit, "plan_sample_size")
    if n_groups is not None:
        raise ValueError(
            f"n_groups={n_groups!r} was passed with an audit, which already lists its "
            "groups. Pass only one of the two."
        )
    return counts


def _disagreement(
    counts: GroupCounts | None, given: float | None, gain: float
) -> tuple[NDArray[np.float64], list[str]]:
    """Return one rate for all groups or one for each, and where they come from."""
    if given is not None:
        rate = check_number(given, "disagreement")
        if not abs(gain) <= rate <= 1:
            raise ValueError(
                f"disagreement must lie between abs(gain), {abs(gain):g}, and 1, but "
                f"got {given!r}. A gain cannot exceed the rate of disagreement."
            )
        return np.array([rate]), [
            "Disagreement is the share of rows that only one model gets right. If it "
            "is higher than the one given, more rows are needed."
        ]
    if counts is None:
        return np.ones(1), [
            "This is the worst case: on every row, only one model is right. Pass the "
            "real share of such rows as disagreement; the size falls in proportion."
        ]
    n, r = counts.n, counts.wins + counts.losses
    cautious = np.where(r < n, betaincinv(r + 1, n - r, _CAUTIOUS_QUANTILE), 1)
    caveats = [
        "Disagreement is the share of rows that only one model gets right. It is "
        "estimated on the high side, most of all for groups with few rows."
    ]
    if empty := int((n == 0).sum()):
        caveats.append(f"For {count(empty, 'group')} with no data, it is set to 100%.")
    return np.maximum(cautious, abs(gain)), caveats


def _audit_caveats(counts: GroupCounts, gain: float) -> list[str]:
    short = [counts.group[i] for i in np.flatnonzero(counts.gain_high < gain)]
    if not short:
        return list(counts.caveats)
    return [
        f"Do not count on this plan: the audit already shows a gain below "
        f"{100 * gain:g} points for {count(len(short), 'group')} "
        f"({text.some_groups(short)}).",
        *counts.caveats,
    ]
