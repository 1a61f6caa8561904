"""Store every case under a release, beside what that release saw in it.

`conftest.py` runs this in the released tree. The tests look at the same objects with
the same functions, under today's code.
"""

import json
import pickle
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import skops.io

import sklearn_bop as bop

from .models import MODELS, RESULTS_OF_MODELS, WARDS
from .results import GROUPS, RESULTS

RELEASES = list(RESULTS)
WITH_SKOPS = ["folds", "decoupled", "selective", "averaged"]

# These are worded, or advised, afresh by the release that opens a result.
AFRESH = {
    *("caveats", "caveat_codes", "warnings", "answer", "group_labels", "metric_title"),
    *("recommendation", "action", "format_version", "sklearn_bop_version"),
}
RESPONSES = ["predict", "predict_proba", "decision_function", "served_by"]
FITTED = ["groups_", "classes_", "personalized_groups_", "shares_", "audit_"]


def cases_of(release, *tables):
    """Return the cases that this release, or an earlier one, brought."""
    known = RELEASES[: RELEASES.index(release) + 1]
    added = [table.get(commit, {}) for table in tables for commit in known]
    return {name: case for cases in added for name, case in cases.items()}


def observe(thing):
    """Return the items and public attributes of a result, as built-in types."""
    if isinstance(thing, np.ndarray | np.generic):
        return observe(thing.tolist())
    if isinstance(thing, str | int | float | None):
        return thing
    if type(thing) in (list, tuple, range):
        return [observe(item) for item in thing]
    parts = dict(thing) if isinstance(thing, Mapping) else {}
    if type(thing) is not dict:
        str(thing)  # It must print, in any words.
        public = {name: getattr(thing, name) for name in dir(thing) if name[0] != "_"}
        parts |= {name: part for name, part in public.items() if not callable(part)}
    if hasattr(thing, "to_json"):
        parts["json"] = json.loads(thing.to_json(), object_hook=with_caveats_as_texts)
    return {name: observe(part) for name, part in parts.items() if name not in AFRESH}


def with_caveats_as_texts(document):
    """Give each format the same list of stored caveats, as keys so that it may grow."""
    if "notes" in document:
        document["notes"] = dict.fromkeys(document["notes"])
    elif "recorded_caveats" in document:
        document["notes"] = {one["text"]: None for one in document["recorded_caveats"]}
    return document


def gains(audit):
    """Observe a new audit by a stored model. Its bounds follow today's methods."""
    columns = "group", "n", "blind", "personalized", "gain"
    return {"source": audit.source} | {name: audit.by_group[name] for name in columns}


def use(model, case):
    """Observe a fitted model's predictions, and what it keeps for audits."""
    repr(model)
    X, y = case.rows(1)
    rows = X[:40].drop(columns=GROUPS) if case.export else X[:40]
    seen = {name: getattr(model, name) for name in FITTED if hasattr(model, name)}
    for name in RESPONSES:
        if hasattr(model, name):
            seen[name] = getattr(model, name)(rows)
    if case.export:
        return observe(seen)
    seen["held out"] = gains(bop.audit_estimator(model, X, y))
    seen["training rows"] = bop.audit_estimator(model, *case.rows(0)).source
    if hasattr(model, "scorer_"):
        seen["scorer"] = model.scorer_["bop"](model.best_estimator_, X, y)
    if isinstance(model, bop.PersonalizationAuditor) and model.cv is not None:
        seen["out of fold"] = gains(model.audit())
    return observe(seen)


def use_rows(model, case):
    """Observe what a fitted model of the third release does with the rows it keeps."""
    seen = {}
    if "clusters" in case.fit_params:
        audit = bop.audit_estimator(model, *case.rows(1), clusters=WARDS)
        seen["clusters"] = (
            "clusters_seen" in json.loads(audit.to_json())["caveat_codes"]
        )
    has_folds = isinstance(model, bop.PersonalizationAuditor) and model.cv is not None
    if has_folds and case.target == "y":
        seen["curve"] = gains(model.audit_curve(thresholds=[0.2, 0.4])[0.4])
    return observe(seen)


def store_result(result):
    stored = {"pickle": pickle.dumps(result), "seen": observe(result)}
    if hasattr(result, "from_json"):
        stored["json"] = type(result).__name__, result.to_json()
    return stored


def store_model(release, name, case):
    model = case.fit()
    # Stored first, so that it holds nothing that a later call leaves behind.
    stored = {"pickle": pickle.dumps(model)}
    if name in WITH_SKOPS and release != RELEASES[0]:
        stored["skops"] = skops.io.dumps(model)
    if release == "a17f1f6":
        stored["from rows"] = use_rows(model, case)
    return stored | {"seen": use(model, case)}


def record(release):
    results = cases_of(release, RESULTS, RESULTS_OF_MODELS)
    models = cases_of(release, MODELS)
    return {
        "results": {name: store_result(make()) for name, make in results.items()},
        "models": {name: store_model(release, name, models[name]) for name in models},
    }


if __name__ == "__main__":
    assert Path(bop.__file__).is_relative_to(Path.cwd()), "not the release"
    warnings.simplefilter("ignore")
    release, path = sys.argv[1:]
    # An interrupted run must not leave half a recording for the next one to trust.
    partial = Path(f"{path}.part")
    partial.write_bytes(pickle.dumps(record(release)))
    partial.replace(path)
