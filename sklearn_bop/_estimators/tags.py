"""The tags of an estimator that wraps a model."""

from copy import deepcopy
from typing import Any

from sklearn.utils import Tags, get_tags


def inherit_tags(tags: Tags, model: Any) -> Tags:
    """Give `tags` the kind of `model`, and the inputs that it accepts."""
    tags.target_tags.required = True
    if isinstance(model, type) or not hasattr(model, "__sklearn_tags__"):
        return tags  # fit explains
    inner = get_tags(model)
    tags.estimator_type = inner.estimator_type
    tags.classifier_tags = deepcopy(inner.classifier_tags)
    tags.regressor_tags = deepcopy(inner.regressor_tags)
    if tags.classifier_tags is not None:
        tags.classifier_tags.multi_label = False
    tags.target_tags.positive_only = inner.target_tags.positive_only
    tags.input_tags.sparse = inner.input_tags.sparse
    tags.input_tags.allow_nan = inner.input_tags.allow_nan
    tags.input_tags.positive_only = inner.input_tags.positive_only
    return tags
