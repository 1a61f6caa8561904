"""Designs in which an average, or the metric itself, points the wrong way."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from sklearn_bop import PersonalizationAuditor, audit_predictions

SHIPS_IT, DROPS_IT = ("personalized", "either"), ("blind", "either")
KEEPS_IT = "personalized", "selective"


def offsets(rng, groups, true, used, metric):
    """Audit a blind score against one with offsets, where the truth has others."""
    blind = 1.5 * rng.normal(size=len(true))
    y = 1 * (rng.random(len(true)) < expit(blind + true))
    twins = expit(blind), expit(blind + used)
    if metric == "accuracy":
        twins = [1 * (risk > 0.5) for risk in twins]
    return audit_predictions(y, *twins, group_features=groups, metric=metric)


def thin_race(rng, n=20_000):
    """Draw 4 races by 50 towns. The last race, of 12%, has about 48 rows in a town."""
    race = rng.choice(4, n, p=[0.4, 0.28, 0.2, 0.12])
    return {"race": race, "town": rng.integers(50, size=n)}


def harmed_level(rng, metric, wrong_offset):
    groups = thin_race(rng)
    true = np.take([1.2, -1.2, 1.2, 0], groups["race"])
    return offsets(rng, groups, true, true + wrong_offset * (true == 0), metric)


def needing_level(rng, metric, offset):
    groups = thin_race(rng)
    true = offset * (groups["race"] == 3)
    return offsets(rng, groups, true, true, metric)


def small_group(rng, metric, size, n=10_000):
    group = np.where(np.arange(n) < size, 2, rng.integers(2, size=n))
    true = np.take([1.0, -1, 0], group)
    return offsets(rng, group, true, true + 2.5 * (group == 2), metric)


def rare_disease(rng, n=8000):
    """Draw a disease of 14%, which is commoner in a fifth of people."""
    X = pd.DataFrame({"race": 1 * (rng.random(n) < 0.2), "age": rng.normal(size=n)})
    return X, 1 * (rng.random(n) < expit(X["age"] + 1.3 * X["race"] - 2.5))


def two_diseases(rng, n=8000):
    """Draw health or one of two diseases, both of them commoner in half of people."""
    X = pd.DataFrame({"race": rng.integers(2, size=n), "age": rng.normal(size=n)})
    odds = 1.5 * X["race"] + X["age"] - 2.8, 1.5 * X["race"] - X["age"] - 3
    risks = softmax(np.column_stack([np.zeros(n), *odds]), axis=1)
    return X, (rng.random((n, 1)) > risks.cumsum(axis=1)[:, :-1]).sum(axis=1)


def trained(rng, class_weight=None, draw=rare_disease, **settings):
    model = LogisticRegression(class_weight=class_weight)
    auditor = PersonalizationAuditor(model, group_features="race", **settings)
    return auditor.fit(*draw(rng)).audit(*draw(rng))


def own_loss(rng, n=60_000):
    """Audit a gain that is real but tiny, by a loss whose margin is unknown."""
    group, score = rng.integers(3, size=n), 2 * rng.normal(size=n)
    blind, personalized = expit(score), expit(score + 0.2 * (group == 0))
    y = 1 * (rng.random(n) < personalized)
    return audit_predictions(
        y, blind, personalized, group_features=group, metric=lambda y, p: (y - p) ** 2
    )


DESIGNS = [
    (
        "A race of 12% loses, in 50 small groups; probabilities",
        partial(harmed_level, metric="brier", wrong_offset=0.9),
        ("selective",),
        SHIPS_IT,
    ),
    (
        "A race of 12% loses, in 50 small groups; decisions",
        partial(harmed_level, metric="accuracy", wrong_offset=1.0),
        ("selective",),
        SHIPS_IT,
    ),
    (
        "A race of 12% needs it, in 50 small groups; probabilities",
        partial(needing_level, metric="brier", offset=0.8),
        KEEPS_IT,
        DROPS_IT,
    ),
    *(
        (
            f"A group of {size} rows loses much; {kind}",
            partial(small_group, metric=metric, size=size),
            ("selective",),
            SHIPS_IT,
        )
        for size in (100, 30)
        for kind, metric in [("probabilities", "brier"), ("decisions", "accuracy")]
    ),
    *(
        (
            f"Class weights, and every group gains; {kind}",
            partial(trained, class_weight="balanced", metric=metric),
            ("personalized", "undecided"),
            ("selective", *DROPS_IT),
        )
        for kind, metric in [("probabilities", "brier"), ("decisions", None)]
    ),
    *(
        (
            f"Class weights on three classes, and every group gains; {kind}",
            partial(trained, class_weight="balanced", draw=two_diseases, metric=metric),
            ("personalized", "undecided"),
            ("selective", *DROPS_IT),
        )
        for kind, metric in [("probabilities", "brier"), ("decisions", None)]
    ),
    (
        "Three classes without weights, and every group gains",
        partial(trained, draw=two_diseases, metric="brier"),
        ("personalized",),
        DROPS_IT,
    ),
    (
        "A threshold of 0.15, and every group gains",
        partial(trained, threshold=0.15),
        ("personalized",),
        DROPS_IT,
    ),
    (
        "A tiny gain, by a loss of one's own",
        own_loss,
        (*DROPS_IT, "undecided"),
        KEEPS_IT,
    ),
]
