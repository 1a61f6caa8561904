import json
import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from huggingface_hub import ModelCard
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectPercentile
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_bop import (
    Audit,
    AuditWarning,
    PersonalizationAuditor,
    add_to_model_card,
    audit_attributes,
    audit_predictions,
)
from sklearn_bop.plot import AttributesDisplay

FOUR = ["useful", "useless", "copy", "twin"]


def people(n, seed, *, effects=(3, 0, 3), shift=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(2, size=(n, 3)), columns=FOUR[:3])
    score = (X - 0.5) @ np.array(effects)
    X["x"] = rng.normal(size=n)
    return X, (score + 2 * X["x"] + shift + rng.logistic(size=n) > 0).astype(int)


def run(model=None, *, n=3000, data=None, audit=None, **settings):
    model = LogisticRegression() if model is None else model
    auditor = PersonalizationAuditor(model, group_features=FOUR[:3], **settings)
    rows = [part for seed in (0, 1) for part in people(n, seed, **data or {})]
    return audit_attributes(auditor, *rows, **audit or {})


def words(report):
    return " ".join(str(report).split())


@pytest.fixture(scope="module")
def four():
    (X, y), (X_test, y_test) = people(6000, 0), people(12_000, 1)
    X["twin"], X_test["twin"] = X["copy"], X_test["copy"]
    auditor = PersonalizationAuditor(LogisticRegression(), group_features=FOUR)
    with pytest.warns(AuditWarning, match="not fully blind"):
        return audit_attributes(auditor, X, y, X_test, y_test)


def test_copies_are_negligible_alone_but_may_not_both_go(four):
    table = four.to_frame().set_index("attribute")
    assert list(four) == FOUR
    assert table["finding"].to_dict() == {
        "useful": "helps_on_average",
        "useless": "negligible",
        "copy": "negligible",
        "twin": "negligible",
        "useless + copy + twin": "helps_on_average",
    }
    assert table["predictability"].tolist()[:4] == pytest.approx(
        [0.5, 0.5, 1, 1], abs=0.04
    )
    assert table["action"].tolist() == ["personalized", *["blind"] * 3, "personalized"]
    assert not four._report.all_can_go
    text = words(four)
    assert "blind_to" not in text
    assert "Drop one attribute at most" in text


@pytest.mark.parametrize(("n_placebos", "beaten"), [(4, False), (9, True)])
def test_placebos_must_be_beaten_at_the_tables_level(n_placebos, beaten):
    audits = run(n=600, blind_to=FOUR[:2], n_placebos=n_placebos, audit={"alpha": 0.2})
    assert audits.by_attribute["gain_low"][0] > 0
    assert (audits.by_attribute["action"][0] != "undecided") == beaten
    assert ("placebos" in audits.by_attribute["warnings"][0]) != beaten


def test_the_table_allows_for_the_attributes_and_for_every_set(four):
    table = four.to_frame()
    assert table["alpha"].tolist() == [0.05 / 4] * 4 + [0.05 / 11]
    assert four.together.alpha == 0.05 / 11
    for row, audit in zip(table.itertuples(), four.values(), strict=False):
        assert audit.alpha == 0.05
        document = json.loads(audit.to_json()) | {"alpha": 0.05 / 4}
        with warnings.catch_warnings(action="ignore"):
            stricter = Audit.from_json(json.dumps(document))
        assert (row.gain_low, row.gain_high) == stricter.impact.gain_interval
        assert row.max_benefit == stricter.impact.max_benefit > audit.impact.max_benefit
        assert row.verdict == stricter.verdict


def test_a_finding_that_needs_the_uncorrected_level_is_not_in_the_table():
    benefit = run(blind_to="useless")["useless"].impact.max_benefit
    audits = run(blind_to=FOUR[:2], audit={"margin": benefit})
    assert audits["useless"].impact.finding == "negligible"
    assert audits.by_attribute["finding"][1] == "undecided"
    assert audits["useless"].recommendation.action == "blind"
    assert audits.by_attribute["action"][1] == "undecided"


def test_attributes_that_are_negligible_together_may_go_together():
    audits = run(n=8000, data={"effects": (3, 0, 0)})
    assert audits.together.impact.finding == "negligible"
    assert audits.by_attribute["action"].tolist() == ["personalized", *["blind"] * 3]
    assert "blind_to=['useless', 'copy']" in words(audits)


@pytest.mark.parametrize("columns", ["bare", "by name", "by position"])
def test_each_audit_is_that_of_twins_built_by_hand(columns):
    def model(names):
        if columns == "bare":
            return LogisticRegression(tol=1e-10)
        picked = names if columns == "by name" else list(range(len(names)))
        steps = (OneHotEncoder(), picked[:-1]), (StandardScaler(), picked[-1:])
        return make_pipeline(
            make_column_transformer(*steps), LogisticRegression(tol=1e-10)
        )

    (X, y), (X_test, y_test) = people(1500, 0), people(1500, 1)
    question = {"alpha": 0.1, "epsilon": -0.01, "margin": 0.002}
    audits = run(model(list(X)), n=1500, audit=question)
    full = model(list(X)).fit(X, y).predict(X_test)
    for name in FOUR[:3]:
        kept = [column for column in X if column != name]
        blind = model(kept).fit(X[kept], y).predict(X_test[kept])
        expected = audit_predictions(
            y_test, blind, full, group_features=X_test[FOUR[:3]], **question
        )
        pd.testing.assert_frame_equal(audits[name].to_frame(), expected.to_frame())
        assert audits[name].impact == expected.impact


@pytest.mark.parametrize(
    "settings",
    [
        {"group_encoding": "decoupled"},
        {"group_encoding": "intersectional", "n_jobs": 2},
        {"n_placebos": 2, "threshold": 0.4, "metric": "net_benefit"},
        {"cv": 2},
    ],
)
def test_each_audit_is_that_of_blind_to(settings):
    (X, y), test = people(500, 0), people(500, 1)
    # One group is new to the decoupled model, which then falls back on the blind twin.
    X, y = (part[X[FOUR[:2]].any(axis=1)] for part in (X, y))
    forest = RandomForestClassifier(3, max_depth=4)
    auditor = PersonalizationAuditor(
        forest, group_features=FOUR[:2], random_state=0, **settings
    )
    test, params = (
        (None, None) if auditor.cv else test,
        {"sample_weight": 1 + X["copy"]},
    )
    before = pickle.dumps(auditor)
    with (
        warnings.catch_warnings(action="ignore", category=AuditWarning),
        joblib.parallel_config("threading"),
    ):
        audits = audit_attributes(auditor, X, y, *test, fit_params=params)
        assert pickle.dumps(auditor) == before
        for name in FOUR[:2]:
            own = clone(auditor).set_params(blind_to=[name]).fit(X, y, **params)
            assert audits[name] == own.audit(*test)


def test_the_full_model_is_fitted_once_and_all_share_a_seed():
    fits = []

    class Counting(LogisticRegression):
        def fit(self, X, y):
            fits.append(((X.nunique() > 1).sum(), self.random_state))
            return super().fit(X, y)

    with warnings.catch_warnings(action="ignore", category=AuditWarning):
        audits = run(Counting(), n=500, blind_to=["useful", "copy"])
    assert list(audits) == ["useful", "copy"]
    seen, seeds = zip(*fits, strict=True)
    assert sorted(seen) == [3, 3, 4]
    assert len(set(seeds)) == 1
    assert None not in seeds


def test_a_rare_class_qualifies_negligible_in_every_format():
    audits = run(
        n=8000,
        data={"effects": (1, 0, 0), "shift": -7},
        audit={"margin": 0.01},
        blind_to=FOUR[:2],
    )
    table = audits.to_frame()
    assert set(table["finding"]) == {"negligible"}
    assert table["warnings"].str.contains("cannot be judged by accuracy").all()
    assert words(audits).count(", see warning") == 3
    title = AttributesDisplay.from_audits(audits).ax_.get_title("left")
    for text in (
        str(audits),
        audits.to_markdown(),
        audits.to_html(),
        audits.to_json(),
        title,
    ):
        assert "cannot be judged by accuracy" in " ".join(text.split())


@pytest.mark.parametrize(
    ("effect", "code", "action"), [(-9, "harm", "blind"), (9, "need", "personalized")]
)
def test_a_small_group_that_it_matters_to_qualifies_negligible(effect, code, action):
    def rows(seed, effect):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"rare": rng.random(8000) < 0.01, "x": rng.normal(size=8000)})
        return X, X["x"] + effect * X["rare"] + rng.normal(size=8000) / 2 > 0

    auditor = PersonalizationAuditor(LogisticRegression(), group_features=["rare"])
    audits = audit_attributes(auditor, *rows(0, 9), *rows(1, effect), margin=0.02)
    assert audits.by_attribute["finding"].tolist() == ["negligible"]
    assert audits.by_attribute["action"].tolist() == [action]
    warning = audits._report.rows[0].warnings[-1]
    assert warning.code == code
    assert "rare=True" in warning.text in words(audits)


@pytest.mark.parametrize("metric", ["roc_auc", "balanced_accuracy"])
def test_a_metric_without_an_impact_calls_nothing_negligible(metric):
    audits = run(
        RandomForestClassifier(5, max_depth=4), n=1000, metric=metric, random_state=0
    )
    table = audits.to_frame()
    assert audits.together is None
    assert table["finding"].isna().all()
    assert table["gain"][0] > 0.02
    assert table["bop"].tolist() == [audit.bop for audit in audits.values()]
    assert "either" not in table["action"].tolist()
    assert json.loads(audits.to_json())["by_attribute"][0]["max_harm"] is None
    AttributesDisplay.from_audits(audits).figure_.canvas.draw()


def test_it_pickles_and_goes_into_json_a_card_and_a_plot(four):
    assert str(pickle.loads(pickle.dumps(four))) == str(four)
    document = json.loads(four.to_json())
    assert Audit.from_json(json.dumps(document["audits"]["copy"])) == four["copy"]
    assert Audit.from_json(json.dumps(document["together"])) == four.together
    assert "<title>Mine: BY ATTRIBUTE</title>" in four.to_html("Mine")

    card = ModelCard("---\nlicense: mit\n---\n")
    for _ in range(2):
        add_to_model_card(four, card)
    assert card.text.strip() == four.to_markdown().strip()
    results = [r.metric_value.partition("; ") for r in card.data.eval_results]
    findings, _, briefs = map(list, zip(*results, strict=True))
    assert findings == [*four.by_attribute["finding"], *four.by_attribute["action"]]
    assert briefs == 2 * four.by_attribute["warnings"].tolist()

    ax, table = AttributesDisplay.from_audits(four).ax_, four.by_attribute
    lines = {line.get_label(): line.get_xdata() for line in ax.lines}
    assert lines["gain"] == pytest.approx(100 * table["gain"])
    assert lines["benefit at most"] == pytest.approx(100 * table["max_benefit"])


def test_names_stay_text():
    X, y = people(600, 0)
    X = X.rename(columns={"useful": "<b>|$a_$"})
    auditor = PersonalizationAuditor(LogisticRegression(), group_features=[0, 2])
    audits = audit_attributes(auditor, X[:300], y[:300], X[300:], y[300:])
    assert "<b>|$a_$" in str(audits)
    assert "<b>" not in audits.to_markdown() + audits.to_html() + audits._repr_html_()
    AttributesDisplay.from_audits(audits).figure_.canvas.draw()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": FrozenEstimator(LogisticRegression())}, "frozen"),
        ({"blind_estimator": LogisticRegression()}, "One blind_estimator"),
        ({"model": "untrainable", "audit": {"alpha": 2}}, "alpha must lie"),
        ({"model": "untrainable", "audit": {"alfa": 0.1}}, "alfa"),
    ],
)
def test_refusals_come_before_training(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(n=50, **arguments)


@pytest.mark.filterwarnings("ignore:The personalized model is ignoring")
def test_a_gain_that_is_not_the_attributes_is_not_credited_to_it():
    # With one more column, the selector keeps one more real feature.
    model = make_pipeline(SelectPercentile(percentile=50), LogisticRegression())
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(6000, 3)), columns=list("abc"))
    y = X.sum(axis=1) > 0
    X["coin"] = rng.integers(2, size=6000)
    auditor = PersonalizationAuditor(model, group_features=["coin"])
    audits = audit_attributes(auditor, X[::2], y[::2], X[1::2], y[1::2])
    assert audits["coin"].impact.finding == "helps_on_average"
    assert audits.by_attribute["action"].tolist() == ["undecided"]
