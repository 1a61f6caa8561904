"""Fit parameters reach each twin in the form it needs, or the user is told."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from catboost import CatBoostClassifier, Pool
from lightgbm import LGBMClassifier, early_stopping
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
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


def caveats(fitted, rows=NEW[0]):
    """Return the severity of each caveat about the training, by its code."""
    found = fitted.audit(rows, NEW[1])._results.caveats
    # The groups of these rows truly differ, so every personalized model widens a gap.
    return {one.code: one.severity for one in found if one.code != "widened_gap"}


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
    assert not caveats(check_blind_twin(booster, None, None))
    fitted = check_blind_twin(booster, encode(["g", "code"]), encode(["code"]))
    assert list(caveats(fitted)) == ["unseen_validation"]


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
    assert "unseen_validation" in caveats(fitted)


def test_folds_validate_on_the_whole_set_even_if_it_is_as_long_as_x():
    stop = BOOSTERS["LightGBM"][1]
    one = auditor(LIGHT, cv=2, metric="brier").fit(X, y, eval_X=V, eval_y=v, **stop)
    assert one.audit() == clone(one).fit(X, y, eval_set=[(V, v)], **stop).audit()


@pytest.mark.parametrize(
    ("model", "params", "code"),
    [
        (LIGHT, {"init_score": X.u}, "offset"),
        (XGBClassifier(**STOP), {"base_margin": X.u}, "offset"),
        (LIGHT, {"init_model": clone(LIGHT).fit(V, v)}, "warm_start"),
        (
            make_pipeline(SGDClassifier()),
            {"sgdclassifier__coef_init": np.ones(4)},
            "warm_start",
        ),
    ],
)
def test_parameters_that_void_the_comparison(model, params, code):
    with pytest.warns(AuditWarning, match=next(iter(params))):
        fitted = auditor(model).fit(X, y, **params)
    assert caveats(fitted)[code] == "blocker"


def test_weights_for_a_searchs_scorer_under_an_alias():
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("accuracy").set_score_request(sample_weight="w")
        model = LogisticRegression().set_fit_request(sample_weight=False)
        search = GridSearchCV(model, {"tol": [0.01]}, scoring=scorer, cv=2)
        fitted = auditor(search).fit(X, y, w=X.code + 1)
    assert fitted.blinding_ == "drop"
    assert list(caveats(fitted)) == ["training_weights"]


def test_an_unknown_parameter_is_not_taken_for_weights():
    class Fair(LogisticRegression):
        def fit(self, X, y, sensitive_features):
            return super().fit(X, y)

    fitted = auditor(Fair()).fit(X, y, sensitive_features=X.g)
    assert "unknown_parameter" in caveats(fitted)
    assert "training_weights" not in caveats(fitted)


@pytest.mark.parametrize("n_sets", [1, 2])
def test_validation_sets_may_come_in_a_tuple(n_sets):
    model, params = BOOSTERS["XGBoost"]
    sets = [(X, y), (V, v)][-n_sets:]
    as_list, as_tuple = (
        auditor(model).fit(X, y, eval_set=kind(sets), **params).audit(*NEW)
        for kind in (list, tuple)
    )
    assert as_tuple == as_list


@pytest.mark.parametrize(
    ("booster", "settings", "params"),
    [
        ("LightGBM", {"metric": ["auc", "binary_logloss"]}, {}),
        ("LightGBM", {"random_state": np.random.default_rng(0)}, {}),
        ("LightGBM", {"monotone_constraints_method": "basic"}, {}),
        ("LightGBM", {}, {"categorical_feature": "auto", "feature_name": "auto"}),
        ("LightGBM", {}, {"categorical_feature": [], "eval_set": []}),
        ("XGBoost", {"monotone_constraints": "()", "interaction_constraints": ""}, {}),
        ("CatBoost", {}, {"cat_features": [], "verbose": False}),
    ],
)
def test_settings_that_point_at_no_column(booster, settings, params):
    model = clone(BOOSTERS[booster][0]).set_params(n_estimators=5, **settings)
    if booster == "XGBoost":
        model.set_params(early_stopping_rounds=None)
    assert auditor(model).fit(X, y, **params).blinding_ == "drop"


def lacking_a_class(X, y):
    """Return three classes, of which the group 1 lacks the middle one."""
    labels = y + (X.u > 0.5).to_numpy()
    return np.where((X.g == 1) & (labels == 1), 0, labels)


@pytest.mark.parametrize(
    ("model", "weights", "settings"),
    [
        (XGBClassifier, "sample_weight_eval_set", {}),
        (XGBClassifier, "sample_weight_eval_set", {"eval_metric": "mlogloss"}),
        (
            XGBClassifier,
            "sample_weight_eval_set",
            {"objective": "multi:softprob", "num_class": 3},
        ),
        (LGBMClassifier, "eval_sample_weight", {"class_weight": {0: 1, 1: 2, 2: 3}}),
        (
            LGBMClassifier,
            "eval_sample_weight",
            {"objective": "multiclass", "num_class": 3},
        ),
    ],
)
def test_a_group_that_lacks_a_class(model, weights, settings):
    quiet = {"verbose": -1} if model is LGBMClassifier else {}
    booster = model(n_estimators=10, learning_rate=0.5, n_jobs=1, **quiet, **settings)
    labels = lacking_a_class(X, y)
    params = {"eval_set": [(V, lacking_a_class(V, v))], weights: [V.code + 1.0]}
    fitted = auditor(booster, group_encoding="decoupled").fit(X, labels, **params)
    rows, labels = X[X.g == 1], labels[X.g == 1]
    chances = fitted.predict_proba(rows)
    assert_allclose(chances[:, [0, 2]].sum(axis=1), 1, atol=1e-6)
    assert (fitted.predict(rows) == chances.argmax(axis=1)).all()
    assert (fitted.predict(rows) == labels).mean() > 0.85


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1),
        XGBClassifier(n_estimators=5, n_jobs=1, enable_categorical=True),
        make_pipeline(HistGradientBoostingClassifier(max_iter=5)),
    ],
)
def test_a_booster_keeps_its_own_categories(model):
    rows, new = (
        table.assign(g=pd.Categorical.from_codes(table.g, list("pqr")))
        for table in (X, NEW[0])
    )
    kept = auditor(model).fit(rows, y)
    own = clone(model).fit(rows, y)
    assert_allclose(kept.predict_proba(new), own.predict_proba(new))


def test_lightgbm_is_spared_the_categories_of_polars():
    # It would end the process on them.
    rows = pl.from_pandas(X).with_columns(pl.col("g").cast(str).cast(pl.Categorical))
    model = LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1)
    assert auditor(model).fit(rows, y).group_encoding_ == "onehot"


def test_categories_are_encoded_if_they_may_reach_another_model():
    rows = X.assign(g=pd.Categorical.from_codes(X.g, list("pqr")))
    trees = HistGradientBoostingClassifier(max_iter=2)
    for model in (
        BaggingClassifier(trees, n_estimators=2),
        GridSearchCV(Pipeline([("last", trees)]), {"last": [LogisticRegression()]}),
    ):
        assert auditor(model).fit(rows, y).group_encoding_ == "onehot"


@pytest.mark.parametrize("scale", [False, True])
def test_a_validation_set_behind_a_resampler(scale):
    pipelines = pytest.importorskip("imblearn.pipeline", exc_type=ImportError)
    from imblearn.under_sampling import RandomUnderSampler

    def by_hand(rows, valid):
        steps = [("thin", RandomUnderSampler(random_state=0))]
        if scale:
            steps.append(("scale", StandardScaler()))
            thinned = clone(steps[0][1]).fit_resample(rows, y)[0]
            valid = StandardScaler().fit(thinned).transform(valid)
        trees = XGBClassifier(**STOP, early_stopping_rounds=3, n_jobs=1)
        params = {"trees__eval_set": [(valid, v)], "trees__verbose": False}
        model = pipelines.Pipeline([*steps, ("trees", trees)])
        return model.fit(rows, y, **params), params

    own, params = by_hand(X, V)
    blind, _ = by_hand(X.drop(columns="g"), V.drop(columns="g"))
    fitted = auditor(clone(own)).fit(X, y, **params)
    assert_allclose(fitted.predict_proba(NEW[0]), own.predict_proba(NEW[0]))
    assert_allclose(
        fitted.blind_estimator_.predict_proba(NEW[0]),
        blind.predict_proba(NEW[0].drop(columns="g")),
    )


@pytest.mark.parametrize("wrap", [FrozenEstimator, lambda booster: booster])
def test_a_native_booster_is_sent_to_audit_predictions(wrap):
    light = LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1).fit(X, y).booster_
    extreme = XGBClassifier(n_estimators=2, n_jobs=1).fit(X, y).get_booster()
    for booster in map(wrap, (light, extreme)):
        with pytest.raises(TypeError, match="audit_predictions"):
            auditor(booster, blind_estimator=booster).fit(X, y)
