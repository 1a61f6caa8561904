"""What is stored today must open later. `tests/release` opens older files."""

import inspect
import pickle

import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import sklearn_bop
from sklearn_bop import (
    SelectivePersonalizer,
    audit_estimator,
)
from sklearn_bop._pickles import _STORED_NAMES, Stored
from sklearn_bop._twins.views import HoldConstant


@pytest.fixture(
    scope="module", params=["cv", "selective", "blend", "pipeline", "decoupled"]
)
def fitted(request, auditor, train):
    encode = make_column_transformer((OneHotEncoder(), [0, 1]), remainder="passthrough")
    impute = SimpleImputer(strategy="most_frequent")
    return {
        "cv": auditor(cv=2),
        "selective": SelectivePersonalizer(auditor(), cv=2),
        "blend": SelectivePersonalizer(auditor(metric="brier"), rule="blend", cv=2),
        "pipeline": auditor(make_pipeline(impute, encode, LogisticRegression())),
        "decoupled": auditor(group_encoding="decoupled"),
    }[request.param].fit(*train)


# Users' pickles hold these names. If a class moves, give `_pickles.py` its old name,
# and add the new one here.
STORED = [
    "_audit.attributes.AttributeAudits",
    "_audit.audit.Audit",
    "_audit.curve.AuditCurve",
    "_audit.envy.EnvyAudit",
    "_audit.expected.ExpectedGain",
    "_audit.limits.MinimaxBounds",
    "_audit.review.Review",
    "_audit.subsets.SubsetTable",
    "_caveats.Caveat",
    "_estimators.auditor.PersonalizationAuditor",
    "_estimators.disclosure.DisclosureTable",
    "_estimators.out_of_fold.OutOfFold",
    "_estimators.out_of_fold.Risks",
    "_estimators.raw_tables.CodeValues",
    "_estimators.raw_tables.AsNumbers",
    "_estimators.record.FitRecord",
    "_estimators.reviewing.AtThreshold",
    "_estimators.scorers.BestWithoutHarm",
    "_estimators.scorers.BopScorer",
    "_estimators.seen.SeenClusters",
    "_estimators.seen.SeenRows",
    "_estimators.sketch.Sketch",
    "_estimators.selective.SelectivePersonalizer",
    "_estimators.base.TwinEstimator",
    "_pickles.PartlyStored",
    "_planning.result.SamplePlan",
    "_planning.simulation.SimulationResult",
    "_report.advice.Recommendation",
    "_results.impact.Impact",
    "_results.placebo.PlaceboResult",
    "_results.results.ThresholdTestResult",
    "_twins.averaging.AveragedModel",
    "_twins.calibration.Calibrated",
    "_twins.group_model.GroupModel",
    "_twins.decoupled.DecoupledModel",
    "_twins.survival.RiskByHorizon",
    "_twins.tables.Layout",
    "_twins.untrained.RenumberedClasses",
    "_twins.views.AllColumns",
    "_twins.views.DropConstantColumns",
    "_twins.views.EncodeAttributes",
    "_twins.views.HoldConstant",
    "_twins.views.SelectColumns",
    "_warnings.AuditWarning",
]


@pytest.mark.parametrize("name", [*STORED, *_STORED_NAMES])
def test_every_stored_name_still_loads(name):
    module, _, name = f"sklearn_bop.{name}".rpartition(".")
    assert inspect.isclass(pickle.loads(f"c{module}\n{name}\n.".encode()))


def test_every_class_that_can_be_stored_is_listed():
    def descendants(kind):
        for child in kind.__subclasses__():
            yield from [child, *descendants(child)]

    public = [getattr(sklearn_bop, name) for name in sklearn_bop.__all__]
    classes = [*filter(inspect.isclass, public), *descendants(Stored)]
    names = {f"{kind.__module__}.{kind.__name__}" for kind in classes}
    ours = {
        n.removeprefix("sklearn_bop.") for n in names if n.startswith("sklearn_bop")
    }
    assert ours <= set(STORED)


def test_public_classes_show_their_source():
    for name in sklearn_bop.__all__:
        if inspect.isclass(public := getattr(sklearn_bop, name)):
            assert f"class {name}" in inspect.getsource(public)


def test_skops_loads_what_it_saves(fitted, test):
    saved = skops.io.dumps(fitted)
    loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    assert_array_equal(loaded.predict_proba(test[0]), fitted.predict_proba(test[0]))
    assert audit_estimator(loaded, *test) == audit_estimator(fitted, *test)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["b", "a", "b"]),
        pd.Series(["b", None, "b"], dtype="string"),
        pd.Series([2, None, 2], dtype="Int64"),
        pd.Series(pd.Categorical(["b", "a", "b"], ["z", "b", "a"], ordered=True)),
        pd.cut(pd.Series([1, 9, 1]), [0, 5, 10]),
    ],
)
def test_a_held_attribute_keeps_its_type(column):
    X = pd.DataFrame({"g": column})
    view = HoldConstant([0]).fit(X)
    loaded = pickle.loads(pickle.dumps(view))
    pd.testing.assert_frame_equal(loaded.transform(X), view.transform(X))


def test_a_parameter_that_was_not_stored_gets_its_default(auditor):
    model = auditor(blinding="drop")
    del model.blinding
    assert pickle.loads(pickle.dumps(model)).get_params()["blinding"] == "auto"
