"""--threshold LOW:HIGH and --cutoff."""

import numpy as np
import pandas as pd
import pytest

from sklearn_bop import Audit, Review, audit_predictions


@pytest.fixture
def kidneys():
    """A number that only the personalized model gets right, and risks of a low one."""
    rng, n = np.random.default_rng(0), 1500
    group, x = rng.choice(["a", "b"], n), rng.normal(size=n)
    old = 70 + 12 * x
    new = old + np.where(group == "a", 9, -9)
    y = new + rng.normal(0, 8, n)
    return pd.DataFrame({"group": group, "y": y, "old": old, "new": new}).round(3)


@pytest.fixture
def risks(kidneys):
    old, new = (1 / (1 + np.exp((kidneys[c] - 60) / 5)) for c in ("old", "new"))
    return kidneys.assign(y=(kidneys.y < 60).astype(int), old=old, new=new).round(4)


def by_library(rows, **settings):
    names = "y", "old", "new"
    return audit_predictions(*names, group_features="group", data=rows, **settings)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize(("flag", "threshold"), [("0.1:0.4", (0.1, 0.4)), (0.2, 0.2)])
def test_a_threshold_means_net_benefit(name, flag, threshold, risks, save, audit):
    found = audit(save(risks, name), "--threshold", flag).audit
    assert (found.metric, found.threshold) == ("net_benefit", threshold)
    assert found.bop == pytest.approx(by_library(risks, threshold=threshold).bop)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_cut_off_is_the_library_s(name, kidneys, save, audit):
    found = audit(save(kidneys, name), "--cutoff", "<60", "--threshold", 0.3).audit
    assert found == by_library(kidneys, cutoff="<60", threshold=0.3)


def test_a_running_total_keeps_its_rule(kidneys, risks, save, audit):
    for rows, flags in (
        (kidneys, ["--cutoff", "<60"]),
        (risks, ["--threshold", "0:0.4"]),
    ):
        total = save(audit(save(rows[:700]), *flags).out, "total.json")
        found = audit(save(rows[700:]), "--previous", total).audit
        assert found.bop == pytest.approx(audit(save(rows), *flags).audit.bop)


def test_the_csv_names_the_rule(kidneys, risks, save, audit):
    row = audit(save(kidneys), "--cutoff", "<60", form="csv").rows[0]
    assert row["cutoff"] == "<60"
    row = audit(save(risks), "--threshold", "0.1:0.4", form="csv").rows[0]
    assert row["threshold"] == "0.1 to 0.4"


def test_models_are_trained_for_either(kidneys, risks, save, run):
    def train(command, rows, *flags):
        path = save(rows.drop(columns="new"))
        subject = "--target", "y", "--groups", "group", "--format", "json"
        result = run(command, path, *subject, *flags)
        assert result.status == 0, result.err
        return result.out

    cut = Audit.from_json(train("audit", kidneys, "--cutoff", "<60", "--placebos", 0))
    assert (cut.metric, cut.cutoff, cut.bop > 0) == ("accuracy", "<60", True)
    flags = "--threshold", "0.1:0.4", "--cv", 3, "--placebos", 0
    assert Audit.from_json(train("audit", risks, *flags)).threshold == (0.1, 0.4)
    reviewed = Review.from_json(train("review", kidneys, "--cutoff", "<60"))
    assert reviewed.audit.cutoff == "<60"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--threshold 0.4:0.1", "--threshold 0.05:0.3"),
        ("--threshold 0.1:0.4:0.1", "--thresholds"),
        ("--threshold 0.1:0.4 --capacity 0.2", "not a span"),
        ("--cutoff 60", '"<60"'),
        ("--cutoff <60 --thresholds 0.1,0.2", "remove one"),
        ("--cutoff <60 --pos-label 1", "--pos-label"),
        ("--cutoff <60 --metric brier", "does not judge decisions"),
    ],
)
def test_bad_rules_are_refused(flags, message, risks, save, audit):
    result = audit(save(risks), *flags.split())
    assert result.status == 2
    assert message in " ".join(result.err.split())
