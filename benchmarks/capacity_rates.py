"""Measure how often a verdict is wrong when the cut-offs come from the audited rows.

    python benchmarks/capacity_rates.py [--samples 1000]

The truth is each group's gain when both models take their top share of the whole
population, and epsilon is set to that gain. The last table is that of
README.md.
"""

import argparse
from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sklearn_bop import audit_predictions

POPULATION = 2_000_000
# Each of two groups is certified at alpha, and refuted at half of it.
LEVELS = 0.05, 0.025
THRESHOLD = 0.1
METRICS = "accuracy", "false_negative_rate", "false_positive_rate", "net_benefit"


class Design(NamedTuple):
    minority: float  # the smaller group's share
    shift: float  # what belonging to it adds to the log odds
    noise: float  # of each model's log odds
    capacity: float
    rows: int
    weighted: bool = False


DESIGNS = [
    *(
        Design(*population, capacity, rows)
        for population, capacity, rows in product(
            [(0.5, 0.3, 0.0), (0.5, 2.0, 0.0), (0.1, 1.5, 0.0), (0.3, 0.0, 0.5)],
            [0.05, 0.3],
            [500, 5000],
        )
    ),
    Design(0.5, 2.0, 0.0, 0.3, 5000, weighted=True),
    Design(0.1, 1.5, 0.0, 0.05, 5000, weighted=True),
]


def populate(design, rng):
    """Return each person's group, true risk and two predicted risks."""
    group = (rng.random(POPULATION) < design.minority).astype(int)
    common = rng.normal(-2, 1, POPULATION)
    odds = common + design.shift * group
    blind = common + design.shift * design.minority
    errors = design.noise * rng.normal(size=(2, POPULATION))
    return group, expit(odds), expit(blind + errors[0]), expit(odds + errors[1])


def true_gains(metric, group, risk, decisions):
    change = decisions[1].astype(float) - decisions[0]
    worth, counted = {
        "accuracy": (2 * risk - 1, None),
        "false_negative_rate": (risk, risk),
        "false_positive_rate": (risk - 1, 1 - risk),
        "net_benefit": ((risk - THRESHOLD) / (1 - THRESHOLD), None),
    }[metric]
    return np.bincount(group, change * worth) / np.bincount(group, counted)


def measure(design, metric, samples, rng):
    """Return the worse group's rates of wrong certificates and wrong refutations."""
    group, risk, *scores = populate(design, rng)
    threshold = THRESHOLD if metric == "net_benefit" else None
    decisions = [
        (each > np.quantile(each, 1 - design.capacity)) & (each >= (threshold or 0))
        for each in scores
    ]
    truth, wrong = true_gains(metric, group, risk, decisions), np.zeros((2, 2))
    for _ in range(samples):
        at = rng.integers(POPULATION, size=design.rows)
        results = audit_predictions(
            rng.random(design.rows) < risk[at],
            *(each[at] for each in scores),
            group_features=group[at],
            metric=metric,
            threshold=threshold,
            capacity=design.capacity,
            sample_weight=rng.lognormal(0, 0.7, len(at)) if design.weighted else None,
        )._results
        # A group's own tests are several times quicker than its bounds.
        for i, (g,) in enumerate(results.tally.groups):
            for side, level in enumerate(LEVELS):
                wrong[side, g] += (
                    results.groups.method.pvalues(truth[g], not side)[i] <= level
                )
    return wrong.max(axis=1) / samples


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=1000)
    samples, rng = parser.parse_args().samples, np.random.default_rng(0)
    rates = defaultdict(list)
    for metric, design in product(METRICS, DESIGNS):
        rates[metric].append(measure(design, metric, samples, rng))
        print(metric, design, *(f"{x:.1%}" for x in rates[metric][-1]), flush=True)
    print("\n| Metric | Certified, at 5% | Refuted, at 2.5% |\n|---|---:|---:|")
    for metric, found in rates.items():
        print("| {} | {:.1%} | {:.1%} |".format(metric, *np.max(found, axis=0)))


if __name__ == "__main__":
    main()
