"""Cut a numeric attribute into bands."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sklearn_bop import _limits
from sklearn_bop._arguments import argument
from sklearn_bop._data.codes import Codes, precision, rounded, to_numbers
from sklearn_bop._data.columns import Column, find_column, is_position
from sklearn_bop._data.values import Value, canonical

Bins = dict[str, tuple[float, ...]]


def resolve_bins(
    group_bins: Any, attributes: Sequence[str], positions: Sequence[int] | None = None
) -> Bins:
    """Check `group_bins`, and key it by name. `positions` are the attributes' own."""
    if group_bins is None:
        return {}
    if not isinstance(group_bins, Mapping):
        raise TypeError(
            f"group_bins must map attributes to their edges, such as "
            f"{{'age': [30, 50]}}, but got {group_bins!r}."
        )
    bins: Bins = {}
    for wanted, edges in group_bins.items():
        known: Sequence[Any] = attributes
        if is_position(wanted):
            known = range(len(attributes)) if positions is None else positions
        name = attributes[find_column(known, wanted, "group_bins", "group_features")]
        if name in bins:
            raise ValueError(f"group_bins gives edges for {name!r} twice. Keep one.")
        bins[name] = _check_edges(edges, name)
    return {name: bins[name] for name in attributes if name in bins}


def _check_edges(edges: Any, name: str) -> tuple[float, ...]:
    try:
        array = np.asarray(edges)
    except ValueError:
        array = np.empty(0)
    if array.dtype.kind in "iuf" and array.ndim == 1 and len(array):
        if len(array) > _limits.BIN_EDGES:
            raise ValueError(
                f"{argument('group_bins')} gives {name!r} {len(array):,} edges, and "
                f"the limit is {_limits.BIN_EDGES:,}. Use wider bands."
            )
        array = array.astype(np.float64)
        if np.isfinite(array).all() and (np.diff(array) > 0).all():
            return tuple(array.tolist())
    raise ValueError(
        f"group_bins[{name!r}] must be a list of finite, increasing edges, such as "
        f"[30, 50], but got {edges!r}. The lowest and highest bands are open-ended."
    )


def band_names(edges: Sequence[float]) -> list[Value]:
    """Name the bands in order, followed by the missing value."""
    text = [canonical(edge) for edge in edges]
    inner = [f"[{low}, {high})" for low, high in pairwise(text)]
    return [f"< {text[0]}", *inner, f">= {text[-1]}", None]


def binned_argument(name: str) -> str:
    """Refer to a binned attribute in a message."""
    return f"The attribute {name!r}, which has group_bins,"


def cut(column: Column, edges: Sequence[float], name: str) -> tuple[Codes, list[Value]]:
    """Return each row's index into the names of the bands, and those names."""
    numbers = to_numbers(column, binned_argument(name))
    codes = np.searchsorted(rounded(edges, precision(column)), numbers, side="right")
    codes[np.isnan(numbers)] = len(edges) + 1
    return codes, band_names(edges)
