import re
import shlex
from pathlib import Path

import pytest

from sklearn_bop._cli import limits

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.parametrize("page", ["command.md", "recipes/release-gate.md"])
def test_the_commands_on_a_page_run(page, run):
    text = (DOCS / page).read_text("utf-8")
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert "sh" in dict(blocks)
    for language, code in blocks:
        if language == "python":
            exec(code, {})
            continue
        program, *words = shlex.split(code.replace("\\\n", ""))
        result = run(*words)
        assert (program, result.status) == ("sklearn-bop", 0), result.err
        assert "warning" not in result.err


@pytest.mark.parametrize("command", ["demo", "audit", "plan"])
def test_every_flag_is_documented(command, run):
    flags = set(re.findall(r"--[a-z-]+", run(command, "--help").out))
    assert (
        flags - set(re.findall(r"--[a-z-]+", (DOCS / "command.md").read_text("utf-8")))
        == set()
    )


def test_the_stated_limits_are_the_real_ones():
    table = (DOCS / "command.md").read_text("utf-8").partition("| Limit |")[2]
    stated = [int(n.replace(",", "")) for n in re.findall(r"\| (\d[\d,]*)", table)]
    assert stated == [value for name, value in vars(limits).items() if name.isupper()]
