"""Where the blind twin cannot be made safe, the audit or the error says so."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    Normalizer,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC

from sklearn_bop import AuditWarning
from sklearn_bop.datasets import make_personalization

TRAIN, TEST = (
    make_personalization(600, as_frame=False, random_state=s) for s in (0, 1)
)


def codes(audit):
    return [caveat.code for caveat in audit._results.caveats]


def picking(columns, transformer="passthrough"):
    return make_pipeline(
        make_column_transformer((transformer, columns)), LogisticRegression()
    )


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(SimpleImputer(), picking([0, 1, 2, 3], Normalizer())),
        make_pipeline(FunctionTransformer(np.tanh), LogisticRegression()),
        StackingClassifier([("a", picking([0, 2]))], SVC(), passthrough=True, cv=2),
    ],
)
def test_steps_that_may_feel_the_constants_get_a_caveat(auditor, model):
    assert "held_constant" in codes(auditor(model, [0, 1]).fit(*TRAIN).audit(*TEST))


def test_a_target_encoder_adds_no_noise_and_is_seeded(auditor, train, test):
    encode = make_column_transformer(
        (TargetEncoder(), ["sex", "age_group"]), remainder="passthrough"
    )
    model = auditor(make_pipeline(encode, StandardScaler(), SVC()), random_state=0)
    one, again = (clone(model).fit(*train) for _ in range(2))
    by_hand = make_pipeline(StandardScaler(), SVC()).fit(train[0].iloc[:, 2:], train[1])
    assert_allclose(
        one.blind_estimator_.decision_function(test[0]),
        by_hand.decision_function(test[0].iloc[:, 2:]),
    )
    assert_allclose(one.decision_function(test[0]), again.decision_function(test[0]))


def test_a_model_that_encodes_text_itself_is_audited_as_it_is(auditor, train):
    X = train[0].assign(x0=lambda X: np.where(X.x0 > 0, "high", "low")).iloc[:, :3]
    model = make_pipeline(OrdinalEncoder(), CategoricalNB())
    found = auditor(model).fit(X, train[1]).predict_proba(X)
    assert_allclose(found, clone(model).fit(X, train[1]).predict_proba(X))


def test_a_blind_estimator_that_may_count_positions_differently(auditor):
    model = auditor(picking([0, 1, 2, 3]), [0], blind_estimator=picking([0, 1, 2]))
    with pytest.warns(AuditWarning, match="may be reading the wrong columns"):
        model.fit(*TRAIN)
    assert model.audit(*TEST)._results.provenance.blockers == ("blind_positions",)
    model.set_params(blinding="drop").fit(*TRAIN)
    assert "blind_positions" not in codes(model.audit(*TEST))


def test_errors_say_what_the_twin_was_given(auditor, train):
    with pytest.raises(
        ValueError, match="training the blind twin, with the attributes removed"
    ):
        auditor(make_pipeline(PCA(5), LogisticRegression()), [0, 1]).fit(*TRAIN)
    with pytest.raises(ValueError, match="got text in 'sex'"):
        auditor(group_features=["age_group"]).fit(*train)
