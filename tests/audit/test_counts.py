import re
import sqlite3
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from sklearn_bop import audit_counts, audit_predictions

TABLE = {
    "g": ["a", None],
    "n": [50, 30],
    "blind_errors": [10, 6],
    "wins": [6, 1],
    "losses": [2, 3],
}


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_the_manuals_sql_gives_the_audit_of_the_rows(engine):
    page = (Path(__file__).parents[2] / "docs/rows.md").read_text(encoding="utf-8")
    (query,) = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    rng = np.random.default_rng(0)
    names = ["outcome", "blind", "personalized"]
    scored = pd.DataFrame(rng.integers(3, size=(600, 3)), columns=names)
    scored["sex"], scored["race"] = rng.choice(["F", "M", None], (2, 600))
    if engine == "duckdb":
        table = duckdb.sql(query)
    else:
        connection = sqlite3.connect(":memory:")
        scored.to_sql("scored", connection)
        table = pd.read_sql(query, connection)
        connection.close()
    # The default margin rests on the classes' shares, which counts do not give.
    groups = {"group_features": ["sex", "race"], "margin": 0.03}
    expected = audit_predictions(*names, data=scored, **groups)
    assert audit_counts(table, **groups) == expected
    assert audit_counts(table, **groups).impact == expected.impact


def test_lines_of_one_group_add_up():
    twice = pl.concat([pl.DataFrame(TABLE)] * 2).lazy()
    assert audit_counts(twice, group_features="g").by_group["n"].tolist() == [60, 100]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"wins": [6, 7]}, "No rows could give the counts in row 1"),
        ({"losses": [41, 3]}, "No rows could give the counts in row 0"),
        ({"n": [50, 30.5]}, "'n' must hold counts, but row 1"),
        ({"wins": [None, 1]}, "'wins' must hold counts, but row 0"),
        ({"losses": [-1, 1]}, "must hold counts"),
        ({"n": [50]}, "inconsistent"),
    ],
)
def test_impossible_counts(change, message):
    with pytest.raises(ValueError, match=message):
        audit_counts(TABLE | change, group_features="g")


def test_only_right_or_wrong_metrics_can_be_counted():
    with pytest.raises(ValueError, match="metric must be one of 'accuracy'"):
        audit_counts(TABLE, group_features="g", metric="net_benefit")
