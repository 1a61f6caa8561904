"""Check rows, key the groups, define the metrics and sum per group."""
