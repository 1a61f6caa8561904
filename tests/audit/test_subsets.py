import numpy as np
import pandas as pd
import pytest

from sklearn_bop import AuditWarning, audit_predictions


def test_rows_are_the_coarser_audits(from_counts):
    counts = {("F", 1): (80, 20, 2), ("M", 1): (70, 20, 1), ("M", 2): (4, 1, 0)}
    audit = from_counts(counts)
    table = audit.attribute_subsets()
    assert table["attributes"] == [("a",), ("b",), ("a", "b")]
    assert list(table["verdict"]) == ["certified", "inconclusive", "inconclusive"]
    assert list(table["n_groups"]) == [2, 2, 3]
    assert list(table["smallest_group"]) == [74, 4, 4]
    for row in pd.DataFrame(table).itertuples():
        coarse = audit.by(row.attributes)
        assert (row.bop, row.bop_low, row.bop_high) == (
            coarse.bop,
            *coarse.bop_interval,
        )
    assert "exploratory" in str(table)


def test_work_is_bounded():
    y = [0, 1] * 10
    attributes = np.random.default_rng(0).integers(0, 2, (20, 30))
    audit = audit_predictions(y, y, y, group_features=attributes)
    with pytest.warns(AuditWarning, match="at most 1 and the full set"):
        assert len(audit.attribute_subsets()["verdict"]) == 31
    with pytest.raises(ValueError, match="Lower max_size"):
        audit.attribute_subsets(max_size=10)
