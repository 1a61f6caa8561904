"""From fitted twins and rows to an audit."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from sklearn_bop._audit import Audit
from sklearn_bop._audit.predictions import audit_tally
from sklearn_bop._audit.provenance import Provenance, Source
from sklearn_bop._audit.question import Question
from sklearn_bop._data.columns import Column
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.rows import Prediction, Rows
from sklearn_bop._data.values import Key, folded, value_order
from sklearn_bop._estimators.layout import Layout
from sklearn_bop._estimators.seen import SeenRows
from sklearn_bop._estimators.targets import audit_labels
from sklearn_bop._tally.memory import tally_rows
from sklearn_bop._tally.metrics import Metric, Scoring
from sklearn_bop._tally.tally import Tally
from sklearn_bop._warnings import warn


@dataclass(frozen=True)
class Evaluation:
    """A tally of two twins' results, before any question is put to it."""

    tally: Tally
    provenance: Provenance
    min_group_size: int

    def audit(
        self,
        epsilon: float = 0.0,
        alpha: float = 0.05,
        min_group_size: int | None = None,
    ) -> Audit:
        """Put the question."""
        size = self.min_group_size if min_group_size is None else min_group_size
        question = Question(epsilon=epsilon, alpha=alpha, min_group_size=size)
        return audit_tally(self.tally, self.provenance, question)


@dataclass(frozen=True)
class Training:
    """What an audit needs to know about `fit`.

    `frozen` models were trained elsewhere, on rows that nothing here has seen.
    """

    layout: Layout
    groups: list[Key]
    measurements: list[str]
    classes: Any
    frozen: bool
    seen: tuple[SeenRows, ...]
    notes: tuple[str, ...]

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

    def tally(
        self,
        y: Column,
        blind: NDArray[Any],
        personalized: NDArray[Any],
        groups: Groups,
        metric: Metric,
        pos_label: Any,
    ) -> Tally:
        """Sum the twins' responses per group, listing every group that `fit` saw."""
        labels = audit_labels(y, self.classes, metric)
        if metric.prediction == "score":
            # The responses score the last class, and AUC is the same for either one.
            pos_label = self.classes[-1]
        elif metric.rows == "all":
            pos_label = None
        models = [
            Prediction.read(blind, "The blind model's output"),
            Prediction.read(personalized, "The personalized model's output"),
        ]
        tally = tally_rows(
            Rows(y, models[0], models[1], groups), Scoring(metric, labels, pos_label)
        )
        return tally.including(self.groups)
