"""The survival libraries themselves. `make test-survival` runs these."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_bop import (
    PersonalizationAuditor,
    SelectivePersonalizer,
    audit_attributes,
    audit_predictions,
    bop_scorer,
    make_table_pipeline,
    review,
)

pytestmark = pytest.mark.survival
HORIZON = 1.0


def cohort(n=2400, competing=0.0):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sex": rng.choice(["F", "M"], n), "x": rng.normal(size=n)})
    X["site"] = rng.choice(["a", "b", "c"], n)
    hazard = 0.2 * np.exp(0.7 * X["x"] + 1.5 * (X["sex"] == "M")).to_numpy()
    time, end = rng.exponential(1 / (hazard + competing)), rng.exponential(2, n)
    kind = np.where(rng.random(n) * (hazard + competing) <= hazard, 1, 2)
    y = pd.DataFrame({"event": kind * (time <= end), "duration": np.minimum(time, end)})
    return train_test_split(X, y, test_size=0.5, random_state=0)


def surv(y):
    from sksurv.util import Surv

    return Surv.from_arrays(y["event"], y["duration"], "died", "days")


def auditor_of(model, **settings):
    settings = {"group_features": ["sex", "site"], "random_state": 0} | settings
    return PersonalizationAuditor(model, horizon=HORIZON, **settings)


def risks_of(model, X):
    return np.array([1 - f(HORIZON) for f in model.predict_survival_function(X)])


def models():
    from sksurv import ensemble, linear_model, tree

    X, cox = cohort()[0], linear_model.CoxPHSurvivalAnalysis()
    columns = make_column_transformer(
        (OneHotEncoder(drop="first"), ["sex", "site"]), (StandardScaler(), ["x"])
    )
    return {
        "cox": cox,
        "cox after encoding": make_pipeline(columns, cox),
        "cox on a raw table": make_table_pipeline(
            cox, X, group_features=["sex", "site"]
        ),
        "coxnet": linear_model.CoxnetSurvivalAnalysis(fit_baseline_model=True),
        "tree": tree.SurvivalTree(min_samples_leaf=100),
        "forest": ensemble.RandomSurvivalForest(10, min_samples_leaf=50),
        "boosting": ensemble.GradientBoostingSurvivalAnalysis(n_estimators=20),
    }


@pytest.mark.parametrize(
    "name",
    [
        "cox",
        "cox after encoding",
        "cox on a raw table",
        "coxnet",
        "tree",
        "forest",
        "boosting",
    ],
)
def test_scikit_survival_twins(name, codes):
    X, X_test, y, y_test = cohort()
    auditor = auditor_of(models()[name]).fit(X, surv(y))
    audit = pickle.loads(pickle.dumps(auditor)).audit(X_test, surv(y_test))
    assert audit.impact.gain_interval[0] > 0
    assert "held_constant" not in codes(audit)
    exported = auditor.export_blind()
    blind = auditor.blind_estimator_.predict_proba(X_test)[:, 1]
    assert_allclose(risks_of(exported, X_test[["x"]]), blind)


def test_cox_twins_equal_those_trained_by_hand_and_by_lifelines():
    from lifelines import CoxPHFitter
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.metrics import brier_score

    X, X_test, y, y_test = cohort()
    X, X_test = (
        d.assign(sex=1.0 * (d["sex"] == "M"))[["sex", "x"]] for d in (X, X_test)
    )
    settings = {"group_features": "sex", "censoring": "group"}
    auditor = auditor_of(CoxPHSurvivalAnalysis(), **settings).fit(X, surv(y))
    ours = auditor.audit(X_test, surv(y_test)).to_frame()
    ours.index = [sex for (sex,) in ours["group"]]

    twins = {"blind": ["x"], "personalized": ["sex", "x"]}
    fitted = {k: CoxPHSurvivalAnalysis().fit(X[c], surv(y)) for k, c in twins.items()}
    for sex, rows in X_test.groupby("sex"):
        times = surv(y_test.loc[rows.index])
        for name, columns in twins.items():
            alive = 1 - risks_of(fitted[name], rows[columns])
            (expected,) = brier_score(times, times, alive, HORIZON)[1]
            assert ours.loc[sex, name] == pytest.approx(expected, abs=1e-9)

    blind, full = map(FrozenEstimator, fitted.values())
    frozen = auditor_of(full, blind_estimator=blind, **settings).fit(X, y)
    assert frozen.bop_score(X_test, y_test) == pytest.approx(ours["gain"].min())

    def lifelines_risks(columns):
        model = CoxPHFitter().fit(X[columns].join(y), "duration", "event")
        return 1 - model.predict_survival_function(X_test, times=[HORIZON]).iloc[0]

    theirs = audit_predictions(
        y_test["event"],
        *map(lifelines_risks, twins.values()),
        group_features=X_test["sex"],
        duration=y_test["duration"],
        horizon=HORIZON,
        censoring="group",
    )
    assert_allclose(theirs.by_group["gain"], ours["gain"], atol=1e-4)


def test_the_observed_rate_is_that_of_aalen_and_johansen():
    from sksurv.nonparametric import cumulative_incidence_competing_risks

    X, _, y, _ = cohort(competing=0.4)
    y = y.assign(duration=np.ceil(y["duration"] * 4) / 4)
    risks = np.full(len(y), 0.3)
    audit = audit_predictions(y, risks, risks, group_features=X["sex"], horizon=HORIZON)
    for (sex,), observed in audit.to_frame()[["group", "observed"]].to_numpy():
        own = y[X["sex"] == sex]
        times, curves = cumulative_incidence_competing_risks(
            own["event"], own["duration"]
        )
        assert observed == pytest.approx(curves[1, times <= HORIZON][-1], abs=1e-12)


def test_a_review_gives_cox_no_redundant_columns():
    X, _, y, _ = cohort()
    X["lab"] = np.cos(X.index)
    X.loc[X.index[:50], ["x", "lab"]] = np.nan
    found = review(models()["cox"], X, y, group_features="sex", horizon=HORIZON, cv=2)
    assert found.recommendation.action == "personalized"


def test_cox_in_the_other_tools():
    X, X_test, y, y_test = cohort()
    auditor = auditor_of(models()["cox"])
    assert np.isfinite(
        cross_val_score(auditor, X, surv(y), scoring=bop_scorer, cv=2)
    ).all()
    assert cross_val_score(auditor, X, surv(y), cv=2).min() > 0.65  # the concordance
    audits = audit_attributes(auditor, X, surv(y), X_test, surv(y_test))
    assert audits["sex"].impact.gain > 0.02 > abs(audits["site"].impact.gain)
    by_sex = auditor_of(models()["cox"], group_features="sex", n_placebos=4)
    selective = SelectivePersonalizer(by_sex, cv=2, alpha=0.2)
    assert selective.fit(X[["sex", "x"]], surv(y)).people_served_ == 1


@pytest.mark.parametrize("event", [1, 2])
def test_hazardous(event):
    from hazardous import SurvivalBoost

    X, X_test, y, y_test = cohort(competing=0.3)
    model = SurvivalBoost(
        n_iter=30, show_progressbar=False, ipcw_strategy="kaplan-meier"
    )
    auditor = auditor_of(model, pos_label=event, cv=2).fit(X, y)
    found = pd.DataFrame(auditor.audit(X_test, y_test).by_level).set_index("value")
    # Men have more of the first event, which leaves fewer of them for the second.
    for column in "observed", "personalized_mean":
        assert (found.loc["M", column] > found.loc["F", column]) == (event == 1)
    assert sum(auditor.audit().by_group["n"]) == len(y)
    curves = auditor.export_blind().predict_cumulative_incidence(
        X_test[["x"]], [HORIZON]
    )
    blind = auditor.blind_estimator_.predict_proba(X_test)[:, 1]
    assert_allclose(curves[:, event, 0], blind)


def test_the_clinical_recipes_examples_run(shared_file, tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs/clinical.md"
    (tmp_path / "support2.csv").symlink_to(shared_file("data/support2.csv"))
    monkeypatch.chdir(tmp_path)
    # The blocks marked "py" need these libraries, so the manual's own test skips them.
    blocks = re.findall(r"^```py(?:thon)?\n(.*?)^```", page.read_text(), re.M | re.S)
    names = {}
    for block in blocks:
        if not block.startswith(">>>"):
            exec(block, names)
    for audit in names["by_cox"].audit, names["by_lifelines"]:
        assert audit.recommendation.action == "blind"
