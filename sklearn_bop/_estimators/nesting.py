"""Look inside composite estimators."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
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
    copy, seeds = clone(estimator), np.random.default_rng(seed)
    for part in walk(copy):
        if not is_estimator(part):
            unseeded = getattr(part, "random_state", 0) is None
            if unseeded and getattr(part, "shuffle", True):
                part.random_state = int(seeds.integers(2**31 - 1))
        elif part.get_params(deep=False).get("random_state", 0) is None:
            part.set_params(random_state=int(seeds.integers(2**31 - 1)))
    return copy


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
