"""The results that users store, listed under the release that brought them.

Each is made by that release and by every later one. The rows come from no code of the
package.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import sklearn_bop as bop

GROUPS = ["sex", "site"]
FEATURES = ["x0", "x1"]


@cache
def people(seed, n=2400):
    """Attributes, features, outcomes of each kind, and two models' predictions.

    From seed 2 on, the personalized predictions harm the men of the south.
    """
    rng = np.random.default_rng(seed)
    sex = rng.choice(["F", "M"], n)
    site = rng.choice(["north", "south", "west"], n, p=[0.55, 0.43, 0.02])
    age = rng.integers(18, 90, n)
    x0, x1 = rng.normal(size=(2, n)).round(4)
    effect = np.where(sex == "F", 1.2, -1.2) + 0.4 * (site == "south")
    blind = x0 - 0.5 * x1
    truth = blind + effect
    harmed = (sex == "M") & (site == "south") & (seed >= 2)
    personalized = np.where(harmed, blind - effect, truth)
    rows = {"sex": sex, "site": site, "age": age, "x0": x0, "x1": x1}
    rows["y"] = (rng.random(n) < expit(truth)).astype(int)
    rows["answer"] = np.where(rows["y"], "yes", "no")
    rows["amount"] = truth + rng.normal(size=n)
    rows["grade"] = np.array(list("abc"))[np.digitize(rows["amount"], [-1, 1])]
    for name, score in [("old", blind), ("new", personalized)]:
        rows[name] = (score > 0).astype(int)
        rows[f"{name}_answer"] = np.where(score > 0, "yes", "no")
        rows[f"{name}_grade"] = np.array(list("abc"))[np.digitize(score, [-1, 1])]
        rows[f"{name}_amount"] = score
        rows[f"{name}_p"] = expit(score)
        shares = softmax(np.outer([-1, 0, 1], score), axis=0)
        rows |= {f"{name}_{c}": p for c, p in zip("abc", shares, strict=True)}
    rows["female"] = (sex == "F").astype(int)
    rows["insurer"] = np.where(rng.random(n) < 0.2, None, rng.choice(["A", "é|<b>"], n))
    rows["weight"] = rng.uniform(0.5, 3, n).round(2)
    rows["ward"] = rng.integers(0, n // 8, n)
    rows["coin"], rows["die"] = rng.choice(["H", "T"], n), rng.choice(list("ijk"), n)
    return pd.DataFrame(rows)


def pinball(y_true, y_pred):
    return np.maximum(0.9 * (y_true - y_pred), 0.1 * (y_pred - y_true))


def audit(y="y", suffix="", *, seed=2, groups=GROUPS, using="audit_predictions", **kw):
    """Audit the columns "old" and "new" with this suffix, or with each of several."""
    rows = people(seed)
    if isinstance(suffix, str):
        old, new = rows[f"old{suffix}"], rows[f"new{suffix}"]
    else:
        old, new = (rows[[m + s for s in suffix]].to_numpy() for m in ("old", "new"))
    for name in kw.keys() & {"sample_weight", "clusters"}:
        kw[name] = rows[kw[name]]
    return getattr(bop, using)(rows[y], old, new, group_features=rows[groups], **kw)


def counts():
    table = {"sex": ["F", "M"], "n": [500, 340], "blind_errors": [100, 69]}
    table |= {"wins": [60, 12], "losses": [20, 28]}
    return bop.audit_counts(table, group_features="sex")


def expected():
    rows = people(2)
    return bop.expected_gain(
        rows["old_p"], rows["new_p"], group_features=rows[GROUPS], threshold=0.3
    )


risks = partial(audit, "y", "_p")
curve = partial(risks, using="audit_curve")
SAMPLED = {"sample_weight": "weight", "clusters": "ward"}

RESULTS = {
    "36241df": {
        "accuracy": audit,
        "settings": partial(audit, epsilon=-0.02, alpha=0.1, min_group_size=100),
        "bins and missing values": partial(
            audit, groups=["insurer", "age"], group_bins={"age": [30, 60.5]}
        ),
        "three classes": partial(audit, "grade", "_grade"),
        "false negatives": partial(
            audit, "answer", "_answer", metric="false_negative_rate", pos_label="no"
        ),
        "brier": partial(risks, metric="brier"),
        "log loss": partial(audit, "grade", ["_a", "_b", "_c"], metric="log_loss"),
        "auc": partial(risks, groups=["site"], metric="roc_auc"),
        "squared error": partial(audit, "amount", "_amount", metric="squared_error"),
        "own loss": partial(audit, "amount", "_amount", metric=pinball),
        "own caveat": lambda: audit().with_caveats("One hospital only."),
        "sum of batches": lambda: audit(seed=1) + audit(seed=2),
        "threshold test": lambda: audit().threshold_test(epsilon=0.01),
        "subsets": lambda: audit().attribute_subsets(),
        "minimax bounds": lambda: bop.minimax_bounds(n_samples=10_000, n_groups=16),
        "plan": lambda: bop.plan_sample_size(audit(groups=["sex"]), gain=0.1),
        "simulation": lambda: bop.simulate(audit(groups=["sex"]), [20], random_state=0),
    },
    "40437ed": {
        "net benefit": partial(risks, metric="net_benefit", threshold=0.3, margin=0.01),
        "balanced accuracy": partial(audit, metric="balanced_accuracy"),
        "weights": partial(audit, sample_weight="weight"),
        "weights and clusters": partial(risks, metric="log_loss", **SAMPLED),
        "few clusters": partial(audit, groups=["sex"], clusters="die"),
        "sequential": lambda: audit(sequential=True) + audit(seed=3, sequential=True),
        "repeated batch": lambda: audit(sequential=True) + audit(sequential=True),
        "counts": counts,
        "impact": lambda: audit().impact,
        "plan for a loss": lambda: bop.plan_sample_size(
            risks(metric="brier"), gain=0.05
        ),
    },
    "a17f1f6": {
        "capacity": partial(risks, capacity=0.2),
        "clusters of two columns": partial(audit, clusters=["die", "ward"]),
        "overruled": lambda: (audit(sequential=True) + audit(sequential=True)).overrule(
            "repeated_batch"
        ),
        "recommendation": lambda: audit().recommendation,
        "curve": partial(curve, thresholds=[0.2, 0.4]),
        "sampled curve": partial(curve, thresholds=[0.2, 0.4], **SAMPLED),
        "curve of capacities": partial(curve, capacities=[0.1, 0.3], threshold=0.2),
        "expected gain": expected,
    },
}
