"""Censored times in the estimators, with a stand-in for a survival library."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_bop import (
    AuditWarning,
    PersonalizationAuditor,
    SelectivePersonalizer,
    audit_attributes,
    audit_envy,
    audit_estimator,
    audit_predictions,
    bop_scorer,
    review,
)

HORIZON = 1.0


def hazards_model(X, events, durations):
    return PoissonRegressor(alpha=1e-6).fit(X, events / durations, durations)


class Exponential(BaseEstimator):
    """Constant hazards, with the interface of scikit-survival."""

    def fit(self, X, y):
        events, durations = (y[name] for name in y.dtype.names)
        assert events.dtype == bool
        self.model_ = hazards_model(X, events, durations)
        self.n_features_in_ = X.shape[1]
        if hasattr(X, "columns"):
            self.feature_names_in_ = np.asarray(X.columns, dtype=object)
        return self

    def predict(self, X):
        return self.model_.predict(X)

    def predict_survival_function(self, X):
        return [partial(survival, hazard) for hazard in self.predict(X).tolist()]

    def score(self, X, y):
        events, durations = (y[name] for name in y.dtype.names)
        hazards = self.predict(X)
        return np.mean(events * np.log(hazards) - hazards * durations)


def survival(hazard, time):
    return np.e ** (-hazard * time)


class Competing(BaseEstimator):
    """A constant hazard for each event, with the interface of hazardous."""

    def fit(self, X, y):
        self.event_ids_ = np.unique(y["event"])
        self.models_ = [
            hazards_model(X, y["event"] == k, y["duration"])
            for k in self.event_ids_[1:]
        ]
        return self

    def predict_cumulative_incidence(self, X, times):
        hazards = np.column_stack([m.predict(X) for m in self.models_])[:, :, None]
        total = hazards.sum(axis=1, keepdims=True)
        free = np.exp(-total * times)
        return np.concatenate([free, hazards / total * (1 - free)], axis=1)


def cohort(n=3000, seed=0, competing=0.0):
    """Return X, y and each row's true risk. Men have more events and censoring."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(2, size=(n, 2)), columns=["sex", "coin"])
    X["x"] = rng.normal(size=n)
    hazard = 0.2 * np.exp(0.7 * X["x"] + 1.4 * X["sex"]).to_numpy()
    total = hazard + competing
    time, end = rng.exponential(1 / total), rng.exponential(1 / (0.3 + 0.7 * X["sex"]))
    kind = np.where(rng.random(n) * total <= hazard, 1, 3)
    y = pd.DataFrame({"event": kind * (time <= end), "duration": np.minimum(time, end)})
    return X, y, hazard / total * -np.expm1(-HORIZON * total)


def structured(y):
    return np.rec.fromarrays([y["event"] > 0, y["duration"]], names="died,days")


def auditor_of(model, **settings):
    defaults = {"group_features": ["sex"], "horizon": HORIZON, "random_state": 0}
    return PersonalizationAuditor(model, **defaults | settings)


def by_columns(model):
    pick = make_column_transformer((StandardScaler(), ["x"]), ("passthrough", ["sex"]))
    return make_pipeline(pick, model)


MODELS = {
    "survival": (Exponential(), 0.0),
    "incidence": (Competing(), 0.3),
    "classifier": (LogisticRegression(), 0.3),
    "survival in a pipeline": (by_columns(Exponential()), 0.0),
    "classifier in a pipeline": (by_columns(LogisticRegression()), 0.3),
}


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    model, competing = MODELS[request.param]
    train, test = (cohort(seed=seed, competing=competing) for seed in (0, 1))
    return auditor_of(model).fit(*train[:2]), train[:2], test


def test_the_twins_give_risks_by_the_horizon(case):
    auditor, _, (X, y, true_risks) = case
    risks = auditor.predict_proba(X)[:, 1]
    assert np.abs(risks - true_risks).mean() < 0.03
    assert_array_equal(auditor.predict(X), risks > 0.5)
    blind = auditor.blind_estimator_.predict_proba(X)[:, 1]
    for settings in {}, {"threshold": (0.2, 0.4)}:
        audit = auditor.audit(X, y, **settings)
        by_hand = audit_predictions(
            y, blind, risks, group_features=X[["sex"]], horizon=HORIZON, **settings
        )
        assert audit.metric == ("net_benefit" if settings else "brier")
        assert_allclose(audit.by_group["gain_low"], by_hand.by_group["gain_low"])
        assert audit.recommendation.action == "personalized"
    loaded = pickle.loads(pickle.dumps(auditor))
    assert bop_scorer(loaded, X, y) == auditor.bop_score(X, y) > 0


def test_training_rows_are_noticed(case):
    auditor, train, _ = case
    with pytest.warns(AuditWarning, match="training rows"):
        assert auditor.audit(*train).recommendation.action == "undecided"


def test_the_export_needs_no_attribute(case):
    auditor, _, (X, _, _) = case
    model, rest = auditor.export_blind(), X.drop(columns="sex")
    expected = auditor.blind_estimator_.predict_proba(X)[:, 1]
    last = model[-1] if hasattr(model, "steps") else model
    table = model[:-1].transform(rest) if hasattr(model, "steps") else rest
    if isinstance(last, Exponential):
        risks = [1 - f(HORIZON) for f in last.predict_survival_function(table)]
    elif isinstance(last, Competing):
        risks = last.predict_cumulative_incidence(table, np.array([HORIZON]))[:, 1, 0]
    else:
        risks = last.predict_proba(table)[:, 1]
    assert_allclose(risks, expected)


@pytest.mark.parametrize("model", [Exponential(), LogisticRegression()], ids=repr)
class TestEachKind:
    def test_folds_placebos_and_curves(self, model):
        X, y, _ = cohort(2000)
        auditor = auditor_of(model, cv=2, n_placebos=4).fit(X, structured(y))
        audit = auditor.audit(alpha=0.2)
        assert (audit.verdict, audit.placebo.pvalue) == ("certified", 0.2)
        assert sum(audit.by_group["n"]) == 2000
        assert auditor.audit_curve(thresholds=[0.2, 0.3])[0.3].bop > 0
        assert auditor.audit(capacity=0.3, metric="false_negative_rate").bop < 0

    def test_each_attribute(self, model):
        auditor = auditor_of(model, group_features=["sex", "coin"])
        audits = audit_attributes(auditor, *cohort()[:2], *cohort(6000, seed=1)[:2])
        actions = {name: one.recommendation.action for name, one in audits.items()}
        assert actions == {"sex": "personalized", "coin": "blind"}

    @pytest.mark.parametrize("rule", ["certified", "blend"])
    def test_selective(self, model, rule):
        selective = SelectivePersonalizer(auditor_of(model), rule=rule, cv=2)
        X, y, true_risks = cohort(seed=1)
        selective.fit(*cohort()[:2])
        assert selective.personalized_groups_ == [(0,), (1,)]
        assert np.abs(selective.predict_proba(X)[:, 1] - true_risks).mean() < 0.04
        assert audit_estimator(selective, X, y).verdict == "certified"
        best = np.maximum(true_risks, 1 - true_risks).mean()
        assert selective.score(X, y) == pytest.approx(best, abs=0.03)

    def test_searches(self, model):
        X, y, _ = cohort(1500)
        for times in y, structured(y):
            scores = cross_val_score(
                auditor_of(model), X, times, scoring=bop_scorer, cv=2
            )
            assert (scores > 0).all()
        search = GridSearchCV(auditor_of(model), {"blinding": ["auto"]}, cv=2)
        assert np.isfinite(search.fit(X, y).best_score_)

    def test_a_threshold_goes_with_the_export(self, model):
        X, y, _ = cohort(500)
        auditor = auditor_of(model, threshold=0.3).fit(X, y)
        risks = auditor.blind_estimator_.predict_proba(X)[:, 1]
        decisions = auditor.export_blind().predict(X.drop(columns="sex"))
        assert_array_equal(decisions, risks >= 0.3)

    def test_with_no_other_column_the_blind_twin_gives_the_overall_risk(self, model):
        X, y, true_risks = cohort()
        blind = auditor_of(model).fit(X[["sex"]], y).blind_estimator_
        assert_allclose(
            blind.predict_proba(X[["sex"]])[:, 1], true_risks.mean(), atol=0.02
        )

    def test_weights_clusters_and_polars(self, model):
        X, y, _ = cohort()
        rng = np.random.default_rng(0)
        sampling = {"audit_weight": rng.uniform(1, 3, 3000), "clusters": X.index // 10}
        auditor = auditor_of(model, cv=2, censoring="group")
        audit = auditor.fit(*map(pl.from_pandas, (X, y)), **sampling).audit()
        assert audit.verdict == "certified"
        assert "n_clusters" in audit.by_group


def test_frozen_survival_models():
    (X, y, _), (X_test, y_test, _) = cohort(), cohort(seed=1)
    full = FrozenEstimator(Exponential().fit(X, structured(y)))
    blind = FrozenEstimator(Exponential().fit(X[["coin", "x"]], structured(y)))
    trained = auditor_of(Exponential()).fit(X, y).audit(X_test, y_test)
    frozen = auditor_of(full, blind_estimator=blind).fit(X, y).audit(X_test, y_test)
    assert_allclose(frozen.by_group["gain"], trained.by_group["gain"], atol=1e-4)
    averaged = (
        auditor_of(full, blinding="marginalize", cv=2).fit(X_test, y_test).audit()
    )
    assert averaged.verdict == "certified"


def test_a_search_within_the_auditor():
    X, y, true_risks = cohort()
    for model, grid in (Exponential(), {}), (LogisticRegression(), {"C": [1, 10]}):
        auditor = auditor_of(GridSearchCV(model, grid, cv=KFold(2))).fit(X, y)
        assert np.abs(auditor.predict_proba(X)[:, 1] - true_risks).mean() < 0.03


def test_a_classifier_learns_from_known_rows_with_censoring_weights():
    # Of the 12 rows left at 0.5, two are censored, so the other ten weigh 1.2.
    y = pd.DataFrame(
        {"event": [1, 0, 0] + [1, 0] * 5, "duration": [0.2, 0.5, 0.5] + [2] * 10}
    )
    X = pd.DataFrame({"sex": 0, "x": np.cos(np.arange(13))})
    known = np.r_[0, 3:13]
    for scale in None, 2.0:
        given = {} if scale is None else {"sample_weight": np.full(13, scale)}
        weights = np.r_[1, [1.2] * 10] * (scale or 1)
        expected = LogisticRegression().fit(X.loc[known], known == 0, weights)
        with pytest.warns(AuditWarning):  # The attribute has one value.
            auditor = auditor_of(LogisticRegression()).fit(X, y, **given)
        assert_allclose(auditor.predict_proba(X), expected.predict_proba(X))


def test_a_classifier_with_routing_or_a_model_for_each_group():
    X, y, true_risks = cohort()
    decoupled = auditor_of(LogisticRegression(), group_encoding="decoupled").fit(X, y)
    assert np.abs(decoupled.predict_proba(X)[:, 1] - true_risks).mean() < 0.03
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            LogisticRegression().set_fit_request(sample_weight=True),
        )
        routed = auditor_of(model).fit(X, y)
    assert_allclose(routed.predict_proba(X), clone(routed).fit(X, y).predict_proba(X))


def test_pos_label_picks_the_event():
    X, y, _ = cohort(competing=0.3)
    auditor = auditor_of(Competing(), pos_label=3).fit(X, y)
    found = auditor.audit(*cohort(seed=1, competing=0.3)[:2]).by_group
    assert_allclose(found["personalized_mean"], found["observed"], atol=0.04)
    assert max(found["observed"]) < 0.3


@pytest.mark.parametrize(
    ("model", "settings", "target", "message"),
    [
        (Exponential(), {"horizon": None}, structured, "Pass horizon"),
        (LogisticRegression(), {"horizon": None}, lambda y: y, "Pass horizon"),
        (LogisticRegression(), {}, lambda y: y["event"], "an event and a duration"),
        (LogisticRegression(), {"horizon": 500}, lambda y: y, "past all follow-up"),
        (Exponential(), {"horizon": 500}, structured, "past all follow-up"),
        (Exponential(), {}, lambda y: y, "competing events"),
        (Exponential(), {"group_encoding": "decoupled"}, structured, "decoupled"),
        (Exponential(), {"metric": "roc_auc"}, structured, "Use metric='brier'"),
        (KNeighborsClassifier(), {}, lambda y: y, "takes no sample_weight"),
        (Ridge(), {}, lambda y: y, "survival model or a classifier"),
        (
            LogisticRegression(),
            {"horizon": None, "censoring": "group"},
            lambda y: y["event"],
            "censoring",
        ),
    ],
)
def test_bad_settings_are_refused(model, settings, target, message):
    X, y, _ = cohort(300, competing=0.3)
    with pytest.raises(ValueError, match=message):
        auditor_of(model, **settings).fit(X, target(y))


def test_a_fitted_auditor_keeps_its_horizon():
    X, y, _ = cohort(500)
    auditor = auditor_of(LogisticRegression()).fit(X, y).set_params(horizon=2)
    with pytest.raises(ValueError, match="Fit again"):
        auditor.audit(*cohort(500, seed=1)[:2])


@pytest.mark.parametrize(
    "model", [Exponential(), LogisticRegression(class_weight={0: 1, 1: 3})]
)
def test_a_review_ships_the_risk_by_the_horizon(model):
    X, y, risk = cohort()
    settings = {"group_features": "sex", "horizon": HORIZON, "cv": 3}
    result = review(model, X, y, **settings)
    assert (result.audit.metric, result.choices["model"]) == ("brier", "personalized")
    assert result.choices["calibrated"] == isinstance(model, LogisticRegression)
    assert np.abs(result.model.predict_proba(X)[:, 1] - risk).mean() < 0.03


def test_a_review_decides_on_the_event_that_is_named():
    X, y, _ = cohort(competing=0.3)
    y["event"] = y["event"].replace({1: 2})
    settings = {"group_features": "sex", "horizon": HORIZON, "cv": 3}
    model = review(Competing(), X, y, pos_label=2, threshold=0.3, **settings).model
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] >= 0.3)


def test_envy():
    auditor = auditor_of(Exponential()).fit(*cohort()[:2])
    assert audit_envy(auditor, *cohort(seed=1)[:2]).verdict == "certified"
