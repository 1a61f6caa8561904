"""One run of training: the twins, the placebos, and the audit out of fold."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from sklearn_bop._arrays import Floats, Positions
from sklearn_bop._audit.storage import write_state
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.columns import as_column
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._estimators.folds import Fold, leverage
from sklearn_bop._estimators.judging import Judge, Sample, with_placebos
from sklearn_bop._estimators.out_of_fold import (
    Answers,
    OutOfFold,
    Risks,
    mean_gains,
    mean_tallies,
)
from sklearn_bop._estimators.placebos import explaining_placebos, placebo_trainer
from sklearn_bop._estimators.seen import Hashes, SeenRows
from sklearn_bop._estimators.shuffles import Shuffler, Tested
from sklearn_bop._progress import progress
from sklearn_bop._results.provenance import Provenance
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._tally.shuffles import Shuffles
from sklearn_bop._tally.tally import Tally
from sklearn_bop._twins.averaging import Averager
from sklearn_bop._twins.inspection import is_estimator, is_from, walk
from sklearn_bop._twins.responses import AskedOnce
from sklearn_bop._twins.tables import Layout, take_rows
from sklearn_bop._twins.trainer import Trainer, Twins

_VALIDATION_ROWS = Caveat(
    "validation_rows",
    "blocker",
    "Some of the rows that are predicted out of fold are also in the validation set "
    "that stopped each fold's training. They are not held out, so the verdict has no "
    "guarantee.",
    "the audited rows also stopped the training",
    "Stop early on rows that are not in X, or fix the number of rounds.",
)


@dataclass(frozen=True)
class Training:
    """The training rows, and how to train on them. No fitted model keeps this.

    Attributes
    ----------
    sample : Sample
        The labels, groups, weights and clusters of the training rows.
    folds, fold_caveats : sequence
        The folds for an audit out of fold, if one is wanted, and the caveats on them.
    cluster_ids : ndarray or None
        Hashes by which to recognize the clusters in an audit of other rows.
    only_out_of_fold : bool
        Whether nobody will audit held-out rows, so that those need no placebos.
    spare_metrics : tuple of str
        The metrics by which the folds are also tallied, in case somebody asks.
    fold_twins : sequence of Twins
        The twins of each fold, if they are trained already.
    verbose : bool
        Whether to show progress.
    """

    trainer: Trainer | Averager
    sample: Sample
    seed: int
    n_jobs: int | None
    cluster_ids: Hashes | None = None
    folds: Sequence[Fold] = ()
    fold_caveats: tuple[Caveat, ...] = ()
    only_out_of_fold: bool = False
    spare_metrics: tuple[str, ...] = tuple(METRICS)
    fold_twins: Sequence[Twins] = ()
    verbose: bool = False

    def twins(self, hidden: Layout) -> Twins:
        """Train both twins on all the rows."""
        with progress("Training both twins", self.verbose):
            return self.trainer.train_twins(hidden, n_jobs=self.n_jobs)

    def placebos(self, twins: Twins, n_placebos: int) -> list[Any]:
        """Train placebos on all the rows, for audits of held-out ones."""
        if self.only_out_of_fold:
            return []
        tasks = [
            delayed(self._placebo)(k, twins.hidden, twins.blind)
            for k in range(n_placebos)
        ]
        return list(self.run(tasks, "Training placebos"))

    def _shuffled(self, k: int, hidden: Layout) -> Trainer:
        assert isinstance(self.trainer, Trainer)  # frozen models have no placebos
        rng = np.random.default_rng([self.seed, k + 1])
        return placebo_trainer(self.trainer, hidden, self.sample.clusters, rng)

    def _placebo(self, k: int, hidden: Layout, blind: Any) -> Any:
        with explaining_placebos():
            return self._shuffled(k, hidden).train(None, blind=blind)

    def run(self, tasks: Sequence[Any], step: str) -> Iterator[Any]:
        """Yield the results of tasks in order, `n_jobs` at a time."""
        if not tasks:
            return
        with progress(step, self.verbose, len(tasks)) as advance:
            for result in Parallel(n_jobs=self.n_jobs, return_as="generator")(tasks):
                advance()
                yield result

    def out_of_fold(
        self,
        twins: Twins,
        judge: Judge,
        settings: tuple[Any, Any, Any],
        n_placebos: int,
        shares: Sequence[float] = (),
    ) -> OutOfFold:
        """Tally the rows as predicted by twins that were trained without them.

        They are tallied by `judge`, and as a blend at each of `shares`. Every other
        metric that applies gets a tally too, which is cheap beside training.
        """
        asked = [judge, *(replace(judge, share=share) for share in shares)]
        found = None
        if others := list(self._other_judges(judge, twins)):
            # A metric that nobody asked for must not stop the fit.
            with suppress(ValueError, AttributeError, NotImplementedError):
                found = self._tallies(twins.hidden, [*asked, *others], n_placebos)
        found = found or self._tallies(twins.hidden, asked, n_placebos)
        tallies, risks, shuffles = found
        caveats = *self._validation_caveats(twins.personalized), *self.fold_caveats
        provenance = Provenance("out_of_fold", caveats)
        own, *rest = (write_state(tally, provenance) for tally in tallies)
        blends = {share: rest.pop(0) for share in shares}
        stored = None if shuffles is None else shuffles.write()
        return OutOfFold(
            own, rest, settings, blends, risks, leverage(self.folds), stored
        )

    def _other_judges(self, judge: Judge, twins: Twins) -> Iterator[Judge]:
        """Yield a judge for each other metric, and one that asks for the risks."""
        wanted: list[tuple[str, Sequence[DecisionRule]]] = [
            (name, ())
            for name, metric in METRICS.items()
            if name in self.spare_metrics
            and metric != judge.metric
            and (not metric.of_ranks or self.sample.weights is None)
        ]
        for name, rules in *wanted, ("net_benefit", [DecisionRule(0.5)]):
            with suppress(ValueError):
                other = Judge.of(name, judge.decider, rules)
                other.check_models(twins.blind, twins.personalized)
                yield other

    def _tallies(
        self, hidden: Layout, judges: Sequence[Judge], n_placebos: int
    ) -> tuple[list[Tally], Risks | None, Shuffles | None]:
        folds = []

        def tested() -> Iterator[Tested]:
            # Each fold's twins are let go once they have answered, and seen shuffles.
            for twins, (_, test) in zip(self._trained(hidden), self.folds, strict=True):
                folds.append(self._ask_twins(twins, test, judges))
                yield Tested(test, twins.blind, twins.personalized)

        remaining = tested()
        shuffles = None if n_placebos else self._shuffles(hidden, judges[0], remaining)
        deque(remaining, maxlen=0)
        fallbacks, *answers = zip(*folds, strict=True)
        blind, own = map(Answers.join, answers)
        sample = self.sample.take(np.unique(blind.rows))
        tallies = [
            tally
            for judge in judges
            if not judge.rules
            for tally in mean_tallies(
                judge,
                # AUC cannot take clusters, and its audit says so.
                sample._replace(clusters=None) if judge.metric.of_ranks else sample,
                blind.rows,
                blind.outputs[judge.reads],
                own.outputs[judge.reads],
            )
        ]
        shared = hidden, judges, fallbacks, sample, blind
        tasks = [delayed(self._placebo_folds)(k, *shared) for k in range(n_placebos)]
        placebos = list(self.run(tasks, "Training placebos in the folds"))
        tallies = with_placebos(tallies, [gains for gains, _ in placebos])
        if (kept := judges[0].decider.decides_by) not in own.outputs:
            return tallies, None, shuffles
        risks = blind.outputs[kept], own.outputs[kept], *(r for _, r in placebos)
        return tallies, Risks.of(sample, blind.rows, *risks), shuffles

    def _trained(self, hidden: Layout) -> Iterable[Twins]:
        """Return the twins of each fold, as they are trained."""
        train = delayed(self.trainer.train_twins)
        tasks = [train(hidden, rows) for rows, _ in self.folds]
        return self.fold_twins or self.run(tasks, "Training the folds")

    def _shuffles(
        self, hidden: Layout, judge: Judge, folds: Iterable[Tested]
    ) -> Shuffles | None:
        """Shuffle now, since a fitted auditor keeps neither the rows nor the folds."""
        rows = np.unique(np.concatenate([test for _, test in self.folds]))
        shuffler = Shuffler(self.trainer.X, self.sample, hidden, judge)
        shuffles = shuffler.in_folds(folds, rows)
        if shuffles is None or isinstance(self.trainer, Averager):
            return shuffles
        # A row's real attributes also trained the models of the other folds. That can
        # double the variance of the real gain, and not that of the shuffles.
        return shuffles.widened(np.sqrt(1 + leverage(self.folds)))

    def _ask_twins(
        self, twins: Twins, test: Positions, judges: Sequence[Judge]
    ) -> tuple[Any, Answers, Answers]:
        # Only a decoupled placebo falls back on the blind twin, which may be large.
        fallback = twins.blind if twins.group_encoding == "decoupled" else None
        blind = self._ask(twins.blind, test, judges)
        return fallback, blind, self._ask(twins.personalized, test, judges)

    def _ask(self, model: Any, rows: Positions, judges: Iterable[Judge]) -> Answers:
        X, distinct = take_rows(self.trainer.X, rows), {j.reads: j for j in judges}
        model = AskedOnce(model)
        return Answers(rows, {k: judge.ask(model, X) for k, judge in distinct.items()})

    def _placebo_folds(
        self,
        k: int,
        hidden: Layout,
        judges: Sequence[Judge],
        fallbacks: Sequence[Any],
        sample: Sample,
        blind: Answers,
    ) -> tuple[Floats, Any]:
        """Return a placebo's gains by each metric, and its risks if it has any."""
        # The real models share their training rows, and so their luck. A shuffle for
        # each fold would average the placebos' luck away, and make them easy to beat.
        with explaining_placebos():
            trainer = self._shuffled(k, hidden)
            parts = [
                self._ask(trainer.train(None, train, fallback), test, judges)
                for (train, test), fallback in zip(self.folds, fallbacks, strict=True)
            ]
            rows, own = Answers.join(parts)
            gains = [
                mean_gains(j, sample, rows, blind.outputs[j.reads], own[j.reads])
                for j in judges
                if not j.rules
            ]
        return np.concatenate(gains), own.get(judges[0].decider.decides_by)

    def _validation_caveats(self, model: Any) -> Iterator[Caveat]:
        """Warn if rows that the folds test can also have stopped the training."""
        X, y = self.trainer.X, self.trainer.y
        tested = np.unique(np.concatenate([test for _, test in self.folds]))
        for rows, labels in _steering(model, self.trainer.validation):
            if rows.shape[1] == X.shape[1]:
                seen = SeenRows.of(rows, as_column(labels, "y"))
                if seen.recur_in(take_rows(X, tested), y[tested]):
                    yield _VALIDATION_ROWS.warn()
                    return

    def __getstate__(self) -> dict[str, Any]:
        # Workers get a copy, and have no use for models that are trained already.
        return vars(self) | {"fold_twins": ()}


def _steering(model: Any, sets: Sequence[Any]) -> Sequence[Any]:
    """Leave out the validation sets on which a fitted model is known only to report."""
    parts = (part for part in walk(model) if is_estimator(part))
    boosters = [part for part in parts if is_from(part, "xgboost", "lightgbm")]
    if len(boosters) != 1 or not (booster := boosters[0]).__sklearn_is_fitted__():
        return sets
    if is_from(booster, "lightgbm"):
        return sets if booster.best_iteration_ else ()
    if not hasattr(booster, "best_iteration"):
        return ()
    # XGBoost stops on its last set, unless a callback names another.
    return sets if booster.callbacks else sets[-1:]
