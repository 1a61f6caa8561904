"""Run every case under the release, and save the outcomes and what users would store.

`conftest.py` runs this in a process of its own, in the released tree.
"""

import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import sklearn_bop

from . import calls, commands, models, surface
from .observing import observe


def stored(thing, seen):
    return {"pickle": pickle.dumps(thing), "seen": seen}


def record_audit(make):
    audit = make()
    return stored(audit, calls.use_audit(audit)) | {
        "json": audit.to_json(),
        "doubled": calls.add(audit, audit),
    }


def record_model(case):
    model = case.make()
    unfitted = pickle.dumps(model)
    # Pickled first, so that it holds nothing that a later call leaves behind.
    fitted = pickle.dumps(case.fit(model))
    return {"unfitted": unfitted, "pickle": fitted, "seen": case.use(model)}


def record(folder):
    commands.write_files(folder)
    results = {name: call() for name, call in calls.RESULTS.items()}
    scorers = {name: make() for name, make in models.SCORERS.items()}
    return {
        "surface": surface.of_library(),
        "flags": surface.of_command(),
        "audits": {name: record_audit(make) for name, make in calls.AUDITS.items()},
        "results": {name: stored(r, observe(r)) for name, r in results.items()},
        "refusals": {name: calls.refusal(c) for name, c in calls.REFUSALS.items()},
        "models": {name: record_model(case) for name, case in models.MODELS.items()},
        "scorers": {name: stored(s, models.score(s)) for name, s in scorers.items()},
        "files": {path.name: path.read_bytes() for path in folder.iterdir()},
        "commands": {line: commands.outcome(line, folder) for line in commands.LINES},
    }


if __name__ == "__main__":
    assert Path(sklearn_bop.__file__).is_relative_to(Path.cwd()), "not the release"
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = record(Path(scratch))
    Path(sys.argv[1]).write_bytes(pickle.dumps(outcomes))
