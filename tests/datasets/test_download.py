from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from sklearn_bop.datasets._download import locate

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


@pytest.mark.parametrize("fault", [503, 429, "cut", "corrupt"])
def test_passing_faults_are_retried(fetch, server, tmp_path, fault):
    server.faults += [fault, fault]
    assert fetch(tmp_path).read_bytes() == CONTENT
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("fault", "attempts", "reason"),
    [
        (503, 3, "503"),
        (404, 1, "404"),
        ("cut", 3, "IncompleteRead"),
        ("corrupt", 3, "checksum"),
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


@pytest.fixture
def waits(monkeypatch):
    """Note each pause in place of taking it, at 1970-01-02 00:00 UTC."""
    waits = []
    clock = SimpleNamespace(sleep=waits.append, time=lambda: 86_400)
    monkeypatch.setattr("sklearn_bop.datasets._download.time", clock)
    return waits


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("retry_after", "seconds"),
    [
        ("60", 60),
        ("1", 2),
        ("Fri, 02 Jan 1970 00:00:30 GMT", 30),
        ("Fri Jan  2 00:00:30 1970", 30),
        ("Thu, 01 Jan 1970 00:00:00 GMT", 2),
        ("-5", 2),
        ("nan", 2),
    ],
)
def test_retry_after_lengthens_the_delay(
    fetch, server, tmp_path, waits, status, retry_after, seconds
):
    server.faults += [(status, retry_after), status]
    assert fetch(tmp_path, delay=2).read_bytes() == CONTENT
    assert waits == [seconds, 2]


def test_long_retry_after_is_left_to_the_user(fetch, server, tmp_path, waits):
    server.faults.append((429, "3600"))
    with pytest.raises(OSError, match="asks you to wait 3,600 seconds"):
        fetch(tmp_path)
    assert (waits, len(server.requests)) == ([], 1)


@pytest.mark.parametrize(
    ("fault", "may_pass"), [("corrupt", False), (404, False), (503, True)]
)
def test_trying_again_is_advised_only_if_it_may_help(
    fetch, server, tmp_path, fault, may_pass
):
    server.faults += [fault] * 3
    with pytest.raises(OSError, match="Could not download") as caught:
        fetch(tmp_path)
    assert ("Try again" in str(caught.value)) == may_pass


def test_silent_server_times_out(fetch, server, tmp_path):
    server.faults.append("silent")
    with pytest.raises(OSError, match="timed out"):
        fetch(tmp_path, n_retries=0, timeout=0.05)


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
