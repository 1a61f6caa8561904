"""Simulation and sample-size planning."""

__all__: list[str] = []
