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
    return " ".join(display.ax_.get_title("left").split())


def test_draws_the_audits_numbers_harmed_first_and_then_by_size():
    audit = counted({"up": GAINS, "down": LOSES, "few": (20, 2, 1)}, epsilon=0.02)
    display, table = GainDisplay.from_audit(audit), audit.by_group
    assert names(display) == [
        "down (n=200, 48%)",
        "up (n=200, 48%)",
        "few (n=20, 4.8%)",
    ]
    assert display.ax_.yaxis_inverted()
    for i, (status, rank) in enumerate(zip(table["status"], [1, 3, 2], strict=True)):
        gain, low, high = (100 * table[k][i] for k in ("gain", "gain_low", "gain_high"))
        np.testing.assert_allclose(display.points_[status].get_xydata(), [[gain, rank]])
        np.testing.assert_allclose(
            display.bars_[status].get_segments()[0][:, 0], [low, high]
        )
    assert list(display.threshold_line_.get_xdata()) == [2, 2]
    assert audit.recommendation.reason in title(display)
    assert "Verdict refuted" in title(display)
    assert "accuracy (percentage points)" in display.ax_.get_xlabel()


def test_the_title_gives_the_action_and_not_a_finding_that_would_contradict_it():
    y = np.arange(40_000) % 2
    blind, personalized = y.copy(), y.copy()
    blind[:60] = 1 - y[:60]
    blind[-8000:] = personalized[-8000:] = 1 - y[-8000:]
    groups = np.where(np.arange(len(y)) < 200, "few", "many")
    audit = audit_predictions(y, blind, personalized, group_features=groups)
    assert audit.impact.finding == "negligible"
    assert audit.recommendation.action == "personalized"
    shown = title(GainDisplay.from_audit(audit))
    assert shown.startswith("USE THE PERSONALIZED MODEL")
    assert "negligible" not in shown


def test_statuses_differ_by_more_than_colour_and_exclusions_are_stated():
    groups = {"a": GAINS, "b": LOSES, "c": (200, 5, 5), "d": (30, 0, 30)}
    with pytest.warns(AuditWarning, match="would be refuted"):
        display = GainDisplay.from_audit(counted(groups, min_group_size=50))
    points = display.points_.values()
    assert len({(p.get_marker(), p.get_mfc() == "white") for p in points}) == 4
    assert "1 of the 3 included groups" in title(display)
    assert "1 other group is excluded from the verdict" in title(display)
    assert "WARNING: 1 excluded group" in title(display)
    assert names(display)[1] == "d (n=30, 4.8%): harmed"


def test_a_cut_plot_keeps_refuted_groups_and_counts_the_rest():
    groups = {f"fluke {i}": (1, 0, 1) for i in range(30)} | {"x": LOSES, "y": LOSES}
    display = GainDisplay.from_audit(counted(groups | {"z": GAINS}), max_groups=1)
    assert names(display) == ["x (n=200, 32%)"]
    note = "Not named: 32 groups (1 refuted, 30 inconclusive, 1 certified)"
    assert note in " ".join(display.ax_.get_xlabel().split())


def test_a_status_that_its_bar_does_not_suggest_is_explained():
    audit = counted({"barely": (100, 5, 0), "lucky": (1, 1, 0)})
    assert "can differ from its bar" in GainDisplay.from_audit(audit).ax_.get_xlabel()


@pytest.mark.parametrize("max_groups", [2, 20, None])
def test_groups_too_small_to_judge_never_set_the_axis(max_groups):
    large = {"a": (5000, 20, 70), "b": (5000, 70, 20)}
    alone = GainDisplay.from_audit(counted(large))
    audit = counted(large | {"x": (1, 1, 0), "y": (1, 0, 1), "z": (9, 0, 3)})
    display = GainDisplay.from_audit(audit, max_groups=max_groups)
    assert display.ax_.get_xlim() == pytest.approx(alone.ax_.get_xlim(), rel=0.1)


def test_the_profile_draws_gain_against_share():
    small = dict.fromkeys(range(50), (4, 1, 0))
    display = GainDisplay.from_audit(counted(small | {"a": (400, 80, 0), "b": LOSES}))
    ax = display.ax_
    top, *_, bottom = ax.get_yticks(minor=True)
    boxes = [c.get_paths()[0].get_extents() for c in ax.collections[:3]]
    np.testing.assert_allclose(
        [
            [b.x0 + b.x1, (b.y0 - top) / (bottom - top), b.height / (bottom - top)]
            for b in boxes
        ],
        [[-25, 0, 0.25], [20, 0.25, 0.5], [25, 0.75, 0.25]],
        atol=1e-9,
    )
    assert "50 groups (25%" in ax.texts[-1].get_text()


def test_all_of_ten_thousand_groups():
    audit = counted(dict.fromkeys(range(10_000), (11, 1, 0)))
    display = GainDisplay.from_audit(audit, max_groups=None)
    assert len(display.points_["inconclusive"].get_xdata()) == 10_000
    assert len(names(display)) < 15
    assert display.figure_.get_figheight() < 8


@pytest.mark.parametrize(("n_groups", "n_attributes"), [(2, 1), (141, 8), (5, 40)])
def test_long_names_fit_and_stay_apart(n_groups, n_attributes):
    shared = [f"Married-civ-spouse-{i}" for i in range(n_attributes - 1)]
    groups = {(*shared, f"group {i}"): (100, 1, 0) for i in range(n_groups)}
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
    assert names(display) == [f"{label} (n=200, 25%)" for label in audit.group_labels]


def test_an_approximate_loss_with_an_unbounded_group():
    errors = np.linspace(1, 2, 505)
    _, ax = plt.subplots()
    display = GainDisplay.from_predictions(
        0 * errors,
        errors,
        errors / 2,
        group_features=["big"] * 490 + ["small"] * 15,
        metric="absolute_error",
        ax=ax,
    )
    assert display.ax_ is ax
    assert "(approximate)" in title(display)
    assert ax.get_xlabel() == "Gain in mean absolute error; right is better"
    assert display.points_["certified"].get_xdata() == display.audit.bop
    assert tuple(display.bars_["inconclusive"].get_segments()[0][:, 0]) == ax.get_xlim()


def test_no_data():
    with pytest.warns(AuditWarning, match="BoP is NaN"):
        display = GainDisplay.from_predictions(
            [1, 1] * 11,
            [1, 0] * 11,
            [1, 1] * 11,
            group_features=["a", "b"] * 11,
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
    settings = {"epsilon": -0.01, "alpha": 0.1, "margin": 0.5, "metric": "brier"}
    display = GainDisplay.from_estimator(auditor, X[1000:], y[1000:], **settings)
    assert display.audit == auditor.audit(X[1000:], y[1000:], **settings)
    with pytest.warns(AuditWarning, match="train"):
        display = GainDisplay.from_estimator(auditor, X[:1000], y[:1000])
    assert title(display).startswith("UNDECIDED (void")
    assert display.audit.verdict not in title(display)
    assert "VOID" in [text.get_text() for text in display.ax_.texts]
    assert all("void" in points.get_label() for points in display.points_.values())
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
