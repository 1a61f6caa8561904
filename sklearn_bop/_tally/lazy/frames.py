"""Tally a lazy frame, with the checks and results of rows in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._arrays import Floats
from sklearn_bop._data import classes as classes_of
from sklearn_bop._data import numbers
from sklearn_bop._data.bins import Bins, binned_argument
from sklearn_bop._data.columns import Column, check_one_column, unwrapped
from sklearn_bop._data.decisions import (
    check_not_decisions,
    is_fractional,
    no_counted_rows,
    not_risks,
)
from sklearn_bop._data.selection import Selection
from sklearn_bop._data.values import Value, value_order
from sklearn_bop._tally.lazy.engines import Frame, PlannedFrame
from sklearn_bop._tally.lazy.partitions import PartitionedFrame
from sklearn_bop._tally.lazy.query import (
    Answer,
    Keys,
    Query,
    band,
    rounded_like,
    source_changed,
)
from sklearn_bop._tally.lazy.survey import read_numbers, survey_classes
from sklearn_bop._tally.lazy.weighted_queries import Weighing
from sklearn_bop._tally.metrics import total
from sklearn_bop._tally.parts import Averages, Changed, ClassWeights, Yeses
from sklearn_bop._tally.scoring import Scoring
from sklearn_bop._tally.span import mean_loss, share_of_yeses
from sklearn_bop._tally.sums import Changes, Counts, Moments, yes_terms
from sklearn_bop._tally.tally import Tally

_EPS = float(np.finfo(np.float64).eps)
# The rounding error allowed in a group's skewness; the variance fares better.
_TOLERANCE = 1e-8
# How far an engine's mean of very many rows may be off, relative to its size.
_MEAN_ERROR = 1e-9


def tally_frame(data: Any, selection: Selection, bins: Bins, scoring: Scoring) -> Tally:
    """Sum the blind and the personalized model's results per group, in the engine."""
    metric = scoring.metric
    _check_pushed_down(scoring)
    keys = {name: f"key{i}" for i, name in enumerate(selection.attributes)}
    clusters = {f"cluster{i}": at for i, at in enumerate(selection.clusters)}
    positions = {"y_true": selection.truth} | clusters
    positions |= {keys[name]: i for name, i in selection.attributes.items()}
    if selection.weights is not None:
        positions["weight"] = selection.weights
    from_risks = scoring.rule.reads_probabilities and scoring.outcome.plain
    models: dict[str, dict[str, Any]] = {}
    for argument, found in selection.models.items():
        if not (metric.of_probabilities or from_risks):
            check_one_column(len(found), argument)
        names = [argument, *(f"{argument}{k}" for k in range(1, len(found)))]
        positions |= zip(names, found, strict=True)
        models[argument] = {name: selection.names[positions[name]] for name in names}
    frame = scoring.outcome.settle_frame(_pick(data, positions))
    for name, edges in bins.items():
        number = read_numbers(frame, keys[name], binned_argument(name))
        frame = frame.with_columns(
            {keys[name]: band(number, rounded_like(edges, frame, keys[name]))}
        )
    groups = Keys(keys, bins)
    weighing = Weighing(groups, selection.weights is not None, list(clusters))
    reader = _Reader(frame, models, groups, weighing, scoring)
    if metric.of_decisions:
        return reader.of_decisions()
    if metric.spanned:
        return reader.over_span()
    return reader.of_numbers() if metric.of_numbers else reader.of_probabilities()


def fetch_columns(data: Any, positions: Mapping[str, int]) -> dict[str, Column]:
    """Bring some columns of a small lazy table into memory."""
    plain = {f"key{i}": position for i, position in enumerate(positions.values())}
    return dict(zip(positions, _pick(data, plain).fetch().values(), strict=True))


def column_holds_fractions(data: Any, position: int) -> bool:
    """Tell a column that can hold probabilities from one of decisions, by its type."""
    return is_fractional(_pick(data, {"key": position}).schema["key"])


def _pick(data: Any, positions: Mapping[str, int]) -> Frame:
    native = unwrapped(data)
    in_dask = nw.dependencies.is_dask_dataframe(native)
    return (PartitionedFrame if in_dask else PlannedFrame).pick(native, positions)


def _check_pushed_down(scoring: Scoring) -> None:
    """Refuse what an engine cannot sum row by row."""
    metric, remedy = scoring.metric, "Use another metric"
    what, reason = f"metric={metric.name!r}", "it ranks rows against each other"
    if metric.custom:
        reason = "it is a Python function"
    elif scoring.rule.capacity is not None:
        what, remedy = "capacity", "Pass the decisions as columns of integers"
    elif not metric.of_ranks:
        return
    raise ValueError(
        f"{what} cannot be pushed down to a lazy frame's engine, because {reason}. "
        f"{remedy}, or select the columns it needs and load them into memory "
        "yourself: .collect() in Polars, .df() in DuckDB, .compute() in Dask or "
        ".toPandas() in Spark."
    )


@dataclass(frozen=True)
class _Reader:
    """Tallies a frame, with one method for each kind of prediction.

    For "y_blind" and "y_personalized", `models` maps the name of each column in `frame`
    to the name that the user gave it.
    """

    frame: Frame
    models: Mapping[str, Mapping[str, Any]]
    keys: Keys
    weighing: Weighing
    scoring: Scoring

    def of_decisions(self) -> Tally:
        scoring, schema = self.scoring, self.frame.schema
        decided = [
            model
            for model, names in self.models.items()
            if not scoring.rule.reads_probabilities
            or (len(names) == 1 and not is_fractional(schema[model]))
        ]
        query, classes = self._classified(["y_true", *decided])
        pair = scoring.class_pair(classes)
        wrong, strata, costs = [], [nw.col("y_true") > 0], scoring.costs(pair)
        if pair is None:
            wrong = [nw.col("y_true") != nw.col(model) for model in decided]
        else:
            positive = _is_class("y_true", pair.positive, classes)
            strata = [~positive, positive]
            for model in self.models:
                call = _is_class(model, pair.positive, classes)
                if model not in decided:
                    query, name = self._with_risks(query, model, classes, pair.positive)
                    call = self._says_yes(name)
                wrong.append(call != positive)
        query = query.with_columns({"blind": wrong[0], "personalized": wrong[1]})
        blind, personalized = nw.col("blind"), nw.col("personalized")
        outcomes = {
            "blind_errors": blind,
            "wins": blind & ~personalized,
            "losses": ~blind & personalized,
        }
        for c, stratum in enumerate(strata):
            flags = {f"{name}{c}": stratum & flag for name, flag in outcomes.items()}
            query = query.counting(**{f"n{c}": stratum}, **flags)
        losses = (model.cast(nw.Float64) for model in (blind, personalized))
        query = self.weighing.ask(query, strata, *losses)
        if pair is None:
            differ = nw.col(decided[0]) != nw.col(decided[1])
            weight = self.weighing.weighed(differ.cast(nw.Float64))
            query = query.counting(changes=differ).summing(changed_weight=weight)
        answer = query.run()
        counts = Counts(
            *(answer.table(k, len(strata)).astype(np.int64) for k in ["n", *outcomes])
        )
        groups = self.keys.groups(answer)
        counts = counts.pooled(groups.codes, len(groups.keys))
        tally = Tally.of_decisions(scoring, groups, classes, counts)
        tally = self.weighing.complete(tally, query, answer, groups, costs)
        if pair is None:
            changes = Changes(answer.counts("changes"), answer.floats("changed_weight"))
            tally = tally.having(
                Changed(changes.pooled(groups.codes, len(groups.keys))),
                self.weighing.class_weights(query, classes, ["y_true", *decided]),
            )
        return tally

    def _says_yes(self, name: str) -> nw.Expr:
        """Flag the rows that a column of probabilities makes positive."""
        assert self.scoring.rule.threshold is not None
        (threshold,) = rounded_like([self.scoring.rule.threshold], self.frame, name)
        return (nw.col(name) >= threshold).fill_null(False)

    def _with_risks(
        self, query: Query, model: str, classes: list[Value], positive: Value
    ) -> tuple[Query, str]:
        """Check a model's probabilities, and name the column of the positive class."""
        query, names = self._with_probabilities(query, model, classes)
        name = names[classes.index(positive)] if len(names) > 1 else model
        if len(names) == 1 and positive != 1:

            def check(answer: Answer) -> None:
                if not answer.counts(f"{model}_between").any():
                    check_not_decisions(
                        answer.extremes(model), classes, positive, model
                    )

            between = (nw.col(model) > 0) & (nw.col(model) < 1)
            query = query.counting(**{f"{model}_between": between}).checking(check)
        return query, name

    def over_span(self) -> Tally:
        metric, rule = self.scoring.metric, self.scoring.rule
        for model, names in self.models.items():
            if len(names) == 1 and not is_fractional(self.frame.schema[model]):
                raise not_risks(model, rule, "a span")
        query, classes = self._classified(["y_true"])
        pair = self.scoring.class_pair(classes)
        assert pair is not None
        positive = _is_class("y_true", pair.positive, classes)
        columns = {"positive": positive.cast(nw.Float64)}
        for model in self.models:
            query, name = self._with_risks(query, model, classes, pair.positive)
            columns[f"{model}_yeses"] = share_of_yeses(rule, nw.col(name))
        query = query.with_columns(columns)
        truth, *yeses = map(nw.col, columns)
        groups, sums = self.weighing.yeses(query, yes_terms(truth, *yeses))

        # That reading has checked the rows, so the next need only sum their losses.
        query = Query(query.frame, self.keys.names, n_rows=int(sums.n.sum()))
        if metric.rows != "all":
            counted = positive if metric.rows == "positive" else ~positive
            cases = sums.positives.sum()
            if cases == (0 if metric.rows == "positive" else sums.weight.sum()):
                raise no_counted_rows(metric.rows)
            query, classes = Query(query.frame.where(counted), self.keys.names), []
        losses = [mean_loss(metric, rule, truth, each) for each in yeses]
        tally = self._moments(query, losses, classes, [])
        if not set(tally.groups) <= set(groups.keys):
            raise source_changed()
        tally = tally.including(groups.keys)
        places = {key: i for i, key in enumerate(tally.groups)}
        at = np.array([places[key] for key in groups.keys])
        tally = tally.having(Yeses(sums.placed(at, len(at))))
        return replace(tally, pos_label=pair.positive)

    def of_probabilities(self) -> Tally:
        query, classes = self._classified(["y_true"])
        losses, models = [], []

        def is_true(value: Value) -> nw.Expr:
            return _is_class("y_true", value, classes).cast(nw.Float64)

        for model in self.models:
            query, names = self._with_probabilities(query, model, classes)
            columns = list(map(nw.col, names))
            losses.append(self.scoring.probability_loss(classes, is_true, columns))
            models.append(columns)
        if len(classes) > 2:
            by_class = [list(map(is_true, classes)), *models]
            return self._moments(query, losses, classes, [], by_class)
        positive, risks = self.scoring.risks(classes, models)
        tally = self._moments(query, losses, classes, [is_true(positive), *risks])
        assert tally.means is not None
        return tally.having(Averages(tally.means, positive))

    def of_numbers(self) -> Tally:
        scoring = self.scoring
        classes_of.refuse_classes(
            scoring.metric.name, scoring.labels, scoring.pos_label
        )
        query = Query(self.frame, self.keys.names)
        for name in ("y_true", *self.models):
            query = self._with_numbers(query, name, [name])
        losses = [scoring.loss(nw.col("y_true"), nw.col(m)) for m in self.models]
        averaged = [nw.col(name) for name in ("y_true", *self.models)]
        with np.errstate(over="ignore", invalid="ignore"):
            tally = self._moments(query, losses, [], averaged)
        assert tally.means is not None
        return tally.without(Averages).having(Averages.if_finite(tally.means))

    def _classified(self, arguments: Sequence[str]) -> tuple[Query, list[Value]]:
        """Start a query in which these columns hold 1 + the index of their class."""
        labels = classes_of.read_labels(self.scoring.labels)
        survey = survey_classes(self.frame, arguments, labels)
        query = Query(self.frame, self.keys.names, n_rows=survey.n_rows)
        unknown = nw.any_horizontal(
            *(nw.col(name) == 0 for name in arguments), ignore_nulls=False
        )
        return query.with_columns(survey.codes).expecting_none(unknown), survey.classes

    def _with_numbers(self, query: Query, argument: str, names: list[str]) -> Query:
        """Read columns as floats, and have the query refuse any that is not finite."""
        floats = {name: read_numbers(self.frame, name, argument) for name in names}
        columns = list(map(nw.col, names))
        ranges = {argument: columns[0]}
        if len(names) > 1:
            # This takes three results for any number of columns. A missing value makes
            # the total missing.
            ranges = {
                f"{argument}_low": nw.min_horizontal(*columns),
                f"{argument}_high": nw.max_horizontal(*columns),
                f"{argument}_total": total(columns),
            }

        def check(answer: Answer) -> None:
            for name in ranges:
                numbers.check_finite(*answer.extremes(name), argument)

        return query.with_columns(floats).ranging(**ranges).checking(check)

    def _with_probabilities(
        self, query: Query, model: str, classes: list[Value]
    ) -> tuple[Query, list[str]]:
        """Check a model's one column, or its column for each class, and order them."""
        names, given = list(self.models[model]), list(self.models[model].values())
        query = self._with_numbers(query, model, names)
        if len(names) > 1:
            order = self.scoring.class_columns(classes, given, len(given), model)
            names = [names[i] for i in order]

        def check(answer: Answer) -> None:
            ends = [model] if len(names) == 1 else [f"{model}_low", f"{model}_high"]
            extremes = np.array([answer.extremes(name) for name in ends])
            numbers.check_probabilities(extremes.min(), extremes.max(), model)
            if len(names) > 1:
                numbers.check_row_sums(*answer.extremes(f"{model}_total"), model)

        return query.checking(check), names

    def _moments(
        self,
        query: Query,
        losses: Sequence[nw.Expr],
        classes: list[Value],
        averaged: Sequence[nw.Expr],
        by_class: Sequence[Sequence[nw.Expr]] = (),
    ) -> Tally:
        """Sum both losses.

        `averaged` is the outcome and both predictions, or empty. With more than two
        classes, `by_class` holds those three instead, with a column for each class.
        """
        metric, ordered = self.scoring.metric, sorted(classes, key=value_order)
        both = {name: nw.col(name) for name in ("blind", "personalized")}

        def check(answer: Answer) -> None:
            for model, name in zip(self.models, both, strict=True):
                numbers.check_losses(*answer.extremes(name), metric.name, model)

        flags = {
            f"class{k}": _is_class("y_true", c, classes) for k, c in enumerate(ordered)
        }
        query = query.with_columns(dict(zip(both, losses, strict=True)))
        query = query.with_columns({"gain": both["blind"] - both["personalized"]})
        query = query.summing(**both).ranging(**both).counting(**flags).checking(check)
        query = self.weighing.ask(query, [None], *both.values())
        if metric.max_gain == np.inf:
            query = self.weighing.ask_tails(query, nw.col("gain"), *averaged)
        if averaged:
            query = self.weighing.ask_means(query, averaged[0], averaged[1:])
        for i, columns in enumerate(by_class):
            weighed = map(self.weighing.weighed, columns)
            query = query.summing(**{f"share{i}_{k}": x for k, x in enumerate(weighed)})
        # Sums of powers lose their digits when a group's mean is far from 0 for its
        # spread. That is rare, and shows in the sums themselves. Only then are the
        # rows read again, with each group's mean taken off inside the engine.
        for with_powers in (_with_raw_powers, _with_centred_powers):
            answer = with_powers(query).run()
            n = answer.counts("rows")
            if (central := _central_moments(answer)) is not None:
                break
            query = replace(query, n_rows=int(n.sum()))
        else:
            raise source_changed()
        counts = answer.table("class", len(flags)).astype(np.int64)
        blind, personalized = (answer.floats(name) / n for name in both)
        sums = Moments(n, blind, personalized, *central, counts)
        groups = self.keys.groups(answer)
        pool = sums.pooled if len(groups.keys) < len(n) else sums.placed
        sums = pool(groups.codes, len(groups.keys))
        tally = Tally.of(self.scoring, groups, sums, classes=tuple(ordered))
        tally = self.weighing.complete(tally, query, answer, groups, np.ones(1))
        if by_class:
            tables = (answer.table(f"share{i}_", len(classes)) for i in range(3))
            totals = [table.sum(axis=0) for table in tables]
            tally = tally.having(ClassWeights.of(classes, totals))
        return tally


def _is_class(column: str, value: Value, classes: list[Value]) -> nw.Expr:
    """Flag the rows whose class is `value`, which may be one that is absent."""
    return nw.col(column) == (classes.index(value) + 1 if value in classes else -1)


def _with_raw_powers(query: Query) -> Query:
    """Ask for the sums of powers of the column "gain"."""
    return _powers(query.with_columns({"centre": nw.lit(0.0)}))


def _with_centred_powers(query: Query) -> Query:
    """Ask for the sums of powers of each gain less the mean of its group."""
    frame = query.frame.with_group_mean(query.keys, "gain", "centre")
    return _powers(replace(query, frame=frame))


def _powers(query: Query) -> Query:
    query = replace(query, keys=[*query.keys, "centre"])
    query = query.with_columns({"deviation": nw.col("gain") - nw.col("centre")})
    d = nw.col("deviation")
    return query.summing(first=d, second=d * d, third=d * d * d).ranging(deviation=d)


def _central_moments(answer: Answer) -> tuple[Floats, Floats, Floats] | None:
    """Return the means and the sums of squared and cubed deviations, if accurate."""
    n, centre = answer.counts("rows"), answer.floats("centre")
    if not np.isfinite(centre).all():
        return None
    first, second, third = map(answer.floats, ("first", "second", "third"))
    low, high = answer.floats("deviation_min"), answer.floats("deviation_max")
    varies = low < high
    mean = np.where(varies, first / n, low)
    squares = np.where(varies, np.maximum(second - mean * first, 0), 0)
    cubes = np.where(varies, third - 3 * mean * second + 2 * n * mean**3, 0)
    # Rounding in a sum grows as sqrt(n), and cancelling scales it by (mean / sd)^3.
    reach = np.sqrt(squares / n) * np.cbrt(_TOLERANCE / (_EPS * np.sqrt(n)))
    if (varies & (np.abs(mean) > reach + _MEAN_ERROR * np.abs(centre))).any():
        return None
    return centre + mean, squares, cubes
