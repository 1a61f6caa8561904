"""Look inside composite estimators."""

from collections.abc import Iterator, Mapping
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


def is_estimator(value: Any) -> bool:
    """Tell an estimator from any other parameter value."""
    return hasattr(value, "get_params") and not isinstance(value, type)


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
    copy, seeds = clone(estimator, safe=False), np.random.default_rng(seed)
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


def accepts_nan(estimator: Any) -> bool:
    """Tell whether NaN may go in. Composites' own tags do not say."""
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
