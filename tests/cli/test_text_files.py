import gzip
import json
import unicodedata

import pytest

from sklearn_bop import audit_predictions

FLAGS = ("--bins", "age=40.5")
HEADER = "group,y,old,new\n"


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


SAVED_AS = {
    "clean": str,
    "semicolons and decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "tabs": lambda t: t.replace(",", "\t"),
    "pipes": lambda t: t.replace(",", "|"),
    "bom": lambda t: t.encode("utf-8-sig"),
    "utf-16": lambda t: t.encode("utf-16"),
    "utf-16 without a mark": lambda t: t.encode("utf-16-be"),
    "utf-16 with cr": lambda t: t.replace("\n", "\r").encode("utf-16-le"),
    "utf-32": lambda t: t.encode("utf-32"),
    "windows-1252": lambda t: t.encode("cp1252"),
    "gzip": lambda t: gzip.compress(t.encode()),
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "a blank last line": lambda t: t + "\n",
    "spaces as the last line": lambda t: t + "  ",
    "blank rows": lambda t: t.replace("\n", "\n\n  \n,,,,\n"),
    "title": lambda t: "Scores, by group,,,\n,,,,\n# exported today\n" + t,
    "sep line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "spaces": each_line(lambda line: " " + line.replace(",", " ,\u00a0") + " "),
    "quotes and spaces": each_line(
        lambda line: '"' + line.replace(",", '" , "') + '" '
    ),
    "header case": header(str.upper),
    "separator after each line": each_line(lambda line: line + ","),
    "separator after the header": header(lambda line: line + ","),
    "separator after the rows": lambda t: t.replace("\n", ",\n").replace(
        ",\n", "\n", 1
    ),
    "decomposed accent": lambda t: t.replace("ü", unicodedata.normalize("NFD", "ü"), 3),
    "labels as floats": lambda t: t.replace(",1\n", ",1.0\n"),
    "labels as booleans": lambda t: t.replace(",1\n", ",TRUE\n").replace(
        ",0\n", ",false\n"
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them_give_the_library_result(form, scored, save, audit):
    path = save(SAVED_AS[form](scored.to_csv(index=False, lineterminator="\n")))
    expected = audit_predictions(
        "y",
        "old",
        "new",
        group_features=["group", "age"],
        data=scored,
        group_bins={"age": [40.5]},
    )
    assert audit(path, *FLAGS, groups="group,age").json == json.loads(
        expected.to_json()
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header and no rows"),
        (HEADER, "header in line 1, but no rows"),
        (HEADER + "a,1,1,1\n\nb,0,1\n", "Line 4 is cut short"),
        (HEADER + "b,0\na,1,1,1\n", "Line 2 is cut short"),
        (HEADER + '"a\nb",1,1,1\nb,0\n', "Line 4 is cut short"),
        (HEADER + "a,1,1,1\na, b,0,1,1\n", "Line 3 does not fit"),
        (HEADER + "a, b,0,1,1\n", "Line 2 does not fit"),
        ("y,old,new,group,x\n1,1,1,a,\n0,0,0,b, c,\n", "Line 3 does not fit"),
        ('y,old,new,group\n1,1,1,"a\n0,0,0,b\n', "quote in line 2"),
        ('y,old,new,group\n1,1,1,"a\n0,0,0,b\n1,0,0,c"\n', "quote in line 2"),
        (HEADER + "a,1,1,1\n" + HEADER + "b,0,0,0\n", "header is repeated in line 3"),
        ("a,1,1,1\n" + HEADER + "b,0,0,0\n", "line 1 above it looks like data"),
        (HEADER + "a,1,1,1\na,0,0,0\nTotal,1,1,1\n", "Line 4 starts with 'total'"),
        ("a,1,1,1\nb,0,0,0\n", "needs a header row"),
        ("grop,y,old,new\na,1,1,1\n", "No column is named 'group'. Nearest: 'grop'"),
        ('[{"y": 1}]', "not a table"),
        (b"\xd0\xcf\x11\xe0rest", ".xls"),
        (gzip.compress(HEADER.encode(), mtime=0)[:-9], "Cannot read"),
        (
            (HEADER + "é,1,1,1\n").encode() + b"\xe9,1,1,1\n",
            "'é' in line 3, and elsewhere 'Ã©'",
        ),
        (HEADER.encode() + b"\x81,1,1,1\n", "not UTF-8 or Windows-1252 text"),
        (HEADER.encode() + b"\x81a,1,1,1\n", "not UTF-8 or Windows-1252 text"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(content, message, save, audit):
    assert message in audit(save(content)).error


def test_skipped_titles_and_a_guessed_encoding_are_reported(save, audit):
    result = audit(save(f"Résumé\n{HEADER}a,1,1,1\n".encode("cp1252")))
    assert "Skipped 1 line above the header in line 2: 'Résumé'" in result.err
    assert "Windows-1252" in result.err


def test_encoding_flag(save, audit):
    path = save(f"{HEADER}Москва,1,1,1\n".encode("cp1251"))
    assert audit(path, "--encoding", "cp1251").sizes == {("Москва",): 1}


def test_a_wrong_encoding_flag_gives_the_line(save, audit):
    path = save(HEADER.encode() + b"\x81,1,1,1\n")
    assert "Line 2 is not valid" in audit(path, "--encoding", "cp1252").error


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"]
)
@pytest.mark.parametrize("name", ["é", "ÅÄÖ", "±", "€5", "½ µg", "Ñ"])
def test_short_names_that_look_like_noise_are_decoded(name, encoding, save, audit):
    path = save(f"{HEADER}{name},1,1,1\n".encode(encoding))
    assert audit(path).sizes == {(name,): 1}
    assert audit(path, "--encoding", encoding).sizes == {(name,): 1}


def test_quotes_are_text_in_a_tsv_that_does_not_quote(save, audit):
    path = save('group\ty\told\tnew\n"Big" town\t1\t1\t1\nb\t0\t0\t0\n')
    assert audit(path).sizes == {('"Big" town',): 1, ("b",): 1}


def test_average_can_be_a_group(save, audit):
    path = save(HEADER + "Good,1,1,1\nAverage,0,0,0\nAverage,1,0,1\n")
    assert audit(path).sizes == {("Good",): 1, ("Average",): 2}


@pytest.mark.parametrize(
    ("last", "is_summary"),
    [
        ("Average,12,11,9", False),
        ("Total,12,11,9", False),
        ("Average,20,19.67,20.3", True),
        ("Mean:,20,20,20", True),
        ("Average,12,,9", True),
        ("Total,60,59,61", True),
        ("TOTAL,70,69,71", True),
    ],
)
def test_a_summary_is_told_from_a_group_by_its_numbers(last, is_summary, save, audit):
    path = save(f"{HEADER}a,10,9,8\na,20,20,22\nb,30,30,31\n{last}\n")
    result = audit(path, "--metric", "squared_error")
    if is_summary:
        assert "Line 5 starts with" in result.error
    else:
        assert result.sizes == {("a",): 2, ("b",): 1, (last.split(",")[0],): 1}


def test_a_summary_is_seen_in_a_column_that_is_not_audited(save, audit):
    path = save(f"no,name,{HEADER}1,x,a,1,1,1\n2,z,a,0,1,0\n,Total,,1,2,1\n")
    assert "Line 4 starts with 'total'" in audit(path).error


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,1,1", "Line 70002 is cut short"),
        ("a,1,1,1,1", "Line 70002 does not fit"),
        ('"a,1,1,1', "quote in line 70002"),
        ("a,1,1,", "'new' is empty in line 70002"),
        ('\n,,,\n"","","",""\na,1,1,', "'new' is empty in line 70005"),
        ('\n"a\nb",1,1,1\na,1,1,', "'new' is empty in line 70005"),
    ],
)
def test_a_bad_row_in_a_later_block_gives_its_line(row, message, save, audit):
    rows = "a long name,1,1,1\n" * 70_000
    assert message in audit(save(f"{HEADER}{rows}{row}\nb,0,0,0\n")).error


def test_values_that_first_occur_in_a_late_block_keep_their_rows(save, audit):
    """Their codes outgrow the byte that the first blocks' fit in."""
    early = f"{'x' * 500},a,1,1,1\n\n" * 20_000
    late = "".join(f",g{i},1,1,1\n,,,,\n" for i in range(300))
    sizes = audit(save(f"note,{HEADER}{early}{late}")).sizes
    assert sizes == {("a",): 20_000} | {(f"g{i}",): 1 for i in range(300)}


@pytest.mark.parametrize("cell", ['","', '""""'])
def test_a_row_with_only_a_quoted_mark_is_not_blank(cell, save, audit):
    path = save(f"{HEADER}a,1,1,1\n{cell},,,\n")
    assert "'y' is empty in line 3" in audit(path).error


def test_a_cell_may_be_longer_than_a_block(save, audit):
    path = save(f"note,{HEADER}{'x' * 3_000_000},a,1,1,1\n,b,0,0,0\n")
    assert audit(path).sizes == {("a",): 1, ("b",): 1}


@pytest.mark.parametrize(("separator", "quote"), [(",", '"'), ("\t", '"'), ("\t", "")])
def test_r_writes_no_header_for_its_row_names(separator, quote, save, audit):
    text = "'y','old','new','group'\n'1',1,0,1,'a'\n'2',0,0,1,'b'\n"
    path = save(text.replace(",", separator).replace("'", quote))
    assert audit(path).sizes == {("a",): 1, ("b",): 1}


def test_repeated_names_are_one_column_only_if_identical(save, audit):
    same = save("group,y,old,new,group\na,1,1,1,a\n")
    assert audit(same).sizes == {("a",): 1}
    different = save("group,y,old,new,group\na,1,1,1,b\n")
    assert "'group#1', 'group#2'" in audit(different).error
    assert audit(different, groups="group#2").sizes == {("b",): 1}


def test_names_that_differ_in_case_need_the_exact_one(save, audit):
    path = save("Group,y,old,new,GROUP\na,1,1,1,b\n")
    assert "can mean 2 different columns" in audit(path).error
    assert audit(path, groups="GROUP").sizes == {("b",): 1}


def test_a_name_can_hold_a_comma(save, audit):
    path = save('"Race, ethnicity",Zip Code,y,old,new\na,010,1,1,1\n')
    assert audit(path, groups='"Race, ethnicity",zip_code').sizes == {("a", "010"): 1}


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_a_path_that_is_no_file(name, audit):
    assert f"Cannot read '{name}'" in audit(name).error


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("TEXT_BYTES", 100, "limit of 100 bytes"),
        ("COLUMNS", 4, "5 columns, and the limit is 4"),
        ("CELLS", 100, "limit of 100 cells"),
        ("GROUPS", 3, "limit of 3 different values"),
        ("GROUPS", 7, "limit of 7 groups"),
        ("CLASSES", 1, "limit of 1 different values"),
    ],
)
def test_limits(limit, value, message, scored, save, audit, monkeypatch):
    monkeypatch.setattr(f"sklearn_bop._limits.{limit}", value)
    assert message in audit(save(scored), *FLAGS, groups="group,age").error


def test_the_size_limit_applies_after_unpacking(save, audit, monkeypatch):
    monkeypatch.setattr("sklearn_bop._limits.TEXT_BYTES", 1000)
    path = save(gzip.compress((HEADER + "a,1,1,1\n" * 1000).encode()))
    assert "limit of 1,000 bytes" in audit(path).error


@pytest.mark.parametrize(
    ("encoding", "bad"), [("utf-8-sig", b"\xe9,1,1,1\n"), ("utf-16", b"\xe9")]
)
def test_one_bad_byte_does_not_overrule_a_byte_order_mark(encoding, bad, save, audit):
    path = save((HEADER + "Zürich,1,1,1\n" * 40).encode(encoding) + bad)
    assert f"Line 42 is not valid {encoding.removesuffix('-sig')}" in audit(path).error


def test_columns_that_features_leaves_out_are_not_parsed(
    people, save, train, monkeypatch
):
    expected = train(save(people[["group", "x", "y"]])).json
    path = save(people.assign(**{f"unused{i}": 1.5 for i in range(50)}))
    monkeypatch.setattr("sklearn_bop._limits.CELLS", 400 * 5)
    assert train(path, "--features", "x").json == expected
    assert "'town'" in train(path, "--features", "towns").error


def test_a_column_that_features_leaves_out_settles_the_decimal_mark(
    people, save, train
):
    people["x"] = (people["x"] * 100 + 1000).astype(int)
    expected = train(save(people), "--features", "x").json
    people["x"] = [f"{x:,}".replace(",", ".") for x in people["x"]]
    path = save(people.assign(unused="2,5").to_csv(sep=";", index=False))
    assert train(path, "--features", "x").json == expected
