"""The paper's semi-synthetic experiment, on the counts of an audit."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np
from joblib import Parallel
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from sklearn_bop._arguments import check_option
from sklearn_bop._audit import Audit, MinimaxBounds, minimax_bounds
from sklearn_bop._planning.checks import check_size, read_only, results_of, scope
from sklearn_bop._planning.experiment import Experiment, exact_errors, sampled_errors
from sklearn_bop._results.question import check_epsilon
from sklearn_bop._tally.sums import Counts
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import align, bullets, count, fill
from sklearn_bop._warnings import warn


@dataclass(frozen=True, eq=False, repr=False)
class SimulationResult:
    """How the estimated BoP errs at each size, as returned by :func:`simulate`.

    Print it for a table, or draw it with :class:`sklearn_bop.plot.SimulationDisplay`.
    Arrays are indexed by position in `samples_per_group`, then in `epsilon`.

    Attributes
    ----------
    samples_per_group : ndarray of shape (n_sizes,)
        The rows drawn for each group.
    epsilon : ndarray of shape (n_thresholds,)
        The thresholds.
    mse, bias : ndarray of shape (n_sizes,)
        The mean squared error of the estimate, and its mean error.
    error_rate : ndarray of shape (n_sizes, n_thresholds)
        How often the paper's rule, `estimate >= epsilon`, differs from
        `bop >= epsilon`. This is not the error of an audit's verdict.
    mse_interval, bias_interval, error_rate_interval : ndarray
        95% intervals for the Monte Carlo error, with a last axis for the two ends.
        With `method="exact"`, both ends are the value itself.
    bounds : tuple of MinimaxBounds
        The minimax bounds at each size, with the default `separation`.
    bop : float
        The audit's own BoP, which the experiment treats as the truth.
    n_groups : int
        The number of groups resampled.
    method : str
        `"monte_carlo"` or `"exact"`.
    n_simulations : int or None
        The draws at each size; None if the result is exact.
    caveats : tuple of str
        Sentences on what the experiment assumes and leaves out.

    Examples
    --------
    >>> from sklearn_bop import audit_predictions, simulate
    >>> audit = audit_predictions(
    ...     [1, 1, 1, 1], [0, 1, 0, 0], [1, 1, 1, 0], group_features=list("aabb")
    ... )
    >>> result = simulate(audit, [10, 100], epsilon=[0.1, 0.4, 0.6], random_state=0)
    >>> result.error_rate.shape, result.error_rate_interval.shape
    ((2, 3), (2, 3, 2))
    """

    samples_per_group: NDArray[np.int64]
    epsilon: NDArray[np.float64]
    mse: NDArray[np.float64]
    bias: NDArray[np.float64]
    error_rate: NDArray[np.float64]
    mse_interval: NDArray[np.float64]
    bias_interval: NDArray[np.float64]
    error_rate_interval: NDArray[np.float64]
    bounds: tuple[MinimaxBounds, ...]
    bop: float
    n_groups: int
    method: str
    n_simulations: int | None
    caveats: tuple[str, ...]

    def __repr__(self) -> str:
        how = "exactly"
        if self.n_simulations is not None:
            how = f"from {self.n_simulations:,} draws at each size"
        opening = (
            f"Errors of the estimated BoP over {count(self.n_groups, 'group')}, if the "
            f"true BoP is {self.bop:.4g}, computed {how}."
        )
        shown = self.epsilon[:4]
        header = ["rows per group", "bias", "MSE", *(f"error at {e:g}" for e in shown)]
        figures = np.c_[self.bias, self.mse, self.error_rate[:, :4]]
        rows = [
            [f"{m:,}", *(f"{figure:.3g}" for figure in row)]
            for m, row in zip(self.samples_per_group, figures, strict=True)
        ]
        notes = [
            "An error is the estimate falling on the wrong side of that epsilon. It is "
            "not a wrong verdict, whose chance is at most alpha at any size.",
            *self.caveats,
        ]
        if hidden := len(self.epsilon) - len(shown):
            notes.append(f"error_rate holds {count(hidden, 'more threshold')}.")
        table = align([header, *rows], ">" * len(header))
        return f"{fill(opening)}\n\n{table}\n\n{bullets(notes)}"


def simulate(
    audit: Audit,
    samples_per_group: ArrayLike,
    *,
    epsilon: ArrayLike | None = None,
    method: Literal["monte_carlo", "exact"] = "monte_carlo",
    n_simulations: int = 1000,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    verbose: int = 0,
) -> SimulationResult:
    """Measure how far the estimated BoP strays, with so many rows in each group.

    This is the paper's semi-synthetic experiment. It treats the audit's rows as the
    population, draws the same number of rows for each group with replacement, and
    compares the smallest gain among them with the audit's own.

    Parameters
    ----------
    audit : Audit
        An audit of accuracy, the false positive rate or the false negative rate,
        without weights or clusters. Its excluded groups are left out. So are groups
        with no data, with a warning.
    samples_per_group : int or array-like of int
        The sizes to try.
    epsilon : float or array-like of float, default=None
        The thresholds of the rule `estimate >= epsilon`; by default the audit's.
    method : {"monte_carlo", "exact"}, default="monte_carlo"
        `"monte_carlo"` averages over random draws, at a cost that hardly depends on
        the sizes. `"exact"` has no sampling error, but its cost grows with the sizes,
        and it refuses at once what would take more than about half a minute.
    n_simulations : int, default=1000
        The Monte Carlo draws at each size. Memory does not grow with it.
    n_jobs : int, default=None
        The number of parallel Monte Carlo jobs, as in joblib. Neither it nor the
        backend changes the result.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same draws in every call.
    verbose : int, default=0
        1 prints progress now and then; 2 prints it after every task.

    Returns
    -------
    result : SimulationResult
        The bias, mean squared error and error rates at each size.

    See Also
    --------
    plan_sample_size : The rows needed for a certificate.

    Examples
    --------
    Both groups gain 0.5, yet the smaller of two noisy gains is too low on average:

    >>> from sklearn_bop import audit_predictions, simulate
    >>> audit = audit_predictions(
    ...     [1, 1, 1, 1], [0, 1, 0, 0], [1, 1, 1, 0], group_features=list("aabb")
    ... )
    >>> simulate(audit, [10, 100, 1000], method="exact").bias.round(3)
    array([-0.088, -0.028, -0.009])
    """
    results = results_of(audit)
    sums = _wins_and_losses(results.tally)
    sizes = [
        check_size(m, "samples_per_group", 1)
        for m in _as_list(samples_per_group, "samples_per_group")
    ]
    thresholds = _as_list(audit.epsilon if epsilon is None else epsilon, "epsilon")
    check_option(method, "method", ("monte_carlo", "exact"))
    n_simulations = check_size(n_simulations, "n_simulations", 2)
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a nonzero integer, got {n_jobs!r}.")

    has_rows = results.groups.included & (sums.n > 0)
    seen = np.flatnonzero(has_rows)
    cuts = np.array([check_epsilon(e, max_gain=1) for e in thresholds])
    experiment = Experiment(sums.n[seen], sums.wins[seen], sums.losses[seen], cuts)
    if not has_rows.any():
        raise ValueError(
            "No group of the audit has rows to resample. Audit rows that count "
            f"towards its metric, {audit.metric!r}."
        )
    caveats = [
        "The audit's gains are taken as true. Those of small groups are noisy, and "
        "the experiment inherits that.",
        *scope(results),
    ]
    if (empty := results.groups.included & ~has_rows).any():
        caveats.append(
            f"The simulation leaves out {count(empty.sum(), 'group')} with no rows "
            f"to resample ({results.groups.name_groups(empty)})."
        )
        warn(caveats[-1])

    # Below level 10, joblib can stay silent for dozens of tasks.
    verbose = verbose + 9 if verbose else 0
    if method == "exact":
        errors = exact_errors(experiment, sizes, verbose)
    else:
        parallel = Parallel(n_jobs=n_jobs, verbose=verbose)
        entropy = _entropy(random_state)
        errors = sampled_errors(experiment, sizes, n_simulations, entropy, parallel)
    d = len(experiment.n)
    return SimulationResult(
        samples_per_group=read_only(np.array(sizes, dtype=np.int64)),
        epsilon=read_only(experiment.epsilon),
        **{name: read_only(array) for name, array in errors._asdict().items()},
        bounds=tuple(minimax_bounds(n_samples=m * d, n_groups=d) for m in sizes),
        bop=experiment.bop,
        n_groups=d,
        method=method,
        n_simulations=None if method == "exact" else n_simulations,
        caveats=tuple(caveats),
    )


def _wins_and_losses(tally: Tally) -> Counts:
    if not (tally.metric.right_or_wrong and isinstance(tally.sums, Counts)):
        raise ValueError(
            "simulate needs a metric on which each row is right or wrong, and counts "
            f"the same, but the audit's is {tally.metric.name!r}. Audit with "
            "metric='accuracy', 'false_positive_rate' or 'false_negative_rate'."
        )
    if not tally.plain:
        raise ValueError(
            "simulate draws independent, unweighted rows, so it would understate the "
            "errors of an audit with weights or clusters. plan_sample_size allows for "
            "them."
        )
    return tally.sums


def _as_list(values: Any, name: str) -> list[Any]:
    array = np.atleast_1d(np.asarray(values, dtype=object))
    if array.ndim > 1 or not array.size:
        raise ValueError(
            f"{name} must be a number or a flat, non-empty list, got {values!r}."
        )
    return list(array)


def _entropy(random_state: object) -> list[int]:
    try:
        rng = check_random_state(random_state)
    except ValueError as error:
        raise ValueError(
            "random_state must be None, an integer from 0 to 2**32 - 1 or a "
            f"numpy.random.RandomState, got {random_state!r}."
        ) from error
    return [int(word) for word in rng.randint(2**32, size=4, dtype=np.uint32)]
