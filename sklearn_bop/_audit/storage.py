"""The JSON format. `docs/reference.md` describes it; every version stays readable."""

import json
import re
from dataclasses import asdict, fields
from typing import Any

from sklearn_bop._caveats import SEVERITIES, Caveat, Severity
from sklearn_bop._report.advice import Recommendation, recommend
from sklearn_bop._results.names import Names
from sklearn_bop._results.provenance import SOURCES, Provenance
from sklearn_bop._results.question import Question
from sklearn_bop._results.results import Results
from sklearn_bop._tally.records import (
    finite,
    read_value,
    require,
    texts,
    typed,
    write_value,
)
from sklearn_bop._tally.storage import read_tally, write_tally
from sklearn_bop._tally.tally import Tally

FORMAT_VERSION = 4
# The fields that each format added, with the values that earlier ones stand for.
_SINCE_2: dict[str, Any] = {
    "margin": None,
    "sequential": False,
    "threshold": None,
    "class_pair": None,
    "multiclass": False,
    "design": None,
    "compared": [],
    "predictability": {},
    "models": [],
    "batches": {},
    "warnings": {},
}
_SINCE_3: dict[str, Any] = {
    "widening": 1.0,
    "margin_by_loss": True,
    "capacity": None,
    "cut_offs": None,
}
_SINCE_4: dict[str, Any] = {
    "names": {"outcome": None, "decision": None, "levels": []},
}

# Formats 1 and 2 stored a caveat as its sentence. These are the openings of those
# sentences, each with the code, severity and brief that it stands for.
_SENTENCES: dict[str, tuple[str, Severity, str]] = {
    "fit was given groups or clusters,|fit was given groups=,": (
        ("clusters_left_out", "blocker", "fit had clusters, but this audit has none")
    ),
    "cv puts rows of one cluster on both sides": (
        ("split_clusters", "blocker", "cv splits clusters")
    ),
    "The models were trained with an offset": (
        ("offset", "blocker", "the predictions lack their offset")
    ),
    "These batches were scored by different fitted models": (
        ("different_models", "blocker", "the batches come from different models")
    ),
    "A batch has exactly the sums of an earlier one": (
        ("repeated_batch", "blocker", "a batch seems to have been added twice")
    ),
    r"Column .* has [\d,]+ different values in [\d,]+ rows\. Several rows for one": (
        ("repeated_ids", "blocker", "people seem to have several rows")
    ),
    "The blind model is not blind: a step before": (
        ("not_blind", "blocker", "the blind model is not blind")
    ),
    "Both models gave identical scores|The personalized model is ignoring": (
        ("ignored_attributes", "warning", "the model ignores the attributes")
    ),
    "Before this audit was regrouped or added up": (
        ("failed_placebos", "warning", "a placebo check was not passed")
    ),
    "Sample weights were used to train": ("training_weights", "note", ""),
    "The blind model was supplied separately": ("separate_blind", "note", ""),
    "The blind model was trained with the attributes": ("held_constant", "note", ""),
    "The blind model is not fully blind": ("near_copy", "note", ""),
    "blind_estimator selects an attribute by": ("blind_positions", "note", ""),
    "Both models were trained onward from": ("warm_start", "note", ""),
    "Both models were trained with": ("unknown_parameter", "note", ""),
    "The validation set .* steered training": ("unseen_validation", "note", ""),
    "Some of these groups were not among the training": ("new_groups", "note", ""),
    "All rows of .* fall in one fold": ("unlearned_groups", "note", ""),
    "Rows were added to an audit that is not": ("second_look", "note", ""),
    "The placebo check does not carry over": ("placebos_dropped", "note", ""),
    "With .* placebos?, no result can be beyond": ("too_few_placebos", "note", ""),
}


def caveat_from_sentence(text: str) -> Caveat:
    """Give a caveat from an earlier release the code that its sentence stands for."""
    for opening, (code, severity, brief) in _SENTENCES.items():
        if re.match(opening, text):
            return Caveat(code, severity, text, brief)
    return Caveat("remark", "note", text)


def write_document(results: Results) -> str:
    """Write the state, and the results for programs that read the JSON directly."""
    groups = results.groups
    state = vars(results.question) | write_state(results.tally, results.provenance)
    for name, column in results.columns().items():
        if name not in ("group", "n", "wins", "losses"):
            for record, value in zip(state["groups"], column.tolist(), strict=True):
                record[name] = finite(value)
    caveats = results.caveats
    shown = {
        "recommendation": write_recommendation(recommend(results)),
        "verdict": groups.verdict,
        "approximate": groups.approximate,
        "bop": groups.bop,
        "bop_interval": groups.bop_interval,
        "impact": results.impact and asdict(results.impact),
        "placebo": results.placebo and asdict(results.placebo),
        "caveats": [caveat.text for caveat in caveats],
        "caveat_codes": [caveat.code for caveat in caveats],
    }
    worst = None if groups.worst is None else results.tally.groups[groups.worst]
    shown = finite(shown) | {"worst_group": worst and list(map(write_value, worst))}
    versions = {k: state[k] for k in ("format_version", "sklearn_bop_version")}
    return json.dumps(versions | shown | state, indent=2, allow_nan=False)


def write_recommendation(recommendation: Recommendation) -> dict[str, Any]:
    """Return a recommendation as plain data."""
    record = asdict(recommendation)
    for name in "needing", "harmed", "needing_levels", "harmed_levels":
        record[name] = [list(map(write_value, key)) for key in record[name]]
    return record


def write_state(tally: Tally, provenance: Provenance) -> dict[str, Any]:
    """Return a tally and its provenance as plain data."""
    state, caveats = write_tally(tally), provenance.adding(*tally.caveats).caveats
    for key, record in zip(tally.groups, state["groups"], strict=True):
        record["fallback"] = key in provenance.fallback
    return {
        "format_version": FORMAT_VERSION,
        "sklearn_bop_version": provenance.version,
        "source": provenance.source,
        "recorded_caveats": list(map(asdict, caveats)),
        "compared": list(provenance.compared),
        "predictability": dict(provenance.predictability),
        "models": list(provenance.models),
        "batches": dict(provenance.batches),
        "widening": provenance.widening,
        "selective": provenance.selective,
        "margin_by_loss": provenance.margin_by_loss,
        "names": _write_names(provenance.names),
    } | state


def read_document(text: str | bytes) -> tuple[Results, Any]:
    """Return an audit's results, and the verdict that the document records."""
    document = parse(text)
    if "review" in document:
        raise ValueError(
            "This JSON holds a review, not one audit. Open it with Review.from_json, "
            "and take its audit."
        )
    if "curve" in document:
        raise ValueError(
            "This JSON holds a curve of audits, not one audit. Open it with "
            "AuditCurve.from_json, and take the audit at the value that you need."
        )
    try:
        document = _migrated(document)
        tally, provenance = read_state(document)
        question = Question(**{f.name: document[f.name] for f in fields(Question)})
        return Results.of(tally, question, provenance), document["verdict"]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ValueError(
            f"This audit's JSON is damaged: {cause.rstrip('.')}. Restore the file, or "
            "run the audit again."
        ) from error


def parse(text: str | bytes) -> dict[str, Any]:
    """Read JSON, and check that it is ours and of a known format."""
    if not isinstance(text, str | bytes | bytearray):
        raise TypeError(
            f"from_json takes the JSON itself, but got a {type(text).__name__}. For a "
            "file, pass Path(...).read_bytes()."
        )
    try:
        document = json.loads(text.lstrip("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"This is not valid JSON ({error}). Pass the whole text that "
            "Audit.to_json() returned, not a file's name."
        ) from error
    if not isinstance(document, dict) or "format_version" not in document:
        raise ValueError(
            "This JSON is not an audit: it has no format_version. Pass the text that "
            "Audit.to_json() returned."
        )
    version = document["format_version"]
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"This audit has format_version {version!r}, but this release reads "
            f"versions up to {FORMAT_VERSION}. Upgrade sklearn-bop to open it."
        )
    return document


def _migrated(document: dict[str, Any]) -> dict[str, Any]:
    """Bring a document of any earlier format up to the current one."""
    version = document["format_version"]
    if version < 2:
        document = _SINCE_2 | document
    if version < 3:
        notes = [*texts(document, "notes"), *typed(document, "warnings", dict)]
        notes = list(dict.fromkeys(notes))
        groups = typed(document, "groups", list)
        document = _SINCE_3 | document
        document["recorded_caveats"] = [asdict(caveat_from_sentence(n)) for n in notes]
        document["selective"] = any(record["fallback"] for record in groups)
    if version < 4:
        document = _SINCE_4 | document
    return document | {"format_version": FORMAT_VERSION}


def read_state(state: dict[str, Any]) -> tuple[Tally, Provenance]:
    """Rebuild a tally and its provenance from what `write_state` gave in any format."""
    state = _migrated(state)
    caveats = _read_caveats(state)
    tally = read_tally(state, any(one.code == "repeated_folds" for one in caveats))
    require(state["source"] in SOURCES, f"source is {state['source']!r}")
    require(1 <= state["widening"] < 100, "widening is no factor of 1 or more")
    flags = [typed(record, "fallback", bool) for record in state["groups"]]
    pairs = zip(tally.groups, flags, strict=True)
    return tally, Provenance(
        source=state["source"],
        caveats=caveats,
        fallback=frozenset(key for key, flag in pairs if flag),
        version=typed(state, "sklearn_bop_version", str),
        compared=texts(state, "compared"),
        predictability=_read_shares(state, "predictability"),
        models=texts(state, "models"),
        batches=_read_shares(state, "batches"),
        widening=float(state["widening"]),
        selective=typed(state, "selective", bool),
        margin_by_loss=typed(state, "margin_by_loss", bool),
        names=_read_names(typed(state, "names", dict)),
    )


def _write_names(names: Names) -> dict[str, Any]:
    levels = [[own, write_value(value), name] for own, value, name in names.levels]
    return asdict(names) | {"levels": levels}


def _read_names(record: dict[str, Any]) -> Names:
    stored = typed(record, "levels", list)
    levels = tuple((own, read_value(value), name) for own, value, name in stored)
    words = [record["outcome"] or "", record["decision"] or "", *(x[2] for x in levels)]
    require(all(isinstance(word, str) for word in words), "a name is not text")
    return Names(record["outcome"], record["decision"], levels)


def _read_caveats(state: dict[str, Any]) -> tuple[Caveat, ...]:
    caveats = tuple(
        Caveat(*(typed(record, field.name, str) for field in fields(Caveat)))
        for record in typed(state, "recorded_caveats", list)
    )
    require(all(c.severity in SEVERITIES for c in caveats), "a severity is unknown")
    return caveats


def _read_shares(record: dict[str, Any], name: str) -> dict[str, float]:
    items: dict[str, float] = typed(record, name, dict)
    require(all(0 <= x <= 1 for x in items.values()), f"{name} is not all shares")
    return dict(items)
