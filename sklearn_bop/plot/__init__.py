"""Displays in the style of scikit-learn. They need matplotlib."""

from sklearn_bop.plot._attributes import AttributesDisplay
from sklearn_bop.plot._curve import CurveDisplay
from sklearn_bop.plot._envy import EnvyDisplay
from sklearn_bop.plot._gain import GainDisplay
from sklearn_bop.plot._limits import LimitsDisplay
from sklearn_bop.plot._shifts import ShiftDisplay
from sklearn_bop.plot._simulation import SimulationDisplay

__all__ = [
    "AttributesDisplay",
    "CurveDisplay",
    "EnvyDisplay",
    "GainDisplay",
    "LimitsDisplay",
    "ShiftDisplay",
    "SimulationDisplay",
]
