"""Measure how often the approximate methods give a wrong verdict.

    python benchmarks/error_rates.py [losses] [auc] [weak] [learners]

The threshold is put at the true gain, the hardest place for it, so a verdict is wrong
exactly when a bound is on the wrong side of the truth. README.md quotes the
worst figures.
"""

import argparse
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sklearn_bop import audit_predictions
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.groups import group_rows
from sklearn_bop._estimators.folds import leverage
from sklearn_bop._estimators.judging import Decider, Judge, Sample
from sklearn_bop._estimators.out_of_fold import mean_tallies
from sklearn_bop._results.methods import choose_method, out_of_fold_widening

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
    return audit._results.groups.gain - stats.t.isf(alpha, df) * error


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
                bounds = textbook_bound(audit, alpha), audit._results.groups.low
                wrong[:, level, side] += [np.sum(b > sign * truth) for b in bounds]
        judged += np.sum(audit._results.groups.method.obstacles == "")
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


SPLITTERS = {
    "2 folds": KFold(2),
    "5 folds": KFold(5),
    "10 folds": KFold(10),
    "5 folds, twice": RepeatedKFold(n_splits=5, n_repeats=2, random_state=0),
    "5 in time order": TimeSeriesSplit(5),
    "5 shuffled splits": ShuffleSplit(5, test_size=0.2, random_state=0),
    "1 split that tests 80%": ShuffleSplit(1, test_size=0.8, random_state=0),
}


def group_means(difference, rng, group):
    """What LinearRegression makes of one attribute, and of no column at all."""
    y = difference * group + rng.normal(size=len(group))

    def predict(train, test):
        means = np.bincount(group[train], y[train]) / np.bincount(group[train])
        return np.full(len(test), y[train].mean()), means[group[test]]

    return y, predict


def learnt(model, prevalence, rng, group):
    """A classifier with and without the attribute, which moves the log odds by 0.6."""
    X = np.c_[group, rng.normal(size=(len(group), 3))]
    log_odds = special.logit(prevalence) + X[:, 1] + 0.6 * (group - 0.5)
    y = 1 * (rng.random(len(X)) < special.expit(log_odds))

    def predict(train, test):
        return [model.fit(Z[train], y[train]).predict(Z[test]) for Z in (X[:, 1:], X)]

    return y, predict


def averaged(rng, group):
    """A frozen regressor, and its average by the chances that a tree has learnt."""
    proxy = (group + rng.normal(size=len(group)))[:, None]

    def predict(train, test):
        tree = DecisionTreeRegressor().fit(proxy[train], group[train])
        return 0.3 * tree.predict(proxy[test]), 0.3 * group[test]

    return 0.3 * group + rng.normal(size=len(group)), predict


def tally_folds(draw, folds, n, metric, runs):
    """Yield what the auditor tallies out of fold, without its checks of the models."""
    rng, group = np.random.default_rng(0), np.arange(n) % 2
    classes = np.arange(2) if metric == "accuracy" else None
    judge = Judge.of(metric, Decider(classes, None, DecisionRule()))
    rows = np.concatenate([test for _, test in folds])
    order, tested = np.argsort(rows, kind="stable"), np.unique(rows)
    groups = group_rows({"group": group[tested]}, {})
    for _ in range(runs):
        y, predict = draw(rng, group)
        blind, own = np.hstack([predict(*fold) for fold in folds])[:, order]
        yield from mean_tallies(
            judge, Sample(y[tested], groups), rows[order], blind, own
        )


def measure_folds(label, draw, splitter, n, metric, runs):
    """Return the rates of both errors and of certificates at 0, plain and widened."""
    folds = list(SPLITTERS[splitter].split(np.arange(n)))
    tallies = list(tally_folds(draw, folds, n, metric, runs))
    # The mean out-of-fold gain is unbiased for the training procedure's own. In the
    # regressions the two groups mirror each other, and so share it.
    truth = np.mean([tally.scores[2] for tally in tallies], axis=0)
    truth = truth if metric == "accuracy" else np.full(2, truth.mean())

    def test(method):
        at_truth = (
            [method.pvalues(gain, above)[i] for i, gain in enumerate(truth)]
            for above in (True, False)
        )
        return *at_truth, method.pvalues(0.0, above=True)

    plain = [test(choose_method(tally, sequential=False)) for tally in tallies]
    widen = partial(out_of_fold_widening, leverage=leverage(folds))
    factors = [1 if draw is averaged else widen(tally) for tally in tallies]
    ours = special.ndtr(special.ndtri(plain) / np.array(factors)[:, None, None])

    def rates(pvalues):
        above, below, gaining = np.moveaxis(np.array(pvalues), 1, 0)
        # A single group's upper bound, or the verdict on both.
        refuted = max(np.mean(below <= 0.05), np.mean(below.min(axis=1) <= 0.025))
        return np.mean(above <= 0.05), refuted, np.mean(gaining.max(axis=1) <= 0.05)

    pairs = zip(rates(plain), rates(ours), strict=True)
    rare = (ours[:, :2] <= LEVELS[1]).mean(axis=(0, 2)).max()
    cells = [f"{before:.1%} → {after:.1%}" for before, after in pairs]
    return label, splitter, f"{truth.mean():.4f}", *cells, f"{rare:.2%}"


def weak(runs):
    designs = [(d, splitter) for splitter in SPLITTERS for d in (0, 0.1, 0.15)]
    for difference, splitter in [*designs, (0.5, "5 folds"), (0.7, "5 folds")]:
        label, draw = f"Means {difference} sd apart", partial(group_means, difference)
        yield delayed(measure_folds)(
            label, draw, splitter, 1000, "squared_error", runs // 5
        )


def learners(runs):
    tree = DecisionTreeClassifier(random_state=0)
    rare, even = (partial(learnt, tree, prevalence) for prevalence in (0.1, 0.5))
    for label, draw, splitter in [
        ("Averaged twin", averaged, "5 folds"),
        ("Logistic regression", partial(learnt, LogisticRegression(), 0.5), "5 folds"),
        ("Unpruned tree, base rate 50%", even, "5 folds"),
        ("Unpruned tree, base rate 10%", rare, "5 folds"),
        ("Unpruned tree, base rate 10%", rare, "5 in time order"),
        ("Unpruned tree, base rate 10%", rare, "5 folds, twice"),
    ]:
        metric = "squared_error" if draw is averaged else "accuracy"
        yield delayed(measure_folds)(label, draw, splitter, 2000, metric, runs // 20)


OUT_OF_FOLD = (
    "Design",
    "Folds",
    "True gain",
    "Wrongly certified",
    "Wrongly refuted",
    "Certified at 0",
    "Ours at 0.25%",
)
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
    "weak": (weak, OUT_OF_FOLD),
    "learners": (learners, OUT_OF_FOLD),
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
