"""Sum weighted or clustered rows inside an engine.

The main query sums the weights. Clusters take two further readings, in which the engine
first sums each cluster within each group, and then the groups or all the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul, or_

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._arrays import Floats
from sklearn_bop._data.codes import Codes
from sklearn_bop._data.groups import Groups
from sklearn_bop._data.sampling import bad_weights, check_weight_scale, missing_clusters
from sklearn_bop._tally.lazy.engines import Frame
from sklearn_bop._tally.lazy.expressions import is_missing
from sklearn_bop._tally.lazy.query import Answer, Keys, Query, source_changed
from sklearn_bop._tally.lazy.survey import read_numbers
from sklearn_bop._tally.metrics import total
from sklearn_bop._tally.sampled_sums import (
    ClusterSums,
    Design,
    Sampling,
    Weighed,
    monomials,
    products,
    row_powers,
)
from sklearn_bop._tally.sums import add_up
from sklearn_bop._text import count


@dataclass(frozen=True)
class Weighing:
    """The column "weight", if `weighted`, and the columns that name a cluster."""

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

    def read(
        self, query: Query, answer: Answer, groups: Groups, costs: Floats
    ) -> Weighed:
        """Gather the sums that `ask` added, and query those of the clusters."""
        if not (self.weighted or self.clusters):
            return {}

        def by_group(name: str) -> Floats:
            return add_up(
                groups.codes, answer.table(name, len(costs)), len(groups.keys)
            )

        def gather(clusters: ClusterSums | None) -> Sampling:
            blind = by_group("weighted_blind")
            return Sampling.of(lambda k, j: by_group(f"power{k}{j}_"), blind, clusters)

        if not self.clusters:
            return {"sampling": gather(None), "design": Design(True)}
        entries = [f"entry{i}" for i in range(2 * len(costs))]
        parts = self._parts(query.frame, entries)
        within = _over_clusters(Query(parts, self.keys.names), entries).run()
        again = self.keys.groups(within)
        position = {key: i for i, key in enumerate(groups.keys)}
        if set(again.keys) != set(position):
            raise source_changed()
        codes = np.array([position[key] for key in again.keys])[again.codes]
        sampling = gather(_cluster_sums(within, codes, len(position), len(costs)))
        across = _across_groups(parts, self.clusters, entries, costs)
        for reading in (within, across):
            if not np.isclose(
                reading.floats("total").sum(), sampling.weight.sum(), 1e-9, 0
            ):
                raise source_changed()
        whole = _cluster_sums(across, np.zeros(1, dtype=np.intp), 1, len(costs))
        envelope = float(across.floats("envelope")[0])
        design = Design.of(self.weighted, sampling, whole, envelope)
        return {"sampling": sampling, "design": design}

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
