"""Displays in the style of scikit-learn. They need matplotlib."""

from sklearn_bop.plot._attributes import AttributesDisplay
from sklearn_bop.plot._envy import EnvyDisplay
from sklearn_bop.plot._gain import GainDisplay
from sklearn_bop.plot._limits import LimitsDisplay
from sklearn_bop.plot._simulation import SimulationDisplay

__all__ = [
    "AttributesDisplay",
    "EnvyDisplay",
    "GainDisplay",
    "LimitsDisplay",
    "SimulationDisplay",
]
