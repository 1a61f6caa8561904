import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_bop import audit_predictions

TIMES = "--duration", "days", "--horizon", 100


@pytest.fixture(scope="module")
def people():
    rng, n = np.random.default_rng(0), 2400
    x, men = rng.normal(size=n), rng.random(n) < 0.5
    hazard = 0.002 * np.exp(0.7 * x + 1.4 * men)
    time, end = rng.exponential(1 / (hazard + 0.001)), rng.exponential(200, n)
    kind = np.where(rng.random(n) * (hazard + 0.001) < hazard, 1, 2)
    return pd.DataFrame(
        {
            "y": kind * (time <= end),
            "days": np.ceil(np.minimum(time, end)),
            "group": np.where(men, "M", "F"),
            "x": x,
            "old": -np.expm1(-0.4 * np.exp(0.7 * x)).round(4),
            "new": -np.expm1(-100 * hazard).round(4),
        }
    )


@pytest.mark.parametrize(
    ("name", "flags", "settings"),
    [
        ("data.csv", [], {}),
        ("data.parquet", ["--censoring", "group"], {"censoring": "group"}),
        ("data.parquet", ["--threshold", "0.2:0.4"], {"threshold": (0.2, 0.4)}),
        ("data.csv", ["--capacity", "0.2"], {"capacity": 0.2}),
    ],
)
def test_predictions_equal_the_librarys(audit, save, people, name, flags, settings):
    given = {"group_features": "group", "duration": "days", "horizon": 100}
    expected = audit_predictions("y", "old", "new", data=people, **given, **settings)
    found = audit(save(people, name), *TIMES, *flags).audit
    assert (found.metric, found.horizon) == (expected.metric, 100)
    for column in "gain", "gain_low", "n_censored":
        assert_allclose(found.by_group[column], expected.by_group[column])


def test_curves_codes_of_events_and_the_table(audit, save, people):
    path = save(people.assign(y=people["y"].map({0: 0, 1: 5, 2: 1})), "recoded.csv")
    curve = audit(path, *TIMES, "--pos-label", 5, "--thresholds", "0.2,0.3").curve
    plain = audit(save(people), *TIMES, "--threshold", 0.3).audit
    assert curve[0.3].bop == pytest.approx(plain.bop)
    rows = audit(save(people.assign(y=people["y"] == 1)), *TIMES, form="csv").rows
    assert sum(int(row["n_followed"]) for row in rows) == (people["days"] >= 100).sum()


@pytest.mark.parametrize(
    "words", [["audit", "--placebos", 0], ["attributes"], ["review", "--cv", 2]]
)
def test_training_leaves_the_durations_out_of_the_features(run, save, people, words):
    path = save(people[["y", "days", "group", "x"]])
    flags = "--target", "y", "--groups", "group", *TIMES, "--format", "json"
    result = run(words[0], path, *flags, *words[1:])
    assert result.status == 0, result.err
    assert "Features read as numbers: 'x'." in result.err
    assert '"horizon": 100.0' in result.out
    assert '"action": "personalized"' in result.out


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        ({}, TIMES[:2], "both --duration"),
        ({}, TIMES[2:], "both --duration"),
        ({}, ["--censoring", "risk"], "--censoring needs"),
        ({}, [*TIMES[:3], 10**6], "--horizon 1000000.0 is past all follow-up"),
        ({}, [*TIMES, "--metric", "roc_auc"], "--metric brier"),
        ({}, [*TIMES, "--sequential"], "audit all the rows once"),
        ({}, [*TIMES, "--labels", "0,1,2"], "remove --labels"),
        ({}, ["--duration", "new", *TIMES[2:]], "--duration"),
        ({"days": lambda d: d["days"].where(d.index != 3, -1)}, TIMES, "line 5"),
        ({"days": lambda d: d["days"].where(d.index != 3)}, TIMES, "line 5"),
        ({"old": lambda d: 1 - d["old"]}, TIMES, "--blind looks like survival"),
        (
            {"y": lambda d: np.where(d["y"], "dead", "alive")},
            TIMES,
            "--target holds text",
        ),
    ],
)
def test_bad_input(audit, save, people, columns, flags, message):
    assert message in audit(save(people.assign(**columns)), *flags).error


def test_no_batch_is_added(audit, save, people):
    path = save(people)
    total = save(audit(path, *TIMES).out, "total.json")
    for flags in TIMES, ():
        assert "together" in audit(path, *flags, "--previous", total).error
