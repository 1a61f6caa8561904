"""Sum weighted or clustered rows inside an engine.

The main query sums the weights. Clusters take two further readings, in which the engine
first sums each cluster within each group, and then the groups or all the rows. Their
sums add up over clusters, so an engine may take the clusters a slice at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import mul, or_
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._arrays import Floats, ratio
from sklearn_bop._data.codes import Codes
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.sampling import (
    bad_weights,
    check_weight_scale,
    describe_combinations,
    missing_clusters,
)
from sklearn_bop._data.values import Value
from sklearn_bop._tally.lazy.engines import Frame
from sklearn_bop._tally.lazy.query import (
    Answer,
    Keys,
    Query,
    is_missing,
    source_changed,
)
from sklearn_bop._tally.lazy.survey import read_numbers
from sklearn_bop._tally.metrics import total
from sklearn_bop._tally.parts import Averages, ClassWeights, Sampled
from sklearn_bop._tally.sampled_sums import (
    ClusterSums,
    Design,
    Sampling,
    monomials,
    products,
    row_powers,
)
from sklearn_bop._tally.sums import Means, add_up, unit_products
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import count

_RESIDUALS = "residual0", "residual1"
# A variance this small next to the mean square has lost too many digits to cancelling.
_CANCELLED = 1e-6


@dataclass(frozen=True)
class Weighing:
    """Adds the sums of weights and clusters to a query, and reads them from its answer.

    If `weighted`, the frame has a column "weight". `clusters` lists its columns that
    together name a cluster.
    """

    keys: Keys
    weighted: bool
    clusters: Sequence[str]

    def ask(
        self,
        query: Query,
        strata: Sequence[nw.Expr | None],
        blind: nw.Expr,
        personalized: nw.Expr,
    ) -> Query:
        """Add the weighted sums of both losses. A stratum of None is all rows."""
        if not (self.weighted or self.clusters):
            return query
        query = self._checked(query).with_columns({"change": blind - personalized})
        for c, stratum in enumerate(strata):
            own = nw.col("weight")
            if stratum is not None:
                own = own * stratum.cast(nw.Float64)
            weight, change = nw.col(f"entry{2 * c}"), nw.col("change")
            query = query.with_columns(
                {f"entry{2 * c}": own, f"entry{2 * c + 1}": own * change}
            )
            terms = {
                f"power{k}{j}_{c}": reduce(mul, [weight] * k + [change] * j)
                for k, j in row_powers(bool(self.clusters))
                if k
            }
            query = query.summing(**terms, **{f"weighted_blind{c}": weight * blind})
            query = query.counting(**{f"power00_{c}": weight > 0})
        return query

    def weighed(self, value: nw.Expr) -> nw.Expr:
        """Multiply by each row's weight, in a query that `ask` has returned."""
        return nw.col("weight") * value if self.weighted else value

    def ask_means(
        self, query: Query, truth: nw.Expr, predictions: Sequence[nw.Expr]
    ) -> Query:
        """Add the sums behind `Means`, to a query that `ask` has returned."""
        residuals = (self.weighed(prediction - truth) for prediction in predictions)
        columns = dict(zip(_RESIDUALS, residuals, strict=True))
        query = query.with_columns(columns | {"outcome": truth})
        weight, truth = self.weighed(nw.lit(1.0, nw.Float64)), nw.col("outcome")
        terms = [weight, *map(self.weighed, [truth, *predictions, truth * truth])]
        query = query.summing(**{f"mean{i}": term for i, term in enumerate(terms)})
        return query if self.clusters else _with_unit_products(query, weight)

    def read_means(self, query: Query, answer: Answer, groups: Groups) -> Means:
        """Gather the sums that `ask_means` added. `complete` adds the clusters'."""

        def by_group(values: Any) -> Any:
            return add_up(groups.codes, values, len(groups.keys))

        weight, *totals, second = by_group(answer.table("mean", 5)).T
        observed, blind, personalized = (ratio(each, weight, 0) for each in totals)
        squares = np.maximum(second - observed * totals[0], 0)
        products = np.zeros((len(weight), 5))
        if not self.clusters:
            products = by_group(answer.table("unit", 5))
        n = by_group(answer.counts("rows"))
        means = Means(n, weight, observed, blind, personalized, squares, products)
        whole = means.pooled(np.zeros(len(n), dtype=np.intp), 1)
        if whole.squares[0] < _CANCELLED * second.sum():
            # The outcomes are far from 0 for their spread, so read them about the mean.
            deviation = nw.col("outcome") - float(whole.observed[0])
            again = Query(query.frame, self.keys.names, n_rows=int(n.sum())).summing(
                about0=self.weighed(deviation), about1=self.weighed(deviation**2)
            )
            found = again.run()
            codes = self._positions(found, groups)
            first, second = add_up(codes, found.table("about", 2), len(n)).T
            squares = np.maximum(second - first * ratio(first, weight, 0), 0)
        return replace(means, squares=squares)

    def class_weights(self, query: Query, classes: list[Value]) -> ClassWeights:
        """Sum each true class in a reading of its own, since there may be very many."""
        own = Query(query.frame, ["y_true"], n_rows=query.n_rows)
        own = own.expecting_none(nw.col("y_true") == 0)
        found = own.summing(total=self.weighed(nw.lit(1.0, nw.Float64))).run()
        totals = add_up(found.counts("y_true") - 1, found.floats("total"), len(classes))
        return ClassWeights(dict(zip(classes, totals.tolist(), strict=True)))

    def _positions(self, answer: Answer, groups: Groups) -> Codes:
        """Find each row of a later answer among the groups of the first one."""
        again = self.keys.groups(answer)
        position = {key: i for i, key in enumerate(groups.keys)}
        if set(again.keys) != set(position):
            raise source_changed()
        return np.array([position[key] for key in again.keys])[again.codes]

    def _checked(self, query: Query) -> Query:
        frame, weight = query.frame, nw.lit(1.0, nw.Float64)
        if self.weighted:
            weight = read_numbers(frame, "weight", "sample_weight")
        query, weight = query.with_columns({"weight": weight}), nw.col("weight")
        bad = is_missing(weight) | (weight < 0) | (weight > np.finfo(np.float64).max)
        absent = [
            is_missing(nw.col(n)) if frame.schema[n].is_float() else nw.col(n).is_null()
            for n in self.clusters
        ]
        query = query.counting(bad_weight=bad).ranging(weight=weight)
        if absent:
            query = query.counting(no_cluster=reduce(or_, absent))

        def check(answer: Answer) -> None:
            errors = {"bad_weight": bad_weights, "no_cluster": missing_clusters}
            for name in filter(answer.columns.__contains__, errors):
                if (found := answer.counts(name)).any():
                    # An engine's rows have no order, so only their group can be named.
                    groups = self.keys.groups(answer)
                    key = groups.keys[groups.codes[found.argmax()]]
                    where = f"{count(found.sum(), 'row')}, as in the group {key!r}"
                    raise errors[name](where)
            check_weight_scale(answer.extremes("weight")[1])

        return query.checking(check)

    def complete(
        self, tally: Tally, query: Query, answer: Answer, groups: Groups, costs: Floats
    ) -> Tally:
        """Add the sums that were asked for, and query those of the clusters."""
        if "mean0" in query.sums:
            tally = tally.having(Averages(self.read_means(query, answer, groups)))
        means = tally.means
        if not (self.weighted or self.clusters):
            return tally

        def by_group(name: str) -> Floats:
            return add_up(
                groups.codes, answer.table(name, len(costs)), len(groups.keys)
            )

        def gather(clusters: ClusterSums | None) -> Sampling:
            blind = by_group("weighted_blind")
            return Sampling.of(lambda k, j: by_group(f"power{k}{j}_"), blind, clusters)

        if not self.clusters:
            return tally.having(Sampled(gather(None), Design(True)))
        entries = [f"entry{i}" for i in range(2 * len(costs))]
        answers = []
        for frame in query.frame.slices(
            self.clusters, int(answer.counts("rows").sum())
        ):
            parts = self._parts(frame, [*entries, *(_RESIDUALS if means else ())])
            by_part = _over_clusters(Query(parts, self.keys.names), entries)
            if means:
                by_part = _with_unit_products(by_part, nw.col("entry0"))
            by_cluster = _across_groups(parts, self.clusters, entries, costs)
            answers.append((by_part.run(), by_cluster))
        within, across = map(Answer.joined, zip(*answers, strict=True))
        size = len(groups.keys)
        codes = self._positions(within, groups)
        if means:
            products = add_up(codes, within.table("unit", 5), size)
            tally = tally.having(Averages(replace(means, products=products)))
        sampling = gather(_cluster_sums(within, codes, size, len(costs)))
        for reading in (within, across):
            if not np.isclose(
                reading.floats("total").sum(), sampling.weight.sum(), 1e-9, 0
            ):
                raise source_changed()
        whole = _cluster_sums(
            across, np.zeros(len(answers), dtype=np.intp), 1, len(costs)
        )
        envelope = float(across.floats("envelope").sum())
        design = Design.of(self.weighted, sampling, whole, envelope)
        if len(self.clusters) > 1:
            n_values = [_count_values(query.frame, name) for name in self.clusters]
            n_clusters = int(across.counts("rows").sum())
            tally = replace(tally, caveats=describe_combinations(n_values, n_clusters))
        return tally.having(Sampled(sampling, design))

    def _parts(self, frame: Frame, entries: list[str]) -> Frame:
        """Sum the rows of each cluster in each group."""
        schema = frame.schema
        # Null and NaN are one group, and a cluster's rows in it must stay together.
        floats = {
            name: nw.when(~is_missing(nw.col(name))).then(nw.col(name))
            for name in self.keys.names
            if schema[name].is_float()
        }
        frame = frame.with_columns(floats) if floats else frame
        keys = [*self.keys.names, *self.clusters]
        return frame.aggregate(keys, [nw.col(name).sum() for name in entries])


def _count_values(frame: Frame, name: str) -> int:
    values = frame.aggregate([name], [nw.col("weight").sum()])
    answer = Query(values.with_columns({"all": nw.lit(0)}), ["all"]).run()
    return int(answer.counts("rows")[0])


def _with_unit_products(query: Query, weight: nw.Expr) -> Query:
    terms = unit_products(weight, list(map(nw.col, _RESIDUALS)))
    return query.summing(**{f"unit{i}": term for i, term in enumerate(terms)})


def _over_clusters(query: Query, entries: list[str]) -> Query:
    """Ask for the sums of `ClusterSums`, of a frame with a row per cluster."""
    vector = [nw.col(name) for name in entries]
    weight = total(vector[::2])
    powers = {f"product{i}": term for i, term in enumerate(products(vector))}
    present = {f"present{c}": entry > 0 for c, entry in enumerate(vector[::2])}
    return query.summing(total=weight, **powers).counting(any=weight > 0, **present)


def _across_groups(
    parts: Frame, clusters: Sequence[str], entries: list[str], costs: Floats
) -> Answer:
    """Sum over whole clusters, whatever groups their rows are in, for `Overlap`."""
    gain = total(
        [nw.col(n) * float(c) for n, c in zip(entries[1::2], costs, strict=True)]
    )
    sides = {"up": (gain.abs() + gain) / 2, "down": (gain.abs() - gain) / 2}
    sums = [nw.col(name).sum() for name in (*entries, *sides)]
    whole = parts.with_columns(sides).aggregate(clusters, sums)
    query = Query(whole.with_columns({"all": nw.lit(0)}), ["all"])
    larger = nw.max_horizontal(*sides)
    return _over_clusters(query, entries).summing(envelope=larger * larger).run()


def _cluster_sums(answer: Answer, codes: Codes, size: int, strata: int) -> ClusterSums:
    present = answer.table("present", strata).astype(np.int64)
    powers = answer.table("product", len(monomials(strata)))
    return ClusterSums(
        *(add_up(codes, v, size) for v in (answer.counts("any"), present, powers))
    )
