import dataclasses
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import beta

from sklearn_bop import plan_sample_size
from sklearn_bop._arguments import as_flags
from sklearn_bop._stats.melded import pvalue_above


def draw(rng, n, gain, disagreement, runs):
    """Draw (wins, losses), each of shape (runs, groups)."""
    r = rng.binomial(n, disagreement, (runs, len(n)))
    wins = rng.binomial(r, (1 + gain / disagreement) / 2)
    return wins, r - wins


def certified(plan, wins, losses):
    pvalues = pvalue_above(plan.n_required, wins, losses, plan.epsilon)
    return (pvalues <= plan.alpha).all(axis=1)


def words(plan):
    return " ".join(str(plan).split())


@pytest.mark.parametrize(
    ("n_groups", "gain", "disagreement", "expected"),
    [(1, 0.05, 0.2, 527), (10, 0.02, 0.1, 3411), (141, 0.05, 0.23, 1956)],
)
def test_reference_sizes(n_groups, gain, disagreement, expected):
    # Computed apart from this package, from the exact power of the sign test.
    plan = plan_sample_size(gain=gain, n_groups=n_groups, disagreement=disagreement)
    assert list(plan.n_required) == [expected] * n_groups
    assert f"Collect {expected * n_groups:,} fresh rows" in words(plan)


@pytest.mark.parametrize(
    ("gain", "settings"),
    [
        (0.05, {"n_groups": 1}),
        (0.05, {"n_groups": 8, "power": 0.9, "alpha": 0.01}),
        (0.1, {"n_groups": 4, "epsilon": 0.03}),
        (0.0, {"n_groups": 4, "epsilon": -0.05}),
        (-0.02, {"n_groups": 2, "epsilon": -0.06, "power": 0.6}),
    ],
)
def test_planned_audits_are_certified_as_promised(audit_of, gain, settings):
    plan = plan_sample_size(gain=gain, disagreement=0.2, **settings)
    wins, losses = draw(np.random.default_rng(0), plan.n_required, gain, 0.2, 4000)
    passed = certified(plan, wins, losses)
    assert passed.mean() == pytest.approx(plan.power, abs=0.03)

    # The shortcut above must be the verdict of a real audit, either way.
    for run in [*np.flatnonzero(passed)[:5], *np.flatnonzero(~passed)[:5]]:
        groups = np.c_[plan.n_required, wins[run], losses[run]]
        audit = audit_of(groups, epsilon=plan.epsilon, alpha=plan.alpha)
        assert (audit.verdict == "certified") == passed[run]


@pytest.mark.parametrize(
    ("n_groups", "disagreement", "epsilon"),
    [(1, 0.1, 0), (1, 0.3, 0), (10, 0.1, 0), (10, 0.3, 0), (3, 0.2, -0.05)],
)
def test_plans_from_small_pilots_keep_the_promise(
    audit_of, n_groups, disagreement, epsilon
):
    rng, n, rates = np.random.default_rng(0), np.full(n_groups, 20), []
    for pilot in zip(*draw(rng, n, 0.08, disagreement, 25), strict=True):
        audit = audit_of(np.c_[n, *pilot], epsilon=epsilon)
        plan = plan_sample_size(audit, gain=0.08)
        fresh = draw(rng, plan.n_required, 0.08, disagreement, 100)
        rates.append(certified(plan, *fresh).mean())
    assert np.mean(rates) >= 0.8


def test_disagreement_is_estimated_cautiously(audit_of):
    audit = audit_of([(5, 0, 0), (50, 6, 4), (3, 2, 1), (2000, 2, 1)])
    plan = plan_sample_size(audit, gain=0.05)
    assert list(plan.group) == list(audit.by_group["group"])
    order = np.argsort([group[0] for group in plan.group])
    assert list(plan.n[order]) == [5, 50, 3, 2000]
    expected = [1 - 0.2 ** (1 / 5), beta.ppf(0.8, 11, 40), 1, 0.05]
    assert_allclose(plan.disagreement[order], expected)
    for rate, n in zip(plan.disagreement, plan.n_required, strict=True):
        alike = plan_sample_size(gain=0.05, n_groups=4, disagreement=rate)
        assert n == alike.n_required[0]


def test_settings_come_from_the_audit_unless_given(audit_of):
    audit = audit_of([(50, 6, 4), (9, 0, 0)], epsilon=-0.05, alpha=0.01)
    plan = plan_sample_size(audit, gain=0)
    assert (plan.epsilon, plan.alpha) == (-0.05, 0.01)
    given = {"gain": 0.05, "disagreement": 0.2}
    assert_array_equal(
        plan_sample_size(audit, epsilon=0, alpha=0.05, **given).n_required,
        plan_sample_size(n_groups=2, **given).n_required,
    )


def test_with_nothing_known_the_plan_is_for_the_worst_case():
    plan = plan_sample_size(gain=0.1, n_groups=2)
    assert (list(plan.n), list(plan.disagreement)) == ([0, 0], [1, 1])
    assert "worst case" in words(plan)


def test_identical_models_need_the_rule_of_three():
    plan = plan_sample_size(gain=0, epsilon=-0.01, n_groups=5, disagreement=0)
    assert plan.n_required[0] == np.ceil(np.log(0.05) / np.log(0.99))


def test_very_many_groups_take_no_memory():
    plan = plan_sample_size(gain=0.05, n_groups=2**40, disagreement=0.2)
    assert len(plan.group) == len(plan.n_required) == 2**40
    assert f"{int(plan.n_required[0]) * 2**40:,} fresh rows" in words(plan)


def test_groups_with_no_data_are_planned_for(no_negatives_in_b):
    plan = plan_sample_size(no_negatives_in_b, gain=0.1)
    b = plan.group.index(("b",))
    assert (plan.n[b], plan.disagreement[b]) == (0, 1)
    assert "1 group with no data" in words(plan)
    assert "negative rows only" in words(plan)


def test_excluded_groups_stay_out(audit_of):
    plan = plan_sample_size(
        audit_of([(50, 6, 4), (2, 0, 1)], min_group_size=5), gain=0.1
    )
    assert plan.group == ((0,),)
    assert "1 small group" in words(plan)


def test_says_when_the_audit_contradicts_the_gain(audit_of):
    audit = audit_of([(2000, 110, 100), (20, 2, 1)], names=["flat", "few"])
    assert "below 5 points for 1 group (flat)" in words(
        plan_sample_size(audit, gain=0.05)
    )
    assert "Do not count" not in words(plan_sample_size(audit, gain=0.01))


def test_text_lists_rows_held_and_needed(audit_of):
    names = ["a\nb\x1b[2J", None, "c, d"]
    plan = plan_sample_size(audit_of([(1500, 300, 40)] * 3, names=names), gain=0.1)
    for label in (r'"a\nb\x1b[2J"', "group=(missing)", '"c, d"'):
        (line,) = [line for line in str(plan).splitlines() if line.startswith(label)]
        assert line.split()[-3::2] == ["1,500", f"{plan.n_required[0]:,}"]
    assert "second look" in words(plan)


def test_groups_have_the_audits_names_and_leave_the_figures_aligned(audit_of):
    audit = audit_of([(50, 6, 4)] * 2, names=["word " * 30 + "end", "1"])
    plan = plan_sample_size(audit, gain=0.1)
    lines = str(plan).splitlines()
    assert all(label in words(plan) for label in audit.group_labels)
    assert max(map(len, lines)) <= 88
    first, second = (line for line in lines if line.endswith(str(plan.n_required[0])))
    assert len(first) == len(second)


def test_long_text_is_cut_to_the_neediest_groups(adult_audit):
    plan = plan_sample_size(adult_audit, gain=0.05)
    assert len(plan.group) == 141
    assert "and 121 more" in str(plan)
    assert f"{plan.n_required.max():,}\n" in str(plan)


def test_plan_is_frozen_and_pickles(audit_of):
    plan = plan_sample_size(audit_of([(50, 6, 4)]), gain=0.1)
    assert str(pickle.loads(pickle.dumps(plan))) == str(plan)
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.gain = 1
    with pytest.raises(ValueError, match="read-only"):
        plan.n_required[0] = 1


def test_a_plan_with_only_the_first_releases_fields_prints(audit_of):
    plan = plan_sample_size(audit_of([(50, 6, 4)] * 2, names=["a, b", None]), gain=0.1)
    stored = object.__new__(type(plan))
    fields = "group n disagreement n_required gain epsilon alpha power caveats"
    vars(stored).update({name: getattr(plan, name) for name in fields.split()})
    assert words(stored) == words(plan).replace("group=(missing)", "(missing)")


def test_messages_name_the_commands_flags():
    with as_flags({"gain": "--gain", "epsilon": "--epsilon", "alpha": "--alpha"}):
        with pytest.raises(ValueError, match=r"--gain 0\.0 does not exceed --epsilon"):
            plan_sample_size(gain=0, n_groups=1)
        plan = plan_sample_size(gain=0.2, n_groups=1)
        assert "(--epsilon 0, --alpha 0.05)" in words(plan)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gain": 0}, "gain=0.0 does not exceed epsilon=0.0"),
        ({"epsilon": 0.2}, "gain=0.1 does not exceed epsilon=0.2"),
        ({"gain": 1e-7}, "so near epsilon"),
        ({"gain": 1e-320}, "so near epsilon"),
        ({"gain": 5}, "gain must lie between -1 and 1.*got 5"),
        ({"gain": np.nan}, "gain must be"),
        ({"gain": [0.1]}, "gain must be"),
        ({"epsilon": -1}, "epsilon must lie"),
        ({"alpha": 0.5}, "alpha must lie"),
        ({"alpha": 1e-30, "epsilon": 0.01}, "alpha must be at least"),
        ({"sequential": "yes"}, "sequential must be True or False"),
        ({"gain": 1e-7, "sequential": True}, "so near epsilon"),
        ({"power": 80}, "power must lie"),
        ({"power": 1}, "power must lie"),
        ({"disagreement": 0.05}, r"disagreement must lie between abs\(gain\), 0.1"),
        ({"n_groups": 0}, "n_groups must be"),
        ({"n_groups": 2.5}, "n_groups must be"),
        ({"n_groups": None}, "Pass an audit .* or n_groups"),
    ],
)
def test_bad_argument(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        plan_sample_size(**{"gain": 0.1, "n_groups": 2} | settings)


def test_bad_audit(audit_of):
    with pytest.raises(TypeError, match="audit must be an Audit, got float"):
        plan_sample_size(0.1, gain=0.1)
    with pytest.raises(ValueError, match="n_groups=3 was passed with an audit"):
        plan_sample_size(audit_of([(5, 1, 1)]), gain=0.1, n_groups=3)


@pytest.mark.parametrize("sequential", [False, True])
def test_progress_is_shown_when_asked_and_changes_nothing(audit_of, capsys, sequential):
    audit = audit_of([(60, 6 + i, 4) for i in range(4)])
    quiet = plan_sample_size(audit, gain=0.2, sequential=sequential)
    assert capsys.readouterr() == ("", "")
    loud = plan_sample_size(audit, gain=0.2, sequential=sequential, verbose=1)
    assert str(loud) == str(quiet)
    out, err = capsys.readouterr()
    assert not out
    assert re.findall(r"\d+%", err) == ["25%", "50%", "75%", "100%"] * (1 + sequential)


def test_the_slowest_group_decides_how_many_must_arrive(audit_of):
    audit = audit_of([(9700, 900, 900), (200, 20, 20), (100, 9, 9)], min_group_size=150)
    plan = plan_sample_size(audit, gain=0.03)
    # The second group is 2% of all who come, the excluded ones among them.
    assert plan.n_arrivals == 50 * plan.n_required[1]
    assert f"about {plan.n_arrivals:,} must arrive" in words(plan)
    assert plan_sample_size(gain=0.03, n_groups=2).n_arrivals is None


def test_arrivals_count_the_rows_that_an_error_rate_skips(no_negatives_in_b):
    plan = plan_sample_size(no_negatives_in_b, gain=0.1)
    assert plan.n_arrivals == 6 * plan.n_required[1]
    assert f"over {plan.n_arrivals:,} must arrive" in words(plan)
