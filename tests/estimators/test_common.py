import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_bop import PersonalizationAuditor, SelectivePersonalizer

# The checks' data are continuous and tiny, and are scored on their training rows.
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_bop.AuditWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:invalid value encountered in cast",
    "ignore:The least populated class",
)


def auditor(model, **settings):
    return PersonalizationAuditor(model, group_features=[0], **settings)


@parametrize_with_checks(
    [
        auditor(LogisticRegression()),
        auditor(RandomForestClassifier(n_estimators=5)),
        auditor(HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=5)),
        auditor(make_pipeline(StandardScaler(), LogisticRegression())),
        auditor(LogisticRegression(), blinding="constant"),
        auditor(Ridge()),
        SelectivePersonalizer(auditor(LogisticRegression())),
        SelectivePersonalizer(auditor(Ridge())),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
