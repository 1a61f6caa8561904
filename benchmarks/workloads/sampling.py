"""Weighted and clustered audits against hand-written group-bys."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from numpy.testing import assert_allclose

from sklearn_bop import audit_predictions
from workloads.isolated import audit_parquet, in_fresh_process
from workloads.measuring import Row, at_most, duration, side_by_side, size
from workloads.predictions import ATTRIBUTES, OUTCOMES, VALUES, as_text, outcomes
from workloads.tallies import LARGE, pandas_gain, polars_gain


def people(n, n_people, seed=0):
    """Return weighted rows of people, of whom a few move to another age band."""
    rng = np.random.default_rng(seed)
    person = rng.integers(n_people, size=n)
    shape = [len(values) for values in VALUES.values()]
    group = (person + (rng.random(n) < 0.01)) % np.prod(shape)
    attributes = dict(zip(ATTRIBUTES, np.unravel_index(group, shape), strict=True))
    extra = {"person": person, "weight": rng.lognormal(size=n)}
    return as_text(outcomes(n, rng) | attributes | extra)


def _pandas_weighted(frame):
    terms = frame[[*ATTRIBUTES, "weight"]].assign(
        gain=pandas_gain(frame) * frame.weight
    )
    sums = terms.groupby(ATTRIBUTES, sort=False).sum()
    return (sums.gain / sums.weight).min()


def _polars_weighted(frame):
    terms = frame.lazy().with_columns(gain=polars_gain() * pl.col("weight"))
    sums = terms.group_by(ATTRIBUTES).agg(pl.col("gain", "weight").sum()).collect()
    return (sums["gain"] / sums["weight"]).min()


def _pandas_two_levels(frame):
    keys = [frame[name] for name in [*ATTRIBUTES, "person"]]
    parts = pandas_gain(frame).groupby(keys, sort=False).agg(s="sum", n="size")
    s, n = parts.s.astype(float), parts.n
    sums = (
        parts.assign(s=s, ss=s * s, sn=s * n, nn=n * n).groupby(level=ATTRIBUTES).sum()
    )
    return (sums.s / sums.n).min()


def _polars_two_levels(frame):
    parts = frame.lazy().with_columns(s=polars_gain()).group_by(*ATTRIBUTES, "person")
    s, n = pl.col("s"), pl.col("n")
    parts = parts.agg(s.sum(), n=pl.len()).with_columns(ss=s * s, sn=s * n, nn=n * n)
    sums = parts.drop("person").group_by(ATTRIBUTES).sum().collect()
    return (sums["s"] / sums["n"]).min()


def _against(peers, work, peer_name, target, **sampling):
    table = people(LARGE, LARGE // 10)
    for library, peer in zip(("pandas", "Polars"), peers, strict=True):
        frame = table.to_pandas() if library == "pandas" else pl.from_arrow(table)

        def ours(frame=frame):
            audit = audit_predictions(
                *OUTCOMES, group_features=ATTRIBUTES, data=frame, **sampling
            )
            return audit.by_group["gain"][0]

        times = side_by_side(
            ours, lambda f=frame, p=peer: p(f), check=assert_allclose, repeats=5
        )
        yield at_most(f"{work}, in {library}", peer_name, times, target)


def with_weights(settings):
    peers, work = (_pandas_weighted, _polars_weighted), "An audit of 10M weighted rows"
    yield from _against(
        peers, work, "a weighted group-by", 1.25, sample_weight="weight"
    )


def with_clusters(settings):
    peers = _pandas_two_levels, _polars_two_levels
    work = "An audit of 10M rows in 1M clusters"
    yield from _against(peers, work, "a two-level group-by", 1.5, clusters="person")


def clusters_from_parquet(settings):
    for millions in (1, 10):
        with TemporaryDirectory() as folder:
            path = Path(folder) / "predictions.parquet"
            with pq.ParquetWriter(path, people(1, 1).schema) as writer:
                for seed in range(100):
                    writer.write_table(people(10**6, millions * 10**6, seed))
            _, n, time, peak = in_fresh_process(audit_parquet, "DuckDB", path, "person")
        assert n == 100_000_000
        work = f"Peak memory, 100M rows of Parquet in {millions}M clusters, in DuckDB"
        done = f"done in {duration(time)}"
        yield Row(work, size(peak), "", "", done, "under 2 GB", peak < 2e9)
