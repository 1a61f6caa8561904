import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sklearn_bop import Audit, AuditCurve, AuditWarning, Review, audit_predictions
from sklearn_bop._tally.metrics import METRICS

FORMATS = Path(__file__).parent / "formats"
WORDING = {"caveats", "reason", "next_step", "choices_made"}
VERSIONS = {"format_version", "sklearn_bop_version"}


def refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


def assert_holds(stored, fresh):
    """Every stored field is still there, to rounding; new ones may have appeared."""
    if isinstance(stored, dict):
        if "notes" in stored:
            kept = {caveat["text"] for caveat in fresh["recorded_caveats"]}
            assert kept >= {*stored["notes"], *stored.get("warnings", ())}
        for name in stored.keys() - WORDING - VERSIONS - {"notes", "warnings"}:
            assert_holds(stored[name], fresh[name])
    elif isinstance(stored, list):
        for one, other in zip(stored, fresh, strict=True):
            assert_holds(one, other)
    else:
        assert fresh == (pytest.approx(stored) if type(stored) is float else stored)


@pytest.mark.parametrize(
    "sample",
    [f"v1-{kind}" for kind in ("counts", "moments", "ranks", "custom")]
    + [f"v2-{kind}" for kind in ("clustered", "weighted", "sequential", "placebos")]
    + [f"v3-{kind}" for kind in ("capacity", "means", "classes", "curve")]
    + [f"v4-{kind}" for kind in ("censored", "span", "cutoff", "crossed", "review")],
)
def test_every_format_opens_whole(sample):
    text = (FORMATS / f"{sample}.json").read_text(encoding="utf-8")
    kind = {"curve": AuditCurve, "review": Review}.get(sample[3:], Audit)
    # This code follows from the sums, and the case that it stood for has its own now.
    stored = (
        text.replace('"blind_spot"', '"pooled_classes"')
        if "classes" in sample
        else text
    )
    assert_holds(json.loads(stored), json.loads(kind.from_json(text).to_json()))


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
    assert json.loads(text, parse_constant=refuse)["format_version"] == 4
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
        ('"format_version": 4', '"format_version": 99', "Upgrade"),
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


def document_of(metric, **settings):
    rng = np.random.default_rng(0)
    y, blind, own, weight = rng.random((4, 400))
    if settings.pop("sampled", False):
        settings |= {"sample_weight": weight, "clusters": np.arange(400) // 8}
    groups = np.arange(400) % 2
    audit = audit_predictions(
        y > 0.5, blind, own, group_features=groups, metric=metric, **settings
    )
    return json.loads(audit.to_json())


DECISIONS = {"metric": "net_benefit", "threshold": 0.3}


@pytest.mark.parametrize(
    ("settings", "part", "edit"),
    [
        ({"metric": "brier"}, "sums", {"gain": 5}),
        ({"metric": "brier"}, "sums", {"gain": 0.3}),
        ({"metric": "brier"}, "sums", {"blind": 3, "personalized": 3, "gain": 0}),
        ({"metric": "brier"}, "sums", {"squares": 300}),
        ({"metric": "log_loss"}, "sums", {"blind": -3, "personalized": -3, "gain": 0}),
        ({"metric": "squared_error"}, "sums", {"cubes": 1e6}),
        ({"metric": "squared_error"}, "sums", {"n": 1}),
        ({"metric": "squared_error"}, "sums", {"n": 0}),
        ({"metric": np.subtract}, "sums", {"gain": 1}),
        ({"metric": "roc_auc"}, "sums", {"variance": 0.5}),
        ({"metric": "roc_auc"}, "sums", {"third_cumulant": 0.5}),
        (DECISIONS, "by_class", {"wins": [0, 0]}),
        (DECISIONS | {"sampled": True}, "sampling", {"weight": [1e4, 1e4]}),
        (DECISIONS | {"sampled": True}, "sampling", {"gain": [1e3, 0]}),
        (DECISIONS | {"sampled": True}, "sampling", {"blind": [0, 0]}),
        (DECISIONS | {"sampled": True}, "sampling", {"clusters": 1000}),
        (DECISIONS | {"sampled": True}, "sampling", {"powers": [0] * 30}),
    ],
)
def test_sums_that_no_rows_could_give(settings, part, edit):
    document = document_of(**settings)
    Audit.from_json(json.dumps(document))
    document["groups"][0][part] |= edit
    with pytest.raises(ValueError, match="contradict"):
        Audit.from_json(json.dumps(document))


@pytest.mark.filterwarnings("ignore::sklearn_bop.AuditWarning")
@pytest.mark.parametrize("metric", [*METRICS, np.subtract])
def test_real_sums_are_never_refused(metric):
    rng = np.random.default_rng(0)
    for _ in range(15):
        n = rng.choice([1, 2, 7, 60])
        y, scale = rng.integers(2, size=n), 10.0 ** rng.integers(-9, 9)
        blind, own = rng.random((2, n)).round(rng.choice([0, 1, 9]))
        own = rng.choice([0, 1e-9, 1]) * (own - blind) + blind
        settings = {"metric": metric, "group_features": rng.integers(3, size=n)}
        if "error" in str(metric) or callable(metric):
            y, blind, own = y * scale, blind * scale + rng.choice([0, 1e6]), own * scale
        elif METRICS[metric].prediction == "label":
            settings["threshold"] = 0.3
        if metric != "roc_auc" and rng.random() < 0.7:
            settings["sample_weight"] = (
                scale * rng.lognormal(0, 3, n) * (np.arange(n) % 5 != 1)
            )
            settings["clusters"] = (
                rng.integers(9, size=n) if rng.random() < 0.5 else None
            )
        audit = audit_predictions(y, blind, own.clip(0, None), **settings)
        assert Audit.from_json(audit.to_json()) == audit


def test_skops_loads_an_audit(from_counts):
    import skops.io

    audit = from_counts({"x": (50, 0, 20)})
    saved = skops.io.dumps(audit)
    assert (
        skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved)) == audit
    )
