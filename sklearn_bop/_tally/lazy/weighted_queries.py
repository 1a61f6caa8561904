"""Sum weighted or clustered rows inside an engine.

The main query sums the weights. Clusters take two further readings, in which the engine
first sums each cluster within each group, and then the groups or all the rows. If they
span groups, each attribute takes one more, and crossed clusters repeat it all for each
way. The sums add up over clusters, so an engine may take them a slice at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import mul, or_
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._arrays import Floats, ratio
from sklearn_bop._data.clusters import relate_columns
from sklearn_bop._data.codes import Codes, factorize
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.sampling import (
    bad_weights,
    check_weight_scale,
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
    Design,
    Sampling,
    Way,
    gather_clusters,
    monomials,
    products,
    row_powers,
)
from sklearn_bop._tally.sums import Means, YesSums, add_up, unit_products
from sklearn_bop._tally.tails import Cubes, Tails
from sklearn_bop._tally.tally import Tally
from sklearn_bop._text import count

_MOST_COMBINATIONS = 1000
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

    def ask_tails(self, query: Query, gain: nw.Expr, *averaged: nw.Expr) -> Query:
        """Add the sums behind `Tails`, to a query that `ask` has returned.

        `averaged` is the outcome and both predictions, if they are numbers.
        """
        truth, blind, personalized = averaged or [gain * 0] * 3
        query = query.with_columns({"shift": personalized - blind})
        for name, value in ("gains", gain), ("shifts", nw.col("shift")):
            for i, doubled in enumerate([value.abs() + value, value.abs() - value]):
                cubes = self.weighed(value * value * doubled / 2)
                query = query.summing(**{f"cubed_{name}{i}": cubes})
        return query.counting(negative_outcomes=self.weighed(truth) < 0)

    def read_tails(self, answer: Answer, groups: Groups) -> Tails:
        """Gather the sums that `ask_tails` added."""
        cubes = Cubes(
            answer.counts("rows"),
            answer.table("cubed_gains", 2),
            answer.table("cubed_shifts", 2),
            answer.counts("negative_outcomes"),
        )
        return Tails(cubes.pooled(groups.codes, len(groups.keys)))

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

    def yeses(self, query: Query, terms: Sequence[nw.Expr]) -> tuple[Groups, YesSums]:
        """Sum the terms of `YesSums`, in a reading of their own."""
        if self.weighted:
            query = self._checked(query)
        terms = [nw.lit(1.0, nw.Float64), *terms]
        sums = {f"yes{i}": self.weighed(term) for i, term in enumerate(terms)}
        answer = query.summing(**sums).run()
        groups = self.keys.groups(answer)
        found = YesSums(answer.counts("rows"), *answer.table("yes", len(terms)).T)
        return groups, found.pooled(groups.codes, len(groups.keys))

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
            codes = self.positions(found, groups)
            first, second = add_up(codes, found.table("about", 2), len(n)).T
            squares = np.maximum(second - first * ratio(first, weight, 0), 0)
        return replace(means, squares=squares)

    def class_weights(
        self, query: Query, classes: list[Value], columns: Sequence[str]
    ) -> ClassWeights:
        """Sum the classes that the truth and both models name, in further readings."""
        # Many classes have too many combinations to fetch, so take a column at a time.
        few = len(classes) ** len(columns) <= _MOST_COMBINATIONS
        totals = []
        for names in [columns] if few else [[name] for name in columns]:
            own = Query(query.frame, names, n_rows=query.n_rows)
            own = own.expecting_none(reduce(or_, (nw.col(n) == 0 for n in names)))
            found = own.summing(total=self.weighed(nw.lit(1.0, nw.Float64))).run()
            totals += [
                add_up(found.counts(name) - 1, found.floats("total"), len(classes))
                for name in names
            ]
        return ClassWeights.of(classes, totals)

    def positions(self, answer: Answer, groups: Groups) -> Codes:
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
        if "cubed_gains0" in query.sums:
            tally = tally.having(self.read_tails(answer, groups))
        if not (self.weighted or self.clusters):
            return tally

        def by_group(name: str) -> Floats:
            return add_up(
                groups.codes, answer.table(name, len(costs)), len(groups.keys)
            )

        def power_sum(k: int, j: int) -> Floats:
            return by_group(f"power{k}{j}_")

        blind = by_group("weighted_blind")
        if not self.clusters:
            sampling = Sampling.of(power_sum, blind, None)
            return tally.having(Sampled(sampling, Design(True)))
        reading = relate_columns(
            len(self.clusters),
            self.weighted,
            partial(self._count_combinations, query.frame),
            partial(self._count_partners, query.frame),
        )
        n_rows, ways, products = int(answer.counts("rows").sum()), [], []
        for positions in reading.ways:
            own = replace(self, clusters=[self.clusters[i] for i in positions])
            frames = query.frame.slices(own.clusters, n_rows)
            reader = _WayReader(own, frames, groups, costs, power_sum(1, 0).sum())
            way, units = reader.read(with_residuals=tally.means is not None)
            ways.append(way)
            products.append(units)
        if tally.means is not None:
            means = replace(tally.means, products=np.sum(products, axis=0))
            tally = tally.having(Averages(means))
        sampled = gather_clusters(power_sum, blind, self.weighted, groups, ways)
        return replace(tally.having(Sampled(*sampled)), caveats=reading.caveats)

    def _count_combinations(self, frame: Frame, positions: tuple[int, ...]) -> int:
        combinations = self._distinct(frame, positions).with_columns({"all": nw.lit(0)})
        return int(Query(combinations, ["all"]).run().counts("rows")[0])

    def _count_partners(self, frame: Frame, at: int, other: int) -> dict[Value, int]:
        name = self.clusters[at]
        answer = Query(self._distinct(frame, (at, other)), [name]).run()
        codes, values = factorize(answer.columns[name], "clusters")
        counts = add_up(codes, answer.counts("rows"), len(values))
        return dict(zip(values, counts.tolist(), strict=True))

    def _distinct(self, frame: Frame, positions: tuple[int, ...]) -> Frame:
        names = [self.clusters[i] for i in positions]
        return frame.aggregate(names, [nw.col("weight").sum()])


@dataclass(frozen=True)
class _WayReader:
    """Sums over the clusters of one way, which are whole in each of `frames`.

    `weight` is the total that the first reading found.
    """

    weighing: Weighing
    frames: Sequence[Frame]
    groups: Groups
    costs: Floats
    weight: float

    @property
    def _entries(self) -> list[str]:
        return [f"entry{i}" for i in range(2 * len(self.costs))]

    def read(self, with_residuals: bool) -> tuple[Way, Floats]:
        """Return the sums, and `Means.products` if the frames hold residuals."""
        keys, entries, answers = self.weighing.keys.names, self._entries, []
        summed = [*entries, *(_RESIDUALS if with_residuals else ())]
        for frame in self.frames:
            parts = self._parts(frame, keys, summed)
            by_part = _over_clusters(Query(parts, keys), entries)
            if with_residuals:
                by_part = _with_unit_products(by_part, nw.col("entry0"))
            whole = _across_groups(parts, self.weighing.clusters, entries, self.costs)
            answers.append((by_part.run(), whole))
        within, across = map(Answer.joined, zip(*answers, strict=True))
        codes, size = (
            self.weighing.positions(within, self.groups),
            len(self.groups.keys),
        )
        way = Way(
            groups=self._table(within, codes, size),
            whole=self._table(across, np.zeros(len(answers), dtype=np.intp), 1),
            envelope=float(across.floats("envelope").sum()),
            levels=lambda: np.sum([*map(self._by_level, self.groups.attributes)], 0),
        )
        return way, add_up(codes, within.table("unit", 5 * with_residuals), size)

    def _by_level(self, attribute: str) -> Floats:
        """Return the table of all levels, filled in only for one attribute."""
        keys, levels, answers = self.weighing.keys, self.groups.levels, []
        key = keys.columns[attribute]
        for frame in self.frames:
            parts = self._parts(frame, [key], self._entries)
            answers.append(_over_clusters(Query(parts, [key]), self._entries).run())
        answer = Answer.joined(answers)
        bins = {attribute: keys.bins[attribute]} if attribute in keys.bins else {}
        found = Keys({attribute: key}, bins).groups(answer)
        if found.values[attribute] != self.groups.values[attribute]:
            raise source_changed()
        codes = np.array([levels[attribute, value] for (value,) in found.keys])
        return self._table(answer, codes[found.codes], len(levels))

    def _parts(self, frame: Frame, keys: list[str], summed: list[str]) -> Frame:
        """Sum the rows that each cluster has with each combination of `keys`."""
        schema = frame.schema
        # Null and NaN are one group, and a cluster's rows in it must stay together.
        floats = {
            name: nw.when(~is_missing(nw.col(name))).then(nw.col(name))
            for name in keys
            if schema[name].is_float()
        }
        frame = frame.with_columns(floats) if floats else frame
        sums = [nw.col(name).sum() for name in summed]
        return frame.aggregate([*keys, *self.weighing.clusters], sums)

    def _table(self, answer: Answer, codes: Codes, size: int) -> Floats:
        if not np.isclose(answer.floats("total").sum(), self.weight, 1e-9, 0):
            raise source_changed()
        n_strata = len(self.costs)
        present = answer.floats("any"), answer.table("present", n_strata)
        powers = answer.table("product", len(monomials(n_strata)))
        return add_up(codes, np.column_stack([*present, powers]), size)


def _with_unit_products(query: Query, weight: nw.Expr) -> Query:
    terms = unit_products(weight, list(map(nw.col, _RESIDUALS)))
    return query.summing(**{f"unit{i}": term for i, term in enumerate(terms)})


def _over_clusters(query: Query, entries: list[str]) -> Query:
    """Ask for the sums of a table, of a frame with a row per cluster."""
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
