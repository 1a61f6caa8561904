"""Estimators and scorers that users of the release have fitted and pickled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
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

from .calls import AUDITS, REFUSALS, RESULTS, card_results
from .observing import observe, watch
from .people import FEATURES, GROUPS, people, pinball
from .releases import SECOND, Cases

RESPONSES = ["predict", "predict_proba", "decision_function", "served_by"]
FITTED = ["groups_", "group_encoding_", "blinding_", "classes_", "n_features_in_"]
FITTED += ["feature_names_in_", "personalized_groups_", "best_score_"]
NUMERIC = ["female", *FEATURES]
NO_AUDIT = "refused, since every group is served the blind model"


@dataclass
class Case:
    """An estimator, and the table that it is fitted on."""

    make: Callable
    target: str = "y"
    columns: Sequence[str] = (*GROUPS, *FEATURES)
    convert: Callable = pd.DataFrame
    fit_params: dict = field(default_factory=dict)
    audit_params: dict = field(default_factory=dict)
    also: Sequence[Callable] = ()
    """Further uses of the fitted model, each a function of it, `X` and `y`."""

    def rows(self, seed):
        rows = people(seed)
        return self.convert(rows[list(self.columns)]), rows[self.target].to_numpy()

    def fit(self, model):
        return model.fit(*self.rows(0), **self.fit_params)

    def predict(self, model):
        return observe(responses(model, self.rows(1)[0][:40]))

    def audit(self, model):
        return bop.audit_estimator(model, *self.rows(1), **self.audit_params)

    def audits(self, model):
        """Make each audit that the model can give."""
        found = {} if personalizes_nobody(model) else {"held out": self.audit(model)}
        if isinstance(model, bop.PersonalizationAuditor) and model.cv is not None:
            found["out of fold"] = model.audit()
        if isinstance(model, bop.SelectivePersonalizer):
            found["audit_"] = model.audit_
        return found

    def use(self, model):
        """Observe a fitted model's predictions, scores and audits."""
        repr(model)
        X, y = self.rows(1)
        seen = {
            "predictions": self.predict(model),
            "fitted": {n: getattr(model, n) for n in FITTED if hasattr(model, n)},
            "score": model.score(X, y),
            "training rows": NO_AUDIT,
            "bop_scorer": NO_AUDIT,
        }
        audits, warned = watch(self.audits, model)
        seen["audits"] = {"held out": NO_AUDIT} | audits | warned
        if not personalizes_nobody(model):
            seen["training rows"] = bop.audit_estimator(model, *self.rows(0)).source
            seen["bop_scorer"] = bop.bop_scorer(model, X, y)
        if isinstance(model, bop.PersonalizationAuditor):
            seen["blind"] = responses(model.blind_estimator_, X[:40])
            seen["personalized"] = responses(model.personalized_estimator_, X[:40])
            seen["test"] = model.threshold_test(X, y, epsilon=-0.05, alpha=0.1)
            if model.cv is not None:
                seen["folds"] = {
                    "source": "out_of_fold",
                    "bop_score": model.bop_score(),
                    "test": model.threshold_test(),
                }
        if isinstance(model, bop.SelectivePersonalizer):
            seen["disclosure"] = observe(model.disclosure_table())
            seen["disclosure"]["source"] = model.audit_.source
        seen |= {use.__name__: use(model, X, y) for use in self.also}
        return observe(seen | selection(model))

    def refit(self, model):
        """Fit a model, and observe a little of it."""
        seen = {"predictions": self.predict(self.fit(model))}
        audits, warned = watch(self.audits, model)
        seen["audits"] = {"held out": NO_AUDIT} | audits | warned
        return observe(seen | selection(model))


def personalizes_nobody(model):
    return getattr(model, "personalized_groups_", None) == []


def selection(model):
    """Tell `corrections.py` which groups a selective model chose, and why."""
    if not isinstance(model, bop.SelectivePersonalizer):
        return {}
    audit = model.audit_
    grounds = {"source": audit.source, "status": audit.by_group["status"]}
    return {"selection": model.personalized_groups_, "grounds": grounds}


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


def selective_frozen(seed=3, fit_params=None, **options):
    fitted = auditor(**options).fit(*Case(auditor).rows(seed), **fit_params or {})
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


class TakesAnything(LogisticRegression):
    """Stands in for the boosting libraries, whose `fit` takes offsets and the like."""

    def fit(self, X, y, **params):
        return super().fit(X, y)


def ignoring():
    table = make_column_transformer(("passthrough", FEATURES))
    return auditor(make_pipeline(table, LogisticRegression()))


def blind_by_position():
    table = make_column_transformer(("passthrough", [0, 1]))
    blind = make_pipeline(table, LogisticRegression())
    return auditor(groups=[0], blind_estimator=blind)


def routed():
    with config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight="importance")
        return auditor(model, cv=2).set_fit_request(clusters="ward")


def routing(model, X, y):
    """Fit a clone in a Pipeline, by the requests that the model holds."""
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(clone(model))
        return pipeline.fit(X, y, ward=WARDS, importance=WEIGHTS)[-1].audit()


def leaking():
    return make_pipeline(FunctionTransformer(with_a_copy), auditor(groups=["female"]))


def with_a_copy(X):
    return X.assign(mixed=X["female"] + X["x0"])


def without_the_west_in_training(X):
    training = X.equals(people(0)[X.columns])
    return X.replace({"site": {"west": "north"}}) if training else X


def envy(model, X, y):
    return bop.audit_envy(model, X, y, epsilon=-0.01)


def by_another_metric(model, X, y):
    rows = (X, y) if model.cv is None else ()
    return model.audit(*rows, metric="brier", margin=0.002)


WEIGHTS, WARDS = people(0)["weight"].to_numpy(), people(0)["ward"].to_numpy()
SAMPLING = {"sample_weight": WEIGHTS, "clusters": WARDS}
FOLDS_BY_SITE = [
    (np.flatnonzero(side), np.flatnonzero(~side))
    for side in (people(0)["site"] == "north", people(0)["site"] != "north")
]
PLACEBOS = {"n_placebos": 4, "random_state": 0}
BINNED = {"groups": ["sex", "age"], "group_bins": {"age": [40, 65]}}
WITH_AGE = ["sex", "age", *FEATURES]
MODELS = Cases(
    {
        "default": Case(auditor),
        "onehot": Case(
            with_options(group_encoding="onehot", **BINNED), columns=WITH_AGE
        ),
        "mixed": Case(with_options(n_jobs=1, **BINNED), columns=WITH_AGE),
        "intersectional": Case(with_options(group_encoding="intersectional")),
        "decoupled": Case(with_options(group_encoding="decoupled"), "answer"),
        "decoupled regressor": Case(
            lambda: auditor(Ridge(), group_encoding="decoupled", cv=2), "amount"
        ),
        "passthrough": Case(
            with_options(groups=["female"], group_encoding="passthrough"),
            columns=NUMERIC,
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
        "sparse": Case(
            with_options(groups=[0]), columns=NUMERIC, convert=sparse.csr_array
        ),
        "polars": Case(
            auditor, convert=lambda rows: pl.DataFrame(rows.to_dict("list"))
        ),
        "weights": Case(
            auditor, fit_params={"sample_weight": np.arange(2400) % 3 + 1.0}
        ),
        "false positives": Case(with_options(metric="false_positive_rate", cv=2)),
        "false negatives": Case(
            with_options(metric="false_negative_rate", pos_label="no"), "answer"
        ),
        "log loss": Case(with_options(metric="log_loss", cv=2), "grade"),
        "brier": Case(with_options(metric="brier", min_group_size=100)),
        "auc": Case(with_options(metric="roc_auc", cv=2)),
        "absolute error": Case(
            lambda: auditor(Ridge(), metric="absolute_error"), "amount"
        ),
        "own loss": Case(lambda: auditor(Ridge(), metric=pinball, cv=2), "amount"),
        "cv": Case(lambda: auditor(cv=KFold(3, shuffle=True), random_state=0)),
        "cv by groups": Case(
            lambda: auditor(cv=GroupKFold(2)),
            fit_params={"groups": np.arange(2400) // 7},
        ),
        "column transformer": Case(lambda: auditor(encoded(LogisticRegression()))),
        "columns by position": Case(
            lambda: auditor(encoded(LogisticRegression(), [0, 1]))
        ),
        "constants removed": Case(
            lambda: auditor(
                encoded(LogisticRegression(), first=[FunctionTransformer()])
            )
        ),
        "last in a pipeline": Case(
            lambda: make_pipeline(FunctionTransformer(), auditor())
        ),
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
)
MODELS.add(
    SECOND,
    {
        "threshold": Case(with_options(threshold=0.3), also=[envy, by_another_metric]),
        "net benefit": Case(
            with_options(metric="net_benefit", threshold=0.3, pos_label="yes", cv=2),
            "answer",
            also=[by_another_metric],
        ),
        "balanced accuracy": Case(with_options(metric="balanced_accuracy")),
        "routed": Case(routed, also=[routing]),
        "blind_to": Case(with_options(blind_to=["site"])),
        "blind_to in a pipeline": Case(
            lambda: auditor(encoded(LogisticRegression()), blind_to=["sex"]),
            audit_params={"margin": 0.01},
        ),
        "placebos": Case(with_options(**PLACEBOS), audit_params={"alpha": 0.2}),
        "too few placebos": Case(with_options(cv=2, **PLACEBOS)),
        "sequential": Case(auditor, audit_params={"sequential": True}),
        "sequential, frozen": Case(frozen_pair, audit_params={"sequential": True}),
        "clusters and weights": Case(
            with_options(cv=2),
            fit_params={"clusters": WARDS, "audit_weight": WEIGHTS},
            audit_params=SAMPLING,
        ),
        "split clusters": Case(
            with_options(cv=KFold(2)), fit_params={"clusters": WARDS}
        ),
        "groups in one fold": Case(with_options(cv=FOLDS_BY_SITE)),
        "new groups": Case(auditor, convert=without_the_west_in_training),
        "ignores the attributes": Case(ignoring),
        "copy of an attribute": Case(auditor, columns=[*GROUPS, *NUMERIC]),
        "blind model by position": Case(blind_by_position, columns=NUMERIC),
        "leak before the auditor": Case(leaking, columns=NUMERIC),
        "offset": Case(
            lambda: auditor(TakesAnything(), ["female"]),
            columns=NUMERIC,
            fit_params={"init_score": WEIGHTS},
        ),
        "doubtful parameters": Case(
            lambda: auditor(
                make_pipeline(StandardScaler(), TakesAnything()), ["female"]
            ),
            columns=NUMERIC,
            fit_params={
                "takesanything__coef_init": 0,
                "takesanything__novel": 1,
                "takesanything__eval_set": [(np.eye(3), np.arange(3) % 2)],
            },
        ),
        "selective, with placebos": Case(
            lambda: selective_frozen(**PLACEBOS).set_params(alpha=0.2), also=[envy]
        ),
        "selective, with sampling": Case(
            partial(selective_frozen, threshold=0.4),
            fit_params={"clusters": WARDS, "audit_weight": WEIGHTS},
        ),
        "selective, void: training rows": Case(partial(selective_frozen, seed=0)),
        "selective, void: clusters only in fit": Case(
            partial(selective_frozen, fit_params={"clusters": WARDS})
        ),
        "selective, void: split clusters": Case(
            lambda: bop.SelectivePersonalizer(auditor(), cv=KFold(2)),
            fit_params={"clusters": WARDS},
        ),
    },
)


def routed_scorer():
    with config_context(enable_metadata_routing=True):
        return bop.make_bop_scorer().set_score_request(sample_weight=True)


SCORERS = Cases(
    {
        "default": lambda: bop.bop_scorer,
        "low": lambda: bop.make_bop_scorer(statistic="low", alpha=0.1),
        "high": lambda: bop.make_bop_scorer(statistic="high", min_group_size=100),
        "other metric": lambda: bop.make_bop_scorer(metric="brier"),
        "own loss": lambda: bop.make_bop_scorer(metric=pinball),
    }
)
SCORERS.add(
    SECOND,
    {
        "routed": routed_scorer,
        "balanced accuracy": lambda: bop.make_bop_scorer(metric="balanced_accuracy"),
    },
)


def score(scorer, model=None):
    repr(scorer)
    return observe(scorer(model or fitted("default"), *MODELS["default"].rows(1)))


@cache
def fitted(name):
    # Watched, so that the warnings of `fit` do not go to whichever case asks first.
    return watch(MODELS[name].fit, MODELS[name].make())[0]


def audit_of(name, seed=1, **options):
    return bop.audit_estimator(fitted(name), *MODELS[name].rows(seed), **options)


def envy_of(name, **options):
    return bop.audit_envy(fitted(name), *MODELS[name].rows(1), **options)


def attributes(groups, cv=None, **options):
    case = Case(auditor, columns=[*groups, *FEATURES])
    test = case.rows(1) if cv is None else (None, None)
    model = auditor(groups=groups, cv=cv, random_state=0)
    return bop.audit_attributes(model, *case.rows(0), *test, **options)


# The audits and other results that need a fitted model.
AUDITS.add(
    SECOND,
    {
        "training rows": partial(audit_of, "default", seed=0),
        "placebos": partial(audit_of, "placebos", alpha=0.2),
        "placebos not passed": partial(audit_of, "placebos"),
        "batches of two models": lambda: (
            audit_of("default", sequential=True)
            + audit_of("intersectional", seed=2, sequential=True)
        ),
        "blind_to": partial(audit_of, "blind_to"),
        "out of fold": lambda: fitted("cv").audit(),
    },
)
RESULTS.add(
    SECOND,
    {
        "placebo": lambda: audit_of("placebos", alpha=0.2).placebo,
        "regrouped placebos": lambda: audit_of("placebos", alpha=0.2).by("sex"),
        "regrouped placebos, not passed": lambda: audit_of("placebos").by("sex"),
        "attributes": partial(attributes, ["sex", "coin"]),
        "attributes together": partial(attributes, ["sex", "coin", "die"], margin=0.04),
        "attributes with options": partial(
            attributes, GROUPS, metric="brier", alpha=0.1, margin=0.001, **SAMPLING
        ),
        "attributes out of fold": partial(
            attributes, ["sex", "coin"], cv=2, margin=0.04
        ),
        "envy": partial(envy_of, "default"),
        "envy with a caveat": partial(envy_of, "weights"),
        "envy with bins": partial(envy_of, "mixed", epsilon=-0.02, alpha=0.1),
        "envy with sampling": partial(envy_of, "brier", **SAMPLING),
        "disclosure table with a caveat": lambda: (
            bop.SelectivePersonalizer(FrozenEstimator(fitted("weights")))
            .fit(*MODELS["weights"].rows(1))
            .disclosure_table()
        ),
        "model card of attributes": lambda: card_results(RESULTS["attributes"]()),
        "model card of envy": lambda: card_results(envy_of("default")),
        "disclosure table": lambda: fitted("selective, frozen").disclosure_table(),
    },
)

REFUSALS.add(
    SECOND,
    {
        "audit of a model that personalizes nobody": lambda: Case(auditor).audit(
            Case(auditor).fit(selective_frozen().set_params(epsilon=0.9))
        )
    },
)

# These are also stored with skops, which finds classes in its own way.
SKOPS = Cases({})
SKOPS.add(SECOND, dict.fromkeys(["cv", "decoupled", "selective"]))

# Exported models are pickled without their auditor.
EXPORTS = Cases({})
EXPORTS.add(
    SECOND,
    {
        name: MODELS[name]
        for name in [
            "default",
            "threshold",
            "constant",
            "column transformer",
            "constants removed",
            "blind_to",
            "blind_to in a pipeline",
            "decoupled",
            "frozen",
        ]
    },
)


def use_export(name, model):
    settings = MODELS[name].make()
    hidden = settings.blind_to or settings.group_features
    return observe(responses(model, MODELS[name].rows(1)[0][:40].drop(columns=hidden)))
