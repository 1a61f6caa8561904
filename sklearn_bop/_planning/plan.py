"""How many fresh rows each group needs for a certificate."""

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from sklearn_bop._arguments import argument, check_chance, check_number
from sklearn_bop._arrays import Floats, Integers
from sklearn_bop._audit import Audit
from sklearn_bop._planning.checks import check_size, results_of, scope
from sklearn_bop._planning.pilot import Pilot, without_data
from sklearn_bop._planning.populations import Decisions, Population
from sklearn_bop._planning.result import SamplePlan, describe_gain
from sklearn_bop._results.question import Question, check_epsilon
from sklearn_bop._results.results import Results
from sklearn_bop._stats import forecast
from sklearn_bop._stats.power import PowerDesign, Progress, Rows, at_once
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import count

_MOST_ROWS = 10**10
# The test cannot resolve p-values much below this, so no size would pass.
_LEAST_ALPHA = 1e-15


def plan_sample_size(
    audit: Audit | None = None,
    *,
    gain: float,
    n_groups: int | None = None,
    disagreement: float | None = None,
    epsilon: float | None = None,
    alpha: float | None = None,
    power: float = 0.8,
    sequential: bool | None = None,
    verbose: int = 0,
) -> SamplePlan:
    """Find how many fresh rows each group needs for the verdict "certified".

    Each of the d groups gets a chance of `power ** (1 / d)` to pass the audit's own
    test. That chance is exact for one look at accuracy or an error rate on independent,
    unweighted rows, and approximate otherwise.

    Parameters
    ----------
    audit : Audit, default=None
        An earlier audit, by any metric but AUC. It supplies the metric, the groups,
        and how much their rows vary. Groups with no data are planned for; excluded
        groups are not. Without it, the plan is for accuracy or an error rate.
    gain : float
        The true gain to suppose for every group, such as 0.05 for five points. It must
        exceed `epsilon`. Choose the smallest that you would be sorry to miss.
    n_groups : int, default=None
        The number of groups, when there is no audit.
    disagreement : float, default=None
        The share of rows on which exactly one of the two models is right, from
        `abs(gain)` to 1. The rows needed grow in proportion. With an audit, the default
        is a cautious estimate for each group: the 80% quantile of Beta(r + 1, n - r)
        for r disagreements in n rows. Without one it is 1, the worst case. It applies
        only to accuracy and the error rates.
    epsilon : float, default=None
        The threshold of the planned audit: by default that of `audit`, or else 0.
    alpha : float, default=None
        The level of the planned audit: by default that of `audit`, or else 0.05.
    power : float, default=0.8
        The chance of a certificate to aim for.
    sequential : bool, default=None
        Whether the planned audit is sequential: by default as `audit` is, or else not.
        The rows of a sequential `audit` count towards a sequential plan.
    verbose : int, default=0
        If positive, print progress to standard error.

    Returns
    -------
    plan : SamplePlan
        The rows needed for each group, and how many must arrive to supply them.

    See Also
    --------
    simulate : How far the estimate can be trusted at a given size.

    Examples
    --------
    >>> from sklearn_bop import plan_sample_size
    >>> plan_sample_size(gain=0.05, n_groups=1, disagreement=0.2).n_required
    array([527])
    """
    results = None if audit is None else results_of(audit)
    d = _count_groups(results, n_groups)
    given: dict[str, Any] = {"epsilon": epsilon, "alpha": alpha}
    given["sequential"] = sequential
    question = replace(
        Question() if results is None else results.question,
        **{name: value for name, value in given.items() if value is not None},
    )
    max_gain = 1.0 if results is None else results.tally.max_gain
    design = _design(question, gain, max_gain, power, d)

    population: Population
    groups: dict[str, Any]
    if results is None:
        population, caveats = without_data(design, question.sequential, disagreement)
        groups = {"group": range(d), "n": np.broadcast_to(np.int64(0), d)}
        pooled = False
    else:
        tally = results.tally
        question.check_outcome(tally.outcome)
        question.check_applies(tally.metric, tally.sampling is not None)
        question.check_rule(tally.rule)
        kept = np.flatnonzero(results.groups.included)
        pilot = Pilot(results, kept, design, question.sequential)
        population, notes = pilot.population(disagreement)
        caveats = [*_contradiction(results, design.gain), *scope(results), *notes]
        caveats += pilot.on_sampling()
        pooled = pilot.counts_held_rows
        groups = {
            "group": results.groups.keys(results.groups.included),
            "n": np.broadcast_to(tally.sums.n[kept], d),
            "_labels": tuple(results.groups.labels[i] for i in kept),
        }

    distinct = 1 if results is None else d
    sizes = _required_sizes(population, distinct, _progress(verbose, "rows needed"))
    columns: dict[str, Any] = population.columns | {
        "n_required": sizes.astype(np.int64)
    }
    if question.sequential:
        progress = _progress(verbose, "rows to stop")
        stop = forecast.mean_stop(population.passes, sizes, d // distinct, progress)
        columns["n_expected"] = np.ceil(stop * sizes).astype(np.int64)
    groups |= {name: np.broadcast_to(values, d) for name, values in columns.items()}
    groups.setdefault("disagreement", None)
    if results is not None:
        groups |= _arrivals(results.tally, groups["n"], sizes)
    return SamplePlan(
        **groups,
        gain=design.gain,
        epsilon=design.epsilon,
        alpha=design.alpha,
        power=float(power),
        caveats=(*caveats, *_conditions(population, results, pooled)),
        sequential=question.sequential,
        _approximate=not _is_exact(population),
    )


def _arrivals(tally: Tally, held: Integers, required: Floats) -> dict[str, int]:
    """Find how many rows like the audited ones would fill the slowest group."""
    audited = int((tally.by_class or tally.sums).n.sum())
    # A group that had no row is taken to be as common as one that had a single row.
    arrivals = required * audited / np.maximum(held, 1)
    slowest = int(arrivals.argmax())
    n_arrivals = math.ceil(arrivals[slowest])
    return {"n_arrivals": n_arrivals, "_slowest": slowest, "_audited": audited}


def _count_groups(results: Results | None, n_groups: int | None) -> int:
    if results is None:
        if n_groups is None:
            raise ValueError(
                f"Pass an audit to plan from, or {argument('n_groups')} if there are "
                "no data yet."
            )
        return check_size(n_groups, "n_groups", 1)
    if n_groups is not None:
        raise ValueError(
            f"{argument('n_groups', n_groups)} was passed with an audit, which already "
            "lists its groups. Pass only one of the two."
        )
    return results.groups.n_groups


def _design(
    question: Question, gain: float, max_gain: float, power: float, d: int
) -> PowerDesign:
    """Check the settings, and share the chance of a miss among `d` groups."""
    epsilon, alpha = check_epsilon(question.epsilon, max_gain), question.alpha
    if alpha < _LEAST_ALPHA:
        raise ValueError(
            f"{argument('alpha')} must be at least {_LEAST_ALPHA:g} in a plan, but got "
            f"{alpha!r}."
        )
    check_chance(power, "power", "Pass 0.8 for 80%.")
    if abs(check_number(gain, "gain")) > max_gain:
        raise ValueError(
            f"{argument('gain')} must lie between {-max_gain:g} and {max_gain:g}, but "
            f"got {gain!r}. Pass 0.05 for five points."
        )
    if gain <= epsilon:
        raise ValueError(
            f"{argument('gain', float(gain))} does not exceed "
            f"{argument('epsilon', epsilon)}, so no number of rows can certify it. "
            "Plan for a larger gain or a lower epsilon."
        )
    return PowerDesign(float(gain), epsilon, alpha, -math.expm1(math.log(power) / d))


def _is_exact(population: Population) -> bool:
    """Whether the planned test is the melded one, whose power is a finite sum."""
    plain = not population.sequential and population.clustering is None
    return plain and isinstance(population, Decisions) and len(population.values) == 3


def _required_sizes(population: Population, d: int, progress: Progress) -> Floats:
    design = population.design
    if _is_exact(population):
        rates = population.columns["disagreement"]
        if design.rough_size(rates).max() <= _MOST_ROWS:
            return design.required_size(rates, progress).astype(np.float64)
    else:
        sizes = forecast.required_size(
            population.passes, d, design.allowed_miss, progress
        )
        if sizes.max() <= _MOST_ROWS:
            return sizes
    raise ValueError(
        f"{argument('gain', design.gain)} is so near "
        f"{argument('epsilon', design.epsilon)} that a group would need over "
        f"{_MOST_ROWS:,} rows. Plan for a larger gain or a lower epsilon."
    )


def _progress(verbose: int, task: str) -> Progress:
    return partial(_in_tenths, task) if verbose else at_once


def _in_tenths(task: str, total: int) -> Iterator[Rows]:
    start = perf_counter()
    for part in np.array_split(np.arange(total), min(total, 10)):
        yield part
        done, elapsed = (part[-1] + 1) / total, perf_counter() - start
        print(f"[Plan] {task}: {done:.0%} done in {elapsed:.1f}s", file=sys.stderr)


def _contradiction(results: Results, gain: float) -> list[str]:
    groups = results.groups
    short = groups.included & (groups.high < gain)
    if not short.any():
        return []
    amount = describe_gain(gain, in_points=results.tally.metric.judges_decisions)
    return [
        f"Do not count on this plan: the audit already shows a gain below {amount} for "
        f"{count(short.sum(), 'group')} ({groups.name_groups(short)})."
    ]


def _conditions(
    population: Population, results: Results | None, pooled: bool
) -> Iterator[str]:
    """Say how the rows must be collected and audited."""
    if results is not None and results.tally.rule.capacity is not None:
        yield (
            "The plan takes both models' cut-offs to stay where they are in this audit."
        )
    if not population.sequential:
        yield (
            "Fix the size beforehand and audit the fresh rows alone. Pooling them with "
            "rows already audited is a second look, which makes a wrong verdict more "
            "likely than alpha."
        )
        return
    yield (
        "The average supposes frequent looks, and rows that arrive in the proportions "
        "above. A group that fills more slowly holds up the verdict."
    )
    if pooled:
        yield "The rows held count: add each fresh batch to this audit."
    elif results is not None:
        yield (
            "The rows held do not count, since their audit was not sequential. Start "
            f"afresh with {argument('sequential', True)}."
        )
