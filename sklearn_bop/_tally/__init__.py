"""Define the metrics, and sum them per group, in memory or in an engine."""
