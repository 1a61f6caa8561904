"""A curve holds the audits that would be made one at a time."""

import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_bop import Audit, AuditCurve, AuditWarning, audit_curve, audit_predictions
from sklearn_bop._caveats import Caveat

COLUMNS = "y", "blind", "personalized"
THRESHOLDS = [0.1, 0.25, 0.3, 0.7]


@pytest.fixture(scope="module")
def people():
    """Risks of two digits, so that many lie exactly on a threshold."""
    rng, n = np.random.default_rng(0), 1500
    group, base = rng.integers(3, size=n), rng.uniform(0.15, 0.75, n)
    risk = (base + 0.15 * (group - 1)).round(2)
    return pd.DataFrame(
        {
            "y": (rng.random(n) < risk).astype(int),
            "blind": base.round(2),
            "personalized": risk,
            "group": group,
            "age": rng.integers(20, 80, n),
            "weight": rng.lognormal(size=n) * (rng.random(n) > 0.05),
            "site": rng.integers(60, size=n),
        }
    )


def curve_of(people, columns=COLUMNS, **settings):
    settings = {"group_features": "group", "thresholds": THRESHOLDS} | settings
    return audit_curve(*columns, data=people, **settings)


def assert_as_alone(people, columns=COLUMNS, thresholds=THRESHOLDS, **settings):
    settings = {"group_features": "group", "metric": "net_benefit"} | settings
    curve = curve_of(people, columns, thresholds=thresholds, **settings)
    assert list(curve) == list(thresholds)
    for value, audit in curve.items():
        alone = audit_predictions(*columns, data=people, threshold=value, **settings)
        if "sample_weight" not in settings:
            assert audit == alone
            continue
        # Running totals of weights round differently.
        found, expected = (a._results.tally.sorted().sampling for a in (audit, alone))
        for name, values in expected.arrays().items():
            assert_allclose(getattr(found, name), values, 1e-9, 1e-9)
        assert audit.recommendation == alone.recommendation
        assert Audit.from_json(audit.to_json()) == audit


@pytest.fixture(scope="module")
def curve(people):
    return curve_of(people)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"metric": "accuracy", "margin": 0.01},
        {"metric": "balanced_accuracy", "epsilon": -0.02, "alpha": 0.1},
        {"metric": "false_positive_rate", "min_group_size": 5},
        {"metric": "false_negative_rate", "pos_label": 0, "labels": [0, 1]},
        {"sequential": True},
        {"capacity": 0.4},
        {"group_features": ["group", "age"], "group_bins": {"age": [50]}},
        {"sample_weight": "weight"},
        {"clusters": ["site", "group"]},
        {"sample_weight": "weight", "clusters": "site"},
    ],
    ids=str,
)
def test_each_audit_equals_the_one_made_alone(people, settings):
    assert_as_alone(people, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"metric": "false_negative_rate"},
        {"metric": "net_benefit", "threshold": 0.45},
        {"metric": "accuracy", "sample_weight": "weight", "clusters": "site"},
    ],
    ids=str,
)
def test_each_capacity_equals_the_audit_made_alone(people, settings):
    settings = {"group_features": "group", "data": people} | settings
    curve = audit_curve(*COLUMNS, capacities=[0.3, 0.001, 0.1, 0.8], **settings)
    assert list(curve.to_frame().capacity) == [0.001, 0.1, 0.3, 0.8]
    for value, audit in curve.items():
        assert audit == audit_predictions(*COLUMNS, capacity=value, **settings)
    assert AuditCurve.from_json(curve.to_json()) == curve


def test_narrow_floats_reach_a_threshold_as_they_do_alone(people):
    assert_as_alone(people.astype({"blind": np.float32, "personalized": np.float16}))


def test_named_classes_with_a_column_for_each(people):
    table = people.assign(
        y=np.where(people.y, "ill", "well"), ill=people.blind, well=1 - people.blind
    )
    assert_as_alone(table, ("y", ["well", "ill"], "personalized"), pos_label="ill")


def test_more_thresholds_than_a_byte_can_count(people):
    values = np.linspace(0.002, 0.6, 300)
    curve = curve_of(people, thresholds=values)
    alone = audit_predictions(
        *COLUMNS,
        group_features="group",
        data=people,
        metric="net_benefit",
        threshold=0.6,
    )
    assert curve[0.6] == alone


def test_more_rows_than_a_block(people):
    assert_as_alone(pd.concat([people] * 25), thresholds=[0.2, 0.3])


def test_the_table_follows_the_definition_of_net_benefit(people, curve):
    table, y = curve.to_frame().set_index("threshold"), people.y
    for t, row in table.iterrows():
        worth = y - (1 - y) * t / (1 - t)
        blind, personalized = people.blind >= t, people.personalized >= t
        expected = {
            "blind": (worth * blind).mean(),
            "personalized": (worth * personalized).mean(),
            "treat_all": worth.mean(),
            "treat_none": 0,
            "blind_mean": blind.mean(),
            "changed": (blind != personalized).mean(),
        }
        found = row[list(expected)].astype(float)
        assert_allclose(found, list(expected.values()), atol=1e-12)
        assert row.action == curve[t].recommendation.action
        assert (row.gain_low, row.gain_high) == curve[t].impact.gain_interval


@pytest.mark.dcurves
def test_net_benefits_equal_those_of_dcurves(people):
    from dcurves import dca

    values = [step / 100 for step in range(1, 100, 7)]
    theirs = dca(people.copy(), "y", ["blind", "personalized"], thresholds=values)
    theirs = theirs.pivot(index="threshold", columns="model", values="net_benefit")
    ours = curve_of(people, thresholds=values).to_frame()
    assert_allclose(
        ours[["blind", "personalized", "treat_all", "treat_none"]],
        theirs[["blind", "personalized", "all", "none"]],
        atol=1e-12,
    )


def test_it_is_a_mapping_in_rising_order(people):
    curve = curve_of(people, thresholds=(t for t in [0.5, 0.1 + 0.2, 0.5]))
    assert list(curve) == [0.1 + 0.2, 0.5]
    assert curve[0.3].threshold == 0.1 + 0.2
    assert curve[np.float32(0.3)] is curve[0.3]
    assert 0.4 not in curve
    assert np.nan not in curve
    assert "0.5" not in curve
    with pytest.raises(KeyError, match=r"0\.3, 0\.5"):
        curve[0.4]
    assert len(curve_of(people, thresholds=None)) == 19


def made_to_order(wins, losses, **settings):
    """Give one group these wins and losses at 0.5, and none at a lower threshold."""
    blind = [0.45] * wins + [0.9] * losses + [0.9] * 50
    personalized = [0.9] * wins + [0.45] * losses + [0.9] * 50
    settings = {"metric": "accuracy", "group_features": ["a"] * len(blind)} | settings
    return audit_curve([1] * len(blind), blind, personalized, **settings)


@pytest.mark.parametrize(("losses", "refuted"), [(6, False), (7, True)])
def test_a_failure_somewhere_allows_for_the_number_of_values(losses, refuted):
    # The exact p-value is 2**-losses, against 0.05 / 5.
    curve = made_to_order(0, losses, thresholds=[0.1, 0.2, 0.3, 0.4, 0.5])
    assert curve[0.5].verdict == "refuted"
    assert list(curve.to_frame().refuted_corrected) == [False] * 4 + [refuted]
    verdict = json.loads(curve.to_json())["verdict"]
    assert verdict == ("refuted" if refuted else "inconclusive")


def test_a_gain_throughout_needs_no_correction():
    curve = made_to_order(5, 0, thresholds=[0.5, 0.6, 0.7, 0.8])
    assert json.loads(curve.to_json())["verdict"] == "certified"


@pytest.mark.parametrize(
    "settings",
    [{}, {"metric": "false_negative_rate"}, {"sample_weight": "weight"}],
    ids=str,
)
def test_the_recommendation_is_that_of_the_span(people, settings):
    curve = curve_of(people, thresholds=[0.2, 0.3, 0.6], **settings)
    span = audit_predictions(
        *COLUMNS, data=people, group_features="group", threshold=(0.2, 0.6), **settings
    )
    assert curve._span == span
    assert curve.recommendation.action == span.recommendation.action
    assert " ".join(curve.recommendation.reason.split()) in " ".join(str(curve).split())


@pytest.mark.parametrize(
    "settings",
    [
        {"capacities": [0.1, 0.2, 0.5], "threshold": 0.4},
        {"capacities": [0.1, 0.2, 0.5], "metric": "false_negative_rate"},
        {"thresholds": np.arange(0.2, 0.7, 0.005), "capacity": 0.3},
    ],
    ids=["net benefit", "misses", "thresholds"],
)
def test_the_span_under_a_capacity_is_the_mean_of_the_values(people, settings):
    curve = curve_of(people, **{"thresholds": None} | settings, sample_weight="weight")
    each = [audit._results.tally.sorted().scores for audit in curve.values()]
    scores = Audit.from_json(curve._span.to_json())._results.tally.sorted().scores
    assert_allclose(scores, np.mean(each, axis=0), atol=1e-9 if len(each) < 9 else 2e-3)


def with_a_dip(n_dipping, groups="ab"):
    """Both groups gain at most thresholds, but some cases of "b" are lost at 0.2."""
    y = [1, 0] * 2000 + [1] * n_dipping
    blind = [0.3, 0.3] * 2000 + [0.21] * n_dipping
    personalized = [0.5, 0.25] * 2000 + [0.19] * n_dipping
    if len(groups) > 1:
        # The first group gains there, so people do not lose on average.
        personalized[:2000] = [0.5, 0.15] * 1000
    features = [groups[0]] * 2000 + [groups[-1]] * (2000 + n_dipping)
    thresholds = [0.1, 0.2, 0.3, 0.4, 0.5]
    return audit_curve(
        y, blind, personalized, group_features=features, thresholds=thresholds
    )


def test_only_a_harm_that_survives_the_correction_overrides_the_span():
    # The exact p-value is 2**-n, against 0.05 over 5 thresholds and 2 groups.
    chance, shown = with_a_dip(7), with_a_dip(8)
    assert chance[0.2].verdict == "refuted"
    assert chance.recommendation.action == "personalized"
    assert shown._span.recommendation.action == "personalized"
    advice = shown.recommendation
    assert (advice.action, advice.harmed) == ("selective", (("b",),))
    assert with_a_dip(8, groups="a").recommendation.action == "undecided"


def test_a_level_that_is_harmed_at_one_value_overrides_the_span():
    y = [1, 0] * 4000 + [1] * 12
    blind = [0.3, 0.3] * 4000 + [0.21] * 12
    personalized = [0.5, 0.25] * 4000 + [0.19] * 12
    features = {
        "race": ["a"] * 4000 + ["b"] * 4012,
        "site": [0, 0, 1, 1, 2, 2, 3, 3] * 1000 + [0, 1, 2, 3] * 3,
    }
    advice = audit_curve(
        y, blind, personalized, group_features=features, thresholds=[0.2, 0.5]
    ).recommendation
    assert advice.action != "personalized"
    assert (advice.harmed, advice.harmed_levels) == ((), (("race", "b"),))


def test_a_curve_without_a_span_advises_only_what_all_values_do():
    def balanced(thresholds):
        rows = [1, 0] * 100, [0.3, 0.3] * 100, [0.5, 0.1] * 100
        settings = {"group_features": ["a"] * 200, "metric": "balanced_accuracy"}
        return audit_curve(*rows, thresholds=thresholds, **settings).recommendation

    assert balanced([0.2, 0.4]).action == "personalized"
    assert balanced([0.2, 0.4, 0.6]).action == "undecided"


def test_ties_that_fill_capacities_unevenly_give_no_advice(people):
    coarse = people.assign(blind=np.where(people.blind > 0.3, 0.6, 0.2))
    settings = {"thresholds": None, "capacities": [0.2, 0.4], "threshold": 0.1}
    assert curve_of(coarse, **settings).recommendation.action == "undecided"


def test_too_large_a_curve_is_refused():
    rows = [0, 1] * 1000, [0.3] * 2000, [0.4] * 2000
    values = np.linspace(0.1, 0.9, 1001)
    with pytest.raises(ValueError, match="limit is 1,000"):
        audit_curve(*rows, group_features=["a"] * 2000, thresholds=values)
    with pytest.raises(ValueError, match="at most 500 values"):
        audit_curve(*rows, group_features=np.arange(2000), thresholds=values[1:])


def test_a_hidden_harm_is_warned_of_once():
    groups = ["small"] * 20 + ["large"] * 50
    with pytest.warns(AuditWarning, match="small") as caught:
        made_to_order(
            0, 20, thresholds=[0.5, 0.6], group_features=groups, min_group_size=30
        )
    assert len(caught) == 1


def test_a_void_curve_gives_no_advice_until_it_is_overruled(curve):
    blocker = Caveat("repeated_ids", "blocker", "Rows repeat.", "rows repeat")
    void = curve._changed(lambda audit: audit._adding(blocker))
    assert set(void.to_frame().action) == {"undecided"}
    assert void.recommendation.blockers == ("repeated_ids",)
    assert "void" in str(void).splitlines()[0].lower()
    actions = void.overrule("repeated_ids").to_frame().action
    assert list(actions) == list(curve.to_frame().action)


@pytest.mark.parametrize(
    "sampling", [{}, {"sample_weight": "weight", "clusters": "site"}]
)
def test_json_and_pickles_open_again(people, sampling):
    curve = curve_of(people, thresholds=[0.2, 0.4], **sampling)
    for copy in (
        AuditCurve.from_json(curve.to_json()),
        pickle.loads(pickle.dumps(curve)),
    ):
        assert copy == curve
        assert str(copy) == str(curve)


def test_json_of_another_kind_is_refused(curve):
    with pytest.raises(ValueError, match=r"Audit\.from_json"):
        AuditCurve.from_json(curve[0.1].to_json())
    with pytest.raises(ValueError, match=r"AuditCurve\.from_json"):
        Audit.from_json(curve.to_json())
    content = json.loads(curve.to_json())
    for damage in (
        {"audits": content["audits"][::-1]},
        {"audits": []},
        {"curve": []},
        {"span": content["audits"][0]},
    ):
        with pytest.raises(ValueError, match="damaged"):
            AuditCurve.from_json(json.dumps(content | damage))


@pytest.mark.parametrize("thresholds", [[0.3], [0.2, 0.4]])
def test_the_page_draws_each_group_and_keeps_names_as_text(people, thresholds):
    names = np.array(["<script>", "a & b", "c"])[people.group]
    page = curve_of(people.assign(group=names), thresholds=thresholds).to_html()
    body = ElementTree.fromstring(page[page.index("<body>") : page.index("</html>")])
    assert not list(body.iter("script"))
    assert len(body.findall(".//svg[@role='img']")) == 1 + 3
    assert not any("nan" in path.get("d") for path in body.iter("path"))


@pytest.mark.parametrize(
    ("settings", "match"),
    [
        ({"capacities": [0.2]}, "not both"),
        ({"threshold": 0.2}, "among thresholds"),
        ({"thresholds": None, "capacities": [0.2]}, "needs one threshold"),
        ({"thresholds": None, "capacities": [20]}, "capacities must lie"),
        ({"capacity": 0.2, "sequential": True}, "sequential"),
        ({"thresholds": []}, "empty"),
        ({"thresholds": [0, 0.5]}, "between 0 and 1"),
        ({"thresholds": [5, 10]}, "0.2 for 20%"),
        ({"thresholds": [np.nan]}, "finite"),
        ({"metric": "brier"}, "net_benefit"),
        ({"columns": ("y", "y", "personalized")}, "y_blind holds decisions"),
        ({"columns": ("y", "blind", "weight")}, "y_personalized"),
    ],
    ids=str,
)
def test_bad_input(people, settings, match):
    with pytest.raises(ValueError, match=match):
        curve_of(people, **settings)
