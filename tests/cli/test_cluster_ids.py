"""Cluster ids that were respelled or rounded on their way into a file."""

import unicodedata

import numpy as np
import pytest


@pytest.fixture
def clustered(scored, save, audit):
    """Audit six sites, whose ids `first` writes in half the rows and `second` after."""

    def clustered(first, second=None, *flags, name="data.csv"):
        ids = [(first if i < 60 else second or first)(i % 6 + 1) for i in range(120)]
        path = save(scored.assign(group="a", site=ids), name)
        return audit(path, "--clusters", "site", *flags)

    return clustered


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("{}00000".format, "{}e+05".format),
        ("{}00000".format, "{},0E+05".format),
        ("Clinic {}".format, "Clinic\u00a0{}".format),
        ("Zürich {}".format, unicodedata.normalize("NFD", "Zürich {}").format),
    ],
)
def test_spellings_that_programs_make_are_one_id(first, second, clustered):
    result = clustered(first, second)
    assert result.json == clustered(first).json
    assert result.audit.by_group["n_clusters"] == [6]
    assert "'site'" not in result.err


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Clinic {}", "CLINIC {}"),
        ("Clinic {}", "Clinic  {}"),
        ("Zürich {}", "Zurich {}"),
        ("Straße {}", "STRASSE {}"),
        ("{}", "00{}"),
        ("{}000", "{} 000"),
        ("S-{}", "S-0{}"),
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_ids_that_look_alike_stay_apart_and_are_named(first, second, name, clustered):
    result = clustered(first.format, second.format, name=name)
    assert result.audit.by_group["n_clusters"] == [12]
    assert repr(second.format(1)) in result.err
    assert result.audit.recommendation.blockers == ("cluster_spellings",)
    assert repr(second.format(1)) not in " ".join(result.audit.caveats)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1.{}", "1.0{}"),
        ("{}", "{}0"),
        ("1 1 1{}", "1 11 {}"),
        ("{}e5", "{}00000"),
        ("12{}000001", "1.2{}e+08"),  # R shortens the round numbers alone.
        ("123456789012345{}", "223456789012345{}"),
    ],
)
def test_honest_ids_pass_in_silence(first, second, clustered):
    result = clustered(first.format, second.format)
    assert result.audit.by_group["n_clusters"] == [12]
    assert "'site'" not in result.err


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("1.2345{}E+11".format, None, "a.csv"),
        ("1,2345{}E+11".format, None, "a.csv"),
        ("12345678901234{}000".format, "22345678901234{}000".format, "a.csv"),
        (lambda i: 1.2345678901234e17 + 1e5 * i, None, "a.xlsx"),
        (lambda i: 1.2345678901234e17 + 1e5 * i, None, "a.parquet"),
    ],
)
def test_rounded_ids_are_named(first, second, name, clustered):
    assert "'site'" in clustered(first, second, name=name).err


@pytest.mark.parametrize("code", [".a", ".Z", "._"])
def test_a_missing_code_is_no_id(code, clustered):
    assert f"{code!r} in line 62" in clustered(str, lambda i: code).error


def test_an_id_in_two_encodings_is_refused(clustered):
    assert "'ZÃ¼rich 1'" in clustered("Zürich {}".format, "ZÃ¼rich {}".format).error


@pytest.mark.parametrize("command", ["audit", "train"])
def test_crossed_columns_are_told_from_nested_ones(command, people, save, request):
    doctor, hospital = np.divmod(np.arange(400), 4)
    rows = people.assign(old=0, new=1, doctor=doctor, own=doctor // 2, w=1 + hospital)
    path = save(rows.assign(crossed=[f"H{i}" for i in hospital]))
    run = request.getfixturevalue(command)
    folds = ["--cv", "2"] if command == "train" else []
    for other, ways in ("crossed", 2), ("own", 1):
        flags = "--clusters", f"doctor,{other}", "--weights", "w"
        stored = run(path, *flags, *folds).json
        assert stored["design"]["ways"] == ways
        assert stored["caveat_codes"].count("combined_clusters") == 1
        assert "split_clusters" not in stored["caveat_codes"]
    if folds:
        assert "--cv" in run(path, "--clusters", "doctor,crossed").error
