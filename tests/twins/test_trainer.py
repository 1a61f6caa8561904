"""The twins differ in the attributes and in nothing else."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    Normalizer,
    OneHotEncoder,
    StandardScaler,
)
from sklearn.svm import SVC
from xgboost import XGBClassifier

from sklearn_bop import AuditWarning, PersonalizationAuditor
from sklearn_bop._twins.responses import finest_response


def make_rows(seed, n=500):
    """The attribute comes first and is large, so a shift or a constant would show."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"g": rng.choice([100.0, 101.0, 102.0], n)})
    X["code"] = rng.integers(0, 4, n).astype(float)
    X["u"], X["v"] = rng.normal(size=(2, n))
    signal = X.u - X.v**2 + 2 * (X.code % 2) + 0.5 * (X.g - 101)
    return X, (signal + rng.normal(size=n) > 0).to_numpy().astype(int)


(X, y), (X_new, y_new) = make_rows(0), make_rows(1)


def columns(one_hot, scaled):
    return ColumnTransformer(
        [("c", OneHotEncoder(), one_hot), ("n", StandardScaler(), scaled)]
    )


def keep():
    return ColumnTransformer([], remainder="passthrough")


def branch(transformer, selection):
    return ColumnTransformer([("b", transformer, selection)], remainder="passthrough")


def boosting(**settings):
    return HistGradientBoostingClassifier(max_iter=10, random_state=0, **settings)


def searched(*candidates):
    steps = [("pre", StandardScaler()), ("model", LogisticRegression())]
    return GridSearchCV(Pipeline(steps), {"pre": list(candidates)}, cv=2)


def calibrated(model):
    return CalibratedClassifierCV(model, cv=2)


def lightgbm(**settings):
    return LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1, **settings)


def xgboost(**settings):
    return XGBClassifier(n_estimators=10, n_jobs=1, **settings)


LR = LogisticRegression()
# The model, the same one written by hand without the attribute, and the blinding.
CASES = {
    "linear": (LR, LR, "drop"),
    "by name": (
        make_pipeline(columns(["g", "code"], ["u", "v"]), LR),
        make_pipeline(columns(["code"], ["u", "v"]), LR),
        "constant",
    ),
    "by position": (
        make_pipeline(columns([0, 1], [2, 3]), LR),
        make_pipeline(columns([0], [1, 2]), LR),
        "constant",
    ),
    "categorical_features": (
        boosting(categorical_features=[1]),
        boosting(categorical_features=[0]),
        "constant",
    ),
    "monotonic_cst": (
        boosting(monotonic_cst=[0, 0, 1, 0]),
        boosting(monotonic_cst=[0, 1, 0]),
        "constant",
    ),
    "grid of transformers": (
        calibrated(searched(columns([0, 1], [2, 3]))),
        calibrated(searched(columns([0], [1, 2]))),
        "constant",
    ),
    "grid of constraints": (
        GridSearchCV(
            make_pipeline(keep(), boosting()),
            {"histgradientboostingclassifier__monotonic_cst": [[0, 0, 1, 0]]},
            cv=2,
        ),
        boosting(monotonic_cst=[0, 1, 0]),
        "constant",
    ),
    "grid of models": (
        GridSearchCV(Pipeline([("pre", keep()), ("m", LR)]), {"m": [QDA()]}, cv=2),
        QDA(),
        "constant",
    ),
    "plain grid": (searched("passthrough"), LR, "drop"),
    "QDA": (QDA(), QDA(), "drop"),
    "SVC": (SVC(), SVC(), "drop"),
    "QDA behind": (make_pipeline(keep(), QDA()), QDA(), "constant"),
    "SVC behind": (make_pipeline(keep(), SVC()), SVC(), "constant"),
    "SVC behind a frame": (
        make_pipeline(keep().set_output(transform="pandas"), SVC()),
        SVC(),
        "constant",
    ),
    "mixed in a branch": (
        make_pipeline(branch(Normalizer(), ["g", "u", "v"]), LR),
        make_pipeline(branch(Normalizer(), ["u", "v"]), LR),
        "constant",
    ),
    "mixed in a slice": (
        make_pipeline(make_pipeline(branch(Normalizer(), slice("g", "u")), PCA()), LR),
        make_pipeline(branch(Normalizer(), ["code", "u"]), PCA(), LR),
        "constant",
    ),
    "mixed in the remainder": (
        make_pipeline(
            ColumnTransformer([("s", StandardScaler(), [-1])], remainder=Normalizer()),
            LR,
        ),
        make_pipeline(
            ColumnTransformer([("s", StandardScaler(), [-1])], remainder=Normalizer()),
            LR,
        ),
        "constant",
    ),
    "mixed in a candidate": (
        searched(branch(Normalizer(), [True, False, True, True])).set_params(
            estimator__pre=keep()
        ),
        make_pipeline(branch(Normalizer(), ["u", "v"]), LR),
        "constant",
    ),
    "branch that fails on a constant": (
        make_pipeline(
            branch(
                make_pipeline(
                    OneHotEncoder(drop="first", sparse_output=False), StandardScaler()
                ),
                ["g"],
            ),
            LR,
        ),
        LR,
        "constant",
    ),
    "branch that a grid switches on": (
        GridSearchCV(
            Pipeline([("pre", branch("drop", ["g"])), ("m", SVC())]),
            {"pre__b": ["passthrough"]},
            cv=2,
        ),
        SVC(),
        "constant",
    ),
    "positions after the branches": (
        make_pipeline(keep(), boosting(categorical_features=[1])),
        boosting(categorical_features=[0]),
        "constant",
    ),
    "step before the branches": (
        make_pipeline(SimpleImputer(), keep(), QDA()),
        QDA(),
        "constant",
    ),
    "SVC nested": (make_pipeline(make_pipeline(keep(), SVC())), SVC(), "constant"),
    "normalizer behind": (
        make_pipeline(keep(), Normalizer(), SVC()),
        make_pipeline(Normalizer(), SVC()),
        "constant",
    ),
    "LightGBM": (lightgbm(), lightgbm(), "drop"),
    "LightGBM constraints": (
        lightgbm(monotone_constraints=[0, 0, 1, 0]),
        lightgbm(monotone_constraints=[0, 1, 0]),
        "constant",
    ),
    "XGBoost": (xgboost(), xgboost(), "drop"),
    "XGBoost constraints": (
        xgboost(monotone_constraints="(0,0,1,0)"),
        xgboost(monotone_constraints="(0,1,0)"),
        "constant",
    ),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("case", CASES)
def test_both_invariants_and_the_blind_twin_built_by_hand(case):
    model, by_hand, blinding = CASES[case]
    auditor = PersonalizationAuditor(model, group_features=["g"]).fit(X, y)
    assert auditor.blinding_ == blinding
    bare = clone(model).fit(X, y)
    assert_allclose(finest_response(auditor, X_new), finest_response(bare, X_new))
    blind = finest_response(auditor.blind_estimator_, X_new)
    for other in (X_new.g.to_numpy()[::-1], 7.0, np.nan):
        changed = X_new.assign(g=other)
        assert_array_equal(finest_response(auditor.blind_estimator_, changed), blind)
    by_hand = clone(by_hand).fit(X.iloc[:, 1:], y)
    assert_allclose(blind, finest_response(by_hand, X_new.iloc[:, 1:]), atol=1e-9)
    assert auditor.audit(X_new, y_new)._results.provenance.caveats == ()


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        sparse.csr_array,
        sparse.csc_matrix,
        pl.from_pandas,
        lambda X: pd.DataFrame(X.to_numpy()),
    ],
)
@pytest.mark.parametrize("case", ["by position", "SVC"])
def test_twins_do_not_depend_on_the_container(case, convert):
    model = CASES[case][0]
    if sparse.issparse(convert(X)) and case == "by position":
        model = make_pipeline(keep(), SVC())
    expected = PersonalizationAuditor(model, group_features=[0]).fit(X, y)
    found = clone(expected).fit(convert(X), y)
    assert_allclose(
        finest_response(found.blind_estimator_, convert(X_new)),
        finest_response(expected.blind_estimator_, X_new),
        atol=1e-9,
    )


def test_a_fit_parameter_that_points_at_columns_keeps_them_in_place():
    auditor = PersonalizationAuditor(lightgbm(), group_features=[0])
    auditor.fit(X.to_numpy(), y, categorical_feature=[1])
    by_hand = lightgbm().fit(X.to_numpy()[:, 1:], y, categorical_feature=[0])
    assert auditor.blinding_ == "constant"
    assert_allclose(
        auditor.blind_estimator_.predict_proba(X_new.to_numpy()),
        by_hand.predict_proba(X_new.to_numpy()[:, 1:]),
    )


def test_a_bias_column_survives_for_a_model_without_an_intercept():
    model = make_pipeline(
        SimpleImputer(), keep(), LogisticRegression(fit_intercept=False)
    )
    table = X.assign(g=X.g - 100, bias=1.0)[["bias", "g", "code", "u", "v"]]
    auditor = PersonalizationAuditor(model, group_features=["g"]).fit(table, y)
    rest = table.drop(columns="g")
    expected = clone(model).fit(rest, y).predict_proba(rest)
    assert_allclose(auditor.blind_estimator_.predict_proba(table), expected)


def test_an_unknown_estimator_is_column_aware_and_says_so():
    class Custom(SVC):
        pass

    auditor = PersonalizationAuditor(Custom(), group_features=["g"]).fit(X, y)
    assert (auditor.blinding_, auditor.group_encoding_) == ("constant", "passthrough")
    caveats = auditor.audit(X_new, y_new)._results.provenance.caveats
    assert "held_constant" in [one.code for one in caveats]


@pytest.mark.parametrize(
    "setting",
    [
        {"group_encoding": "onehot"},
        {"group_encoding": "intersectional"},
        {"blinding": "drop"},
    ],
)
def test_columns_of_an_aware_estimator_cannot_be_moved(setting):
    auditor = PersonalizationAuditor(
        CASES["by position"][0], group_features=[0], **setting
    )
    with pytest.raises(ValueError, match="column-aware"):
        auditor.fit(X, y)


def test_a_separate_blind_estimator_may_take_the_dropped_columns():
    model, by_hand, _ = CASES["by position"]
    auditor = PersonalizationAuditor(
        model, group_features=[0], blind_estimator=by_hand, blinding="drop"
    ).fit(X, y)
    expected = clone(by_hand).fit(X.iloc[:, 1:], y).predict_proba(X_new.iloc[:, 1:])
    assert_allclose(auditor.blind_estimator_.predict_proba(X_new), expected)


@pytest.mark.parametrize(
    ("encoding", "extra"), [("auto", 5), ("onehot", 5), ("intersectional", 6)]
)
def test_encodings_equal_dummies_made_by_hand(auditor, train, test, encoding, extra):
    def dummies(table):
        attributes = table[["sex", "age_group"]]
        if encoding == "intersectional":
            attributes = table.sex + table.age_group
        return np.hstack([table.iloc[:, 2:], pd.get_dummies(attributes)])

    fitted = auditor(group_encoding=encoding).fit(*train)
    assert fitted.personalized_estimator_[-1].n_features_in_ == 3 + extra
    expected = (
        clone(LR).fit(dummies(train[0]), train[1]).predict_proba(dummies(test[0]))
    )
    assert_allclose(fitted.predict_proba(test[0]), expected, atol=1e-9)


def test_text_attributes_reach_qda_with_full_rank(auditor, train, test):
    assert auditor(QDA()).fit(*train).score(*test) > 0.7


def test_categories_survive_being_held_constant(auditor, train, test):
    kinds = {
        name: pd.CategoricalDtype(train[0][name].unique())
        for name in ("sex", "age_group")
    }
    for model in (xgboost(enable_categorical=True), lightgbm(), boosting()):
        fitted = auditor(model, group_encoding="passthrough", blinding="constant")
        fitted.fit(train[0].astype(kinds), train[1])
        expected = clone(model).fit(train[0].iloc[:, 2:], train[1])
        assert_allclose(
            fitted.blind_estimator_.predict_proba(test[0].astype(kinds)),
            expected.predict_proba(test[0].iloc[:, 2:]),
        )


def test_decoupled_models(auditor, train, test):
    X, y = train[0], train[1].copy()
    one_class = (X.sex == "male") & (X.age_group == "18-39")
    y[one_class] = 1
    weights = np.linspace(1, 2, len(y))
    fitted = auditor(group_encoding="decoupled").fit(X, y, sample_weight=weights)
    own = (X.sex == "female") & (X.age_group == "65+")
    by_hand = clone(LR).fit(X[own].iloc[:, 2:], y[own], sample_weight=weights[own])
    found = fitted.predict_proba(X)
    assert_allclose(found[own], by_hand.predict_proba(X[own].iloc[:, 2:]))
    blind = fitted.blind_estimator_
    assert_allclose(found[one_class], blind.predict_proba(X[one_class]))
    unseen = test[0].assign(sex="other")
    assert_allclose(fitted.decision_function(unseen), blind.decision_function(unseen))
    assert fitted.score(*test) > blind.score(*test)
    with pytest.raises(
        ValueError, match=r"could not fit the group \('male', '18-39'\)"
    ):
        auditor(CalibratedClassifierCV(cv=15), group_encoding="decoupled").fit(*train)


def test_decoupled_groups_that_lack_a_class(auditor, train):
    X, y = train[0], np.where(train[0].sex == "male", 2 * train[1], np.arange(1500) % 3)
    fitted = auditor(
        group_encoding="decoupled", group_features=["sex", "age_group"]
    ).fit(X, y)
    found = fitted.predict_proba(X)
    assert (found[X.sex == "male", 1] == 0).all()
    assert_array_equal(found.argmax(axis=1), fitted.predict(X))
    assert not hasattr(fitted, "decision_function")


def test_a_dummy_serves_when_only_attributes_are_left(auditor, train, test):
    fitted = auditor().fit(train[0].iloc[:, :2], train[1])
    found = fitted.blind_estimator_.predict_proba(test[0].iloc[:, :2])
    assert_allclose(found[:, 1], train[1].mean())


def test_both_twins_get_the_same_seeds(auditor, train):
    forest = RandomForestClassifier(n_estimators=2)
    search = RandomizedSearchCV(
        make_pipeline(KNeighborsClassifier()),
        {"kneighborsclassifier": [forest]},
        n_iter=1,
        cv=KFold(2, shuffle=True),
    )

    def seeds(twin):
        found = twin[-1]
        return (
            found.random_state,
            found.cv.random_state,
            found.best_estimator_[0].random_state,
        )

    one, again, other = (auditor(search, random_state=s).fit(*train) for s in (0, 0, 1))
    expected = seeds(one.personalized_estimator_)
    assert len(set(expected) - {None}) == 3
    assert seeds(one.blind_estimator_) == seeds(again.blind_estimator_) == expected
    assert seeds(other.blind_estimator_) != expected
    assert (forest.random_state, search.cv.random_state) == (None, None)


def test_warns_when_the_estimator_ignores_the_attributes():
    model = make_pipeline(columns(["code"], ["u"]), LR)
    auditor = PersonalizationAuditor(model, group_features=["g"])
    with pytest.warns(AuditWarning, match="ignoring the attributes"):
        auditor.fit(X, y)
    with pytest.warns(AuditWarning, match="ignoring the attributes"):
        audit = auditor.audit(X_new, y_new)
    assert "ignoring" in audit.caveats[0]
    assert "WARNING" in audit.summary()
    # Both of these fit their training rows perfectly, which is no cause for a warning.
    PersonalizationAuditor(KNeighborsClassifier(1), group_features=["g"]).fit(X, y)
