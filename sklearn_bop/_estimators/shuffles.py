"""Show a fitted personalized model shuffles of its attributes, and sum what it gains.

A noisy learner can gain on some group by luck in training. It then does no better with
the real attributes than with shuffled ones. Nothing is trained to find that out.

An attribute that only follows another column would beat a free shuffle, which gives the
model rows unlike any that it knows. So attributes move only between rows that are alike
in what those attributes follow.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, islice
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Floats, Positions, ratio
from sklearn_bop._data.clusters import each_way
from sklearn_bop._data.codes import Codes, factorize
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.groups import group_rows
from sklearn_bop._data.values import Key
from sklearn_bop._estimators.donors import Donors, belongs_to, likeness
from sklearn_bop._estimators.judging import Judge, Sample
from sklearn_bop._tally.losses import Errors, Losses, judge_rows
from sklearn_bop._tally.shuffles import N_SHUFFLES, Shuffles
from sklearn_bop._twins.probes import ask_changed
from sklearn_bop._twins.responses import assemble
from sklearn_bop._twins.tables import Layout, native_column, take_rows
from sklearn_bop._warnings import warn

# With the blind twin and the real attributes, that is under 20 times 100,000 answers.
MOST_ROWS = 95_000
# A small table is shown to the model many times over, in so many cells at once.
_CELLS = 2**21
# The twins of so many folds are held in memory, and their rows are shuffled together.
_FOLDS = 20
# Not 0, from which a user may well have drawn the attribute itself.
_SEED = 731_946_208


class Tested(NamedTuple):
    """Two fitted models, and the rows that they are tested on."""

    rows: Positions
    blind: Any
    personalized: Any


@dataclass(frozen=True)
class Shuffler:
    """The rows of an audit, whose `hidden` attributes are to be shuffled.

    Attributes
    ----------
    judge : Judge
        That of the audit.
    ask : callable
        Given a judge, a personalized model and a table, returns what is served.
    """

    X: Any
    sample: Sample
    hidden: Layout
    judge: Judge
    ask: Callable[[Judge, Any, Any], NDArray[Any]] = Judge.ask

    def held_out(self, blind: Any, personalized: Any) -> Shuffles | None:
        """Return the sums for one pair of twins, or None if they refuse shuffles."""
        rows = np.arange(self.X.shape[0])
        return self.in_folds([Tested(rows, blind, personalized)], rows)

    def in_folds(self, folds: Iterable[Tested], rows: Positions) -> Shuffles | None:
        """Do the same for the twins of each fold, which together test these `rows`."""
        rng = np.random.default_rng(_SEED)
        folds = _each_row_once(folds, self._subsample(rows, rng), self.X.shape[0])
        batches = []
        while some := list(islice(folds, _FOLDS)):
            try:
                batches.append(self._by_finest_judge(some, rng))
            except Exception as error:
                warn(
                    "The model fails on rows whose attributes are shuffled "
                    f"({type(error).__name__}: {error!s:.200}), so nothing has "
                    "checked that its gains are due to the attributes. Let it take any "
                    "value of them in any row."
                )
                return None
        return reduce(Shuffles.followed_by, batches, Shuffles())

    def _subsample(self, rows: Positions, rng: np.random.Generator) -> Positions:
        """Thin out the largest groups, so that a small one keeps all of its rows."""
        if self.sample.weights is not None:
            rows = rows[self.sample.weights[rows] > 0]
        if len(rows) <= MOST_ROWS:
            return rows
        rows = rng.permutation(rows)
        codes = self.sample.groups.codes[rows]
        order = np.argsort(codes, kind="stable")
        # The groups take turns to give a row, until there are enough.
        rows, codes = rows[order], codes[order]
        turns = np.arange(len(rows)) - np.searchsorted(codes, codes)
        return rows[np.argpartition(turns, MOST_ROWS)[:MOST_ROWS]]

    def _by_finest_judge(
        self, folds: Sequence[Tested], rng: np.random.Generator
    ) -> Shuffles:
        """Judge a classifier by its risks if it has any, whatever the audit's metric.

        Whether the attributes are noise does not depend on a threshold, and risks show
        it in far fewer rows than decisions do.
        """
        decider = self.judge.decider
        with suppress(ValueError):
            brier = Judge.of("brier", replace(decider, rule=DecisionRule()))
            brier.check_models(folds[0].blind, folds[0].personalized)
            return replace(self, judge=brier)._sums(folds, rng)
        return self._sums(folds, rng)

    def _sums(self, folds: Sequence[Tested], rng: np.random.Generator) -> Shuffles:
        rows = np.sort(np.concatenate([fold.rows for fold in folds]))
        X, sample = take_rows(self.X, rows), self.sample.take(rows)
        folds = [f._replace(rows=np.searchsorted(rows, f.rows)) for f in folds]
        blind = assemble(
            (fold.rows, self.judge.ask(fold.blind, take_rows(X, fold.rows)))
            for fold in folds
        )
        order = likeness(X, self.hidden, folds[0].personalized, blind)
        drawn = Arrangements.draw(X, self.hidden, sample.clusters, order, rng)
        values = drawn.values()
        answers, which = self._answers(X, folds, drawn, values)
        keys, codes = drawn.groups()
        weights = _within_groups(sample.weights, codes[0])
        means = []
        for own, at in zip(codes, which, strict=True):
            gains = weights * _row_gains(self.judge, sample, blind, answers[at])
            total = np.bincount(own, gains, len(keys))
            means.append(ratio(total, np.bincount(own, weights, len(keys)), 0))
        # A group counts the same in each arrangement, whichever clusters it was given.
        n = np.bincount(codes.ravel())
        gains = np.transpose(means) * n[:, None] / len(codes)
        return Shuffles(keys, n, gains, (values[1:] != values[0]).sum(axis=1))

    def _answers(
        self, X: Any, folds: Sequence[Tested], drawn: "Arrangements", values: Codes
    ) -> tuple[NDArray[Any], Positions]:
        """Return the model's answers, and which one each row gets in each arrangement.

        A row is asked once for each value that it is given: twice, if there are two.
        """
        n_rows = X.shape[0]
        pairs = np.arange(n_rows) * (values.max() + 1) + values
        _, first, which = np.unique(pairs, return_index=True, return_inverse=True)
        arrangements, rows = np.divmod(first, n_rows)
        size = min(max(n_rows, _CELLS // X.shape[1]), MOST_ROWS)

        def ask(twins: Any, table: Any) -> NDArray[Any]:
            return self.ask(self.judge, twins[-1], table)

        parts = []
        for fold in folds:
            # A selective model shows some rows to its blind twin.
            twins = fold.blind, fold.personalized
            own = np.flatnonzero(np.isin(rows, fold.rows))
            for at in np.split(own, range(size, len(own), size)):
                cells = drawn.cells(arrangements[at], rows[at])
                parts.append((at, ask_changed(twins, ask, X, rows[at], cells)))
        return assemble(parts), which.reshape(values.shape)


@dataclass(frozen=True)
class Arrangements:
    """The real attributes of the rows of `X`, and then each shuffle of them.

    `donors` holds each set of attributes that move together, with a table of the rows
    from which they are taken. That has a line for each arrangement.
    """

    X: Any
    donors: Sequence[tuple[Layout, Positions]]

    @classmethod
    def draw(
        cls,
        X: Any,
        hidden: Layout,
        clusters: Codes | None,
        order: Floats,
        rng: np.random.Generator,
    ) -> "Arrangements":
        """Shuffle among rows, or whole clusters, that are near in this `order`."""
        own = np.arange(X.shape[0])
        ways = [own] if clusters is None else each_way(clusters)
        sets: dict[int | None, list[str]] = {}
        for name, column in hidden.columns(X).items():
            way = belongs_to(factorize(column, name)[0], ways)
            sets.setdefault(way, []).append(name)
        donors = []
        for way, names in sets.items():
            source = Donors(ways[way or 0], whole=way is not None, order=order)
            shuffles = [source.draw(rng) for _ in range(N_SHUFFLES)]
            donors.append((hidden.only(names), np.array([own, *shuffles])))
        return cls(X, donors)

    def cells(self, arrangements: Positions, rows: Positions) -> dict[int, Any]:
        """Return the attributes of each of these rows, in the arrangement beside it."""
        return {
            i: take_rows(native_column(self.X, i), donors[arrangements, rows])
            for layout, donors in self.donors
            for i in layout.positions
        }

    def values(self) -> Codes:
        """Return a code of each row's attributes, in each arrangement."""
        unbinned = [(replace(layout, bins={}), each) for layout, each in self.donors]
        return replace(self, donors=unbinned).groups()[1]

    def groups(self) -> tuple[tuple[Key, ...], Codes]:
        """Return the attributes' groups, and that of each row in each arrangement."""
        keys: list[Any] = []
        columns = {}
        for i, (layout, donors) in enumerate(self.donors):
            groups = layout.groups(self.X)
            keys.append(groups.keys)
            columns[str(i)] = groups.codes[donors].ravel()
        # A joint key holds, for each set of attributes, the position of its own key.
        joint = group_rows(columns, {})
        names = tuple(
            tuple(chain.from_iterable(map(getitem, keys, key))) for key in joint.keys
        )
        return names, joint.codes.reshape(1 + N_SHUFFLES, -1)


def _each_row_once(
    folds: Iterable[Tested], rows: Positions, n_rows: int
) -> Iterator[Tested]:
    """Give each of `rows` to the first fold that tests it.

    Repeats would average the shuffles' luck away, and make them easy to beat.
    """
    waiting = np.zeros(n_rows, dtype=bool)
    waiting[rows] = True
    for fold in folds:
        own = np.unique(fold.rows[waiting[fold.rows]])
        waiting[own] = False
        if len(own):
            yield fold._replace(rows=own)


def _within_groups(weights: Floats | None, codes: Codes) -> Floats:
    """Scale the weights to a mean of 1 in each group.

    A survey that oversamples a group gives it small weights. That part of a weight
    belongs to the attributes, and would tell the real arrangement from the shuffles.
    """
    if weights is None:
        return np.ones(len(codes))
    return weights / ratio(np.bincount(codes, weights), np.bincount(codes))[codes]


def _row_gains(judge: Judge, sample: Sample, blind: Any, personalized: Any) -> Floats:
    """Return how much better each row is served by the personalized answer."""
    rows, scoring = judge.rows(sample, blind, personalized, quiet=True)
    rows = scoring.outcome.settle(rows)
    judged = judge_rows(rows, scoring)
    if isinstance(judged, Losses):
        gains = judged.losses[0] - judged.losses[1]
    elif isinstance(judged, Errors):
        before, after = judged.predictions
        gains = 1.0 * (after == judged.truth) - (before == judged.truth)
    else:
        # A score has no loss, but it should rise on the cases and fall on the others.
        before, after = judged.predictions
        gains = (judged.truth - judged.truth.mean()) * (after - before)
    return gains if rows.loss_factors is None else gains * rows.loss_factors
