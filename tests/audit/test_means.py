"""The columns that describe each group, and the loss of the best constant."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import sem
from sklearn import metrics

from sklearn_bop import Audit, audit_counts, audit_predictions
from sklearn_bop._tally.parts import ClassWeights

N = 900
rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"g": rng.integers(3, size=N), "h": rng.integers(2, size=N)})
ROWS["b"], ROWS["p"] = rng.beta(2, 3, (2, N))
ROWS["y"] = 1 * (rng.random(N) < ROWS.p)
ROWS["w"] = rng.lognormal(0, 0.7, N) * (rng.random(N) < 0.9)
ROWS["site"] = rng.integers(40, size=N)
LETTERS = ROWS.assign(**{name: rng.choice(list("aabc"), N) for name in "ybp"})
COLUMNS = ["observed", "blind_mean", "personalized_mean", "changed"]
DECISIONS = ["accuracy", "false_positive_rate", "balanced_accuracy", "net_benefit"]
LOSSES = ["brier", "log_loss", "squared_error", "absolute_error"]
CASES = [(ROWS, {"metric": metric, "threshold": 0.4}) for metric in DECISIONS]
CASES += [(ROWS, {"metric": metric}) for metric in LOSSES] + [(LETTERS, {})]
IDS = [*DECISIONS, *LOSSES, "three classes"]

each_case = pytest.mark.parametrize(("rows", "settings"), CASES, ids=IDS)
each_weight = pytest.mark.parametrize("weight", [None, "w"])


def audit(rows=ROWS, weight=None, **settings):
    settings = {"group_features": "g", "sample_weight": weight} | settings
    return audit_predictions("y", "b", "p", data=rows, **settings)


def tally(found):
    return found._results.tally.sorted()


def described(found):
    return found.to_frame().sort_values("group")[COLUMNS].to_numpy()


def by_hand(rows, weight, settings):
    y, b, p = rows.y, rows.b, rows.p
    if rows is LETTERS:
        columns = [np.nan * rows.w] * 3 + [b != p]
    elif "threshold" in settings:
        columns = [y, b >= 0.4, p >= 0.4, (b >= 0.4) != (p >= 0.4)]
    else:
        columns = [y, b, p, np.nan * y]
    weights = rows.w if weight else 1 + 0 * rows.w
    return [
        [np.average(c[rows.g == g], weights=weights[rows.g == g]) for c in columns]
        for g in range(3)
    ]


@each_case
@each_weight
def test_the_columns_are_weighted_means_however_the_rows_arrive(rows, settings, weight):
    whole = audit(rows, weight, **settings)
    parts = [audit(part, weight, **settings) for part in (rows[:250], rows[250:])]
    finer = audit(rows, weight, group_features=["g", "h"], **settings)
    stored = Audit.from_json(whole.to_json())
    assert list(whole.by_group)[-4:] == COLUMNS
    for found in (whole, sum(parts), finer.by("g"), stored):
        assert_allclose(described(found), by_hand(rows, weight, settings))
        assert_allclose(tally(found).constant_loss, tally(whole).constant_loss)
        assert_allclose(
            tally(found).bias_standard_errors, tally(whole).bias_standard_errors
        )


@each_weight
def test_rows_that_polars_counts_together_are_all_described(weight):
    rows = pl.from_pandas(LETTERS.assign(g=LETTERS.g.astype(str)))
    found, expected = audit(rows, weight), audit(LETTERS, weight)
    assert_allclose(described(found), described(expected))
    assert_allclose(tally(found).constant_loss, tally(expected).constant_loss)


def test_the_columns_follow_the_positive_class():
    rows = ROWS.assign(y=np.where(ROWS.y, "ill", "well"), b0=1 - ROWS.b, p0=1 - ROWS.p)
    expected = described(audit(metric="brier"))
    assert_allclose(described(audit(rows, metric="brier", pos_label="ill")), expected)
    both = "y", ["b", "b0"], ["p", "p0"]
    found = audit_predictions(*both, group_features="g", data=rows, metric="brier")
    assert tally(found).positive == "well"
    assert_allclose(described(found), 1 - expected)
    mixed = found + audit(rows[:99], metric="brier", pos_label="ill")
    assert np.isnan(described(mixed)).all()


def test_what_has_no_meaning_is_nan():
    ranked = described(audit(metric="roc_auc"))
    assert_allclose(ranked[:, 0], ROWS.groupby("g").y.mean())
    assert np.isnan(ranked[:, 1:]).all()
    counts = {"g": [0], "n": [9], "blind_errors": [3], "wins": [2], "losses": [1]}
    custom = audit(metric=lambda y, p: abs(y - p))
    for found in custom, audit_counts(counts, group_features="g"):
        assert np.isnan(described(found)).all()
        assert np.isnan(tally(found).constant_loss)
    weightless = audit(ROWS.assign(w=ROWS.g), "w", metric="brier")
    assert np.isnan(described(weightless)[0]).all()


def test_a_batch_of_two_classes_adds_to_one_of_three():
    two = LETTERS[(LETTERS[list("ybp")] != "c").all(axis=1)]
    added, whole = audit(two) + audit(LETTERS), audit(pd.concat([two, LETTERS]))
    assert added.to_frame().equals(whole.to_frame())
    stored = tally(Audit.from_json(added.to_json())).part(ClassWeights)
    assert stored.write() == tally(whole).part(ClassWeights).write()


@each_weight
def test_the_constant_loss_is_that_of_the_best_constant(weight):
    weights = ROWS.w if weight else None
    risk = np.full(N, np.average(ROWS.y, weights=weights))
    for metric, loss in {
        "brier": metrics.brier_score_loss,
        "log_loss": metrics.log_loss,
        "squared_error": metrics.mean_squared_error,
    }.items():
        found = tally(audit(ROWS, weight, metric=metric)).constant_loss
        assert_allclose(found, loss(ROWS.y, risk, sample_weight=weights))
    assert np.isnan(tally(audit(ROWS, weight, metric="absolute_error")).constant_loss)

    y = LETTERS.y
    shares = [np.average(y == letter, weights=weights) for letter in "abc"]
    assert_allclose(tally(audit(LETTERS, weight)).constant_loss, 1 - max(shares))
    given = np.random.default_rng(1).dirichlet([1, 1, 1], (2, N))
    found = audit_predictions(
        y, *given, group_features=ROWS.g, metric="log_loss", sample_weight=weights
    )
    expected = metrics.log_loss(y, [shares] * N, sample_weight=weights)
    assert_allclose(tally(Audit.from_json(found.to_json())).constant_loss, expected)


@pytest.mark.parametrize("frame", [pl.DataFrame, pl.LazyFrame])
def test_outcomes_far_from_zero_keep_their_variance(frame):
    rows = ROWS.assign(**{name: ROWS[name] + 1e9 for name in "ybp"})
    found = Audit.from_json(audit(frame(rows), metric="squared_error").to_json())
    assert_allclose(tally(found).constant_loss, np.var(ROWS.y), rtol=1e-5)


@pytest.mark.parametrize("frame", [pl.DataFrame, pl.LazyFrame])
def test_outcomes_whose_squares_overflow_are_audited_but_not_described(frame):
    rows = ROWS.assign(**dict.fromkeys("ybp", ROWS.b * 1e200))
    found = Audit.from_json(audit(frame(rows), metric="absolute_error").to_json())
    assert np.isnan(described(found)).all()


def test_the_standard_error_of_independent_rows_is_the_usual_one():
    expected = [(ROWS[m] - ROWS.y).groupby(ROWS.g).agg(sem) for m in "bp"]
    assert_allclose(tally(audit(metric="brier")).bias_standard_errors, expected)
    copies = pd.concat([ROWS.assign(person=ROWS.index)] * 5)
    found = audit(copies, metric="brier", clusters="person")
    assert_allclose(tally(found).bias_standard_errors, expected)
    alone = audit(metric="brier", clusters="g")
    assert np.isnan(tally(alone).bias_standard_errors).all()


def test_the_standard_error_is_the_spread_of_the_bias_over_samples():
    # Each of 2,000 groups is a fresh sample of 30 clusters of 4 weighted rows.
    rng = np.random.default_rng(0)
    site = np.arange(2000 * 30).repeat(4)
    y = rng.normal(size=len(site) // 4)[site] + rng.normal(size=len(site))
    rows = {"y": y, "b": 0 * y + 1, "p": y / 2, "g": (site // 30).astype(str)}
    rows |= {"site": site, "w": rng.lognormal(0, 0.7, len(y))}
    found = tally(audit(rows, "w", metric="squared_error", clusters="site"))
    observed, *means, _ = found.further_columns().values()
    typical = np.sqrt(np.square(found.bias_standard_errors).mean(axis=1))
    assert_allclose(typical, np.std(means - observed, axis=1), rtol=0.05)


@pytest.mark.parametrize(
    ("rows", "part", "name", "value"),
    [
        (ROWS, "means", "observed", 0.9),
        (ROWS, "means", "blind", 1.5),
        (ROWS, "means", "personalized", None),
        (ROWS, "means", "weight", 7.0),
        (ROWS, "means", "squares", -1.0),
        (ROWS, "means", "products", [1.0, 2.0]),
        (ROWS, "means", "products", [300.0, 900.0, 0.0, 1.0, 1.0]),
        (LETTERS, "changes", "n", 0),
        (LETTERS, "changes", "weight", 1e6),
    ],
)
@each_weight
def test_damaged_sums_are_refused(rows, part, name, value, weight):
    found = audit(rows, weight, metric="brier" if rows is ROWS else "accuracy")
    changed, lost = json.loads(found.to_json()), json.loads(found.to_json())
    changed["groups"][0][part][name] = value
    for record in lost["groups"]:
        del record[part]
    for document in changed, lost:
        with pytest.raises(ValueError, match="damaged"):
            Audit.from_json(json.dumps(document))


@pytest.mark.parametrize("weights", [None, [["a", 0.0]], [["a", 901], ["b", -1]], [1]])
def test_damaged_class_weights_are_refused(weights):
    document = json.loads(audit(LETTERS).to_json()) | {"class_weights": weights}
    with pytest.raises(ValueError, match="damaged"):
        Audit.from_json(json.dumps(document))


def test_an_audit_that_was_stored_without_the_means_still_adds_up():
    document = json.loads(audit(ROWS[:400], metric="brier").to_json())
    del document["risk_class"], document["class_weights"]
    for record in document["groups"]:
        for name in ["means", *COLUMNS]:
            del record[name]
    format_2 = {"format_version": 2, "notes": [], "warnings": {}}
    old = Audit.from_json(json.dumps(document | format_2))
    added, whole = old + audit(ROWS[400:], metric="brier"), audit(metric="brier")
    assert np.isnan(described(added)).all()
    assert_allclose(added.by_group["gain"], whole.by_group["gain"])
    assert_allclose(tally(added).constant_loss, tally(whole).constant_loss)
