"""Measure how often the bounds on the average harm are too low, and how tight they are.

    python benchmarks/impact_level.py [levels] [slack] [tails]

Groups have fixed sizes and known gains. The level is 5%. README.md quotes the
worst figures.
"""

import argparse
from itertools import product

import numpy as np

from sklearn_bop import audit_predictions
from sklearn_bop._stats import gaffke, impact
from sklearn_bop._stats.approximate import unseen_row

ALPHA = 0.05
ACCURACY = np.array([-1, 0, 1])
NET_BENEFIT = np.array([-1, -0.25, 0, 0.25, 1])


def discrete(values, *blocks):
    """Each block is (groups, rows in each, chance of each value)."""
    sizes = np.repeat([b[1] for b in blocks], [b[0] for b in blocks])
    rates = np.repeat([b[2] for b in blocks], [b[0] for b in blocks], axis=0)

    def bound(rng):
        counts = rng.multinomial(sizes, rates)
        if values is ACCURACY:
            return impact.max_harm_of_counts(sizes, counts[:, 2], counts[:, 0], ALPHA)
        return impact.max_harm_of_values(counts, values, ALPHA)

    return bound, np.average(np.maximum(-rates @ values, 0), weights=sizes)


def real(noise, *blocks):
    """Each block is (groups, rows in each, gain, scale of the zero-mean noise)."""
    sizes, gains, scales = (
        np.repeat([b[i] for b in blocks], [b[0] for b in blocks]) for i in (1, 2, 3)
    )
    group = np.repeat(np.arange(len(sizes)), sizes)

    def bound(rng):
        rows = gains[group] + scales[group] * noise(rng, len(group))
        mean = np.bincount(group, rows) / sizes
        moments = (np.bincount(group, (rows - mean[group]) ** k) for k in (2, 3))
        heaviness = np.mean(np.abs(rows) ** 3) / max(np.mean(rows**2) ** 1.5, 1e-300)
        unseen = unseen_row(heaviness, 0, len(rows))
        return impact.max_harm_of_moments(sizes, mean, *moments, ALPHA, unseen)

    return bound, np.average(np.maximum(-gains, 0), weights=sizes)


def normal(rng, n):
    return rng.normal(size=n)


def lognormal_losses(rng, n):
    return np.exp(0.5) - rng.lognormal(size=n)


def lognormal_gains(rng, n):
    return -lognormal_losses(rng, n)


def rare_losses(rng, n):
    return 0.1 * rng.normal(size=n) - 5 * ((rng.random(n) < 0.01) - 0.01)


def five_skewed_losses(rng, n):
    return (rng.random(n) < 5 / n) * (lognormal_losses(rng, n) - 1) + 5 / n


def populations():
    kinds = {
        "accuracy": (ACCURACY, [0.15, 0.8, 0.05], [0.03, 0.85, 0.12], [0.6, 0.4, 0]),
        "net benefit": (
            NET_BENEFIT,
            [0.04, 0.1, 0.8, 0.05, 0.01],
            [0.005, 0.03, 0.835, 0.1, 0.03],
            [0.4, 0.2, 0.4, 0, 0],
        ),
    }
    for kind, (values, harmed, helped, only_loses) in kinds.items():
        for name, blocks in {
            "one harmed group": [(1, 1000, harmed)],
            "20 large harmed groups": [(20, 100_000, harmed)],
            "6 harmed and 6 helped": [(6, 500, harmed), (6, 500, helped)],
            "one tiny harmed group": [(1, 12, only_loses), (3, 3000, helped)],
            "5,000 one-row groups": [(2500, 1, harmed), (2500, 1, helped)],
            "5,000 one-row groups that only lose": [(5000, 1, only_loses)],
        }.items():
            yield f"{kind}, {name}", *discrete(values, *blocks)
    for noise in (normal, lognormal_losses, lognormal_gains, rare_losses):
        for name, blocks in {
            "one harmed group of 300": [(1, 300, -0.3, 1)],
            "one harmed group of 3,000": [(1, 3000, -0.1, 1)],
            "6 harmed and 6 helped": [(6, 500, -0.2, 1), (6, 500, 0.2, 1)],
            "one tiny harmed group": [(1, 5, -3, 3), (3, 1000, 0.2, 1)],
            "one tiny harmed group, the rest tied": [(1, 5, -3, 3), (1, 3000, 0, 0)],
            "5,000 one-row groups": [(2500, 1, -2, 1), (2500, 1, 0.1, 1)],
        }.items():
            yield f"{noise.__name__.replace('_', ' ')}, {name}", *real(noise, *blocks)
    few = real(five_skewed_losses, (1, 3000, -5 / 3000, 1))
    yield "the models differ on about five rows of 3,000", *few


def levels(runs):
    print(
        "| Population | Runs | Too low | True harm | Median bound |\n"
        + "|---" * 5
        + "|"
    )
    for name, bound, harm in populations():
        rng = np.random.default_rng(0)
        # Real-valued bounds are a hundred times cheaper.
        count = runs if name.startswith(("accuracy", "net")) else 10 * runs
        bounds = np.array([bound(rng) for _ in range(count)])
        print(
            f"| {name} | {count} | {np.mean(bounds < harm):.1%} | {harm:.5f} "
            f"| {np.median(bounds):.5f} |",
            flush=True,
        )


def largest_gaffke_bound(counts, values, alpha):
    """Try every set of groups."""
    members = np.arange(2 ** len(counts))[:, None] >> np.arange(len(counts)) & 1
    sets = members @ counts
    outside = np.maximum(counts.sum() - sets.sum(axis=1), 0)
    sets = np.column_stack([sets, outside])
    return -gaffke.lower_bound(sets, np.append(values, 0), alpha).min()


def slack(runs):
    """Compare the bound for 12 groups with the largest of their 4,096 sets' bounds."""
    rng = np.random.default_rng(0)
    excess = []
    for _ in range(runs // 4):
        size = rng.choice([5, 30, 1000, 1e6])
        rates = size * np.array([0.3, 1, 5, 1, 0.3]) * rng.lognormal(size=(12, 1))
        rates[:, 3:] *= 1 + rng.choice([-1, 0, 1, 4]) / np.sqrt(size)
        counts = rng.poisson(rates)
        odds = rng.choice([0.1, 0.5, 4])
        values = np.array([-1, -odds, 0, odds, 1])
        pooled = counts.sum(axis=0)
        margin = pooled @ values / pooled.sum() - gaffke.lower_bound(
            pooled, values, ALPHA
        )
        bound = impact.max_harm_of_values(counts, values, ALPHA)
        excess.append((bound - largest_gaffke_bound(counts, values, ALPHA)) / margin[0])
    print(
        "Excess over the largest set's bound, in margins of the overall gain: least "
        "{:.2g}, median {:.2g}, most {:.2g}".format(*np.quantile(excess, [0, 0.5, 1]))
    )


def costs(kind, sigma, n, rng):
    """Return log-normal costs, both forecasts, and the true gain of the second one.

    The blind model misses a factor of the mean. It is the same in all rows, differs
    from row to row, or is large in 3% of them.
    """
    base = rng.lognormal(0, 0.5, n)
    factor, guess, gap = {
        "even": (1.5, 1, 0.25),
        "varied": (rng.lognormal(-0.045, 0.3, n), 1, np.expm1(0.09)),
        "rare": (1 + 2 * (rng.random(n) < 0.03), 1.06, 4 * 0.03 * 0.97),
    }[kind]
    cost = base * factor * rng.lognormal(-(sigma**2) / 2, sigma, n)
    # The mean square of the base is e^0.5.
    return cost, base * guess, base * factor, np.exp(0.5) * gap


def tails(runs):
    """Count the bounds that are too low. Swapping the models gives those on harm."""
    print("| Factor | Sigma | Rows | Benefit | Group's gain |\n" + "|---" * 5 + "|")
    rng = np.random.default_rng(0)
    for design in product(("even", "varied", "rare"), (0.5, 1, 1.5), (1000, 5000)):
        low = []
        for _ in range(runs):
            *rows, gain = costs(*design, rng)
            audit = audit_predictions(
                *rows, group_features=np.zeros(design[2]), metric="squared_error"
            )
            low.append(np.less([audit.impact.max_benefit, audit.bop_interval[1]], gain))
        rates = (f"{rate:.1%}" for rate in np.mean(low, axis=0))
        print(f"| {' | '.join([*map(str, design), *rates])} |", flush=True)


def main():
    parts = {"levels": levels, "slack": slack, "tails": tails}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="PART")
    parser.add_argument("--runs", type=int, default=400)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.runs)


if __name__ == "__main__":
    main()
