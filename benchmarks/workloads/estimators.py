"""What the auditor adds to the cost of its two models."""

import warnings
from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_bop import (
    AuditWarning,
    PersonalizationAuditor,
    audit_attributes,
    bop_score,
    bop_scorer,
    review,
)
from sklearn_bop.datasets import make_personalization
from workloads.measuring import allocated, at_most, side_by_side, size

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


def with_more_splits(settings):
    X, y = make_personalization(5000, random_state=0)

    def audit(n_splits):
        cv = ShuffleSplit(n_splits, test_size=0.5, random_state=0)
        model = LogisticRegression()
        auditor = PersonalizationAuditor(model, group_features=ATTRIBUTES, cv=cv)
        return auditor.fit(X, y).audit()

    def check(many, few):
        assert many.worst_group == few.worst_group
        assert_allclose(many.bop, few.bop, atol=0.02)

    times = side_by_side(
        partial(audit, 100), partial(audit, 10), check=check, repeats=3
    )
    work = "`fit` and `audit` with 100 random splits of 5,000 rows"
    yield at_most(work, "10 splits", times, 12)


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

    times = side_by_side(
        lambda: bop_scorer(auditor, X, y),
        lambda: [twin.predict(X) for twin in twins],
        check=check,
        repeats=51,
    )
    yield at_most("`bop_scorer`, 10,000 rows", "the two `predict` calls", times, 1.2)


def _with_sites(n_rows, n_sites, seed):
    X, y = make_personalization(n_rows, random_state=seed)
    site = np.random.default_rng(seed).integers(n_sites, size=n_rows)
    return X.drop(columns=ATTRIBUTES).assign(site=site), y


def against_each_value(settings):
    peaks, boosted = (
        [],
        HistGradientBoostingClassifier(max_iter=50, early_stopping=False),
    )
    for name, model, n_sites in [
        ("a boosted model", boosted, 5),
        ("a boosted model", boosted, 50),
        ("a logistic Pipeline", None, 5),
    ]:
        (X, y), (X_new, _) = (
            _with_sites(5000, n_sites, 0),
            _with_sites(50_000, n_sites, 1),
        )
        if model is None:
            columns = make_column_transformer(
                (OneHotEncoder(), ["site"]), remainder="passthrough"
            )
            model = make_pipeline(columns, LogisticRegression())
        auditor = PersonalizationAuditor(
            FrozenEstimator(model.fit(X, y)),
            group_features="site",
            blinding="marginalize",
        )
        with warnings.catch_warnings(action="ignore", category=AuditWarning):
            auditor.fit(X, y)  # so many codes look like a measurement
        average = partial(auditor.blind_estimator_.predict_proba, X_new)

        def each(model=model, n_sites=n_sites, X=X_new):
            return sum(model.predict_proba(X) for _ in range(n_sites)) / n_sites

        def check(ours, theirs):
            assert_allclose(ours.mean(axis=0), theirs.mean(axis=0), atol=0.01)

        times = side_by_side(average, each, check=check, repeats=3)
        work = f"The averaged twin of {name}, {n_sites} values, 50,000 rows"
        yield at_most(work, f"{n_sites} `predict_proba` calls", times, 1.3)
        peaks.append(allocated(average))
    yield at_most("Its memory with 50 values", "5 values", peaks[1::-1], 1.2, size)


def against_each_attributes_fits(settings):
    def rows(n_attributes, seed):
        # People come in 1,000 kinds, whichever of their attributes are known.
        X, y = make_personalization(50_000, random_state=seed)
        kinds = np.random.default_rng(0).integers(2, size=(1000, 20))
        kind = np.random.default_rng(seed).integers(1000, size=len(y))
        added = {f"a{i}": kinds[kind, i] for i in range(n_attributes)}
        return X.drop(columns=ATTRIBUTES).assign(**added), y

    def ours(model, n_attributes):
        names = [f"a{i}" for i in range(n_attributes)]
        auditor = PersonalizationAuditor(model, group_features=names)
        data = *rows(n_attributes, 1), *rows(n_attributes, 2)
        return partial(audit_attributes, auditor, *data)

    (X, y), (X_new, _) = rows(20, 1), rows(20, 2)
    names = [name for name in X if name.startswith("a")]

    def by_hand(model):
        return [
            clone(model).fit(X.drop(columns=out), y).predict(X_new.drop(columns=out))
            for out in [[], *names, names]
        ]

    def check(audits, predictions):
        assert len(audits) == len(predictions) - 2

    boosted = HistGradientBoostingClassifier(max_iter=50, early_stopping=False)
    with warnings.catch_warnings(action="ignore", category=AuditWarning):
        for name, model in ("boosted", boosted), ("logistic", LogisticRegression()):
            sides = ours(model, 20), partial(by_hand, model)
            times = side_by_side(*sides, check=check, repeats=1)
            work = f"`audit_attributes`, 20 attributes, 50,000 rows, {name}"
            yield at_most(work, "its 22 fits and predictions", times, 1.3)
        # The table itself is five times as wide with 20 attributes.
        peaks = [allocated(ours(_Hoarder(), n)) for n in (20, 2)]
    yield at_most(
        "Its memory, if a model keeps its rows", "2 attributes", peaks, 5, size
    )


class _Hoarder(LogisticRegression):
    def fit(self, X, y):
        self.rows_ = np.array(X, dtype=float)
        return super().fit(X, y)


def against_a_reviews_fits(settings):
    X, y = make_personalization(50_000, random_state=0)
    model = HistGradientBoostingClassifier(early_stopping=False)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)

    def fit(rows, shown):
        table = X.iloc[rows].drop(columns=list(set(ATTRIBUTES) - set(shown)))
        encoder = OneHotEncoder(sparse_output=False)
        columns = make_column_transformer((encoder, shown), remainder="passthrough")
        return make_pipeline(columns, clone(model)).fit(table, y.iloc[rows])

    def by_hand():
        for train, _ in folds.split(X, y):
            for shown in ATTRIBUTES, [], ATTRIBUTES[:1], ATTRIBUTES[1:]:
                fit(train, shown)
        # Both twins are trained on all rows, since a selective model needs both.
        return [fit(np.arange(len(y)), shown) for shown in (ATTRIBUTES, [])]

    def check(result, twins):
        shipped = result.model
        own = getattr(shipped, "auditor_", shipped).predict_proba(X)
        assert_allclose(own, twins[0].predict_proba(X), atol=1e-6)

    times = side_by_side(
        lambda: review(model, X, y, group_features=ATTRIBUTES),
        by_hand,
        check=check,
        repeats=1,
    )
    work = "`review` of a boosted model with two attributes, 50,000 rows"
    yield at_most(work, "the 22 fits that it needs", times, 1.5)
