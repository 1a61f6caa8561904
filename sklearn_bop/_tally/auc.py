"""Paired AUCs within every group, by DeLong's placements, in O(n log n)."""

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._data.codes import Codes
from sklearn_bop._tally.sums import Floats, Ranks, add_up, central_sums, ratio

Flags = NDArray[np.bool_]


def _pairs_won(codes: Codes, size: int, positive: Flags, score: Floats) -> Floats:
    """Count the rows of the other class in each row's group that it is in order with.

    A tie counts as half.
    """
    order = np.lexsort((score, codes))
    group, score, positive = codes[order], score[order], positive[order]
    starts = np.ones(len(order), dtype=bool)
    starts[1:] = (group[1:] != group[:-1]) | (score[1:] != score[:-1])
    tie = np.cumsum(starts) - 1

    def ranked_below(among: Flags) -> tuple[Floats, Floats]:
        in_tie = np.bincount(tie, among)
        in_group = np.bincount(group, among, size)
        earlier_groups = np.cumsum(in_group) - in_group
        below = (np.cumsum(in_tie) - in_tie / 2)[tie] - earlier_groups[group]
        return below, in_group[group] - below

    won = np.empty(len(order))
    won[order] = np.where(
        positive, ranked_below(~positive)[0], ranked_below(positive)[1]
    )
    return won


def rank_sums(
    codes: Codes, size: int, positive: Flags, blind: Floats, personalized: Floats
) -> Ranks:
    """Compare two models' scores within each group."""
    n = np.bincount(codes, minlength=size).astype(np.int64)
    positives = np.bincount(codes[positive], minlength=size).astype(np.int64)
    pairs = positives * (n - positives).astype(np.float64)
    won = [_pairs_won(codes, size, positive, score) for score in (blind, personalized)]
    auc = [ratio(add_up(codes[positive], w[positive], size), pairs, 0) for w in won]
    variance, third = np.zeros(size), np.zeros(size)
    for rows, count in ((positive, positives), (~positive, n - positives)):
        own = codes[rows]
        placement = ratio((won[1] - won[0])[rows], (n - count)[own], 0)
        _, squares, cubes = central_sums(own, placement, count)
        variance += ratio(squares, count * (count - 1.0), 0)
        third += ratio(cubes, count**3.0, 0)
    return Ranks(n, positives, auc[0], auc[1], variance, third)
