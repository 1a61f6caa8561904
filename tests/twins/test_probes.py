"""No frame that a user's model gets is odder than the one that the user gave."""

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_bop import (
    AuditWarning,
    PersonalizationAuditor,
    audit_envy,
    audit_estimator,
)
from sklearn_bop._twins.probes import ask_changed

DAYS = pd.date_range("2020-01-01", periods=1200, name="day")
WEATHER = pd.Series(np.random.default_rng(2).normal(size=1200), DAYS, name="weather")


def people(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"sex": rng.integers(0, 2, 600)}, DAYS[seed::2])
    X[["a", "b"]] = rng.normal(size=(600, 2))
    return X, (X.a + 2 * X.sex + rng.logistic(size=600) > 1).to_numpy()


def with_weather(X):
    """Look each row up by its label, as only the user's own labels allow."""
    assert X.index.is_unique
    assert X.index.is_monotonic_increasing
    assert X.index.name == "day"
    return X.join(WEATHER.loc[X.index])


def behind(function, model=None):
    return make_pipeline(FunctionTransformer(function), model or LogisticRegression())


def codes(audit):
    return {caveat.code for caveat in audit._results.provenance.caveats}


@pytest.mark.parametrize(
    "settings", [{}, {"cv": 2, "n_placebos": 1}, {"group_encoding": "decoupled"}]
)
def test_trained_twins_get_the_users_labels(settings):
    auditor = PersonalizationAuditor(
        behind(with_weather), group_features=["sex"], metric="brier", **settings
    ).fit(*people(0))
    assert "ignored_attributes" not in codes(auditor.audit(*people(1)))
    assert audit_envy(auditor, *people(1)).verdict != "refuted"


def test_an_averaged_twin_gets_the_users_labels():
    model, (X, y) = behind(with_weather).fit(*people(0)), people(1)
    auditor = PersonalizationAuditor(
        FrozenEstimator(model), group_features=["sex"], blinding="marginalize"
    ).fit(X, y)
    chances = auditor.blind_estimator_[-1].chances(X)
    by_hand = sum(
        chances[:, [sex]] * model.predict_proba(X.assign(sex=sex)) for sex in (0, 1)
    )
    np.testing.assert_allclose(auditor.blind_estimator_.predict_proba(X), by_hand)


def test_a_leak_through_a_join_is_found():
    def restated(X):
        return X[["sex", "b"]].join((X.a + 2 * X.sex).rename("score"))

    auditor = PersonalizationAuditor(LogisticRegression(), group_features=["sex"])
    model = behind(restated, auditor).fit(*people(0))
    with pytest.warns(AuditWarning, match="not blind"):
        assert "not_blind" in codes(audit_estimator(model, *people(1)))


def test_answers_come_in_the_order_asked():
    X, rows = people(0)[0], np.array([5, 2, 5, 9, 2, 5])
    answers = ask_changed(
        FunctionTransformer(with_weather),
        lambda step, table: step.transform(table)[["a", "weather"]],
        X,
        rows,
        {1: np.arange(6.0)},
    )
    np.testing.assert_array_equal(answers.T, [range(6), WEATHER[X.index[rows]]])
