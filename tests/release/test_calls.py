"""The same calls give the release's numbers, verdicts, errors and exit statuses."""

import pytest

from . import calls, commands, models
from .observing import assert_kept, differences, observe, table

pytestmark = [pytest.mark.release, pytest.mark.filterwarnings("ignore::UserWarning")]

# Where the release's result was wrong. It took the rows of one of the splitter's groups
# for independent, so these intervals were too narrow. test_sampling.py checks the new.
CORRECTED = {"cv by groups": r"\['out of fold'\].*'(bop_interval|gain_low|gain_high)'"}


@pytest.mark.parametrize("name", calls.AUDITS)
def test_audit(released, name):
    assert_kept(released["audits"][name]["seen"], calls.use_audit(calls.AUDITS[name]()))


@pytest.mark.parametrize("name", calls.RESULTS)
def test_result(released, name):
    assert_kept(released["results"][name]["seen"], observe(calls.RESULTS[name]()))


@pytest.mark.parametrize("name", calls.REFUSALS)
def test_refusal(released, name):
    assert_kept(released["refusals"][name], calls.refusal(calls.REFUSALS[name]))


@pytest.mark.parametrize("name", models.MODELS)
def test_model(released, name):
    case = models.MODELS[name]
    seen = case.use(case.fit(case.make()))
    assert_kept(released["models"][name]["seen"], seen, CORRECTED.get(name))


@pytest.mark.parametrize("name", models.SCORERS)
def test_scorer(released, name):
    assert_kept(released["scorers"][name]["seen"], models.score(models.SCORERS[name]()))


@pytest.mark.parametrize("line", commands.LINES)
def test_command(released, line, tmp_path):
    for name, content in released["files"].items():
        (tmp_path / name).write_bytes(content)
    assert_kept(released["commands"][line], commands.outcome(line, tmp_path))


def test_cases_reach_every_verdict_and_status(released):
    for verdict in ("certified", "refuted", "inconclusive"):
        assert released["audits"][verdict]["seen"]["audit"]["verdict"] == verdict
    statuses = [seen["status"] for seen in released["commands"].values()]
    assert [statuses.count(status) for status in (1, 2)] == [3, 8]


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ({"a": [1.0, float("nan")]}, {"a": [1.0, float("nan")], "b": 2}, True),
        (table({"a": [1]}), table({"a": [1], "b": [2]}), True),
        (table({"a": [1]}), table({"b": [2], "a": [1]}), False),
        ({"a": None}, {}, False),
        ([1], [1, 2], False),
        (0.1, 0.100001, False),
        (0.1, float("nan"), False),
        (True, 1, False),
    ],
)
def test_comparison_allows_only_additions(old, new, kept):
    assert (not list(differences(old, new))) == kept
