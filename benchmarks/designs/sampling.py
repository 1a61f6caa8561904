"""Designs in which the rows tell less than their number suggests."""

from functools import partial

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import ShuffleSplit

from sklearn_bop import PersonalizationAuditor, audit_predictions

CREDITS_IT, DROPS_IT = ("personalized", "selective"), ("blind", "either")
NO_GAIN = "blind", "undecided"


def decisions(rng, gain, clusters):
    """Audit decisions that differ on 40% of the rows, given each row's true gain."""
    n = len(gain)
    y, draw = rng.integers(2, size=n), rng.random(n)
    wins = draw < 0.2 + gain.clip(-0.4, 0.4) / 2
    losses = ~wins & (draw < 0.4)
    groups = rng.integers(2, size=n)
    return audit_predictions(
        y, y ^ wins, y ^ losses, group_features=groups, clusters=clusters
    )


def crossed(n_doctors, n_hospitals, spreads, gain, rng, n=8000):
    """Every doctor works in every hospital, and each of them moves the gain."""
    ids = rng.integers((n_doctors, n_hospitals), size=(n, 2))
    by_doctor = rng.normal(0, spreads[0], n_doctors)[ids[:, 0]]
    by_hospital = rng.normal(0, spreads[1], n_hospitals)[ids[:, 1]]
    return decisions(rng, gain + by_doctor + by_hospital, ids)


def nested(rng, n=8000):
    """Each of 20 hospitals has 20 doctors of its own, and only hospitals differ."""
    doctor = rng.integers(400, size=n)
    gain = rng.normal(0, 0.1, 20)[doctor // 20]
    return decisions(rng, gain, np.c_[doctor, doctor // 20])


def few_sites(n_sites, gain, rng, rows=4000):
    """Most sites gain a little, and a few lose much."""
    site = np.arange(n_sites).repeat(rows)
    return decisions(rng, gain + 0.05 * (1 - rng.exponential(size=n_sites))[site], site)


def few_sites_by_brier(n_sites, rng, rows=2000):
    """The same for risks: the personalized model's are too high in a few sites."""
    site = np.arange(n_sites).repeat(rows)
    # A risk of 0.4 in place of 0.3 gains nothing where 35% have the outcome.
    rate = 0.35 + 0.03 * (1 - rng.exponential(size=n_sites)).clip(-10)
    y, group = rng.random(len(site)) < rate[site], rng.integers(2, size=len(site))
    risks = np.full(len(site), 0.3), np.full(len(site), 0.4)
    return audit_predictions(
        y, *risks, group_features=group, metric="brier", clusters=site
    )


def costs(share, n, rng):
    """Log-normal costs, which one model knows to be thrice as high in a `share`."""
    costly, base = rng.random(n) < share, rng.lognormal(0, 1, n)
    mean = base * np.where(costly, 3, 1)
    return audit_predictions(
        mean * rng.lognormal(-1 / 2, 1, n),
        base * (1 + 2 * share),
        mean,
        group_features=costly,
        metric="squared_error",
    )


def useless_for_costs(n, rng):
    """Log-normal costs, which do not depend on the attribute."""
    group, base = rng.integers(2, size=n), rng.lognormal(0, 1, n)
    cost, own = base * rng.lognormal(-1 / 2, 1, n), base * (0.98 + 0.04 * group)
    return audit_predictions(
        cost, base, own, group_features=group, metric="squared_error"
    )


def one_split(difference, rng, n=2000):
    """One split trains a regression on a fifth of the rows, and tests the rest."""
    X = np.c_[np.arange(n) % 2, rng.normal(size=n)]
    y = X @ [difference, 1] + rng.normal(size=n)
    auditor = PersonalizationAuditor(
        LinearRegression(),
        group_features=[0],
        metric="squared_error",
        cv=ShuffleSplit(1, test_size=0.8, random_state=0),
    )
    return auditor.fit(X, y).audit()


def _crossed(n_doctors, n_hospitals):
    name = f"{n_doctors} doctors by {n_hospitals} hospitals"
    draw = partial(crossed, n_doctors, n_hospitals)
    return [
        (f"{name}; no gain", partial(draw, (0.1, 0.05), 0), NO_GAIN, CREDITS_IT),
        (f"{name}; a gain", partial(draw, (0.05, 0.02), 0.15), CREDITS_IT, DROPS_IT),
    ]


DESIGNS = [
    *_crossed(20, 4),
    *_crossed(40, 15),
    ("Doctors within 20 hospitals; no gain", nested, NO_GAIN, CREDITS_IT),
    ("4 sites; no gain", partial(few_sites, 4, 0), NO_GAIN, CREDITS_IT),
    ("6 sites; no gain", partial(few_sites, 6, 0), NO_GAIN, CREDITS_IT),
    (
        "6 sites, Brier score; no gain",
        partial(few_sites_by_brier, 6),
        NO_GAIN,
        CREDITS_IT,
    ),
    ("6 sites; a gain", partial(few_sites, 6, 0.15), CREDITS_IT, DROPS_IT),
    ("Log-normal costs; 3% need it", partial(costs, 0.03, 2000), CREDITS_IT, DROPS_IT),
    (
        "Log-normal costs; 20% need it",
        partial(costs, 0.2, 20_000),
        CREDITS_IT,
        DROPS_IT,
    ),
    (
        "Log-normal costs; no gain",
        partial(useless_for_costs, 2000),
        ("blind",),
        CREDITS_IT,
    ),
    ("One split tests 80%; no gain", partial(one_split, 0), NO_GAIN, CREDITS_IT),
    ("One split tests 80%; a gain", partial(one_split, 1), CREDITS_IT, DROPS_IT),
]
