import pickle

import numpy as np
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_bop import (
    AuditWarning,
    audit_estimator,
    best_without_harm,
    bop_score,
    bop_scorer,
    make_bop_scorer,
)

GRID = {"estimator__fit_intercept": [True, False]}


def test_statistics_and_overrides(auditor, train, test):
    fitted = auditor(min_group_size=50).fit(*train)
    audit = fitted.audit(*test, alpha=0.1)
    assert bop_scorer(fitted, *test) == audit.bop
    for statistic, end in zip(("low", "high"), audit.bop_interval, strict=True):
        scorer = pickle.loads(
            pickle.dumps(make_bop_scorer(statistic=statistic, alpha=0.1))
        )
        assert scorer(fitted, *test) == end
    other = auditor(metric="brier", min_group_size=250).fit(*train)
    scorer = make_bop_scorer(metric="brier", min_group_size=250)
    assert scorer(fitted, *test) == other.bop_score(*test) > 0


def test_cross_validate(auditor, train):
    X, y = train
    found = cross_validate(auditor(), X, y, cv=KFold(2), scoring=bop_scorer)
    assert found["test_score"][1] == auditor().fit(X[:750], y[:750]).bop_score(
        X[750:], y[750:]
    )


def test_grid_search_alone_and_in_a_dict(auditor, train, test):
    settings = {"cv": 2, "error_score": "raise"}
    alone = GridSearchCV(auditor(), GRID, scoring=bop_scorer, **settings).fit(*train)
    scoring = {"bop": bop_scorer, "accuracy": "accuracy"}
    both = GridSearchCV(
        auditor(), GRID, scoring=scoring, refit="accuracy", n_jobs=2, **settings
    )
    both.fit(*train)
    assert list(both.cv_results_["mean_test_bop"]) == list(
        alone.cv_results_["mean_test_score"]
    )
    assert audit_estimator(both, *test) == both.best_estimator_.audit(*test)


@pytest.mark.filterwarnings("ignore:The scoring")
@pytest.mark.parametrize("routing", [False, True])
def test_grid_search_with_weights(auditor, train, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        model = LogisticRegression()
        if routing:
            model.set_fit_request(sample_weight=True)
        search = GridSearchCV(
            auditor(model),
            GRID,
            scoring={"bop": bop_scorer},
            refit="bop",
            cv=2,
            error_score="raise",
        )
        search.fit(*train, sample_weight=np.where(train[1], 9.0, 1.0))
    assert search.predict(train[0]).mean() > 0.7


@pytest.mark.parametrize("statistic", ["estimate", "low"])
@pytest.mark.parametrize("declined", [False, True])
def test_routed_weights_and_clusters_are_used(auditor, train, statistic, declined):
    (X, y), (fit, held) = train, (np.arange(750), np.arange(750, 1500))
    params = {"sample_weight": np.where(X.x0 > 0, 3.0, 1.0), "clusters": X.index // 2}
    scorer = make_bop_scorer(statistic=statistic)
    with sklearn.config_context(enable_metadata_routing=True):
        if declined:
            scorer.set_score_request(sample_weight=False)
        model = auditor(LogisticRegression().set_fit_request(sample_weight=True))
        settings = {"cv": [(fit, held)], "params": params, "return_estimator": True}
        found = cross_validate(model, X, y, scoring=scorer, **settings)
    sampling = {name: value[held] for name, value in params.items()}
    if declined:
        del sampling["sample_weight"]
    audit = found["estimator"][0].audit(X.iloc[held], y[held], **sampling)
    expected = audit.bop if statistic == "estimate" else audit.bop_interval[0]
    assert found["test_score"][0] == pytest.approx(expected)


def test_a_threshold_is_searched_on_the_auditor(auditor, train):
    with pytest.raises(AttributeError, match="auditor's own threshold"):
        TunedThresholdClassifierCV(auditor(), scoring=bop_scorer).fit(*train)
    grid, folds = {"threshold": [0.3, 0.6]}, KFold(2)
    search = GridSearchCV(auditor(), grid, scoring=bop_scorer, cv=folds).fit(*train)
    X, y = train
    alone = auditor(threshold=0.6).fit(X[:750], y[:750]).bop_score(X[750:], y[750:])
    assert search.cv_results_["split1_test_score"][1] == alone


def test_finds_the_auditor_at_any_depth(auditor, train, test):
    scale = make_column_transformer(
        (StandardScaler(), ["x0"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    search = GridSearchCV(auditor(), GRID, cv=2)
    pipeline = make_pipeline(scale, "passthrough", search).fit(*train)
    expected = search.best_estimator_.audit(
        scale.transform(test[0]), test[1], epsilon=0.1
    )
    assert audit_estimator(FrozenEstimator(pipeline), *test, epsilon=0.1) == expected
    assert bop_scorer(pipeline, *test) == expected.bop


def test_errors(auditor, test):
    with pytest.raises(TypeError, match="Wrap the model"):
        bop_scorer(make_pipeline(LogisticRegression()), *test)
    with pytest.raises(TypeError, match="Fit the search first"):
        audit_estimator(GridSearchCV(auditor(), GRID), *test)
    for setting in (
        {"statistic": "mean"},
        {"metric": "f1"},
        {"alpha": 1},
        {"min_group_size": -1},
    ):
        with pytest.raises(ValueError, match=next(iter(setting))):
            make_bop_scorer(**setting)


@pytest.mark.parametrize("encoding", ["auto", "onehot", "intersectional"])
def test_the_score_is_that_of_the_twins_own_predictions(auditor, train, test, encoding):
    X, y = test
    X = X.assign(sex=X.sex.mask(X.x1 > 1, "unseen").mask(X.x1 < -1))
    attributes, bins = ["x2", "sex", "age_group"], {"x2": [0]}
    fitted = auditor(None, attributes, group_bins=bins, group_encoding=encoding)
    fitted.fit(*train)
    twins = fitted.blind_estimator_, fitted.personalized_estimator_
    expected = bop_score(
        y,
        *(twin.predict_proba(X) for twin in twins),
        group_features=X[attributes],
        group_bins=bins,
        metric="brier",
    )
    assert make_bop_scorer(metric="brier")(fitted, X, y) == pytest.approx(expected)


def few_cases(seed):
    """Draw a group of 120 rows, with too few cases for the paired t interval."""
    rng = np.random.default_rng(seed)
    X = np.c_[np.repeat([0, 1], [2880, 120]), rng.normal(size=3000)]
    return X, 1 * (X[:, 1] + rng.logistic(size=3000) > 1.5)


def test_a_lower_bound_tells_models_apart_despite_a_small_group(auditor):
    scorer, (X, y) = make_bop_scorer(statistic="low", metric="brier"), few_cases(0)
    sound = auditor(LogisticRegression(), [0]).fit(X, y)
    misled = auditor(LogisticRegression(), [0]).fit(X, np.where(X[:, 0], 1 - y, y))
    assert sound.audit(*few_cases(1), metric="brier").bop_interval[0] == -1
    low, lower = (scorer(model, *few_cases(1)) for model in (sound, misled))
    assert -1 < lower < -0.2 < low < sound.bop_score(*few_cases(1), metric="brier")


@pytest.mark.parametrize("metric", ["accuracy", "brier"])
def test_a_group_that_a_fold_lacks_does_not_set_the_bound(auditor, metric):
    fitted = auditor(LogisticRegression(), [0], metric=metric).fit(*few_cases(0))
    X, y = (part[:2880] for part in few_cases(1))
    expected = fitted.audit(X, y).by_group["gain_low"][0]
    assert make_bop_scorer(statistic="low")(fitted, X, y) == expected > -0.01


def test_a_bound_that_no_model_could_change_is_refused(auditor):
    fitted, (X, y) = auditor(LinearRegression(), [0]).fit(*few_cases(0)), few_cases(1)
    with pytest.raises(ValueError, match="min_group_size"):
        make_bop_scorer(statistic="low")(fitted, X[:2885], y[:2885])
    scorer = make_bop_scorer(statistic="low", min_group_size=10)
    assert scorer(fitted, X[:2885], y[:2885]) > -0.01


def searched(scores, bops):
    return {"mean_test_loss": np.array(scores), "mean_test_bop": np.array(bops)}


@pytest.mark.parametrize(
    ("scores", "bops", "epsilon", "best"),
    [
        ([-0.1, -0.3, -0.2], [-0.05, 0.02, 0.0], 0, 2),
        ([-0.1, -0.3, -0.2], [-0.05, 0.02, 0.0], 0.01, 1),
        ([-0.1, -0.3, -0.2], [-0.05, 0.02, 0.0], -0.1, 0),
        ([np.nan, -0.1, -0.3], [0.1, np.nan, 0.0], 0, 2),
        ([-0.1, -np.inf], [-0.1, 0.1], 0, 1),
    ],
)
def test_the_best_candidate_without_harm(scores, bops, epsilon, best):
    refit = pickle.loads(pickle.dumps(best_without_harm("loss", epsilon=epsilon)))
    assert refit(searched(scores, bops)) == best


def test_the_least_harm_if_every_candidate_harms():
    results = searched([-0.1, -0.3, -0.2, np.nan], [-0.05, -0.01, -0.01, 0.1])
    with pytest.warns(AuditWarning, match="least harmful"):
        assert best_without_harm("loss")(results) == 2


def test_a_refit_that_cannot_choose_says_why():
    with pytest.raises(ValueError, match="error_score='raise'"):
        best_without_harm("loss")(searched([np.nan, 1], [0, np.nan]))
    with pytest.raises(ValueError, match="no scorer called 'gain'"):
        best_without_harm("loss", "gain")(searched([1], [0]))
    with pytest.raises(TypeError, match="a key of the search's scoring"):
        best_without_harm("loss", bop_scorer)
