import json
import re

import numpy as np
import pandas as pd
import pytest

from sklearn_bop import audit_predictions

FILES = ["a.csv", "a.parquet"]


def assert_same(actual, expected):
    """Compare stored audits. An engine sums in another order than NumPy does."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-9, abs=1e-12)
    else:
        assert actual == expected


@pytest.fixture
def probabilities():
    rng, n = np.random.default_rng(0), 3000
    y = rng.integers(2, size=n)
    return pd.DataFrame(
        {
            "group": rng.choice(["a", "b"], n),
            "y": y,
            "old": 0.1 * y + 0.9 * rng.random(n),
            "new": 0.4 * y + 0.6 * rng.random(n),
        }
    )


def library(data, **options):
    options.setdefault("group_features", ["group"])
    models = options.pop("models", ("old", "new"))
    return json.loads(audit_predictions("y", *models, data=data, **options).to_json())


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("metric", ["false_positive_rate", "false_negative_rate"])
def test_rates_with_every_setting(metric, name, scored, save, audit):
    scored[["y", "old", "new"]] = np.where(scored[["y", "old", "new"]], "sick", "well")
    flags = "--pos-label sick --labels well,sick --epsilon -0.1 --alpha 0.2"
    result = audit(
        save(scored, name), "--metric", metric, *flags.split(), "--min-group-size", 2
    )
    assert result.json == library(
        scored,
        metric=metric,
        pos_label="sick",
        labels=["well", "sick"],
        epsilon=-0.1,
        alpha=0.2,
        min_group_size=2,
    )


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "metric", ["log_loss", "brier", "roc_auc", "squared_error", "absolute_error"]
)
def test_real_valued_metrics(metric, name, probabilities, save, audit):
    result = audit(save(probabilities, name), "--metric", metric)
    assert_same(result.json, library(probabilities, metric=metric))


@pytest.mark.parametrize("name", FILES)
def test_multiclass_probabilities_follow_the_order_of_labels(name, save, run):
    rng, labels = np.random.default_rng(0), ["low", "mid", "high"]
    models = [[f"{model}_{label}" for label in labels] for model in ("old", "new")]
    data = pd.DataFrame({"group": ["a", "b"] * 50, "y": rng.choice(labels, 100)})
    for columns in models:
        data[columns] = rng.dirichlet([1, 2, 3], 100)
    result = run(
        *["audit", save(data, name), "--target", "y", "--groups", "group"],
        *["--blind", ",".join(models[0]), "--personalized", ",".join(models[1])],
        *["--labels", ",".join(labels), "--metric", "log_loss", "--format", "json"],
    )
    assert_same(
        result.json, library(data, models=models, labels=labels, metric="log_loss")
    )


def test_approximate_verdicts_are_labelled_in_every_format(probabilities, save, audit):
    path, flags = save(probabilities), ("--metric", "brier", "--require", "certified")
    for form in ("text", "markdown", "html"):
        result = audit(path, *flags, form=form)
        assert "(approximate)" in result.out, form
    assert "the verdict is certified (approximate)" in result.err
    assert audit(path, *flags).json["approximate"] is True
    assert {row["approximate"] for row in audit(path, *flags, form="csv").rows} == {
        "true"
    }


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({}, "--min-group-size 999", "--min-group-size"),
        ({}, "--epsilon 2", "--epsilon"),
        ({}, "--pos-label 5", "--pos-label 5"),
        ({}, "--bins age=3", "not in --groups"),
        ({}, "--bins group=3", "--bins needs numbers"),
        ({}, "--groups y", "in --target and --groups"),
        ({}, "--groups GROUP", "twice in --groups"),
        ({"group": ""}, "", "'group' has no values"),
        ({"old": 0.5}, "", "--metric log_loss"),
        ({"old": 50.0}, "--metric brier", "--blind must hold probabilities"),
        ({"y": ["a", "b"] * 60}, "--metric brier", "--pos-label"),
        ({"y": ["a", "b", "c"] * 40}, "--metric roc_auc", "two classes"),
    ],
)
def test_refusals_speak_of_flags(change, flags, message, name, scored, save, audit):
    error = audit(save(scored.assign(**change), name), *flags.split()).error
    assert message in error
    assert not re.search(r"y_true|y_blind|pos_label|min_group_size|metric=", error)


def test_library_warnings_are_shown_once_with_flags(scored, save, audit):
    result = audit(save(scored), groups="age")
    assert result.status == 0
    assert result.err.count("looks continuous") == 1
    assert "--bins" in result.err


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "a.feather"])
@pytest.mark.parametrize("kind", [int, str])
def test_several_rows_per_person_void_the_audit(name, kind, scored, save, audit):
    ids = pd.Series(range(120))
    assert audit(save(scored.assign(patient_id=ids.map(kind)), name)).err == ""
    result = audit(save(scored.assign(patient_id=(ids // 2).map(kind)), name))
    assert "'patient_id' has 60 different values in 120 rows" in result.err
    assert result.audit.recommendation.blockers == ("repeated_ids",)


@pytest.mark.parametrize("rows_each", [1, 2])
def test_the_ids_of_a_large_file_are_sampled(
    rows_each, scored, save, audit, monkeypatch
):
    monkeypatch.setattr("sklearn_bop._limits.IDS", 40)
    path = save(scored.assign(patient_id=np.arange(120) // rows_each), "a.parquet")
    result = audit(path)
    assert len(result.audit.recommendation.blockers) == rows_each - 1
    assert "120 rows" not in result.err


def test_compas_equals_the_library(shared_file, save, run):
    lines = shared_file("data/compas-scores-two-years.csv").read_text().splitlines()
    data = pd.read_csv(shared_file("data/compas-scores-two-years.csv"))
    data["y"] = data["two_year_recid"]
    data["old"] = (data["priors_count"] > 2).astype(int)
    data["new"] = (data["decile_score"] > 4).astype(int)
    added = data[["y", "old", "new"]].to_csv(index=False).splitlines()
    path = save("\n".join(map(",".join, zip(lines, added, strict=True))))
    flags = "--target y --blind old --personalized new --format json"
    flags += " --groups race,sex,priors_count --bins priors_count=1,5"
    assert run("audit", path, *flags.split()).json == library(
        data,
        group_features=["race", "sex", "priors_count"],
        group_bins={"priors_count": [1, 5]},
    )


def test_support2_equals_the_library(shared_file, save, audit):
    data = pd.read_csv(shared_file("data/support2.csv")).rename(
        columns={"hospdead": "y"}
    )
    data["old"] = (data["scoma"] > 40).astype(int)
    data["new"] = (data["old"] | (data["age"] > 85)).astype(int)
    groups = ["sex", "race", "income"]
    result = audit(save(data), groups=",".join(groups))
    assert result.json == library(data, group_features=groups)
    assert sum(result.sizes.values()) == 9105
