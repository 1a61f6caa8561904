"""--require, for the findings."""

import pandas as pd
import pytest


def rows(**groups):
    """Make rows from each group's counts of "y old new", such as {"101": 5}."""
    return pd.DataFrame(
        [
            (name, *map(int, kind))
            for name, counts in groups.items()
            for kind, n in counts.items()
            for _ in range(n)
        ],
        columns=["group", "y", "old", "new"],
    )


LEVEL = {"111": 400, "000": 400, "100": 100, "011": 100}
HELPED = LEVEL | {"101": 50, "010": 50}
RARE = {"111": 60, "100": 40, "000": 700, "011": 200}
# Trading false alarms for missed cases, and the reverse, at the same accuracy.
MISSES_MORE = RARE | {"110": 30, "010": 30}
FINDS_MORE = RARE | {"101": 30, "001": 30}


@pytest.mark.parametrize(
    ("groups", "flags", "status", "reason"),
    [
        ({"a": LEVEL}, "negligible", 0, "is met: the finding is 'negligible'."),
        ({"a": LEVEL}, "negligible --margin 0", 1, "'undecided', not 'negligible'"),
        ({"a": HELPED}, "negligible", 1, "'helps_on_average', not 'negligible'"),
        ({"a": HELPED}, "helps-on-average", 0, "the finding is 'helps_on_average'."),
        ({"a": LEVEL}, "helps-on-average", 1, "the finding is 'negligible'"),
        ({"a": HELPED, "b": {"110": 9}}, "helps-on-average", 1, "shown to harm b"),
        (
            {"a": HELPED, "b": {"110": 9}},
            "helps-on-average --min-group-size 20",
            1,
            "shown to harm b",
        ),
        ({"a": LEVEL, "b": {"110": 9}}, "negligible", 0, "shown to harm b"),
        (
            {"a": LEVEL, "b": {"101": 9}},
            "negligible --margin 0.05 --min-group-size 20",
            1,
            "more than the margin is gained by b",
        ),
        ({"a": {"000": 900, "100": 100}}, "negligible", 1, "can see little"),
        ({"a": FINDS_MORE}, "negligible --margin 0.03", 1, "rare class for a"),
        ({"a": MISSES_MORE}, "negligible --margin 0.03", 0, "rare class"),
        ({"a": MISSES_MORE | {"010": 300}}, "helps-on-average", 1, "rare class"),
        (
            {"a": MISSES_MORE | {"010": 300}},
            "helps-on-average --metric net_benefit --threshold 0.3",
            0,
            "rare class",
        ),
        ({"a": MISSES_MORE | {"010": 300}}, "certified", 0, "rare class"),
        (
            {"a": {"000": 9}},
            "negligible --metric false_negative_rate",
            1,
            "there is no finding",
        ),
    ],
)
def test_requirements(groups, flags, status, reason, save, audit):
    result = audit(save(rows(**groups)), "--require", *flags.split())
    assert result.status == status, result.err
    assert reason in result.err.splitlines()[-1]


def test_an_alert_is_printed_whole(save, audit):
    path = save(rows(a=MISSES_MORE | {"010": 300}))
    result = audit(path, "--require", "not-refuted")
    assert f"warning: {result.audit.caveats[0]}" in result.err
    assert "--metric net_benefit" in result.err


def test_a_batch_added_twice_is_not_negligible(save, audit, tmp_path):
    path, stored = save(rows(a=LEVEL | {"101": 9, "110": 9})), tmp_path / "first.json"
    flags = "--sequential", "--margin", "0.05", "--require", "negligible"
    assert audit(path, *flags, "--output", stored).status == 0
    result = audit(path, *flags, "--previous", stored)
    assert result.status == 1
    assert "added twice" in result.err.splitlines()[-1]
