import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from sklearn_bop import Review, plan_sample_size
from sklearn_bop._arguments import as_flags
from sklearn_bop._cli import main
from sklearn_bop._cli.arguments import FLAGS

HOSTILE = [
    "a|b",
    "<script>x</script>",
    "two\nlines",
    "$x$",
    "=1+1",
    "'=1+1",
    "@x",
    "-x",
]
HOSTILE += ["\x1b[31mred", "a;=1", "(missing)", None]


def outcomes(**groups):
    """Make rows from the (wins, losses) of each group."""
    rows = [
        (name, 1, 1 - win, win)
        for name, (wins, losses) in groups.items()
        for win in [1] * wins + [0] * losses
    ]
    return pd.DataFrame(rows, columns=["group", "y", "old", "new"])


@pytest.mark.parametrize(
    ("extension", "form"),
    [
        ("txt", "text"),
        ("md", "markdown"),
        ("HTML", "html"),
        ("json", "json"),
        ("csv", "csv"),
    ],
)
def test_the_extension_picks_the_format(extension, form, scored, save, audit):
    path, report = save(scored), Path(f"new folder/report.{extension}")
    result = audit(path, "--output", report, form=None)
    assert (result.status, result.out) == (0, "")
    assert report.read_text("utf-8") == audit(path, form=form).out
    assert list(report.parent.iterdir()) == [report]


def test_formats_are_the_library_reports(scored, save, audit):
    path = save(scored)
    stored = audit(path).audit
    with as_flags(FLAGS):
        reports = {
            "text": str(stored),
            "markdown": stored.to_markdown(),
            "html": stored.to_html(),
        }
    for form, report in reports.items():
        assert audit(path, form=form).out.rstrip() == report.rstrip()


def test_csv_holds_the_table_the_verdict_and_the_conditions(save, audit):
    data = outcomes(a=(30, 10), b=(1, 0)).rename(columns={"group": "n"})
    first, second = audit(
        save(data), "--min-group-size", 2, groups="n", form="csv"
    ).rows
    expected = {"n (attribute)": "a", "n": "40", "gain": "0.5", "verdict": "certified"}
    assert {key: first[key] for key in expected} == expected
    assert (second["status"], second["approximate"]) == ("excluded", "false")
    assert "independent" in first["notes"]


def test_hostile_names_stay_text(save, audit):
    name = "=<b>|\x1b"
    path = save(pd.DataFrame({name: [*HOSTILE] * 11, "y": 1, "old": 0, "new": 1}))
    results = {
        form: audit(path, groups=name, form=form)
        for form in ("text", "markdown", "html", "json", "csv")
    }
    assert set(results["json"].sizes) == {(value,) for value in HOSTILE}
    for result in results.values():
        assert "\x1b" not in result.out + result.err
    page = MarkdownIt().enable("table").render(results["markdown"].out)
    for html in (page, results["html"].out):
        assert "<script>x" not in html
        assert "&lt;script&gt;x" in html
    cells = [row[0] for row in csv.reader(io.StringIO(results["csv"].out))]
    assert len(set(cells)) == len(HOSTILE) + 1
    for part in ";".join(cells).split(";"):
        assert not part.startswith(("=", "+", "-", "@"))


@pytest.mark.parametrize("flag", ["--output", "--html"])
def test_the_input_is_never_overwritten(flag, scored, save, audit):
    path = save(scored)
    before = path.read_bytes()
    os.symlink(path, "soft.csv")
    os.link(path, "hard.csv")
    for alias in ("data.csv", "absent/../data.csv", "soft.csv", "hard.csv"):
        assert "is the input file" in audit(path, flag, alias).error
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--output a.pdf", "give --format"),
        ("--output a.html --html a.html", "is also --output"),
        ("--html .", "is a folder"),
        ("--output file/a.txt", "is not a folder"),
    ],
)
def test_bad_destinations_are_refused_before_reading(flags, message, save, audit):
    save("", "file")
    assert message in audit("absent.csv", *flags.split(), form=None).error


def test_a_failed_write_leaves_the_old_report(scored, save, audit, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path, report = save(scored), save("old", "report.json")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in audit(path, "--output", report).error
    assert report.read_text() == "old"
    assert sorted(os.listdir()) == ["data.csv", "report.json"]


def test_a_replaced_report_keeps_its_permissions(scored, save, audit):
    report = save("old", "report.json")
    report.chmod(0o600)
    audit(save(scored), "--output", report)
    assert report.stat().st_mode & 0o777 == 0o600
    assert json.loads(report.read_bytes())["metric"] == "accuracy"


@pytest.mark.parametrize(
    ("form", "expected"), [("text", rb"Z\xfcrich"), ("csv", "Zürich".encode())]
)
def test_an_ascii_terminal(form, expected, scored, save, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    flags = f"--target y --groups group --blind old --personalized new --format {form}"
    assert main(["audit", str(save(scored)), *flags.split()]) == 0
    assert expected in sys.stdout.buffer.getvalue()


@pytest.mark.parametrize(
    ("groups", "certified", "not_refuted", "reason"),
    [
        ({"a": (40, 0)}, 0, 0, "certified"),
        ({"a": (20, 20)}, 1, 0, "neither shown nor ruled out"),
        ({"a": (40, 0), "b": (0, 40)}, 1, 1, "refuted, by b"),
        ({"a": (40, 0), "b": (1, 1)}, 0, 0, "certified"),
        ({"a": (40, 0), "b": (0, 15)}, 1, 1, "excludes b,"),
    ],
)
def test_require(groups, certified, not_refuted, reason, save, audit):
    flags = (save(outcomes(**groups)), "--min-group-size", 20)
    assert audit(*flags).status == 0
    assert audit(*flags, "--require", "certified").status == certified
    result = audit(*flags, "--require", "not-refuted")
    assert result.status == not_refuted
    assert reason in result.err.splitlines()[-1]
    assert json.loads(result.out)["metric"] == "accuracy"


def test_a_closed_pipe_does_not_change_the_gate(save):
    flags = (
        "--target y --groups group --blind old --personalized new --require certified"
    )
    command = [sys.executable, "-m", "sklearn_bop", "audit", save(outcomes(a=(0, 9)))]
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*command, *flags.split()], stdout=writer, stderr=subprocess.PIPE, text=True
    )
    os.close(writer)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "--require certified is not met: the verdict is refuted, by a."
    ]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("redirect", ["2>&-", "2>/dev/full"])
@pytest.mark.parametrize(("target", "status"), [("y", 0), ("absent", 2)])
def test_a_broken_standard_error_keeps_the_status(redirect, target, status, save):
    flags = "--groups group --blind old --personalized new --require certified"
    command = [sys.executable, "-m", "sklearn_bop", "audit", save(outcomes(a=(40, 0)))]
    command += ["--target", target, *flags.split()]
    shell = ["sh", "-c", f'exec "$@" {redirect}', "sh"]
    done = subprocess.run([*shell, *command], stdout=subprocess.PIPE)
    assert (done.returncode, bool(done.stdout)) == (status, status == 0)


def test_termination_leaves_no_draft(tmp_path):
    code = (
        "import os, pathlib, signal; from sklearn_bop._cli.reports import *;"
        "os.fsync = lambda _: signal.raise_signal(signal.SIGTERM);"
        f"path = pathlib.Path({str(tmp_path / 'a.txt')!r});"
        "write_reports({Destination('text', path): 'all'})"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGTERM
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"a.txt": "all\n"}


@pytest.mark.parametrize(
    ("fault", "status"), [(KeyError, 3), (MemoryError, 2), (KeyboardInterrupt, 130)]
)
def test_a_crash_is_never_taken_for_a_verdict(fault, status, run, monkeypatch):
    def fail(args):
        raise fault

    monkeypatch.setattr("sklearn_bop._cli.commands.run", fail)
    assert run("demo").status == status


@pytest.mark.parametrize(
    "module", ["charset_normalizer", "pandas", "polars", "pyarrow", "python_calamine"]
)
def test_a_missing_extra_is_named(module, train, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert "sklearn-bop[cli]" in train("a.csv").error


def test_demo_prints_text_and_writes_html(run):
    result = run("demo", "--html", "build/demo.html")
    stored = Review.from_json(run("demo", "--format", "json").out)
    with as_flags(FLAGS):
        text, page = str(stored), stored.to_html()
    assert result.out.rstrip() == text.rstrip()
    assert Path("build/demo.html").read_text("utf-8").rstrip() == page.rstrip()
    assert stored.recommendation.action == "selective"
    assert list(stored.attributes) == ["sex", "age_group"]


def test_an_inconclusive_report_points_to_the_plan_command(save, audit):
    report = audit(save(outcomes(a=(9, 5))), "--margin", 0.1, form="text").out
    assert "sklearn-bop plan audit.json --gain" in " ".join(report.split())
    assert "plan_sample_size" not in report
    assert audit(save(outcomes(a=(40, 0))), form="text").err == ""


def test_plan_from_numbers(run):
    options = {
        "gain": 0.1,
        "n_groups": 3,
        "disagreement": 0.3,
        "epsilon": -0.01,
        "alpha": 0.1,
        "power": 0.9,
    }
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    plan = plan_sample_size(**options)
    with as_flags(FLAGS):
        text = str(plan)
    assert run("plan", *flags).out.rstrip() == text.rstrip()
    assert "--epsilon -0.01" in text
    assert run("plan", *flags, "--format", "json").json["n_required"] == list(
        plan.n_required
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_plan_from_a_saved_audit(encoding, scored, save, audit, run):
    result = audit(save(scored), "--epsilon", "-0.05")
    path = save(result.out.encode(encoding), "audit.json")
    plan = plan_sample_size(result.audit, gain=0.1)
    rows = run("plan", path, "--gain", 0.1, "--format", "csv").rows
    assert [((row["group"],), int(row["n_required"])) for row in rows] == list(
        zip(plan.group, plan.n_required, strict=True)
    )


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("", "--n-groups 2 --gain 0.01 --epsilon 0.02", "--epsilon"),
        ("", "--n-groups 2 --gain 0.1 --disagreement 2", "--disagreement"),
        ("", "absent.json --gain 0.1", "Cannot read 'absent.json'"),
        ("y,old,new", "a.json --gain 0.1", "not an audit saved as JSON"),
        (b"PAR1\xff\xff", "a.json --gain 0.1", "not an audit saved as JSON"),
        ('{"a": 1}', "a.json --gain 0.1", "Cannot load 'a.json'"),
        ("{}", "a.json --gain 0.1 --output a.json", "is the input file"),
    ],
)
def test_plan_refusals(content, flags, message, save, run):
    save(content, "a.json")
    assert message in run("plan", *flags.split()).error


def test_csv_puts_the_impact_and_further_columns_last(scored, save, audit):
    path = save(scored.rename(columns={"group": "finding"}))
    flags = path, "--clusters", "age", "--margin", 0.3
    row = audit(*flags, groups="finding", form="csv").rows[0]
    stored = audit(*flags, groups="finding").audit
    assert " ".join(row).endswith(
        "status verdict approximate metric epsilon alpha notes n_clusters n_effective "
        "finding (audit) overall_gain overall_gain_low overall_gain_high max_harm "
        "max_benefit certified_share refuted_share margin "
        "observed blind_mean personalized_mean changed action"
    )
    assert (row["finding"],) == stored.worst_group
    assert (row["finding (audit)"], row["margin"]) == (stored.impact.finding, "0.3")
    assert float(row["max_harm"]) == stored.impact.max_harm
    assert float(row["changed"]) == stored.by_group["changed"][0]
    assert row["action"] == stored.recommendation.action
    assert "only if clusters are independent" in row["notes"]


def test_title(scored, save, audit):
    flags = save(scored), "--title", "Q3 <b>", "--html", "a.html"
    assert audit(*flags, form="markdown").out.startswith("## Q3 ")
    assert "<title>Q3 &lt;b&gt;" in Path("a.html").read_text("utf-8")
