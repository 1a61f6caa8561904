"""Work that joblib sends to a Dask cluster gives the results of one process."""

from contextlib import contextmanager

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.ensemble import RandomForestClassifier

from sklearn_bop import PersonalizationAuditor, audit_predictions, simulate
from sklearn_bop.datasets import make_personalization

pytestmark = pytest.mark.slow


@contextmanager
def on(cluster):
    """Use the cluster, and check that it did the work."""
    from dask.distributed import get_task_stream

    with (
        get_task_stream(cluster) as stream,
        parallel_config(backend="dask", client=cluster),
    ):
        yield
    assert stream.data


@pytest.mark.parametrize("group_encoding", ["auto", "decoupled"])
@pytest.mark.parametrize("cv", [None, 4])
def test_fitting_and_out_of_fold_prediction(cluster, cv, group_encoding):
    X, y = make_personalization(4000, random_state=0)
    X_new, y_new = make_personalization(4000, random_state=1)

    def fit(n_jobs):
        # The forest has no seed of its own: the auditor's must reach the workers.
        # Left to itself on Dask, it would add up its trees in threads, in any order.
        return PersonalizationAuditor(
            RandomForestClassifier(n_estimators=5, max_depth=4, n_jobs=1),
            group_features=["sex", "age_group"],
            group_encoding=group_encoding,
            metric="brier",
            cv=cv,
            n_jobs=n_jobs,
            random_state=0,
        ).fit(X, y)

    alone = fit(1)
    with on(cluster):
        shared = fit(2)
    for twin in ("blind_estimator_", "personalized_estimator_"):
        found, expected = (
            getattr(a, twin).predict_proba(X_new) for a in (shared, alone)
        )
        np.testing.assert_array_equal(found, expected)
    rows = () if cv else (X_new, y_new)
    assert shared.audit(*rows).to_json() == alone.audit(*rows).to_json()


def test_simulate(cluster):
    rng = np.random.default_rng(0)
    y, b, p = rng.integers(2, size=(3, 2000))
    audit = audit_predictions(y, b, p, group_features=rng.integers(10, size=2000))
    options = {"epsilon": [-0.2, 0], "n_simulations": 50_000, "random_state": 0}
    alone = simulate(audit, [10, 30, 100, 1000], n_jobs=1, **options)
    with on(cluster):
        shared = simulate(audit, [10, 30, 100, 1000], n_jobs=2, **options)
    for name in ("mse", "bias", "error_rate", "mse_interval", "error_rate_interval"):
        np.testing.assert_array_equal(getattr(shared, name), getattr(alone, name))
