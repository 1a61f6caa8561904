"""One run of training: the twins, the placebos, and the audit out of fold."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed

from sklearn_bop._arrays import Positions
from sklearn_bop._caveats import Caveat
from sklearn_bop._estimators.folds import Fold, mean_tally, passes
from sklearn_bop._estimators.judging import Judge, Sample
from sklearn_bop._estimators.placebos import explaining_placebos, placebo_trainer
from sklearn_bop._tally.metrics import METRICS
from sklearn_bop._tally.tally import Tally
from sklearn_bop._twins.tables import Layout, take_rows
from sklearn_bop._twins.trainer import Trainer, Twins

# A function that is told how many placebos are done, and how many there are.
Progress = Callable[[int, int], None]


class Answers(NamedTuple):
    """What a model says of some rows. `outputs` has an entry for each `Judge.reads`."""

    rows: Positions
    outputs: dict[str, NDArray[Any]]

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> "Answers":
        """Put the answers of several folds in the order of their row numbers."""
        rows = np.concatenate([part.rows for part in parts])
        order = np.argsort(rows, kind="stable")
        outputs = {
            reads: np.concatenate([part.outputs[reads] for part in parts])[order]
            for reads in parts[0].outputs
        }
        return cls(rows[order], outputs)


@dataclass(frozen=True)
class Training:
    """The training rows, and how to train on them. No fitted model keeps this.

    Attributes
    ----------
    sample : Sample
        The labels, groups, weights and clusters of the training rows.
    folds, fold_caveats : sequence
        The folds for an audit out of fold, if one is wanted, and the caveats on them.
    only_out_of_fold : bool
        Whether nobody will audit held-out rows, so that those need no placebos.
    """

    trainer: Trainer
    sample: Sample
    seed: int
    n_jobs: int | None
    folds: Sequence[Fold] = ()
    fold_caveats: tuple[Caveat, ...] = ()
    only_out_of_fold: bool = False
    progress: Progress | None = None

    def twins(self, hidden: Layout) -> Twins:
        """Train both twins on all the rows."""
        return self.trainer.train_twins(hidden, n_jobs=self.n_jobs)

    def placebos(self, twins: Twins, n_placebos: int) -> list[Any]:
        """Train placebos on all the rows, for audits of held-out ones."""
        if self.only_out_of_fold:
            return []
        tasks = [
            delayed(self._placebo)(k, twins.hidden, twins.blind)
            for k in range(n_placebos)
        ]
        return self._run(tasks, self.progress)

    def _shuffled(self, k: int, hidden: Layout) -> Trainer:
        rng = np.random.default_rng([self.seed, k + 1])
        return placebo_trainer(self.trainer, hidden, self.sample.clusters, rng)

    def _placebo(self, k: int, hidden: Layout, blind: Any) -> Any:
        with explaining_placebos():
            return self._shuffled(k, hidden).train(None, blind=blind)

    def _run(self, tasks: list[Any], progress: Progress | None = None) -> list[Any]:
        if progress is None:
            return list(Parallel(n_jobs=self.n_jobs)(tasks)) if tasks else []
        results = []
        for result in Parallel(n_jobs=self.n_jobs, return_as="generator")(tasks):
            results.append(result)
            progress(len(results), len(tasks))
        return results

    def out_of_fold(
        self, twins: Twins, judge: Judge, n_placebos: int, shares: Sequence[float] = ()
    ) -> list[Tally]:
        """Tally the rows as predicted by twins that were trained without them.

        The first tally is by `judge`, and the next are of a blend at each of `shares`.
        Every other metric that applies gets one too, which is cheap beside training.
        """
        asked = [judge, *(replace(judge, share=share) for share in shares)]
        if others := self._other_judges(judge, twins):
            # A metric that nobody asked for must not stop the fit.
            with suppress(ValueError, AttributeError, NotImplementedError):
                return self._tallies(twins.hidden, [*asked, *others], n_placebos)
        return self._tallies(twins.hidden, asked, n_placebos)

    def _other_judges(self, judge: Judge, twins: Twins) -> list[Judge]:
        found = []
        for name, metric in METRICS.items():
            weighted_auc = metric.kind == "ranks" and self.sample.weights is not None
            if metric != judge.metric and not weighted_auc:
                with suppress(ValueError):
                    other = Judge.of(name, judge.decider)
                    other.check_models(twins.blind, twins.personalized)
                    found.append(other)
        return found

    def _tallies(
        self, hidden: Layout, judges: Sequence[Judge], n_placebos: int
    ) -> list[Tally]:
        tasks = [delayed(self._fold)(hidden, fold, judges) for fold in self.folds]
        fallbacks, *answers = zip(*self._run(tasks), strict=True)
        blind, own = map(Answers.join, answers)
        tallies = [self._tally(judge, blind, own) for judge in judges]
        if not n_placebos:
            return tallies
        shared = hidden, judges, fallbacks, blind
        tasks = [delayed(self._placebo_gains)(k, *shared) for k in range(n_placebos)]
        gains = np.stack(self._run(tasks, self.progress), axis=-1)
        pairs = zip(tallies, gains, strict=True)
        return [replace(tally, placebo_gains=table) for tally, table in pairs]

    def _tally(self, judge: Judge, blind: Answers, own: Answers) -> Tally:
        sample = self.sample.take(np.unique(blind.rows))
        if judge.metric.kind == "ranks":
            # AUC cannot take clusters, and its audit says so.
            sample = sample._replace(clusters=None)
        return mean_tally(*_each_pass(judge.tally, sample, judge.reads, blind, own))

    def _fold(
        self, hidden: Layout, fold: Fold, judges: Sequence[Judge]
    ) -> tuple[Any, Answers, Answers]:
        train, test = fold
        twins = self.trainer.train_twins(hidden, train)
        # Only a decoupled placebo falls back on the blind twin, which may be large.
        fallback = twins.blind if twins.group_encoding == "decoupled" else None
        blind = self._ask(twins.blind, test, judges)
        return fallback, blind, self._ask(twins.personalized, test, judges)

    def _ask(self, model: Any, rows: Positions, judges: Iterable[Judge]) -> Answers:
        X, distinct = take_rows(self.trainer.X, rows), {j.reads: j for j in judges}
        return Answers(rows, {k: judge.ask(model, X) for k, judge in distinct.items()})

    def _placebo_gains(
        self,
        k: int,
        hidden: Layout,
        judges: Sequence[Judge],
        fallbacks: Sequence[Any],
        blind: Answers,
    ) -> list[NDArray[Any]]:
        # The real models share their training rows, and so their luck. A shuffle for
        # each fold would average the placebos' luck away, and make them easy to beat.
        with explaining_placebos():
            trainer = self._shuffled(k, hidden)
            parts = [
                self._ask(trainer.train(None, train, fallback), test, judges)
                for (train, test), fallback in zip(self.folds, fallbacks, strict=True)
            ]
            own, sample = Answers.join(parts), self.sample.take(np.unique(blind.rows))
            found = (_each_pass(j.gains, sample, j.reads, blind, own) for j in judges)
            return [np.average(gains, 0, shares) for gains, shares in found]

    def __getstate__(self) -> dict[str, Any]:
        # Workers get a copy, and only this process reports progress.
        return vars(self) | {"progress": None}


def _each_pass(
    compare: Callable[[Sample, Any, Any], Any],
    sample: Sample,
    reads: str,
    blind: Answers,
    own: Answers,
) -> tuple[list[Any], list[float]]:
    """Compare two models in each pass through the rows, and list the passes' shares."""
    results, shares = [], []
    for share, at in passes(blind.rows):
        results.append(
            compare(sample, blind.outputs[reads][at], own.outputs[reads][at])
        )
        shares.append(share)
    return results, shares
