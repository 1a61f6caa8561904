import numpy as np
import pytest

from sklearn_bop.datasets import _compas, fetch_compas

NAME = "compas-scores-two-years.csv"
# Like the original, it holds two column names twice.
TEXT = """\
name,sex,age,race,juv_fel_count,decile_score,juv_misd_count,juv_other_count,\
priors_count,days_b_screening_arrest,c_jail_in,c_jail_out,c_charge_degree,is_recid,\
decile_score,priors_count,two_year_recid
a,Male,30,Other,0,1,0,0,4,-1,2013-01-01 12:00:00,2013-01-04 11:00:00,F,1,1,4,0
b,Female,40,Asian,0,2,0,0,5,,,,M,0,2,5,0
"""


def test_download(publish, monkeypatch, tmp_path):
    monkeypatch.setattr(_compas, "_FILE", publish(NAME, TEXT.encode()))
    compas = fetch_compas(data_home=tmp_path)
    assert list(compas.target) == [1, 0]
    assert list(compas.data["priors_count"]) == [4, 5]
    np.testing.assert_array_equal(compas.data["length_of_stay"], [2, np.nan])
    assert "name" not in compas.frame
    outcomes = set(compas.frame) - set(compas.data)
    assert outcomes == {"is_recid", "two_year_recid", "decile_score"}


def test_real_file(shared_file):
    folder = shared_file(f"data/{NAME}").parent
    X, y = fetch_compas(data_home=folder, download_if_missing=False, return_X_y=True)
    assert (X.shape, set(y)) == ((7214, 10), {0, 1})
    assert X["days_b_screening_arrest"].between(-30, 30).sum() == 6172


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (TEXT.replace("race", "ethnicity"), "race"),
        (TEXT.replace("F,1,", "F,-1,"), "row 1 has is_recid -1"),
        (TEXT.splitlines()[0], "no rows"),
    ],
    ids=["column", "label", "empty"],
)
def test_damaged_file_is_named(tmp_path, text, reason):
    (tmp_path / NAME).write_text(text)
    with pytest.raises(ValueError, match=f"{NAME} does not look like.*{reason}"):
        fetch_compas(data_home=tmp_path, download_if_missing=False)
