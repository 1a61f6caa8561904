"""The further sums that only some tallies have. Each kind merges and stores itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from sklearn_bop._arguments import argument
from sklearn_bop._arrays import Flags, Floats, ratio
from sklearn_bop._data.codes import Codes
from sklearn_bop._data.values import Key, Value, value_order
from sklearn_bop._tally.records import (
    any_has,
    finite,
    read_sums,
    read_value,
    read_values,
    require,
    typed,
    write_sums,
    write_value,
)
from sklearn_bop._tally.sampled_sums import (
    ClusterSums,
    Design,
    Overlap,
    Sampling,
    monomials,
    table_width,
)
from sklearn_bop._tally.scoring import ClassPair
from sklearn_bop._tally.sums import (
    Changes,
    Counts,
    Means,
    Moments,
    Sums,
    YesSums,
    add_up,
    average,
)

if TYPE_CHECKING:
    from sklearn_bop._tally.tally import Tally

Document = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Part:
    """Some sums for each group, and the facts about all rows that go with them.

    A field that holds `Sums` follows the groups wherever they move, and is stored in
    each group's record under the field's name. So a new kind needs only its fields,
    `read`, and a line in `storage.py`.
    """

    # The names of the stored facts. They are null in a tally that lacks this part.
    stored_as: ClassVar[tuple[str, ...]] = ()
    # Whether no test reads the part, so that audits are equal with or without it.
    describes: ClassVar[bool] = False

    def sums(self) -> dict[str, Sums]:
        """Return the fields that have an entry for each group."""
        return {k: v for k, v in vars(self).items() if isinstance(v, Sums)}

    def _changing(self, change: Callable[[str, Sums], Any]) -> Self:
        return replace(self, **{k: change(k, v) for k, v in self.sums().items()})

    def placed(self, at: Codes, size: int) -> Self:
        """Move each group to a place of its own among `size`."""
        return self._changing(lambda _, sums: sums.placed(at, size))

    def pooled(self, at: Codes, size: int) -> Self | None:
        """Merge the groups that share a place. None means that the part is lost."""
        return self._changing(lambda _, sums: sums.pooled(at, size))

    def taking(self, kept: Flags) -> Self:
        """Keep only some of the groups."""
        return self._changing(lambda _, sums: sums.taking(kept))

    def followed_by(self, other: Self) -> Self:
        """Put another batch's groups after these."""
        return self._changing(lambda name, sums: sums.followed_by(getattr(other, name)))

    def averaged(self, others: Sequence[Self], shares: Sequence[float]) -> Self:
        """Average this part with those of other answers for the same rows."""

        def mean(name: str, sums: Sums) -> Sums:
            return sums.averaged([getattr(other, name) for other in others], shares)

        return self._changing(mean)

    def check_adds(self) -> None:
        """Refuse to be added to another batch, if the total would be wrong."""

    def columns(self, tally: "Tally") -> dict[str, Floats]:
        """Return the columns of `Tally.further_columns` that this part knows."""
        return {}

    def write(self) -> Document:
        """Return the facts of `stored_as` as plain data."""
        return {}

    def write_groups(self) -> dict[str, list[Any]]:
        """Return each group's entries as plain data."""
        return {name: write_sums(sums) for name, sums in self.sums().items()}

    @classmethod
    def read(cls, document: Document, tally: "Tally") -> Self | None:
        """Rebuild the part, given the tally so far; None if it was not stored.

        Any sign of a part calls for all of it, so that none is lost in silence.
        """
        raise NotImplementedError


def entries(document: Document, name: str) -> list[Any]:
    """Return a field of each group's stored record."""
    return [record[name] for record in document["groups"]]


@dataclass(frozen=True, eq=False)
class ByClass(Part):
    """Decisions, with a column of counts for each side of `pair`.

    Under a capacity, `cut_offs` holds the probabilities above which the blind and the
    personalized model say yes. They come from the rows that were summed.
    """

    by_class: Counts
    pair: ClassPair
    cut_offs: tuple[float, ...] = ()

    stored_as = "class_pair", "cut_offs"

    def averaged(self, others: Sequence[Self], shares: Sequence[float]) -> Self:
        """Average the counts and the cut-offs."""
        cut_offs = average([each.cut_offs for each in (self, *others)], shares)
        mean = super().averaged(others, shares)
        return replace(mean, cut_offs=tuple(cut_offs.tolist()))

    def columns(self, tally: "Tally") -> dict[str, Floats]:
        """Return the shares of positive rows, of yeses and of changed decisions."""
        strata = tally.strata
        weight, positives = strata.weight.sum(axis=1), strata.weight[:, 1]

        def yeses(errors: Floats) -> Floats:
            # A yes is right on a positive row, and an error on a negative one.
            return ratio(positives - errors[:, 1] + errors[:, 0], weight).clip(0, 1)

        return {
            "observed": ratio(positives, weight),
            "blind_mean": yeses(strata.blind),
            "personalized_mean": yeses(strata.blind - strata.gain),
            "changed": ratio(strata.gain_squares.sum(axis=1), weight),
        }

    def write(self) -> Document:
        """Return the pair and the cut-offs."""
        pair = list(map(write_value, self.pair))
        return {"class_pair": pair, "cut_offs": list(self.cut_offs) or None}

    @classmethod
    def read(cls, document: Document, tally: "Tally") -> Self | None:
        """Rebuild the part, if it was stored."""
        named = document["class_pair"] is not None
        stored = named or any_has(document["groups"], "by_class")
        cut_offs: tuple[float, ...] = ()
        capped = document["capacity"] is not None and not tally.metric.spanned
        if capped or document["cut_offs"] is not None:
            cut_offs = tuple(map(float, typed(document, "cut_offs", list)))
            both = len(cut_offs) == 2 and all(0 <= each <= 1 for each in cut_offs)
            require(both, "cut_offs is not two probabilities")
            require(document["capacity"] and stored, "cut_offs lacks its decisions")
        if not stored:
            return None
        pair = ClassPair(*read_values(document, "class_pair"))
        return cls(
            read_sums(Counts, entries(document, "by_class"), (2,)), pair, cut_offs
        )


@dataclass(frozen=True, eq=False)
class Sampled(Part):
    """The sums by weight and by cluster, and how the rows were sampled."""

    sampling: Sampling
    design: Design

    stored_as = ("design",)

    def averaged(self, others: Sequence[Self], shares: Sequence[float]) -> Self:
        """Average the groups' sums, and those over clusters that span groups."""
        mean = super().averaged(others, shares)
        overlaps = [p.design.overlap for p in (self, *others) if p.design.overlap]
        if not overlaps:
            return mean
        first, *rest = (each.whole for each in overlaps)
        envelope = float(average([each.envelope for each in overlaps], shares))
        levels = {
            level: average([each.levels[level] for each in overlaps], shares)
            for level in overlaps[0].levels
        }
        overlap = Overlap(first.averaged(rest, shares), envelope, levels)
        return replace(mean, design=replace(self.design, overlap=overlap))

    def pooled(self, at: Codes, size: int) -> Self:
        """Merge the groups. If clusters span them, the variances are upper bounds."""
        if self.design.overlap is None:
            return replace(self, sampling=self.sampling.pooled(at, size))
        return replace(self, sampling=self.sampling.pooled_at_worst(at, size))

    def of_levels(self, attribute: str, keys: Sequence[Key]) -> Self:
        """Give groups that were pooled into an attribute's levels their exact sums."""
        overlap = self.design.overlap
        if overlap is None or not overlap.levels:
            return self
        n_strata = self.sampling.n.shape[1]
        empty = np.zeros((self.design.ways, table_width(n_strata)))
        rows = [overlap.levels.get((attribute, value), empty) for (value,) in keys]
        exact = ClusterSums.of(list(np.stack(rows, axis=1)), n_strata)
        design = replace(self.design, overlap=replace(overlap, levels={}))
        return type(self)(replace(self.sampling, **vars(exact)), design)

    def taking(self, kept: Flags) -> Self:
        """Keep only some groups, of which the sums over all rows no longer speak."""
        return replace(super().taking(kept), design=replace(self.design, overlap=None))

    def check_adds(self) -> None:
        """Refuse clusters."""
        if self.design.clustered:
            raise ValueError(
                f"Cannot add audits with {argument('clusters')}: a cluster may have "
                "rows in both, which the sums cannot show. Audit all the rows together."
            )

    def write(self) -> Document:
        """Return the design."""
        design = dict(vars(self.design))
        if overlap := self.design.overlap:
            design["overlap"] = {
                "whole": write_sums(overlap.whole)[0],
                "envelope": overlap.envelope,
                "levels": [
                    [name, write_value(value), rows.tolist()]
                    for (name, value), rows in overlap.levels.items()
                ],
            }
        return {"design": design}

    @classmethod
    def read(cls, document: Document, tally: "Tally") -> Self | None:
        """Rebuild the part, if it was stored."""
        if document["design"] is None and not any_has(document["groups"], "sampling"):
            return None
        design = typed(document, "design", dict)
        strata = 1 if tally.by_class is None else 2

        ways = typed({"ways": 1} | design, "ways", int)
        require(ways >= 1, "ways is not a count")

        def read_sampling(records: list[Any]) -> Sampling:
            powers = (ways * len(monomials(strata)),)
            return read_sums(Sampling, records, (strata,), clusters=(), powers=powers)

        def read_rows(stored: Any) -> Floats:
            rows = np.array(stored, dtype=np.float64)
            whole = rows.shape == (ways, table_width(strata))
            require(whole and np.isfinite(rows).all(), "levels is not all numbers")
            return rows

        sampling = read_sampling(entries(document, "sampling"))
        if (overlap := design["overlap"]) is not None:
            levels = {
                (name, read_value(value)): read_rows(rows)
                for name, value, rows in typed({"levels": []} | overlap, "levels", list)
            }
            whole = read_sampling([overlap["whole"]])
            overlap = Overlap(whole, float(overlap["envelope"]), levels)
        weighted, clustered = (
            typed(design, k, bool) for k in ("weighted", "clustered")
        )
        return cls(sampling, Design(weighted, clustered, overlap, ways))


@dataclass(frozen=True, eq=False)
class Averages(Part):
    """What was observed and predicted, in a regression or for the risk of a class."""

    means: Means
    risk_class: Value = None

    stored_as = ("risk_class",)
    describes = True

    @classmethod
    def if_finite(cls, means: Means, risk_class: Value = None) -> Self | None:
        """Return the part, unless the values are so large that a sum has overflowed."""
        with np.errstate(over="ignore", invalid="ignore"):
            whole = means.pooled(np.zeros(len(means.n), dtype=np.intp), 1)
        if all(np.isfinite(values).all() for values in whole.arrays().values()):
            return cls(means, risk_class)
        return None

    def columns(self, tally: "Tally") -> dict[str, Floats]:
        """Return the three means."""
        means = {
            "observed": self.means.observed,
            "blind_mean": self.means.blind,
            "personalized_mean": self.means.personalized,
        }
        return {k: np.where(self.means.weight > 0, v, np.nan) for k, v in means.items()}

    def write(self) -> Document:
        """Return the class."""
        return {"risk_class": write_value(self.risk_class)}

    @classmethod
    def read(cls, document: Document, tally: "Tally") -> Self | None:
        """Rebuild the part, if it was stored."""
        records = document["groups"]
        shown = any(record.get("blind_mean") is not None for record in records)
        shown = shown and isinstance(tally.sums, Moments) and not tally.metric.spanned
        named = document.get("risk_class") is not None
        if not (shown or named or any_has(records, "means")):
            return None
        means = read_sums(Means, entries(document, "means"), products=(5,))
        return cls(means, read_value(document["risk_class"]))


@dataclass(frozen=True, eq=False)
class Yeses(Part):
    """Who gets a yes from each model, on average over a span."""

    yeses: YesSums

    def columns(self, tally: "Tally") -> dict[str, Floats]:
        """Return the shares of positive rows, of yeses and of changed decisions."""
        totals = {
            "observed": self.yeses.positives,
            "blind_mean": self.yeses.blind,
            "personalized_mean": self.yeses.personalized,
            "changed": self.yeses.changed,
        }
        return {k: ratio(v, self.yeses.weight).clip(0, 1) for k, v in totals.items()}

    @classmethod
    def read(cls, document: Document, tally: "Tally") -> Self | None:
        """Rebuild the part, which every audit over a span has."""
        if tally.metric.spanned or any_has(document["groups"], "yeses"):
            return cls(read_sums(YesSums, entries(document, "yeses")))
        return None


@dataclass(frozen=True, eq=False)
class Changed(Part):
    """For decisions among more than two classes, the rows where the models differ."""

    changes: Changes

    describes = True

    def columns(self, tally: "Tally") -> dict[str, Floats]:
        """Return the share of changed decisions."""
        sampling = tally.sampling
        sizes = tally.sums.n if sampling is None else sampling.weight[:, 0]
        return {"changed": ratio(self.changes.weight, sizes)}

    @classmethod
    def read(cls, document: Document, tally: "Tally") -> Self | None:
        """Rebuild the part, if it was stored."""
        weighed = document.get("class_weights") is not None
        expected = weighed and tally.metric.of_decisions
        if expected or any_has(document["groups"], "changes"):
            return cls(read_sums(Changes, entries(document, "changes")))
        return None


@dataclass(frozen=True, eq=False)
class ClassWeights(Part):
    """The totals over all rows for each of more than two classes.

    Attributes
    ----------
    classes : tuple
        The classes, sorted.
    observed : ndarray of shape (len(classes),)
        The weight of each class's rows.
    predicted : ndarray of shape (2, len(classes)), or None
        The weight that the blind and the personalized model give to each class, in
        decisions or in probabilities. Audits stored before format 4 lack it.
    """

    classes: tuple[Value, ...]
    observed: Floats
    predicted: Floats | None

    stored_as = "class_weights", "class_predictions"
    describes = True

    @classmethod
    def of(cls, classes: Sequence[Value], totals: Sequence[Any]) -> Self:
        """Sort the observed totals and any predicted ones. A class may repeat."""
        ordered = sorted(set(classes), key=value_order)
        place = {value: i for i, value in enumerate(ordered)}
        at = np.array([place[value] for value in classes], dtype=np.intp)
        rows = np.array(totals, dtype=np.float64)
        observed, *predicted = (add_up(at, row, len(ordered)) for row in rows)
        return cls(tuple(ordered), observed, np.array(predicted) if predicted else None)

    @property
    def totals(self) -> Floats:
        """A row of the observed totals, and one for each model if they are known."""
        if self.predicted is None:
            return self.observed[None]
        return np.vstack([self.observed, self.predicted])

    @classmethod
    def _sum(cls, parts: Sequence[Self], factors: Sequence[float]) -> Self:
        # A total is known only if it is known in every part.
        known = min(len(part.totals) for part in parts)
        scaled = [
            f * part.totals[:known] for f, part in zip(factors, parts, strict=True)
        ]
        classes = [value for part in parts for value in part.classes]
        return cls.of(classes, list(np.hstack(scaled)))

    def followed_by(self, other: Self) -> Self:
        """Add another batch's totals."""
        return self._sum([self, other], [1, 1])

    def averaged(self, others: Sequence[Self], shares: Sequence[float]) -> Self:
        """Average the totals."""
        return self._sum([self, *others], [share / sum(shares) for share in shares])

    def write(self) -> Document:
        """Return pairs of a class and its weight, and a list for each model."""
        pairs = zip(self.classes, self.observed.tolist(), strict=True)
        return {
            "class_weights": [[write_value(value), weight] for value, weight in pairs],
            "class_predictions": self.totals[1:].tolist() or None,
        }

    @classmethod
    def read(cls, document: Document, tally: "Tally") -> Self | None:
        """Rebuild the part, if it was stored."""
        stored = any(document.get(name) is not None for name in cls.stored_as)
        if not stored and tally.part(Changed) is None:
            return None
        pairs = typed(document, "class_weights", list)
        classes = [read_value(value) for value, _ in pairs]
        totals = [[float(weight) for _, weight in pairs]]
        if document.get("class_predictions") is not None:
            predicted = np.array(document["class_predictions"], dtype=np.float64)
            whole = predicted.shape == (2, len(classes))
            require(whole, "class_predictions lacks a total for each class")
            totals += predicted.tolist()
        return cls.of(classes, totals)


@dataclass(frozen=True, eq=False)
class OverallAuc(Part):
    """Both models' AUC on all rows, which the groups' sums cannot give."""

    values: tuple[float, ...]

    stored_as = ("unpooled_overall",)

    def averaged(self, others: Sequence[Self], shares: Sequence[float]) -> Self:
        """Average the values."""
        mean = average([each.values for each in (self, *others)], shares)
        return type(self)(tuple(mean.tolist()))

    def write(self) -> Document:
        """Return the values."""
        return {"unpooled_overall": finite(self.values)}

    @classmethod
    def read(cls, document: Document, tally: "Tally") -> Self | None:
        """Rebuild the part, which every audit by AUC has."""
        if not tally.metric.of_ranks:
            return None
        stored = typed(document, "unpooled_overall", list)
        blind, personalized = (np.nan if v is None else float(v) for v in stored)
        return cls((blind, personalized))


@dataclass(frozen=True, eq=False)
class Placebos(Part):
    """A column of the groups' gains for each model trained on shuffled attributes."""

    gains: Floats

    def placed(self, at: Codes, size: int) -> Self:
        """Move each group to a place of its own among `size`."""
        gains = np.full((size, self.gains.shape[1]), np.nan)
        gains[at] = self.gains
        return type(self)(gains)

    def pooled(self, at: Codes, size: int) -> None:
        """Give up the gains, which are not sums."""

    def taking(self, kept: Flags) -> Self:
        """Keep only some of the groups."""
        return type(self)(self.gains[kept])

    def write_groups(self) -> dict[str, list[Any]]:
        """Return each group's gains."""
        return {"placebo_gains": finite(self.gains.tolist())}

    @classmethod
    def read(cls, document: Document, tally: "Tally") -> Self | None:
        """Rebuild the part, if it was stored."""
        if not (
            document.get("placebo") or any_has(document["groups"], "placebo_gains")
        ):
            return None
        gains = np.array(entries(document, "placebo_gains"), dtype=np.float64)
        require(gains.ndim == 2 and gains.size, "placebo_gains is not a list")
        return cls(gains)
