"""How time and memory grow with the rows, the groups and the attributes."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
from numpy.testing import assert_allclose, assert_equal

from sklearn_bop import audit_predictions
from workloads.isolated import audit_parquet, in_fresh_process
from workloads.measuring import Row, allocated, at_most, duration, side_by_side, size
from workloads.predictions import (
    ATTRIBUTES,
    OUTCOMES,
    VALUES,
    as_text,
    outcomes,
    with_integers,
)


def _auditing(columns):
    attributes = {name: v for name, v in columns.items() if name not in OUTCOMES}
    given = [columns[name] for name in OUTCOMES]
    return lambda: audit_predictions(*given, group_features=attributes).by_group


def _growth(work, peer, large, small, groups, target=12):
    def check(*tables):
        assert_equal([len(table["n"]) for table in tables], groups)

    large, small = _auditing(large), _auditing(small)
    times = side_by_side(large, small, check=check, repeats=7)
    yield at_most(f"Time of an audit, {work}", peer, times, target)
    memory = allocated(large), allocated(small)
    yield at_most(f"Memory of an audit, {work}", peer, memory, target, size)


def with_more_rows(settings):
    large, small = with_integers(10_000_000), with_integers(1_000_000)
    yield from _growth("10M rows", "1M rows", large, small, [40, 40])


def with_more_groups(settings):
    def rows(groups):
        rng = np.random.default_rng(0)
        return outcomes(100 * groups, rng) | {"g": np.arange(100 * groups) % groups}

    work = "10,000 groups of 100 rows"
    yield from _growth(work, "1,000 groups", rows(10_000), rows(1000), [10_000, 1000])


def with_twenty_attributes(settings):
    # The same 1,000 groups either way, among 100^2 or 100^20 possible ones.
    rng = np.random.default_rng(0)
    group = rng.permutation(1_000_000) % 1000
    values = rng.permuted(np.tile(np.arange(1000) % 100, (20, 1)), axis=1)
    values[:2] = np.divmod(rng.choice(100**2, 1000, replace=False), 100)
    wide, narrow = (
        outcomes(len(group), rng) | {f"a{i}": values[i][group] for i in range(count)}
        for count in (20, 2)
    )
    work = "1M rows, 20 attributes of 100 values"
    yield from _growth(work, "2 attributes", wide, narrow, [1000, 1000])


def from_parquet(settings):
    shape = [len(values) for values in VALUES.values()]
    n, net = np.zeros((2, np.prod(shape)))
    with TemporaryDirectory() as folder:
        path = Path(folder) / "predictions.parquet"
        with pq.ParquetWriter(path, as_text(with_integers(1)).schema) as writer:
            for seed in range(100):
                columns = with_integers(1_000_000, seed)
                writer.write_table(as_text(columns))
                y, blind, personalized = map(columns.get, OUTCOMES)
                group = np.ravel_multi_index([columns[a] for a in ATTRIBUTES], shape)
                n += np.bincount(group)
                net += np.bincount(group, 1 * (personalized == y) - (blind == y))
        for engine in ("Polars", "DuckDB"):
            bop, rows, time, peak = in_fresh_process(audit_parquet, engine, path)
            assert_allclose([bop, rows], [(net / n).min(), n.sum()], rtol=1e-12)
            work = f"Peak memory of the process, 100M rows of Parquet in {engine}"
            result = f"done in {duration(time)}"
            yield Row(work, size(peak), "", "", result, "under 1 GB", peak < 1e9)
