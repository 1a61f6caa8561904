"""Measure how often audits of weighted or clustered rows give a wrong verdict.

    python benchmarks/clustered_rates.py [TABLE ...]

The threshold is put at the true gain, the hardest place for it, and each figure is the
larger of the rates of wrong certificates and wrong refutations. "Textbook" is the
cluster-robust t with the correction C / (C - 1). "Width" is the median ratio of our
interval to that one, among the samples that are judged. README.md quotes the
worst figures.
"""

import warnings
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np
from error_rates import LEVELS, print_tables
from joblib import delayed
from scipy import special, stats

from sklearn_bop import AuditWarning, audit_predictions

CLUSTERS_PER_BATCH = 100_000
SAMPLES_FOR_WIDTH = 40

SIZES = {
    "1": lambda rng, n: np.ones(n, dtype=int),
    "10": lambda rng, n: np.full(n, 10),
    "100": lambda rng, n: np.full(n, 100),
    "2,000": lambda rng, n: np.full(n, 2000),
    "geometric": lambda rng, n: rng.geometric(0.1, n),
    "Zipf": lambda rng, n: np.minimum(rng.zipf(2, n), 500),
}
WEIGHTS = {
    "none": lambda rng, loses: None,
    "log-normal": lambda rng, loses: rng.lognormal(size=len(loses)),
    "tripled for losses": lambda rng, loses: (
        rng.lognormal(size=len(loses)) * (1 + 2 * loses)
    ),
}


def decisions(rng, sizes, correlation, wins, losses):
    """Each cluster has its own chances of a win, a loss and a tie in each class."""
    chances = np.outer([0.7, 0.3], [wins, losses, 1 - wins - losses]).ravel()
    if correlation:
        chances = rng.dirichlet(chances * (1 / correlation - 1), len(sizes))
    counts = rng.multinomial(sizes, chances).ravel()
    y, outcome = np.divmod(np.tile(np.arange(6, dtype="i1"), len(sizes)), 3)
    y, outcome = y.repeat(counts), outcome.repeat(counts)
    return y, y ^ (outcome == 0), y ^ (outcome == 1)


def ruined(rng, sizes, correlation):
    """One cluster in 50 loses on every row; the rest do well."""
    y, blind, own = decisions(rng, sizes, correlation, wins=0.15, losses=0.1)
    lost = (rng.random(len(sizes)) < 0.02).repeat(sizes)
    return y, np.where(lost, y, blind), np.where(lost, 1 - y, own)


def skewed(rng, sizes, correlation):
    """Most clusters gain a little, and a few lose much."""
    gain = 0.05 * (1 - rng.exponential(size=len(sizes))).clip(-8).repeat(sizes)
    draw, y = rng.random(len(gain)), rng.integers(2, size=len(gain))
    wins = draw < 0.2 + gain / 2
    return y, y ^ wins, y ^ (~wins & (draw < 0.4))


def correlated(rng, sizes, correlation):
    shared = rng.normal(size=len(sizes)).repeat(sizes)
    own = rng.normal(size=len(shared))
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def probabilities(rng, sizes, correlation):
    """Two calibrated models, for a prevalence of 20%."""
    label, first, second = (correlated(rng, sizes, correlation) for _ in range(3))
    y = label > stats.norm.isf(0.2)
    return y, *(
        special.expit(special.logit(0.2) + gap * (z + gap * y) - gap**2 / 2)
        for gap, z in [(0.45, first), (1.5, 0.6 * first + 0.8 * second)]
    )


def regression(rng, sizes, correlation, tail):
    """The blind model misses an effect."""
    effect = tail(correlated(rng, sizes, correlation))
    return effect + correlated(rng, sizes, correlation), 0 * effect, effect


OUTCOMES = {
    "15% wins, 10% losses": partial(decisions, wins=0.15, losses=0.1),
    "40% wins, 2% losses": partial(decisions, wins=0.4, losses=0.02),
    "2% wins, 6% losses": partial(decisions, wins=0.02, losses=0.06),
    "0.2% wins, 1% losses": partial(decisions, wins=0.002, losses=0.01),
    "2% of clusters all losses": ruined,
    "prevalence 20%": probabilities,
    "normal effect": partial(regression, tail=lambda z: z),
    "log-normal effect": partial(regression, tail=lambda z: np.exp(0.75 * z)),
    "skewed gains of clusters": skewed,
}
COMMON, LOPSIDED, UNCOMMON, RARE, RUINED, PREVALENCE, *REGRESSIONS, SKEWED = OUTCOMES
NORMAL, LOG_NORMAL = REGRESSIONS


@dataclass(frozen=True)
class Design:
    metric: str
    outcome: str
    clusters: int
    sizes: str
    correlation: float
    weights: str
    options: dict = field(default_factory=dict)

    def cells(self):
        layout = f"{self.clusters:,}", self.sizes, f"{self.correlation:g}"
        return f"`{self.metric}`, {self.outcome}", *layout, self.weights

    def draw(self, rng, samples):
        """Return the truth and both predictions, the weights, and the clusters."""
        sizes = SIZES[self.sizes](rng, samples * self.clusters)
        y, blind, own = OUTCOMES[self.outcome](rng, sizes, self.correlation)
        weights = WEIGHTS[self.weights](rng, np.abs(y - own) > np.abs(y - blind))
        return (y, blind, own), weights, np.arange(len(sizes)).repeat(sizes)

    def audit(self, columns, groups, weights, clusters=None):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AuditWarning)
            return audit_predictions(
                *columns,
                group_features=groups,
                metric=self.metric,
                sample_weight=weights,
                clusters=None if self.sizes == "1" else clusters,
                **self.options,
            )


def textbook_errors(results):
    """Return each sample's usual standard error, and its degrees of freedom."""
    spread, tally = results.groups.method.spread, results.tally
    clusters = tally.n_clusters if tally.design.clustered else spread.n
    df = np.maximum(clusters - 1, 1)
    return np.sqrt(np.maximum(spread.r2, 1e-30) * clusters / df), df


def measure(design, runs):
    """Audit many samples at once, each as a group."""
    rng, batches, truths = np.random.default_rng(0), [], []
    n_batches = -(-runs * design.clusters // CLUSTERS_PER_BATCH)
    for _ in range(n_batches):
        columns, weights, clusters = design.draw(rng, -(-runs // n_batches))
        sample = clusters // design.clusters
        batches.append(design.audit(columns, sample, weights, clusters)._results)
        truths.append(design.audit(columns, 0 * sample, weights).bop)
    truth, pvalues = np.mean(truths), []
    for results in batches:
        error, df = textbook_errors(results)
        t = (results.groups.gain - truth) / error
        ours = [results.groups.method.pvalues(truth, above) for above in (True, False)]
        pvalues.append([[stats.t.sf(t, df), stats.t.cdf(t, df)], ours])
    pvalues = np.concatenate(pvalues, axis=2)
    (plain, ours), (plain_far, ours_far) = (
        (pvalues <= level).mean(axis=2).max(axis=1) for level in LEVELS
    )
    judged = np.concatenate(
        [results.groups.method.obstacles == "" for results in batches]
    )
    rates = f"{plain:.1%}", f"{ours:.1%}", f"{plain_far:.2%}", f"{ours_far:.2%}"
    return *design.cells(), f"{judged.mean():.0%}", *rates, width(design, rng)


def width(design, rng):
    columns, weights, clusters = design.draw(rng, SAMPLES_FOR_WIDTH)
    sample = clusters // design.clusters
    results = design.audit(columns, sample, weights, clusters)._results
    method, (error, df) = results.groups.method, textbook_errors(results)
    ours = method.bounds(LEVELS[0], lower=False) - method.bounds(LEVELS[0], lower=True)
    ratios = (ours / (2 * stats.t.isf(LEVELS[0], df) * error))[method.obstacles == ""]
    if not len(ratios):
        return "-"
    return f"{np.median(ratios):.2f}" if np.median(ratios) < 10 else "over 10"


def measure_across(design, n_groups, runs):
    """Spread each cluster over groups that all lose alike, and audit sample by sample.

    All groups are then on the threshold, and the average harm is the overall loss.
    """
    rng = np.random.default_rng(0)
    samples = [design.draw(rng, 1) for _ in range(runs)]
    if design.outcome in (COMMON, PREVALENCE, NORMAL, LOG_NORMAL):
        samples = [((y, own, blind), w, c) for (y, blind, own), w, c in samples]
    columns, weights, _ = zip(*samples, strict=True)
    pooled = [np.concatenate(column) for column in zip(*columns, strict=True)]
    weights = None if weights[0] is None else np.concatenate(weights)
    truth = design.audit(pooled, np.zeros(len(pooled[0]), dtype=int), weights).bop
    wrong, harms = [], []
    for columns, weights, clusters in samples:
        groups = rng.integers(n_groups, size=len(clusters))
        audit = design.audit(columns, groups, weights, clusters)
        verdict = audit.threshold_test(epsilon=truth).verdict
        harms.append(audit.impact.max_harm)
        wrong.append([verdict == "certified", verdict == "refuted", harms[-1] < -truth])
    rates = (f"{rate:.1%}" for rate in np.mean(wrong, axis=0))
    return *design.cells(), str(n_groups), *rates, f"{np.median(harms) / -truth:.2f}"


# Clusters, their sizes, the correlation of their rows, and weights.
UNEVEN = [
    (8, "geometric", 0.3, "none"),
    (30, "100", 0.3, "none"),
    (200, "Zipf", 0.3, "tripled for losses"),
    (1000, "1", 0, "tripled for losses"),
]
LAYOUTS = [
    *product([8, 30, 200], ["10", "geometric", "Zipf"], [0.3], ["none"]),
    (8, "100", 0.05, "none"),
    (30, "100", 0, "none"),
    (30, "geometric", 0.05, "log-normal"),
    (200, "geometric", 0.3, "tripled for losses"),
    (200, "1", 0, "log-normal"),
    (1000, "Zipf", 0.3, "none"),
    *UNEVEN[1:],
]


def accuracy(runs):
    for outcome, layout in product([COMMON, LOPSIDED, UNCOMMON, RARE], LAYOUTS):
        yield delayed(measure)(Design("accuracy", outcome, *layout), runs)


def other_decisions(runs):
    metrics = {
        "false_positive_rate": {},
        "false_negative_rate": {},
        "net_benefit": {"threshold": 0.2},
        "balanced_accuracy": {},
    }
    for metric, outcome, layout in product(metrics, [COMMON, UNCOMMON], UNEVEN):
        yield delayed(measure)(Design(metric, outcome, *layout, metrics[metric]), runs)


def losses(runs):
    cases = [("brier", PREVALENCE), *product(["squared_error"], [NORMAL, LOG_NORMAL])]
    layouts = [
        (8, "100", 0.02, "none"),
        (12, "100", 0.02, "none"),
        (60, "10", 0.1, "none"),
        (200, "geometric", 0.5, "log-normal"),
        (1000, "Zipf", 0.5, "none"),
        (1000, "1", 0, "tripled for losses"),
    ]
    for case, layout in product(cases, layouts):
        yield delayed(measure)(Design(*case, *layout), runs)


def limits(runs):
    """A kind of cluster that a sample often lacks leaves no trace to correct for."""
    for clusters in (30, 100, 300):
        yield delayed(measure)(
            Design("accuracy", RUINED, clusters, "100", 0, "none"), runs // 4
        )


def few(runs):
    """Large clusters look precise, however few they are."""
    for clusters in (3, 4, 5, 6, 7, 8, 12, 20):
        design = Design("accuracy", SKEWED, clusters, "2,000", 0, "none")
        yield delayed(measure)(design, runs // 8)


def across(runs):
    for n_groups, *design in [
        (4, "accuracy", COMMON, 8, "100", 0.3, "none"),
        (20, "accuracy", COMMON, 60, "100", 0.3, "log-normal"),
        (4, "accuracy", RARE, 30, "100", 0.3, "none"),
        (1, "accuracy", UNCOMMON, 1000, "Zipf", 0.3, "none"),
        (4, "accuracy", UNCOMMON, 200, "geometric", 0.3, "tripled for losses"),
        (4, "false_negative_rate", UNCOMMON, 200, "geometric", 0.3, "none"),
        (4, "squared_error", LOG_NORMAL, 60, "100", 0.1, "none"),
    ]:
        yield delayed(measure_across)(Design(*design), n_groups, runs // 10)


DESIGN = "Metric", "Clusters", "Sizes", "Correlation", "Weights"
COMPARED = (
    *DESIGN,
    "Judged",
    "Textbook at 5%",
    "Ours at 5%",
    "Textbook at 0.25%",
    "Ours at 0.25%",
    "Width",
)
WRONG = *DESIGN, "Groups", "Certified", "Refuted", "Harm over its bound", "Bound / harm"
TABLES = {
    "accuracy": (accuracy, COMPARED),
    "decisions": (other_decisions, COMPARED),
    "losses": (losses, COMPARED),
    "limits": (limits, COMPARED),
    "few": (few, COMPARED),
    "across": (across, WRONG),
}


if __name__ == "__main__":
    print_tables(__doc__, TABLES, runs=4000)
