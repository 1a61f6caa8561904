"""`review`, and the model that it ships."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)

from sklearn_bop import (
    Audit,
    AuditCurve,
    PersonalizationAuditor,
    Review,
    SelectivePersonalizer,
    add_to_model_card,
    audit_attributes,
    audit_curve,
    audit_predictions,
    review,
)
from sklearn_bop._audit.review import choose_model
from sklearn_bop._cli import gate
from sklearn_bop.datasets import fetch_compas, make_personalization


def people(n=3000, effect=2.5, base=0.0, seed=0):
    """Rows in which sex moves the outcome by `effect`, and a coin does not."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: rng.integers(2, size=n) for name in ("sex", "coin")})
    X["x"] = rng.normal(size=n)
    risk = expit(base + 1.5 * X.x + effect * (X.sex - 0.5))
    return X, (rng.random(n) < risk).astype(int).rename("ill")


def run(X, y, model=None, attributes="sex", **options):
    model = LogisticRegression() if model is None else model
    return review(model, X, y, group_features=attributes, **{"cv": 3} | options)


@pytest.fixture(scope="module")
def full():
    return run(*people(), attributes=["sex", "coin"], threshold=0.3)


def test_its_parts_are_those_that_an_expert_would_make_by_hand(full):
    X, y = people()
    auditor = PersonalizationAuditor(
        LogisticRegression(),
        group_features=["sex", "coin"],
        metric="net_benefit",
        threshold=0.3,
        cv=StratifiedKFold(3, shuffle=True, random_state=0),
        random_state=0,
    )
    assert full.attributes == audit_attributes(auditor, X, y, None, None)
    assert full.audit == auditor.fit(X, y).audit()
    assert full.curve == auditor.audit_curve(thresholds=list(full.curve))
    assert min(full.curve) < 0.3 < max(full.curve)
    assert full.curve[0.3].bop == full.audit.bop


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_each_model_is_trained_once(class_weight, monkeypatch):
    fits, fit = [], LogisticRegression.fit

    def counted(self, X, *args, **kwargs):
        if self.C == 0.5:
            fits.append((*X.columns, hash(tuple(X.x))))
        return fit(self, X, *args, **kwargs)

    monkeypatch.setattr(LogisticRegression, "fit", counted)
    model = LogisticRegression(C=0.5, class_weight=class_weight)
    run(*people(base=-2), model, ["sex", "coin"])
    # With both attributes, with neither and without each; on all rows and in 3 folds.
    assert len(fits) == len(set(fits)) == 4 * 4


def test_a_useful_attribute_ships_the_model_that_reads_it():
    X, y = people()
    result = run(X, y)
    assert (result.recommendation.action, result.audit.metric) == (
        "personalized",
        "brier",
    )
    assert (result.attributes, result.curve) == (None, None)
    own = LogisticRegression().fit(X, y)
    assert_allclose(result.model.predict_proba(X), own.predict_proba(X))


def test_a_useless_attribute_ships_the_blind_model():
    X, y = people()
    result, rest = run(X, y, attributes="coin"), X.drop(columns="coin")
    assert result.recommendation.action == "blind"
    own = LogisticRegression().fit(rest, y)
    assert_allclose(result.model.predict_proba(X), own.predict_proba(rest))


@pytest.mark.parametrize("threshold", [None, 0.4])
def test_a_harmed_group_is_served_the_blind_model(threshold):
    X, y = make_personalization(5000, random_state=0)
    result = run(X, y, attributes=["sex", "age_group"], threshold=threshold)
    model = result.model
    assert isinstance(model, SelectivePersonalizer)
    assert (model.shares_["male", "65+"], model.people_served_ > 0.5) == (0, True)
    by_hand = SelectivePersonalizer(
        model.auditor,
        rule=result.choices["rule"],
        cv=StratifiedKFold(3, shuffle=True, random_state=0),
    ).fit(X, y)
    assert_array_equal(model.predict_proba(X), by_hand.predict_proba(X))


def test_without_an_answer_there_is_no_model_but_a_next_step():
    result = run(*people(400, effect=0.5), margin=0)
    assert result.recommendation.action == "undecided"
    with pytest.raises(NotFittedError) as caught:
        _ = result.model
    assert result.recommendation.next_step in str(caught.value)


def test_the_model_decides_at_the_threshold(full):
    X, _ = people()
    risks = full.model.predict_proba(X)[:, 1]
    assert_array_equal(full.model.predict(X), risks >= 0.3)


@pytest.mark.parametrize("frozen", [False, True])
def test_risks_that_are_far_off_are_calibrated(frozen):
    X, y = people(6000, base=-2.5)
    model = LogisticRegression(class_weight="balanced")
    if frozen:
        model = FrozenEstimator(model.fit(*people(base=-2.5, seed=1)))
    result = run(X, y, model)
    assert result.choices["calibrated"]
    assert result.recommendation.action == "personalized"
    truth = expit(-2.5 + 1.5 * X.x + 2.5 * (X.sex - 0.5))
    assert np.abs(result.model.predict_proba(X)[:, 1] - truth).mean() < 0.02
    at_threshold = run(X, y, model, threshold=0.5)
    assert not at_threshold.choices["calibrated"]
    assert at_threshold.recommendation.blockers == ("uncalibrated",)
    assert not at_threshold.overrule("uncalibrated").recommendation.blockers


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_class_weights_on_several_classes_do_not_pass_for_harm(class_weight):
    X, _ = people(6000)
    odds = np.c_[0 * X.x, X.x + 1.5 * X.sex - 2.8, 1.5 * X.sex - X.x - 3]
    truth = softmax(odds, axis=1)
    y = (np.random.default_rng(1).random((len(X), 1)) > truth.cumsum(axis=1)).sum(
        axis=1
    )
    result = run(X, y, LogisticRegression(class_weight=class_weight))
    assert result.choices["calibrated"] == (class_weight is not None)
    assert result.recommendation.action == "personalized"
    assert np.abs(result.model.predict_proba(X) - truth).mean() < 0.02


@pytest.mark.parametrize(
    ("model", "target", "options", "metric"),
    [
        (LinearRegression(), "number", {}, "squared_error"),
        (RidgeClassifier(), "binary", {}, "accuracy"),
        (LogisticRegression(), "classes", {}, "brier"),
        (
            LogisticRegression(),
            "classes",
            {"threshold": 0.3, "pos_label": "c"},
            "net_benefit",
        ),
        (LogisticRegression(), "binary", {"capacity": 0.3}, "false_negative_rate"),
        (
            GridSearchCV(LogisticRegression(), {"C": [1, 9]}, cv=2),
            "binary",
            {},
            "brier",
        ),
    ],
)
def test_the_metric_follows_the_use(model, target, options, metric):
    X, y = people(2000)
    number = X.x + 2 * X.sex + np.random.default_rng(1).normal(size=len(X))
    classes = np.array(["a", "b", "c"])[np.digitize(number, [0.3, 1.7])]
    y = {"number": number, "classes": classes, "binary": y}[target]
    result = run(X, y, model, **options)
    assert result.audit.metric == result.choices["metric"] == metric
    assert result.audit.impact.gain > 0
    if "capacity" not in options:
        assert len(result.model.predict(X)) == len(X)


def test_a_span_gets_a_curve_across_it_and_decides_at_its_middle():
    X, y = people()
    result = run(X, y, threshold=(0.1, 0.3))
    assert (min(result.curve), max(result.curve)) == (0.1, 0.3)
    assert result.audit.threshold == (0.1, 0.3)
    risks = result.model.predict_proba(X)[:, 1]
    assert_array_equal(result.model.predict(X), risks >= 0.2)


def test_a_harm_that_the_mean_over_a_span_hides_is_not_shipped(full):
    # Twelve cases of one group are missed at the lowest threshold alone.
    y = [1, 0] * 4000 + [1] * 12
    rows = y, [0.3, 0.3] * 4000 + [0.21] * 12, [0.5, 0.25] * 4000 + [0.19] * 12
    groups = ["a"] * 4000 + ["b"] * 4012
    audit = audit_predictions(*rows, group_features=groups, threshold=(0.2, 0.5))
    curve = audit_curve(*rows, group_features=groups, thresholds=[0.2, 0.5])
    assert audit.recommendation.action == "personalized"
    assert choose_model(audit, curve) == (None, None)
    result = Review(audit, None, curve, replace(full._choices, model=None))
    assert result.recommendation.harmed == (("b",),)
    assert json.loads(result.to_json())["recommendation"]["action"] == "undecided"
    assert str(result).splitlines()[0] == str(curve).splitlines()[0]
    assert not gate.meets(result, "personalized")


@pytest.mark.parametrize(
    ("threshold", "metric"), [(None, "accuracy"), (0.3, "net_benefit")]
)
def test_a_cutoff_judges_the_decisions_and_ships_the_regressor(threshold, metric):
    X, _ = people()
    y = X.x + 2 * X.sex + np.random.default_rng(1).normal(size=len(X))
    model, folds = LinearRegression(), KFold(3, shuffle=True, random_state=0)
    result = run(X, y, model, ["sex", "coin"], cutoff="<1", threshold=threshold)
    by_hand = audit_predictions(
        y < 1,
        cross_val_predict(model, X[["x"]], y, cv=folds) < 1,
        cross_val_predict(model, X, y, cv=folds) < 1,
        group_features=X[["sex", "coin"]],
        metric=metric,
        threshold=threshold,
    )
    assert_allclose(result.audit.by_group["gain"], by_hand.by_group["gain"])
    assert result.attributes["coin"].metric == metric
    assert_allclose(result.model.predict(X), model.fit(X, y).predict(X))


def test_clusters_stay_whole_and_weights_reach_the_audit():
    X, y = people()
    weights = 1.0 + 3 * X.sex
    result = run(X, y, clusters=X.index // 3, sample_weight=weights)
    assert (result.choices["folds"], result.recommendation.blockers) == ("clusters", ())
    groups = result.audit.by_group
    assert "n_clusters" in groups
    expected = np.average(
        groups["gain"],
        weights=[weights[X.sex == sex].sum() for (sex,) in groups["group"]],
    )
    assert result.audit.impact.gain == pytest.approx(expected)


def test_folds_of_your_own():
    result = run(*people(), cv=TimeSeriesSplit(2))
    assert (result.choices["folds"], result.audit.by_group["n"].sum()) == (
        "given",
        2000,
    )


def test_the_same_rows_get_the_same_review_unless_the_seed_differs():
    rows = people(600)
    assert run(*rows) == run(*rows, n_jobs=1) != run(*rows, random_state=1)


@pytest.mark.parametrize("action", ["personalized", "blind", "selective"])
def test_the_shipped_model_holds_nothing_of_any_person(action):
    def shipped(n):
        X, y = people(n)
        attributes = "sex" if action == "personalized" else "coin"
        if action == "selective":
            X, y = make_personalization(n, random_state=0)
            attributes = ["sex", "age_group"]
        X["name"] = [f"person {i}" for i in range(n)]
        X.index = y.index = 70_000_001 + np.arange(n)
        folds = list(StratifiedKFold(3).split(X, y))
        result = run(X, y, attributes=attributes, cv=folds)
        assert (result.choices["model"], result.choices["encoded"]) == (action, True)
        stored = pickle.dumps(result.model)
        assert_array_equal(pickle.loads(stored).predict(X), result.model.predict(X))
        assert not any(np.int64(i).tobytes() in stored for i in X.index[:300])
        return stored

    small, large = shipped(2500), shipped(5000)
    assert b"person " not in large
    assert len(large) - len(small) < 2500


def test_a_shipped_model_leaves_out_the_sums_of_a_group_of_one():
    X, y = make_personalization(4000, random_state=0)
    X = X.astype({"sex": str})
    X.loc[0, "sex"] = "other"
    model = run(X, y, attributes=["sex", "age_group"]).model
    assert 1 in model.audit_.by_group["n"]
    stored = pickle.dumps(model)
    assert b"sums" not in stored
    loaded = pickle.loads(stored)
    assert loaded.shares_ == model.shares_
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    with pytest.raises(AttributeError, match="saved without its audit"):
        loaded.disclosure_table()


def test_it_survives_json_and_pickle(full):
    again = Review.from_json(full.to_json())
    assert (again, again.to_html()) == (full, full.to_html())
    assert json.loads(full.to_json())["recommendation"]["action"] == "personalized"
    with pytest.raises(NotFittedError, match="JSON"):
        _ = again.model
    X, loaded = people()[0], pickle.loads(pickle.dumps(full))
    assert loaded == full
    assert_array_equal(loaded.model.predict(X), full.model.predict(X))


def test_json_of_another_kind_is_refused(full):
    for kind in Audit, AuditCurve:
        with pytest.raises(ValueError, match=r"Review\.from_json"):
            kind.from_json(full.to_json())
    with pytest.raises(ValueError, match="not a review"):
        Review.from_json(full.audit.to_json())
    with pytest.raises(ValueError, match="damaged"):
        Review.from_json(full.to_json().replace('"stratified"', '"x"'))


def test_every_format_says_what_was_chosen(full):
    from huggingface_hub import ModelCard

    card = add_to_model_card(full, ModelCard("---\nlicense: mit\n---\n# Triage"))
    for page in str(full), full.to_markdown(), full.to_html(), card.text:
        assert "3 folds" in page
    assert "<svg" in full._repr_html_()
    assert card.data.eval_results


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 1},
        {"cv": None},
        {"cv": 10**6},
        {"alpha": 2},
        {"capacity": 5},
        {"cutoff": "<1"},
    ],
    ids=str,
)
def test_bad_settings_are_refused_before_any_training(options, monkeypatch):
    monkeypatch.setattr(LogisticRegression, "fit", None)
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        run(*people(300), **options)


def test_rows_that_cannot_fill_the_folds_are_refused():
    X, y = people(300)
    with pytest.raises(ValueError, match="nothing to learn"):
        run(X, X.index == 0)
    with pytest.raises(ValueError, match="a cluster for each fold"):
        run(X, y, clusters=X.coin)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_race_belongs_in_a_model_of_diabetes(class_weight, shared_file):
    data = pd.read_csv(shared_file("data/nhanes_2009_2012.csv")).query("Age >= 18")
    data = data.dropna(subset=["Diabetes"])
    X, model = (
        data[["Age", "BMI", "Race1"]],
        LogisticRegression(class_weight=class_weight),
    )
    result = review(model, X, data["Diabetes"], group_features="Race1")
    assert result.recommendation.action == "personalized"


def test_a_model_of_recidivism_can_do_without_race_and_sex(shared_file):
    folder = shared_file("data/compas-scores-two-years.csv").parent
    X, y = fetch_compas(data_home=folder, return_X_y=True)
    result = review(LogisticRegression(), X, y, group_features=["race", "sex"])
    assert result.recommendation.action in ("blind", "either")
