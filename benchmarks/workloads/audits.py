"""Intervals and simulation against the usual ways to get them."""

import math
import runpy
import warnings
from pathlib import Path

import numpy as np
from fairlearn.metrics import MetricFrame
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale

from sklearn_bop import (
    AuditWarning,
    PersonalizationAuditor,
    audit_predictions,
    simulate,
)
from sklearn_bop.datasets import fetch_adult
from workloads.measuring import faster, seconds, side_by_side
from workloads.predictions import outcomes

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "adult.py"
SIZES = np.geomspace(10, 1000, 23).round().astype(int)


def against_bootstrap(settings):
    X, y = fetch_adult(data_home=settings.folder, return_X_y=True)
    attributes, numeric = ["race", "sex"], list(X.select_dtypes("number"))
    X = X[attributes + numeric].copy()
    X[numeric] = minmax_scale(X[numeric])
    X_train, X, y_train, y = train_test_split(X, y, test_size=0.5, random_state=0)
    auditor = PersonalizationAuditor(LogisticRegression(), group_features=attributes)
    auditor.fit(X_train, y_train)
    blind, personalized = auditor.blind_estimator_.predict(X), auditor.predict(X)

    def ours():
        audit = audit_predictions(y, blind, personalized, group_features=X[attributes])
        return audit.by_group, audit.verdict, audit.bop_interval

    def theirs():
        frame = MetricFrame(
            metrics=accuracy_score,
            y_true=y,
            y_pred=personalized,
            sensitive_features=X[attributes],
            n_boot=100,
            ci_quantiles=[0.05, 0.95],
            random_state=0,
        )
        return frame.by_group, frame.by_group_ci

    def check(found, expected):
        table = found[0]
        assert_allclose(table["personalized"], expected[0][list(table["group"])])

    yield faster(
        f"A full audit with intervals, {len(y):,} rows of Adult by race and sex",
        "one `MetricFrame` with `n_boot=100`",
        side_by_side(ours, theirs, check=check, repeats=3),
        200,
    )


def against_binomtest(settings):
    rng = np.random.default_rng(0)
    sizes = rng.integers(50, 5001, size=10_000)
    group = np.repeat(np.arange(len(sizes)), sizes)
    y, blind, personalized = outcomes(len(group), rng).values()
    wins = np.bincount(group[(personalized == y) & (blind != y)])
    changed = np.bincount(group[personalized != blind])
    # An audit keeps its intervals, so each timing needs an audit of its own.
    fresh = [
        audit_predictions(y, blind, personalized, group_features=group)
        for _ in range(4)
    ]

    def theirs():
        pairs = zip(wins, changed, strict=True)
        return [binomtest(w, r).proportion_ci() for w, r in pairs]

    def check(table, intervals):
        # The intervals are of different things; the counts behind them are the same.
        order = [key[0] for key in table["group"]]
        assert_array_equal(table["wins"], wins[order])
        assert_array_equal(table["wins"] + table["losses"], changed[order])

    yield faster(
        "`by_group`, 10,000 groups of 50 to 5,000 rows",
        "a loop of `binomtest(...).proportion_ci()`",
        side_by_side(lambda: fresh.pop().by_group, theirs, check=check, repeats=3),
        3,
    )


def _adult(settings):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AuditWarning)
        return runpy.run_path(str(EXAMPLE))["audit_adult"](settings.folder)


def with_two_jobs(settings):
    audit = _adult(settings)

    def run(runs, n_jobs):
        return simulate(audit, SIZES, n_simulations=runs, n_jobs=n_jobs, random_state=0)

    # Enough runs to keep one job busy for about 12 s on this machine.
    runs = 10_000 * math.ceil(12 / min(seconds(lambda: run(10_000, 1)) for _ in "ab"))
    times = side_by_side(
        lambda: run(runs, 2),
        lambda: run(runs, 1),
        check=lambda two, one: assert_array_equal(two.mse, one.mse),
        repeats=3,
    )
    yield faster(f"`simulate`, {runs:,} runs, `n_jobs=2`", "`n_jobs=1`", times, 1.7)
