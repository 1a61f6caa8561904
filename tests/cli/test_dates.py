"""Dates are read where their meaning is certain, and otherwise by --date-format."""

import numpy as np
import pandas as pd
import pytest

from sklearn_bop._cli.console import InputError
from sklearn_bop._cli.features import read_feature
from sklearn_bop._cli.reading.dates import read_times
from sklearn_bop._cli.reading.groups import read_attributes
from sklearn_bop._cli.reading.table import ReadRequest, find
from sklearn_bop._cli.reading.text import read_delimited

DAYS = pd.date_range("2022-01-01", "2023-12-31", freq="11D")
MONTHS = pd.date_range("2019-01-01", "2021-12-01", freq="MS")
BIRTHS = pd.to_datetime(["1931-01-31", "1968-12-31", "1970-03-02", "2000-02-29"])


def column_of(cells, form=None, **options):
    text = "row\twhen\n" + "".join(f"{i}\t{cell}\n" for i, cell in enumerate(cells))
    forms = [("when", form)] if form else []
    request = ReadRequest(["when"], date_formats=forms, **options)
    return find(read_delimited(text.encode(), request), "when")


def evaluate(column, expression):
    return column.table.frame.select(expression).collect().to_series().to_list()


def as_feature(*args, **options):
    column = column_of(*args, **options)
    return evaluate(column, read_feature(column, False)[1])


def as_time(*args, **options):
    column = column_of(*args, **options)
    return evaluate(column, read_times(column))


def days(dates):
    return list((dates - pd.Timestamp(0, tz=dates.tz)) / pd.Timedelta(days=1))


either = pytest.mark.parametrize("read", [as_feature, as_time])


@either
@pytest.mark.parametrize("form", ["%m/%d/%y", "%d-%b-%y", "%d.%m.%Y", "%b %d, %Y"])
def test_certain_dates_need_no_flag(read, form):
    assert read(DAYS.strftime(form)) == days(DAYS)


@either
@pytest.mark.parametrize(
    ("dates", "form"),
    [
        (DAYS, "%y-%m-%d"),
        (DAYS, "%d/%m/%y"),
        (MONTHS, "%d/%m/%Y"),
        (MONTHS, "%m.%Y"),
        (MONTHS, "%m%Y"),
        *((DAYS, form) for form in ("%m%d%Y", "%d%m%Y", "%m%d%y", "%d%m%y", "%y%m%d")),
    ],
)
@pytest.mark.parametrize("strip", ["", "0"])
def test_doubtful_dates_are_refused_with_the_flag_that_reads_them(
    read, dates, form, strip
):
    cells = dates.strftime(form).str.lstrip(strip)
    with pytest.raises(InputError, match=f'--date-format "when={form}"'):
        read(cells)
    assert read(cells, form) == days(dates)


@pytest.mark.parametrize("form", ["%m%y", "%m.%y", "%m%d%Y%H%M"])
def test_other_digits_that_would_be_out_of_order_as_times(form):
    with pytest.raises(InputError, match=f"when={form}"):
        as_time(MONTHS.strftime(form))
    assert as_time(MONTHS.strftime(form), form) == days(MONTHS)


def test_the_months_of_a_long_panel_are_noticed():
    with pytest.raises(InputError, match="could be dates or numbers"):
        as_feature(list(MONTHS[:12].strftime("%m.%Y")) * 950)


def test_october_is_not_january():
    cells = [f"{month.year}.{month.month}" for month in MONTHS]
    with pytest.raises(InputError, match=r"when=%Y\.%m"):
        as_time(cells)
    assert as_time(cells, "%Y.%m") == days(MONTHS)


@either
@pytest.mark.parametrize(
    "numbers",
    [
        DAYS.strftime("%Y%m%d"),
        pd.period_range("2005-01", "2012-12", freq="M").strftime("%Y%m"),
        range(41_900, 42_100),  # A spreadsheet's days.
        range(100, 1300),
        range(1_650_000_000, 1_700_000_000, 500_000),
        np.arange(2015, 2025, 0.25),
    ],
)
def test_numbers_that_rise_with_time_stay_numbers(read, numbers):
    assert read(numbers) == list(map(float, numbers))


@either
def test_the_flag_can_say_that_digits_are_numbers(read):
    assert read(["7.2022", "8.2021", "9.2020"], "number") == [7.2022, 8.2021, 9.202]


@either
@pytest.mark.parametrize("form", ["%m/%d/%y", "%d-%b-%y"])
def test_the_century_is_never_guessed(read, form):
    cells = BIRTHS.strftime(form)
    for given in None, form:
        with pytest.raises(InputError, match="--earliest-year"):
            read(cells, given)
    assert read(cells, form, earliest_year=1931) == days(BIRTHS)


@either
def test_years_on_both_sides_of_2000_stay_in_order(read):
    assert np.diff(read(["12/31/99", "01/01/00"])) == [1]


@either
def test_offsets_are_applied(read):
    cells = [
        "06:00:00+00",
        "07:00+01",
        "11:30:00.0+05:30",
        "01:00:00 -0500",
        "6:00 UTC",
    ]
    assert read([f"1970-01-02 {cell}" for cell in cells]) == [1.25] * 5
    with pytest.raises(InputError, match="line 3, which has no time zone"):
        read(["1970-01-02 07:00+01", "1970-01-02 06:30"])


def test_a_cell_that_does_not_fit_the_given_format():
    with pytest.raises(InputError, match="line 3, which is not a date in the format"):
        as_feature(["7.2021", "7.202"], "%m.%Y")


def test_dates_as_groups():
    column = column_of(["10.2020", "11.2020", "12.2021"])
    names = read_attributes([column], []).values["when"]
    assert evaluate(column, names) == ["10.2020", "11.2020", "12.2021"]
    with pytest.raises(InputError, match="seems to hold dates"):
        read_attributes([column], [("when", [11])])


def test_birth_years_of_two_digits_train_the_same_models(people, save, train):
    born = pd.to_datetime("2024-06-30") - pd.to_timedelta(people["age"] * 365, "D")
    expected = train(save(people.assign(Born=born))).json
    path = save(people.assign(Born=born.dt.strftime("%m/%d/%y 0:00")))
    assert "century" in train(path).error
    flags = "--date-format", "born=%m/%d/%y %H:%M", "--earliest-year", 1930
    assert train(path, *flags).json == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--date-format %Y", "expected a column and its format"),
        ("--date-format x=dd/mm/yyyy", "Write the year as %Y"),
        ("--date-format group=%Y", "dates are read only in"),
        ("--date-format x=%Y --categorical x", "dates are read only in"),
        ("--date-format xx=%Y", "Correct the name"),
        ("--date-format x=number --date-format X=%Y", "twice"),
        ("--earliest-year 1930", "needs a --date-format with %y"),
    ],
)
def test_a_flag_without_effect_is_refused(flags, message, people, save, train):
    assert message in train(save(people), *flags.split()).error


def test_predictions_have_no_dates_to_read(scored, save, audit):
    assert "remove the flag" in audit(save(scored), "--date-format", "age=%Y").error
