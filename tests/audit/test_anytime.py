"""Sequential audits, through the public API."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_bop import Audit, audit_counts, audit_predictions

METRICS = [
    {"metric": "accuracy", "threshold": 0.5},
    {"metric": "false_negative_rate", "threshold": 0.5},
    {"metric": "net_benefit", "threshold": 0.3},
    {"metric": "balanced_accuracy", "threshold": 0.5},
    {"metric": "brier"},
]


def counted(groups, counts, **settings):
    """Audit each group's (losses, ties, wins)."""
    losses, ties, wins = np.transpose(counts)
    table = {"group": groups, "n": losses + ties + wins, "blind_errors": wins}
    table |= {"wins": wins, "losses": losses}
    return audit_counts(table, group_features=["group"], **settings)


def watch(rng, chances, first_look, looks=25, **settings):
    """Yield the running total after each batch of 100 rows a group."""
    total = None
    for look in range(looks):
        groups = np.flatnonzero(np.less_equal(first_look, look))
        counts = rng.multinomial(100, np.array(chances)[groups])
        batch = counted(groups, counts, **settings)
        total = batch if total is None else total + batch
        yield total


def test_the_level_holds_at_every_look_where_one_look_tests_fail():
    def wrong_claims(**settings):
        """No group gains or loses, and they keep appearing."""
        rng, chances = np.random.default_rng(0), [[0.1, 0.8, 0.1]] * 200
        bounded, judged = set(), set()
        for total in watch(rng, chances, np.arange(200) // 20, **settings):
            table = total.by_group
            for group, low, status in zip(
                table["group"], table["gain_low"], table["status"], strict=True
            ):
                bounded |= {group} if low > 0 else set()
                judged |= {group} if status != "inconclusive" else set()
        return len(bounded) / 200, judged

    share, judged = wrong_claims(sequential=True)
    assert share <= 0.05
    assert not judged
    assert wrong_claims()[0] > 0.1


def test_the_impact_holds_at_every_look():
    rng, chances = np.random.default_rng(0), [[0.15, 0.8, 0.05], [0.05, 0.7, 0.25]]
    wrong = 0
    for _ in range(8):
        impacts = [t.impact for t in watch(rng, chances, [0, 0], 8, sequential=True)]
        # The average harm is 0.05, and the average benefit 0.1.
        wrong += any(i.max_harm < 0.05 or i.max_benefit < 0.1 for i in impacts)
        assert impacts[-1].max_harm < 0.1
        assert impacts[-1].finding == "harms_some"
    assert wrong <= 2


@pytest.mark.parametrize("least", [0, 50])
def test_a_late_group_reopens_the_verdict(least):
    settings = {"sequential": True, "min_group_size": least}
    total = counted(["old"], [[10, 200, 90]], **settings)
    assert total.verdict == "certified"
    total += counted(["old", "new"], [[2, 50, 20], [5, 5, 0]], **settings)
    assert total.verdict == ("certified" if least else "inconclusive")
    total += counted(["new"], [[90, 200, 10]], **settings)
    assert total.verdict == "refuted"
    assert list(total.by_group["status"]) == ["refuted", "certified"]


def test_refuting_leaves_some_of_alpha_for_later_groups():
    harmed, helped = [[60, 200, 20]], [[20, 200, 60]]
    one_side = counted(["a"], helped, sequential=True).threshold_test().pvalue
    for d in 1, 3:
        audit = counted(list("abc")[:d], harmed + helped * (d - 1), sequential=True)
        expected = one_side * 4.5951 * d**1.25
        assert audit.threshold_test().refutation_pvalue == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("settings", METRICS, ids=lambda settings: settings["metric"])
def test_stored_batches_add_up_to_the_audit_of_all_rows(settings):
    rng = np.random.default_rng(0)
    risk = rng.uniform(0.05, 0.95, 3000)
    y, blind = (rng.random(3000) < risk).astype(int), rng.uniform(0.2, 0.7, 3000)
    # Group 2 appears late, and group 1 starts with only a negative row.
    group = rng.integers(2 + (np.arange(3000) > 1500))
    y[:3], group[:3] = [0, 1, 0], [0, 0, 1]

    def audit(rows):
        columns = y[rows], blind[rows], risk[rows]
        return audit_predictions(
            *columns,
            group_features=group[rows],
            labels=[0, 1],
            sequential=True,
            **settings,
        )

    total, whole = audit(np.s_[:3]), audit(np.s_[:])
    for rows in np.s_[3:1000], np.s_[1000:]:
        total = Audit.from_json(total.to_json()) + audit(rows)
    assert total.verdict == whole.verdict == "certified"
    for column in "gain", "gain_low", "gain_high":
        assert_allclose(total.by_group[column], whole.by_group[column], atol=1e-9)
