"""Designs with a known truth, on which `actions.py` counts the advice.

Each module has `DESIGNS`, a list of a name, a function from a random generator to an
audit, the right actions and the wrong ones. No design sets an option beyond those that
describe its data.
"""
