"""Interpret a column's cells as groups, classes, numbers, dates or features.

Each reader checks the cells, then returns an expression that converts them, so the
rows of a Parquet file can stay on disk.
"""
