"""The first screen: its length, the reader's words, and what stays off every page."""

import json
import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from huggingface_hub import ModelCard
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from sklearn_bop import (
    AttributeAudits,
    Audit,
    PersonalizationAuditor,
    add_to_model_card,
    audit_curve,
    audit_predictions,
    expected_gain,
    plan_sample_size,
    review,
)
from sklearn_bop._caveats import Caveat
from sklearn_bop.plot import GainDisplay, ShiftDisplay

SEXES = {"SEX": {1: "men", 2: "women"}}


@pytest.fixture(scope="module")
def credit():
    rng, n = np.random.default_rng(0), 6000
    sex, score = rng.integers(1, 3, n), rng.normal(size=n) - 0.5
    risk = expit(score + 1.5 * (sex - 1.5))
    default = 1 * (rng.random(n) < risk)
    columns = {"SEX": sex, "score": score, "old": expit(score), "new": risk}
    return pd.DataFrame(columns | {"default": default})


def audit_of(rows, how=audit_predictions, **settings):
    return how("default", "old", "new", group_features="SEX", data=rows, **settings)


def screen(result):
    return " ".join(result.summary().split())


def test_the_report_starts_with_its_summary(credit):
    for result in (
        audit_of(credit, threshold=0.3),
        audit_of(credit, audit_curve, thresholds=[0.2, 0.4]),
    ):
        assert str(result).startswith(result.summary() + "\n\n")
        assert "INCONCLUSIVE" not in result.summary()


def test_the_outcome_is_the_targets_name_by_default(credit):
    assert "flagged for default" in screen(audit_of(credit, threshold=0.3))
    auditor = PersonalizationAuditor(
        LogisticRegression(), group_features="SEX", metric="brier", cv=2
    ).fit(credit[["SEX", "score"]], credit["default"])
    assert "predicts default better" in screen(auditor.audit())


def test_names_reach_every_format_and_change_no_result(credit, read):
    plain = audit_of(credit, threshold=0.3)
    named = plain.with_names("late payment", "refusal", SEXES)
    for words in "predicts late payment", "rate of refusal", "for women":
        assert words in read(named)
    assert "SEX=2" not in read(named)
    assert named == plain
    assert named.by_group["group"] == plain.by_group["group"]


def test_names_are_stored_added_and_extended(credit):
    first = audit_of(credit[:3000], threshold=0.3).with_names(levels=SEXES)
    total = first.with_names(decision="refusal") + audit_of(
        credit[3000:], threshold=0.3
    )
    for same in Audit.from_json(total.to_json()), pickle.loads(pickle.dumps(total)):
        assert same.summary() == total.summary()
    assert sorted(total.group_labels) == ["men", "women"]
    assert "refusal" in total.summary()


def test_names_stay_text(credit, read):
    markup = "<b>*x*</b> $a$ {0}"
    named = audit_of(credit, threshold=0.3).with_names(markup, markup)
    assert f"predicts {markup} better" in read(named)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"outcome": ""}, "must give some text"),
        ({"decision": "x" * 61}, "limit of 60"),
        ({"levels": {"sex": {1: "men"}}}, "SEX"),
        ({"levels": {"SEX": {"M": "men"}}}, "its values are"),
        ({"levels": {"SEX": {1: "all", 2: "all"}}}, "the same name"),
        ({"levels": {"SEX": ["men", "women"]}}, "must map each attribute"),
    ],
)
def test_bad_names(credit, names, message):
    with pytest.raises((TypeError, ValueError), match=message):
        audit_of(credit, metric="brier").with_names(**names)


def test_long_names_and_many_warnings_keep_to_150_words(counted, amended):
    words = " ".join("abcdefgh")
    attributes = [f"{words} {i}" for i in range(6)]
    counts = [(1000, 200, 50), (1000, 50, 200), (30, 0, 9)]
    groups = {(f"{words} {i}",) * 6: counts[i % 3] for i in range(12)}
    warnings = tuple(
        Caveat(f"c{i}", "warning", "Text.", f"{words} {i}") for i in range(9)
    )
    audit = amended(counted(groups, attributes, margin=0.01), caveats=warnings)
    audit = audit.with_names(words, words)
    table = AttributeAudits({a: amended(audit, compared=(a,)) for a in attributes})
    for result in audit, table:
        assert len(result.summary().split()) <= 150
        assert "Next" in result.summary()
        assert "Text." in str(result)


def test_metrics_are_finite_numbers_under_plain_keys(credit):
    audit = audit_of(credit, metric="brier")
    metrics = audit.to_metrics()
    assert all(re.fullmatch("[a-z_]+", key) for key in metrics)
    assert {type(value) for value in metrics.values()} == {float}
    assert (metrics["bop"], metrics["bop_gain"]) == (audit.bop, audit.impact.gain)
    chosen = [key for key in metrics if "action" in key and metrics[key]]
    assert chosen == [f"bop_action_{audit.recommendation.action}"]
    json.dumps(audit_of(credit[:20], metric="log_loss").to_metrics(), allow_nan=False)


def with_a_few(n_few, secret, **settings):
    """Audit two large groups and a few people, whose outcomes are `secret`."""
    rng = np.random.default_rng(0)
    group = np.r_[np.repeat(["a", "b"], 50_000), ["few"] * n_few]
    risk = rng.uniform(0.2, 0.8, len(group))
    y = np.r_[1 * (rng.random(100_000) < risk[:100_000]), [secret] * n_few]
    groups = {"g": group, "side": group == "a"}
    new = np.where(group == "few", 0.9, risk)
    return audit_predictions(y, risk, new, group_features=groups, **settings)


@pytest.mark.parametrize("metric", ["brier", "accuracy", "false_negative_rate"])
def test_no_table_or_chart_tells_the_outcomes_of_a_few(metric, parse_html):
    rule = {} if metric == "brier" else {"threshold": 0.5}
    pages = []
    for secret in 0, 1:
        audit = with_a_few(3, secret, metric=metric, **rule)
        assert ("few", False) in audit.by_group["group"]
        rows = parse_html(audit.to_html()).rows
        assert not any("few" in row[0] for row in rows)
        pages.append([row[:-1] for row in rows if row[0].startswith("(")])
        for display in GainDisplay, ShiftDisplay:
            labels = display.from_audit(audit).ax_.get_yticklabels()
            assert not any("few" in label.get_text() for label in labels)
            plt.close("all")
    assert pages[0] == pages[1] != []


def test_eleven_rows_are_shown(parse_html):
    rows = parse_html(with_a_few(11, 1, metric="brier").to_html()).rows
    assert any("few" in row[0] for row in rows)


def test_curves_and_expected_gains_leave_out_a_few(credit):
    rows = credit.assign(SEX=np.where(credit.index < 3, 77, credit["SEX"]))
    expected = expected_gain(
        "old", "new", group_features="SEX", data=rows, threshold=0.3
    )
    for result in audit_of(rows, audit_curve, thresholds=[0.2, 0.4]), expected:
        assert "<bdi>SEX=77" not in result.to_html()
        assert "<bdi>SEX=1" in result.to_html()


def test_a_moved_risk_stands_beside_what_is_observed(credit):
    audit = audit_of(credit, metric="brier").with_names(levels=SEXES)
    observed = credit["default"][credit["SEX"] == 2].mean()
    assert f"for women (observed: {observed:.1%})" in screen(audit)


def test_levels_that_gain_are_named_if_no_group_is_shown_to(credit):
    rows = credit.assign(site=np.arange(len(credit)) % 150)
    audit = audit_predictions(
        "default",
        "old",
        "new",
        group_features=["SEX", "site"],
        data=rows,
        metric="brier",
        margin=0.03,
    ).with_names(levels=SEXES)
    assert not audit.recommendation.needing_levels
    assert "Who gains men; women" in screen(audit)


def test_a_review_says_at_once_that_it_calibrated(credit):
    X, y = credit[["SEX", "score"]][:1500], credit["default"][:1500]
    for weights in None, {0: 1, 1: 5}:
        model = LogisticRegression(class_weight=weights)
        result = review(model, X, y, group_features="SEX", cv=2)
        assert ("Calibrated" in result.summary()) == (weights is not None)


def test_no_card_plan_or_table_of_subsets_tells_of_a_few():
    audit = with_a_few(8, 0, threshold=0.85, metric="accuracy")
    assert audit.bop == -1
    card = add_to_model_card(audit, ModelCard("---\nlicense: mit\n---\n# Model\n"))
    kinds = {result.metric_type for result in card.data.eval_results}
    assert "bop_gain" in kinds
    assert not kinds & {"bop", "bop_low", "bop_high"}
    subsets = audit.attribute_subsets()
    assert subsets["bop"].min() == -1
    assert " -1 " not in str(subsets)
    plan = plan_sample_size(audit, gain=0.02)
    assert re.search(r"few, \S+ +8 +n/a", str(plan))


def test_two_models_that_lose_to_a_constant_are_said_to(credit):
    backwards = credit.assign(old=1 - credit["old"], new=1 - credit["new"])
    assert "No use" in audit_of(backwards, threshold=0.3).summary()
    assert "No use" not in audit_of(credit, threshold=0.3).summary()


def test_a_class_that_is_not_the_outcomes_occurring_is_spelled_out(credit):
    audit = audit_of(credit, threshold=0.3, pos_label=0)
    assert "is default = 0." in " ".join(str(audit).split())


def test_a_warning_of_missed_cases_names_the_groups(credit):
    rare = credit[(credit["default"] == 0) | (credit.index % 2 == 0)]
    audit = audit_of(rare, threshold=0.3).with_names(levels=SEXES)
    assert "misses more cases of default in 1 group (men)" in screen(audit)
