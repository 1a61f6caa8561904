import operator

import numpy as np
import pytest

from sklearn_bop import Audit, audit_predictions, bop_score

rng = np.random.default_rng(0)
GROUP = rng.integers(2, size=2000)
# Whole numbers, so that many rows lie on the cut-off itself.
TRUE = rng.normal(75, 20, 2000).round()
BLIND = (TRUE + rng.normal(0, 8, 2000)).round()
NUMBERS = TRUE, BLIND, BLIND + 9 * GROUP
SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "false_negative_rate", "sample_weight": rng.random(2000)},
        {"threshold": 0.2, "clusters": rng.integers(300, size=2000)},
    ],
    ids=["plain", "weighted", "clustered"],
)
def test_a_cut_off_equals_decisions_made_by_hand(sign, options):
    options = options | {"group_features": GROUP}
    audit = audit_predictions(*NUMBERS, cutoff=f"{sign}60", **options)
    decisions = [SIGNS[sign](values, 60).astype(int) for values in NUMBERS]
    by_hand = audit_predictions(*decisions, **options)
    np.testing.assert_equal(audit.by_group, by_hand.by_group)
    assert audit.recommendation.action == by_hand.recommendation.action
    assert bop_score(*NUMBERS, cutoff=f" {sign} 6e1 ", **options) == by_hand.bop
    assert Audit.from_json(audit.to_json()) == audit


def test_only_audits_at_the_same_cut_off_add_up():
    def audit(rows, cutoff="<60"):
        numbers = [values[rows] for values in NUMBERS]
        return audit_predictions(*numbers, group_features=GROUP[rows], cutoff=cutoff)

    # The second batch holds no case at all.
    total = audit(TRUE < 100) + audit(TRUE >= 100)
    assert total == audit(slice(None))
    assert total.cutoff == "<60"
    assert "a value under 60" in " ".join(str(total).split())
    with pytest.raises(ValueError, match="different cutoff"):
        total + audit(slice(None), "<=60")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoff": "60"}, "which side"),
        ({"cutoff": 60}, "which side"),
        ({"cutoff": "<1,5"}, "which side"),
        ({"metric": "squared_error"}, "does not judge decisions"),
        ({"capacity": 0.2}, "cannot go with capacity"),
        ({"threshold": (0.1, 0.2)}, "cannot go with a span"),
        ({"pos_label": 0}, "no other classes"),
        ({"y_blind": np.r_[np.nan, BLIND[1:]]}, "y_blind has missing values"),
    ],
)
def test_bad_cut_offs_are_refused(options, message):
    given = dict(zip(["y_true", "y_blind", "y_personalized"], NUMBERS, strict=True))
    with pytest.raises((ValueError, TypeError), match=message):
        audit_predictions(**given | {"cutoff": "<60"} | options, group_features=GROUP)
