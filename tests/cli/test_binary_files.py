import datetime
import decimal
import json
import re
import subprocess
import sys
import uuid
import zipfile

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from sklearn_bop import audit_predictions

HEADER = ["group", "y", "old", "new"]


@pytest.fixture
def workbook(tmp_path):
    def write(merge=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
            if merge:
                sheet.merge_cells(merge)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


@pytest.mark.parametrize(
    "name", ["a.tsv", "a.xlsx", "a.parquet", "a [1].parquet", "a [1].feather"]
)
def test_every_file_type_gives_the_same_audit(name, scored, save, audit):
    scored.loc[:5, ["group", "age"]] = None
    flags, groups = ("--bins", "age=40"), "group,age"
    expected = audit(save(scored), *flags, groups=groups).json
    assert audit(save(scored, name), *flags, groups=groups).json == expected


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.feather"])
def test_every_file_type_trains_the_same_models(name, people, save, train):
    people["seen"] = [datetime.date(2024, 1 + i % 12, 1 + i % 28) for i in range(400)]
    people["smoker"] = people["age"] % 2 == 0
    assert train(save(people, name)).json == train(save(people)).json


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
def test_columns_that_are_not_read_are_still_known(name, scored, save, audit):
    assert "Nearest: 'age'" in audit(save(scored, name), groups="ages").error
    assert "columns, but no rows" in audit(save(scored[:0], name)).error


def test_content_decides_the_file_type(scored, save, audit):
    disguised = save(save(scored, "a.xlsx").read_bytes(), "a.csv")
    assert audit(disguised).json == audit(save(scored)).json


def test_the_sheet_with_the_columns_is_read(workbook, audit):
    path = workbook(Notes=[["Read me"]], Empty=[], Data=[HEADER, ["a", 1, 1, 0]])
    result = audit(path)
    assert result.sizes == {("a",): 1}
    assert "sheet 'Data'" in result.err


def test_two_matching_sheets_need_a_choice(workbook, audit):
    path = workbook(May=[HEADER, ["a", 1, 1, 0]], June=[HEADER, ["b", 1, 1, 0]])
    assert "'May', 'June' all have these columns" in audit(path).error
    assert audit(path, "--sheet", "june").sizes == {("b",): 1}
    assert "which has 'May', 'June'" in audit(path, "--sheet", "July").error


def test_an_offset_table_keeps_its_row_numbers_and_merged_cells(workbook, audit):
    rows = [HEADER, ["a", 1, 1, 0], [None, 0, 1, 0], [None, 0, 0, 0]]
    rows = [[], [], *([None, *row] for row in rows)]
    assert audit(workbook("B4:B5", Data=rows)).sizes == {("a",): 2, (None,): 1}
    rows[4][2] = None
    assert "'y' is empty in row 5" in audit(workbook(Data=rows)).error


@pytest.mark.parametrize("flags", [(), ("--decimal", "comma"), ("--decimal", "point")])
def test_a_true_number_is_never_read_as_thousands(flags, workbook, audit):
    path = workbook(Data=[HEADER, [1.234, 1, 1, 0], [2.345, 1, 1, 0]])
    assert audit(path, "--bins", "group=2", *flags).sizes == {("< 2",): 1, (">= 2",): 1}


def test_a_stray_distant_cell_is_refused_before_the_sheet_is_allocated(workbook, audit):
    path = workbook(Data=[HEADER, ["a", 1, 1, 0]])
    book = openpyxl.load_workbook(path)
    book["Data"]["XFD20000"] = "stray"
    book.save(path)
    assert "extends to cell XFD20000" in audit(path).error


def test_damaged_files(scored, save, audit, tmp_path):
    for name, message in [
        ("a.xlsx", "not a readable xlsx"),
        ("a.parquet", "as Parquet"),
    ]:
        cut = save(save(scored, name).read_bytes()[:-200], name)
        assert message in audit(cut).error
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "y")
        archive.writestr("b.csv", "y")
    assert "holds 2 files. Unpack it" in audit("a.zip").error


@pytest.mark.parametrize(
    ("name", "flag"),
    [("a.csv", "--sheet"), ("a.xlsx", "--encoding"), ("a.parquet", "--sheet")],
)
def test_a_flag_for_another_file_type_is_refused(name, flag, scored, save, audit):
    assert f"{flag} does not apply" in audit(save(scored, name), flag, "ascii").error


@pytest.mark.parametrize(
    ("metric", "kind"),
    [("accuracy", pl.LazyFrame), ("brier", pl.LazyFrame), ("roc_auc", pl.DataFrame)],
)
def test_parquet_stays_on_disk_unless_the_metric_ranks(
    metric, kind, scored, save, audit, monkeypatch
):
    passed, heights, collect = [], [], pl.LazyFrame.collect

    def spy(*args, data, **kwargs):
        passed.append(data)
        return audit_predictions(*args, data=data, **kwargs)

    def measure(self, *args, **kwargs):
        frame = collect(self, *args, **kwargs)
        heights.append(frame.height)
        return frame

    monkeypatch.setattr("sklearn_bop._cli.predictions.audit_predictions", spy)
    monkeypatch.setattr(pl.LazyFrame, "collect", measure)
    result = audit(save(scored, "a.parquet"), "--metric", metric)
    assert sum(result.sizes.values()) == len(scored)
    assert type(passed[0]) is kind
    assert passed[0].collect_schema().names() == ["y", "old", "new", "group"]
    assert (max(heights) == len(scored)) == (kind is pl.DataFrame)
    assert ("read into memory" in result.err) == (kind is pl.DataFrame)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pl.Series([" a", "a ", None], dtype=pl.Categorical), {"a": 2, None: 1}),
        (pl.Series([1.0, float("nan"), None]), {1: 1, None: 2}),
        (pl.Series([0.1, 0.1, 0.2], dtype=pl.Float32), {0.1: 2, 0.2: 1}),
        (pl.Series([True, None, False]), {True: 1, None: 1, False: 1}),
        (pl.Series([1, 1, 255], dtype=pl.UInt8), {1: 2, 255: 1}),
        (pl.Series([decimal.Decimal("1.50")] * 3), {1.5: 3}),
        (pl.Series([datetime.date(2024, 1, 31)] * 3), {"2024-01-31": 3}),
        (pl.Series([b"a", b"a", b"b"]), {"a": 2, "b": 1}),
    ],
)
def test_parquet_types_as_groups(cells, expected, tmp_path, audit):
    outcomes = {"y": [True, False, True], "old": [1, 0, 0], "new": [1.0, 0.0, 1.0]}
    pl.DataFrame({"group": cells, **outcomes}).write_parquet(tmp_path / "a.parquet")
    result = audit("a.parquet")
    assert result.sizes == {(value,): n for value, n in expected.items()}
    assert sum(result.audit.by_group["wins"]) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"new": [1.0, float("nan")]}, "'new' is empty in row 2"),
        ({"group": [[1], [2]]}, "holds lists"),
    ],
)
def test_bad_parquet_columns(change, message, tmp_path, audit):
    columns = {"group": ["a", "b"], "y": [0, 1], "old": [0, 1], "new": [0, 1]} | change
    pl.DataFrame(columns).write_parquet(tmp_path / "a.parquet")
    assert message in audit("a.parquet").error


def test_a_formula_needs_its_value_only_where_it_is_used(workbook, audit, train):
    rows = [[None, *HEADER, "x"], [None, "a", 1, 1, 0, "=1+1"]]
    assert audit(workbook(Other=[["=1"]], Data=rows)).sizes == {("a",): 1}
    assert "Cell F2 in column 'x' holds a formula" in train(workbook(Data=rows)).error
    assert "nothing to learn" in train(workbook(Data=rows), "--ignore", "x").error
    rows.append([None, "=B2", "=C2", "=D2", "=E2"])
    assert "Cell B3 in column 'group'" in audit(workbook(Data=rows)).error


@pytest.mark.parametrize(
    ("saved", "group"),
    [
        (' t="str"><f>A2</f><v>b</v>', "b"),
        (' t="str"><f>A2</f><v></v>', None),
        ('><f t="shared" si="0"/><v>7</v>', "7"),
        ("><f>A2</f><v>0</v>", "refused"),  # XlsxWriter's placeholder
        (' t="str"><f>A2</f>', "refused"),
    ],
)
def test_saved_values_of_formulas(saved, group, workbook, audit):
    path = workbook(Data=[HEADER, ["a", 1, 1, 0], ["=A2", 1, 1, 0]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile("new.xlsx", "w") as new:
        for name in old.namelist():
            text = old.read(name).decode()
            new.writestr(name, re.sub("><f>A2</f><v ?(/>|></v>)", saved, text))
    if group == "refused":
        assert "formula" in audit("new.xlsx").error
    else:
        assert audit("new.xlsx").sizes == {("a",): 1, (group,): 1}


def rewritten(path, edit=str, rename=str):
    """Copy a workbook, with its sheets' XML edited and its parts renamed."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile("new.xlsx", "w") as new:
        for name in old.namelist():
            text = old.read(name).decode()
            new.writestr(rename(name), edit(text) if "sheets/" in name else text)
    return "new.xlsx"


SPELLINGS = {
    "prefix": lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace(
        "xmlns=", "xmlns:x="
    ),
    "attribute order": lambda xml: xml.replace("<c r=", '<c s="0" r='),
    "single quotes": lambda xml: xml.replace('"', "'"),
    "indented": lambda xml: re.sub("(<[cfv][ >])", r"\n  \1", xml),
    "no addresses": lambda xml: re.sub(r' r="\w+"', "", xml),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_unsaved_formula_however_the_xml_is_spelt(spelling, workbook, audit):
    rows = [[*HEADER, "x"], ["a", 1, 1, 0, "=1+1"]]
    assert audit(rewritten(workbook(Data=rows), SPELLINGS[spelling])).status == 0
    path = rewritten(workbook(Data=[*rows, ["=A2", 1, 1, 0]]), SPELLINGS[spelling])
    assert re.search("(A3|R3C1) in column 'group'", audit(path).error)


@pytest.mark.parametrize("rename", [str.upper, lambda name: name.replace("/sh", "/Sh")])
def test_parts_in_another_letter_case(rename, workbook, audit):
    rows = [HEADER, ["a", 1, 1, 0]]
    assert audit(rewritten(workbook(Data=rows), rename=rename)).sizes == {("a",): 1}
    path = rewritten(workbook(Data=[*rows, ["=A2", 1, 1, 0]]), rename=rename)
    assert "A3" in audit(path).error


def test_a_distant_cell_is_refused_whatever_size_the_sheet_declares(workbook, audit):
    path = workbook(Data=[HEADER, ["a", 1, 1, 0, "stray"]])
    path = rewritten(path, lambda xml: xml.replace('r="E2"', 'r="XFD9000"'))
    assert "XFD9000" in audit(path).error


@pytest.mark.parametrize(
    ("number", "style"),
    [(5e9, "[h]:mm:ss"), (-1e15, "[h]:mm:ss"), (-1e300, "yyyy-mm-dd")],
)
def test_a_number_too_large_for_its_time_format(number, style, workbook, audit):
    path = workbook(Data=[[*HEADER, "stay"], ["a", 1, 1, 0, number]])
    book = openpyxl.load_workbook(path)
    book["Data"]["E2"].number_format = style
    book.save(path)
    result = audit(path)
    # Whether the reader can convert such a cell depends on its version.
    assert "Row 2" in result.error if result.status else result.sizes == {("a",): 1}


def test_a_panic_is_never_a_failed_gate(audit, monkeypatch):
    def panic(args):
        raise type("PanicException", (BaseException,), {})

    monkeypatch.setattr("sklearn_bop._cli.commands.run", panic)
    assert audit("a.csv").status == 3


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
def test_pandas_types_in_a_fresh_process(name, scored, save, audit):
    """The process that wrote the file has told PyArrow of these types already."""
    for column, kind in ("group", "intervals"), ("month", "periods"):
        scored[column] = pd.Series(TYPED[kind]).take([0, 1, 1] * 40).array
    path = save(scored, name)
    flags = "--target y --groups group,month --blind old --personalized new"
    command = [sys.executable, "-m", "sklearn_bop", "audit", path, *flags.split()]
    done = subprocess.run([*command, "--format", "json"], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == audit(path, groups="group,month").json


INSTANTS = pd.to_datetime(["2021-11-07 05:30", "2021-11-07 06:30"], utc=True)
TYPED = {
    "repeated hour": INSTANTS.tz_convert("America/New_York"),
    "half-hour offset": pd.to_datetime(
        ["2024-01-01 01:00+05:30", "2024-01-01 02:00+05:30"]
    ),
    "nanoseconds": pd.to_datetime([1, 2], unit="ns"),
    "durations": pd.to_timedelta([1, 2], unit="D"),
    "long integers": [2**53, 2**53 + 1],
    "long decimals": [decimal.Decimal(2**53), decimal.Decimal(2**53 + 1)],
    "intervals": pd.cut([20, 70], [0, 50, 100]).astype("interval[int64, right]"),
    "periods": pd.period_range("2024-01", periods=2, freq="M"),
    "categories": pd.Categorical(["a", None]),
}


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
@pytest.mark.parametrize("kind", TYPED)
def test_typed_groups_are_the_library_s(kind, name, scored, save, audit, train):
    scored["group"] = pd.Series(TYPED[kind]).take([0, 1, 1] * 40).array
    table = audit_predictions(
        "y", "old", "new", group_features="group", data=scored
    ).by_group
    expected = dict(zip(table["group"], table["n"], strict=True))
    assert sorted(expected.values()) == [40, 80]
    assert audit(save(scored, name)).sizes == expected
    if name == "a.parquet":
        assert train(name).sizes.keys() == expected.keys()


def test_float32_on_an_edge_belongs_to_the_band_above(scored, save, audit, train):
    scored["group"] = pd.Series([20, 24.9, -9.9] * 40, dtype="float32")
    flags = save(scored, "a.parquet"), "--bins", "group=24.9", "--missing", "-9.9"
    expected = {("< 24.9",): 40, (">= 24.9",): 40, (None,): 40}
    assert audit(*flags).sizes == expected
    assert train(*flags).sizes.keys() == expected.keys()


IDS = [uuid.uuid5(uuid.NAMESPACE_OID, str(i // 2)) for i in range(120)]
ODD = {
    "uuid": pa.array([each.bytes for each in IDS], pa.uuid()),
    "bytes": pa.array([each.bytes for each in IDS]),
    "json": pa.array(["{}", "[]"] * 60, pa.json_()),
    "bool8": pa.array([0, 1] * 60, pa.int8()).cast(pa.bool8()),
    "wide decimal": pa.array([decimal.Decimal(1), None] * 60, pa.decimal256(60, 2)),
    "offset": pa.array(range(120), pa.timestamp("ms", "-03:15")),
    "list": pa.array([[1]] * 120),
    "list view": pa.array([[1]] * 120, pa.list_view(pa.int8())),
    "record": pa.array([{"a": 1}] * 120),
    "interval": pa.array([(1, 2, 3)] * 120, pa.month_day_nano_interval()),
}


def with_column(rows, name, cells, path):
    write = parquet.write_table if path.endswith("parquet") else feather.write_feather
    write(pa.table(rows).append_column(name, cells), path)
    return path


@pytest.mark.parametrize("kind", ODD)
def test_an_odd_type_that_no_flag_names(kind, scored, save, audit, train):
    expected = audit(save(scored)).json
    paths = ["a.feather"]
    if kind not in ("interval", "list view"):  # PyArrow 21 cannot write these.
        paths.append("a.parquet")
    for path in paths:
        assert audit(with_column(scored, "odd", ODD[kind], path)).json == expected
    result = train(path)
    assert sum(result.sizes.values()) == 60
    assert "'odd'" in result.err


@pytest.mark.parametrize("odd", ["INTERVAL 3 DAY", "[INTERVAL 3 DAY]", "MAP {1: 2}"])
def test_odd_types_of_a_database(odd, scored, save, audit, train, monkeypatch):
    if "INTERVAL" in odd:  # Polars would print the trace of a panic.
        monkeypatch.delattr(pl, "scan_parquet")
    rows = duckdb.from_arrow(pa.table(scored))
    rows.project(f"*, {odd} AS stay").to_parquet("a.parquet")
    assert audit("a.parquet").json == audit(save(scored)).json
    result = train("a.parquet")
    assert result.json == train(save(scored)).json
    assert "cannot read: 'stay'" in result.err
    assert "Save it as numbers or text" in audit("a.parquet", groups="stay").error


@pytest.mark.parametrize("path", ["a.parquet", "a.feather"])
def test_uuids_are_read_as_their_text(path, scored, save, audit):
    as_text = save(scored.assign(patient_id=list(map(str, IDS))))
    with_column(scored, "patient_id", ODD["uuid"], path)
    for flags in (), ("--clusters", "patient_id"), ("--groups", "patient_id"):
        assert audit(path, *flags).json == audit(as_text, *flags).json
    with_column(scored, "patient_id", ODD["bytes"], path)
    assert audit(path).json == audit(as_text).json
