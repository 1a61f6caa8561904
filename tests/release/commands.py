"""Command lines that users of the release have in their scripts."""

import contextlib
import csv
import io
import json
import runpy
import shlex
import tempfile
from itertools import pairwise
from pathlib import Path
from unittest import mock

import pandas as pd

from .calls import audit
from .observing import document, table
from .people import GROUPS, people
from .releases import FIRST, SECOND, Cases

SCORED = "--target y --groups sex,site --blind old --personalized new"
BY_SEX = "--target y --groups sex --blind old --personalized new"
TRAIN = "audit harmed.csv --groups sex,site --features x0,x1 --format json"
METRIC = "audit harmed.csv --groups sex,site --format json --metric"
FIRST_LINES = [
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
JSON = "--format json"
RISKS = "--target y --groups sex,site --blind old_p --personalized new_p"
BATCH = "--target y --blind old --personalized new"
EACH = "attributes harmed.csv --target y --features x0,x1"
RARE = "audit rare.csv --target rare --groups sex --blind old --personalized never"
SECOND_LINES = [
    "attributes --help",
    "demo --format markdown --title Triage",
    f"audit harmed.csv {RISKS} --threshold 0.3 --metric net_benefit {JSON}",
    f"audit harmed.csv {RISKS} --threshold 0.3 --format csv",
    f"audit harmed.csv {SCORED} --metric balanced_accuracy {JSON}",
    f"audit harmed.csv {SCORED} --weights weight {JSON}",
    f"audit harmed.csv {SCORED} --clusters ward --weights weight --format csv",
    f"audit harmed.csv {SCORED} --format html --title Triage",
    f"audit helped.csv {BY_SEX} --margin 0.02 --require helps-on-average {JSON}",
    f"audit helped.csv {BY_SEX} --require helps-on-average",
    f"audit harmed.csv {SCORED} --margin 0.02 --require helps-on-average",
    f"audit helped.csv {BY_SEX} --margin 0.5 --require negligible {JSON}",
    f"audit helped.csv {BY_SEX} --require negligible",
    f"audit stacked.csv {BY_SEX} --require certified {JSON}",
    f"audit stacked.csv {BY_SEX} --require not-refuted",
    f"audit stacked.csv {BY_SEX} --margin 0.02 --require helps-on-average",
    f"audit visits.csv {BY_SEX} --clusters patient_id --require certified {JSON}",
    f"{RARE} --require certified {JSON}",
    f"audit helped.csv {BY_SEX} --sequential --require certified {JSON}",
    f"audit helped.csv {BATCH} --previous sequential.json {JSON}",
    f"audit helped.csv {BATCH} --previous sequential.json --output sequential.json",
    f"audit harmed.csv {BATCH} --previous sequential.json {JSON}",
    f"audit helped.csv {BATCH} --previous audit.json --output out/total.json",
    f"audit helped.csv harmed.csv {SCORED} {JSON}",
    f"{TRAIN} --target y --blind-to site --placebos 0",
    f"{TRAIN} --target y --placebos 4 --alpha 0.2 --threshold 0.3",
    f"{TRAIN} --target y --clusters ward --weights weight --placebos 0",
    f"{TRAIN} --target y --clusters ward --cv 2 --placebos 0",
    f"{EACH} --groups sex,coin {JSON}",
    f"{EACH} --groups sex,coin,die --margin 0.06 --format csv",
    f"{EACH} --groups sex,site --metric brier --margin 0.001 --html out/each.html",
    f"{EACH} --groups sex,age --bins age=50 --threshold 0.3 --weights weight "
    f"--clusters ward --alpha 0.1 --margin 0.01 --seed 2 --placebos 0 {JSON}",
    f"{EACH} --groups sex,coin --cv 2 --margin 0.01 --placebos 0 "
    "--output out/each.json",
    "demo --output out/demo.json --html out/demo.html",
    "plan audit.json --gain 0.1 --epsilon -0.02 --output out/plan.json",
    f"plan --gain 0.15 --n-groups 2 --disagreement 0.3 --sequential {JSON}",
    "plan sequential.json --gain 0.1 --no-sequential --format csv",
    f"plan brier.json --gain 0.03 {JSON}",
    f"audit harmed.csv {SCORED} --metric net_benefit",
    f"audit harmed.csv {SCORED} --margin -1",
    f"audit harmed.csv {SCORED} --placebos 19",
    f"audit harmed.csv {RISKS} --metric roc_auc --require negligible",
    f"audit helped.csv {BATCH} --previous sequential.json --alpha 0.1",
    f"audit harmed.csv {BATCH} --previous sequential.json --output sequential.json",
    f"{TRAIN} --target y --sequential",
]
LINES = Cases(dict.fromkeys(FIRST_LINES))
LINES.add(SECOND, dict.fromkeys(SECOND_LINES))


def write_files(folder, release):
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
    if release == FIRST:
        return
    (folder / "sequential.json").write_text(audit(sequential=True).to_json())
    (folder / "brier.json").write_text(audit("y", "_p", metric="brier").to_json())
    visits = people(1)[["sex", "y", "old", "new"]].rename_axis("patient_id")
    pd.concat([visits[:200]] * 12).to_csv(folder / "stacked.csv")
    pd.concat([visits] * 2).to_csv(folder / "visits.csv")
    # Never to say yes is the more accurate, and misses every case.
    rare = people(1)[["sex", "rare", "old"]].assign(never=0)
    rare.to_csv(folder / "rare.csv", index=False)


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


def outcome(line, files):
    """Observe the exit status, and whatever is written for programs to read.

    Return that, and the JSON of each audit among it.
    """
    words = shlex.split(line)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, content in files.items():
            Path(name).write_bytes(content)
        status, output = run(words)
        written = {
            name: Path(name).read_text("utf-8")
            for flag, name in pairwise(words)
            if flag in ("--output", "--html") and status != 2
        }
    assert status != 3, f"sklearn-bop {line} crashed"
    seen = {"exit status": status, "prints": bool(output)}
    texts = {name: text for name, text in written.items() if name.endswith(".json")}
    if "--format json" in line and output:
        texts["json"] = output
    if "--format csv" in line and output:
        header, *rows = csv.reader(io.StringIO(output))
        columns = ([cell(text) for text in each] for each in zip(*rows, strict=True))
        seen["csv"] = table(dict(zip(header, columns, strict=True)))
    seen |= {name: bool(text) for name, text in written.items()}
    seen |= {name: document(text) for name, text in texts.items()}
    return seen, {k: text for k, text in texts.items() if "verdict" in json.loads(text)}


def cell(text):
    try:
        return float(text)
    except ValueError:
        return text
