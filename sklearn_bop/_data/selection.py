"""Find the columns of `data` that the arguments name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn_bop._data.columns import check_distinct, column_names, find_column
from sklearn_bop._data.groups import attribute_name, check_has_attributes


@dataclass(frozen=True)
class Selection:
    """The positions of the columns of `data` that an audit reads."""

    names: list[Any]
    truth: int
    models: dict[str, list[int]]
    attributes: dict[str, int]


def select(
    data: Any, y_true: Any, models: Mapping[str, Any], group_features: Any
) -> Selection:
    """Look up the column names that the arguments give."""
    names = list(data) if isinstance(data, Mapping) else column_names(data)
    if names is None:
        raise TypeError(
            f"data must be a data frame, but got a {type(data).__name__}. Leave data "
            "out to pass the values themselves."
        )

    def find_all(wanted: Any, argument: str) -> list[int]:
        several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
        listed = list(wanted) if several else [wanted]
        if len(listed) > 2 * len(names):
            raise TypeError(
                f"With data=, {argument} must give column names, but it has "
                f"{len(listed):,} entries. Pass names, or leave data out."
            )
        positions = [find_column(names, name, argument, "data") for name in listed]
        check_distinct(listed, argument)
        return positions

    truth = find_column(names, y_true, "y_true", "data")
    predicted = {argument: find_all(m, argument) for argument, m in models.items()}
    positions = find_all(group_features, "group_features")
    check_has_attributes(len(positions))
    attributes = [attribute_name(names[i], i) for i in positions]
    check_distinct(attributes, "group_features")
    return Selection(
        names, truth, predicted, dict(zip(attributes, positions, strict=True))
    )
