"""Check each kind of plan by running audits of the planned size.

    python benchmarks/planned_audits.py [KIND ...]

Each of three groups has the planned gain. Every run makes a plan from a pilot audit of
its own, then audits fresh rows. Small pilots get cautious plans, so their power is
higher. The exit status is 1 if any power is clearly below the 80% promised.
"""

import argparse
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.stats import binomtest

from sklearn_bop import AuditWarning, audit_predictions, plan_sample_size

GROUPS, POWER, PILOTS, AUDITS_PER_PILOT = 3, 0.8, 20, 15
LOOKS_PER_PLAN = 10


def decisions(wins, losses, prevalence=0.3):
    """Draw rows from each class's chances of a win and of a loss."""

    def draw(rng, n):
        y, luck = (rng.random(n) < prevalence).astype(int), rng.random(n)
        win, loss = luck < np.take(wins, y), luck > 1 - np.take(losses, y)
        return {"y_true": y, "y_blind": y ^ win, "y_personalized": y ^ loss}

    return draw


def regression(sign):
    """One model misses a standard normal effect of 0.3, so squared error gains 0.09."""

    def draw(rng, n):
        effect = 0.3 * rng.normal(size=n)
        blind, own = (np.zeros(n), effect)[::sign]
        y = effect + rng.normal(size=n)
        return {"y_true": y, "y_blind": blind, "y_personalized": own}

    return draw


def rare_blunders(rng, n):
    """Gain 0.14 in absolute error, but lose 1.86 in 2% of rows: 0.1 on average."""
    own = np.where(rng.random(n) < 0.02, 2.0, 0)
    return {"y_true": 0 * own, "y_blind": 0 * own + 0.14, "y_personalized": own}


def risks(mean, step):
    """The blind model misses a step up or down in risk, and so loses its square."""

    def draw(rng, n):
        risk = mean + step * rng.choice([-1, 1], n)
        y = (rng.random(n) < risk).astype(int)
        return {"y_true": y, "y_blind": np.full(n, mean), "y_personalized": risk}

    return draw


def weighted(draw):
    return lambda rng, n: draw(rng, n) | {"sample_weight": rng.lognormal(0, 0.7, n)}


def clustered(draw, size=5):
    """Half of a cluster's rows, on average, are copies of its first."""

    def draw_clusters(rng, n):
        first = np.arange(n) // size * size
        source = np.where(rng.random(n) < 0.5, first, np.arange(n))
        rows = {name: column[source] for name, column in draw(rng, n).items()}
        return rows | {"clusters": first + rng.integers(2**60)}

    return draw_clusters


@dataclass
class Kind:
    draw: Any
    gain: float
    settings: dict = field(default_factory=dict)
    pilots: tuple = ()

    @property
    def sequential(self):
        return "sequential" in self.settings

    def audit(self, rng, sizes):
        parts = [self.draw(rng, n) for n in sizes]
        rows = {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}
        groups = np.repeat(np.arange(len(sizes)), sizes)
        return audit_predictions(**rows, group_features=groups, **self.settings)

    def plan(self, pilot):
        """Return the plan, and the order that sorts its groups."""
        plan = plan_sample_size(pilot, gain=self.gain)
        return plan, np.argsort([group for (group,) in plan.group])


RIGHT_OR_WRONG = decisions([0.1, 0.1], [0.05, 0.05])
UNEVEN = decisions([0.12, 0.15], [0.08, 0.05])
NET_BENEFIT = {"metric": "net_benefit", "threshold": 0.2}
BALANCED, BRIER = {"metric": "balanced_accuracy"}, {"metric": "brier"}
SQUARED, SEQUENTIAL = {"metric": "squared_error"}, {"sequential": True}
KINDS = {
    "net-benefit": Kind(UNEVEN, 0.037, NET_BENEFIT),
    "net-benefit-no-loss": Kind(
        decisions([0.1, 0.03], [0.1, 0.03], 0.1), 0, NET_BENEFIT | {"epsilon": -0.01}
    ),
    "balanced": Kind(UNEVEN, 0.07, BALANCED),
    "balanced-rare": Kind(decisions([0.1, 0.2], [0, 0.1], 0.05), 0.1, BALANCED),
    "squared": Kind(regression(1), 0.09, SQUARED),
    "squared-loss": Kind(regression(-1), -0.09, SQUARED | {"epsilon": -0.15}),
    "blunders": Kind(rare_blunders, 0.1, {"metric": "absolute_error", "epsilon": 0.07}),
    "brier": Kind(risks(0.4, 0.1), 0.01, BRIER),
    "brier-rare": Kind(risks(0.08, 0.075), 0.075**2, BRIER | {"epsilon": -0.005}),
    "weighted": Kind(weighted(RIGHT_OR_WRONG), 0.05),
    "clustered": Kind(clustered(RIGHT_OR_WRONG), 0.05),
    "large-clusters": Kind(
        clustered(RIGHT_OR_WRONG, 40), 0.05, pilots=(200, 600, 1600, 20_000)
    ),
    "both-net-benefit": Kind(weighted(clustered(UNEVEN)), 0.037, NET_BENEFIT),
    "both-squared": Kind(weighted(clustered(regression(1))), 0.09, SQUARED),
    "sequential": Kind(RIGHT_OR_WRONG, 0.05, SEQUENTIAL),
    "sequential-net-benefit": Kind(UNEVEN, 0.037, NET_BENEFIT | SEQUENTIAL),
    "sequential-balanced": Kind(UNEVEN, 0.07, BALANCED | SEQUENTIAL),
    "sequential-brier": Kind(risks(0.4, 0.1), 0.01, BRIER | SEQUENTIAL),
}


def looks_to_stop(rng, kind, total, batch):
    looks = 0
    while total.verdict != "certified":
        total, looks = total + kind.audit(rng, batch), looks + 1
    return looks


def measure(rng, kind, pilot_rows):
    """Return the certificates, the planned rows, and rows to stop over the forecast."""
    certified, planned, taken, expected = [], [], 0, 0
    while len(planned) < PILOTS:
        pilot = kind.audit(rng, [pilot_rows] * GROUPS)
        plan, order = kind.plan(pilot)
        if not (sizes := plan.n_required[order]).any():
            continue
        planned.append(sizes.mean())
        for _ in range(AUDITS_PER_PILOT):
            fresh = kind.audit(rng, sizes)
            audit = pilot + fresh if plan.sequential else fresh
            certified.append(audit.verdict == "certified")
        if plan.sequential:
            batch = np.ceil(sizes / LOOKS_PER_PLAN).astype(int)
            for _ in range(3):
                taken += looks_to_stop(rng, kind, pilot, batch) * batch.sum()
                expected += plan.n_expected.sum()
    return certified, np.mean(planned), f"{taken / expected:.2f}x" if expected else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(KINDS))
    names = parser.parse_args().kinds or list(KINDS)
    if unknown := set(names) - set(KINDS):
        parser.error(f"no such kind: {', '.join(unknown)}")
    warnings.simplefilter("ignore", AuditWarning)
    print("| Kind | Pilot rows | Planned rows | Certified | Rows to stop / forecast |")
    print("|---|--:|--:|--:|--:|")
    all_met = True
    for name in names:
        kind = KINDS[name]
        # A large sequential pilot would be certified already.
        for pilot_rows in kind.pilots or (200, 600 if kind.sequential else 20_000):
            passed, rows, stop = measure(np.random.default_rng(0), kind, pilot_rows)
            cells = f"{pilot_rows:,} | {rows:,.0f} | {np.mean(passed):.0%} | {stop}"
            print(f"| {name} | {cells} |", flush=True)
            test = binomtest(sum(passed), len(passed), POWER, alternative="less")
            all_met &= test.pvalue > 0.05 / (2 * len(KINDS))
    return 0 if all_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
