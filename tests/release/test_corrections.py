"""The comparison lets additions and the listed corrections pass, and nothing else."""

from copy import deepcopy

import pytest

from .commands import SCORED
from .corrections import Fresh, differences, unexplained
from .observing import table
from .releases import SECOND

pytestmark = pytest.mark.release


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ({"a": [1.0, float("nan")]}, {"a": [1.0, float("nan")], "b": 2}, True),
        (table({"a": [1]}), table({"a": [1], "b": [2]}), True),
        (table({"a": [1]}), table({"b": [2], "a": [1]}), False),
        ({"a": None}, {}, False),
        ([1], [1, 2], False),
        (0.1, 0.100001, False),
        (0.1, float("nan"), False),
        (True, 1, False),
    ],
)
def test_comparison_allows_only_additions(old, new, kept):
    assert (not list(differences(old, new))) == kept


STACKED = "audit stacked.csv --target y --groups sex --blind old --personalized new"
HELPED = STACKED.replace("stacked", "helped")
AS_CSV = f"audit harmed.csv {SCORED} --format csv"
MARGIN, FINDING = "audit/impact/margin", "audit/impact/finding"
NOBODY = {"selection": [], "score": 0.5}
ALL_OPEN = ["inconclusive"] * 6
AUDIT, MODEL, NEVER = Fresh.AUDIT, Fresh.MODEL_AND_AUDIT, len(Fresh)


@pytest.mark.parametrize(
    ("kind", "name", "changes", "allowed_from"),
    [
        ("audits", "certified", {MARGIN: 0.0, FINDING: "undecided"}, AUDIT),
        ("audits", "certified", {MARGIN: 0.9}, NEVER),
        ("audits", "certified", {FINDING: "undecided"}, NEVER),
        ("audits", "margin", {MARGIN: 0.0}, NEVER),
        ("commands", AS_CSV, {"csv/margin": [0.0] * 6}, AUDIT),
        ("commands", AS_CSV, {"csv/finding": ["negligible"] * 6}, NEVER),
        ("models", "selective", {"audits/audit_/impact/margin": 0.0}, MODEL),
        ("commands", f"{STACKED} --require not-refuted", {"exit status": 1}, AUDIT),
        ("commands", f"{STACKED} --require not-refuted", {"exit status": 2}, NEVER),
        ("commands", f"{HELPED} --require helps-on-average", {"exit status": 1}, NEVER),
        ("models", "selective, void: training rows", NOBODY, MODEL),
        ("models", "selective, void: training rows", {"score": 0.5}, NEVER),
        ("models", "selective, frozen", NOBODY, NEVER),
        ("models", "selective", NOBODY, NEVER),
        ("models", "selective", NOBODY | {"grounds/status": ALL_OPEN}, MODEL),
        ("models", "cv", {"audits/out of fold/bop_interval": [-1.0, 1.0]}, AUDIT),
        ("models", "selective", {"audits/audit_/bop_interval": [-1.0, 1.0]}, MODEL),
        ("audits", "out of fold", {"audit/bop_interval": [-1.0, 1.0]}, AUDIT),
        ("audits", "out of fold", {"audit/by_group/status": ALL_OPEN}, AUDIT),
        ("audits", "out of fold", {"audit/verdict": "certified"}, NEVER),
        ("audits", "out of fold", {FINDING: "negligible"}, NEVER),
        ("models", "cv", {"audits/out of fold/bop_interval": [0.0, 0.0]}, NEVER),
        ("models", "cv", {"audits/out of fold/bop": 0.5}, NEVER),
        ("models", "cv", {"audits/held out/bop_interval": [-1.0, 1.0]}, NEVER),
        ("models", "cv", {"folds/test/pvalue": 1.0}, AUDIT),
        ("models", "cv", {"folds/test/pvalue": 0.01}, NEVER),
    ],
)
def test_corrections_are_narrow(released, kind, name, changes, allowed_from):
    old = released[SECOND][kind][name]["seen"]
    new = deepcopy(old)
    for place, value in changes.items():
        *path, last = place.split("/")
        holder = new
        for key in path:
            holder = holder[key]
        holder[last] = value
    for fresh in Fresh:
        allowed = not unexplained(old, new, SECOND, name, fresh)
        assert allowed == (fresh >= allowed_from), fresh
