"""How often a fitted model, in memory or loaded, says that audited rows trained it.

Usage: python benchmarks/seen_rows.py [--runs N]

Each run draws new rows. With no overlap, an alarm is a false one.
"""

import argparse
import pickle

import numpy as np

from sklearn_bop._estimators.seen import SeenClusters, SeenRows, remember_clusters

# The rows in fit, the audited rows, and the shares of the latter that were in fit.
SIZES = [(60, 60), (150, 150), (2000, 1000), (30_000, 10_000)]
OVERLAPS = [0, 0.1, 0.25, 0.5, 1]


def measurements(rng, n):
    return rng.normal(size=(n, 3))


def categories(levels):
    return lambda rng, n: np.floor(levels * rng.random((n, 3)) ** 2)


KINDS = {
    "Measurements": measurements,
    "3 columns of 100 values": categories(100),
    "3 columns of 20 values": categories(20),
    "3 columns of 5 values": categories(5),
    "Cluster ids": measurements,
}


def alarms(kind, n_fit, n_audit, rng):
    """Return, for each overlap, the alarm in memory and the one after loading."""
    X, y = KINDS[kind](rng, n_fit + n_audit), rng.integers(2, size=n_fit + n_audit)
    ids = rng.integers(2**40) + np.arange(len(y))
    seen = SeenRows.of(X[:n_fit], y[:n_fit])
    if kind == "Cluster ids":
        seen = SeenClusters.of(remember_clusters(ids[:n_fit]), seen)
    memories, found = [seen, pickle.loads(pickle.dumps(seen))], []
    for overlap in OVERLAPS:
        # Shuffled, so that no row is found by its position.
        rows = rng.permutation(n_audit) + n_fit - round(overlap * n_audit)
        asked = [ids[rows]] if kind == "Cluster ids" else [X[rows], y[rows]]
        found.append([memory.recur_in(*asked) for memory in memories])
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200)
    runs, rng = parser.parse_args().runs, np.random.default_rng(0)
    print(f"Alarms in {runs} runs, in memory / after loading.\n")
    print("| Rows | Fit, audit |", " | ".join(f"{x:.0%} seen" for x in OVERLAPS), "|")
    print("|---|--:|" + "--:|" * len(OVERLAPS))
    for kind in KINDS:
        for n_fit, n_audit in SIZES:
            counts = np.sum([alarms(kind, n_fit, n_audit, rng) for _ in range(runs)], 0)
            cells = " | ".join(f"{memory} / {loaded}" for memory, loaded in counts)
            print(f"| {kind} | {n_fit:,}; {n_audit:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
