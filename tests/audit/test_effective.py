"""Weighted and clustered audits against published values and statsmodels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_bop import audit_predictions


def by_group(audit):
    """Return the table of groups, in the order of their values."""
    return pd.DataFrame(audit.by_group).sort_values("group")


def audit_gains(gain, **arguments):
    """Audit by accuracy rows that have these gains."""
    return audit_predictions(
        np.ones_like(gain, bool), gain <= 0, gain >= 0, **arguments
    )


def test_psychiatry_pairs(shared_file):
    # From R's clust.bin.pair: standard errors 0.0672909 (CR1) and 0.0674282 (CR2).
    rows = pd.read_csv(shared_file("reference/psychiatry-pairs.csv"))
    audit = audit_gains(rows["d"], group_features=["all"] * 135, clusters=rows["k"])
    (group,) = by_group(audit).itertuples()
    assert (group.n, group.n_clusters) == (135, 29)
    assert_allclose(group.gain, -0.2148148, atol=1e-7)
    error = np.sqrt(rows["d"].var() / group.n_effective)
    assert 0.0674282 < error < 1.005 * 0.0674282
    # Obuchowski's chi-square of 7.19 has a one-sided p-value of 0.0037.
    assert 0.0037 < audit.threshold_test().refutation_pvalue < 0.05


def test_nhanes_means(shared_file):
    # From R's survey 4.5, whose standard errors also use the strata.
    expected = pd.read_csv(shared_file("reference/nhanes-survey-means.csv"))
    expected = expected.sort_values(["Gender", "Race1"])
    rows = pd.read_csv(shared_file("data/nhanes_2009_2012.csv"))
    rows = rows[(rows["Age"] >= 20) & rows["Diabetes"].notna()]
    audit = audit_gains(
        (rows["Diabetes"] == "Yes") * 1,
        group_features=rows[["Gender", "Race1"]],
        sample_weight=rows["WTMEC2YR"],
        clusters=rows[["SDMVSTRA", "SDMVPSU"]],
    )
    table = by_group(audit)
    assert_allclose(table["gain"], expected["y"], rtol=1e-12)
    error = np.sqrt(table["gain"] * (1 - table["gain"]) / table["n_effective"])
    ratios = error.to_numpy() / expected["se"].to_numpy()
    # Ignoring strata errs upward on average. R's errors have about 30 degrees of
    # freedom, so each is itself uncertain by 13%.
    assert ratios.mean() > 1
    assert ((ratios > 0.9) & (ratios < 1.3)).all()


@pytest.fixture(scope="module")
def hospitals():
    """Weighted rows in 150 clusters, each of which spans both groups."""
    rng = np.random.default_rng(0)
    cluster = rng.integers(150, size=6000)
    y = rng.random(6000) < 0.3
    wrong = rng.random((2, 6000)) < rng.beta(0.5, 1.5, (2, 150))[:, cluster]
    columns = {"y": y, "blind": y ^ wrong[0], "own": y ^ wrong[1], "cluster": cluster}
    extras = {
        "weight": rng.lognormal(0, 0.5, 6000),
        "group": rng.integers(2, size=6000),
    }
    return pd.DataFrame(columns | extras) * 1


@pytest.mark.parametrize(
    ("metric", "costs", "contrast"),
    [
        ("accuracy", (1, 1), None),
        ("squared_error", (1, 1), None),
        ("net_benefit", (0.25, 1), None),
        ("false_positive_rate", (1, 1), (1, 0)),
        ("false_negative_rate", (1, 1), (0, 1)),
        ("balanced_accuracy", (1, 1), (0.5, 0.5)),
    ],
)
def test_gains_and_standard_errors_match_statsmodels(
    hospitals, metric, costs, contrast
):
    sm = pytest.importorskip("statsmodels.api")
    audit = audit_predictions(
        *(hospitals[name] for name in ("y", "blind", "own")),
        group_features=hospitals["group"],
        metric=metric,
        threshold=0.2 if metric == "net_benefit" else None,
        sample_weight=hospitals["weight"],
        clusters=hospitals["cluster"],
    )
    in_order = replace(audit._results, tally=audit._results.tally.sorted())
    errors = in_order.groups.method.spread.standard_error
    for (group, rows), ours in zip(
        hospitals.groupby("group"), by_group(audit)["gain"], strict=True
    ):
        y = rows["y"].to_numpy()
        gain = np.take(costs, y) * (1 * (rows["own"] == y) - (rows["blind"] == y))
        terms = np.ones(len(y)) if contrast is None else np.eye(2)[y]
        fit = sm.WLS(gain, terms, rows["weight"]).fit(
            cov_type="cluster", cov_kwds={"groups": rows["cluster"]}
        )
        test = fit.t_test(np.array([contrast or (1,)]))
        assert_allclose(ours, test.effect[0])
        # The two corrections for a finite number of clusters differ a little.
        assert_allclose(errors[group], test.sd.item(), rtol=0.005)


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "brier"])
def test_nearly_plain_rows_give_nearly_the_plain_bounds(metric):
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.1
    blind, own = (y ^ (rng.random(4000) < rate) for rate in (0.05, 0.03))
    arguments = {"group_features": np.arange(4000) % 2, "metric": metric}
    plain, near = (
        by_group(audit_predictions(y, 1 * blind, 1 * own, **arguments, **extra))
        for extra in ({}, {"sample_weight": rng.uniform(0.99, 1.01, 4000)})
    )
    for bound in ("gain_low", "gain_high"):
        margins = (table[bound] - table["gain"] for table in (near, plain))
        assert_allclose(*margins, rtol=0.03)


def test_classes_of_equal_effective_size_may_differ_by_rounding():
    y = np.array([0, 1])
    arguments = {"group_features": ["a", "a"], "metric": "balanced_accuracy"}
    for weights in np.random.default_rng(0).random((30, 2)):
        audit = audit_predictions(y, y, 1 - y, **arguments, sample_weight=weights)
        assert audit.bop_interval[0] == -1
