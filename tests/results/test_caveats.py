"""The caveats that follow from the sums."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from sklearn_bop.plot import GainDisplay

# The personalized model flags nobody in the first group, and is the more accurate.
UNFLAGGED = {(1, 1, 0): 38, (1, 0, 0): 62, (0, 1, 0): 172, (0, 0, 0): 728}
SERVED = {(1, 1, 1): 40, (1, 0, 0): 60, (0, 1, 0): 30, (0, 1, 1): 100, (0, 0, 0): 770}


def test_a_group_that_passes_while_its_rare_cases_are_all_missed(decided, codes, read):
    audit = decided({"unflagged": UNFLAGGED, "served": SERVED})
    assert (audit.verdict, audit.recommendation.action) == ("certified", "undecided")
    assert codes(audit)[0] == "rare_class_dropped"
    warning, text = audit.caveats[0], read(audit)
    assert "unflagged (62.0% to 100.0%)" in warning
    assert "unflagged (62.0% to 100.0%)" in " ".join(audit.summary().split())
    assert text.index("unflagged (62.0%") < text.index("CERTIFIED")
    assert "CERTIFIED" not in audit.summary()


@pytest.mark.parametrize(("found", "warned"), [(0, True), (20, False)])
def test_a_class_that_is_rare_in_one_group_counts_if_all_but_dropped(
    decided, codes, found, warned
):
    cells = UNFLAGGED | {(1, 1, 0): 38 - found, (1, 1, 1): found}
    audit = decided({"a": cells, "b": {(1, 1, 1): 900, (0, 0, 0): 100}})
    assert any(code.startswith("rare_class") for code in codes(audit)) is warned


def test_the_rare_class_can_be_the_negative_one(decided):
    swapped = {
        tuple("yes" if v == 0 else "no" for v in k): n for k, n in UNFLAGGED.items()
    }
    (caveat,) = decided({"a": swapped}).caveats
    assert "'no'" in caveat
    assert "a (62.0% to 100.0%)" in caveat


@pytest.mark.parametrize(
    ("found", "missed", "action"),
    [(0, 22, "undecided"), (40, 22, "undecided"), (60, 100, "blind")],
    ids=["all missed", "far more missed", "somewhat more missed"],
)
def test_the_blind_model_can_be_the_one_that_gives_up_the_class(
    decided, codes, found, missed, action
):
    cells = {(1, 0, 1): 38, (1, 1, 1): found, (1, 0, 0): missed, (0, 0, 1): 172}
    audit = decided({"a": cells | {(0, 0, 0): 728}})
    assert codes(audit) == ["blind_rare_class_loss"]
    assert audit.recommendation.action == action


@pytest.mark.parametrize(
    "cells",
    [
        SERVED,
        {(1, 1, 0): 38, (1, 1, 1): 462, (0, 1, 0): 172, (0, 0, 0): 328},
        {(1, 1, 0): 38, (1, 1, 1): 62, (0, 0, 0): 900},
    ],
    ids=["no loss", "not rare", "refuted anyway"],
)
def test_no_false_alarm_on_classes(decided, codes, cells):
    assert set(codes(decided({"a": cells}))) <= {"blind_spot"}


@pytest.mark.parametrize(
    ("cells", "settings"),
    [
        ({(1, 0, 0): 999, (1, 0, 1): 1, (0, 1, 1): 20, (0, 0, 0): 8980}, {}),
        (
            {(1, 1, 1): 900, (1, 0, 0): 100, (0, 1, 1): 900, (0, 0, 0): 900},
            {"threshold": 0.1, "metric": "accuracy"},
        ),
    ],
    ids=["a class is ignored", "errors differ in cost"],
)
def test_a_small_benefit_in_a_blind_spot_gives_no_advice(
    decided, codes, cells, settings
):
    audit = decided({"a": cells}, margin=0.01, **settings)
    assert audit.impact.max_benefit < 0.01
    assert (audit.recommendation.action, codes(audit)) == ("undecided", ["blind_spot"])


def test_counts_that_pool_the_classes_say_so(counted, decided, codes):
    three = decided({"a": {(0, 0, 0): 900, (1, 1, 1): 900, (2, 0, 0): 200}})
    assert codes(three) == codes(counted({"a": (1000, 50, 50)})) == ["pooled_classes"]


def test_net_benefit_has_no_such_blind_spot(decided):
    assert decided({"a": SERVED}, threshold=0.1, metric="net_benefit").caveats == ()


@pytest.mark.parametrize(
    ("group", "sign", "code"),
    [((1000, 200, 50), 1, "placebo_gain"), ((1000, 50, 200), -1, "placebo_harm")],
)
def test_placebos(counted, amended, codes, group, sign, code):
    audit, spread = counted({"a": group}), sign * np.linspace(0, 0.19, 19)
    lucky = amended(audit, [spread])
    assert code in codes(lucky)
    assert any("(p = 0.25)" in caveat for caveat in lucky.caveats)
    assert code not in codes(amended(audit, [spread / 2]))


def test_placebos_speak_to_the_overall_gain_when_the_verdict_is_inconclusive(
    counted, amended, codes
):
    audit = counted({"a": (1000, 200, 50), "b": (3, 0, 0)})
    assert codes(amended(audit, np.full((2, 19), 0.2))) == [
        "placebo_gain",
        "pooled_classes",
    ]
    assert codes(amended(audit, np.zeros((2, 19)))) == ["pooled_classes"]
    few = amended(audit, np.zeros((2, 5)))
    assert codes(few) == ["placebo_gain", "pooled_classes", "too_few_placebos"]


def test_charts_show_where_the_placebos_fell(counted, amended, parse_html):
    audit = amended(counted({"a": (1000, 200, 50)}), [np.linspace(-0.1, 0.3, 19)])
    ax = GainDisplay.from_audit(audit).ax_
    plt.close("all")
    (band,) = [c for c in ax.collections if c.get_label() == "placebos"]
    np.testing.assert_allclose(band.get_segments()[0], [[-10, 1], [30, 1]])
    (ends,) = [line for line in ax.lines if line.get_marker() == "|"]
    np.testing.assert_allclose(ends.get_xdata(), [-10, 30])
    assert "WARNING: shuffled attributes can do as well" in ax.get_title("left")
    lines = {
        a["class"]: a for t, a in parse_html(audit.to_html()).elements if t == "line"
    }
    low, high = (float(lines["bop-placebos"][end][:-1]) for end in ("x1", "x2"))
    zero = float(lines["bop-zero"]["x1"][:-1])
    assert (high - zero) / (zero - low) == pytest.approx(3, rel=0.01)


def test_regrouping_is_no_ground_for_a_choice(counted, codes):
    groups = {(age, coin): (1000, 200, 50) for age in "yo" for coin in "HT"}
    audit = counted(groups, ["age", "coin"]).by("coin")
    assert (audit.verdict, audit.recommendation.action) == ("certified", "undecided")
    assert codes(audit) == ["regrouped", "pooled_classes"]


@pytest.mark.parametrize(("auc", "expected"), [(0.93, ["proxies"]), (0.6, [])])
def test_negligible_beside_columns_that_reveal_the_attribute(
    decided, amended, codes, auc, expected
):
    audit = decided({"a": {(1, 1, 1): 400, (0, 0, 0): 400, (0, 1, 1): 200}})
    assert audit.impact.finding == "negligible"
    assert codes(amended(audit, predictability={"g": auc})) == expected


def test_a_loss_that_epsilon_allows(counted, codes):
    assert codes(counted({"a": (1000, 50, 200)}, epsilon=-0.3))[0] == "tolerated_harm"
    assert "tolerated_harm" not in codes(counted({"a": (1000, 50, 50)}, epsilon=-0.3))
