"""One run of training: the twins, the placebos, and the audit out of fold."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.utils.parallel import Parallel, delayed

from sklearn_bop._estimators.folds import Fold
from sklearn_bop._estimators.judging import Judge, Sample
from sklearn_bop._estimators.placebos import (
    explaining_placebos,
    placebo_trainer,
    shuffle_attributes,
)
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._tally.tally import Tally
from sklearn_bop._twins.responses import assemble
from sklearn_bop._twins.tables import Layout, take_rows
from sklearn_bop._twins.trainer import Twins, TwinTrainer
from sklearn_bop._twins.views import twin

# Told how many placebos are done, and how many there are.
Progress = Callable[[int, int], None]
# One model's answers, by `Judge.reads`.
Answers = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Training:
    """The training rows, and how to train on them. No fitted model keeps this."""

    trainer: TwinTrainer
    X: Any
    y: NDArray[Any]
    sample: Sample
    hidden: Layout
    seed: int
    n_jobs: int | None
    folds: Sequence[Fold] = ()
    fold_notes: tuple[str, ...] = ()

    def other_judges(self, judge: Judge, *models: Any) -> list[Judge]:
        """List the other built-in metrics that apply to these models and rows."""
        found = []
        for name, metric in METRICS.items():
            weighted_auc = metric.kind == "ranks" and self.sample.weights is not None
            if metric != judge.metric and not weighted_auc:
                with suppress(ValueError):
                    other = Judge.of(name, judge.rule)
                    other.check_models(*models)
                    found.append(other)
        return found

    def twins(self, trained: tuple[Any, Any] | None = None) -> Twins:
        """Train the twins on all rows, or take a blind and a personalized one."""
        trainer = self.trainer
        if trained is None:
            return trainer.fit(self.X, self.y, n_jobs=self.n_jobs)
        blind, personalized = trained
        if trainer.group_encoding == "decoupled":
            # It must fall back on this blind twin, not the one it was trained with.
            model = copy(personalized[-1])
            model.fallback = model.fallback_ = FrozenEstimator(blind)
            personalized = twin(personalized[0], model)
        settings = trainer.group_encoding, trainer.blinding, trainer.notes
        return Twins(blind, personalized, *settings, trainer.validation)

    def placebos(
        self, blind: Any, n_placebos: int, progress: Progress | None = None
    ) -> list[Any]:
        """Train placebos on all rows."""
        tasks = [delayed(self._placebo)(k, blind) for k in range(n_placebos)]
        return self._run(tasks, progress)

    def _shuffled(self, k: int) -> tuple[TwinTrainer, Any]:
        rng = np.random.default_rng([self.seed, k + 1])
        X = shuffle_attributes(self.X, self.hidden, self.sample.clusters, rng)
        return placebo_trainer(self.trainer, X, self.y), X

    def _placebo(self, k: int, blind: Any) -> Any:
        with explaining_placebos():
            trainer, X = self._shuffled(k)
            return trainer.fit_personalized(X, self.y, blind)

    def _run(self, tasks: list[Any], progress: Progress | None = None) -> list[Any]:
        if progress is None:
            return list(Parallel(n_jobs=self.n_jobs)(tasks)) if tasks else []
        results = []
        for result in Parallel(n_jobs=self.n_jobs, return_as="generator")(tasks):
            results.append(result)
            progress(len(results), len(tasks))
        return results

    def out_of_fold(
        self, judges: Sequence[Judge], n_placebos: int, progress: Progress | None = None
    ) -> list[Tally]:
        """Tally each row as predicted by twins that were trained without it."""
        by_fold = self._run([delayed(self._fold)(f, judges) for f in self.folds])
        fallbacks, *answers = zip(*by_fold, strict=True)
        blind, own = map(self._assemble, answers)
        tallies = [self._tally(judge, blind, own) for judge in judges]
        if not n_placebos:
            return tallies
        shared = judges, fallbacks, blind
        tasks = [delayed(self._placebo_gains)(k, *shared) for k in range(n_placebos)]
        gains = np.stack(self._run(tasks, progress), axis=-1)
        pairs = zip(tallies, gains, strict=True)
        return [replace(tally, placebo_gains=table) for tally, table in pairs]

    def _fold(
        self, fold: Fold, judges: Sequence[Judge]
    ) -> tuple[Any, Answers, Answers]:
        twins = self.trainer.fit(self.X, self.y, fold[0])
        blind, own = (
            self._ask(m, fold, judges) for m in (twins.blind, twins.personalized)
        )
        # Only a decoupled placebo falls back on the blind twin, which may be large.
        return twins.blind if twins.group_encoding == "decoupled" else None, blind, own

    def _ask(self, model: Any, fold: Fold, judges: Iterable[Judge]) -> Answers:
        rows, distinct = take_rows(self.X, fold[1]), {j.reads: j for j in judges}
        return {reads: judge.ask(model, rows) for reads, judge in distinct.items()}

    def _assemble(self, parts: Sequence[Answers]) -> Answers:
        tests = [test for _, test in self.folds]
        return {
            reads: assemble(zip(tests, [part[reads] for part in parts], strict=True))
            for reads in parts[0]
        }

    def _tally(self, judge: Judge, blind: Answers, own: Answers) -> Tally:
        sample = self.sample
        if judge.metric.kind == "ranks":
            # AUC cannot take clusters, and its audit says so.
            sample = sample._replace(clusters=None)
        return judge.tally(sample, blind[judge.reads], own[judge.reads])

    def _placebo_gains(
        self, k: int, judges: Sequence[Judge], fallbacks: Sequence[Any], blind: Answers
    ) -> list[NDArray[Any]]:
        # The real models share their training rows, and so their luck. A shuffle for
        # each fold would average the placebos' luck away, and make them easy to beat.
        with explaining_placebos():
            trainer, X = self._shuffled(k)
            parts = [
                self._ask(trainer.fit_personalized(X, self.y, b, fold[0]), fold, judges)
                for fold, b in zip(self.folds, fallbacks, strict=True)
            ]
            own = self._assemble(parts)
            return [j.gains(self.sample, blind[j.reads], own[j.reads]) for j in judges]
