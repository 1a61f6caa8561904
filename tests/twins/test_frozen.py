import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_bop import AuditWarning, PersonalizationAuditor, audit_predictions
from sklearn_bop.datasets import make_personalization

(A, y), (A_new, y_new) = (
    make_personalization(1000, as_frame=False, random_state=s) for s in (0, 1)
)
NAMES = ["sex", "age group", "u", "v", "w"]


X, X_new = pd.DataFrame(A, columns=NAMES), pd.DataFrame(A_new, columns=NAMES)


def trained(table, model=None):
    return (model or LogisticRegression()).fit(table, y)


def auditor(own, blind, **settings):
    return PersonalizationAuditor(
        FrozenEstimator(own),
        blind_estimator=FrozenEstimator(blind),
        group_features=[0, 1],
        **settings,
    )


def gains(blind, own):
    audit = audit_predictions(y_new, blind, own, group_features=A_new[:, :2])
    return list(audit.by_group["gain"])


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)],
)
def test_each_model_gets_its_named_columns(model):
    own, blind = (
        trained(X[NAMES[::-1]], clone(model)),
        trained(X[["w", "u"]], clone(model)),
    )
    # Fitting trains nothing, so these rows are still fresh for the audit.
    fitted = clone(auditor(own, blind)).fit(X_new, y_new)
    expected = gains(blind.predict(X_new[["w", "u"]]), own.predict(X_new[NAMES[::-1]]))
    assert list(fitted.audit(X_new, y_new).by_group["gain"]) == expected
    assert fitted.blinding_ == "drop"


def test_without_names_blinding_is_explicit():
    own, blind = trained(A), trained(A[:, 2:])
    with pytest.raises(ValueError, match="Pass blinding='drop'"):
        auditor(own, blind).fit(A, y)
    with pytest.raises(ValueError, match="takes 3 columns, but would get 5"):
        auditor(own, blind, blinding="constant").fit(A, y)
    expected = gains(blind.predict(A_new[:, 2:]), own.predict(A_new))
    ignoring = make_pipeline(
        make_column_transformer(("passthrough", [2, 3, 4])), LogisticRegression()
    )
    for model, blinding in [(blind, "drop"), (trained(A, ignoring), "constant")]:
        fitted = auditor(own, model, blinding=blinding).fit(A, y)
        assert list(fitted.audit(A_new, y_new).by_group["gain"]) == expected


def test_a_blind_model_that_responds_is_refused():
    with pytest.raises(ValueError, match="responds to the attribute 'age group'"):
        auditor(trained(X), trained(X.iloc[:, 1:])).fit(X, y)
    with pytest.raises(ValueError, match="not blind"):
        auditor(trained(A), trained(A), blinding="constant").fit(A, y)


def test_settings_that_cannot_apply():
    own, blind = trained(X), trained(X.iloc[:, 2:])
    good = auditor(own, blind)
    other_classes = LogisticRegression().fit(X.iloc[:, 2:], y + 1)
    for changes, message in [
        ({"blind_estimator": None}, "Only estimator is frozen"),
        ({"estimator": LogisticRegression()}, "Only blind_estimator is frozen"),
        ({"estimator": make_pipeline(FrozenEstimator(own))}, "nested"),
        ({"cv": 3}, "cv needs to retrain"),
        ({"group_encoding": "onehot"}, "cannot change"),
        ({"blind_estimator": FrozenEstimator(other_classes)}, "different classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(good).set_params(**changes).fit(X, y)
    with pytest.raises(ValueError, match="no effect"):
        good.fit(X, y, sample_weight=np.ones(len(y)))
    with pytest.raises(ValueError, match="names 'w', which is not a column"):
        good.fit(X.iloc[:, :4], y)


def test_named_models_need_named_columns_and_must_be_fitted():
    own, blind = trained(X), trained(X[["w", "v", "u"]])
    with pytest.raises(ValueError, match="X has no names"):
        auditor(own, blind, blinding="drop").fit(A, y)
    with pytest.raises(
        ValueError, match="blind_estimator is a LogisticRegression that is not fitted"
    ):
        auditor(own, LogisticRegression()).fit(X, y)


def test_a_better_model_that_ignores_the_attributes_is_no_personalization():
    with pytest.warns(AuditWarning, match="no benefit of personalization"):
        auditor(trained(X[["u", "v"]]), trained(X[["w"]])).fit(X, y)


@pytest.mark.parametrize("labels", [[1, 2, 3, 4, 5], [4, 3, 2, 1, 0]])
def test_columns_that_are_labelled_by_numbers(labels):
    old, new = (pd.DataFrame(rows, columns=labels) for rows in (A, A_new))
    trees = LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1)
    own, blind = trained(old, clone(trees)), trained(old.iloc[:, 2:], clone(trees))
    audit = auditor(own, blind).fit(new, y_new).audit(new, y_new)
    expected = gains(blind.predict(new.iloc[:, 2:]), own.predict(new))
    assert list(audit.by_group["gain"]) == expected
