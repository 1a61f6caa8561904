"""The JSON format. `docs/json.md` describes it; every version must stay readable."""

import json
import math
from dataclasses import fields
from typing import Any

import numpy as np

from sklearn_bop._audit.findings import Findings
from sklearn_bop._audit.provenance import SOURCES, Provenance
from sklearn_bop._audit.question import Question
from sklearn_bop._data.bins import resolve_bins
from sklearn_bop._data.values import Value
from sklearn_bop._tally.metrics import METRICS, custom_metric
from sklearn_bop._tally.sums import SUMS, Counts, Moments, Ranks, Sums
from sklearn_bop._tally.tally import Tally

FORMAT_VERSION = 1
_INTEGERS = {"n", "blind_errors", "wins", "losses", "positives", "class_counts"}


def write_value(value: Value) -> Any:
    """Encode an attribute's value or a label. Strict JSON has no infinity."""
    if isinstance(value, float) and math.isinf(value):
        return {"float": str(value)}
    return value


def write_number(number: float) -> float | None:
    """Encode a result; one that is unknown or unbounded is null."""
    return float(number) if math.isfinite(number) else None


def write_state(findings: Findings, provenance: Provenance) -> dict[str, Any]:
    """Return all that is needed to rebuild an audit."""
    return vars(findings.question) | write_tally(findings.tally, provenance)


def write_tally(tally: Tally, provenance: Provenance) -> dict[str, Any]:
    """Return a tally and its provenance as plain data."""
    arrays = {name: values.tolist() for name, values in tally.sums.arrays().items()}
    overall = tally.unpooled_overall
    return {
        "format_version": FORMAT_VERSION,
        "sklearn_bop_version": provenance.version,
        "metric": tally.metric.name,
        "custom_metric": tally.metric.custom,
        "attributes": list(tally.attributes),
        "group_bins": {name: list(edges) for name, edges in tally.bins.items()},
        "classes": list(map(write_value, tally.classes)),
        "pos_label": write_value(tally.pos_label),
        "source": provenance.source,
        "notes": list(provenance.notes),
        "unpooled_overall": overall and list(map(write_number, overall)),
        "groups": [
            {
                "group": list(map(write_value, key)),
                "fallback": key in provenance.fallback,
                "sums": {name: values[i] for name, values in arrays.items()},
            }
            for i, key in enumerate(tally.groups)
        ],
    }


def write_document(
    findings: Findings, provenance: Provenance, results: dict[str, Any]
) -> dict[str, Any]:
    """Add the results to the state, for programs that read the JSON directly."""
    state = write_state(findings, provenance)
    names = "blind", "personalized", "gain", "gain_low", "gain_high"
    columns = zip(*findings.tally.scores, findings.low, findings.high, strict=True)
    for record, row, status in zip(
        state["groups"], columns, findings.status, strict=True
    ):
        record.update(zip(names, map(write_number, row), strict=True), status=status)
    state["groups"] = [state["groups"][i] for i in findings.order]
    worst = findings.worst
    key = None if worst is None else findings.tally.groups[worst]
    return {
        "format_version": FORMAT_VERSION,
        "sklearn_bop_version": provenance.version,
        **results,
        "worst_group": key and list(map(write_value, key)),
        **state,
    }


def read_document(text: str | bytes) -> tuple[Findings, Provenance, Any]:
    """Return an audit's parts, and the verdict that the document records."""
    document = _parse(text)
    try:
        tally, provenance = read_tally(document)
        asked = {
            name: document[name] for name in ("epsilon", "alpha", "min_group_size")
        }
        findings = Findings.of(tally, Question(**asked), provenance.fallback)
        return findings, provenance, document["verdict"]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise ValueError(
            f"This audit's JSON is damaged: {cause.rstrip('.')}. Restore the file, or "
            "run the audit again."
        ) from error


def _parse(text: str | bytes) -> dict[str, Any]:
    """Parse a document, and check that this release can read it."""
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
    if type(version) is not int or version != FORMAT_VERSION:
        raise ValueError(
            f"This audit has format_version {version!r}, but this release reads "
            f"version {FORMAT_VERSION}. Upgrade sklearn-bop to open it."
        )
    return document


def read_tally(document: dict[str, Any]) -> tuple[Tally, Provenance]:
    """Rebuild the tally and its provenance, refusing sums that no rows could give."""
    name = _typed(document, "metric", str)
    custom = _typed(document, "custom_metric", bool)
    _require(custom or name in METRICS, f"metric {name!r} is unknown to this release")
    metric = custom_metric(name) if custom else METRICS[name]
    attributes = _texts(document, "attributes")
    _require(0 < len(attributes) == len(set(attributes)), "attributes repeat or lack")
    records = _typed(document, "groups", list)
    keys = [tuple(map(_read_value, _typed(r, "group", list))) for r in records]
    _require(0 < len(keys) == len(set(keys)), "groups is empty or repeats a group")
    _require({len(key) for key in keys} == {len(attributes)}, "a group lacks a value")
    classes = tuple(map(_read_value, _typed(document, "classes", list)))
    sums = _read_sums(SUMS[metric.kind], [r["sums"] for r in records], len(classes))
    overall = None
    if isinstance(sums, Ranks):
        stored = _typed(document, "unpooled_overall", list)
        blind, personalized = (math.nan if v is None else float(v) for v in stored)
        overall = blind, personalized
    bins = resolve_bins(_typed(document, "group_bins", dict), attributes)
    positive = _read_value(document["pos_label"])
    _require(document["source"] in SOURCES, f"source is {document['source']!r}")
    flags = [_typed(record, "fallback", bool) for record in records]
    return (
        Tally(metric, attributes, bins, keys, sums, classes, positive, overall),
        Provenance(
            document["source"],
            _texts(document, "notes"),
            frozenset(key for key, flag in zip(keys, flags, strict=True) if flag),
            _typed(document, "sklearn_bop_version", str),
        ),
    )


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


def _read_value(value: Any) -> Value:
    if value in ({"float": "inf"}, {"float": "-inf"}):
        return float(value["float"])
    scalar = isinstance(value, str | int | float | None) and value == value
    _require(scalar, f"{value!r} is not a value")
    return value  # type: ignore[no-any-return]


def _read_sums(kind: type[Sums], records: list[Any], n_classes: int) -> Sums:
    arrays: dict[str, Any] = {}
    for name in (field.name for field in fields(kind)):
        array = np.array([record[name] for record in records])
        shape = (len(records), n_classes) if name == "class_counts" else (len(records),)
        numeric = array.shape == shape and array.dtype.kind in "if"
        _require(numeric and np.isfinite(array).all(), f"{name} is not all numbers")
        if name in _INTEGERS:
            whole = (array >= 0) & (array < 2**53) & (array % 1 == 0)
            _require(whole.all(), f"{name} is not all counts")
        arrays[name] = array.astype(np.int64 if name in _INTEGERS else np.float64)
    sums = kind(**arrays)
    _require(_possible(sums).all(), "a group's sums contradict each other")
    return sums


def _possible(s: Sums) -> Any:
    if isinstance(s, Counts):
        return (s.wins <= s.blind_errors) & (s.blind_errors + s.losses <= s.n)
    if isinstance(s, Ranks):
        in_range = np.maximum(abs(s.blind - 0.5), abs(s.personalized - 0.5)) <= 0.5
        return (s.positives <= s.n) & (s.variance >= 0) & in_range
    assert isinstance(s, Moments)
    counted = s.class_counts.sum(axis=1) == s.n if s.class_counts.size else True
    return (s.squares >= 0) & counted
