"""Estimators and scorers that users of the release have fitted and pickled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import sklearn_bop as bop

from .observing import observe
from .people import FEATURES, GROUPS, people, pinball

RESPONSES = ["predict", "predict_proba", "decision_function", "served_by"]
FITTED = ["groups_", "group_encoding_", "blinding_", "classes_", "n_features_in_"]
FITTED += ["feature_names_in_", "personalized_groups_", "audit_", "best_score_"]
NUMERIC = ["female", *FEATURES]


@dataclass
class Case:
    """An estimator, and the table that it is fitted on."""

    make: Callable
    target: str = "y"
    columns: Sequence[str] = (*GROUPS, *FEATURES)
    convert: Callable = pd.DataFrame
    fit_params: dict = field(default_factory=dict)

    def rows(self, seed):
        rows = people(seed)
        return self.convert(rows[list(self.columns)]), rows[self.target].to_numpy()

    def fit(self, model):
        return model.fit(*self.rows(0), **self.fit_params)

    def predict(self, model):
        return observe(responses(model, self.rows(1)[0][:40]))

    def audit(self, model):
        return observe(bop.audit_estimator(model, *self.rows(1)))

    def use(self, model):
        """Observe a fitted model's predictions, scores and audits."""
        repr(model)
        X, y = self.rows(1)
        seen = {
            "predictions": self.predict(model),
            "fitted": {n: getattr(model, n) for n in FITTED if hasattr(model, n)},
            "score": model.score(X, y),
            "audit": self.audit(model),
            "training rows": bop.audit_estimator(model, *self.rows(0)).source,
        }
        if isinstance(model, bop.PersonalizationAuditor):
            seen["blind"] = responses(model.blind_estimator_, X[:40])
            seen["personalized"] = responses(model.personalized_estimator_, X[:40])
            seen["test"] = model.threshold_test(X, y, epsilon=-0.05, alpha=0.1)
            if model.cv is not None:
                seen["out of fold"] = model.audit()
                seen["bop_score"] = model.bop_score()
                seen["threshold_test"] = model.threshold_test()
        if isinstance(model, bop.SelectivePersonalizer):
            seen["disclosure"] = model.disclosure_table()
            seen["bop_scorer"] = bop.bop_scorer(model, X, y)
        return observe(seen)


def responses(model, X):
    return {name: getattr(model, name)(X) for name in RESPONSES if hasattr(model, name)}


def auditor(estimator=None, groups=GROUPS, **options):
    estimator = LogisticRegression() if estimator is None else estimator
    return bop.PersonalizationAuditor(estimator, group_features=groups, **options)


def encoded(model, columns=GROUPS, first=()):
    encode = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    table = make_column_transformer((encode, columns), remainder=StandardScaler())
    return make_pipeline(*first, table, model)


def frozen_pair():
    rows = people(3)
    full = encoded(LogisticRegression()).fit(rows[GROUPS + FEATURES], rows["y"])
    blind = LogisticRegression().fit(rows[FEATURES], rows["y"])
    return auditor(FrozenEstimator(full), blind_estimator=FrozenEstimator(blind))


def frozen_arrays():
    X, y = people(3)[NUMERIC].to_numpy(), people(3)["y"]
    full, blind = (
        FrozenEstimator(LogisticRegression().fit(x, y)) for x in (X, X[:, 1:])
    )
    return auditor(full, [0], blind_estimator=blind, blinding="drop")


def selective_frozen():
    fitted = auditor().fit(*Case(auditor).rows(3))
    return bop.SelectivePersonalizer(FrozenEstimator(fitted), epsilon=0.01)


def search_around():
    grid = {"group_encoding": ["onehot", "intersectional"]}
    scoring = {"accuracy": "accuracy", "bop": bop.make_bop_scorer(min_group_size=50)}
    return GridSearchCV(auditor(), grid, scoring=scoring, refit="bop", cv=2)


def search_inside():
    grid = {"decisiontreeclassifier__max_depth": [2, 4]}
    search = GridSearchCV(encoded(DecisionTreeClassifier()), grid, cv=2)
    return auditor(search, random_state=0)


def with_options(**options):
    return partial(auditor, **options)


BINNED = {"groups": ["sex", "age"], "group_bins": {"age": [40, 65]}}
WITH_AGE = ["sex", "age", *FEATURES]
MODELS = {
    "default": Case(auditor),
    "onehot": Case(with_options(group_encoding="onehot", **BINNED), columns=WITH_AGE),
    "mixed": Case(with_options(**BINNED), columns=WITH_AGE),
    "intersectional": Case(with_options(group_encoding="intersectional")),
    "decoupled": Case(with_options(group_encoding="decoupled"), "answer"),
    "decoupled regressor": Case(
        lambda: auditor(Ridge(), group_encoding="decoupled", cv=2), "amount"
    ),
    "passthrough": Case(
        with_options(groups=["female"], group_encoding="passthrough"), columns=NUMERIC
    ),
    "constant": Case(
        with_options(groups=["female"], blinding="constant"), columns=NUMERIC
    ),
    "drop, own blind model": Case(
        lambda: auditor(
            encoded(LogisticRegression()),
            blind_estimator=DecisionTreeClassifier(max_depth=3),
            blinding="drop",
            random_state=0,
        )
    ),
    "missing attributes": Case(
        with_options(groups=["insurer", "children"]),
        columns=["insurer", "children", *FEATURES],
    ),
    "only attributes": Case(auditor, columns=GROUPS),
    "full rank": Case(
        lambda: auditor(QuadraticDiscriminantAnalysis(), ["sex"]),
        columns=["sex", *FEATURES],
    ),
    "seeded forest": Case(
        lambda: auditor(RandomForestClassifier(3, max_depth=4), random_state=1)
    ),
    "array": Case(with_options(groups=[0]), columns=NUMERIC, convert=np.asarray),
    "sparse": Case(with_options(groups=[0]), columns=NUMERIC, convert=sparse.csr_array),
    "polars": Case(auditor, convert=lambda rows: pl.DataFrame(rows.to_dict("list"))),
    "weights": Case(auditor, fit_params={"sample_weight": np.arange(2400) % 3 + 1.0}),
    "false positives": Case(with_options(metric="false_positive_rate", cv=2)),
    "false negatives": Case(
        with_options(metric="false_negative_rate", pos_label="no"), "answer"
    ),
    "log loss": Case(with_options(metric="log_loss", cv=2), "grade"),
    "brier": Case(with_options(metric="brier", min_group_size=100)),
    "auc": Case(with_options(metric="roc_auc", cv=2)),
    "absolute error": Case(lambda: auditor(Ridge(), metric="absolute_error"), "amount"),
    "own loss": Case(lambda: auditor(Ridge(), metric=pinball, cv=2), "amount"),
    "cv": Case(lambda: auditor(cv=KFold(3, shuffle=True), random_state=0)),
    "cv by groups": Case(
        lambda: auditor(cv=GroupKFold(2)), fit_params={"groups": np.arange(2400) // 7}
    ),
    "column transformer": Case(lambda: auditor(encoded(LogisticRegression()))),
    "columns by position": Case(lambda: auditor(encoded(LogisticRegression(), [0, 1]))),
    "constants removed": Case(
        lambda: auditor(encoded(LogisticRegression(), first=[FunctionTransformer()]))
    ),
    "last in a pipeline": Case(lambda: make_pipeline(FunctionTransformer(), auditor())),
    "search around": Case(search_around),
    "search inside": Case(search_inside),
    "frozen": Case(frozen_pair),
    "frozen, on arrays": Case(frozen_arrays, columns=NUMERIC, convert=np.asarray),
    "selective": Case(lambda: bop.SelectivePersonalizer(auditor(), cv=2)),
    "selective, frozen": Case(selective_frozen),
    "selective, not refuted": Case(
        lambda: bop.SelectivePersonalizer(
            auditor(Ridge(), group_encoding="decoupled"), rule="not_refuted", cv=2
        ),
        "amount",
    ),
}

SCORERS = {
    "default": lambda: bop.bop_scorer,
    "low": lambda: bop.make_bop_scorer(statistic="low", alpha=0.1),
    "high": lambda: bop.make_bop_scorer(statistic="high", min_group_size=100),
    "other metric": lambda: bop.make_bop_scorer(metric="brier"),
    "own loss": lambda: bop.make_bop_scorer(metric=pinball),
}


@cache
def default_model():
    return MODELS["default"].fit(auditor())


def score(scorer, model=None):
    repr(scorer)
    return observe(scorer(model or default_model(), *MODELS["default"].rows(1)))
