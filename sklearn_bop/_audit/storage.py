"""The JSON format. `docs/json.md` describes it; every version must stay readable."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any, TypeVar

import numpy as np

from sklearn_bop._audit.findings import Findings
from sklearn_bop._audit.provenance import SOURCES, Provenance
from sklearn_bop._audit.question import Question
from sklearn_bop._data.bins import resolve_bins
from sklearn_bop._data.values import Value
from sklearn_bop._tally.consistency import find_contradiction
from sklearn_bop._tally.metrics import METRICS, custom_metric
from sklearn_bop._tally.sampled_sums import Design, Overlap, Sampling, monomials
from sklearn_bop._tally.scoring import ClassPair, Scoring
from sklearn_bop._tally.sums import SUMS, Counts, Ranks, Sums
from sklearn_bop._tally.tally import Tally

FORMAT_VERSION = 2
# What format 2 adds, with the values that a document of format 1 stands for.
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
_INTEGERS = {"n", "blind_errors", "wins", "losses", "positives", "class_counts"}
_INTEGERS |= {"clusters", "stratum_clusters"}

S = TypeVar("S", bound=Sums)


def write_document(
    findings: Findings, provenance: Provenance, caveats: Sequence[str]
) -> str:
    """Write the state, and the results for programs that read the JSON directly."""
    state = vars(findings.question) | write_tally(findings.tally, provenance)
    state["groups"] = [state["groups"][i] for i in findings.order]
    columns = findings.columns()
    for name in [k for k in columns if k not in ("group", "n", "wins", "losses")]:
        for record, value in zip(state["groups"], columns[name].tolist(), strict=True):
            record[name] = finite(value)
    worst = findings.worst
    key = None if worst is None else findings.tally.groups[worst]
    results = {
        "verdict": findings.verdict,
        "approximate": provenance.approximate(findings.method),
        "bop": findings.bop,
        "bop_interval": findings.bop_interval,
        "impact": findings.impact and asdict(findings.impact),
        "placebo": findings.placebo and asdict(findings.placebo),
        "caveats": caveats,
    }
    versions = {k: state[k] for k in ("format_version", "sklearn_bop_version")}
    results = finite(results) | {"worst_group": key and list(map(_write_value, key))}
    return json.dumps(versions | results | state, indent=2, allow_nan=False)


def write_tally(tally: Tally, provenance: Provenance) -> dict[str, Any]:
    """Return a tally and its provenance as plain data."""
    per_group = {name: _write_sums(sums) for name, sums in tally.parts().items()}
    if tally.placebo_gains is not None:
        per_group["placebo_gains"] = finite(tally.placebo_gains.tolist())
    design: dict[str, Any] | None = None
    if tally.sampling is not None:
        design = dict(vars(tally.design))
        if overlap := tally.design.overlap:
            design["overlap"] = vars(overlap) | {"whole": _write_sums(overlap.whole)[0]}
    return {
        "format_version": FORMAT_VERSION,
        "sklearn_bop_version": provenance.version,
        "metric": tally.metric.name,
        "custom_metric": tally.metric.custom,
        "attributes": list(tally.attributes),
        "group_bins": {name: list(edges) for name, edges in tally.bins.items()},
        "classes": list(map(_write_value, tally.classes)),
        "pos_label": _write_value(tally.pos_label),
        "threshold": tally.threshold,
        "class_pair": tally.class_pair and list(map(_write_value, tally.class_pair)),
        "multiclass": tally.multiclass,
        "design": design,
        "source": provenance.source,
        "notes": list(provenance.notes),
        "warnings": dict(provenance.warnings),
        "compared": list(provenance.compared),
        "predictability": dict(provenance.predictability),
        "models": list(provenance.models),
        "batches": dict(provenance.batches),
        "unpooled_overall": finite(tally.unpooled_overall),
        "groups": [
            {
                "group": list(map(_write_value, key)),
                "fallback": key in provenance.fallback,
                **{name: records[i] for name, records in per_group.items()},
            }
            for i, key in enumerate(tally.groups)
        ],
    }


def _write_sums(sums: Sums) -> list[dict[str, Any]]:
    arrays = sums.arrays()
    rows = zip(*(values.tolist() for values in arrays.values()), strict=True)
    return [dict(zip(arrays, row, strict=True)) for row in rows]


def _write_value(value: Value) -> Any:
    """Encode an attribute's value or a label. Strict JSON has no infinity."""
    if isinstance(value, float) and math.isinf(value):
        return {"float": str(value)}
    return value


def finite(result: Any) -> Any:
    """Write null for each number that is unknown or unbounded."""
    if isinstance(result, dict):
        return {name: finite(value) for name, value in result.items()}
    if isinstance(result, list | tuple):
        return list(map(finite, result))
    return None if isinstance(result, float) and not math.isfinite(result) else result


def read_document(text: str | bytes) -> tuple[Findings, Provenance, Any]:
    """Return an audit's parts, and the verdict that the document records."""
    document = _migrated(_parse(text))
    try:
        tally, provenance = read_tally(document)
        question = Question(**{f.name: document[f.name] for f in fields(Question)})
        findings = Findings.of(tally, question, provenance.fallback)
        return findings, provenance, document["verdict"]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ValueError(
            f"This audit's JSON is damaged: {cause.rstrip('.')}. Restore the file, or "
            "run the audit again."
        ) from error


def _parse(text: str | bytes) -> dict[str, Any]:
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
    return document


def _migrated(document: dict[str, Any]) -> dict[str, Any]:
    """Bring a document of any earlier format up to the current one."""
    version = document["format_version"]
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"This audit has format_version {version!r}, but this release reads "
            f"versions up to {FORMAT_VERSION}. Upgrade sklearn-bop to open it."
        )
    return _SINCE_2 | document if version == 1 else document


def read_tally(document: dict[str, Any]) -> tuple[Tally, Provenance]:
    """Rebuild the tally and its provenance, refusing sums that no rows could give."""
    document = _migrated(document)
    name = _typed(document, "metric", str)
    custom = _typed(document, "custom_metric", bool)
    _require(custom or name in METRICS, f"metric {name!r} is unknown to this release")
    metric = custom_metric(name) if custom else METRICS[name]
    attributes = _texts(document, "attributes")
    _require(0 < len(attributes) == len(set(attributes)), "attributes repeat or lack")
    records = _typed(document, "groups", list)
    keys = [_values(record, "group") for record in records]
    _require(0 < len(keys) == len(set(keys)), "groups is empty or repeats a group")
    _require({len(key) for key in keys} == {len(attributes)}, "a group lacks a value")
    classes = _values(document, "classes")
    kind = SUMS[metric.kind]
    tally = Tally(
        metric,
        attributes,
        resolve_bins(_typed(document, "group_bins", dict), attributes),
        keys,
        _read_sums(kind, [r["sums"] for r in records], class_counts=(len(classes),)),
        classes,
        _read_value(document["pos_label"]),
        threshold=Scoring(metric, threshold=document["threshold"]).threshold,
        multiclass=_typed(document, "multiclass", bool),
        **_read_further_sums(document, kind),
    )
    _require(not (contradiction := find_contradiction(tally)), contradiction)
    _require(document["source"] in SOURCES, f"source is {document['source']!r}")
    flags = [_typed(record, "fallback", bool) for record in records]
    return tally, Provenance(
        document["source"],
        _texts(document, "notes"),
        frozenset(key for key, flag in zip(keys, flags, strict=True) if flag),
        _typed(document, "sklearn_bop_version", str),
        _texts(document, "compared"),
        _shares(document, "predictability"),
        _texts(document, "models"),
        _shares(document, "batches"),
        {
            text: str(brief)
            for text, brief in _typed(document, "warnings", dict).items()
        },
    )


def _read_further_sums(document: dict[str, Any], kind: type[Sums]) -> dict[str, Any]:
    """Return those fields of the tally that only some audits have."""
    records, strata = document["groups"], 1
    found: dict[str, Any] = {}
    if kind is Ranks:
        stored = _typed(document, "unpooled_overall", list)
        blind, personalized = (math.nan if v is None else float(v) for v in stored)
        found["unpooled_overall"] = blind, personalized
    if "by_class" in records[0]:
        found["class_pair"], strata = ClassPair(*_values(document, "class_pair")), 2
        found["by_class"] = _read_sums(Counts, [r["by_class"] for r in records], (2,))
    if (design := document["design"]) is not None:
        shapes = {"clusters": (), "powers": (len(monomials(strata)),)}
        stored = [record["sampling"] for record in records]
        found["sampling"] = _read_sums(Sampling, stored, (strata,), **shapes)
        if (overlap := design["overlap"]) is not None:
            whole = _read_sums(Sampling, [overlap["whole"]], (strata,), **shapes)
            overlap = Overlap(whole, float(overlap["envelope"]))
        weighted, clustered = (
            _typed(design, k, bool) for k in ("weighted", "clustered")
        )
        found["design"] = Design(weighted, clustered, overlap)
    if "placebo_gains" in records[0]:
        gains = np.array([r["placebo_gains"] for r in records], dtype=np.float64)
        _require(gains.ndim == 2 and gains.size, "placebo_gains is not a list")
        found["placebo_gains"] = gains
    return found


def _read_sums(
    kind: type[S],
    records: list[Any],
    shape: tuple[int, ...] = (),
    **other_shapes: tuple[int, ...],
) -> S:
    arrays: dict[str, Any] = {}
    for name in (field.name for field in fields(kind)):
        array = np.array([record[name] for record in records])
        numeric = array.shape[1:] == other_shapes.get(name, shape)
        numeric = numeric and array.dtype.kind in "if"
        _require(numeric and np.isfinite(array).all(), f"{name} is not all numbers")
        if name in _INTEGERS:
            whole = (array >= 0) & (array < 2**53) & (array % 1 == 0)
            _require(whole.all(), f"{name} is not all counts")
        arrays[name] = array.astype(np.int64 if name in _INTEGERS else np.float64)
    return kind(**arrays)


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _typed(record: dict[str, Any], name: str, kind: type) -> Any:
    _require(isinstance(record[name], kind), f"{name} is not a {kind.__name__}")
    return record[name]


def _texts(record: dict[str, Any], name: str) -> tuple[str, ...]:
    items = _typed(record, name, list)
    _require(all(isinstance(item, str) for item in items), f"{name} is not all text")
    return tuple(items)


def _shares(record: dict[str, Any], name: str) -> dict[str, float]:
    items: dict[str, float] = _typed(record, name, dict)
    _require(all(0 <= x <= 1 for x in items.values()), f"{name} is not all shares")
    return dict(items)


def _values(record: dict[str, Any], name: str) -> tuple[Value, ...]:
    return tuple(map(_read_value, _typed(record, name, list)))


def _read_value(value: Any) -> Value:
    if value in ({"float": "inf"}, {"float": "-inf"}):
        return float(value["float"])
    scalar = isinstance(value, str | int | float | None) and value == value
    _require(scalar, f"{value!r} is not a value")
    return value  # type: ignore[no-any-return]
