"""Measure how often the approximate methods give a wrong verdict.

    python benchmarks/error_rates.py [losses] [auc] [folds]

The threshold is put at the true gain, the hardest place for it, so a verdict is wrong
exactly when a bound is on the wrong side of the truth. docs/error-rates.md quotes the
worst figures.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
from joblib import Parallel, delayed
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from sklearn_bop import AuditWarning, PersonalizationAuditor, audit_predictions

LEVELS = 0.05, 0.05 / 20
ROWS_PER_BATCH = 500_000


def classifiers(prevalence, blind=0.45, own=1.5):
    """Two calibrated models, whose scores separate the classes by so many sd."""

    def draw(rng, n):
        y = rng.random(n) < prevalence
        noise = rng.normal(size=(2, n))
        noise[1] = 0.6 * noise[0] + 0.8 * noise[1]
        return y, *(
            special.expit(special.logit(prevalence) + gap * (z + gap * y) - gap**2 / 2)
            for gap, z in zip((blind, own), noise, strict=True)
        )

    return draw


def regressors(tail):
    """The blind model misses an effect that is distributed as `tail`."""

    def draw(rng, n):
        effect = tail(rng, n)
        return effect + rng.normal(size=n), np.zeros(n), effect

    return draw


TAILS = {
    "normal effect": lambda rng, n: rng.normal(size=n),
    "log-normal effect": lambda rng, n: rng.lognormal(sigma=0.75, size=n),
    "large effect in 1% of rows": lambda rng, n: (
        0.1 * rng.normal(size=n) + 5.0 * (rng.random(n) < 0.01)
    ),
}


def audit_runs(y, blind, own, runs, metric, alpha=0.05):
    """Audit many samples at once, each as a group. Lower bounds are not corrected."""
    group = np.repeat(np.arange(runs), len(y) // runs)
    return audit_predictions(
        y, blind, own, group_features=group, metric=metric, alpha=alpha
    )


def textbook_bound(audit, alpha):
    """The lower bound with no floors and no correction for skew."""
    sums = audit._results.tally.sums
    if audit.metric == "roc_auc":
        error, df = np.sqrt(sums.variance), np.inf
    else:
        error, df = np.sqrt(sums.squares / (sums.n * (sums.n - 1))), sums.n - 1
    return audit._results.gain - stats.t.isf(alpha, df) * error


def measure(label, draw, metric, n, runs, truth=None):
    rng = np.random.default_rng(0)
    if truth is None:
        batches = (audit_runs(*draw(rng, 10**6), 1, metric).bop for _ in range(20))
        truth = np.mean(list(batches))
    wrong, judged, done = np.zeros((2, 2, 2)), 0, 0
    while done < runs:
        size = min(runs - done, max(1, ROWS_PER_BATCH // n))
        y, blind, own = draw(rng, size * n)
        # Swapping the models turns wrong refutations into wrong certificates.
        for side, (sign, pair) in enumerate([(1, (blind, own)), (-1, (own, blind))]):
            for level, alpha in enumerate(LEVELS):
                audit = audit_runs(y, *pair, size, metric, alpha)
                bounds = textbook_bound(audit, alpha), audit._results.low
                wrong[:, level, side] += [np.sum(b > sign * truth) for b in bounds]
        judged += np.sum(audit._results.method.obstacles == "")
        done += size
    (plain, plain_corrected), (ours, ours_corrected) = wrong.max(axis=2) / runs
    rates = (
        f"{plain:.1%}",
        f"{ours:.1%}",
        f"{plain_corrected:.2%}",
        f"{ours_corrected:.2%}",
    )
    return label, f"{n:,}", f"{judged / runs:.0%}", *rates


def sizes(prevalence):
    """Sizes under, just over and well over the floors."""
    return {0.01: (100, 3000, 6500), 0.1: (100, 300, 650, 3000), 0.5: (30, 130, 1000)}[
        prevalence
    ]


def losses(runs):
    for metric in ("brier", "log_loss"):
        for p in (0.01, 0.1, 0.5):
            for n in sizes(p):
                label = f"`{metric}`, prevalence {p:.0%}"
                yield delayed(measure)(label, classifiers(p), metric, n, runs)
    for metric in ("squared_error", "absolute_error"):
        for name, tail in TAILS.items():
            for n in (100, 300, 3000):
                label = f"`{metric}`, {name}"
                yield delayed(measure)(label, regressors(tail), metric, n, runs)


def auc(runs):
    for aucs in ((0.75, 0.8), (0.9, 0.98)):
        gaps = np.sqrt(2) * stats.norm.ppf(aucs)
        for p in (0.01, 0.1, 0.5):
            for n in sizes(p):
                label = f"AUC {aucs[0]} and {aucs[1]}, prevalence {p:.0%}"
                draw, truth = classifiers(p, *gaps), aucs[1] - aucs[0]
                yield delayed(measure)(label, draw, "roc_auc", n, runs, truth)


def measure_folds(name, model, prevalence, n, runs):
    """Two groups with opposite effects; report the worse group and side."""
    rng, counts = np.random.default_rng(0), []
    for _ in range(runs):
        X = np.c_[rng.permutation(np.arange(2 * n) % 2), rng.normal(size=(2 * n, 3))]
        log_odds = special.logit(prevalence) + X[:, 1] + 0.6 * (X[:, 0] - 0.5)
        y = rng.random(2 * n) < special.expit(log_odds)
        auditor = PersonalizationAuditor(
            model, group_features=[0], cv=5, random_state=0
        )
        with warnings.catch_warnings():
            warnings.simplefilter(
                "ignore", AuditWarning
            )  # a tree may skip the attribute
            counts.append(auditor.fit(X, y).audit())
    # The mean out-of-fold gain is unbiased for the training procedure's own.
    tallies = [audit._results.tally.sorted() for audit in counts]
    truth = np.mean([tally.scores[2] for tally in tallies], axis=0)
    rates = []
    for alpha in LEVELS:
        evidence = [
            replace(a._results, tally=t).method
            for a, t in zip(counts, tallies, strict=True)
        ]
        above = np.mean([e.bounds(alpha, lower=True) > truth for e in evidence], axis=0)
        below = np.mean(
            [e.bounds(alpha, lower=False) < truth for e in evidence], axis=0
        )
        rates.append(max(*above, *below))
    return name, f"{prevalence:.0%}", f"{n:,}", f"{rates[0]:.1%}", f"{rates[1]:.2%}"


def folds(runs):
    models = {
        "Logistic regression": LogisticRegression(),
        "Unpruned tree": DecisionTreeClassifier(),
    }
    for name, model in models.items():
        for prevalence in (0.1, 0.5):
            for n in (100, 1000):
                yield delayed(measure_folds)(name, model, prevalence, n, runs // 10)


COMPARED = (
    "Rows",
    "Judged",
    "Textbook at 5%",
    "Ours at 5%",
    "Textbook at 0.25%",
    "Ours at 0.25%",
)
TABLES = {
    "losses": (losses, ("Loss", *COMPARED)),
    "auc": (auc, ("Models", *COMPARED)),
    "folds": (folds, ("Learner", "Base rate", "Rows per group", "At 5%", "At 0.25%")),
}


def print_tables(description, tables, runs):
    """Run the command. `tables` maps a name to its tasks and its header."""
    names = ", ".join(tables)
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("tables", nargs="*", help=f"any of {names}")
    parser.add_argument("--runs", type=int, default=runs, help="slow tables use fewer")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"unknown table {unknown.pop()!r}; choose from {names}")
    for name in arguments.tables or tables:
        tasks, header = tables[name]
        print("\n| " + " | ".join(header) + " |\n|---|" + "---:|" * (len(header) - 1))
        parallel = Parallel(n_jobs=arguments.jobs, return_as="generator")
        for row in parallel(tasks(arguments.runs)):
            print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    print_tables(__doc__, TABLES, runs=10_000)
