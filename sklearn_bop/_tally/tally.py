"""The tally: all that an audit keeps of the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from sklearn_bop._arrays import Flags, Floats, Integers, ratio
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.bins import Bins
from sklearn_bop._data.codes import Codes, factorize
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.values import Key, Value, value_order
from sklearn_bop._tally import span
from sklearn_bop._tally.censoring import FollowUp
from sklearn_bop._tally.metrics import METRICS, Metric
from sklearn_bop._tally.outcome import Outcome
from sklearn_bop._tally.parts import (
    Averages,
    ByClass,
    ClassWeights,
    OverallAuc,
    Part,
    Placebos,
    Sampled,
    Yeses,
)
from sklearn_bop._tally.sampled_sums import Design, Sampling
from sklearn_bop._tally.scoring import ClassPair, Scoring
from sklearn_bop._tally.strata import Strata
from sklearn_bop._tally.sums import Counts, Means, Moments, Ranks, Sums

P = TypeVar("P", bound=Part)


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums for each group, and what they are sums of.

    Attributes
    ----------
    sums : Sums
        The unweighted sums of the rows that the metric counts.
    classes : tuple
        The classes behind `Moments.class_counts`, sorted; otherwise empty.
    pos_label : value or None
        The positive class, where the result depends on it.
    multiclass : bool
        Whether the decisions are known to be among more than two classes.
    parts : tuple of Part
        The further sums that these rows call for, at most one of each kind.
    caveats : tuple of Caveat
        What was noticed in reading the rows. An audit takes them into its provenance.
    """

    metric: Metric
    attributes: tuple[str, ...]
    bins: Bins
    groups: Sequence[Key]
    sums: Sums
    classes: tuple[Value, ...] = ()
    pos_label: Value = None
    multiclass: bool = False
    rule: DecisionRule = field(default_factory=DecisionRule)
    outcome: Outcome = field(default_factory=Outcome)
    parts: tuple[Part, ...] = ()
    caveats: tuple[Caveat, ...] = ()

    @classmethod
    def of(cls, scoring: Scoring, groups: Groups, sums: Sums, **details: Any) -> Self:
        """Make a tally of sums that were taken in memory or in an engine."""
        described = scoring.metric.stored(), groups.attributes, groups.bins, groups.keys
        return cls(
            *described, sums, rule=scoring.rule, outcome=scoring.outcome, **details
        )

    @classmethod
    def of_decisions(
        cls,
        scoring: Scoring,
        groups: Groups,
        classes: list[Value],
        counts: Counts,
        cut_offs: tuple[float, ...] = (),
    ) -> Self:
        """Make a tally of counts that have a column for each side of a class pair."""
        pair = scoring.class_pair(classes)
        return cls.of(
            scoring,
            groups,
            counts.of_classes(scoring.costs(pair)),
            pos_label=pair.positive if pair and scoring.needs_positive else None,
            multiclass=len(classes) > 2,
            parts=(ByClass(counts, pair, cut_offs),) if pair else (),
        )

    def part(self, kind: type[P]) -> P | None:
        """Return the part of this kind, if there is one."""
        for part in self.parts:
            if type(part) is kind:
                return part
        return None

    def having(self, *parts: Part | None) -> Self:
        """Add parts, each in place of any other of its kind. None adds nothing."""
        by_kind = {type(part): part for part in (*self.parts, *parts) if part}
        return replace(self, parts=tuple(by_kind.values()))

    def without(self, *kinds: type[Part]) -> Self:
        """Leave out the parts of these kinds."""
        return replace(self, parts=tuple(p for p in self.parts if type(p) not in kinds))

    @property
    def by_class(self) -> Counts | None:
        """For decisions, a column of counts for each side of `class_pair`."""
        part = self.part(ByClass)
        return None if part is None else part.by_class

    @property
    def class_pair(self) -> ClassPair | None:
        """The two sides of the decisions."""
        part = self.part(ByClass)
        return None if part is None else part.pair

    @property
    def cut_offs(self) -> tuple[float, ...] | None:
        """Under a capacity, the probability above which each model says yes."""
        part = self.part(ByClass)
        return None if part is None else part.cut_offs or None

    @property
    def sampling(self) -> Sampling | None:
        """The sums by weight and by cluster."""
        part = self.part(Sampled)
        return None if part is None else part.sampling

    @property
    def design(self) -> Design:
        """How the rows were sampled."""
        part = self.part(Sampled)
        return Design() if part is None else part.design

    @property
    def means(self) -> Means | None:
        """For regression and for risks, what was observed and what was predicted."""
        part = self.part(Averages)
        return None if part is None else part.means

    @property
    def follow_up(self) -> FollowUp | None:
        """For censored times, what became of each group's rows."""
        return self.part(FollowUp)

    @property
    def class_counts(self) -> Floats:
        """For a real-valued loss, the rows that each group has in each of `classes`."""
        assert isinstance(self.sums, Moments)
        if self.follow_up is None or not self.classes:
            return self.sums.class_counts.astype(np.float64)
        return self.follow_up.class_counts(self.sums.class_counts)

    @property
    def wins_and_losses(self) -> dict[str, Integers]:
        """The rows that only one model gets right, where every row's class is known."""
        sums, known = self.sums, self.follow_up is None or self.follow_up.complete
        if isinstance(sums, Counts) and self.metric.right_or_wrong and known:
            return {"wins": sums.wins, "losses": sums.losses}
        return {}

    @property
    def placebo_gains(self) -> Floats | None:
        """A column of gains for each model that was trained on shuffled attributes."""
        part = self.part(Placebos)
        return None if part is None else part.gains

    @property
    def max_gain(self) -> float:
        """The largest gain that the metric allows."""
        if self.metric.of_decisions:
            return float(max(self.metric.costs(self.rule)))
        # A loss on probabilities is halved for two classes.
        doubled = len(self.classes) > 2 and not self.metric.spanned
        return self.metric.max_gain * (2 if doubled else 1)

    @cached_property
    def plain(self) -> bool:
        """Whether all rows weigh the same, and none shares its cluster."""
        s = self.sampling
        if s is None:
            return True
        rows = (self.by_class or self.sums).n.sum()
        effective = s.weight.sum() ** 2 / s.weight_squares.sum()
        alone = self.design.overlap is None and s.clusters.sum() == rows
        return bool(alone and effective > rows * (1 - 1e-9))

    @cached_property
    def strata(self) -> Strata:
        """The totals by true class, for decisions and for rows that are not `plain`."""
        costs = np.ones(1)
        if self.by_class is not None:
            costs = np.array(self.metric.costs(self.rule))
        if self.sampling is not None and not self.plain:
            s = self.sampling
            return Strata(self.metric, costs, s.weight, s.blind, s.gain, s.gain_squares)
        c = self.by_class or self.sums
        assert isinstance(c, Counts)
        totals = c.n, c.blind_errors, c.wins - c.losses, c.wins + c.losses
        columns = (total.reshape(len(c.n), -1).astype(np.float64) for total in totals)
        return Strata(self.metric, costs, *columns)

    @cached_property
    def scores(self) -> tuple[Floats, Floats, Floats]:
        """Each group's blind value, personalized one and gain; NaN if unknown."""
        if self.plain and (not self.metric.of_decisions or self.metric.right_or_wrong):
            blind, personalized, gain = self.sums.scores(self.metric.higher_is_better)
        else:
            blind, personalized, gain = self.strata.scores()
        if self.metric.spanned and self.metric.best == "prevalence":
            # Those scores are 1 less the loss, but no model finds more than the cases.
            negatives = 1 - self.further_columns()["observed"]
            blind, personalized = blind - negatives, personalized - negatives
        return blind, personalized, gain

    @property
    def n_rows(self) -> Integers:
        """Each group's rows, also those of a class that the metric does not count."""
        rows = (self.by_class or self.sums).n
        return np.asarray(rows.reshape(len(self.groups), -1).sum(axis=1))

    @property
    def shares(self) -> Floats:
        """Each group's share, by weight, of the rows that the metric counts."""
        sizes = self.sums.n if self.plain else self.strata.counted(self.strata.weight)
        return np.asarray(sizes / (sizes.sum() or 1))

    @property
    def blind_loss(self) -> float:
        """The blind model's mean loss on all rows."""
        if self.metric.of_ranks:
            return self.overall()[0]
        if self.plain and not self.metric.of_decisions:
            return float(self.whole.sums.scores(higher_is_better=False)[0][0])
        return float(self.whole.strata.mean(self.whole.strata.blind)[0])

    @property
    def constant_loss(self) -> float:
        """The mean loss of the best constant prediction, or NaN if the sums lack it.

        They lack it for a custom loss, for AUC, and for the absolute error, whose best
        constant is the median: medians of batches do not give the median of them all.
        """
        if self.metric.of_ranks:
            return np.nan
        metric, whole = self.metric, self.whole
        if metric.spanned:
            prevalence = whole.further_columns()["observed"][0]
            return span.constant_loss(metric, self.rule, prevalence)
        if self.by_class is not None:
            # A constant decision is wrong on every row of one class.
            strata = whole.strata
            yes, no = (strata.mean(strata.weight * c)[0] for c in np.eye(2))
            if (share := self.rule.capacity) is not None:
                # The nearest thing to a yes for all is then a lottery for the places.
                yes = share * yes + (1 - share) * no
            return float(min(yes, no))
        if metric == METRICS["squared_error"] and whole.means is not None:
            return float(whole.means.squares[0] / whole.means.weight[0])
        if (shares := whole._class_shares()) is None:
            return np.nan
        if metric.of_decisions:
            return float(1 - shares.max())
        # Both losses on probabilities are least if each class is given its share.
        assert metric.loss is not None
        constant = np.outer(shares, np.ones(len(shares)))
        return float(metric.loss(list(np.eye(len(shares))), list(constant)) @ shares)

    def _class_shares(self) -> Floats | None:
        """Return each true class's share of the weight, for a tally of one group."""
        if (part := self.part(ClassWeights)) is not None:
            weights = part.observed
        elif not self.metric.of_probabilities:
            return None
        elif self.means is not None:
            weights = np.r_[1 - self.means.observed, self.means.observed]
        elif self.plain and isinstance(self.sums, Moments):
            weights = self.sums.class_counts[0]
        else:
            return None
        return np.asarray(weights / weights.sum())

    @property
    def positive(self) -> Value:
        """The class that `further_columns` describes, or None if there is none."""
        if self.class_pair is not None:
            return self.class_pair.positive
        averages = self.part(Averages)
        return self.pos_label if averages is None else averages.risk_class

    @property
    def bias_standard_errors(self) -> tuple[Floats, Floats]:
        """Each group's standard error of the mean prediction less the mean outcome.

        The first array is for the blind model, and the second for the personalized one.
        They allow for weights and clusters. They are NaN without `means`, and in a
        group of a single row or cluster.
        """
        if self.means is None:
            unknown = np.full(len(self.groups), np.nan)
            return unknown, unknown
        return self.means.standard_errors()

    @property
    def n_clusters(self) -> Integers | None:
        """Each group's number of clusters, among the rows that the metric counts."""
        if self.sampling is None or not self.design.clustered:
            return None
        if self.metric.rows == "all" or self.by_class is None:
            return self.sampling.clusters
        return self.sampling.stratum_clusters[:, int(self.metric.rows == "positive")]

    @cached_property
    def whole(self) -> "Tally":
        """All rows as one group."""
        whole = self.pooled_into([()], np.zeros(len(self.groups), dtype=np.intp))
        if self.design.overlap is None:
            return whole
        design = replace(self.design, overlap=None)
        return whole.having(Sampled(self.design.overlap.whole, design))

    def overall(self) -> tuple[float, float]:
        """Return the blind and the personalized value on all rows."""
        if (auc := self.part(OverallAuc)) is not None:
            return auc.values[0], auc.values[1]
        blind, personalized, _ = self.whole.scores
        return float(blind[0]), float(personalized[0])

    def error_rates(self) -> tuple["Tally", ...]:
        """Return these decisions' tallies by false positive and false negative rate."""
        if self.by_class is None or self.class_pair is None:
            return ()
        rates = METRICS["false_positive_rate"], METRICS["false_negative_rate"]
        return tuple(
            replace(
                self.without(Placebos),
                metric=metric,
                sums=self.by_class.of_classes(metric.costs(self.rule)),
                pos_label=self.class_pair.positive,
            )
            for metric in rates
        )

    @cached_property
    def attribute_codes(self) -> list[Codes]:
        """For each attribute, a code of each group's value."""
        columns = (np.array(c, dtype=object) for c in zip(*self.groups, strict=True))
        return [factorize(column, "An attribute")[0] for column in columns]

    def further_columns(self) -> dict[str, Floats]:
        """Return the columns that describe each group, and that no test reads.

        They are about all of a group's rows, also where the metric counts one class.
        """
        names = "observed", "blind_mean", "personalized_mean", "changed"
        columns = {name: np.full(len(self.groups), np.nan) for name in names}
        if isinstance(self.sums, Ranks):
            columns["observed"] = ratio(self.sums.positives, self.sums.n)
        # An outcome's own parts come last, and so have the last word.
        for part in self.parts:
            columns |= part.columns(self)
        return columns

    @property
    def yes_shares(self) -> tuple[float, float]:
        """The share of all rows, by weight, that each model says yes to."""
        columns = self.whole.further_columns()
        return float(columns["blind_mean"][0]), float(columns["personalized_mean"][0])

    @property
    def more_yeses(self) -> tuple[float, float] | None:
        """The further cases found and false alarms, as shares of all rows.

        They are the personalized model's less the blind one's, and are known if one
        class is set against the rest.
        """
        if self.by_class is not None:
            strata = self.whole.strata
            negative, positive = strata.gain[0] / strata.weight.sum()
            return float(positive), -float(negative)
        if (part := self.whole.part(Yeses)) is None:
            return None
        sums = part.yeses
        alarms = sums.personalized - sums.blind - sums.found
        return float(sums.found[0] / sums.weight[0]), float(alarms[0] / sums.weight[0])

    def undescribed(self) -> "Tally":
        """Leave out the sums that only describe, which older audits lack."""
        return self.without(*(type(part) for part in self.parts if part.describes))

    def including(self, groups: Iterable[Key]) -> "Tally":
        """Add those of `groups` that have no rows here."""
        keys = list(dict.fromkeys([*self.groups, *groups]))
        return self._placed(keys, np.arange(len(self.groups)))

    def sorted(self) -> "Tally":
        """Order the groups by their values, so that row order leaves no trace."""
        return self._reordered(self._by_value())

    def worst_first(self) -> "Tally":
        """Order the groups by gain, then the largest first, then by their values."""
        order = self._by_value()
        ranks = np.lexsort((-self.sums.n[order], self.scores[2][order]))
        return self._reordered(order[ranks])

    def _by_value(self) -> Codes:
        # The order of `key_order`, which is slow for thousands of long keys.
        ranks = [np.arange(len(self.groups))]
        for values in reversed(list(zip(*self.groups, strict=True))):
            rank = {v: i for i, v in enumerate(sorted(set(values), key=value_order))}
            ranks.append(np.fromiter(map(rank.__getitem__, values), np.intp))
        return np.lexsort(ranks)

    def _reordered(self, order: Codes) -> "Tally":
        keys = [self.groups[i] for i in order.tolist()]
        return self._placed(keys, np.argsort(order))

    def _placed(self, keys: list[Key], at: Codes) -> "Tally":
        """Move each group to its position `at` among `keys`."""
        size = len(keys)
        parts = tuple(part.placed(at, size) for part in self.parts)
        return replace(self, groups=keys, sums=self.sums.placed(at, size), parts=parts)

    def taking(self, kept: Flags) -> "Tally":
        """Keep only some of the groups."""
        groups = [key for key, keep in zip(self.groups, kept, strict=True) if keep]
        parts = tuple(part.taking(kept) for part in self.parts)
        return replace(self, groups=groups, sums=self.sums.taking(kept), parts=parts)

    def followed_by(self, other: "Tally") -> "Tally":
        """Put the groups of a tally with the same kinds of parts after these."""
        return replace(
            self,
            groups=[*self.groups, *other.groups],
            sums=self.sums.followed_by(other.sums),
            parts=tuple(part.followed_by(other._like(part)) for part in self.parts),
        )

    def averaged(self, others: Sequence["Tally"], shares: Sequence[float]) -> "Tally":
        """Average this and other tallies of the same rows.

        The gains are the mean gains. The spread stays that of one pass through the
        rows, since repeating the folds does not average away the luck of the sample.
        """
        if not others:
            return self
        parts = tuple(
            part.averaged([other._like(part) for other in others], shares)
            for part in self.parts
        )
        sums = self.sums.averaged([other.sums for other in others], shares)
        mean = replace(self, sums=sums, parts=parts)
        if mean.by_class is None:
            return mean
        counts = mean.by_class.of_classes(self.metric.costs(self.rule))
        return replace(mean, sums=counts)

    def _like(self, part: P) -> P:
        own = self.part(type(part))
        assert own is not None
        return own

    def pooled(self, groups: Sequence[Key]) -> "Tally":
        """Rename the groups, and merge those that then share a name."""
        keys = list(dict.fromkeys(groups))
        return self.pooled_into(keys, _positions(groups, keys))

    def by_attribute(self, position: int) -> "Tally":
        """Pool the groups into the levels of one attribute."""
        name = self.attributes[position]
        bins = {name: self.bins[name]} if name in self.bins else {}
        pooled = self.pooled([(key[position],) for key in self.groups])
        if (sampled := pooled.part(Sampled)) is not None:
            pooled = pooled.having(sampled.of_levels(name, pooled.groups))
        return replace(pooled, attributes=(name,), bins=bins)

    def pooled_into(self, keys: list[Key], at: Codes) -> "Tally":
        """Merge the groups, given each one's position among the new `keys`."""
        size = len(keys)
        pooled = replace(self, groups=keys, sums=self.sums.pooled(at, size), parts=())
        return pooled.having(*(part.pooled(at, size) for part in self.parts))


def _positions(groups: Sequence[Key], among: Sequence[Key]) -> Codes:
    index = {key: i for i, key in enumerate(among)}
    return np.array([index[key] for key in groups], dtype=np.intp)
