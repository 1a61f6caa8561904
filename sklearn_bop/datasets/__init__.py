"""Synthetic data, and the three data sets of the paper."""

from sklearn_bop.datasets._adult import fetch_adult
from sklearn_bop.datasets._compas import fetch_compas
from sklearn_bop.datasets._hsls import load_hsls
from sklearn_bop.datasets._synthetic import make_personalization

__all__ = ["fetch_adult", "fetch_compas", "load_hsls", "make_personalization"]
