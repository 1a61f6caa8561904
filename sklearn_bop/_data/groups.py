"""Name the attributes, and assign each row to its group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._data.bins import Bins, cut
from sklearn_bop._data.codes import Codes, compress, factorize
from sklearn_bop._data.columns import (
    Column,
    as_column,
    as_columns,
    check_distinct,
    column_names,
)
from sklearn_bop._data.values import Key, Value, value_order
from sklearn_bop._warnings import warn


@dataclass(frozen=True)
class Groups:
    """The groups that occur, and each row's index into them."""

    attributes: tuple[str, ...]
    bins: Bins
    keys: list[Key]
    codes: Codes

    @cached_property
    def values(self) -> dict[str, set[Value]]:
        """The values, or the bands, that each attribute takes."""
        columns = map(set, zip(*self.keys, strict=True))
        return dict(zip(self.attributes, columns, strict=True))

    @cached_property
    def levels(self) -> dict[tuple[str, Value], int]:
        """The position of each attribute's name and value, among all of them."""
        pairs = (
            (name, value)
            for name, values in self.values.items()
            for value in sorted(values, key=value_order)
        )
        return {pair: position for position, pair in enumerate(pairs)}

    @cached_property
    def level_codes(self) -> list[Codes]:
        """For each attribute, the position of each group's value in `levels`."""
        return [
            np.array([self.levels[name, key[i]] for key in self.keys], dtype=np.intp)
            for i, name in enumerate(self.attributes)
        ]


def attribute_name(name: Any, position: int) -> str:
    """Keep a column's name, or make one as scikit-learn does."""
    return str(name) if isinstance(name, str) and name else f"x{position}"


def read_columns(given: Any, source: str) -> dict[str, Column]:
    """Read an array, a Series, a frame, a list of Series or a dict of columns."""
    if isinstance(given, Mapping):
        names: list[Any] = [str(name) for name in given]
        columns = [as_column(v, f"{source}[{name!r}]") for name, v in given.items()]
    elif isinstance(given, np.ndarray) and given.dtype.names:
        names = list(given.dtype.names)
        columns = [as_column(given[name], source) for name in names]
    else:
        if _is_list_of_series(given):
            columns = [as_column(series, source) for series in given]
        else:
            columns = as_columns(given, source)
        names = column_names(given) or [
            column.name if isinstance(column, nw.Series) else None for column in columns
        ]
    names = [attribute_name(name, position) for position, name in enumerate(names)]
    check_distinct(names, source)
    return dict(zip(names, columns, strict=True))


def _is_list_of_series(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(
        map(nw.dependencies.is_into_series, values)
    )


def check_has_attributes(count: int) -> None:
    """Refuse an empty `group_features`."""
    if count == 0:
        raise ValueError("group_features is empty. Give at least one attribute.")


def group_rows(columns: Mapping[str, Column], bins: Bins) -> Groups:
    """Find the combinations of values that occur."""
    values: list[list[Value]] = []
    codes, span = np.zeros(0, dtype=np.intp), 1
    known: list[Codes] = []
    for name, column in columns.items():
        if name in bins:
            own, distinct = cut(column, bins[name], name)
        else:
            own, distinct = factorize(column, f"The attribute {name!r}")
        if span * len(distinct) >= 2**62:
            # Drop the combinations that do not occur before the key can overflow.
            codes, known = _occurring(codes, span, known, values)
            span = len(known[0])
        if values:
            codes *= len(distinct)
            codes += own
        else:
            # The codes may be the user's own array.
            codes = own.copy()
        span *= len(distinct)
        values.append(distinct)
    codes, known = _occurring(codes, span, known, values)
    parts = (np.array(v, dtype=object)[k] for v, k in zip(values, known, strict=True))
    return Groups(tuple(columns), bins, list(zip(*parts, strict=True)), codes)


def _occurring(
    codes: Codes, span: int, known: list[Codes], values: list[list[Value]]
) -> tuple[Codes, list[Codes]]:
    """Renumber combinations without gaps, and find each one's index into `values`.

    A code's leading digit indexes `known`, the result for the first few attributes.
    It has a further digit for each attribute after those.
    """
    codes, used = compress(codes, span)
    digits: list[Codes] = []
    for distinct in reversed(values[len(known) :]):
        used, digit = np.divmod(used, len(distinct))
        digits.insert(0, digit)
    return codes, [*(earlier[used] for earlier in known), *digits]


def warn_of_odd_attributes(
    attributes: Sequence[str], bins: Bins, keys: Sequence[Key], codes: bool = True
) -> None:
    """Warn of bins that separate nothing, and of measurements that need bins.

    With `codes`, many integers that start at 0 or 1 are taken to name categories. Turn
    that off where a model would read them as quantities.
    """
    for position, name in enumerate(attributes):
        values = {key[position] for key in keys} - {None}
        if name in bins and len(values) == 1:
            warn(
                f"{argument('group_bins')} for {name!r} puts every value in one group, "
                f"{values.pop()!r}. Check the edges against the attribute's units; was "
                "it scaled?"
            )
        elif looks_continuous(values, codes):
            warn(
                f"The attribute {name!r} looks continuous: each of its {len(values):,} "
                "numbers is a group of its own. Cut it into bands with "
                f"{argument('group_bins')}, or convert it to text if the numbers are "
                "codes."
            )


def looks_continuous(values: set[Value], codes: bool) -> bool:
    """Tell whether an attribute's values are too many numbers to be categories."""
    numbers = [value for value in values if isinstance(value, int | float)]
    if len(numbers) < len(values) or len(numbers) <= 10:
        return False
    if any(isinstance(number, float) for number in numbers):
        return True
    return len(numbers) > 20 and not (codes and 0 <= min(numbers) <= 1)
