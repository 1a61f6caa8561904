import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from huggingface_hub import ModelCard
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.stats import binomtest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, brier_score_loss, roc_auc_score
from sklearn.pipeline import make_pipeline

from sklearn_bop import (
    AuditWarning,
    PersonalizationAuditor,
    SelectivePersonalizer,
    add_to_model_card,
    audit_envy,
    audit_predictions,
)
from sklearn_bop.plot import EnvyDisplay

ATTRIBUTES = ["sex", "age_group"]


def pairs(envy):
    table = envy.to_frame()
    return {(row.group, row.reported): row for row in table.itertuples()}


def misreport(X, group, reported):
    rows = (X[ATTRIBUTES] == list(group)).all(axis=1).to_numpy()
    return rows, X[rows].assign(**dict(zip(ATTRIBUTES, reported, strict=True)))


def words(report):
    return " ".join(str(report).split())


def accuracy(model, X, y):
    return accuracy_score(y, model.predict(X))


def assert_gains_by_hand(model, X, y, score=accuracy):
    found, y = pairs(audit_envy(model, X, y)), np.asarray(y)
    n_groups = X.groupby(ATTRIBUTES).ngroups
    assert len(found) == n_groups * (n_groups - 1)
    for (group, reported), row in found.items():
        rows, lie = misreport(X, group, reported)
        gain = score(model, X[rows], y[rows]) - score(model, lie, y[rows])
        assert (row.n, row.gain) == (rows.sum(), pytest.approx(gain, abs=1e-12))
    assert any(row.gain for row in found.values())


class Lookup(ClassifierMixin, BaseEstimator):
    """Predicts the column that the first one points to."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return X[np.arange(len(X)), 1 + X[:, 0]]


def draw(rng, right, n=100):
    """`right[g][h]` is the accuracy in group g when it reports h."""
    group = np.repeat(np.arange(len(right)), n)
    y = rng.integers(2, size=len(group))
    correct = rng.random((len(group), len(right))) < np.array(right)[group]
    return np.column_stack([group, np.where(correct, y[:, None], 1 - y[:, None])]), y


def frozen_lookup(X, y, **settings):
    return PersonalizationAuditor(
        FrozenEstimator(Lookup().fit(X, y)),
        blind_estimator=FrozenEstimator(DummyClassifier().fit(X[:, 1:], y)),
        blinding="drop",
        group_features=[0],
        **settings,
    ).fit(X, y)


@pytest.mark.parametrize("encoding", ["auto", "onehot", "intersectional", "decoupled"])
def test_gains_equal_predictions_by_hand(auditor, train, test, encoding):
    assert_gains_by_hand(auditor(group_encoding=encoding).fit(*train), *test)


@pytest.mark.parametrize(
    ("settings", "score"),
    [
        ({"metric": "brier"}, lambda y, p: -brier_score_loss(y, p)),
        ({"metric": "roc_auc", "group_encoding": "decoupled"}, roc_auc_score),
        (
            {"metric": "net_benefit", "threshold": 0.2},
            lambda y, p: np.mean((p >= 0.2) * np.where(y == 1, 1, -0.25)),
        ),
    ],
)
def test_it_takes_the_auditors_metric(auditor, train, test, settings, score):
    model = auditor(**settings).fit(*train)
    assert_gains_by_hand(
        model, *test, lambda m, X, y: score(y, m.predict_proba(X)[:, 1])
    )


def test_a_selective_model_serves_a_misreport_the_other_groups_twin(
    auditor, train, test
):
    model = SelectivePersonalizer(auditor(), cv=3).fit(*train)
    assert 0 < len(model.personalized_groups_) < len(model.auditor_.groups_) - 1
    assert_gains_by_hand(model, *test)
    assert "misreporting changes no row's result" in words(audit_envy(model, *test))


def test_weights_and_clusters_give_each_pair_the_bounds_of_its_own_audit(
    auditor, train, test
):
    (X, y), rng = test, np.random.default_rng(0)
    y, model = np.asarray(y), auditor().fit(*train)
    weights, clusters = rng.uniform(1, 4, len(y)), rng.integers(200, size=len(y))
    envy = audit_envy(model, X, y, sample_weight=weights, clusters=clusters)
    assert envy.approximate
    for (group, reported), row in pairs(pickle.loads(pickle.dumps(envy))).items():
        rows, lie = misreport(X, group, reported)
        own = audit_predictions(
            y[rows],
            model.predict(lie),
            model.predict(X[rows]),
            group_features=np.zeros(rows.sum()),
            sample_weight=weights[rows],
            clusters=clusters[rows],
        )
        assert (row.gain, row.gain_low) == pytest.approx((own.bop, own.bop_interval[0]))


@pytest.mark.parametrize(
    "kind", [pd.DataFrame, pl.DataFrame, np.array, sparse.csr_array]
)
def test_another_band_is_reported_as_its_median(kind):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=1200), rng.uniform(20, 80, 1200)])
    y = (X[:, 0] + X[:, 1] / 20 + rng.normal(size=1200) > 3).astype(int)
    model = PersonalizationAuditor(
        LogisticRegression(),
        group_features=[0, 1],
        group_bins={1: [50]},
        metric="brier",
    ).fit(kind(X[:600]), y[:600])
    X, y = X[600:], y[600:]
    given = kind(X.copy())
    envy = audit_envy(model, given, y)
    assert np.array_equal(given.toarray() if sparse.issparse(given) else given, X)
    old = X[:, 1] >= 50
    median = np.quantile(X[old, 1], 0.5, method="lower")
    assert f"{median:.6g} for >= 50" in words(envy)
    rows = (X[:, 0] == 0) & ~old
    for band, age in ("< 50", X[rows, 1]), (">= 50", np.full(rows.sum(), median)):
        lie = np.column_stack([np.ones(rows.sum()), age])
        lying, honest = (
            brier_score_loss(y[rows], model.predict_proba(kind(table))[:, 1])
            for table in (lie, X[rows])
        )
        gain = pairs(envy)[(0, "< 50"), (1, band)].gain
        assert gain == pytest.approx(lying - honest)


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("refuted", [[0.6] * 3] * 3),
        ("certified", [[0.7, 0.7, 0.1], [0.1, 0.9, 0.1], [0.1, 0.1, 0.9]]),
    ],
)
def test_each_wrong_verdict_has_a_chance_of_at_most_alpha(wrong, right):
    rng, alpha, runs = np.random.default_rng(0), 0.2, 300
    model = frozen_lookup(*draw(rng, right))
    verdicts = [
        audit_envy(model, *draw(rng, right), alpha=alpha).verdict for _ in range(runs)
    ]
    assert alpha / 4 < verdicts.count(wrong) / runs <= alpha


def test_statuses_follow_holm_where_hochberg_would_certify():
    # Group 0 wins 6 to 0 against both others, so p = 1/64 twice; the rest are clear
    # but for one pair with p = 1/2.
    group, y = np.repeat([0, 1, 2], 40), np.tile([0, 1], 60)
    X = np.column_stack([group, y, y, y])
    for (true, reported), wins in {
        (0, 1): 6, (0, 2): 6, (1, 0): 30, (1, 2): 30, (2, 0): 30, (2, 1): 1,
    }.items():  # fmt: skip
        X[40 * true : 40 * true + wins, 1 + reported] ^= 1
    assert binomtest(6, 6, alternative="greater").pvalue == pytest.approx(1 / 64)
    model = frozen_lookup(X, y)
    for alpha, status in (0.04, "inconclusive"), (0.05, "certified"):
        found = pairs(audit_envy(model, X, y, alpha=alpha))
        assert found[(0,), (1,)].status == found[(0,), (2,)].status == status


def test_a_tie_is_told_from_envy_and_needs_a_negative_epsilon():
    X, y = draw(
        np.random.default_rng(0), [[0.9, 0, 0.2], [0.9, 0, 0.2], [0.2, 0, 0.9]], 400
    )
    X[:, 2] = X[:, 1]
    model = frozen_lookup(X, y)
    strict, lenient = (audit_envy(model, X, y, epsilon=e) for e in (0, -0.01))
    assert (strict.verdict, lenient.verdict) == ("inconclusive", "certified")
    assert "In 2 pairs, misreporting changes no row's result" in words(strict)
    assert "pass a negative epsilon" in words(strict)
    assert "no group would gain 1 point or more" in words(lenient)
    assert "never certified" not in words(lenient)


def test_a_small_group_is_excluded_but_its_envy_is_named():
    X, y = draw(np.random.default_rng(0), [[0.1, 0.9], [0.1, 0.9]])
    X, y = X[70:], y[70:]
    envy = audit_envy(frozen_lookup(X, y, min_group_size=50), X, y)
    assert envy.verdict == "certified"
    assert envy.by_pair["status"].tolist() == ["excluded", "certified"]
    assert (
        "WARNING: Misreporting is shown to do better in 1 pair (x0=0 -> x0=1)"
        in words(envy)
    )


def test_a_group_without_rows_rules_out_certification():
    X, y = draw(np.random.default_rng(0), 0.1 + 0.8 * np.eye(3))
    envy = audit_envy(frozen_lookup(X, y), X[:200], y[:200])
    assert envy.verdict == "inconclusive"
    assert envy.by_pair["status"].tolist() == ["certified"] * 2 + ["no data"] * 4
    assert "no row was made to report them" in words(envy)


def test_training_rows_are_noticed(auditor, train):
    with pytest.warns(AuditWarning, match="training rows"):
        envy = audit_envy(auditor().fit(*train), *train)
    assert envy.approximate
    assert "no guarantee" in words(envy)


def test_memory_does_not_grow_with_the_groups():
    rng, peaks = np.random.default_rng(0), []
    for levels in 2, 6:
        X = rng.integers(levels, size=(40_000, 3)) + [0, 1, 0] * rng.random((40_000, 1))
        y = rng.integers(2, size=40_000)
        model = PersonalizationAuditor(LogisticRegression(), group_features=[0, 2])
        model.fit(X[:1000], y[:1000])
        tracemalloc.start()
        audit_envy(model, X[1000:], y[1000:])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_refusals(auditor, train, test):
    X, y = train
    X = X.assign(sex=[f"s{i % 51}" for i in range(len(X))], age_group="a")
    with pytest.raises(ValueError, match=r"51 groups make 2,550 pairs.*group_bins"):
        audit_envy(auditor().fit(X, y), X, y)
    with pytest.raises(TypeError, match="preprocessing inside"):
        audit_envy(make_pipeline(auditor()), *test)
    with pytest.raises(ValueError, match="not fitted"):
        audit_envy(auditor(), *test)


def test_reports_name_the_envious_pair_and_keep_text_as_text(auditor, train, test):
    def rename(X):
        return X.assign(sex=X["sex"].astype(str) + " <b>|$x_$")

    model = auditor().fit(rename(train[0]), train[1])
    envy = audit_envy(model, rename(test[0]), test[1])
    assert envy.verdict == "refuted"
    assert str(pickle.loads(pickle.dumps(envy))) == str(envy)
    assert "<b>" in str(envy)
    assert "<b>" not in envy.to_markdown() + envy._repr_html_() + envy.to_html()

    card = add_to_model_card(
        model.audit(rename(test[0]), test[1]), ModelCard("---\nlicense: mit\n---\n")
    )
    for _ in range(2):
        add_to_model_card(envy, card)
    assert card.text.count("Made with sklearn-bop") == 2
    assert card.text.endswith(envy.to_markdown())
    results = {r.metric_type: r.metric_value for r in card.data.eval_results}
    assert results["bop_envy_verdict"] == "refuted"
    assert results["bop_verdict"].startswith("refuted")

    display, table = EnvyDisplay.from_audit(envy), envy.by_pair
    display.figure_.canvas.draw()
    at = {key: i for i, key in enumerate(model.groups_)}
    true, reported = (
        [at[key] for key in table[side]] for side in ("group", "reported")
    )
    assert np.allclose(display.image_.get_array()[true, reported], 100 * table["gain"])
    marks = {c.get_label(): c.get_offsets() for c in display.ax_.collections}
    refuted = np.transpose([reported, true])[table["status"] == "refuted"]
    assert np.array_equal(np.round(marks["refuted"]), refuted)


def test_what_undoes_an_audit_s_guarantee_stands_beside_envy_s_verdict(
    auditor, train, test
):
    def warnings(model, **sampling):
        blocks = str(audit_envy(model, *test, **sampling)).split("\n\n")
        return " ".join(" ".join(b.split()) for b in blocks if b.startswith("WARNING"))

    rows = np.arange(len(test[1]))
    model = auditor().fit(*train, clusters=-1 - np.arange(len(train[1])) // 2)
    assert "Fit had clusters, but this audit has none" in warnings(model)
    assert "clusters" not in warnings(model, clusters=rows // 2)
    with pytest.warns(AuditWarning, match="same ids"):
        void = audit_envy(model, *test, clusters=-1 - rows // 2)
    assert void._results.provenance.blockers == ("clusters_seen",)
    assert not void.overrule("clusters_seen")._results.provenance.blockers

    boosted = LGBMClassifier(n_estimators=3, verbose=-1)
    model = PersonalizationAuditor(boosted, group_features=ATTRIBUTES)
    with pytest.warns(AuditWarning, match="offset"):
        model.fit(*train, init_score=np.ones(len(train[1])))
    assert "The predictions lack their offset" in warnings(model)
