import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from sklearn_bop import (
    Audit,
    AuditCurve,
    audit_curve,
    audit_predictions,
    bop_score,
    plan_sample_size,
)

COLUMNS = "event", "blind", "personalized"
NUMBERS = ["blind", "personalized", "gain", "gain_low", "gain_high", "observed"]
RULES = [
    {},
    {"metric": "log_loss"},
    {"threshold": 0.3},
    {"threshold": (0.2, 0.4)},
    {"threshold": (0.2, 0.4), "metric": "false_negative_rate"},
    {"threshold": 0.3, "metric": "balanced_accuracy"},
    {"capacity": 0.2, "metric": "false_negative_rate"},
]


def cohort(n=3000, seed=0, censoring=0.6, with_risk=0.0):
    """Draw tied times with a competing event. `personalized` is the true risk by 8."""
    rng = np.random.default_rng(seed)
    x, men = rng.normal(size=n), rng.random(n) < 0.5

    def hazard(effect):
        return 0.3 * np.exp(0.8 * x + effect)

    def risk(effect):
        return (
            hazard(effect) / (hazard(effect) + 0.2) * -np.expm1(-hazard(effect) - 0.2)
        )

    own = np.where(men, 0.6, -0.6)
    time = np.ceil(8 * rng.exponential(1 / (hazard(own) + 0.2)))
    leaving = censoring * (1 + men) * np.exp(with_risk * x)
    end = np.ceil(8 * rng.exponential(1 / leaving))
    kind = np.where(rng.random(n) * (hazard(own) + 0.2) < hazard(own), 1, 2)
    return pd.DataFrame(
        {
            "event": kind * (time <= end),
            "time": np.minimum(time, end),
            "case": ((kind == 1) & (time <= 8)).astype(int),
            "blind": risk(0),
            "personalized": risk(own),
            "sex": np.where(men, "M", "F"),
            "site": rng.integers(40, size=n),
            "ward": rng.choice(["a", "b"], n),
            "weight": rng.integers(0, 4, n),
        }
    )


@pytest.fixture(scope="module")
def people():
    return cohort()


def audit(data, make=audit_predictions, **settings):
    defaults = {"group_features": "sex", "duration": "time", "horizon": 8}
    return make(*COLUMNS, data=data, **defaults | settings)


def table(result):
    return result.to_frame().sort_values("group").reset_index(drop=True)


# From R's riskRegression::Score with cens.model="km", run on each sex apart.
@pytest.mark.parametrize(
    ("name", "horizon", "followed", "blind", "personalized"),
    [
        (
            "flchain",
            4748,
            [619, 427],
            [0.135595769499798, 0.160491701898642],
            [0.13478926152622, 0.159990788629479],
        ),
        ("mgus2", 180, [41], [0.0932045414522744], [0.0935587038240511]),
    ],
)
def test_brier_scores_equal_those_of_r(
    shared_file, name, horizon, followed, blind, personalized
):
    data = pd.read_csv(shared_file(f"data/{name}.csv"))
    found = table(audit(data, horizon=horizon, censoring="group"))[: len(blind)]
    assert_allclose(found["blind"], blind, rtol=0, atol=1e-9)
    assert_allclose(found["personalized"], personalized, rtol=0, atol=1e-9)
    assert list(found["n_followed"]) == followed


def test_ties_by_hand():
    # At 2, four rows can still be censored, and one is. So later rows weigh 4/3.
    rows = {
        "event": [1, 1, 0, 2, 1, 0],
        "time": [1, 2, 2, 3, 5, 5],
        "blind": [0.5, 0.6, 0.9, 0.3, 0.8, 0.1],
        "personalized": [1.0, 1.0, 0.0, 0.0, 1.0, 0.0],
        "sex": ["F"] * 6,
    }
    (found,) = table(audit(pd.DataFrame(rows), horizon=5)).itertuples()
    assert found.blind == pytest.approx((0.25 + 0.16 + 4 / 3 * 0.14) / 6)
    assert found.observed == pytest.approx((2 + 4 / 3) / 6)
    assert (found.n, found.n_censored, found.n_followed) == (6, 1, 2)


@pytest.mark.parametrize(
    "sampling", [{}, {"sample_weight": "weight", "clusters": "site"}]
)
@pytest.mark.parametrize("rule", RULES, ids=str)
def test_without_censoring_the_audit_is_the_ordinary_one(rule, sampling):
    data = cohort(1200, censoring=1e-9)
    data.loc[data["time"] > 8, "event"] = 0
    ours = audit(data, **rule, **sampling)
    plain = audit_predictions(
        "case",
        *COLUMNS[1:],
        group_features="sex",
        data=data,
        **(rule or {"metric": "brier"}),
        **sampling,
    )
    expected = table(plain)
    pd.testing.assert_frame_equal(table(ours)[expected.columns], expected, rtol=1e-12)
    assert ours.impact == plain.impact
    assert ours.recommendation.action == plain.recommendation.action


def test_bands_of_risk_remove_the_bias_of_censoring_that_follows_risk():
    data = cohort(60_000, with_risk=0.8)
    truth = data.groupby("sex")["case"].mean()
    assert_allclose(table(audit(data))["observed"], truth, atol=0.006)
    assert (
        table(audit(data, censoring="group"))["observed"] < truth.values - 0.01
    ).all()


def test_the_margin_is_that_of_the_uncensored_cohort():
    data = cohort(60_000)
    for rule in {"metric": "brier"}, {"threshold": 0.3}, {"threshold": (0.2, 0.4)}:
        whole = audit_predictions(
            "case", *COLUMNS[1:], group_features="sex", data=data, **rule
        )
        found = audit(data, **rule)
        assert found.impact.margin == pytest.approx(whole.impact.margin, rel=0.04)
        assert found.recommendation.action == "personalized"


def test_risks_for_another_horizon_give_no_advice(people, codes):
    early = audit(people, horizon=3)
    assert early.recommendation.action == "undecided"
    assert "blind_spot" in codes(early)


def test_survey_weights_count_as_repeated_rows(people):
    repeated = people.loc[people.index.repeat(people["weight"])]
    expected = table(audit(repeated, censoring="group"))
    for scale in 1, 1e-12:
        scaled = people.assign(weight=scale * people["weight"])
        found = table(audit(scaled, censoring="group", sample_weight="weight"))
        same = ["blind", "personalized", "observed", "blind_mean"]
        assert_allclose(found[same], expected[same], rtol=1e-10)


def test_the_order_of_rows_leaves_no_trace(people):
    tied = people.round({"blind": 1, "personalized": 1})
    shuffled = tied.sample(frac=1, random_state=0)
    assert_allclose(table(audit(tied))[NUMBERS], table(audit(shuffled))[NUMBERS])


def test_pos_label_names_the_event(people):
    swapped = people.assign(event=people["event"].map({0: 0, 1: 7, 2: 1}))
    found = audit(swapped, pos_label=7, threshold=0.3)
    assert table(found).equals(table(audit(people, threshold=0.3)))


def test_y_true_may_hold_the_times(people):
    y = people[["time", "event"]].rename(columns={"time": "duration"})
    given = people["blind"], people["personalized"]
    for times in y, y[["event", "duration"]].to_records(index=False):
        found = bop_score(times, *given, group_features=people["sex"], horizon=8)
        assert found == audit(people).bop
        with pytest.raises(ValueError, match="Pass horizon"):
            bop_score(times, *given, group_features=people["sex"])


@pytest.mark.parametrize("rule", [{"threshold": 0.3}, {"capacity": 0.2}])
def test_who_gets_a_yes_takes_no_censoring_weights(people, rule):
    plain = audit_predictions(
        "case", *COLUMNS[1:], group_features="sex", data=people, **rule
    )
    shares = ["blind_mean", "personalized_mean", "changed"]
    found = table(audit(people, **rule))
    assert_allclose(found[shares], table(plain)[shares])
    assert "wins" not in found


def test_a_span_is_the_mean_of_a_fine_curve(people):
    grid = 0.2 + 0.2 * (np.arange(100) + 0.5) / 100
    curve = audit(people, audit_curve, thresholds=grid)
    span = audit(people, threshold=(0.2, 0.4))
    points = np.mean([one._results.tally.sorted().scores for one in curve.values()], 0)
    assert_allclose(table(span)[NUMBERS[:3]].T, points, atol=2e-4)
    assert curve[grid[7]] == audit(people, threshold=grid[7])


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_a_group_that_nobody_was_followed_in_has_no_data(people, codes, rule):
    lost = people[:600].assign(sex="X", time=lambda d: d["time"].clip(upper=3))
    lost.loc[people["time"] > 3, "event"] = 0
    found = audit(pd.concat([people, lost], ignore_index=True), **rule)
    rows = table(found)
    assert rows["status"][2] == "no data"
    assert rows.loc[2, ["gain", "observed"]].isna().all()
    assert found.verdict != "certified"
    assert "weightless" not in codes(found)
    assert Audit.from_json(found.to_json()) == found
    assert "nan" not in found.to_html().lower().split()
    assert found.recommendation.action in ("selective", "undecided")
    if found.impact and "capacity" not in rule:
        rest = audit(people, **rule)
        assert_allclose(rows["gain"][:2], table(rest)["gain"])
        assert found.impact.max_harm > rest.impact.max_harm + 0.01


def test_a_level_that_holds_such_a_group_is_not_certified(people, codes):
    lost = people[:60].assign(sex="M", ward="c", event=0, time=1)
    found = audit(pd.concat([people, lost]), group_features=["sex", "ward"])
    status = pd.DataFrame(found.by_level).set_index("value")["status"]
    assert list(status[["F", "M", "c"]]) == ["certified", "inconclusive", "no data"]
    assert found.by("sex").verdict == "inconclusive"
    assert "no_data" in codes(found.by("sex"))


def test_censored_rows_do_not_count_towards_the_floor_of_their_class(codes):
    rng = np.random.default_rng(0)
    # Of the rows without the event, 20 are known and 300 are censored at once.
    rows = {
        "event": [1] * 400 + [0] * 320,
        "time": [2] * 400 + [1] * 300 + [9] * 20,
        "blind": rng.uniform(0.5, 0.6, 720),
        "personalized": rng.uniform(0.9, 1, 720),
        "sex": "F",
    }
    found = audit(pd.DataFrame(rows))
    assert found.verdict == "inconclusive"
    assert "floor_class" in codes(found)


def test_levels_plans_reports_and_storage(people):
    found = audit(people, group_features=["sex", "ward"], clusters="site")
    levels = pd.DataFrame(found.by_level).set_index("value")
    censored = (people["event"] == 0) & (people["time"] < 8)
    assert levels.loc["M", "n_censored"] == (censored & (people["sex"] == "M")).sum()
    assert levels.loc["a", "n_followed"] == len(people.query("ward == 'a' & time >= 8"))
    for text in str(found), found.to_markdown(), found.to_html():
        assert "by time 8" in text
        assert "Censored" in text
        assert "Followed" in text
    assert (
        Audit.from_json(found.to_json()) == found == pickle.loads(pickle.dumps(found))
    )
    assert Audit.from_json(found.to_json()) != audit(people, censoring="group")
    curve = audit(people, audit_curve, thresholds=[0.2, 0.3])
    assert AuditCurve.from_json(curve.to_json()) == curve
    assert "by time 8" in str(curve)


@pytest.mark.parametrize("rule", [{}, {"threshold": 0.3}])
def test_a_plan_asks_for_more_rows_the_more_are_censored(rule):
    light, heavy = (
        plan_sample_size(
            audit(cohort(censoring=rate), **rule), gain=0.01
        ).n_required.sum()
        for rate in (1e-3, 0.9)
    )
    assert heavy > 1.5 * light


def test_damaged_json_is_refused(people):
    for damage in (
        lambda d: d.pop("horizon"),
        lambda d: d["groups"][0].pop("fates"),
        lambda d: d["groups"][0]["fates"].update(censored=10**6),
    ):
        document = json.loads(audit(people).to_json())
        damage(document)
        with pytest.raises(ValueError, match="damaged"):
            Audit.from_json(json.dumps(document))


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"time": lambda d: d["time"] - 2}, {}, "duration is negative"),
        ({"time": lambda d: d["time"].where(d.index > 0)}, {}, "missing .* 1 row"),
        ({"time": lambda d: pd.to_timedelta(d["time"], "D")}, {}, "must hold numbers"),
        ({}, {"horizon": 1000}, "past all follow-up"),
        ({}, {"horizon": 0}, "above 0"),
        ({}, {"horizon": None}, "Pass horizon"),
        ({}, {"duration": None}, "needs duration"),
        ({}, {"duration": None, "horizon": None, "censoring": "group"}, "censoring"),
        ({}, {"censoring": "km"}, "'risk', 'group'"),
        ({"blind": lambda d: np.exp(d["blind"])}, {}, "Hazard ratios"),
        ({"blind": lambda d: 1 - d["blind"]}, {}, "y_blind looks like survival"),
        ({"blind": 0.75}, {}, "y_blind looks like survival"),
        ({"personalized": lambda d: 1 - d["blind"]}, {"threshold": 0.2}, "survival"),
        ({"event": lambda d: d["event"].clip(upper=1) + 1}, {}, "only 1 and 2"),
        (
            {"event": lambda d: d["event"].map(["no", "yes", "no"].__getitem__)},
            {},
            "text",
        ),
        ({"event": lambda d: d["blind"]}, {}, "codes of events"),
        ({}, {"pos_label": 3}, "has the event 3"),
        ({}, {"pos_label": 0}, "0 means censored"),
        ({}, {"labels": [0, 1, 2]}, "Leave labels out"),
        ({}, {"metric": "roc_auc"}, "Use metric='brier'"),
        ({}, {"metric": "squared_error"}, "Use metric='brier'"),
        ({}, {"cutoff": "<3"}, "cutoff"),
        ({}, {"sequential": True}, "audit all the rows once"),
    ],
)
def test_bad_input_is_refused(people, columns, settings, message):
    with pytest.raises(ValueError, match=message):
        audit(people.assign(**columns), **settings)


def test_poor_risks_are_not_taken_for_survival_probabilities(people):
    noise = np.random.default_rng(0).random(len(people))
    for risks in noise, np.sqrt(np.sqrt(people["blind"])), people["blind"].mean():
        assert audit(people.assign(blind=risks)).bop > 0


def test_sums_and_lazy_frames_are_refused(people):
    plain = audit_predictions(
        "case", *COLUMNS[1:], group_features="sex", data=people, metric="brier"
    )
    for other in audit(people), plain:
        with pytest.raises(ValueError, match="Audit all the rows at once"):
            other + audit(people)
    frame = pl.from_pandas(people)
    assert_allclose(table(audit(frame))["gain"], table(audit(people))["gain"])
    for make in audit_predictions, audit_curve:
        with pytest.raises(ValueError, match="collect them first"):
            audit(frame.lazy(), make)
