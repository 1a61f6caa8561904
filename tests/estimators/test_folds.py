"""Folds that skip or repeat rows, and the level of an audit out of fold."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    GroupShuffleSplit,
    KFold,
    LeavePOut,
    RepeatedKFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.tree import ExtraTreeClassifier

from sklearn_bop import Audit, AuditWarning, PersonalizationAuditor, audit_predictions
from sklearn_bop._estimators.out_of_fold import _passes
from sklearn_bop._results.methods import out_of_fold_widening
from sklearn_bop._results.provenance import Provenance

N = 900
SPLITTERS = [
    TimeSeriesSplit(3, gap=10),
    RepeatedKFold(n_splits=2, n_repeats=3, random_state=0),
    RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
    ShuffleSplit(5, test_size=0.4, random_state=0),
    StratifiedShuffleSplit(1, test_size=0.5, random_state=0),
]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=N), rng.normal(size=N)]
    return X, (X[:, 1] + 2 * X[:, 0] - 1 + rng.logistic(size=N) > 0).astype(int)


def fitted(X, y, cv, model=None, n_placebos=0, **params):
    model = LogisticRegression() if model is None else model
    return PersonalizationAuditor(
        model, group_features=[0], cv=cv, n_placebos=n_placebos, random_state=0
    ).fit(X, y, **params)


def table(audit):
    return audit.to_frame().sort_values("group", ignore_index=True)


def codes(audit):
    return {caveat.code for caveat in audit._results.provenance.caveats}


def by_hand(X, y, folds):
    """A line for each test of a row, with both twins' risks."""
    parts = []
    for train, test in folds:
        part = {"row": test, "group": X[test, 0], "y": y[test]}
        for name, columns in ("blind", X[:, 1:]), ("own", X):
            model = LogisticRegression().fit(columns[train], y[train])
            part[name] = model.predict_proba(columns[test])[:, 1]
        parts.append(pd.DataFrame(part))
    tests = pd.concat(parts)
    return tests.assign(
        brier=(tests.y - tests.blind) ** 2 - (tests.y - tests.own) ** 2,
        accuracy=1 * (tests.own.round() == tests.y) - (tests.blind.round() == tests.y),
    )


@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
def test_each_tested_row_counts_once_with_its_mean_gain(rows, cv):
    auditor, tests = fitted(*rows, cv), by_hand(*rows, cv.split(*rows))
    groups = tests.groupby("row").mean().groupby("group")
    brier, accuracy = auditor.audit(metric="brier"), auditor.audit()
    assert_array_equal(table(brier).n, groups.size())
    assert_array_equal(table(accuracy).n, groups.size())
    assert_allclose(table(brier).gain, groups.brier.mean())
    assert_allclose(table(brier).personalized_mean, groups.own.mean())
    # The wins and the losses of each class are rounded to whole rows.
    assert_allclose(table(accuracy).gain * groups.size(), groups.accuracy.sum(), atol=2)
    assert ("untested_rows" in codes(brier)) == (tests.row.nunique() < N)
    assert ("repeated_folds" in codes(brier)) == tests.row.duplicated().any()
    for audit in brier, accuracy:
        assert Audit.from_json(audit.to_json()) == audit


def test_weights_and_clusters_follow_their_rows(rows):
    (X, y), cv = rows, GroupShuffleSplit(4, test_size=0.5, random_state=0)
    weights, people = np.random.default_rng(0).lognormal(size=N), np.arange(N) // 3
    auditor = fitted(X, y, cv, audit_weight=weights, clusters=people)
    each = by_hand(X, y, cv.split(X, y, people)).groupby("row").mean()
    for metric in "brier", "accuracy":
        audit = auditor.audit(metric=metric)
        for group, part in each.groupby("group"):
            found = table(audit).iloc[int(group)]
            gain = np.average(part[metric], weights=weights[part.index])
            assert found.gain == pytest.approx(gain)
            assert found.n_clusters == len(set(people[part.index]))
        assert Audit.from_json(audit.to_json()) == audit


def test_auc_is_the_mean_over_the_repeats(rows):
    folds = list(RepeatedKFold(n_splits=2, n_repeats=2, random_state=0).split(*rows))
    aucs = [
        [roc_auc_score(part.y, part.own) for _, part in tests.groupby("group")]
        for tests in (by_hand(*rows, folds[:2]), by_hand(*rows, folds[2:]))
    ]
    found = table(fitted(*rows, folds).audit(metric="roc_auc"))
    assert_allclose(found.personalized, np.mean(aucs, axis=0))


def test_repeats_add_no_evidence(rows):
    folds = list(KFold(2).split(*rows))
    once, thrice = (fitted(*rows, folds * k, n_placebos=2) for k in (1, 3))
    for metric in "accuracy", "brier", "roc_auc":
        one, other = once.audit(metric=metric), thrice.audit(metric=metric)
        pd.testing.assert_frame_equal(table(one), table(other))
        assert one.placebo.pvalue == other.placebo.pvalue


def test_a_group_that_is_never_tested_rules_out_a_certificate(rows):
    X, y = rows[0].copy(), rows[1]
    X[:10, 0] = 2
    audit = fitted(X, y, TimeSeriesSplit(2), n_placebos=1).audit(epsilon=-0.5)
    assert list(table(audit).status) == ["certified", "certified", "no data"]
    assert audit.verdict == "inconclusive"


def test_people_on_both_sides_of_a_split_in_time_void_the_audit(rows):
    with pytest.warns(AuditWarning):
        auditor = fitted(*rows, TimeSeriesSplit(2), clusters=np.arange(N) % 100)
    assert "split_clusters" in codes(auditor.audit())


def test_a_strong_effect_has_twice_the_variance_of_independent_rows(rows):
    X, y = rows
    y = 3 * X[:, 0] + np.random.default_rng(1).normal(size=N)
    gains = np.empty(N)
    for train, test in KFold(3).split(X):
        blind, own = (
            LinearRegression().fit(Z[train], y[train]).predict(Z[test])
            for Z in (X[:, 1:], X)
        )
        gains[test] = (y[test] - blind) ** 2 - (y[test] - own) ** 2
    found = table(fitted(X, y, 3, LinearRegression()).audit())
    errors = pd.Series(gains).groupby(X[:, 0]).sem()
    expected = stats.norm.ppf(0.95) * np.sqrt(2) * errors
    assert_allclose(found.gain - found.gain_low, expected, rtol=0.01)


def test_the_level_holds_for_a_weak_effect():
    # Each twin predicts a mean of the other nine folds, which needs no training. Over
    # 900 such rows the true gain is the squared effect less 1/900.
    rng, group, refuted = np.random.default_rng(0), np.arange(1000) % 2, []
    for _ in range(400):
        y = rng.normal(size=(10, 50, 2)) + np.array([-0.05, 0.05])
        means = (y.sum(axis=(0, 1)) - y.sum(axis=1, keepdims=True)) / 450
        blind, own = (
            np.broadcast_to(m, y.shape).ravel()
            for m in (means.mean(axis=2, keepdims=True), means)
        )
        plain = audit_predictions(
            y.ravel(),
            blind,
            own,
            group_features=group,
            metric="squared_error",
            epsilon=0.05**2 - 1 / 900,
        )._results
        widening = out_of_fold_widening(plain.tally)
        widened = plain.with_provenance(Provenance(widening=widening))
        refuted.append([one.groups.verdict == "refuted" for one in (plain, widened)])
    before, after = np.mean(refuted, axis=0)
    assert before > 0.1
    assert after < 0.065


@pytest.mark.parametrize("most", [20, 21, 70])
def test_many_answers_for_a_row_take_few_passes_and_share_it_evenly(most):
    times = np.arange(1, most + 1)
    rows = np.repeat(np.arange(most), times)
    shares, passes = np.zeros(len(rows)), list(_passes(rows))
    for share, picked in passes:
        assert_array_equal(rows[picked], np.arange(most))
        shares[picked] += share
    assert len(passes) <= max(128, 4 * most)
    assert_allclose(np.bincount(rows, shares), 1)
    assert_allclose(shares, 1 / times[rows], rtol=1e-9 if most <= 20 else 0.25)


@pytest.mark.filterwarnings("ignore::sklearn_bop.AuditWarning")
def test_tiny_groups_whose_answers_swing_can_be_stored():
    rng = np.random.default_rng(0)
    X, y = np.c_[np.arange(120) // 3, rng.normal(size=120)], rng.integers(3, size=120)
    cv = ShuffleSplit(8, test_size=0.5, random_state=0)
    auditor = fitted(X, y, cv, ExtraTreeClassifier())
    for metric in "accuracy", "log_loss":
        audit = auditor.audit(metric=metric)
        assert Audit.from_json(audit.to_json()) == audit


def test_few_training_rows_widen_the_bounds_further(rows):
    audit = fitted(*rows, ShuffleSplit(1, test_size=0.8, random_state=0)).audit()
    assert audit._results.provenance.widening == pytest.approx(np.sqrt(1 + 4))


def test_the_level_holds_for_one_split_that_tests_most_rows():
    # The attribute is useless, so means that are learnt from 100 rows lose 1/100.
    rng, group, certified = np.random.default_rng(0), np.arange(900) % 2, []
    for _ in range(200):
        means = rng.normal(size=2) / np.sqrt(50)
        results = audit_predictions(
            rng.normal(size=900),
            np.full(900, means.mean()),
            means[group],
            group_features=group,
            metric="squared_error",
            epsilon=-1 / 100,
        )._results
        widening = out_of_fold_widening(results.tally, leverage=9)
        widened = results.with_provenance(Provenance(widening=widening))
        certified.append(widened.groups.having("certified").mean())
    assert np.mean(certified) <= 0.05


@pytest.mark.parametrize(
    "settings",
    [
        {"cv": LeavePOut(3)},
        {"cv": itertools.repeat(([0, 1], [2, 3]), 10_001)},
        {"n_placebos": 1001},
        {"group_bins": {0: range(1001)}},
    ],
    ids=["folds", "listed folds", "placebos", "bins"],
)
def test_too_much_work_is_refused_before_any_training(settings, monkeypatch):
    monkeypatch.setattr(LogisticRegression, "fit", None)
    auditor = PersonalizationAuditor(LogisticRegression(), group_features=0, **settings)
    with pytest.raises(ValueError, match="limit"):
        auditor.fit(np.eye(50), np.arange(50) % 2)
