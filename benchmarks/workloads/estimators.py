"""What the auditor adds to the cost of its two models."""

import numpy as np
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_bop import PersonalizationAuditor, bop_score, bop_scorer
from sklearn_bop.datasets import make_personalization
from workloads.measuring import Row, at_most, duration, side_by_side

ATTRIBUTES = ["sex", "age_group"]


def _personalized(model, X, y):
    encoder = OneHotEncoder(sparse_output=False)
    columns = make_column_transformer((encoder, ATTRIBUTES), remainder="passthrough")
    return make_pipeline(columns, clone(model)).fit(X, y)


def _by_hand(model, X, y):
    blind = clone(model).fit(X.drop(columns=ATTRIBUTES), y)
    return blind, _personalized(model, X, y)


def against_fitting_by_hand(settings):
    X, y = make_personalization(100_000, random_state=0)

    def check(auditor, models):
        blind, personalized = models
        expected = blind.predict_proba(X.drop(columns=ATTRIBUTES))
        assert_allclose(auditor.blind_estimator_.predict_proba(X), expected, atol=1e-6)
        expected = personalized.predict_proba(X)
        assert_allclose(auditor.predict_proba(X), expected, atol=1e-6)

    # So cheap a model shows the auditor's own cost most.
    model = LogisticRegression()
    times = side_by_side(
        lambda: PersonalizationAuditor(model, group_features=ATTRIBUTES).fit(X, y),
        lambda: _by_hand(model, X, y),
        check=check,
        repeats=11,
    )
    work = "`fit` of a logistic regression, 100,000 rows"
    yield at_most(work, "fitting the two models by hand", times, 1.1)


def against_placebos_by_hand(settings):
    X, y = make_personalization(100_000, random_state=0)
    fresh = make_personalization(random_state=1)
    model, rng = LogisticRegression(), np.random.default_rng(0)
    auditor = PersonalizationAuditor(model, group_features=ATTRIBUTES, n_placebos=19)
    # Shuffled beforehand, so that the peer pays only for its fits.
    tables = [
        X.assign(**X[ATTRIBUTES].sample(frac=1, random_state=rng).set_axis(X.index))
        for _ in range(19)
    ]

    def by_hand():
        return *_by_hand(model, X, y), *(_personalized(model, t, y) for t in tables)

    def check(fitted, models):
        assert fitted.audit(*fresh).placebo.n_placebos == len(models) - 2
        assert_allclose(fitted.predict_proba(X), models[1].predict_proba(X), atol=1e-6)

    times = side_by_side(lambda: auditor.fit(X, y), by_hand, check=check, repeats=3)
    yield at_most("The same with 19 placebos", "the 21 fits by hand", times, 1.1)


def against_predicting(settings):
    auditor = PersonalizationAuditor(LogisticRegression(), group_features=ATTRIBUTES)
    auditor.fit(*make_personalization(100_000, random_state=0))
    X, y = make_personalization(10_000, random_state=1)
    twins = auditor.blind_estimator_, auditor.personalized_estimator_

    def check(score, predictions):
        assert_allclose(score, bop_score(y, *predictions, group_features=X[ATTRIBUTES]))

    ours, theirs = side_by_side(
        lambda: bop_scorer(auditor, X, y),
        lambda: [twin.predict(X) for twin in twins],
        check=check,
        repeats=25,
    )
    yield Row(
        "`bop_scorer`, 10,000 rows",
        duration(ours),
        "the two `predict` calls",
        duration(theirs),
        f"{1000 * (ours - theirs):+.1f} ms",
        "at most 5 ms more",
        ours - theirs <= 0.005,
    )
