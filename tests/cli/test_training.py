import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from sklearn_bop import Audit, PersonalizationAuditor, audit_predictions


@pytest.fixture
def fitted(monkeypatch):
    """Record the auditor and the rows of each audit that the command makes."""
    calls, audit = [], PersonalizationAuditor.audit

    def spy(self, *rows, **settings):
        calls.append((self, *rows))
        return audit(self, *rows, **settings)

    monkeypatch.setattr(PersonalizationAuditor, "audit", spy)
    return calls


def table(audit, columns=None):
    columns = ["group", "n", *(columns or list(audit.by_group)[2:])]
    rows = zip(*(audit.by_group[column] for column in columns), strict=True)
    # NaN is not equal to itself.
    return {g: [None if x != x else x for x in row] for g, *row in rows if row[0]}


def test_equals_two_models_trained_by_hand(people, save, train):
    fit, test = train_test_split(
        people, test_size=0.5, stratify=people["y"], random_state=0
    )
    scaler = StandardScaler().fit(fit[["x", "age"]])

    def predict(text):
        def encode(rows):
            return np.c_[
                scaler.transform(rows[["x", "age"]]), pd.get_dummies(rows[text])
            ]

        return LogisticRegression().fit(encode(fit), fit["y"]).predict(encode(test))

    expected = audit_predictions(
        test["y"],
        predict(["town"]),
        predict(["town", "group"]),
        group_features=test[["group"]],
    )
    assert table(train(save(people)).audit) == table(expected)


@pytest.mark.parametrize(
    ("model", "metric"),
    [
        ("logistic", "brier"),
        ("logistic", "roc_auc"),
        ("boosting", "log_loss"),
        ("forest", "accuracy"),
        ("linear", "squared_error"),
        ("boosting", "absolute_error"),
        ("forest", "squared_error"),
    ],
)
def test_models_cope_with_gaps_and_stay_blind(
    model, metric, people, save, train, fitted
):
    for start, column in enumerate(["group", "x", "town", "age"]):
        people[column] = people[column].mask(people.index % 17 == start)
    flags = ("--model", model, "--metric", metric, "--bins", "age=50")
    result = train(save(people), *flags, groups="group,age")
    assert (result.audit.metric, sum(result.sizes.values())) == (metric, 200)
    assert (None, "< 50") in result.sizes
    assert "warning" not in result.err

    ((auditor, X, _),) = fitted
    other = X.assign(group=X["group"].to_numpy()[::-1], age=X["age"].to_numpy()[::-1])
    assert (auditor.predict(X) != auditor.predict(other)).any()
    blind = auditor.blind_estimator_
    np.testing.assert_array_equal(blind.predict(X), blind.predict(other))


@pytest.mark.parametrize(
    "values", [[1, 2, None], [True, False, None], [True, False], [0.5, 1.5]]
)
def test_attributes_keep_their_type(values, people, save, train):
    people["group"] = pd.Series((values * 200)[:400], dtype=object)
    assert {repr(key) for (key,) in train(save(people)).sizes} == set(map(repr, values))


def test_the_seed_decides_the_result_and_column_order_does_not(people, save, train):
    first = train(save(people), "--model", "forest").json
    assert (
        train(save(people.iloc[:, ::-1]), "--model", "forest", "--seed", 0).json
        == first
    )
    assert train(save(people), "--seed", 1).json != train(save(people)).json


@pytest.mark.parametrize(("flags", "n"), [("--test-size 0.25", 100), ("--cv 3", 400)])
def test_which_rows_are_audited(flags, n, people, save, train):
    result = train(save(people), *flags.split())
    assert sum(result.sizes.values()) == n
    assert result.audit.approximate == ("--cv" in flags)


def test_text_labels_of_many_classes(people, save, train):
    people["y"] = np.where(people["x"] > 1, "high", np.where(people["y"], "mid", "low"))
    assert sum(train(save(people), "--metric", "log_loss").sizes.values()) == 200


def test_it_says_which_columns_it_used(people, save, train, fitted):
    path = save(people.assign(site="here", zip=["007", "010"] * 200))
    err = train(path, "--ignore", "town").err
    assert "as numbers: 'age', 'x'." in err
    assert "as categories: 'zip'." in err
    assert "constant: 'site'." in err
    assert (
        "as categories: 'age'."
        in train(path, "--features", "age", "--categorical", "age").err
    )
    assert [list(X) for _, X, _ in fitted] == [
        ["group", "age", "x", "zip"],
        ["group", "age"],
    ]


def test_a_repeated_attribute_does_not_reach_the_blind_model(people, save, train):
    twice = pd.concat([people, people["group"]], axis=1)
    assert train(save(twice)).json == train(save(people)).json


def test_another_column_settles_a_feature_s_decimal_mark(people, save, train):
    people["pay"] = 1000 + people["age"] ** 2 % 997
    expected = train(save(people), "--metric", "brier").json
    people["pay"] = people["pay"].map(lambda pay: f"{pay:,}".replace(",", "."))
    path = save(people.to_csv(sep=";", decimal=",", index=False))
    assert train(path, "--metric", "brier").json == expected


@pytest.mark.parametrize("file", ["a.csv", "a.parquet"])
def test_names_are_never_patterns(file, people, save, run):
    def sizes(*names):
        path = save(people.set_axis(names, axis=1), file)
        flags = ("--target", names[4], "--groups", names[0], "--format", "json")
        return run("audit", path, *flags).sizes

    assert sizes("^g$", "^x$", "*", "c0", "^y$") == sizes(*people)


def test_attributes_alone(people, save, train):
    result = train(save(people[["group", "y"]]))
    assert "predicts the same for everyone" in result.err
    assert sum(result.audit.by_group["wins"]) > sum(result.audit.by_group["losses"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("", np.arange(400)),
        ("caseId", np.arange(400) * 37),
        ("ref", [f"P{i}" for i in range(400)]),
    ],
)
def test_row_ids_get_a_warning_and_measurements_do_not(
    name, cells, people, save, train
):
    people["pay"] = np.random.default_rng(0).choice(10**6, 400, replace=False)
    people[name] = cells
    err = train(save(people)).err
    assert f"'{name or 'column 7'}' looks like a row id" in err
    assert err.count("row id") == 1


INDEXED = {
    "pandas": lambda d: d.to_csv("a"),
    "two levels": lambda d: d.set_index([d.index // 7, d.index]).to_csv("a"),
    "saved twice": lambda d: d.reset_index(names="Unnamed: 0").to_csv("a"),
    "reset": lambda d: d.reset_index().to_csv("a", index=False),
    "R, saved twice": lambda d: d.assign(X=range(1, 401)).to_csv("a", index=False),
    "R's write.table": lambda d: d.to_csv("a", sep="\t", index_label=False),
    "workbook": lambda d: d.to_excel("a.xlsx"),
    "parquet": lambda d: d.to_parquet("a"),
    "named": lambda d: d.rename_axis("case").to_parquet("a"),
}


@pytest.mark.parametrize("form", INDEXED)
def test_an_index_is_left_out_with_a_note(form, people, save, train):
    people.index = people["y"].argsort().argsort().to_numpy()  # It gives y away.
    INDEXED[form](people)
    result = train("a.xlsx" if form == "workbook" else "a")
    assert "Left out, as an index" in result.err
    assert result.json == train(save(people)).json


def test_a_feature_is_not_an_index_for_its_name_alone(people, save, train):
    people = people.assign(X=np.arange(400) * 3, index=people["age"] // 2)
    assert "as numbers: 'age', 'index', 'x', 'X'." in train(save(people)).err
    path = save(people.to_csv())
    assert "as numbers: 'column 1'." in train(path, "--features", "column 1").err


def test_too_many_cells_are_refused_before_conversion(people, save, train, monkeypatch):
    monkeypatch.setattr("sklearn_bop._limits.CELLS", 400 * 7)
    assert train(save(people)).status == 0
    monkeypatch.setattr("sklearn_bop._cli.features.read_feature", None)
    people["town"] = [f"town {i % 50}" for i in range(400)]
    assert "limit of 2,800 cells" in train(save(people)).error


def test_a_restated_attribute_gets_a_warning(people, save, train):
    people["years"] = people["age"] // 5 * 5
    people["band"] = np.where(people["years"] < 40, "young", "old")
    path = save(people.drop(columns="age"))
    err = train(path, groups="band").err
    assert re.search("reads 'years', which .* 'band'.*--ignore", err)
    assert err.count("blind model") == 1
    err = train(path, groups="years").err
    assert re.search("reads 'band', which .* 'years'.*--ignore", err)
    assert err.count("blind model") == 1


def test_a_copy_of_the_target_gets_a_warning(people, save, train):
    people["status"] = np.where(people["y"], "dead", "alive")
    assert "'status' gives away the target" in train(save(people)).err


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (400, "--ignore twn", "Nearest: 'town'"),
        (400, "--ignore group", "in --groups and --ignore"),
        (400, "--features y", "in --target and --features"),
        (400, "--categorical group", "not a feature"),
        (400, "--labels 0,2", "the classes in --labels"),
        (400, "--blind-to town", "not in --groups"),
        (400, "--test-size 0.999", "0 to train on"),
        (400, "--cv 500 --metric squared_error", "a row for each fold"),
        (1, "", "nothing to learn"),
    ],
)
def test_refusals(rows, flags, message, people, save, train):
    assert message in train(save(people[:rows]), *flags.split()).error


@pytest.mark.parametrize(
    ("y", "flags", "message"),
    [
        ([1] + [0] * 399, "", "at least 2 rows each"),
        ([1, 1] + [0] * 398, "--cv 3", "at least 3 rows each"),
        ([0.5, 1.5] * 200, "--labels 0.5,1.5", "fractions as classes"),
    ],
)
def test_targets_that_cannot_be_learnt(y, flags, message, people, save, train):
    assert message in train(save(people.assign(y=y)), *flags.split()).error


def test_progress_is_shown_on_a_terminal_only(people, save, train, monkeypatch):
    assert "\r" not in train(save(people)).err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    result = train(save(people))
    assert "\rTraining both twins..." in result.err
    assert json.loads(result.out)["metric"] == "accuracy"


@pytest.mark.parametrize(
    ("name", "flags", "n_rows"),
    [
        (
            "support2.csv",
            "--target hospdead --groups sex,race,income "
            "--ignore death,d.time,slos,charges",
            9105,
        ),
        (
            "compas-scores-two-years.csv",
            "--target two_year_recid --groups race,sex --ignore id,is_recid",
            7214,
        ),
    ],
)
def test_real_files_equal_the_library_on_the_same_predictions(
    name, flags, n_rows, shared_file, run, fitted
):
    path = shared_file(f"data/{name}")
    result = run("audit", path, *flags.split(), "--placebos", "0", "--format", "json")
    ((auditor, X, _),) = fitted
    assert len(X) == (n_rows + 1) // 2
    original = pd.read_csv(path).loc[X.index]
    expected = audit_predictions(
        original[flags.split()[1]],
        auditor.blind_estimator_.predict(X),
        auditor.predict(X),
        group_features=original[flags.split()[3].split(",")],
    )
    # Only the auditor knows of groups that fell wholly in the training half. They
    # count among the tests, which widens gain_high.
    every = pd.read_csv(path).groupby(flags.split()[3].split(","), dropna=False)
    assert len(result.sizes) == every.ngroups
    columns = ["blind", "personalized", "wins", "losses", "gain", "gain_low"]
    if 0 not in result.sizes.values():
        columns += ["gain_high", "status"]
    assert table(result.audit, columns) == table(expected, columns)


def test_a_threshold_decides_for_both_models(people, save, train, fitted):
    result = train(save(people), "--threshold", 0.2, "--metric", "net_benefit")
    ((auditor, X, y),) = fitted
    models = auditor.blind_estimator_, auditor.personalized_estimator_
    expected = audit_predictions(
        y,
        *((model.predict_proba(X)[:, 1] >= 0.2).astype(int) for model in models),
        group_features=X[["group"]],
        metric="net_benefit",
        threshold=0.2,
    )
    assert table(result.audit) == table(expected)


@pytest.mark.parametrize("flags", [[], ["--cv", 2, "--weights", "age"]])
def test_each_attribute_s_audit_is_that_of_hiding_it(flags, people, save, train, run):
    path, flags = save(people), ["--metric", "brier", "--margin", 0.02, *flags]
    words = "attributes", path, "--target", "y", "--groups", "group,town", *flags
    audits = run(*words, "--format", "json").json["audits"]
    for name in ("group", "town"):
        alone = train(path, "--blind-to", name.upper(), *flags, groups="group,town")
        assert table(Audit.from_json(json.dumps(audits[name]))) == table(alone.audit)


def test_the_table_of_attributes_in_other_formats(people, save, run):
    path = save(people.assign(patient_id=np.arange(400) // 2))
    flags = "--target y --groups group,town --features x --margin 0.08"
    flags += " --format csv --html table.html --title Needed?"
    group, town = run("attributes", path, *flags.split()).rows
    assert (group["attribute"], group["finding"]) == ("group", "helps_on_average")
    assert (town["finding"], town["alpha"]) == ("negligible", "0.025")
    assert "patient_id" in group["notes"]
    assert "<title>Needed?" in Path("table.html").read_text("utf-8")
