"""The command on a large CSV, against the script that a user would write instead."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.testing import assert_allclose

from workloads.measuring import at_most, size

# Appended to each side. On Linux, getrusage would report the parent's peak if higher.
PEAK = """
import pathlib, resource
status = pathlib.Path("/proc/self/status")
if status.exists():
    print(1024 * int(status.read_text().partition("VmHWM:")[2].split()[0]))
else:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
COMMAND = """
import sys
from sklearn_bop._cli import launch
flags = "--target y --groups sex,region --blind old --personalized new --format json"
sys.argv[1:] = ["audit", sys.argv[1], *flags.split()]
assert launch() == 0
"""
TRAINING = """
import sys
from sklearn_bop._cli import launch
flags = "--target y --groups sex --features a,b,c,d,e --placebos 0 --format json"
sys.argv[1:] = ["audit", sys.argv[1], *flags.split()]
assert launch() == 0
"""
SCRIPT = """
import sys, polars as pl
old, new = (pl.col(name) == pl.col("y") for name in ("old", "new"))
groups = pl.read_csv(sys.argv[1]).group_by("sex", "region")
sums = groups.agg(n=pl.len(), wins=(new & ~old).sum(), losses=(old & ~new).sum())
print(min((wins - losses) / n for *_, n, wins, losses in sums.rows()))
"""


class Run(NamedTuple):
    answer: object
    seconds: float
    peak: int


def _run(code, path):
    start = perf_counter()
    command = [sys.executable, "-c", code + PEAK, path]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    answer, _, peak = output.rstrip().rpartition(b"\n")
    return Run(json.loads(answer), perf_counter() - start, int(peak))


def _take_turns(first, second):
    """Run two programs, each with its file, five times. Return each one's medians."""
    turns = [(_run(*first), _run(*second)) for _ in range(5)]
    return [
        Run(
            runs[0].answer,
            median(run.seconds for run in runs),
            median(run.peak for run in runs),
        )
        for runs in zip(*turns, strict=True)
    ]


def against_a_polars_script(settings):
    rng, n = np.random.default_rng(0), 3_000_000
    y = rng.integers(2, size=n)
    regions = pl.Series([f"region {i}" for i in range(10)])
    columns = {
        "sex": pl.Series(["female", "male"]).gather(rng.integers(2, size=n)),
        "region": regions.gather(rng.integers(10, size=n)),
        "y": y,
        "old": np.where(rng.random(n) < 0.7, y, 1 - y),
        "new": np.where(rng.random(n) < 0.75, y, 1 - y),
    }
    with TemporaryDirectory() as folder:
        path = Path(folder) / "predictions.csv"
        pl.DataFrame(columns).write_csv(path)
        ours, theirs = _take_turns((COMMAND, path), (SCRIPT, path))
        # On a few rows, nearly all the time goes to imports and to the bounds.
        pl.DataFrame(columns).head(1_000).write_csv(path)
        ours_at_least, theirs_at_least = _take_turns((COMMAND, path), (SCRIPT, path))
    assert_allclose(ours.answer["bop"], theirs.answer, rtol=1e-9)
    peer = "A Polars script that reads and groups it"
    times = ours.seconds, theirs.seconds
    yield at_most("The command on a CSV of 3M predictions", peer, times, 1.5)
    times = ours_at_least.seconds, theirs_at_least.seconds
    yield at_most("The same on 1,000 rows", "The same script", times, 1.5)
    peaks = ours.peak, theirs.peak
    yield at_most("Its peak memory on 3M rows", "The script's", peaks, 1, size)


def training_on_a_wide_file(settings):
    """Train on five columns of a CSV, with and without 5,000 others beside them."""
    rng, n = np.random.default_rng(0), 5_000
    features = pl.DataFrame(rng.normal(size=(n, 5)).round(3), schema=list("abcde"))
    narrow = features.with_columns(
        y=rng.integers(2, size=n), sex=rng.choice(["female", "male"], n)
    )
    wide = narrow.hstack(pl.DataFrame(rng.normal(size=(n, 5_000)).round(3)))
    with TemporaryDirectory() as folder:
        paths = Path(folder) / "wide.csv", Path(folder) / "narrow.csv"
        wide.write_csv(paths[0])
        narrow.write_csv(paths[1])
        on_wide, on_narrow = _take_turns((TRAINING, paths[0]), (TRAINING, paths[1]))
    assert on_wide.answer == on_narrow.answer
    times = on_wide.seconds, on_narrow.seconds
    work = "Training with `--features`, on a CSV with 5,000 unused columns"
    yield at_most(work, "The same CSV without them", times, 2)
