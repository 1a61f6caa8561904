"""Calls of the released functions, as a program written against it makes them."""

import tempfile
from functools import partial
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa

import sklearn_bop as bop

from .observing import observe
from .people import GROUPS, people, pinball
from .releases import SECOND, Cases


def audit(y="y", suffix="", *, seed=2, groups=GROUPS, using=None, **options):
    rows = people(seed)
    if isinstance(suffix, str):
        old, new = (rows[model + suffix] for model in ("old", "new"))
    else:
        old, new = (rows[[m + s for s in suffix]].to_numpy() for m in ("old", "new"))
    for name in options.keys() & {"sample_weight", "clusters"}:
        options[name] = rows[options[name]]
    function = using or bop.audit_predictions
    return function(rows[y], old, new, group_features=rows[groups], **options)


def audit_frame(convert, suffix="", **options):
    columns = ["y", f"old{suffix}", f"new{suffix}"]
    data = convert(
        people(2)[[*columns, *GROUPS, "age", "weight", "ward"]].to_dict("list")
    )
    options = {"group_features": GROUPS} | options
    return bop.audit_predictions(*columns, data=data, **options)


def duckdb_relation(columns):
    return duckdb.from_arrow(pa.table(columns))


def audit_counts(**options):
    table = {
        "sex": ["F", "M", "M"],
        "n": [500, 300, 40],
        "blind_errors": [100, 60, 9],
        "wins": [60, 10, 2],
        "losses": [20, 25, 3],
    }
    return bop.audit_counts(table, group_features="sex", **options)


def batches(*seeds, **options):
    return sum(audit(seed=seed, **options) for seed in seeds)


WEIGHTED, CLUSTERED = {"sample_weight": "weight"}, {"clusters": "ward"}
AT_A_THRESHOLD = partial(audit, "y", "_p", threshold=0.3)
PER_CLASS = ["_a", "_b", "_c"]
AUDITS = Cases(
    {
        "refuted": audit,
        "certified": partial(audit, seed=1, groups=["sex"]),
        "inconclusive": partial(audit, seed=1),
        "settings": partial(
            audit, seed=1, epsilon=-0.02, alpha=0.1, min_group_size=100
        ),
        "harmed and excluded": partial(audit, min_group_size=600),
        "bins": partial(audit, groups=["sex", "age"], group_bins={"age": [30, 60.5]}),
        "missing attributes": partial(audit, groups=["insurer", "children"]),
        "three classes": partial(audit, "grade", "_grade"),
        "false positives": partial(audit, metric="false_positive_rate"),
        "false negatives": partial(
            audit, "answer", "_answer", metric="false_negative_rate", pos_label="no"
        ),
        "log loss": partial(audit, "y", "_p", metric="log_loss"),
        "log loss of three classes": partial(
            audit, "grade", PER_CLASS, metric="log_loss"
        ),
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
        "pyarrow": partial(audit_frame, pa.table),
        "duckdb": partial(audit_frame, duckdb_relation),
        "lazy": partial(
            audit_frame, pl.LazyFrame, group_features=["age"], group_bins={"age": [50]}
        ),
        "lazy log loss": partial(audit_frame, pl.LazyFrame, "_p", metric="log_loss"),
    }
)
AUDITS.add(
    SECOND,
    {
        "threshold": AT_A_THRESHOLD,
        "threshold of one class": partial(
            audit,
            "grade",
            PER_CLASS,
            threshold=0.4,
            labels=["a", "b", "c"],
            pos_label="c",
            metric="false_negative_rate",
        ),
        "net benefit": partial(AT_A_THRESHOLD, metric="net_benefit"),
        "balanced accuracy": partial(audit, metric="balanced_accuracy"),
        "rare class": partial(audit, "rare", "_p", threshold=0.95),
        "margin": partial(audit, seed=1, margin=0.02),
        "negligible": partial(audit, margin=0.5),
        "undecided": partial(audit, seed=1, margin=0.0),
        "margin of a loss": partial(audit, "y", "_p", metric="brier", margin=0.001),
        "weights": partial(audit, **WEIGHTED),
        "weighted loss": partial(
            audit, "amount", "_amount", metric="squared_error", **WEIGHTED
        ),
        "weighted net benefit": partial(
            AT_A_THRESHOLD, metric="net_benefit", **WEIGHTED
        ),
        "clusters": partial(audit, **CLUSTERED),
        "few clusters": partial(audit, groups=["sex"], clusters="die"),
        "clusters and weights": partial(
            audit, "y", "_p", metric="log_loss", **CLUSTERED, **WEIGHTED
        ),
        "lazy, with clusters and weights": partial(
            audit_frame, pl.LazyFrame, **CLUSTERED, **WEIGHTED
        ),
        "lazy threshold": partial(
            audit_frame, pl.LazyFrame, "_p", metric="net_benefit", threshold=0.3
        ),
        "sequential": partial(audit, sequential=True),
        "sequential batches": partial(batches, 2, 3, sequential=True),
        "sequential brier": partial(audit, "y", "_p", metric="brier", sequential=True),
        "batch added twice": partial(batches, 2, 2, sequential=True),
        "weighted batches": partial(batches, 2, 3, **WEIGHTED),
        "regrouped": lambda: audit().by("site"),
        "counts": audit_counts,
        "counts with options": partial(
            audit_counts,
            metric="false_negative_rate",
            margin=0.01,
            alpha=0.1,
            sequential=True,
        ),
    },
)


RIGHT_OR_WRONG = "accuracy", "false_positive_rate", "false_negative_rate"


def is_additive(audit):
    return audit.metric != "roc_auc" and "n_clusters" not in audit.by_group


def use_audit(audit):
    """Observe an audit, and all that can be derived from it."""
    for report in (str(audit), audit.to_markdown(), audit.to_html()):
        assert audit.verdict in report.lower()
    seen = {
        "source": audit.source,
        "audit": audit,
        "frame": audit.to_frame(),
        "test": audit.threshold_test(),
        "other test": audit.threshold_test(epsilon=-0.1, alpha=0.2),
    }
    if is_additive(audit):
        seen["by"] = audit.by(audit.attributes[0])
        seen["subsets"] = audit.attribute_subsets()
    if not audit.approximate and audit.metric in RIGHT_OR_WRONG:
        seen["bounds"] = audit.minimax_bounds()
    return observe(seen)


def add(first, second):
    return observe(first + second) if is_additive(first) else None


def audits_in(result):
    """Find the audits that a result is, or holds."""
    parts = {"itself": result}
    if isinstance(result, getattr(bop, "AttributeAudits", ())):
        parts = {**result, "together": result.together}
    return {name: part for name, part in parts.items() if isinstance(part, bop.Audit)}


def simulate(**options):
    pilot = audit(seed=1, groups=["sex"])
    return bop.simulate(pilot, [20, 100], random_state=0, **options)


def plan(pilot, gain=0.1, **options):
    return bop.plan_sample_size(AUDITS[pilot](), gain=gain, **options)


def card_results(audit, **options):
    """Read the eval results of a model card, but for the words that follow a value."""
    from huggingface_hub import ModelCard

    card = ModelCard("---\nlicense: mit\n---\n# Triage")
    results = bop.add_to_model_card(audit, card, **options).data.eval_results
    values = {each.metric_type: each.metric_value for each in results}
    return {k: v.split(";")[0] if isinstance(v, str) else v for k, v in values.items()}


def load_students():
    lines = ["X1SEX,X1RACE,P1JOBNOW1,X1FAMINCOME,X1TXMSCR"]
    lines += ["1,8,1,3,31.5", "2,8,1,-9,52.0", "2,3,0,2,-8"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "students.csv")
        path.write_text("\n".join(lines))
        return bop.datasets.load_hsls(path, return_X_y=True)


def fetch_offline(fetch):
    with tempfile.TemporaryDirectory() as folder:
        return fetch(data_home=folder, download_if_missing=False)


RESULTS = Cases(
    {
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
        "load_hsls": load_students,
        "make_personalization": lambda: [
            bop.datasets.make_personalization(50, as_frame=as_frame, random_state=0)
            for as_frame in (True, False)
        ],
    }
)
RESULTS.add(
    SECOND,
    {
        "impact": lambda: AUDITS["margin"]().impact,
        "bop_score with sampling": partial(
            AT_A_THRESHOLD, using=bop.bop_score, **WEIGHTED, **CLUSTERED
        ),
        "sequential plan": lambda: bop.plan_sample_size(
            gain=0.15, n_groups=2, disagreement=0.3, sequential=True
        ),
        "plan from a sequential audit": partial(plan, "counts with options", 0.15),
        "plan for a loss": partial(plan, "squared error", 0.5),
        "plan for net benefit": partial(plan, "net benefit"),
        "plan for balanced accuracy": partial(plan, "balanced accuracy"),
        "plan with weights": partial(plan, "weights"),
        "plan with clusters": partial(plan, "clusters"),
        "model card": lambda: card_results(AUDITS["margin"]()),
        "model card with a section": lambda: card_results(
            AUDITS["margin"](), section="Triage"
        ),
    },
)

REFUSALS = Cases(
    {
        "unknown metric": partial(audit, metric="acuracy"),
        "alpha out of range": partial(audit, alpha=1.5),
        "no positive class": partial(audit, "answer", "_p", metric="brier"),
        "unequal lengths": lambda: bop.audit_predictions(
            [0, 1], [0, 1], [0], group_features=["a", "b"]
        ),
        "sum of unlike audits": lambda: audit() + audit(metric="false_positive_rate"),
        "not an audit": lambda: bop.Audit.from_json("{}"),
        "not an auditor": lambda: bop.audit_estimator(object(), [[0]], [0]),
        "no adult file": lambda: fetch_offline(bop.datasets.fetch_adult),
        "no compas file": lambda: fetch_offline(bop.datasets.fetch_compas),
        "not fitted": lambda: bop.PersonalizationAuditor(
            None, group_features=[0]
        ).audit(),
    }
)
REFUSALS.add(
    SECOND,
    {
        "net benefit without a threshold": partial(audit, metric="net_benefit"),
        "negative margin": partial(audit, margin=-0.1),
        "negative weights": partial(audit, sample_weight="x0"),
        "auc with clusters": partial(audit, "y", "_p", metric="roc_auc", **CLUSTERED),
        "sum of clustered audits": partial(batches, 2, 3, **CLUSTERED),
        "regrouped clusters": lambda: audit(**CLUSTERED).by("sex"),
        "sequential and fixed": lambda: audit() + audit(sequential=True),
        "sum with unlike margins": lambda: audit(margin=0.1) + audit(margin=0.2),
        "counts of a loss": partial(audit_counts, metric="brier"),
        "envy of no auditor": lambda: bop.audit_envy(object(), [[0]], [0]),
    },
)


def refusal(call):
    """Name every class by which a program can catch the call's error."""
    try:
        call()
    except Exception as error:
        return {kind.__name__: True for kind in type(error).__mro__}
    raise AssertionError("The call was accepted.")
