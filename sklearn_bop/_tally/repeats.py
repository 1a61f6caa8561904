"""Let Polars count the rows that are alike, so that each is tallied once.

Polars hashes several columns of text together in the time that one takes to encode
alone, and rows of labels and attributes repeat a great deal.
"""

from dataclasses import replace

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_bop._arrays import Floats
from sklearn_bop._data.codes import is_text
from sklearn_bop._data.columns import Column
from sklearn_bop._data.groups import group_rows
from sklearn_bop._data.rows import Prediction, Rows


def count_repeats(
    truth: Column,
    models: list[Prediction],
    attributes: dict[str, Column],
    weights: Floats | None,
) -> Rows | None:
    """Return the distinct rows with their counts, or None if that would not pay."""
    columns = [truth, *(model.single() for model in models), *attributes.values()]
    series = {
        f"c{i}": column
        for i, column in enumerate(columns)
        if isinstance(column, nw.Series)
        and column.implementation.is_polars()
        and (is_text(column) or column.dtype.is_numeric() or column.dtype == nw.Boolean)
    }
    if len(series) < len(columns) or not any(map(is_text, series.values())):
        return None
    sums, given = [nw.len()], dict(series)
    if weights is not None:
        given["w"] = nw.new_series("w", weights, backend=series["c0"].implementation)
        w = nw.col("w")
        # Each sum costs a tenth of the time, and most samples have no weight of 0.
        counted = nw.len() if weights.min() > 0 else (w > 0).sum()
        powers = counted, w.sum(), (w * w).sum(), (w * w * w).sum()
        sums += [power.alias(f"w{k}") for k, power in enumerate(powers)]
    table = nw.from_dict(given).lazy().group_by(*series).agg(sums).collect()
    found = (table.get_column(name) for name in table.columns)
    truth = next(found)
    blind, personalized = (replace(model, columns=[next(found)]) for model in models)
    groups = group_rows({name: next(found) for name in attributes}, {})
    repeats, *summed = (column.to_numpy() for column in found)
    weights = np.array(summed, dtype=np.float64) if summed else None
    return Rows(
        truth, blind, personalized, groups, weights, None, repeats.astype(np.int64)
    )
