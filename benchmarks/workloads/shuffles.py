"""What it costs to check a gain against shuffles of the attributes."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from sklearn_bop import PersonalizationAuditor
from workloads.measuring import at_most, side_by_side


class _Counting(HistGradientBoostingClassifier):
    """A boosted model that counts the rows that all its copies are asked about."""

    rows = 0

    def predict_proba(self, X):
        _Counting.rows += len(X)
        return super().predict_proba(X)


def _table(n_rows, n_values, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(n_values, size=n_rows), rng.normal(size=(n_rows, 5))]
    return X, X[:, 1] + 2 * X[:, 0] / (n_values - 1) + rng.normal(size=n_rows) > 1


def _rows_asked(call):
    _Counting.rows = 0
    call()
    return _Counting.rows


def _rows(count):
    return f"{count:,} rows"


def _costs(n_values):
    auditor = PersonalizationAuditor(
        _Counting(max_iter=20), group_features=0, metric="brier"
    ).fit(*_table(20_000, n_values, 0))
    X, y = _table(300_000, n_values, 1)
    some, twins = X[:100_000], 2 * len(X)

    def check(audit, _):
        assert audit.recommendation.needing

    extra = _rows_asked(lambda: auditor.audit(X, y)) - twins
    work = f"An audit that credits a gain, 300,000 rows, {n_values} values"
    yield at_most(f"{work}: shuffled", "100,000 rows", (extra, 100_000), 20, _rows)
    times = side_by_side(
        lambda: auditor.audit(X, y),
        lambda: [auditor.bop_score(X, y)] + [auditor.predict(some) for _ in range(20)],
        check=check,
        repeats=1,
    )
    yield at_most(work, "`bop_score` and 20 predictions of 100,000 rows", times, 1)
    if n_values == 2:
        asked = _rows_asked(lambda: auditor.bop_score(X, y)), twins
        yield at_most("`bop_score`: predicted", "each twin once", asked, 1, _rows)


def against_twenty_predictions(settings):
    yield from _costs(2)
    yield from _costs(10)
