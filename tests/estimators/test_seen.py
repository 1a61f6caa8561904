import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from xgboost import XGBClassifier

from sklearn_bop import AuditWarning, SelectivePersonalizer, audit_estimator
from sklearn_bop._estimators.seen import SeenRows
from sklearn_bop.datasets import make_personalization


def reloaded(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.mark.parametrize("keep", [copy.deepcopy, reloaded])
def test_auditing_training_rows_warns_and_is_reported(auditor, train, test, keep):
    fitted = keep(auditor().fit(*train))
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
    assert n < 100 or reloaded(seen).recur_in(*first)
    for memory in seen, reloaded(seen):
        assert not any(memory.recur_in(*rows()) for _ in range(3))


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


@pytest.mark.parametrize(
    "name",
    [
        lambda ids: ids + 2**60,
        lambda ids: np.char.add("P", ids.astype(str)),
        lambda ids: pd.DataFrame({"bed": 2 * ids + np.arange(1500) % 2, "ward": ids}),
    ],
)
def test_clusters_of_fit_are_not_held_out(auditor, train, test, name):
    ids = np.arange(1500) // 3
    fitted = auditor().fit(*train, clusters=name(ids))
    assert not fitted.audit(*test, clusters=name(ids + 500)).recommendation.blockers
    with pytest.warns(AuditWarning):
        audit = fitted.audit(*test, clusters=name(ids + 499))
    assert audit._results.provenance.blockers == ("clusters_seen",)
    assert not audit.overrule("clusters_seen").recommendation.blockers


def test_a_saved_model_notices_many_clusters_but_confirms_no_single_one(auditor, train):
    ids, fresh = np.arange(1500) // 3, make_personalization(1500, random_state=2)
    saved = reloaded(auditor().fit(*train, clusters=ids))
    with pytest.warns(AuditWarning):
        assert saved.audit(*fresh, clusters=ids + 100).recommendation.blockers
    assert not saved.audit(*fresh, clusters=ids + 499).recommendation.blockers


def test_one_shared_column_counts_unless_the_rows_are_a_survey(auditor, train, test):
    rows = np.arange(1500)
    ids = np.c_[rows // 30, rows % 2]
    fitted = auditor().fit(*train, clusters=ids)
    new_first = ids + np.array([50, 0])
    with pytest.warns(AuditWarning):
        crossed = fitted.audit(*test, clusters=new_first)
    assert crossed._results.provenance.blockers == ("clusters_seen",)
    for found in (
        fitted.audit(*test, clusters=new_first, sample_weight=1 + rows % 3),
        fitted.audit(*test, clusters=ids + np.array([50, 2])),
    ):
        assert not found.recommendation.blockers


def test_ids_are_recognized_in_another_type(auditor, train, test):
    ids = np.arange(1500) // 3
    fitted = auditor().fit(*train, clusters=ids)
    for other in ids.astype(float), ids.astype(str):
        with pytest.warns(AuditWarning):
            assert fitted.audit(*test, clusters=other).recommendation.blockers


def test_clusters_that_chose_the_groups_are_not_held_out(auditor, train, test):
    ids, frozen = np.arange(1500) // 3, FrozenEstimator(auditor().fit(*train))
    model = SelectivePersonalizer(frozen).fit(*test, clusters=ids)
    fresh = make_personalization(1500, random_state=2)
    with pytest.warns(AuditWarning):
        audit = audit_estimator(model, *fresh, clusters=ids)
    assert audit._results.provenance.blockers == ("clusters_seen",)


@pytest.mark.filterwarnings("ignore::sklearn_bop.AuditWarning")
@pytest.mark.parametrize(
    ("patience", "sets", "void"),
    [
        (2, "part", True),
        (2, "fresh", False),
        (2, "all fresh", False),
        (None, "all", False),
    ],
)
def test_out_of_fold_rows_that_stopped_the_training(auditor, patience, sets, void):
    (X, y), fresh = (
        make_personalization(600, as_frame=False, random_state=seed) for seed in (0, 1)
    )
    rows = {"all": (X, y), "part": (X[:100], y[:100]), "fresh": fresh}
    booster = XGBClassifier(n_estimators=5, early_stopping_rounds=patience, n_jobs=1)
    fitted = auditor(booster, [0, 1], cv=2).fit(
        X, y, eval_set=[rows[name] for name in sets.split()], verbose=False
    )
    assert fitted.audit()._results.provenance.blockers == ("validation_rows",) * void
