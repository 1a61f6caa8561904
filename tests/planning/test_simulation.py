import dataclasses
import itertools
import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom

from sklearn_bop import AuditWarning, audit_predictions, minimax_bounds, simulate
from sklearn_bop._planning import experiment
from sklearn_bop._stats.exact import distinct_rates, minimum

GROUPS = [(20, 3, 5), (40, 10, 8), (25, 2, 1), (10, 0, 0), (30, 12, 9)]
FIGURES = ["mse", "bias", "error_rate"]


@pytest.fixture(scope="module")
def audit(audit_of):
    return audit_of(GROUPS)


def assert_identical(a, b):
    for name in FIGURES + [f"{name}_interval" for name in FIGURES]:
        assert_array_equal(getattr(a, name), getattr(b, name))


def test_exact_values_on_adult(adult_audit):
    # From the paper's protocol on Adult, computed apart from this package.
    result = simulate(adult_audit, [10, 100, 1000], epsilon=-0.15, method="exact")
    assert_allclose(result.mse, [0.094904, 0.0016398, 8.5967e-05], rtol=4e-5)
    assert_allclose(result.error_rate[:2, 0], [0.998356, 0.122327], atol=5e-7)
    assert (result.bop, result.n_groups) == (-2 / 21, 141)


@pytest.mark.parametrize("m", [1, 2, 3])
def test_exact_agrees_with_every_resample_of_the_rows(audit_of, m):
    rows = [[1, -1, -1], [1, 0, 0, -1]]
    bop = Fraction(-1, 3)
    thresholds = [Fraction(k, 6) for k in range(-5, 6)]
    samples = [map(sum, itertools.product(group, repeat=m)) for group in rows]
    estimates = [Fraction(min(sums), m) for sums in itertools.product(*samples)]

    result = simulate(
        audit_of([(3, 1, 2), (4, 1, 1)]),
        m,
        epsilon=[float(t) for t in thresholds],
        method="exact",
    )
    error = np.array([float(estimate - bop) for estimate in estimates])
    wrong = [np.mean([(e >= t) != (bop >= t) for e in estimates]) for t in thresholds]
    assert_allclose(result.mse, np.mean(error**2))
    assert_allclose(result.bias, np.mean(error))
    assert_allclose(result.error_rate[0], wrong)


@pytest.mark.parametrize("lost", [7, 15, 29, 57])
def test_an_estimate_equal_to_the_threshold_reaches_it(audit_of, lost):
    # In floating point, -0.07 * 100 is below -7 and -0.29 * 100 is above -29.
    audit = audit_of([(100, 0, lost)])
    expected = binom.sf(lost, 100, lost / 100)
    exact = simulate(audit, 100, epsilon=-lost / 100, method="exact")
    assert exact.error_rate[0, 0] == pytest.approx(expected)
    drawn = simulate(
        audit, 100, epsilon=-lost / 100, n_simulations=50_000, random_state=0
    )
    assert drawn.error_rate[0, 0] == pytest.approx(expected, abs=0.01)


def test_tiny_error_rates_are_not_rounded_to_zero(audit_of):
    result = simulate(audit_of([(10, 0, 1)]), 1000, epsilon=[-0.5, 0], method="exact")
    assert_allclose(result.error_rate[0], [binom.sf(500, 1000, 0.1), 0.9**1000])


@pytest.mark.parametrize(
    "groups", [GROUPS, [(10, 0, 0), (20, 6, 1)]], ids=["usual", "rare errors"]
)
def test_monte_carlo_intervals_cover_the_exact_values(audit_of, groups):
    audit, sizes, epsilon = audit_of(groups), np.arange(10, 210), [-0.15, -0.05]
    exact = simulate(audit, sizes, epsilon=epsilon, method="exact")
    # Each size has draws of its own, so these are 200 independent trials.
    drawn = simulate(audit, sizes, epsilon=epsilon, n_simulations=300, random_state=0)
    for name in FIGURES:
        low, high = np.moveaxis(getattr(drawn, f"{name}_interval"), -1, 0)
        truth = getattr(exact, name)
        covered = ((low <= truth) & (truth <= high)).sum(axis=0)
        assert np.all(covered >= binom.ppf(0.001, 200, 0.95)), name


def test_monte_carlo_converges_on_adult(adult_audit):
    settings = {"samples_per_group": [10, 100, 1000], "epsilon": -0.15}
    exact = simulate(adult_audit, method="exact", **settings)
    drawn = simulate(adult_audit, n_simulations=10_000, random_state=0, **settings)
    for name in FIGURES:
        width = np.ptp(getattr(drawn, f"{name}_interval"), axis=-1)
        assert np.all(abs(getattr(drawn, name) - getattr(exact, name)) < width)

    # The lower margin is that of the exact spread; the upper adds room for a long tail.
    rates = distinct_rates(*(adult_audit.by_group[c] for c in ("n", "wins", "losses")))
    for i, m in enumerate(exact.samples_per_group):
        squared = (np.arange(-m, m + 1) / m - exact.bop) ** 2
        sd = np.sqrt(minimum(m, *rates).pmf @ (squared - exact.mse[i]) ** 2 / 10_000)
        below, above = abs(drawn.mse_interval[i] - drawn.mse[i])
        assert below == pytest.approx(1.96 * sd, rel=0.15)
        assert below < above < 2 * below


def test_groups_that_cannot_vary_give_no_error(audit_of):
    result = simulate(audit_of([(5, 0, 0), (5, 5, 0)]), 10, random_state=0)
    assert not np.any([result.mse_interval, result.bias_interval])


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_jobs_and_backend_do_not_change_the_numbers(audit, backend, monkeypatch):
    monkeypatch.setattr(experiment, "_DRAWS_AT_ONCE", 100)
    settings = {"epsilon": [-0.2, 0], "n_simulations": 201, "random_state": 3}
    alone = simulate(audit, [10, 50], **settings)
    with parallel_config(backend=backend):
        assert_identical(alone, simulate(audit, [10, 50], n_jobs=2, **settings))


@pytest.mark.slow
def test_dask_does_not_change_the_numbers(audit):
    from dask import distributed

    settings = {"n_simulations": 200_000, "random_state": 3}
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster), parallel_config(backend="dask"):
        spread = simulate(audit, [10, 50], n_jobs=2, **settings)
    assert_identical(spread, simulate(audit, [10, 50], **settings))


@pytest.mark.parametrize("n_simulations", [2, 19, 1283, 3001])
def test_every_draw_is_made_once(audit_of, n_simulations, monkeypatch):
    monkeypatch.setattr(experiment, "_DRAWS_AT_ONCE", 20)
    # One row is -1 or 1, and the BoP is 0, so each squared error is 1.
    result = simulate(audit_of([(2, 1, 1)]), 1, n_simulations=n_simulations)
    assert result.mse[0] == 1


def test_draws_depend_on_the_seed_but_not_on_the_other_sizes(audit):
    mse = simulate(audit, 50, random_state=0).mse[0]
    assert mse == simulate(audit, [10, 50], random_state=0).mse[1]
    assert mse == simulate(audit, 50, random_state=np.random.RandomState(0)).mse[0]
    assert mse != simulate(audit, 50, random_state=1).mse[0]


def test_memory_does_not_grow_with_the_draws(audit, monkeypatch):
    monkeypatch.setattr(experiment, "_DRAWS_AT_ONCE", 20_000)
    peaks = []
    for n_simulations in (8_000, 800_000):
        tracemalloc.start()
        simulate(audit, 10, n_simulations=n_simulations)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("method", ["monte_carlo", "exact"])
@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_shows_progress(audit, capsys, method, verbose):
    simulate(audit, [10, 20], method=method, verbose=verbose)
    assert ("Done" in "".join(capsys.readouterr())) == bool(verbose)


def test_result(audit_of):
    audit = audit_of(GROUPS, epsilon=-0.2)
    result = simulate(audit, np.array([1e2, 1e1]), method="exact")
    assert list(result.samples_per_group) == [100, 10]
    assert list(result.epsilon) == [-0.2]
    assert result.bop == audit.bop
    assert result.bounds[1] == minimax_bounds(n_samples=50, n_groups=5)
    assert_array_equal(result.mse_interval, np.c_[result.mse, result.mse])
    assert_identical(result, pickle.loads(pickle.dumps(result)))
    assert f"{result.error_rate[1, 0]:.3g}" in str(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.bop = 0
    with pytest.raises(ValueError, match="read-only"):
        result.mse[0] = 0


def test_excluded_groups_stay_out(audit, audit_of):
    with_tiny = audit_of([*GROUPS, (2, 0, 1)], min_group_size=5)
    result = simulate(with_tiny, 10, random_state=0)
    assert_identical(result, simulate(audit, 10, random_state=0))
    assert "1 small group" in str(result)


def test_groups_with_no_data_are_named(no_negatives_in_b):
    with pytest.warns(AuditWarning, match=r"leaves out 1 group with no rows.*\(b\)"):
        result = simulate(no_negatives_in_b, 10)
    assert (result.n_groups, result.bop) == (1, 0.25)
    assert "negative rows only" in str(result)
    assert "leaves out 1 group" in str(result)


@pytest.mark.parametrize("sizes", [10**9, [900_000] * 3])
def test_exact_refuses_a_large_request(audit, sizes):
    with pytest.raises(ValueError, match=r"too long.*method='monte_carlo'"):
        simulate(audit, sizes, method="exact")


def test_monte_carlo_takes_huge_groups(audit):
    result = simulate(audit, 10**9, random_state=0)
    # The worst group alone matters: its variance is 0.4 - 0.1 ** 2.
    assert result.mse[0] == pytest.approx(0.39e-9, rel=0.15)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("samples_per_group", 0),
        ("samples_per_group", [10, 2.5]),
        ("samples_per_group", []),
        ("samples_per_group", [[10, 20]]),
        ("samples_per_group", "10"),
        ("samples_per_group", np.inf),
        ("samples_per_group", 10**20),
        ("epsilon", np.nan),
        ("epsilon", [0, 5]),
        ("method", "bootstrap"),
        ("n_simulations", 1),
        ("n_jobs", 0),
        ("random_state", "seed"),
    ],
)
def test_bad_argument(audit, name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must .* got "):
        simulate(audit, **{"samples_per_group": 10, name: value})


def test_needs_an_audit_of_wins_and_losses(squared_error_audit):
    with pytest.raises(TypeError, match="audit must be an Audit, got dict"):
        simulate({}, 10)
    with pytest.raises(ValueError, match=r"right or wrong.*'squared_error'"):
        simulate(squared_error_audit, 10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sample_weight": [1, 2, 3, 4]}, "weights or clusters"),
        ({"clusters": [0, 0, 1, 1]}, "weights or clusters"),
        ({"metric": "balanced_accuracy"}, "right or wrong.*'balanced_accuracy'"),
        ({"metric": "net_benefit", "threshold": 0.2}, "right or wrong.*'net_benefit'"),
    ],
)
def test_refuses_what_it_cannot_resample(settings, message):
    rows = [0, 1, 0, 1], [0, 0, 1, 1], [0, 1, 1, 1]
    audit = audit_predictions(*rows, group_features=["a"] * 4, **settings)
    with pytest.raises(ValueError, match=message):
        simulate(audit, 10)
