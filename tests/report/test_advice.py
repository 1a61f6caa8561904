"""The figures in the advice are safe, and its steps can be followed."""

import re

import pytest

from sklearn_bop import audit_predictions, plan_sample_size
from sklearn_bop._arguments import as_flags

GAINS, LOSES, LEVEL = (1000, 200, 50), (1000, 50, 200), (1000, 50, 50)
TINY = (3, 1, 0)


def fact(audit, name):
    return " ".join(re.search(rf"^{name} +(.*(\n +.*)*)", str(audit), re.M)[1].split())


def test_the_bounds_on_the_average_err_on_the_safe_side(counted, read):
    audit = counted({"a": GAINS, "b": TINY}, margin=0.01)
    text, impact = read(audit), audit.impact

    def shown(words):
        return float(re.search(rf"{words} (\S+) point", text)[1]) / 100

    assert 1 <= shown("groups that lose is at most") / impact.max_harm < 1.1
    assert 1 <= shown("groups that gain is at most") / impact.max_benefit < 1.1
    low = float(re.search(r"a gain of .*? interval (\S+) to", text)[1]) / 100
    assert 0 <= impact.gain_interval[0] - low < 0.001
    assert shown("not to matter, is") == pytest.approx(1 / 100)


@pytest.mark.parametrize("factor", [0.9999, 1.0001])
def test_a_bound_is_written_on_its_own_side_of_the_margin(counted, factor):
    margin = factor * counted({"a": LEVEL}).impact.max_benefit
    audit = counted({"a": LEVEL}, margin=margin)
    text, blind = fact(audit, "Average"), audit.recommendation.action == "blind"
    _, benefit, margin = map(float, re.findall(r"(\S+) points", text))
    assert (benefit <= margin) is blind is (factor > 1)


@pytest.mark.parametrize(
    ("group", "epsilon"), [(LEVEL, 0), (LEVEL, -0.01), ((2000, 130, 110), 0)]
)
def test_the_suggested_plan_runs_and_is_not_ruled_out(counted, group, epsilon):
    audit = counted({"a": group}, epsilon=epsilon, margin=0.01)
    step = audit.recommendation.next_step
    gain = float(re.search(r"plan_sample_size\(audit, gain=(\S+)\)", step)[1])
    assert epsilon < gain < audit.bop_interval[1]
    assert plan_sample_size(audit, gain=gain).n_required[0] > group[0]


def test_the_suggested_rows_settle_it(counted):
    step = counted({"a": LEVEL}, margin=0.01).recommendation.next_step
    times = int(re.search(r"(\d+) times", step)[1])
    for factor, action in (times, "blind"), (times // 2, "undecided"):
        larger = counted({"a": [factor * n for n in LEVEL]}, margin=0.01)
        assert larger.recommendation.action == action


def test_rows_out_of_reach_are_not_asked_for(counted):
    audit = counted({"a": LEVEL}, margin=0.001)
    assert "cv=5" in audit.recommendation.next_step
    assert "plan_sample_size" not in audit.recommendation.next_step
    assert "cv=5" in str(plan_sample_size(audit, gain=0.001))
    assert "cv=5" not in str(plan_sample_size(audit, gain=0.015))


@pytest.mark.parametrize(
    ("groups", "action"), [([LEVEL], "blind"), ([GAINS, LEVEL], "personalized")]
)
def test_the_suggested_margin_settles_it(counted, groups, action):
    groups = dict(enumerate(groups))
    step = counted(groups).recommendation.next_step
    margin = float(re.search(r"margin=([\d.]+),", step)[1])
    assert counted(groups, margin=margin).recommendation.action == action


def test_a_sequential_audit_goes_on_with_another_batch():
    rows = [1, 0] * 4, [1, 0, 0, 0] * 2, [1, 0] * 4
    audit = audit_predictions(*rows, group_features=["a"] * 8, sequential=True)
    assert " + " in audit.recommendation.next_step.replace(".", " ")
    with as_flags({"previous": "--previous"}):
        assert "--previous" in audit.recommendation.next_step


def test_the_command_gets_its_settings_as_flags():
    audit = audit_predictions(
        [1, 1],
        [1, 0],
        [1, 1],
        group_features={"age": [20, 40]},
        group_bins={"age": [30, 50]},
    )
    assert "min_group_size=0, group_bins={'age': [30" in audit.to_markdown()
    with as_flags({"min_group_size": "--min-group-size", "group_bins": "--bins"}):
        assert re.search(r"-size 0 --bins age=30(\.0)?,50(\.0)?`", audit.to_markdown())


def test_bare_predictions_speak_of_these_two_models(counted):
    assert "these two models" in counted({"a": GAINS}).recommendation.reason
    held_out = counted({"a": GAINS}, ["age"], source="held_out")
    assert "that reads age" in held_out.recommendation.reason
