"""Compare the rules of `SelectivePersonalizer`, with known truth and on real data.

    python benchmarks/selective_rules.py truth [--runs 300] [--only TEXT]
    python benchmarks/selective_rules.py real FOLDER [--splits 5]

The exit status is 1 if a blend serves a group that does not gain significantly more
often than alpha, or if on real data it does not beat "certified". FOLDER is that of
real_audits.py. The tables are those of README.md.
"""

import argparse
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from real_audits import AGES, MODELS, pipeline, tasks
from scipy import stats
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_limits

from sklearn_bop import AuditWarning, PersonalizationAuditor, SelectivePersonalizer

ALPHA = 0.05
RULES = "certified", "blend", "estimated"
METRICS = "brier", "log_loss", "squared_error", "absolute_error"
# On each of two sides, four groups share one fitted correction, which is the mean of
# their effects. It helps the first, overshoots in the second, is useless to the third
# and harms the fourth.
KINDS = np.array([4.0, 0.3, 0.0, -0.3])
EFFECTS = np.r_[KINDS, -KINDS]
GROUP_SIZE, CLUSTER_SIZE, RUNS_PER_MODEL = 600, 2, 10


class World(NamedTuple):
    """A population. If `size` is 0, the attribute is a coin flip."""

    metric: str
    size: float
    out_of_fold: bool = False
    survey: bool = False

    @property
    def regression(self):
        return self.metric.endswith("error")

    @property
    def name(self):
        effect = f"effect {self.size:g}" if self.size else "no effect"
        how = "out of fold" if self.out_of_fold else "frozen"
        return f"{self.metric}, {effect}, {how}{', survey' * self.survey}"

    def table(self, group, x):
        """Return X, and the mean outcome or the log odds."""
        return np.c_[group // 4, group % 4, x], x + self.size * EFFECTS[group]

    def draw(self, rng):
        """Return X, y and the keywords that describe how the rows were sampled."""
        copies = CLUSTER_SIZE if self.survey else 1
        group = rng.permutation(np.arange(8 * GROUP_SIZE) % 8).repeat(copies)
        X, signal = self.table(group, rng.normal(size=len(group)))
        # The rows of a cluster share their noise.
        noise = rng.normal if self.regression else rng.logistic
        y = signal + noise(size=8 * GROUP_SIZE).repeat(copies)
        design = {}
        if self.survey:
            design["clusters"] = np.arange(len(y)) // copies
            design["audit_weight"] = rng.uniform(1, 3, len(y))
        return X, y if self.regression else 1 * (y > 0), design

    def auditor(self):
        learner = LinearRegression() if self.regression else LogisticRegression()
        side_and_x = FunctionTransformer(lambda X: X[:, [0, 2]])
        return PersonalizationAuditor(
            make_pipeline(side_and_x, learner),
            group_features=[0, 1],
            blinding="constant",
            metric=self.metric,
        )

    def true_losses(self, model):
        """Return each group's expected loss, less a constant, on a fine grid of x."""
        grid = stats.norm.ppf((np.arange(400) + 0.5) / 400)
        X, signal = self.table(np.arange(8).repeat(len(grid)), np.tile(grid, 8))
        if self.regression:
            miss = model.predict(X) - signal
            absolute = self.metric == "absolute_error"
            losses = stats.foldnorm.mean(np.abs(miss)) if absolute else miss**2
        else:
            risk, said = expit(signal), model.predict_proba(X)[:, 1]
            losses = (said - risk) ** 2
            if self.metric == "log_loss":
                losses = -risk * np.log(said) - (1 - risk) * np.log1p(-said)
        return losses.reshape(8, -1).mean(axis=1)


WORLDS = [
    *(World(metric, 0.3 if "error" in metric else 0.5) for metric in METRICS),
    World("brier", 0.1),
    World("squared_error", 0),
    World("brier", 0.1, survey=True),
    World("brier", 0.5, out_of_fold=True),
    World("squared_error", 0.02, out_of_fold=True),
    World("squared_error", 0, out_of_fold=True),
]


def trial(world, auditor, rng):
    """For each rule, tell if a served group does not gain, and count those that do."""
    X, y, design = world.draw(rng)
    for rule in RULES:
        model = SelectivePersonalizer(auditor, rule=rule, alpha=ALPHA)
        model.fit(X, y, **design)
        served, gains = np.array(list(model.shares_.values())) > 0, np.zeros(8)
        if served.any():
            blind = model.auditor_.blind_estimator_
            gains = world.true_losses(blind) - world.true_losses(model)
        yield (served & (gains <= 0)).any(), (served & (gains > 0)).sum()


def known_truth(options):
    print("| Case |", " | ".join(f'`"{rule}"`' for rule in RULES), "|")
    print("|---|--:|--:|--:|")
    held = True
    for seed, world in enumerate(WORLDS):
        if options.only not in world.name:
            continue
        rng, outcomes = np.random.default_rng(seed), []
        for run in range(options.runs):
            if world.out_of_fold:
                auditor = world.auditor()
            elif run % RUNS_PER_MODEL == 0:
                auditor = FrozenEstimator(world.auditor().fit(*world.draw(rng)[:2]))
            outcomes.append(list(trial(world, auditor, rng)))
        totals = np.sum(outcomes, axis=0)
        cells = [f"{a:.1%}, {b:.1f}" for a, b in totals / options.runs]
        print("|", " | ".join([world.name, *cells]), "|", flush=True)
        wrong = int(totals[RULES.index("blend"), 0])
        held &= stats.binom.sf(wrong - 1, options.runs, ALPHA) > 0.001
    return held


def real_tasks(folder):
    """Yield a name, X, y, each row's person if some repeat, and the attributes."""
    for name, X, y, people, sets in tasks(folder):
        yield name, X, y, people, sets[-1]
    data = pd.read_csv(folder / "nhanes_2009_2012.csv").query("Age >= 20")
    data = data.dropna(subset=["Diabetes", "BMI"])
    y = 1 * (data["Diabetes"] == "Yes")
    yield "NHANES", data[["Race1", "Age", "BMI"]], y, None, ["Race1"]


def thirds(name, X, y, people, attributes, learner, seed):
    """Train on a third of the people, decide on a third, and measure on the rest."""
    ids = np.arange(len(y)) if people is None else pd.factorize(people)[0]
    part = np.random.default_rng(seed).permutation(ids.max() + 1)[ids] % 3
    train, decide, fresh = ((X[part == k], y[part == k]) for k in range(3))
    auditor = PersonalizationAuditor(
        pipeline(learner),
        group_features=attributes,
        group_bins={"age": AGES[name]} if name in AGES else None,
        metric="brier",
        random_state=0,
    ).fit(*train)
    X, y = fresh

    def losses(model):
        return (model.predict_proba(X)[:, 1] - (y == auditor.classes_[1])) ** 2

    blind = losses(auditor.blind_estimator_)
    gains = blind - losses(auditor)
    found = {"gain": gains.mean(), "error": gains.sem()}
    for rule in RULES:
        model = SelectivePersonalizer(FrozenEstimator(auditor), rule=rule)
        model.fit(*decide, clusters=None if people is None else ids[part == 1])
        found[rule, "people"] = np.mean(model.served_by(X) != "blind")
        found[rule, "gain"] = (blind - losses(model)).mean()
    return found


def real_data(options):
    print("| Data | Model | Gain |", " | ".join(f'`"{r}"`' for r in RULES), "|")
    print("|---|---|--:|--:|--:|--:|")
    rows, skipped = [], []

    def show(row, *first):
        cells = [f"{people:.0%}, {kept:.0%}" for people, kept in row]
        print("|", " | ".join([*first, *cells]), "|", flush=True)

    for task in real_tasks(options.folder):
        for kind, learner in MODELS.items():
            splits = [thirds(*task, learner, seed) for seed in range(options.splits)]
            mean = {key: np.mean([one[key] for one in splits]) for key in splits[0]}
            # A share of a gain means little unless there is a gain.
            if mean["gain"] < 2 * mean["error"]:
                served = ", ".join(f"{mean[r, 'people']:.0%}" for r in RULES)
                skipped.append(f"{task[0]}, {kind} (people served: {served})")
                continue
            row = [(mean[r, "people"], mean[r, "gain"] / mean["gain"]) for r in RULES]
            show(row, task[0], kind, f"{mean['gain']:.5f}")
            rows.append(row)
    means = np.mean(rows, axis=0)
    show(means, "Mean", "", "")
    print("\nWithout a clear gain:", *skipped, sep="\n")
    return (means[RULES.index("blend")] > means[RULES.index("certified")]).all()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    truth, real = commands.add_parser("truth"), commands.add_parser("real")
    truth.add_argument("--runs", type=int, default=300)
    truth.add_argument("--only", default="")
    truth.set_defaults(run=known_truth)
    real.add_argument("folder", type=Path)
    real.add_argument("--splits", type=int, default=5)
    real.set_defaults(run=real_data)
    options = parser.parse_args()
    # Some attributes of the real data have near copies among the features.
    warnings.simplefilter("ignore", AuditWarning)
    with threadpool_limits(1):
        return 0 if options.run(options) else 1


if __name__ == "__main__":
    sys.exit(main())
