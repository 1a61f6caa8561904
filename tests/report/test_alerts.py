"""What stands beside the verdict is in every format, and among the caveats."""

import json
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, log_loss

from sklearn_bop import Audit, audit_predictions
from sklearn_bop.plot import GainDisplay


def decided(groups, **settings):
    """Audit {group: {(truth, blind, personalized): rows}}."""
    rows = [
        (g, *k)
        for g, cells in groups.items()
        for k, n in cells.items()
        for _ in range(n)
    ]
    names, *columns = map(list, zip(*rows, strict=True))
    return audit_predictions(*columns, group_features={"g": names}, **settings)


def beside_the_verdict(audit, read, words):
    (caveat,) = [c for c in json.loads(audit.to_json())["caveats"] if words in c]
    text = read(audit)
    assert text.count(caveat) == 1
    assert (
        text.index(audit.verdict.upper()) < text.index(caveat) < text.index("Compared")
    )
    return caveat


# The personalized model flags nobody in the first group, and is the more accurate.
UNFLAGGED = {(1, 1, 0): 38, (1, 0, 0): 62, (0, 1, 0): 172, (0, 0, 0): 728}
SERVED = {(1, 1, 1): 40, (1, 0, 0): 60, (0, 1, 0): 30, (0, 1, 1): 100, (0, 0, 0): 770}


def test_a_group_that_passes_while_its_rare_cases_are_missed(read):
    audit = decided({"unflagged": UNFLAGGED, "served": SERVED})
    assert audit.verdict == "certified"
    assert beside_the_verdict(audit, read, "rare class") == (
        "In 1 group, the personalized model misses more cases of the rare class 1, "
        "which the verdict by accuracy does not show. The false negative rate rises "
        "for unflagged (62.0% to 100.0%)."
    )
    text = read(audit)
    assert (
        "False negative rate 61.0% to 80.0%; false positive rate 16.8% to 5.6%" in text
    )
    assert "+13.4" in text
    assert "certified [!]" in text
    assert "Do not ship on this audit" in text
    assert "support the personalized" not in text


@pytest.mark.parametrize(("found", "warned"), [(0, True), (20, False)])
def test_a_class_that_is_rare_in_one_group_counts_if_all_but_dropped(found, warned):
    cells = UNFLAGGED | {(1, 1, 0): 38 - found, (1, 1, 1): found}
    audit = decided({"a": cells, "b": {(1, 1, 1): 900, (0, 0, 0): 100}})
    assert any("rises for a" in caveat for caveat in audit.caveats) is warned


def test_the_rare_class_can_be_the_negative_one():
    swapped = {
        tuple("yes" if v == 0 else "no" for v in k): n for k, n in UNFLAGGED.items()
    }
    (caveat,) = decided({"a": swapped}).caveats
    assert "rare class 'no'" in caveat
    assert "false positive rate rises for a (62.0% to 100.0%)" in caveat


@pytest.mark.parametrize(
    "cells",
    [
        SERVED,
        {(1, 1, 0): 38, (1, 1, 1): 462, (0, 1, 0): 172, (0, 0, 0): 328},
        {(1, 1, 0): 38, (1, 1, 1): 62, (0, 0, 0): 900},
    ],
    ids=["no loss", "not rare", "refuted anyway"],
)
def test_no_false_alarm_on_classes(cells):
    assert decided({"a": cells}).caveats == ()


@pytest.mark.parametrize(
    ("cells", "settings", "reason"),
    [
        (
            {(1, 0, 0): 990, (1, 0, 1): 10, (0, 1, 1): 20, (0, 0, 0): 8980},
            {},
            "class 1 is 10% of the rows, but the blind model predicts it for 0.2% and "
            "the personalized one for 0.3%",
        ),
        (
            {(1, 1, 1): 900, (1, 0, 0): 100, (0, 1, 1): 900, (0, 0, 0): 900},
            {"threshold": 0.1},
            "takes a false negative to be 9 times as bad as a false positive",
        ),
        ({(0, 0, 0): 900, (1, 1, 1): 900, (2, 0, 0): 200}, {}, "more than two classes"),
    ],
)
def test_negligible_never_rests_on_a_blind_spot_unremarked(
    read, cells, settings, reason
):
    audit = decided({"a": cells}, **settings)
    assert audit.impact.finding == "negligible"
    assert reason in beside_the_verdict(audit, read, "Accuracy can see little")
    assert "Before you decide, audit" in read(audit)


def test_negligible_from_counts_without_classes(counted, read):
    audit = counted({"a": (1000, 50, 50)}, margin=0.05)
    beside_the_verdict(audit, read, "do not tell the classes apart")


def test_net_benefit_has_no_such_blind_spot():
    assert decided({"a": SERVED}, threshold=0.1, metric="net_benefit").caveats == ()


def with_placebos(audit, gains):
    found = audit._results
    tally = replace(found.tally, placebo_gains=np.array(gains))
    return Audit(replace(found, tally=tally))


@pytest.mark.parametrize(
    ("group", "sign", "words"),
    [((1000, 200, 50), 1, "as well"), ((1000, 50, 200), -1, "as badly")],
)
def test_placebos(counted, read, group, sign, words):
    audit, spread = counted({"a": group}), sign * np.linspace(0, 0.19, 19)
    lucky = with_placebos(audit, [spread])
    caveat = beside_the_verdict(lucky, read, f"Shuffled attributes can do {words}")
    assert "(p = 0.25)" in caveat
    assert "beyond theirs for 0 of the 1" in read(lucky)
    assert "support the personalized" not in read(lucky)
    real = with_placebos(audit, [spread / 2])
    assert real.caveats == ()
    assert ("none of them did as well" in read(real)) is (sign > 0)
    assert "beyond theirs for 1 of the 1" in read(real)
    assert "useless attribute" not in read(real)


def test_placebos_speak_to_the_finding_when_the_verdict_is_inconclusive(counted, read):
    audit = counted({"a": (1000, 200, 50), "b": (3, 0, 0)})
    lucky = with_placebos(audit, np.full((2, 19), 0.2))
    assert "the overall gain (p = 1)" in beside_the_verdict(lucky, read, "as well")
    assert with_placebos(audit, np.zeros((2, 19))).caveats == ()
    (caveat,) = with_placebos(audit, np.zeros((2, 5))).caveats
    assert caveat.startswith("Too few placebos")


def test_charts_show_where_the_placebos_fell(counted, parse_html):
    audit = with_placebos(counted({"a": (1000, 200, 50)}), [np.linspace(-0.1, 0.3, 19)])
    ax = GainDisplay.from_audit(audit).ax_
    plt.close("all")
    (band,) = [c for c in ax.collections if c.get_label() == "placebos"]
    np.testing.assert_allclose(band.get_segments()[0], [[-10, 1], [30, 1]])
    (ends,) = [line for line in ax.lines if line.get_marker() == "|"]
    np.testing.assert_allclose(ends.get_xdata(), [-10, 30])
    assert "WARNING: shuffled attributes can do as well" in ax.get_title("left")
    lines = {
        a["class"]: a for t, a in parse_html(audit.to_html()).elements if t == "line"
    }
    low, high = (float(lines["bop-placebos"][end][:-1]) for end in ("x1", "x2"))
    zero = float(lines["bop-zero"]["x1"][:-1])
    assert (high - zero) / (zero - low) == pytest.approx(3, rel=0.01)


def test_regrouping_says_what_the_model_reads(counted, read):
    groups = {(age, coin): (1000, 200, 50) for age in "yo" for coin in "HT"}
    audit = counted(groups, ["age", "coin"]).by("coin")
    assert audit.verdict == "certified"
    assert "does not show that 'coin' is of use" in beside_the_verdict(
        audit, read, "refit"
    )
    assert "reads age and coin" in read(audit)
    assert "2 groups by coin" in read(audit)
    assert "support the personalized" not in read(audit)


def test_what_was_hidden_and_how_well_it_is_predicted(counted, read):
    audit = counted({("y", "F"): (1000, 200, 50)}, ["age", "sex"])
    known = replace(
        audit._results.provenance, compared=("sex",), predictability={"sex": 0.931}
    )
    audit = Audit(audit._results, known)
    assert audit.caveats == ()
    assert "model that reads sex, against a blind one that does not" in read(audit)
    assert "1 group by age and sex" in read(audit)
    assert "(fully): sex 0.93." in read(audit)


@pytest.mark.parametrize(("auc", "warned"), [(0.93, True), (0.6, False)])
def test_negligible_beside_columns_that_reveal_the_attribute(auc, warned):
    audit = decided({"a": {(1, 1, 1): 400, (0, 0, 0): 400, (0, 1, 1): 200}})
    audit = Audit(
        audit._results, replace(audit._results.provenance, predictability={"g": auc})
    )
    assert audit.impact.finding == "negligible"
    assert (
        "WARNING: The blind model's columns largely reveal 'g'" in str(audit)
    ) is warned


@pytest.mark.parametrize("metric", ["brier", "log_loss", "net_benefit"])
def test_negligible_beside_a_model_that_is_itself_worth_little(metric):
    rng = np.random.default_rng(0)
    x, sex = rng.integers(2, size=(2, 100_000))
    blind = 0.1 + 0.04 * x
    risk = blind + 0.04 * (sex - 0.5)
    y = (rng.random(len(x)) < risk).astype(int)
    settings = {"group_features": sex, "metric": metric}
    if metric == "net_benefit":
        settings["threshold"] = 0.125
    audit = audit_predictions(y, blind, risk, **settings)
    worth = {
        "brier": y.var() - brier_score_loss(y, blind),
        "log_loss": log_loss(y, np.full(len(y), y.mean())) - log_loss(y, blind),
        "net_benefit": np.mean(x * (y - (1 - y) / 7)),
    }[metric]
    assert audit.impact.finding == "negligible"
    share = f"may be {audit.impact.max_benefit / worth:.0%} of all"
    assert any(share in caveat for caveat in audit.caveats)
    assert "Use the blind model only if" in str(audit)
    chosen = audit_predictions(y, blind, risk, margin=0.01, **settings)
    assert "default margin" not in str(chosen)


def test_clusters_effective_sizes_and_their_conditions(read):
    audit = decided({"a": SERVED}, clusters=np.arange(1000) // 4)
    text, effective = read(audit), audit.by_group["n_effective"][0]
    assert "Clusters Effective" in text
    assert f"a 250 {effective:.0f} 60.0% to 60.0%" in text
    assert "clusters are independent" in text
    assert "rows are independent" not in text


@pytest.mark.parametrize("n_clusters", [7, 8])
def test_a_result_from_few_clusters(n_clusters):
    clusters = np.random.default_rng(0).integers(n_clusters, size=1120)
    cells = {(1, 0, 1): 280, (1, 1, 1): 280, (0, 0, 0): 560}
    audit = decided({"a": cells}, clusters=clusters)
    assert audit.verdict == "certified"
    assert ("rests on few clusters" in str(audit)) is (n_clusters < 8)


def test_a_class_that_is_rare_in_one_group_is_not_called_rare_overall(read):
    common = {(1, 0, 1): 200, (1, 1, 1): 700, (0, 0, 0): 100}
    audit = decided({"unflagged": UNFLAGGED, "common": common})
    assert "class 1 (rare there, though not overall)" in read(audit)
