"""The examples in the last release's manual and docstrings still run.

What they print is free.
"""

import ast
import doctest
import re
import shlex
from contextlib import suppress
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from sklearn_bop._cli import main

from .record import RELEASES
from .results import people

pytestmark = [pytest.mark.release, pytest.mark.filterwarnings("ignore::UserWarning")]

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DATA = [
    "adult.data",
    "adult.test",
    "cardiovascular-risk.csv",
    "diabetic_data.csv.xz",
    "nhanes_2009_2012.csv",
    "support2.csv",
]

# Each deliberate break: the code in the release's example, the code that the upgrade
# step puts in its place, and words of that step in CHANGELOG.md.
BREAKS: list[tuple[str, str, str]] = []


def upgraded(code):
    for old, new, _ in BREAKS:
        code = code.replace(old, new)
    return code


def run_python(code, names):
    if ">>>" not in code:
        exec(code, names)
    for example in doctest.DocTestParser().get_examples(code):
        if not example.options.get(doctest.SKIP):
            shown_to_fail = [Exception] if example.exc_msg else []
            with suppress(*shown_to_fail):
                exec(compile(example.source, example.source, "single"), names)


def run_commands(code):
    for line in code.replace("\\\n", "").splitlines():
        if line.startswith("sklearn-bop "):
            assert main(shlex.split(line)[1:]) == 0, line


def write_users_files():
    """Write the files that the manual takes the reader to have."""
    names = {"old_p": "old", "new_p": "new"}
    for seed, month in enumerate(["january", "february"]):
        people(seed).rename(columns={"sex": "region"}).to_csv(f"{month}.csv")
    rows = people(1)[["y", "sex", "coin", *names]]
    rows = rows.rename(columns=names | {"y": "outcome", "coin": "race"})
    rows.to_csv("predictions.csv", index=False)


@pytest.fixture
def new_folder(tmp_path, monkeypatch, shared_file):
    """Return a function that moves to a new folder, which has the pages' data."""

    def move(name):
        folder = tmp_path / name
        folder.mkdir()
        monkeypatch.chdir(folder)
        monkeypatch.setenv("SCIKIT_LEARN_DATA", str(folder))
        for file in DATA:
            Path(file).symlink_to(shared_file(f"data/{file}"))
        write_users_files()

    yield move
    plt.close("all")


def test_pages(tree_of, new_folder, subtests):
    tree = tree_of(RELEASES[-1])
    pages = [tree / "README.md", *sorted(tree.glob("docs/**/*.md"))]
    assert len(pages) > 20
    for page in pages:
        with subtests.test(page.name):
            new_folder(page.stem)
            names = {"__name__": "__main__"}
            for language, code in BLOCK.findall(page.read_text("utf-8")):
                if language == "sh":
                    run_commands(upgraded(code))
                else:
                    run_python(upgraded(code), names)


def test_docstrings(tree_of, new_folder, subtests):
    new_folder("docstrings")
    examples = [
        (f"{path.name}, {node.name}", docstring)
        for path in sorted(tree_of(RELEASES[-1]).glob("sklearn_bop/**/*.py"))
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ClassDef | ast.FunctionDef)
        and "Examples\n---" in (docstring := ast.get_docstring(node) or "")
    ]
    assert len(examples) > 40
    for name, docstring in examples:
        with subtests.test(name):
            run_python(upgraded(docstring), {"__name__": "__main__"})


def test_every_break_has_its_upgrade_step():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text("utf-8")
    words = " ".join(changelog.split())
    assert [step for _, _, step in BREAKS if step not in words] == []
