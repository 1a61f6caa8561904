import csv

import numpy as np
import pytest

from sklearn_bop import audit_predictions


@pytest.fixture(scope="session")
def audit_of():
    """Audit rows built from each group's (rows, wins, losses)."""

    def build(groups, names=None, **settings):
        n, wins, losses = np.array(groups).T
        kinds = np.column_stack([wins, losses, n - wins - losses])
        kind = np.repeat(np.tile([0, 1, 2], len(n)), kinds.ravel())
        names = np.arange(len(n)) if names is None else np.array(names, dtype=object)
        return audit_predictions(
            np.ones(len(kind), dtype=int),
            (kind != 0).astype(int),
            (kind != 1).astype(int),
            group_features={"group": np.repeat(names, n)},
            **settings,
        )

    return build


@pytest.fixture(scope="session")
def adult_audit(audit_of, shared_file):
    with shared_file("reference/adult-counts.csv").open() as file:
        rows = list(csv.DictReader(file))
    return audit_of([[int(row[c]) for c in ("n", "wins", "losses")] for row in rows])


@pytest.fixture
def no_negatives_in_b():
    """An audit of the false positive rate in which group "b" has no data."""
    return audit_predictions(
        [0, 0, 0, 0, 1, 1],
        [1, 1, 0, 0, 1, 1],
        [0, 0, 1, 0, 1, 0],
        group_features={"group": list("aaaabb")},
        metric="false_positive_rate",
    )


@pytest.fixture
def squared_error_audit():
    y = np.random.default_rng(0).normal(size=(3, 400))
    groups = {"group": np.arange(400) % 2}
    return audit_predictions(*y, group_features=groups, metric="squared_error")
