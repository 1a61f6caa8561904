"""Several columns of clusters: nested, crossed, or a survey's strata and units."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold

from sklearn_bop import Audit, AuditWarning, PersonalizationAuditor, audit_predictions
from sklearn_bop._estimators.folds import split_rows

N = 3000
rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"g": rng.integers(3, size=N), "h": rng.integers(2, size=N)})
ROWS["doctor"], ROWS["hospital"] = rng.integers(60, size=N), rng.integers(14, size=N)
ROWS["p"], ROWS["w"] = rng.beta(2, 3, N), rng.lognormal(0, 0.5, N)
ROWS["y"] = 1 * (rng.random(N) < ROWS.p)
ROWS["b"] = np.clip(ROWS.p + rng.normal(0, 0.2, N), 0, 1)
BOTH = ["doctor", "hospital"]


def audit(rows=ROWS, metric="brier", **settings):
    settings = {"group_features": "g", "metric": metric} | settings
    if metric != "brier":
        settings["threshold"] = 0.4
    return audit_predictions("y", "b", "p", data=rows, **settings)


def ways(found):
    return json.loads(found.to_json())["design"]["ways"]


@pytest.mark.parametrize(
    ("second", "weights", "same_as"),
    [
        (ROWS.h + 1, "w", ROWS.doctor * 2 + ROWS.h),  # a survey's numbered units
        (ROWS.h.astype(str), "w", ROWS.doctor * 2 + ROWS.h),
        (ROWS.doctor // 4, None, ROWS.doctor // 4),  # the practice of each doctor
        (ROWS.doctor // 30 + 1, "w", ROWS.doctor // 30),
        (ROWS.index, None, ROWS.doctor),  # the patients of each doctor
        ("here", None, ROWS.doctor),
    ],
)
def test_columns_that_make_one_cluster(second, weights, same_as):
    rows = ROWS.assign(second=second, one=same_as)
    found = audit(rows, clusters=["doctor", "second"], sample_weight=weights)
    expected = audit(rows, clusters="one", sample_weight=weights)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    assert "combined_clusters" in json.loads(found.to_json())["caveat_codes"]


def test_numbers_pass_for_survey_units_only_with_weights():
    rows = ROWS.assign(named=ROWS.h.map({0: "north", 1: "south"}), four=ROWS.index % 4)
    assert ways(audit(rows, clusters=["doctor", "h"])) == 2
    assert ways(audit(rows, clusters=["doctor", "named"], sample_weight="w")) == 2
    with pytest.raises(ValueError, match=r"join both columns.*give them names"):
        audit(rows, clusters=["doctor", "four"], sample_weight="w")


def test_the_variance_of_crossed_clusters_is_the_sum_of_the_ways():
    import statsmodels.api as sm

    gain = (ROWS.b - ROWS.y) ** 2 - (ROWS.p - ROWS.y) ** 2
    model = sm.OLS(gain, np.ones(N))
    fits = (model.fit(cov_type="cluster", cov_kwds={"groups": ROWS[c]}) for c in BOTH)
    expected = np.sqrt(sum(fit.bse.iloc[0] ** 2 for fit in fits))
    found = audit(ROWS.assign(g=0), clusters=BOTH)
    spread = found._results.groups.method.spread
    assert spread.standard_error[0] == pytest.approx(expected, rel=0.002)
    assert found.by_group["n_clusters"][0] == 14


def test_twenty_doctors_by_four_hospitals_keep_the_level_and_some_power():
    rng, runs, n = np.random.default_rng(0), 150, 2000
    # Each run is a group, with doctors and hospitals of its own.
    run = np.arange(runs).repeat(n)
    ids = rng.integers((20, 4), size=(runs * n, 2)) + run[:, None] * (20, 4)
    effect = rng.normal(0, 0.1, 20 * runs)[ids[:, 0]]
    effect += rng.normal(0, 0.03, 4 * runs)[ids[:, 1]]
    y, draw = rng.integers(2, size=runs * n), rng.random(runs * n)

    def shown(gain):
        wins = draw < 0.3 + (gain + effect) / 2
        losses = ~wins & (draw < 0.6)
        found = audit_predictions(
            y, y ^ wins, y ^ losses, group_features=run, clusters=ids
        )
        return np.mean(found.by_group["gain_low"] > 0)

    assert shown(0) <= 0.05
    assert shown(0.3) >= 0.8


@pytest.mark.parametrize("clusters", ["doctor", BOTH])
@pytest.mark.parametrize("metric", ["balanced_accuracy", "brier"])
def test_levels_are_exact_and_stored_when_clusters_span_groups(metric, clusters):
    sampling = {"clusters": clusters, "sample_weight": "w"}
    text = audit(ROWS, metric, group_features=["g", "h"], **sampling).to_json()
    alone = audit(ROWS, metric, alpha=0.025, **sampling).to_frame()

    def levels(stored):
        table = pd.DataFrame(dict(Audit.from_json(stored).by_level))
        return table[table.attribute == "g"]

    for name in "gain_low", "gain_high", "n_clusters":
        np.testing.assert_allclose(levels(text)[name], alone[name], 1e-6)
    # An audit that was stored without those sums errs toward wider bounds.
    older = json.loads(text)
    del older["design"]["overlap"]["levels"]
    assert (levels(json.dumps(older)).gain_low.values < alone.gain_low.values).all()


def test_crossed_clusters_are_neither_added_nor_regrouped():
    found = audit(clusters=BOTH, group_features=["g", "h"])
    assert Audit.from_json(found.to_json()) == found
    with pytest.raises(ValueError, match="Audit all the rows together"):
        found + found
    with pytest.raises(ValueError, match="Audit the rows again"):
        found.by("g")


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_folds_keep_every_crossed_column_whole(cv):
    ids = ROWS[BOTH].to_numpy()
    folds = split_rows(cv, ROWS, ROWS.y.to_numpy(), True, {}, 0, ids)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(N))
    for train, test in folds:
        assert not any(set(way[train]) & set(way[test]) for way in ids.T)


@pytest.mark.parametrize("cv", [15, GroupKFold(15)])
def test_each_crossed_column_needs_a_cluster_for_each_fold(cv):
    auditor = PersonalizationAuditor(LogisticRegression(), group_features=["g"], cv=cv)
    with pytest.raises(ValueError, match="gives only 14"):
        auditor.fit(ROWS[["g", "p"]], ROWS.y, clusters=ROWS[BOTH])


def test_the_auditor_takes_crossed_clusters():
    auditor = PersonalizationAuditor(
        LogisticRegression(), group_features=["g"], cv=2, n_placebos=1
    )
    rows = ROWS[["g", "p"]], ROWS.y
    found = auditor.fit(*rows, clusters=ROWS[BOTH]).audit()
    assert ways(found) == 2
    assert found.by_group["n"].sum() == N
    with pytest.warns(AuditWarning, match="both sides of a split"):
        auditor.set_params(cv=KFold(2)).fit(*rows, clusters=ROWS[BOTH])
