"""Find how often Gaffke's bound is too high, by enumerating every sample.

    python benchmarks/gaffke_level.py

For each design, a search over the true rates looks for the largest chance that the
lower bound exceeds the true gain. The table gives that chance as a multiple of the
level, so at most 1 is right. The rates are searched in both directions, which covers
the upper bound. README.md quotes the worst figure.
"""

from itertools import product

import numpy as np
from scipy.special import gammaincinv, gammaln, softmax

from sklearn_bop._stats import gaffke

LEVELS = 0.05, 0.05 / 20, 0.05 / 100_000


def pairs(most):
    """Every count of losses and wins that add up to at most `most`."""
    return [(lost, won) for lost in range(most + 1) for won in range(most + 1 - lost)]


def log_ways(counts):
    return gammaln(counts.sum(axis=1) + 1) - gammaln(counts + 1).sum(axis=1)


class NetBenefit:
    """Columns: losses and wins among positives, the same among negatives, and ties.

    Where there are too many samples, those with at most `most` disagreements, `rare` of
    them among positives, are listed. The rest count as errors, and rates are kept so
    low that they hardly ever occur.
    """

    def __init__(self, n, threshold, most=None, rare=None):
        self.name = f"net benefit, n = {n:,}, threshold {threshold}"
        self.n, most = n, most or n
        rare = rare or most
        self.counts = np.array(
            [
                (*positives, *negatives, n - sum(positives) - sum(negatives))
                for positives in pairs(rare)
                for negatives in pairs(most - sum(positives))
            ]
        )
        self.log_ways = log_ways(self.counts)
        odds = threshold / (1 - threshold)
        self.values = np.array([-1, 1, -odds, odds, 0])
        self.caps = [
            (columns, gammaincinv(limit + 1, 1e-10) / n)
            for columns, limit in ((4, most), (2, rare))
            if limit < n
        ]

    def truth(self, logits):
        """Return the chance of each column, and the true gain."""
        rates = softmax(logits[:5])
        for columns, cap in self.caps:
            rates[:columns] *= min(1, cap / rates[:columns].sum())
        rates[4] = max(1 - rates[:4].sum(), 1e-300)
        return rates, rates @ self.values


class BalancedAccuracy:
    """Columns: losses, wins and ties in each of two classes, whose sizes are fixed."""

    def __init__(self, *sizes):
        self.name = "balanced accuracy, classes of {} and {} rows".format(*sizes)
        classes = [
            [(*pair, size - sum(pair)) for pair in pairs(size)] for size in sizes
        ]
        self.counts = np.array([(*a, *b) for a, b in product(*classes)])
        self.log_ways = log_ways(self.counts[:, :3]) + log_ways(self.counts[:, 3:])
        self.values = np.outer(sum(sizes) / (2 * np.array(sizes)), [-1, 1, 0]).ravel()

    def truth(self, logits):
        rates = softmax(logits.reshape(2, 3), axis=1)
        return rates.ravel(), (rates[:, 1] - rates[:, 0]).mean()


def worst_error(design, alpha, draws=1500, climbs=8, steps=150):
    """Try random rates, then climb from the worst of them."""
    rng = np.random.default_rng(0)
    low = gaffke.lower_bound(design.counts, design.values, alpha)
    counts = design.counts.astype(float)

    def error(logits):
        rates, gain = design.truth(logits)
        chances = np.exp(design.log_ways + counts @ np.log(rates))
        unlisted = 1 - chances.sum() if getattr(design, "caps", None) else 0
        return chances[low > gain].sum() + max(unlisted, 0)

    starts = rng.normal(size=(draws, 6)) * rng.choice([1, 3, 8], size=(draws, 1))
    errors = np.array([error(start) for start in starts])
    worst = 0
    for start in np.argsort(-errors)[:climbs]:
        logits, found = starts[start], errors[start]
        for _ in range(steps):
            trial = logits + rng.normal(size=6) * rng.choice([0.01, 0.1, 1])
            if (tried := error(trial)) > found:
                logits, found = trial, tried
        worst = max(worst, found)
    return worst


def designs():
    for n, threshold in product((1, 5, 20), (0.05, 0.3, 0.8)):
        yield NetBenefit(n, threshold)
    yield NetBenefit(40, 0.1, rare=20)
    yield NetBenefit(100, 0.1, most=28)
    yield NetBenefit(1000, 0.02, most=45)
    yield NetBenefit(1_000_000, 0.7, most=28)
    for sizes in ((1, 1), (2, 2), (1, 60), (3, 50), (5, 30), (12, 12), (8, 25)):
        yield BalancedAccuracy(*sizes)


def main():
    print("| Design | Samples |", " | ".join(f"{a:g}" for a in LEVELS), "|")
    print("|---" * (2 + len(LEVELS)) + "|")
    for design in designs():
        ratios = " | ".join(f"{worst_error(design, a) / a:.4f}" for a in LEVELS)
        print(f"| {design.name} | {len(design.counts):,} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
