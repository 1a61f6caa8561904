import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sklearn_bop import AuditWarning
from sklearn_bop._estimators.seen import SeenRows


def test_auditing_training_rows_warns_and_is_reported(auditor, train, test):
    fitted = auditor().fit(*train)
    everything = [
        pd.concat(parts, ignore_index=True) for parts in zip(test, train, strict=True)
    ]
    for rows in (train, [part[::-7] for part in train], everything):
        with pytest.warns(AuditWarning, match="training rows"):
            audit = fitted.audit(*rows)
        assert audit.approximate
        assert "no guarantee" in audit.caveats[0]
    assert not fitted.audit(*test).approximate


@pytest.mark.parametrize("n", [30, 1000, 30_000])
@pytest.mark.parametrize("levels", [2, 5, 20, 1000])
@pytest.mark.parametrize(
    "convert", [np.asarray, sparse.csr_array, lambda X: X.astype(str)]
)
def test_chance_repeats_in_discrete_data_are_not_training_rows(n, levels, convert):
    rng = np.random.default_rng(0)

    def rows():
        return convert((levels * rng.random((n, 3)) ** 2).astype(int)), rng.integers(
            0, 2, n
        )

    first = rows()
    seen = SeenRows.of(*first)
    assert seen.recur_in(*first)
    assert not any(seen.recur_in(*rows()) for _ in range(3))
    assert len(seen.singles) < 5000


def test_finds_training_rows_among_few_distinct_values(shared_file):
    data = pd.read_csv(shared_file("data/compas-scores-two-years.csv"))
    X, y = data[["race", "age", "priors_count"]], data["is_recid"].to_numpy()
    order = np.random.default_rng(0).permutation(len(y))
    trained, held_out = order[:5400], order[5400:]
    for part in (lambda rows: X.iloc[rows], lambda rows: X.to_numpy()[rows]):
        seen = SeenRows.of(part(trained), y[trained])
        for rows in (np.arange(len(y)), trained[:-1]):
            assert seen.recur_in(part(rows), y[rows])
        assert not seen.recur_in(part(held_out), y[held_out])
