"""--capacity, and curves over --thresholds and --capacities."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sklearn_bop import AuditCurve, audit_curve, audit_predictions


@pytest.fixture
def risks():
    """Risks that only the personalized model gets right."""
    rng, n = np.random.default_rng(0), 2000
    group, x = rng.choice(["a", "b"], n), rng.normal(size=n)
    old, new = 1 / (1 + np.exp([-x, -x - np.where(group == "a", 2, -2)]))
    y, w = (rng.random(n) < new).astype(int), rng.integers(1, 4, n)
    return pd.DataFrame({"group": group, "y": y, "old": old, "new": new, "w": w})


def by_library(function, rows, **settings):
    return function("y", "old", "new", group_features=["group"], data=rows, **settings)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("", {}),
        ("--weights w", {"sample_weight": "w"}),
        (
            "--threshold 0.9 --metric net_benefit",
            {"threshold": 0.9, "metric": "net_benefit"},
        ),
    ],
)
def test_a_capacity_is_the_library_s(name, flags, settings, risks, save, audit):
    found = audit(save(risks, name), "--capacity", 0.25, *flags.split()).audit
    assert found == by_library(audit_predictions, risks, capacity=0.25, **settings)


def test_the_csv_tells_who_gets_the_places(risks, save, audit):
    rows = audit(save(risks), "--capacity", 0.25, form="csv").rows
    top = {c: risks[c].rank(ascending=False) < 500 for c in ("old", "new")}
    for row in rows:
        own = risks["group"] == row["group"]
        old, new = top["old"][own], top["new"][own]
        expected = [risks["y"][own].mean(), old.mean(), new.mean(), (old != new).mean()]
        names = "observed", "blind_mean", "personalized_mean", "changed"
        assert [float(row[name]) for name in names] == pytest.approx(expected)
        assert row["capacity"] == "0.25"


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--thresholds 0.1:0.3:0.1", {"thresholds": [0.1, 0.2, 0.3]}),
        (
            "--thresholds 0.5,0.4 --metric accuracy --capacity 0.3 --alpha 0.1",
            {"thresholds": [0.4, 0.5], "metric": "accuracy"}
            | {"capacity": 0.3, "alpha": 0.1},
        ),
        (
            "--capacities 0.1,0.2 --threshold 0.3 --weights w",
            {"capacities": [0.1, 0.2], "threshold": 0.3, "sample_weight": "w"},
        ),
    ],
)
def test_a_curve_is_the_library_s(name, flags, settings, risks, save, audit):
    found = audit(save(risks, name), *flags.split()).curve
    assert found == by_library(audit_curve, risks, **settings)


def test_a_curve_in_every_format(risks, save, audit):
    flags = save(risks), "--capacities", "0.1,0.2", "--threshold", 0.3
    curve, rows = audit(*flags).curve, audit(*flags, form="csv").rows
    for row, (capacity, alone) in zip(rows, curve.items(), strict=True):
        assert (float(row["capacity"]), row["threshold"]) == (capacity, "0.3")
        assert row["action"] == alone.recommendation.action
        assert float(row["gain"]) == pytest.approx(alone.impact.gain)
    assert audit(*flags, form="text").status == 0
    titled = audit(*flags, "--title", "Q3", "--html", "a.html", form="markdown")
    assert "Q3" in titled.out
    assert "<title>Q3" in Path("a.html").read_text("utf-8")


def test_a_curve_passes_the_gate_only_at_every_value(risks, save, audit):
    flags = save(risks), "--require", "personalized", "--thresholds"
    assert audit(*flags, "0.4,0.5,0.6").status == 0
    result = audit(*flags, "0.4,0.5,0.999")
    actions = [row["action"] for row in json.loads(result.out)["by_value"]]
    assert (result.status, actions[:2]) == (1, ["personalized"] * 2)
    assert "99.9%" in result.err.splitlines()[-1]


def test_a_blocker_voids_the_whole_curve(risks, save, audit):
    path = save(risks.assign(patient_id=risks.index // 2))
    flags = path, "--thresholds", "0.4,0.5", "--require", "personalized"
    void = audit(*flags)
    assert void.status == 1
    assert all(
        a.recommendation.blockers for a in AuditCurve.from_json(void.out).values()
    )
    assert audit(*flags, "--overrule", "repeated_ids").status == 0


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--capacity 20", "--capacity"),
        ("--capacity 0.2 --metric brier", "--capacity"),
        ("--capacity 0.2 --sequential", "--sequential"),
        ("--capacity 0.2 --previous a.json", "--previous"),
        ("--thresholds 0.2 --previous a.json", "--previous"),
        ("--thresholds 0.2 --capacities 0.2", "--capacities"),
        ("--thresholds 0.2 --threshold 0.3", "--thresholds"),
        ("--thresholds 0.2 --metric roc_auc", "--metric"),
        ("--capacities 0.2 --capacity 0.3", "--capacities"),
        ("--capacities 0.2", "--threshold"),
        ("--thresholds 0,0.5", "'0'"),
        ("--thresholds 0.1:0.3", "range"),
        ("--thresholds 0.3:0.1:0.1", "FROM:TO:STEP"),
        ("--thresholds 0.1:0.3:0.07", "FROM:TO:STEP"),
        ("--thresholds 0.1:0.3:1e-20", "at most 1,000"),
    ],
)
def test_flags_that_clash_are_refused_unread(flags, named, save, audit):
    assert named in audit(save("not a table"), *flags.split()).error


@pytest.mark.parametrize("flag", ["--capacity", "--thresholds"])
def test_decisions_and_scores_are_refused(flag, risks, save, audit):
    for column in risks["y"], risks["old"] * 100:
        message = audit(save(risks.assign(old=column)), flag, 0.2).error
        assert "'old'" in message
        assert flag in message


def test_nothing_is_added_to_an_audit_with_a_capacity(risks, save, audit):
    assert audit(save(risks), "--capacity", 0.2, "--output", "a.json").status == 0
    assert "capacity" in audit(save(risks), "--previous", "a.json").error


@pytest.mark.parametrize("split", ["--test-size 0.4", "--cv 2", "--time age --cv 2"])
@pytest.mark.parametrize(
    ("many", "one", "fixed"),
    [
        ("--thresholds", "--threshold", "--metric net_benefit"),
        ("--thresholds", "--threshold", "--metric accuracy --capacity 0.5"),
        ("--capacities", "--capacity", "--metric false_negative_rate"),
        ("--capacities", "--capacity", "--metric net_benefit --threshold 0.6"),
    ],
)
def test_a_trained_curve_holds_the_single_audits(
    split, many, one, fixed, people, save, train
):
    flags = save(people), *split.split(), *fixed.split()
    curve, alone = train(*flags, many, "0.2,0.4").curve, train(*flags, one, 0.4).audit
    assert getattr(alone, one[2:]) == 0.4
    assert curve[0.4] == alone


def test_a_trained_curve_is_checked_against_placebos(people, save, train):
    flags = save(people), "--thresholds", "0.4,0.5", "--alpha", 0.25
    curve = train(*flags, placebos=3).curve
    assert [audit.placebo.n_placebos for audit in curve.values()] == [3, 3]


def test_attributes_take_a_capacity_but_no_curve(people, save, run):
    words = "attributes", save(people), "--target", "y", "--groups", "group,town"
    rows = run(*words, "--capacity", 0.3, "--format", "csv").rows
    assert list(rows[0])[-3:] == ["notes", "action", "capacity"]
    assert {row["capacity"] for row in rows} == {"0.3"}
    assert "--blind-to" in run(*words, "--thresholds", "0.2,0.3").error
