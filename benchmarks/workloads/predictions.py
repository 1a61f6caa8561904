"""Synthetic predictions. This module needs NumPy alone."""

import numpy as np

VALUES = {
    "race": ["White", "Black", "Asian-Pac-Islander", "Amer-Indian-Eskimo", "Other"],
    "sex": ["Female", "Male"],
    "age": ["under 30", "30 to 44", "45 to 59", "60 or over"],
}
ATTRIBUTES = list(VALUES)
OUTCOMES = ["y", "blind", "personalized"]


def outcomes(n, rng):
    y = rng.integers(2, size=n)
    blind, personalized = (y ^ (rng.random(n) < error) for error in (0.22, 0.2))
    return {"y": y, "blind": blind, "personalized": personalized}


def with_integers(n, seed=0):
    """Return columns of labels and of three integer attributes, in 40 groups."""
    rng = np.random.default_rng(seed)
    attributes = {name: rng.integers(len(v), size=n) for name, v in VALUES.items()}
    return outcomes(n, rng) | attributes


def as_text(columns):
    """Return an Arrow table in which the attributes are spelt out."""
    import pyarrow as pa

    text = {name: pa.array(v).take(columns[name]) for name, v in VALUES.items()}
    return pa.table(columns | text)
