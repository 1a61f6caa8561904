"""From an earlier audit, or from none, to the population that a plan supposes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_bop._arguments import argument, check_number
from sklearn_bop._arrays import Flags, ratio
from sklearn_bop._planning.populations import (
    ENOUGH_CLUSTERS,
    BalancedDecisions,
    Clustering,
    Decisions,
    Losses,
    Population,
    high_share,
    low_share,
)
from sklearn_bop._results.results import Results
from sklearn_bop._stats import forecast, sequential
from sklearn_bop._stats.power import PowerDesign
from sklearn_bop._tally.sums import Moments
from sklearn_bop._tally.tails import Tails
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import count

_DISAGREEMENT = "Disagreement is the share of rows that only one model gets right."
_GIVEN = f"{_DISAGREEMENT} If it is higher than the one given, more rows are needed."
_CAUTIOUS = "It is estimated on the high side, most of all for groups with few rows."


def without_data(
    design: PowerDesign, is_sequential: bool, disagreement: float | None
) -> tuple[Decisions, list[str]]:
    """Suppose one group that stands for all. Also returns the caveats."""
    rate = 1.0 if disagreement is None else _check_rate(disagreement, design.gain)
    population = Decisions(
        design=design,
        sequential=is_sequential,
        disagreement=np.array([[rate]]),
        costs=np.ones(1),
        held=np.zeros((1, 3)),
    )
    if disagreement is not None:
        return population, [_GIVEN]
    return population, [
        "This is the worst case: on every row, only one model is right. Pass the real "
        f"share of such rows as {argument('disagreement')}; the size falls in "
        "proportion."
    ]


@dataclass(frozen=True)
class Pilot:
    """The groups at `kept` of an earlier audit, and the test that they will face."""

    results: Results
    kept: forecast.Rows
    design: PowerDesign
    sequential: bool

    @property
    def counts_held_rows(self) -> bool:
        """Whether the planned audit adds its rows to those of this one."""
        return self.sequential and self.results.question.sequential

    def population(self, disagreement: float | None) -> tuple[Population, list[str]]:
        """Suppose that fresh rows are like these but for their gain. With caveats."""
        tally = self.results.tally
        self._check(tally, disagreement)
        if isinstance(tally.sums, Moments):
            spread = "Spread is the standard deviation of a row's gain."
            return self._losses(tally.sums), [f"{spread} {_CAUTIOUS}"]
        caveats = [f"{_DISAGREEMENT} {_CAUTIOUS}"]
        if disagreement is not None:
            caveats = [_GIVEN]
        elif (empty := tally.sums.n[self.kept] == 0).any():
            caveats.append(f"For {self._name(empty, 'no data')}, it is set to 100%.")
        if tally.metric.balanced:
            caveats.append("Both classes are taken to gain the same.")
            return self._balanced(tally), caveats
        return self._decisions(tally, disagreement), caveats

    def on_sampling(self) -> list[str]:
        """Say how weights and clusters enter the plan, if there are any."""
        if self.results.tally.plain:
            return []
        scaled = (
            "The sizes are scaled by the design effect: the rows that are worth one "
            "independent, unweighted row. Sample in the same way."
        )
        if self.results.tally.follow_up is not None:
            scaled += " The rows must be followed for as long as these were."
        if not self.results.tally.design.clustered:
            return [scaled]
        caveats = [f"{scaled} The rows must come from new clusters, of the same sizes."]
        few = self._spread.effective_clusters < ENOUGH_CLUSTERS
        worst = ~self._spread.judged_for_losses
        if worst.any():
            caveats.append(
                f"For {self._name(worst, 'very few clusters')}, the design effect is "
                "the worst case: all of a cluster's rows alike."
            )
        if (few := few & ~worst).any():
            lack = f"under {ENOUGH_CLUSTERS} effective clusters"
            caveats.append(f"For {self._name(few, lack)}, the design effect is rough.")
        return caveats

    def _name(self, among_kept: Flags, having: str) -> str:
        flags = np.zeros(len(self.results.groups.included), dtype=bool)
        flags[self.kept] = among_kept
        names = self.results.groups.name_groups(flags)
        return f"{count(flags.sum(), 'group')} with {having} ({names})"

    def _check(self, tally: Tally, disagreement: float | None) -> None:
        metric, named = tally.metric, argument("metric", tally.metric.name)
        if metric.of_ranks:
            raise ValueError(
                f"There is no plan for {named}, which is not a mean over rows. Audit "
                f"with {argument('metric', 'brier')}, and plan from that."
            )
        if metric.balanced and not tally.plain:
            raise ValueError(
                f"There is no plan for {named} with weights or clusters, whose design "
                "effect differs between the classes. Audit the false positive and the "
                "false negative rate, and plan for each."
            )
        if disagreement is not None and not metric.right_or_wrong:
            raise ValueError(
                f"{argument('disagreement')} applies to accuracy and the two error "
                f"rates, but the audit's is {named}. Leave it out: the plan uses the "
                "audit's own rows."
            )
        if not metric.right_or_wrong and not tally.sums.n[self.kept].any():
            raise ValueError("The audit has no rows to plan from.")

    @property
    def _shared(self) -> dict[str, Any]:
        clustering = None
        if not self.results.tally.plain:
            clustering = Clustering.of(self._spread)
        return {
            "design": self.design,
            "sequential": self.sequential,
            "clustering": clustering,
        }

    @property
    def _spread(self) -> Any:
        spread = self.results.groups.method.spread  # type: ignore[attr-defined]
        if self.results.tally.follow_up is not None:
            # Censored rows weigh 0, but they too have to be enrolled.
            spread = replace(spread, n=self.results.groups.n * (spread.n > 0) * 1.0)
        return spread[self.kept]

    def _decisions(self, tally: Tally, disagreement: float | None = None) -> Decisions:
        totals, values = tally.strata.outcomes()
        totals, k = totals[self.kept], len(values) // 2
        n, seen = totals.sum(axis=1, keepdims=True), totals[:, :k] + totals[:, -k:]
        if (clustering := self._shared["clustering"]) is not None:
            size = (self._spread.n / clustering.effect)[:, None]
            n, seen = size, size * ratio(seen, n, 0)
        rates = high_share(seen, n)
        if disagreement is not None:
            rates[:] = _check_rate(disagreement, self.design.gain)
        rates /= np.maximum(rates.sum(axis=1, keepdims=True), 1)
        return Decisions(
            **self._shared,
            disagreement=rates,
            costs=values[-k:],
            held=totals if self.counts_held_rows else 0 * totals,
        )

    def _balanced(self, tally: Tally) -> BalancedDecisions:
        rates = tally.error_rates()
        sizes = np.array([rate.sums.n[self.kept] for rate in rates], dtype=np.float64)
        rarer = low_share(sizes.min(axis=0), sizes.sum(axis=0))
        is_rarer = np.arange(2)[:, None] == sizes.argmin(axis=0)
        return BalancedDecisions(
            **self._shared,
            classes=tuple(self._decisions(rate) for rate in rates),
            shares=np.where(is_rarer, rarer, 1 - rarer),
        )

    def _losses(self, sums: Moments) -> Losses:
        tally, kept = self.results.tally, self.kept
        n = sums.n[kept].astype(np.float64)
        squares, classes = sums.squares[kept], tally.class_counts[kept]
        variance = ratio(squares, n - 1, 0)
        if tally.plain:
            spread = Losses.high_spread(variance, n)
        else:
            spread = Losses.high_spread(self._spread.row_variance, self._spread.kish)
        if not spread.all():
            raise ValueError(
                "The gain does not vary from row to row in this audit, so it gives no "
                "spread to plan from. Audit more rows, or models that differ."
            )
        held = n if self.counts_held_rows else 0 * n
        heaviness, lean = 0 * n, 0 * n
        if (tails := tally.part(Tails)) is not None:
            heaviness, lean = tails.heaviness(tally)[kept], tails.lean()[kept]
        return Losses(
            **self._shared,
            spread=np.minimum(spread, tally.max_gain),
            skew=np.minimum(ratio(sums.cubes[kept], squares**1.5, 0), 0) * np.sqrt(n),
            heaviness=heaviness,
            lean=lean,
            # A class just under its floor loses all power, so this takes more caution.
            class_shares=low_share(classes, n[:, None], 0.95),
            held=sequential.MomentBets(
                held, sums.gain[kept], np.where(held > 0, squares, 0), tally.max_gain
            ),
        )


def _check_rate(given: float, gain: float) -> float:
    if not abs(gain) <= check_number(given, "disagreement") <= 1:
        raise ValueError(
            f"{argument('disagreement')} must lie between abs(gain), {abs(gain):g}, "
            f"and 1, but got {given!r}. A gain cannot exceed the rate of disagreement."
        )
    return float(given)
