"""Calls of the released functions, as a program written against it makes them."""

from functools import partial

import pandas as pd
import polars as pl

import sklearn_bop as bop

from .observing import observe
from .people import GROUPS, people, pinball


def audit(y="y", suffix="", *, seed=2, groups=GROUPS, using=None, **options):
    rows = people(seed)
    if isinstance(suffix, str):
        old, new = (rows[model + suffix] for model in ("old", "new"))
    else:
        old, new = (rows[[m + s for s in suffix]].to_numpy() for m in ("old", "new"))
    function = using or bop.audit_predictions
    return function(rows[y], old, new, group_features=rows[groups], **options)


def audit_frame(convert, suffix="", **options):
    columns = ["y", f"old{suffix}", f"new{suffix}"]
    data = convert(people(2)[[*columns, *GROUPS, "age"]].to_dict("list"))
    options = {"group_features": GROUPS} | options
    return bop.audit_predictions(*columns, data=data, **options)


PER_CLASS = ["_a", "_b", "_c"]
AUDITS = {
    "refuted": audit,
    "certified": partial(audit, seed=1, groups=["sex"]),
    "inconclusive": partial(audit, seed=1),
    "settings": partial(audit, seed=1, epsilon=-0.02, alpha=0.1, min_group_size=100),
    "harmed and excluded": partial(audit, min_group_size=600),
    "bins": partial(audit, groups=["sex", "age"], group_bins={"age": [30, 60.5]}),
    "missing attributes": partial(audit, groups=["insurer", "children"]),
    "three classes": partial(audit, "grade", "_grade"),
    "false positives": partial(audit, metric="false_positive_rate"),
    "false negatives": partial(
        audit, "answer", "_answer", metric="false_negative_rate", pos_label="no"
    ),
    "log loss": partial(audit, "y", "_p", metric="log_loss"),
    "log loss of three classes": partial(audit, "grade", PER_CLASS, metric="log_loss"),
    "brier": partial(audit, "answer", "_p", metric="brier", pos_label="yes"),
    "brier of three classes": partial(
        audit, "grade", PER_CLASS[::-1], metric="brier", labels=["c", "b", "a"]
    ),
    "auc": partial(audit, "y", "_p", groups=["site"], metric="roc_auc"),
    "squared error": partial(audit, "amount", "_amount", metric="squared_error"),
    "absolute error": partial(audit, "amount", "_amount", metric="absolute_error"),
    "own loss": partial(audit, "amount", "_amount", metric=pinball),
    "own caveat": lambda: audit().with_caveats("One hospital only."),
    "pandas": partial(audit_frame, pd.DataFrame),
    "polars": partial(audit_frame, pl.DataFrame),
    "lazy": partial(
        audit_frame, pl.LazyFrame, group_features=["age"], group_bins={"age": [50]}
    ),
    "lazy log loss": partial(audit_frame, pl.LazyFrame, "_p", metric="log_loss"),
}


def use_audit(audit):
    """Observe an audit, and all that can be derived from it."""
    for report in (str(audit), audit.to_markdown(), audit.to_html()):
        assert audit.verdict in report.lower()
    seen = {
        "audit": audit,
        "frame": audit.to_frame(),
        "test": audit.threshold_test(),
        "other test": audit.threshold_test(epsilon=-0.1, alpha=0.2),
    }
    if audit.metric != "roc_auc":
        seen["by"] = audit.by(audit.attributes[0])
        seen["subsets"] = audit.attribute_subsets()
    if not audit.approximate:
        seen["bounds"] = audit.minimax_bounds()
    return observe(seen)


def add(first, second):
    return None if first.metric == "roc_auc" else observe(first + second)


def simulate(**options):
    pilot = audit(seed=1, groups=["sex"])
    return bop.simulate(pilot, [20, 100], random_state=0, **options)


RESULTS = {
    "bop_score": partial(audit, using=bop.bop_score),
    "bop_score with options": partial(
        audit, "y", "_p", using=bop.bop_score, metric="brier", min_group_size=100
    ),
    "sum of batches": lambda: audit(seed=1) + audit(seed=2),
    "threshold_test": lambda: audit().threshold_test(epsilon=0.01),
    "attribute_subsets": lambda: audit().attribute_subsets(max_size=1),
    "by_group": lambda: dict(audit().by_group),
    "minimax_bounds": lambda: bop.minimax_bounds(n_samples=10_000, n_groups=16),
    "minimax_bounds of sizes": lambda: bop.minimax_bounds(
        group_sizes=[30, 400, 900], separation=0.05, disagreement=0.3
    ),
    "max_groups": lambda: [
        limit(8_000_000_000, **target)
        for limit in (bop.max_groups, bop.max_attributes)
        for target in (
            {"separation": 0.01},
            {"separation": 0.01, "sharp": True},
            {"mse": 0.01},
        )
    ],
    "plan": lambda: bop.plan_sample_size(gain=0.05, n_groups=4, disagreement=0.2),
    "plan with options": lambda: bop.plan_sample_size(
        gain=0.1, n_groups=2, disagreement=0.3, epsilon=-0.02, alpha=0.1, power=0.9
    ),
    "plan from an audit": lambda: bop.plan_sample_size(audit(), gain=0.1),
    "simulate": simulate,
    "simulate exactly": partial(simulate, method="exact", epsilon=0.02),
    "make_personalization": lambda: [
        bop.datasets.make_personalization(50, as_frame=as_frame, random_state=0)
        for as_frame in (True, False)
    ],
}

REFUSALS = {
    "unknown metric": partial(audit, metric="acuracy"),
    "alpha out of range": partial(audit, alpha=1.5),
    "no positive class": partial(audit, "answer", "_p", metric="brier"),
    "unequal lengths": lambda: bop.audit_predictions(
        [0, 1], [0, 1], [0], group_features=["a", "b"]
    ),
    "sum of unlike audits": lambda: audit() + audit(metric="false_positive_rate"),
    "not an audit": lambda: bop.Audit.from_json("{}"),
    "not an auditor": lambda: bop.audit_estimator(object(), [[0]], [0]),
    "not fitted": lambda: bop.PersonalizationAuditor(None, group_features=[0]).audit(),
}


def refusal(call):
    """Name every class by which a program can catch the call's error."""
    try:
        call()
    except Exception as error:
        return {kind.__name__: True for kind in type(error).__mro__}
    raise AssertionError("The call was accepted.")
