"""Methods for decisions, whose level holds at any number of rows."""

from sklearn_bop._arrays import Floats, Integers
from sklearn_bop._audit.methods.method import Method
from sklearn_bop._stats import gaffke, impact, melded
from sklearn_bop._tally.sums import Counts


class Melded(Method):
    """For wins and losses."""

    description = (
        "the exact McNemar test, with the melded interval of Fay and Lumbard (2021)"
    )

    def _counts(self, sign: int) -> tuple[Integers, Integers, Integers]:
        s = self.tally.sums
        assert isinstance(s, Counts)
        return (s.n, s.wins, s.losses) if sign > 0 else (s.n, s.losses, s.wins)

    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        return melded.pvalue_above(*self._counts(sign), epsilon)

    def _bounds(self, sign: int, alpha: float) -> Floats:
        return melded.lower_bound(*self._counts(sign), alpha)

    def _max_harm(self, sign: int, alpha: float) -> float:
        return impact.max_harm_of_counts(*self._counts(sign), alpha)


class Gaffke(Method):
    """For decisions whose errors cost more in one class than in the other."""

    description = (
        "Gaffke's finite-sample bound on a mean (Learned-Miller and Thomas, 2019)"
    )

    def _pvalues(self, sign: int, epsilon: float) -> Floats:
        return gaffke.pvalue_above(*self.tally.strata.outcomes(sign), epsilon)

    def _bounds(self, sign: int, alpha: float) -> Floats:
        return gaffke.lower_bound(*self.tally.strata.outcomes(sign), alpha)

    def _max_harm(self, sign: int, alpha: float) -> float:
        return impact.max_harm_of_values(*self.tally.strata.outcomes(sign), alpha)
