import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_bop.plot import LimitsDisplay


def marker_position(display):
    (line,) = [x for x in display.ax_.lines if x.get_label() == "These data"]
    return line.get_xdata()[0]


def test_bounds_against_attributes():
    display = LimitsDisplay(n_samples=8e9, n_groups=1024).plot()
    paper, sharp = (dict(zip(*x.get_data(), strict=True)) for x in display.lines_)
    # The paper's Corollary 1 prints 0.12 and 0.97.
    assert_allclose([paper[18], paper[19]], [0.1273, 0.9708], atol=5e-5)
    assert_allclose([sharp[16], sharp[17]], [0.1259, 0.9708], atol=5e-5)
    assert marker_position(display) == 10


def test_bounds_against_rows():
    figure, ax = plt.subplots()
    display = LimitsDisplay(n_samples=870, n_groups=87, separation=0.1)
    assert display.plot(ax, kind="rows") is display
    assert (display.ax_, display.figure_) == (ax, figure)
    m, paper = display.lines_[0].get_data()
    assert_allclose(paper, np.maximum(0, 1 - 1.04 ** (m / 2) / np.sqrt(87)), atol=1e-12)
    assert display.lines_[1].get_ydata()[-1] == 0
    assert marker_position(display) == 10


@pytest.mark.parametrize(
    ("target", "sharp", "expected"),
    [
        ({"separation": 0.01}, False, [2, 18]),
        ({"separation": 0.01}, True, [np.nan, 16]),
        ({"mse": 1 / 400}, False, [3, 24]),
    ],
)
def test_heatmap(target, sharp, expected):
    display = LimitsDisplay(n_samples=[200, 8e9], **target)
    display.plot(kind="heatmap", sharp=sharp).figure_.canvas.draw()
    assert_array_equal(display.im_.get_array().filled(np.nan)[:, 0], expected)
    written = [text.get_text() for text in display.ax_.texts]
    assert written == [str(k).replace("nan", "-") for k in expected]


def test_default_heatmap_rises_with_rows_and_separation():
    limits = LimitsDisplay().plot(kind="heatmap").im_.get_array()
    assert limits.shape == (8, 5)
    assert np.diff(limits, axis=0).min() >= 0
    assert np.diff(limits, axis=1).min() >= 0


@pytest.mark.parametrize(
    ("settings", "kind", "message"),
    [
        ({}, "attributes", "needs n_samples"),
        ({"n_samples": 100}, "rows", "needs n_groups"),
        ({"n_samples": 100}, "groups", "kind must be"),
        ({"n_samples": [100, 200]}, "attributes", "n_samples must be a number"),
        ({"n_samples": 100, "mse": 0.1}, "attributes", "only to kind='heatmap'"),
        ({"n_groups": 5, "separation": 2}, "rows", "separation must"),
        ({"n_groups": 5}, "heatmap", "n_groups=5 does not apply"),
        ({"separation": 0.1, "mse": 0.1}, "heatmap", "not both"),
        ({"separation": []}, "heatmap", "at least one value"),
        ({"n_samples": [0, 10]}, "heatmap", "n_samples must"),
    ],
)
def test_bad_input_opens_no_figure(settings, kind, message):
    with pytest.raises((TypeError, ValueError), match=message):
        LimitsDisplay(**settings).plot(kind=kind)
    assert not plt.get_fignums()
