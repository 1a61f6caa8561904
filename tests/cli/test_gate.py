"""--require, and --overrule."""

import json

import pandas as pd
import pytest

from sklearn_bop._caveats import Caveat
from sklearn_bop._cli import gate


def rows(**groups):
    """Make rows from each group's counts of "y old new", such as {"101": 5}."""
    return pd.DataFrame(
        [
            (name, *map(int, kind))
            for name, counts in groups.items()
            for kind, n in counts.items()
            for _ in range(n)
        ],
        columns=["group", "y", "old", "new"],
    )


LEVEL = {"111": 400, "000": 400, "100": 100, "011": 100}
HELPED = LEVEL | {"101": 50, "010": 50}
RARE = {"111": 60, "100": 40, "000": 700, "011": 200}
# Trading false alarms for missed cases, at the same accuracy.
MISSES_MORE = RARE | {"110": 30, "010": 30}

LARGE = {kind: 5 * n for kind, n in LEVEL.items()}
REQUIREMENTS = "personalized blind certified not-refuted"


@pytest.mark.parametrize(
    ("groups", "flags", "action", "met"),
    [
        ({"a": LEVEL}, "", "blind", "blind not-refuted"),
        (
            {"a": HELPED},
            "",
            "personalized",
            "personalized certified not-refuted",
        ),
        (
            {"a": LARGE | {"101": 10, "010": 10}},
            "--margin 0.02",
            "either",
            "personalized blind certified not-refuted",
        ),
        ({"a": HELPED, "b": {"110": 9}}, "", "selective", ""),
        ({"a": HELPED, "b": {"110": 9}}, "--min-group-size 20", "selective", ""),
        ({"a": LEVEL}, "--margin 0", "undecided", "not-refuted"),
        # The blind model spares the group that the other one harms.
        ({"a": LEVEL, "b": {"110": 9}}, "", "blind", "blind"),
    ],
)
def test_what_each_recommendation_meets(groups, flags, action, met, save, audit):
    path = save(rows(**groups))
    for requirement in REQUIREMENTS.split():
        result = audit(path, "--require", requirement, *flags.split())
        assert json.loads(result.out)["recommendation"]["action"] == action
        assert result.status == (requirement not in met.split()), result.err
        assert f"--require {requirement} " in result.err.splitlines()[-1]


def test_a_small_group_in_need_fails_the_blind_model(save, audit):
    path = save(rows(a=LEVEL, few={"101": 9}))
    flags = "--margin", 0.05, "--min-group-size", 20
    result = audit(path, *flags, "--require", "blind")
    assert result.status == 1
    assert "few" in result.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("counts", "requirements"),
    [(HELPED, "personalized certified"), (LEVEL, "blind")],
)
def test_a_warning_that_only_describes_fails_nothing(counts, requirements, save, audit):
    caveat = Caveat("widened_gap", "warning", "A gap widens.", "a gap widens")
    warned = audit(save(rows(a=counts))).audit._adding(caveat)
    assert all(gate.meets(warned, each) for each in requirements.split())


def test_a_warning_is_printed_whole(save, audit):
    path = save(rows(a=MISSES_MORE | {"010": 300}))
    result = audit(path, "--require", "not-refuted")
    (caveat, *_) = result.audit._results.caveats
    assert caveat.remedy
    assert f"warning: {caveat.text} {caveat.remedy}" in result.err


def test_auc_has_a_recommendation(save, audit):
    path = save(rows(a=HELPED))
    assert audit(path, "--metric", "roc_auc", "--require", "personalized").status == 0
    assert audit(path, "--metric", "roc_auc", "--require", "blind").status == 1


@pytest.mark.parametrize("requirement", REQUIREMENTS.split())
def test_a_blocker_fails_every_requirement_until_overruled(requirement, save, audit):
    table = rows(a=LEVEL if requirement == "blind" else HELPED)
    flags = save(table.assign(patient_id=table.index // 2)), "--require", requirement
    void = audit(*flags)
    assert void.status == 1
    assert json.loads(void.out)["recommendation"]["blockers"] == ["repeated_ids"]
    assert audit(*flags, "--overrule", "repeated_ids").status == 0


@pytest.mark.parametrize("form", ["text", "markdown", "html", "json", "csv"])
def test_every_report_says_what_was_overruled(form, save, audit):
    table = rows(a=HELPED)
    path = save(table.assign(patient_id=table.index // 2))
    assert "overruled" in audit(path, "--overrule", "repeated_ids", form=form).out


def test_overruling_what_did_not_arise_is_noted(save, audit):
    result = audit(save(rows(a=HELPED)), "--overrule", "repeated_ids")
    assert "--overrule repeated_ids" in result.err
    assert "overruled" not in result.out


def test_a_batch_added_twice_fails_the_gate(save, audit, tmp_path):
    path, stored = save(rows(a=LEVEL | {"101": 9, "110": 9})), tmp_path / "first.json"
    flags = "--sequential", "--margin", "0.05", "--require", "blind"
    assert audit(path, *flags, "--output", stored).status == 0
    result = audit(path, *flags, "--previous", stored)
    assert result.status == 1
    assert json.loads(result.out)["recommendation"]["blockers"] == ["repeated_batch"]
