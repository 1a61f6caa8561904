"""What the reports say must be true, and the same in every format."""

import re
from dataclasses import replace

import numpy as np
import pytest

from sklearn_bop import AuditWarning, audit_predictions
from sklearn_bop._tally.metrics import METRICS

GAINS, LOSES, LEVEL = (1000, 200, 50), (1000, 50, 200), (1000, 50, 50)
TINY, EMPTY = (3, 1, 0), (0, 0, 0)


@pytest.mark.parametrize(
    ("groups", "epsilon", "headline"),
    [
        ([GAINS, GAINS], 0, "CERTIFIED: each of the 2 groups gains from person"),
        (
            [GAINS],
            0.01,
            "CERTIFIED: the only group gains more than 1 point of accuracy",
        ),
        (
            [LEVEL],
            -0.05,
            "CERTIFIED: in the only group, the personalized model does not lose more "
            "than 5 points",
        ),
        ([LOSES], 0, "REFUTED: the only group is harmed"),
        ([LOSES, GAINS], 0, "REFUTED: 1 of the 2 groups is harmed"),
        ([LOSES, LOSES, TINY], 0, "REFUTED: at least 2 of the 3 groups are harmed"),
        (
            [LOSES, GAINS],
            -0.025,
            "REFUTED: 1 of the 2 groups loses more than 2.5 points",
        ),
        (
            [GAINS, GAINS],
            0.1 + 0.2,
            "REFUTED: 2 of the 2 groups gain less than 30 points",
        ),
        (
            [GAINS, TINY],
            0,
            "INCONCLUSIVE: these data cannot tell whether each of the 2",
        ),
    ],
)
def test_headline(counted, read, groups, epsilon, headline):
    assert headline in read(counted(dict(enumerate(groups)), epsilon=epsilon))


def test_the_refuted_group_is_named_rather_than_the_worst_fluke(counted):
    audit = counted({"fluke": (1, 0, 1), "old": LOSES})
    assert audit.worst_group == ("fluke",)
    assert (
        "Harmed    1 group (>99.9% of the rows) is shown to lose:\n"
        "          - old: lost 15.0 points on 1,000 rows\nUnknown"
    ) in str(audit)


def test_missing_a_positive_threshold_is_not_called_harm(counted, read):
    text = read(counted({"a": GAINS}, epsilon=0.3))
    assert "is shown to gain less than 30 points:" in text
    assert "a: gained 15.0 points" in text
    assert not re.search("harmed|harms|shown to lose", text.lower())


def test_a_certificate_that_allows_harm_says_when_there_is_some(counted, read):
    harmed = counted({"a": LOSES}, epsilon=-0.3)
    warning = (
        "A loss is shown for 1 group that the verdict, at epsilon=-0.3, does not "
        "refute: a."
    )
    assert harmed.caveats == (warning,)
    text = read(harmed)
    assert text.index("CERTIFIED") < text.index(warning) < text.index("Compared")
    assert "does not show that any group gains" in text
    assert "a: lost 15.0 points" in text
    assert "certified, harmed" in text
    assert "loss is shown" not in read(counted({"a": LEVEL}, epsilon=-0.3))


@pytest.mark.parametrize("how", [{"min_group_size": 10}, {"fallback": ["c"]}])
def test_a_certificate_says_that_it_covers_only_included_groups(counted, read, how):
    audit = counted({"a": GAINS, "b": GAINS, "c": (3, 0, 0)}, **how)
    text = read(audit)
    assert "CERTIFIED: each of the 2 included groups" in text
    assert "1 other group is excluded from the verdict" in text
    assert "the smallest gain of any included group, is +15.0 points" in text
    assert audit.caveats[0] in text


def test_an_excluded_harmed_group_is_named_beside_the_verdict(counted, read):
    text = read(counted({"a": GAINS, "few": (30, 0, 25)}, min_group_size=50))
    assert re.search("CERTIFIED.* would be refuted: few. (- )?Compared", text)
    assert "few: lost 83.3 points on 30 rows (excluded)" in text


@pytest.mark.parametrize(
    ("source", "stamp", "rows"),
    [
        ("held_out", "CERTIFIED:", "given as held out from training"),
        ("predictions", "CERTIFIED:", "with supplied predictions"),
        ("out_of_fold", "CERTIFIED (approximate):", "predicted out of fold"),
        (
            "training_rows",
            "CERTIFIED (approximate; on training rows, no guarantee):",
            "some or all used in training",
        ),
    ],
)
def test_source_and_guarantee(counted, read, source, stamp, rows):
    audit = counted({"a": GAINS}, source=source)
    text = read(audit)
    assert audit.source == source
    assert stamp in text
    assert f"1,000 rows in 1 group, {rows}" in text
    assert "rows are independent" in text
    assert ("is at most 5%" in text) is not audit.approximate
    assert ("approximate 90% interval" in text) is audit.approximate
    assert ("Do not rely on this verdict" in text) is (source == "training_rows")


def test_each_group_in_the_way_of_a_certificate_gets_one_cause(counted, read):
    groups = {"fine": GAINS, "tiny": TINY, "level": LEVEL, "gone": EMPTY}
    text = read(counted(groups | {"same": (500, 0, 0)}))
    assert (
        "do not decide on 4 groups (60% of the rows): 1 with no data, 1 too small to "
        "judge, 1 with the same gain on every row, 1 too close to call."
    ) in text
    assert "1 group (40% of the rows) is shown to gain: fine." in text
    assert "Among all groups large enough to judge (3), none loses more than" in text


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
    assert "INCONCLUSIVE (approximate)" in text
    assert "how much lower its mean squared error is" in text
    assert "1 group (0.2% of the rows): too small to judge" in text
    assert "That holds for 1 group (small)" in text
    assert "with no lower end" in text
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
    assert "False positive rate 50.0% blind, 25.0% personalized" in text
    assert "4 negative rows" in text
    assert "how much lower" in text
    assert audit.caveats[0] in text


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
    assert "no included group can be measured" in text
    assert "do not decide on 2 groups" in text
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
    assert "A status marked * allows for judging many groups" in read(audit)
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
    assert "and 56 more" in text
