"""The plots of each release, and the numbers in the artists that they document."""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_bop import plot

from .calls import AUDITS, RESULTS, audit, simulate
from .models import MODELS, fitted
from .observing import observe
from .releases import SECOND, Cases


def limits(kind, sharp=False, **settings):
    return lambda ax: plot.LimitsDisplay(**settings).plot(ax, kind=kind, sharp=sharp)


# Each case is a function of the axes to draw on.
DISPLAYS = Cases(
    {
        "limits by attributes": limits("attributes", n_samples=10**6, n_groups=8),
        "limits by rows": limits("rows", n_groups=8, separation=0.05),
        "limits as a heat map": limits("heatmap", sharp=True),
        "limits of estimating": limits("heatmap", mse=[0.01, 0.1]),
        "simulation": lambda ax: plot.SimulationDisplay.from_audit(
            AUDITS["certified"](), [20, 100], random_state=0, ax=ax
        ),
        "simulated mse": lambda ax: plot.SimulationDisplay(simulate()).plot(
            ax, kind="mse"
        ),
    }
)
DISPLAYS.add(
    SECOND,
    {
        # The first release drew the groups in another order.
        "gain": lambda ax: plot.GainDisplay.from_audit(audit(), max_groups=4, ax=ax),
        "gain of predictions": lambda ax: audit(
            using=plot.GainDisplay.from_predictions, epsilon=-0.02, ax=ax
        ),
        "gain of an estimator": lambda ax: plot.GainDisplay.from_estimator(
            fitted("default"), *MODELS["default"].rows(1), alpha=0.1, ax=ax
        ),
        "attributes": lambda ax: plot.AttributesDisplay.from_audits(
            RESULTS["attributes"](), ax=ax
        ),
        "envy": lambda ax: plot.EnvyDisplay.from_audit(RESULTS["envy"](), ax=ax),
    },
)


def draw(case):
    figure, ax = plt.subplots()
    try:
        display = case(ax)
    finally:
        plt.close(figure)
    assert display.ax_ is ax
    assert display.figure_ is figure
    return {
        name: numbers(artist)
        for name, artist in vars(display).items()
        if name in ("points_", "bars_", "threshold_line_", "lines_", "im_", "image_")
    }


def numbers(artist):
    if isinstance(artist, dict):
        return {key: numbers(each) for key, each in artist.items()}
    if isinstance(artist, list):
        return [numbers(each) for each in artist]
    for getter in ("get_xydata", "get_segments", "get_array"):
        if hasattr(artist, getter):
            values = np.ma.asarray(getattr(artist, getter)(), dtype=float)
            return observe(values.filled(np.nan))
    return observe(artist)
