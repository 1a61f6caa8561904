import csv
import io
import os
import pickle
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pytest

FLAGS = "--target y --groups group --blind old --personalized new --format json"


def with_arrow(method):
    def write(frame, path):
        with pa.CompressedOutputStream(path, method) as file:
            file.write(frame.to_csv(index=False).encode())

    return write


def with_duckdb(options):
    def write(frame, path):
        duckdb.from_arrow(pa.table(frame)).query("t", f"COPY t TO '{path}' ({options})")

    return write


WRITERS = {
    "pandas": lambda d, path: d.to_csv(path),
    "pandas, all quoted": lambda d, path: d.to_csv(
        path, sep=";", quoting=csv.QUOTE_ALL
    ),
    "pandas, UTF-16": lambda d, path: d.to_csv(path, sep="\t", encoding="utf-16"),
    "pandas, Windows": lambda d, path: d.to_csv(path, lineterminator="\r\n"),
    "gzip": lambda d, path: d.to_csv(path, compression="gzip"),
    "bz2": lambda d, path: d.to_csv(path, compression="bz2"),
    "xz": lambda d, path: d.to_csv(path, compression="xz"),
    "zip": lambda d, path: d.to_csv(path, compression="zip"),
    "zstd": with_arrow("zstd"),
    "lz4": with_arrow("lz4"),
    "openpyxl": lambda d, path: d.to_excel(Path(path), engine="openpyxl"),
    "Polars": lambda d, path: pl.from_pandas(d).write_csv(path, separator="|"),
    "Polars, Feather": lambda d, path: pl.from_pandas(d).write_ipc(path),
    "Polars, partitions": lambda d, path: pl.from_pandas(d).write_parquet(
        path, partition_by="y"
    ),
    "PyArrow": lambda d, path: pyarrow.csv.write_csv(pa.table(d), path),
    "PyArrow, partitions": lambda d, path: pyarrow.dataset.write_dataset(
        pa.table(d),
        path,
        format="parquet",
        partitioning=["group"],
        partitioning_flavor="hive",
    ),
    "DuckDB": with_duckdb("FORMAT csv"),
    "DuckDB, partitions": with_duckdb("FORMAT csv, PARTITION_BY (y, old)"),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("writer", WRITERS)
def test_what_other_libraries_write_is_read_back(writer, seed, audit):
    rng = np.random.default_rng([seed, list(WRITERS).index(writer)])
    pieces = [*",;|\t\"'\\ é東/=%#", '" ,', ', "', '""', "\n", "\n\n", "NA"]
    names = [f"a{''.join(rng.choice(pieces, 3))}z" for _ in range(4)] + [None, "007"]
    n = rng.integers(8, 80)
    groups = [names[i] for i in rng.integers(len(names), size=n)]
    frame = pd.DataFrame({"group": groups, "note": rng.choice(names[:4], n)})
    frame[["y", "old", "new"]] = rng.integers(2, size=(n, 3))
    WRITERS[writer](frame[rng.permutation(frame.columns)], "table.xlsx")

    result = audit("table.xlsx")
    assert result.sizes == Counter((group,) for group in groups)
    won = (frame["new"] == frame["y"]) & (frame["old"] != frame["y"])
    table = result.audit.by_group
    wins = Counter((group,) for group, w in zip(groups, won, strict=True) if w)
    assert Counter(dict(zip(table["group"], table["wins"], strict=True))) == wins


@pytest.fixture
def parts(run):
    """Write parts as Spark does, with an empty one, a marker and a checksum."""
    files = {
        "group=a/part-0.csv": "y,old,new\n1,0,1\n0,0,1\n",
        "group=a/part-1.csv": "y,old,new\n",
        "group=a/.part-0.csv.crc": "crc",
        "group=b%2Fc/part-0.csv": "new,y,old\n1,1,0\n",
        "group=__HIVE_DEFAULT_PARTITION__/part-0.csv": "y,old,new\n0,0,0\n",
        "part-2.csv": "",
        "_SUCCESS": "{}",
    }
    for name, text in files.items():
        write(f"out/{name}", text)


@pytest.mark.usefixtures("parts")
class TestParts:
    @pytest.mark.parametrize("name", ["out", "out/*", "out/**/*.csv", "out/**"])
    def test_a_folder_or_a_glob(self, name, audit):
        result = audit(name)
        assert result.sizes == {("a",): 2, ("b/c",): 1, (None,): 1}
        assert sum(result.audit.by_group["wins"]) == 2

    def test_a_glob_that_the_shell_expanded(self, run):
        files = Path("out").glob("group=[ab]*/*.csv")
        assert run("audit", *files, *FLAGS.split()).sizes == {("a",): 2, ("b/c",): 1}

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("y,old,new\n1,1,1\n1,,1\n", "'old' is empty in line 3 of '{}'"),
            ("y,old,new\n1,1\n", "In '{}': Line 2 is cut short"),
            ("y,old,new,id\n1,1,1,7\n", "they differ in 'id'"),
            ("y;old;new\n1;1;1\n", "'{}' are not parts of one table"),
        ],
    )
    def test_a_bad_part_is_named(self, text, message, audit):
        path = Path("out/group=a/part-1.csv")
        path.write_text(text)
        assert message.format(path) in audit("out").error

    def test_a_column_in_the_file_comes_before_its_folder(self, audit):
        Path("out/group=a/part-0.csv").write_text("Group,y,old,new\nz,1,1,1\n")
        assert audit("out/group=a").sizes == {("z",): 1}

    def test_a_part_is_never_overwritten(self, audit):
        result = audit("out", "--output", "out/group=a/part-0.csv")
        assert "is the input file" in result.error

    @pytest.mark.parametrize("name", ["out", "out/*/*.csv", "out/group=a"])
    @pytest.mark.parametrize(
        ("log", "kind"),
        [
            ("_delta_log/0.json", "Delta Lake"),
            (".hoodie/hoodie.properties", "Hudi"),
            ("metadata/snap-1-1-a.avro", "Iceberg"),
        ],
    )
    def test_a_table_with_a_log_is_refused(self, log, kind, name, audit):
        write(f"out/{log}", "{}")
        assert kind in audit(name).error

    @pytest.mark.parametrize("name", ["out", "out/**", "out/**/*.csv", "./*/**/*.csv"])
    def test_a_work_folder_is_skipped(self, name, audit):
        write("out/_temporary/0/group=a/part-0.csv", "y,old,new\n1,0,1\n")
        assert audit(name).sizes == {("a",): 2, ("b/c",): 1, (None,): 1}

    def test_a_work_folder_that_the_shell_expanded(self, run):
        write("out/_temporary/group=a/part-0.csv", "y,old,new\n1,0,1\n")
        assert (
            "pattern in quotes"
            in run("audit", *Path("out").glob("*"), *FLAGS.split()).error
        )

    def test_a_folder_that_is_spelled_out_is_read(self, audit):
        os.rename("out", "_out")
        assert sum(audit("_out/**/*.csv").sizes.values()) == 4

    def test_an_unfinished_file_is_refused(self, audit):
        write("out/group=a/part-0.csv.tmp", "y,old,new\n1,0,1\n")
        assert "unfinished" in audit("out").error

    def test_small_parts_can_agree_by_chance(self, audit):
        shutil.copy("out/group=a/part-0.csv", "out/group=a/part-1.csv")
        result = audit("out")
        assert result.sizes["a",] == 4
        assert "hold the same rows" in result.err


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize("order", [[], ["group", "y", "old", "new"]])
@pytest.mark.parametrize(
    "names",
    [
        ("jan.csv", "jan (1).csv"),
        ("jan.csv", "jan.csv.gz"),
        ("run=1/a.parquet", "run=2/a.parquet"),
    ],
)
def test_a_copy_of_a_part_is_refused(names, order, scored, save, audit, train):
    for name in names:
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        save(scored.sort_values(order), f"out/{name}")
    assert "would count twice" in audit("out").error
    assert "would count twice" in train("out").error
    save(scored[::-1], f"out/{names[1]}")
    assert sum(audit("out").sizes.values()) == 240


def as_tar(frame, path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"), io.BytesIO())


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda d, path: d.to_json(path, orient="records", lines=True), "JSON"),
        (lambda d, path: d.to_html(path), "HTML"),
        (lambda d, path: d.iloc[:, 1:3].to_stata(path), "Stata"),
        (lambda d, path: d.to_orc(path), "ORC"),
        (lambda d, path: Path(path).write_bytes(pickle.dumps(d)), "pickle"),
        (lambda d, path: pl.from_pandas(d).write_avro(path), "Avro"),
        (lambda d, path: duckdb.connect(path).close(), "database"),
        (as_tar, "tar"),
    ],
)
def test_a_format_that_is_not_read_is_named(write, name, scored, audit):
    write(scored, "table")
    error = audit("table").error
    assert name in error
    assert "encoding" not in error
