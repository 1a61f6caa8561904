"""Tables with text and gaps, as they come."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

ATTRIBUTES = ["sex", "age_group"]


def raw(rows):
    X, y = rows
    ward = np.where(X.x1 > 0, "day", "night")
    return X.assign(ward=ward, x2=X.x2.where(X.x0 < 1)), y


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        HistGradientBoostingClassifier(),
        LGBMClassifier(verbose=-1),
        XGBClassifier(),
    ],
)
def test_a_bare_estimator_is_told_of_the_text(auditor, train, model):
    with pytest.raises(ValueError, match="'ward'") as caught:
        auditor(model).fit(*raw(train))
    assert "tabular_pipeline" in str(caught.value)
    assert "'sex'" not in str(caught.value)


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), HistGradientBoostingClassifier(max_iter=20, random_state=0)],
)
def test_the_remedy_works(auditor, train, test, model):
    skrub = pytest.importorskip("skrub")
    (X, y), (X_new, y_new), pipeline = (
        raw(train),
        raw(test),
        skrub.tabular_pipeline(model),
    )
    fitted = auditor(pipeline).fit(X, y)
    own, blind = clone(pipeline).fit(X, y), clone(pipeline)
    blind.fit(X.drop(columns=ATTRIBUTES), y)
    assert_allclose(fitted.predict_proba(X_new), own.predict_proba(X_new))
    assert_allclose(
        fitted.blind_estimator_.predict_proba(X_new),
        blind.predict_proba(X_new.drop(columns=ATTRIBUTES)),
        atol=0.005,
    )
    assert fitted.audit(X_new, y_new).impact.gain > 0

    averaged = auditor(FrozenEstimator(own), blinding="marginalize").fit(X, y)
    assert_array_equal(averaged.predict(X_new), own.predict(X_new))
    assert averaged.audit(X_new, y_new).impact.gain > 0
