import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_bop import (
    Audit,
    AuditWarning,
    PersonalizationAuditor,
    SelectivePersonalizer,
    audit_estimator,
    bop_scorer,
)
from sklearn_bop.datasets import make_personalization

HARMED, TINY = ("male", "65+"), ("male", "18-39")
LARGE = [("female", "18-39"), ("female", "40-64"), ("female", "65+"), ("male", "40-64")]
TRAIN, DECIDE, FRESH = (make_personalization(10_000, random_state=s) for s in range(3))


@pytest.fixture(scope="module")
def frozen(auditor):
    # Its encoder refuses unseen values, so it must never be shown any.
    encode = make_column_transformer((OneHotEncoder(), [0, 1]), remainder="passthrough")
    return FrozenEstimator(
        auditor(make_pipeline(encode, LogisticRegression())).fit(*TRAIN)
    )


def test_removes_the_harm_and_keeps_the_gains(frozen):
    model = SelectivePersonalizer(frozen).fit(*DECIDE)
    assert model.personalized_groups_ == LARGE
    assert model.audit_ == frozen.audit(*DECIDE)
    before, after = frozen.audit(*FRESH), audit_estimator(model, *FRESH)
    assert (before.verdict, after.verdict) == ("refuted", "certified")
    old, new = (
        {row.group: row for row in a.to_frame().itertuples()} for a in (before, after)
    )
    assert all(new[key].gain == old[key].gain > 0 for key in LARGE)
    assert {(new[key].gain, new[key].status) for key in (HARMED, TINY)} == {
        (0, "excluded")
    }
    assert bop_scorer(model, *FRESH) == after.bop
    assert model.score(*FRESH) > frozen.score(*FRESH)
    assert Audit.from_json(after.to_json()) == after
    assert "excluded" not in after.by("sex").by_group["status"]
    with pytest.warns(AuditWarning, match="training rows"):
        audit_estimator(model, *DECIDE)


def test_each_row_gets_its_groups_model(frozen):
    model = pickle.loads(pickle.dumps(SelectivePersonalizer(frozen).fit(*DECIDE)))
    X = FRESH[0][:300].copy()
    X.loc[:9, "sex"] = "unseen"
    own = np.array([key in LARGE for key in zip(X.sex, X.age_group, strict=True)])
    assert list(model.served_by(X)) == list(np.where(own, "personalized", "blind"))
    found = model.predict_proba(X)
    assert_allclose(found[own], frozen.predict_proba(X[own]))
    assert_allclose(found[~own], frozen.blind_estimator_.predict_proba(X[~own]))
    assert (model.predict(X) == found.argmax(axis=1)).all()


def test_not_refuted_passes_doubt_but_not_a_lack_of_evidence(frozen, auditor):
    lenient = SelectivePersonalizer(frozen, rule="not_refuted")
    assert set(lenient.fit(*DECIDE).personalized_groups_) == {*LARGE, TINY}
    women = DECIDE[0].sex == "female"
    assert (
        lenient.fit(*(part[women] for part in DECIDE)).personalized_groups_ == LARGE[:3]
    )
    excluding = SelectivePersonalizer(
        auditor(min_group_size=50), rule="not_refuted", cv=2
    )
    assert excluding.fit(*TRAIN).personalized_groups_ == LARGE


def test_guarantee_by_simulation():
    # The twins disagree outside group 5, and only group 0's labels are no fair coins.
    X = np.c_[np.repeat(np.arange(6), 150), np.zeros(900)]
    own = DecisionTreeClassifier().fit([[5, 0], [4, 0]], [0, 1])
    blind = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    fitted = PersonalizationAuditor(
        FrozenEstimator(own),
        blind_estimator=FrozenEstimator(blind),
        blinding="drop",
        group_features=[0],
    ).fit(X, np.arange(900) % 2)
    model, rng = (
        SelectivePersonalizer(FrozenEstimator(fitted), alpha=0.1),
        np.random.default_rng(0),
    )
    wrong = 0
    for _ in range(500):
        y = (rng.random(900) < np.where(X[:, 0] == 0, 0.8, 0.5)).astype(int)
        assert (0,) in model.fit(X, y).personalized_groups_
        wrong += len(model.personalized_groups_) > 1
    assert wrong > 0
    assert stats.binomtest(wrong, 500, 0.1, alternative="greater").pvalue > 0.001


@pytest.mark.parametrize("model", [LinearSVC(), Ridge()])
def test_decides_out_of_fold_and_refits(auditor, model):
    given = auditor(model)
    fitted = SelectivePersonalizer(given, cv=3).fit(*TRAIN)
    assert fitted.audit_ == auditor(model, cv=3).fit(*TRAIN).audit()
    assert fitted.audit_.approximate
    assert HARMED not in fitted.personalized_groups_
    assert not hasattr(fitted, "predict_proba")
    assert not hasattr(given, "groups_")


def test_routes_metadata(auditor, train):
    params = {
        "sample_weight": np.where(train[1], 3.0, 1.0),
        "groups": np.arange(1500) // 3,
    }
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight=True)
        selective = SelectivePersonalizer(auditor(model), cv=GroupKFold(2))
        selective.fit(*train, **params)
    assert "n_clusters" in selective.audit_.by_group
    assert any("weights" in caveat for caveat in selective.audit_.caveats)


def test_disclosure_table(frozen):
    def answers(epsilon):
        table = (
            SelectivePersonalizer(frozen, epsilon=epsilon)
            .fit(*DECIDE)
            .disclosure_table()
        )
        assert "does telling us this help you?" in str(table)
        found = {
            row.group: (row.served, row.answer)
            for row in pd.DataFrame(table).itertuples()
        }
        return [found[key] for key in (LARGE[0], HARMED, TINY)]

    assert answers(0) == [
        ("personalized", "Yes"),
        ("blind", "No, it would harm you"),
        ("blind", "We cannot tell"),
    ]
    assert answers(0.01)[1] == ("blind", "Not by as much as 0.01")
    assert answers(-0.01)[0] == (
        "personalized",
        "It may not, but it costs less than 0.01",
    )


def test_a_model_that_personalizes_nobody(frozen):
    model = SelectivePersonalizer(frozen, epsilon=0.9).fit(*DECIDE)
    assert (model.predict(FRESH[0]) == frozen.blind_estimator_.predict(FRESH[0])).all()
    assert bop_scorer(model, *FRESH) == 0
    with pytest.raises(ValueError, match="all are served the blind model"):
        audit_estimator(model, *FRESH)


def test_errors(frozen, auditor):
    for model, message in [
        (
            SelectivePersonalizer(LogisticRegression()),
            "must be a PersonalizationAuditor",
        ),
        (SelectivePersonalizer(frozen, rule="all"), "rule must be one of"),
        (SelectivePersonalizer(frozen, cv=3), "'cv' would have no effect"),
        (SelectivePersonalizer(auditor(), cv=None), "no rows to decide on"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            model.fit(*DECIDE)
    with pytest.raises(ValueError, match="'groups' would have no effect"):
        SelectivePersonalizer(frozen).fit(*DECIDE, groups=DECIDE[1])
    with pytest.warns(AuditWarning, match="is replaced"):
        SelectivePersonalizer(auditor(cv=3), cv=2).fit(*DECIDE)


def test_warns_of_a_respelt_value_as_the_auditor_does(frozen):
    model, (X, y) = SelectivePersonalizer(frozen).fit(*DECIDE), FRESH
    with pytest.warns(AuditWarning, match="holds 'Male', but fit saw 'male'"):
        audit_estimator(model, X.replace({"sex": {"male": "Male"}}), y)


def test_a_yes_says_when_rare_cases_are_missed():
    # The blind model flags those with x = 1; the other knows that few in "a" are ill.
    cells = {("a", 1, 1): 60, ("a", 1, 0): 200, ("a", 0, 0): 740}
    cells |= {("b", 1, 1): 400, ("b", 1, 0): 20, ("b", 0, 0): 580}
    rows = pd.DataFrame([k for k, n in cells.items() for _ in range(n)])
    X, y = pd.DataFrame({"g": rows[0] == "a", "x": rows[1]}), rows[2]
    blind, own = (
        FrozenEstimator(DecisionTreeClassifier().fit(table, y))
        for table in (X[["x"]], X)
    )
    auditor = PersonalizationAuditor(own, blind_estimator=blind, group_features=["g"])
    model = SelectivePersonalizer(FrozenEstimator(auditor.fit(X, y))).fit(X, y)
    assert list(model.disclosure_table()["answer"]) == [
        "We cannot tell",
        "Yes, but more cases of a rare class are missed",
    ]
