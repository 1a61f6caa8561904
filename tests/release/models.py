"""The fitted estimators that users store, and the results that need one.

Each is listed under the release that brought it, and is made by every later one too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import sklearn_bop as bop

from .results import FEATURES, GROUPS, people, pinball

NUMERIC = ["female", *FEATURES]
WEIGHTS, WARDS = people(0)["weight"].to_numpy(), people(0)["ward"].to_numpy()


@dataclass
class Case:
    """An estimator, and the table that it is fitted on."""

    make: Callable
    target: str = "y"
    columns: Sequence[str] = (*GROUPS, *FEATURES)
    convert: Callable = pd.DataFrame
    fit_params: dict = field(default_factory=dict)
    export: bool = False
    """Whether what is stored is the result of `export_blind`."""

    def rows(self, seed):
        rows = people(seed)
        return self.convert(rows[list(self.columns)]), rows[self.target].to_numpy()

    def fit(self):
        model = self.make().fit(*self.rows(0), **self.fit_params)
        return model.export_blind() if self.export else model


def auditor(estimator=None, groups=GROUPS, **options):
    estimator = LogisticRegression() if estimator is None else estimator
    return bop.PersonalizationAuditor(estimator, group_features=groups, **options)


def with_options(**options):
    return partial(auditor, **options)


def encoded(model=None, first=()):
    encode = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    table = make_column_transformer((encode, GROUPS), remainder=StandardScaler())
    return make_pipeline(*first, table, model or LogisticRegression())


def frozen(model, columns):
    return FrozenEstimator(model.fit(people(3)[columns], people(3)["y"]))


def frozen_pair():
    blind = frozen(LogisticRegression(), FEATURES)
    return auditor(frozen(encoded(), GROUPS + FEATURES), blind_estimator=blind)


def averaged(**options):
    model = frozen(encoded(), GROUPS + FEATURES)
    return auditor(model, blinding="marginalize", random_state=0, **options)


def constants_removed():
    return auditor(encoded(first=[FunctionTransformer()]))


def selective_frozen(**options):
    fitted = auditor(**options).fit(*Case(auditor).rows(3))
    return bop.SelectivePersonalizer(FrozenEstimator(fitted))


def search():
    grid = {"group_encoding": ["onehot", "intersectional"]}
    scoring = {"accuracy": "accuracy", "bop": bop.make_bop_scorer(min_group_size=50)}
    return GridSearchCV(auditor(), grid, scoring=scoring, refit="bop", cv=2)


MODELS = {
    "36241df": {
        "default": Case(auditor),
        "bins": Case(
            with_options(groups=["insurer", "age"], group_bins={"age": [40, 65]}),
            columns=["insurer", "age", *FEATURES],
        ),
        "intersectional": Case(with_options(group_encoding="intersectional")),
        "decoupled": Case(with_options(group_encoding="decoupled"), "answer"),
        "held constant": Case(
            with_options(groups=["female"], blinding="constant"), columns=NUMERIC
        ),
        "own blind model": Case(
            with_options(blind_estimator=DecisionTreeClassifier(max_depth=3))
        ),
        "array": Case(with_options(groups=[0]), columns=NUMERIC, convert=np.asarray),
        "sparse": Case(
            with_options(groups=[0]), columns=NUMERIC, convert=sparse.csr_array
        ),
        "polars": Case(auditor, convert=lambda X: pl.DataFrame(X.to_dict("list"))),
        "weights": Case(auditor, fit_params={"sample_weight": WEIGHTS}),
        "folds": Case(with_options(metric="brier", cv=2)),
        "three classes": Case(with_options(metric="log_loss", cv=2), "grade"),
        "own loss": Case(lambda: auditor(Ridge(), metric=pinball, cv=2), "amount"),
        "folds by groups": Case(
            with_options(cv=GroupKFold(2)), fit_params={"groups": WARDS}
        ),
        "column transformer": Case(lambda: auditor(encoded())),
        "constants removed": Case(constants_removed),
        "in a pipeline": Case(lambda: make_pipeline(FunctionTransformer(), auditor())),
        "in a search": Case(search),
        "frozen": Case(frozen_pair),
        "selective": Case(lambda: bop.SelectivePersonalizer(auditor(), cv=2)),
        "selective, frozen": Case(selective_frozen),
    },
    "40437ed": {
        "net benefit": Case(with_options(metric="net_benefit", threshold=0.3, cv=2)),
        "blind to one": Case(with_options(blind_to=["site"])),
        "placebos": Case(with_options(n_placebos=4, random_state=0, cv=2)),
        "clusters and weights": Case(
            with_options(cv=2), fit_params={"clusters": WARDS, "audit_weight": WEIGHTS}
        ),
        "split clusters": Case(
            with_options(cv=KFold(2)), fit_params={"clusters": WARDS}
        ),
        "selective, with clusters": Case(
            partial(selective_frozen, threshold=0.4), fit_params={"clusters": WARDS}
        ),
        "export": Case(with_options(threshold=0.3), export=True),
        "export of a pipeline": Case(lambda: auditor(encoded()), export=True),
        "export without constants": Case(constants_removed, export=True),
    },
    "a17f1f6": {
        "averaged": Case(averaged),
        "averaged, with folds": Case(partial(averaged, cv=2)),
        "export of an average": Case(averaged, export=True),
        "repeated folds": Case(with_options(cv=ShuffleSplit(3, random_state=0))),
        "blend": Case(
            lambda: bop.SelectivePersonalizer(auditor(metric="brier"), rule="blend")
        ),
        "selective, around folds": Case(partial(selective_frozen, cv=2)),
    },
}


def held_out(using="audit_estimator", **options):
    case = Case(with_options(**options))
    return getattr(bop, using)(case.fit(), *case.rows(1))


def attributes():
    groups = ["sex", "coin", "die"]
    case = Case(auditor, columns=[*groups, *FEATURES])
    model = auditor(groups=groups, random_state=0)
    return bop.audit_attributes(model, *case.rows(0), *case.rows(1), margin=0.04)


RESULTS_OF_MODELS = {
    "36241df": {"held out": held_out},
    "40437ed": {
        "placebos": partial(held_out, n_placebos=4, random_state=0),
        "placebo": lambda: held_out(n_placebos=4, random_state=0).placebo,
        "blind to one": partial(held_out, blind_to=["site"]),
        "out of fold": lambda: Case(with_options(cv=2)).fit().audit(),
        "envy": partial(held_out, "audit_envy"),
        "attributes": attributes,
        "disclosure table": lambda: Case(selective_frozen).fit().disclosure_table(),
    },
}
