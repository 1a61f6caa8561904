import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_bop import AuditWarning, audit_predictions, minimax_bounds
from sklearn_bop._stats.melded import lower_bound

COUNTS = {
    ("F", "old"): (100, 30, 5),
    ("F", "young"): (50, 4, 4),
    ("M", "old"): (100, 2, 17),
    ("M", "young"): (3, 0, 2),
}


def test_table_and_headline_figures(from_counts):
    audit = from_counts(COUNTS)
    table = audit.by_group
    assert list(table) == [
        *("group", "n", "blind", "personalized", "wins", "losses"),
        *("gain", "gain_low", "gain_high", "status"),
        *("observed", "blind_mean", "personalized_mean", "changed"),
    ]
    assert table["group"] == list(COUNTS)[::-1]
    assert_allclose(table["gain"], [-2 / 3, -0.15, 0, 0.25])
    assert_allclose(table["personalized"] - table["blind"], table["gain"])
    assert list(table["status"]) == [
        "inconclusive",
        "refuted",
        "inconclusive",
        "certified",
    ]
    assert (audit.verdict, audit.worst_group) == ("refuted", ("M", "young"))
    assert audit.bop == -2 / 3
    assert audit.bop_interval == pytest.approx(
        (lower_bound(3, 0, 2, 0.05)[0], -lower_bound(100, 17, 2, 0.05 / 4)[0])
    )
    assert (audit.caveats, audit.approximate) == ((), False)
    pd.testing.assert_frame_equal(audit.to_frame(), pd.DataFrame(table))


def test_threshold_test(from_counts):
    result = from_counts(COUNTS).threshold_test()
    assert result.pvalue == 1
    assert result.refutation_pvalue == pytest.approx(4 * stats.binom.cdf(2, 19, 0.5))
    audit = from_counts({"x": (100, 2, 17)}, epsilon=-0.15, alpha=0.1)
    own = audit.threshold_test()
    assert (own.epsilon, own.alpha, own.exceeds_threshold) == (-0.15, 0.1, True)
    assert own.verdict == "inconclusive"
    assert audit.threshold_test(epsilon=-0.3).verdict == "certified"
    assert audit.threshold_test(epsilon=0).verdict == "refuted"
    assert audit.threshold_test(epsilon=0, alpha=1e-6).verdict == "inconclusive"


def test_is_immutable_and_pickles(from_counts):
    audit = from_counts(COUNTS)
    with pytest.raises(AttributeError, match="immutable"):
        audit.epsilon = 0.1
    for column in audit.by_group.values():
        column[0] = column[-1]
    assert audit == from_counts(COUNTS) != from_counts(COUNTS, alpha=0.01)
    assert audit.to_json() == from_counts(COUNTS).to_json()
    assert pickle.loads(pickle.dumps(audit)) == copy.deepcopy(audit) == audit
    assert len({audit, from_counts(COUNTS)}) == 1


def test_small_groups_can_be_excluded(from_counts, codes):
    counts = {"big": (100, 30, 5), "small": (9, 0, 1), "edge": (10, 10, 0)}
    assert from_counts(counts).verdict == "inconclusive"
    audit = from_counts(counts, min_group_size=10)
    assert (audit.verdict, audit.bop) == ("certified", 0.25)
    assert audit.by_group["status"][0] == "excluded"
    assert "1 group (9 rows)" in audit.caveats[codes(audit).index("small_groups")]
    assert audit.minimax_bounds() == minimax_bounds(group_sizes=[10, 100])


def test_an_exclusion_cannot_hide_harm_silently(from_counts):
    with pytest.warns(AuditWarning, match="would be refuted: small") as caught:
        audit = from_counts(
            {"big": (100, 30, 5), "small": (9, 0, 9)}, min_group_size=10
        )
    assert caught[0].filename.endswith("conftest.py")
    assert audit.verdict == "certified"
    assert audit.harmed_excluded_groups == (("small",),)
    assert "refuted: small" in audit.caveats[0]


def test_a_group_without_data_blocks_certification():
    y, groups = [0] * 30 + [1] * 5, ["a"] * 30 + ["b"] * 5
    settings = {"group_features": groups, "metric": "false_positive_rate"}
    audit = audit_predictions(y, [1] * 35, y, **settings)
    last = {name: column[-1] for name, column in audit.by_group.items()}
    assert (last["n"], last["status"]) == (0, "no data")
    assert (last["gain_low"], last["gain_high"]) == (-1, 1)
    assert np.isnan(last["gain"])
    assert (audit.bop, audit.verdict) == (1, "inconclusive")
    assert any("raising its false negative rate" in c for c in audit.caveats)
    kept = audit_predictions(y, [1] * 35, y, min_group_size=1, **settings)
    assert kept.verdict == "certified"


def test_no_group_has_data():
    with pytest.warns(AuditWarning, match="BoP is NaN"):
        audit = audit_predictions(
            [1, 1], [0, 1], [1, 1], group_features=[0, 0], metric="false_positive_rate"
        )
    assert np.isnan(audit.bop)
    assert (audit.worst_group, audit.verdict) == (None, "inconclusive")


def test_by_pools_groups_and_applies_the_exclusion_afresh(from_counts):
    audit = from_counts(COUNTS, min_group_size=10)
    expected = {"F": (150, 34, 9), "M": (103, 2, 19)}
    assert audit.by("a") == from_counts(expected, min_group_size=10)
    assert audit.by(["b", "a"]).worst_group == ("old", "M")
    assert audit.by("a", "b") == audit
    for wrong in [(), ("c",), ("a", "a")]:
        with pytest.raises(ValueError, match=r"by\(\)"):
            audit.by(*wrong)


def test_adding(from_counts):
    one, other = (
        from_counts({"x": (5, 2, 1)}),
        from_counts({"x": (4, 1, 0), "y": (2, 0, 1)}),
    )
    assert (
        one + other
        == sum([one, other])
        == from_counts({"x": (9, 3, 1), "y": (2, 0, 1)})
    )
    with pytest.warns(AuditWarning, match="twice"):
        one + one
    with pytest.raises(TypeError):
        one + 1
    with pytest.raises(ValueError, match="different attributes"):
        one + from_counts(COUNTS)


@pytest.mark.parametrize(
    "setting",
    [
        {"epsilon": 0.1},
        {"alpha": 0.1},
        {"min_group_size": 1},
        {"metric": "false_negative_rate"},
    ],
)
def test_adding_needs_the_same_settings(from_counts, setting):
    with pytest.raises(ValueError, match=f"different {next(iter(setting))}"):
        from_counts(COUNTS) + from_counts(COUNTS, **setting)


def test_a_tiny_group_does_not_drown_what_the_others_support(from_counts):
    text = " ".join(str(from_counts({"big": (1000, 50, 50), "one": (1, 0, 0)})).split())
    assert "loses more than 95.0 points" not in text
    assert "large enough to judge (1), none loses more than 1.8 points" in text


def test_caveats_of_ones_own_reach_the_reports_and_the_json(from_counts):
    plain = from_counts(COUNTS)
    audit = plain.with_caveats("One clinic only.")
    assert (plain.caveats, audit.caveats) == ((), ("One clinic only.",))
    assert "One clinic only." in pickle.loads(pickle.dumps(audit)).by("a").to_html()
    with pytest.raises(TypeError, match="one string"):
        plain.with_caveats(["One clinic only."])
