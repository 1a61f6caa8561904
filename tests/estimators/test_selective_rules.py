"""The rules of `SelectivePersonalizer`, on twins whose true gains are known."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from skops.card import Card

from sklearn_bop import (
    Audit,
    AuditWarning,
    PersonalizationAuditor,
    SelectivePersonalizer,
    add_to_model_card,
    audit_envy,
    audit_estimator,
    audit_predictions,
)
from sklearn_bop.datasets import make_personalization

RULES = "certified", "blend", "estimated", "not_refuted"
SHARES = 0.1, 0.25, 0.5, 0.75, 1.0
# The blind twin says 0 and the other says 1, so at a share s a group whose mean is m
# gains 2 s m - s ** 2 in squared error, and its best share is m.
HELPFUL, OVERSHOT, USELESS, HARMFUL = 1.0, 0.25, 0.0, -0.5
MEANS = HELPFUL, OVERSHOT, USELESS, HARMFUL


def people(seed, n=2000, means=MEANS):
    group = np.repeat(np.arange(len(means)), n)
    noise = np.random.default_rng(seed).normal(size=len(group))
    return np.c_[group, np.zeros(len(group))], np.take(means, group) + noise


def twins(n_groups=4, **settings):
    X = np.c_[np.arange(n_groups + 1), np.zeros(n_groups + 1)]
    own = DecisionTreeRegressor().fit(X, X[:, 0] < n_groups)
    blind = DummyRegressor(strategy="constant", constant=0).fit(X[:, 1:], X[:, 1])
    auditor = PersonalizationAuditor(
        FrozenEstimator(own),
        blind_estimator=FrozenEstimator(blind),
        blinding="drop",
        group_features=[0],
        **settings,
    )
    return FrozenEstimator(auditor.fit(*people(0, 30, [0] * n_groups + [0])))


def select(auditor, rule, rows, epsilon=0.0, **params):
    model = SelectivePersonalizer(auditor, rule=rule, epsilon=epsilon)
    return model.fit(*rows, **params)


def shares(model):
    """List the shares of the groups that have rows."""
    table = model.audit_.by_group
    sizes = dict(zip(table["group"], table["n"], strict=True))
    return [share for key, share in model.shares_.items() if sizes[key]]


def answers(model):
    table = model.disclosure_table()
    return dict(zip(table["group"], table["answer"], strict=True))


def codes(audit):
    recorded = json.loads(audit.to_json())["recorded_caveats"]
    return {caveat["code"] for caveat in recorded}


@pytest.fixture(scope="module")
def frozen():
    return twins()


@pytest.fixture(scope="module")
def blend(frozen):
    return select(frozen, "blend", people(1))


class TestBlend:
    def test_rescues_a_correction_that_overshoots(self, frozen, blend):
        assert shares(select(frozen, "certified", people(1))) == [1, 0, 0, 0]
        assert shares(blend) == [1, 0.25, 0, 0]
        assert blend.personalized_groups_ == [(0,), (1,)]
        assert blend.audit_ == frozen.audit(*people(1))

    def test_serves_each_row_its_share(self, blend):
        X = np.c_[[3, 1, 0, 7, 1], np.zeros(5)]
        model = pickle.loads(pickle.dumps(blend))
        assert_allclose(model.predict(X), [0, 0.25, 1, 0, 0.25])
        assert list(model.served_by(X)[:3]) == ["blind", "blend", "personalized"]

    def test_audits_of_the_model_are_of_the_blend(self, blend):
        X, y = people(2)
        audit = audit_estimator(blend, X, y)
        table = audit.to_frame().set_index("group")
        second = y[X[:, 0] == 1]
        assert table.gain[(1,)] == pytest.approx(
            np.mean(second**2 - (second - 0.25) ** 2)
        )
        assert audit.verdict == "certified"
        assert audit.recommendation.action == "personalized"
        assert "blended" in codes(Audit.from_json(audit.to_json()))
        assert "blended" not in codes(blend.audit_)
        envy = audit_envy(blend, X, y).to_frame().set_index(["group", "reported"])
        expected = np.mean((second - 1) ** 2 - (second - 0.25) ** 2)
        assert envy.gain[(1,), (0,)] == pytest.approx(expected)

    def test_the_card_names_the_blend(self, blend):
        audit = audit_estimator(blend, *people(2))
        card = add_to_model_card(audit, Card(DummyRegressor(), model_diagram=False))
        assert "blend" in card.render()

    def test_other_shares_make_another_model_in_a_sequence(self):
        def labelled(seed, rate):
            rng = np.random.default_rng(seed)
            group = np.arange(4000) % 2
            y = rng.random(4000) < np.where(group, rate, 1 - rate)
            return np.c_[group, rng.normal(size=4000)], y

        auditor = PersonalizationAuditor(
            LogisticRegression(), group_features=[0], metric="brier"
        )
        frozen = FrozenEstimator(auditor.fit(*labelled(0, 0.9)))
        half, whole = (select(frozen, "blend", labelled(1, p)) for p in (0.7, 0.9))
        assert (shares(half), shares(whole)) == ([0.5, 0.5], [1, 1])

        def look(model, seed):
            return audit_estimator(model, *labelled(seed, 0.8), sequential=True)

        assert "different_models" not in codes(look(half, 2) + look(half, 3))
        with pytest.warns(AuditWarning):
            assert "different_models" in codes(look(half, 2) + look(whole, 3))

    def test_keeps_the_guarantee(self):
        # Four groups gain exactly 0 at the smallest share, and lose at all the others.
        means, wrong = [HELPFUL, 0.05, 0.05, 0.05, 0.05], 0
        model = SelectivePersonalizer(twins(5), rule="blend", alpha=0.2)
        for seed in range(1, 201):
            helped, *others = shares(model.fit(*people(seed, 500, means)))
            assert helped
            wrong += any(others)
        assert wrong > 0
        assert stats.binomtest(wrong, 200, 0.2, alternative="greater").pvalue > 0.001

    def test_a_positive_epsilon_looks_past_shares_that_are_too_small(self, frozen):
        # The helpful group gains 0.19 at the first share, and the overshot one 0.06.
        model = select(frozen, "blend", people(1), epsilon=0.3)
        assert shares(model) == [1, 0, 0, 0]

    def test_a_negative_epsilon_serves_no_estimated_loss(self, frozen):
        model = select(frozen, "blend", people(1), epsilon=-0.2)
        assert [shares(model)[i] for i in (0, 1, 3)] == [1, 0.25, 0]
        assert not any(answer.startswith("Yes") for answer in answers(model).values())

    def test_weights_choose_the_share(self, frozen):
        # Half of the rows have a mean of 0.5, and the others of -0.5.
        X, y = people(1, means=[0.5, -0.5, -2])
        # The last group, which the twins treat alike, gives shuffles something to swap.
        rows, first = (4 * (X == 2), y), X[:, 0] == 0
        assert shares(select(frozen, "blend", rows)) == [0, 0]
        weights = np.where(first, 100.0, 1.0)
        assert shares(select(frozen, "blend", rows, audit_weight=weights)) == [0.5, 0]

    def test_clusters_withhold_what_copies_of_rows_would_show(self, frozen):
        X, y = people(1, 500, [0.0, -2])
        y[:500] += 0.1 - y[:500].mean()
        rows, person = (4 * X.repeat(20, axis=0), y.repeat(20)), np.arange(20_000) // 20
        assert shares(select(frozen, "blend", rows)) == [0.1, 0]
        assert shares(select(frozen, "blend", rows, clusters=person)) == [0, 0]

    @pytest.mark.parametrize("sampled", [False, True])
    @pytest.mark.parametrize(
        "metric", ["brier", "log_loss", "squared_error", "absolute_error"]
    )
    def test_out_of_fold_it_picks_the_best_share(self, metric, sampled):
        # One coefficient must do for groups 1 and 2, and overshoots in group 1.
        rng = np.random.default_rng(0)
        group, x = rng.integers(3, size=6000), rng.normal(size=6000)
        X = np.c_[group > 0, group == 2, x]
        y = x + np.array([-3, 0.9, 3])[group] + rng.logistic(size=6000)
        numbers = metric.endswith("error")
        model, y = (Ridge(), y) if numbers else (LogisticRegression(), 1 * (y > 0))
        model = make_pipeline(make_column_transformer(("passthrough", [0, 2])), model)
        weights = rng.uniform(1, 3, 6000) if sampled else None
        clusters = np.arange(6000) // 2 if sampled else None
        auditor = PersonalizationAuditor(
            model, group_features=[0, 1], metric=metric, blinding="constant"
        )
        fitted = SelectivePersonalizer(auditor, rule="blend", cv=KFold(3))
        fitted.fit(X, y, audit_weight=weights, clusters=clusters)

        method = "predict" if numbers else "predict_proba"
        blind, own = (
            cross_val_predict(model, table, y, cv=KFold(3), method=method)
            for table in (X * [0, 0, 1], X)
        )
        gains = {}
        for share in SHARES:
            table = audit_predictions(
                y,
                blind,
                blind + share * (own - blind),
                group_features=group,
                metric=metric,
                sample_weight=weights,
            ).by_group
            gains[share] = table["gain"][np.argsort(np.ravel(table["group"]))]
        best = pd.DataFrame(gains).idxmax(axis=1)
        assert shares(fitted) == list(best)
        assert 0 < best[1] < 1

    @pytest.mark.parametrize(
        "cv",
        [
            TimeSeriesSplit(3),
            RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
            ShuffleSplit(3, test_size=0.4, random_state=0),
        ],
    )
    def test_with_folds_that_skip_or_repeat_rows_a_row_counts_once(self, cv):
        rng = np.random.default_rng(0)
        group, x = rng.integers(3, size=6000), rng.normal(size=6000)
        X = np.c_[group > 0, group == 2, x]
        y = x + np.array([-3, 0.9, 3])[group] + rng.normal(size=6000)
        model = make_pipeline(make_column_transformer(("passthrough", [0, 2])), Ridge())
        auditor = PersonalizationAuditor(
            model, group_features=[0, 1], blinding="constant"
        )
        fitted = SelectivePersonalizer(auditor, rule="blend", cv=cv).fit(X, y)

        parts = []
        for train, test in cv.split(X):
            blind, own = (
                model.fit(table[train], y[train]).predict(table[test]) - y[test]
                for table in (X * [0, 0, 1], X)
            )
            gains = {s: blind**2 - (blind + s * (own - blind)) ** 2 for s in SHARES}
            parts.append(pd.DataFrame(gains, index=test))
        rows = pd.concat(parts).groupby(level=0).mean()
        sums = rows.groupby(group[rows.index]).sum()
        assert shares(fitted) == list(sums.idxmax(axis=1))
        assert 0 < shares(fitted)[1] < 1
        kept = sums.max(axis=1).sum() / sums[1.0].sum()
        assert fitted.gain_kept_ == pytest.approx(kept)

    @pytest.mark.parametrize("frozen", [True, False])
    def test_one_trained_model_is_blended_with_its_average(self, frozen):
        # The model says 2 and -2 where 1 and -2 are right, and its average is 0.
        model = DecisionTreeRegressor().fit([[0, 0], [1, 0]], [2, -2])
        auditor = PersonalizationAuditor(
            FrozenEstimator(model),
            group_features=[0],
            blinding="marginalize",
            group_estimator=DummyClassifier(strategy="uniform"),
        )
        if frozen:
            auditor = FrozenEstimator(auditor.fit(*people(0, means=[1, -2])))
        fitted = select(auditor, "blend", people(1, means=[1, -2]))
        assert shares(fitted) == [0.5, 1]
        assert_allclose(fitted.predict([[0, 0], [1, 0]]), [1, -2])
        audit = audit_estimator(fitted, *people(2, means=[1, -2]))
        assert audit.verdict == "certified"
        assert {"averaged_twin", "blended"} <= codes(audit)

    def test_a_threshold_decides_on_the_blended_probability(self, auditor, train):
        # On so few rows, a model for each group overfits.
        fitted = auditor(metric="brier", threshold=0.3, group_encoding="decoupled")
        fitted.fit(*(part[:300] for part in train))
        X, y = make_personalization(6000, random_state=1)
        model = select(FrozenEstimator(fitted), "blend", (X, y))
        keys = zip(X.sex, X.age_group, strict=True)
        share = np.array([model.shares_[key] for key in keys])
        assert ((share > 0) & (share < 1)).any()
        blind = fitted.blind_estimator_.predict_proba(X)[:, 1]
        risk = blind + share * (fitted.predict_proba(X)[:, 1] - blind)
        assert_allclose(model.predict_proba(X), np.c_[1 - risk, risk])
        assert_array_equal(model.predict(X), risk >= 0.3)

        X, y = make_personalization(3000, random_state=2)
        table = audit_estimator(model, X, y, metric="accuracy").by_group
        found = np.average(table["personalized"], weights=table["n"])
        assert found == pytest.approx(accuracy_score(y, model.predict(X)))

    def test_a_model_with_its_own_threshold_must_share_it(self, auditor, train):
        cautious = FixedThresholdClassifier(LogisticRegression(), threshold=0.2)
        given = auditor(cautious, metric="brier", group_encoding="onehot")
        model = SelectivePersonalizer(given, rule="blend", cv=2)
        with pytest.raises(ValueError, match="Give the auditor the threshold"):
            model.fit(*train)
        model.set_params(auditor__threshold=0.2).fit(*train)
        risk = model.predict_proba(train[0])[:, 1]
        assert_array_equal(model.predict(train[0]), risk >= 0.2)

    def test_three_named_classes(self):
        def rows(seed, lean):
            rng = np.random.default_rng(seed)
            group = np.arange(6000) % 3
            label = np.where(rng.random(6000) < lean, group, rng.integers(3, size=6000))
            X = pd.DataFrame({"g": group.astype(str), "x": rng.normal(size=6000)})
            return X, np.array(["high", "low", "mid"])[label]

        auditor = PersonalizationAuditor(
            LogisticRegression(), group_features=["g"], metric="log_loss"
        )
        X, y = rows(1, 0.4)
        model = select(FrozenEstimator(auditor.fit(*rows(0, 0.8))), "blend", (X, y))
        assert shares(model) == [0.5, 0.5, 0.5]
        blind = auditor.blind_estimator_.predict_proba(X)
        assert_allclose(model.predict_proba(X), (blind + auditor.predict_proba(X)) / 2)
        assert list(model.predict(X[:3])) == ["high", "low", "mid"]

    @pytest.mark.parametrize("frozen", [True, False])
    def test_withholds_a_gain_that_any_second_model_gives(self, frozen):
        # Averaging two noisy trees helps, whatever the second one reads.
        def rows(seed, effect):
            rng = np.random.default_rng(seed)
            X = np.c_[rng.integers(2, size=1500), rng.normal(size=(1500, 4))]
            return X, X[:, 1] + effect * X[:, 0] + rng.normal(size=1500)

        def served(effect, n_placebos):
            tree = DecisionTreeRegressor(splitter="random", max_features=2)
            auditor = PersonalizationAuditor(
                tree, group_features=[0], n_placebos=n_placebos, random_state=0
            )
            if frozen:
                auditor = FrozenEstimator(auditor.fit(*rows(0, effect)))
            model = SelectivePersonalizer(
                auditor, rule="blend", cv=None if frozen else 2
            )
            table = model.fit(*rows(1, effect)).disclosure_table()
            assert list(table["answer"] == "Yes") == list(table["share"] > 0)
            return model.people_served_

        for n_placebos in 0, 19:
            assert [served(0, n_placebos), served(4, n_placebos)] == [0, 1]

    @pytest.mark.parametrize(
        "metric", [None, "roc_auc", "false_negative_rate", lambda y, p: (y - p) ** 2]
    )
    def test_other_metrics_are_refused(self, auditor, train, metric):
        with pytest.raises(ValueError, match="metric='brier'"):
            select(auditor(metric=metric), "blend", train)


def test_estimated_serves_unproven_gains_and_never_says_yes_to_them(frozen):
    X, y = people(1, 600, [HELPFUL, 0, 0])
    for group, mean in (1, 0.52), (2, 0.48):
        y[X[:, 0] == group] += mean - y[X[:, 0] == group].mean()
    model = select(frozen, "estimated", (X, y))
    assert shares(model) == [1, 1, 0]
    assert [answers(model)[(g,)] for g in (0, 1)] == ["Yes", "We cannot tell"]
    assert shares(select(frozen, "estimated", (X, y), epsilon=0.05)) == [1, 0, 0]
    assert shares(select(frozen, "not_refuted", (X, y))) == [1, 1, 1]


def test_a_sign_under_the_floors_is_heeded_and_disclosed(frozen):
    X, y = people(1, 40, [3, -3])
    model = select(frozen, "not_refuted", (X, y))
    advice = model.audit_.recommendation
    assert (advice.needing, advice.harmed) == (((0,),), ((1,),))
    assert set(model.audit_.by_group["status"]) == {"inconclusive", "no data"}
    assert shares(model) == [1, 0]
    assert answers(model)[(0,)].endswith("signs that it would help")
    assert answers(model)[(1,)].endswith("signs that it would harm you")


def test_the_table_shows_a_blend(blend):
    table = pd.DataFrame(blend.disclosure_table()).set_index("group")
    columns = ["status", "served", "answer", "share"]
    assert list(table[columns].loc[[(1,)]].iloc[0]) == ["refuted", "blend", "Yes", 0.25]
    text = " ".join(str(blend.disclosure_table()).split())
    assert "blend, 25%" in text
    assert blend.audit_.recommendation.reason in text


@pytest.mark.parametrize("rule", RULES)
def test_reports_people_served_and_gain_kept(frozen, rule):
    X, y = people(1, means=[9, OVERSHOT, HARMFUL])
    weights = np.random.default_rng(0).uniform(0, 1 + X[:, 0])
    model = SelectivePersonalizer(frozen, rule=rule)
    for name in ("shares_", "people_served_", "gain_kept_"):
        with pytest.raises(NotFittedError):
            getattr(model, name)
    served = model.fit(X, y, audit_weight=weights).predict(X)
    assert model.people_served_ == pytest.approx(
        np.average(served > 0, weights=weights)
    )
    kept, whole = (weights @ (y**2 - (y - said) ** 2) for said in (served, 1))
    assert model.gain_kept_ == pytest.approx(kept / whole)
    assert np.isnan(model.fit(*people(1, means=[HELPFUL, -3])).gain_kept_)


@pytest.mark.parametrize("rule", RULES)
def test_a_blocker_personalizes_nobody_until_it_is_overruled(auditor, rule):
    X, y = make_personalization(4000, random_state=0)
    fitted = auditor(metric="brier").fit(X, y, clusters=np.arange(4000) // 2)
    model = SelectivePersonalizer(FrozenEstimator(fitted), rule=rule)
    fresh = make_personalization(4000, random_state=1)
    with pytest.warns(AuditWarning):
        model.fit(*fresh)
    assert model.audit_.recommendation.blockers == ("clusters_left_out",)
    assert (set(model.shares_.values()), model.people_served_) == ({0}, 0)
    assert all(
        answer.startswith("We cannot tell") for answer in answers(model).values()
    )

    model = clone(model).set_params(overrule="clusters_left_out")
    with pytest.warns(AuditWarning):
        assert model.fit(*fresh).people_served_ > 0.5
    with pytest.warns(AuditWarning):
        assert model.fit(X, y).people_served_ == 0


def test_a_model_stored_before_there_were_blends_has_shares(frozen):
    model = select(frozen, "certified", people(1, means=[3, HARMFUL]))
    kept = model.gain_kept_
    del model._blends
    loaded = pickle.loads(pickle.dumps(model))
    assert (shares(loaded), loaded.people_served_) == ([1, 0], 0.5)
    assert loaded.gain_kept_ == kept > 1


class TestSideEffects:
    """Both twins are rules on a score, and each group's cells fix their errors."""

    @staticmethod
    def fit(cells, **settings):
        rows = np.array([key for key, n in cells.items() for _ in range(n)])
        X, y = rows[:, :2], rows[:, 2]
        grid = np.array([(group, x) for group in (0, 1) for x in range(3)])
        # The personalized twin says yes more often in group 0, and less often in 1.
        own = DecisionTreeClassifier().fit(grid, [0, 1, 1, 0, 0, 0])
        blind = DecisionTreeClassifier().fit(grid[:, 1:], grid[:, 1] // 2)
        auditor = PersonalizationAuditor(
            FrozenEstimator(own),
            blind_estimator=FrozenEstimator(blind),
            blinding="drop",
            group_features=[0],
            **settings,
        )
        return SelectivePersonalizer(auditor).fit(X, y), (X, y)

    # The keys are the group, the score and the label.
    CELLS = {(0, 0, 0): 300, (0, 1, 1): 100, (0, 1, 0): 200, (0, 2, 1): 300}  # noqa: RUF012
    CELLS |= {(1, 0, 0): 300, (1, 2, 1): 100, (1, 2, 0): 250, (1, 0, 1): 200}

    def test_mending_one_error_by_worsening_the_other_is_not_silent(self):
        with pytest.warns(AuditWarning) as heard:
            model, (X, y) = self.fit(self.CELLS, metric="false_negative_rate")
        assert len(heard) == 1
        assert model.personalized_groups_ == [(0,)]
        assert model.people_served_ == pytest.approx(900 / 1750)
        twins = model.auditor_.blind_estimator_, model.auditor_.personalized_estimator_
        assert model.score(X, y) < min(twin.score(X, y) for twin in twins)
        expected = {"other_error_rises"}
        assert expected <= codes(model.audit_)
        assert expected <= codes(audit_estimator(model, X + np.array([0, 0.1]), y))

    def test_a_cheap_gain_raises_only_the_other_error(self):
        with pytest.warns(AuditWarning):
            model, _ = self.fit(
                self.CELLS | {(0, 1, 0): 30}, metric="false_negative_rate"
            )
        assert "other_error_rises" in codes(model.audit_)

    def test_a_model_that_is_worse_than_both_twins_is_not_made(self):
        with pytest.warns(AuditWarning, match="worse than either twin"):
            model, _ = self.fit(self.CELLS, metric="false_negative_rate", threshold=0.5)
        assert "certified" in model.audit_.by_group["status"]
        assert model.personalized_groups_ == []

    @pytest.mark.parametrize(
        ("metric", "false_alarms"), [("false_negative_rate", 0), ("accuracy", 30)]
    )
    def test_no_warning_without_a_cost(self, metric, false_alarms):
        model, _ = self.fit(self.CELLS | {(0, 1, 0): false_alarms}, metric=metric)
        assert (0,) in model.personalized_groups_
        assert not codes(model.audit_) & {"other_error_rises"}
