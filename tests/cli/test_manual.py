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


@pytest.mark.parametrize(
    "page", ["command.md", "recipes/release-gate.md", "recipes/clustered.md"]
)
def test_the_commands_on_a_page_run(page, run, shared_file):
    blocks = blocks_of(page)
    assert "sh" in dict(blocks)
    for name in ("diabetic_data.csv.xz", "nhanes_2009_2012.csv"):
        if any(name in code for _, code in blocks):
            Path(name).symlink_to(shared_file(f"data/{name}"))
    for language, code in blocks:
        if language == "sh":
            result = run(*words_of(code))
            assert result.status == 0, result.err
            # A gate repeats the report's own warnings, such as a gap that widens.
            assert "warning" not in result.err or "--require" in code
        elif "to_csv" in code:
            exec(code, {"pd": pd})


def test_the_documented_gate_stops_a_model_that_flags_nobody_in_a_group(run):
    blocks = blocks_of("recipes/release-gate.md")
    exec(blocks[0][1], {})
    rows = pd.read_csv("holdout.csv")
    rows["new"] = rows["old"].mask(rows["race"] == "Black", 0.0)
    rows.to_csv("holdout.csv", index=False)

    flags = "--target y --groups race --blind old --personalized new --threshold 0.12"
    flags += " --epsilon -0.02 --require certified --format csv"
    by_accuracy = run("audit", "holdout.csv", *flags.split())
    assert float(by_accuracy.rows[-1]["gain"]) > 0.1
    assert "rare class" in by_accuracy.err.splitlines()[-1]

    checks = [words_of(code) for _, code in blocks if "--require" in code]
    assert len(checks) == 3
    for words in checks:
        result = run(*words)
        assert result.status == 1
        assert "Black" in result.err.splitlines()[-1]


def test_the_documented_total_keeps_both_months(scored, save, run):
    rows = scored.rename(columns={"group": "region"})
    save(rows[:50], "january.csv")
    save(rows[50:], "february.csv")
    blocks = blocks_of("recipes/monitoring.md")
    first, second = (words_of(code) for kind, code in blocks if kind == "sh")
    assert [run(*words).status for words in (first, second, second)] == [0, 0, 2]
    assert Audit.from_json(Path("total.json").read_text()).by_group["n"].sum() == 120


@pytest.mark.parametrize("command", ["demo", "review", "audit", "attributes", "plan"])
def test_every_flag_is_documented(command, run):
    flags = set(re.findall(r"--[a-z-]+", run(command, "--help").out))
    assert (
        flags - set(re.findall(r"--[a-z-]+", (DOCS / "command.md").read_text("utf-8")))
        == set()
    )


def test_the_stated_limits_are_the_real_ones():
    table = (DOCS / "command.md").read_text("utf-8").partition("| Limit |")[2]
    stated = [int(n.replace(",", "")) for n in re.findall(r"\| (\d[\d,]*)", table)]
    real = [value for name, value in vars(_limits).items() if name.isupper()]
    assert sorted(stated) == sorted(real)
