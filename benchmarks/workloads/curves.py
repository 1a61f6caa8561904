"""A curve of audits against one audit, and against dcurves."""

from operator import attrgetter

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_equal

from sklearn_bop import audit_curve, audit_predictions
from workloads.measuring import at_most, faster, side_by_side
from workloads.predictions import ATTRIBUTES, OUTCOMES, as_text, with_integers

THRESHOLDS = [step / 100 for step in range(1, 51)]
WORK = "A curve of 50 thresholds, 3M rows in 40 groups"


def _risks(n=3_000_000):
    rng = np.random.default_rng(1)
    table = as_text(with_integers(n)).to_pandas()
    risk = rng.beta(2, 6, n)
    return table.assign(
        y=(rng.random(n) < risk).astype(int),
        blind=(risk + rng.normal(0, 0.05, n)).clip(0, 1),
        personalized=risk,
        weight=rng.lognormal(size=n),
    )


def _bounds(audit):
    return audit.by_group["gain_low"], audit.by_group["gain_high"]


def _at_each(read):
    return lambda curve: [read(audit) for audit in curve.values()]


def against_one_audit(settings):
    table, gain, verdict = _risks(), attrgetter("bop"), attrgetter("verdict")
    for work, weight, of_curve, of_audit, target in (
        (f"{WORK}, to its gains", None, _at_each(gain), gain, 3),
        ("The same with weights, to its gains", "weight", _at_each(gain), gain, 3),
        ("The same, to its verdicts", None, _at_each(verdict), verdict, 5),
        ("The same, to its printed advice", None, str, str, 3),
        ("The same, to every group's bounds", None, _at_each(_bounds), _bounds, 8),
    ):
        given = {"group_features": ATTRIBUTES, "data": table, "sample_weight": weight}

        def ours(given=given, read=of_curve):
            curve = audit_curve(*OUTCOMES, thresholds=THRESHOLDS, **given)
            read(curve)
            return curve[0.2].bop

        def one(given=given, read=of_audit):
            audit = audit_predictions(*OUTCOMES, threshold=0.2, **given)
            read(audit)
            return audit.bop

        times = side_by_side(ours, one, check=assert_allclose, repeats=3)
        yield at_most(work, "one audit", times, target)


def span_against_brier(settings):
    given = {"group_features": ATTRIBUTES, "data": _risks()}

    def action(**scoring):
        return audit_predictions(*OUTCOMES, **scoring, **given).recommendation.action

    times = side_by_side(
        lambda: action(threshold=(0.05, 0.3)),
        lambda: action(metric="brier"),
        check=assert_equal,
        repeats=3,
    )
    work = "A span of thresholds, 3M rows in 40 groups, to its advice"
    yield at_most(work, "a Brier audit", times, 1.5)


def against_dcurves(settings):
    from dcurves import dca

    table, models = _risks(), OUTCOMES[1:]

    def ours():
        curve = audit_curve(
            *OUTCOMES, group_features=ATTRIBUTES, data=table, thresholds=THRESHOLDS
        )
        return pd.DataFrame(curve._results.scores)

    def theirs():
        found = dca(table[OUTCOMES].copy(), "y", models, thresholds=THRESHOLDS)
        return found.pivot(index="threshold", columns="model", values="net_benefit")

    def check(found, expected):
        assert_allclose(found[models], expected[models], atol=1e-12)

    times = side_by_side(ours, theirs, check=check, repeats=3)
    yield faster(f"{WORK}, to its net benefits", "`dcurves`, without groups", times, 1)
