from hashlib import sha256

import pandas as pd
import pytest

from sklearn_bop.datasets import _adult, fetch_adult

ROW = "{}, ?, 1000, HS-grad, 9, Divorced, Sales, Unmarried, White, Male, 0, 0, 40, Peru"
TEST = f"|1x3 Cross validator\n{ROW.format(20)}, >50K.\n{ROW.format(21)}, <=50K.\n\n"
DATA = f"{ROW.format(22)}, >50K\n\n"


def test_download(publish, monkeypatch, tmp_path):
    files = publish("adult.test", TEST.encode()), publish("adult.data", DATA.encode())
    monkeypatch.setattr(_adult, "_FILES", files)
    X, y = fetch_adult(data_home=tmp_path, return_X_y=True)
    assert list(X["age"]) == [20, 21, 22]
    assert list(y) == [1, 0, 1]
    assert X["workclass"].isna().all()
    assert set(X["native-country"]) == {"Peru"}


def test_real_files(shared_file):
    for remote in _adult._FILES:
        path = shared_file(f"data/{remote.name}")
        assert sha256(path.read_bytes()).hexdigest() == remote.sha256
    adult = fetch_adult(data_home=path.parent, download_if_missing=False)
    assert adult.data.shape == (48_842, 14)
    assert len(adult.data.dropna()) == 45_222
    assert adult.target.sum() == 11_687
    assert list(adult.data["age"][[0, 16_281]]) == [25, 39]
    assert len(adult.group_features) == 8
    pd.testing.assert_frame_equal(adult.frame[adult.feature_names], adult.data)


@pytest.mark.parametrize(
    "text",
    ["", "<html>Not found</html>\n", DATA + ROW.format(23), f"{ROW.format(1)}, rich"],
    ids=["empty", "web page", "cut short", "other label"],
)
def test_damaged_file_is_named(tmp_path, text):
    (tmp_path / "adult.test").write_text(TEST)
    (tmp_path / "adult.data").write_text(text)
    with pytest.raises(ValueError, match=r"adult\.data does not look like"):
        fetch_adult(data_home=tmp_path, download_if_missing=False)
