"""The README, the manual and the reference say what the code does."""

import doctest
import re
import tomllib
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "_build" not in page.parts and BLOCK.search(page.read_text(encoding="utf-8"))
]
DATA = ["nhanes_2009_2012.csv", "support2.csv"]
PUBLIC = [
    (module, name)
    for module in ("sklearn_bop", "sklearn_bop.datasets", "sklearn_bop.plot")
    for name in import_module(module).__all__
    if name != "__version__"
]


def run_doctest(text, names, title):
    test = doctest.DocTestParser().get_doctest(text, names, title, title, 0)
    failed, tried = doctest.DocTestRunner(optionflags=FLAGS).run(
        test, clear_globs=False
    )
    assert tried
    assert not failed
    names.update(test.globs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run(page, tmp_path, monkeypatch, shared_file):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    for name in DATA:
        if any(name in block for block in blocks):
            (tmp_path / name).symlink_to(shared_file(f"data/{name}"))
    if any("fetch_adult(" in block for block in blocks):
        for name in ("adult.data", "adult.test"):
            (tmp_path / name).symlink_to(shared_file(f"data/{name}"))
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks:
        if block.startswith(">>>"):
            run_doctest(block, names, page.name)
        else:
            exec(compile(block, page.name, "exec"), names)
    plt.close("all")


@pytest.mark.parametrize(("module", "name"), PUBLIC)
def test_public_names_have_an_example_and_a_reference_entry(module, name):
    assert ">>>" in getattr(import_module(module), name).__doc__
    assert re.search(
        rf"\b{name}\b", (ROOT / "docs/api.rst").read_text(encoding="utf-8")
    )


def test_the_oldest_tested_versions_are_the_declared_floors():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    pins = (ROOT / ".ci/oldest.txt").read_text(encoding="utf-8").splitlines()
    for requirement in project["project"]["dependencies"]:
        assert requirement.replace(">=", "==") + ".*" in pins
