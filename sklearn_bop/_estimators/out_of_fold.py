"""From the answers of each fold to an audit, in which every tested row counts once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Floats, Positions
from sklearn_bop._audit.storage import read_state
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.codes import Codes
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.values import Key
from sklearn_bop._estimators.judging import Judge, Sample, with_placebos
from sklearn_bop._pickles import PartlyStored, State, Stored
from sklearn_bop._results.provenance import Provenance
from sklearn_bop._tally.shuffles import Shuffles
from sklearn_bop._tally.tally import Tally
from sklearn_bop._twins.tables import Layout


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
class Risks(Stored):
    """The risks out of fold, or a regressor's numbers, to audit by other rules.

    The fields before `rows` hold the `Sample` of the tested rows. The others have an
    entry for each answer, and `rows` says whose it is. No feature is kept.
    """

    truth: NDArray[Any]
    keys: list[Key]
    codes: Codes
    weights: Floats | None
    clusters: Codes | None
    caveats: tuple[Caveat, ...]
    rows: Positions
    blind: NDArray[Any]
    personalized: NDArray[Any]
    placebos: tuple[NDArray[Any], ...]

    @classmethod
    def of(cls, sample: Sample, rows: Positions, *risks: NDArray[Any]) -> "Risks":
        """Keep the risks of the blind twin, the personalized one and any placebos."""
        people = np.asarray(sample.truth), sample.groups.keys, sample.groups.codes
        sampling = sample.weights, sample.clusters, sample.caveats
        return cls(*people, *sampling, rows, risks[0], risks[1], risks[2:])

    def tallies(self, judge: Judge, layout: Layout, placebos: bool) -> list[Tally]:
        """Tally the rows by each of the judge's rules."""
        groups = Groups(layout.attributes, layout.bins, self.keys, self.codes)
        sample = Sample(self.truth, groups, self.weights, self.clusters, self.caveats)
        given = judge, sample, self.rows, self.blind
        gains = [mean_gains(*given, risks) for risks in self.placebos if placebos]
        return with_placebos(mean_tallies(*given, self.personalized), gains)


@dataclass(frozen=True)
class OutOfFold(PartlyStored):
    """All that a fitted auditor keeps of its folds.

    Attributes
    ----------
    own, others : dict, and sequence of dict
        Stored tallies: by the auditor's metric, and by each other one that applies.
    settings : tuple
        The auditor's `metric`, `pos_label` and `threshold` at the time.
    blends : dict
        For a selective model, a stored tally of the blend at each share.
    risks : Risks or None
        A classifier's rows. They are in memory only, or come from a pickle of 0.2.
    leverage : float
        The tested rows for each training row, which widen the bounds.
    shuffles : dict or None
        The stored sums of the shuffles, which serve every metric.
    """

    _IN_MEMORY = ("risks",)

    own: State
    others: Sequence[State]
    settings: tuple[Any, Any, Any]
    blends: dict[float, State] = field(default_factory=dict)
    risks: Risks | None = None
    leverage: float = 1.0
    shuffles: State | None = None

    def shuffle_sums(self) -> Shuffles | None:
        """Return what the folds' models gain under shuffles, if `fit` found that."""
        return Shuffles.from_document(self.shuffles or {})

    def tallies(
        self, judge: Judge, auditor: Any, metric: Any, placebos: bool
    ) -> tuple[list[Tally], Provenance]:
        """Return the tallies that `judge` asks for, which was made from `metric`."""
        fitted, pos_label, threshold = self.settings
        # The risks serve any threshold.
        changed = DecisionRule.of(threshold) != DecisionRule.of(auditor.threshold)
        stale = changed and not judge.rules
        if stale or pos_label != auditor.pos_label:
            raise ValueError("pos_label or threshold changed since fit. Fit again.")
        if not judge.rules:
            stored = self.own if metric == fitted else self._stored(judge)
            tally, provenance = read_state(stored)
            return [tally], provenance
        if self.risks is None:
            raise ValueError(
                "Out of fold, a curve or another decision rule needs each row's risks. "
                "They are personal data, so an auditor loses them when it is saved or "
                "sent to another process. Fit it again, or pass held-out rows."
            )
        tallies = self.risks.tallies(judge, auditor._record.layout, placebos)
        return tallies, read_state(self.own)[1]

    def _stored(self, judge: Judge) -> State:
        wanted = judge.metric
        for stored in (self.own, *self.others):
            built_in = not (wanted.custom or stored["custom_metric"])
            if built_in and stored["metric"] == wanted.name:
                return stored
        raise ValueError(
            f"The metric changed since fit, which made no out-of-fold tally by "
            f"{wanted.name!r}. Make it the auditor's metric, and fit again."
        )


def mean_tallies(
    judge: Judge, sample: Sample, rows: Positions, blind: Any, personalized: Any
) -> list[Tally]:
    """Do as `Judge.tallies` does, where `rows` may give a row several answers."""
    shares, found = [], []
    for share, at in _passes(rows):
        shares.append(share)
        found.append(judge.tallies(sample, blind[at], personalized[at]))
    return [first.averaged(rest, shares) for first, *rest in zip(*found, strict=True)]


def mean_gains(
    judge: Judge, sample: Sample, rows: Positions, blind: Any, other: Any
) -> Floats:
    """Do as `Judge.all_gains` does, where `rows` may give a row several answers."""
    gains = (
        share * judge.all_gains(sample, blind[at], other[at])
        for share, at in _passes(rows)
    )
    return np.asarray(sum(gains))


def _passes(rows: Positions) -> Iterator[tuple[float, Positions]]:
    """Yield ways to pick a single answer for each row, each with a share.

    `rows` holds the row number of every answer, in order. The shares add up to 1, and
    those in which an answer is picked add up to the same for all answers of a row.
    That takes a number of passes that grows with the square of a row's answers. So past
    20 answers, a row's own may differ in share by up to a quarter.
    """
    _, first, times = np.unique(rows, return_index=True, return_counts=True)
    # At a point between 0 and 1, each row picks the answer that far through its own.
    edges = np.unique([j / k for k in np.unique(times) for j in range(k + 1)])
    most = max(128, 4 * int(times.max()))
    if len(edges) - 1 > most:
        edges = np.linspace(0, 1, most + 1)
    for start, stop in pairwise(edges):
        yield stop - start, first + (times * (start + stop) / 2).astype(np.intp)
