import re
import subprocess
import sys

import pytest

from sklearn_bop import __version__
from sklearn_bop._cli.arguments import FLAGS, parse

TRAIN = "audit a.csv --target y --groups g"
SCORED = f"{TRAIN} --blind b --personalized p"


@pytest.mark.parametrize(
    "command", [[], ["demo"], ["review"], ["audit"], ["attributes"], ["plan"]]
)
def test_help_shows_examples(command, run):
    result = run(*command, "--help")
    assert (result.status, result.err) == (0, "")
    assert f"  sklearn-bop {''.join(command)}" in result.out.partition("examples:")[2]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "sklearn_bop", "audit", "-h"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numpy", "pandas", "polars", "sklearn"}


def test_version(run):
    assert run("--version").out == f"sklearn-bop {__version__}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "name a command"),
        ("audit a.csv --target y", "--groups"),
        (f"{TRAIN} --eps 0.1", "unknown flag --eps"),
        (f"{TRAIN} --min_group_size 3", "nearest is --min-group-size"),
        (f"{TRAIN} --pos_label 3", "nearest is --pos-label"),
        (f"{TRAIN} race", "unexpected argument 'race'"),
        (f"{TRAIN}, race", "empty item"),
        (f"{TRAIN} --target z", "--target is given twice"),
        (f"{TRAIN} --alpha 0.05 --alpha 0.1", "--alpha is given twice"),
        (f"{TRAIN} --alpha 0.5", "below 0.5"),
        (f"{TRAIN} --epsilon nan", "--epsilon"),
        (f"{TRAIN} --epsilon 0,02", "like 0.02"),
        (f"{TRAIN} --min-group-size -1", "at least 0"),
        (f"{TRAIN} --cv 1", "at least 2"),
        (f"{TRAIN} --cv 5 --test-size 0.3", "not allowed with"),
        (f"{TRAIN} --features a --ignore b", "not allowed with"),
        (f"{TRAIN} --bins 30,50", "age=30,50"),
        (f"{TRAIN} --bins a=1,b=2", "once for each column"),
        (f"{TRAIN} --bins a=50,30", "must increase"),
        (f"{TRAIN} --encoding hex", "not an encoding"),
        (f"{TRAIN} --metric auc", "roc_auc"),
        (f"{TRAIN} --model linear", "use --model logistic"),
        (f"{TRAIN} --model logistic --metric squared_error", "use --model linear"),
        (f"{TRAIN} --metric squared_error --pos-label 1", "no classes"),
        (f"{TRAIN} --blind b", "both --blind and --personalized"),
        (f"{SCORED} --seed 0", "--seed applies to training"),
        (f"{SCORED} --ignore id", "--ignore applies to training"),
        (f"{SCORED},q", "not 1 and 2"),
        (f"{SCORED},q --blind c", "one column per model"),
        (f"{SCORED},q --blind c --metric brier", "--labels must list the 2 classes"),
        (f"{TRAIN} --threshold 20", "below 1"),
        (f"{TRAIN} --metric net_benefit", "--metric net_benefit needs --threshold"),
        (f"{TRAIN} --metric brier --threshold 0.2", "does not judge decisions"),
        (f"{TRAIN} --margin -0.1", "cannot be negative"),
        (f"{TRAIN} --metric roc_auc --margin 0.1", "--margin applies"),
        (f"{TRAIN} --require negligible", "invalid choice"),
        (f"{TRAIN} --metric roc_auc --clusters c", "cannot take --weights"),
        (f"{TRAIN} --sequential", "each run trains new ones"),
        (f"{TRAIN} --previous a.json", "each run trains new ones"),
        (f"{TRAIN} --title T", "the format is text"),
        (f"{TRAIN} --title= --html a.html", "--title is empty"),
        (f"{SCORED} --placebos 0", "--placebos applies to training"),
        (f"{SCORED} --blind-to g", "--blind-to applies to training"),
        (f"{SCORED} --sequential --weights w", "unweighted rows"),
        (f"{SCORED} --sequential --metric log_loss", "known range"),
        (f"{SCORED} --previous a.json --clusters c", "in both batches"),
        (f"{SCORED} --previous a.json", "Cannot read 'a.json'"),
        ("attributes a.csv --target y", "--groups"),
        ("attributes a.csv --target y --groups g --require certified", "unknown flag"),
        ("plan --gain 0.1", "either a saved audit"),
        ("plan a.json --gain 0.1 --n-groups 2", "not both"),
    ],
)
def test_bad_arguments(line, message, run):
    result = run(*line.split())
    assert message in result.error
    assert result.err.count("\n") == 1


def test_values_can_be_negative_and_lists_can_be_repeated():
    args = parse(f"{TRAIN} --labels -1,1 --epsilon -2e-2 --groups h".split())
    assert (args.labels, args.epsilon, args.groups) == (["-1", "1"], -0.02, ["g", "h"])


def test_the_library_s_messages_name_only_flags_that_exist(run):
    helps = run("audit", "--help").out + run("plan", "--help").out
    assert set(FLAGS.values()) <= set(re.findall(r"--[a-z-]+", helps))


def test_messages_name_flags_and_keep_values(scored, save, audit):
    path = save(scored.assign(y=["alpha", "y_true"] * 60))
    error = audit(path, "--metric", "brier", "--pos-label", "epsilon").error
    assert re.search("--pos-label '?epsilon.*'alpha', 'y_true'", error)
