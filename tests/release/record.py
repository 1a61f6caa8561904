"""Run every case under a release, and save the outcomes and what users would store.

`conftest.py` runs this in a process of its own, in the released tree.
"""

import json
import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import skops.io

import sklearn_bop

from . import calls, commands, displays, models, surface
from .observing import observe, watch


def stored(thing, seen):
    return {"pickle": pickle.dumps(thing), "seen": seen}


def record_audit(make):
    audit, warned = watch(make)
    return stored(audit, calls.use_audit(audit)) | {
        "warnings": warned,
        "json": audit.to_json(),
        "doubled": calls.add(audit, audit),
    }


def held(audit, pickled):
    """Return an audit's JSON, and those of its caveats that a pickle holds as text.

    The others are worded by whichever release makes the audit.
    """
    text = audit.to_json()
    notes = [note for note in json.loads(text)["notes"] if note.encode() in pickled]
    return {"json": text, "held": notes}


def record_result(call):
    result = call()
    found, audits = stored(result, observe(result)), calls.audits_in(result)
    # An audit's pickle also lists the caveats that are worded afresh when it opens.
    caveats = () if audits else getattr(result, "caveats", ())
    return found | {
        "caveats": [text for text in caveats if text.encode() in found["pickle"]],
        "audits": {name: held(each, found["pickle"]) for name, each in audits.items()},
    }


def record_model(case):
    model = case.make()
    unfitted = pickle.dumps(model)
    _, warned = watch(case.fit, model)
    # Pickled first, so that it holds nothing that a later call leaves behind.
    fitted = pickle.dumps(model)
    # A selective model's later audits take nothing from its `audit_`.
    inner = pickle.dumps(getattr(model, "auditor_", model))
    return {
        "unfitted": unfitted,
        "pickle": fitted,
        "warnings": warned,
        "seen": case.use(model),
        "audits": {
            name: held(audit, fitted if name == "audit_" else inner)
            for name, audit in case.audits(model).items()
        },
    }


def record_export(name):
    model = models.fitted(name).export_blind()
    return stored(model, models.use_export(name, model))


def record_scorer(make):
    scorer = make()
    return stored(scorer, models.score(scorer))


def record_command(files, line):
    seen, audits = commands.outcome(line, files)
    return {"seen": seen, "audits": {name: {"json": audits[name]} for name in audits}}


def record(release, folder):
    def each(cases, function):
        return {name: function(case) for name, case in cases.of(release).items()}

    commands.write_files(folder, release)
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    lines = commands.LINES.of(release)
    return {
        "surface": surface.of_library(),
        "flags": surface.of_command(),
        "audits": each(calls.AUDITS, record_audit),
        "results": each(calls.RESULTS, record_result),
        "refusals": each(calls.REFUSALS, calls.refusal),
        "models": each(models.MODELS, record_model),
        "exports": {name: record_export(name) for name in models.EXPORTS.of(release)},
        "scorers": each(models.SCORERS, record_scorer),
        "displays": each(displays.DISPLAYS, displays.draw),
        "skops": {
            name: skops.io.dumps(models.fitted(name))
            for name in models.SKOPS.of(release)
        },
        "files": files,
        "commands": {line: record_command(files, line) for line in lines},
    }


if __name__ == "__main__":
    assert Path(sklearn_bop.__file__).is_relative_to(Path.cwd()), "not the release"
    warnings.simplefilter("ignore")
    release, path = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = record(release, Path(scratch))
    # An interrupted run must not leave half a recording for the next one to trust.
    partial = Path(f"{path}.part")
    partial.write_bytes(pickle.dumps(outcomes))
    partial.replace(path)
