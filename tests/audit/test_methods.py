"""Real-valued losses and AUC, against scikit-learn, SciPy and direct sums."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax
from sklearn import metrics

from sklearn_bop import audit_predictions

RNG = np.random.default_rng(0)
N = 3000
GROUP = RNG.choice(["a", "b", "c"], N, p=[0.5, 0.3, 0.2])
Y = RNG.integers(0, 2, N)
BLIND, OWN = (expit(k * (2 * Y - 1) + RNG.normal(size=N)) for k in (0.3, 0.6))
Y3 = RNG.integers(0, 3, N)
BLIND3, OWN3 = (softmax(k * np.eye(3)[Y3] + RNG.normal(size=(N, 3)), 1) for k in (1, 2))


def rows_of(audit):
    for row in audit.to_frame().itertuples():
        yield row, row.group[0] == GROUP


def multiclass_brier(y, p):
    return np.mean(np.sum((np.eye(3)[y] - p) ** 2, axis=1))


def rate(cell):
    return lambda y, p: metrics.confusion_matrix(y, p, normalize="true")[cell]


@pytest.mark.parametrize(
    ("metric", "reference", "y", "blind", "own"),
    [
        ("accuracy", metrics.accuracy_score, Y3, BLIND3.argmax(1), OWN3.argmax(1)),
        ("false_positive_rate", rate((0, 1)), Y, BLIND > 0.5, OWN > 0.5),
        ("false_negative_rate", rate((1, 0)), Y, BLIND > 0.5, OWN > 0.5),
        ("log_loss", metrics.log_loss, Y, BLIND.round(1), OWN),
        ("log_loss", metrics.log_loss, Y3, BLIND3, OWN3),
        ("brier", metrics.brier_score_loss, Y, BLIND, OWN),
        ("brier", multiclass_brier, Y3, BLIND3, OWN3),
        ("roc_auc", metrics.roc_auc_score, Y, BLIND.round(1), OWN * 9 - 4),
        ("squared_error", metrics.mean_squared_error, Y, BLIND, OWN),
        ("absolute_error", metrics.mean_absolute_error, Y, BLIND, OWN),
        (lambda y, p: np.abs(y - p), metrics.mean_absolute_error, Y, BLIND, OWN),
    ],
)
def test_values_equal_scikit_learns(metric, reference, y, blind, own):
    audit = audit_predictions(y, blind, own, group_features=GROUP, metric=metric)
    for row, rows in rows_of(audit):
        assert_allclose(row.blind, reference(y[rows], blind[rows]))
        assert_allclose(row.personalized, reference(y[rows], own[rows]))
        assert_allclose(row.gain, abs(row.blind - row.personalized))
    overall = audit._results.tally.overall()
    assert_allclose(overall, [reference(y, blind), reference(y, own)])
    assert audit.approximate == ("wins" not in audit.by_group)
    assert audit.approximate == any("approximate" in c for c in audit.caveats)


def test_t_intervals_equal_scipys():
    audit = audit_predictions(Y, BLIND, OWN, group_features=GROUP, metric="brier")
    pvalues = []
    for row, rows in rows_of(audit):
        losses = (Y - BLIND)[rows] ** 2, (Y - OWN)[rows] ** 2
        above = stats.ttest_rel(*losses, alternative="greater")
        below = stats.ttest_rel(*losses, alternative="less")
        assert_allclose(row.gain_low, above.confidence_interval(0.95).low)
        assert_allclose(row.gain_high, below.confidence_interval(1 - 0.05 / 3).high)
        pvalues.append(above.pvalue)
    assert_allclose(audit.threshold_test().pvalue, max(pvalues))


def test_delong_equals_the_sum_over_pairs_with_ties():
    blind, own = BLIND.round(1), OWN.round(2)
    audit = audit_predictions(Y, blind, own, group_features=GROUP, metric="roc_auc")
    for row, rows in rows_of(audit):
        one, other = (
            np.sign(s[rows & (Y == 1), None] - s[rows & (Y == 0)]) / 2
            for s in (blind, own)
        )
        pairs = other - one
        error = np.hypot(stats.sem(pairs.mean(axis=0)), stats.sem(pairs.mean(axis=1)))
        assert_allclose(row.gain_low, pairs.mean() - stats.norm.isf(0.05) * error)
        assert_allclose(row.gain_high, pairs.mean() + stats.norm.isf(0.05 / 3) * error)


@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize(
    ("metric", "negatives", "positives", "noise", "reason"),
    [
        ("squared_error", 150, 149, 0.2, "fewer than 300 rows"),
        ("squared_error", 150, 150, 0.2, None),
        ("brier", 50, 49, 0.2, "fewer than 100 rows"),
        ("brier", 900, 49, 0.2, "fewer than 50 rows of the rarest class"),
        ("log_loss", 900, 0, 0.2, "fewer than 50 rows of the rarest class"),
        ("roc_auc", 49, 900, 0.2, "fewer than 50 rows of the rarest class"),
        ("absolute_error", 500, 500, 0, "does not vary"),
        ("roc_auc", 500, 500, 0, "does not vary"),
        ("brier", 50, 50, 0.2, None),
        ("roc_auc", 50, 50, 0.2, None),
    ],
)
def test_floors(metric, negatives, positives, noise, reason, swap):
    y = np.repeat([0, 1], [negatives, positives])
    wobble = noise * np.random.default_rng(0).uniform(-1, 1, len(y))
    models = [0.5 + wobble, np.where(y, 0.7, 0.3) + wobble[::-1]][:: -1 if swap else 1]
    audit = audit_predictions(y, *models, group_features=0 * y, metric=metric)
    if reason is None:
        assert audit.verdict == ("refuted" if swap else "certified")
    else:
        assert audit.verdict == "inconclusive"
        assert audit.bop_interval[0] <= -1
        assert audit.bop_interval[1] >= 1
        assert any(reason in caveat for caveat in audit.caveats)


def test_batches_merge_stably_beside_a_large_offset():
    blind = 1e6 + np.random.default_rng(0).lognormal(size=N) ** 2

    def audit(rows):
        return audit_predictions(
            Y[rows],
            blind[rows],
            OWN[rows],
            group_features=GROUP[rows],
            metric="absolute_error",
        )

    merged = sum(map(audit, np.array_split(np.argsort(blind), 7))).by_group
    whole = audit(np.arange(N)).by_group
    for end in ("gain_low", "gain_high"):
        assert_allclose(
            merged[end] - merged["gain"], whole[end] - whole["gain"], rtol=1e-7
        )


def test_batches_of_one_class_merge():
    def audit(rows):
        return audit_predictions(
            Y[rows], BLIND[rows], OWN[rows], group_features=GROUP[rows], metric="brier"
        )

    merged = audit(Y == 0) + audit(Y == 1)
    pd.testing.assert_frame_equal(merged.to_frame(), audit(Y >= 0).to_frame())
    three = audit_predictions(Y3, BLIND3, OWN3, group_features=GROUP, metric="brier")
    with pytest.raises(ValueError, match="different classes"):
        merged + three


def test_what_does_not_apply_is_an_error():
    attributes = {"g": GROUP, "h": Y3}
    one, other = (
        audit_predictions(Y, BLIND, OWN, group_features=attributes, metric="roc_auc")
        for _ in range(2)
    )
    for action in (lambda: one + other, lambda: one.by("g"), one.attribute_subsets):
        with pytest.raises(ValueError, match="AUC audits cannot be merged"):
            action()
    with pytest.raises(ValueError, match="right-or-wrong"):
        one.minimax_bounds()


def test_auc_of_a_group_with_one_class_has_no_data():
    group = np.where((Y == 1) & (GROUP == "c"), "positives", "rest")
    audit = audit_predictions(Y, BLIND, OWN, group_features=group, metric="roc_auc")
    assert list(audit.by_group["status"]) == ["certified", "no data"]
    assert audit.verdict == "inconclusive"


def test_columns_of_probabilities_follow_labels_or_their_own_names():
    names = np.array(["x", "y", "z"])

    def audit(blind, own, **settings):
        return audit_predictions(
            names[Y3], blind, own, group_features=GROUP, metric="log_loss", **settings
        )

    expected = audit(BLIND3, OWN3)
    assert audit(BLIND3[:, ::-1], OWN3[:, ::-1], labels=names[::-1]) == expected
    assert audit(pd.DataFrame(BLIND3, columns=names).iloc[:, ::-1], OWN3) == expected


@pytest.mark.parametrize(
    ("y", "blind", "settings", "message"),
    [
        (Y, BLIND * 100, {"metric": "brier"}, "must hold probabilities"),
        (Y3, BLIND3 / 2, {"metric": "brier"}, "add up to 1"),
        (Y3, BLIND, {"metric": "log_loss"}, "one column of probabilities per class"),
        (Y, BLIND3, {"metric": "log_loss"}, "has 3 columns"),
        (Y3, BLIND, {"metric": "roc_auc"}, "needs two classes"),
        (Y + 1, BLIND, {"metric": "roc_auc"}, "pos_label"),
        (Y, BLIND + np.inf, {"metric": "squared_error"}, "infinite"),
        (Y, BLIND * 1e200, {"metric": "squared_error"}, "Rescale"),
        (Y, BLIND * np.nan, {"metric": "absolute_error"}, "y_blind has missing"),
        (Y, GROUP, {"metric": "absolute_error"}, "must hold numbers"),
        (Y, BLIND, {"metric": "squared_error", "labels": [0, 1]}, "no meaning"),
        (Y, BLIND, {"metric": metrics.mean_squared_error}, "one loss per row"),
        (Y, BLIND, {"metric": lambda y, p: p * np.nan}, "NaN"),
        (Y, BLIND, {"metric": metrics.get_scorer("f1")}, "metric must be one of"),
        (Y, BLIND, {"metric": "f1"}, "metric must be one of"),
    ],
)
def test_bad_input(y, blind, settings, message):
    with pytest.raises(ValueError, match=message):
        audit_predictions(y, blind, OWN, group_features=GROUP, **settings)


def test_a_loss_cannot_change_the_users_data():
    def in_place(y, p):
        p -= y
        return p**2

    blind = BLIND.copy()
    audit = audit_predictions(Y, blind, OWN, group_features=GROUP, metric=in_place)
    assert audit.metric == "in_place"
    assert (blind == BLIND).all()


@pytest.mark.parametrize("names", [[1, 0], ["1", "0"], ["1.0", "0.0"], [True, False]])
def test_columns_named_after_numeric_classes(names):
    def audit(own, **settings):
        return audit_predictions(
            Y, BLIND, own, group_features=GROUP, metric="brier", **settings
        )

    table = np.c_[OWN, 1 - OWN]
    assert_allclose(audit(pd.DataFrame(table, columns=names)).bop, audit(OWN).bop)
    with pytest.raises(ValueError, match="classes or positions"):
        audit(pd.DataFrame(table), labels=[1, 0])
