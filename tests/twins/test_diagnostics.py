import numpy as np
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from sklearn_bop import AuditWarning, audit_estimator


@pytest.mark.parametrize(
    "copy",
    [
        lambda X: X.sex == "male",
        lambda X: 3.5 - 2 * (X.sex == "male"),
        lambda X: X.age_group == "65+",
        lambda X: (X.sex == "male") & (X.age_group == "65+"),
    ],
)
def test_warns_of_a_column_that_gives_an_attribute_away(auditor, train, test, copy):
    with pytest.warns(AuditWarning, match="reads 'copy', which duplicates"):
        fitted = auditor().fit(train[0].assign(copy=copy), train[1])
    audit = fitted.audit(test[0].assign(copy=copy), test[1])
    assert [one.code for one in audit._results.provenance.caveats] == ["near_copy"]
    assert audit.recommendation.action == "undecided"
    assert not audit.overrule("near_copy").recommendation.blockers


def test_warns_of_a_selector_that_never_picks_the_attribute(auditor, train):
    # With two more columns to halve, RFE keeps one more real feature.
    X = train[0].iloc[:, 2:].assign(coin=np.where(np.arange(1500) % 2, "head", "tail"))
    y = X.x0 + X.x1 + X.x2 > 0
    with pytest.warns(AuditWarning, match="no benefit of personalization"):
        auditor(RFE(LogisticRegression()), ["coin"]).fit(X, y)


def test_warns_of_a_rescaled_measurement(auditor, train):
    X = train[0].iloc[:, 2:].assign(months=lambda X: 12 * X.x0 + 1)
    with pytest.warns(AuditWarning, match="'months'"):
        auditor(group_features=["x0"], group_bins={"x0": [0]}).fit(X, train[1])


def test_warns_of_the_other_half_of_an_earlier_one_hot_step(auditor, train):
    encoded = OneHotEncoder().fit_transform(train[0][["sex"]])
    X = sparse.hstack([encoded, train[0].iloc[:, 2:].to_numpy()])
    with pytest.warns(AuditWarning, match="'x1'"):
        auditor(group_features=[0]).fit(X, train[1])


def test_is_silent_on_proxies_constants_and_copies_left_out(auditor, train, test):
    def widened(X):
        male = (X.sex == "male").to_numpy()
        return X.assign(proxy=male ^ (np.arange(len(X)) < 100), one=1, rare=X.x0 > 3)

    fitted = auditor().fit(widened(train[0]), train[1])
    assert fitted.audit(widened(test[0]), test[1])._results.provenance.caveats == ()
    blind = make_pipeline(
        make_column_transformer(("passthrough", ["x0"])), LogisticRegression()
    )
    auditor(blind_estimator=blind).fit(
        train[0].assign(copy=train[0].sex == "male"), train[1]
    )


def test_warns_of_a_column_that_fixes_an_attribute_only_if_it_is_read(auditor, train):
    start = train[0].age_group.str[:2].astype(int)
    X = train[0].assign(age=(start + np.arange(1500) % 20) / 50)
    with pytest.warns(AuditWarning, match="reads 'age'"):
        auditor().fit(X, train[1])
    columns = make_column_transformer(
        (OneHotEncoder(), [0, 1]), ("passthrough", ["x0"])
    )
    auditor(make_pipeline(columns, LogisticRegression())).fit(X, train[1])


def test_warns_of_an_attribute_that_is_spelt_differently(auditor, train, test):
    fitted = auditor().fit(*train)
    with pytest.warns(AuditWarning, match="holds ' Male', but fit saw 'male'"):
        audit = fitted.audit(test[0].replace({"sex": {"male": " Male"}}), test[1])
    assert audit._results.provenance.blockers == ("respelt_value",)


def test_warns_of_an_earlier_step_that_spreads_an_attribute(auditor, train, test):
    spread = FunctionTransformer(lambda X: X.assign(both=X.x0 * (X.sex == "male")))
    with pytest.warns(AuditWarning, match="reads 'both'"):
        model = make_pipeline(spread, auditor()).fit(*train)
    with pytest.warns(AuditWarning, match="carries 'sex' into other columns"):
        assert audit_estimator(model, *test)._results.provenance.blockers == (
            "near_copy",
            "not_blind",
        )
