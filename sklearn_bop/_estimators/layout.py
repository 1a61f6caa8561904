"""Where the attributes are in `X`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sklearn.utils.validation import validate_data

from sklearn_bop._data.bins import Bins, resolve_bins
from sklearn_bop._data.columns import (
    Column,
    check_distinct,
    column_names,
    find_column,
    is_position,
)
from sklearn_bop._data.groups import (
    Groups,
    attribute_name,
    check_has_attributes,
    group_rows,
)
from sklearn_bop._estimators.tables import as_table, read_column


@dataclass(frozen=True)
class Layout:
    """The attributes' positions, names and bins."""

    positions: tuple[int, ...]
    attributes: tuple[str, ...]
    bins: Bins

    @classmethod
    def find(cls, X: Any, group_features: Any, group_bins: Any) -> "Layout":
        """Look up `group_features` and `group_bins` in the table."""
        names, width = column_names(X), X.shape[1]
        several = isinstance(group_features, Iterable)
        single = isinstance(group_features, str) or not several
        wanted = [group_features] if single else list(group_features)
        check_has_attributes(len(wanted))
        if len(wanted) > 2 * width or len(getattr(group_features, "shape", ())) > 1:
            raise ValueError(
                "group_features must give names or positions of columns of X, not the "
                "attributes' values. Put the attributes in X."
            )
        positions = tuple(_position(one, names, width) for one in wanted)
        attributes = tuple(attribute_name(names and names[i], i) for i in positions)
        check_distinct(attributes, "group_features")
        if names is not None:
            check_distinct(names, "X")
        if isinstance(group_bins, dict) and any(map(_is_negative, group_bins)):
            group_bins = {
                k + width if _is_negative(k) else k: v for k, v in group_bins.items()
            }
        return cls(
            positions, attributes, resolve_bins(group_bins, attributes, positions)
        )

    def columns(self, X: Any) -> dict[str, Column]:
        """Return the attributes by name."""
        pairs = zip(self.attributes, self.positions, strict=True)
        return {name: read_column(X, position) for name, position in pairs}

    def groups(self, X: Any) -> Groups:
        """Assign each row to its group."""
        return group_rows(self.columns(X), self.bins)

    def others(self, X: Any) -> list[int]:
        """Return the positions of the columns that are not attributes."""
        return [i for i in range(X.shape[1]) if i not in self.positions]


def measurements(groups: Groups) -> list[str]:
    """List the unbinned attributes that are raw measurements, and name no groups.

    A gap in one is the estimator's affair, like a gap in any other feature.
    """
    found = []
    for position, name in enumerate(groups.attributes):
        values = {key[position] for key in groups.keys}
        if float in map(type, values) and 2 * len(values) > len(groups.codes):
            found.append(name)
    return found


def _is_negative(wanted: Any) -> bool:
    return is_position(wanted) and wanted < 0


def _position(wanted: Any, names: list[Any] | None, width: int) -> int:
    if is_position(wanted):
        if not -width <= wanted < width:
            raise ValueError(
                f"group_features has the position {wanted}, but X has {width} "
                f"feature(s). Use positions from 0 to {width - 1}."
            )
        return int(wanted) % width
    if not isinstance(wanted, str):
        raise TypeError(
            f"group_features must give names or positions of columns, but holds "
            f"{wanted!r}. Pass a list such as ['sex', 'race'] or [0, 3]."
        )
    if names is None:
        raise ValueError(
            f"group_features names {wanted!r}, but X has no column names. Pass a data "
            "frame or positions. Inside a Pipeline, keep the names with "
            "set_output(transform='pandas')."
        )
    return find_column(names, wanted, "group_features", "X")


def check_table(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Record the columns of `X` on `estimator`, or check them against its record."""
    X = as_table(X)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    # Columns are taken by position, and scikit-learn does not read every frame's names.
    names = column_names(X)
    if reset:
        estimator._column_names = names
        return X
    seen = estimator._column_names
    named = names and seen and all(isinstance(name, str) for name in (*names, *seen))
    if named and names != seen:
        raise ValueError(
            f"X has the columns {names}, but fit saw {seen}. Pass the same columns in "
            "the same order."
        )
    return X
