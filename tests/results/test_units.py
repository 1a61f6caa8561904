import decimal
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_bop._results.units import Units, chance, confidence

FLOATS = st.floats(-1e300, 1e300)


@given(
    value=FLOATS,
    threshold=st.one_of(FLOATS, st.none()),
    points=st.booleans(),
    exponent=st.integers(-20, 20),
)
def test_rounding_is_outward_and_keeps_sides(value, threshold, points, exponent):
    if threshold is None:
        threshold = float(np.nextafter(value, 0))
    units = Units(threshold, points, exponent)
    low, gain, high = (
        Decimal(write(value).replace(",", "")) / (100 if points else 1)
        for write in (units.low, units.gain, units.high)
    )
    exact = Decimal(repr(value))
    assert low <= exact <= high
    assert low <= gain <= high
    for mark in Decimal(0), Decimal(repr(threshold)):
        assert {x.compare(mark) for x in (low, gain, high)} == {exact.compare(mark)}


def test_digits_are_added_only_near_the_threshold():
    units = Units.of_shares(0.02)
    assert [units.low(x) for x in (0.0419, -0.0411, 0.02003)] == [
        "+4.1",
        "-4.2",
        "+2.003",
    ]
    assert [units.high(x) for x in (0.0411, -0.00004)] == ["+4.2", "-0.004"]
    assert [units.score(x) for x in (1, 0.99996, np.nan)] == [
        "100.0%",
        "99.996%",
        "n/a",
    ]
    assert units.gain(-0.0) == "0.0"


@pytest.mark.parametrize(
    ("alpha", "risk", "level"),
    [
        (0.05, "5%", "95%"),
        (0.1, "10%", "90%"),
        (0.07, "7%", "93%"),
        (0.1 / 3, "3.34%", "96.66%"),
        (1e-8, "0.000001%", "99.999999%"),
        (1e-30, "1e-28%", "(100 - 1e-28)%"),
    ],
)
def test_levels_never_promise_too_much(alpha, risk, level):
    assert (chance(alpha), confidence(alpha)) == (risk, level)


def test_the_callers_decimal_context_plays_no_part(counted):
    audit = counted({"a": (997, 200, 50)}, alpha=0.05 / 3)
    expected = str(audit)
    with decimal.localcontext(prec=1, traps=[decimal.Inexact]):
        assert str(audit) == expected
