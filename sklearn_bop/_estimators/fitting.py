"""How the auditor fits: from its settings to twins, placebos and stored tallies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.parallel import delayed

from sklearn_bop._arguments import argument, check_count, check_option
from sklearn_bop._audit.provenance import Provenance
from sklearn_bop._audit.storage import read_tally, write_tally
from sklearn_bop._data.classes import refuse_pos_label
from sklearn_bop._data.columns import as_column, check_aligned
from sklearn_bop._data.groups import Groups, warn_of_odd_attributes
from sklearn_bop._data.values import key_order
from sklearn_bop._estimators.base import Request, TwinEstimator
from sklearn_bop._estimators.folds import (
    split_rows,
    warn_of_split_clusters,
    warn_of_unlearned_groups,
)
from sklearn_bop._estimators.judging import DecisionRule, Judge, Sample
from sklearn_bop._estimators.record import FitRecord, fingerprint_of_training
from sklearn_bop._estimators.seen import SeenRows
from sklearn_bop._estimators.targets import training_target
from sklearn_bop._estimators.training import Progress, Training
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import quote
from sklearn_bop._twins.diagnostics import diagnose
from sklearn_bop._twins.frozen import check_models, frozen_twins
from sklearn_bop._twins.inspection import is_search
from sklearn_bop._twins.tables import Layout, as_table, check_table, measurements
from sklearn_bop._twins.trainer import BLINDINGS, ENCODINGS, Twins, make_trainer

# The keywords of `fit` that no model gets.
_OWN_PARAMS = "audit_weight", "clusters"


class TwinFitter(TwinEstimator):
    """The private half of `PersonalizationAuditor`, which describes the settings."""

    estimator: Any
    group_features: Any
    group_bins: Any
    blind_estimator: Any
    group_encoding: str
    blinding: str
    blind_to: Any
    metric: Any
    pos_label: Any
    threshold: float | None
    min_group_size: int
    cv: Any
    n_placebos: int
    n_jobs: int | None
    random_state: Any

    _placebos: Sequence[Any] = ()
    _out_of_fold: dict[str, Any] | None
    _out_of_fold_others: Sequence[dict[str, Any]] = ()

    def _fit(
        self, X: Any, y: Any, params: Mapping[str, Any], trained: Any = None
    ) -> Self:
        """Fit with all of `fit`'s keywords; both twins may be `trained` already."""
        self._forget_fit()
        params = _given(params)
        frozen, X = self._check_settings(params), as_table(X)
        layout = Layout.find(X, self.group_features, self.group_bins)
        hidden = layout.hiding(self.blind_to, X)
        check_table(self, X, reset=True)
        for name, value in params.items():
            check_aligned({"X": X, name: value})
        y = training_target(X, y, is_classifier(self), type(self).__name__)
        classes = None
        if is_classifier(self):
            classes = np.asarray(self.estimator.classes_) if frozen else np.unique(y)
        rule = DecisionRule(classes, self.pos_label, self.threshold)
        judge, groups = Judge.of(self.metric, rule), layout.groups(X)
        warn_of_odd_attributes(layout.attributes, layout.bins, groups.keys, codes=False)
        keys = sorted(groups.keys, key=key_order)
        record = FitRecord(
            layout,
            keys,
            measurements(groups),
            classes,
            frozen,
            seen=(),
            notes=(),
            compared=() if hidden == layout else hidden.attributes,
            threshold=self.threshold,
        )

        self._placebos, self._out_of_fold, self._out_of_fold_others = (), None, ()
        if frozen:
            models = self.estimator, self.blind_estimator
            twins = frozen_twins(*models, X, hidden, self.blinding)
            rule.check(twins.blind, twins.personalized)
        else:
            seed = check_random_state(self.random_state).randint(np.iinfo(np.int32).max)
            record = replace(record, seed=int(seed))
            training = self._prepare(X, y, groups, record, judge, params)
            twins = training.twins(trained)
            judge.check_models(twins.blind, twins.personalized)
            self._placebos = training.placebos(twins.blind, int(self.n_placebos))
            if training.folds:
                self._audit_folds(training, judge, twins.blind, twins.personalized)
            record = _with_training(record, training, twins)
        separate = self.blind_estimator is not None
        found = diagnose(twins, X, hidden, separate, layout.positions)

        self.blind_estimator_ = twins.blind
        self.personalized_estimator_ = twins.personalized
        self.group_encoding_, self.blinding_ = twins.group_encoding, twins.blinding
        self.groups_ = list(keys)
        if classes is not None:
            self.classes_ = np.asarray(getattr(twins.personalized, "classes_", classes))
        self._ignoring = found.ignoring
        self._record = replace(
            record, notes=found.notes, predictability=found.predictability
        )
        return self

    def _add_placebos(
        self,
        n_placebos: int,
        X: Any,
        y: Any,
        *,
        progress: Progress | None = None,
        **params: Any,
    ) -> Self:
        """Add what `fit` would have with `n_placebos`, given its arguments again.

        The twins stay. With `cv` the placebos are for the out-of-fold audit alone, and
        the folds' twins are trained again, since none of their answers is kept.
        """
        X, record, params = self._check(X), self._record, _given(params)
        self.n_placebos = n_placebos
        self._check_settings(params)
        y = training_target(X, y, is_classifier(self), type(self).__name__)
        judge = Judge.of(self.metric, self._rule())
        training = self._prepare(X, y, record.layout.groups(X), record, judge, params)
        twins = self.blind_estimator_, self.personalized_estimator_
        if training.folds:
            self._audit_folds(training, judge, *twins, progress=progress)
        else:
            self._placebos = training.placebos(twins[0], n_placebos, progress)
        return self

    def _blind_task(
        self, hidden: Sequence[str], X: Any, y: Any, params: Mapping[str, Any]
    ) -> Any:
        """Return a task that trains the blind twin that `blind_to=hidden` gives."""
        record = replace(self._record, compared=tuple(hidden))
        y = training_target(X, y, is_classifier(self), type(self).__name__)
        judge, groups = Judge.of(self.metric, self._rule()), record.layout.groups(X)
        trainer = self._prepare(X, y, groups, record, judge, _given(params)).trainer
        return delayed(trainer.blind.fit)(X, y)

    def _check_settings(self, params: Mapping[str, Any]) -> bool:
        """Check what does not depend on the data, and tell if the models are frozen."""
        check_option(self.group_encoding, "group_encoding", ENCODINGS)
        check_option(self.blinding, "blinding", BLINDINGS)
        check_count(self.min_group_size, "min_group_size", 0)
        check_count(self.n_placebos, "n_placebos", 0)
        check_models(self.estimator, self.blind_estimator)
        if callable(self.metric):
            refuse_pos_label(self.pos_label)
        if "audit_weight" in params and self.cv is None:
            raise ValueError(
                "audit_weight is for the out-of-fold audit, which needs cv. For "
                "held-out rows, pass their weights to audit as sample_weight."
            )
        if not isinstance(self.estimator, FrozenEstimator):
            return False
        if self.cv is not None:
            raise ValueError(
                "cv needs to retrain the models, but they are frozen. Leave cv=None, "
                "and pass held-out rows to audit."
            )
        if self.n_placebos:
            raise ValueError(
                "Placebos are trained on shuffled attributes, but these models are "
                "frozen. Leave n_placebos=0, or pass the estimator unfitted and fit "
                "the auditor on its training rows."
            )
        if self.group_encoding not in ("auto", "passthrough"):
            raise ValueError(
                f"group_encoding={self.group_encoding!r} cannot change what a "
                "frozen model reads. Leave it at 'auto'."
            )
        if params:
            raise ValueError(
                f"Frozen models are not trained, so the fit parameters "
                f"{quote(params)} would have no effect. Leave them out."
            )
        return True

    def _route(self, params: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Share the parameters among the personalized model, the blind one and `cv`."""
        separate = self.blind_estimator is not None
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            blind = routed.blind_estimator if separate else routed.estimator
            splitter = {} if self.cv is None else routed.splitter.split
            return [routed.estimator.fit, blind.fit, splitter]
        if self.cv is None or "groups" not in params:
            return [params, params, {}]
        rest = {name: value for name, value in params.items() if name != "groups"}
        models = self.estimator, self.blind_estimator if separate else self.estimator
        own = [params if is_search(model) else rest for model in models]
        return [*own, {"groups": params["groups"]}]

    def _prepare(
        self,
        X: Any,
        y: Any,
        groups: Groups,
        record: FitRecord,
        judge: Judge,
        params: Mapping[str, Any],
    ) -> Training:
        """Decide how to train, and on which folds."""
        params = dict(params)
        weights, clusters = (params.pop(name, None) for name in _OWN_PARAMS)
        own_params, blind_params, split_params = routed = self._route(params)
        if self.cv is not None:
            sampled = weights is not None or clusters is not None
            judge.scoring(None).check_sampling(sampled)
        # An estimator may have groups of its own, such as groups of columns.
        found = (given.get("groups") for given in reversed(routed))
        per_row = (one for one in found if np.shape(one)[:1] == (len(y),))
        units = next(per_row, None) if clusters is None else clusters
        try:
            sample = Sample.read(X, y, groups, weights, units)
        except (TypeError, ValueError) as error:
            if "sample_weight" in str(error):
                error.add_note("Here sample_weight stands for fit's audit_weight.")
            raise
        trainer = make_trainer(
            self.estimator,
            X,
            record.layout,
            groups,
            y=y,
            hidden=record.hidden,
            blind_estimator=self.blind_estimator,
            group_encoding=self.group_encoding,
            blinding=self.blinding,
            params=own_params,
            blind_params=blind_params,
            seed=record.seed,
        )
        training = Training(
            trainer, X, y, sample, record.hidden, record.seed, self.n_jobs
        )
        if self.cv is None:
            return training
        whole = None if clusters is None else sample.clusters
        folds = split_rows(
            self.cv, X, y, is_classifier(self), split_params, record.seed, whole
        )
        notes = warn_of_split_clusters(folds, sample.clusters)
        notes += warn_of_unlearned_groups(folds, groups)
        return replace(training, folds=folds, fold_notes=notes)

    def _audit_folds(
        self,
        training: Training,
        judge: Judge,
        *twins: Any,
        progress: Progress | None = None,
    ) -> None:
        """Keep a tally by each metric that applies, which is cheap beside training."""
        judges = [judge, *training.other_judges(judge, *twins)]
        try:
            tallies = training.out_of_fold(judges, int(self.n_placebos), progress)
        except (ValueError, AttributeError, NotImplementedError):
            # A metric that nobody asked for must not stop the fit.
            if len(judges) == 1:
                raise
            tallies = []
        if not tallies:
            tallies = training.out_of_fold([judge], int(self.n_placebos), progress)
        provenance = Provenance("out_of_fold", training.fold_notes)
        own, *others = (write_tally(tally, provenance) for tally in tallies)
        self._out_of_fold, self._out_of_fold_others = own, others
        self._out_of_fold_settings = self.metric, self.pos_label

    def _compare(self, X: Any, y: Any, request: Request) -> tuple[Tally, Provenance]:
        if X is not None and y is not None:
            return super()._compare(X, y, request)
        if X is not None or y is not None or self._out_of_fold is None:
            raise ValueError(
                "Pass both X and y, from rows that were held out of training. To audit "
                "without them, set cv and fit again."
            )
        if request.sampled:
            raise ValueError(
                "The out-of-fold audit is tallied in fit, which keeps no rows. Pass "
                "its weights to fit as audit_weight, and its clusters as clusters."
            )
        if request.question.sequential:
            raise ValueError(
                f"{argument('sequential', True)} is for new rows, scored by one fitted "
                f"model, so it cannot go with {argument('cv')}. Audit held-out rows."
            )
        tally, stored = read_tally(
            self._stored_tally(self._out_of_fold, request.metric)
        )
        # A tally from the first release holds the models' caveats already.
        provenance = self._record.provenance(stored.source, stored.notes, tally.design)
        return tally, replace(provenance, version=stored.version)

    def _stored_tally(self, own: dict[str, Any], metric: Any) -> dict[str, Any]:
        fitted, pos_label = self._out_of_fold_settings
        if (pos_label, self._record.threshold) != (self.pos_label, self.threshold):
            raise ValueError("pos_label or threshold changed since fit. Fit again.")
        if metric == fitted:
            return own
        wanted = Judge.of(metric, self._rule()).metric
        for stored in (own, *self._out_of_fold_others):
            built_in = not (wanted.custom or stored["custom_metric"])
            if built_in and stored["metric"] == wanted.name:
                return stored
        raise ValueError(
            f"The metric changed since fit, which made no out-of-fold tally by "
            f"{wanted.name!r}. Make it the auditor's metric, and fit again."
        )

    def _wrapped(self) -> Any:
        return self.estimator

    def _fitted_auditor(self) -> Any:
        return self


def _given(params: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in params.items() if v is not None or k not in _OWN_PARAMS}


def _with_training(record: FitRecord, training: Training, twins: Twins) -> FitRecord:
    """Remember the rows that shaped the twins."""
    X, width = training.X, training.X.shape[1]
    seen = [SeenRows.of(X, training.y)]
    seen += [
        SeenRows.of(rows, as_column(labels, "y"))
        for rows, labels in twins.validation
        if rows.shape[1] == width
    ]
    models = twins.blind, twins.personalized
    return replace(
        record,
        seen=tuple(seen),
        clustered=training.sample.clusters is not None,
        fingerprint=fingerprint_of_training(models, X, seen[0]),
    )
