"""Levels that move and means that are off are told of, and noise is not."""

import numpy as np
import pytest
from scipy.special import expit

from sklearn_bop import audit_predictions
from sklearn_bop._results.shifts import largest_shifts, off_on_average


def told_yes(n, blind, personalized):
    """Return the cells of a group with these numbers of yeses, among both classes."""
    both, moved = min(blind, personalized), abs(personalized - blind)
    pairs = {(1, 1): both, (blind > both, personalized > both): moved}
    pairs[0, 0] = n - both - moved
    return {(y, *map(int, pair)): k // 2 for pair, k in pairs.items() for y in (0, 1)}


def shifts(audit):
    return largest_shifts(audit._results.levels)


@pytest.mark.parametrize(
    ("women", "men", "named"),
    [
        ((1000, 160, 100), (2000, 580, 660), ["women", "men"]),
        ((1000, 160, 220), (2000, 580, 780), ["men"]),
        ((1000, 200, 500), (2000, 600, 200), ["women", "men"]),
        ((20, 10, 0), (2000, 580, 580), []),
        ((10**5, 16_000, 15_700), (2000, 580, 580), []),
    ],
    ids=["apart", "both rise", "reversed", "few", "slight"],
)
def test_the_largest_shift_in_each_direction(decided, women, men, named):
    audit = decided({"women": told_yes(*women), "men": told_yes(*men)})
    assert [shift.level[1] for shift in shifts(audit)] == named


def test_the_first_screen_names_the_largest_shift_in_whatever_level():
    """A small level moves by 11 points, and the two large ones by about one."""
    rng, n = np.random.default_rng(0), 40_000
    sex, old = rng.choice(["F", "M"], n), rng.random(n) < 0.03
    luck, y = rng.random(n), rng.integers(2, size=n)
    twins = luck < 0.4, luck < 0.4 + 0.11 * old + np.where(sex == "F", -0.012, 0.012)
    groups = {"sex": sex, "age": np.where(old, "over 62", "younger")}
    audit = audit_predictions(y, *(1 * yes for yes in twins), group_features=groups)
    before, after = (f"{yes[old].mean():.1%}" for yes in twins)
    assert f"rises from {before} to {after} for over 62" in " ".join(
        audit.summary().split()
    )


@pytest.mark.parametrize("design", ["plain", "weights", "clusters", "shared clusters"])
def test_noise_seldom_makes_a_shift(design):
    rng, n, alarms = np.random.default_rng(0), 1800, 0
    unit = np.arange(n) // (10 if "clusters" in design else 1)
    group = (np.arange(n) if design == "shared clusters" else unit) % 6
    for _ in range(100):
        twins = 1 * (rng.random((2, n)) < 0.3)[:, unit]
        audit = audit_predictions(
            rng.integers(2, size=n),
            *twins,
            group_features=group,
            sample_weight=rng.lognormal(0, 0.7, n) if design == "weights" else None,
            clusters=unit if "clusters" in design else None,
        )
        alarms += bool(shifts(audit))
    assert alarms <= 5


@pytest.mark.parametrize(
    "clusters", [None, np.arange(6000) // 3, np.arange(6000) % 999]
)
def test_a_plain_shift_is_seen_with_weights_and_clusters(clusters):
    rng, group = np.random.default_rng(0), np.arange(6000) >= 3000
    luck = rng.random(6000)
    audit = audit_predictions(
        rng.integers(2, size=6000),
        1 * (luck < 0.3),
        1 * (luck < 0.2 + 0.2 * group),
        group_features=group,
        sample_weight=rng.uniform(1, 3, 6000),
        clusters=clusters,
    )
    assert len(shifts(audit)) == 2


def off(audit):
    flags = off_on_average(audit._results.tally, audit.alpha)
    return [set(audit._results.groups.keys(side)) for side in flags]


@pytest.mark.parametrize("metric", ["brier", "squared_error"])
def test_a_mean_that_is_off_is_named(metric, read):
    rng = np.random.default_rng(0)
    group = np.repeat(["most", "missed", "few"], [5000, 2000, 40])
    score = rng.normal(size=len(group)) - 1
    risk = expit(score + (group != "most"))
    y = 1 * (rng.random(len(group)) < risk)
    audit = audit_predictions(
        y, expit(score), risk, group_features=group, metric=metric
    )
    assert off(audit) == [{("missed",)}, set()]
    assert "missed at" in read(audit)


@pytest.mark.parametrize("risk", [0.005, 0.3])
def test_noise_seldom_puts_a_mean_off(risk):
    rng, group, alarms = np.random.default_rng(0), np.arange(3000) % 20, 0
    for _ in range(100):
        p = risk * rng.uniform(0.8, 1.2, 3000)
        y = 1 * (rng.random(3000) < p)
        alarms += any(
            off(audit_predictions(y, p, p, group_features=group, metric="brier"))
        )
    assert alarms <= 5
