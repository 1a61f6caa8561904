"""Find out how an estimator treats its columns, from its class and its settings.

A setting such as ``monotonic_cst=[1, 0, 0]`` refers to columns by position, so adding
or removing a column would apply it to the wrong one. An estimator without such settings
is called plain. Any estimator that is not known to be plain counts as column-aware.
"""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import get_tags

GRIDS = ("param_grid", "param_distributions")
_IMPUTERS = {"SimpleImputer", "KNNImputer", "IterativeImputer"}
# Exact classes only: a subclass may do anything with its columns.
_TREES = """
    DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor
    ExtraTreesClassifier ExtraTreesRegressor GradientBoostingClassifier
    GradientBoostingRegressor HistGradientBoostingClassifier
    HistGradientBoostingRegressor RandomForestClassifier RandomForestRegressor
    LGBMClassifier LGBMRegressor XGBClassifier XGBRegressor XGBRFClassifier
    XGBRFRegressor ExtraSurvivalTree ExtraSurvivalTrees GradientBoostingSurvivalAnalysis
    RandomSurvivalForest SurvivalTree
"""
_OTHER_MODELS = """
    ARDRegression BayesianRidge BernoulliNB CategoricalNB ComplementNB DummyClassifier
    DummyRegressor ElasticNet ElasticNetCV GammaRegressor GaussianNB
    GaussianProcessClassifier GaussianProcessRegressor HuberRegressor
    KNeighborsClassifier KNeighborsRegressor KernelRidge Lars LarsCV Lasso LassoCV
    LassoLars LassoLarsCV LassoLarsIC LinearDiscriminantAnalysis LinearRegression
    LinearSVC LinearSVR LogisticRegression LogisticRegressionCV MLPClassifier
    MLPRegressor MultinomialNB NearestCentroid NuSVC NuSVR OrthogonalMatchingPursuit
    PLSRegression PassiveAggressiveClassifier PassiveAggressiveRegressor Perceptron
    PoissonRegressor QuadraticDiscriminantAnalysis QuantileRegressor
    RadiusNeighborsClassifier RadiusNeighborsRegressor Ridge RidgeCV RidgeClassifier
    RidgeClassifierCV SGDClassifier SGDRegressor SVC SVR TheilSenRegressor
    TweedieRegressor CatBoostClassifier CatBoostRegressor CoxPHSurvivalAnalysis
    CoxnetSurvivalAnalysis ComponentwiseGradientBoostingSurvivalAnalysis SurvivalBoost
"""
_TRANSFORMERS = """
    Binarizer FactorAnalysis FastICA FunctionTransformer GaussianRandomProjection
    IterativeImputer KBinsDiscretizer KNNImputer KernelPCA MaxAbsScaler MinMaxScaler NMF
    Normalizer Nystroem OneHotEncoder OrdinalEncoder PCA PolynomialFeatures
    PowerTransformer QuantileTransformer RBFSampler RobustScaler SelectFdr SelectFpr
    SelectFwe SelectKBest SelectPercentile SimpleImputer SparseRandomProjection
    SplineTransformer StandardScaler TargetEncoder TruncatedSVD VarianceThreshold
"""
_COMPOSITES = """
    AdaBoostClassifier AdaBoostRegressor BaggingClassifier BaggingRegressor
    CalibratedClassifierCV FeatureUnion FixedThresholdClassifier GridSearchCV
    HalvingGridSearchCV HalvingRandomSearchCV OneVsOneClassifier OneVsRestClassifier
    OutputCodeClassifier Pipeline RANSACRegressor RFE RFECV RandomizedSearchCV
    SelectFromModel SequentialFeatureSelector StackingClassifier StackingRegressor
    TransformedTargetRegressor TunedThresholdClassifierCV VotingClassifier
    VotingRegressor
"""
_HANDING_ON = """
    CalibratedClassifierCV FixedThresholdClassifier GridSearchCV HalvingGridSearchCV
    HalvingRandomSearchCV OneVsRestClassifier RandomizedSearchCV StackingClassifier
    StackingRegressor TransformedTargetRegressor TunedThresholdClassifierCV
    VotingClassifier VotingRegressor
"""
# A constant column comes out of these as constant columns, and changes no other.
_COLUMNWISE = """
    Binarizer KBinsDiscretizer MaxAbsScaler MinMaxScaler OneHotEncoder OrdinalEncoder
    PowerTransformer QuantileTransformer RobustScaler SimpleImputer SplineTransformer
    StandardScaler VarianceThreshold
"""
_KNOWN = frozenset((_TREES + _OTHER_MODELS + _TRANSFORMERS + _COMPOSITES).split())
_CATBOOST = ("CatBoostClassifier", "CatBoostRegressor")
_LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost", "sksurv", "hazardous")

# Settings that point at columns even when their value is one number or string.
_ABOUT_COLUMNS = re.compile(
    r"^categorical_|^cat_(feature|column)|monoton(e|ic)_(cst|constraints?$)|^mc$|"
    r"interaction_con|feature_(contri|penalty|types|weights|name$)|^f[cps]$|forced|"
    r"_column$|by_feature|^cegb_penalty_feature|"
    r"^(text|embedding|ignored)_features|_penalties$|^per_f|^input_borders"
)
_METRICS_OF_COLUMNS = ("precomputed", "haversine")
# Settings that may hold a list, a dict or a function, and are not about columns.
_NOT_ABOUT_COLUMNS = """
    Cs alphas callbacks class_prior class_weight degree early_stopping error_score
    eval_metric feature_range hidden_layer_sizes l1_ratio l1_ratios memory objective
    priors quantile_range refit transform_input transformer_weights
    weights class_names class_weights custom_loss custom_metric auc_mu_weights
    base_score loss_function quantile_alpha train_dir
"""
# Settings whose value is called with X, so that a user's own may pick columns from it.
_CALLED_WITH_X = ("cv", "score_func", "scoring")
# In LightGBM these name evaluation metrics. Elsewhere `metric` is a distance.
_LIGHTGBM_METRICS = ("metric", "metrics", "metric_types")
_SCALARS = (Number, np.bool_, np.random.RandomState, np.random.Generator, type)
# Trees that sample columns waste some draws on constant ones, which weakens them.
_SAMPLING = re.compile(r"^(max_features|colsample_by.*|(sub_)?feature(_fraction.*)?)$")


def is_estimator(value: Any) -> bool:
    """Tell whether a parameter's value is an estimator."""
    return hasattr(value, "get_params") and not isinstance(value, type)


def is_search(estimator: Any) -> bool:
    """Tell whether this is a search over parameters, of any library."""
    return hasattr(estimator, "refit") and hasattr(estimator, "error_score")


def walk(value: Any) -> Iterator[Any]:
    """Yield every estimator and splitter within `value`, a search's candidates too."""
    if isinstance(value, FrozenEstimator):
        yield value
    elif is_estimator(value):
        yield value
        yield from walk(value.get_params(deep=False))
    elif hasattr(value, "get_n_splits"):
        yield value
    elif isinstance(value, Mapping):
        yield from walk(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from walk(item)


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Clone, and give each `random_state` that is None a seed derived from `seed`."""
    try:
        copy, seeds = clone(estimator, safe=False), np.random.default_rng(seed)
    except RuntimeError as error:
        if any(_is_known(part, _CATBOOST) for part in walk(estimator)):
            error.add_note(
                "CatBoost copies a list or a dict among its settings, which clone "
                "refuses. Pass a tuple, such as cat_features=('sex', 'race')."
            )
        raise
    for part in list(walk(copy)):
        if not is_estimator(part):
            unseeded = getattr(part, "random_state", 0) is None
            if unseeded and getattr(part, "shuffle", True):
                part.random_state = int(seeds.integers(2**31 - 1))
        elif part.get_params(deep=False).get("random_state", 0) is None:
            part.set_params(random_state=int(seeds.integers(2**31 - 1)))
        elif _shuffles_unseeded(part):
            folds = StratifiedKFold if is_classifier(copy) else KFold
            state = int(seeds.integers(2**31 - 1))
            part.set_params(cv=folds(part.cv, shuffle=True, random_state=state))
    return copy


def _shuffles_unseeded(part: Any) -> bool:
    # From scikit-learn 1.9, a TargetEncoder takes its seed only through a splitter.
    return (
        type(part) is TargetEncoder
        and isinstance(part.cv, int)
        and getattr(part, "random_state", "deprecated") == "deprecated"
        and getattr(part, "shuffle", "deprecated") == "deprecated"
    )


def encodes_text(estimator: Any) -> bool:
    """Tell whether a plain estimator starts by encoding every column as a category."""
    if isinstance(estimator, Pipeline):
        steps = (step for _, step in estimator.steps if is_estimator(step))
        first = next((s for s in steps if type(s).__name__ not in _IMPUTERS), None)
        return encodes_text(first)
    if type(estimator).__name__ in ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"):
        return True
    return hasattr(estimator, "estimator") and encodes_text(estimator.estimator)


def reads_categories(estimator: Any, library: str) -> bool:
    """Tell whether `X` goes straight to trees that split this library's categories."""
    if isinstance(estimator, Pipeline):
        steps = (step for _, step in estimator.steps if is_estimator(step))
        return reads_categories(next(steps), library)
    params = estimator.get_params(deep=False)
    inner = params.get("estimator", params.get("regressor"))
    if is_estimator(inner):
        # A search may put another model in the place of the trees.
        others = list(walk([params.get(name) for name in GRIDS]))
        handed_on = hands_on_all_columns(estimator) and not others
        return handed_on and reads_categories(inner, library)
    if is_from(estimator, "lightgbm"):
        return library == "pandas"
    return library in ("pandas", "polars") and (
        bool(params.get("enable_categorical"))  # XGBoost
        or str(params.get("categorical_features")) == "from_dtype"  # scikit-learn
    )


def accepts_nan(estimator: Any) -> bool:
    """Tell whether the estimator accepts NaN, which a wrapper's tags may not say."""
    if isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            if type(step).__name__ in _IMPUTERS:
                return True
            if is_estimator(step) and not accepts_nan(step):
                return False
            if type(step).__name__ in ("OneHotEncoder", "TargetEncoder"):
                return True
        return True
    if get_tags(estimator).input_tags.allow_nan:
        return True
    params = estimator.get_params(deep=False)
    inner = params.get("estimator", params.get("regressor"))
    return is_estimator(inner) and accepts_nan(inner)


def needs_full_rank(estimator: Any) -> bool:
    """Tell whether a full set of indicators, which sums to 1, would break a model."""
    singular = "QuadraticDiscriminantAnalysis", "CoxPHSurvivalAnalysis"
    return any(type(part).__name__ in singular for part in walk(estimator))


def is_from(estimator: Any, *libraries: str) -> bool:
    """Tell whether the estimator's class, or a base of it, is from such a library."""
    homes = (kind.__module__.partition(".")[0] for kind in type(estimator).mro())
    return any(home in libraries for home in homes)


def is_library_code(model: Any) -> bool:
    """Tell whether a model is known to run no code of the user's on its table."""
    for part in filter(is_estimator, walk(model)):
        if isinstance(part, FrozenEstimator):
            known = is_library_code(part.estimator)
        else:
            home = type(part).__module__.partition(".")[0]
            known = home in (*_LIBRARIES, "sklearn_bop")
        if not known or getattr(part, "func", None) is not None:
            return False
    return True


def _is_known(estimator: Any, names: Any = _KNOWN) -> bool:
    kind = type(estimator)
    return kind.__name__ in names and kind.__module__.partition(".")[0] in _LIBRARIES


def ignores_constants(estimator: Any, options: Mapping[str, list[Any]]) -> bool:
    """Tell whether a constant column is known to leave the estimator as it is.

    `options` holds the values that a search may give its parameters.
    """
    if not _is_known(estimator, _TREES.split()):
        return False
    return all(
        # An integer max_features is a number of columns, and not a share of them.
        value is None
        or (value == 1 and (name != "max_features" or type(value) is float))
        for name, own in {**options, **estimator.get_params(deep=False)}.items()
        if _SAMPLING.match(name)
        for value in options.get(name, [own])
    )


def is_columnwise(step: Any) -> bool:
    """Tell whether a step is known to transform each column on its own."""
    return not is_estimator(step) or _is_known(step, _COLUMNWISE.split())


def is_composite(estimator: Any) -> bool:
    """Tell whether the estimator is a known wrapper of other estimators."""
    return _is_known(estimator, _COMPOSITES.split())


def hands_on_all_columns(wrapper: Any) -> bool:
    """Tell whether a known wrapper gives `X` to its models, and reads none itself."""
    return _is_known(wrapper, _HANDING_ON.split()) and not getattr(
        wrapper, "passthrough", False
    )


def is_plain(estimator: Any) -> bool:
    """Tell whether the estimator, and all within it, treats columns alike."""
    if estimator is None or isinstance(estimator, str):  # "passthrough" or "drop"
        return True
    if not _is_known(estimator):
        return False
    params = estimator.get_params(deep=False)
    if type(estimator).__name__ == "TransformedTargetRegressor":
        return is_plain(params["regressor"])
    return all(is_plain_setting(name, value) for name, value in params.items())


def grid_options(grid: Any) -> dict[str, list[Any]]:
    """List the candidates for each key of a search's grid.

    A distribution draws numbers, so the number 0 stands in for it.
    """
    found: dict[str, list[Any]] = {}
    for options in [grid] if isinstance(grid, Mapping) else grid:
        for key, values in options.items():
            found.setdefault(key, []).extend([0] if hasattr(values, "rvs") else values)
    return found


def is_plain_setting(name: str, value: Any) -> bool:
    """Tell whether a parameter's value treats columns alike."""
    if value is None:
        return True
    if name in GRIDS:
        return all(
            is_plain_setting(key.rpartition("__")[2], candidate)
            for key, candidates in grid_options(value).items()
            for candidate in candidates
        )
    if _ABOUT_COLUMNS.search(name):
        return names_no_column(value)
    if is_estimator(value):
        return is_plain(value)
    if name in ("steps", "estimators", "transformer_list"):
        return all(is_plain(part) for _, part in value)
    if isinstance(value, str):
        return value not in _METRICS_OF_COLUMNS
    if name in _CALLED_WITH_X:
        return not _may_pick_columns(value)
    if name in _LIGHTGBM_METRICS and isinstance(value, list | tuple | set):
        return True
    return isinstance(value, _SCALARS) or name in _NOT_ABOUT_COLUMNS.split()


def _may_pick_columns(value: Any) -> bool:
    """Tell whether a function or a splitter may treat some columns of `X` apart."""
    if isinstance(value, partial):
        settings = value.keywords.items()
        plain = not value.args and all(is_plain_setting(*one) for one in settings)
        return not plain or _may_pick_columns(value.func)
    if isinstance(value, Mapping):
        return any(map(_may_pick_columns, value.values()))
    if isinstance(value, str) or not (callable(value) or hasattr(value, "split")):
        return False
    return not str(getattr(value, "__module__", "")).startswith("sklearn.")


def names_no_column(value: Any) -> bool:
    """Tell whether a setting that could list columns is empty or left to the model."""
    if isinstance(value, str):
        return value in ("auto", "from_dtype", "", "()", "[]")
    return isinstance(value, list | tuple | dict) and not value
