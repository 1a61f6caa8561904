"""AUC, log loss over many classes, the impact, and tables of subsets."""

import numpy as np
import polars as pl
from numpy.testing import assert_allclose, assert_equal
from sklearn.metrics import roc_auc_score

from sklearn_bop import audit_counts, audit_predictions
from workloads.measuring import Row, at_most, duration, seconds, side_by_side
from workloads.predictions import outcomes


def _by_auc(n):
    rng = np.random.default_rng(0)
    y, groups = rng.integers(2, size=n), rng.integers(20, size=n)
    scores = y + rng.normal(size=(2, n))
    return (
        lambda: audit_predictions(y, *scores, group_features=groups, metric="roc_auc"),
        lambda: [roc_auc_score(y, score) for score in scores],
    )


def by_auc(settings):
    def check(audit, overall):
        assert_allclose(audit._results.tally.overall(), overall)

    small, peer = _by_auc(2_000_000)
    times = side_by_side(small, peer, check=check, repeats=3)
    work = "An audit by AUC, 2M rows in 20 groups"
    yield at_most(work, "two calls of `roc_auc_score`", times, 1)

    def same_groups(*audits):
        assert_equal([len(audit.by_group["n"]) for audit in audits], [20, 20])

    times = side_by_side(_by_auc(20_000_000)[0], small, check=same_groups, repeats=3)
    # AUC grows as sorting does, so this row has no target.
    large, little = times
    cells = duration(large), "2M rows", duration(little), f"{large / little:.2f}x"
    yield Row("The same on 20M rows", *cells, "none", True)


def _by_log_loss(k, n=5000):
    rng = np.random.default_rng(0)
    names = {model: [f"{model}{i}" for i in range(k)] for model in "bp"}
    columns = {"y": np.arange(n) % k, "g": rng.integers(4, size=n)}
    for model in names.values():
        columns |= zip(model, rng.dirichlet(np.ones(k), n).T, strict=True)
    data = pl.DataFrame(columns).lazy()
    return lambda: audit_predictions(
        "y", *names.values(), group_features="g", data=data, metric="log_loss"
    )


def with_more_classes(settings):
    def check(*audits):
        # The mean log loss of a flat Dirichlet is the harmonic number of k - 1.
        found = [audit.by_group["blind"].mean() for audit in audits]
        assert_allclose(found, [7.48, 5.18], rtol=0.02)

    times = side_by_side(_by_log_loss(1000), _by_log_loss(100), check=check, repeats=3)
    yield at_most("Lazy `log_loss`, 1,000 classes", "100 classes", times, 12)


def of_subsets(settings):
    rng = np.random.default_rng(0)
    columns, attributes = (
        outcomes(100_000, rng).values(),
        rng.integers(2, size=(100_000, 20)),
    )

    audit = audit_predictions(*columns, group_features=attributes)
    time = seconds(lambda: audit.attribute_subsets(max_size=2))
    work = "`attribute_subsets`, 20 binary attributes, 100,000 rows"
    yield Row(work, duration(time), "", "", "", "under 5.4 s", time < 5.4)


def of_impact(settings):
    rng = np.random.default_rng(0)
    n = rng.integers(1, 20_000, 100_000)
    wins, losses = rng.binomial(n, 0.05, (2, len(n)))
    table = {"g": np.arange(len(n)), "n": n, "wins": wins, "losses": losses}
    audit = audit_counts(table | {"blind_errors": wins}, group_features="g")
    time = seconds(lambda: audit.impact)
    work = "`impact`, 100,000 groups with a billion rows"
    yield Row(work, duration(time), "", "", "", "under 1 s", time < 1)
