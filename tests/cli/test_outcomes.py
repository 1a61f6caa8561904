"""What --threshold makes of each model's columns."""

import numpy as np
import pandas as pd
import pytest

from sklearn_bop import audit_predictions

NET = "--metric", "net_benefit", "--threshold", 0.2


@pytest.fixture
def risks(scored):
    rng = np.random.default_rng(1)
    return scored.assign(**{m: rng.integers(11, size=120) / 10 for m in ("old", "new")})


def net_benefit(rows, model, positive=1):
    flagged, ill = rows[model] >= 0.2, rows["y"] == positive
    return ((flagged & ill).sum() - (flagged & ~ill).sum() / 4) / len(rows)


def assert_gains(result, rows, positive=1):
    table = result.audit.by_group
    for (group,), gain in zip(table["group"], table["gain"], strict=True):
        own = rows[rows["group"] == group]
        new, old = (net_benefit(own, model, positive) for model in ("new", "old"))
        assert gain == pytest.approx(new - old, abs=1e-12)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx"])
def test_probabilities_and_decisions_give_the_net_benefit(name, risks, save, audit):
    for decided in ([], ["old"], ["old", "new"]):
        rows = risks.assign(**{m: (risks[m] >= 0.2).astype(int) for m in decided})
        result = audit(save(rows, name), *NET)
        assert_gains(result, risks)
        assert ("Read as decisions" in result.err) == bool(decided)


def test_probabilities_as_spreadsheets_write_them(risks, save, audit):
    percent = risks.assign(
        old=(risks["old"] * 100).round().astype(int).astype(str) + "%"
    )
    path = save(percent.to_csv(index=False, sep=";", decimal=","))
    assert_gains(audit(path, *NET), risks)


def test_a_column_per_class_and_one_class_of_many(risks, save, audit, run):
    risks["y"] = ["a", "b", "c"] * 40
    assert_gains(audit(save(risks), *NET, "--pos-label", "b"), risks, "b")
    rest = {f"{m}{i}": (1 - risks[m]) / 2 for m in ("old", "new") for i in (0, 2)}
    flags = "--target y --groups group --labels c,b,a --pos-label b --format json"
    flags += " --blind old0,old,old2 --personalized new0,new,new2"
    result = run("audit", save(risks.assign(**rest)), *flags.split(), *NET)
    assert_gains(result, risks, "b")


@pytest.mark.parametrize("metric", ["balanced_accuracy", "false_negative_rate"])
def test_other_metrics_equal_the_library(metric, risks, save, audit):
    expected = audit_predictions(
        *("y", "old", "new"),
        data=risks,
        group_features=["group"],
        metric=metric,
        threshold=0.3,
    )
    assert audit(save(risks), "--metric", metric, "--threshold", 0.3).audit == expected


def test_whole_numbers_are_classes_whichever_is_positive(scored, save, audit):
    expected = scored.assign(old=1 - scored["old"], new=1 - scored["new"])
    assert_gains(audit(save(scored), *NET, "--pos-label", 0), expected, 0)
    shifted = scored.assign(**{c: scored[c] + 1.0 for c in ("y", "old", "new")})
    assert_gains(audit(save(shifted), *NET, "--pos-label", 2), scored)


@pytest.mark.parametrize(
    ("y", "old", "new", "flags", "message"),
    [
        ("0 1", "0.0 1.0", "0.0 1.0", "--pos-label 0", "could be classes or"),
        ("0 1", "0 1", "0.5 1", "--pos-label 0", "could be classes or"),
        ("a b", "0 1", "0 1", "--pos-label a", "the classes in --target"),
        ("0 1", "0.5 1.5", "0 1", "", "'1.5' in line 3, but --threshold needs"),
        ("0 1", "0.5 yes", "0 1", "", "'yes' in line 3"),
        ("0 1", "0.5 NA", "0 1", "", "'NA' in line 3"),
        ("0 0.5", "0 0.5", "0 0.5", "--labels 0,0.5 --pos-label 0.5", "fractions"),
    ],
)
def test_what_is_in_doubt_is_refused(y, old, new, flags, message, save, audit):
    cells = {"y": y.split(), "old": old.split(), "new": new.split()}
    path = save(pd.DataFrame(cells).assign(group="g"))
    assert message in audit(path, *NET, *flags.split()).error
