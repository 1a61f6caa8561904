"""An audit of censored times against scikit-survival's Brier score."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose

from sklearn_bop import audit_predictions
from workloads.measuring import allocated, at_most, faster, side_by_side, size

HORIZON, N_GROUPS = 1.0, 8


def _cohort(n):
    rng = np.random.default_rng(0)
    groups, x = rng.integers(N_GROUPS, size=n), rng.normal(size=n)
    hazard = 0.25 * np.exp(0.8 * x + 0.05 * groups)
    time, end = rng.exponential(1 / hazard), rng.uniform(0, 3, n)
    times = np.rec.fromarrays([time <= end, np.minimum(time, end)], names="event,time")
    blind, personalized = -np.expm1(-0.3 * np.exp(0.8 * x)), -np.expm1(-hazard)
    return times, (blind, personalized), groups


def _audit(cohort, censoring="risk"):
    times, risks, groups = cohort
    given = {"duration": times.time, "horizon": HORIZON, "censoring": censoring}
    return audit_predictions(
        times.event, *risks, group_features=groups, **given
    ).by_group


def against_scikit_survival(settings):
    from sksurv.metrics import brier_score

    times, risks, groups = cohort = _cohort(1_000_000)

    def theirs():
        scores = np.empty((N_GROUPS, 2))
        for group in range(N_GROUPS):
            rows = groups == group
            own = times[rows]
            for i, risk in enumerate(risks):
                scores[group, i] = brier_score(own, own, 1 - risk[rows], HORIZON)[1][0]
        return scores

    for censoring, tolerance in ("risk", 1e-3), ("group", 1e-5):

        def check(table, expected, tolerance=tolerance):
            found = np.column_stack([table["blind"], table["personalized"]])
            order = [key[0] for key in table["group"]]
            assert_allclose(found, expected[order], atol=tolerance)

        def ours(censoring=censoring):
            return _audit(cohort, censoring)

        yield faster(
            f'1M censored rows in {N_GROUPS} groups, `censoring="{censoring}"`',
            "scikit-survival's `brier_score`, for both models in each group",
            side_by_side(ours, theirs, check=check, repeats=3),
            1,
        )


def with_more_rows(settings):
    large, small = _cohort(4_000_000), _cohort(400_000)

    def check(many, few):
        assert sum(many["n"]) == 10 * sum(few["n"])

    calls = lambda: _audit(large), lambda: _audit(small)
    many, few = side_by_side(*calls, check=check, repeats=3)
    sorts = (partial(np.argsort, times.time.copy()) for times, _, _ in (large, small))
    sort_many, sort_few = side_by_side(*sorts, check=lambda *_: None, repeats=3)
    work = "Growth in time from 400,000 censored rows to 4M"
    growths = many / few, sort_many / sort_few
    yield at_most(work, "that of a sort", growths, 1.25, "{:.1f}-fold".format)
    yield at_most("Memory for 4M", "a tenth of them", map(allocated, calls), 11, size)
