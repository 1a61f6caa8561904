"""The models that the command trains."""

from collections.abc import Sequence

from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

MAX_CATEGORIES = 100
"""A feature's rarer categories are pooled beyond this. An attribute's never are."""


def make_model(
    name: str,
    *,
    regression: bool,
    numbers: Sequence[str],
    categories: Sequence[str],
    attributes: Sequence[str],
    seed: int,
) -> Pipeline:
    """Build a model for these columns, any of which may have missing values."""
    fill = SimpleImputer(
        strategy="median", add_indicator=True, keep_empty_features=True
    )
    pooled = OneHotEncoder(
        handle_unknown="infrequent_if_exist",
        max_categories=MAX_CATEGORIES,
        sparse_output=False,
    )
    every = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encode = ColumnTransformer(
        [
            ("numbers", make_pipeline(fill, StandardScaler()), list(numbers)),
            ("categories", pooled, list(categories)),
            ("attributes", every, list(attributes)),
        ]
    )
    if name == "boosting":
        kind = (
            HistGradientBoostingRegressor
            if regression
            else HistGradientBoostingClassifier
        )
        return make_pipeline(encode, kind(random_state=seed))
    if name == "forest":
        kind = RandomForestRegressor if regression else RandomForestClassifier
        # Leaves of one row would give probabilities of exactly 0 or 1.
        return make_pipeline(encode, kind(min_samples_leaf=5, random_state=seed))
    return make_pipeline(
        encode, Ridge() if regression else LogisticRegression(max_iter=1000)
    )
