import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from sklearn_bop.datasets._download import locate

pytestmark = pytest.mark.filterwarnings("ignore:Retry downloading")

CONTENT = b"a,b\n1,2\n3,4\n"
SETTINGS = {"download_if_missing": True, "n_retries": 2, "delay": 0, "timeout": 30}


@pytest.fixture
def fetch(publish):
    remote = publish("rows.csv", CONTENT)
    return lambda folder, **settings: locate(remote, folder, **SETTINGS | settings)


def test_downloads_once_and_leaves_nothing_else(fetch, server, tmp_path):
    folder = tmp_path / "new" / "folder"
    assert fetch(folder).read_bytes() == fetch(str(folder)).read_bytes() == CONTENT
    assert server.requests == ["/rows.csv"]
    assert list(folder.iterdir()) == [folder / "rows.csv"]


def test_default_folder_is_scikit_learns(fetch, tmp_path, monkeypatch):
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    assert fetch(None) == tmp_path / "rows.csv"


def test_users_own_file_is_neither_checked_nor_replaced(fetch, server, tmp_path):
    (tmp_path / "rows.csv").write_bytes(b"mine")
    assert fetch(tmp_path).read_bytes() == b"mine"
    assert server.requests == []


@pytest.mark.parametrize("fault", [503, 429, "cut"])
def test_passing_faults_are_retried(fetch, server, tmp_path, fault):
    server.faults += [fault, fault]
    assert fetch(tmp_path).read_bytes() == CONTENT
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("fault", "attempts", "reason"),
    [
        (503, 3, "503"),
        (404, 3, "404"),
        ("cut", 3, "incomplete"),
        ("corrupt", 1, "checksum"),
    ],
)
def test_failure_says_why_and_leaves_no_file(
    fetch, server, tmp_path, fault, attempts, reason
):
    server.faults += [fault] * 3
    with pytest.raises(OSError, match=f"rows.csv.*{reason}.*save http://127.* as "):
        fetch(tmp_path)
    assert len(server.requests) == attempts
    assert list(tmp_path.iterdir()) == []


def test_silent_server_times_out(fetch, server, tmp_path):
    server.faults.append("silent")
    with pytest.raises(OSError, match="timed out"):
        fetch(tmp_path, n_retries=0, timeout=0.05)
    assert socket.getdefaulttimeout() is None


def test_concurrent_callers_all_see_the_whole_file(fetch, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        contents = set(pool.map(lambda _: fetch(tmp_path).read_bytes(), range(4)))
    assert contents == {CONTENT}
    assert len(list(tmp_path.iterdir())) == 1


def test_download_can_be_forbidden(fetch, server, tmp_path):
    with pytest.raises(FileNotFoundError, match="download_if_missing is False"):
        fetch(tmp_path / "typo", download_if_missing=False)
    assert server.requests == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_retries", -1), ("n_retries", 1.5), ("delay", -1), ("timeout", 0)],
)
def test_bad_settings(fetch, tmp_path, name, value):
    with pytest.raises(ValueError, match=f"{name} must .* got {value}"):
        fetch(tmp_path, **{name: value})
