"""The exported twin goes wherever the user's own model does: skops, ONNX, a pickle."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.compose import make_column_transformer as by_column
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from xgboost import XGBClassifier

from sklearn_bop import PersonalizationAuditor
from sklearn_bop._twins.tables import take_columns

TEXT, NUMBERS = ["site", "ward"], ["u", "v"]
LEVELS = [["p", "q", "r"], ["day", "night", "other"]]
LR = LogisticRegression()


def make_rows(seed, n):
    """The attributes are `site` and `g`, at the positions 0 and 2."""
    rng = np.random.default_rng(seed)
    site, ward = rng.integers(3, size=n), rng.choice(3, n, p=[0.5, 0.45, 0.05])
    g, (u, v) = rng.integers(2, 4, size=n), rng.normal(size=(2, n)).astype(np.float32)
    X = pd.DataFrame({"site": site, "u": u, "g": g, "ward": ward, "v": v})
    return X, (u + v + site + g + ward + rng.normal(size=n) > 4).astype(int)


(CODES, y), (NEW_CODES, _) = make_rows(0, 300), make_rows(1, 60)


def as_text(X):
    pairs = zip(TEXT, LEVELS, strict=True)
    return X.assign(**{name: np.array(levels)[X[name]] for name, levels in pairs})


def as_categories(X):
    return as_text(X).astype(dict.fromkeys(TEXT, "category"))


def as_array(X):
    return X.to_numpy(dtype=np.float32)


def encoding(encoder, model=LR, **settings):
    columns = by_column((encoder, TEXT), (StandardScaler(), NUMBERS), **settings)
    return make_pipeline(columns, model)


def constrained(width):
    """A model that needs every column to stay in its place."""
    rising = [0] * (width - 1) + [1]
    return RandomForestClassifier(3, max_depth=3, monotonic_cst=rising, random_state=0)


def through_skops(model):
    """Return the types that must be trusted, and the loaded model."""
    data = skops.io.dumps(model)
    types = skops.io.get_untrusted_types(data=data)
    return set(types), skops.io.loads(data, trusted=types)


def through_onnx(model, X):
    """Return the chances of class 1, with an input per column if `X` holds text."""
    # skl2onnx 1.20 cannot be imported beside scikit-learn 1.10, for any model.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    runtime = pytest.importorskip("onnxruntime")
    if isinstance(X, pd.DataFrame) and "ward" in X and X.ward.dtype.kind == "O":
        X = X.astype({name: object for name in TEXT if name in X})
        inputs = {name: X[[name]].to_numpy() for name in X}
    else:
        X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float32)
        inputs = {"X": X}
    graph = skl2onnx.to_onnx(model, X[:1]).SerializeToString()
    session = runtime.InferenceSession(graph)
    used = {one.name: inputs[one.name] for one in session.get_inputs()}
    return [chances[1] for chances in session.run(None, used)[1]]


def check_ships(model, convert, onnx=True, blind_to=None, more_types=()):
    X, new = convert(CODES), convert(NEW_CODES)
    auditor = PersonalizationAuditor(
        model, group_features=[0, 2], blind_to=blind_to, random_state=0
    ).fit(X, y)
    exported, expected = (
        auditor.export_blind(),
        auditor.blind_estimator_.predict_proba(new),
    )
    new = take_columns(new, [1, 2, 3, 4] if blind_to else [1, 3, 4])
    assert_allclose(exported.predict_proba(new), expected, atol=1e-6)
    assert b"sklearn_bop" not in pickle.dumps(exported)
    types, loaded = through_skops(exported)
    assert types <= through_skops(clone(model).fit(X, y))[0].union(more_types)
    assert_allclose(loaded.predict_proba(new), expected, atol=1e-6)
    if onnx:
        assert_allclose(through_onnx(exported, new), expected[:, 1], atol=1e-5)
    return exported


USUAL, LISTED = encoding(OneHotEncoder()), encoding(OneHotEncoder(categories=LEVELS))
DENSE = OneHotEncoder(categories=LEVELS, sparse_output=False)
PIPELINES = {
    "usual": USUAL,
    "listed categories": LISTED,
    "an unseen category": encoding(
        OneHotEncoder(categories=[LEVELS[0], [*LEVELS[1], "unseen"]])
    ),
    "dropped categories": encoding(OneHotEncoder(drop=["q", "day"])),
    "ordinal": encoding(OrdinalEncoder(categories=LEVELS)),
    "imputed": encoding(
        make_pipeline(
            SimpleImputer(missing_values="", strategy="constant", fill_value="none"),
            OneHotEncoder(categories=LEVELS),
        )
    ),
    "positions": make_pipeline(
        by_column((OneHotEncoder(), [0, 3]), (StandardScaler(), [1, 4])), LR
    ),
    "remainder": make_pipeline(
        by_column((OneHotEncoder(), [*TEXT, "g"]), remainder="passthrough"), LR
    ),
    "selector": make_pipeline(
        by_column(
            (OneHotEncoder(), make_column_selector(dtype_exclude="number")),
            (StandardScaler(), NUMBERS),
        ),
        LR,
    ),
    "the only sparse branch": make_pipeline(
        by_column(
            (OneHotEncoder(categories=[list("pqrstuvwxyz")]), ["site"]),
            (StandardScaler(), NUMBERS),
        ),
        LR,
    ),
    "nested": make_pipeline(make_pipeline(USUAL[0], StandardScaler()), LR),
    "union": make_pipeline(
        make_union(
            by_column((OneHotEncoder(), TEXT)), by_column((StandardScaler(), NUMBERS))
        ),
        LR,
    ),
    "frames": clone(encoding(DENSE)).set_output(transform="pandas"),
    "constrained": encoding(DENSE, constrained(8)),
    "constrained and sparse": encoding(
        OneHotEncoder(categories=LEVELS), constrained(8), sparse_threshold=1
    ),
    "search": GridSearchCV(LISTED, {"logisticregression__C": [0.1, 1]}, cv=2),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_pipelines_that_encode_text(name):
    check_ships(PIPELINES[name], as_text)


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(LISTED, cv=2),
        VotingClassifier([("a", USUAL), ("b", "drop"), ("c", LISTED)], voting="soft"),
        StackingClassifier([("a", LISTED)], cv=2),
        encoding(TargetEncoder()),
        encoding(OneHotEncoder(categories=LEVELS, min_frequency=30)),
        clone(encoding(DENSE, constrained(8))).set_output(transform="pandas"),
        make_pipeline(
            ColumnTransformer([("a", DENSE, TEXT)], transformer_weights={"a": 3.0}),
            constrained(6),
        ),
        make_pipeline(
            by_column((OneHotEncoder(), ["site"]), (TfidfVectorizer(), "ward")), LR
        ),
        make_pipeline(
            by_column(
                (OneHotEncoder(), TEXT), (FunctionTransformer(np.tanh), ["u", "g"])
            ),
            LR,
        ),
        # To XGBoost, a zero is missing if the matrix is sparse.
        make_pipeline(
            by_column(
                (OneHotEncoder(categories=LEVELS[:1]), ["site"]),
                (OrdinalEncoder(), ["ward"]),
                sparse_threshold=1,
            ),
            XGBClassifier(n_estimators=3, n_jobs=1),
        ),
        HistGradientBoostingClassifier(max_iter=3, categorical_features=TEXT),
    ],
)
def test_models_that_ship_without_onnx(model):
    check_ships(model, as_text, onnx=False)


@pytest.mark.parametrize("model", [LISTED, PIPELINES["search"], PIPELINES["positions"]])
def test_the_export_is_the_model_that_the_user_would_have_written(model):
    exported = check_ships(model, as_text, onnx=False)
    X = as_text(CODES).drop(columns=["site", "g"])
    assert list(exported.feature_names_in_) == list(X)
    steps = getattr(exported, "best_estimator_", exported)
    assert list(steps.named_steps) == ["columntransformer", "logisticregression"]
    again = clone(exported).fit(X, y)
    assert_allclose(again.predict_proba(X), exported.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    "scaler", [StandardScaler(), MinMaxScaler(), MaxAbsScaler(), RobustScaler()]
)
def test_constants_pass_through_a_scaler(scaler):
    check_ships(make_pipeline(SimpleImputer(), scaler, constrained(5)), as_array)


@pytest.mark.parametrize("blind_to", [None, [0]])
@pytest.mark.parametrize("convert", [pd.DataFrame, as_array])
@pytest.mark.parametrize("model", [LR, constrained(5), PIPELINES["positions"]])
def test_numeric_attributes(model, convert, blind_to):
    check_ships(model, convert, blind_to=blind_to)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: sparse.csr_array(as_array(X)),
        lambda X: pd.DataFrame(as_array(X)),
        pl.from_pandas,
    ],
)
def test_other_tables(convert):
    check_ships(constrained(5), convert)


def test_an_array_of_text():
    model = make_pipeline(by_column((TfidfVectorizer(analyzer="char"), 0)), LR)
    check_ships(model, lambda X: as_text(X).to_numpy().astype(str), onnx=False)


@pytest.mark.filterwarnings("ignore:invalid value encountered")
def test_the_first_other_column_may_hold_infinity():
    model = HistGradientBoostingClassifier(max_iter=3, monotonic_cst={"v": 1})
    check_ships(model, lambda X: X.assign(u=X.u.mask(X.u > 1, np.inf)), onnx=False)


@pytest.mark.parametrize(
    "convert", [as_categories, lambda X: pl.from_pandas(as_text(X))]
)
def test_catboost_gets_its_categories_as_text_and_whole_numbers(convert):
    model = CatBoostClassifier(
        3, cat_features=(*TEXT, "g"), verbose=0, allow_writing_files=False
    )
    check_ships(model, convert, onnx=False)


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1),
        XGBClassifier(n_estimators=3, n_jobs=1, enable_categorical=True),
    ],
)
def test_a_booster_gets_its_categories_back(model):
    model.set_params(monotone_constraints=(0, 1, 0, 0, 0))
    category = f"{pd.Categorical.__module__}.Categorical"
    retyping = "functools.partial", "operator.methodcaller", category
    check_ships(model, as_categories, onnx=False, more_types=retyping)


def test_a_frozen_model_with_its_columns_in_another_order():
    models = clone(LR).fit(CODES, y), clone(LR).fit(CODES[["v", "ward", "u"]], y)
    personalized, blind = map(FrozenEstimator, models)
    auditor = PersonalizationAuditor(
        personalized, blind_estimator=blind, group_features=["site", "g"]
    ).fit(CODES, y)
    exported, new = auditor.export_blind(), NEW_CODES[["u", "ward", "v"]]
    expected = auditor.blind_estimator_.predict_proba(NEW_CODES)
    assert through_skops(exported)[0] == set()
    assert_allclose(through_onnx(exported, new), expected[:, 1], atol=1e-5)


def test_a_threshold_ships_with_skops():
    auditor = PersonalizationAuditor(LISTED, group_features="site", threshold=0.2)
    blind, X = auditor.fit(as_text(CODES), y).blind_estimator_, as_text(NEW_CODES)
    types, loaded = through_skops(auditor.export_blind())
    assert types == set()
    expected = blind.predict_proba(X)[:, 1] >= 0.2
    assert_allclose(loaded.predict(X.drop(columns="site")), expected)
