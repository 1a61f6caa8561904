"""Synthetic data, and the three data sets of the paper."""

from sklearn_bop.datasets._synthetic import make_personalization

__all__ = ["make_personalization"]
