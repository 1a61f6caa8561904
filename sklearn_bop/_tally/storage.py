"""Write a tally as plain data, and read back only one that some rows could give."""

from typing import Any

from sklearn_bop._data.bins import resolve_bins
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._tally import parts
from sklearn_bop._tally.censoring import Censored, FollowUp
from sklearn_bop._tally.contradictions import classes_add_up, find_contradiction
from sklearn_bop._tally.cutoff import CutOff
from sklearn_bop._tally.metrics import METRICS, custom_metric
from sklearn_bop._tally.outcome import Outcome
from sklearn_bop._tally.records import (
    finite,
    read_sums,
    read_value,
    read_values,
    require,
    texts,
    typed,
    write_sums,
    write_value,
)
from sklearn_bop._tally.scoring import Scoring
from sklearn_bop._tally.shuffles import Shuffles
from sklearn_bop._tally.sums import SUMS
from sklearn_bop._tally.tails import Tails
from sklearn_bop._tally.tally import Tally

# A stored tally has the first of these outcomes that finds its settings there.
_OUTCOMES: tuple[type[Outcome], ...] = (Censored, CutOff, Outcome)
_PARTS: tuple[type[parts.Part], ...] = (
    parts.ByClass,
    parts.Sampled,
    Tails,
    parts.Averages,
    parts.Yeses,
    FollowUp,
    parts.Changed,
    parts.ClassWeights,
    parts.OverallAuc,
    parts.Placebos,
    Shuffles,
)


def write_tally(tally: Tally) -> dict[str, Any]:
    """Return a tally as plain data."""
    document = {
        "metric": tally.metric.name,
        "custom_metric": tally.metric.custom,
        "attributes": list(tally.attributes),
        "group_bins": {name: list(edges) for name, edges in tally.bins.items()},
        "classes": list(map(write_value, tally.classes)),
        "pos_label": write_value(tally.pos_label),
        "multiclass": tally.multiclass,
        **finite(tally.rule.settings()),
        **tally.outcome.settings(),
    }
    per_group = {"sums": write_sums(tally.sums)}
    for kind in _PARTS:
        document |= dict.fromkeys(kind.stored_as)
        if (part := tally.part(kind)) is not None:
            document |= part.write()
            per_group |= part.write_groups()
    document["groups"] = [
        {"group": list(map(write_value, key))}
        | {name: records[i] for name, records in per_group.items()}
        for i, key in enumerate(tally.groups)
    ]
    return document


def read_tally(document: dict[str, Any], averaged: bool = False) -> Tally:
    """Rebuild a tally, and refuse sums that no rows could give.

    If it is `averaged` over repeated folds, it need not be the tally of any rows, and
    only its counts are checked.
    """
    name = typed(document, "metric", str)
    custom = typed(document, "custom_metric", bool)
    require(custom or name in METRICS, f"metric {name!r} is unknown to this release")
    metric = custom_metric(name) if custom else METRICS[name]
    attributes = texts(document, "attributes")
    require(0 < len(attributes) == len(set(attributes)), "attributes repeat or lack")
    records = typed(document, "groups", list)
    keys = [read_values(record, "group") for record in records]
    require(0 < len(keys) == len(set(keys)), "groups is empty or repeats a group")
    require({len(key) for key in keys} == {len(attributes)}, "a group lacks a value")
    classes = read_values(document, "classes")
    stored_sums = [record["sums"] for record in records]
    rule = DecisionRule.read(document)
    outcome = next(filter(None, (kind.read(document) for kind in _OUTCOMES)))
    scoring = Scoring(metric, rule=rule, outcome=outcome)
    tally = Tally(
        scoring.metric,
        attributes,
        resolve_bins(typed(document, "group_bins", dict), attributes),
        keys,
        read_sums(SUMS[scoring.metric.kind], stored_sums, class_counts=(len(classes),)),
        classes=classes,
        pos_label=read_value(document["pos_label"]),
        multiclass=typed(document, "multiclass", bool),
        rule=rule,
        outcome=outcome,
    )
    for kind in _PARTS:
        tally = tally.having(kind.read(document, tally))
    if averaged:
        require(classes_add_up(tally), "the counts by class contradict the sums")
    else:
        require(not (contradiction := find_contradiction(tally)), contradiction)
    return tally
