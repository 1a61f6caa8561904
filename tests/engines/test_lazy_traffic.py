"""What leaves the engine, and what happens when its rows change."""

from itertools import chain, repeat

import dask
import dask.dataframe as dd
import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from sklearn_bop._tally.lazy.engines import PlannedFrame

N = 3000


def rows(**columns):
    y, b, p = np.random.default_rng(0).integers(2, size=(3, N))
    return {"y": y, "b": b, "p": p, "g": np.arange(N) % 5} | columns


def fractions(seed=0):
    return np.random.default_rng(seed).random(N)


def identifiers():
    return [f"id{i}" for i in np.random.default_rng(0).permutation(N)]


def test_one_row_per_group_comes_back(agree, fetched):
    agree(rows())
    agree(rows(b=fractions(1), p=fractions(2)), metric="log_loss")
    agree(rows(b=fractions(1), p=fractions(2)), metric="squared_error")
    agree(rows(g=fractions()), group_bins={"g": [0.2, 0.4, 0.6, 0.8]})
    # Before the groups come 8 combinations of labels, or the 2 true classes.
    assert fetched == [8, 5, 2, 5, 5, 8, 5]


@pytest.mark.parametrize("labels", [None, [0, 1]])
@pytest.mark.parametrize("column", ["y", "b"])
def test_probabilities_as_labels_come_back_as_one(refuse, fetched, column, labels):
    refuse("such as 0.000", rows(**{column: fractions()}), labels=labels)
    assert fetched == [4]


def test_identifiers_as_labels_stay_in_the_engine(refuse, fetched):
    text = np.array(["no", "yes"])
    columns = rows() | {name: text[rows()[name]] for name in "ybp"}
    categories = pa.array(identifiers()).dictionary_encode()
    refuse("'id0', 'id1', 'id10', .* and more", columns | {"p": categories})
    refuse("and more, which labels", columns | {"y": identifiers()}, labels=text)
    refuse("y_blind has missing", columns | {"b": [*identifiers()[1:], None]})
    refuse("must hold numbers", rows(b=identifiers()), metric="absolute_error")
    assert max(fetched) <= 65


def test_very_many_classes_must_be_listed(lazy, tally, agree, fetched):
    columns = rows(y=np.arange(N) % 1100)
    with pytest.raises(ValueError, match=r"more than 1,000 distinct.*in labels"):
        tally(lazy(pa.table(columns)))
    assert max(fetched) < 1010
    agree(columns, labels=range(1100))


@pytest.fixture(params=["polars", "dask"])
def changing(request):
    """Make a lazy frame that gives the next of some tables each time it is read."""

    def make(*versions):
        tables = [pa.table(columns) for columns in versions]
        readings = chain(tables, repeat(tables[-1]))
        if request.param == "polars":
            template = pl.from_arrow(tables[0]).lazy()
            return template.map_batches(
                lambda _: pl.from_arrow(next(readings)), projection_pushdown=False
            )
        part = dask.delayed(lambda: next(readings).to_pandas())()
        return dd.from_delayed([part], meta=tables[0].to_pandas().iloc[:0])

    return make


@pytest.mark.parametrize(
    "later",
    [
        rows(p=np.arange(N) % 3),
        rows(y=[None, *rows()["y"][1:]]),
        pa.table(rows()).slice(1),
        pa.table(rows()).slice(0, 0),
    ],
    ids=["a new label", "a missing label", "a row fewer", "no rows"],
)
def test_a_change_that_the_survey_did_not_check_is_refused(changing, tally, later):
    with pytest.raises(ValueError, match="data changed while"):
        tally(changing(rows(), later))


def test_other_changes_give_the_audit_of_the_last_reading(changing, tally, assert_same):
    later = rows(b=1 - rows()["b"], g=np.arange(N) % 7)
    assert_same(tally(changing(rows(), later)), tally(later))


def test_numbers_are_checked_in_the_reading_that_sums_them(changing, tally):
    offset = rows(b=fractions() + 1e9)
    later = offset | {"b": [np.nan, *offset["b"][1:]]}
    with pytest.raises(ValueError, match="y_blind has missing"):
        tally(changing(offset, later), metric="absolute_error")


@pytest.mark.parametrize("centre", [5e8, np.nan, None])
def test_a_centre_that_no_longer_fits_is_refused(tally, monkeypatch, centre):
    def stale(frame, keys, of, name):
        return frame.with_columns({name: nw.lit(centre, nw.Float64)})

    monkeypatch.setattr(PlannedFrame, "with_group_mean", stale)
    with pytest.raises(ValueError, match="data changed while"):
        tally(pl.LazyFrame(rows(b=fractions() + 1e9)), metric="absolute_error")
