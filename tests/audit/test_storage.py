import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sklearn_bop import Audit, AuditWarning, audit_predictions

FORMATS = Path(__file__).parent / "formats"


def refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


def assert_holds(stored, fresh):
    """Every stored field is still there, to rounding; new ones may have appeared."""
    if isinstance(stored, dict):
        for name in stored.keys() - {"format_version", "caveats"}:
            assert_holds(stored[name], fresh[name])
    elif isinstance(stored, list):
        for one, other in zip(stored, fresh, strict=True):
            assert_holds(one, other)
    else:
        assert fresh == (pytest.approx(stored) if type(stored) is float else stored)


@pytest.mark.parametrize("kind", ["counts", "moments", "ranks", "custom"])
def test_format_1_opens_whole(kind):
    text = (FORMATS / f"v1-{kind}.json").read_text(encoding="utf-8")
    assert_holds(json.loads(text), json.loads(Audit.from_json(text).to_json()))


@pytest.mark.parametrize(
    "metric", ["false_positive_rate", "log_loss", "roc_auc", np.hypot]
)
def test_round_trip(metric):
    values = [None, "None", 1, "1", 2.5, float("inf"), "é\n|", ""]
    y = np.random.default_rng(0).integers(0, 2, 80)
    y[::8] = 1
    audit = audit_predictions(
        y,
        y[::-1],
        y,
        metric=metric,
        epsilon=-0.1,
        alpha=0.01,
        group_features={"odd": values * 10, "age": range(80)},
        group_bins={"age": [40]},
    )
    text = audit.to_json()
    assert json.loads(text, parse_constant=refuse)["format_version"] == 2
    for saved in (text, "\ufeff" + text, text.encode("utf-16")):
        loaded = Audit.from_json(saved)
        assert loaded == audit
        assert loaded.to_json() == text
    pd.testing.assert_frame_equal(loaded.to_frame(), audit.to_frame())


def test_an_edited_verdict_is_recomputed(from_counts):
    text = from_counts({"x": (50, 0, 20)}).to_json().replace("refuted", "certified")
    with pytest.warns(AuditWarning, match="edited"):
        assert Audit.from_json(text).verdict == "refuted"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 2', '"format_version": 99', "Upgrade"),
        ('"format_version"', '"version"', "not an audit"),
        ("}", "", "not valid JSON"),
        ('"wins": 0', '"wins": 40', "contradict"),
        ('"wins": 0', '"wins": -1', "not all counts"),
        ('"wins": 0', '"wins": "0"', "not all numbers"),
        ('"wins": 0', '"wins": NaN', "not all numbers"),
        ('"alpha"', '"level"', "'alpha' is missing"),
        ('"alpha": 0.05', '"alpha": 5', "alpha must lie"),
        ('"accuracy"', '"f1"', "unknown"),
        ('"y"', '"x"', "repeats a group"),
        ('"y"', '["y"]', "not a value"),
    ],
)
def test_damaged_documents(from_counts, old, new, message):
    text = from_counts({"x": (50, 0, 20), "y": (5, 1, 1)}).to_json()
    with pytest.raises(ValueError, match=message):
        Audit.from_json(text.replace(old, new))
