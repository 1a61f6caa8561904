"""The kinds of inference. Each is one `Method`, with its own conditions in words."""

from sklearn_bop._audit.methods.anytime import Anytime
from sklearn_bop._audit.methods.effective import ClusteredT, EffectiveCounts
from sklearn_bop._audit.methods.finite_sample import Gaffke, Melded
from sklearn_bop._audit.methods.large_sample import DeLong, PairedT
from sklearn_bop._audit.methods.method import Method
from sklearn_bop._tally.tally import Tally

__all__ = ["Method", "choose_method"]


def choose_method(tally: Tally, sequential: bool) -> Method:
    """Pick the method that suits a tally."""
    if sequential:
        return Anytime(tally)
    if tally.metric.kind == "ranks":
        return DeLong(tally)
    if tally.metric.kind == "moments":
        return PairedT(tally) if tally.plain else ClusteredT(tally)
    if not tally.plain:
        return EffectiveCounts(tally)
    return Melded(tally) if tally.metric.right_or_wrong else Gaffke(tally)
