"""The tally: all that an audit keeps of the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sklearn_bop._arrays import Floats, Integers, ratio
from sklearn_bop._caveats import Caveat
from sklearn_bop._data.bins import Bins
from sklearn_bop._data.codes import Codes, factorize
from sklearn_bop._data.decisions import DecisionRule
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.values import Key, Value, value_order
from sklearn_bop._tally.metrics import METRICS, Metric
from sklearn_bop._tally.sampled_sums import Design, Sampling
from sklearn_bop._tally.scoring import ClassPair, Scoring
from sklearn_bop._tally.strata import Strata
from sklearn_bop._tally.sums import Changes, Counts, Means, Moments, Ranks, Sums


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
    unpooled_overall : tuple or None
        Both models' values on all rows, where the groups' sums cannot give them.
    by_class : Counts or None
        For decisions, a column of counts for each side of `class_pair`.
    multiclass : bool
        Whether the decisions are known to be among more than two classes.
    sampling : Sampling or None
        The further sums that are kept if `design` has weights or clusters.
    placebo_gains : ndarray or None
        A column of gains for each model trained on shuffled attributes.
    means : Means or None
        For regression and for the risks of two classes, what was observed and what was
        predicted. Audits that were stored by earlier releases lack these sums.
    risk_class : value or None
        The class whose risks `means` holds.
    changes : Changes or None
        For decisions without a `class_pair`, the rows on which the models differ.
    class_weights : dict or None
        The weight of each of more than two true classes, in all groups together. It is
        kept where no other sum gives it.
    cut_offs : tuple or None
        If `rule` has a capacity, the probabilities above which the blind and the
        personalized model say yes. They come from the rows that were summed.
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
    unpooled_overall: tuple[float, float] | None = None
    rule: DecisionRule = field(default_factory=DecisionRule)
    class_pair: ClassPair | None = None
    by_class: Counts | None = None
    multiclass: bool = False
    design: Design = field(default_factory=Design)
    sampling: Sampling | None = None
    placebo_gains: Floats | None = None
    means: Means | None = None
    risk_class: Value = None
    changes: Changes | None = None
    class_weights: dict[Value, float] | None = None
    cut_offs: tuple[float, float] | None = None
    caveats: tuple[Caveat, ...] = ()

    @classmethod
    def of(cls, scoring: Scoring, groups: Groups, sums: Sums, **details: Any) -> Self:
        """Make a tally of sums that were taken in memory or in an engine."""
        described = scoring.metric.stored(), groups.attributes, groups.bins, groups.keys
        return cls(*described, sums, rule=scoring.rule, **details)

    @classmethod
    def of_decisions(
        cls,
        scoring: Scoring,
        groups: Groups,
        classes: list[Value],
        counts: Counts,
        **details: Any,
    ) -> Self:
        """Make a tally of counts that have a column for each side of a class pair."""
        pair = scoring.class_pair(classes)
        return cls.of(
            scoring,
            groups,
            counts.of_classes(scoring.costs(pair)),
            pos_label=pair.positive if pair and scoring.needs_positive else None,
            class_pair=pair,
            by_class=counts if pair else None,
            multiclass=len(classes) > 2,
            **details,
        )

    @property
    def max_gain(self) -> float:
        """The largest gain that the metric allows."""
        if self.metric.kind == "counts":
            return float(max(self.metric.costs(self.rule)))
        # A loss on probabilities is halved for two classes.
        return self.metric.max_gain * (2 if len(self.classes) > 2 else 1)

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
        if self.plain and (self.metric.kind != "counts" or self.metric.right_or_wrong):
            return self.sums.scores(self.metric.higher_is_better)
        return self.strata.scores()

    @property
    def shares(self) -> Floats:
        """Each group's share, by weight, of the rows that the metric counts."""
        sizes = self.sums.n if self.plain else self.strata.counted(self.strata.weight)
        return np.asarray(sizes / (sizes.sum() or 1))

    @property
    def blind_loss(self) -> float:
        """The blind model's mean loss on all rows."""
        if self.plain and self.metric.kind != "counts":
            return self.overall()[0]
        return float(self.whole.strata.mean(self.whole.strata.blind)[0])

    @property
    def constant_loss(self) -> float:
        """The mean loss of the best constant prediction, or NaN if the sums lack it.

        They lack it for a custom loss, for AUC, and for the absolute error, whose best
        constant is the median: medians of batches do not give the median of them all.
        """
        if self.metric.kind == "ranks":
            return np.nan
        metric, whole = self.metric, self.whole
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
        if metric.prediction == "label":
            return float(1 - shares.max())
        # Both losses on probabilities are least if each class is given its share.
        assert metric.loss is not None
        constant = np.outer(shares, np.ones(len(shares)))
        return float(metric.loss(list(np.eye(len(shares))), list(constant)) @ shares)

    def _class_shares(self) -> Floats | None:
        """Return each true class's share of the weight, for a tally of one group."""
        if self.class_weights is not None:
            weights = np.array(list(self.class_weights.values()))
        elif self.metric.prediction != "probability":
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
        return self.pos_label if self.means is None else self.risk_class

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
        return replace(whole, design=design, sampling=self.design.overlap.whole)

    def overall(self) -> tuple[float, float]:
        """Return the blind and the personalized value on all rows."""
        if self.unpooled_overall is not None:
            return self.unpooled_overall
        blind, personalized, _ = self.whole.scores
        return float(blind[0]), float(personalized[0])

    def error_rates(self) -> tuple["Tally", ...]:
        """Return these decisions' tallies by false positive and false negative rate."""
        if self.by_class is None or self.class_pair is None:
            return ()
        rates = METRICS["false_positive_rate"], METRICS["false_negative_rate"]
        return tuple(
            replace(
                self,
                metric=metric,
                sums=self.by_class.of_classes(metric.costs(self.rule)),
                pos_label=self.class_pair.positive,
                placebo_gains=None,
            )
            for metric in rates
        )

    @cached_property
    def attribute_codes(self) -> list[Codes]:
        """For each attribute, a code of each group's value."""
        columns = (np.array(c, dtype=object) for c in zip(*self.groups, strict=True))
        return [factorize(column, "An attribute")[0] for column in columns]

    def parts(self) -> dict[str, Any]:
        """Return each kind of sums that is kept, by the name of its field."""
        names = "sums", "by_class", "sampling", "means", "changes"
        return {n: getattr(self, n) for n in names if getattr(self, n) is not None}

    def further_columns(self) -> dict[str, Floats]:
        """Return the columns that describe each group, and that no test reads.

        They are about all of a group's rows, also where the metric counts one class.
        """
        observed, blind, personalized, changed = np.full((4, len(self.groups)), np.nan)
        if self.by_class is not None:
            s = self.strata
            weight, positives = s.weight.sum(axis=1), s.weight[:, 1]
            # A yes is right on a positive row, and an error on a negative one.
            blind, personalized = (
                ratio(positives - errors[:, 1] + errors[:, 0], weight).clip(0, 1)
                for errors in (s.blind, s.blind - s.gain)
            )
            observed = ratio(positives, weight)
            changed = ratio(s.gain_squares.sum(axis=1), weight)
        elif (m := self.means) is not None:
            means = [m.observed, m.blind, m.personalized]
            observed, blind, personalized = np.where(m.weight > 0, means, np.nan)
        elif self.changes is not None:
            sizes = self.sums.n if self.sampling is None else self.sampling.weight[:, 0]
            changed = ratio(self.changes.weight, sizes)
        elif isinstance(self.sums, Ranks):
            observed = ratio(self.sums.positives, self.sums.n)
        return {
            "observed": observed,
            "blind_mean": blind,
            "personalized_mean": personalized,
            "changed": changed,
        }

    @property
    def yes_shares(self) -> tuple[float, float]:
        """The share of all rows, by weight, that each model says yes to."""
        columns = self.whole.further_columns()
        return float(columns["blind_mean"][0]), float(columns["personalized_mean"][0])

    def undescribed(self) -> "Tally":
        """Leave out the sums that only describe, which older audits lack."""
        return replace(
            self, means=None, risk_class=None, changes=None, class_weights=None
        )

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
        parts = {name: s.placed(at, len(keys)) for name, s in self.parts().items()}
        if self.placebo_gains is not None:
            gains = np.full((len(keys), self.placebo_gains.shape[1]), np.nan)
            gains[at] = self.placebo_gains
            parts["placebo_gains"] = gains
        return replace(self, groups=keys, **parts)

    def pooled(self, groups: Sequence[Key]) -> "Tally":
        """Rename the groups, and merge those that then share a name."""
        keys = list(dict.fromkeys(groups))
        return self.pooled_into(keys, _positions(groups, keys))

    def pooled_into(self, keys: list[Key], at: Codes) -> "Tally":
        """Merge the groups, given each one's position among the new `keys`."""
        parts = {name: s.pooled(at, len(keys)) for name, s in self.parts().items()}
        return replace(self, groups=keys, placebo_gains=None, **parts)


def _positions(groups: Sequence[Key], among: Sequence[Key]) -> Codes:
    index = {key: i for i, key in enumerate(among)}
    return np.array([index[key] for key in groups], dtype=np.intp)
