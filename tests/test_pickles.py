"""What is stored today must open later. `tests/release` opens older files."""

import doctest
import io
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

from sklearn_bop import (
    PersonalizationAuditor,
    SelectivePersonalizer,
    audit_estimator,
    bop_scorer,
)
from sklearn_bop._twins.views import HoldConstant


@pytest.fixture(scope="module", params=["cv", "selective", "pipeline", "decoupled"])
def fitted(request, auditor, train):
    encode = make_column_transformer((OneHotEncoder(), [0, 1]), remainder="passthrough")
    impute = SimpleImputer(strategy="most_frequent")
    return {
        "cv": auditor(cv=2),
        "selective": SelectivePersonalizer(auditor(), cv=2),
        "pipeline": auditor(make_pipeline(impute, encode, LogisticRegression())),
        "decoupled": auditor(group_encoding="decoupled"),
    }[request.param].fit(*train)


def test_no_stored_name_depends_on_a_file(fitted):
    modules = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    table = fitted.disclosure_table() if hasattr(fitted, "audit_") else None
    Reader(io.BytesIO(pickle.dumps([fitted, bop_scorer, table]))).load()
    ours = {module for module in modules if module.startswith("sklearn_bop")}
    assert ours == {"sklearn_bop", "sklearn_bop._pickles"}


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


@pytest.mark.parametrize(
    "kind", [PersonalizationAuditor, SelectivePersonalizer, type(bop_scorer)]
)
def test_examples_that_doctest_cannot_find(kind):
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(kind, module=False, globs={}):
        runner.run(example)
    assert runner.tries
    assert not runner.failures
