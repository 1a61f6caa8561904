import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from sklearn_bop import Audit, _limits

DOCS = Path(__file__).resolve().parents[2] / "docs"


def blocks_of(page):
    text = (DOCS / page).read_text("utf-8")
    return re.findall(r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def words_of(line):
    program, *words = shlex.split(line.replace("\\\n", ""))
    assert program == "sklearn-bop"
    return words


@pytest.mark.parametrize("page", ["command.md", "releases.md"])
def test_the_commands_on_a_page_run(page, run):
    blocks = blocks_of(page)
    assert "sh" in dict(blocks)
    for language, code in blocks:
        if language == "sh":
            result = run(*words_of(code))
            assert result.status == 0, result.err
            # A gate repeats the report's own warnings.
            assert "warning" not in result.err or "--require" in code
        else:
            exec(code, {})


def test_the_documented_gate_stops_a_model_that_flags_nobody_in_a_group(run):
    blocks = blocks_of("releases.md")
    exec(blocks[0][1], {})
    rows = pd.read_csv("holdout.csv")
    rows["new"] = rows["old"].mask(rows["race"] == "Black", 0.0)
    rows.to_csv("holdout.csv", index=False)

    flags = "--target y --groups race --blind old --personalized new --threshold 0.12"
    flags += " --metric accuracy --epsilon -0.02 --format csv"
    by_accuracy = run("audit", "holdout.csv", *flags.split())
    assert float(by_accuracy.rows[-1]["gain"]) > 0.1
    assert by_accuracy.rows[-1]["action"] == "undecided"

    checks = [words_of(code) for _, code in blocks if "audit holdout.csv" in code]
    assert len(checks) == 2
    for words in checks:
        result = run(*words)
        assert result.status == 1
        assert "Black" in result.err.splitlines()[-1]


def test_the_documented_total_keeps_both_months(run):
    blocks = blocks_of("releases.md")
    exec(blocks[0][1], {})
    first, second = (words_of(code) for _, code in blocks if "total.json" in code)
    assert [run(*words).status for words in (first, second, second)] == [0, 0, 2]
    total = Audit.from_json(Path("total.json").read_text())
    assert total.by_group["n"].sum() == 2000


@pytest.mark.parametrize("command", ["demo", "review", "audit", "attributes", "plan"])
def test_every_flag_is_documented(command, run):
    flags = set(re.findall(r"--[a-z-]+", run(command, "--help").out))
    assert (
        flags - set(re.findall(r"--[a-z-]+", (DOCS / "command.md").read_text("utf-8")))
        == set()
    )


def test_the_stated_limits_are_the_real_ones():
    table = (DOCS / "reference.md").read_text("utf-8").partition("| Limit |")[2]
    table = table.partition("\n\n")[0]
    stated = [int(n.replace(",", "")) for n in re.findall(r"\| (\d[\d,]*)", table)]
    real = [value for name, value in vars(_limits).items() if name.isupper()]
    assert sorted(stated) == sorted(real)
