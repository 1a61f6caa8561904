"""The same calls give each release's numbers, verdicts, errors and exit statuses."""

from functools import cache

import pytest

from . import calls, commands, displays, models
from .corrections import Fresh, assert_kept
from .observing import FIELDS, observe, watch
from .releases import FIRST, RELEASES, SECOND

pytestmark = [pytest.mark.release, pytest.mark.filterwarnings("ignore::UserWarning")]

ALL = Fresh.MODEL_AND_AUDIT


@cache
def audit_today(name):
    audit, warned = watch(calls.AUDITS[name])
    return {"seen": calls.use_audit(audit), "warnings": warned}


@cache
def result_today(name):
    return observe(calls.RESULTS[name]())


@cache
def model_today(name):
    case = models.MODELS[name]
    model, warned = watch(case.fit, case.make())
    return {"seen": case.use(model), "warnings": warned}


@cache
def command_today(line, files):
    return commands.outcome(line, dict(files))[0]


@pytest.mark.parametrize(("release", "name"), calls.AUDITS.runs())
def test_audit(released, release, name):
    old, new = released[release]["audits"][name], audit_today(name)
    assert_kept({key: old[key] for key in new}, new, release, name, ALL)


@pytest.mark.parametrize(("release", "name"), calls.RESULTS.runs())
def test_result(released, release, name):
    old = released[release]["results"][name]["seen"]
    assert_kept(old, result_today(name), release, name, ALL)


@pytest.mark.parametrize(("release", "name"), calls.REFUSALS.runs())
def test_refusal(released, release, name):
    old = released[release]["refusals"][name]
    assert_kept(old, calls.refusal(calls.REFUSALS[name]))


@pytest.mark.parametrize(("release", "name"), models.MODELS.runs())
def test_model(released, release, name):
    old, new = released[release]["models"][name], model_today(name)
    assert_kept({key: old[key] for key in new}, new, release, name, ALL)


@pytest.mark.parametrize(("release", "name"), models.EXPORTS.runs())
def test_export(released, release, name):
    new = models.use_export(name, models.fitted(name).export_blind())
    assert_kept(released[release]["exports"][name]["seen"], new)


@pytest.mark.parametrize(("release", "name"), models.SCORERS.runs())
def test_scorer(released, release, name):
    old = released[release]["scorers"][name]["seen"]
    assert_kept(old, models.score(models.SCORERS[name]()))


@pytest.mark.parametrize(("release", "name"), displays.DISPLAYS.runs())
def test_display(released, release, name):
    old = released[release]["displays"][name]
    assert_kept(old, displays.draw(displays.DISPLAYS[name]))


@pytest.mark.parametrize(("release", "line"), commands.LINES.runs())
def test_command(released, release, line):
    # Only the files that a line names, so that it runs once unless those differ.
    files = released[release]["files"].items()
    new = command_today(line, tuple(file for file in files if file[0] in line.split()))
    assert_kept(released[release]["commands"][line]["seen"], new, release, line, ALL)


@pytest.mark.parametrize(("release", "failing"), [(FIRST, [3, 8]), (SECOND, [5, 15])])
def test_cases_reach_every_verdict_and_status(released, release, failing):
    audits, lines = released[release]["audits"], released[release]["commands"]
    for verdict in ("certified", "refuted", "inconclusive"):
        assert audits[verdict]["seen"]["audit"]["verdict"] == verdict
    statuses = [each["seen"]["exit status"] for each in lines.values()]
    assert [statuses.count(status) for status in (1, 2)] == failing


def test_cases_reach_every_finding(released):
    audits = [each["seen"]["audit"] for each in released[SECOND]["audits"].values()]
    findings = {audit["impact"]["finding"] for audit in audits if audit["impact"]}
    assert findings == {"negligible", "harms_some", "helps_on_average", "undecided"}


def test_cases_reach_every_field_of_every_result(released):
    record = released[RELEASES[-1]]
    seen = [each["seen"] for each in record["results"].values()]
    for name, fields in FIELDS.items():
        wanted = set(fields.split())
        assert any(isinstance(x, dict) and wanted <= x.keys() for x in seen), name
