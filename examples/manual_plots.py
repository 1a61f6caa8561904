"""Draw the plots that the README and the manual show.

Usage: python examples/manual_plots.py [FOLDER]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LogisticRegression

from sklearn_bop import PersonalizationAuditor, audit_curve, review, simulate
from sklearn_bop.datasets import make_personalization
from sklearn_bop.plot import CurveDisplay, GainDisplay, LimitsDisplay, SimulationDisplay


def gain():
    """Draw each group's gain in the manual's first review."""
    X, y = make_personalization(8000, random_state=0)
    result = review(
        LogisticRegression(),
        X,
        y,
        group_features=["sex", "age_group"],
        outcome="illness",
    )
    return GainDisplay.from_audit(result.audit).figure_


def curve():
    """Draw the net benefit of two risks, at each threshold."""
    rng = np.random.default_rng(0)
    sex = rng.choice(["F", "M"], 20_000)
    blind = rng.uniform(0.1, 0.5, len(sex))
    personalized = blind + np.where(sex == "M", 0.1, -0.1)
    audits = audit_curve(
        rng.random(len(sex)) < personalized,
        blind,
        personalized,
        group_features={"sex": sex},
        thresholds=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6],
    )
    return CurveDisplay.from_curve(audits.with_names("illness")).figure_


def simulation():
    """Draw the errors of the estimate, from a pilot audit of 200 rows."""
    X, y = make_personalization(4000, random_state=0)
    X = X.drop(columns="sex")
    auditor = PersonalizationAuditor(LogisticRegression(), group_features=["age_group"])
    pilot = auditor.fit(X[200:], y[200:]).audit(X[:200], y[:200])
    sizes = [10, 30, 100, 300, 1000]
    result = simulate(pilot, sizes, epsilon=[-0.1, -0.05, 0.05], random_state=0)
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    for ax, kind in zip(axes, ["error_rate", "heatmap", "mse"], strict=True):
        SimulationDisplay(result).plot(ax, kind=kind)
    return figure


def limits():
    """Draw the bounds on what any method can learn."""
    figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    ours = LimitsDisplay(n_samples=100_000, n_groups=40, separation=0.05)
    ours.plot(axes[0], kind="attributes")
    ours.plot(axes[1], kind="rows")
    LimitsDisplay().plot(axes[2], kind="heatmap", sharp=True)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", default=".", type=Path)
    folder = parser.parse_args().folder
    for draw in gain, curve, simulation, limits:
        path = folder / f"{draw.__name__}.png"
        draw().savefig(path, dpi=120, bbox_inches="tight", pad_inches=0.15)
