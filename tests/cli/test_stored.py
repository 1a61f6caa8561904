"""--sequential, --previous, and plans from stored audits."""

from pathlib import Path

import numpy as np
import pytest

from sklearn_bop import Audit, plan_sample_size

NEXT = "--target y --blind old --personalized new --previous audit.json"


@pytest.fixture
def start(save, audit):
    def start(rows, *flags, **settings):
        result = audit(save(rows), "--output", "audit.json", *flags, **settings)
        assert result.status == 0, result.err

    return start


@pytest.fixture
def add(save, run):
    def add(rows, *flags):
        return run("audit", save(rows), *NEXT.split(), "--format", "json", *flags)

    return add


def test_batches_add_up_under_the_stored_settings(scored, start, add, save, audit):
    rows = scored.replace({c: {0: "no", 1: "yes"} for c in ("y", "old", "new")})
    flags = "--sequential --metric net_benefit --threshold 0.2 --pos-label yes"
    flags += " --bins age=50 --epsilon -0.1 --alpha 0.1 --min-group-size 9 --margin 0.1"
    start(rows[:100], *flags.split(), groups="group,age")
    # Each batch has one class, and only groups under --min-group-size.
    for _, batch in rows[100:].groupby("y"):
        assert add(batch, "--alpha", 0.1, "--output", "audit.json").status == 0
    whole = audit(save(rows), *flags.split(), groups="group,age").audit
    assert Audit.from_json(Path("audit.json").read_text()) == whole
    assert whole.sequential


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--alpha 0.05", "with --alpha 0.1"),
        ("--metric brier", "with --metric accuracy"),
        ("--threshold 0.5", "without --threshold"),
        ("--groups age", "with --groups group,age"),
        ("--bins age=30", "with --bins age=50"),
        ("--sequential", "without --sequential"),
        ("--weights w", "is unweighted"),
        ("--html audit.json", "only JSON may replace"),
    ],
)
def test_settings_must_match(flags, message, scored, start, add):
    start(scored, "--alpha", 0.1, "--bins", "age=50", groups="group,age")
    assert message in add(scored, *flags.split()).error


def test_a_batch_is_not_stored_twice(scored, start, add):
    start(scored, "--sequential")
    before = Path("audit.json").read_text()
    assert "hold this batch already" in add(scored, "--output", "audit.json").error
    assert Path("audit.json").read_text() == before
    assert "probably added twice" in add(scored).err


def test_adding_to_a_fixed_audit_is_a_second_look(scored, start, add):
    start(scored[:60])
    result = add(scored[60:])
    assert sum(result.sizes.values()) == 120
    assert "start again with --sequential" in result.err
    assert "start again with --sequential" in result.out


@pytest.mark.parametrize("step", [1, -1])
def test_a_group_stays_one_whether_it_reads_as_a_number_or_text(
    step, scored, start, add
):
    first, second = [
        scored[:60].assign(group=["1", "2"] * 30),
        scored[60:].assign(group=["1", "3+"] * 30),
    ][::step]
    start(first, "--sequential")
    result = add(second)
    assert {str(k): n for (k,), n in result.sizes.items()} == {
        "1": 60,
        "2": 30,
        "3+": 30,
    }
    assert f"first seen in this batch: group={'3+' if step == 1 else '2'}" in result.err


def test_a_sequential_plan(scored, start, run):
    start(scored, "--sequential")
    stored, words = Audit.from_json(Path("audit.json").read_text()), "plan audit.json"
    words = f"{words} --gain 0.2 --format json".split()
    expected, plan = plan_sample_size(stored, gain=0.2), run(*words).json
    assert plan["n_expected"] == expected.n_expected.tolist()
    assert plan["sequential"] is True
    fixed = run(*words, "--no-sequential").json
    assert (fixed["sequential"], "n_expected" in fixed) == (False, False)


def test_a_plan_for_a_loss(scored, start, run):
    noise = np.random.default_rng(0).normal(size=(2, 120))
    rows = scored.assign(group="a", old=noise[0], new=noise[1])
    start(rows, "--metric", "absolute_error")
    (row,) = run("plan", "audit.json", "--gain", 0.2, "--format", "csv").rows
    assert "disagreement" not in row
    assert list(row)[-3:] == ["notes", "spread", "sequential"]
