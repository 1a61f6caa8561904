"""--sequential, --previous, and plans from stored audits."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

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


def n_stored():
    return Audit.from_json(Path("audit.json").read_text()).by_group["n"].sum()


@pytest.mark.parametrize(
    "flags", ["", "--sequential", "--weights age", "--metric squared_error"]
)
def test_a_batch_is_not_stored_twice(flags, scored, start, add):
    rows = scored.assign(old=scored["age"] / 7) if "error" in flags else scored
    start(rows[:60], *flags.split())
    flags = *flags.split(), "--output", "audit.json"
    assert add(rows[60:], *flags).status == 0
    before = Path("audit.json").read_text()
    for batch in rows[:60], rows[60:], rows[:60].sample(frac=1, random_state=0):
        assert "--overrule repeated_batch" in add(batch, *flags).error
    assert Path("audit.json").read_text() == before


def test_a_void_batch_leaves_the_total_as_it_was(scored, start, add):
    start(scored[:60], "--sequential")
    before = Path("audit.json").read_text()
    batch = scored[60:].assign(patient_id=np.arange(60) // 3)
    assert "--overrule repeated_ids" in add(batch, "--output", "audit.json").error
    assert Path("audit.json").read_text() == before
    assert add(batch).audit.recommendation.blockers == ("repeated_ids",)
    add(batch, "--output", "audit.json", "--overrule", "repeated_ids")
    assert n_stored() == 120


@pytest.mark.parametrize("failing", ["fsync", "replace"])
@pytest.mark.parametrize("page", ["old.html", "new.html"])
def test_no_file_changes_unless_all_do(failing, page, scored, start, add, monkeypatch):
    start(scored[:60], "--sequential", "--html", "old.html")
    real, calls = getattr(os, failing), itertools.count(1)

    def fail_second_time(*args):
        if next(calls) == 2:
            raise OSError("No space left on device")
        return real(*args)

    def reports():
        kinds = ".json", ".html", ".tmp"
        return {p: p.read_bytes() for p in Path().iterdir() if p.suffix in kinds}

    before = reports()
    monkeypatch.setattr(os, failing, fail_second_time)
    result = add(scored[60:], "--output", "audit.json", "--html", page)
    assert "No space" in result.error
    assert reports() == before


def test_a_repeat_that_is_written_elsewhere_is_void(scored, start, add):
    start(scored, "--sequential")
    assert add(scored).audit.recommendation.blockers == ("repeated_batch",)


def test_overruling_a_repeat_holds_for_one_run(scored, start, add):
    start(scored, "--sequential")
    flags = "--output", "audit.json"
    assert add(scored, *flags, "--overrule", "repeated_batch").status == 0
    assert add(scored, *flags).status == 2
    assert n_stored() == 240
    assert add(scored[:60]).audit.recommendation.blockers == ()


def test_small_batches_may_agree_by_chance(scored, start, add):
    start(scored[:2], "--sequential")
    result = add(scored[:2], "--output", "audit.json")
    assert (result.status, n_stored()) == (0, 4)
    assert "warning: " in result.err


def test_a_run_waits_for_another_and_adds_to_its_total(scored, start, save):
    start(scored[:40], "--sequential")
    words = "audit", save(scored[80:], "last.csv"), *NEXT.split(), "--output=audit.json"
    with FileLock(".audit.json.lock"):
        command = [sys.executable, "-m", "sklearn_bop", *words]
        waiting = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        said = waiting.stderr.readline()
        start(scored[:80], "--sequential")
    waiting.communicate(timeout=120)
    assert "Waiting" in said
    assert (waiting.returncode, n_stored()) == (0, 120)


def test_a_total_that_cannot_be_locked_is_left_alone(scored, start, add):
    start(scored[:60], "--sequential")
    Path(".audit.json.lock").mkdir()
    assert "Cannot lock" in add(scored[60:], "--output", "audit.json").error
    assert n_stored() == 60


def test_adding_to_a_fixed_audit_is_a_second_look(scored, start, add):
    start(scored[:60])
    result = add(scored[60:])
    assert sum(result.sizes.values()) == 120
    assert "second_look" in result.json["caveat_codes"]
    assert "--sequential" in result.err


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
    assert list(row)[-4:] == ["notes", "spread", "sequential", "n_arrivals"]
