"""What a fitted auditor remembers of `fit`."""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np

from sklearn_bop._audit.storage import caveat_from_sentence
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.columns import Column, as_column
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.values import Key, folded, value_order
from sklearn_bop._estimators.seen import SeenClusters, SeenRows, remember_clusters
from sklearn_bop._estimators.training import Training
from sklearn_bop._pickles import State, Stored
from sklearn_bop._results.names import Names
from sklearn_bop._results.provenance import Provenance, Source
from sklearn_bop._tally.sampled_sums import Design
from sklearn_bop._twins.responses import finest_response
from sklearn_bop._twins.tables import Layout, spread_rows, take_rows
from sklearn_bop._warnings import warn

_CLUSTERS_LEFT_OUT = Caveat(
    "clusters_left_out",
    "blocker",
    "fit was given groups or clusters, which suggests several rows per person or unit, "
    "but this audit assumes independent rows.",
    "fit had clusters, but this audit has none",
    "Pass clusters to the audit; for AUC, which cannot take them, audit one row per "
    "unit.",
)
_CLUSTERS_SEEN = Caveat(
    "clusters_seen",
    "blocker",
    "Some of the audited clusters have the same ids as clusters in fit. Other rows of "
    "a person or unit that shaped the models are not held out, so the verdict has no "
    "guarantee.",
    "the audited clusters were also in fit",
    "Split by cluster, as GroupShuffleSplit does. If the ids only coincide, because "
    "each table numbers its own, give them distinct ids or overrule 'clusters_seen'.",
)
_NEW_GROUPS = Caveat(
    "new_groups",
    "note",
    "Some of these groups were not among the training rows, so the personalized model "
    "had no chance to learn them.",
)


@dataclass(frozen=True)
class FitRecord(Stored):
    """What an audit needs to know about `fit`.

    Attributes
    ----------
    measurements : list of str
        The attributes that look like measurements, and so must be numbers.
    frozen : bool
        Whether the models were trained elsewhere, on rows that nothing here has seen.
        An averaged twin still learns from the rows of `fit`.
    seen : tuple of SeenRows
        Memories of the rows that shaped the models.
    caveats : tuple of Caveat
        What every audit of these models must say about them.
    compared : tuple of str
        The hidden attributes. It is empty if all of them are hidden.
    clustered : bool
        Whether the training rows came in clusters.
    fingerprint : str or None
        A digest by which a sequential audit notices that the models were refitted.
    seen_clusters : tuple of SeenClusters
        Memories of the clusters that the `seen` rows are in.
    outcome : dict or None
        For censored times, the settings that say what the models predict.
    target : str or None
        The name of `y`, by which the reports call the outcome.
    """

    layout: Layout
    groups: list[Key]
    measurements: list[str]
    classes: Any
    frozen: bool
    seen: tuple[SeenRows, ...]
    caveats: tuple[Caveat, ...]
    compared: tuple[str, ...] = ()
    predictability: dict[str, float] | None = None
    clustered: bool = False
    fingerprint: str | None = None
    threshold: Any = None
    seen_clusters: tuple[SeenClusters, ...] = ()
    outcome: dict[str, Any] | None = None
    target: str | None = None

    @staticmethod
    def _upgrade(state: State) -> None:
        if "notes" in state:
            state["caveats"] = tuple(map(caveat_from_sentence, state.pop("notes")))
        state["seen_clusters"] = tuple(
            SeenClusters(None, ids) if isinstance(ids, np.ndarray) else ids
            for ids in state.get("seen_clusters", ())
        )

    @property
    def hidden(self) -> Layout:
        """The attributes that the blind twin cannot see."""
        return self.layout.only(self.compared) if self.compared else self.layout

    def of_training(self, training: Training) -> "FitRecord":
        """Return this record with a memory of the rows that will shape the twins."""
        trainer = training.trainer
        seen = [SeenRows.of(trainer.X, trainer.y)]
        seen += [
            SeenRows.of(rows, as_column(labels, "y"))
            for rows, labels in trainer.validation
            if rows.shape[1] == trainer.X.shape[1]
        ]
        hashes = training.cluster_ids
        ids = () if hashes is None else (SeenClusters.of(hashes, seen[0]),)
        return replace(self, seen=tuple(seen), clustered=bool(ids), seen_clusters=ids)

    def having_seen(self, X: Any, y: Any, clusters: Any) -> "FitRecord":
        """Return this record with a memory of further rows that shaped the models."""
        seen, ids = SeenRows.of(X, as_column(y, "y")), self.seen_clusters
        if clusters is not None:
            ids = *ids, SeenClusters.of(remember_clusters(clusters), seen)
        return replace(self, seen=(*self.seen, seen), seen_clusters=ids)

    def provenance(self, rows: Provenance, design: Design) -> Provenance:
        """Add what is known of the models to what is known of an audit's `rows`."""
        caveats = [_CLUSTERS_LEFT_OUT] if self.clustered else []
        caveats += [*rows.caveats, *self.caveats]
        # An audit's own weights or clusters make these two untrue.
        answered = {
            "training_weights": design.weighted,
            "clusters_left_out": design.clustered,
        }
        return replace(
            rows,
            caveats=(),
            compared=self.compared,
            predictability=self.predictability or {},
            names=Names(self.target),
        ).adding(*(one for one in caveats if not answered.get(one.code)))

    def source(self, X: Any, y: Column) -> Source:
        """Tell held-out rows from training rows, and warn of the latter."""
        if not any(rows.recur_in(X, y) for rows in self.seen):
            unknown = self.frozen or any(rows.forgotten for rows in self.seen)
            return "predictions" if unknown else "held_out"
        cause = "training rows, on which a model looks better than it is"
        if self.frozen:
            cause = "rows that fit has learnt from, though the model itself is frozen"
        warn(
            f"Some or all of these are {cause}, so the verdict has no guarantee. Audit "
            "held-out rows, or set cv and call audit() without arguments."
        )
        return "training_rows"

    def known_clusters(self, clusters: Any, weights: Any) -> tuple[Caveat, ...]:
        """Warn if an audit's clusters also shaped the models."""
        if clusters is None:
            return ()
        known = any(
            ids.recur_in(clusters, weights is not None) for ids in self.seen_clusters
        )
        return (_CLUSTERS_SEEN.warn(),) if known else ()

    def new_groups(self, groups: Groups) -> tuple[Caveat, ...]:
        """Return a caveat if `fit` did not see some groups, or spelt them otherwise."""
        new = set(groups.keys).difference(self.groups)
        if not new or self.frozen:
            return ()
        for i, name in enumerate(groups.attributes):
            known = {key[i] for key in self.groups}
            spellings = {folded(value): value for value in known}
            for value in sorted(groups.values[name] - known, key=value_order):
                if folded(value) in spellings:
                    return (_respelt(name, value, spellings[folded(value)]).warn(),)
        return (_NEW_GROUPS,)


def _respelt(name: str, value: Any, known: Any) -> Caveat:
    return Caveat(
        "respelt_value",
        "blocker",
        f"The attribute {name!r} holds {value!r}, but fit saw {known!r}. The models "
        "take it for a new value, so what they learnt about it goes unused.",
        "a value is spelt differently than in training",
        "Spell the values as in fit.",
    )


def fingerprint_of_training(models: Iterable[Any], X: Any, seen: SeenRows) -> str:
    """Digest the sketch of the training rows, and the models' answers on a few."""
    rows = take_rows(X, spread_rows(X.shape[0], 64))
    answers = [finest_response(model, rows) for model in models]
    # Threads add up in any order, which changes the last digits.
    rounded = [a.astype(np.float32) if a.dtype.kind == "f" else a for a in answers]
    return str(joblib.hash([seen.sketch, rounded]))[:16]


def fingerprint_of_state(models: Iterable[Any]) -> str | None:
    """Digest models whose training rows are unknown, if they can be pickled."""
    try:
        # A model and its reloaded copy differ in which of their parts are shared.
        return str(joblib.hash(pickle.loads(pickle.dumps(list(models)))))[:16]
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
