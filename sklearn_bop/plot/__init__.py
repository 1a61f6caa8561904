"""Displays in the style of scikit-learn. They need matplotlib."""

from sklearn_bop.plot._gain import GainDisplay
from sklearn_bop.plot._limits import LimitsDisplay
from sklearn_bop.plot._simulation import SimulationDisplay

__all__ = ["GainDisplay", "LimitsDisplay", "SimulationDisplay"]
