import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectPercentile
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_bop import (
    Audit,
    AuditWarning,
    PersonalizationAuditor,
    SelectivePersonalizer,
    audit_estimator,
    bop_scorer,
)
from sklearn_bop.datasets import make_personalization


class Recorder(ClassifierMixin, BaseEstimator):
    """Keeps what it was trained on, and reads both attributes."""

    def fit(self, X, y, eval_set=None):
        self.X_, self.eval_set_, self.classes_ = X, eval_set, np.unique(y)
        self.n_predicted_ = 0
        return self

    def predict(self, X):
        self.n_predicted_ += 1
        return (np.asarray(X)[:, :2].sum(axis=1) > 0).astype(int)


def coin_flips(n, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(2, size=(n, 2)), rng.normal(size=(n, 6))]
    return X, (X[:, 2:].sum(axis=1) + rng.normal(size=n) > 0).astype(int)


def gains(audit):
    return audit._results.tally.placebo_gains


def models(fitted):
    return [placebo[-1] for placebo in fitted._placebos]


def recording(**settings):
    return PersonalizationAuditor(
        Recorder(), group_features=[0, 1], n_placebos=3, random_state=0, **settings
    )


@pytest.mark.filterwarnings("ignore:The personalized model is ignoring")
def test_a_coin_flip_is_certified_but_gets_no_credit():
    # With more columns, the selector keeps one more real feature.
    model = make_pipeline(SelectPercentile(percentile=50), GaussianNB())
    fitted = PersonalizationAuditor(
        model, group_features=[0, 1], n_placebos=19, random_state=0
    ).fit(*coin_flips(500, 0))
    rows = coin_flips(8000, 1)
    audit = fitted.audit(*rows)
    assert (audit.verdict, audit.placebo.pvalue) == ("certified", 1)
    selective = SelectivePersonalizer(FrozenEstimator(fitted)).fit(*rows)
    assert selective.personalized_groups_ == []
    assert set(selective.disclosure_table()["answer"]) == {
        "We cannot tell: it could be luck in training"
    }


def test_a_failed_check_outlasts_adding_and_regrouping():
    # With more columns, each split of the forest has more to choose from.
    forest = RandomForestClassifier(25, max_depth=3)
    fitted = PersonalizationAuditor(
        forest, group_features=[0], metric="log_loss", n_placebos=19, random_state=0
    )
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=4500), rng.normal(size=(4500, 3))]
    y = X[:, 1] + rng.normal(size=4500) / 2 > 0
    fitted.fit(X[::3], y[::3])
    one, other = (fitted.audit(X[i::3], y[i::3]) for i in (1, 2))
    assert "Shuffled attributes can do as well" in str(one)
    for audit in (one + other, one.by("x0")):
        report = str(Audit.from_json(audit.to_json()))
        assert audit.verdict == "certified"
        assert "WARNING: A placebo check was not passed" in report
        assert "The data support" not in report


@pytest.mark.filterwarnings("ignore:The personalized model is ignoring")
def test_nobody_is_told_yes_by_a_model_that_ignores_them():
    model = make_pipeline(SelectPercentile(percentile=50), GaussianNB())
    fitted = PersonalizationAuditor(model, group_features=[0, 1])
    frozen = FrozenEstimator(fitted.fit(*coin_flips(500, 0)))
    table = SelectivePersonalizer(frozen).fit(*coin_flips(8000, 1)).disclosure_table()
    assert set(table["status"]) == {"certified"}
    assert set(table["answer"]) == {"We cannot tell: see below"}


def test_real_gains_and_harm_are_beyond_the_placebos(auditor):
    train, decide, fresh = (
        make_personalization(5000, random_state=s) for s in range(3)
    )
    fitted = auditor(n_placebos=9, random_state=0).fit(*train)
    model = SelectivePersonalizer(FrozenEstimator(fitted), alpha=0.1).fit(*decide)
    assert model.audit_.placebo.refutation_pvalue == 0.1
    table = pd.DataFrame(model.disclosure_table()).set_index("group")
    assert table.answer[("male", "65+")] == "No, it would harm you"
    assert list(table.answer == "Yes") == list(table.served == "personalized")
    assert len(model.personalized_groups_) == 4
    after = audit_estimator(model, *fresh, alpha=0.1)
    assert (after.verdict, after.placebo.pvalue) == ("certified", 0.1)
    assert Audit.from_json(after.to_json()).placebo == after.placebo


def test_gains_are_the_placebos_own_with_the_audits_weights(auditor, train, test):
    fitted, (X, y) = auditor(n_placebos=2, metric="brier").fit(*train), test
    weights = np.random.default_rng(0).random(len(y))
    audit = fitted.audit(X, y, sample_weight=weights, clusters=np.arange(len(y)) // 2)
    for key, found in zip(audit._results.tally.groups, gains(audit), strict=True):
        rows = (X.sex == key[0]) & (X.age_group == key[1])
        blind, *placebos = (
            brier_score_loss(
                y[rows], m.predict_proba(X[rows])[:, 1], sample_weight=weights[rows]
            )
            for m in (fitted.blind_estimator_, *fitted._placebos)
        )
        assert_allclose(found, blind - np.array(placebos), atol=1e-12)


@pytest.mark.parametrize(("blind_to", "moved"), [(None, [0, 1]), ([1], [1])])
def test_only_the_hidden_attributes_move_and_together(blind_to, moved):
    X, y = coin_flips(200, 0)
    fitted, kept = recording(blind_to=blind_to), X.copy()
    tables = [model.X_ for model in models(fitted.fit(X, y))]
    assert len({table.tobytes() for table in [X, *tables]}) == 4
    for table in tables:
        assert_array_equal(np.delete(table, moved, 1), np.delete(X, moved, 1))
        assert sorted(table[:, moved].tolist()) == sorted(X[:, moved].tolist())
    assert_array_equal(X, kept)


@pytest.mark.parametrize("constant", [True, False])
def test_clusters_are_shuffled_whole(constant):
    X, y = coin_flips(300, 0)
    clusters = np.repeat(np.arange(120), np.resize([1, 2, 3, 4], 120))
    X[:, :2] = X[clusters, :2]
    if not constant:
        X[1:3, 0] = 0, 1

    def contents(table):
        return sorted(sorted(table[clusters == c, :2].tolist()) for c in range(120))

    for model in models(recording().fit(X, y, clusters=clusters)):
        assert (model.X_ != X).any(axis=1).mean() > 0.5
        if constant:
            assert len(np.unique(np.c_[clusters, model.X_[:, :2]], axis=0)) == 120
        else:
            assert contents(model.X_) == contents(X)


def test_training_rows_in_a_validation_set_are_shuffled_alike():
    train, other = coin_flips(200, 0), coin_flips(100, 1)
    for model in models(recording().fit(*train, eval_set=[train, other])):
        assert_array_equal(model.eval_set_[0][0], model.X_)
        assert_array_equal(model.eval_set_[1][0], other[0])
    piped = recording().set_params(
        estimator=make_pipeline(StandardScaler(), Recorder())
    )
    scaled = StandardScaler().fit_transform(train[0])
    with pytest.raises(ValueError, match="Validate only on other rows"):
        piped.fit(*train, recorder__eval_set=[(scaled, train[1])])


def test_scores_do_not_predict_with_placebos():
    fitted, rows = recording().fit(*coin_flips(200, 0)), coin_flips(200, 1)
    bop_scorer(fitted, *rows), fitted.bop_score(*rows), fitted.threshold_test(*rows)
    assert [model.n_predicted_ for model in models(fitted)] == [0, 0, 0]
    fitted.audit(*rows)
    assert [model.n_predicted_ for model in models(fitted)] == [1, 1, 1]


@pytest.mark.parametrize("encoding", ["auto", "intersectional", "decoupled"])
def test_every_encoding_and_metric_out_of_fold(auditor, train, encoding):
    settings = {"group_encoding": encoding, "cv": 2, "n_placebos": 2, "random_state": 0}
    fitted = auditor(GaussianNB(), "sex", **settings)
    X, y = train[0].drop(columns="age_group"), train[1]
    fitted.fit(X, y)
    for metric in ("accuracy", "balanced_accuracy", "log_loss", "roc_auc"):
        assert np.isfinite(gains(fitted.audit(metric=metric))).all()
    direct = clone(fitted).set_params(metric="log_loss").fit(X, y).audit()
    assert direct == fitted.audit(metric="log_loss")
    assert direct.placebo.n_placebos == 2


def test_seeded_in_any_container_and_with_any_n_jobs():
    train, test = coin_flips(300, 0), coin_flips(300, 1)

    def run(convert=np.asarray, **settings):
        fitted = PersonalizationAuditor(
            LogisticRegression(), group_features=[0, 1], metric="brier", n_placebos=2
        ).set_params(**{"random_state": 0} | settings)
        fitted = pickle.loads(pickle.dumps(fitted.fit(convert(train[0]), train[1])))
        return gains(fitted.audit(convert(test[0]), test[1]))

    def labelled(X):
        return pd.DataFrame(X, index=np.arange(300)[::-1])

    for convert in (labelled, pl.DataFrame, sparse.csr_array):
        assert_allclose(run(convert), run(), atol=1e-6)
    with joblib.parallel_config("threading"):
        assert_array_equal(run(n_jobs=2), run())
    assert not np.allclose(run(random_state=1), run(), atol=1e-6)


@pytest.mark.parametrize("cv", [None, 2])
def test_verbose_shows_a_bar_and_changes_nothing(auditor, train, test, cv, capsys):
    quiet = auditor(GaussianNB(), cv=cv, n_placebos=2, random_state=0).fit(*train)
    assert capsys.readouterr() == ("", "")
    loud, rows = clone(quiet).set_params(verbose=1).fit(*train), () if cv else test
    printed = capsys.readouterr()
    assert (printed.out, "0/2" in printed.err) == ("", True)
    assert loud.audit(*rows) == quiet.audit(*rows)


def test_too_few_placebos_are_never_silent(auditor, train, test):
    fitted = auditor(n_placebos=3).fit(*train)
    assert any("at least n_placebos=19" in c for c in fitted.audit(*test).caveats)
    assert not any("at least n_" in c for c in fitted.audit(*test, alpha=0.25).caveats)
    for given in (clone(fitted), FrozenEstimator(fitted)):
        with pytest.warns(AuditWarning, match="at least n_placebos=99"):
            model = SelectivePersonalizer(given, alpha=0.01).fit(*test)
        assert model.personalized_groups_ == []


def test_errors(auditor, train):
    with pytest.raises(ValueError, match="n_placebos must be a whole number"):
        auditor(n_placebos=-1).fit(*train)
    frozen = FrozenEstimator(GaussianNB().fit(train[0].iloc[:, 2:], train[1]))
    with pytest.raises(ValueError, match="these models are frozen"):
        auditor(frozen, blind_estimator=frozen, n_placebos=19).fit(*train)
