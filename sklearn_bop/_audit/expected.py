"""The gain to expect from two models' risks, before there are any outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sklearn_bop._arguments import argument, check_chance
from sklearn_bop._arrays import Floats, ratio
from sklearn_bop._data.bins import resolve_bins
from sklearn_bop._data.codes import to_numbers
from sklearn_bop._data.columns import (
    Column,
    as_columns,
    check_aligned,
    check_same_length,
    find_column,
    is_lazy,
    named_column,
)
from sklearn_bop._data.decisions import DecisionRule, check_ranks_rows
from sklearn_bop._data.groups import (
    Groups,
    check_has_attributes,
    group_rows,
    read_columns,
    warn_of_odd_attributes,
)
from sklearn_bop._data.numbers import check_finite, check_probabilities
from sklearn_bop._data.sampling import read_sampling, sampling_columns
from sklearn_bop._data.selection import names_in, select_attributes
from sklearn_bop._data.values import key_order
from sklearn_bop._extras import require
from sklearn_bop._report.document import Document, Form
from sklearn_bop._report.expected import document
from sklearn_bop._report.formats import Reported
from sklearn_bop._results.labels import Labels
from sklearn_bop._tally.sums import add_up


@dataclass(frozen=True)
class ExpectedGain(Reported):
    """What personalization would gain if the personalized risks were the truth.

    Get one from `expected_gain`, and print it. It has no verdict: that takes outcomes.

    Attributes
    ----------
    gain : float
        The mean gain in net benefit, over all rows.
    changed : float
        The share of rows whose decision differs between the two models.
    threshold : float
        The risk from which a model says yes.
    capacity : float or None
        The largest share of the rows that a model says yes to.
    attributes : tuple of str
        The names of the group attributes.

    Examples
    --------
    >>> from sklearn_bop import expected_gain
    >>> found = expected_gain(
    ...     [0.4, 0.4], [0.75, 0.25], group_features=["a", "b"], threshold=0.5
    ... )
    >>> found.by_group["group"], found.by_group["gain"]
    ([('b',), ('a',)], array([0. , 0.5]))
    """

    gain: float
    changed: float
    threshold: float
    capacity: float | None
    attributes: tuple[str, ...]
    _binned: tuple[str, ...] = field(repr=False)
    _columns: dict[str, list[Any]] = field(repr=False, hash=False)
    _unfilled: bool = field(repr=False)

    @property
    def by_group(self) -> dict[str, Any]:
        """A dict of equal-length columns with an entry per group, lowest gain first.

        The columns are `group`, `n`, `share` (of all rows, by weight), `gain`,
        `blind_mean` and `personalized_mean` (the share that each model says yes to),
        and `changed`. A group whose rows all weigh 0 has NaN in the last four.
        """
        return {
            name: list(column) if name == "group" else np.array(column)
            for name, column in self._columns.items()
        }

    def to_frame(self) -> Any:
        """Return `by_group` as a pandas DataFrame."""
        pandas = require("pandas", extra="pandas", purpose="ExpectedGain.to_frame")
        return pandas.DataFrame(self.by_group)

    def _document(self, form: Form) -> Document:
        labels = Labels(self.attributes, self._columns["group"], self._binned)
        rule = DecisionRule(self.threshold, self.capacity)
        return document(self.by_group, labels, rule, self._unfilled, form)


def expected_gain(
    y_blind: Any,
    y_personalized: Any,
    *,
    group_features: Any,
    threshold: float,
    capacity: float | None = None,
    data: Any = None,
    group_bins: Mapping[Any, Sequence[float]] | None = None,
    sample_weight: Any = None,
) -> ExpectedGain:
    """Say how much each group could gain from personalization, without outcomes.

    It takes the personalized risk p for the truth. At the threshold t, a yes is then
    worth ``(p - t) / (1 - t)`` in net benefit, and a row gains or loses that where the
    two models decide otherwise. Without a capacity no row can lose, so this is the
    best case for personalizing, and cannot show that it is safe.

    Parameters
    ----------
    y_blind, y_personalized : array-like of shape (n_samples,) or str
        The risk that the model without the attributes, and the one with them, give.
    group_features : array-like, Series, data frame, dict of columns, or list of str
        As in `audit_predictions`.
    threshold : float
        The risk from which a model says yes. It also sets the cost of a false positive.
    capacity : float, optional
        Let each model say yes to at most this share of all rows, by weight: those of
        highest risk among the ones that reach `threshold`.
    data : data frame, optional
        If given, the arguments that hold a value per row name its columns. It must be
        in memory.
    group_bins, sample_weight : optional
        As in `audit_predictions`.

    Returns
    -------
    ExpectedGain
        The gain and the decisions that change, overall and in each group.

    See Also
    --------
    audit_predictions : Test the gain, once there are outcomes.

    References
    ----------
    Coots, Saghafian, Kent and Goel (2024), Annals of Internal Medicine,
    doi:10.7326/M23-3166, argue from this quantity times ``1 - t``.

    Examples
    --------
    >>> from sklearn_bop import expected_gain
    >>> found = expected_gain(
    ...     y_blind=[0.4, 0.6, 0.4, 0.6],
    ...     y_personalized=[0.75, 0.8, 0.2, 0.5],
    ...     group_features={"sex": ["F", "F", "M", "M"]},
    ...     threshold=0.5,
    ... )
    >>> found.gain, found.changed
    (0.125, 0.25)
    """
    remedy = "It is a probability: pass 0.2 to act at a risk of 20%."
    threshold = check_chance(threshold, "threshold", remedy)
    rule = DecisionRule(threshold, capacity)
    given = {"y_blind": y_blind, "y_personalized": y_personalized}
    if data is not None:
        given, group_features, sample_weight = _take(
            data, given, group_features, sample_weight
        )
    models = {name: _one_column(values, name) for name, values in given.items()}
    attributes = read_columns(group_features, "group_features")
    check_has_attributes(len(attributes))
    bins = resolve_bins(group_bins, list(attributes))
    columns = models | {f"group_features[{k!r}]": c for k, c in attributes.items()}
    columns |= sampling_columns(sample_weight, None)
    check_same_length(columns)
    check_aligned(columns)
    for name, column in models.items():
        _check_risks(column, name, rule)
    weights, *_ = read_sampling(sample_weight, None, len(models["y_blind"]))
    groups = group_rows(attributes, bins)
    warn_of_odd_attributes(groups.attributes, bins, groups.keys)

    cut_offs = [rule.cut_off(column, weights) for column in models.values()]
    per_row = _compare(list(models.values()), rule, cut_offs)
    unfilled = False
    if capacity is not None:
        yeses = [per_row["blind_mean"], per_row["personalized_mean"]]
        shares = np.average(yeses, axis=1, weights=weights)
        unfilled = bool(
            rule.unfilled(shares, np.array(cut_offs), len(groups.codes)).any()
        )
    return ExpectedGain(
        gain=float(np.average(per_row["gain"], weights=weights)),
        changed=float(np.average(per_row["changed"], weights=weights)),
        threshold=threshold,
        capacity=rule.capacity,
        attributes=groups.attributes,
        _binned=tuple(bins),
        _columns=_by_group(per_row, groups, weights),
        _unfilled=unfilled,
    )


def _compare(
    models: list[Column], rule: DecisionRule, cut_offs: list[float | None]
) -> dict[str, Floats]:
    """Return each row's gain, its two decisions, and whether they differ."""
    assert rule.threshold is not None
    blind, personalized = (
        rule.says_yes(column, cut_off).astype(np.float64)
        for column, cut_off in zip(models, cut_offs, strict=True)
    )
    # In the column's own precision, a risk that reaches the threshold is not below it.
    edge = DecisionRule(rule.threshold).lowest_yes(models[1])
    worth = (to_numbers(models[1], "y_personalized") - edge) / (1 - rule.threshold)
    return {
        "gain": worth * (personalized - blind),
        "blind_mean": blind,
        "personalized_mean": personalized,
        "changed": np.abs(personalized - blind),
    }


def _by_group(
    per_row: dict[str, Floats], groups: Groups, weights: Floats | None
) -> dict[str, list[Any]]:
    """Average over each group, and put the lowest gain first."""
    codes, size = groups.codes, len(groups.keys)
    weights = np.ones(len(codes)) if weights is None else weights
    weight = add_up(codes, weights, size)
    table: dict[str, Any] = {"n": np.bincount(codes), "share": weight / weight.sum()}
    for name, values in per_row.items():
        table[name] = ratio(add_up(codes, weights * values, size), weight)
    by_value = np.array(sorted(range(size), key=lambda i: key_order(groups.keys[i])))
    order = by_value[np.argsort(table["gain"][by_value], kind="stable")]
    columns = {name: column[order].tolist() for name, column in table.items()}
    return {"group": [groups.keys[i] for i in order]} | columns


def _take(
    data: Any, models: dict[str, Any], group_features: Any, sample_weight: Any
) -> tuple[dict[str, Column], dict[str, Column], "Column | None"]:
    """Replace names by the columns that they stand for."""
    if is_lazy(data):
        raise TypeError(
            "expected_gain cannot read a lazy frame. Select the columns that it needs, "
            "and load them into memory: .collect() in Polars, .df() in DuckDB, "
            ".compute() in Dask or .toPandas() in Spark."
        )
    names = names_in(data)

    def take(wanted: Any, source: str) -> Column:
        return named_column(data, names, find_column(names, wanted, source, "data"))

    attributes = select_attributes(names, group_features)
    return (
        {source: take(wanted, source) for source, wanted in models.items()},
        {name: named_column(data, names, i) for name, i in attributes.items()},
        None if sample_weight is None else take(sample_weight, "sample_weight"),
    )


def _one_column(values: Any, source: str) -> Column:
    columns = as_columns(values, source)
    if len(columns) != 1:
        raise ValueError(
            f"{source} has {len(columns)} columns, and without outcomes nothing says "
            "which is the risk. Pass that one alone, as in predict_proba(X)[:, 1]."
        )
    return columns[0]


def _check_risks(column: Column, source: str, rule: DecisionRule) -> None:
    """Check a model's risks. The blind one may be a fixed rule of 0 and 1."""
    risks = to_numbers(column, source)
    check_finite(risks.min(), risks.max(), source)
    check_probabilities(risks.min(), risks.max(), source)
    if source == "y_personalized" and not ((risks > 0) & (risks < 1)).any():
        raise ValueError(
            f"{argument(source)} holds only 0 and 1, but it is taken for each row's "
            "true risk. Pass the output of predict_proba, not decisions."
        )
    if rule.capacity is not None:
        check_ranks_rows([risks], source)
