"""Tally the rows of a lazy frame inside its own engine.

A survey first finds the classes. One query then sums each group, and carries along
all that is needed to check its own rows, so the sums never mix two readings of a
source that changes.
"""
