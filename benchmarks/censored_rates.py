"""Measure how often a bound on a gain is wrong when times are censored.

    python benchmarks/censored_rates.py [--samples 1000] [--only WORD]

Hazards are constant, so each person's true risk by the horizon has a closed form, and a
group's true gain follows by quadrature. Each cell gives how often that gain lies below
the lower 95% bound and above the upper one, in the group that is censored more. In
brackets is how often the group reaches the floors, where that is not always.
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sklearn_bop import audit_predictions

HORIZON, THRESHOLD, SPAN = 1.0, 0.3, (0.2, 0.4)
COLUMNS = {
    "Brier": {},
    "Net benefit": {"threshold": THRESHOLD},
    "Span": {"threshold": SPAN},
    'Brier, `censoring="group"`': {"censoring": "group"},
}


class Design(NamedTuple):
    rows: int = 2000  # in each of two groups
    censoring: float = 0.9  # the second group's hazard of it; the first has a third
    with_risk: float = 0.0  # how the log of that hazard rises with the predictor
    competing: float = 0.0  # the hazard of a competing event
    visits: int = 0  # times are rounded up to so many visits before the horizon
    clusters: int = 0
    weighted: bool = False


DESIGNS = {
    "Censoring by group": Design(),
    "By group, 500 rows a group": Design(rows=500),
    "By group and by risk": Design(with_risk=0.6),
    "By group, and against risk": Design(with_risk=-0.6),
    "Competing risks": Design(competing=0.4),
    "Competing risks, by risk": Design(competing=0.4, with_risk=0.6),
    "Ties at four visits, by risk": Design(visits=4, with_risk=0.6),
    "Short follow-up, 5% reach the horizon": Design(censoring=2.6),
    "Short follow-up, 0.5% reach it": Design(censoring=4.9),
    "Short follow-up, by risk": Design(censoring=2.6, with_risk=0.6),
    "20,000 rows a group": Design(rows=20_000),
    "20,000 rows a group, by risk": Design(rows=20_000, with_risk=0.6),
    "Weights, by risk": Design(weighted=True, with_risk=0.6),
    "Weights and 100 clusters": Design(weighted=True, clusters=100),
    "Weights and 30 clusters, by risk": Design(
        weighted=True, clusters=30, with_risk=0.6
    ),
}


def hazards(design, x, group, frailty=0.0):
    event = 0.25 * np.exp(0.8 * x + 0.4 * group + frailty)
    return event, design.competing * np.exp(0.4 * x)


def risk(design, x, group, frailty=0.0):
    event, other = hazards(design, x, group, frailty)
    return event / (event + other) * -np.expm1(-HORIZON * (event + other))


def predictions(design, x, group):
    """The blind model misses the group's effect, and the other overstates it."""
    return risk(design, x, 0), risk(design, x, 2 * group)


def frailty_scale(design):
    return 0.4 if design.clusters else 0.0


def true_gains(design):
    """Return the second group's gain in each of `COLUMNS`."""
    x, frailty = (ndtri((np.arange(n) + 0.5) / n) for n in (50_000, 200))
    true = risk(design, x[:, None], 1, frailty_scale(design) * frailty).mean(axis=1)
    blind, personalized = predictions(design, x, 1)

    def net_benefit(threshold):
        more = 1.0 * (personalized >= threshold) - (blind >= threshold)
        return np.mean(more * (true - (1 - true) * threshold / (1 - threshold)))

    brier = np.mean((blind - true) ** 2 - (personalized - true) ** 2)
    grid = SPAN[0] + (np.arange(200) + 0.5) / 200 * (SPAN[1] - SPAN[0])
    return brier, net_benefit(THRESHOLD), np.mean(list(map(net_benefit, grid))), brier


def sample(design, rng):
    n, group = 2 * design.rows, np.repeat([0, 1], design.rows)
    # A weighted survey draws too many people at high risk.
    x = rng.normal(0.5 * design.weighted, 1, n)
    clusters = rng.integers(design.clusters or 1, size=n)
    # Sites differ in their risk and, apart from that, in how well they follow people.
    effects = frailty_scale(design) * rng.normal(size=(2, design.clusters or 1))
    frailty, neglect = effects[:, clusters]
    event, other = hazards(design, x, group, frailty)
    leaving = design.censoring * np.where(group, 1, 1 / 3)
    leaving = leaving * np.exp(design.with_risk * x + neglect)
    time, end = rng.exponential(1 / (event + other)), rng.exponential(1 / leaving)
    if design.visits:
        time, end = (np.ceil(t * design.visits) / design.visits for t in (time, end))
    kind = np.where(rng.random(n) * (event + other) < event, 1, 2)
    given = {
        "group_features": group,
        "sample_weight": np.exp(-0.5 * x) if design.weighted else None,
        "clusters": clusters if design.clusters else None,
        "duration": np.minimum(time, end),
        "horizon": HORIZON,
    }
    return (kind * (time <= end), *predictions(design, x, group)), given


def errors(audit, truth):
    """Say if the lower bound is wrong, if the upper one is, and if there are bounds."""
    groups = audit._results.groups
    at = list(groups.tally.groups).index((1,))
    low, high = (groups.method.bounds(0.05, lower)[at] for lower in (True, False))
    return truth < low, truth > high, groups.judged[at]


def measure(design, samples, rng):
    truths, found = true_gains(design), np.zeros((len(COLUMNS), 3))
    for _ in range(samples):
        columns, given = sample(design, rng)
        for i, (settings, truth) in enumerate(
            zip(COLUMNS.values(), truths, strict=True)
        ):
            found[i] += errors(audit_predictions(*columns, **given, **settings), truth)
    return found / samples


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--only", default="", help="a word in the designs' names")
    args = parser.parse_args()
    print("| Design |", " | ".join(COLUMNS), "|")
    print("|---|" + "--:|" * len(COLUMNS))
    for seed, (name, design) in enumerate(DESIGNS.items()):
        if args.only not in name:
            continue
        rates = measure(design, args.samples, np.random.default_rng(seed))
        cells = (
            f"{below:.1%}, {above:.1%}" + (f" ({judged:.0%})" if judged < 1 else "")
            for below, above, judged in rates
        )
        print("|", name, "|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
