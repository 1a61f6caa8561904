"""Write numbers so that rounding never changes what they say."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

import numpy as np
from numpy.typing import NDArray

UNKNOWN = "n/a"
# Changes in decisions are told among this many people.
PER = 10_000
# Our own context, so that the caller's precision and traps play no part.
_EXACT = Context(prec=60, traps=[])


def _decimal(value: float, shift: int = 0) -> Decimal:
    return Decimal(repr(float(value))).scaleb(shift, _EXACT)


def _round(
    value: Decimal, exponent: int, rounding: str, marks: Sequence[Decimal] = ()
) -> Decimal:
    """Round to `exponent`, or as much finer as keeps `value` on its side of `marks`."""
    while True:
        shown = value.quantize(Decimal(f"1e{exponent}"), rounding, _EXACT)
        if all(shown.compare(mark) == value.compare(mark) for mark in marks):
            return shown
        exponent = min(exponent - 1, value.adjusted())


def _write(value: Decimal, sign: str = "") -> str:
    if not value:
        return f"{value.copy_abs():f}" if value.adjusted() > -7 else "0"
    return format(value, sign + (",f" if -7 < value.adjusted() < 7 else "e"))


def _trim(value: Decimal) -> str:
    return _write(value.normalize(_EXACT))


def chance(alpha: float) -> str:
    """Write the chance of an error, rounded up."""
    percent = _decimal(alpha, 2)
    return _trim(_round(percent, percent.adjusted() - 2, ROUND_CEILING)) + "%"


def confidence(alpha: float) -> str:
    """Write 1 - `alpha`, rounded down."""
    percent = _decimal(alpha, 2)
    percent = _round(percent, percent.adjusted() - 2, ROUND_CEILING)
    if percent.adjusted() < -6:
        return f"(100 - {_trim(percent)})%"
    return _trim(_EXACT.subtract(100, percent)) + "%"


def at_least(value: float) -> str:
    """Write a lower bound on a probability."""
    return _trim(_round(_decimal(value), -2, ROUND_FLOOR))


def percent(share: float) -> str:
    """Write a share of the rows, never as none or all unless it is."""
    if math.isnan(share):
        return UNKNOWN
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1 - 1e-12:
        return ">99.9%"
    return (
        f"{share:.1%}"
        if 0 < share < 0.0995 or 0.99 < share <= 0.999
        else f"{share:.0%}"
    )


def per(share: float) -> str:
    """Write a share as a count among `PER` people, which is 0 only if it is none."""
    number = abs(share) * PER
    return f"{number:,.0f}" if number >= 1 or number < 1e-9 else f"{number:.1g}"


def rate(value: float) -> str:
    """Write an error rate."""
    return Units.of_shares(0).score(value)


@dataclass(frozen=True)
class Units:
    """The scale of an audit's numbers.

    Bounds are rounded outward. Any gain or bound gets the further digits that it
    needs to stay on its own side of 0 and of the threshold.

    Attributes
    ----------
    points : bool
        Whether scores are percentages, and gains percentage points.
    exponent : int
        The power of ten of the last digit that is usually shown.
    """

    epsilon: float
    points: bool
    exponent: int

    @classmethod
    def of_shares(cls, epsilon: float) -> "Units":
        """Use percentage points."""
        return cls(epsilon, True, -1)

    @classmethod
    def of_values(cls, epsilon: float, sizes: NDArray[np.float64]) -> "Units":
        """Give three digits to a typical one of `sizes`."""
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        typical = float(np.median(sizes)) if len(sizes) else 0.1
        return cls(epsilon, False, _decimal(typical).adjusted() - 2)

    def _scaled(self, value: float) -> Decimal:
        return _decimal(value, 2 if self.points else 0)

    def _show(
        self, value: float, rounding: str, marks: Sequence[float], sign: str
    ) -> str:
        if not math.isfinite(value):
            return UNKNOWN if math.isnan(value) else f"{value:+}"
        exact = self._scaled(value)
        exponent = min(self.exponent, 0)
        if exact.adjusted() >= 7 or exact.adjusted() - exponent > 8:
            exponent = exact.adjusted() - 3
        return _write(
            _round(exact, exponent, rounding, [*map(self._scaled, marks)]), sign
        )

    def score(self, value: float) -> str:
        """Write one model's performance."""
        text = self._show(value, ROUND_HALF_EVEN, (0, 1) if self.points else (0,), "")
        return f"{text}%" if self.points and text != UNKNOWN else text

    def gain(self, value: float) -> str:
        """Write an estimated gain."""
        return self._show(value, ROUND_HALF_EVEN, (0, self.epsilon), "+")

    def low(self, value: float) -> str:
        """Write a lower bound on a gain."""
        return self._show(value, ROUND_FLOOR, (0, self.epsilon), "+")

    def high(self, value: float) -> str:
        """Write an upper bound on a gain."""
        return self._show(value, ROUND_CEILING, (0, self.epsilon), "+")

    def amounts(self, margin: float, *bounds: float) -> list[str]:
        """Write a margin, then upper bounds that keep to their side of it.

        Each gets two digits or more, and its unit. One that is not finite is "".
        """

        def write(value: float, rounding: str, marks: list[Decimal]) -> Decimal | None:
            if not math.isfinite(value):
                return None
            exact = self._scaled(value)
            return _round(exact, exact.adjusted() - 1, rounding, marks)

        marks = [self._scaled(bound) for bound in bounds if math.isfinite(bound)]
        shown = write(margin, ROUND_HALF_EVEN, marks)
        marks = [] if shown is None else [shown]
        numbers = [shown, *(write(bound, ROUND_CEILING, marks) for bound in bounds)]
        return ["" if x is None else self.named(_trim(x)) for x in numbers]

    def exact(self, value: float) -> str:
        """Write a setting, less the noise of sums such as 0.1 + 0.2."""
        return _trim(self._scaled(float(f"{value:.15g}")))

    @property
    def threshold(self) -> str:
        """The size of `epsilon`, with its unit."""
        return self.size(self.exact(self.epsilon))

    @property
    def scale(self) -> int:
        """What a chart multiplies gains by."""
        return 100 if self.points else 1

    def named(self, number: str) -> str:
        """Put the unit, if there is one, after a number."""
        if not self.points:
            return number
        return f"{number} point{'' if number == '1' else 's'}"

    def size(self, number: str) -> str:
        """Write a number without its sign, and with its unit."""
        return self.named(number.lstrip("+-"))
