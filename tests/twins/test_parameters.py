"""Fit parameters reach each twin in the form it needs, or the user is told."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostClassifier, Pool
from lightgbm import LGBMClassifier, early_stopping
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from sklearn_bop import AuditWarning, PersonalizationAuditor

pytestmark = pytest.mark.filterwarnings("ignore:The argument 'eval_set' is deprecated")


def make_rows(seed, n=400):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"g": rng.integers(3, size=n), "code": rng.integers(4, size=n)})
    X["u"], X["v"] = rng.normal(size=(2, n))
    signal = X.u - X.v + X.code % 2 + X.g - 1.5
    return X, (signal + rng.logistic(size=n) > 0).to_numpy().astype(int)


(X, y), (V, v), NEW = (make_rows(seed) for seed in range(3))
STOP = {"learning_rate": 0.5, "n_estimators": 40, "max_depth": 3, "random_state": 0}
BOOSTERS = {
    "LightGBM": (
        LGBMClassifier(**STOP, n_jobs=1, verbose=-1),
        {"callbacks": [early_stopping(3, verbose=False)]},
    ),
    "XGBoost": (
        XGBClassifier(**STOP, colsample_bytree=0.7, early_stopping_rounds=3, n_jobs=1),
        {"verbose": False},
    ),
    "CatBoost": (
        CatBoostClassifier(**STOP, thread_count=1, allow_writing_files=False),
        {"early_stopping_rounds": 3, "verbose": False},
    ),
}
LIGHT = BOOSTERS["LightGBM"][0]


def auditor(model, **settings):
    return PersonalizationAuditor(model, group_features=["g"], **settings)


def encode(columns, sparse=False):
    return make_column_transformer(
        (OneHotEncoder(sparse_output=sparse), columns),
        remainder=StandardScaler(),
        sparse_threshold=float(sparse),
    )


def stopped_early(steps, booster, X, V, wrap=lambda model: model):
    """Return a model and its fit parameters, as a user would write them."""
    model, params = BOOSTERS[booster]
    if steps is None:
        return wrap(clone(model)), {"eval_set": [(V, v)], **params}
    params = {"eval_set": [(clone(steps).fit(X).transform(V), v)], **params}
    pipeline = Pipeline([("prepare", clone(steps)), ("m", clone(model))])
    return wrap(pipeline), {f"m__{name}": value for name, value in params.items()}


def check_blind_twin(booster, steps, by_hand, **options):
    model, params = stopped_early(steps, booster, X, V, **options)
    fitted = auditor(model).fit(X, y, **params)
    rest = [table.iloc[:, 1:] for table in (X, V, NEW[0])]
    model, params = stopped_early(by_hand, booster, *rest[:2])
    expected = model.fit(rest[0], y, **params).predict_proba(rest[2])
    assert_allclose(fitted.blind_estimator_.predict_proba(NEW[0]), expected, atol=1e-9)
    return fitted


@pytest.mark.parametrize("booster", BOOSTERS)
def test_early_stopping_equals_a_twin_built_by_hand(booster):
    assert not check_blind_twin(booster, None, None).audit(*NEW).caveats
    fitted = check_blind_twin(booster, encode(["g", "code"]), encode(["code"]))
    (caveat,) = fitted.audit(*NEW).caveats
    assert "The validation set 'm__eval_set' steered training" in caveat


@pytest.mark.parametrize(
    ("steps", "by_hand"),
    [
        (StandardScaler(), StandardScaler()),
        (encode([0, 1], sparse=True), encode([0], sparse=True)),
        (
            encode(["g", "code"]).set_output(transform="pandas"),
            encode(["code"]).set_output(transform="pandas"),
        ),
        (make_pipeline(SimpleImputer(), encode([0, 1])), encode([0])),
    ],
)
def test_early_stopping_behind_other_steps(steps, by_hand):
    check_blind_twin("XGBoost", steps, by_hand)


@pytest.mark.parametrize("booster", BOOSTERS)
def test_early_stopping_with_an_attribute_of_text(booster):
    model, params = BOOSTERS[booster]
    train, valid, new = (t.assign(g=t.g.map("g{}".format)) for t in (X, V, NEW[0]))
    fitted = auditor(model).fit(train, y, eval_set=[(valid, v)], **params)
    assert fitted.group_encoding_ == "onehot"
    plain = [t.drop(columns="g") for t in (X, V, NEW[0])]
    by_hand = clone(model).fit(plain[0], y, eval_set=[(plain[1], v)], **params)
    assert_allclose(
        fitted.blind_estimator_.predict_proba(new), by_hand.predict_proba(plain[2])
    )
    explicit = auditor(model, group_encoding="onehot")
    explicit.fit(X, y, eval_set=[(V, v)], **params)
    assert_allclose(fitted.predict_proba(new), explicit.predict_proba(NEW[0]))


def test_early_stopping_within_a_search():
    def wrap(model):
        return GridSearchCV(model, {"m__max_depth": [3]}, cv=2)

    check_blind_twin("LightGBM", encode([0, 1]), encode([0]), wrap=wrap)


def test_a_pipeline_may_transform_the_validation_set_itself():
    params = {"eval_X": V, "eval_y": v, **BOOSTERS["LightGBM"][1]}
    with sklearn.config_context(enable_metadata_routing=True):
        booster = clone(LIGHT).set_fit_request(**dict.fromkeys(params, True))
        model = Pipeline([("pca", PCA()), ("m", booster)], transform_input=["eval_X"])
        found = auditor(model).fit(X, y, **params).blind_estimator_
        model.fit(X.iloc[:, 1:], y, **params | {"eval_X": V.iloc[:, 1:]})
        assert_allclose(found.predict_proba(V), model.predict_proba(V.iloc[:, 1:]))


def test_a_validation_set_that_cannot_be_converted_is_refused():
    model, params = stopped_early(PCA(), "LightGBM", X, V)
    with pytest.raises(ValueError, match="with its transform_input"):
        auditor(model).fit(X, y, **params)
    model, _ = stopped_early(encode([0]), "LightGBM", X, V)
    with pytest.raises(ValueError, match="has 4 columns, but the Pipeline hands"):
        auditor(model).fit(X, y, m__eval_set=[(V, v)])


def test_a_pool_keeps_the_columns_in_place():
    model, params = BOOSTERS["CatBoost"]
    fitted = auditor(model).fit(X, y, eval_set=Pool(V, v), **params)
    assert fitted.blinding_ == "constant"
    assert "cannot be recognized" in fitted.audit(*NEW).caveats[1]


def test_folds_validate_on_the_whole_set_even_if_it_is_as_long_as_x():
    stop = BOOSTERS["LightGBM"][1]
    one = auditor(LIGHT, cv=2, metric="brier").fit(X, y, eval_X=V, eval_y=v, **stop)
    assert one.audit() == clone(one).fit(X, y, eval_set=[(V, v)], **stop).audit()


@pytest.mark.parametrize(
    ("model", "params", "message"),
    [
        (LIGHT, {"init_score": X.u}, "an offset, 'init_score'"),
        (XGBClassifier(**STOP), {"base_margin": X.u}, "an offset, 'base_margin'"),
        (LIGHT, {"init_model": clone(LIGHT).fit(V, v)}, "onward from 'init_model'"),
        (
            make_pipeline(SGDClassifier()),
            {"sgdclassifier__coef_init": np.ones(4)},
            "onward from",
        ),
    ],
)
def test_parameters_that_void_the_comparison(model, params, message):
    with pytest.warns(AuditWarning, match=message):
        fitted = auditor(model).fit(X, y, **params)
    assert any(message in caveat for caveat in fitted.audit(*NEW).caveats)
    assert ("Do not decide" in str(fitted.audit(*NEW))) is ("offset" in message)


def test_weights_for_a_searchs_scorer_under_an_alias():
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("accuracy").set_score_request(sample_weight="w")
        model = LogisticRegression().set_fit_request(sample_weight=False)
        search = GridSearchCV(model, {"tol": [0.01]}, scoring=scorer, cv=2)
        fitted = auditor(search).fit(X, y, w=X.code + 1)
    assert fitted.blinding_ == "drop"
    (caveat,) = fitted.audit(*NEW).caveats
    assert "Sample weights" in caveat


def test_an_unknown_parameter_is_not_taken_for_weights():
    class Fair(LogisticRegression):
        def fit(self, X, y, sensitive_features):
            return super().fit(X, y)

    fitted = auditor(Fair()).fit(X, y, sensitive_features=X.g)
    caveats = " ".join(fitted.audit(*NEW).caveats)
    assert "'sensitive_features', whose effect the auditor does not know" in caveats
    assert "weights" not in caveats
