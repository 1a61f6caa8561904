"""Designs in which luck in training can pass for a gain from the attribute."""

import warnings

import numpy as np
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from sklearn_bop import PersonalizationAuditor

CREDITS_IT, DROPS_IT = ("personalized", "either", "selective"), ("blind", "either")
HOLDS_BACK, KEEPS_IT = ("blind", "undecided"), ("personalized", "selective")


def people(rng, attribute, n):
    """Draw a table whose first column is the attribute, and each row's log odds."""
    age, *others = features = rng.normal(size=(5, n))
    odds = 1.2 * age + 0.7 * others[0] - 0.5 * others[1] * others[2] - 0.5
    if attribute == "coin":
        group = rng.integers(2, size=n)
    elif attribute == "follows age":
        group = np.digitize(age + rng.normal(size=n), [-1, 0, 1])
    elif attribute == "follows another":
        group = np.digitize(others[0] + rng.normal(size=n), [-1, 0, 1])
    elif attribute == "matters":
        group = rng.integers(2, size=n)
        odds = odds + 1.4 * (group - 0.5)
    else:
        group = 1 * (rng.random(n) < 0.03)
        odds = odds + 3.5 * group
    return np.column_stack([group, *features]), odds


def cases(rng, attribute, n):
    X, odds = people(rng, attribute, n)
    return X, 1 * (rng.random(n) < expit(odds))


def costs(rng, attribute, n):
    X, mean = people(rng, attribute, n)
    return X, mean + rng.normal(size=n)


def forest(rng):
    return RandomForestClassifier(10, random_state=rng.integers(2**31))


def regression_forest(rng):
    return RandomForestRegressor(10, random_state=rng.integers(2**31))


def network(rng):
    """Make a network that stops early, and draws its weights afresh for each twin."""
    np.random.seed(rng.integers(2**31))  # noqa: NPY002
    return Unseeded((8,), max_iter=15, learning_rate_init=0.005)


class Unseeded(MLPClassifier):
    """A network that ignores the seed that the auditor gives it."""

    def fit(self, X, y):
        self.random_state = None
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return super().fit(X, y)


def linear(rng):
    return LogisticRegression()


def held_out(rng, model, attribute, draw=cases, **settings):
    auditor = PersonalizationAuditor(model(rng), group_features=0, **settings)
    auditor.fit(*draw(rng, attribute, 2000))
    return auditor.audit(*draw(rng, attribute, 8000))


def out_of_fold(rng, model, attribute, **settings):
    auditor = PersonalizationAuditor(model(rng), group_features=0, cv=3, **settings)
    return auditor.fit(*cases(rng, attribute, 3000)).audit()


def noise(name, *given, audit=held_out, **settings):
    return name, lambda rng: audit(rng, *given, **settings), HOLDS_BACK, CREDITS_IT


def need(name, *given, audit=held_out, **settings):
    return name, lambda rng: audit(rng, *given, **settings), KEEPS_IT, DROPS_IT


DESIGNS = [
    noise("A coin flip; forest", forest, "coin"),
    noise("A coin flip; forest, Brier", forest, "coin", metric="brier"),
    noise("A coin flip; forest of costs", regression_forest, "coin", costs),
    noise("A coin flip; forest, out of fold", forest, "coin", audit=out_of_fold),
    noise("A coin flip; unseeded network", network, "coin"),
    noise("Noise that follows age; forest", forest, "follows age"),
    noise("The same by Brier", forest, "follows age", metric="brier"),
    noise("Noise that follows a lesser feature", forest, "follows another"),
    need("A real gain; forest", forest, "matters"),
    need("A real gain; forest, out of fold", forest, "matters", audit=out_of_fold),
    need("A real gain; unseeded network", network, "matters"),
    need("3% need it; forest", forest, "few need it"),
    need("3% need it; logistic", linear, "few need it"),
]
