"""Measure the level of sequential audits, and how soon they stop.

    python benchmarks/sequential.py [level] [stopping]

The level is measured with every group's true gain at the threshold, its hardest place.
Half of the groups first appear late. Stopping is measured against a fixed plan.
"""

import argparse

import numpy as np

from sklearn_bop import plan_sample_size
from sklearn_bop._stats.sequential import Balanced, CountBets, MomentBets, n_tests

ALPHA, LOOKS = 0.05, 1000
SIGNS = np.array([-1.0, 0, 1])
# A group's batches grow from one row, and add up to 100,000.
BATCHES = np.ceil(np.geomspace(1, 660, LOOKS)).astype(int)


def running_counts(rng, rows, chances):
    """Draw a batch for each entry of `rows` (looks, groups); return running totals."""
    return rng.multinomial(rows, chances).cumsum(axis=0).reshape(-1, len(chances))


def accuracy(rng, rows):
    return CountBets(running_counts(rng, rows, [0.1, 0.8, 0.1]), SIGNS)


def net_benefit(rng, rows):
    counts = running_counts(rng, rows, [0.01, 0.12, 0.8, 0.04, 0.03])
    return CountBets(counts, np.array([-1, -0.25, 0, 0.25, 1]))


def brier(rng, rows):
    gains = np.array([-0.9, -0.1, 0.025, 0.18])
    counts = running_counts(rng, rows, [0.02, 0.3, 0.48, 0.2])
    n = counts.sum(axis=1)
    mean = counts @ gains / np.maximum(n, 1)
    return MomentBets(n, mean, np.maximum(counts @ gains**2 - n * mean**2, 0), 1)


def balanced_accuracy(rng, rows):
    positive = rng.binomial(rows, 0.2)
    return Balanced(
        CountBets(running_counts(rng, rows - positive, [0.15, 0.8, 0.05]), SIGNS),
        CountBets(running_counts(rng, positive, [0.1, 0.7, 0.2]), SIGNS),
    )


def wrong_claims(rng, draw, d):
    """Say whether any look gave each kind of wrong claim."""
    first_look = np.where(np.arange(d) < d / 2, 0, rng.integers(1, LOOKS // 2, d))
    age = np.arange(LOOKS)[:, None] - first_look
    present = age >= 0
    evidence = draw(rng, np.where(present, BATCHES[age], 0))
    above, below = (
        side.pvalue_above(0).reshape(LOOKS, d)
        for side in (evidence, evidence.mirrored())
    )
    level = ALPHA / n_tests(present.sum(axis=1))
    # With every hypothesis true, Holm's rule errs exactly when its first step does.
    # For the verdict, the hardest case is one such group among others sure to pass:
    # each group takes that part in turn.
    return (
        (above <= ALPHA).any(axis=0).mean(),
        (below.min(axis=1) <= level).any(),
        (above.min(axis=1) <= level).any(),
    )


def level(rng):
    print("| Metric | Groups | Runs | Certified | Refuted | Some group certified |")
    print("|---|--:|--:|--:|--:|--:|")
    designs = [(accuracy, d, runs) for d, runs in [(1, 4000), (10, 1000), (200, 200)]]
    for draw in net_benefit, brier:
        designs += [(draw, 1, 2000), (draw, 10, 500), (draw, 200, 100)]
    designs += [(balanced_accuracy, 1, 200), (balanced_accuracy, 10, 40)]
    worst = 0
    for draw, d, runs in designs:
        rates = np.mean([wrong_claims(rng, draw, d) for _ in range(runs)], axis=0)
        cells = " | ".join(f"{rate:.1%}" for rate in rates)
        print(f"| {draw.__name__} | {d} | {runs:,} | {cells} |", flush=True)
        worst = max(worst, rates.max())
    return worst <= ALPHA


def rows_to_stop(rng, d, gain, disagreement, fixed, runs):
    """Look after each fiftieth of the fixed plan, until every group passes at once."""
    chances = [(disagreement - gain) / 2, 1 - disagreement, (disagreement + gain) / 2]
    batch, counts, total = max(fixed // 50, 1), np.zeros((runs, d, 3), int), 0
    while len(counts):
        total += batch * len(counts)
        counts += rng.multinomial(batch, chances, size=counts.shape[:2])
        pvalues = CountBets(counts.reshape(-1, 3), SIGNS).pvalue_above(0)
        counts = counts[(pvalues.reshape(-1, d) > ALPHA).any(axis=1)]
    return total / runs


def stopping(rng):
    groups = {1: 4000, 10: 1000, 200: 200}
    print("| Gain | Disagreement |", " | ".join(f"{d} groups" for d in groups), "|")
    print("|--:|--:|--:|--:|--:|")
    worst = 0
    designs = [(0.09, 0.1), (0.05, 0.1), (0.05, 0.2), (0.02, 0.1), (0.02, 0.2)]
    for gain, disagreement in [*designs, (0.005, 0.1), (0.004, 0.2), (0.002, 0.2)]:
        ratios = []
        for d, runs in groups.items():
            plan = plan_sample_size(gain=gain, n_groups=d, disagreement=disagreement)
            fixed = int(plan.n_required[0])
            ratios.append(rows_to_stop(rng, d, gain, disagreement, fixed, runs) / fixed)
        cells = " | ".join(f"{ratio:.2f}x" for ratio in ratios)
        print(f"| {gain} | {disagreement} | {cells} |", flush=True)
        # No mixture keeps the ratio bounded as the gain shrinks: the cost of watching
        # grows as log log n. The smaller gains are shown for that reason.
        if gain >= disagreement / 20:
            worst = max(worst, *ratios)
    return worst <= 1.5


def main():
    tables = {"level": level, "stopping": stopping}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="{level,stopping}")
    names = parser.parse_args().tables or list(tables)
    if unknown := set(names) - set(tables):
        parser.error(f"no such table: {', '.join(unknown)}")
    met = [tables[name](np.random.default_rng(0)) for name in names]
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
