"""Write values and sums as plain data, and read them back with their types checked."""

import math
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from sklearn_bop._arrays import Integers
from sklearn_bop._data.values import Value
from sklearn_bop._tally.sums import Sums

S = TypeVar("S", bound=Sums)


def write_sums(sums: Sums) -> list[dict[str, Any]]:
    """Return a record for each group."""
    arrays = sums.arrays()
    rows = zip(*(values.tolist() for values in arrays.values()), strict=True)
    return [dict(zip(arrays, row, strict=True)) for row in rows]


def write_value(value: Value) -> Any:
    """Encode an attribute's value or a label. Strict JSON has no infinity."""
    if isinstance(value, float) and math.isinf(value):
        return {"float": str(value)}
    return value


def finite(result: Any) -> Any:
    """Write null for each number that is unknown or unbounded."""
    if isinstance(result, dict):
        return {name: finite(value) for name, value in result.items()}
    if isinstance(result, list | tuple):
        return list(map(finite, result))
    return None if isinstance(result, float) and not math.isfinite(result) else result


def any_has(records: list[Any], name: str) -> bool:
    """Tell whether some group's record has this field."""
    return any(name in record for record in records)


def read_sums(
    kind: type[S],
    records: list[Any],
    shape: tuple[int, ...] = (),
    **other_shapes: tuple[int, ...],
) -> S:
    """Rebuild sums. `shape` is that of a group's entry, unless `other_shapes` says."""
    arrays: dict[str, Any] = {}
    for field in fields(kind):
        name, counts = field.name, field.type is Integers
        array = np.array([record[name] for record in records])
        numeric = array.shape[1:] == other_shapes.get(name, shape)
        numeric = numeric and array.dtype.kind in "if"
        require(numeric and np.isfinite(array).all(), f"{name} is not all numbers")
        if counts:
            whole = (array >= 0) & (array < 2**53) & (array % 1 == 0)
            require(whole.all(), f"{name} is not all counts")
        arrays[name] = array.astype(np.int64 if counts else np.float64)
    return kind(**arrays)


def require(holds: Any, otherwise: str) -> None:
    """Refuse stored data of which something does not hold."""
    if not holds:
        raise ValueError(otherwise)


def typed(record: dict[str, Any], name: str, kind: type) -> Any:
    """Return a stored field, which must be of this type."""
    require(isinstance(record[name], kind), f"{name} is not a {kind.__name__}")
    return record[name]


def texts(record: dict[str, Any], name: str) -> tuple[str, ...]:
    """Return a stored field, which must be a list of strings."""
    items = typed(record, name, list)
    require(all(isinstance(item, str) for item in items), f"{name} is not all text")
    return tuple(items)


def read_values(record: dict[str, Any], name: str) -> tuple[Value, ...]:
    """Return a stored field, which must be a list of values."""
    return tuple(map(read_value, typed(record, name, list)))


def read_value(value: Any) -> Value:
    """Decode what `write_value` wrote."""
    if value in ({"float": "inf"}, {"float": "-inf"}):
        return float(value["float"])
    scalar = isinstance(value, str | int | float | None) and value == value
    require(scalar, f"{value!r} is not a value")
    return value  # type: ignore[no-any-return]
