import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sklearn_bop import (
    Audit,
    audit_curve,
    audit_predictions,
    bop_score,
    plan_sample_size,
)

SPAN = 0.05, 0.35
COLUMNS = "blind", "personalized", "gain", "observed", "blind_mean", "changed"


def people(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    group, x = rng.integers(2, size=n), rng.normal(size=n)
    risk = stats.logistic.cdf(x - 2.5 + 2 * group)
    return {
        "y_true": (rng.random(n) < risk).astype(int),
        "y_blind": stats.logistic.cdf(0.85 * x - 1.3),
        "y_personalized": risk,
        "group_features": group,
    }


ROWS = people()
WEIGHTS = np.random.default_rng(1).lognormal(0, 0.5, 3000)


def table(audit):
    return [audit.by_group[name] for name in COLUMNS]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sample_weight": WEIGHTS},
        {"metric": "accuracy"},
        {"metric": "false_negative_rate", "sample_weight": WEIGHTS},
        {"metric": "false_positive_rate"},
    ],
    ids=lambda options: "-".join(options) or "plain",
)
def test_a_span_is_the_mean_of_a_fine_curve(options):
    edges = np.linspace(*SPAN, 201)
    curve = audit_curve(**ROWS, thresholds=(edges[1:] + edges[:-1]) / 2, **options)
    tallies = [audit._results.tally.sorted() for audit in curve.values()]
    each = [[*t.scores, *t.further_columns().values()] for t in tallies]
    audit = audit_predictions(**ROWS, threshold=SPAN, **options)
    own = audit._results.tally.sorted()
    found = [*own.scores, *own.further_columns().values()]
    assert_allclose(found, np.mean(each, axis=0), atol=2e-4)
    more = np.mean([tally.more_yeses for tally in tallies], axis=0)
    assert_allclose(own.more_yeses, more, atol=2e-4)
    assert Audit.from_json(audit.to_json()) == audit
    assert "5% to 35%" in " ".join(str(audit).split())


def test_a_span_is_tested_as_the_loss_of_its_formula():
    a, b = SPAN

    def loss(y, p):
        q = p.clip(a, b)
        return (y * (b - q) + (1 - y) * (a - q - np.log((1 - q) / (1 - a)))) / (b - a)

    audit = audit_predictions(**ROWS, threshold=SPAN)
    by_hand = audit_predictions(**ROWS, metric=loss)
    for name in ("gain", "gain_low", "gain_high"):
        assert_allclose(audit.by_group[name], by_hand.by_group[name], rtol=1e-9)
    assert (audit.metric, audit.threshold) == ("net_benefit", SPAN)
    assert bop_score(**ROWS, threshold=list(SPAN)) == audit.bop
    assert audit.recommendation.action == "personalized"
    assert "Per 10,000" in str(audit)


def test_the_margin_comes_from_the_best_constant_risk():
    y = ROWS["y_true"]
    constant = ROWS | {"y_blind": np.full(len(y), y.mean())}
    tally = audit_predictions(**constant, threshold=SPAN)._results.tally
    assert tally.constant_loss == pytest.approx(tally.blind_loss)


@pytest.mark.parametrize("sequential", [False, True])
def test_batches_add_up(sequential):
    def audit(rows):
        batch = {name: values[rows] for name, values in ROWS.items()}
        return audit_predictions(**batch, threshold=SPAN, sequential=sequential)

    total = pickle.loads(pickle.dumps(audit(slice(1000)))) + audit(slice(1000, None))
    assert_allclose(table(total), table(audit(slice(None))))
    assert total.verdict == "certified"
    with pytest.raises(ValueError, match="different threshold"):
        total + audit_predictions(**ROWS, threshold=0.2, sequential=sequential)


def test_a_plan_from_a_span_is_that_of_its_spread():
    audit = audit_predictions(**ROWS, threshold=SPAN)
    small, large = (
        plan_sample_size(audit, gain=g).n_required.max() for g in (0.004, 0.002)
    )
    assert large / small == pytest.approx(4, rel=0.1)


def test_damaged_yeses_are_refused():
    document = json.loads(audit_predictions(**ROWS, threshold=SPAN).to_json())
    document["groups"][0]["yeses"]["positives"] = 1e6
    with pytest.raises(ValueError, match="contradict"):
        Audit.from_json(json.dumps(document))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": (0.3, 0.1)}, "is empty.*lower end first"),
        ({"threshold": (0.2, 0.2)}, "is empty.*single threshold"),
        ({"threshold": (5, 30)}, "probabilities"),
        ({"threshold": (0.1, 0.2, 0.3)}, "curve"),
        ({"capacity": 0.4}, "curve"),
        ({"metric": "brier"}, "does not judge decisions"),
        ({"metric": "balanced_accuracy"}, "not a mean over rows"),
        ({"y_blind": ROWS["y_true"]}, "a span needs each model's risks"),
        ({"y_true": [0] * 3000, "metric": "false_negative_rate"}, "no positive rows"),
    ],
)
def test_bad_spans_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        audit_predictions(**ROWS | {"threshold": SPAN} | options)


@pytest.mark.parametrize(
    ("threshold", "metric"),
    [(0.5, "accuracy"), (0.2, "net_benefit"), ((0.4, 0.6), "net_benefit")],
)
def test_a_threshold_chooses_the_metric(threshold, metric):
    audit = audit_predictions(**ROWS, threshold=threshold)
    assert audit.metric == metric
    assert bop_score(**ROWS, threshold=threshold) == audit.bop
