import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_bop import AuditWarning
from sklearn_bop._twins.diagnostics import diagnose
from sklearn_bop._twins.proxies import Proxies
from sklearn_bop._twins.tables import Layout
from sklearn_bop._twins.trainer import Twins


def proxies(X, attributes, bins=None):
    layout = Layout.find(X, attributes, bins)
    return Proxies(X, layout, layout.others(X))


@pytest.mark.parametrize(
    "copy",
    [
        lambda X: X.g.mask(X.index % 20 == 0),
        lambda X: X.g.mask(X.index % 100 == 7, (X.g + 1) % 3),
        lambda X: X.u.mask(X.g == 1),
        lambda X: X.g + X.u / 10,
    ],
    ids=["gaps", "typos", "missing for one group", "noise"],
)
def test_names_a_near_copy(auditor, copy):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"g": rng.integers(3, size=2000), "u": rng.normal(size=2000)})
    model = make_pipeline(SimpleImputer(add_indicator=True), LogisticRegression())
    with pytest.warns(AuditWarning, match="reads 'other', which .* all of 'g'"):
        auditor(model, ["g"]).fit(X.assign(other=copy), X.u + X.g > 1)


@pytest.mark.parametrize("gaps", [0.1, 0.3, 0.45])
def test_gaps_hide_no_copy_and_make_none(gaps):
    rng = np.random.default_rng(0)
    g = rng.integers(2, size=2000)
    columns = np.c_[g, rng.integers(50, size=(2000, 40)), rng.normal(size=(2000, 40))]
    columns[rng.random(columns.shape) < gaps] = np.nan
    assert proxies(np.c_[g, columns], [0]).near_copies() == {1: ["x0"]}


@pytest.mark.parametrize("n", [150, 200, 400, 5000])
@pytest.mark.parametrize("width", [1, 5])
def test_bands_of_an_attribute_with_many_small_groups_are_a_copy(n, width):
    age = np.random.default_rng(0).integers(18, 80, size=n) // width * width
    X = pd.DataFrame({"age": age, "band": np.where(age < 40, "young", "old")})
    assert proxies(X, ["age"]).near_copies() == {1: ["age"]}


def test_other_bands_of_a_binned_number_are_a_copy():
    X = pd.DataFrame({"age": np.random.default_rng(0).integers(18, 80, size=2000)})
    X["band"] = np.where(X.age < 60, "young", "old")
    assert proxies(X, ["age"], {"age": [30]}).near_copies() == {1: ["age"]}


@pytest.mark.parametrize("n", [20, 100, 3000])
@pytest.mark.parametrize("n_groups", [2, 12, 300])
def test_chance_makes_no_copy(n, n_groups):
    rng = np.random.default_rng(0)
    counts = (np.geomspace(2, 1000, 100) * rng.random((n, 100)) ** 3).astype(int)
    X = np.c_[rng.integers(n_groups, size=n), counts, rng.normal(size=(n, 100))]
    assert proxies(X, [0]).near_copies() == {}


@pytest.mark.parametrize("shift", [0, 0.3, 1])
@pytest.mark.parametrize("n_noise", [0, 100])
def test_the_score_is_near_the_best_auc_that_there_is(shift, n_noise):
    rng = np.random.default_rng(0)
    g = rng.integers(2, size=5000)
    X = np.c_[g, rng.normal(size=(5000, 4)) + shift * g[:, None]]
    X = np.c_[X, rng.normal(size=(5000, n_noise))]
    # Four columns put the groups 2 * shift standard deviations apart.
    best = stats.norm.cdf(2 * shift / np.sqrt(2))
    found = proxies(X, [0]).predictability(without=[])["x0"]
    assert best - (0.15 if n_noise else 0.06) < found < best + 0.04


def test_adult_gives_sex_away_through_no_single_column(shared_file):
    X = pd.read_csv(shared_file("data/adult.data"), header=None).iloc[:, :-1]
    found = proxies(X, [9])
    # Gradient boosting on all the rows reaches 0.93.
    assert 0.9 < found.predictability(without=[])["x9"] < 0.94
    assert found.near_copies() == {}


def test_only_columns_that_the_blind_twin_reads_count(auditor, train):
    X = train[0].assign(hint=train[0].x0 + 2 * (train[0].sex == "male"))
    picks = make_pipeline(
        make_column_transformer(("passthrough", ["x1"])), LogisticRegression()
    )
    scores = []
    for blind in (None, picks):
        fitted = auditor(blind_estimator=blind).fit(X, train[1])
        models = fitted.blind_estimator_, fitted.personalized_estimator_
        twins = Twins(*models, Layout.find(X, [0], None), "", "")
        scores.append(diagnose(twins, X, False)[1]["sex"])
    assert scores[0] > 0.9
    assert scores[1] < 0.55
