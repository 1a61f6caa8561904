"""Put the steps before a model that let it read text, gaps and dates."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.validation import validate_data

from sklearn_bop import _limits
from sklearn_bop._arguments import check_count
from sklearn_bop._arrays import Floats
from sklearn_bop._data.codes import factorize, to_numbers
from sklearn_bop._data.columns import Column, column_names
from sklearn_bop._data.groups import looks_continuous
from sklearn_bop._data.values import canonical, value_order
from sklearn_bop._pickles import Stored
from sklearn_bop._results.groups import PRIVATE
from sklearn_bop._twins.inspection import (
    accepts_nan,
    encodes_text,
    is_plain,
    needs_full_rank,
    reads_categories,
)
from sklearn_bop._twins.tables import Layout, as_table, container, read_column

_EPOCH = datetime.datetime(1970, 1, 1)
_DAY = datetime.timedelta(days=1)


def make_table_pipeline(
    estimator: Any,
    X: Any,
    *,
    group_features: Sequence[str | int] | str | int,
    group_bins: Mapping[Any, Sequence[float]] | None = None,
    min_frequency: int = PRIVATE,
) -> Pipeline:
    """Make a Pipeline in which an estimator can read a table of text, gaps and dates.

    Numbers are standardized. A gap becomes the median, and gets an indicator column.
    Dates and durations count as numbers of days. Text is one-hot encoded, with all but
    the 99 most common values of a column pooled. A model that fails on redundant
    columns, such as Cox's, gets no indicators of gaps, and none for a first value.

    Parameters
    ----------
    estimator : classifier or regressor
        The last step, which needs only to read numbers.
    X : data frame or array-like of shape (n_samples, n_features)
        The table. Only the kinds of its columns, and their gaps, are read here.
    group_features : list of str or int
        The attributes. Each of their values gets a column, even if it is a number.
        One with over 20 whole numbers is also read as a quantity, and one with over 10
        numbers, some of them fractions, only as a quantity.
    group_bins : dict, optional
        As in `PersonalizationAuditor`. An attribute with bins stays a number.
    min_frequency : int, default=11
        Values of a text feature that fewer training rows hold are pooled and
        forgotten, so that the fitted model lists nobody's name or record number. A
        column of numbers with fewer gaps gets no indicator of them.

    Returns
    -------
    Pipeline
        The unfitted steps, ending with `estimator`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_bop import PersonalizationAuditor, make_table_pipeline
    >>> from sklearn_bop.datasets import make_personalization
    >>> X, y = make_personalization(random_state=0)
    >>> X["ward"] = ["day", "night", None, "day"] * (len(X) // 4)
    >>> attributes = ["sex", "age_group"]
    >>> model = make_table_pipeline(LogisticRegression(), X, group_features=attributes)
    >>> auditor = PersonalizationAuditor(model, group_features=attributes, cv=3)
    >>> auditor.fit(X, y).audit().verdict
    'refuted'
    """
    min_frequency = check_count(min_frequency, "min_frequency", 1)
    X = as_table(X)
    if container(X) == "sparse":
        raise TypeError(
            "X is a sparse matrix, which holds only numbers. Pass the estimator as it "
            "is, without make_table_pipeline."
        )
    layout = Layout.find(X, group_features, group_bins)
    position = dict(zip(layout.attributes, layout.positions, strict=True))
    full_rank = needs_full_rank(estimator)
    as_numbers, as_codes = [], []
    for name, i in position.items():
        values = set(factorize(read_column(X, i), "X")[1]) - {None}
        quantity = name in layout.bins or looks_continuous(values, codes=False)
        # Whole numbers may be ages or codes, so a model that can gets them both ways.
        whole = name not in layout.bins and float not in map(type, values)
        if quantity:
            as_numbers.append(i)
        if not quantity or (whole and not full_rank):
            as_codes.append(i)
    features = layout.others(X) + as_numbers
    kinds = {i: _kind(read_column(X, i)) for i in features}
    for i in features:
        if kinds[i] == "number" and 0 < _count_gaps(read_column(X, i)) < min_frequency:
            kinds[i] = "almost whole"
    names = column_names(X)
    named = names is not None and all(isinstance(name, str) for name in names)

    def label(i: int) -> Any:
        return names[i] if names and named else i

    def columns(*wanted: str) -> list[Any]:
        return [label(i) for i in features if kinds[i] in wanted]

    def scaled(*before: Any, mark_gaps: bool = True) -> Pipeline:
        # Gaps often share their rows, and their indicators then repeat each other.
        mark_gaps = mark_gaps and not full_rank
        fill = SimpleImputer(
            strategy="median", add_indicator=mark_gaps, keep_empty_features=True
        )
        return make_pipeline(*before, fill, StandardScaler())

    def one_hot(min_frequency: int, max_categories: int | None) -> Pipeline:
        encoder = OneHotEncoder(
            drop="first" if full_rank else None,
            handle_unknown="infrequent_if_exist",
            max_categories=max_categories,
            sparse_output=False,
        )
        return make_pipeline(CodeValues(min_frequency), encoder)

    text = one_hot(min_frequency, _limits.FEATURE_VALUES)
    branches = [
        ("numbers", scaled(), columns("number")),
        ("filled", scaled(mark_gaps=False), columns("almost whole")),
        ("converted", scaled(AsNumbers()), columns("time", "boxed")),
        ("categories", text, columns("text", "category")),
    ]
    # A blind twin drops an attribute's own branch whole.
    branches += [(f"attribute_{i}", one_hot(1, None), [label(i)]) for i in as_codes]
    return make_pipeline(ColumnTransformer(branches), estimator)


def needs_table_pipeline(estimator: Any, X: Any, layout: Layout) -> bool:
    """Tell whether `X` has a feature that the estimator is known not to read."""
    if not is_plain(estimator) or encodes_text(estimator) or container(X) == "sparse":
        return False
    for i in layout.others(X):
        column = read_column(X, i)
        kind = _kind(column)
        if kind in ("number", "boxed"):
            if _count_gaps(column) and not accepts_nan(estimator):
                return True
        elif kind != "category" or not reads_categories(estimator, container(X)):
            return True
    return False


def _count_gaps(column: Column) -> int:
    return int(np.isnan(to_numbers(column, "X")).sum())


def _kind(column: Column) -> str:
    """Tell whether a column holds a "number", a "time", a "category" or "text".

    Numbers that are held as Python objects are "boxed".
    """
    if isinstance(column, nw.Series):
        if column.dtype.is_numeric() or column.dtype == nw.Boolean:
            return "number"
        if column.dtype in (nw.Categorical, nw.Enum):
            return "category"
    elif column.dtype.kind in "biuf":
        return "number"
    cells = (cell for cell in _cells(column) if canonical(cell) is not None)
    if isinstance(next(cells, None), datetime.date | datetime.timedelta):
        return "time"
    values = factorize(column, "X")[1]
    return "text" if any(isinstance(value, str) for value in values) else "boxed"


def _cells(column: Column) -> list[Any]:
    """List a column's cells, with times as Python's own types."""
    if isinstance(column, nw.Series):
        return column.to_list()
    if column.dtype.kind in "mM":
        column = column.astype(f"{column.dtype.kind}8[us]")
    return list(column.tolist())


class AsNumbers(Stored, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Turn cells into floats: durations into days, and dates into days since 1970."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Record the columns."""
        validate_data(self, X, skip_check_array=True)
        return self

    def transform(self, X: Any) -> Floats:
        """Return the numbers, with NaN for a gap."""
        columns = (_cells(read_column(X, i)) for i in range(X.shape[1]))
        return np.column_stack([list(map(_number, cells)) for cells in columns])


def _number(cell: Any) -> float:
    if (value := canonical(cell)) is None:
        return np.nan
    if not isinstance(value, str):
        return float(value)
    if isinstance(cell, datetime.timedelta):
        return cell / _DAY
    if not isinstance(cell, datetime.date):
        raise ValueError(
            f"A column of numbers or dates holds the text {cell!r}. Convert the whole "
            "column, as pandas.to_numeric or pandas.to_datetime does."
        )
    if not isinstance(cell, datetime.datetime):
        return float((cell - _EPOCH.date()).days)
    if cell.tzinfo is not None:
        cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    return float((cell - _EPOCH) / _DAY)


class CodeValues(Stored, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Number each column's values in order. All rare and new ones get the next number.

    Unlike scikit-learn's encoders, it keeps no list of the rare values, and takes any
    mix of text, numbers and missing values.
    """

    def __init__(self, min_frequency: int = 1) -> None:
        self.min_frequency = min_frequency

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the values that at least `min_frequency` rows hold."""
        validate_data(self, X, skip_check_array=True)
        self.values_ = []
        for i in range(X.shape[1]):
            codes, values = factorize(read_column(X, i), "X")
            common = np.flatnonzero(np.bincount(codes) >= self.min_frequency)
            self.values_.append(sorted((values[j] for j in common), key=value_order))
        return self

    def transform(self, X: Any) -> NDArray[np.intp]:
        """Return the number of each cell's value."""
        columns = []
        for i, known in enumerate(self.values_):
            number = {value: j for j, value in enumerate(known)}
            codes, values = factorize(read_column(X, i), "X")
            numbers = np.array([number.get(value, len(known)) for value in values])
            columns.append(numbers[codes])
        return np.column_stack(columns)
