"""The figures in a report are true, and the same in every format."""

import re
from dataclasses import replace

import numpy as np
import pytest

from sklearn_bop import AuditWarning, audit_predictions
from sklearn_bop._tally.metrics import METRICS

GAINS, LOSES, LEVEL = (1000, 200, 50), (1000, 50, 200), (1000, 50, 50)


def test_every_format_holds_the_advice_and_every_caveat(counted, read):
    groups = {"a": GAINS, "level": LEVEL, "few": (30, 0, 25)}
    audit = counted(groups, min_group_size=50, source="out_of_fold")
    text = read(audit)
    assert len(audit.caveats) >= 3
    for sentence in audit.recommendation.reason, *audit.caveats:
        assert text.count(sentence) == 1


def test_the_refuted_group_is_named_rather_than_the_worst_fluke(counted):
    audit = counted({"fluke": (1, 0, 1), "old": LOSES})
    assert audit.worst_group == ("fluke",)
    assert re.findall(r"Who loses +(\w+) \(", str(audit)) == ["old"]


def test_missing_a_positive_threshold_is_not_called_harm(counted, read):
    text = read(counted({"a": GAINS}, epsilon=0.3))
    assert not re.search("harmed|harms|worse off|shown to lose", text.lower())


def test_a_void_audit_shows_no_result_as_standing(counted, read):
    audit = counted({"a": GAINS}, source="training_rows")
    assert audit.verdict == "certified"
    assert not re.search("CERTIFIED|USE THE|shown to gain", read(audit))


@pytest.mark.parametrize("source", ["held_out", "predictions", "out_of_fold"])
def test_the_guarantee_is_claimed_only_where_it_is_exact(counted, read, source):
    audit = counted({"a": GAINS}, source=source)
    text = read(audit)
    assert audit.approximate is (source == "out_of_fold")
    assert ("is at most 5%" in text) is not audit.approximate
    assert ("(approximate):" in text) is audit.approximate


@pytest.mark.parametrize(
    ("group", "epsilon", "claim", "sign"),
    [(LEVEL, 0, "none loses more than", -1), (GAINS, 0.15, "gains at least", 1)],
)
def test_what_the_data_support_errs_on_the_safe_side(
    counted, read, group, epsilon, claim, sign
):
    audit = counted({"a": group}, epsilon=epsilon)
    shown = sign * float(re.search(rf"{claim} (\S+) points", read(audit))[1])
    assert 0 <= 100 * audit.bop_interval[0] - shown < 0.1


def test_minimax_bound_is_shown_only_where_it_applies(counted, regression):
    audit = counted({"a": LEVEL, "b": GAINS})
    for report in audit.to_markdown(), audit.to_html():
        shown = float(re.search(r"add up to at least (\S+),", report)[1])
        assert 0 <= audit.minimax_bounds().error_lower_sharp - shown < 0.01
    assert "does not rule out" in counted({"a": (10**6, 50, 50)}).to_markdown()
    for other in counted({"a": GAINS}), counted({"a": LOSES}), regression({"a": 5}):
        assert "minimax" not in other.to_markdown() + other.to_html()


def test_a_loss_is_not_in_points_and_lower_is_better(regression, read):
    text = read(regression({"big": 2000, "small": 5}))
    assert not re.search(r"point|plan_sample_size|\binf\b|\bnan\b|Wins", text)


@pytest.mark.parametrize("scale", [1e-12, 1e-3, 1e3, 1e12])
def test_losses_keep_their_digits_at_any_scale(regression, parse_markdown, scale):
    audit = regression({"a": 2000}, scale)
    cells = parse_markdown(audit.to_markdown()).rows[1][3:-1]
    names = "blind", "personalized", "gain", "gain_low", "gain_high"
    shown = [float(cell.replace(",", "")) for cell in cells]
    np.testing.assert_allclose(shown, [audit.by_group[k][0] for k in names], rtol=0.01)
    assert max(map(len, cells)) <= 12


def test_a_rate_counts_its_own_rows(read):
    audit = audit_predictions(
        [0, 0, 0, 0, 1],
        [1, 1, 0, 0, 1],
        [1, 0, 0, 0, 1],
        group_features=["a"] * 5,
        metric="false_positive_rate",
    )
    text = read(audit)
    assert "50.0% blind, 25.0% personalized" in text
    assert "4 negative rows" in text


@pytest.mark.parametrize("metric", ["false_positive_rate", "roc_auc"])
def test_nothing_measurable(read, metric):
    with pytest.warns(AuditWarning, match="BoP is NaN"):
        audit = audit_predictions(
            [1, 1],
            [1, 0],
            [1, 1],
            group_features=["a", "b"],
            metric=metric,
            labels=[0, 1],
        )
    text = read(audit)
    assert "none loses" not in text
    assert not re.search(r"\b(nan|inf)\b", text, re.IGNORECASE)


def test_a_new_metric_needs_no_change_to_the_reports(monkeypatch, read):
    new = replace(METRICS["accuracy"], name="hits", title="hit rate")
    monkeypatch.setitem(METRICS, "hits", new)
    rows = [1] * 9, [0] * 9, [1] * 9
    text = read(audit_predictions(*rows, group_features=["a"] * 9, metric="hits"))
    assert "Hit rate 0.0% blind, 100.0% personalized" in text
    assert "accuracy" not in text


def test_a_status_that_its_bounds_do_not_suggest_is_explained(counted, read):
    audit = counted({"barely": (100, 5, 0), "level": LEVEL})
    assert audit.by_group["gain_low"][1] > 0
    assert "inconclusive*" in read(audit)
    assert "*" not in read(counted({"a": GAINS, "level": LEVEL}))


def test_a_cut_table_prefers_refuted_groups_to_worse_flukes(counted, parse_markdown):
    audit = counted(dict.fromkeys(range(100), (1, 0, 1)) | {"old": LOSES})
    assert parse_markdown(audit.to_markdown()).rows[1][::10] == ["g=old", "refuted"]
    assert re.search(r"^g=old .* refuted$", str(audit), re.MULTILINE)


def test_a_cut_table_counts_the_refuted_groups_that_it_hides(counted, read):
    groups = dict.fromkeys(range(60), LOSES) | {"few": (40, 0, 40), "fine": GAINS}
    text = read(counted(groups, min_group_size=50))
    hidden = re.search(r"Not named: (\d+) groups \((\d+) refuted, (.*?)\)", text)
    assert int(hidden[1]) == int(hidden[2]) + 2
    assert (
        hidden[3] == "1 certified, 1 excluded, of which 1 would be refuted if included"
    )
    assert "and 57 more" in text
