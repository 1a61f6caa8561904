"""sklearn-bop review."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from sklearn_bop import Review, make_table_pipeline, review


@pytest.fixture
def reviewed(run, save):
    def reviewed(rows, *flags, form="json"):
        words = "--target", "y", "--groups", "group", "--cv", 3, "--format", form
        return run("review", save(rows), *words, *flags)

    return reviewed


def test_it_equals_the_librarys_review(people, reviewed):
    rows = people.assign(w=people["age"] / 10, site=np.arange(400) // 2)
    flags = "--threshold 0.4 --weights w --clusters site --alpha 0.1 --margin 0.01"
    result = reviewed(rows, *flags.split(), "--groups", "town", "--seed", 1)
    X, attributes = people[["group", "town", "age", "x"]], ["group", "town"]
    model = make_table_pipeline(
        LogisticRegression(max_iter=1000), X, group_features=attributes
    )
    expected = review(
        model,
        X,
        people["y"],
        group_features=attributes,
        threshold=0.4,
        sample_weight=rows["w"],
        clusters=rows["site"],
        alpha=0.1,
        margin=0.01,
        cv=3,
        random_state=1,
    )
    assert Review.from_json(result.out) == expected


@pytest.mark.parametrize(
    ("target", "flags", "metric"),
    [
        ("y", "", "brier"),
        ("town", "", "brier"),
        ("age", "", "squared_error"),
        ("y", "--model linear", "squared_error"),
        ("y", "--capacity 0.3", "false_negative_rate"),
    ],
)
def test_the_target_and_its_use_choose_the_metric(
    target, flags, metric, people, reviewed
):
    rows = people[["group", "x"]].assign(y=people[target])
    assert reviewed(rows, *flags.split()).json["review"]["metric"] == metric


def test_the_gate_and_the_blockers(people, reviewed):
    flags = "--threshold", 0.5
    assert reviewed(people, *flags, "--require", "personalized").status == 0
    assert reviewed(people, *flags, "--require", "blind").status == 1
    repeated = people.assign(patient_id=np.arange(400) // 2)
    flags += "--ignore", "patient_id"
    void = reviewed(repeated, *flags).json
    assert void["recommendation"]["blockers"] == ["repeated_ids"]
    assert void["review"]["model"] is None
    overruled = reviewed(repeated, *flags, "--overrule", "repeated_ids").json
    assert overruled["review"]["model"] == "personalized"


def test_rows_in_time_order(people, reviewed):
    result = reviewed(people.assign(day=np.arange(400)), "--time", "day")
    assert Review.from_json(result.out).audit.by_group["n"].sum() == 300


def test_csv_lists_the_groups(people, reviewed):
    assert {row["group"] for row in reviewed(people, form="csv").rows} == {"a", "b"}


@pytest.mark.parametrize("flag", ["--metric", "--epsilon", "--placebos", "--blind"])
def test_flags_that_it_does_not_take_are_refused(flag, people, reviewed):
    assert flag in reviewed(people, flag, "1").error
