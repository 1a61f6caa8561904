import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_bop import audit_predictions
from sklearn_bop._caveats import Caveat
from sklearn_bop.plot import ShiftDisplay

RNG = np.random.default_rng(0)
GROUPS = np.repeat(["small", r"$\large{", "medium"], [50, 300, 100])
BLIND, PERSONALIZED = RNG.random((2, len(GROUPS)))
Y = (RNG.random(len(GROUPS)) < PERSONALIZED).astype(int)


def audited(**settings):
    return audit_predictions(Y, BLIND, PERSONALIZED, group_features=GROUPS, **settings)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"threshold": 0.3}, lambda risks: risks >= 0.3),
        ({"metric": "brier"}, lambda risks: risks),
        ({"metric": "squared_error"}, lambda risks: risks),
    ],
)
def test_each_mark_is_the_mean_of_its_groups_rows(settings, said):
    display = ShiftDisplay.from_audit(audited(**settings))
    display.figure_.canvas.draw()
    names = [label.get_text() for label in display.ax_.get_yticklabels()]
    assert names == [r"$\large{", "medium", "small"]
    rows = {"observed": Y, "blind": said(BLIND), "personalized": said(PERSONALIZED)}
    for kind, values in rows.items():
        expected = [[values[name == GROUPS].mean(), i] for i, name in enumerate(names)]
        assert_allclose(display.points_[kind].get_xydata(), expected)


def test_groups_that_are_left_out_are_counted():
    _, ax = plt.subplots()
    display = ShiftDisplay.from_audit(audited(metric="brier"), max_groups=1, ax=ax)
    assert display.ax_ is ax
    assert "2 more groups" in ax.get_xlabel()


def test_a_void_audit_is_stamped():
    blocker = Caveat("repeated_ids", "blocker", "Rows repeat.", "rows repeat")
    ax = ShiftDisplay.from_audit(audited(metric="brier")._adding(blocker)).ax_
    assert "void" in ax.get_title("left")
    assert [text.get_text() for text in ax.texts] == ["VOID"]


def test_an_audit_without_means_is_refused_before_a_figure_is_made():
    with pytest.raises(ValueError, match="brier"):
        ShiftDisplay.from_audit(audited(metric="roc_auc"))
    assert not plt.get_fignums()


def test_a_few_rows_leave_the_plot_empty():
    audit = audit_predictions([1, 0], [1, 1], [1, 0], group_features=["a"] * 2)
    assert not len(ShiftDisplay.from_audit(audit).points_["observed"].get_xdata())
