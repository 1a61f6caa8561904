"""A stored estimator or result holds nothing of any one person."""

import copy
import io
import pickle
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_bop import (
    PersonalizationAuditor,
    SelectivePersonalizer,
    audit_attributes,
    audit_envy,
    review,
)
from sklearn_bop._estimators.seen import SeenRows
from sklearn_bop._estimators.sketch import Sketch, _votes

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_bop.AuditWarning")

ATTRIBUTES = ["sex", "band"]


class People:
    """Rows whose record numbers, household ids and weights are easy to look for."""

    def __init__(self, n, seed):
        rng = np.random.default_rng(seed)
        self.ids = 7 * 10**12 + rng.choice(10**12, n, replace=False)
        self.households = self.ids[np.arange(n) // 2 * 2]
        self.weights = rng.uniform(1, 2, n)
        columns = {"sex": rng.choice(["F", "M"], n), "x": rng.normal(size=n)}
        columns["band"] = pd.Categorical(rng.choice(["young", "old"], n))
        self.X = pd.DataFrame(columns, index=self.ids)
        self.y = (self.X.x + 2 * (self.X.sex == "F") > rng.logistic(1, size=n)) * 1

    def fit(self, model):
        sampling = {"clusters": self.households, "audit_weight": self.weights}
        return model.fit(self.X, self.y, **sampling)


def encoded():
    encode = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    table = make_column_transformer((encode, ATTRIBUTES), remainder="passthrough")
    return make_pipeline(table, LogisticRegression())


def auditor(model=None, **settings):
    settings = {"group_features": ATTRIBUTES, "cv": 2, "metric": "brier"} | settings
    return PersonalizationAuditor(model or LogisticRegression(), **settings)


def everything(train, test):
    """Make each kind of estimator and result from these people."""
    plain = train.fit(auditor(n_placebos=1))
    constant = train.fit(auditor(encoded(), blinding="constant"))
    frozen = FrozenEstimator(encoded().fit(test.X, test.y))
    averaged = train.fit(auditor(frozen, blinding="marginalize"))
    rows, sampling = (test.X, test.y), {"clusters": test.households}
    sampling["sample_weight"] = test.weights
    times = {"event": train.y, "duration": train.weights}
    return {
        "auditor": plain,
        "censored": auditor(horizon=1.25).fit(train.X, times),
        "held constant": constant,
        "decoupled": train.fit(auditor(group_encoding="decoupled")),
        "averaged": averaged,
        "selective": train.fit(SelectivePersonalizer(auditor(), rule="blend", cv=2)),
        "selective, frozen": test.fit(SelectivePersonalizer(FrozenEstimator(plain))),
        "exports": [model.export_blind() for model in (plain, constant, averaged)],
        "audits": [plain.audit(), plain.audit(*rows, **sampling)],
        "curve": plain.audit_curve(thresholds=[0.3, 0.5]),
        "review": review(
            LogisticRegression(),
            train.X,
            train.y,
            group_features="sex",
            clusters=train.households,
            sample_weight=train.weights,
            cv=2,
            random_state=0,
        ),
        "envy": audit_envy(plain, *rows, **sampling),
        "attributes": audit_attributes(auditor(cv=None), train.X, train.y, *rows),
    }


@pytest.fixture(scope="module")
def few():
    return People(400, 0), People(400, 1)


@pytest.fixture(scope="module")
def made(few):
    return everything(*few)


def by_joblib(thing):
    joblib.dump(thing, file := io.BytesIO())
    return file.getvalue()


def by_skops(thing):
    archive = zipfile.ZipFile(io.BytesIO(skops.io.dumps(thing)))
    return b"".join(map(archive.read, archive.namelist()))


def test_no_pickle_grows_with_the_rows(made):
    larger = everything(People(16_400, 2), People(16_400, 3))
    growth = {
        name: len(pickle.dumps(larger[name])) - len(pickle.dumps(made[name]))
        for name in made
    }
    # One bit for each added row would take 2,000 bytes.
    assert {name: size for name, size in growth.items() if size >= 2000} == {}


@pytest.mark.parametrize("save", [pickle.dumps, by_joblib, by_skops])
def test_no_id_or_weight_is_stored(made, few, save):
    def count(values, stored):
        return sum(x.tobytes() in stored or str(x).encode() in stored for x in values)

    for name, thing in made.items():
        stored = save(thing)
        for rows in few:
            assert count(rows.ids[:30], stored) == 0, name
            # A sum over one row, such as a group's only error, equals its weight.
            assert count(rows.weights[:30], stored) <= 1, name


def test_rows_survive_a_copy_but_not_a_pickle(made):
    model, curve = made["auditor"], made["curve"]
    for same in copy.copy(model), copy.deepcopy(model), FrozenEstimator(model):
        assert same.audit_curve(thresholds=[0.3, 0.5]) == curve
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.audit() == model.audit()
    with pytest.raises(ValueError, match="Fit it again"):
        loaded.audit_curve()


def test_the_stored_memory_of_rows_depends_on_no_outcome_or_index(few):
    X, y = few[0].X, few[0].y.to_numpy()
    other = SeenRows.of(X.reset_index(drop=True), 1 - y)
    assert pickle.dumps(SeenRows.of(X, y)) == pickle.dumps(other)


def test_a_sketch_neither_confirms_a_person_nor_rules_one_out():
    rng = np.random.default_rng(0)
    members, strangers = rng.integers(2**64, size=(2, 1000), dtype=np.uint64)
    signs = np.where(np.unpackbits(Sketch.of(members, 0).bits), 1, -1)
    agreeing = [np.mean([_votes(x[None]) @ signs > 0 for x in members[:500]])]
    agreeing.append(np.mean([_votes(x[None]) @ signs > 0 for x in strangers[:500]]))
    # The standard errors are about 0.02.
    assert agreeing == pytest.approx([0.8, 0.5], abs=0.07)
