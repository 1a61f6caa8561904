"""What the auditor and the selective model share: comparing two models on rows."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from sklearn_bop._audit import Audit
from sklearn_bop._audit.predictions import audit_tally
from sklearn_bop._audit.provenance import Provenance, Source
from sklearn_bop._audit.question import Question
from sklearn_bop._data.columns import Column, as_column
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.rows import Prediction, Rows
from sklearn_bop._data.values import Key, folded, value_order
from sklearn_bop._estimators.seen import SeenRows
from sklearn_bop._estimators.targets import audit_labels, check_pair, choose_metric
from sklearn_bop._pickles import Stored
from sklearn_bop._tally.memory import tally_rows
from sklearn_bop._tally.metrics import Metric
from sklearn_bop._tally.scoring import Scoring
from sklearn_bop._tally.tally import Tally
from sklearn_bop._twins.responses import assemble, respond
from sklearn_bop._twins.tables import Layout, check_table, take_rows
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
class FitRecord(Stored):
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
        rows = Rows(
            y,
            Prediction.read(blind, "The blind model's output"),
            Prediction.read(personalized, "The personalized model's output"),
            groups,
        )
        tally = tally_rows(rows, Scoring(metric, labels, pos_label))
        return tally.including(self.groups)


class TwinEstimator(Stored, MetaEstimatorMixin, BaseEstimator):
    """An estimator whose predictions can be compared with a blind twin's."""

    _record: FitRecord

    def _wrapped(self) -> Any:
        """Return the unfitted estimator within."""
        raise NotImplementedError

    def _fitted_auditor(self) -> Any:
        """Return the auditor that holds both twins and the audit's settings."""
        raise NotImplementedError

    def _fallback(self, groups: Sequence[Key]) -> frozenset[Key]:
        """Return those of `groups` that are served the blind twin."""
        return frozenset()

    def _personalized_rows(self, groups: Groups) -> NDArray[np.bool_]:
        fallback = self._fallback(groups.keys)
        return np.array([key not in fallback for key in groups.keys])[groups.codes]

    def _forget_fit(self) -> None:
        # A fit that fails must not leave old twins beside new columns.
        for name in ("_record", "classes_", "personalized_estimator_", "auditor_"):
            if hasattr(self, name):
                delattr(self, name)

    def _check(self, X: Any) -> Any:
        check_is_fitted(self)
        return check_table(self, X, reset=False)

    def _evaluate(self, X: Any, y: Any, metric: Any = None) -> Evaluation:
        """Compare what is served on these rows with the blind twin's output."""
        X, truth, record = self._check(X), as_column(y, "y"), self._record
        check_pair(X, y, len(truth))
        auditor = self._fitted_auditor()
        if auditor._ignoring:
            warn(auditor._ignoring)
        wanted = auditor.metric if metric is None else metric
        chosen = choose_metric(wanted, record.classes, auditor.pos_label)
        ask = partial(respond, metric=chosen, classes=record.classes)
        groups = record.layout.groups(X)
        blind, own = ask(auditor.blind_estimator_, X), auditor.personalized_estimator_
        if self._fallback(groups.keys):
            flags = self._personalized_rows(groups)
            parts = [(np.flatnonzero(~flags), blind[~flags])]
            if len(rows := np.flatnonzero(flags)):
                parts.append((rows, ask(own, take_rows(X, rows))))
            served = assemble(parts)
        else:
            served = ask(own, X)
        tally = record.tally(truth, blind, served, groups, chosen, auditor.pos_label)
        source, notes = (
            record.source(X, truth),
            record.notes + record.new_groups(groups),
        )
        provenance = Provenance(source, notes, self._fallback(tally.groups))
        return Evaluation(tally, provenance, auditor.min_group_size)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_record")

    def __sklearn_tags__(self) -> Tags:
        tags, model = super().__sklearn_tags__(), self._wrapped()
        tags.target_tags.required = True
        if isinstance(model, type) or not hasattr(model, "__sklearn_tags__"):
            return tags  # fit explains
        inner = get_tags(model)
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags = deepcopy(inner.classifier_tags)
        tags.regressor_tags = deepcopy(inner.regressor_tags)
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = False
        tags.target_tags.positive_only = inner.target_tags.positive_only
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.positive_only = inner.input_tags.positive_only
        return tags
