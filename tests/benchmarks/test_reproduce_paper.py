"""The paper's experiments. Expected values are those of the authors' notebook."""

import csv
import runpy
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

from sklearn_bop import AuditWarning

ROOT = Path(__file__).resolve().parents[2]
ADULT_WORST = (
    *("Private", "HS-grad", "Married-civ-spouse", "Tech-support"),
    *("Husband", "White", "Male", "United-States"),
)


@pytest.fixture(scope="module")
def data(shared_file):
    # With every file present, nothing is downloaded.
    for name in ("adult.data", "adult.test", "compas-scores-two-years.csv"):
        path = shared_file(f"data/{name}")
    return path.parent


@pytest.fixture(scope="module")
def protocols():
    return runpy.run_path(str(ROOT / "benchmarks" / "paper_protocols.py"))


@pytest.fixture(scope="module")
def adult(protocols, data):
    return protocols["audit_adult"](data)


def accuracies(audit):
    table = audit.by_group
    return [np.average(table[c], weights=table["n"]) for c in ("personalized", "blind")]


def worst_counts(audit):
    return [audit.by_group[column][0] for column in ("n", "wins", "losses")]


def test_adult(adult):
    assert accuracies(adult) == pytest.approx([0.799652, 0.718709], abs=5e-7)
    assert (len(adult.by_group["n"]), adult.by_group["n"].sum()) == (141, 9204)
    assert adult.worst_group == ADULT_WORST
    assert worst_counts(adult) == [21, 0, 2]
    assert (adult.bop, adult.verdict) == (-2 / 21, "inconclusive")


def test_adult_counts_in_every_group(adult, shared_file):
    with shared_file("reference/adult-counts.csv").open() as file:
        _, *rows = csv.reader(file)
    expected = {tuple(row[:8]): list(map(int, row[8:])) for row in rows}
    columns = (adult.by_group[name] for name in ("group", "n", "wins", "losses"))
    assert {group: counts for group, *counts in zip(*columns, strict=True)} == expected


def test_compas(protocols, data):
    audit = protocols["audit_compas"](data)
    assert accuracies(audit) == pytest.approx([0.676623, 0.682468], abs=5e-7)
    assert (len(audit.by_group["n"]), audit.by_group["n"].sum()) == (9, 3080)
    assert audit.worst_group == ("Asian", "Male")
    assert worst_counts(audit) == [13, 0, 1]
    assert (audit.bop, audit.verdict) == (-1 / 13, "inconclusive")


def run_script(monkeypatch, script, *arguments):
    monkeypatch.syspath_prepend((ROOT / script).parent)
    monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
    runpy.run_path(str(ROOT / script), run_name="__main__")


def test_example_prints_the_adult_audit(adult, data, monkeypatch, capsys):
    run_script(monkeypatch, "examples/adult.py", data)
    assert capsys.readouterr().out == f"{adult}\n"


@pytest.mark.slow
def test_docs_show_what_the_command_prints(
    data, shared_file, tmp_path, monkeypatch, capsys
):
    arguments = (
        data,
        "--hsls",
        shared_file("data/hsls-subset.csv"),
        "--output",
        tmp_path,
    )
    with pytest.warns(AuditWarning, match="cannot give the paper's results"):
        run_script(monkeypatch, "benchmarks/reproduce_paper.py", *arguments)
    printed = capsys.readouterr().out
    assert "has 22 groups, not 87, so it cannot give the paper's numbers" in printed

    # A forest differs between releases of scikit-learn, so HSLS is not compared.
    page = (ROOT / "benchmarks" / "README.md").read_text(encoding="utf-8")
    lines = [x for x in printed.splitlines() if x.startswith("|") and "HSLS" not in x]
    assert len(lines) > 25
    assert [line for line in lines if line not in page] == []

    shown = sorted(path.name for path in (ROOT / "docs/images").glob("paper-*.png"))
    assert shown == sorted(path.name for path in tmp_path.iterdir())
    assert all(matplotlib.image.imread(tmp_path / name).std() > 0 for name in shown)
