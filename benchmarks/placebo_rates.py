"""Measure how often placebos credit or blame an attribute, useless or useful.

    python benchmarks/placebo_rates.py [--runs 60] [--only NAME]

The attribute is a coin flip, noise that is correlated with a feature, or a real cause.
The exit status is 1 if a claim about the coin flip is made significantly more often
than alpha. The table is that of README.md.
"""

import argparse
import sys
import warnings
from typing import Any, NamedTuple

import numpy as np
from lightgbm import LGBMClassifier, early_stopping
from scipy import stats
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFE, SelectPercentile
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from sklearn_bop import PersonalizationAuditor, SelectivePersonalizer

ALPHA, N_PLACEBOS = 0.05, 19
N_TRAIN, N_AUDIT, N_FEATURES = 500, 4000, 8
ATTRIBUTES = "noise", "correlated", "real"
CLAIMS = "all gain", "worst loses", "some group gains", "some group loses"


class Case(NamedTuple):
    model: Any
    metric: str | None = None
    encoding: str = "onehot"
    selective: str | None = None
    early_stopping: bool = False
    n_audit: int = N_AUDIT


def boosted():
    encode = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    model = LGBMClassifier(n_estimators=30, num_leaves=4, learning_rate=0.4, n_jobs=1)
    return Pipeline([("encode", encode), ("boost", model.set_params(verbose=-1))])


LINEAR = LogisticRegression()
CASES = {
    "Logistic regression": Case(LINEAR),
    "Balanced logistic regression": Case(LogisticRegression(class_weight="balanced")),
    "SGD": Case(SGDClassifier(max_iter=20, tol=None)),
    "RFE": Case(RFE(LINEAR, step=5)),
    "SelectPercentile": Case(make_pipeline(SelectPercentile(percentile=50), LINEAR)),
    "Shallow forest, log loss": Case(
        RandomForestClassifier(8, max_depth=2), "log_loss"
    ),
    "LightGBM, early stopping": Case(boosted(), encoding="auto", early_stopping=True),
    "Decision tree": Case(DecisionTreeClassifier(max_depth=5)),
    "Nearest neighbours": Case(KNeighborsClassifier(algorithm="brute"), n_audit=1500),
    "Decoupled naive Bayes, Brier": Case(GaussianNB(), "brier", "decoupled"),
    "Linear SVM, AUC": Case(LinearSVC(), "roc_auc"),
    "Ridge, squared error": Case(Ridge()),
    "Selective, false negatives": Case(LINEAR, "false_negative_rate", selective="held"),
    "The same, out of fold": Case(LINEAR, "false_negative_rate", selective="folds"),
}


def draw(rng, n, attribute):
    features = rng.normal(size=(n, N_FEATURES))
    lean = features[:, 0] if attribute == "correlated" else 0
    group = 1.0 * (rng.normal(size=n) + lean > 0)
    effect = 2.4 * (group - 0.5) if attribute == "real" else 0
    y = rng.random(n) < expit(0.7 * features.sum(axis=1) + effect - 0.7)
    return np.column_stack([group, features]), y.astype(int)


def audit_once(case, attribute, rng):
    """Train and audit on fresh rows; for a selective model, count its answers too."""
    train, test = draw(rng, N_TRAIN, attribute), draw(rng, case.n_audit, attribute)
    params = {}
    if case.early_stopping:
        X, y = draw(rng, N_TRAIN, attribute)
        encoded = boosted()[0].fit(train[0]).transform(X)
        stop = early_stopping(3, verbose=False)
        params = {"boost__eval_set": [(encoded, y)], "boost__callbacks": [stop]}
    auditor = PersonalizationAuditor(
        case.model,
        group_features=[0],
        group_encoding=case.encoding,
        metric=case.metric,
        n_placebos=N_PLACEBOS,
        random_state=int(rng.integers(2**31)),
    )
    if case.selective is None:
        return auditor.fit(*train, **params).audit(*test), None
    if case.selective == "folds":
        model = SelectivePersonalizer(auditor, cv=2).fit(*draw(rng, 1000, attribute))
    else:
        model = SelectivePersonalizer(FrozenEstimator(auditor.fit(*train))).fit(*test)
    return model.audit_, "Yes" in model.disclosure_table()["answer"]


def outcomes(case, attribute, rng):
    """Flag what the statuses say, what placebos leave of that, and each claim."""
    audit, says_yes = audit_once(case, attribute, rng)
    table, placebo = audit.by_group, audit.placebo
    beyond, gain = table["beyond_placebo"], table["gain"]
    certified = table["status"] == "certified"
    judged = (
        certified if attribute == "real" else certified | (table["status"] == "refuted")
    )
    assert says_yes in (None, (certified & beyond).any())
    return (
        judged.any(),
        (judged & beyond).any(),
        placebo.pvalue <= ALPHA,
        placebo.refutation_pvalue <= ALPHA,
        (beyond & (gain > 0)).any(),
        (beyond & (gain < 0)).any(),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=60, help="a third for the others")
    parser.add_argument("--only", default="", help="part of an estimator's name")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    runs = dict.fromkeys(ATTRIBUTES, options.runs // 3) | {"noise": options.runs}
    heads = " | ".join(f"{name}, of {n}" for name, n in runs.items())
    print(f"| Estimator | {heads} | claims on noise: {', '.join(CLAIMS)} |")
    claims = []
    for i, (name, case) in enumerate(CASES.items()):
        if options.only not in name:
            continue
        counts = []
        for j, (attribute, n) in enumerate(runs.items()):
            rng = np.random.default_rng([i, j])
            counts.append(
                np.sum([outcomes(case, attribute, rng) for _ in range(n)], axis=0)
            )
        claims.append(counts[0][2:])
        cells = " | ".join(f"{c[0]}→{c[1]}" for c in counts)
        print(f"| {name} | {cells} | {claims[-1].tolist()} |", flush=True)
    claims = np.array(claims)
    totals, n_total = claims.sum(axis=0), options.runs * len(claims)
    for claim, total in zip(CLAIMS, totals, strict=True):
        print(f"{claim}: {total / n_total:.1%} of {n_total} runs on noise")
    # Each estimator's claims, and their totals, at 1% for all of these tests together.
    pvalues = np.r_[
        stats.binom.sf(claims.ravel() - 1, options.runs, ALPHA),
        stats.binom.sf(totals - 1, n_total, ALPHA),
    ]
    return int(pvalues.min() < 0.01 / len(pvalues))


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
