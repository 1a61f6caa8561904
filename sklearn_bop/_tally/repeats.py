"""Let Polars count the rows that are alike, so that each is tallied once.

Polars hashes several columns of text together in the time that one takes to encode
alone, and rows of labels and attributes repeat a great deal.
"""

from dataclasses import replace

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._data.codes import is_text
from sklearn_bop._data.columns import Column
from sklearn_bop._data.rows import Prediction
from sklearn_bop._tally.sums import Integers


def distinct_rows(
    truth: Column, models: list[Prediction], attributes: dict[str, Column]
) -> tuple[Column, list[Prediction], dict[str, Column], Integers | None]:
    """Return the distinct rows and their counts, or all rows if that would not pay."""
    columns = [truth, *(model.single() for model in models), *attributes.values()]
    series = {
        f"c{i}": column
        for i, column in enumerate(columns)
        if isinstance(column, nw.Series)
        and column.implementation.is_polars()
        and (is_text(column) or column.dtype.is_numeric() or column.dtype == nw.Boolean)
    }
    if len(series) < len(columns) or not any(map(is_text, series.values())):
        return truth, models, attributes, None
    table = nw.from_dict(series).lazy().group_by(*series).agg(nw.len()).collect()
    found = (table.get_column(name) for name in table.columns)
    return (
        next(found),
        [replace(model, columns=[next(found)]) for model in models],
        {name: next(found) for name in attributes},
        next(found).to_numpy().astype(np.int64),
    )
