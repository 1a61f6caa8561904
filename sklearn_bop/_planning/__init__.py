"""Simulation and sample-size planning."""

from sklearn_bop._planning.plan import plan_sample_size
from sklearn_bop._planning.result import SamplePlan
from sklearn_bop._planning.simulation import SimulationResult, simulate

__all__ = ["SamplePlan", "SimulationResult", "plan_sample_size", "simulate"]
