"""What the auditor adds to the cost of its two models."""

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


def _by_hand(model, X, y):
    encoder = OneHotEncoder(sparse_output=False)
    columns = make_column_transformer((encoder, ATTRIBUTES), remainder="passthrough")
    blind = clone(model).fit(X.drop(columns=ATTRIBUTES), y)
    return blind, make_pipeline(columns, clone(model)).fit(X, y)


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
