"""A summary of a set that shows a large overlap with it, but no single member."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from sklearn_bop._arrays import Floats
from sklearn_bop._pickles import Stored

_BITS = 2**16
_MIX = np.uint64(0xBF58476D1CE4E5B9)
# About so many members vote, so that most of them have a bit to themselves.
_VOTERS = 2**14
# One member's vote changes the odds of one bit by this factor.
_ODDS = 4
# How much more often a lone member's bit agrees with it than not.
_AGREEMENT = (_ODDS - 1) / (_ODDS + 1)
# The standard errors by which an overlap must exceed chance.
_CLEARLY = 4.5


def ceiling_for(n_kept: int, n_hashes: int) -> int:
    """Return the value under which about `n_kept` of so many hashes lie."""
    return int(min(2**64 - 1, 2**64 * n_kept // n_hashes))


def _votes(hashes: NDArray[np.uint64]) -> Floats:
    """Let each hash vote for or against one bit, and add up the votes on each bit."""
    # The low bits of a hash are poorly mixed, and the top ones decide who is kept.
    top = (hashes * _MIX) >> np.uint64(64 - 17)
    bits, signs = (top // 2).astype(np.intp), np.where(top % 2, 1.0, -1.0)
    return np.bincount(bits, signs, minlength=_BITS).astype(np.float64)


@dataclass(frozen=True)
class Sketch(Stored):
    """Random bits, each of which leans toward the vote of any member that hashes to it.

    This is randomized response (Warner, 1965). A member agrees with its bit 4 times in
    5, and so does every second stranger. About a hundred members together stand out.

    Attributes
    ----------
    ceiling : int
        The largest hash that is looked at.
    n_kept, n_singles, n_paired : int
        How many hashes were looked at; those that came once; those that came twice.
        Only those that came once vote, since strangers often equal the others.
    """

    bits: NDArray[np.uint8]
    ceiling: int
    n_kept: int
    n_singles: int
    n_paired: int

    @classmethod
    def of(cls, hashes: NDArray[np.uint64], seed: int) -> "Sketch":
        """Summarize these hashes. Whoever knows the `seed` could undo the noise."""
        ceiling = ceiling_for(_VOTERS, len(hashes))
        kept = hashes[hashes <= np.uint64(ceiling)]
        values, counts = np.unique(kept, return_counts=True)
        singles = values[counts == 1]
        rng = np.random.default_rng([seed, int(hashes.sum())])
        bits = rng.random(_BITS) < expit(np.log(_ODDS) * _votes(singles))
        n_paired = int(counts[counts == 2].sum())
        return cls(np.packbits(bits), ceiling, len(kept), len(singles), n_paired)

    def overlaps(self, hashes: NDArray[np.uint64]) -> bool:
        """Tell whether more of these hashes are members than chance would explain."""
        kept = hashes[hashes <= np.uint64(self.ceiling)]
        if not (len(kept) and self.n_singles):
            return False
        votes = _votes(np.unique(kept))
        agreeing = np.where(np.unpackbits(self.bits), votes, -votes).sum()
        matches, noise = agreeing / _AGREEMENT, np.sum(votes**2) / _AGREEMENT**2
        expected, variance = self._chance_matches(len(kept))
        return bool(matches - expected > _CLEARLY * np.sqrt(noise + variance))

    def _chance_matches(self, n_strangers: int) -> tuple[float, float]:
        """Return the mean and variance of the number of voters that strangers equal.

        Discrete data repeat by chance. A stranger equals a member that came once about
        as often as a member had exactly one double (Good and Turing).
        """
        ratio = n_strangers / self.n_kept
        missed = np.exp(-ratio * self.n_paired / self.n_singles)
        expected = self.n_singles * (1 - missed)
        # The second term is the luck in the number of pairs.
        return expected, expected * missed + 2 * self.n_paired * (ratio * missed) ** 2
