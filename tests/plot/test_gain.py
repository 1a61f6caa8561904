import sys
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import sklearn_bop
from sklearn_bop import AuditWarning, audit_predictions
from sklearn_bop.datasets import make_personalization
from sklearn_bop.plot import GainDisplay

GAINS, LOSES = (200, 60, 10), (200, 10, 60)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def counted(groups, **settings):
    """Audit {value or tuple: (rows, wins, losses)}."""
    keys, outcomes = [], []
    for key, (n, wins, losses) in groups.items():
        keys += [key] * n
        outcomes += [(0, 1)] * wins + [(1, 0)] * losses + [(1, 1)] * (n - wins - losses)
    features = np.array(keys, dtype=object)
    return audit_predictions(
        np.ones(len(keys)), *np.transpose(outcomes), group_features=features, **settings
    )


def names(display):
    return [label.get_text() for label in display.ax_.get_yticklabels()]


def title(display):
    return display.ax_.get_title("left")


def test_draws_the_audits_numbers_worst_first():
    audit = counted({"up": GAINS, "down": LOSES, "few": (20, 2, 1)}, epsilon=0.02)
    display, table = GainDisplay.from_audit(audit), audit.by_group
    assert names(display) == ["down (n=200)", "few (n=20)", "up (n=200)"]
    assert display.ax_.yaxis_inverted()
    for i, status in enumerate(table["status"]):
        gain, low, high = (100 * table[k][i] for k in ("gain", "gain_low", "gain_high"))
        np.testing.assert_allclose(
            display.points_[status].get_xydata(), [[gain, i + 1]]
        )
        np.testing.assert_allclose(
            display.bars_[status].get_segments()[0][:, 0], [low, high]
        )
    assert list(display.threshold_line_.get_xdata()) == [2, 2]
    assert title(display) == "Refuted: 1 group shown to be short of the threshold"
    assert "accuracy (percentage points)" in display.ax_.get_xlabel()


def test_statuses_differ_by_more_than_colour_and_exclusions_are_stated():
    groups = {"a": GAINS, "b": LOSES, "c": (200, 5, 5), "d": (30, 0, 30)}
    with pytest.warns(AuditWarning, match="would be refuted"):
        display = GainDisplay.from_audit(counted(groups, min_group_size=50))
    points = display.points_.values()
    assert len({(p.get_marker(), p.get_mfc() == "white") for p in points}) == 4
    assert title(display).splitlines() == [
        "Refuted: 1 group shown to be harmed",
        "The verdict covers 3 of 4 groups",
        "WARNING: 1 excluded group would be refuted if included",
    ]


def test_a_cut_plot_keeps_refuted_groups_and_counts_the_rest():
    groups = {f"fluke {i}": (1, 0, 1) for i in range(30)} | {"x": LOSES, "y": LOSES}
    display = GainDisplay.from_audit(counted(groups | {"z": GAINS}), max_groups=1)
    assert names(display) == ["x (n=200)"]
    note = "Not named: 32 more groups (1 refuted, 30 inconclusive, 1 certified)"
    assert note in " ".join(display.ax_.get_xlabel().split())


def test_a_cut_plot_keeps_the_group_that_blocks_a_certificate():
    audit = counted({"barely": (100, 5, 0), "lucky": (1, 1, 0)})
    assert names(GainDisplay.from_audit(audit, max_groups=1)) == ["lucky (n=1)"]
    assert "can differ from its bar" in GainDisplay.from_audit(audit).ax_.get_xlabel()


def test_all_of_ten_thousand_groups():
    audit = counted(dict.fromkeys(range(10_000), (2, 1, 0)))
    display = GainDisplay.from_audit(audit, max_groups=None)
    assert len(display.points_["inconclusive"].get_xdata()) == 10_000
    assert len(names(display)) < 15
    assert display.figure_.get_figheight() < 8


@pytest.mark.parametrize(("n_groups", "n_attributes"), [(2, 1), (141, 8), (5, 40)])
def test_long_names_fit_and_stay_apart(n_groups, n_attributes):
    shared = [f"Married-civ-spouse-{i}" for i in range(n_attributes - 1)]
    groups = {(*shared, f"group {i}"): (3, 1, 0) for i in range(n_groups)}
    display = GainDisplay.from_audit(counted(groups))
    figure, ax = display.figure_, display.ax_
    figure.canvas.draw()
    assert len(set(names(display))) == min(n_groups, 20)
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert not any(a.overlaps(b) for a, b in pairwise(boxes))
    whole = ax.get_tightbbox()
    assert all(figure.bbox.contains(*corner) for corner in whole.corners())
    assert ax.bbox.width > 4 * figure.dpi


def test_hostile_names_stay_text():
    groups = {r"$\nocommand{$": GAINS, "a\nb\x1b": GAINS, 1: GAINS, "1": GAINS}
    audit = counted(groups)
    display = GainDisplay.from_audit(audit)
    display.figure_.canvas.draw()
    assert names(display) == [f"{label} (n=200)" for label in audit.group_labels]


def test_an_approximate_loss_with_an_unbounded_group():
    errors = np.linspace(1, 2, 505)
    _, ax = plt.subplots()
    display = GainDisplay.from_predictions(
        0 * errors,
        errors,
        errors / 2,
        group_features=["big"] * 500 + ["small"] * 5,
        metric="absolute_error",
        ax=ax,
    )
    assert display.ax_ is ax
    assert title(display) == "Inconclusive (approximate)"
    assert ax.get_xlabel() == "Gain in mean absolute error; right is better"
    assert display.points_["certified"].get_xdata() == display.audit.bop
    assert tuple(display.bars_["inconclusive"].get_segments()[0][:, 0]) == ax.get_xlim()


def test_no_data():
    with pytest.warns(AuditWarning, match="BoP is NaN"):
        display = GainDisplay.from_predictions(
            [1, 1],
            [1, 0],
            [1, 1],
            group_features=["a", "b"],
            metric="false_positive_rate",
        )
    display.figure_.canvas.draw()
    assert [text.get_text() for text in display.ax_.texts] == ["no data"] * 2
    assert not display.points_


def test_from_estimator():
    X, y = make_personalization(2000, random_state=0)
    auditor = sklearn_bop.PersonalizationAuditor(
        LogisticRegression(), group_features=["sex", "age_group"]
    ).fit(X[:1000], y[:1000])
    settings = {"epsilon": -0.01, "alpha": 0.1}
    display = GainDisplay.from_estimator(auditor, X[1000:], y[1000:], **settings)
    assert display.audit == auditor.audit(X[1000:], y[1000:], **settings)
    with pytest.warns(AuditWarning, match="train"):
        display = GainDisplay.from_estimator(auditor, X[:1000], y[:1000])
    assert "WARNING: audited on training rows" in title(display)
    display = GainDisplay.from_estimator(auditor.set_params(cv=2).fit(X, y))
    assert "(approximate)" in title(display)


@pytest.mark.parametrize("max_groups", [0, 2.5, True, "all"])
def test_bad_max_groups(max_groups):
    with pytest.raises(ValueError, match="max_groups must be a whole number"):
        GainDisplay.from_audit(counted({"a": GAINS}), max_groups=max_groups)


def test_not_an_audit():
    with pytest.raises(TypeError, match="from_estimator"):
        GainDisplay.from_audit(LogisticRegression())


def test_without_matplotlib(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib.pyplot", None)
        with pytest.raises(ImportError, match=r"sklearn-bop\[plot\]"):
            GainDisplay.from_audit(counted({"a": GAINS}))
