"""Intervals, multiplicity, bounds and power: arrays in, arrays out."""
