"""The blind twin of one trained model, by blinding="marginalize"."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    KFold,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_bop import (
    AuditWarning,
    PersonalizationAuditor,
    SelectivePersonalizer,
    audit_attributes,
    audit_envy,
    bop_scorer,
)

SITES = np.array(["east", "north", "west"])


def people(seed, n=1500):
    """`u` tells something of `site`, and `v` nothing. `sex` plays no part."""
    rng = np.random.default_rng(seed)
    site = rng.integers(3, size=n)
    X = pd.DataFrame(
        {
            "u": site + rng.normal(size=n),
            "site": SITES[site],
            "v": rng.normal(size=n),
            "sex": rng.choice(["f", "m"], size=n),
        }
    )
    return X, (X.v + 2 * (site - 1) + rng.logistic(size=n) > 0).to_numpy(dtype=int)


def pipeline(last=None, text=("site", "sex"), numbers=("u", "v")):
    columns = make_column_transformer(
        (OneHotEncoder(), list(text)), ("passthrough", list(numbers))
    )
    return make_pipeline(columns, LogisticRegression() if last is None else last)


def averaging(model, group_features="site", **settings):
    settings = {"blinding": "marginalize", "metric": "brier"} | settings
    return PersonalizationAuditor(
        FrozenEstimator(model), group_features=group_features, **settings
    )


def caveats(audit):
    return {caveat.code: caveat for caveat in audit._results.provenance.caveats}


def by_hand(model, X, chances):
    """Average the risks over the three sites."""
    risks = [model.predict_proba(X.assign(site=site))[:, 1] for site in SITES]
    return (np.column_stack(risks) * chances).sum(axis=1)


(X, y), (X_new, y_new) = people(1), people(2)


@pytest.fixture(scope="module")
def model():
    return pipeline().fit(*people(0))


@pytest.fixture(scope="module")
def fitted(model):
    return averaging(model).fit(X, y)


def test_the_twin_is_the_weighted_mean_over_the_values(model):
    learner = pipeline(text=["sex"])
    auditor = averaging(model, group_estimator=learner).fit(X, y)
    expected = by_hand(model, X_new, learner.fit(X, X.site).predict_proba(X_new))
    assert_allclose(auditor.blind_estimator_.predict_proba(X_new)[:, 1], expected)
    assert_array_equal(auditor.blind_estimator_.predict(X_new), expected > 0.5)
    assert_array_equal(auditor.predict_proba(X_new), model.predict_proba(X_new))
    assert auditor.blinding_ == "marginalize"


def test_the_default_comes_close_to_the_true_chances(model, fitted):
    density = np.exp(-((X_new.u.to_numpy()[:, None] - np.arange(3)) ** 2) / 2)
    best = by_hand(model, X_new, density / density.sum(axis=1, keepdims=True))
    own = model.predict_proba(X_new)[:, 1]
    gain = np.mean((y_new - best) ** 2 - (y_new - own) ** 2)
    assert fitted.audit(X_new, y_new).impact.gain == pytest.approx(gain, rel=0.05)


@pytest.mark.parametrize(
    "learner", [LinearRegression(), HistGradientBoostingRegressor(max_iter=40)]
)
def test_the_default_finds_the_proxies_that_retraining_would(learner):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(3000, 3))
    table[:, 0] = np.abs(table[:, 1] + table[:, 2]) > 1
    target = 2 * table[:, 0] + table[:, 1] + table[:, 2] + rng.normal(size=3000)
    old, new = (table[:2000], target[:2000]), (table[2000:], target[2000:])
    model, blind = clone(learner).fit(*old), clone(learner).fit(old[0][:, 1:], old[1])
    errors = blind.predict(new[0][:, 1:]) - new[1], model.predict(new[0]) - new[1]
    # The gain is 1 for straight lines, which cannot see this proxy, and 0.15 for trees.
    retrained = np.mean(errors[0] ** 2 - errors[1] ** 2)
    with warnings.catch_warnings(action="ignore", category=AuditWarning):
        audit = averaging(model, 0, metric=None).fit(*old).audit(*new)
    assert audit.impact.gain == pytest.approx(retrained, abs=0.1)


def test_its_answers_do_not_move_with_the_attributes(fitted):
    twin = fitted.blind_estimator_
    for site in "west", "unheard of":
        moved = twin.predict_proba(X_new.assign(site=site))
        assert_array_equal(moved, twin.predict_proba(X_new))


def test_it_survives_pickling_and_exports(fitted):
    expected = fitted.blind_estimator_.predict_proba(X_new)
    again = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(again.blind_estimator_.predict_proba(X_new), expected)
    exported = fitted.export_blind().predict_proba(X_new.drop(columns="site"))
    assert_array_equal(exported, expected)


def test_the_audit_says_what_was_compared(fitted):
    audit = fitted.audit(X_new, y_new)
    note = caveats(audit)["averaged_twin"]
    assert (note.severity, audit.source) == ("note", "predictions")
    assert note.brief[1:] in " ".join(str(audit).split())
    # The best possible: 0.84 for the outer sites, and 0.64 for the middle one.
    assert audit._results.provenance.predictability == pytest.approx(
        {"site": 0.77}, abs=0.04
    )


@pytest.mark.parametrize(
    "poor",
    [
        DummyClassifier(),
        pipeline(DecisionTreeClassifier(), text=["sex"]),
        pipeline(LogisticRegression(C=1e-3), text=["sex"]),
    ],
)
def test_a_poor_group_estimator_gives_way_to_the_default(model, fitted, poor):
    audit = averaging(model, group_estimator=poor).fit(X, y).audit(X_new, y_new)
    assert "group_estimator_replaced" in caveats(audit)
    assert audit.impact.gain == fitted.audit(X_new, y_new).impact.gain


def test_chances_from_too_few_rows_give_no_advice():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(6000, 7))
    # The other columns fix the attribute, so its true gain is 0.
    table[:, 0] = table[:, 1:4].sum(axis=1) > 0
    target = 3 * table[:, 0] + table[:, 4] + rng.logistic(size=6000) > 1.5
    trees = HistGradientBoostingClassifier(max_iter=30).fit(table[:2000], target[:2000])
    for n in 40, 200:
        with pytest.warns(AuditWarning, match="too few rows"):
            auditor = averaging(trees, 0).fit(table[:n], target[:n])
        audit = auditor.audit(table[2000:], target[2000:])
        assert audit.recommendation.action == "undecided"


def test_a_group_estimator_may_not_fail_a_small_group():
    rng = np.random.default_rng(0)
    u = rng.normal(size=10_000)
    table = np.c_[np.where(u > 2.5, 20, rng.integers(20, size=10_000)), u]
    model = LinearRegression().fit(table, table.sum(axis=1))
    # Among 20 groups that nothing predicts, the loss for the 21st hardly shows.
    auditor = averaging(model, 0, metric=None, group_estimator=DummyClassifier())
    with warnings.catch_warnings(action="ignore", category=AuditWarning):
        audit = auditor.fit(table[:8000], u[:8000]).audit(table[8000:], u[8000:])
    assert "group_estimator_replaced" in caveats(audit)


@pytest.mark.parametrize("learner", [None, LogisticRegression()])
def test_a_column_that_the_models_own_code_drops_teaches_nothing(learner):
    def table(X, y):
        return X[["u", "v"]].assign(west=X.site == "west", outcome=y)

    drop = FunctionTransformer(lambda X: X.drop(columns="outcome"))
    model = make_pipeline(drop, LogisticRegression()).fit(table(X, y), y)
    auditor = averaging(model, "west", group_estimator=learner)
    twin = auditor.fit(table(X_new, y_new), y_new).blind_estimator_
    one, other = (twin.predict_proba(table(X_new, outcome)) for outcome in (0, 1))
    assert_array_equal(one, other)


@pytest.mark.parametrize("first", ["passthrough", FunctionTransformer(np.asarray)])
def test_a_proxy_that_trees_get_but_never_split_on_still_teaches(first):
    table = X[["u"]].assign(west=X.site == "west")
    stump = make_pipeline(first, DecisionTreeClassifier(max_depth=1))
    auditor = averaging(stump.fit(table, table.west), "west").fit(table, table.west)
    risks = auditor.blind_estimator_.predict_proba(table)[:, 1]
    assert np.corrcoef(risks, table.u)[0, 1] > 0.8


def test_columns_that_the_model_does_not_read_teach_nothing(fitted):
    def wider(X, y):
        return X.assign(copy=X.site, outcome=y), y

    for table in people(0), wider(*people(0)):
        auditor = averaging(pipeline().fit(*table)).fit(*wider(X, y))
        assert auditor.audit(*wider(X_new, y_new)) == fitted.audit(X_new, y_new)


def test_raw_columns_of_every_kind():
    def raw(X):
        return X.assign(
            u=X.u.where(X.v < 1),
            day=pd.Timestamp("2020-01-01") + pd.to_timedelta(X.u.round(2), "D"),
        )

    gaps = FunctionTransformer(lambda cells: cells.isna() | (cells == cells.max()))
    first = make_column_transformer(
        (OneHotEncoder(), ["site"]), ("passthrough", ["v"]), (gaps, ["u", "day"])
    )
    model = make_pipeline(first, LogisticRegression()).fit(raw(X), y)
    audit = averaging(model).fit(raw(X), y).audit(raw(X_new), y_new)
    assert audit._results.provenance.predictability["site"] > 0.7


def test_the_default_reads_free_text():
    def noted(X):
        said = X.site.where(X.v > 0, "nowhere")
        return X[["site"]].assign(note=[f"no. {i} of {s}" for i, s in said.items()])

    first = make_column_transformer(
        (OneHotEncoder(), ["site"]), (CountVectorizer(), "note")
    )
    model = make_pipeline(first, LogisticRegression()).fit(noted(X), y)
    twin = averaging(model).fit(noted(X), y).blind_estimator_
    telling = noted(X_new)[X_new.v > 0]
    assert_allclose(
        twin.predict_proba(telling), model.predict_proba(telling), atol=0.05
    )


def test_cells_that_the_default_cannot_read_void_the_audit():
    table = X[["site"]].assign(pair=X[["u", "v"]].to_numpy().tolist())
    spread = FunctionTransformer(lambda cells: np.array(cells.tolist()))
    first = make_column_transformer((OneHotEncoder(), ["site"]), (spread, "pair"))
    model = make_pipeline(first, LogisticRegression()).fit(table, y)
    with pytest.warns(AuditWarning, match="'pair'"):
        audit = averaging(model, cv=2).fit(table, y).audit()
    assert audit._results.provenance.blockers == ("unread_columns",)


def test_the_rows_of_fit_are_not_held_out(fitted):
    with pytest.warns(AuditWarning):
        assert fitted.audit(X, y).source == "training_rows"


def test_with_cv_one_table_serves_for_both(model):
    learner, risks = pipeline(text=["sex"]), np.empty(len(y))
    weights, homes = np.where(X.u > 0, 1.0, 3.0), np.arange(len(y)) // 2
    auditor = averaging(model, group_estimator=learner, cv=GroupKFold(2))
    audit = auditor.fit(X, y, groups=homes, audit_weight=weights).audit()
    for train, test in GroupKFold(2).split(X, groups=homes):
        learner.fit(X.iloc[train], X.site.iloc[train])
        risks[test] = by_hand(model, X.iloc[test], learner.predict_proba(X.iloc[test]))
    gains = (y - risks) ** 2 - (y - model.predict_proba(X)[:, 1]) ** 2
    assert audit.impact.gain == pytest.approx(np.average(gains, weights=weights))
    assert (audit.source, audit.recommendation.blockers) == ("out_of_fold", ())


def test_sample_weight_reaches_the_chances(model):
    auditor = averaging(model).fit(X, y, sample_weight=1.0 * (X.site == "west"))
    expected = model.predict_proba(X_new.assign(site="west"))
    assert_allclose(auditor.blind_estimator_.predict_proba(X_new), expected, atol=0.01)


@pytest.mark.parametrize("own", [False, True])
def test_routed_weights_reach_the_chances(own):
    table = X[["u", "v"]].assign(west=X.site == "west")
    model, weights = LogisticRegression().fit(table, y), 1.0 + 8 * table.west
    settings = {"group_estimator": LogisticRegression()} if own else {}
    direct = averaging(model, "west", **settings).fit(table, y, sample_weight=weights)
    with sklearn.config_context(enable_metadata_routing=True):
        auditor = clone(direct)
        if own:
            auditor.group_estimator.set_fit_request(sample_weight=True)
        search = GridSearchCV(auditor, {}, scoring=bop_scorer, cv=2)
        routed = search.fit(table, y, sample_weight=weights).best_estimator_
        selective = SelectivePersonalizer(auditor, cv=2)
        selective.fit(table, y, sample_weight=weights)
    expected = direct.blind_estimator_.predict_proba(table)
    for found in routed, selective.auditor_:
        assert_allclose(found.blind_estimator_.predict_proba(table), expected)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_boosters_on_their_own_categories(library):
    module = pytest.importorskip(library)
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    name, settings = {
        "lightgbm": ("LGBMClassifier", {"verbose": -1, "n_jobs": 1}),
        "xgboost": ("XGBClassifier", {"enable_categorical": True, "n_jobs": 1}),
        "catboost": ("CatBoostClassifier", {"cat_features": ["site"], **quiet}),
    }[library]
    table = X[["site", "v"]].astype({"site": "category"})
    booster = getattr(module, name)(n_estimators=10, **settings).fit(table, y)
    auditor = averaging(booster, group_estimator=DummyClassifier()).fit(table, y)
    expected = sum(
        share * booster.predict_proba(table.assign(site=table.site.where(nowhere, s)))
        for nowhere in [np.zeros(len(y), dtype=bool)]
        for s, share in table.site.value_counts(normalize=True).items()
    )
    assert_allclose(auditor.blind_estimator_.predict_proba(table), expected, rtol=1e-5)
    fresh = X_new[["site", "v"]].astype({"site": "category"}), y_new
    assert auditor.audit(*fresh, metric="accuracy").impact.gain > 0.05


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pl.from_pandas])
def test_a_regressor_on_any_table(convert):
    table = pd.DataFrame({"site": SITES.searchsorted(X.site), "v": X.v})
    model = LinearRegression().fit(convert(table), table.site + table.v)
    auditor = averaging(model, 0, metric=None).fit(convert(table), y)
    found = auditor.blind_estimator_.predict(convert(table))
    assert_allclose(found, table.site.mean() + table.v, atol=0.15)


def test_a_table_of_only_attributes():
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X[["site"]], y)
    twin = averaging(model).fit(X[["site"]], y).blind_estimator_
    expected = model.predict_proba(X[["site"]]).mean(axis=0)
    assert_allclose(twin.predict_proba(X_new[["site"]][:1])[0], expected)


def test_bands_are_averaged_over_the_values_within_them():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, size=4000)
    table = pd.DataFrame({"age": age, "tenure": age + 5 * rng.normal(size=4000)})
    model = LinearRegression().fit(table, age + table.tenure)
    auditor = averaging(model, "age", group_bins={"age": [50]}, metric=None)
    twin = auditor.fit(table[:3000], age[:3000]).blind_estimator_
    # Tenure tells age to within 4.6 years. One value for each band would leave 8.
    assert np.std(twin.predict(table[3000:]) - model.predict(table[3000:])) < 5.2
    assert set(twin[-1].cells_[0]) <= set(age)


def test_a_model_that_ignores_the_attribute_gains_exactly_nothing():
    model = pipeline(text=["sex"]).fit(*people(0))
    with pytest.warns(AuditWarning, match="ignoring the attributes"):
        twin = averaging(model).fit(X, y).blind_estimator_
    assert_allclose(twin.predict_proba(X_new), model.predict_proba(X_new), rtol=1e-14)


def test_each_attribute_in_turn(model):
    auditor = averaging(model, ["site", "sex"])
    audits = audit_attributes(auditor, X, y, X_new, y_new)
    alone = auditor.set_params(blind_to="site").fit(X, y)
    assert audits["site"] == alone.audit(X_new, y_new)
    assert audits["site"].impact.gain > 0.03 > 0.002 > abs(audits["sex"].impact.gain)
    flipped = X_new.assign(sex=X_new.sex.map({"f": "m", "m": "f"}))
    one, other = map(alone.blind_estimator_.predict_proba, (X_new, flipped))
    assert not np.allclose(one, other)


def test_envy_needs_no_twin_so_the_rows_of_fit_will_do(fitted):
    with warnings.catch_warnings():
        warnings.simplefilter("error", AuditWarning)
        assert audit_envy(fitted, X, y).verdict == "certified"


def test_a_selective_model_decides_out_of_fold(model):
    selective = SelectivePersonalizer(averaging(model), cv=KFold(2)).fit(X, y)
    assert selective.audit_.source == "out_of_fold"
    assert {("east",), ("west",)} <= set(selective.personalized_groups_)
    east = X_new[X_new.site == "east"]
    assert_array_equal(selective.predict_proba(east), model.predict_proba(east))


def test_a_model_with_its_own_threshold_must_share_it(model):
    cautious = FixedThresholdClassifier(pipeline(), threshold=0.2).fit(*people(0))
    with pytest.raises(ValueError, match="own threshold"):
        averaging(cautious, metric=None).fit(X, y).audit(X_new, y_new)
    one, other = (
        averaging(each, metric=None, threshold=0.2).fit(X, y).audit(X_new, y_new)
        for each in (cautious, model)
    )
    assert one == other


def test_memory_does_not_grow_with_the_values():
    def peak(n_values):
        rng = np.random.default_rng(0)
        table = np.c_[np.arange(40_000) % n_values, rng.normal(size=(40_000, 3))]
        target = rng.random(40_000) < expit(table[:, 0] / n_values)
        auditor = averaging(
            LogisticRegression().fit(table[:2000], target[:2000]),
            0,
            group_estimator=DummyClassifier(),
        ).fit(table[:2000], target[:2000])
        tracemalloc.start()
        auditor.blind_estimator_.predict_proba(table)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(20) < 1.2 * peak(2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"blinding": "auto"}, "blinding='marginalize'"),
        ({"estimator": pipeline()}, "FrozenEstimator"),
        ({"n_placebos": 19}, "Placebos are trained"),
        ({"group_encoding": "onehot"}, "cannot change"),
        ({"blind_estimator": LogisticRegression()}, "would have no effect"),
        ({"group_estimator": LinearSVC()}, "with predict_proba"),
        ({"group_estimator": LogisticRegression()}, "happened in group_estimator"),
        ({"estimator": FrozenEstimator(pipeline(LinearSVC()).fit(X, y))}, "has no pre"),
        (
            {
                "estimator": pipeline(),
                "blinding": "auto",
                "group_estimator": DummyClassifier(),
            },
            "no effect otherwise",
        ),
    ],
)
def test_settings_that_cannot_apply(model, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        averaging(model).set_params(**settings).fit(X, y)


def test_too_many_values_and_unknown_parameters_are_refused(model):
    with pytest.warns(AuditWarning), pytest.raises(ValueError, match="at most 256"):
        averaging(model, "u").fit(X, y)
    with pytest.raises(ValueError, match="'wieght' would have no effect"):
        averaging(model).fit(X, y, wieght=y)
