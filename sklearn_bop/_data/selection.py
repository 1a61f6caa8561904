"""Find the columns of `data` that the arguments name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sklearn_bop._arguments import as_list
from sklearn_bop._data.columns import (
    check_distinct,
    check_one_column,
    column_names,
    find_column,
)
from sklearn_bop._data.groups import attribute_name, check_has_attributes
from sklearn_bop._data.sampling import check_has_clusters


@dataclass(frozen=True)
class Inputs:
    """The arguments that hold a value for each row, or name columns that do.

    `further` holds, by argument, the columns that make up the target with `y_true`.
    """

    y_true: Any
    y_blind: Any
    y_personalized: Any
    group_features: Any
    sample_weight: Any = None
    clusters: Any = None
    further: Mapping[str, Any] = field(default_factory=dict)

    @property
    def models(self) -> dict[str, Any]:
        """Both models' predictions, by argument."""
        return {"y_blind": self.y_blind, "y_personalized": self.y_personalized}

    @property
    def sampled(self) -> bool:
        """Whether there are weights or clusters."""
        return self.sample_weight is not None or self.clusters is not None


@dataclass(frozen=True)
class Selection:
    """The positions of the columns of `data` that an audit reads."""

    names: list[Any]
    truth: int
    models: dict[str, list[int]]
    attributes: dict[str, int]
    weights: int | None
    clusters: list[int]
    further: dict[str, int]


def names_in(data: Any) -> list[Any]:
    """Return the column names of a frame or a dict."""
    names = list(data) if isinstance(data, Mapping) else column_names(data)
    if names is None:
        raise TypeError(
            f"data must be a data frame, but got a {type(data).__name__}. Leave data "
            "out to pass the values themselves."
        )
    return names


def select(data: Any, inputs: Inputs) -> Selection:
    """Look up the column names that the arguments give."""
    names = names_in(data)
    truth = find_column(names, inputs.y_true, "y_true", "data")
    models = {name: _find_all(names, m, name) for name, m in inputs.models.items()}
    for name, found in models.items():
        if not found:
            check_one_column(0, name)
    attributes = select_attributes(names, inputs.group_features)
    weights, clusters = None, []
    if inputs.sample_weight is not None:
        weights = find_column(names, inputs.sample_weight, "sample_weight", "data")
    if inputs.clusters is not None:
        clusters = _find_all(names, inputs.clusters, "clusters")
        check_has_clusters(len(clusters))
    further = {
        name: find_column(names, wanted, name, "data")
        for name, wanted in inputs.further.items()
    }
    return Selection(names, truth, models, attributes, weights, clusters, further)


def select_attributes(
    names: list[Any], group_features: Any, place: str = "data"
) -> dict[str, int]:
    """Return the position of each attribute, by its name."""
    positions = _find_all(names, group_features, "group_features", place)
    check_has_attributes(len(positions))
    attributes = [attribute_name(names[i], i) for i in positions]
    check_distinct(attributes, "group_features")
    return dict(zip(attributes, positions, strict=True))


def _find_all(
    names: list[Any], wanted: Any, source: str, place: str = "data"
) -> list[int]:
    listed = as_list(wanted)
    if len(listed) > 2 * len(names):
        raise TypeError(
            f"With {place}=, {source} must give column names, but it has "
            f"{len(listed):,} entries. Pass names, or leave data out."
        )
    positions = [find_column(names, name, source, place) for name in listed]
    check_distinct(listed, source)
    return positions
