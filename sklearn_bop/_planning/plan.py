"""How many fresh rows each group needs for a certificate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from sklearn_bop._arguments import argument, check_number
from sklearn_bop._audit import Audit
from sklearn_bop._audit.findings import Findings
from sklearn_bop._audit.question import check_alpha, check_epsilon
from sklearn_bop._planning.inputs import check_size, read_counts, read_only, scope
from sklearn_bop._report.labels import spell_apart
from sklearn_bop._stats.power import Design
from sklearn_bop._tally.sums import Floats, Integers
from sklearn_bop._text import WIDTH, align, bullets, count, fill

_CAUTIOUS_QUANTILE = 0.8
_MOST_ROWS = 10**10
# The test cannot resolve p-values much below this, so no size would pass.
_LEAST_ALPHA = 1e-15
_LINES = 20
_MEANING = "Disagreement is the share of rows that only one model gets right."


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
    # The audit's names for the groups. Older pickles have none.
    _labels: tuple[str, ...] = ()

    def __repr__(self) -> str:
        d = len(self.group)
        alike = isinstance(self.group, range)
        order = np.argsort(-self.n_required[: 1 if alike else d], kind="stable")
        total = int(self.n_required[0]) * d if alike else int(self.n_required.sum())
        rows = [["group", "rows held", "disagreement", "fresh rows needed"]]
        for i in order[:_LINES]:
            held, needed = f"{self.n[i]:,}", f"{self.n_required[i]:,}"
            rate = f"{100 * self.disagreement[i]:.3g}%"
            rows.append([self._label(i), held, rate, needed])
        table = align(rows, "<>>>", widest=WIDTH)
        if len(rest := self.n_required[order[_LINES:]]):
            table += (
                f"\n... and {len(rest):,} more, needing {rest[-1]:,} to {rest[0]:,} "
                "rows each (see n_required)"
            )
        epsilon = argument("epsilon", self.epsilon or 0)
        opening = (
            f"Collect {count(total, 'fresh row')} over {count(d, 'group')}. If every "
            f"group truly gains {100 * self.gain:g} points, an audit of those rows "
            f"({epsilon}, {argument('alpha', self.alpha)}) "
            f"is certified with probability {100 * self.power:.10g}% or more."
        )
        return f"{fill(opening)}\n\n{table}\n\n{bullets(self.caveats)}"

    def _label(self, i: int) -> str:
        if isinstance(self.group, range):
            d = len(self.group)
            return f"each of {d:,}" if d > 1 else "the only one"
        if self._labels:
            return self._labels[i]
        return ", ".join(spell_apart([value])[value] for value in self.group[i])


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
    if audit is None and n_groups is None:
        raise ValueError(
            f"Pass an audit to plan from, or {argument('n_groups')} if there are no "
            "data yet."
        )
    groups: dict[str, Any]
    if audit is None:
        d, caveats = check_size(n_groups, "n_groups", 1), []
        groups = {"group": range(d), "n": np.broadcast_to(np.int64(0), d)}
    else:
        findings, sums = read_counts(audit)
        if n_groups is not None:
            raise ValueError(
                f"{argument('n_groups', n_groups)} was passed with an audit, which "
                "already lists its groups. Pass only one of the two."
            )
        kept = findings.order[findings.included[findings.order]]
        d, caveats = len(kept), scope(findings)
        groups = {
            "group": findings.keys(findings.included),
            "n": read_only(sums.n[kept]),
            "_labels": tuple(findings.labels[i] for i in kept),
        }
    if epsilon is None:
        epsilon = 0.0 if audit is None else audit.epsilon
    if alpha is None:
        alpha = 0.05 if audit is None else audit.alpha
    design = _design(gain, epsilon, alpha, power, d)
    gain = design.gain

    if audit is None or disagreement is not None:
        rates, notes = _given_rate(disagreement, gain)
    else:
        rates, notes = _cautious_rates(groups["n"], (sums.wins + sums.losses)[kept])
        rates = np.maximum(rates, abs(gain))
    if design.rough_size(rates).max() > _MOST_ROWS:
        raise ValueError(
            f"{argument('gain', gain)} is so near {argument('epsilon', epsilon)} that "
            f"a group would need over {_MOST_ROWS:,} rows. Plan for a larger gain or a "
            "lower epsilon."
        )
    return SamplePlan(
        **groups,
        disagreement=np.broadcast_to(rates, d),
        n_required=np.broadcast_to(design.required_size(rates), d),
        gain=gain,
        epsilon=design.epsilon,
        alpha=design.alpha,
        power=float(power),
        caveats=(
            *([] if audit is None else _contradiction(findings, gain)),
            *caveats,
            *notes,
            "Fix the size beforehand and audit the fresh rows alone. Pooling them with "
            "rows already audited is a second look, which makes a wrong verdict more "
            "likely than alpha.",
        ),
    )


def _design(gain: float, epsilon: float, alpha: float, power: float, d: int) -> Design:
    """Check the settings, and share the chance of a miss among `d` groups."""
    epsilon, alpha = check_epsilon(epsilon, max_gain=1), check_alpha(alpha)
    if alpha < _LEAST_ALPHA:
        raise ValueError(
            f"{argument('alpha')} must be at least {_LEAST_ALPHA:g} in a plan, but got "
            f"{alpha!r}."
        )
    if not 0 < check_number(power, "power") < 1:
        raise ValueError(
            f"{argument('power')} must lie strictly between 0 and 1, but got "
            f"{power!r}. Pass 0.8 for 80%."
        )
    if abs(check_number(gain, "gain")) > 1:
        raise ValueError(
            f"{argument('gain')} must lie between -1 and 1, but got {gain!r}. Pass "
            "0.05 for five points."
        )
    if gain <= epsilon:
        raise ValueError(
            f"{argument('gain', float(gain))} does not exceed "
            f"{argument('epsilon', epsilon)}, so no number of rows can certify it. "
            "Plan for a larger gain or a lower epsilon."
        )
    return Design(float(gain), epsilon, alpha, -math.expm1(math.log(power) / d))


def _given_rate(given: float | None, gain: float) -> tuple[Floats, list[str]]:
    if given is None:
        return np.ones(1), [
            "This is the worst case: on every row, only one model is right. Pass the "
            f"real share of such rows as {argument('disagreement')}; the size falls in "
            "proportion."
        ]
    if not abs(gain) <= check_number(given, "disagreement") <= 1:
        raise ValueError(
            f"{argument('disagreement')} must lie between abs(gain), {abs(gain):g}, "
            f"and 1, but got {given!r}. A gain cannot exceed the rate of disagreement."
        )
    return np.array([float(given)]), [
        f"{_MEANING} If it is higher than the one given, more rows are needed."
    ]


def _cautious_rates(n: Integers, r: Integers) -> tuple[Floats, list[str]]:
    notes = [
        f"{_MEANING} It is estimated on the high side, most of all for groups with few "
        "rows."
    ]
    if empty := int((n == 0).sum()):
        notes.append(f"For {count(empty, 'group')} with no data, it is set to 100%.")
    return np.where(r < n, betaincinv(r + 1, n - r, _CAUTIOUS_QUANTILE), 1), notes


def _contradiction(findings: Findings, gain: float) -> list[str]:
    short = findings.included & (findings.high < gain)
    if not short.any():
        return []
    return [
        f"Do not count on this plan: the audit already shows a gain below "
        f"{100 * gain:g} points for {count(short.sum(), 'group')} "
        f"({findings.name_groups(short)})."
    ]
