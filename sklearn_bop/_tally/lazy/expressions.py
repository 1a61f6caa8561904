"""Expressions that mean the same in every engine, and are never null by accident."""

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw

from sklearn_bop._tally.metrics import total


def as_count(flag: nw.Expr) -> nw.Expr:
    """Turn a flag into 0 or 1, wide enough to be summed. Null counts as 0."""
    return flag.fill_null(False).cast(nw.Int64)


def is_missing(number: nw.Expr) -> nw.Expr:
    """Flag both null and NaN in a column of floats."""
    return number.is_null() | number.is_nan().fill_null(False)


def recode(column: nw.Expr, codes: Sequence[tuple[Any, int]]) -> nw.Expr:
    """Replace each listed value with its positive code, and any other with 0.

    The code is built bit by bit, so 1,000 classes take 10 tests, and a column is only
    ever compared with values of its own type.
    """
    terms = []
    for bit in range(max(code for _, code in codes).bit_length()):
        if values := [value for value, code in codes if code >> bit & 1]:
            flag = column == values[0] if len(values) == 1 else column.is_in(values)
            terms.append(as_count(flag) * 2**bit)
    code: nw.Expr = total(terms)
    return code


def band(number: nw.Expr, edges: Sequence[float]) -> nw.Expr:
    """Count the edges at or below a number; one more than all of them if missing."""
    missing = as_count(is_missing(number))
    passed: nw.Expr = total([as_count(number >= edge) for edge in edges])
    return passed * (1 - missing) + missing * (len(edges) + 1)
