import numpy as np
import pytest

from sklearn_bop import audit_predictions


@pytest.fixture(scope="session")
def from_counts():
    """Audit rows made to order from {group: (n, wins, losses)}."""

    def build(counts, **settings):
        sizes = [(w, k, n - w - k) for n, w, k in counts.values()]
        kind = np.repeat(np.tile([0, 1, 2], len(counts)), np.ravel(sizes))
        keys = [key if isinstance(key, tuple) else (key,) for key in counts]
        rows = np.repeat(np.array(keys, dtype=object), np.sum(sizes, axis=1), axis=0)
        return audit_predictions(
            np.ones(len(kind), dtype=int),
            (kind != 0).astype(int),
            (kind != 1).astype(int),
            group_features=dict(zip("abcdefghijkl", rows.T, strict=False)),
            **settings,
        )

    return build
