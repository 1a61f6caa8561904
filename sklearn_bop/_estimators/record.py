"""What a fitted auditor remembers of `fit`."""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np

from sklearn_bop._audit.provenance import Provenance, Source
from sklearn_bop._data.columns import Column
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.values import Key, folded, value_order
from sklearn_bop._estimators.seen import SeenRows
from sklearn_bop._pickles import Stored
from sklearn_bop._tally.sampled_sums import Design
from sklearn_bop._twins.responses import finest_response
from sklearn_bop._twins.tables import Layout, spread_rows, take_rows
from sklearn_bop._warnings import warn

UNCLUSTERED = (
    "fit was given groups or clusters, which suggests several rows per person or unit, "
    "but this audit assumes independent rows. Pass clusters to the audit; "
    "for AUC, which cannot take them, audit one row per unit."
)
# The caveats that undo the guarantee, by their first words, which is all that a stored
# model keeps of their kind; and a few words for each.
_GRAVE = {
    UNCLUSTERED: "fit had clusters, but this audit has none",
    "cv puts rows of one cluster on both sides": "cv splits clusters",
    "The models were trained with an offset": "the predictions lack their offset",
}


@dataclass(frozen=True)
class FitRecord(Stored):
    """What an audit needs to know about `fit`.

    `frozen` models were trained elsewhere, on rows that nothing here has seen.
    `compared` names the hidden attributes, unless all are hidden.
    """

    layout: Layout
    groups: list[Key]
    measurements: list[str]
    classes: Any
    frozen: bool
    seen: tuple[SeenRows, ...]
    notes: tuple[str, ...]
    compared: tuple[str, ...] = ()
    predictability: dict[str, float] | None = None
    clustered: bool = False
    seed: int = 0
    fingerprint: str | None = None
    threshold: float | None = None

    @property
    def hidden(self) -> Layout:
        """The attributes that the blind twin cannot see."""
        return self.layout.only(self.compared) if self.compared else self.layout

    def provenance(
        self, source: Source, notes: Iterable[str], design: Design
    ) -> Provenance:
        """Join `notes` on an audit's rows with the caveats about the models."""
        own = [note for note in self.notes if not _is_answered(note, design)]
        if self.clustered and not design.clustered:
            own.insert(0, UNCLUSTERED)
        provenance = Provenance(
            source, compared=self.compared, predictability=self.predictability or {}
        ).noting(*notes, *own)
        grave = {
            note: brief
            for note in provenance.notes
            for start, brief in _GRAVE.items()
            if note.startswith(start)
        }
        return provenance.warning(grave)

    def source(self, X: Any, y: Column) -> Source:
        """Tell held-out rows from training rows, and warn of the latter."""
        if not any(rows.recur_in(X, y) for rows in self.seen):
            return "predictions" if self.frozen else "held_out"
        warn(
            "Some or all of these are training rows, on which a model looks better "
            "than it is, so the verdict has no guarantee. Audit held-out rows, or set "
            "cv and call audit() without arguments."
        )
        return "training_rows"

    def new_groups(self, groups: Groups) -> tuple[str, ...]:
        """Return a caveat if `fit` did not see some groups; warn of a respelling."""
        new = set(groups.keys).difference(self.groups)
        if not new or self.frozen:
            return ()
        for i, name in enumerate(groups.attributes):
            known = {key[i] for key in self.groups}
            spellings = {folded(value): value for value in known}
            for value in sorted({key[i] for key in new} - known, key=value_order):
                if folded(value) in spellings:
                    warn(
                        f"The attribute {name!r} holds {value!r}, but fit saw "
                        f"{spellings[folded(value)]!r}. The models take it for a new "
                        "value. Spell the values as in fit."
                    )
        return (
            "Some of these groups were not among the training rows, so the "
            "personalized model had no chance to learn them.",
        )


def _is_answered(note: str, design: Design) -> bool:
    """Tell a caveat about training that an audit's weights or clusters make untrue."""
    if note.startswith("Sample weights were used to train"):
        return design.weighted
    return design.clustered and note.startswith("fit was given groups=")


def fingerprint_of_training(models: Iterable[Any], X: Any, seen: SeenRows) -> str:
    """Digest the training rows, and what the models answer on a few of them."""
    rows = take_rows(X, spread_rows(X.shape[0], 64))
    answers = [finest_response(model, rows) for model in models]
    # Threads add up in any order, which changes the last digits.
    rounded = [a.astype(np.float32) if a.dtype.kind == "f" else a for a in answers]
    return str(joblib.hash([seen.singles, seen.labelled, rounded]))[:16]


def fingerprint_of_state(models: Iterable[Any]) -> str | None:
    """Digest models whose training rows are unknown, if they can be pickled."""
    try:
        # A model and its reloaded copy differ in which of their parts are shared.
        return str(joblib.hash(pickle.loads(pickle.dumps(list(models)))))[:16]
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
