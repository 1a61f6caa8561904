"""Command lines that users of the release have in their scripts."""

import contextlib
import csv
import io
import runpy
import shlex
from unittest import mock

from .calls import audit
from .observing import document, table
from .people import GROUPS, people

SCORED = "--target y --groups sex,site --blind old --personalized new"
BY_SEX = "--target y --groups sex --blind old --personalized new"
TRAIN = "audit harmed.csv --groups sex,site --features x0,x1 --format json"
METRIC = "audit harmed.csv --groups sex,site --format json --metric"
LINES = [
    "--version",
    "audit --help",
    "demo --format json",
    f"audit harmed.csv {SCORED}",
    f"audit harmed.csv {SCORED} --format csv",
    f"audit harmed.csv {SCORED} --format markdown --html out/report.html",
    f"audit harmed.csv {SCORED} --output out/audit.json --require not-refuted",
    f"audit harmed.csv {SCORED} --min-group-size 600 --require not-refuted",
    f"audit helped.csv {SCORED} --require not-refuted",
    f"audit helped.csv {SCORED} --require certified",
    f"audit helped.csv {BY_SEX} --require certified --format json",
    f"audit helped.csv {SCORED} --epsilon -0.02 --alpha 0.1 --format json",
    f"audit helped.csv {BY_SEX} --groups age --bins age=30,50 --format csv",
    f"audit helped.csv {BY_SEX} --groups insurer,children --missing A --format json",
    f"audit harmed.parquet {SCORED} --format json",
    f"audit harmed.tsv.gz {SCORED} --format json",
    f"audit harmed.xlsx {SCORED} --sheet rows --format json",
    "audit european.csv --target amount --groups insurer --metric squared_error "
    "--blind old_amount --personalized new_amount --decimal comma --encoding cp1252 "
    "--format json",
    f"{METRIC} false_positive_rate --target y --blind old --personalized new",
    f"{METRIC} false_negative_rate --target answer --pos-label no "
    "--blind old_answer --personalized new_answer",
    f"{METRIC} log_loss --target grade --labels a,b,c "
    "--blind old_a,old_b,old_c --personalized new_a,new_b,new_c",
    f"{METRIC} brier --target y --blind old_p --personalized new_p",
    f"{METRIC} roc_auc --target y --blind old_p --personalized new_p",
    f"{METRIC} absolute_error --target amount "
    "--blind old_amount --personalized new_amount",
    f"{TRAIN} --target y",
    f"{TRAIN} --target grade --cv 2 --seed 3 --metric log_loss",
    f"{TRAIN} --target amount --metric squared_error --test-size 0.3",
    "audit small.csv --target y --groups sex --model forest --ignore site "
    "--format json",
    "audit small.csv --target y --groups sex,age --bins age=50 --model boosting "
    "--categorical children --format json",
    "plan --gain 0.05 --n-groups 4 --disagreement 0.2 --format json",
    "plan audit.json --gain 0.1 --power 0.9 --alpha 0.1 --format csv",
    "",
    "plan --gain 0.05",
    f"audit absent.csv {SCORED}",
    f"audit ragged.csv {SCORED}",
    f"audit harmed.csv {SCORED} --groups absent",
    f"audit harmed.csv {SCORED} --alpha 2",
    f"audit harmed.csv {SCORED} --seed 1",
    f"audit harmed.csv {SCORED} --output harmed.csv",
]


def write_files(folder):
    harmed = people(2)
    scored = harmed[[*GROUPS, "y", "old", "new"]]
    people(1).to_csv(folder / "helped.csv", index=False)
    harmed.to_csv(folder / "harmed.csv", index=False)
    harmed.to_csv(
        folder / "european.csv", index=False, sep=";", decimal=",", encoding="cp1252"
    )
    small = harmed[[*GROUPS, "age", "children", "x0", "y"]][:300]
    small.to_csv(folder / "small.csv", index=False)
    scored.to_parquet(folder / "harmed.parquet", index=False)
    scored.to_csv(folder / "harmed.tsv.gz", index=False, sep="\t")
    scored[:300].to_excel(folder / "harmed.xlsx", index=False, sheet_name="rows")
    (folder / "ragged.csv").write_text(scored.to_csv(index=False) + "F,north,1\n")
    (folder / "audit.json").write_text(audit().to_json())


def run(words):
    """Run ``python -m sklearn_bop`` in this process; return its status and output."""
    output = io.StringIO()
    with (
        mock.patch("sys.argv", ["sklearn-bop", *words]),
        contextlib.redirect_stdout(output),
    ):
        try:
            runpy.run_module("sklearn_bop", run_name="__main__")
        except SystemExit as stop:
            return stop.code or 0, output.getvalue()
    return 0, output.getvalue()


def outcome(line, folder):
    """Observe the exit status, and whatever is written for programs to read."""
    words = shlex.split(line)
    with contextlib.chdir(folder):
        status, output = run(words)
    assert status != 3, f"sklearn-bop {line} crashed"
    seen = {"status": status, "prints": bool(output)}
    if "--format json" in line and output:
        seen["json"] = document(output)
    if "--format csv" in line and output:
        header, *rows = csv.reader(io.StringIO(output))
        columns = ([cell(text) for text in each] for each in zip(*rows, strict=True))
        seen["csv"] = table(dict(zip(header, columns, strict=True)))
    for name in (word for word in words if word.startswith("out/")):
        text = (folder / name).read_text("utf-8")
        seen[name] = document(text) if name.endswith(".json") else bool(text)
    return seen


def cell(text):
    try:
        return float(text)
    except ValueError:
        return text
