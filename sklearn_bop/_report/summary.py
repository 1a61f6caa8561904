"""The plain facts from which every report is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._report.labels import Labels
from sklearn_bop._report.units import Units, confidence

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Positions = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Summary:
    """An audit, as values and arrays. Arrays have an entry per group, worst first.

    Attributes
    ----------
    metric, method : str
        What a reader calls the metric, and how one group is tested.
    counted_rows : {"all", "negative", "positive"}
        The rows that the metric counts.
    source : {"held_out", "predictions", "out_of_fold", "training_rows"}
        Where the predictions came from.
    settings : mapping
        The arguments that set the question.
    wins, losses : ndarray or None
        None unless the metric is right-or-wrong.
    passes : ndarray of bool
        The groups whose own test, uncorrected, puts their gain above `epsilon`.
    obstacles : ndarray of str
        Why a large-sample method cannot judge a group: "rows", "class", "variance",
        or else "".
    minimax : tuple or None
        A separation, and the least worst-case error of any test at it.
    """

    verdict: str
    approximate: bool
    source: str
    epsilon: float
    alpha: float
    bop: float
    bop_interval: tuple[float, float]
    overall: tuple[float, float]
    minimax: tuple[float, float] | None
    caveats: Sequence[str]

    metric: str
    higher_is_better: bool
    counted_rows: str
    max_gain: float
    method: str
    conditions: str
    settings: Mapping[str, Any]
    version: str

    attributes: Sequence[str]
    binned: Sequence[str]
    groups: Sequence[tuple[Any, ...]]
    n: NDArray[np.int64]
    blind: Floats
    personalized: Floats
    wins: NDArray[np.int64] | None
    losses: NDArray[np.int64] | None
    gain: Floats
    low: Floats
    high: Floats
    status: NDArray[np.object_]
    passes: Flags
    obstacles: NDArray[np.object_]
    harmed_excluded: Flags

    def having(self, status: str) -> Flags:
        """Flag the groups with this status."""
        return np.asarray(self.status == status)

    def level(self, alpha: float) -> str:
        """Write a confidence level, such as "approximate 95%"."""
        level = confidence(alpha)
        return f"approximate {level}" if self.approximate else level

    @property
    def right_or_wrong(self) -> bool:
        """Whether the metric is a share of rows, so that gains are in points."""
        return self.wins is not None

    @cached_property
    def included(self) -> Flags:
        """The groups that the verdict is about."""
        return ~self.having("excluded")

    @cached_property
    def judged(self) -> Flags:
        """The groups whose bounds say more than the metric's range does."""
        return np.asarray(~np.isnan(self.gain) & (self.obstacles == ""))

    @cached_property
    def labels(self) -> Labels:
        """The names of the groups."""
        return Labels(self.attributes, self.groups, self.binned)

    @cached_property
    def units(self) -> Units:
        """How to write this audit's numbers."""
        if self.right_or_wrong:
            return Units.of_shares(self.epsilon)
        sizes = np.abs([self.gain, self.low, self.high]).max(axis=0)[self.judged]
        if not len(sizes):
            sizes = np.abs(self.gain)
        return Units.of_values(self.epsilon, sizes)
