import numpy as np
import pandas as pd
import pytest

from sklearn_bop import AuditWarning
from sklearn_bop.datasets import _hsls, load_hsls


@pytest.fixture
def students():
    frame = pd.DataFrame(1, range(4), [*_hsls._FEATURES, *_hsls._GROUPS])
    return frame.assign(
        X1TXMSCR=[30.5, -8, 50.5, 40.5],
        X1MTHID=[-1.7, -7, -9, 0.3],
        X1RACE=[8, 8, -9, 2],
        REMARK="très bien",
    )


@pytest.mark.parametrize(
    ("name", "encoding", "case"),
    [
        ("a.csv", "utf-8-sig", str.upper),
        ("a.csv", "latin-1", str.lower),
        ("a.zip", "utf-8", str.upper),
    ],
)
def test_keeps_every_row_and_only_the_papers_columns(
    students, tmp_path, name, encoding, case
):
    students.rename(columns=case).to_csv(
        tmp_path / name, index=False, encoding=encoding
    )
    hsls = load_hsls(tmp_path / name)
    assert hsls.data.shape == (4, 42)
    assert set(hsls.frame) - set(hsls.data) == {"X1TXMSCR", "above_median"}
    np.testing.assert_array_equal(hsls.target, [0, np.nan, 1, 0])
    np.testing.assert_array_equal(hsls.data["X1MTHID"], [-1.7, np.nan, np.nan, 0.3])
    np.testing.assert_array_equal(hsls.data["X1RACE"], [8, 8, np.nan, 2])


def test_subset_is_told_apart_from_the_full_file(shared_file):
    with pytest.warns(AuditWarning, match="lacks 7 .*S1ENGCOMP.*cannot give the paper"):
        X, y = load_hsls(shared_file("data/hsls-subset.csv"), return_X_y=True)
    assert X.shape == (5425, 35)
    assert y.sum() == 2712


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda frame: frame.drop(columns="X1SEX"), "lacks the columns X1SEX"),
        (lambda frame: frame.assign(X1SEX="Male"), "Male.*numeric codes"),
        (lambda frame: frame.assign(X1TXMSCR=-8), "no row has a score"),
    ],
)
def test_wrong_file(students, tmp_path, spoil, reason):
    spoil(students).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match=f"a.csv does not look like.*{reason}"):
        load_hsls(tmp_path / "a.csv")


def test_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"path=.* is not a file.*NCES"):
        load_hsls(tmp_path)


@pytest.mark.filterwarnings("ignore:.*of the paper's")
@pytest.mark.parametrize("separator", [", ", ";", "\t"])
def test_a_file_saved_by_a_spreadsheet(tmp_path, separator):
    text = "X1SEX,X1RACE,P1JOBNOW1,X1FAMINCOME,X1TXMSCR\n1,8,1,3,31\n,,,,\n2,8,1,2,52\n"
    path = tmp_path / "students.csv"
    path.write_text(text.replace(",", separator).replace(", , , , ", ""))
    X, y = load_hsls(path, return_X_y=True)
    assert (X["X1SEX"].tolist(), y.tolist()) == ([1, 2], [0, 1])
    path.write_text(text.replace("52", "inf"))
    with pytest.raises(ValueError, match="infinite"):
        load_hsls(path)
