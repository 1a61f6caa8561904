"""The finding, and the next step that goes with it."""

import re

import numpy as np
import pytest

from sklearn_bop import audit_predictions, plan_sample_size
from sklearn_bop._arguments import as_flags

GAINS, LOSES, LEVEL = (1000, 200, 50), (1000, 50, 200), (1000, 50, 50)
TINY = (3, 1, 0)


def fact(audit, name):
    return " ".join(re.search(rf"^{name} +(.*(\n +.*)*)", str(audit), re.M)[1].split())


@pytest.mark.parametrize(
    ("groups", "settings", "finding", "step"),
    [
        ([GAINS, GAINS], {}, "Helps on average", "personalized model for every group"),
        ([GAINS, TINY], {}, "Helps on average", "do not vouch for 0.3% of the rows"),
        ([GAINS], {"epsilon": -0.02}, "Helps on average", "A group may still lose"),
        ([GAINS, GAINS, LOSES], {}, "Harms some", "Do not serve this personalized"),
        ([LOSES, LOSES, GAINS], {}, "Harms some", "it is worse overall"),
        ([GAINS], {"epsilon": 0.3}, "Helps on average", "out of this model's reach"),
        ([LEVEL], {}, "Undecided: no overall gain", "forgo a benefit of up to 1.8"),
        ([LEVEL], {"epsilon": -0.05}, "Undecided", "no reason to use the attributes"),
        (
            [GAINS, LEVEL],
            {},
            "Undecided: the overall gain is",
            "accept an average harm",
        ),
        ([LEVEL], {"margin": 0.05}, "Negligible", "use the blind model"),
        ([(10**6, 9, 9), GAINS], {"margin": 0.01}, "Negligible", "margin: g=1."),
    ],
)
def test_the_next_step_fits_the_case(counted, groups, settings, finding, step):
    audit = counted(dict(enumerate(groups)), **settings)
    assert fact(audit, "Finding").startswith(finding)
    assert step in fact(audit, "Next")


def test_the_findings_numbers_err_on_the_safe_side(counted, read):
    audit = counted({"a": GAINS, "b": TINY})
    text, impact = read(audit), audit.impact
    assert text.index("INCONCLUSIVE") < text.index("Helps on average")

    def shown(words):
        return float(re.search(rf"{words} (\S+) point", text)[1]) / 100

    assert 1 <= shown("groups that lose is at most") / impact.max_harm < 1.1
    assert 1 <= shown("groups that gain is at most") / impact.max_benefit < 1.1
    assert 0 <= impact.gain_interval[0] - shown("overall gain is at least") < 0.001
    assert shown("not to matter, is") == pytest.approx(impact.margin, rel=0.05)


@pytest.mark.parametrize("factor", [0.9999, 1.0001])
def test_a_bound_is_written_on_its_own_side_of_the_margin(counted, factor):
    margin = factor * counted({"a": LEVEL}).impact.max_benefit
    text = fact(counted({"a": LEVEL}, margin=margin), "Finding")
    _, benefit, margin = map(float, re.findall(r"(\S+) points", text))
    assert (benefit <= margin) is text.startswith("Negligible") is (factor > 1)


def test_a_harmed_group_is_named_when_the_finding_is_negligible(counted, read):
    text = read(counted({"most": (10**5, 9, 9), "few": (40, 0, 30)}, margin=0.01))
    assert "Negligible" in text
    assert "few: lost 75.0 points on 40 rows" in text


@pytest.mark.parametrize(
    ("group", "epsilon"),
    [
        ((2, 2, 0), 0),
        ((2, 2, 0), 0.97),
        (LEVEL, 0),
        (LEVEL, -0.01),
        ((10**4, 60, 50), 0),
    ],
)
def test_the_suggested_plan_runs_and_is_not_ruled_out(counted, group, epsilon):
    audit = counted({"a": group}, epsilon=epsilon)
    gain = float(re.search(r"plan_sample_size\(audit, gain=(\S+)\)", str(audit))[1])
    assert epsilon < gain < audit.bop_interval[1]
    assert plan_sample_size(audit, gain=gain).n_required[0] > group[0]


@pytest.mark.parametrize(
    "settings",
    [
        {"metric": "brier"},
        {"metric": "roc_auc"},
        {"metric": "net_benefit", "threshold": 0.4},
        {"metric": "balanced_accuracy", "threshold": 0.5},
        {"threshold": 0.5, "clusters": np.arange(600) // 3},
    ],
    ids=lambda settings: settings.get("metric", "clusters"),
)
def test_no_plan_is_suggested_that_would_be_refused(settings):
    rng = np.random.default_rng(0)
    y, (blind, personalized) = rng.integers(2, size=600), rng.random((2, 600))
    audit = audit_predictions(
        y, blind, personalized, group_features=["a", "b"] * 300, **settings
    )
    assert "audit a larger sample" in fact(audit, "Next")
    gains = re.findall(r"plan_sample_size\(audit, gain=(\S+)\)", str(audit))
    assert len(gains) == (audit.impact is not None)
    for gain in gains:
        assert plan_sample_size(audit, gain=float(gain)).n_required.min() > 300


def test_a_sequential_audit_goes_on_with_another_batch():
    rows = [1] * 8, [0, 1] * 4, [1, 1, 1, 0] * 2
    audit = audit_predictions(*rows, group_features=["a"] * 8, sequential=True)
    assert fact(audit, "Next").endswith("audit another batch and add it with +.")
    assert "one look" not in " ".join(str(audit).split())
    with as_flags({"previous": "--previous"}):
        assert fact(audit, "Next").endswith("add it with --previous.")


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


def test_credit_or_blame_without_placebos_says_how_to_check(counted, read):
    sentence = "about these two fitted models, and a useless attribute can give such a"
    assert sentence in read(counted({"a": GAINS}))
    assert "n_placebos=19" in read(counted({"a": LOSES}))
    assert "n_placebos=99" in read(counted({"a": LOSES}, alpha=0.01))
    assert sentence not in read(counted({"a": LEVEL}))


def test_harm_is_not_passed_off_as_too_little_to_matter(counted):
    audit = counted({"a": (5000, 10, 600), "b": (5000, 20, 20)}, margin=0.01)
    assert audit.impact.finding == "negligible"
    assert "the overall loss is at least" in fact(audit, "Finding")
    assert "do harm overall" in fact(audit, "Next")


def test_a_selective_model_is_not_told_to_become_one(counted):
    audit = counted({"a": GAINS, "b": (1000, 0, 0)}, fallback=["b"])
    assert fact(audit, "Next") == (
        "The data support personalizing for each group that this model does."
    )


def test_the_overall_interval_is_no_wider_than_harm_and_benefit():
    y, risk = np.arange(2000) % 2, np.full(2000, 0.4)
    impact = audit_predictions(
        y, risk, risk, group_features=y * 0, metric="brier"
    ).impact
    assert impact.gain_interval == (-impact.max_harm, impact.max_benefit)
    assert impact.max_harm < 0.01
