"""Paired AUCs within every group, by DeLong's placements, in O(n log n)."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sklearn_bop._arrays import Flags, Floats, ratio
from sklearn_bop._data.codes import Codes, stable_order
from sklearn_bop._tally.sums import Ranks, add_up, central_sums

# Groups are ranked this many rows at a time, which keeps the work within the cache.
_BLOCK = 2**15


def overall_auc(positive: Flags, score: Floats) -> float:
    """Return the AUC on all rows; NaN if a class is absent."""
    high, low = np.sort(score[positive]), np.sort(score[~positive])
    # A tie is counted from one side only, and so as half.
    twice = sum(int(low.searchsorted(high, side).sum()) for side in ("left", "right"))
    return twice / 2 / (len(high) * len(low)) if len(high) and len(low) else np.nan


def rank_sums(
    codes: Codes, size: int, positive: Flags, blind: Floats, personalized: Floats
) -> Ranks:
    """Compare two models' scores within each group."""
    by_group = stable_order(codes, size)
    starts = np.r_[0, np.cumsum(np.bincount(codes, minlength=size))]
    firsts = np.flatnonzero(np.diff(starts[:-1] // _BLOCK, prepend=-1))
    blocks = []
    for first, stop in pairwise([*firsts.tolist(), size]):
        rows = by_group[starts[first] : starts[stop]]
        own = np.repeat(np.arange(stop - first), np.diff(starts[first : stop + 1]))
        scores = blind[rows], personalized[rows]
        blocks.append(_block_sums(own, stop - first, positive[rows], scores))
    return Ranks(*map(np.concatenate, zip(*blocks, strict=True)))


def _block_sums(
    codes: Codes, size: int, positive: Flags, scores: tuple[Floats, Floats]
) -> tuple[NDArray[np.generic], ...]:
    """Return the fields of `Ranks`, for rows that are sorted by group."""
    n = np.bincount(codes, minlength=size).astype(np.int64)
    positives = np.bincount(codes[positive], minlength=size).astype(np.int64)
    pairs = positives * (n - positives).astype(np.float64)
    won = [_pairs_won(codes, n, positives, positive, score) for score in scores]
    auc = [ratio(add_up(codes[positive], w[positive], size), pairs, 0) for w in won]
    variance, third, change = np.zeros(size), np.zeros(size), won[1] - won[0]
    for rows, count in ((positive, positives), (~positive, n - positives)):
        own = codes[rows]
        placement = ratio(change[rows], (n - count)[own], 0)
        _, squares, cubes = central_sums(own, placement, count)
        variance += ratio(squares, count * (count - 1.0), 0)
        third += ratio(cubes, count**3.0, 0)
    return n, positives, *auc, variance, third


def _pairs_won(
    codes: Codes, n: Codes, positives: Codes, positive: Flags, score: Floats
) -> Floats:
    """For each row, count its pairs with the other class that are ranked rightly.

    Only rows of the same group count, and a tie counts as half.
    """
    order = np.argsort(score)
    if len(n) > 1:
        order = order[stable_order(codes[order], len(n))]
    score, positive = score[order], positive[order]
    starts = np.ones(len(order), dtype=bool)
    starts[1:] = (codes[1:] != codes[:-1]) | (score[1:] != score[:-1])
    edges = np.r_[np.flatnonzero(starts), len(order)]
    before = np.r_[0, np.cumsum(positive)][edges]
    # Midway through each run of ties, counted from the start of the block.
    tie = np.cumsum(starts) - 1
    positives_below = ((before[:-1] + before[1:]) / 2)[tie]
    negatives_below = ((edges[:-1] + edges[1:]) / 2)[tie] - positives_below
    earlier_negatives = np.cumsum(n - positives) - (n - positives)
    won = np.empty(len(order))
    won[order] = np.where(
        positive,
        negatives_below - earlier_negatives[codes],
        np.cumsum(positives)[codes] - positives_below,
    )
    return won
