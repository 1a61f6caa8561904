"""What users stored with the release opens whole, and gives the same answers."""

import json
import pickle

import pytest
from sklearn.base import clone

from sklearn_bop import Audit

from . import calls, models
from .observing import assert_kept, observe

pytestmark = [pytest.mark.release, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.mark.parametrize("name", calls.AUDITS)
@pytest.mark.parametrize("form", ["json", "pickle"])
def test_audit(released, form, name):
    old = released["audits"][name]
    audit = {"json": Audit.from_json, "pickle": pickle.loads}[form](old[form])
    assert_kept(old["seen"], calls.use_audit(audit))
    assert set(json.loads(old["json"])["notes"]) <= set(audit.caveats)
    assert Audit.from_json(audit.to_json()) == audit


@pytest.mark.parametrize("name", calls.AUDITS)
def test_audit_adds_to_a_new_batch(released, name):
    old = released["audits"][name]
    stored, new = Audit.from_json(old["json"]), calls.AUDITS[name]()
    assert_kept(old["doubled"], calls.add(stored, new))
    assert_kept(old["doubled"], calls.add(new, stored))


@pytest.mark.parametrize("name", calls.RESULTS)
def test_result(released, name):
    old = released["results"][name]
    assert_kept(old["seen"], observe(pickle.loads(old["pickle"])))


@pytest.mark.parametrize("name", models.MODELS)
def test_model(released, name):
    old, case = released["models"][name], models.MODELS[name]
    model = pickle.loads(old["pickle"])
    assert_kept(old["seen"], case.use(model))

    stored_again = pickle.loads(pickle.dumps(model))
    assert_kept(old["seen"]["predictions"], case.predict(stored_again))


@pytest.mark.parametrize("name", models.MODELS)
def test_model_is_cloned_and_refitted(released, name):
    old, case = released["models"][name], models.MODELS[name]
    model = pickle.loads(old["pickle"])
    copy = clone(model)
    assert repr(copy) == repr(pickle.loads(old["unfitted"])) == repr(case.make())
    assert_kept(old["seen"]["predictions"], case.predict(case.fit(copy)))
    assert_kept(old["seen"]["audit"], case.audit(case.fit(model)))


@pytest.mark.parametrize("name", models.SCORERS)
def test_scorer(released, name):
    old = released["scorers"][name]
    scorer = pickle.loads(old["pickle"])
    stored_model = pickle.loads(released["models"]["default"]["pickle"])
    assert_kept(old["seen"], models.score(scorer))
    assert_kept(old["seen"], models.score(scorer, stored_model))
