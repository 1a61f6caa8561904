import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_bop import audit_predictions, simulate
from sklearn_bop.plot import SimulationDisplay

SETTINGS = {"epsilon": [0.1, -0.3], "n_simulations": 200, "random_state": 0}
SIZES, ORDER = [100, 10, 30], [1, 2, 0]


@pytest.fixture(scope="module")
def audit():
    labels = np.random.default_rng(0).integers(2, size=(3, 300))
    return audit_predictions(*labels, group_features=np.arange(300) % 5)


@pytest.fixture(scope="module")
def result(audit):
    return simulate(audit, SIZES, **SETTINGS)


def test_error_rates_and_their_intervals(result):
    display = SimulationDisplay(result).plot()
    assert len(display.lines_) == len(display.ax_.collections) == 2
    for i, line in enumerate(display.lines_):
        assert line.get_label() == f"epsilon = {result.epsilon[i]}"
        assert list(line.get_xdata()) == [10, 30, 100]
        assert_array_equal(line.get_ydata(), result.error_rate[ORDER, i])
        bars = np.array(display.ax_.collections[i].get_segments())
        assert_array_equal(bars[:, :, 1], result.error_rate_interval[ORDER, i])


def test_heatmap_cells_match_their_labels(result):
    display = SimulationDisplay(result).plot(kind="heatmap")
    ax, expected = display.ax_, result.error_rate[ORDER, ::-1]
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["-0.3", "0.1"]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["10", "30", "100"]
    assert_array_equal(display.im_.get_array(), expected)
    assert display.im_.get_clim() == (0, 1)
    assert len(ax.texts) == 6
    for text in ax.texts:
        assert text.get_text() == f"{expected[text.get_position()[::-1]]:.2f}"


def test_mse_with_its_bounds(result):
    display = SimulationDisplay(result).plot(kind="mse")
    mse, *bounds = (line.get_ydata() for line in display.lines_)
    assert_array_equal(mse, result.mse[ORDER])
    names = ["mse_upper", "mse_upper_paper", "mse_lower"]
    for drawn, name in zip(bounds, names, strict=True):
        assert list(drawn) == [getattr(result.bounds[i], name) for i in ORDER]
    assert display.ax_.get_yscale() == "log"


def test_mse_of_zero_stays_visible_and_an_undefined_bound_is_not_listed():
    audit = audit_predictions([0, 1], [0, 1], [0, 1], group_features=["a", "b"])
    display = SimulationDisplay.from_audit(audit, [10, 20], kind="mse", method="exact")
    assert display.ax_.get_yscale() == "linear"
    assert not any("Lower" in line.get_label() for line in display.lines_)


@pytest.mark.parametrize("kind", ["error_rate", "heatmap", "mse"])
def test_from_audit_draws_on_the_given_axes(audit, result, kind):
    figure, ax = plt.subplots()
    display = SimulationDisplay.from_audit(audit, SIZES, kind=kind, ax=ax, **SETTINGS)
    figure.canvas.draw()
    assert (display.ax_, display.figure_) == (ax, figure)
    assert len(plt.get_fignums()) == 1
    assert "Rows per group" in (ax.get_xlabel(), ax.get_ylabel())
    assert_array_equal(display.result.mse, result.mse)


def test_bad_input(audit, result, monkeypatch):
    with pytest.raises(ValueError, match=r"kind must be .* got 'bias'"):
        SimulationDisplay(result).plot(kind="bias")
    with pytest.raises(TypeError, match=r"got Audit.*from_audit"):
        SimulationDisplay(audit).plot()
    assert not plt.get_fignums()
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"sklearn-bop\[plot\]"):
        SimulationDisplay(result).plot()
