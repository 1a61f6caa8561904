import csv
import datetime
import io

import pytest

from sklearn_bop._cli.console import InputError
from sklearn_bop._cli.features import read_feature
from sklearn_bop._cli.reading.categories import read_classes
from sklearn_bop._cli.reading.groups import read_attributes
from sklearn_bop._cli.reading.numbers import read_numbers
from sklearn_bop._cli.reading.table import ReadRequest, find
from sklearn_bop._cli.reading.text import read_delimited


def columns(*cells, separator=",", **options):
    """Read columns c0, c1... from a text file that also numbers its rows."""
    names = [f"c{i}" for i in range(len(cells))]
    text = io.StringIO()
    rows = zip(range(len(cells[0])), *cells, strict=True)
    csv.writer(text, delimiter=separator).writerows([["row", *names], *rows])
    table = read_delimited(text.getvalue().encode(), ReadRequest(names, **options))
    return [find(table, name) for name in names]


def evaluate(column, expression):
    return column.table.frame.select(expression).collect().to_series().to_list()


def numbers(*cells, **options):
    column = columns(*cells, **options)[0]
    return evaluate(column, read_numbers(column, remedy="", required=False))


def feature(cells, categorical=False):
    (column,) = columns(cells)
    kind, expression = read_feature(column, categorical)
    return kind, evaluate(column, expression)


def groups(cells, **options):
    (column,) = columns(cells, **options)
    return evaluate(column, read_attributes([column], []).values["c0"])


def classes(*cells, labels=(), pos_label=None):
    target, *predictions = columns(*cells)
    read = read_classes(target, predictions, labels, pos_label)
    return (
        [evaluate(target, each) for each in read.columns],
        read.labels,
        read.pos_label,
    )


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.234", "-2", "1e-3", ".5"], {}, [1.234, -2, 0.001, 0.5]),
        (["1,234.5", "1,234", "12"], {}, [1234.5, 1234, 12]),
        (["1.234,5", "1.234", "1,5E-03"], {"separator": ";"}, [1234.5, 1234, 0.0015]),
        (["1\u00a0234,5", "1'234,5"], {"separator": ";"}, [1234.5, 1234.5]),
        (["0.125", "1.234"], {"separator": ";"}, [0.125, 1.234]),
        (["\u22121.5", "(1.5)", "1.5-", "\uff11\uff12"], {}, [-1.5, -1.5, -1.5, 12]),
        (["$1,200.50", "-$3", "($4)"], {}, [1200.5, -3, -4]),
        (["12.5%", "50 %"], {}, [0.125, 0.5]),
        (["1", "", "NA", "#DIV/0!", "?", "nan"], {}, [1, *[None] * 5]),
        (["1", "-999.0", "refused"], {"missing": ["-999", "refused"]}, [1, None, None]),
        (["1,234"], {"decimal": "point"}, [1234]),
        (["1,234"], {"decimal": "comma"}, [1.234]),
        (["1.234"], {"decimal": "comma"}, [1234]),
    ],
)
def test_numbers(cells, options, expected):
    assert numbers(cells, **options) == expected


def test_another_column_settles_the_decimal_mark():
    assert numbers(["1.234"], ["2,5"], separator=";") == [1234]
    assert numbers(["1.234"], ["2.5"], separator=";") == [1.234]
    assert numbers(["1,234"], ["2.5"]) == [1234]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["12", "1,234"], {}, "'1,234' in line 3.*--decimal"),
        (["12", "1.234"], {"separator": ";"}, "'1.234' in line 3.*--decimal"),
        (["1.5", "2.5", "3,5"], {}, "'3,5' in line 4.*decimal point"),
        (["1.5"], {"decimal": "comma"}, "'1.5' in line 2.*decimal comma"),
        (["1", "about 2", "x"], {}, r"'about 2' in line 3 \(and 1 more cell\)"),
        (["1", "10²"], {}, "not a number"),
        (["1", "1-2"], {}, "not a number"),
        (["1", "-inf"], {}, "'-inf' in line 3, which is too large"),
        (["1", "1.7e308"], {}, "too large"),
        (["$1", "€2"], {}, "mixes currencies"),
    ],
)
def test_doubtful_numbers_are_refused(cells, options, message):
    with pytest.raises(InputError, match=message):
        numbers(cells, **options)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d-%b-%Y",
        "%d %b %Y",
        "%B %d, %Y",
    ],
)
def test_dates_become_days(form):
    dates = [datetime.date(2024, 1, 31), datetime.date(1999, 3, 2)]
    days = [(date - datetime.date(1970, 1, 1)).days for date in dates]
    assert feature([date.strftime(form) for date in dates]) == ("dates", days)


def test_times_are_parts_of_a_day():
    cells = ["1970-01-02 06:00:00", "1970-01-02T12:00:00.0Z", "1970-01-02 6:00 PM", ""]
    assert feature(cells) == ("dates", [1.25, 1.5, 1.75, None])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "day or the month"),
        (["2024-01-31", "2024-02-31"], "'2024-02-31' in line 3"),
        ([*map(str, range(20)), "about 3"], "'about 3' in line 22.*--categorical"),
    ],
)
def test_doubtful_features_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        feature(cells)


def test_codes_are_categories(capsys):
    assert feature(["007", "7"]) == ("categories", ["007", "7"])
    assert feature(["1", "2"], categorical=True) == ("categories", ["1", "2"])
    assert feature(["TRUE", "true", ""]) == ("categories", ["True", "True", None])
    assert capsys.readouterr().err == ""
    assert feature(["0", "1", "2+"]) == ("categories", ["0", "1", "2+"])
    assert "'2+' in line 4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["NA", "None", "null", "", " "], ["NA", "None", "null", None, None]),
        (["1", "2", "NA"], ["1", "2", "NA"]),
        (["007", "7"], ["007", "7"]),
        (["1E5", "100000"], ["1E5", "100000"]),
        (["1", "1.0", "2", ""], [1, 1, 2, None]),
        (["250.1", "250.10"], ["250.1", "250.10"]),
        (["9007199254740993", "0.5"], ["9007199254740993", "0.5"]),
        (["true", "TRUE", "False"], [True, True, False]),
    ],
)
def test_groups(cells, expected):
    assert list(map(repr, groups(cells))) == list(map(repr, expected))


def test_missing_flag_applies_to_groups():
    assert groups(["1", "NA", "-9"], missing=["NA", "-9"]) == [1, None, None]


@pytest.mark.parametrize("other", ["female", "Female.", "\uff26emale"])
def test_look_alike_groups_stay_apart_and_are_named(other, capsys):
    assert groups(["Female", other, "Male"]) == ["Female", other, "Male"]
    warning = capsys.readouterr().err
    assert "'Female'" in warning
    assert repr(other) in warning
    assert "Male" not in warning


def test_classes_and_their_flags_get_one_type():
    read = classes(["3", "7"], ["7.0", "3"], labels=["7", "3", "5"], pos_label="7.0")
    assert read == ([[3, 7], [7, 3]], [7, 3, 5], 7)
    assert classes(["1", "1"], ["0", "1"])[0] == [[1, 1], [0, 1]]
    assert classes(["None", "mild"], ["None", "None"])[0][0] == ["None", "mild"]
    assert classes(["NA", "EU"], labels=["NA", "EU"])[0] == [["NA", "EU"]]
    assert classes(["0.5", "1"], ["1", "1"], labels=["0.5", "1"])[0][1] == [1, 1]


@pytest.mark.parametrize(
    ("cells", "labels", "message"),
    [
        ([["1", ""]], (), "'c0' is empty in line 3"),
        ([["1", "0", "NA"]], (), "'NA' in line 4.*missing value"),
        ([["yes", "no", "None"]], (), "'None' in line 4.*missing value"),
        ([["yes", "Yes", "yes", "no"]], (), "'Yes' in line 3.*differ only in case"),
        ([["1", "0", "1", "l"]], (), "'l' in line 5.*other classes are numbers"),
        ([["yes", "no"], ["no", "Yes"]], (), "'c1' holds 'Yes' in line 3.*--labels"),
        ([["yes", "yes"], ["yes", "Yes"]], (), "'c1' holds 'Yes' in line 3"),
        ([["0", "1"], ["1", "2"]], (), "'c1' holds '2' in line 3"),
        ([["0", "1"], ["0.2", "0,9"]], (), "--metric log_loss"),
        ([["0.5", "1.5"]], (), "--metric squared_error"),
        ([["a", "b"]], ("a", "c"), "'b' in line 3.*--labels are 'a', 'c'"),
        ([["0", "1"]], ("0", "1", "1.0"), "twice"),
    ],
)
def test_doubtful_classes_are_refused(cells, labels, message):
    with pytest.raises(InputError, match=message):
        classes(*cells, labels=labels)


@pytest.mark.parametrize("code", [".a", ".z", ".A", "._"])
def test_missing_codes_of_stata_and_sas_are_not_data(code):
    assert numbers(["1.5", code]) == [1.5, None]
    assert groups(["1", code, "."]) == [1, None, None]
    assert groups([".py", code]) == [".py", code]
    assert feature(["1", "2", code]) == ("numbers", [1, 2, None])
    assert feature(["low", "high", code]) == ("categories", ["low", "high", None])
    with pytest.raises(InputError, match="line 4"):
        classes(["yes", "no", code])


@pytest.mark.parametrize(
    "cells", [["007", "7"], ["Zürich", "Zurich"], ["1.23457E+11", "1.23458E+11"]]
)
def test_doubtful_group_values_are_named(cells, capsys):
    assert len(set(groups(cells))) == 2
    assert repr(cells[0]) in capsys.readouterr().err
