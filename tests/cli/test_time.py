"""--time: train on earlier rows, and audit later ones."""

import numpy as np
import pandas as pd
import pytest

DAYS = pd.date_range("2023-12-20", periods=40, freq="20D")


@pytest.fixture
def visits(people):
    """Ten rows on each of 40 days, in no order."""
    return people.assign(day=np.random.default_rng(1).permutation(400) // 10)


def sizes_of(rows):
    return {(name,): n for name, n in rows["group"].value_counts().items()}


@pytest.mark.parametrize(
    ("times", "name"),
    [
        (np.arange(40) * 7 - 50, "a.csv"),
        (DAYS.strftime("%Y-%m-%d"), "a.csv"),
        (DAYS.strftime("%d/%m/%Y"), "a.csv"),
        (DAYS.strftime("%b %d, %Y"), "a.csv"),
        (pd.period_range("2021-05", periods=40, freq="M").astype(str), "a.csv"),
        (pd.date_range("2024-01-01", periods=40, freq="min"), "a.csv"),
        (DAYS, "a.xlsx"),
        (DAYS.tz_localize("Europe/Paris"), "a.parquet"),
    ],
)
def test_the_latest_rows_are_audited(times, name, visits, save, train):
    path = save(visits.assign(day=times[visits["day"]]), name)
    result = train(path, "--time", "day", "--test-size", 0.25)
    assert result.sizes == sizes_of(visits[visits["day"] >= 30])
    assert result.audit.source == "held_out"
    assert "time_split" in result.json["caveat_codes"]
    assert not any("Features" in s and "'day'" in s for s in result.err.splitlines())


def test_the_models_learn_nothing_from_later_rows(visits, save, train):
    """The attribute's effect reverses halfway, so the earlier half misleads."""
    later = visits["day"] >= 20
    path = save(visits.assign(y=(visits["group"] == "a") ^ later))
    found = train(path, "--time", "day").audit
    assert found.by_group["personalized"].tolist() == [0, 0]


def test_rows_of_one_time_stay_together(visits, save, train):
    rows = visits.assign(day=np.digitize(visits["day"], [12, 24]))
    result = train(save(rows), "--time", "day")
    assert result.sizes == sizes_of(rows[rows["day"] == 2])


def test_folds_audit_every_period_but_the_first(visits, save, train):
    result = train(save(visits), "--time", "day", "--cv", 3)
    assert result.sizes == sizes_of(visits[visits["day"] >= 10])
    assert result.audit.source == "out_of_fold"


@pytest.mark.parametrize("flags", [(), ("--cv", 2)])
def test_an_audited_cluster_is_not_trained_on(flags, visits, save, train):
    rows = visits.assign(person=np.arange(400) // 2)
    result = train(save(rows), "--time", "day", "--clusters", "person", *flags)
    assert result.audit.recommendation.blockers == ()
    assert "clusters_kept_apart" in result.json["caveat_codes"]


def test_sites_that_last_need_the_user_s_word(visits, save, train):
    flags = save(visits), "--time", "day", "--clusters", "town"
    assert "--overrule clusters_seen" in train(*flags).error
    result = train(*flags, "--overrule", "clusters_seen")
    assert result.audit.recommendation.blockers == ()
    assert "clusters_seen" in result.json["caveat_codes"]
    assert "clusters_kept_apart" not in result.json["caveat_codes"]


def test_the_table_of_attributes_is_split_alike(visits, save, run):
    flags = "--target y --groups group,town --time day --format json"
    for stored in (
        run("attributes", save(visits), *flags.split()).json["audits"].values()
    ):
        assert sum(group["sums"]["n"] for group in stored["groups"]) == 200


@pytest.mark.parametrize(
    ("first", "others", "named"),
    [
        ("", "2024-01-31", "line 2"),
        ("soon", "2024-01-31", "'soon'"),
        ("2024-13", "2024-01", "'2024-13'"),
        ("soon", "3", "'soon'"),
        ("01/02/2024", "02/01/2024", "day or the month"),
        ("7", "7", "1 different time"),
    ],
)
def test_times_that_give_no_order(first, others, named, people, save, train):
    path = save(people.assign(day=[first] + [others] * 399))
    assert named in train(path, "--time", "day").error


def test_time_is_for_training(visits, scored, save, train, audit):
    assert "--time" in audit(save(scored), "--time", "age").error
    assert "--time" in train(save(visits), "--time", "group").error
