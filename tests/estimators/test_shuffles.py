"""A gain is credited only if the fitted model beats shuffles of its attributes."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, RepeatedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from sklearn_bop import (
    Audit,
    AuditWarning,
    PersonalizationAuditor,
    SelectivePersonalizer,
    audit_attributes,
    audit_estimator,
    audit_predictions,
    bop_scorer,
)
from sklearn_bop._estimators import shuffles as shuffling
from sklearn_bop._estimators.donors import Donors
from sklearn_bop._tally.shuffles import Shuffles


class Formula(RegressorMixin, BaseEstimator):
    """A fitted model that is given as a function, and counts the rows it is asked."""

    def __init__(self, function):
        self.function, self.asked_ = function, []

    def fit(self, X, y):
        return self

    def predict(self, X):
        self.asked_.append(len(X))
        return self.function(np.asarray(X))


def twins(personalized, blind=lambda X: X[:, -1], group_features=0):
    auditor = PersonalizationAuditor(
        FrozenEstimator(Formula(personalized)),
        blind_estimator=FrozenEstimator(Formula(blind)),
        blinding="drop",
        group_features=group_features,
    )
    return auditor.fit(*people(99, n=200, width=2 + np.ndim(group_features)))


def people(seed, effect=0.0, n=1000, width=2):
    """Draw coin flips, and in the last column a number that the outcome follows."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.integers(2, size=(n, width - 1)), rng.normal(size=n)]
    return X, X[:, -1] + effect * X[:, 0] + rng.normal(size=n)


def lucky(group_features=0):
    """Make twins of which the blind one was trained worse, as a network's may be."""

    def personalized(X):
        return X[:, -1] + 0.3 * X[:, 0] * np.sin(5 * X[:, -1])

    return twins(personalized, lambda X: 0.3 * X[:, -1], group_features)


def needed(effect=1.0):
    return twins(lambda X: X[:, 1] + effect * X[:, 0])


def check(audit):
    return audit._results.choice.shuffles


def sums(audit):
    return audit._results.tally.part(Shuffles)


def test_luck_in_training_is_not_credited_and_the_verdict_stays():
    auditor, (X, y) = lucky(), people(0)
    audit = auditor.audit(X, y)
    answers = auditor.blind_estimator_.predict(X), auditor.predict(X)
    bare = audit_predictions(
        y, *answers, group_features=X[:, 0], metric="squared_error"
    )
    assert audit.verdict == bare.verdict == "certified"
    assert_array_equal(audit.by_group["gain"], bare.by_group["gain"])
    assert (bare.recommendation.action, check(bare)) == ("personalized", None)
    assert audit.recommendation.action == "undecided"
    assert audit.recommendation.needing == ()
    piped = make_pipeline(FunctionTransformer().fit(X), auditor)
    assert audit_estimator(piped, X, y).recommendation.action == "undecided"


@pytest.mark.parametrize("design", ["plain", "follows", "weights", "clusters"])
def test_noise_passes_about_once_in_twenty(design):
    # The model is better at one value for everybody, and takes it for a proxy.
    auditor = twins(
        lambda X: 0.6 * X[:, 1] + 0.5 * X[:, 0] - 0.1, lambda X: 2 + 0 * X[:, 0]
    )
    passed = 0
    for seed in range(40):
        (X, y), rng, given = people(seed), np.random.default_rng([seed, 1]), {}
        if design == "follows":
            X[:, 0] = X[:, 1] + rng.normal(size=1000) > 0
        elif design == "weights":
            y, given = y - 1, {"sample_weight": np.where(X[:, 0], 1, 20)}
        elif design == "clusters":
            site = rng.integers(50, size=1000)
            X[:, 0], y = site % 2, y + rng.normal(size=50)[site]
            given = {"clusters": site}
        found = check(auditor.audit(X, y, **given))
        assert found.made
        passed += found.passed
    # At a rate of 5%, more than 6 of 40 has a chance of 0.3%.
    assert passed <= 6


@pytest.mark.parametrize("alpha", [0.2, 0.05, 1e-4])
def test_a_real_gain_passes_at_any_alpha(alpha):
    audit = needed().audit(*people(0, 1), alpha=alpha)
    assert check(audit).passed
    assert audit.recommendation.needing == ((1,),)


def test_shuffles_that_cannot_tell_never_speak_for_the_blind_model():
    # One group gains and one loses, but with a single value nothing can be swapped.
    X, y = people(0, width=3)
    X[:, 0], y = 1, y + X[:, 1]
    auditor = PersonalizationAuditor(
        FrozenEstimator(Formula(lambda X: X[:, 2] + X[:, 0])),
        blind_estimator=FrozenEstimator(Formula(lambda X: X[:, -1])),
        blinding="drop",
        group_features=[0, 1],
        blind_to=0,
    )
    audit = auditor.fit(*people(1, width=3)).audit(X, y)
    assert audit.recommendation.harmed
    assert check(audit).too_weak
    assert audit.recommendation.action == "undecided"


def test_a_need_counts_beside_a_larger_harm():
    X, y = people(0, n=3000)
    X[:300, 0] = 2
    y = X[:, 1] + np.take([0, -2, 1], X[:, 0].astype(int))
    y += np.random.default_rng(1).normal(size=3000)
    audit = twins(lambda X: X[:, 1] + (X[:, 0] > 0)).audit(X, y)
    assert audit.recommendation.action == "selective"


def test_a_small_group_keeps_its_rows_in_a_subsample(monkeypatch):
    monkeypatch.setattr(shuffling, "MOST_ROWS", 500)
    X, y = people(0, n=50_000)
    X[:, 0] = np.arange(50_000) % 1000 == 0
    auditor = needed(3)
    auditor.estimator.estimator.asked_.clear()
    audit = auditor.audit(X, y + 3 * X[:, 0])
    assert dict(zip(sums(audit).keys, sums(audit).n // 20, strict=True))[1,] == 50
    assert audit.recommendation.needing == ((1,),)
    whole, *shuffled = auditor.estimator.estimator.asked_
    assert whole == 50_000
    assert sum(shuffled) <= 2 * 500


def test_only_a_gain_that_would_be_credited_pays():
    auditor = needed()
    asked = auditor.estimator.estimator.asked_
    asked.clear()
    auditor.bop_score(*people(0, 1))
    auditor.threshold_test(*people(0, 1))
    bop_scorer(auditor, *people(0, 1))
    assert not check(auditor.audit(*people(0))).made
    assert asked == [1000] * 4


def test_batches_add_their_sums_which_survive_storage_and_regrouping():
    auditor = lucky([0, 1])
    one, other = (auditor.audit(*people(seed, width=3)) for seed in (0, 1))
    total = one + other
    by_key = [dict(zip(s.keys, s.gains, strict=True)) for s in map(sums, (one, other))]
    assert_allclose(
        sums(total).gains, [sum(b[k] for b in by_key) for k in sums(total).keys]
    )
    copies = Audit.from_json(total.to_json()), pickle.loads(pickle.dumps(total))
    for copy in *copies, total.by("x0"):
        assert check(copy) == check(total)
    assert total.verdict == "certified"
    assert total.recommendation.action == "undecided"


def test_a_gain_that_no_batch_checked_is_not_credited():
    auditor = needed()
    batches = [auditor.audit(*people(seed, 1, n=16)) for seed in range(40)]
    total = sum(batch for batch in batches if not check(batch).made)
    assert total.impact.gain_interval[0] > 0
    assert total.recommendation.action == "undecided"
    assert check(total + auditor.audit(*people(100, 1))).passed


def test_damaged_sums_are_refused():
    document = json.loads(needed().audit(*people(0, 1)).to_json())
    document["shuffles"]["by_values"][0]["gains"].pop()
    with pytest.raises(ValueError, match="damaged"):
        Audit.from_json(json.dumps(document))


@pytest.mark.parametrize("rule", ["certified", "blend", "estimated", "not_refuted"])
def test_no_rule_serves_anyone_on_noise(rule):
    def served(auditor, effect):
        model = SelectivePersonalizer(FrozenEstimator(auditor), rule=rule)
        return model.fit(*people(0, effect))

    model = served(lucky(), 0)
    assert model.audit_.verdict == "certified"
    assert model.personalized_groups_ == []
    assert not any(a.startswith("Yes") for a in model.disclosure_table()["answer"])
    model = served(needed(), 1)
    assert (1,) in model.personalized_groups_
    assert check(audit_estimator(model, *people(1, 1))).passed


@pytest.mark.parametrize(
    "cv", [3, RepeatedKFold(n_splits=2, n_repeats=3, random_state=0)]
)
def test_out_of_fold_each_row_counts_once_and_a_pickle_keeps_the_check(cv):
    auditor = PersonalizationAuditor(LinearRegression(), group_features=0, cv=cv)
    audit = pickle.loads(pickle.dumps(auditor.fit(*people(0, 1)))).audit()
    assert sums(audit).n.sum() == 20 * 1000
    assert check(audit).passed


def test_clusters_swap_their_attribute_across_folds_of_one_cluster():
    (X, y), site = people(0, n=600), np.arange(600) // 30
    X[:, 0] = site % 2
    auditor = PersonalizationAuditor(
        LinearRegression(), group_features=0, cv=LeaveOneGroupOut()
    )
    audit = auditor.fit(X, y + 3 * X[:, 0], groups=site).audit()
    assert check(audit).passed
    assert not (sums(audit).moved % 30).any()


def test_an_attribute_of_the_clusters_moves_beside_one_of_the_rows():
    # No two sites have the same size, so none could swap its rows with another.
    site = np.repeat(np.arange(40), 10 + np.arange(40))
    X, y = people(0, n=len(site), width=3)
    X[:, 0] = site % 2
    auditor = twins(lambda X: X[:, 2] + 2 * X[:, 0], group_features=[0, 1])
    assert check(auditor.audit(X, y + 2 * X[:, 0], clusters=site)).passed


@pytest.mark.parametrize("whole", [True, False])
def test_donors_keep_clusters_and_bands(whole):
    clusters, order = np.arange(400) // 4, np.arange(400) // 200 * 1.0
    donors = Donors(clusters, whole, order).draw(np.random.default_rng(0))
    givers = clusters[donors].reshape(100, 4)
    assert (givers == givers[:, :1]).all()
    assert sorted(givers[:, 0]) == list(range(100)) != list(givers[:, 0])
    assert_array_equal(order[donors], order)


def test_an_outcome_that_the_model_leaves_out_does_not_tie_the_shuffles():
    X, y = people(0, 3, n=2000)
    X = np.c_[X, y]
    model = make_pipeline(
        make_column_transformer(("passthrough", [0, 1])), LinearRegression()
    )
    auditor = PersonalizationAuditor(model, group_features=0).fit(X[:1000], y[:1000])
    assert sums(auditor.audit(X[1000:], y[1000:])).moved.min() > 400


@pytest.mark.parametrize(
    ("model", "metric"),
    [(LogisticRegression(), None), (LinearSVC(), None), (LinearSVC(), "roc_auc")],
)
def test_classifiers_with_and_without_risks(model, metric):
    def rows(seed):
        X, y = people(seed, n=1500)
        return np.c_[X, X[:, 1] ** 3], y + 2 * X[:, 0] > 1

    auditor = PersonalizationAuditor(model, group_features=0, metric=metric, cv=2)
    assert check(auditor.fit(*rows(0)).audit()).passed


def test_curves_and_attributes_are_checked_and_placebos_take_over():
    (X, y), (X_new, y_new) = (people(seed, 2, width=3) for seed in (0, 1))
    rows = X, y > 1, X_new, y_new > 1
    auditor = PersonalizationAuditor(LogisticRegression(), group_features=[0, 1], cv=2)
    audits = audit_attributes(auditor, *rows)
    assert list(audits.by_attribute["action"] == "personalized") == [True, False]
    assert check(audits["x0"]).passed
    auditor.fit(*rows[:2])
    for given in (), rows[2:]:
        assert check(auditor.audit_curve(*given, thresholds=[0.4, 0.6])[0.4]).passed
    auditor.set_params(n_placebos=2).fit(*rows[:2])
    assert check(auditor.audit()) is check(auditor.audit(*rows[2:])) is None


def test_a_model_that_refuses_shuffled_rows_is_audited_like_predictions():
    auditor, (X, y) = needed(), people(0, 1)
    known = set(map(tuple, X))

    def strict(table):
        if not known.issuperset(map(tuple, table)):
            raise KeyError("no such person")
        return table[:, 1] + table[:, 0]

    auditor.estimator.estimator.function = strict
    with pytest.warns(AuditWarning, match="no such person"):
        assert check(auditor.audit(X, y)) is None
