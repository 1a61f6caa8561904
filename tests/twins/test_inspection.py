from functools import partial
from inspect import signature

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest, chi2, mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils import all_estimators

from sklearn_bop import PersonalizationAuditor
from sklearn_bop._twins import inspection


def test_known_classes_are_plain_with_their_defaults():
    # A new default in scikit-learn must not turn one column-aware unnoticed.
    parts = [("a", LogisticRegression())]
    required = {"estimator": parts[0][1], "param_grid": {}, "param_distributions": {}}
    known = [kind for name, kind in all_estimators() if name in inspection._KNOWN]
    assert len(known) > 100
    for kind in known:
        arguments = {
            name: required.get(name, parts)
            for name, parameter in signature(kind).parameters.items()
            if parameter.default is parameter.empty
        }
        assert inspection.is_plain(kind(**arguments)), kind


class ByFirstColumn(KFold):
    def split(self, X, y=None, groups=None):
        return super().split(X[:, 0])


@pytest.mark.parametrize(
    ("setting", "plain"),
    [
        ({"score_func": chi2}, True),
        ({"score_func": partial(mutual_info_classif, random_state=0)}, True),
        ({"score_func": partial(mutual_info_classif, discrete_features=[0])}, False),
        ({"score_func": lambda X, y: X[0]}, False),
        ({"scoring": ["f1", "accuracy"], "cv": KFold(3)}, True),
        ({"scoring": {"f1": get_scorer("f1")}, "cv": [([0], [1])]}, True),
        ({"scoring": {"own": lambda model, X, y: X[0, 0]}}, False),
        ({"cv": ByFirstColumn()}, False),
    ],
)
def test_a_users_code_that_is_called_with_x_may_pick_columns(setting, plain):
    search = partial(GridSearchCV, LogisticRegression(), {})
    kind = SelectKBest if "score_func" in setting else search
    assert inspection.is_plain(kind(**setting)) is plain


def test_a_score_function_keeps_its_positions_in_the_blind_twin():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(2, size=400), rng.normal(size=(400, 2))]
    # Taken for discrete, the noise in column 1 would seem to tell everything.
    score = partial(mutual_info_classif, discrete_features=[0], random_state=0)
    model = make_pipeline(SelectKBest(score, k=2), LogisticRegression())
    y = X[:, 0] + X[:, 2] + rng.normal(size=400) / 2 > 0.5
    auditor = PersonalizationAuditor(model, group_features=[0]).fit(X, y)
    assert auditor.blind_estimator_[-1][0].scores_.argmax() == 2
