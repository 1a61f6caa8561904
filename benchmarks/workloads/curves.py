"""A curve of audits against one audit, and against dcurves."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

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


def against_one_audit(settings):
    table = _risks()
    for work, weight, read in (
        (f"{WORK}, to its gains", None, lambda audit: audit.bop),
        ("The same, to its verdicts", None, lambda audit: audit.verdict),
        ("The same, to its advice", None, lambda audit: audit.recommendation.action),
        ("The same with weights, to its gains", "weight", lambda audit: audit.bop),
    ):
        given = {"group_features": ATTRIBUTES, "data": table, "sample_weight": weight}

        def ours(given=given, read=read):
            curve = audit_curve(*OUTCOMES, thresholds=THRESHOLDS, **given)
            return {value: read(audit) for value, audit in curve.items()}

        def one(given=given, read=read):
            settings = {"metric": "net_benefit", "threshold": 0.2}
            return read(audit_predictions(*OUTCOMES, **settings, **given))

        def check(curve, alone):
            assert curve[0.2] == alone

        times = side_by_side(ours, one, check=check, repeats=3)
        yield at_most(work, "one audit", times, 5)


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
