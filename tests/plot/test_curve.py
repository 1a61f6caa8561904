from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_bop import audit_curve
from sklearn_bop._caveats import Caveat
from sklearn_bop.plot import CurveDisplay

NAMES = [r"$\large{", "b", "c", "harmed"]


def make_curve(**settings):
    rng, groups = np.random.default_rng(0), np.repeat(NAMES, [500, 400, 350, 300])
    risk = rng.random(len(groups))
    y = (rng.random(len(groups)) < risk).astype(int)
    personalized = np.where(groups == "harmed", 1 - risk, risk)
    blind = (risk + rng.normal(0, 0.2, len(risk))).clip(0, 1)
    return audit_curve(y, blind, personalized, group_features=groups, **settings)


@pytest.fixture(scope="module")
def curve():
    return make_curve(thresholds=[0.2, 0.4, 0.6])


def test_draws_the_table_and_each_groups_gain_with_its_bounds(curve):
    display, table = CurveDisplay.from_curve(curve), curve.to_frame()
    assert list(display.lines_) == ["personalized", "blind", "treat_all", "treat_none"]
    for name, line in display.lines_.items():
        assert_allclose(line.get_xydata(), np.c_[[20, 40, 60], table[name]])
    assert list(display.group_axes_) == [NAMES[-1], *NAMES[:-1]]
    for name, ax in display.group_axes_.items():
        rows = [a.to_frame().iloc[a.group_labels.index(name)] for a in curve.values()]
        _, gain, harm = ax.lines
        assert_allclose(gain.get_ydata(), [row.gain for row in rows])
        assert len(harm.get_xdata()) == (3 if name == "harmed" else 0)
        x, y = ax.collections[0].get_paths()[0].vertices.T
        bounds = np.clip([rows[1].gain_low, rows[1].gain_high], *ax.get_ylim())
        assert_allclose(np.sort(y[np.isclose(x, 40)]), bounds)


def test_the_panels_fit_and_stay_apart(curve):
    display = CurveDisplay.from_curve(curve)
    figure = display.figure_
    figure.canvas.draw()
    boxes = [ax.get_tightbbox() for ax in figure.axes]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(figure.bbox.contains(*xy) for box in boxes for xy in box.corners())


def test_the_panels_stay_within_the_given_axes(curve):
    _, (ax, other) = plt.subplots(ncols=2)
    display = CurveDisplay.from_curve(curve, max_groups=2, ax=ax)
    assert display.ax_ is ax
    for panel in display.group_axes_.values():
        assert panel.get_position().x1 < other.get_position().x0
        assert panel.get_position().y1 < ax.get_position().y0


def test_axes_outside_a_grid_take_the_decision_curve_alone(curve):
    ax = plt.figure().add_axes((0, 0, 1, 1))
    with pytest.raises(ValueError, match="max_groups=0"):
        CurveDisplay.from_curve(curve, ax=ax)
    assert not CurveDisplay.from_curve(curve, max_groups=0, ax=ax).group_axes_
    assert ax.figure.axes == [ax]


def test_one_capacity_in_percent():
    curve = make_curve(capacities=[0.3], metric="accuracy")
    line = CurveDisplay.from_curve(curve, max_groups=0).lines_["blind"]
    assert_allclose(line.get_xydata(), [[30, 100 * curve.to_frame().blind[0]]])
    assert line.get_marker() == "o"


def test_a_void_curve_is_stamped_on_every_panel(curve):
    blocker = Caveat("repeated_ids", "blocker", "Rows repeat.", "rows repeat")
    display = CurveDisplay.from_curve(curve._changed(lambda a: a._adding(blocker)))
    assert display.ax_.get_title("left").startswith("UNDECIDED (void")
    for ax in display.ax_, *display.group_axes_.values():
        assert [text.get_text() for text in ax.texts] == ["VOID"]


def test_not_a_curve(curve):
    with pytest.raises(TypeError, match="audit_curve"):
        CurveDisplay.from_curve(curve[0.2])
