"""When the command trains placebos."""

import sys

import pytest


@pytest.fixture
def path(people, save):
    return save(people[["group", "x", "y"]])


@pytest.mark.parametrize("flags", [(), ("--cv", 2)])
def test_a_gain_is_checked_and_the_verdict_stays(flags, path, train):
    flags = path, "--alpha", 0.2, "--require", "certified", *flags
    checked, plain = train(*flags, placebos=4), train(*flags, placebos=None)
    assert (checked.audit.placebo.n_placebos, checked.audit.placebo.pvalue) == (4, 0.2)
    assert plain.audit.placebo is None
    assert checked.audit.bop_interval == plain.audit.bop_interval


def test_they_bear_on_the_action_and_not_on_the_verdict(path, train):
    assert train(path, "--require", "certified", placebos=1).status == 0
    flags = path, "--require", "personalized", "--margin", 0.1
    flags += "--metric", "net_benefit", "--threshold", 0.5
    assert train(*flags).status == 0
    result = train(*flags, placebos=1)
    assert result.status == 1
    assert "too few placebos" in result.err.splitlines()[-1]


def test_a_terminal_shows_a_bar(path, train, monkeypatch):
    assert "0/3" not in train(path, placebos=3).err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "0/3" in train(path, placebos=3).err


@pytest.mark.parametrize(
    "flags",
    [
        "--placebos 1001",
        "--cv 10001",
        "--groups x --bins x=" + ",".join(map(str, range(1001))),
    ],
    ids=["placebos", "folds", "bins"],
)
def test_too_much_is_refused_before_any_training(flags, path, train):
    result = train(path, *flags.split(), placebos=None)
    assert ",000" in result.error
    assert "Training" not in result.err
