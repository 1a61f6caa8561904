"""bop_score against other ways to find the smallest gain."""

from statistics import median

import pandas as pd
import polars as pl
from fairlearn.metrics import MetricFrame
from numpy.testing import assert_allclose
from sklearn.metrics import accuracy_score

from sklearn_bop import bop_score
from workloads.isolated import in_fresh_process, score_arrays
from workloads.measuring import at_most, faster, seconds, side_by_side
from workloads.predictions import ATTRIBUTES, OUTCOMES, as_text, with_integers

LARGE = 10_000_000


def _against(peer, frame, repeats):
    return side_by_side(
        lambda: bop_score(*OUTCOMES, group_features=ATTRIBUTES, data=frame),
        lambda: peer(frame),
        check=assert_allclose,
        repeats=repeats,
    )


def _metricframes(frame):
    blind, personalized = (
        MetricFrame(
            metrics=accuracy_score,
            y_true=frame["y"],
            y_pred=frame[model],
            sensitive_features=frame[ATTRIBUTES],
        ).by_group
        for model in OUTCOMES[1:]
    )
    return (personalized - blind).min()


def pandas_gain(frame):
    blind, personalized = (frame[model] == frame["y"] for model in OUTCOMES[1:])
    return personalized.astype("int8") - blind.astype("int8")


def polars_gain():
    blind, personalized = (pl.col(model) == pl.col("y") for model in OUTCOMES[1:])
    return personalized.cast(pl.Int8) - blind.cast(pl.Int8)


def _pandas_group_by(frame):
    keys = [frame[name] for name in ATTRIBUTES]
    return pandas_gain(frame).groupby(keys, sort=False).mean().min()


def _polars_group_by(frame):
    gains = frame.lazy().with_columns(gain=polars_gain()).group_by(ATTRIBUTES)
    return gains.agg(pl.col("gain").mean()).collect()["gain"].min()


def against_metricframe(settings):
    times = _against(_metricframes, as_text(with_integers(1_000_000)).to_pandas(), 3)
    work = "`bop_score`, 1M rows, 3 text attributes, 40 groups"
    yield faster(work, "two fairlearn `MetricFrame`s", times, 150)


def against_pandas(settings):
    times = _against(_pandas_group_by, as_text(with_integers(LARGE)).to_pandas(), 5)
    yield at_most("`bop_score`, 10M rows in pandas", "a pandas group-by", times, 1.25)


def against_polars(settings):
    times = _against(_polars_group_by, pl.from_arrow(as_text(with_integers(LARGE))), 7)
    yield at_most("`bop_score`, 10M rows in Polars", "a Polars group-by", times, 1.25)


def without_pandas(settings):
    bop, ours = in_fresh_process(score_arrays, LARGE)
    frame = pd.DataFrame(with_integers(LARGE))
    assert_allclose(bop, _pandas_group_by(frame))
    theirs = median(seconds(lambda: _pandas_group_by(frame)) for _ in range(5))
    work = "`bop_score`, 10M rows of NumPy integers, without pandas"
    yield at_most(work, "a pandas group-by of the integers", (ours, theirs), 1)
