"""What users stored with a release opens whole, and gives the same answers."""

import json
import pickle

import pytest
import skops.io
from sklearn.base import clone

from sklearn_bop import Audit, SelectivePersonalizer

from . import calls, commands, models
from .corrections import Fresh, assert_kept
from .observing import document, observe
from .releases import RELEASES, SECOND

pytestmark = [pytest.mark.release, pytest.mark.filterwarnings("ignore::UserWarning")]

# How each kind of caveat that the second release stores begins, in its words.
STORED_CAVEATS = [
    "A batch has exactly the sums",
    "All rows of",
    "Before this audit was regrouped",
    "blind_estimator selects an attribute by position",
    "Both models gave identical scores",
    "Both models were trained onward",
    "Both models were trained with",
    "Column 'patient_id' has",
    "cv puts rows of one cluster",
    "fit was given groups or clusters",
    "One hospital only.",
    "Rows were added to an audit",
    "Sample weights were used",
    "Some of these groups were not among",
    "The blind model is not blind",
    "The blind model is not fully blind",
    "The blind model was supplied separately",
    "The blind model was trained with the attributes held constant",
    "The models were trained with an offset",
    "The placebo check does not carry over",
    "The validation set",
    "These attributes were chosen",
    "These batches were scored by different",
    "With 4 placebos",
]


def assert_says_what_was_stored(audit, record):
    """Find the caveats of the recorded JSON; of a pickle, those that it holds."""
    old, new = json.loads(record["json"]), json.loads(audit.to_json())
    stored = set(record.get("held", old["notes"]))
    assert stored <= set(audit.caveats)
    assert len(set(audit.caveats)) == len(audit.caveats), "a caveat is said twice"
    assert stored & set(old.get("warnings", ())) <= set(new["warnings"])


def every_audit(record):
    """Yield each recorded audit, after its kind of case, its name and its part."""
    for name, case in record["audits"].items():
        yield ("audits", name, None), case
    for kind in ("results", "models", "commands"):
        for name, case in record[kind].items():
            for part, audit in case["audits"].items():
                yield (kind, name, part), audit


def made_today(record, kind, name, part):
    """Make one of the audits of `every_audit` afresh, and return its JSON."""
    if kind == "audits":
        return calls.AUDITS[name]().to_json()
    if kind == "results":
        return calls.audits_in(calls.RESULTS[name]())[part].to_json()
    if kind == "models":
        return models.MODELS[name].audits(models.fitted(name))[part].to_json()
    return commands.outcome(name, record["files"])[1][part]


@pytest.mark.parametrize(("release", "name"), calls.AUDITS.runs())
@pytest.mark.parametrize("form", ["json", "pickle"])
def test_audit(released, form, release, name):
    old = released[release]["audits"][name]
    audit = {"json": Audit.from_json, "pickle": pickle.loads}[form](old[form])
    assert_kept(old["seen"], calls.use_audit(audit))
    assert_says_what_was_stored(audit, old)

    stored_again = Audit.from_json(audit.to_json())
    assert stored_again == audit
    assert_kept(old["seen"]["audit"], observe(stored_again))
    assert_says_what_was_stored(stored_again, old)


@pytest.mark.parametrize("release", RELEASES)
def test_json_of_every_audit(released, release):
    for case, old in every_audit(released[release]):
        audit = Audit.from_json(text := old["json"])
        assert_kept({case: document(text)}, {case: document(audit.to_json())})
        assert_says_what_was_stored(audit, {"json": text})


@pytest.mark.parametrize("start", STORED_CAVEATS)
def test_stored_caveat_gets_the_code_and_severity_of_a_new_one(released, start):
    case, text = next(
        (case, old["json"])
        for case, old in every_audit(released[SECOND])
        if any(note.startswith(start) for note in json.loads(old["json"])["notes"])
    )
    opened = json.loads(Audit.from_json(text).to_json())["recorded_caveats"]
    old = next(caveat for caveat in opened if caveat["text"].startswith(start))
    new = json.loads(made_today(released[SECOND], *case))
    assert old["code"] in new["caveat_codes"]
    for caveat in new["recorded_caveats"]:
        assert caveat["code"] != old["code"] or caveat["severity"] == old["severity"]


@pytest.mark.parametrize(("release", "name"), calls.AUDITS.runs())
def test_audit_adds_to_a_new_batch(released, release, name):
    old = released[release]["audits"][name]
    stored, new = Audit.from_json(old["json"]), calls.AUDITS[name]()
    for pair in (stored, new), (new, stored):
        total = calls.add(*pair)
        assert_kept(old["doubled"], total, release, name, Fresh.MODEL_AND_AUDIT)


@pytest.mark.parametrize(("release", "name"), calls.RESULTS.runs())
def test_result(released, release, name):
    old = released[release]["results"][name]
    result = pickle.loads(old["pickle"])
    assert_kept(old["seen"], observe(result))
    assert set(old["caveats"]) <= set(getattr(result, "caveats", ()))
    for part, audit in calls.audits_in(result).items():
        assert_says_what_was_stored(audit, old["audits"][part])


@pytest.mark.parametrize(("release", "name"), models.MODELS.runs())
def test_model(released, release, name):
    old, case = released[release]["models"][name], models.MODELS[name]
    model = pickle.loads(old["pickle"])
    assert_kept(old["seen"], case.use(model), release, name, Fresh.AUDIT)

    if isinstance(model, SelectivePersonalizer):
        served = model.personalized_groups_
        groups = model.audit_.by_group["group"]
        assert model.shares_ == {group: float(group in served) for group in groups}
        assert (model.people_served_ > 0) == bool(served)

    stored_again = pickle.loads(pickle.dumps(model))
    assert_kept(old["seen"]["predictions"], case.predict(stored_again))
    for rows, audit in case.audits(stored_again).items():
        assert_says_what_was_stored(audit, old["audits"][rows])


@pytest.mark.parametrize(("release", "name"), models.SKOPS.runs())
def test_model_stored_with_skops(released, release, name):
    saved = released[release]["skops"][name]
    model = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    old, new = released[release]["models"][name]["seen"], models.MODELS[name].use(model)
    assert_kept(old, new, release, name, Fresh.AUDIT)


@pytest.mark.parametrize(("release", "name"), models.MODELS.runs())
def test_model_is_cloned_and_refitted(released, release, name):
    old, case = released[release]["models"][name], models.MODELS[name]
    model = pickle.loads(old["pickle"])
    copy = clone(model)
    assert repr(copy) == repr(pickle.loads(old["unfitted"])) == repr(case.make())
    for each in copy, model:
        new = case.refit(each)
        before = {key: old["seen"][key] for key in new}
        assert_kept(before, new, release, name, Fresh.MODEL_AND_AUDIT)


@pytest.mark.parametrize(("release", "name"), models.EXPORTS.runs())
def test_export(released, release, name):
    old = released[release]["exports"][name]
    assert_kept(old["seen"], models.use_export(name, pickle.loads(old["pickle"])))
    # An auditor of any release can export, although the first had no such method.
    for record in released.values():
        if name in record["models"]:
            model = pickle.loads(record["models"][name]["pickle"]).export_blind()
            assert_kept(old["seen"], models.use_export(name, model))


@pytest.mark.parametrize(("release", "name"), models.SCORERS.runs())
def test_scorer(released, release, name):
    old = released[release]["scorers"][name]
    scorer = pickle.loads(old["pickle"])
    stored_model = pickle.loads(released[release]["models"]["default"]["pickle"])
    assert_kept(old["seen"], models.score(scorer))
    assert_kept(old["seen"], models.score(scorer, stored_model))
