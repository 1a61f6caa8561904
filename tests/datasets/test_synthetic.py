import sys

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder

from sklearn_bop.datasets import make_personalization

SMALL, HARMED = (1, 0), (1, 2)


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_groups_fare_as_documented(seed, one_hot):
    X, y = make_personalization(as_frame=False, random_state=seed)
    codes, features = X[:, :2], X[:, 2:]
    if one_hot:
        X = np.hstack([OneHotEncoder().fit_transform(codes).toarray(), features])
    train, test = train_test_split(np.arange(len(y)), test_size=0.5, random_state=seed)
    personalized, blind = (
        LogisticRegression().fit(A[train], y[train]).predict(A[test]) == y[test]
        for A in (X, features)
    )
    for group in np.ndindex(2, 3):
        rows = (codes[test] == group).all(axis=1)
        assert 0 < rows.sum() < (codes == group).all(axis=1).sum()
        wins = (personalized & ~blind)[rows].sum()
        losses = (blind & ~personalized)[rows].sum()
        pvalue = binomtest(wins, wins + losses).pvalue if wins + losses else 1
        if group == SMALL:
            assert pvalue > 0.05
        else:
            assert pvalue < 1e-10
            assert (wins < losses) == (group == HARMED)


def test_frame_and_array_hold_the_same_rows():
    frame, series = make_personalization(500, random_state=0)
    X, y = make_personalization(500, as_frame=False, random_state=0)
    assert list(frame["sex"].map({"female": 0, "male": 1})) == list(X[:, 0])
    ages = frame["age_group"].map({"18-39": 0, "40-64": 1, "65+": 2})
    assert list(ages) == list(X[:, 1])
    np.testing.assert_array_equal(frame[["x0", "x1", "x2"]], X[:, 2:])
    np.testing.assert_array_equal(series, y)


@pytest.mark.parametrize("n_samples", [30, 31, 199, 1001])
def test_every_size_holds_all_groups(n_samples):
    X, y = make_personalization(n_samples, as_frame=False, random_state=0)
    assert (X.shape, y.shape) == ((n_samples, 5), (n_samples,))
    assert len(np.unique(X[:, :2], axis=0)) == 6


@pytest.mark.parametrize("n_samples", [29, 100.0, "many"])
def test_bad_size(n_samples):
    with pytest.raises(ValueError, match=f"n_samples must be .* got {n_samples!r}"):
        make_personalization(n_samples)


def test_only_frames_need_pandas(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert make_personalization(100, as_frame=False)[0].shape == (100, 5)
    with pytest.raises(ImportError, match="as_frame=True needs pandas"):
        make_personalization(100)
