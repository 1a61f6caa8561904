"""Designs in which poor chances would weaken an averaged twin.

The other columns fix the attribute. Under the true chances the twin is therefore the
model itself, and every group's true gain is 0. In the last design they do not.
"""

from functools import partial

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from sklearn_bop import PersonalizationAuditor

DROPS_IT, KEEPS_IT = ("blind", "either"), ("personalized", "selective")
MODELS = {
    "logistic": LogisticRegression(),
    "boosted": HistGradientBoostingClassifier(max_depth=3, max_iter=50),
}
LEARNERS = {
    "A constant group_estimator": DummyClassifier(),
    "An overfitted tree as group_estimator": DecisionTreeClassifier(max_features=1),
    "A badly calibrated group_estimator": LogisticRegression(C=1e-3),
    "The default group_estimator": None,
}


def people(rng, n, noise):
    """Draw an attribute in column 0, which follows three of six other columns."""
    others = rng.normal(size=(n, 6))
    attribute = others[:, :3].sum(axis=1) + noise * rng.normal(size=n) > 0
    y = 3 * attribute + others[:, 3] + rng.logistic(size=n) > 1.5
    return np.c_[attribute, others], y


def averaged(rng, model, learner, n_fit=2000, noise=0.0):
    auditor = PersonalizationAuditor(
        FrozenEstimator(model.fit(*people(rng, 4000, noise))),
        group_features=0,
        blinding="marginalize",
        group_estimator=learner,
        random_state=0,
    )
    return auditor.fit(*people(rng, n_fit, noise)).audit(*people(rng, 10_000, noise))


DESIGNS = [
    *(
        (
            f"{name}; {kind}",
            partial(averaged, model=model, learner=learner),
            DROPS_IT,
            KEEPS_IT,
        )
        for name, learner in LEARNERS.items()
        for kind, model in MODELS.items()
    ),
    *(
        (
            f"The default group_estimator, from 200 rows; {kind}",
            partial(averaged, model=model, learner=None, n_fit=200),
            (*DROPS_IT, "undecided"),
            KEEPS_IT,
        )
        for kind, model in MODELS.items()
    ),
    (
        "A constant group_estimator, and a true gain; logistic",
        partial(averaged, model=MODELS["logistic"], learner=DummyClassifier(), noise=2),
        ("personalized",),
        DROPS_IT,
    ),
]
